//! Gives each instruction its meaning for one lane.

mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod half;
mod halves;
mod integer;
mod matrix;
mod memory;
mod operand;
mod parts;
mod paths;
mod printf;
mod warp;

use std::sync::LazyLock;

pub use matrix::shape_of;
pub use memory::packet_contents;
use paths::{Path, Paths, View, cell};
use reloom_flow::{Action, Dag, Flow, Id, Step, StepId};
use reloom_ir::graph::Block;
use reloom_ir::{Axis, Blockers, Builtin, Diagnostic, Effect, Op, Position, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::MAX_INSTRUCTIONS;
use crate::braces::expand;
use crate::listing::{Instruction, Register, Statement};
use crate::plan::Plan;
use crate::program::{LOAD_ADDRESS, Program, Site, written};
use crate::restore::{RULES, lockstep::thread_limit, thread_indices};
use crate::setup::{Initial, Setup};
use crate::symbols::Symbols;
use crate::translation::Translation;
use crate::values::{Build, Own};

type Translated<T = ()> = Result<T, Diagnostic>;
type Handler = fn(&mut Translator) -> Translated;
/// Opcodes that mean the same, separated by spaces and with choices in braces, and their meaning.
type Opcodes = &'static [(&'static str, Handler)];

const FAMILIES: &[(&str, Opcodes)] = &[
    ("Integer", integer::OPCODES),
    ("Bits and moves", bits::OPCODES),
    ("Comparison", compare::OPCODES),
    ("Floating point", float::OPCODES),
    ("Packed", half::OPCODES),
    ("Conversion", convert::OPCODES),
    ("Memory", memory::OPCODES),
    ("Warp and block", warp::OPCODES),
    ("Matrix", matrix::OPCODES),
    ("Control", control::OPCODES),
];

static HANDLERS: LazyLock<FxHashMap<String, Handler>> = LazyLock::new(|| {
    let rows = FAMILIES.iter().flat_map(|&(_, opcodes)| opcodes);
    let written = rows.flat_map(|&(names, handler)| names.split(' ').flat_map(expand).map(move |name| (name, handler)));
    written.chain([(LOAD_ADDRESS.into(), control::load_address as Handler)]).collect()
});

/// Each family's name, and the opcodes in it that are read. Braces hold choices, as in a shell.
pub fn opcodes() -> Vec<(&'static str, Vec<&'static str>)> {
    let names = |opcodes: Opcodes| {
        let mut names: Vec<_> = opcodes.iter().flat_map(|(names, _)| names.split(' ')).collect();
        names.sort_unstable();
        names
    };
    FAMILIES.iter().map(|&(family, opcodes)| (family, names(opcodes))).collect()
}

struct Translator<'a> {
    symbols: &'a Symbols<'a>,
    setup: &'a Setup<'a>,
    program: &'a Program<'a>,
    plan: &'a Plan,
    /// Whether it ever switches on all lanes, which in a partial wave includes some that are no thread.
    wakes_absent_lanes: bool,
    out: Translation,
    paths: Paths,
    printing: Option<printf::Message>,
    translated: usize,
    /// The block, the lane's bit and the lanes for which `EXEC` was last made a word, and that word.
    last_exec: Option<((Block, Id, warp::Among), Id)>,
    /// Whether each lane that a shuffle has read is in the reader's own warp.
    stays_in_warp: FxHashMap<Id, bool>,

    site: Site,
    path: Path,
    /// Whether other lanes may pass this site on another path, so that this one cannot speak for the wave.
    is_apart: bool,
    writes_exec: bool,

    instruction: &'a Instruction<'a>,
    /// This lane's bit of `EXEC`, and of any other mask on the instruction's vector result.
    guard: Id,
    /// A bit for each that has been dealt with.
    used_operands: u64,
    used_modifiers: u64,
    next_source: usize,
    sources_read: usize,
    /// An instruction and its partner read all their registers before they write any.
    writes: SmallVec<[(usize, Id); 8]>,
}

