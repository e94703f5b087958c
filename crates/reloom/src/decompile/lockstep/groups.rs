//! Finds how many neighbouring lanes a collective's mask can hold, as in `0xffff << (threadIdx.x & 16)`.

use reloom_ir::graph::Value;
use reloom_ir::{Axis, Builtin, Op, eval};

use super::shape::Shape;

const MAX_THREADS: u64 = 1024;
/// How many operations a mask may be made of.
const MAX_OPERATIONS: u32 = 64;

/// The least power of two such that every lane's mask stays in its own aligned run of that many lanes.
///
/// With `has_whole_rows`, a lane's number is the low bits of `threadIdx.x`.
pub fn group_size(shape: &Shape, mask: Value, has_whole_rows: bool) -> u32 {
    let span = |thread: u64| {
        let (mask, lane) = (value_in(shape, mask, (thread, has_whole_rows), &mut { MAX_OPERATIONS })?, thread % 32);
        // A lane that is not in its mask may not make the collective.
        let members = (0..32).filter(|it| mask >> it & 1 != 0 && mask >> lane & 1 != 0);
        Some(members.map(|it| (it ^ lane) + 1).max().unwrap_or(1).next_power_of_two() as u32)
    };
    (0..MAX_THREADS).try_fold(1, |most, thread| span(thread).filter(|&it| it < 32).map(|it| it.max(most))).unwrap_or(32)
}

fn value_in(shape: &Shape, value: Value, (thread, has_whole_rows): (u64, bool), budget: &mut u32) -> Option<u64> {
    let value = shape.original(value);
    let (op, operands) = shape.op(value)?;
    *budget = budget.checked_sub(1)?;
    match op {
        Op::Builtin(Builtin::Lane) => Some(thread % 32),
        Op::Builtin(Builtin::ThreadIndex(Axis::X)) => has_whole_rows.then_some(thread),
        Op::Undefined => None,
        _ => {
            let (mut known, types) = ([0; 3], &shape.graph.values);
            for (slot, &operand) in known.iter_mut().zip(operands) {
                *slot = value_in(shape, operand, (thread, has_whole_rows), budget)?;
            }
            eval::eval(op, types[value], types[*operands.first().unwrap_or(&value)], known)
        }
    }
}
