//! Operations that touch memory or other threads, and so keep their place and their order.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::form::Role;
use crate::{
    Access, AsyncCopy, Fragment, FunctionId, Grouping, Hints, Interface, Intrinsic, MatrixOp, Ordering, Scope, Sign,
    Space, Type,
};

/// Each variant gives its operands and results. A `mask` is an `I32` with a bit for each lane that takes part. An access
/// or a copy whose [`Hints`] have a policy takes that as one more operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// `(address) -> (one value for each lane of the access)`.
    Load(Access),
    /// `(address, one value for each lane of the access)`.
    Store(Access),
    /// `(address, value) -> (old value)`, or `(address, expected, value)` for `CompareExchange`. A sum of floats
    /// may have several lanes, with a value and a result for each.
    Atomic(AtomicOp, Access),
    Fence(Ordering, Scope),
    /// `(barrier: I32, threads: I32)`, where zero threads means the whole block. The reducing kinds add a `Bool`
    /// operand and give a result.
    Barrier(BarrierKind, Arrival),
    /// `(nanoseconds: I32)`: lets other threads run.
    Sleep,
    /// `(mask)`: waits for those lanes and orders their memory accesses.
    WarpSync,
    /// `(mask, value, lane: I32, width: I32) -> (value)`, exactly as CUDA's `__shfl_*_sync`, on any 32-bit type.
    /// Only the low five bits of `lane` count; `width` is a constant power of two up to 32.
    Shuffle(ShuffleKind),
    /// `(mask, condition: Bool) -> (Bool)`, or `-> (I32)` for `Ballot`.
    Vote(VoteKind),
    /// `() -> (mask)` of the lanes that run this together.
    ActiveMask,
    /// `(mask) -> (Bool, lane: I32)`: whether this is the one lane that is chosen among these, and which that is. The
    /// second result may be left out.
    Elect,
    /// `(mask, value: I32 or I64) -> (mask)` of the lanes that hold the same value.
    MatchAny,
    /// `(mask, value) -> (value)`, over `I32`; `Min` and `Max` also over `F32`, ignoring NaN.
    Reduce(ReduceKind),
    Matrix(MatrixOp),
    /// Only in a tree: the same on local arrays. The addresses of [`MatrixOp::arrays`] come before its scalars.
    Fragments(MatrixOp),
    Wave(crate::WaveOp),
    Copy(AsyncCopy),
    Intrinsic(Intrinsic),
    /// `(arguments) -> (results)`.
    Call(FunctionId),
    /// Only in a tree: the same, of the tree's own helper with this index.
    Helper(u32),
    /// `(function address: I64, arguments) -> (results)`.
    CallIndirect(Box<Grouping>),
    /// `(format address: I64, arguments) -> (I32)`: `printf`, with arguments of `I32`, `I64` and `F64`.
    Print,
    /// Aborts the launch.
    Trap,
    /// Ends the thread from inside a called function.
    Exit,
    /// An instruction that the IR has no operation for.
    Assembly(Box<Assembly>),
}

