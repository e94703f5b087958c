//! Division, reciprocal and square root of floats.

use reloom_flow::Kind;
use reloom_ir::Approximation::{Reciprocal, ReciprocalSqrt};
use reloom_ir::Relation::{Eq, Le, Lt};
use reloom_ir::{FloatMode, Op, Rounding, Type};
use reloom_symbolic::{Float, Pair, Word};

use super::{FLUSHING, FastPath, SIGN};

const INFINITY: u32 = 0x7f80_0000;
const FRACTION: u32 = 0x007f_ffff;
/// The leading one of a significand, and the unit of an exponent.
const LEADING_ONE: u32 = 1 << 23;
const BIAS: u32 = 127;
const LARGEST_EXPONENT: u32 = 254;
/// 2^64, which makes any subnormal normal.
const UPSCALE: f64 = (1u128 << 64) as f64;

fn exponent(x: Float<'_>) -> Word<'_> {
    x.upper() >> 23 & 0xff
}

fn is_normal(exponent: Word<'_>) -> Word<'_> {
    (exponent - 1).is_below(LARGEST_EXPONENT)
}

fn significand(x: Float<'_>) -> Word<'_> {
    x.upper() & FRACTION | LEADING_ONE
}

fn is_nan(x: Float<'_>) -> Word<'_> {
    !x.abs().flushed().is(Le, x.number(f64::INFINITY))
}

fn is_infinite(x: Float<'_>) -> Word<'_> {
    x.abs().flushed().is(Eq, x.number(f64::INFINITY))
}

fn is_zero(x: Float<'_>) -> Word<'_> {
    (x.upper() & !SIGN).is_zero()
}

fn flushes_to_zero(x: Float<'_>) -> Word<'_> {
    x.flushed().is(Eq, x.number(0.0))
}

fn upscaled(x: Float<'_>) -> Float<'_> {
    x.fma(x.number(UPSCALE), x.number(0.0))
}

fn flushed_product<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    a.apply(Op::FMul(FLUSHING), &[b])
}

/// The reciprocal of `b` after one step of Newton's method, and `a / b` after one correction.
fn first_quotient<'a>(a: Float<'a>, b: Float<'a>, minus_b: Float<'a>) -> [Float<'a>; 2] {
    let estimate = b.estimate(Reciprocal);
    let inverse = estimate.fma(minus_b.fma(estimate, b.number(1.0)), estimate);
    let rough = a.fma(inverse, a.number(0.0));
    [inverse, inverse.fma(minus_b.fma(rough, a), rough)]
}

pub fn fast_quotient<'a>(a: Float<'a>, b: Float<'a>) -> FastPath<'a> {
    let [_, result] = first_quotient(a, b, -b);
    let is_slow = Pair::apply(Kind::DividesSlowly, Type::Bool, Type::I32, &[a.abs().bits, b.abs().bits]);
    FastPath { result, is_taken: !is_slow.low }
}

/// The quotient of two normal numbers, as that of their significands and a power of two.
struct Scaled<'a> {
    /// The operands of the last multiply-add.
    last: [Float<'a>; 3],
    power: Word<'a>,
}

impl<'a> Scaled<'a> {
    /// Each comes with the exponent that is taken off it.
    fn new(operands: [(Float<'a>, Word<'a>); 2]) -> Self {
        let [a, b] = operands.map(|(x, exponent)| (x.upper() - (exponent - BIAS) * LEADING_ONE).as_float());
        let (minus_b, [(_, of_a), (_, of_b)]) = ((-b).flushed(), operands);
        let [inverse, quotient] = first_quotient(a, b, minus_b);
        Self { last: [inverse, minus_b.fma(quotient, a), quotient], power: of_a - of_b }
    }

    fn rounded(&self, mode: FloatMode) -> Float<'a> {
        self.last[0].apply(Op::Fma(mode), &self.last[1..])
    }

    /// `underflowed` is given the exponent that the result should have, and its sign.
    fn result(&self, mode: FloatMode, underflowed: impl Fn(Word<'a>, Word<'a>) -> Word<'a>) -> Word<'a> {
        let quotient = self.rounded(mode);
        let (exponent, sign) = (exponent(quotient) + self.power, quotient.upper() & SIGN);
        let small = exponent.is_less(1).select(underflowed(exponent, sign), quotient.upper());
        let outside = exponent.is_greater(LARGEST_EXPONENT).select(sign | INFINITY, small);
        is_normal(exponent).select(quotient.upper() + self.power * LEADING_ONE, outside)
    }

    /// Shifts the significand down, and rounds it to nearest by the bits that are lost.
    fn subnormal(&self, exponent: Word<'a>) -> Word<'a> {
        let [truncated, down, up] = [Rounding::Zero, Rounding::Down, Rounding::Up]
            .map(|rounding| self.rounded(FloatMode { rounding, ..FloatMode::STRICT }));
        let (bits, is_shifted) = (significand(truncated), !exponent.is_zero());
        let is_inexact = !up.flushed().is(Eq, down.flushed()) | is_shifted & !(bits << (exponent + 32)).is_zero();
        let with_half = bits >> is_shifted.select(-exponent, 0);
        let kept = with_half >> 1;
        kept + ((is_inexact | kept) & with_half & 1)
    }
}

/// Division of NaNs, zeros and infinities, or else `ordinary`.
fn special_quotient<'a>([a, b]: [Float<'a>; 2], zeros: [Word<'a>; 3], ordinary: Word<'a>) -> Word<'a> {
    let ([a_is_zero, b_is_zero, both_are], sign) = (zeros, (a.upper() ^ b.upper()) & SIGN);
    let finite =
        (is_infinite(b) | a_is_zero).select(sign, (is_infinite(a) | b_is_zero).select(sign | INFINITY, ordinary));
    let invalid = a.number(f64::NAN).estimate(ReciprocalSqrt);
    let numbers = (both_are | is_infinite(a) & is_infinite(b)).select(invalid.upper(), finite);
    let special = (is_nan(a) | is_nan(b)).select(a.apply(Op::FAdd(FLUSHING), &[b]).upper(), numbers);
    (is_normal(exponent(a)) & is_normal(exponent(b))).select(ordinary, special)
}

pub fn quotient<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    let are_normal = is_normal(exponent(a)) & is_normal(exponent(b));
    let [a_is_small, b_is_small] = [a, b].map(|x| (exponent(x) - 1).is_negative() & !are_normal);
    let mut scaled = Scaled::new(
        [(a, a_is_small), (b, b_is_small)].map(|(x, is_small)| (upscaled(x).if_else(is_small, x), exponent(x))),
    );
    let of_a = a_is_small.select(64u32.wrapping_neg(), 0);
    scaled.power = scaled.power + b_is_small.select(of_a + 64, of_a);
    let ordinary = scaled.result(FloatMode::STRICT, |exponent, sign| {
        exponent.is_less(24u32.wrapping_neg()).select(sign, scaled.subnormal(exponent) | sign)
    });
    let zeros = [is_zero(a), is_zero(b), is_zero((a.upper() | b.upper()).as_float())];
    special_quotient([a, b], zeros, ordinary).as_float()
}

pub fn flushed_quotient<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    let ordinary = Scaled::new([a, b].map(|x| (x, exponent(x)))).result(FLUSHING, |_, sign| sign);
    let [a_is_zero, b_is_zero] = [a, b].map(flushes_to_zero);
    special_quotient([a, b], [a_is_zero, b_is_zero, a_is_zero & b_is_zero], ordinary).as_float()
}

fn refined_reciprocal(x: Float<'_>, rounding: Rounding) -> Float<'_> {
    let estimate = x.estimate(Reciprocal);
    estimate.fma_towards(rounding, (-x.fma(estimate, x.number(-1.0))).flushed(), estimate)
}

/// The exponent plus 3, modulo 256, in its place. It is below 4 where the number or its reciprocal may not be normal.
fn turned_exponent(x: Float<'_>) -> Word<'_> {
    (x.upper() + 3 * LEADING_ONE) & INFINITY
}

pub fn fast_reciprocal(x: Float<'_>) -> FastPath<'_> {
    FastPath {
        result: refined_reciprocal(x, Rounding::Nearest),
        is_taken: !turned_exponent(x).is_below(4 * LEADING_ONE),
    }
}

pub fn reciprocal(x: Float<'_>) -> Float<'_> {
    let (doubled, rough) = (x.upper() * 2, x.estimate(Reciprocal));
    let exponent = doubled >> 24;
    let of_subnormal = upscaled(refined_reciprocal(upscaled(x), Rounding::Nearest));
    // The two largest exponents give subnormals.
    let (shift, unit) = (exponent - (LARGEST_EXPONENT - 1), (x.upper() & FRACTION | (BIAS * LEADING_ONE)).as_float());
    let [down, up] = [Rounding::Down, Rounding::Up].map(|rounding| refined_reciprocal(unit, rounding));
    let bits = significand(down);
    let lowest = (x.upper().forms().constant(3) << shift & bits) >> shift;
    let lost = !down.flushed().is(Eq, up.flushed()) & 1 | shift & bits;
    let kept = bits >> (shift + 1);
    let rounded = (lowest.has_bit(0) & (!lost.is_zero() | lowest.has_bit(1))).select(kept + 1, kept);
    let subnormal = (x.upper() & FRACTION).is_zero().select(rounded * 2, rounded) | x.upper() & SIGN;
    let of_large = rough.if_else(shift.is_above(1), subnormal.as_float());
    rough.if_else(doubled.is_zero(), of_subnormal).if_else(exponent.is_zero(), of_large)
}

pub fn flushed_reciprocal(x: Float<'_>) -> Float<'_> {
    let (turned, rough) = (turned_exponent(x), x.estimate(Reciprocal));
    let is_least_normal = turned.is_zero() & (x.upper() & FRACTION).is_zero();
    let of_large = (x.upper() & SIGN | is_least_normal & LEADING_ONE).as_float();
    of_large.if_else(!turned.equals(3 * LEADING_ONE) & (turned.is_zero() | turned.equals(LEADING_ONE)), rough)
}

fn refined_root<'a>(x: Float<'a>, negate: impl Fn(Float<'a>) -> Float<'a>) -> Float<'a> {
    let inverse = x.estimate(ReciprocalSqrt);
    let rough = flushed_product(x, inverse);
    negate(rough).fma(rough, x).fma(flushed_product(inverse, x.number(0.5)), rough)
}

/// It takes the finite numbers from 2^-101 up.
pub fn fast_root(x: Float<'_>) -> FastPath<'_> {
    let least = (BIAS - 101) * LEADING_ONE;
    FastPath { result: refined_root(x, |it| -it), is_taken: (x.upper() - least).is_below(INFINITY - least) }
}

pub fn root(x: Float<'_>, flushes: bool) -> Float<'_> {
    let (raised, is_zero, of_zero) = match flushes {
        true => (flushed_product(x, x.number(UPSCALE)), flushes_to_zero(x), flushed_product(x, x.number(1.0))),
        false => (upscaled(x), is_zero(x), x),
    };
    let of_small = flushed_product(refined_root(raised, |it| (-it).flushed()), x.number(UPSCALE.sqrt().recip()));
    let of_positive =
        x.apply(Op::FAdd(FLUSHING), &[x.number(1.0)]).if_else(is_nan(x), x.if_else(is_infinite(x), of_small));
    of_zero.if_else(is_zero, x.flushed().is(Lt, x.number(0.0)).select(!SIGN, of_positive.upper()).as_float())
}
