//! A kernel as the wave runs it: a graph of single instructions, with every call inlined.

mod flags;
mod idle;
mod masks;
mod prepare;
mod skips;
mod tails;

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap};
pub use flags::FlagTest;
pub use idle::IDLE;
pub use masks::{Logic, MaskOperation, destinations, writes_unnamed_vcc, written};
pub use prepare::LOAD_ADDRESS;
use reloom_ir::Diagnostic;
/// An instruction, as reached through one chain of calls. They are numbered as blocks are, to share their analyses.
pub use reloom_ir::graph::Block as Site;
use reloom_ir::graph::Dominators;
use rustc_hash::{FxHashMap, FxHashSet};
pub use skips::{Skip, Sources};

use crate::listing::{Address, Instruction, Register, Value};
use crate::symbols::Symbols;
use crate::{MAX_INSTRUCTIONS, MAX_NESTING};

const RETURN_ADDRESS: Register = Register(30);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    End,
    Step(Site),
    /// Where it goes if this register is zero, and if not.
    Branch(Register, [Site; 2]),
}

impl Next {
    pub fn sites(&self) -> &[Site] {
        match self {
            Next::End => &[],
            Next::Step(site) => std::slice::from_ref(site),
            Next::Branch(_, sites) => sites,
        }
    }

    fn map(self, mut change: impl FnMut(Site) -> Site) -> Self {
        match self {
            Next::End => self,
            Next::Step(site) => Next::Step(change(site)),
            Next::Branch(register, sites) => Next::Branch(register, sites.map(change)),
        }
    }
}

pub struct Node {
    /// The entry, the end and a jump to itself have none.
    instruction: Option<usize>,
    pub function: usize,
    pub next: Next,
    /// The code that a jump through registers has been taken to reach.
    pub assumed_target: Option<(usize, usize)>,
}

pub struct Program<'a> {
    instructions: Vec<Instruction<'a>>,
    pub nodes: PrimaryMap<Site, Node>,
    pub dominators: Dominators,
    pub register_count: usize,
}

/// A statement of a function, within a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    call: Option<usize>,
    function: usize,
    statement: usize,
}

struct Builder<'a> {
    symbols: &'a Symbols<'a>,
    kernel: usize,
    keeps_idle: bool,
    instructions: Vec<Instruction<'a>>,
    /// Where each function is among them.
    prepared: FxHashMap<usize, Range<usize>>,
    next_slot: Register,
    nodes: PrimaryMap<Site, Node>,
    sites: FxHashMap<Place, Site>,
    unvisited: Vec<(Place, Site)>,
    /// Where each call returns to.
    calls: Vec<Place>,
}

impl<'a> Program<'a> {
    pub fn entry() -> Site {
        Site::new(0)
    }

    /// Where nothing is left to do.
    pub fn end() -> Site {
        Site::new(1)
    }

    pub fn build(symbols: &'a Symbols<'a>, kernel: usize) -> Result<Self, Diagnostic> {
        let mut program = Builder::follow(symbols, kernel, false)?.finish();
        tails::merge(&mut program);
        program.dominators = dominators(&program.nodes);
        Ok(program)
    }

    /// With every instruction as it is written, waits and hints included.
    pub fn literal(symbols: &'a Symbols<'a>, kernel: usize) -> Result<Self, Diagnostic> {
        let mut builder = Builder::follow(symbols, kernel, true)?;
        for (&function, range) in &builder.prepared {
            let written = symbols.unit.functions[function].statements.iter().map(Instruction::parse);
            builder.instructions[range.clone()].iter_mut().zip(written).for_each(|(place, it)| *place = it);
        }
        Ok(builder.finish())
    }

