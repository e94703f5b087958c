//! A kernel and all that it calls, as straight runs of steps over vector registers.

mod code;
mod compile;
mod displacements;
mod layout;
mod order;

use reloom_ir::graph::Module;
use reloom_ir::{
    Access, Arrival, AtomicOp, BarrierKind, Builtin, Diagnostic, Effect, FunctionId, Interface, Op, Ordering, Scope,
    Type,
};
use smallvec::SmallVec;

pub(crate) use self::code::{Code, Details};
pub(crate) use self::layout::Layout;
use crate::flow::{Decision, Flow};
use crate::{FaultKind, Launch};

const MOST_DISTANCES: usize = 4;

/// A kernel that is ready to run.
pub struct Program {
    pub(crate) interface: Interface,
    pub(crate) layout: Layout,
    pub(crate) flow: Flow,
    /// In the order of [`Layout::functions`], so the kernel is the first.
    pub(crate) routines: Vec<Routine>,
    /// Of lanes that have parted, those at the lowest number run first. The order makes them meet again.
    pub(crate) segments: Vec<Segment>,
    pub(crate) edge_count: usize,
    /// Those whose outcomes a run notes, if any are.
    pub(crate) decisions: Option<Vec<Decision>>,
    /// The large limits at which its atomic counters start again, each with its line.
    pub(crate) wraps: Vec<(u64, u32)>,
    /// Registers that hold one value throughout a launch.
    pub(crate) launch_values: Vec<Pure>,
    /// Registers that hold one value throughout a block.
    pub(crate) block_values: Vec<Pure>,
    /// How many rows the registers outside frames take.
    pub(crate) common_rows: u32,
    /// Blocks may talk to each other, so they must run one after another.
    pub(crate) orders_blocks: bool,
    /// It has a fence, an atomic or another strong access.
    pub(crate) communicates: bool,
    /// What it does depends on a volatile load that may be from shared memory, so such accesses may pass signals.
    pub(crate) has_flags: bool,
    /// The lanes of a warp may count on running in step.
    pub(crate) needs_lockstep: bool,
    /// It orders itself with another launch, which no run shows.
    pub(crate) awaits_launch: bool,
}

impl Program {
    pub fn new(module: &Module, kernel: FunctionId) -> Result<Self, Diagnostic> {
        compile::compile(module, kernel, None)
    }

    /// One whose runs also note which ways its decisions went.
    pub(crate) fn with_probes(module: &Module, kernel: FunctionId) -> Result<Self, Diagnostic> {
        compile::compile(module, kernel, Some(Vec::new()))
    }

    /// Whether its blocks may wait for each other, and so must all run at once.
    pub(crate) fn is_cooperative(&self) -> bool {
        self.layout.grid_workspace().is_some()
    }

    /// Of the blocks that run together.
    pub(crate) fn cluster_shape(&self, launch: &Launch) -> [u32; 3] {
        launch.cluster_shape(&self.interface).filter(|_| self.layout.is_as_on_hardware).unwrap_or([1; 3])
    }

    /// The first of a decision's three places among what a run reaches: its two sides, and a large operand.
    pub(crate) fn decision_point(&self, number: usize) -> usize {
        self.segments.len() + self.edge_count + 3 * number
    }

    pub(crate) fn coverage_points(&self) -> usize {
        self.decision_point(self.decisions.as_ref().map_or(0, Vec::len))
    }

    /// Whether it has barriers and none is among what was `reached`, as when its main loop made no trip.
    pub(crate) fn skips_barriers(&self, reached: &[bool]) -> bool {
        let barriers = || self.segments.iter().zip(reached).filter(|(it, _)| matches!(it.exit, Exit::Barrier { .. }));
        barriers().next().is_some() && barriers().all(|(_, &reached)| !reached)
    }

    /// The first few differences between the constant offsets of a load and of the store that is next to it.
    pub(crate) fn distances(&self) -> Vec<u32> {
        let steps = self.segments.iter().flat_map(|it| &it.steps);
        let accesses = steps.filter_map(|step| match step {
            Step::Load(it) | Step::Store(it) if it.address.is_wide() => {
                Some((matches!(step, Step::Load(_)), it.displacement))
            }
            _ => None,
        });
        let (accesses, mut found): (Vec<_>, _) = (accesses.collect(), Vec::new());
        for pair in accesses.windows(2).filter(|it| it[0].0 != it[1].0) {
            let distance = u32::try_from((pair[0].1 as i64).abs_diff(pair[1].1 as i64)).ok();
            found.extend(distance.filter(|it| *it > 0 && found.len() < MOST_DISTANCES && !found.contains(it)));
        }
        found
    }

