//! Floats of at most 8 bits. `E5M2` is the upper byte of an `F16`; `E4M3` has no infinity, and one NaN of each sign. The
//! narrower ones have neither.

use super::to_f64;
use crate::{Fp8, Type};

fn sign_bit(format: Fp8) -> u64 {
    1 << (format.bits() - 1)
}

fn bias(format: Fp8) -> i32 {
    (1 << (format.fields()[0] - 1)) - 1
}

/// Bits above the format's own do not count.
pub(super) fn decode(format: Fp8, bits: u64) -> f64 {
    let (magnitude, fraction_bits) = (bits & (sign_bit(format) - 1), format.fields()[1]);
    match (format, magnitude) {
        (Fp8::E5M2, _) => to_f64(Type::F16, bits << 8 & 0xffff),
        (Fp8::E4M3, 0x7f) => f64::NAN,
        _ => {
            let value = libm::ldexp(to_f64(Type::F16, magnitude << (10 - fraction_bits)), 15 - bias(format));
            if bits & sign_bit(format) == 0 { value } else { -value }
        }
    }
}

/// The nearest finite value, ties to even. NaN gives all ones below the sign, even where that is a number.
pub(super) fn encode(format: Fp8, value: f64) -> u64 {
    let (ones, bias, fraction_bits) = (sign_bit(format) - 1, bias(format), format.fields()[1] as i32);
    if value.is_nan() {
        return ones;
    }
    let largest = match format {
        Fp8::E4M3 => 0x7e,
        Fp8::E5M2 => 0x7b,
        _ => ones,
    };
    let magnitude = value.abs().min(decode(format, largest));
    let exponent = libm::ilogb(magnitude).max(1 - bias);
    let steps = libm::ldexp(magnitude, fraction_bits - exponent).round_ties_even() as i32;
    (((exponent + bias - 1) << fraction_bits) + steps) as u64
        | if value.is_sign_negative() { sign_bit(format) } else { 0 }
}
