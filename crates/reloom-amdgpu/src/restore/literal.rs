//! Spells what only AMD's hardware has with the graph's operations, once it is clear that no idiom wants it.

use reloom_flow::{Dag, Id, Node};
use reloom_ir::{FloatMode, Op, Relation, Rounding, Sign, Type, eval};

use super::floats::significand_bits;
use crate::values::{Build, Own};

const MULTIPLY: Op = Op::FMul(FloatMode::STRICT);
const UNSIGNED: Sign = Sign::Unsigned;

pub fn spell(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, ..] = node.slots;
    match node.kind {
        kind if kind == Own::LaneBit.kind() => {
            let lane = dag.lane();
            Some(dag.bit(a, lane))
        }
        kind if kind == Own::Class.kind() => Some(class(dag, node.from, a, b)),
        kind if kind == Own::Ldexp.kind() => Some(scaled(dag, node.ty, a, b)),
        _ => None,
    }
}

/// From its lowest bit, the mask has signalling and quiet NaNs, and then infinities, normals, subnormals and zeros:
/// first the negative ones, and then the positive ones backwards.
fn class(dag: &mut Dag, ty: Type, value: Id, mask: Id) -> Id {
    let (sign, least_normal) = (1u64 << (ty.bits() - 1), 1u64 << significand_bits(ty));
    let infinity = sign - least_normal;
    let (magnitude, infinite) = (dag.op(Op::FAbs, ty, &[value]), dag.constant(ty, infinity));
    match dag.constant_of(mask).map(|mask| mask & 0x3ff) {
        Some(0x003) => return dag.is_nan(ty, value),
        Some(0x204) => return dag.test(ty, Relation::Eq, magnitude, infinite),
        Some(0x200) => return dag.test(ty, Relation::Eq, value, infinite),
        Some(0x1f8) => return dag.test(ty, Relation::Lt, magnitude, infinite),
        Some(0x207) => {
            let is_finite = dag.test(ty, Relation::Lt, magnitude, infinite);
            return dag.not(is_finite);
        }
        _ => {}
    }
    let (bits, is_negative) =
        (dag.with(Op::And, value, sign - 1), dag.compare_with(Relation::Lt, Sign::Signed, value, 0));
    let ranges =
        [(1, 5, 6), (least_normal, 4, 7), (infinity, 3, 8), (infinity + 1, 2, 9), (infinity + least_normal / 2, 0, 0)];
    let quiet = dag.word(1);
    let quiet = dag.bit(mask, quiet);
    ranges.into_iter().rev().fold(quiet, |rest, (end, negative, positive)| {
        let [negative, positive] = [negative, positive].map(|index| {
            let index = dag.word(index);
            dag.bit(mask, index)
        });
        let (is_here, is_wanted) =
            (dag.compare_with(Relation::Lt, UNSIGNED, bits, end), dag.select(is_negative, negative, positive));
        dag.select(is_here, is_wanted, rest)
    })
}

/// The factor, if the exponent is one of a few constants that a float can hold the power of.
fn known_factor(dag: &mut Dag, ty: Type, exponent: Id, depth: u32) -> Option<Id> {
    if let Some([condition, then, otherwise]) = dag.as_op(exponent, Op::Select).filter(|_| depth > 0) {
        let (then, otherwise) = (known_factor(dag, ty, then, depth - 1)?, known_factor(dag, ty, otherwise, depth - 1)?);
        return Some(dag.select(condition, then, otherwise));
    }
    let exponent = Type::I32.signed(dag.constant_of(exponent)?);
    let power = (exponent.abs() <= 1022).then(|| f64::from_bits(((exponent + 1023) as u64) << 52))?;
    (eval::to_f64(ty, eval::from_f64(ty, power)) == power).then(|| dag.number(ty, power))
}

fn power_of_two(dag: &mut Dag, exponent: Id) -> Id {
    let biased = dag.with(Op::Add, exponent, 1023);
    let wide = dag.resize(biased, Type::I64, UNSIGNED);
    dag.with(Op::Shl, wide, 52)
}

/// `ldexp`, which rounds only once.
fn scaled(dag: &mut Dag, ty: Type, value: Id, exponent: Id) -> Id {
    if let Some(factor) = known_factor(dag, ty, exponent, 2) {
        return dag.op(MULTIPLY, ty, &[value, factor]);
    }
    if ty != Type::F64 {
        let convert = Op::FloatToFloat(Rounding::Nearest);
        let (wide, exponent) = (dag.convert(convert, Type::F64, ty, &[value]), dag.bounded(exponent, -300, 300));
        let factor = power_of_two(dag, exponent);
        let product = dag.op(MULTIPLY, Type::F64, &[wide, factor]);
        return dag.convert(convert, ty, Type::F64, &[product]);
    }
    // The largest step comes last. If an earlier one has had to round, the result is zero either way.
    let last = dag.bounded(exponent, -1022, 1023);
    let rest = dag.apply(Op::Sub, &[exponent, last]);
    let middle = dag.bounded(rest, -1022, 1023);
    let rest = dag.apply(Op::Sub, &[rest, middle]);
    let first = dag.bounded(rest, -1022, 1023);
    [first, middle, last].into_iter().fold(value, |product, step| {
        let factor = power_of_two(dag, step);
        dag.op(MULTIPLY, ty, &[product, factor])
    })
}
