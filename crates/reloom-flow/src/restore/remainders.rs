//! Folds away the corrections that follow an estimate of a quotient, once the exact quotient has taken its place.

use reloom_ir::{Op, Relation, Sign};

use crate::{Dag, Id};

const UNSIGNED: Sign = Sign::Unsigned;

/// `a - a / b * b`, wherever its minus sign is.
pub fn remainder(dag: &mut Dag, op: Op, left: Id, right: Id) -> Option<Id> {
    let whole = if op == Op::Add {
        dag.fingerprint(left) + dag.fingerprint(right)
    } else {
        dag.fingerprint(left) - dag.fingerprint(right)
    };
    let factors = [left, right].into_iter().filter_map(|term| dag.as_op::<2>(term, Op::Mul)).flatten();
    let operands = factors.map(|factor| dag.as_op(factor, Op::Neg).map_or(factor, |[it]| it)).find_map(|quotient| {
        let [a, b] = dag.as_op(quotient, Op::Div(UNSIGNED))?;
        (whole == dag.fingerprint(a) - dag.fingerprint(quotient) * dag.fingerprint(b)).then_some([a, b])
    })?;
    Some(dag.apply(Op::Rem(UNSIGNED), &operands))
}

pub fn below_divisor(dag: &Dag, relation: Relation, remainder: Id, bound: Id) -> Option<Id> {
    dag.as_op(remainder, Op::Rem(UNSIGNED)).filter(|&[_, divisor]| divisor == bound)?;
    match relation {
        Relation::Lt => Some(Dag::TRUE),
        Relation::Ge => Some(Dag::FALSE),
        _ => None,
    }
}
