//! Restores 32-bit division and remainder from an estimate of the quotient, at most two too small, and its corrections.
//!
//! `r = a - q * b`, and then twice `if (r >= b) q += 1, r -= b`. Short of that, the estimate keeps its own meaning.

use reloom_ir::{Op, Relation, Sign, Type};

use crate::{Dag, Id, Kind, Node};

const UNSIGNED: Sign = Sign::Unsigned;
/// How far into a remainder its estimate is looked for: as deep as in `a - -q * b + c`.
const MAX_DEPTH: u32 = 4;

/// Gives the divisor, if a value is exactly one back end's first estimate of `2^32 / divisor`.
pub type Inverse = fn(&Dag, Id) -> Option<Id>;

/// `remainder >= divisor ? corrected : kept`.
struct Correction {
    remainder: Id,
    divisor: Id,
    corrected: Id,
    kept: Id,
}

impl Correction {
    fn of(dag: &Dag, node: &Node) -> Option<Self> {
        let (Kind::Op(Op::Select), Type::I32, [condition, then, otherwise, ..]) = (node.kind, node.ty, node.slots)
        else {
            return None;
        };
        let [a, b, ..] = dag[condition].slots;
        let Kind::Op(Op::Compare(relation, UNSIGNED)) = dag[condition].kind else { return None };
        let ([remainder, divisor], [corrected, kept]) = match relation {
            Relation::Ge => ([a, b], [then, otherwise]),
            Relation::Le => ([b, a], [then, otherwise]),
            Relation::Lt => ([a, b], [otherwise, then]),
            Relation::Gt => ([b, a], [otherwise, then]),
            _ => return None,
        };
        Some(Self { remainder, divisor, corrected, kept })
    }

    fn lowers_remainder(&self, dag: &Dag) -> bool {
        self.kept == self.remainder && dag.has_low_word(self.corrected, &[(1, &[self.kept]), (-1, &[self.divisor])])
    }

    fn raises_quotient(&self, dag: &Dag) -> bool {
        dag.distance(self.kept, self.corrected) == Some(1)
    }
}

/// A word that this one is a sum or a product of, and that passes a test.
fn find_part<T>(dag: &Dag, id: Id, depth: u32, test: &impl Fn(Id) -> Option<T>) -> Option<T> {
    let is_open =
        depth < MAX_DEPTH && matches!(dag[id].kind, Kind::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Not));
    let mut parts = dag[id].operands().iter().filter(|_| is_open);
    test(id).or_else(|| parts.find_map(|&it| find_part(dag, it, depth + 1, test)))
}

/// Whether this is `z + mulhi(z, -divisor * z)`: one step of Newton's method from the first estimate.
fn is_refined_inverse(dag: &Dag, id: Id, divisor: Id, inverse: Inverse) -> bool {
    let either_way = |id, op| dag.as_op(id, op).into_iter().flat_map(|[a, b]| [(a, b), (b, a)]);
    either_way(id, Op::Add).any(|(first, step)| {
        let is_error = |(factor, error)| factor == first && dag.has_low_word(error, &[(-1, &[divisor, first])]);
        inverse(dag, first) == Some(divisor) && either_way(step, Op::MulHigh(UNSIGNED)).any(is_error)
    })
}

pub fn corrected_twice(dag: &mut Dag, node: Node, inverse: Inverse) -> Option<Id> {
    let second = Correction::of(dag, &node)?;
    let first = Correction::of(dag, &dag[second.remainder]).filter(|it| it.divisor == second.divisor)?;
    let divisor = first.divisor;
    let (estimate, dividend) = find_part(dag, first.remainder, 0, &|estimate| {
        let [x, y] = dag.as_op(estimate, Op::MulHigh(UNSIGNED))?;
        let (a, _) = [(x, y), (y, x)].into_iter().find(|&(_, z)| is_refined_inverse(dag, z, divisor, inverse))?;
        dag.has_low_word(first.remainder, &[(1, &[a]), (-1, &[estimate, divisor])]).then_some((estimate, a))
    })?;
    let is_first = |it: Correction| {
        (it.kept, it.remainder, it.divisor) == (estimate, first.remainder, divisor) && it.raises_quotient(dag)
    };
    let is_quotient = second.raises_quotient(dag) && Correction::of(dag, &dag[second.kept]).is_some_and(is_first);
    let op = if is_quotient { Op::Div(UNSIGNED) } else { Op::Rem(UNSIGNED) };
    (first.lowers_remainder(dag) && (is_quotient || second.lowers_remainder(dag)))
        .then(|| dag.apply(op, &[dividend, divisor]))
}

/// `a - a / b * b`, wherever its minus sign is.
pub fn remainder(dag: &mut Dag, op: Op, left: Id, right: Id) -> Option<Id> {
    let sign = if op == Op::Add { 1 } else { -1 };
    let factors = [left, right].into_iter().filter_map(|term| dag.as_op::<2>(term, Op::Mul)).flatten();
    let operands = factors.map(|factor| dag.as_op(factor, Op::Neg).map_or(factor, |[it]| it)).find_map(|quotient| {
        let [a, b] = dag.as_op(quotient, Op::Div(UNSIGNED))?;
        dag.has_low_word(a, &[(1, &[left]), (sign, &[right]), (1, &[quotient, b])]).then_some([a, b])
    })?;
    Some(dag.apply(Op::Rem(UNSIGNED), &operands))
}
