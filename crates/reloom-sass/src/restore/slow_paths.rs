//! Restores division, reciprocal and square root of floats and doubles.
//!
//! ptxas refines a `MUFU` estimate with a few fused multiply-adds, and calls a slow path if a check says that the
//! operands are out of range. Where both the refinement and its check are found, the refinement becomes the operation
//! and the check always passes. Otherwise both paths stay, and mean what they say.

use reloom_ir::graph::Block;
use reloom_ir::{Approximation, FloatMode, FloatRelation, Op, Relation, Sign, Type};

use reloom_flow::{Dag, Flow, Id, Kind, Substitution};

const FMA: Op = Op::Fma(FloatMode::STRICT);
const FLUSHING: FloatMode = FloatMode { flush: true, ..FloatMode::STRICT };

/// What a refinement computes, and the outcomes of its checks that lead past the slow path.
struct Restored {
    op: Op,
    operands: Vec<Id>,
    /// Any one of them is the check; ptxas spells some in more than one way.
    checks: Vec<(Id, Id)>,
}

/// The conditions that lead to these calls.
fn checks_before(flow: &Flow, calls: &[Block]) -> Vec<Id> {
    let predecessors = flow.dominators().predecessors;
    let blocks = calls.iter().flat_map(|&call| match flow.blocks[call].exit.selector {
        Some(_) => vec![call],
        None => predecessors[call].clone(),
    });
    let conditions = blocks.filter_map(|block| flow.blocks[block].exit.selector);
    conditions.map(|condition| flow.dag.as_op(condition, Op::Not).map_or(condition, |[it]| it)).collect()
}

/// Only the slow path shows whether an operation flushes subnormals; `flushing_calls` are the blocks that call one.
pub fn remove(flow: &mut Flow, flushing_calls: &[Block]) {
    let (live, mut substitution) = (flow.live(), Substitution::default());
    let flushing_checks = checks_before(flow, flushing_calls);
    for &id in &live {
        let dag = &mut flow.dag;
        let Some([a, b, c]) = dag.as_op(id, FMA) else { continue };
        dag.line = dag.line_of(id);
        let found = [(a, b), (b, a)].into_iter().find_map(|(a, b)| match dag[id].ty {
            Type::F32 => {
                division(dag, id, [a, b, c]).or_else(|| reciprocal(dag, [a, b, c])).or_else(|| root(dag, [a, b, c]))
            }
            Type::F64 => division(dag, id, [a, b, c])
                .or_else(|| double_reciprocal(dag, [a, b, c]))
                .or_else(|| double_root(dag, [a, b, c]))
                .or_else(|| double_reciprocal_root(dag, [a, b, c])),
            _ => None,
        });
        let Some(Restored { op, operands, checks }) = found else { continue };
        if let Some((check, outcome)) = checks.into_iter().find(|check| live.binary_search(&check.0).is_ok()) {
            let op = match (op, dag[id].ty == Type::F32 && flushing_checks.contains(&check)) {
                (Op::FDiv(_), true) => Op::FDiv(FLUSHING),
                (Op::FSqrt(_), true) => Op::FSqrt(FLUSHING),
                _ => op,
            };
            substitution.insert(id, dag.op(op, dag[id].ty, &operands));
            substitution.insert(check, outcome);
        }
    }
    flow.substitute(substitution);
}

/// The other factor and the addend, if this is a fused multiply-add of `factor`.
fn fma_of(dag: &Dag, id: Id, factor: Id) -> Option<(Id, Id)> {
    let [a, b, c] = dag.as_op(id, FMA)?;
    if a == factor { Some((b, c)) } else { (b == factor).then_some((a, c)) }
}

/// The other factor, if this is a product of `factor`, perhaps with both negated or a zero added.
fn product_of(dag: &mut Dag, id: Id, factor: Id) -> Option<Id> {
    let (ty, [a, b, c, ..]) = (dag[id].ty, dag[id].slots);
    if !(matches!(dag[id].kind, Kind::Op(Op::FMul(_))) || (dag[id].kind == Kind::Op(FMA) && dag.is(c, 0))) {
        return None;
    }
    let other = |known: Id| if a == known { Some(b) } else { (b == known).then_some(a) };
    other(factor).or_else(|| other(dag.op(Op::FNeg, ty, &[factor])).map(|it| dag.op(Op::FNeg, ty, &[it])))
}

