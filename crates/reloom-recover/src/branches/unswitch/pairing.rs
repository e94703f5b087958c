//! Gives the variables of one arm the names of those that play their part in the other.
//!
//! The arms exclude each other, so any pairing of variables that only they have is right. A good one makes them equal.

use reloom_analysis::{Code, commutes};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{align, is_kin};
use super::merger::{as_guarded, like_operands};

/// A loop's variables are found from their uses, and what they are computed from only in the next round.
const MOST_ROUNDS: usize = 4;

/// For variables of the second arm, their names in the first. `private` holds those of each that may be paired.
pub(super) fn pair(
    code: &mut Code,
    [then, otherwise]: [&[Statement]; 2],
    private: &[FxHashSet<Variable>; 2],
) -> FxHashMap<Variable, Variable> {
    let mut pairing = Pairing { code, free: private.clone(), names: FxHashMap::default(), seen: FxHashSet::default() };
    for _ in 0..MOST_ROUNDS {
        let known = pairing.names.len();
        if pairing.free.iter().all(|it| !it.is_empty()) {
            pairing.lists(then, otherwise);
        }
        if pairing.names.len() == known {
            break;
        }
    }
    pairing.names
}

struct Pairing<'a, 'm> {
    code: &'a mut Code<'m>,
    free: [FxHashSet<Variable>; 2],
    names: FxHashMap<Variable, Variable>,
    seen: FxHashSet<(Expr, Expr)>,
}

impl Pairing<'_, '_> {
    /// From the end, since uses tell variables apart better than starts do.
    fn lists(&mut self, then: &[Statement], otherwise: &[Statement]) {
        let [then, otherwise] = match [then, otherwise].map(as_guarded) {
            [Some((_, body)), None] => [body, otherwise],
            [None, Some((_, body))] => [then, body],
            _ => [then, otherwise],
        };
        for [own, other] in align(self.code, [then, otherwise], is_kin).into_iter().rev() {
            let (a, b) = (&then[own], &otherwise[other]);
            if let (StatementKind::Assign(pairs), StatementKind::Assign(others)) = (&a.kind, &b.kind) {
                for (target, value) in others {
                    let name = self.names.get(target).unwrap_or(target);
                    if let Some(&(_, own)) = pairs.iter().find(|(it, _)| it == name) {
                        self.expressions(own, *value);
                    }
                }
                continue;
            }
            a.targets().into_iter().zip(b.targets()).for_each(|(own, other)| self.variables(own, other));
            a.expressions().into_iter().zip(b.expressions()).for_each(|(own, other)| self.expressions(own, other));
            a.bodies().into_iter().zip(b.bodies()).for_each(|(own, other)| self.lists(own, other));
        }
    }

    fn variables(&mut self, own: Variable, other: Variable) {
        let code = &mut *self.code;
        let [a, b] = [own, other].map(|it| code.read(it));
        if self.free[0].contains(&own)
            && code.tree.variables[own] == code.tree.variables[other]
            && code.holds_pointer(a) == code.holds_pointer(b)
            && self.free[1].remove(&other)
        {
            self.free[0].remove(&own);
            self.names.insert(other, own);
        }
    }

    fn expressions(&mut self, a: Expr, b: Expr) {
        if [a, b].iter().any(|&it| !self.code.summary(it).has_variable) || !self.seen.insert((a, b)) {
            return;
        } else if let (Some(own), Some(other)) = (self.code.as_variable(a), self.code.as_variable(b)) {
            return self.variables(own, other);
        }
        if let Some((model, [first, mut second])) = like_operands(self.code, a, b) {
            let likeness = |second: &[Expr]| first.iter().zip(second).filter(|&(&a, &b)| self.are_alike(a, b)).count();
            if commutes(self.code[model].kind) && likeness(&[second[1], second[0]]) > likeness(&second[..2]) {
                second.swap(0, 1);
            }
            return first.into_iter().zip(second).for_each(|(a, b)| self.expressions(a, b));
        }
        // One arm does something more with the same value.
        let inner = |whole: Expr, other: Expr| {
            let is_same =
                |it: &Expr| !self.code[other].operands.is_empty() && self.code[*it].kind == self.code[other].kind;
            self.code[whole].operands.iter().copied().find(is_same)
        };
        if let Some((a, b)) = inner(a, b).map(|it| (it, b)).or_else(|| inner(b, a).map(|it| (a, it))) {
            self.expressions(a, b);
        }
    }

    fn are_alike(&self, a: Expr, b: Expr) -> bool {
        match (self.code[a].kind, self.code[b].kind) {
            (Kind::Variable(own), Kind::Variable(other)) => match self.names.get(&other) {
                Some(&name) => name == own,
                None => own == other || self.free[0].contains(&own) && self.free[1].contains(&other),
            },
            (own, other) => own == other,
        }
    }
}
