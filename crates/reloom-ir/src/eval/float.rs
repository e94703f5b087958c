//! Operations on floating-point numbers.
//!
//! A NaN that arithmetic gives has every bit but the sign set, except in `F64`, which passes on an operand's.

use half::{bf16, f16};

use super::exact::{Exact, infinity, sign_bit};
use super::functions;
use crate::{Approximation, FloatMode, NanRule, Op, Rounding, Sign, Type};

const QUIET_F64: u64 = 1 << 51;
const DEFAULT_NAN_F64: u64 = 0xfff8 << 48;

/// The exact value of a float's bit pattern.
#[inline]
pub fn to_f64(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F16 => f16::from_bits(bits as u16).to_f64(),
        Type::BF16 => bf16::from_bits(bits as u16).to_f64(),
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bit pattern of the nearest float of type `ty`.
#[inline]
pub fn from_f64(ty: Type, value: f64) -> u64 {
    narrow(ty, value, Rounding::Nearest)
}

#[inline]
fn narrow(ty: Type, value: f64, rounding: Rounding) -> u64 {
    match ty {
        Type::F64 => value.to_bits(),
        _ if value.is_nan() => sign_bit(ty) - 1,
        Type::F32 if rounding == Rounding::Nearest => (value as f32).to_bits().into(),
        _ if value.is_infinite() => infinity(ty) | if value < 0.0 { sign_bit(ty) } else { 0 },
        _ => Exact::from_finite(value).round(ty, rounding),
    }
}

fn flushed(ty: Type, bits: u64, flush: bool) -> u64 {
    if flush && bits & infinity(ty) == 0 { bits & sign_bit(ty) } else { bits }
}

/// Gives a NaN the same bits on every host.
fn settled(ty: Type, value: f64, operands: &[f64]) -> u64 {
    if ty == Type::F64 && value.is_nan() {
        return operands.iter().find(|it| it.is_nan()).map_or(DEFAULT_NAN_F64, |nan| nan.to_bits() | QUIET_F64);
    }
    from_f64(ty, value)
}

pub(super) fn eval(op: Op, result: Type, from: Type, operands: [u64; 3]) -> Option<u64> {
    let [a, b] = [operands[0], operands[1]];
    let [x, y] = [to_f64(from, a), to_f64(from, b)];
    let sign = sign_bit(result);
    Some(match op {
        Op::FAdd(mode) | Op::FSub(mode) | Op::FMul(mode) | Op::FDiv(mode) | Op::Fma(mode) | Op::FSqrt(mode) => {
            flushed(result, arithmetic(op, mode, result, operands), mode.flush)
        }
        Op::FNeg => a ^ sign,
        Op::FAbs => a & !sign,
        Op::CopySign => a & !sign | b & sign,
        Op::FMin(rule) | Op::FMax(rule) => match (x.is_nan(), y.is_nan(), rule) {
            (false, false, _) if x.total_cmp(&y).is_lt() == matches!(op, Op::FMin(_)) => a,
            (false, false, _) | (true, false, NanRule::Ignore) => b,
            (false, true, NanRule::Ignore) => a,
            _ => settled(result, f64::NAN, &[x, y]),
        },
        Op::RoundToWhole(rounding) => settled(result, whole(x, rounding), &[x]),
        Op::Saturate => from_f64(result, if x > 0.0 { x.min(1.0) } else { 0.0 }),
        Op::Flush => flushed(result, a, true),
        Op::FCompare(test) if x.is_nan() || y.is_nan() => test.unordered.into(),
        Op::FCompare(test) => test.relation.holds(x, y).into(),
        Op::IntToFloat(sign, rounding) => Exact::from_integer(from.number(a, sign)).round(result, rounding),
        Op::FloatToInt(..) if x.is_nan() => sign * u64::from(result.bits() == 64 || from.bits() == 64),
        Op::FloatToInt(sign, rounding) => match (result, sign, whole(x, rounding)) {
            (Type::I32, Sign::Signed, value) => value as i32 as u64,
            (Type::I32, Sign::Unsigned, value) => (value as u32).into(),
            (_, Sign::Signed, value) => value as i64 as u64,
            (_, Sign::Unsigned, value) => value as u64,
        },
        Op::FloatToFloat(_) if x.is_nan() => converted_nan(result, from, a),
        Op::FloatToFloat(rounding) => narrow(result, x, rounding),
        Op::FloatToFp8(format) => super::fp8::encode(format, x),
        Op::Fp8ToHalf(format) => from_f64(result, super::fp8::decode(format, a)),
        Op::Approximate { function, flush } => {
            let is_coarse = function == Approximation::Reciprocal || function == Approximation::ReciprocalSqrt && flush;
            // The lower word is neither read nor written, even that of a NaN.
            let kept = if is_coarse && result == Type::F64 { u64::MAX << 32 } else { u64::MAX };
            let inputs = [a, b].map(|bits| to_f64(from, flushed(from, bits & kept, flush)));
            let value = functions::approximate(function, inputs[0], inputs[1]);
            flushed(result, settled(result, value, &inputs[..function.arity()]), flush) & kept
        }
        Op::Library(function) => settled(result, functions::library(function, x, y), &[x, y][..function.arity()]),
        _ => return None,
    })
}

fn whole(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// Conversions to and from `F64` keep the sign and the payload's top, and widening a `BF16` is a shift.
fn converted_nan(result: Type, from: Type, bits: u64) -> u64 {
    match (from, result) {
        (Type::BF16, Type::F32) => bits << 16,
        (Type::F32, Type::F64) => (bits >> 31) << 63 | infinity(result) | QUIET_F64 | (bits & 0x7f_ffff) << 29,
        (Type::F64, Type::F32) => (bits >> 63) << 31 | 0x7fc0_0000 | (bits >> 29) & 0x7f_ffff,
        _ => sign_bit(result) - 1,
    }
}

macro_rules! on_host {
    ($op:expr, $operands:expr) => {{
        let [a, b, c] = $operands;
        match $op {
            Op::FAdd(_) => a + b,
            Op::FSub(_) => a - b,
            Op::FMul(_) => a * b,
            Op::FDiv(_) => a / b,
            Op::Fma(_) => a.mul_add(b, c),
            _ => a.sqrt(),
        }
    }};
}

fn arithmetic(op: Op, mode: FloatMode, ty: Type, operands: [u64; 3]) -> u64 {
    let values = operands.map(|bits| to_f64(ty, flushed(ty, bits, mode.flush)));
    let used = &values[..op.arity()];
    if ty == Type::F32 && mode.rounding == Rounding::Nearest {
        return from_f64(ty, on_host!(op, values.map(|value| value as f32)).into());
    }
    // Where an operand is not finite or the operation has no finite answer, nothing is rounded.
    let is_special = !used.iter().all(|value| value.is_finite())
        || matches!(op, Op::FDiv(_)) && values[1] == 0.0
        || matches!(op, Op::FSqrt(_)) && values[0] < 0.0;
    if is_special || ty == Type::F64 && mode.rounding == Rounding::Nearest {
        return settled(ty, on_host!(op, values), used);
    }
    let [a, b, c] = values.map(Exact::from_finite);
    let exact = match op {
        Op::FAdd(_) => a.plus(b, mode.rounding),
        Op::FSub(_) => a.plus(Exact::from_finite(-values[1]), mode.rounding),
        Op::FMul(_) => a.times(b),
        Op::FDiv(_) => a.over(b),
        Op::Fma(_) => a.times(b).plus(c, mode.rounding),
        _ => a.square_root(),
    };
    exact.round(ty, mode.rounding)
}
