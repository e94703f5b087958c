//! Rotations and population counts of 64-bit values, which machine code does a word at a time.

use reloom_ir::{Op, Sign, Type};
use smallvec::SmallVec;

use super::wide::{CERTAIN, affinity, collect_terms};
use crate::{Dag, Id, Kind, Node};

pub fn join(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, ..] = node.slots;
    match (node.kind, node.ty) {
        (Kind::Op(Op::Pack), Type::I64) => rotation(dag, a, b),
        (Kind::Op(Op::Add), Type::I32) => population(dag, a, b).or_else(|| population(dag, b, a)),
        _ => None,
    }
}

/// Writes a rotation as the two shifts that a compiler's front end has.
pub fn spell_rotation(dag: &mut Dag, node: Node) -> Option<Id> {
    let (Kind::Rotated(count), [_, whole, ..]) = (node.kind, node.slots) else { return None };
    let count = u64::from(count);
    let sides = [dag.with(Op::Shl, whole, count), dag.with(Op::Shr(Sign::Unsigned), whole, 64 - count)];
    Some(dag.apply(Op::Or, &sides))
}

/// The lower and upper word of a funnel shift, and how far left it goes.
fn funnel(dag: &Dag, id: Id) -> Option<([Id; 2], u8)> {
    let ([low, high, count, ..], Kind::Op(op @ (Op::FunnelLeft | Op::FunnelRight))) = (dag[id].slots, dag[id].kind)
    else {
        return None;
    };
    let count = dag.constant_of(count).filter(|it| (1..32).contains(it) && low != high)? as u8;
    Some(([low, high], if op == Op::FunnelLeft { count } else { 32 - count }))
}

/// The pair and count of two funnel shifts that take the same words in either order.
fn crossed_funnels(dag: &Dag, low: Id, high: Id) -> Option<([Id; 2], u8)> {
    let ([a, b], count) = funnel(dag, high)?;
    (funnel(dag, low)? == ([b, a], count)).then_some(([a, b], count))
}

/// The value whose words these are, each in the other's place. A product's are more often two results.
fn swapped(dag: &Dag, low: Id, high: Id) -> Option<Id> {
    let [whole] = dag.as_kind(low, Kind::High)?;
    let is_bits = dag[whole].ty == Type::I64 && !matches!(dag[whole].kind, Kind::Op(Op::Mul | Op::Shl));
    (is_bits && dag.has_low_word(high, &[(1, &[whole])])).then_some(whole)
}

pub(super) fn is_rotation(dag: &Dag, low: Id, high: Id) -> bool {
    crossed_funnels(dag, low, high).is_some() || swapped(dag, low, high).is_some()
}

fn rotation(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    let (whole, count) = match crossed_funnels(dag, low, high) {
        // Swapping the words is a rotation by 32, so either order is exact.
        Some(([a, b], count)) if affinity(dag, b, a, 0) > affinity(dag, a, b, 0) => (dag.pack(b, a), count + 32),
        Some(([a, b], count)) => (dag.pack(a, b), count),
        None => (swapped(dag, low, high)?, 32),
    };
    Some(dag.make(Kind::Rotated(count), Type::I64, &[low, whole]))
}

/// `sum + count`, where the sum already counts the bits of the other word.
fn population(dag: &mut Dag, sum: Id, count: Id) -> Option<Id> {
    let counted = |dag: &Dag, id: Id| dag.as_op(id, Op::PopCount).map(|[it]| it).filter(|&it| dag[it].ty == Type::I32);
    let (word, mut terms) = (counted(dag, count)?, SmallVec::new());
    collect_terms(dag, sum, &mut terms, 0);
    let (at, (low, high)) = terms.iter().enumerate().find_map(|(at, &term)| {
        let other = counted(dag, term)?;
        let mut orders = [(word, other), (other, word)].into_iter();
        Some((at, orders.find(|&(low, high)| affinity(dag, low, high, 0) == CERTAIN)?))
    })?;
    let whole = dag.pack(low, high);
    terms[at] = dag.op(Op::PopCount, Type::I32, &[whole]);
    Some(dag.sum(&terms))
}
