//! Floating-point evaluation, against LLVM's software floats and the PTX manual.

use reloom_ir::eval::{eval, from_f64, to_f64};
use reloom_ir::{Approximation, FloatMode, LibraryFunction, NanRule, Op, Rounding, Sign, Type};
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

const ROUNDINGS: [(Rounding, Round); 4] = [
    (Rounding::Nearest, Round::NearestTiesToEven),
    (Rounding::Zero, Round::TowardZero),
    (Rounding::Down, Round::TowardNegative),
    (Rounding::Up, Round::TowardPositive),
];

/// Bit patterns rich in long runs, subnormals, special values and near neighbours.
fn samples(ty: Type) -> impl Iterator<Item = [u64; 3]> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut next = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    };
    let specials = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(|it| from_f64(ty, it));
    (0..20_000).map(move |_| {
        let base = next();
        [(); 3].map(|()| {
            let place = next() % u64::from(ty.bits());
            let bits = match next() % 7 {
                0 => specials[next() as usize % specials.len()],
                1 => (next() & ty.mask()) >> place,
                2 => base << place,
                3 => !(base << place),
                4 => base ^ (next() % 4) ^ (next() << (ty.bits() - 1)),
                5 => base ^ (next() & ty.mask()) >> 5,
                _ => next(),
            };
            bits & ty.mask()
        })
    })
}

fn assert_agrees<F: Float>(op: Op, result: Type, from: Type, operands: [u64; 3], expected: F) {
    let actual = eval(op, result, from, operands).unwrap();
    let both_nan = expected.is_nan() && to_f64(result, actual).is_nan();
    assert!(both_nan || u128::from(actual) == expected.to_bits(), "{op:?} {result:?} {operands:x?} gave {actual:x}");
}

fn assert_ieee<F: Float>(ty: Type)
where
    Double: FloatConvert<F>,
{
    for (rounding, round) in ROUNDINGS {
        let mode = FloatMode { rounding, ..FloatMode::STRICT };
        for operands in samples(ty) {
            let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
            assert_agrees(Op::FAdd(mode), ty, ty, operands, a.add_r(b, round).value);
            assert_agrees(Op::FSub(mode), ty, ty, operands, a.sub_r(b, round).value);
            assert_agrees(Op::FMul(mode), ty, ty, operands, a.mul_r(b, round).value);
            assert_agrees(Op::FDiv(mode), ty, ty, operands, a.div_r(b, round).value);
            assert_agrees(Op::Fma(mode), ty, ty, operands, a.mul_add_r(b, c, round).value);
        }
        for operands in samples(Type::F64) {
            let narrowed: F = Double::from_bits(operands[0].into()).convert_r(round, &mut false).value;
            assert_agrees(Op::FloatToFloat(rounding), ty, Type::F64, operands, narrowed);
            let converted = F::from_i128_r((operands[0] as i64).into(), round).value;
            assert_agrees(Op::IntToFloat(Sign::Signed, rounding), ty, Type::I64, operands, converted);
        }
    }
}

#[test]
fn arithmetic_and_conversions_round_as_ieee_says() {
    assert_ieee::<Half>(Type::F16);
    assert_ieee::<BFloat>(Type::BF16);
    assert_ieee::<Single>(Type::F32);
    assert_ieee::<Double>(Type::F64);
}

#[test]
fn directed_square_roots_bracket_the_true_one() {
    for [bits, ..] in samples(Type::F32).filter(|it| (1..0x7f80_0000).contains(&it[0])) {
        let root = |rounding| {
            eval(Op::FSqrt(FloatMode { rounding, ..FloatMode::STRICT }), Type::F32, Type::F32, [bits, 0, 0]).unwrap()
        };
        let (down, up) = (root(Rounding::Down), root(Rounding::Up));
        let (square, squared) = (to_f64(Type::F32, bits), |root| to_f64(Type::F32, root).powi(2));
        assert!(squared(down) <= square && square <= squared(up), "{bits:x}");
        assert_eq!(up - down, u64::from(squared(down) != square));
    }
}

fn single(op: Op, result: Type, a: f32, b: f32) -> u64 {
    eval(op, result, Type::F32, [a.to_bits().into(), b.to_bits().into(), 0]).unwrap()
}

