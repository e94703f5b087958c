//! The constants that give each function's body away. They say where to look, and prove nothing.

use reloom_ir::LibraryFunction::{self, *};
use reloom_ir::graph::{Graph, Operation, Value};
use reloom_ir::{Op, Type};
use rustc_hash::FxHashMap;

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

/// A constant's sign does not count.
fn suspects(ty: Type, bits: u64) -> Option<Suspects> {
    let table = match ty {
        Type::F32 => SINGLE,
        Type::F64 => DOUBLE,
        _ => return None,
    };
    let &(_, functions) = table.iter().find(|&&(constant, _)| constant == bits & ty.mask() >> 1)?;
    Some(Suspects { functions, ty })
}
