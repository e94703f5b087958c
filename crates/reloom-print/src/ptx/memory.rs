//! Addresses, loads, stores, atomics and fences.
//!
//! In the IR every address but a shared one is generic. A global address is the same in both spaces. Other accesses name
//! their space only where the address is plainly within a variable, and are generic elsewhere.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Access, AtomicOp, Cache, LocalId, Op, Ordering, Scope, Sign, Space, Symbol, Type};

use super::function::{Line, Writer};
use super::operand::{Operand, list, memory_type, numeric_type, vector};

const MAX_ACCESS_BYTES: u32 = 16;
/// A loop that clears an array has this many instructions.
const MAX_CLEARING_STORES: u32 = 6;

pub fn space_name(space: Space) -> &'static str {
    match space {
        Space::Generic => "",
        Space::Global => ".global",
        Space::Shared => ".shared",
        Space::Local => ".local",
        Space::Constant => ".const",
        Space::Parameter => ".param",
    }
}

fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::Block => ".cta",
        Scope::Cluster => ".cluster",
        Scope::Device => ".gpu",
        Scope::System => ".sys",
    }
}

fn ordering_name(ordering: Ordering) -> &'static str {
    match ordering {
        Ordering::Weak => "",
        Ordering::Volatile => ".volatile",
        Ordering::Relaxed => ".relaxed",
        Ordering::Acquire => ".acquire",
        Ordering::Release => ".release",
        Ordering::AcquireRelease => ".acq_rel",
        Ordering::Sequential => ".sc",
    }
}

fn cache_name(cache: Cache, space: Space, is_load: bool) -> &'static str {
    match (cache, is_load) {
        _ if !matches!(space, Space::Global | Space::Generic) => "",
        (Cache::ReadOnly, true) if space == Space::Global => ".nc",
        (Cache::AllLevels, true) => ".ca",
        (Cache::AllLevels, false) => ".wb",
        (Cache::GlobalLevel, _) => ".cg",
        (Cache::Streaming, _) => ".cs",
        (Cache::LastUse, true) => ".lu",
        (Cache::Bypass, true) => ".cv",
        (Cache::Bypass, false) => ".wt",
        (Cache::Default | Cache::ReadOnly | Cache::LastUse, _) => "",
    }
}

#[derive(Clone, Copy)]
enum Base {
    /// In its own space.
    Symbol(Symbol),
    Value(Operand),
}

/// What stands in square brackets.
#[derive(Clone, Copy)]
struct Address {
    base: Base,
    offset: i64,
}

impl Writer<'_, '_> {
    fn symbol_space(&self, symbol: Symbol) -> Space {
        match symbol {
            Symbol::Global(id) => self.file.module.globals[id].space,
            Symbol::Local(_) => Space::Local,
            Symbol::Parameter(_) => Space::Parameter,
            Symbol::Function(_) => Space::Generic,
        }
    }

