//! What all the languages need to know of floating-point operations.

use reloom_ir::{FloatMode, Op, Type};

pub fn is_narrow(ty: Type) -> bool {
    matches!(ty, Type::F16 | Type::BF16)
}

/// The name, the operator and the mode of an operation that rounds.
pub fn rounded(op: Op) -> Option<(&'static str, &'static str, FloatMode)> {
    Some(match op {
        Op::FAdd(mode) => ("add", "+", mode),
        Op::FSub(mode) => ("sub", "-", mode),
        Op::FMul(mode) => ("mul", "*", mode),
        Op::FDiv(mode) => ("div", "/", mode),
        Op::Fma(mode) => ("fma", "", mode),
        Op::FSqrt(mode) => ("sqrt", "", mode),
        _ => return None,
    })
}
