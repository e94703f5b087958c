//! Hardware approximations and library functions, computed in double precision and rounded once.

use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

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
        Asinh => libm::asinh(a),
        // libm's own gives a number for some negative arguments.
        Acosh if a < 1.0 => f64::NAN,
        Acosh => libm::acosh(a),
        Atanh => libm::atanh(a),
        Sinpi => pxfm::f_sinpi(a),
        Cospi => pxfm::f_cospi(a),
        Hypot => libm::hypot(a, b),
        // The length may overflow where its reciprocal does not vanish.
        Rhypot if a.abs() > 1.0 => 0.5 / libm::hypot(0.5 * a, 0.5 * b),
        Rhypot => 1.0 / libm::hypot(a, b),
        Rcbrt => 1.0 / libm::cbrt(a),
        Lgamma => libm::lgamma(a),
        Tgamma => libm::tgamma(a),
        Erfinv => pxfm::f_erfinv(a),
        Erfcinv => pxfm::f_erfcinv(a),
        Erfcx => scaled_error_complement(a),
        Normcdf => normal_distribution(a),
        Normcdfinv => -SQRT_2 * pxfm::f_erfcinv(2.0 * a),
        Remainder => libm::remainder(a, b),
        Round => libm::round(a),
        FastExp => libm::exp2(single(a * f64::from(LOG2_E))),
        FastExp10 => libm::exp2(single(a * f64::from(LOG2_10))),
        FastLog => single(libm::log2(a)) * f64::from(LN_2),
        FastLog10 => single(libm::log2(a)) * f64::from(LOG10_2),
        FastPow => libm::exp2(single(b * single(libm::log2(a)))),
        FastTan => single(libm::sin(a)) / single(libm::cos(a)),
    }
}

/// `exp(x * x) * erfc(x)`. pxfm gives NaN near the ends of the range, where the first term of an expansion is enough.
fn scaled_error_complement(x: f64) -> f64 {
    let square = x * x;
    match x {
        ..-27.0 => f64::INFINITY,
        ..-7.0 => 2.0 * libm::exp(square) * (1.0 + libm::fma(x, x, -square)),
        1e9.. => 0.5 * FRAC_2_SQRT_PI / x,
        _ => pxfm::f_erfcx(x),
    }
}

/// `erfc(-x / sqrt(2)) / 2`. The lower tail magnifies the rounding of that quotient, so its error is put back.
fn normal_distribution(x: f64) -> f64 {
    /// What `FRAC_1_SQRT_2` leaves out.
    const REST: f64 = -4.833646656726457e-17;
    let scaled = -x * FRAC_1_SQRT_2;
    let rough = 0.5 * libm::erfc(scaled);
    if x > -1.0 || rough == 0.0 {
        return rough;
    }
    let error = libm::fma(-x, FRAC_1_SQRT_2, -scaled) - x * REST;
    rough - rough * (2.0 * scaled * error)
}