/// `(b, a)`, if this is `a - b * factor`, with the minus sign on either.
fn residual_of(dag: &mut Dag, id: Id, factor: Id) -> Option<(Id, Id)> {
    let ty = dag[id].ty;
    dag.as_op::<3>(id, FMA)?;
    let negated = dag.op(Op::FNeg, ty, &[factor]);
    fma_of(dag, id, negated).or_else(|| fma_of(dag, id, factor).map(|(other, a)| (dag.op(Op::FNeg, ty, &[other]), a)))
}

fn one(dag: &mut Dag, ty: Type) -> Id {
    dag.constant(ty, if ty == Type::F64 { 1f64.to_bits() } else { 1f32.to_bits().into() })
}

fn magnitude_test(dag: &mut Dag, word: Id, relation: Relation, bound: u32) -> Id {
    let operands = [dag.op(Op::FAbs, Type::F32, &[word]), dag.word(bound)];
    dag.convert(
        Op::FCompare(FloatRelation { relation, unordered: relation == Relation::Ge }),
        Type::Bool,
        Type::F32,
        &operands,
    )
}

/// The spellings of `value > bound`, each with its outcome where that is `exceeds`.
fn range_checks(dag: &mut Dag, value: Id, bound: u64, exceeds: bool) -> Vec<(Id, Id)> {
    let spellings = [
        (Relation::Gt, bound, true),
        (Relation::Ge, bound + 1, true),
        (Relation::Le, bound, false),
        (Relation::Lt, bound + 1, false),
    ];
    let check = |(relation, bound, is_above)| {
        (
            dag.compare_with(relation, Sign::Unsigned, value, bound),
            if is_above == exceeds { Dag::TRUE } else { Dag::FALSE },
        )
    };
    spellings.map(check).into()
}

/// `q + r * (a - b * q)`, where `q` is `a * r`.
fn division(dag: &mut Dag, id: Id, [inverse, residual, quotient]: [Id; 3]) -> Option<Restored> {
    let (b, a) = residual_of(dag, residual, quotient)?;
    let ty = dag[id].ty;
    let is_estimate = product_of(dag, quotient, inverse) == Some(a) || (quotient == inverse && a == one(dag, ty));
    if !is_estimate {
        return None;
    }
    let checks = if ty == Type::F32 {
        let [minus_a, minus_b] = [a, b].map(|it| dag.op(Op::FNeg, ty, &[it]));
        let signs = [[a, b], [minus_a, b], [a, minus_b], [minus_a, minus_b]];
        signs.map(|operands| (dag.make(Kind::DividesSlowly, Type::Bool, &operands), Dag::FALSE)).into()
    } else {
        double_division_checks(dag, id, a, b)
    };
    Some(Restored { op: Op::FDiv(FloatMode::STRICT), operands: vec![a, b], checks })
}

/// The upper words are tested as floats: the dividend is not tiny, the divisor is finite, and the quotient is normal.
fn double_division_checks(dag: &mut Dag, quotient: Id, a: Id, b: Id) -> Vec<(Id, Id)> {
    let upper = |dag: &mut Dag, value: Id| {
        let plain = dag.as_op(value, Op::FNeg).or(dag.as_op(value, Op::FAbs)).map_or(value, |[it]| it);
        [dag.high(value), dag.high(plain)]
    };
    let (upper_quotient, mut checks) = (dag.high(quotient), Vec::new());
    for (upper_a, upper_b) in upper(dag, a).into_iter().flat_map(|a| [(a, 0), (a, 1)]).collect::<Vec<_>>() {
        let upper_b = upper(dag, b)[upper_b];
        let is_large = magnitude_test(dag, upper_a, Relation::Ge, 0x0360_0000);
        for operands in [[Dag::ZERO, upper_b, upper_quotient], [upper_b, Dag::ZERO, upper_quotient]] {
            let tainted = dag.op(FMA, Type::F32, &operands);
            let is_normal = magnitude_test(dag, tainted, Relation::Gt, 0x0010_0000);
            checks.extend([[is_normal, is_large], [is_large, is_normal]].map(|both| dag.apply(Op::And, &both)));
            checks.extend(dag.constant_of(a).map(|_| is_normal));
        }
        if dag.constant_of(b).is_some() {
            let is_normal = magnitude_test(dag, upper_quotient, Relation::Gt, 0x0010_0000);
            checks.extend([[is_normal, is_large], [is_large, is_normal]].map(|both| dag.apply(Op::And, &both)));
        }
    }
    checks.into_iter().map(|check| (check, Dag::TRUE)).collect()
}

fn estimate_of(dag: &Dag, id: Id, function: Approximation) -> Option<Id> {
    dag.as_op(id, Op::Approximate { function, flush: true }).map(|[operand]| operand)
}

