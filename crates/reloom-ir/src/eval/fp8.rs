//! Floats of 8 bits. `E5M2` is the upper byte of an `F16`; `E4M3` has no infinity, and one NaN of each sign.

use super::to_f64;
use crate::{Fp8, Type};

const SIGN: u64 = 0x80;
const NAN: u64 = 0x7f;

pub(super) fn decode(format: Fp8, bits: u64) -> f64 {
    match (format, bits & !SIGN) {
        (Fp8::E5M2, _) => to_f64(Type::F16, bits << 8),
        (Fp8::E4M3, NAN) => f64::NAN,
        (Fp8::E4M3, magnitude) => to_f64(Type::F16, (bits & SIGN) << 8 | magnitude << 7) * 256.0,
    }
}

/// The nearest finite value, ties to even.
pub(super) fn encode(format: Fp8, value: f64) -> u64 {
    if value.is_nan() {
        return NAN;
    }
    let (fraction_bits, bias, largest) = if format == Fp8::E4M3 { (3, 7, 0x7e) } else { (2, 15, 0x7b) };
    let magnitude = value.abs().min(decode(format, largest));
    let exponent = libm::ilogb(magnitude).max(1 - bias);
    let steps = libm::ldexp(magnitude, fraction_bits - exponent).round_ties_even() as i32;
    (((exponent + bias - 1) << fraction_bits) + steps) as u64 | if value.is_sign_negative() { SIGN } else { 0 }
}