#[test]
fn special_values_follow_the_manual() {
    let float = |op, a, b| single(op, Type::F32, a, b);
    assert_eq!(float(Op::FSub(FloatMode::STRICT), f32::INFINITY, f32::INFINITY), 0x7fff_ffff);
    assert_eq!(float(Op::FMin(NanRule::Ignore), 0.0, -0.0), 0x8000_0000);
    assert_eq!(float(Op::FMax(NanRule::Ignore), f32::NAN, 1.0), 0x3f80_0000);
    assert_eq!(float(Op::FMax(NanRule::Propagate), f32::NAN, 1.0), 0x7fff_ffff);
    assert_eq!(float(Op::Saturate, f32::NAN, 0.0), 0);
    assert_eq!(float(Op::FMul(FloatMode { flush: true, ..FloatMode::STRICT }), -1e-20, 1e-20), 0x8000_0000);
    assert_eq!(float(Op::Approximate { function: Approximation::Divide, flush: false }, 2e38, 2e38), 0);
    let reciprocal = Op::Approximate { function: Approximation::Reciprocal, flush: true };
    assert_eq!(eval(reciprocal, Type::F64, Type::F64, [0x7ff8_0000_1234_5678, 0, 0]).map(|it| it as u32), Some(0));
    assert_eq!(float(Op::Library(LibraryFunction::Round), 2.5, 0.0), 0x4040_0000);
    let truncate = |sign| Op::FloatToInt(sign, Rounding::Zero);
    assert_eq!(single(truncate(Sign::Signed), Type::I32, -3e10, 0.0), 0x8000_0000);
    assert_eq!(single(truncate(Sign::Unsigned), Type::I32, -1.5, 0.0), 0);
    assert_eq!(single(truncate(Sign::Signed), Type::I32, f32::NAN, 0.0), 0);
    assert_eq!(single(truncate(Sign::Unsigned), Type::I64, f32::NAN, 0.0), 1 << 63);
}

#[test]
fn a_double_just_past_a_tie_is_rounded_once() {
    assert_eq!(from_f64(Type::F16, 1.0 + 2f64.powi(-11) + 2f64.powi(-50)), 0x3c01);
    assert_eq!(from_f64(Type::BF16, 1.0 + 2f64.powi(-8) + 2f64.powi(-50)), 0x3f81);
}

/// The expected values are mpmath's, where a plain formula would lose digits or overflow.
#[test]
fn special_functions_are_within_four_units_in_the_last_place() {
    use LibraryFunction::*;
    let cases: &[(LibraryFunction, f64, f64, f64)] = &[
        (Asinh, -0.3, 0.0, -0.29567304756342244),
        (Acosh, 1.1, 0.0, 0.4435682543851154),
        (Atanh, 0.9, 0.0, 1.4722194895832204),
        (Sinpi, 1000.001, 0.0, 0.003141587485805275),
        (Cospi, 0.4999, 0.0, 0.00031415926019123195),
        (Hypot, 1e200, 2e200, 2.2360679774997897e200),
        (Rhypot, 1.5e308, 1.5e308, 4.71404520791032e-309),
        (Rcbrt, -5.0, 0.0, -0.5848035476425733),
        (Lgamma, -0.3, 0.0, 1.4648400508576025),
        (Tgamma, 4.5, 0.0, 11.631728396567448),
        (Erfinv, 0.999, 0.0, 2.3267537655135246),
        (Erfcinv, 1e-200, 0.0, 21.37478304902626),
        (Erfcx, 40.0, 0.0, 0.014100335983377814),
        (Erfcx, -26.61, 0.0, 6.630124825445541e307),
        (Erfcx, 1.7e308, 0.0, 3.31876225616327e-309),
        (Normcdf, -30.1, 0.0, 2.4226672179857586e-199),
        (Normcdfinv, 1e-30, 0.0, -11.464024688443615),
        (Remainder, 7.0, 2.0, -1.0),
    ];
    for &(function, a, b, expected) in cases {
        let found = eval(Op::Library(function), Type::F64, Type::F64, [a.to_bits(), b.to_bits(), 0]).unwrap();
        assert!(found.abs_diff(expected.to_bits()) <= 4, "{function:?} gave {}", f64::from_bits(found));
    }
}
