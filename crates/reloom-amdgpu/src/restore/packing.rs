//! Takes values back out of registers that hold several: two halves, or a thread's three indices.
//!
//! `(x | y << 10) >> 10` becomes `y`. A 16-bit result loses the stale half that its register kept. Logic on a
//! float's sign bit becomes a negation or a magnitude.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Op, Sign, Type};

use crate::values::Build;

const UNSIGNED: Sign = Sign::Unsigned;

pub fn simplify(dag: &mut Dag, node: Node) -> Option<Id> {
    let (Kind::Op(op), [a, b, ..]) = (node.kind, node.slots) else { return None };
    match (op, node.ty, dag.constant_of(b)) {
        (Op::Xor | Op::And, _, Some(bits))
            if dag[a].ty.is_float() && bits == (dag[a].ty.mask() >> 1) + u64::from(op == Op::Xor) =>
        {
            Some(dag.op(if op == Op::Xor { Op::FNeg } else { Op::FAbs }, dag[a].ty, &[a]))
        }
        (Op::And | Op::Shl | Op::Shr(_), Type::I32, Some(bits)) => {
            of_halves(dag, op, a, bits).or_else(|| of_fields(dag, op, a, bits)).or_else(|| of_choice(dag, op, a, bits))
        }
        (Op::Truncate, Type::I16, _) if node.from == Type::I32 => lower_half(dag, a),
        (Op::Extend(UNSIGNED), _, _) => {
            let [whole] = dag.as_op(a, Op::Truncate)?;
            (dag.possible_bits(whole) <= node.from.mask()).then(|| dag.resize(whole, node.ty, UNSIGNED))
        }
        (Op::Min(UNSIGNED), Type::I32, Some(32)) => {
            // A search for a bit gives all ones if there is none, where the graph's gives 32.
            let [is_zero, none, count] = dag.as_op(a, Op::Select)?;
            let [searched] = dag.as_op(count, Op::LeadingZeros).filter(|_| dag.is(none, u64::MAX))?;
            let value = dag.as_op(searched, Op::BitReverse).map_or(searched, |[it]| it);
            (dag.width(value) == Type::I32 && dag.is_zero(value) == is_zero).then_some(count)
        }
        _ => None,
    }
}

fn of_halves(dag: &mut Dag, op: Op, word: Id, bits: u64) -> Option<Id> {
    let [low, high] = dag.as_op(word, Op::Pack)?;
    let (half, sign, rest) = match op {
        Op::And if bits <= 0xffff => (low, UNSIGNED, bits),
        Op::Shl if bits >= 16 => (low, UNSIGNED, bits),
        Op::Shr(sign) if bits >= 16 => (high, sign, bits - 16),
        _ => return None,
    };
    let extended = dag.resize(half, Type::I32, sign);
    Some(dag.with(op, extended, rest))
}

fn of_fields(dag: &mut Dag, op: Op, word: Id, bits: u64) -> Option<Id> {
    if op == Op::And {
        // A field of the lower half.
        let (whole, count) = dag.as_with(word, Op::Shr(UNSIGNED)).or(dag.as_with(word, Op::Shr(Sign::Signed)))?;
        let [low, _] = dag.as_op(whole, Op::Pack).filter(|_| count < 16 && bits << count <= 0xffff)?;
        let extended = dag.resize(low, Type::I32, UNSIGNED);
        let lowered = dag.with(Op::Shr(UNSIGNED), extended, count);
        return Some(dag.with(op, lowered, bits));
    }
    if op != Op::Shr(UNSIGNED) || bits >= 32 {
        return None;
    }
    if let Some([lower, upper]) = dag.as_op(word, Op::Or) {
        return (dag.possible_bits(lower) >> bits == 0).then(|| dag.with(op, upper, bits));
    }
    let (value, count) = dag.as_with(word, Op::Shl).filter(|&(_, count)| count <= bits)?;
    (dag.possible_bits(value) << count >> 32 == 0).then(|| dag.with(op, value, bits - count))
}

/// A choice of two constants is often made as `0` or `1` and then shifted.
fn of_choice(dag: &mut Dag, op: Op, word: Id, bits: u64) -> Option<Id> {
    let [condition, then, otherwise] = dag.as_op(word, Op::Select)?;
    dag.constant_of(then).and(dag.constant_of(otherwise))?;
    let [then, otherwise] = [then, otherwise].map(|it| dag.with(op, it, bits));
    Some(dag.select(condition, then, otherwise))
}

fn lower_half(dag: &mut Dag, word: Id) -> Option<Id> {
    let [a, b, c, ..] = dag[word].slots;
    let is_packed = |id: Id| dag[id].kind == Kind::Op(Op::Pack);
    match dag[word].kind {
        Kind::Op(Op::Shr(_)) if dag.is(b, 16) => Some(dag.high(a)),
        Kind::Op(Op::And) if dag.is(b, 0xffff) => Some(dag.low(a)),
        Kind::Op(op @ (Op::And | Op::Or | Op::Xor)) if is_packed(a) || is_packed(b) => {
            let halves = [a, b].map(|it| dag.low(it));
            Some(dag.apply(op, &halves))
        }
        Kind::Op(Op::Select) if is_packed(b) || is_packed(c) => {
            let [then, otherwise] = [b, c].map(|it| dag.low(it));
            Some(dag.select(a, then, otherwise))
        }
        _ => None,
    }
}
