//! Restores approximate functions from the scaling that ptxas puts round `MUFU`, which flushes subnormals.
//!
//! `p = x < -126; y = ex2.ftz(p ? x / 2 : x); p ? y * y : y` becomes `ex2(x)`.

use reloom_ir::Approximation::{self, Divide, DivideFull, Exp2, Log2, Reciprocal, ReciprocalSqrt, Sqrt};
use reloom_ir::{FloatMode, FloatRelation, Op, Relation, Rounding, Type};

use reloom_flow::{Dag, Id, Kind, Node};

const MULTIPLY: Op = Op::FMul(FloatMode::STRICT);
const TURNS_PER_RADIAN: u32 = 0x3e22_f983;
const UPSCALE: f32 = 16_777_216.0;
/// 2^126, above which a reciprocal is subnormal.
const HUGE: f32 = (1u128 << 126) as f32;

pub fn unscale(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    match node.kind {
        Kind::OfTurns(function) => {
            let Kind::Op(Op::FMul(FloatMode { rounding: Rounding::Zero, flush, .. })) = dag[a].kind else {
                return None;
            };
            let (angle, _) = dag
                .as_with(a, Op::FMul(FloatMode { rounding: Rounding::Zero, flush, contract: false }))
                .filter(|&(_, factor)| factor == TURNS_PER_RADIAN.into())?;
            Some(dag.op(Op::Approximate { function, flush }, Type::F32, &[angle]))
        }
        Kind::Op(Op::Select) => unary(dag, a, b, c),
        Kind::Op(MULTIPLY) if node.ty == Type::F32 => quotient(dag, a, b).or_else(|| quotient(dag, b, a)),
        _ => None,
    }
}

fn flushing(dag: &Dag, id: Id) -> Option<(Approximation, Id)> {
    match dag[id].kind {
        Kind::Op(Op::Approximate { function, flush: true }) => Some((function, dag[id].slots[0])),
        _ => None,
    }
}

fn with(dag: &mut Dag, op: Op, value: Id, number: f32) -> Id {
    let operands = [value, dag.word(number.to_bits())];
    dag.op(op, Type::F32, &operands)
}

fn test(dag: &mut Dag, value: Id, relation: Relation, bound: f32) -> Id {
    let op = Op::FCompare(FloatRelation { relation, unordered: relation == Relation::Ge });
    let operands = [value, dag.word(bound.to_bits())];
    dag.convert(op, Type::Bool, Type::F32, &operands)
}

/// Whether `condition` is this test of the value's magnitude, whatever signs the value has been given.
fn tests_magnitude(dag: &mut Dag, condition: Id, mut value: Id, relation: Relation, bound: f32) -> bool {
    loop {
        let magnitude = dag.op(Op::FAbs, Type::F32, &[value]);
        if test(dag, magnitude, relation, bound) == condition {
            return true;
        }
        let Some([inner]) = dag.as_op(value, Op::FNeg).or(dag.as_op(value, Op::FAbs)) else { return false };
        value = inner;
    }
}

/// The condition and `x`, if this is `x`, times `factor` where the condition is `when`.
fn scaled(dag: &mut Dag, id: Id, factor: f32, when: bool) -> Option<(Id, Id)> {
    let [condition, then, otherwise] = dag.as_op(id, Op::Select)?;
    let (changed, plain) = if when { (then, otherwise) } else { (otherwise, then) };
    let product = with(dag, MULTIPLY, plain, factor);
    let folded = dag.constant_of(plain).map(|bits| dag.word((f32::from_bits(bits as u32) * factor).to_bits()));
    (changed == product || Some(changed) == folded).then_some((condition, plain))
}

fn unary(dag: &mut Dag, condition: Id, result: Id, corrected: Id) -> Option<Id> {
    let (function, operand) = flushing(dag, result)?;
    let (_, x) = scaled(dag, operand, if function == Exp2 { 0.5 } else { UPSCALE }, false)
        .filter(|&(same, _)| same == condition)?;
    let expected = match function {
        Exp2 => dag.op(MULTIPLY, Type::F32, &[result, result]),
        Log2 => with(dag, Op::FAdd(FloatMode::STRICT), result, -24.0),
        ReciprocalSqrt => with(dag, MULTIPLY, result, 4096.0),
        Sqrt => with(dag, MULTIPLY, result, 1.0 / 4096.0),
        _ => return None,
    };
    let is_range = match function {
        Exp2 => test(dag, x, Relation::Ge, -126.0) == condition,
        _ => tests_magnitude(dag, condition, x, Relation::Ge, f32::MIN_POSITIVE),
    };
    (is_range && corrected == expected).then(|| dag.op(Op::Approximate { function, flush: false }, Type::F32, &[x]))
}

/// `a * rcp(b)`, with both sides scaled alike.
fn quotient(dag: &mut Dag, reciprocal: Id, numerator: Id) -> Option<Id> {
    let (Reciprocal, denominator) = flushing(dag, reciprocal)? else { return None };
    if let Some([a, b]) = dag.as_op(denominator, MULTIPLY) {
        let x = if a == numerator { b } else { (b == numerator).then_some(a)? };
        return is_scale_for(dag, numerator, x)
            .then(|| dag.op(Op::Approximate { function: Reciprocal, flush: false }, Type::F32, &[x]));
    }
    let (is_normal, b) = scaled(dag, denominator, UPSCALE, false)?;
    let (_, a) = scaled(dag, numerator, UPSCALE, false).filter(|&(same, _)| same == is_normal)?;
    let (function, a, b) = match (scaled(dag, a, 0.25, true), scaled(dag, b, 0.25, true)) {
        (Some((is_huge, a)), Some((same, b)))
            if same == is_huge && tests_magnitude(dag, is_huge, b, Relation::Gt, HUGE) =>
        {
            (DivideFull, a, b)
        }
        _ => (Divide, a, b),
    };
    tests_magnitude(dag, is_normal, b, Relation::Ge, f32::MIN_POSITIVE)
        .then(|| dag.op(Op::Approximate { function, flush: false }, Type::F32, &[a, b]))
}

/// Whether `scale` is the factor that brings `x` into the range where neither it nor its reciprocal is subnormal.
fn is_scale_for(dag: &mut Dag, scale: Id, x: Id) -> bool {
    let Some([is_huge, quarter, rest]) = dag.as_op(scale, Op::Select) else { return false };
    let Some([is_normal, one, large]) = dag.as_op(rest, Op::Select) else { return false };
    [(quarter, 0.25), (one, 1.0), (large, UPSCALE)].iter().all(|&(id, number)| dag.is(id, f32::to_bits(number).into()))
        && tests_magnitude(dag, is_huge, x, Relation::Gt, HUGE)
        && tests_magnitude(dag, is_normal, x, Relation::Ge, f32::MIN_POSITIVE)
}