pub fn kernel(symbols: &Symbols, setup: &Setup, program: &Program, plan: &Plan) -> Translated<Translation> {
    let mut flow = Flow::new(RULES);
    flow.dag.enter(reloom_flow::Stage::Widening);
    flow.dag.line = setup.line;
    let start = start(&mut flow, setup, program);
    let nothing = Instruction::parse(&Statement {
        text: "s_nop",
        position: Position::default(),
        address: None,
        encoding: None,
        bytes: 0,
        dialect: setup.dialect,
    });
    let mut translator = Translator {
        symbols,
        setup,
        program,
        plan,
        wakes_absent_lanes: program.instructions().any(warp::wakes_absent_lanes),
        out: Translation::new(flow, symbols, setup.pairs_warps()),
        paths: Paths::default(),
        printing: None,
        translated: 0,
        last_exec: None,
        stays_in_warp: FxHashMap::default(),
        site: Program::entry(),
        path: start.clone(),
        is_apart: false,
        writes_exec: false,
        instruction: &nothing,
        guard: Dag::TRUE,
        used_operands: 0,
        used_modifiers: 0,
        next_source: 1,
        sources_read: 0,
        writes: SmallVec::new(),
    };
    translator.follow(start)?;
    Ok(translator.out)
}

fn start(flow: &mut Flow, setup: &Setup, program: &Program) -> Path {
    let (block, dag) = (flow.block(), &mut flow.dag);
    let mut cells = [Type::I32, Type::Bool].map(|ty| dag.op(Op::Undefined, ty, &[])).repeat(program.register_count);
    let mut set = |register, word| cells[cell(register, View::Word)] = word;
    let block_index = |dag: &mut Dag, axis| dag.op(Op::Builtin(Builtin::BlockIndex(axis)), Type::I32, &[]);
    for (number, initial) in setup.initial_registers() {
        let value = match initial {
            Initial::Arguments => dag.own(Own::Arguments, Type::I64, &[]),
            Initial::DispatchPacket => dag.own(Own::DispatchPacket, Type::I64, &[]),
            Initial::BlockIndex(axis) => block_index(dag, axis),
            Initial::Unknown => {
                let number = dag.word(number.into());
                dag.own(Own::Initial, Type::I32, &[number])
            }
        };
        set(Register(number), dag.part(value, 0, Type::I32));
        if dag.width(value) == Type::I64 {
            set(Register(number + 1), dag.high(value));
        }
    }
    // RDNA4 has the block's indices in `ttmp9` and `ttmp7`, and the wave's in `ttmp8`.
    let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| block_index(dag, axis));
    let has_z = setup.field("system_sgpr_workgroup_id_z") != Some(0);
    let (z, number) = (
        if has_z { dag.with(Op::Shl, z, 16) } else { Dag::ZERO },
        dag.word(u32::from(Register::FIRST_TEMPORARY.0) + 8),
    );
    set(Register::FIRST_TEMPORARY.plus(7), dag.or(y, z));
    set(Register::FIRST_TEMPORARY.plus(8), dag.own(Own::Initial, Type::I32, &[number]));
    set(Register::FIRST_TEMPORARY.plus(9), x);
    set(Register::EXEC_HIGH, Dag::ZERO);
    let indices = setup.thread_axes().map(|axes| thread_indices(dag, axes));
    set(Register::FIRST_VECTOR, indices.unwrap_or_else(|| dag.own(Own::ThreadIndices, Type::I32, &[])));
    cells[cell(Register::EXEC, View::Bit)] = Dag::TRUE;
    Path {
        block,
        cells,
        facts: SmallVec::new(),
        headers: Vec::new(),
        flushes: setup.flushes(),
        is_alone: false,
        alone_until: None,
    }
}

impl<'a> Translator<'a> {
    fn dag(&mut self) -> &mut Dag {
        &mut self.out.flow.dag
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.instruction.error(message)
    }

    /// Whether the opcode has this in it.
    fn is(&self, part: &str) -> bool {
        self.instruction.opcode.contains(part)
    }

    fn is_scalar(&self) -> bool {
        self.instruction.opcode.starts_with("s_")
    }

    fn is_wide(&self) -> bool {
        self.setup.dialect.is_wide
    }

    /// The register that has the lane's bit of the mask which this one is, or is a word of.
    fn mask_of(&self, register: Register) -> Register {
        if self.is_wide() { register.pair() } else { register }
    }