impl Effect {
    pub fn access(&self) -> Option<Access> {
        match self {
            Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access) => Some(*access),
            _ => None,
        }
    }

    pub fn hints(&self) -> Hints {
        match *self {
            Effect::Copy(AsyncCopy::Start { hints, .. }) => hints,
            _ => self.access().map_or(Hints::NONE, |access| access.hints),
        }
    }

    /// The operands without any cache policy, and that policy.
    pub fn split_policy<'a, T>(&self, operands: &'a [T]) -> (&'a [T], Option<&'a T>) {
        match operands.split_last() {
            Some((policy, others)) if self.hints().has_policy => (others, Some(policy)),
            _ => (operands, None),
        }
    }

    /// For each of the first operands that is an address: how it is accessed, and whether that writes.
    pub fn addresses(&self) -> SmallVec<[(Access, bool); 3]> {
        // What a row or a copy holds is not known, and tensor cores mostly take 16 bits.
        let bulk = |space, writes| (Access::plain(space, Type::I16), writes);
        match *self {
            Effect::Load(access) => smallvec![(access, false)],
            Effect::Store(access) | Effect::Atomic(_, access) => smallvec![(access, true)],
            Effect::Copy(AsyncCopy::Start { .. }) => smallvec![bulk(Space::Shared, true), bulk(Space::Global, false)],
            Effect::Matrix(op) | Effect::Fragments(op) => {
                let row = op.has_address().then(|| bulk(Space::Shared, op.output().is_none()));
                let arrays = if matches!(self, Effect::Matrix(_)) { Vec::new() } else { op.arrays() };
                let each = |(at, it): (usize, Fragment)| {
                    (Access::plain(Space::Local, it.ty), at == 0 && op.output().is_some())
                };
                arrays.into_iter().enumerate().map(each).chain(row).collect()
            }
            Effect::Intrinsic(it) => {
                let addresses = it.slots().into_iter().filter(|slot| slot.is_address());
                let space = |role| if role == Role::Shared { Space::Shared } else { Space::Generic };
                let writes = |name| !matches!(name, "from" | "map");
                addresses.map(|slot| (Access::plain(space(slot.role), Type::I8), writes(slot.name))).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// Whether threads must reach this together, so that it may not be duplicated or put under another condition.
    pub fn is_convergent(&self) -> bool {
        use Effect::*;
        match self {
            Load(_) | Store(_) | Atomic(..) | Fence(..) | Copy(_) | Sleep | Print | Trap | Exit => false,
            Barrier(..) | WarpSync | Shuffle(_) | Vote(_) | ActiveMask | Elect | MatchAny | Reduce(_) => true,
            Matrix(_) | Fragments(_) | Call(_) | Helper(_) | CallIndirect(_) | Assembly(_) | Wave(_) => true,
            Intrinsic(it) => it.is_convergent(),
        }
    }

    /// Whether it only tells a compiler what a graph's operands say already.
    pub fn only_orders_registers(&self) -> bool {
        matches!(self, Effect::Fragments(MatrixOp::Pin(_)) | Effect::Intrinsic(Intrinsic::GroupFence))
    }

    /// What it gives for operands of these types. Only their uses say that of inline assembly and indirect calls.
    pub fn result_types<'a>(&self, operands: &[Type], callee: impl FnOnce(FunctionId) -> &'a Interface) -> Vec<Type> {
        match self {
            Effect::Load(access) | Effect::Atomic(_, access) => vec![access.ty; access.lanes.into()],
            Effect::Shuffle(_) | Effect::Reduce(_) => operands.get(1).copied().into_iter().collect(),
            Effect::Barrier(BarrierKind::Count, _) | Effect::Vote(VoteKind::Ballot) => vec![Type::I32],
            Effect::ActiveMask | Effect::MatchAny | Effect::Print => vec![Type::I32],
            Effect::Barrier(BarrierKind::All | BarrierKind::Any, _) | Effect::Vote(_) => vec![Type::Bool],
            Effect::Elect => vec![Type::Bool],
            Effect::Matrix(op) => op.result_types(),
            Effect::Intrinsic(it) => it.result().into_iter().collect(),
            Effect::Wave(op) => op.result_types(),
            Effect::Call(id) => callee(*id).results.clone(),
            _ => Vec::new(),
        }
    }

    /// Whether the operation is defined for these types. Calls are checked against their callee by the verifier.
    pub fn accepts(&self, results: &[Type], operands: &[Type]) -> bool {
        use Type::{Bool, F32, F64, I32, I64};
        let lanes = |access: &Access, types: &[Type], count: usize| {
            access.ty != Bool && types.len() == count && types.iter().all(|&ty| ty == access.ty)
        };
        let (operands, policy) = self.split_policy(operands);
        if policy.is_some_and(|&ty| ty != I64) {
            return false;
        }
        let addressed = |access: &Access| operands.first() == Some(&access.space.address_type());
        match self {
            Effect::Load(a) if a.ordering.releases() => false,
            Effect::Store(a) if a.ordering.acquires() => false,
            Effect::Atomic(_, a) if a.ordering == Ordering::Sequential => false,
            Effect::Load(a) => addressed(a) && operands.len() == 1 && lanes(a, results, a.lanes.into()),
            Effect::Store(a) => addressed(a) && results.is_empty() && lanes(a, &operands[1..], a.lanes.into()),
            Effect::Atomic(op, a) => {
                let values = usize::from(a.lanes) + usize::from(*op == AtomicOp::CompareExchange);
                let has_lanes = a.lanes == 1 || (*op == AtomicOp::Add && a.ty.is_float());
                addressed(a) && has_lanes && lanes(a, results, a.lanes.into()) && lanes(a, &operands[1..], values)
            }
            Effect::Fence(..) | Effect::Trap | Effect::Exit => operands.is_empty() && results.is_empty(),
            Effect::Barrier(BarrierKind::Wait | BarrierKind::Arrive, _) => operands == [I32, I32] && results.is_empty(),
            Effect::Barrier(BarrierKind::Count, _) => operands == [I32, I32, Bool] && results == [I32],
            Effect::Barrier(..) => operands == [I32, I32, Bool] && results == [Bool],
            Effect::WarpSync | Effect::Sleep => operands == [I32] && results.is_empty(),
            Effect::Shuffle(_) => matches!(*results, [ty @ (I32 | F32)] if operands == [I32, ty, I32, I32]),
            Effect::Vote(VoteKind::Ballot) => operands == [I32, Bool] && results == [I32],
            Effect::Vote(_) => operands == [I32, Bool] && results == [Bool],
            Effect::ActiveMask => operands.is_empty() && results == [I32],
            Effect::Elect => operands == [I32] && matches!(results, [Bool] | [Bool, I32]),
            Effect::MatchAny => matches!(operands, [I32, I32 | I64]) && results == [I32],
            Effect::Reduce(_) => matches!(*results, [ty @ (I32 | F32)] if operands == [I32, ty]),
            Effect::Matrix(op) => operands == op.operand_types() && results == op.result_types(),
            Effect::Intrinsic(it) => {
                it.slots().iter().map(|slot| slot.ty()).eq(operands.iter().copied())
                    && results == it.result().as_slice()
            }
            Effect::Wave(op) => op.accepts(results, operands),
            Effect::Fragments(_) | Effect::Helper(_) => false,
            Effect::Copy(AsyncCopy::Start { .. }) => operands == [I32, I64, I32] && results.is_empty(),
            Effect::Copy(_) => operands.is_empty() && results.is_empty(),
            Effect::CallIndirect(_) => operands.first() == Some(&I64),
            Effect::Print => {
                operands.first() == Some(&I64)
                    && operands.iter().all(|ty| matches!(ty, I32 | I64 | F64))
                    && results == [I32]
            }
            Effect::Call(_) | Effect::Assembly(_) => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    /// On integers or floats, by the type of the access.
    Add,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
    /// `old >= value ? 0 : old + 1`, unsigned.
    Increment,
    /// `old == 0 || old > value ? value : old - 1`, unsigned.
    Decrement,
    Exchange,
    CompareExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BarrierKind {
    Wait,
    Arrive,
    Count,
    All,
    Any,
}

/// How the lanes of a warp come to a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arrival {
    /// All at the same instruction, as at `__syncthreads`.
    Aligned,
    /// Each at any instruction with the barrier's number.
    Unaligned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ShuffleKind {
    Index,
    Up,
    Down,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VoteKind {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReduceKind {
    Add,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
}

/// Text that a reader passes through to a printer, opaque to everything between.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assembly {
    /// A GCC-style template: `%0` and up name the results and then the operands, and `%%` is a percent sign.
    pub template: String,
    pub reach: Reach,
}

/// What an instruction of [`Assembly`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reach {
    /// It only tunes speed, as a prefetch or the making of a cache policy does. Where it cannot run it is left out, and
    /// its results are zero.
    Hint,
    Registers,
    /// It may read or write memory, or order accesses to it.
    Memory,
    /// It orders accesses with those of another launch, and so does nothing in a launch that runs alone.
    OtherLaunch,
    /// A reader did not understand it, and guessed at its registers. The template is the input's text, only for reading.
    Unknown,
}

impl Reach {
    /// Whether no access may move across it.
    pub fn includes_memory(self) -> bool {
        !matches!(self, Reach::Hint | Reach::Registers)
    }
}
