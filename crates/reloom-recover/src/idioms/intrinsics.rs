//! The functions whose bodies are two or three operations, which are matched as they stand.

use reloom_analysis::Code;
use reloom_ir::tree::{Expr, Statement};
use reloom_ir::{Approximation, FloatMode, LibraryFunction, Op, Rounding, Sign, Type, eval};

pub fn restore(code: &mut Code, statements: &mut [Statement]) {
    code.rewrite_all(statements, |code, expr| recognise(code, expr).unwrap_or(expr));
}

fn recognise(code: &mut Code, expr: Expr) -> Option<Expr> {
    if let Some(plain) = widened_bfloat(code, expr).or_else(|| narrow_arithmetic(code, expr)) {
        return Some(plain);
    }
    let (function, arguments) =
        round(code, expr).or_else(|| (code.ty(expr) == Type::F32).then(|| fast(code, expr))?)?;
    code.count("library function");
    Some(code.op(Op::Library(function), code.ty(expr), &arguments))
}

/// Where hardware has only an `fma` for 16-bit floats, it adds with a factor of 1 and multiplies with an addend of -0.
fn narrow_arithmetic(code: &mut Code, expr: Expr) -> Option<Expr> {
    let (ty, Op::Fma(mode)) = (code.ty(expr), code.op_of(expr)?) else { return None };
    let ([a, b, c], mode) = (code.operands_of(expr, Op::Fma(mode))?, FloatMode { contract: false, ..mode });
    if ty.bits() != 16 || mode != FloatMode::STRICT {
        return None;
    }
    let is = |operand: Expr, value: f64| code.as_bits(operand) == Some(eval::from_f64(ty, value));
    let (op, other) = if is(b, 1.0) { (Op::FAdd(mode), c) } else { is(c, -0.0).then_some((Op::FMul(mode), b))? };
    Some(code.binary(op, a, other))
}

/// `trunc(x + copysign(0.5, x))`, with the sum rounded towards zero.
fn round(code: &Code, expr: Expr) -> Option<(LibraryFunction, Vec<Expr>)> {
    let [sum] = code.operands_of(expr, Op::RoundToWhole(Rounding::Zero))?;
    let [value, bias] = code.operands_of(sum, Op::FAdd(FloatMode { rounding: Rounding::Zero, ..FloatMode::STRICT }))?;
    let [half, sign] = code.operands_of(bias, Op::CopySign)?;
    let is_half = code.ty(expr).bits() >= 32 && code.as_bits(half) == Some(eval::from_f64(code.ty(expr), 0.5));
    (is_half && sign == value).then(|| (LibraryFunction::Round, vec![value]))
}

fn fast(code: &mut Code, expr: Expr) -> Option<(LibraryFunction, Vec<Expr>)> {
    use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};
    let approximate = |function| Op::Approximate { function, flush: false };
    let argument_of = |code: &Code, expr: Expr, function| code.operands_of(expr, approximate(function)).map(|[it]| it);
    let product = |code: &Code, expr: Expr| code.operands_of::<2>(expr, Op::FMul(FloatMode::PLAIN));
    let is = |code: &Code, expr: Expr, value: f32| code.as_bits(expr) == Some(value.to_bits().into());
    if let Some(exponent) = argument_of(code, expr, Approximation::Exp2) {
        // Nothing can be fused with this product, so machine code has not lost anything by not saying that it may.
        return Some(match product(code, exponent).or(code.operands_of(exponent, Op::FMul(FloatMode::STRICT))) {
            Some([x, scale]) if is(code, scale, LOG2_E) => (LibraryFunction::FastExp, vec![x]),
            Some([x, scale]) if is(code, scale, -LOG2_E) => {
                (LibraryFunction::FastExp, vec![code.op(Op::FNeg, Type::F32, &[x])])
            }
            Some([x, scale]) if is(code, scale, LOG2_10) => (LibraryFunction::FastExp10, vec![x]),
            Some([y, log] | [log, y]) if let Some(x) = argument_of(code, log, Approximation::Log2) => {
                (LibraryFunction::FastPow, vec![x, y])
            }
            _ => (LibraryFunction::Exp2, vec![exponent]),
        });
    }
    if let Some([log, scale]) = product(code, expr) {
        let functions = [(LN_2, LibraryFunction::FastLog), (LOG10_2, LibraryFunction::FastLog10)];
        let (_, function) = functions.into_iter().find(|&(factor, _)| is(code, scale, factor))?;
        return Some((function, vec![argument_of(code, log, Approximation::Log2)?]));
    }
    let [sine, cosine] = code.operands_of(expr, approximate(Approximation::Divide))?;
    let angle = argument_of(code, sine, Approximation::Sin)?;
    (argument_of(code, cosine, Approximation::Cos) == Some(angle)).then(|| (LibraryFunction::FastTan, vec![angle]))
}

/// Sixteen bits above sixteen zeros, read as a float.
fn widened_bfloat(code: &mut Code, expr: Expr) -> Option<Expr> {
    let [bits] = code.operands_of(expr, Op::Bitcast).filter(|_| code.ty(expr) == Type::F32)?;
    let packed =
        code.operands_of(bits, Op::Pack).filter(|&[low, _]| code.as_bits(low) == Some(0)).map(|[_, high]| high);
    let scaled = [(Op::Shl, 16), (Op::Mul, 1 << 16)]
        .into_iter()
        .find_map(|(op, amount)| code.with_constant(bits, op).filter(|&(_, own)| own == amount).map(|(word, _)| word));
    // A float that is cut short in this way is no pair.
    let masked = code
        .with_constant(bits, Op::And)
        .filter(|&(it, mask)| mask == 0xffff_0000 && code.op_of(it) != Some(Op::Bitcast));
    let word = scaled.or_else(|| {
        let ((pair, _), count) = (masked?, code.int(16));
        Some(code.binary(Op::Shr(Sign::Unsigned), pair, count))
    });
    let high = packed.or_else(|| Some(code.resize(word?, Type::I16, Sign::Unsigned)))?;
    let narrow = code.bitcast(high, Type::BF16);
    Some(code.op(Op::FloatToFloat(Rounding::Nearest), Type::F32, &[narrow]))
}
