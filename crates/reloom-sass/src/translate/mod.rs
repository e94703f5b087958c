//! Gives each instruction its literal meaning, and joins registers into SSA.
//!
//! A predicated write is a select, and a predicated effect has a guard. Subroutines are inlined, because ptxas gives
//! each its own convention for passing values.

mod barrier;
mod bits;
mod bulk;
mod cluster;
mod compare;
mod control;
mod convert;
mod float;
mod functions;
mod half;
mod integer;
mod intrinsic;
mod jump_table;
mod matrix;
mod mbarrier;
mod members;
mod memory;
mod operand;
mod stack;
mod subroutine;
mod tensor_memory;
mod texture;
mod unknown;
mod warp;
mod warpgroup;
mod waterfall;
mod wide_access;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use cranelift_entity::{PrimaryMap, entity_impl};
use reloom_ir::graph::{Block, Graph};
use reloom_ir::{Assembly, Blockers, Diagnostic, Effect, Reach, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::float::refuse_unknown_nans;
pub use self::functions::{Convention, ON_STACK, Side, as_mark};
pub use self::subroutine::{OUTPUT, Subroutine};
pub use self::tensor_memory::COLUMN_BITS;
pub use self::texture::refuse_samplers;
pub use self::warp::election_in;
use crate::MAX_INSTRUCTIONS;
use crate::listing::{Code, Instruction, Register};
use crate::target::Target;
use reloom_flow::{Action, Dag, Exit, Flow, Id, PhiId, Rules, Stage, Step, StepId};

type Translated<T = ()> = Result<T, Diagnostic>;
type Handler = fn(&mut Translator) -> Translated;
/// Opcodes that mean the same, separated by spaces, and their meaning.
type Opcodes = &'static [(&'static str, Handler)];

const FAMILIES: &[(&str, Opcodes)] = &[
    ("Integer", integer::OPCODES),
    ("Bits and moves", bits::OPCODES),
    ("Comparison", compare::OPCODES),
    ("Floating point", float::OPCODES),
    ("Packed halves", half::OPCODES),
    ("Conversion", convert::OPCODES),
    ("Memory", memory::OPCODES),
    ("Textures and surfaces", texture::OPCODES),
    ("Warp and block", warp::OPCODES),
    ("Tensor cores", matrix::OPCODES),
    ("Barriers in memory", mbarrier::OPCODES),
    ("Bulk copies", bulk::OPCODES),
    ("Clusters", cluster::OPCODES),
    ("Warpgroups", warpgroup::OPCODES),
    ("Tensor memory", tensor_memory::OPCODES),
    ("Control", control::OPCODES),
];

static HANDLERS: LazyLock<FxHashMap<&str, Handler>> = LazyLock::new(|| {
    let rows = FAMILIES.iter().flat_map(|&(_, opcodes)| opcodes);
    rows.flat_map(|&(names, handler)| names.split(' ').map(move |name| (name, handler))).collect()
});

pub fn is_opcode(name: &str) -> bool {
    HANDLERS.contains_key(name)
}

fn is_among(opcode: &str, families: &[Opcodes]) -> bool {
    families.iter().copied().flatten().any(|(names, _)| names.split(' ').any(|it| it == opcode))
}

/// Whether it is for one of the units of Hopper and Blackwell that work by themselves.
fn is_asynchronous(opcode: &str) -> bool {
    is_among(opcode, &[mbarrier::OPCODES, bulk::OPCODES, cluster::OPCODES, warpgroup::OPCODES, tensor_memory::OPCODES])
}

/// Whether it only reads and writes registers.
fn only_computes(opcode: &str) -> bool {
    let families = [integer::OPCODES, bits::OPCODES, compare::OPCODES, float::OPCODES, half::OPCODES, convert::OPCODES];
    opcode == "CS2R" || is_among(opcode, &families)
}

/// Each family's name, and the opcodes in it that are read.
pub fn opcodes() -> Vec<(&'static str, Vec<&'static str>)> {
    let names = |opcodes: Opcodes| {
        let mut names: Vec<_> = opcodes.iter().flat_map(|(names, _)| names.split(' ')).collect();
        names.sort_unstable();
        names
    };
    FAMILIES.iter().map(|&(family, opcodes)| (family, names(opcodes))).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallId(u32);
entity_impl!(CallId, "call");

/// An instruction, as reached through one chain of calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    call: Option<CallId>,
    index: usize,
}

