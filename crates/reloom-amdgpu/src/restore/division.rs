//! Restores 32-bit division and remainder.

use reloom_flow::restore::division::{corrected_twice, remainder};
use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Op, Sign, Type};

use super::pattern::Match;

const UNSIGNED: Sign = Sign::Unsigned;
/// The first estimate of `2^32 / b`.
const INVERSE: &str = "f = float b; r = rcp f; scaled = fmul r 0x4f7ffffe; z = whole scaled";

pub fn restore(dag: &mut Dag, node: Node) -> Option<Id> {
    let (Kind::Op(op), [a, b, ..]) = (node.kind, node.slots) else { return None };
    let mut either_way = [(a, b), (b, a)].into_iter();
    match (op, node.from) {
        (Op::Select, _) => corrected_twice(dag, node, |dag, id| Match::of(dag, INVERSE, &dag[id])?.get("b")),
        (Op::Sub, _) if dag.as_op::<2>(a, Op::Add).is_some_and(|[_, added]| added == b) => Some(dag[a].slots[0]),
        (Op::Add | Op::Sub, Type::I32) => remainder(dag, op, a, b),
        (Op::Max(Sign::Signed), _) => {
            let (value, _) = either_way.find(|&(value, other)| dag.as_op(other, Op::Neg) == Some([value]))?;
            Some(dag.apply(Op::Abs, &[value]))
        }
        (Op::Xor, Type::I32) => {
            either_way.find_map(|(value, signs)| magnitude(dag, value, signs).or_else(|| with_sign(dag, value, signs)))
        }
        _ => None,
    }
}

/// The word whose sign fills this one.
fn sign_of(dag: &Dag, signs: Id) -> Option<Id> {
    dag.as_with(signs, Op::Shr(Sign::Signed)).and_then(|(word, count)| (count == 31).then_some(word))
}

/// `(x + signs) ^ signs`.
fn magnitude(dag: &mut Dag, sum: Id, signs: Id) -> Option<Id> {
    let value = sign_of(dag, signs)?;
    dag.has_low_word(sum, &[(1, &[value]), (1, &[signs])]).then(|| dag.apply(Op::Abs, &[value]))
}

/// Signed division divides the magnitudes, and negates by `(q ^ signs) - signs`.
fn with_sign(dag: &mut Dag, result: Id, signs: Id) -> Option<Id> {
    let Kind::Op(op @ (Op::Div(UNSIGNED) | Op::Rem(UNSIGNED))) = dag[result].kind else { return None };
    let is_positive = |id: Id| dag.possible_bits(id) >> 31 == 0;
    let signed = |id: Id| dag.as_op(id, Op::Abs).map(|[it]| it).or(is_positive(id).then_some(id));
    let (a, b) = (signed(dag[result].slots[0])?, signed(dag[result].slots[1])?);
    let mut tested = match (sign_of(dag, signs), dag.as_op::<2>(signs, Op::Xor)) {
        (Some(value), _) if value != a && value != b => dag.as_op::<2>(value, Op::Xor)?.to_vec(),
        (Some(value), _) => vec![value],
        (None, sides) => sides?.iter().map(|&side| sign_of(dag, side)).collect::<Option<_>>()?,
    };
    let mut expected = if op == Op::Rem(UNSIGNED) { vec![a] } else { vec![a, b] };
    for values in [&mut tested, &mut expected] {
        values.retain(|&it| !is_positive(it));
        values.sort_unstable();
    }
    (tested == expected).then(|| {
        let value =
            dag.apply(if op == Op::Rem(UNSIGNED) { Op::Rem(Sign::Signed) } else { Op::Div(Sign::Signed) }, &[a, b]);
        dag.sum(&[value, signs])
    })
}