/// `r + r * -(x * r - 1)`
fn reciprocal(dag: &mut Dag, [inverse, error, same]: [Id; 3]) -> Option<Restored> {
    let x = estimate_of(dag, inverse, Approximation::Reciprocal).filter(|_| inverse == same)?;
    let [error] = dag.as_op(error, Op::Flush)?;
    let [error] = dag.as_op(error, Op::FNeg)?;
    fma_of(dag, error, inverse).filter(|&(factor, addend)| factor == x && dag.is(addend, (-1f32).to_bits().into()))?;
    let moved = dag.with(Op::Add, x, 0x0180_0000);
    let exponent = dag.with(Op::And, moved, 0x7f80_0000);
    Some(Restored {
        op: Op::FDiv(FloatMode::STRICT),
        operands: vec![one(dag, Type::F32), x],
        checks: range_checks(dag, exponent, 0x01ff_ffff, true),
    })
}

/// `s + (x - s * s) * (r / 2)`, where `s` is `x * r`.
fn root(dag: &mut Dag, [residual, half, estimate]: [Id; 3]) -> Option<Restored> {
    let (inverse, _) = dag.as_with(half, Op::FMul(FLUSHING)).filter(|it| it.1 == 0.5f32.to_bits().into())?;
    let x = estimate_of(dag, inverse, Approximation::ReciprocalSqrt)?;
    (product_of(dag, estimate, inverse) == Some(x) && residual_of(dag, residual, estimate) == Some((estimate, x))).then(
        || {
            let moved = dag.with(Op::Add, x, 0x0d00_0000u64.wrapping_neg());
            Restored {
                op: Op::FSqrt(FloatMode::STRICT),
                operands: vec![x],
                checks: range_checks(dag, moved, 0x727f_ffff, false),
            }
        },
    )
}

/// The lower word of a first estimate of this function of `x`, which ptxas also uses for its check.
fn seed_of(dag: &mut Dag, estimate: Id, function: Approximation, x: Id) -> Option<Id> {
    let ([low, high], upper) = (dag.as_op(estimate, Op::Pack)?, dag.high(x));
    (dag.as_kind(high, Kind::OfUpperWord(function)) == Some([upper])).then_some(low)
}

/// `r + r * (1 - x * r)`, where `r` has been refined once.
fn double_reciprocal(dag: &mut Dag, [inverse, error, same]: [Id; 3]) -> Option<Restored> {
    let unit = one(dag, Type::F64);
    let (x, _) = residual_of(dag, error, inverse).filter(|it| it.1 == unit && inverse == same)?;
    let [_, _, estimate] = dag.as_op(inverse, FMA)?;
    let seed = seed_of(dag, estimate, Approximation::Reciprocal, x)?;
    let check = magnitude_test(dag, seed, Relation::Ge, 0x0040_0402);
    Some(Restored { op: Op::FDiv(FloatMode::STRICT), operands: vec![unit, x], checks: vec![(check, Dag::TRUE)] })
}

/// `s + (x - s * s) * (r / 2)`, where `s` is `x * r`.
fn double_root(dag: &mut Dag, [residual, _, estimate]: [Id; 3]) -> Option<Restored> {
    let (_, x) = residual_of(dag, residual, estimate).filter(|it| it.0 == estimate)?;
    let inverse = product_of(dag, estimate, x)?;
    let [_, _, first] = dag.as_op(inverse, FMA)?;
    let seed = seed_of(dag, first, Approximation::ReciprocalSqrt, x)?;
    Some(Restored {
        op: Op::FSqrt(FloatMode::STRICT),
        operands: vec![x],
        checks: range_checks(dag, seed, 0x7c9f_ffff, false),
    })
}

/// `r + (e * 3/8 + 1/2) * (r * e)`, where `e` is `1 - x * r * r`.
fn double_reciprocal_root(dag: &mut Dag, [series, step, estimate]: [Id; 3]) -> Option<Restored> {
    estimate_of(dag, estimate, Approximation::ReciprocalSqrt)?;
    let error = product_of(dag, step, estimate)?;
    fma_of(dag, series, error).filter(|it| dag.is(it.0, 0.375f64.to_bits()) && dag.is(it.1, 0.5f64.to_bits()))?;
    let square = dag.op(Op::FMul(FloatMode::STRICT), Type::F64, &[estimate, estimate]);
    let (x, _) = residual_of(dag, error, square)?;
    let upper = dag.high(x);
    let moved = dag.with(Op::Add, upper, 0x0010_0000u64.wrapping_neg());
    let op = Op::Approximate { function: Approximation::ReciprocalSqrt, flush: false };
    Some(Restored { op, operands: vec![x], checks: range_checks(dag, moved, 0x7fdf_ffff, false) })
}
