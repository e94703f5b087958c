//! What each pure operation computes. Constant folding, the executor and the tests all use this one definition.

mod exact;
mod float;
mod fp8;
mod functions;
mod integer;
pub mod matrix;
pub mod wave;

pub use float::{from_f64, to_f64};

use crate::{Op, Sign, Type};

/// The result of `op` on `operands`, given as zero-extended bit patterns with unused ones ignored.
///
/// `from` is the first operand's type. `None` means that the result depends on the launch or the thread.
#[inline(always)]
pub fn eval(op: Op, result: Type, from: Type, operands: [u64; 3]) -> Option<u64> {
    let bits = match integer::eval(op, result, from, operands) {
        Some(bits) => bits,
        None => float::eval(op, result, from, operands)?,
    };
    Some(bits & result.mask())
}

/// [`eval`] at each of `count` points. A column has a value for each point, or one for all.
pub fn eval_columns(op: Op, result: Type, from: Type, columns: [&[u64]; 3], count: usize) -> Option<Vec<u64>> {
    #[inline(always)]
    fn each(op: Op, result: Type, from: Type, [a, b, c]: [&[u64]; 3], count: usize) -> Vec<u64> {
        // Closures would be shared between the operations, and test for each at every point.
        let mut values = vec![0; count];
        match (b, c) {
            (&[b], &[c]) if a.len() == count => {
                for (value, &a) in values.iter_mut().zip(a) {
                    *value = eval(op, result, from, [a, b, c]).unwrap_or(0);
                }
            }
            (_, &[c]) if a.len() == count => {
                for (value, (&a, &b)) in values.iter_mut().zip(a.iter().zip(b)) {
                    *value = eval(op, result, from, [a, b, c]).unwrap_or(0);
                }
            }
            _ => {
                for (point, value) in values.iter_mut().enumerate() {
                    *value = eval(op, result, from, [a, b, c].map(|it| it[point.min(it.len() - 1)])).unwrap_or(0);
                }
            }
        }
        values
    }
    eval(op, result, from, [0; 3])?;
    // Each call is compiled for its operation.
    Some(match (op, from) {
        (Op::Add, _) => each(Op::Add, result, from, columns, count),
        (Op::Sub, _) => each(Op::Sub, result, from, columns, count),
        (Op::Mul, _) => each(Op::Mul, result, from, columns, count),
        (Op::And, _) => each(Op::And, result, from, columns, count),
        (Op::Or, _) => each(Op::Or, result, from, columns, count),
        (Op::Extend(sign), _) => each(Op::Extend(sign), result, from, columns, count),
        (Op::Div(Sign::Unsigned), Type::I32) => each(Op::Div(Sign::Unsigned), Type::I32, Type::I32, columns, count),
        (Op::Rem(Sign::Unsigned), Type::I32) => each(Op::Rem(Sign::Unsigned), Type::I32, Type::I32, columns, count),
        (Op::Compare(relation, sign), Type::I32) => {
            each(Op::Compare(relation, sign), result, Type::I32, columns, count)
        }
        _ => each(op, result, from, columns, count),
    })
}