struct Call {
    entry: usize,
    resume: Place,
}

pub struct Translation {
    pub flow: Flow,
    /// The bytes of stack that it may use. The stack pointer starts at their end.
    pub frame_size: u32,
    /// Those that the flow still calls, by their numbers.
    pub subroutines: Vec<Subroutine>,
    /// The symbol in each slot of the bank of names.
    pub names: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// The steps whose instruction runs once for a warp, however many lanes come to it.
    pub once: Vec<StepId>,
    /// The steps that may only be there to see whether the lanes of a mask are together.
    pub mask_checks: Vec<StepId>,
    /// The lines at which the cache of barriers is flushed.
    pub flushes: Vec<u32>,
    /// Only a function has one.
    pub ending: Option<functions::Ending>,
}

/// What a kernel's instructions show as a whole.
pub struct Survey {
    stack: stack::Stack,
    has_doubles: bool,
    has_wide_stores: bool,
    has_unaligned_barriers: bool,
    has_copies: bool,
    has_bulk_groups: bool,
    has_tensor_memory: bool,
    pub is_asynchronous: bool,
    /// The instructions that something jumps to.
    leaders: FxHashSet<usize>,
    /// Those in a loop that serves a warp's lanes in turn.
    waterfalls: FxHashSet<usize>,
}

/// A kernel with all that it calls.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub target: Target,
    pub code: &'a Code<'a>,
    pub instructions: &'a [Instruction<'a>],
    /// Empty if the listing has none.
    pub literals: &'a [u8],
    pub survey: &'a Survey,
    /// They run on each value as it is made.
    pub rules: &'static [(Stage, Rules)],
    /// Whether an instruction that is not understood stays as a stand-in, with its refusal as a warning.
    pub is_partial: bool,
}

struct Translator<'a> {
    source: Source<'a>,
    target: Target,
    code: &'a Code<'a>,
    instructions: &'a [Instruction<'a>],
    /// Empty if the listing has none.
    literals: &'a [u8],
    survey: &'a Survey,
    names: FxHashMap<String, u32>,
    flow: Flow,
    once: Vec<StepId>,
    mask_checks: Vec<StepId>,
    flushes: Vec<u32>,
    warnings: Vec<Diagnostic>,
    /// How many instructions have been translated, counting each inlined copy.
    translated: usize,
    blockers: Blockers,
    /// A jump is among them, so that not even the paths are known.
    is_lost: bool,

    functions: &'a [Convention],
    /// Which of those this translates, if not the kernel.
    function: Option<usize>,
    /// The entry of another that has turned out to call itself.
    recursive: Option<usize>,
    /// The slots of its frame, and of that of each callee that it inlines.
    frames: FxHashMap<Option<CallId>, Range<u16>>,

    subroutines: Vec<Subroutine>,
    /// By their first instructions. `None` for one that is inlined.
    subroutine_numbers: FxHashMap<usize, Option<usize>>,
    /// Where a return leads, if this translates one subroutine by itself.
    function_end: Option<Block>,
    calls: PrimaryMap<CallId, Call>,
    blocks: FxHashMap<Place, Block>,
    unvisited: Vec<Place>,
    block: Block,
    /// For blocks that only a branch falls into.
    only_predecessor: FxHashMap<Block, Block>,
    /// What holds in each of those.
    facts: FxHashMap<Block, Id>,
    /// What each register holds at the end of each block, as far as is known.
    held: FxHashMap<(Block, Register), Id>,
    /// Phis that stand for what a register holds on entry to a block.
    open_phis: Vec<(Block, Register, PhiId)>,

    place: Place,
    instruction: &'a Instruction<'a>,
    guard: Id,
    modifiers: Vec<&'a str>,
    next_operand: usize,
    /// An instruction reads all its registers before it writes any.
    writes: SmallVec<[(Register, Id); 4]>,
    exit: Option<Exit>,
}

fn too_long(code: &Code) -> Diagnostic {
    Diagnostic::at_line(code.line, "this is past the limit of a million instructions a function")
}

