//! Removes the zeros, ones and constant predicates that fill an instruction's unused operands.
//!
//! `IADD3 R0, -R1, R2, RZ` becomes `r2 - r1`, and `IMAD.MOV R0, RZ, RZ, R1` becomes `r1`. Most rules are
//! [`reloom_rules`]'s. Those here need more than a pattern: a polynomial, a predicate that holds, or a kind of this DAG's own.

use reloom_ir::{Op, Relation, Sign, Type, eval};

use crate::{Dag, Id, Kind, Node, Stage};

/// How many operations on a register of predicates are looked through.
const MAX_PREDICATE_STEPS: usize = 256;

pub fn simplify(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    let Kind::Op(op) = node.kind else {
        return (node.kind == Kind::Diverged && dag.is(a, u64::MAX)).then_some(Dag::FALSE);
    };
    if let Some(bits) = fold(dag, op, node) {
        return Some(dag.constant(node.ty, bits));
    }
    let special = match op {
        Op::Sub if node.ty == Type::I32 && dag.constant_of(a).or(dag.constant_of(b)).is_none() => {
            dag.distance(b, a).map(|it| dag.word(it as u32))
        }
        Op::And | Op::Or if node.ty == Type::Bool && a != b && dag.constant_of(b).is_none() => {
            short_circuit(dag, op, a, b)
        }
        Op::Select if dag.constant_of(a).is_none() && dag.as_op::<1>(a, Op::Not).is_none() => select(dag, a, b, c),
        Op::Compare(relation, sign) => compare(dag, relation, sign, a, b),
        Op::Truncate if let kind @ Kind::Bank(..) = dag[a].kind => Some(dag.make(kind, node.ty, &[])),
        Op::FNeg => dag.as_op(a, Op::FNeg).filter(|_| dag[a].ty == node.ty).map(|[value]| value),
        Op::Flush => (dag[a].kind == node.kind && dag[a].ty == node.ty).then_some(a),
        Op::FAdd(mode) => float_sum(dag, node, Op::FSub(mode), mode),
        _ => None,
    };
    special.or_else(|| reloom_rules::simplify(dag, op, node.ty.as_integer(), node.operands()))
}

/// Float arithmetic on constants stays, since idioms are recognised by it.
fn fold(dag: &Dag, op: Op, node: Node) -> Option<u64> {
    let mut bits = [0; 3];
    for (slot, &operand) in bits.iter_mut().zip(node.operands()) {
        *slot = dag.constant_of(operand)?;
    }
    let is_exact = !(node.ty.is_float() || node.from.is_float()) || matches!(op, Op::FNeg | Op::FAbs | Op::Flush);
    if is_exact { eval::eval(op, node.ty, node.from, bits) } else { None }
}

/// A comparison that only matters if a predicate holds need not see what a register held where it does not.
fn short_circuit(dag: &mut Dag, op: Op, test: Id, other: Id) -> Option<Id> {
    let node = dag[test];
    let (Kind::Op(Op::Compare(..) | Op::FCompare(_)), &[a, b]) = (node.kind, node.operands()) else { return None };
    let matters = if op == Op::And { other } else { dag.not(other) };
    let operands = [a, b].map(|operand| dag.under(matters, operand));
    (operands != [a, b]).then(|| {
        let test = dag.make_from(node.kind, node.ty, node.from, &operands);
        dag.apply(op, &[other, test])
    })
}

fn select(dag: &mut Dag, condition: Id, then: Id, otherwise: Id) -> Option<Id> {
    let is_undefined = |id: Id| dag[id].kind == Kind::Op(Op::Undefined);
    if is_undefined(otherwise) || is_undefined(then) {
        return Some(if is_undefined(then) { otherwise } else { then });
    }
    let opposite = dag.not(condition);
    let arms @ (first, second) = (dag.under(condition, then), dag.under(opposite, otherwise));
    if arms != (then, otherwise) {
        return Some(dag.select(condition, first, second));
    }
    let Kind::PicksFirst(op) = dag[condition].kind else { return None };
    (dag[condition].operands() == [then, otherwise]).then(|| dag.op(op, Type::F64, &[then, otherwise]))
}