    pub fn instruction(&self, site: Site) -> Option<&Instruction<'a>> {
        self.nodes[site].instruction.map(|index| &self.instructions[index])
    }

    /// Those that can be reached.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.dominators.order.iter().filter_map(|&site| self.instruction(site))
    }

    pub fn is_join(&self, site: Site) -> bool {
        self.dominators.predecessors[site].len() > 1
    }

    /// The sites that jump back to this one.
    pub fn latches(&self, site: Site) -> impl Iterator<Item = Site> {
        let rank = self.dominators.rank(site);
        self.dominators.predecessors[site].iter().copied().filter(move |&from| self.dominators.rank(from) >= rank)
    }

    /// What the loop that starts here writes, unless it has another way in.
    pub fn written_in_loop(&self, header: Site) -> Option<Vec<Register>> {
        let mut pending: Vec<Site> = self.latches(header).collect();
        if !pending.iter().all(|&latch| self.dominators.dominates(header, latch)) {
            return None;
        }
        let (mut body, mut registers) = (FxHashSet::default(), FxHashSet::default());
        while let Some(site) = pending.pop() {
            if body.insert(site) {
                registers.extend(self.instruction(site).into_iter().flat_map(written));
                pending.extend(self.dominators.predecessors[site].iter().filter(|_| site != header));
            }
        }
        let mut registers: Vec<Register> = registers.into_iter().collect();
        registers.sort_unstable();
        Some(registers)
    }

    /// What a branch on `EXEC` passes over if no lane is on.
    pub fn region(&self, branch: Site) -> FxHashSet<Site> {
        let Next::Branch(_, [past, first]) = self.nodes[branch].next else { return FxHashSet::default() };
        let (mut pending, mut region) = (vec![first], FxHashSet::default());
        while let Some(site) = pending.pop() {
            if site != past && region.insert(site) {
                pending.extend(self.nodes[site].next.sites());
            }
        }
        region
    }
}

fn dominators(nodes: &PrimaryMap<Site, Node>) -> Dominators {
    Dominators::new(nodes.len(), |site| nodes[site].next.sites().iter().copied())
}

impl<'a> Builder<'a> {
    fn follow(symbols: &'a Symbols<'a>, kernel: usize, keeps_idle: bool) -> Result<Self, Diagnostic> {
        let empty = || Node { instruction: None, function: kernel, next: Next::End, assumed_target: None };
        let (instructions, prepared, sites, unvisited, calls) = Default::default();
        let (nodes, next_slot) = ([empty(), empty()].into_iter().collect(), Register::FIRST_SLOT);
        let mut builder =
            Builder { symbols, kernel, keeps_idle, instructions, prepared, next_slot, nodes, sites, unvisited, calls };
        builder.nodes[Program::entry()].next =
            Next::Step(builder.site(Place { call: None, function: kernel, statement: 0 })?);
        while let Some((place, site)) = builder.unvisited.pop() {
            builder.nodes[site].next = builder.next(place, site)?;
        }
        Ok(builder)
    }