pub fn parse<'a>(code: &Code<'a>) -> Translated<(Vec<Instruction<'a>>, Survey)> {
    if code.statements.len() > MAX_INSTRUCTIONS {
        return Err(too_long(code));
    }
    let instructions: Vec<Instruction> = code.statements.iter().map(Instruction::parse).collect();
    let opcodes: FxHashSet<&str> = instructions.iter().map(|it| it.opcode).collect();
    let survey = Survey {
        stack: stack::Stack::survey(&instructions),
        has_doubles: instructions.iter().any(float::has_doubles),
        has_wide_stores: instructions.iter().any(float::may_store_double),
        has_unaligned_barriers: barrier::has_divergent_path(&instructions),
        has_copies: opcodes.contains("LDGDEPBAR"),
        has_bulk_groups: opcodes.contains("UTMACMDFLUSH"),
        has_tensor_memory: opcodes.iter().any(|it| is_among(it, &[tensor_memory::OPCODES])),
        is_asynchronous: opcodes.iter().any(|it| is_asynchronous(it)),
        leaders: control::leaders(code, &instructions),
        waterfalls: waterfall::find(code, &instructions),
    };
    Ok((instructions, survey))
}

/// Translates the one of `functions` with this number, or else the kernel. If it finds a function that calls itself and
/// is not among them, it gives that one's entry instead.
pub fn function<'a>(
    source: Source<'a>,
    functions: &'a [Convention],
    number: Option<usize>,
) -> Translated<Result<Translation, usize>> {
    let mut translator = Translator::new(source, functions, number);
    let ending = match number {
        Some(number) => translator.translate_function(number).map(Some),
        None => translator.translate_from(Place { call: None, index: 0 }, MAX_INSTRUCTIONS).map(|()| None),
    };
    if let Some(entry) = translator.recursive {
        return Ok(Err(entry));
    }
    if translator.is_lost {
        let unknown = source.instructions.iter().filter(|it| !is_opcode(it.opcode));
        unknown.for_each(|it| translator.blockers.add(it.mnemonic(), unknown_opcode(it)));
    }
    match translator.blockers.refusal() {
        Some(refusal) if source.is_partial && !translator.is_lost => translator.warnings.push(refusal),
        Some(refusal) => return Err(refusal),
        None => {}
    }
    let ending = ending?;
    translator.close_phis();
    let Translator { flow, subroutines, names, warnings, once, mask_checks, flushes, .. } = translator;
    let by_slot: BTreeMap<u32, String> = names.into_iter().map(|(name, slot)| (slot, name)).collect();
    let (frame_size, names) = (source.survey.stack.size, by_slot.into_values().collect());
    Ok(Ok(Translation { flow, frame_size, subroutines, names, warnings, once, mask_checks, flushes, ending }))
}

fn unknown_opcode(instruction: &Instruction) -> Diagnostic {
    instruction.error(format!("`{}` is not supported", instruction.opcode))
}

impl<'a> Translator<'a> {
    fn new(source: Source<'a>, functions: &'a [Convention], function: Option<usize>) -> Self {
        let Source { target, code, instructions, literals, survey, rules, .. } = source;
        let mut flow = Flow::new(rules);
        let block = flow.block();
        Self {
            source,
            target,
            code,
            instructions,
            literals,
            survey,
            blockers: Blockers::default(),
            is_lost: false,
            functions,
            function,
            recursive: None,
            frames: FxHashMap::default(),
            names: FxHashMap::default(),
            held: [((block, members::MEMBERS), flow.dag.word(u32::MAX))].into_iter().collect(),
            flow,
            once: Vec::new(),
            mask_checks: Vec::new(),
            flushes: Vec::new(),
            warnings: Vec::new(),
            translated: 0,
            subroutines: Vec::new(),
            subroutine_numbers: FxHashMap::default(),
            function_end: None,
            calls: PrimaryMap::new(),
            blocks: FxHashMap::default(),
            unvisited: Vec::new(),
            block,
            only_predecessor: FxHashMap::default(),
            facts: FxHashMap::default(),
            open_phis: Vec::new(),
            place: Place { call: None, index: 0 },
            instruction: &instructions[0],
            guard: Dag::TRUE,
            modifiers: Vec::new(),
            next_operand: 0,
            writes: SmallVec::new(),
            exit: None,
        }
    }