/// A test of a predicate that was kept in a register is that predicate. Until carries have been followed, it may be the
/// lower half of a wider comparison.
fn compare(dag: &mut Dag, relation: Relation, sign: Sign, a: Id, b: Id) -> Option<Id> {
    if dag.stage() < Stage::Narrowing {
        return None;
    }
    if a == b {
        return Some(if relation.holds(0, 0) { Dag::TRUE } else { Dag::FALSE });
    }
    if let Some((word, mask)) = dag.as_with(a, Op::And).filter(|(_, mask)| mask.is_power_of_two() && dag.is(b, 0))
        && matches!(relation, Relation::Eq | Relation::Ne)
        && let Some(is_set) = stored_predicate(dag, word, mask)
    {
        return Some(if relation == Relation::Ne { is_set } else { dag.not(is_set) });
    }
    let ty = dag.width(a);
    let (condition, arms) = match dag.as_op(a, Op::Extend(Sign::Unsigned)) {
        Some([condition]) if dag[condition].ty == Type::Bool => (condition, [1, 0]),
        _ => dag.as_op(a, Op::Select).and_then(|[it, x, y]| Some((it, [dag.constant_of(x)?, dag.constant_of(y)?])))?,
    };
    let other = ty.number(dag.constant_of(b)?, sign);
    let [then, otherwise] =
        arms.map(|arm| dag.constant(Type::Bool, relation.holds(ty.number(arm, sign), other).into()));
    Some(dag.select(condition, then, otherwise))
}

/// The condition under which one bit is set, in a register that is filled with predicates a bit at a time.
fn stored_predicate(dag: &mut Dag, mut word: Id, mut bit: u64) -> Option<Id> {
    let mut is_set = Dag::FALSE;
    for _ in 0..MAX_PREDICATE_STEPS {
        let [a, b, c, ..] = dag[word].slots;
        let is_without = |dag: &Dag, id: Id| dag.possible_bits(id) & bit == 0;
        word = match (dag[word].kind, dag.constant_of(b)) {
            _ if is_without(dag, word) => return Some(is_set),
            (Kind::Op(Op::Constant(_)), _) => return Some(Dag::TRUE),
            (Kind::Op(Op::And), Some(_)) | (Kind::Op(Op::Truncate | Op::Extend(Sign::Unsigned)), _) => a,
            (Kind::Op(Op::Or), _) if is_without(dag, a) => b,
            (Kind::Op(Op::Or), _) if is_without(dag, b) => a,
            (Kind::Op(Op::Shr(Sign::Unsigned)), Some(count @ ..32)) => {
                bit <<= count;
                a
            }
            (Kind::Op(Op::Select), _) => {
                let adds = |more: Id, less: Id| match dag.constant_of(more).zip(dag.constant_of(less)) {
                    Some((more, less)) => (more & less == less).then_some(more ^ less),
                    None => dag.as_with(more, Op::Or).and_then(|(rest, bits)| (rest == less).then_some(bits)),
                };
                let (bits, rest) = adds(b, c).map(|it| (it, c)).or(adds(c, b).map(|it| (it, b)))?;
                if bits & bit != 0 {
                    let condition = if rest == c { a } else { dag.not(a) };
                    is_set = dag.apply(Op::Or, &[condition, is_set]);
                }
                rest
            }
            _ => return None,
        };
    }
    None
}

/// There is no instruction to subtract, negate or take a magnitude: each is an addition with signs on its operands.
fn float_sum(dag: &mut Dag, node: Node, subtract: Op, mode: reloom_ir::FloatMode) -> Option<Id> {
    let [a, b, ..] = node.slots;
    for (value, other) in [(a, b), (b, a)] {
        if dag.is(other, 1 << (node.ty.bits() - 1)) && mode.rounding == reloom_ir::Rounding::Nearest {
            return Some(if mode.flush { dag.op(Op::Flush, node.ty, &[value]) } else { value });
        }
    }
    let negation_of = |id| dag.as_op(id, Op::FNeg).filter(|_| dag[id].ty == node.ty).map(|[value]| value);
    let operands = negation_of(b).map(|b| [a, b]).or(negation_of(a).map(|a| [b, a]))?;
    Some(dag.op(subtract, node.ty, &operands))
}
