//! The constants that give each function's body away. They say where to look, and prove nothing.

use reloom_ir::LibraryFunction::{self, *};
use reloom_ir::graph::{Graph, Operation, Value};
use reloom_ir::{Op, Type};
use rustc_hash::FxHashMap;

/// In this table and the next, a constant's sign does not count.
const SINGLE: &[(u64, &[LibraryFunction])] = &[
    (0x3bbb_989d, &[Exp]),
    (0x3c57_fa62, &[Exp10]),
    (0x42b1_7218, &[Expm1]),
    (0x3102_e308, &[Expm1, Sinh, Cosh]),
    (0x3e10_39f6, &[Log, Log10]),
    (0x3dc6_b27f, &[Log2]),
    (0x3dd8_0012, &[Log1p, Asinh, Acosh, Atanh]),
    (0x3f22_f983, &[Sin, Cos, Tan]),
    (0x3c99_ca97, &[Asin]),
    (0x3c8b_1abb, &[Acos]),
    (0x3b20_90aa, &[Atan]),
    (0x3b33_710b, &[Atan2]),
    (0x4038_aa3b, &[Tanh]),
    (0x3f80_7b28, &[Erf]),
    (0x3a69_a091, &[Erfc, Erfcx, Normcdf]),
    (0x3f2a_aaab, &[Cbrt]),
    (0x3a2c_32e4, &[Pow]),
    (0x4b00_0000, &[Fmod, Remainder]),
    (0x4023_3590, &[Sinpi, Cospi]),
    (0x3b6b_1c86, &[Lgamma]),
    (0x3be9_03d7, &[Tgamma]),
    (0x3221_f645, &[Erfinv, Erfcinv, Normcdfinv]),
];

const DOUBLE: &[(u64, &[LibraryFunction])] = &[
    (0x3ff7_1547_652b_82fe, &[Exp, Expm1, Cosh]),
    (0x3e92_8af3_fca2_13ea, &[Exp2]),
    (0x400a_934f_0979_a371, &[Exp10]),
    (0x3eb1_380b_3ae8_0f1e, &[Log, Log2, Log10]),
    (0x3ed0_87ff_ceb2_dc44, &[Log1p, Asinh, Acosh, Atanh]),
    (0x3fe4_5f30_6dc9_c883, &[Sin, Cos, Tan]),
    (0x3fb0_066b_dc18_95e9, &[Asin, Acos]),
    (0x3f2d_3b63_dbb6_5b49, &[Atan, Atan2]),
    (0x3de6_11a5_61d8_7def, &[Sinh]),
    (0x3f14_359f_420a_fc3d, &[Tanh]),
    (0x3d47_088f_db46_fa5f, &[Erf]),
    (0x3e44_e1c6_fd03_d328, &[Erfc, Erfcx, Normcdf]),
    (0x3eb0_f5ff_7d2c_afe2, &[Pow]),
    (0x4350_0000_0000_0000, &[Fmod, Remainder]),
    (0x3ca1_a626_3314_5c07, &[Sinpi, Cospi, Lgamma]),
    (0x3e38_1b49_60fc_f5c9, &[Tgamma]),
    (0x3fa5_5cf5_9cdc_5d89, &[Erfinv, Erfcinv, Normcdfinv]),
];

/// For bodies that have no rare float of their own type. Most scale by an exponent, and the sign counts.
const OTHERS: &[(Type, u64, Suspects)] = &[
    (Type::I32, 0x7e80_0000, Suspects { functions: &[Hypot, Rhypot], ty: Type::F32 }),
    (Type::I32, 0x7fd0_0000, Suspects { functions: &[Hypot, Rhypot], ty: Type::F64 }),
    (Type::I32, 0xffd0_0000, Suspects { functions: &[Cbrt, Rcbrt], ty: Type::F64 }),
    (Type::F32, 0xbeaa_aaab, Suspects { functions: &[Rcbrt], ty: Type::F32 }),
];

/// These hold the whole body of another function, and share its tell-tale constant.
pub const WRAPPERS: &[LibraryFunction] = &[Asinh, Acosh, Atanh, Erfcx, Normcdf, Normcdfinv];

/// The functions whose bodies hold some constant.
#[derive(Clone, Copy)]
pub struct Suspects {
    pub functions: &'static [LibraryFunction],
    pub ty: Type,
}

/// The result of an instruction that has a tell-tale constant.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub value: Value,
    pub suspects: Suspects,
}

pub fn find(graph: &Graph) -> Vec<Anchor> {
    let mut constants = FxHashMap::default();
    for instruction in graph.instructions() {
        if let Operation::Pure(Op::Constant(bits)) = instruction.operation {
            let value = instruction.results[0];
            constants.extend(suspects(graph.values[value], bits).map(|it| (value, it)));
        }
    }
    let users = graph.instructions().take_while(|_| !constants.is_empty());
    let anchors = users.filter(|it| matches!(it.operation, Operation::Pure(_))).filter_map(|instruction| {
        let suspects = *instruction.operands.iter().find_map(|it| constants.get(it))?;
        Some(Anchor { value: instruction.results[0], suspects })
    });
    anchors.collect()
}

fn suspects(ty: Type, bits: u64) -> Option<Suspects> {
    if let Some(&(_, _, suspects)) = OTHERS.iter().find(|&&(own, constant, _)| (own, constant) == (ty, bits)) {
        return Some(suspects);
    }
    let table = match ty {
        Type::F32 => SINGLE,
        Type::F64 => DOUBLE,
        _ => return None,
    };
    let &(_, functions) = table.iter().find(|&&(constant, _)| constant == bits & ty.mask() >> 1)?;
    Some(Suspects { functions, ty })
}
