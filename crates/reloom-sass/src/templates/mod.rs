//! What ptxas makes of division, remainder, reciprocal and square root, step for step.
//!
//! These only say which code is meant. That the code computes the operation is ptxas's promise, which the tests sample.

mod double;
pub mod integer;
mod single;
#[cfg(test)]
mod tests;

use reloom_ir::{Approximation, FloatMode, Op, Type};
use reloom_symbolic::{Float, Word};

const FLUSHING: FloatMode = FloatMode { flush: true, ..FloatMode::STRICT };
const SIGN: u32 = 1 << 31;

/// A refinement of an estimate, in line.
pub struct FastPath<'a> {
    pub result: Float<'a>,
    /// Where this fails the slow path is called.
    pub is_taken: Word<'a>,
}

/// Each path is a function of a dividend and a divisor. A reciprocal and a root only read the second.
pub struct Template {
    pub op: Op,
    pub ty: Type,
    pub operands: Operands,
    pub fast: for<'a> fn(Float<'a>, Float<'a>) -> FastPath<'a>,
    pub slow: for<'a> fn(Float<'a>, Float<'a>) -> Float<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    Quotient,
    /// The dividend is 1.
    Reciprocal,
    /// There is no dividend.
    Root,
}

const DIVIDE: Op = Op::FDiv(FloatMode::STRICT);
const ROOT: Op = Op::FSqrt(FloatMode::STRICT);
const RECIPROCAL_ROOT: Op = Op::Approximate { function: Approximation::ReciprocalSqrt, flush: false };

macro_rules! templates {
    ($($op:expr, $ty:ident, $operands:ident, $fast:expr, $slow:expr;)*) => {
        &[$(Template { op: $op, ty: Type::$ty, operands: Operands::$operands, fast: $fast, slow: $slow }),*]
    };
}

pub const FLOATS: &[Template] = templates! {
    DIVIDE, F32, Quotient, single::fast_quotient, single::quotient;
    Op::FDiv(FLUSHING), F32, Quotient, single::fast_quotient, single::flushed_quotient;
    DIVIDE, F32, Reciprocal, |_, x| single::fast_reciprocal(x), |_, x| single::reciprocal(x);
    Op::FDiv(FLUSHING), F32, Reciprocal, |_, x| single::fast_reciprocal(x), |_, x| single::flushed_reciprocal(x);
    ROOT, F32, Root, |_, x| single::fast_root(x), |_, x| single::root(x, false);
    Op::FSqrt(FLUSHING), F32, Root, |_, x| single::fast_root(x), |_, x| single::root(x, true);
    DIVIDE, F64, Quotient, double::fast_quotient, double::quotient;
    DIVIDE, F64, Quotient, double::fast_quotient_of_cuda_11, double::quotient_of_cuda_11;
    DIVIDE, F64, Reciprocal, |_, x| double::fast_reciprocal(x), |_, x| double::reciprocal(x);
    ROOT, F64, Root, |_, x| double::fast_root(x), |_, x| double::root(x);
    RECIPROCAL_ROOT, F64, Root, |_, x| double::fast_reciprocal_root(x), |_, x| double::reciprocal_root(x);
};
