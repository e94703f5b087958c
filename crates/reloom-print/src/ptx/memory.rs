//! Addresses, loads, stores, atomics and fences.
//!
//! In the IR every address but a shared one is generic. A global address is the same in both spaces. Other accesses name
//! their space only where the address is plainly within a variable, and are generic elsewhere.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Access, AtomicOp, Effect, LocalId, Op, Ordering, Scope, Sign, Space, Symbol, Type};

use super::function::{Line, Writer};
use super::operand::{Operand, list, vector};
use crate::mnemonic::{self, Direction};
use crate::ptx_types::numeric_type;
use crate::target;

const MAX_ACCESS_BYTES: u32 = 16;
/// A loop that clears an array has this many instructions.
const MAX_CLEARING_STORES: u32 = 6;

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
        self.invariant(&format!("cvta{}.u64", mnemonic::space(space)), Type::I64, name)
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
        let sum = self.tree.expressions.operands_of(index, Op::Add).and_then(|[a, b]| Some((Some(a), constant(b)?)));
        let difference = self
            .tree
            .expressions
            .operands_of(index, Op::Sub)
            .and_then(|[a, b]| Some((Some(a), constant(b)?.wrapping_neg())));
        let whole = constant(index).map(|it| (None, it));
        whole.or(sum.or(difference).filter(|_| may_split)).unwrap_or((Some(index), 0))
    }

    /// `base + index * size`, at the width of `ty`.
    fn advance(&mut self, base: Operand, ty: Type, index: Expr, size: u32) -> Operand {
        let word = |sign| {
            self.tree.expressions.operands_of(index, Op::Extend(sign)).filter(|[it]| self.type_of(*it) == Type::I32)
        };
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

    /// The instructions of a load or a store, and the operand of its cache policy.
    fn transfers(&mut self, access: Access, address: Expr, policy: Option<Expr>, direction: Direction) -> Transfers {
        let (space, base, offset) = self.locate(address, access.space, |space| match space {
            Space::Constant | Space::Parameter => direction == Direction::Load,
            _ => true,
        });
        let access = mnemonic::meaningful(Access { space, ..access });
        let lanes = u32::from(access.lanes).min(MAX_ACCESS_BYTES / access.ty.bytes());
        let starts = (0..access.bytes()).step_by((lanes * access.ty.bytes()) as usize);
        Transfers {
            opcode: mnemonic::transfer(access, direction) + &mnemonic::shape(access.ty, lanes),
            addresses: starts.map(|start| bracketed(&base, offset + i64::from(start))).collect(),
            lanes: lanes as usize,
            policy: self.policy(access, policy),
        }
    }

    /// What follows the other operands.
    fn policy(&mut self, access: Access, policy: Option<Expr>) -> String {
        policy.filter(|_| access.hints.has_policy).map_or(String::new(), |it| format!(", {}", self.register(it)))
    }

    /// Into these registers, or new ones.
    pub(super) fn load(&mut self, access: Access, operands: &[Expr], into: Option<Vec<Operand>>) -> Vec<Operand> {
        let Transfers { opcode, addresses, lanes, policy } =
            self.transfers(access, operands[0], operands.get(1).copied(), Direction::Load);
        // A computation that nothing uses is dropped.
        if access.is_plain() && access.lanes == 1 && into.is_none() && self.guard.is_none() {
            let result = self.temporary(access.ty);
            self.push(Line::Computation { opcode, result, sources: addresses[0].clone() });
            return vec![Operand::Register(result)];
        }
        let results =
            into.unwrap_or_else(|| (0..access.lanes).map(|_| Operand::Register(self.temporary(access.ty))).collect());
        for (source, lanes) in addresses.iter().zip(results.chunks(lanes)) {
            let text = format!("{opcode} {}, {source}{policy}", vector(lanes));
            self.push(Line::Instruction { guard: self.guard, text });
        }
        results
    }

    pub(super) fn store(&mut self, access: Access, operands: &[Expr]) {
        let values = self.lanes(operands[1]);
        let Transfers { opcode, addresses, lanes, policy } =
            self.transfers(access, operands[0], operands.get(2).copied(), Direction::Store);
        for (destination, lanes) in addresses.iter().zip(values.chunks(lanes)) {
            self.emit(format!("{opcode} {destination}, {}{policy}", vector(lanes)));
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, operands: &[Expr], results: &[Operand]) {
        let (operands, policy) = Effect::Atomic(op, access).split_policy(operands);
        let is_paired = access.ty.bits() == 16 && access.lanes > 1;
        let is_vector = access.bytes() > 4 && access.lanes > 1;
        if access.ty == Type::BF16 || is_vector {
            self.require(90, "an atomic sum of this type");
        }
        if is_vector {
            self.file.target.need_version(target::VECTOR_ATOMICS);
        }
        let values = if access.lanes > 1 {
            let lanes: Vec<Operand> = self.lanes(operands[1]).into_iter().map(|it| self.in_register(it)).collect();
            let pack = |pair: &[Operand]| self.compute_from("mov.b32".into(), Type::I32, vector(pair), pair);
            vector(&if is_paired { lanes.chunks(2).map(pack).collect() } else { lanes })
        } else if access.ty.is_integer() || op == AtomicOp::Add && access.ty.bits() > 16 {
            list(&self.values(&operands[1..]))
        } else {
            list(&operands[1..].iter().map(|&it| self.register(it)).collect::<Vec<_>>())
        };
        let (space, base, offset) =
            self.locate(operands[0], access.space, |it| matches!(it, Space::Global | Space::Shared));
        let access = mnemonic::meaningful(Access { space, ..access });
        let Some(modifiers) = mnemonic::atomic(op, access) else {
            self.refuse("an atomic operation on this type");
            return;
        };
        let sources = format!("{}, {values}{}", bracketed(&base, offset), self.policy(access, policy.copied()));
        if results.is_empty() && mnemonic::can_reduce(op, access) {
            return self.emit(format!("red{modifiers} {sources}"));
        }
        let (ty, count) = if is_paired { (Type::I32, access.lanes / 2) } else { (access.ty, access.lanes) };
        let own = |at: u8| results.get(usize::from(at)).copied().filter(|_| !is_paired);
        let olds: Vec<Operand> = (0..count).map(|at| self.result_or_spare(own(at), ty)).collect();
        self.emit(format!("atom{modifiers} {}, {sources}", vector(&olds)));
        for (pair, old) in results.chunks(2).zip(olds).filter(|_| is_paired) {
            self.emit(format!("mov.b32 {}, {old}", vector(pair)));
        }
    }

    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope) {
        let generation = self.file.target.generation;
        let text = mnemonic::fence(ordering, scope, generation);
        if ordering.acquires() != ordering.releases()
            && text != mnemonic::fence(Ordering::AcquireRelease, scope, generation)
        {
            self.file.target.need_version(target::ONE_WAY_FENCES);
        }
        self.emit(text);
    }
}

struct Transfers {
    opcode: String,
    addresses: Vec<String>,
    /// How many lanes go to or from each address.
    lanes: usize,
    policy: String,
}

pub fn bracketed(base: &str, offset: i64) -> String {
    if offset == 0 { format!("[{base}]") } else { format!("[{base}+{offset}]") }
}
