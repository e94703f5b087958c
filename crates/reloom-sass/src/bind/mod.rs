//! Gives names to memory: constant banks become parameters and variables, and offsets become addresses of symbols.

mod ranked;
mod runtime;
mod shared;
mod symbols;
mod windows;

use cranelift_entity::EntityRef;
use reloom_flow::layout::{Offsets, Parameters, Region, Signature, address_in};
use reloom_flow::restore::stores;
use reloom_ir::{Access, Diagnostic, Effect, Global, GlobalId, LocalId, Op, Parameter, Space, Symbol, Type};
pub use symbols::Symbols;

use crate::listing::Info;
use crate::target::{ADDRESS_BANK, LITERAL_BANK, NAMED_BANK, RANK_BANK, Target, USER_BANK, literal};
use reloom_flow::{Action, Dag, Flow, Id, Kind, StepId, Substitution, variable};

/// The most bytes of a bank that one instruction reads, some of which may lie past the last variable.
const WIDEST_READ: u64 = 16;
/// How many bytes below a parameter an index into it may start, by a constant that was moved out of the index.
const MAX_MOVED: i64 = 64;
/// How deeply choices between parameters may nest.
const MOST_CHOICES: u32 = 4;

type Bound<T> = Result<T, Diagnostic>;

/// The kernel that is being bound.
pub struct Kernel<'a> {
    pub name: &'a str,
    pub line: u32,
    pub target: Target,
    pub info: Option<&'a Info>,
    /// The symbol in each slot of the bank of names.
    pub names: &'a [String],
    /// Empty if the listing has none.
    pub literals: &'a [u8],
    /// The size and alignment of its static shared memory, where that had yet to be laid out.
    pub placed_shared: Option<(u64, u32)>,
    /// Whether its shared addresses have their block's rank on top.
    pub keeps_rank: bool,
}

impl Kernel<'_> {
    fn max_threads(&self) -> Option<u32> {
        self.info.and_then(|info| info.bounds.threads())
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            name: self.name,
            line: self.line,
            first: self.info.and_then(|info| info.first_parameter).unwrap_or(self.target.first_parameter),
            recorded: self.info.map(|info| &info.parameters[..]),
            help: "`nvdisasm` without `-c`, or the cubin, would have it",
        }
    }
}

pub struct Binding {
    pub parameters: Vec<Parameter>,
    pub warnings: Vec<Diagnostic>,
}

struct Binder<'a> {
    flow: &'a mut Flow,
    symbols: &'a Symbols<'a>,
    kernel: &'a Kernel<'a>,
    globals: &'a mut Vec<Global>,
    warnings: Vec<Diagnostic>,
    shared: Vec<Region>,
}

/// The flow is the kernel's own, or else that of a function which it calls. `globals` gets the variables that only this
/// kernel brings up, numbered on from the module's.
pub fn bind(
    flow: &mut Flow,
    symbols: &Symbols,
    kernel: &Kernel,
    globals: &mut Vec<Global>,
    is_own: bool,
) -> Bound<Binding> {
    let mut binder = Binder { flow, symbols, kernel, globals, warnings: Vec::new(), shared: Vec::new() };
    binder.read_through_windows();
    binder.gather_shared_offsets();
    if !kernel.keeps_rank {
        binder.refuse_split_shared_address()?;
    }
    binder.settle_bank_reads();
    binder.bind_calls()?;
    binder.bind_cluster_values();
    let mut signature = kernel.signature();
    if !is_own {
        binder.refuse_kernel_memory()?;
        (signature.name, signature.recorded) = ("", Some(&[][..]));
    }
    let parameters = Parameters::find(binder.flow, &signature, &mut binder.warnings)?;
    stores::sort(binder.flow, kernel.max_threads());
    binder.bind_parameter_addresses(&parameters);
    if kernel.keeps_rank {
        binder.bind_ranked_shared()?
    } else {
        binder.lay_out_shared()?
    }
    for step in binder.flow.placed_steps() {
        binder.flow.dag.line = binder.flow.steps[step].line;
        binder.bind_access(step, &parameters)?;
    }
    let mut substitution = Substitution::default();
    for id in binder.flow.live() {
        binder.flow.dag.line = binder.flow.dag.line_of(id);
        if let Some(value) = binder.bind_value(id, &parameters)? {
            substitution.insert(id, value);
        }
    }
    binder.flow.substitute(substitution);
    Ok(Binding { parameters: parameters.declared(), warnings: binder.warnings })
}