    /// Translates all that can be reached, if that is at most `limit` instructions.
    fn translate_from(&mut self, start: Place, limit: usize) -> Translated {
        self.flow.blocks[Graph::ENTRY].exit = Exit::jump(self.block_at(start));
        while let Some(start) = self.unvisited.pop() {
            self.translate_block(start)?;
            if self.translated > limit {
                return Err(too_long(self.code));
            }
        }
        Ok(())
    }

    fn dag(&mut self) -> &mut Dag {
        &mut self.flow.dag
    }

    fn block_at(&mut self, place: Place) -> Block {
        *self.blocks.entry(place).or_insert_with(|| {
            self.unvisited.push(place);
            self.flow.block()
        })
    }

    fn next_place(&self) -> Place {
        Place { index: self.place.index + 1, ..self.place }
    }

    fn translate_block(&mut self, start: Place) -> Translated {
        (self.block, self.place) = (self.blocks[&start], start);
        loop {
            let cut_short =
                || self.instruction.error("the code runs past its end here").with_help("is the listing whole?");
            self.instruction = self.instructions.get(self.place.index).ok_or_else(cut_short)?;
            self.translate_instruction();
            self.place = self.next_place();
            if self.exit.is_none() && self.survey.leaders.contains(&self.place.index) {
                self.exit = Some(Exit::jump(self.block_at(self.place)));
            }
            if let Some(exit) = self.exit.take() {
                let block = &mut self.flow.blocks[self.block];
                (block.exit, block.line) = (exit, self.instruction.position.line);
                return Ok(());
            }
        }
    }

    fn translate_instruction(&mut self) {
        let (instruction, block) = (self.instruction, self.block);
        let earlier_steps = self.flow.blocks[block].steps.len();
        self.translated += 1;
        if let Err(why) = self.understand() {
            self.blockers.add(instruction.mnemonic(), why);
            self.flow.blocks[block].steps.truncate(earlier_steps);
            (self.writes, self.exit) = Default::default();
            if ["BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL", "RET", "EXIT"].contains(&instruction.opcode) {
                self.is_lost = true;
                self.exit = (instruction.guard.is_none() && instruction.opcode != "CALL").then(Exit::default);
            } else {
                unknown::stand_in(self);
            }
        }
        self.commit();
    }

    fn understand(&mut self) -> Translated {
        let instruction = self.instruction;
        (self.flow.dag.line, self.guard) = (instruction.position.line, Dag::TRUE);
        (self.modifiers, self.next_operand) = (instruction.modifiers.clone(), 0);
        if let Some(guard) = &instruction.guard {
            self.guard = self.predicate_of(guard)?;
        }
        HANDLERS.get(instruction.opcode).ok_or_else(|| unknown_opcode(instruction))?(self)?;
        if let Some(modifier) = self.modifiers.first() {
            return Err(instruction.error(format!("`.{modifier}` is not supported on `{}`", instruction.opcode)));
        }
        instruction.operands.get(self.next_operand).map_or(Ok(()), |operand| Err(self.unexpected(operand)))
    }