    fn finish(self) -> Program<'a> {
        let Self { instructions, nodes, next_slot, .. } = self;
        let mut named = instructions.iter().flat_map(|it| &it.operands).flat_map(|it| it.registers());
        let end =
            if named.any(|it| it >= Register::FIRST_ACCUMULATOR) { next_slot } else { Register::FIRST_ACCUMULATOR };
        Program { dominators: dominators(&nodes), instructions, nodes, register_count: end.index() }
    }

    fn too_long(&self) -> Diagnostic {
        let line = self.symbols.unit.functions[self.kernel].line;
        Diagnostic::at_line(line, "this is past the limit of a million instructions a function")
    }

    fn index_of(&mut self, place: Place) -> Result<usize, Diagnostic> {
        let code = &self.symbols.unit.functions[place.function];
        if code.statements.len().max(self.nodes.len()) > MAX_INSTRUCTIONS {
            return Err(self.too_long());
        }
        if let Some(damage) = &code.damage {
            return Err(damage.clone());
        }
        let range = self.prepared.entry(place.function).or_insert_with(|| {
            let start = self.instructions.len();
            self.instructions.extend(prepare::prepare(code, place.function == self.kernel, &mut self.next_slot));
            start..self.instructions.len()
        });
        let cut_short = || {
            self.instructions[range.end - 1].error("the code runs past its end here").with_help("is the listing whole?")
        };
        range.clone().nth(place.statement).ok_or_else(cut_short)
    }

    /// The first instruction from this place on that does something.
    fn site(&mut self, mut place: Place) -> Result<Site, Diagnostic> {
        let mut jumps = 0;
        let index = loop {
            let index = self.index_of(place)?;
            match self.instructions[index].opcode {
                "s_endpgm" => return Ok(Program::end()),
                "s_branch" if jumps < MAX_NESTING => (place, jumps) = (self.target(place, index)?, jumps + 1),
                _ if !self.keeps_idle && idle::is_idle(&self.instructions[index]) => place.statement += 1,
                _ => break index,
            }
        };
        Ok(*self.sites.entry(place).or_insert_with(|| {
            let node =
                Node { instruction: Some(index), function: place.function, next: Next::End, assumed_target: None };
            let site = self.nodes.push(node);
            self.unvisited.push((place, site));
            site
        }))
    }

    fn target(&self, place: Place, index: usize) -> Result<Place, Diagnostic> {
        let instruction = &self.instructions[index];
        let address = match (instruction.value(0), instruction.address) {
            (Some(Value::Name(label)), _) => Some(Address::Named(label, 0)),
            (Some(Value::Integer(words)), Some(here)) => {
                Some(Address::Absolute(here.wrapping_add_signed(4 + 4 * i64::from(words as i16))))
            }
            _ => None,
        };
        match address.and_then(|address| self.symbols.code_at(address, place.function)) {
            Some((function, statement)) if function == place.function => Ok(Place { statement, ..place }),
            _ => Err(instruction.error("the target of this branch is not in the function")),
        }
    }

    fn next(&mut self, place: Place, site: Site) -> Result<Next, Diagnostic> {
        let (index, following) = (self.index_of(place)?, Place { statement: place.statement + 1, ..place });
        let instruction = &self.instructions[index];
        let (tested, is_taken_on_zero) = match instruction.opcode {
            "s_trap" => return Ok(Next::End),
            "s_branch" => return Ok(Next::Step(self.site(self.target(place, index)?)?)),
            "s_setpc_b64" if instruction.register(0) == Some(RETURN_ADDRESS) => {
                let call = place.call.ok_or_else(|| {
                    instruction.error("this is a device function, which is only read where a kernel calls it")
                })?;
                return Ok(Next::Step(self.site(self.calls[call])?));
            }
            "s_setpc_b64" | "s_swappc_b64" => return self.jump_through_registers(place, index, site),
            "s_cbranch_execz" => (Register::EXEC, true),
            "s_cbranch_execnz" => (Register::EXEC, false),
            "s_cbranch_vccz" => (Register::VCC, true),
            "s_cbranch_vccnz" => (Register::VCC, false),
            "s_cbranch_scc0" => (Register::SCC, true),
            "s_cbranch_scc1" => (Register::SCC, false),
            _ => return Ok(Next::Step(self.site(following)?)),
        };
        let (taken, passed) = (self.site(self.target(place, index)?)?, self.site(following)?);
        Ok(Next::Branch(tested, if is_taken_on_zero { [taken, passed] } else { [passed, taken] }))
    }

    /// The target is the address that the text last put in those registers. Translation checks that it is right.
    fn jump_through_registers(&mut self, place: Place, index: usize, site: Site) -> Result<Next, Diagnostic> {
        let instruction = &self.instructions[index];
        let is_call = instruction.opcode == "s_swappc_b64";
        let mut holder = instruction.register(is_call.into());
        let address = self.instructions[index - place.statement..index].iter().rev().find_map(|earlier| {
            match (earlier.opcode, earlier.value(1)) {
                _ if earlier.register(0) != holder => {}
                (_, Some(Value::Address(address))) => return Some(address),
                ("s_mov_b32" | "s_mov_b64" | "s_load_b64", _) => holder = earlier.register(1),
                _ => {}
            }
            None
        });
        let unknown = || match address {
            Some(Address::Named(name, _) | Address::TableEntry(name)) => {
                instruction.error(format!("this calls `{name}`, which the input does not define"))
            }
            _ => instruction.error("calls through a pointer, and calls in code that is not linked, are not supported"),
        };
        let (function, statement) =
            address.and_then(|it| self.symbols.code_at(it, place.function)).ok_or_else(unknown)?;
        let callers = std::iter::successors(Some(place), |place| place.call.map(|call| self.calls[call]));
        if is_call && callers.clone().any(|caller| caller.function == function) {
            return Err(instruction.error("recursion is not supported"));
        }
        if is_call && callers.count() > MAX_NESTING {
            return Err(instruction.error("this call is past the limit of nesting 256 deep"));
        }
        self.nodes[site].assumed_target = Some((function, statement));
        let call = if is_call { Some(self.calls.len()) } else { place.call };
        self.calls.extend(is_call.then_some(Place { statement: place.statement + 1, ..place }));
        Ok(Next::Step(self.site(Place { call, function, statement })?))
    }
}
