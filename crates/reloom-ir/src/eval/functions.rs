//! Hardware approximations and library functions, computed in double precision and rounded once.

use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

use crate::{Approximation, LibraryFunction};

pub(super) fn approximate(function: Approximation, a: f64, b: f64) -> f64 {
    match function {
        Approximation::Exp2 => libm::exp2(a),
        Approximation::Log2 => libm::log2(a),
        Approximation::Sin => libm::sin(a),
        Approximation::Cos => libm::cos(a),
        Approximation::Tanh => libm::tanh(a),
        Approximation::Reciprocal => 1.0 / a,
        Approximation::ReciprocalSqrt => 1.0 / a.sqrt(),
        Approximation::Sqrt => a.sqrt(),
        Approximation::Divide if b.abs() > (1u128 << 126) as f64 => a * 0f64.copysign(b),
        Approximation::Divide | Approximation::DivideFull => a / b,
    }
}

pub(super) fn library(function: LibraryFunction, a: f64, b: f64) -> f64 {
    use LibraryFunction::*;
    // The intrinsics round after each instruction of their short bodies, and so equal those bodies bit for bit.
    let single = |x: f64| f64::from(x as f32);
    match function {
        Exp => libm::exp(a),
        Exp2 => libm::exp2(a),
        Exp10 => libm::exp10(a),
        Expm1 => libm::expm1(a),
        Log => libm::log(a),
        Log2 => libm::log2(a),
        Log10 => libm::log10(a),
        Log1p => libm::log1p(a),
        Pow => libm::pow(a, b),
        Sin => libm::sin(a),
        Cos => libm::cos(a),
        Tan => libm::tan(a),
        Asin => libm::asin(a),
        Acos => libm::acos(a),
        Atan => libm::atan(a),
        Atan2 => libm::atan2(a, b),
        Sinh => libm::sinh(a),
        Cosh => libm::cosh(a),
        Tanh => libm::tanh(a),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        Cbrt => libm::cbrt(a),
        Fmod => libm::fmod(a, b),
        Round => libm::round(a),
        FastExp => libm::exp2(single(a * f64::from(LOG2_E))),
        FastExp10 => libm::exp2(single(a * f64::from(LOG2_10))),
        FastLog => single(libm::log2(a)) * f64::from(LN_2),
        FastLog10 => single(libm::log2(a)) * f64::from(LOG10_2),
        FastPow => libm::exp2(single(b * single(libm::log2(a)))),
        FastTan => single(libm::sin(a)) / single(libm::cos(a)),
    }
}