    fn symbol_name(&mut self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Local(id) => self.local(id),
            Symbol::Parameter(index) => self.file.parameter_name(index),
            Symbol::Global(_) | Symbol::Function(_) => self.file.name(symbol),
        }
    }

    fn local(&mut self, id: LocalId) -> String {
        if !self.locals.contains_key(&id) {
            let layout = self.tree.locals[id].layout;
            // Whole words let it be cleared a word at a time.
            let name = self.declare_local(layout.size.next_multiple_of(4), layout.align.max(4));
            self.locals.insert(id, name);
        }
        self.locals[&id].clone()
    }

    pub(super) fn declare_local(&mut self, size: u32, align: u32) -> String {
        let name = self.file.free_name(format!("local{}", self.declarations.len()));
        self.declarations.push(format!(".local .align {align} .b8 {name}[{}];", size.max(1)));
        name
    }

    /// Where the symbol starts within its own space.
    fn symbol_start(&mut self, symbol: Symbol) -> Operand {
        let (ty, name) = (self.symbol_space(symbol).address_type(), self.symbol_name(symbol));
        self.invariant(&format!("mov.u{}", ty.bits()), ty, name)
    }

    /// As the IR means it.
    pub(super) fn symbol_address(&mut self, symbol: Symbol) -> Operand {
        let space = self.symbol_space(symbol);
        if matches!(space, Space::Shared | Space::Generic) {
            return self.symbol_start(symbol);
        }
        if space == Space::Parameter {
            self.require(70, "the address of a parameter");
        }
        let name = self.symbol_name(symbol);
        self.invariant(&format!("cvta{}.u64", space_name(space)), Type::I64, name)
    }

    pub(super) fn clear_local(&mut self, id: LocalId) {
        let (words, name) = (self.tree.locals[id].layout.size.div_ceil(4), self.local(id));
        if words <= MAX_CLEARING_STORES {
            return (0..words)
                .for_each(|word| self.emit(format!("st.local.u32 {}, 0", bracketed(&name, i64::from(word) * 4))));
        }
        let (start, cursor, again) = (self.symbol_start(Symbol::Local(id)), self.mutable(Type::I64), self.place());
        let end = self.compute("add.s64", Type::I64, &[start, Operand::literal(Type::I64, i64::from(words) * 4)]);
        self.copy(cursor, start);
        self.push(Line::Label(again));
        self.emit(format!("st.local.u32 [{cursor}], 0"));
        self.emit(format!("add.s64 {cursor}, {cursor}, 4"));
        let has_more = self.compute("setp.lt.u64", Type::Bool, &[cursor, end]);
        self.push(Line::Branch { guard: Some(has_more), to: again });
    }

    /// The symbol that an address is a fixed or computed distance from.
    fn root(&self, address: Expr) -> Option<Symbol> {
        let node = &self.tree.expressions[address];
        match node.kind {
            Kind::Op(Op::Address(symbol)) => Some(symbol),
            Kind::Element(_) | Kind::Member(_) | Kind::Op(Op::Add) => self.root(node.operands[0]),
            _ => None,
        }
    }

    /// With `is_rooted`, the result is in the space of the address's root.
    fn address(&mut self, expr: Expr, is_rooted: bool) -> Address {
        let node = &self.tree.expressions[expr];
        let (index, size) = match node.kind {
            Kind::Op(Op::Address(symbol)) if is_rooted => return Address { base: Base::Symbol(symbol), offset: 0 },
            Kind::Member(offset) => {
                let start = self.address(node.operands[0], is_rooted);
                return Address { offset: start.offset.wrapping_add(offset.into()), ..start };
            }
            Kind::Element(size) => (node.operands[1], size),
            Kind::Op(Op::Add) if is_rooted || self.tree.expressions.as_constant(node.operands[1]).is_some() => {
                (node.operands[1], 1)
            }
            _ => return Address { base: Base::Value(self.value(expr)), offset: 0 },
        };
        let start = self.address(node.operands[0], is_rooted);
        let (variable, constant) = self.without_constant(index, node.ty);
        let offset = node.ty.signed(start.offset.wrapping_add(constant.wrapping_mul(size.into())) as u64);
        let Some(variable) = variable else { return Address { offset, ..start } };
        let base = self.base_value(start.base);
        Address {
            base: Base::Value(self.on_behalf_of(expr, |this| this.advance(base, node.ty, variable, size))),
            offset,
        }
    }

    /// An index as a part that varies and a constant, where adding the two at the address's width gives the same.
    fn without_constant(&self, index: Expr, width: Type) -> (Option<Expr>, i64) {
        let ty = self.type_of(index);
        let constant = |expr: Expr| self.tree.expressions.as_constant(expr).map(|bits| ty.signed(bits));
        let may_split = ty.bits() >= width.bits() || self.tree.facts[index].no_overflow;
        let sum = self.operands_of(index, Op::Add).and_then(|[a, b]| Some((Some(a), constant(b)?)));
        let difference =
            self.operands_of(index, Op::Sub).and_then(|[a, b]| Some((Some(a), constant(b)?.wrapping_neg())));
        let whole = constant(index).map(|it| (None, it));
        whole.or(sum.or(difference).filter(|_| may_split)).unwrap_or((Some(index), 0))
    }

    /// `base + index * size`, at the width of `ty`.
    fn advance(&mut self, base: Operand, ty: Type, index: Expr, size: u32) -> Operand {
        let word = |sign| self.operands_of(index, Op::Extend(sign)).filter(|[it]| self.type_of(*it) == Type::I32);
        let (index, sign) = match (word(Sign::Unsigned), word(Sign::Signed)) {
            (Some([inner]), _) => (inner, Sign::Unsigned),
            (_, Some([inner])) => (inner, Sign::Signed),
            _ => (index, Sign::Signed),
        };
        let (from, mut value) = (self.type_of(index), self.value(index));
        if (from, ty) == (Type::I32, Type::I64) && size <= i32::MAX as u32 {
            let opcode = format!("mad.wide.{}", numeric_type(from, sign));
            return self.compute(opcode, ty, &[value, Operand::word(size.into()), base]);
        }
        if from != ty {
            value =
                self.convert(if from.bits() < ty.bits() { Op::Extend(sign) } else { Op::Truncate }, from, ty, &[value]);
        }
        match size {
            1 => self.integer(Op::Add, ty, ty, vec![base, value]),
            _ => self.compute(format!("mad.lo.s{}", ty.bits()), ty, &[value, Operand::literal(ty, size.into()), base]),
        }
    }

    fn base_value(&mut self, base: Base) -> Operand {
        match base {
            Base::Symbol(symbol) => self.symbol_start(symbol),
            Base::Value(value) => value,
        }
    }

    fn summed(&mut self, address: Address, ty: Type) -> Operand {
        let base = self.base_value(address.base);
        if address.offset == 0 {
            base
        } else {
            self.integer(Op::Add, ty, ty, vec![base, Operand::literal(ty, address.offset)])
        }
    }

    /// The value of an `Element` or a `Member`.
    pub(super) fn pointer(&mut self, expr: Expr) -> Operand {
        let address = self.address(expr, false);
        self.summed(address, self.type_of(expr))
    }

    /// The space that an instruction names, and the base and offset within it. `spaces` says which it can name.
    pub(super) fn locate(&mut self, expr: Expr, wanted: Space, spaces: impl Fn(Space) -> bool) -> (Space, String, i64) {
        let home = self.root(expr).map(|symbol| self.symbol_space(symbol));
        let home = home
            .filter(|&it| it != Space::Generic && (wanted == it || wanted == Space::Generic && it != Space::Shared));
        let home = home.filter(|&it| spaces(it));
        let mut address = self.address(expr, home.is_some());
        let is_near = address.offset.unsigned_abs() < 1 << 30;
        let base = match address.base {
            Base::Symbol(symbol) if is_near => self.symbol_name(symbol),
            Base::Value(register @ Operand::Register(_)) if is_near => register.to_string(),
            _ => {
                let sum = self.summed(address, self.type_of(expr));
                address.offset = 0;
                self.in_register(sum).to_string()
            }
        };
        let otherwise = if matches!(wanted, Space::Global | Space::Shared) { wanted } else { Space::Generic };
        (home.unwrap_or(otherwise), base, address.offset)
    }

    /// Each instruction of a load or a store: its modifiers, its address and how many lanes it moves.
    fn transfers(&mut self, access: Access, address: Expr, is_load: bool) -> Vec<(String, String, usize)> {
        let is_weak = access.ordering == Ordering::Weak;
        let (space, base, offset) = self.locate(address, access.space, |space| match space {
            Space::Constant | Space::Parameter => is_load,
            _ => true,
        });
        let strongest = if is_load { Ordering::Acquire } else { Ordering::Release };
        let order = match access.ordering {
            // No other thread can write these.
            _ if matches!(space, Space::Local | Space::Constant | Space::Parameter) => String::new(),
            Ordering::Weak | Ordering::Volatile => ordering_name(access.ordering).into(),
            ordering if ordering == Ordering::Relaxed || ordering == strongest => {
                format!("{}{}", ordering_name(ordering), scope_name(access.scope))
            }
            _ => self.refuse("an access with this ordering").to_string(),
        };
        let cache = if is_weak { cache_name(access.cache, space, is_load) } else { "" };
        let lanes = u32::from(access.lanes).min(MAX_ACCESS_BYTES / access.ty.bytes());
        let shape = if lanes > 1 { format!(".v{lanes}") } else { String::new() };
        let modifiers = format!("{order}{}{cache}{shape}.{}", space_name(space), memory_type(access.ty));
        let starts = (0..access.bytes()).step_by((lanes * access.ty.bytes()) as usize);
        starts.map(|start| (modifiers.clone(), bracketed(&base, offset + i64::from(start)), lanes as usize)).collect()
    }

    /// Into these registers, or new ones.
    pub(super) fn load(&mut self, access: Access, address: Expr, into: Option<Vec<Operand>>) -> Vec<Operand> {
        let transfers = self.transfers(access, address, true);
        if let ([(modifiers, source, 1)], None, None) = (&transfers[..], &into, self.guard) {
            let result = self.temporary(access.ty);
            self.push(Line::Computation { opcode: format!("ld{modifiers}"), result, sources: source.clone() });
            return vec![Operand::Register(result)];
        }
        let results =
            into.unwrap_or_else(|| (0..access.lanes).map(|_| Operand::Register(self.temporary(access.ty))).collect());
        for ((modifiers, source, _), lanes) in transfers.iter().zip(results.chunks(transfers[0].2)) {
            self.push(Line::Instruction {
                guard: self.guard,
                text: format!("ld{modifiers} {}, {source}", vector(lanes)),
            });
        }
        results
    }

    pub(super) fn store(&mut self, access: Access, address: Expr, value: Expr) {
        let (values, transfers) = (self.lanes(value), self.transfers(access, address, false));
        for ((modifiers, destination, _), lanes) in transfers.iter().zip(values.chunks(transfers[0].2)) {
            self.emit(format!("st{modifiers} {destination}, {}", vector(lanes)));
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, operands: &[Expr], result: Option<Operand>) {
        let Some(operation) = self.atomic_operation(op, access.ty) else {
            self.refuse("an atomic operation on this type");
            return;
        };
        let takes_literal = access.ty.is_integer() || op == AtomicOp::Add && access.ty.bits() > 16;
        let values: Vec<Operand> =
            operands[1..].iter().map(|&it| if takes_literal { self.value(it) } else { self.register(it) }).collect();
        let (space, base, offset) =
            self.locate(operands[0], access.space, |it| matches!(it, Space::Global | Space::Shared));
        let order = match access.ordering {
            Ordering::Weak | Ordering::Volatile | Ordering::Relaxed => "",
            Ordering::Sequential => {
                self.fence(Ordering::Sequential, access.scope);
                ordering_name(Ordering::AcquireRelease)
            }
            ordering => ordering_name(ordering),
        };
        let scope = if access.scope == Scope::Device { "" } else { scope_name(access.scope) };
        let modifiers = format!("{order}{scope}{}.{operation}", space_name(space));
        let sources = format!("{}, {}", bracketed(&base, offset), list(&values));
        let can_reduce =
            !matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange) && matches!(order, "" | ".release");
        if result.is_none() && can_reduce {
            return self.emit(format!("red{modifiers} {sources}"));
        }
        let result = self.result_or_spare(result, access.ty);
        self.emit(format!("atom{modifiers} {result}, {sources}"));
    }

    fn atomic_operation(&mut self, op: AtomicOp, ty: Type) -> Option<String> {
        let (is_whole, bits) = (matches!(ty, Type::I32 | Type::I64), format!("b{}", ty.bits()));
        let (name, type_name, exists) = match op {
            AtomicOp::Add if matches!(ty, Type::F16 | Type::BF16) => {
                self.require(if ty == Type::F16 { 70 } else { 90 }, "an atomic sum of 16-bit floats");
                ("add.noftz", numeric_type(ty, Sign::Signed), true)
            }
            AtomicOp::Add => ("add", memory_type(ty), ty.bits() >= 32),
            AtomicOp::Min(sign) => ("min", numeric_type(ty, sign), is_whole),
            AtomicOp::Max(sign) => ("max", numeric_type(ty, sign), is_whole),
            AtomicOp::And => ("and", bits, is_whole),
            AtomicOp::Or => ("or", bits, is_whole),
            AtomicOp::Xor => ("xor", bits, is_whole),
            AtomicOp::Increment => ("inc", memory_type(ty), ty == Type::I32),
            AtomicOp::Decrement => ("dec", memory_type(ty), ty == Type::I32),
            AtomicOp::Exchange => ("exch", bits, ty.bits() >= 32),
            AtomicOp::CompareExchange => ("cas", bits, ty.bits() >= 16),
        };
        exists.then(|| format!("{name}.{type_name}"))
    }

    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope) {
        self.emit(match (ordering, scope) {
            (Ordering::Sequential, Scope::Device) => "membar.gl".into(),
            (Ordering::Sequential, Scope::Cluster) => "fence.sc.cluster".into(),
            (Ordering::Sequential, _) => format!("membar{}", scope_name(scope)),
            _ => format!("fence.acq_rel{}", scope_name(scope)),
        });
    }
}

pub fn bracketed(base: &str, offset: i64) -> String {
    if offset == 0 { format!("[{base}]") } else { format!("[{base}+{offset}]") }
}
