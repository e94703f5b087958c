//! Operations on floating-point numbers.

use half::{bf16, f16};

use crate::{Op, Type};

/// The exact value of a float's bit pattern.
pub fn to_f64(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F16 => f16::from_bits(bits as u16).to_f64(),
        Type::BF16 => bf16::from_bits(bits as u16).to_f64(),
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bit pattern of the nearest float of type `ty`.
pub fn from_f64(ty: Type, value: f64) -> u64 {
    match ty {
        Type::F16 => f16::from_f64(value).to_bits().into(),
        Type::BF16 => bf16::from_f64(value).to_bits().into(),
        Type::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub(super) fn eval(_op: Op, _result: Type, _from: Type, _operands: [u64; 3]) -> Option<u64> {
    None
}