    pub(crate) fn synchronises(&self) -> bool {
        self.segments.iter().any(|it| matches!(it.exit, Exit::Barrier { .. } | Exit::Collective { .. }))
    }
}

pub(crate) struct Routine {
    pub entry: u32,
    pub parameters: Vec<Register>,
    pub results: Vec<Type>,
    pub frame_rows: u32,
    /// Rounded up, since a compiler may widen a load, and then as declared.
    pub local_bytes: u32,
    pub declared_local_bytes: u32,
}

/// A row of 32 words, or two in succession for a 64-bit type: the lower words and then the upper.
///
/// A value that outlives its segment is in the frame of a warp's call. All others are common to every warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register {
    pub row: u32,
    pub in_frame: bool,
    pub ty: Type,
}

impl Register {
    #[inline(always)]
    pub fn is_wide(self) -> bool {
        matches!(self.ty, Type::I64 | Type::F64)
    }
}

pub(crate) type Registers = SmallVec<[Register; 4]>;

/// Steps that a set of lanes runs without a pause.
pub(crate) struct Segment {
    pub steps: Vec<Step>,
    pub exit: Exit,
    /// The input line of the exit.
    pub line: u32,
    pub routine: u32,
    /// What running it takes from the budget.
    pub cost: u32,
    /// How many of the graph's instructions it stands for.
    pub instructions: u32,
    /// The input line of a `printf`, or of a store that may be to global memory.
    pub effect_line: Option<u32>,
}

#[repr(u8)]
pub(crate) enum Step {
    Pure(Pure),
    Probe(Probe),
    /// A builtin that differs between the threads of a block.
    Thread(Builtin, Register),
    /// The address of this offset into the routine's local memory.
    LocalAddress(u32, Register),
    ActiveMask(Register),
    Load(Transfer),
    Store(Transfer),
    Atomic(AtomicOp, Transfer, Registers),
    /// The result of a hint.
    Zero(Register),
    /// To shared memory, from global memory, and how many bytes are available.
    Copy(Box<[Transfer; 2]>, Register),
    CommitCopies,
    /// For all but this many groups.
    WaitForCopies(u8),
    Fence {
        ordering: Ordering,
        scope: Scope,
        line: u32,
    },
    Print {
        operands: Vec<Register>,
        result: Register,
        line: u32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Pure {
    pub code: Code,
    pub details: Details,
    pub op: Op,
    /// The result seems to be a term of an `int` index.
    pub must_fit: bool,
    pub result: Register,
    /// Those past the operation's arity repeat the first.
    pub operands: [Register; 3],
}

/// Notes whether a comparison held, or a clamp changed its operand.
pub(crate) struct Probe {
    pub decision: u32,
    pub result: Register,
    /// What is compared or clamped.
    pub operand: Register,
    pub line: u32,
}

pub(crate) struct Transfer {
    pub access: Access,
    pub address: Register,
    /// Added to the address, wrapping at its width.
    pub displacement: u64,
    /// The low bits that are clear in an aligned address.
    pub alignment_mask: u32,
    /// Whether it is of 32-bit values in shared memory.
    pub is_shared_words: bool,
    /// What is loaded or stored.
    pub values: Registers,
    /// The type of what each stored value holds, which may be floats in an integer.
    pub contents: [Type; 4],
    pub line: u32,
}

pub(crate) struct Edge {
    pub number: u32,
    pub target: u32,
    /// `(to, from)`, to be made one after another.
    pub copies: Vec<(Register, Register)>,
}

/// After a call, a barrier or a collective, lanes go on with the next segment.
pub(crate) enum Exit {
    Jump(Edge),
    Branch(Register, [Edge; 2]),
    Table(Register, Vec<Edge>),
    /// Goes round a loop again, from the one place where all its back edges meet.
    Repeat(u32),
    Return(Vec<Register>),
    Call {
        callee: Callee,
        arguments: Vec<Register>,
        results: Vec<Register>,
    },
    Barrier {
        kind: BarrierKind,
        arrival: Arrival,
        operands: Registers,
        result: Option<Register>,
    },
    Collective {
        effect: Effect,
        operands: Registers,
        results: Vec<Register>,
    },
    Sleep,
    EndThread,
    Fault(FaultKind),
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Routine(u32),
    Address(Register),
}
