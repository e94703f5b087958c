//! Which statements of two arms correspond: the longest common subsequence, weighted by how much they share.

use std::hash::BuildHasher;

use reloom_analysis::{Code, expressions_in};
use reloom_ir::tree::{Kind, Statement, StatementKind};
use rustc_hash::FxBuildHasher;

/// The positions of the pairs, in order. Only statements that pass the test are paired.
pub(super) fn align(
    code: &Code,
    arms: [&[Statement]; 2],
    may_pair: fn(&Code, &Statement, &Statement) -> bool,
) -> Vec<[usize; 2]> {
    let [then, otherwise] = arms;
    let [own, other] = arms.map(|arm| arm.iter().map(|it| tokens(code, it)).collect::<Vec<_>>());
    // The best weight of what follows each pair of positions.
    let mut best = vec![vec![0; otherwise.len() + 1]; then.len() + 1];
    for a in (0..then.len()).rev() {
        for b in (0..otherwise.len()).rev() {
            let paired = may_pair(code, &then[a], &otherwise[b]).then(|| 1 + in_common(&own[a], &other[b]));
            best[a][b] = best[a + 1][b].max(best[a][b + 1]).max(paired.map_or(0, |it| it + best[a + 1][b + 1]));
        }
    }
    let (mut pairs, mut a, mut b) = (Vec::new(), 0, 0);
    while best[a][b] > 0 {
        if best[a][b] == best[a + 1][b] {
            a += 1;
        } else if best[a][b] == best[a][b + 1] {
            b += 1;
        } else {
            pairs.push([a, b]);
            (a, b) = (a + 1, b + 1);
        }
    }
    pairs
}

/// Whether the statements are of one kind, whatever their variables are.
pub(super) fn is_kin(code: &Code, a: &Statement, b: &Statement) -> bool {
    use StatementKind::*;
    match (&a.kind, &b.kind) {
        (Effect { effect, operands, results }, Effect { effect: other, operands: others, results: theirs }) => {
            let are_alike = |(&a, &b)| match effect.access() {
                Some(_) => a != operands[0] || code.pointer_under(a) == code.pointer_under(b),
                // Some operands of other effects must stay constants.
                None => a == b || code.as_bits(a).is_none() && code.as_bits(b).is_none() && effect.is_convergent(),
            };
            (effect, operands.len(), results.len()) == (other, others.len(), theirs.len())
                && operands.iter().zip(others).all(are_alike)
        }
        (Assign(_), Assign(_))
        | (If { .. }, If { .. })
        | (Loop(_), Loop(_))
        | (Break, Break)
        | (Continue, Continue) => true,
        _ => false,
    }
}

/// A hash of each operation in the statement, in order of size. All variables of a type are alike.
fn tokens(code: &Code, statement: &Statement) -> Vec<u64> {
    let nodes = code.reachable(expressions_in(std::slice::from_ref(statement))).into_iter().map(|it| &code[it]);
    let token = |kind: Kind| (!matches!(kind, Kind::Variable(_))).then_some(kind);
    let mut tokens: Vec<u64> = nodes.map(|it| FxBuildHasher.hash_one((token(it.kind), it.ty))).collect();
    tokens.sort_unstable();
    tokens
}

fn in_common(own: &[u64], other: &[u64]) -> usize {
    let mut rest = other.iter().peekable();
    let is_shared = |token: &&u64| {
        while rest.next_if(|it| it < token).is_some() {}
        rest.next_if_eq(token).is_some()
    };
    own.iter().filter(is_shared).count()
}
