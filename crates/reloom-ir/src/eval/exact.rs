//! Arithmetic on finite numbers that loses nothing a later rounding needs, and that rounding.

use crate::{Rounding, Type};

/// `±mantissa * 2^exponent`. After an inexact step the lowest bit is set, far below where any format rounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exact {
    negative: bool,
    mantissa: u128,
    exponent: i32,
}

/// How many bits of a float follow the point.
pub(super) const fn fraction_bits(ty: Type) -> u32 {
    match ty {
        Type::F16 => 10,
        Type::BF16 => 7,
        Type::F32 => 23,
        _ => 52,
    }
}

pub(super) const fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// The bit pattern of infinity, which is also the mask of the exponent.
pub(super) const fn infinity(ty: Type) -> u64 {
    (sign_bit(ty) - 1) >> fraction_bits(ty) << fraction_bits(ty)
}

/// The power of two that the smallest subnormal is.
const fn least_exponent(ty: Type) -> i32 {
    let bias = (infinity(ty) >> fraction_bits(ty)) as i32 / 2;
    1 - bias - fraction_bits(ty) as i32
}

impl Exact {
    pub fn from_integer(value: i128) -> Self {
        Self { negative: value < 0, mantissa: value.unsigned_abs(), exponent: 0 }
    }

    pub fn from_finite(value: f64) -> Self {
        let field = (value.abs().to_bits() >> 52) as i32;
        let mantissa = value.to_bits() & ((1 << 52) - 1) | u64::from(field != 0) << 52;
        let exponent = least_exponent(Type::F64) + (field - 1).max(0);
        Self { negative: value.is_sign_negative(), mantissa: mantissa.into(), exponent }
    }

    /// Moves the leading one to bit 125, which leaves room for a carry.
    fn normalised(self) -> Self {
        let shift = self.mantissa.leading_zeros() - 2;
        Self { mantissa: self.mantissa << shift, exponent: self.exponent - shift as i32, ..self }
    }

    pub fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            mantissa: self.mantissa * other.mantissa,
            exponent: self.exponent + other.exponent,
        }
    }

    /// The rounding decides only the sign of a zero sum.
    pub fn plus(self, other: Self, rounding: Rounding) -> Self {
        let (a, b) = (self.normalised(), other.normalised());
        let size = |it: Self| (it.mantissa != 0, it.exponent, it.mantissa);
        let (large, small) = if size(a) >= size(b) { (a, b) } else { (b, a) };
        let shift = large.exponent.abs_diff(small.exponent).min(127);
        let aligned = small.mantissa >> shift | u128::from(small.mantissa & ((1 << shift) - 1) != 0);
        if large.negative == small.negative {
            return Self { mantissa: large.mantissa + aligned, ..large };
        }
        let mantissa = large.mantissa - aligned;
        Self { mantissa, negative: if mantissa == 0 { rounding == Rounding::Down } else { large.negative }, ..large }
    }

    /// The divisor is not zero.
    pub fn over(self, divisor: Self) -> Self {
        let dividend = self.normalised();
        let inexact = !dividend.mantissa.is_multiple_of(divisor.mantissa);
        Self {
            negative: self.negative != divisor.negative,
            mantissa: (dividend.mantissa / divisor.mantissa) | u128::from(inexact),
            exponent: dividend.exponent - divisor.exponent,
        }
    }

    pub fn square_root(self) -> Self {
        let square = self.normalised();
        let mantissa = square.mantissa << (square.exponent & 1);
        let root = mantissa.isqrt();
        Self { mantissa: root | u128::from(root * root != mantissa), exponent: square.exponent >> 1, ..self }
    }

    /// The bit pattern of this number as a float of type `ty`.
    pub fn round(self, ty: Type, rounding: Rounding) -> u64 {
        let sign = if self.negative { sign_bit(ty) } else { 0 };
        if self.mantissa == 0 {
            return sign;
        }
        let width = 128 - self.mantissa.leading_zeros() as i32;
        let last_place = (self.exponent + width - 1 - fraction_bits(ty) as i32).max(least_exponent(ty));
        let away = rounding == if self.negative { Rounding::Down } else { Rounding::Up };
        let kept = match last_place - self.exponent {
            dropped @ ..=0 => self.mantissa << -dropped,
            dropped @ 1..=127 => {
                let (kept, rest) = (self.mantissa >> dropped, self.mantissa & ((1 << dropped) - 1));
                let past_half = rest + (kept & 1) > 1 << (dropped - 1);
                kept + u128::from(if rounding == Rounding::Nearest { past_half } else { away && rest != 0 })
            }
            _ => away.into(),
        };
        // The leading one, and any carry out of the rounding, add themselves to the exponent field.
        let magnitude = (((last_place - least_exponent(ty)) as u128) << fraction_bits(ty)) + kept;
        let largest = infinity(ty) - u64::from(rounding != Rounding::Nearest && !away);
        sign | magnitude.min(largest.into()) as u64
    }
}
