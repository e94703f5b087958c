//! Division and remainder of 16-bit and 64-bit integers. Each gives the quotient and then the remainder, which are all
//! ones for a zero divisor.

use reloom_ir::Approximation::Reciprocal;
use reloom_ir::Relation::{Gt, Lt};
use reloom_ir::{FloatMode, Op, Rounding, Sign, Type};
use reloom_symbolic::{Pair, Word};

/// Added to a reciprocal's bits: times 2^64, and two units lower.
const SCALE_DOWNWARDS: u32 = 0x1fff_fffe;
const HALF: u32 = 0xffff;

/// Each word must be 16 bits, extended with this sign.
pub fn short<'a>(a: Word<'a>, b: Word<'a>, sign: Sign) -> [Word<'a>; 2] {
    let magnitudes @ [dividend, divisor] = [a, b].map(|it| if sign == Sign::Signed { it.abs() } else { it });
    let [top, bottom] = magnitudes.map(|it| (it & HALF).widened().to_float(Rounding::Nearest));
    // This is `rcp.approx`, with the scaling that keeps subnormals. Two units more make the product large enough.
    let is_small = bottom.abs().is(Lt, bottom.number(f32::MIN_POSITIVE.into()));
    let scale = bottom.number(2f64.powi(24)).if_else(is_small, bottom.number(1.0));
    let scale = bottom.number(0.25).if_else(bottom.abs().is(Gt, bottom.number(2f64.powi(126))), scale);
    let inverse = ((scale * (bottom * scale).estimate(Reciprocal)).upper() + 2).as_float();
    let product = top.apply(Op::FMul(FloatMode { rounding: Rounding::Zero, ..FloatMode::STRICT }), &[inverse]);
    let quotient = product.to_integer(Type::I32).low & HALF;
    [(quotient, a ^ b), (dividend - quotient * divisor, a)].map(|(magnitude, signs)| {
        let result = if sign == Sign::Signed { (magnitude ^ signs.is_negative()) + (signs >> 31) } else { magnitude };
        b.is_zero().select(u32::MAX, result)
    })
}

pub fn long<'a>(a: Pair<'a>, b: Pair<'a>, sign: Sign) -> [Pair<'a>; 2] {
    let forms = a.low.forms();
    let signed = |x: Pair<'a>, by: Word<'a>| if sign == Sign::Signed { (-x).if_else(by.is_negative(), x) } else { x };
    let [dividend, divisor] = [a, b].map(|it| signed(it, it.high));
    let estimate = (divisor.to_float(Rounding::Up).estimate(Reciprocal).upper() + SCALE_DOWNWARDS).as_float();
    let inverse = (0..2).fold(estimate.to_integer(Type::I64), |it, _| it + it.high_product(-(it * divisor)));
    let mut quotient = inverse.high_product(dividend);
    let mut remainder = dividend - quotient * divisor;
    for _ in 0..2 {
        let is_done = remainder.is_below(divisor);
        quotient = quotient.if_else(is_done, quotient + forms.pair(1));
        remainder = remainder.if_else(is_done, remainder - divisor);
    }
    let results = [signed(quotient, a.high ^ b.high), signed(remainder, a.high)];
    results.map(|it| forms.pair(u64::MAX).if_else(b.is_zero(), it))
}