    /// Does some work in another block, with no guard.
    fn within<T>(&mut self, block: Block, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.block, self.guard, std::mem::take(&mut self.writes));
        (self.block, self.guard) = (block, Dag::TRUE);
        let result = work(self);
        self.commit();
        (self.block, self.guard, self.writes) = outer;
        result
    }

    fn commit(&mut self) {
        for (register, value) in std::mem::take(&mut self.writes) {
            let value = if self.guard == Dag::TRUE {
                value
            } else {
                let old = Some(self.held_in(self.block, register)).filter(|&it| it != self.guard).unwrap_or(Dag::FALSE);
                self.flow.dag.select(self.guard, value, old)
            };
            self.held.insert((self.block, register), value);
        }
    }

    fn held_in(&mut self, mut block: Block, register: Register) -> Id {
        let mut passed = Vec::new();
        while let Some(&earlier) =
            self.only_predecessor.get(&block).filter(|_| !self.held.contains_key(&(block, register)))
        {
            passed.push(std::mem::replace(&mut block, earlier));
        }
        let value = *self.held.entry((block, register)).or_insert_with(|| {
            let (phi, id) = self.flow.phi(block, register.ty());
            self.open_phis.push((block, register, phi));
            id
        });
        self.held.extend(passed.into_iter().map(|block| ((block, register), value)));
        value
    }

    fn close_phis(&mut self) {
        let (entry, predecessors) = (Graph::ENTRY, self.flow.dominators().predecessors);
        while let Some((block, register, phi)) = self.open_phis.pop() {
            for &from in &predecessors[block] {
                if from == entry && !self.held.contains_key(&(entry, register)) {
                    let initial = self.initial(register);
                    self.held.insert((entry, register), initial);
                }
                let source = (from, self.held_in(from, register));
                if self.flow.incoming[phi].last() != Some(&source) {
                    self.flow.incoming[phi].push(source);
                }
            }
        }
    }

    fn read(&mut self, register: Register) -> Id {
        if register.is_fixed() {
            return if register.is_predicate() { Dag::TRUE } else { Dag::ZERO };
        }
        let (value, dag) = (self.held_in(self.block, register), &self.flow.dag);
        let value = self.facts.get(&self.block).map_or(value, |&fact| dag.under(fact, value));
        match (register.is_predicate() && self.guard != Dag::TRUE).then(|| dag.decides(self.guard, value)).flatten() {
            Some(holds) => [Dag::FALSE, Dag::TRUE][usize::from(holds)],
            None => dag.under(self.guard, value),
        }
    }

    /// A value wider than a word fills the next register too, and a narrower one is zero-extended.
    fn write(&mut self, register: Register, value: Id) {
        let dag = &mut self.flow.dag;
        match dag.width(value) {
            _ if register.is_fixed() => {}
            Type::I64 => self.writes.extend([(register, dag.low(value)), (register.plus(1), dag.high(value))]),
            Type::Bool => self.writes.push((register, value)),
            _ => self.writes.push((register, dag.resize(value, Type::I32, reloom_ir::Sign::Unsigned))),
        }
    }

    fn step(&mut self, action: Action, results: &[Type], operands: &[Id]) -> SmallVec<[Id; 4]> {
        let (guard, line) = (self.guard, self.instruction.position.line);
        let step =
            self.flow.steps.push(Step { action, guard, operands: operands.into(), results: results.into(), line });
        self.flow.blocks[self.block].steps.push(step);
        (0..results.len()).map(|index| self.flow.result(step, index)).collect()
    }

    fn effect(&mut self, effect: Effect, results: &[Type], operands: &[Id]) -> SmallVec<[Id; 4]> {
        self.step(Action::Effect(effect), results, operands)
    }

    /// Keeps `subject`, which the graph has no operation for, as the PTX that ptxas makes it from.
    fn inline_ptx(&mut self, subject: &str, template: String, results: &[Type], operands: &[Id]) -> SmallVec<[Id; 4]> {
        self.warnings.push(self.instruction.error(format!("`{subject}` is kept as inline PTX")));
        let assembly = Assembly { template, reach: Reach::Memory };
        self.effect(Effect::Assembly(Box::new(assembly)), results, operands)
    }

    /// Takes this modifier, if it is there.
    fn flag(&mut self, name: &str) -> bool {
        let found = self.modifiers.iter().position(|&modifier| modifier == name);
        found.map(|index| self.modifiers.remove(index)).is_some()
    }

    /// Takes modifiers that change no result.
    fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    /// Takes the first modifier that is one of these.
    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let mut modifiers = self.modifiers.iter();
        let &(name, meaning) = modifiers.find_map(|modifier| choices.iter().find(|(name, _)| name == modifier))?;
        self.flag(name).then_some(meaning)
    }

    fn required<T: Copy>(&mut self, choices: &[(&str, T)]) -> Translated<T> {
        self.choice(choices).ok_or_else(|| self.unsupported())
    }

    fn unsupported(&self) -> Diagnostic {
        self.instruction.error(format!("this form of `{}` is not supported", self.instruction.mnemonic()))
    }

    fn require(&self, condition: bool) -> Translated {
        if condition { Ok(()) } else { Err(self.unsupported()) }
    }
}
