//! What each pure operation computes. Constant folding, the executor and the tests all use this one definition.

mod exact;
mod float;
mod functions;
mod integer;
pub mod matrix;

pub use float::{from_f64, to_f64};

use crate::{Op, Type};

/// The result of `op` on `operands`, given as zero-extended bit patterns with unused ones ignored.
///
/// `from` is the first operand's type. `None` means that the result depends on the launch or the thread.
pub fn eval(op: Op, result: Type, from: Type, operands: [u64; 3]) -> Option<u64> {
    let bits = integer::eval(op, result, from, operands).or_else(|| float::eval(op, result, from, operands))?;
    Some(bits & result.mask())
}
