//! Drops the choices that a lower bound on a `float` argument rules out, by trying every exponent.
//!
//! For a large argument `sinf` indexes a local array by the exponent. ptxas turns that into a chain of selects which
//! ends in whatever the register held before, and so differs from kernel to kernel. No exponent gets that far.

use reloom_ir::{Op, Relation, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Key, Kind, Sampler, Term, Terms};

const FRACTION_BITS: u64 = 23;
const EXPONENTS: u64 = 256;

/// A set of biased exponents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Exponents([u64; 4]);

impl Exponents {
    fn contains(self, exponent: u64) -> bool {
        let Self(words) = self;
        words[exponent as usize / 64] >> (exponent % 64) & 1 == 1
    }

    /// Whether the `float` has one of them.
    pub fn includes(self, bits: u64) -> bool {
        self.contains((bits >> FRACTION_BITS) % EXPONENTS)
    }
}

impl FromIterator<u64> for Exponents {
    fn from_iter<I: IntoIterator<Item = u64>>(exponents: I) -> Self {
        let mut words = [0; 4];
        exponents.into_iter().for_each(|it| words[it as usize / 64] |= 1 << (it % 64));
        Self(words)
    }
}

#[derive(Default)]
pub struct Cache {
    /// By the term and the least exponent.
    pub pruned: FxHashMap<(Term, u64), Term>,
    /// Where each condition holds, if the exponent alone decides it.
    outcomes: FxHashMap<Term, Option<Exponents>>,
}

/// What a choice comes to for some exponents.
struct Case {
    exponents: Vec<u64>,
    term: Term,
}

impl Terms {
    /// Whether a value that this condition does not choose may yet be dropped.
    pub fn may_be_decided(&self, condition: Term) -> bool {
        self[condition].is_of_exponent || self[condition].free != 0
    }

    fn is_single_argument(&self, term: Term) -> bool {
        match self.kind(term) {
            Kind::Op(Op::FNeg | Op::FAbs) => self.is_single_argument(self.operands(term)[0]),
            kind => kind == Kind::Argument(0) && self.width(term) == Type::I32,
        }
    }

    pub(super) fn follows_from_exponent(&self, key: &Key) -> bool {
        match (key.kind, &key.operands[..]) {
            (Kind::Op(Op::Shr(_)), &[value, count]) if self.is_single_argument(value) => {
                self.bits(count).is_some_and(|it| it >= FRACTION_BITS)
            }
            (Kind::HasExponent(_), _) => true,
            (Kind::Op(Op::Approximate { .. } | Op::Library(_) | Op::Div(_) | Op::Rem(_)), _) | (_, []) => false,
            (Kind::Op(_) | Kind::High, operands) => {
                operands.iter().all(|&it| self[it].is_of_exponent || self.bits(it).is_some())
            }
            _ => false,
        }
    }

    /// The sides of a select, given what its condition says of the argument's magnitude.
    pub(super) fn under_bound(&mut self, condition: Term, mut sides: [Term; 2]) -> [Term; 2] {
        let (Kind::Op(Op::FCompare(test)), &[value, bound]) = (self.kind(condition), self.operands(condition)) else {
            return sides;
        };
        // A NaN has the highest exponent, so it may take either side.
        let larger = match test.relation {
            Relation::Gt | Relation::Ge => 0,
            Relation::Lt | Relation::Le => 1,
            _ => return sides,
        };
        if self.kind(value) == Kind::Op(Op::FAbs)
            && self.is_single_argument(value)
            && let Some(least) = self.bits(bound).map(|it| it >> FRACTION_BITS).filter(|&it| it < EXPONENTS - 1)
        {
            sides[larger] = self.pruned(sides[larger], least);
        }
        sides
    }

    fn pruned(&mut self, term: Term, least: u64) -> Term {
        if !self[term].tests_exponent || self.nodes.len() > self.limit {
            return term;
        }
        if let Some(&known) = self.exponents.pruned.get(&(term, least)) {
            return known;
        }
        let result = if self.is_choice(term) {
            self.pruned_choice(term, least)
        } else {
            self.map_operands(term, |this, it| this.pruned(it, least))
        };
        self.exponents.pruned.insert((term, least), result);
        result
    }

    /// One test for each value that it can have, whichever tests it made.
    fn pruned_choice(&mut self, term: Term, least: u64) -> Term {
        let mut tests = Vec::new();
        let (mut pending, mut seen) = (vec![term], FxHashSet::default());
        while let Some(term) = pending.pop() {
            if let Some([test, yes, no]) = self.operands_of(term, Op::Select).filter(|_| seen.insert(term)) {
                tests.extend(self.outcomes(test).filter(|it| !tests.contains(it)));
                pending.extend([yes, no]);
            }
        }
        let (mut cases, mut by_outcomes) = (Vec::<Case>::new(), FxHashMap::default());
        for exponent in least..EXPONENTS {
            let outcomes: Vec<bool> = tests.iter().map(|it| it.contains(exponent)).collect();
            let chosen = || self.chosen(term, exponent, least, &mut FxHashMap::default());
            let term = *by_outcomes.entry(outcomes).or_insert_with(chosen);
            match cases.iter_mut().find(|it| it.term == term) {
                Some(case) => case.exponents.push(exponent),
                None => cases.push(Case { exponents: vec![exponent], term }),
            }
        }
        let argument = self.leaf(Kind::Argument(0), Type::I32);
        let last = cases.pop().expect("`least` is an exponent").term;
        cases.into_iter().fold(last, |otherwise, Case { exponents, term }| {
            let test =
                self.intern(Kind::HasExponent(exponents.into_iter().collect()), Type::Bool, Type::I32, &[argument]);
            self.select(test, term, otherwise)
        })
    }

    fn chosen(&mut self, term: Term, exponent: u64, least: u64, done: &mut FxHashMap<Term, Term>) -> Term {
        let Some([test, yes, no]) = self.operands_of(term, Op::Select) else { return self.pruned(term, least) };
        if let Some(&known) = done.get(&term) {
            return known;
        }
        let result = match self.outcomes(test) {
            Some(holds) => self.chosen(if holds.contains(exponent) { yes } else { no }, exponent, least, done),
            None => {
                let [yes, no] = [yes, no].map(|it| self.chosen(it, exponent, least, done));
                let test = self.pruned(test, least);
                self.select(test, yes, no)
            }
        };
        done.insert(term, result);
        result
    }

    fn outcomes(&mut self, test: Term) -> Option<Exponents> {
        if let Kind::HasExponent(exponents) = self.kind(test) {
            return Some(exponents);
        }
        if !self[test].is_of_exponent {
            return None;
        }
        if let Some(&known) = self.exponents.outcomes.get(&test) {
            return known;
        }
        let outcome = |exponent: u64| {
            let [positive, negative] =
                [exponent, exponent + EXPONENTS].map(|top| Sampler::new([top << FRACTION_BITS, 0]).value(self, test));
            positive.filter(|_| positive == negative)
        };
        let outcomes: Option<Vec<u64>> = (0..EXPONENTS).map(outcome).collect();
        let holds = outcomes.map(|all| (0..EXPONENTS).filter(|&it| all[it as usize] != 0).collect());
        self.exponents.outcomes.insert(test, holds);
        holds
    }
}
