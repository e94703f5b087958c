//! Division, reciprocal, square root and reciprocal square root of doubles.
//!
//! The hardware only estimates an upper word. The lower is whatever ptxas has at hand, and is part of the template.

use reloom_ir::Approximation::{self, Reciprocal, ReciprocalSqrt};
use reloom_ir::Relation::{self, Eq, Gt, Le, Lt, Ne};
use reloom_ir::{FloatMode, Op, Rounding};
use reloom_symbolic::{Float, Pair, Word};

use super::{FastPath, SIGN};

/// Fields and values of the upper word.
const INFINITY: u32 = 0x7ff0_0000;
const EXPONENT_UNIT: u32 = 1 << 20;
const ONE: u32 = 0x3ff0_0000;
const QUIET: u32 = 1 << 19;
const INVALID: u32 = SIGN | INFINITY | QUIET;

fn double<'a>(high: Word<'a>, low: Word<'a>) -> Float<'a> {
    Pair { low, high }.as_double()
}

fn of_upper(high: Word<'_>) -> Float<'_> {
    double(high, high.forms().constant(0))
}

fn invalid(like: Float<'_>) -> Float<'_> {
    of_upper(like.upper().forms().constant(INVALID))
}

fn power_of_two(like: Float<'_>, exponent: i32) -> Float<'_> {
    like.number(2f64.powi(exponent))
}

fn quieted(x: Float<'_>) -> Float<'_> {
    x.with_upper(x.upper() | QUIET)
}

fn doubled(x: Float<'_>) -> Float<'_> {
    x.apply(Op::FAdd(FloatMode::STRICT), &[x])
}

fn is_nan(x: Float<'_>) -> Word<'_> {
    !x.abs().is(Le, x.number(f64::INFINITY))
}

/// ptxas tests an upper word's magnitude as a float's.
fn magnitude_is(word: Word<'_>, relation: Relation, bound: u32) -> Word<'_> {
    word.as_float().abs().is(relation, word.forms().constant(bound).as_float())
}

fn estimate<'a>(x: Float<'a>, function: Approximation, low: Word<'a>) -> Float<'a> {
    double(x.upper().upper_estimate(function), low)
}

/// A step of third order towards `1 / x`.
fn cubic_step<'a>(x: Float<'a>, inverse: Float<'a>) -> Float<'a> {
    let error = (-x).fma(inverse, x.number(1.0));
    inverse.fma(error.fma(error, error), inverse)
}

fn refined_reciprocal<'a>(x: Float<'a>, low: Word<'a>) -> Float<'a> {
    let inverse = cubic_step(x, estimate(x, Reciprocal, low));
    inverse.fma((-x).fma(inverse, x.number(1.0)), inverse)
}

fn refined_quotient<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    let inverse = refined_reciprocal(b, b.upper().forms().constant(1));
    let rough = a * inverse;
    inverse.fma((-b).fma(rough, a), rough)
}

/// The quotient's upper word, or a NaN unless the divisor's is a finite float.
fn tainted<'a>(quotient: Float<'a>, b: Float<'a>) -> Word<'a> {
    let divisor = b.upper().as_float();
    divisor.number(0.0).fma(divisor, quotient.upper().as_float()).upper()
}

/// It needs a dividend from 2^-969 up, and a normal quotient.
pub fn fast_quotient<'a>(a: Float<'a>, b: Float<'a>) -> FastPath<'a> {
    let result = refined_quotient(a, b);
    let is_taken =
        magnitude_is(tainted(result, b), Gt, EXPONENT_UNIT) & !magnitude_is(a.upper(), Lt, 54 * EXPONENT_UNIT);
    FastPath { result, is_taken }
}

pub fn fast_quotient_of_cuda_11<'a>(a: Float<'a>, b: Float<'a>) -> FastPath<'a> {
    let result = refined_quotient(a, b);
    let is_taken = magnitude_is(tainted(result, b), Gt, 0x0005_5555) & !magnitude_is(a.upper(), Le, 0x035b_7333);
    FastPath { result, is_taken }
}

/// Each operand is scaled towards 1, and of the ways to scale their quotient back, the nearest is chosen.
pub fn quotient_of_cuda_11<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    let (forms, zero) = (a.upper().forms(), a.number(0.0));
    let power = |is_up: Word<'a>| of_upper(is_up.select(ONE + 512 * EXPONENT_UNIT, ONE - 512 * EXPONENT_UNIT));
    let a_is_small = (a.upper() & 0x7f80_0000).is_below(0x3e80_0000);
    let (of_b, back) = (power((b.upper() & 0x4000_0000).is_below(0x4000_0000)), power(!a_is_small));
    let quotient = refined_quotient(a * power(a_is_small), b * of_b);
    let nearer = |[a, b]: [Float<'a>; 2], first: Float<'a>, second: Float<'a>| {
        second.if_else(b.fma(first, -a).abs().is(Gt, b.fma(second, -a).abs()), first)
    };
    let rough = nearer([a, b], back * (of_b * quotient), of_b * (quotient * back));

    let raise = of_upper(magnitude_is(a.upper(), Lt, 64 * EXPONENT_UNIT).select(0x5850_0000, ONE));
    let raised = [a * raise, b * raise];
    let [even, odd] = [rough.bits.low & !1, rough.bits.low | 1].map(|low| double(rough.upper(), low));
    let better = nearer(raised, even, odd).bits;
    let is_odd = (better.low & 1).equals(1);
    let [up, down] = [better + forms.pair(1), better - forms.pair(1)];
    let subnormal = nearer(raised, up.if_else(is_odd, better).as_double(), better.if_else(is_odd, down).as_double());
    let ordinary = subnormal.if_else(magnitude_is(rough.upper(), Le, EXPONENT_UNIT), rough);

    let inverse = estimate(b, Reciprocal, forms.constant(0));
    let is_usable = inverse.abs().is(Gt, zero) | b.abs().is(Eq, b.number(f64::INFINITY));
    let special = (a * b).if_else(quotient.is(Eq, zero), a * inverse.if_else(is_usable, b));
    ordinary.if_else(quotient.abs().is(Gt, zero), special)
}

pub fn quotient<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    let [a_is_small, b_is_small] = [a, b].map(|x| magnitude_is(x.upper(), Lt, EXPONENT_UNIT));
    let [of_a, of_b] = [a, b].map(|x| x.upper() & INFINITY);
    // The divisor is brought near 1, and the dividend to one of two exponents that leave room for the residual.
    let divisor = (b * power_of_two(b, 1023)).if_else(b_is_small, b.with_upper(b.upper() & !INFINITY | ONE));
    let target = of_a.is_below(of_b).select(0x1ca0_0000, 0x6340_0000);
    let moved = a.with_upper(a.upper() & !INFINITY | target);
    let leading_one = of_upper(a.upper() & SIGN | target | EXPONENT_UNIT);
    let dividend = moved.fma(a.number(2.0), -leading_one).if_else(a_is_small, moved);
    let quotient = refined_quotient(dividend, divisor);

    let limit: u32 = 0x46a0_0000;
    let power = (of_a - of_b).max(limit.wrapping_neg()).min(limit) - target;
    let scale = power + 2 * ONE;
    let nearest = quotient * of_upper(scale);
    // Where the result is subnormal that rounds twice, and a tie is decided by the residual.
    let residual = (-divisor).fma(quotient, dividend).upper();
    let side = (residual ^ b.upper()) & SIGN;
    let upwards = FloatMode { rounding: Rounding::Up, ..FloatMode::STRICT };
    let directed = quotient.apply(Op::FMul(upwards), &[of_upper(side | scale)]);
    let lost = nearest.fma(-of_upper(-power), quotient).upper().as_float();
    let is_tie = lost.abs().is(Eq, (-power - 0x4330_0000).as_float()) & !residual.as_float().is(Eq, lost.number(0.0));
    let is_subnormal = magnitude_is(nearest.upper(), Le, EXPONENT_UNIT);
    let ordinary = directed.with_upper(directed.upper() ^ side).if_else(is_subnormal & is_tie, nearest);

    let of_a = a_is_small.select(dividend.upper() & INFINITY, of_a);
    let of_b = b_is_small.select(divisor.upper() & INFINITY, of_b);
    let extreme = of_upper((a.upper() ^ b.upper()) & SIGN | (of_a.equals(INFINITY) | of_b.is_zero()) & INFINITY);
    let numbers = invalid(a).if_else(of_a.equals(of_b), extreme);
    let special = quieted(a).if_else(!a.is(Eq, a), quieted(b).if_else(!b.is(Eq, b), numbers));
    ordinary.if_else((of_a - 1).is_below(INFINITY - 1) & (of_b - 1).is_below(INFINITY - 1), special)
}

pub fn fast_reciprocal(x: Float<'_>) -> FastPath<'_> {
    let turned = x.upper() + 0x0030_0402;
    FastPath { result: refined_reciprocal(x, turned), is_taken: !magnitude_is(turned, Lt, 0x0040_0402) }
}

pub fn reciprocal(x: Float<'_>) -> Float<'_> {
    let magnitude = x.upper() & !SIGN;
    let low = magnitude - EXPONENT_UNIT;
    let lowered = x.with_upper(x.upper() - 1022 * EXPONENT_UNIT);
    let of_large = cubic_step(x, refined_reciprocal(lowered, low) * power_of_two(x, -1022));
    let of_small = refined_reciprocal(x * power_of_two(x, 106), low) * power_of_two(x, 106);
    let of_finite = of_large.if_else(magnitude.is_above(16 * EXPONENT_UNIT), of_small);
    quieted(x)
        .if_else(is_nan(x), of_finite.if_else((magnitude - 1).is_below(INFINITY - 1), of_upper(x.upper() ^ INFINITY)))
}

/// A step of third order towards `1 / sqrt(x)`.
fn refined_reciprocal_root<'a>(x: Float<'a>, low: Word<'a>) -> Float<'a> {
    let inverse = estimate(x, ReciprocalSqrt, low);
    let error = x.fma(-(inverse * inverse), x.number(1.0));
    error.fma(x.number(0.375), x.number(0.5)).fma(inverse * error, inverse)
}

fn refined_root<'a>(x: Float<'a>, low: Word<'a>, rounding: Rounding) -> Float<'a> {
    let inverse = refined_reciprocal_root(x, low);
    let (rough, half) = (x * inverse, inverse.with_upper(inverse.upper() - EXPONENT_UNIT));
    rough.fma(-rough, x).fma_towards(rounding, half, rough)
}

/// The upper word of 2^-970, the least number that the fast path of a root takes.
const LEAST_RADICAND: u32 = 53 * EXPONENT_UNIT;

pub fn fast_root(x: Float<'_>) -> FastPath<'_> {
    let turned = x.upper() - LEAST_RADICAND;
    FastPath {
        result: refined_root(x, turned, Rounding::Nearest),
        is_taken: turned.is_below(INFINITY - LEAST_RADICAND),
    }
}

pub fn root(x: Float<'_>) -> Float<'_> {
    let (forms, turned) = (x.upper().forms(), x.upper() - LEAST_RADICAND);
    let down = refined_root(x, turned, Rounding::Down);
    let up = (down.bits + forms.pair(1)).as_double();
    let of_small = up.if_else((-down).fma_towards(Rounding::Up, up, x).is(Gt, x.number(0.0)), down);
    let raised = refined_root(x * power_of_two(x, 106), forms.constant(0), Rounding::Nearest);
    let of_subnormal = raised.with_upper(raised.upper() - 53 * EXPONENT_UNIT);
    let of_positive = of_subnormal.if_else(x.upper().is_less(INFINITY), doubled(x));
    let special = invalid(x).if_else(x.upper().is_negative(), of_positive).if_else(x.is(Ne, x.number(0.0)), doubled(x));
    special.if_else(turned.is_below(EXPONENT_UNIT.wrapping_sub(LEAST_RADICAND)), of_small)
}

pub fn fast_reciprocal_root(x: Float<'_>) -> FastPath<'_> {
    let is_taken = (x.upper() - EXPONENT_UNIT).is_below(INFINITY - EXPONENT_UNIT);
    FastPath { result: refined_reciprocal_root(x, x.upper().forms().constant(0)), is_taken }
}

pub fn reciprocal_root(x: Float<'_>) -> Float<'_> {
    let raised = refined_reciprocal_root(x * power_of_two(x, 54), x.upper().forms().constant(0));
    let of_positive = x.number(0.0).if_else(x.abs().is(Eq, x.number(f64::INFINITY)), raised * power_of_two(x, 27));
    let of_nonzero = doubled(x).if_else(is_nan(x), invalid(x).if_else(x.upper().is_negative(), of_positive));
    of_upper(x.upper() & SIGN | INFINITY).if_else(x.is(Eq, x.number(0.0)), of_nonzero)
}