/// What `read` gives at `offset` and `extra` more, if that is a constant or up to `depth` nested choices of them.
fn at_each_choice(
    dag: &mut Dag,
    offset: Id,
    extra: u32,
    depth: u32,
    read: &impl Fn(&mut Dag, u32) -> Id,
) -> Option<Id> {
    let [a, b, c, ..] = dag[offset].slots;
    match dag[offset].kind {
        Kind::Op(Op::Constant(bits)) => {
            Some((bits as u32).wrapping_add(extra)).filter(|&it| it < 1 << 16).map(|it| read(dag, it))
        }
        Kind::Op(Op::Add) => at_each_choice(dag, a, extra.wrapping_add(dag.constant_of(b)? as u32), depth, read),
        Kind::Op(Op::Truncate | Op::Pack) if dag[offset].from.bits().min(dag[offset].ty.bits()) == 32 => {
            at_each_choice(dag, a, extra, depth, read)
        }
        Kind::Op(Op::Select) if depth > 0 => {
            let [then, otherwise] = [b, c].map(|it| at_each_choice(dag, it, extra, depth - 1, read));
            Some(dag.select(a, then?, otherwise?))
        }
        _ => None,
    }
}

impl Binder<'_> {
    fn error(&self, message: String) -> Diagnostic {
        Diagnostic::at_line(self.flow.dag.line, message)
    }

    /// Shared memory, the stack and the parameters are laid out by what the kernel's own code does with them.
    fn refuse_kernel_memory(&self) -> Bound<()> {
        let flow = &*self.flow;
        let names_it = |step: &&reloom_flow::Step| match &step.action {
            Action::Effect(effect) => {
                effect.addresses().iter().any(|(it, _)| matches!(it.space, Space::Shared | Space::Local))
            }
            action => matches!(action, Action::ReadBank(0)),
        };
        let accesses = flow.placed_steps().into_iter().map(|step| &flow.steps[step]).filter(names_it).map(|it| it.line);
        let values = flow.live().into_iter().filter(|&id| matches!(flow.dag[id].kind, Kind::Bank(0 | RANK_BANK, _)));
        let message =
            "a recursive function that names shared memory, its stack or the kernel's parameters is not supported";
        accesses
            .chain(values.map(|id| flow.dag.line_of(id)))
            .min()
            .map_or(Ok(()), |line| Err(Diagnostic::at_line(line, message)))
    }

    fn declare(&mut self, global: Global) -> Symbol {
        let known = self.globals.iter().position(|it| it.name == global.name);
        let index = known.unwrap_or(self.globals.len());
        self.globals.extend(known.is_none().then_some(global));
        Symbol::Global(GlobalId::new(self.symbols.module.globals.len() + index))
    }

    /// Stands for data that the listing lacks.
    fn declare_missing(&mut self, name: String, space: Space, what: &str) -> Symbol {
        if self.globals.iter().all(|global| global.name != name) {
            let warning = self.error(format!("the listing lacks {what}, so it is declared `extern` as `{name}`"));
            self.warnings.push(warning.with_help("`nvdisasm` without `-c`, or the cubin, would have it"));
        }
        self.declare(Global { is_external: true, ..variable(name, space, 0, 16) })
    }

    /// A read through a register that turned out to hold a constant is like any other. A choice between the addresses of
    /// two parameters is a choice between them.
    fn settle_bank_reads(&mut self) {
        let (flow, mut substitution) = (&mut *self.flow, Substitution::default());
        for step in flow.placed_steps() {
            let Action::ReadBank(bank) = flow.steps[step].action else { continue };
            let start = flow.steps[step].operands[0];
            for (lane, ty) in (0..).zip(flow.steps[step].results.clone()) {
                let extra = u32::from(lane) * ty.bytes();
                for (kind, ty) in [(Kind::Result(step, lane), ty), (Kind::ResultPair(step, lane), Type::I64)] {
                    let read = |dag: &mut Dag, offset: u32| match literal(self.kernel.literals, offset, ty)
                        .filter(|_| bank == LITERAL_BANK)
                    {
                        Some(bits) => dag.constant(ty, bits),
                        None => dag.make(Kind::Bank(bank, offset), ty, &[]),
                    };
                    let most_choices = if bank == 0 { MOST_CHOICES } else { 0 };
                    if let Some(value) = at_each_choice(&mut flow.dag, start, extra, most_choices, &read) {
                        substitution.insert(flow.dag.make(kind, ty, &[]), value);
                    }
                }
            }
        }
        if !substitution.is_empty() {
            flow.substitute(substitution);
        }
    }

    fn locate(&mut self, offset: Id, regions: &[Region], space: Space) -> Id {
        let candidates = Offsets::new(self.flow, self.kernel.max_threads()).candidates(offset, regions, space);
        address_in(&mut self.flow.dag, offset, &regions[candidates], space)
    }

    fn bind_access(&mut self, step: StepId, parameters: &Parameters) -> Bound<()> {
        let Some(&offset) = self.flow.steps[step].operands.first() else { return Ok(()) };
        let (space, regions) = match &self.flow.steps[step].action {
            Action::Effect(effect) => match effect.addresses().first().map(|(access, _)| access.space) {
                Some(Space::Shared) if !self.kernel.keeps_rank => (Space::Shared, self.shared.clone()),
                Some(Space::Local) => (Space::Local, vec![Region { start: 0, symbol: Symbol::Local(LocalId::new(0)) }]),
                _ => return Ok(()),
            },
            Action::ReadBank(0) => (Space::Parameter, parameters.aggregates()),
            &Action::ReadBank(bank) => (Space::Constant, self.regions_of(bank)),
            _ => return Ok(()),
        };
        let is_below = |region: &Region| {
            Offsets::new(self.flow, self.kernel.max_threads()).base(offset).constant < region.start - MAX_MOVED
        };
        if regions.first().is_none_or(|first| space == Space::Parameter && is_below(first)) {
            return Err(self.error("indexing this constant bank is not supported".into()));
        }
        let address = self.locate(offset, &regions, space);
        let step = &mut self.flow.steps[step];
        step.operands[0] = address;
        if let Action::ReadBank(_) = step.action {
            step.action = Action::Effect(Effect::Load(Access {
                lanes: step.results.len() as u8,
                ..Access::plain(space, step.results[0])
            }));
        }
        Ok(())
    }

    fn regions_of(&mut self, bank: u8) -> Vec<Region> {
        if !self.symbols.is_complete && bank < ADDRESS_BANK {
            let what = format!("the contents of constant bank {bank}");
            return vec![Region {
                start: 0,
                symbol: self.declare_missing(format!("constant_bank{bank}"), Space::Constant, &what),
            }];
        }
        match (bank, self.kernel.literals) {
            (USER_BANK, _) => self.symbols.constants.clone(),
            (LITERAL_BANK, data @ [_, ..]) => {
                let global = variable(format!("{}_literals", self.kernel.name), Space::Constant, data.len() as u64, 16);
                vec![Region { start: 0, symbol: self.declare(Global { data: data.into(), ..global }) }]
            }
            _ => Vec::new(),
        }
    }

    fn bind_value(&mut self, id: Id, parameters: &Parameters) -> Bound<Option<Id>> {
        let (node, target) = (self.flow.dag[id], self.kernel.target);
        if let Some(offset) = self.generic_shared(id) {
            return Ok(Some(self.bind_generic_shared(id, offset)));
        }
        let Kind::Bank(bank, offset) = node.kind else { return Ok(None) };
        let (parameter_window, _) = target.parameter_window;
        let value = match bank {
            0 if offset & !4 == target.local_window => {
                let window = self.flow.dag.op(Op::Address(Symbol::Local(LocalId::new(0))), Type::I64, &[]);
                Some(self.flow.dag.part(window, offset % 8 * 8, node.ty))
            }
            // With no constants, ptxas only uses it to find that an address is not among them.
            0 if offset & !4 == target.constant_window
                && self.symbols.is_complete
                && self.symbols.constants.is_empty() =>
            {
                Some(self.flow.dag.constant(node.ty, 0))
            }
            0 if [target.constant_window, parameter_window].contains(&(offset & !4)) => {
                let message =
                    "the generic address of a constant or a parameter is only supported where it is loaded from";
                return Err(self.error(message.into()));
            }
            0 => parameters.read(&mut self.flow.dag, offset, node.ty),
            ADDRESS_BANK => {
                self.address_at(offset & !7).map(|address| self.flow.dag.part(address, offset % 8 * 8, node.ty))
            }
            NAMED_BANK => Some(self.named_address(offset, node.ty)?),
            _ => self.constant_at(bank, offset, node.ty),
        };
        value.map(Some).ok_or_else(|| self.error(format!("what `c[{bank:#x}][{offset:#x}]` holds is not known")))
    }

    fn named_address(&mut self, offset: u32, ty: Type) -> Bound<Id> {
        let (name, module) = (&self.kernel.names[offset as usize / 8], &self.symbols.module);
        let symbol = match self.symbols.find(name) {
            Some(symbol @ Symbol::Global(id)) if module.globals[id].space == Space::Global => symbol,
            None if !self.symbols.is_complete && ty == Type::I64 && !name.contains([' ', '(']) => {
                self.declare_missing(name.clone(), Space::Global, "a variable or string")
            }
            _ => return Err(self.error(format!("the address of `{name}` is not known until it is linked"))),
        };
        let address = self.flow.dag.op(Op::Address(symbol), Type::I64, &[]);
        Ok(self.flow.dag.part(address, offset % 8 * 8, ty))
    }

    fn address_at(&mut self, offset: u32) -> Option<Id> {
        let (symbol, addend) = match self.symbols.is_complete {
            true => *self.symbols.addresses.get(&offset)?,
            false => {
                let what = format!("the variable or string that `c[0x4][{offset:#x}]` points to");
                (self.declare_missing(format!("global{}", offset / 8), Space::Global, &what), 0)
            }
        };
        let address = self.flow.dag.op(Op::Address(symbol), Type::I64, &[]);
        Some(self.flow.dag.with(Op::Add, address, addend as u64))
    }

    fn constant_at(&mut self, bank: u8, offset: u32, ty: Type) -> Option<Id> {
        let end = match bank {
            LITERAL_BANK => self.kernel.literals.len() as u64,
            _ => self.symbols.unit.section(".nv.constant3").map_or(0, |section| section.size),
        };
        if self.symbols.is_complete && u64::from(offset) >= end.next_multiple_of(WIDEST_READ) {
            return None;
        }
        let region = *self.regions_of(bank).iter().rfind(|region| region.start <= offset.into())?;
        let within = offset - region.start as u32;
        let Symbol::Global(id) = region.symbol else { return None };
        let fits = self
            .symbols
            .module
            .globals
            .get(id)
            .is_none_or(|it| u64::from(within + ty.bytes()) <= it.size && it.align >= ty.bytes());
        if fits {
            return Some(self.flow.dag.make(Kind::Fixed(Space::Constant, region.symbol, within), ty, &[]));
        }
        // ptxas reads a whole word or pair, even where a variable is smaller.
        let Some(half) = Type::integer(ty.bits() / 2) else { return Some(self.flow.dag.constant(ty, 0)) };
        let (low, high) = (self.constant_at(bank, offset, half)?, self.constant_at(bank, offset + half.bytes(), half)?);
        Some(self.flow.dag.pack(low, high))
    }
}
