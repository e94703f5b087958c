//! Gives the second function the first's term for a choice that it makes under other conditions, such as what a loop
//! leaves behind. All that is computed from the two is then one term again, and needs no comparing.

use super::state::{Product, Site};
use crate::subject::FIRST;
use crate::term::{Atom, Function, Node, Prop, Term};

/// A choice among more values than this is not looked up.
const MOST_ARMS: usize = 400;
/// A sum of fewer atoms is likelier an index, whose many neighbours have the same ones.
const SHORTEST_SUM: usize = 4;
const MOST_CANDIDATES: usize = 2;
/// Of a long sum only the newest parts are looked at, since the others have been before.
const MOST_PARTS: usize = 6;

impl Product<'_> {
    /// The atoms that the choices in a term are among, and its others, in order.
    fn arms(&self, term: Term) -> Option<Vec<Atom>> {
        let terms = &self.solver.terms;
        let (mut pending, mut arms): (Vec<Atom>, _) = (terms[term].atoms().collect(), Vec::new());
        for _ in 0..MOST_ARMS {
            let Some(next) = pending.pop() else {
                arms.sort_unstable();
                arms.dedup();
                return Some(arms).filter(|it| !it.is_empty());
            };
            match &terms[next] {
                Node::Choice(_, own) => pending.extend(own.iter().flat_map(|&it| terms[it].atoms())),
                _ => arms.push(next),
            }
        }
        None
    }

    /// Compilers divide in 32 bits where both operands fit, and in 64 elsewhere. The long form serves everywhere.
    fn without_bypass(&mut self, guard: Prop, value: Term, bits: u32) -> Option<Term> {
        let terms = &mut self.solver.terms;
        let part = *terms[value].parts.last()?;
        let Node::Choice(condition, arms) = terms[part.atom] else { return None };
        let is_quotient = |&it: &Atom| matches!(terms[it], Node::Apply(Function::Quotient, _));
        let [Some(a), Some(b)] =
            arms.map(|arm| terms[arm].atoms().flat_map(|it| terms.factors(it)).filter(is_quotient).max())
        else {
            return None;
        };
        let (shared, quotients) = (terms[value].without(part.atom), [a, b]);
        let cases = arms.map(|it| terms.intern(shared.plus(&terms[it], part.factor)));
        let [first, second] = [0, 1].map(|at| {
            let (quotient, operands) = (terms.atoms[quotients[at]].term, terms.operands(&terms[quotients[at]].clone()));
            let results = [Some(quotient), terms.remainder(operands[0], operands[1], quotient)];
            results
                .into_iter()
                .position(|it| it.is_some_and(|it| terms.reduce(it, bits) == terms.reduce(cases[at], bits)))
        });
        let long = usize::from(terms.atoms[b].range.width() > terms.atoms[a].range.width());
        let is_short = terms.logic.and(guard, condition.is(long == 1));
        (first.is_some() && first == second && self.solver.same_application(quotients, is_short)).then_some(cases[long])
    }

    /// Takes note of a word that the first function compares, or gives the second an equal one of those. Conditions on
    /// data are then one test, which spares the solver all that the data was computed from.
    pub fn align_compared(&mut self, site: Site, word: Term, bits: u32) -> Term {
        let terms = &mut self.solver.terms;
        if terms[word].atoms().all(|it| matches!(terms[it], Node::Variable(_))) && site.side != FIRST {
            return word;
        }
        let samples = terms.samples(word).map(|it| it as u64 & u64::MAX >> (64 - bits));
        let known = self.compared.entry((bits, samples)).or_default();
        let is_known = known.iter().rev().take(MOST_ARMS).any(|&it| it == word);
        if is_known || site.side == FIRST {
            known.extend((!is_known).then_some(word));
            return word;
        }
        let candidates: Vec<Term> = known.iter().rev().copied().take(MOST_CANDIDATES).collect();
        candidates
            .into_iter()
            .find(|&it| self.solver.guess(|solver| solver.same(it, word, bits, site.guard)))
            .unwrap_or(word)
    }

    /// Takes note of the choices in a value of the first function, or gives the second equal ones of those.
    pub fn align(&mut self, site: Site, value: Term, bits: u32) -> Term {
        let is_choice = |this: &Self, atom: Atom| matches!(this.solver.terms[atom], Node::Choice(..));
        if !self.solver.terms[value].atoms().any(|it| is_choice(self, it)) {
            return value;
        }
        let mut value = self.without_bypass(site.guard, value, bits).unwrap_or(value);
        if let Some(other) = self.counterpart(site, value, bits, SHORTEST_SUM) {
            return other;
        }
        for part in self.solver.terms[value].parts.clone().into_iter().rev().take(MOST_PARTS) {
            let own = Some(self.solver.terms.atoms[part.atom].term).filter(|_| is_choice(self, part.atom));
            if let Some(other) = own.and_then(|it| self.counterpart(site, it, bits, 1)) {
                let terms = &mut self.solver.terms;
                value = terms.intern(terms[value].without(part.atom).plus(&terms[other], part.factor));
            }
        }
        value
    }

    /// The first function's term for a value of the second's that has at least so many arms.
    fn counterpart(&mut self, site: Site, value: Term, bits: u32, fewest_arms: usize) -> Option<Term> {
        let arms = self.arms(value).filter(|it| it.len() >= fewest_arms)?;
        self.solver.terms.spend(arms.len() / 4);
        let known = self.choices.entry(arms).or_default();
        if known.contains(&value) {
            return Some(value).filter(|_| site.side != FIRST);
        } else if site.side == FIRST {
            known.push(value);
            return None;
        }
        known
            .iter()
            .rev()
            .copied()
            .take(MOST_CANDIDATES)
            .find(|&it| self.solver.guess(|solver| solver.same(it, value, bits, site.guard)))
    }
}
