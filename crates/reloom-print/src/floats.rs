//! What all the languages need to know of floating-point operations.

use reloom_ir::tree::{Expr, Expressions};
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

/// The values before they are flushed, if an instruction with `.ftz` on those does what one without does on `operands`.
pub fn before_flush(expressions: &Expressions, operands: &[Expr]) -> Option<Vec<Expr>> {
    let inner = |&expr: &Expr| match expressions.as_constant(expr) {
        Some(bits) => (!f32::from_bits(bits as u32).is_subnormal()).then_some(expr),
        None => expressions.operands_of(expr, Op::Flush).map(|[it]| it),
    };
    let inner: Vec<Expr> = operands.iter().map(inner).collect::<Option<_>>()?;
    (expressions[operands[0]].ty == Type::F32 && inner != operands).then_some(inner)
}
