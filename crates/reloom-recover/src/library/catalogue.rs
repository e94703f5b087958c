//! The constants that give each function's body away, and the arguments on which a candidate is tried.

use std::sync::LazyLock;

use reloom_ir::LibraryFunction::{self, *};
use reloom_ir::Type;

const SINGLE: &[(u64, &[LibraryFunction])] = &[
    (0x3bbb_989d, &[Exp]),
    (0x3c57_fa62, &[Exp10]),
    (0x42b1_7218, &[Expm1]),
    (0x3102_e308, &[Expm1, Sinh, Cosh]),
    (0x3e10_39f6, &[Log, Log10]),
    (0x3dc6_b27f, &[Log2]),
    (0x3dd8_0012, &[Log1p]),
    (0x3f22_f983, &[Sin, Cos, Tan]),
    (0x3c99_ca97, &[Asin]),
    (0x3c8b_1abb, &[Acos]),
    (0x3b20_90aa, &[Atan]),
    (0x3b33_710b, &[Atan2]),
    (0x4038_aa3b, &[Tanh]),
    (0x3f80_7b28, &[Erf]),
    (0x3a69_a091, &[Erfc]),
    (0x3f2a_aaab, &[Cbrt]),
    (0x3a2c_32e4, &[Pow]),
    (0x4b00_0000, &[Fmod]),
];

const DOUBLE: &[(u64, &[LibraryFunction])] = &[
    (0x3ff7_1547_652b_82fe, &[Exp, Expm1, Cosh]),
    (0x3e92_8af3_fca2_13ea, &[Exp2]),
    (0x400a_934f_0979_a371, &[Exp10]),
    (0x3eb1_380b_3ae8_0f1e, &[Log, Log2, Log10]),
    (0x3ed0_87ff_ceb2_dc44, &[Log1p]),
    (0x3fe4_5f30_6dc9_c883, &[Sin, Cos, Tan]),
    (0x3fb0_066b_dc18_95e9, &[Asin, Acos]),
    (0x3f2d_3b63_dbb6_5b49, &[Atan, Atan2]),
    (0x3de6_11a5_61d8_7def, &[Sinh]),
    (0x3f14_359f_420a_fc3d, &[Tanh]),
    (0x3d47_088f_db46_fa5f, &[Erf]),
    (0x3e44_e1c6_fd03_d328, &[Erfc]),
    (0x3eb0_f5ff_7d2c_afe2, &[Pow]),
    (0x4350_0000_0000_0000, &[Fmod]),
];

/// The functions whose bodies hold this constant, or its negative.
pub fn suspects(ty: Type, bits: u64) -> &'static [LibraryFunction] {
    let table = match ty {
        Type::F32 => SINGLE,
        Type::F64 => DOUBLE,
        _ => return &[],
    };
    table.iter().find(|it| it.0 == bits & ty.mask() >> 1).map_or(&[], |it| it.1)
}

/// Every function is defined here, and no two agree.
pub const FIRST_TRIAL: [f64; 2] = [0.73, 0.31];

const SPECIAL: [f64; 12] = [0.0, 1.0, 2.0, 3.0, 0.5, 1e-42, 1e-310, 1e-20, 3e38, 1e300, f64::INFINITY, f64::NAN];

/// Both signs of the special values, and of magnitudes that reach every branch of every body.
pub fn trials(arity: usize) -> &'static [[f64; 2]] {
    static TRIALS: LazyLock<[Vec<[f64; 2]>; 2]> = LazyLock::new(|| [1, 2].map(list_trials));
    &TRIALS[usize::from(arity != 1)]
}

fn list_trials(arity: usize) -> Vec<[f64; 2]> {
    let steps = if arity == 1 { 40 } else { 4 };
    let ordinary = (0..steps).map(|it| 0.004 * libm::pow(4e5, f64::from(it) / f64::from(steps)));
    let magnitudes = ordinary.chain([0.97, 88.5, 95.0, 720.0, 1.1e5, 7e9, 2e17]).chain(SPECIAL);
    let values: Vec<f64> = magnitudes.flat_map(|it| [it, -it]).collect();
    let seconds = if arity == 1 { &[0.0][..] } else { &values };
    // All pairs of specials, and a spread of the rest.
    let is_special = |it: usize| it >= values.len() - 2 * SPECIAL.len();
    let pairs = (0..values.len()).flat_map(|a| (0..seconds.len()).map(move |b| (a, b)));
    let kept = pairs.filter(|&(a, b)| arity == 1 || is_special(a) && is_special(b) || (a + b) % 5 == 0);
    kept.map(|(a, b)| [values[a], seconds[b]]).collect()
}