    fn translate_site(&mut self) -> Translated {
        self.writes_exec = false;
        let Some(instruction) = self.program.instruction(self.site) else { return Ok(()) };
        (self.instruction, self.out.flow.dag.line) = (instruction, instruction.position.line);
        self.translated += 1;
        if self.translated > 4 * MAX_INSTRUCTIONS {
            return Err(self.error("this is past the limit of a million instructions a function"));
        }
        if instruction.dialect != self.setup.dialect {
            return Err(self.error("this function is for waves of another size than the kernel's"));
        }
        let exec = self.path.given(&mut self.out.flow.dag, self.path.cells[cell(Register::EXEC, View::Bit)]);
        let ignores_exec = ["s_", "v_s_", "v_read", "v_writelane", "v_mfma", LOAD_ADDRESS]
            .iter()
            .any(|it| instruction.opcode.starts_with(it));
        if exec == Dag::FALSE && !ignores_exec {
            self.guard = exec;
            for register in written(instruction) {
                if !register.is_vector() && self.mask_of(register) == register {
                    self.set_mask(register, Dag::FALSE);
                }
            }
        } else {
            instruction.parts().try_for_each(|part| self.translate_part(part, exec))?;
        }
        for (index, value) in std::mem::take(&mut self.writes) {
            debug_assert!(
                written(instruction).iter().any(|it| it.pair().index() == (index / 2) & !1),
                "{instruction:?}"
            );
            self.writes_exec |= index == cell(Register::EXEC, View::Bit);
            self.path.cells[index] = value;
        }
        Ok(())
    }

    fn translate_part(&mut self, instruction: &'a Instruction<'a>, exec: Id) -> Translated {
        let name = instruction.opcode;
        (self.instruction, self.guard) = (instruction, exec);
        (self.used_operands, self.used_modifiers, self.next_source, self.sources_read) = (0, 0, 1, 0);
        let handler = HANDLERS.get(name).ok_or_else(|| unknown_opcode(instruction))?;
        handler(self)?;
        if let Some((modifier, _)) = instruction.modifiers.get(self.used_modifiers.trailing_ones() as usize) {
            return Err(self.error(format!("`{modifier}` is not supported on `{name}`")));
        }
        match self.used_operands.trailing_ones() as usize {
            unused if unused < instruction.operands.len() => Err(self.unexpected(unused)),
            _ => Ok(()),
        }
    }

    fn step(&mut self, action: Action, guard: Id, operands: &[Id], results: &[Type]) -> StepId {
        let (flow, line) = (&mut self.out.flow, self.instruction.position.line);
        let step = flow.steps.push(Step { action, guard, operands: operands.into(), results: results.into(), line });
        flow.blocks[self.path.block].steps.push(step);
        self.out.thread_limits.extend(thread_limit(&flow.dag, &self.path.facts).map(|limit| (step, limit)));
        self.out.sites.push(self.site);
        step
    }

    /// Happens in the lanes that are on, or for a scalar instruction in all.
    fn effect(&mut self, effect: Effect, operands: &[Id], results: &[Type]) -> StepId {
        self.step(Action::Effect(effect), if self.is_scalar() { Dag::TRUE } else { self.guard }, operands, results)
    }

    fn unguarded(&mut self, effect: Effect, operands: &[Id], results: &[Type]) -> StepId {
        self.step(Action::Effect(effect), Dag::TRUE, operands, results)
    }
}

/// `first` is why translation stopped. If that is an instruction, the refusal names every opcode that is not known too.
pub fn blockers(program: &Program, first: Diagnostic) -> Diagnostic {
    let mut blockers = Blockers::default();
    let parts = || program.instructions().flat_map(Instruction::parts);
    let Some(culprit) = parts().find(|it| it.position == first.position) else { return first };
    blockers.add(culprit.opcode.into(), first.clone());
    for part in parts().filter(|it| !HANDLERS.contains_key(it.opcode)) {
        blockers.add(part.opcode.into(), unknown_opcode(part));
    }
    blockers.refusal().unwrap_or(first)
}

fn unknown_opcode(instruction: &Instruction) -> Diagnostic {
    instruction.error(format!("`{}` is not supported", instruction.opcode))
}
