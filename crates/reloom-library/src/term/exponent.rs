//! Drops the choices that a lower bound on a `float` argument rules out, by trying every exponent.
//!
//! For a large argument `sinf` indexes a local array by the exponent. ptxas turns that into a chain of selects which
//! ends in whatever the register held before, and so differs from kernel to kernel. No exponent gets that far.

use reloom_ir::{Op, Relation, Type};
use rustc_hash::FxHashMap;

use super::{Key, Kind, Sampler, Term, Terms};

const FRACTION_BITS: u64 = 23;
const EXPONENTS: u64 = 256;
/// A chain is walked as a tree. Those of `sinf` take some hundreds of steps.
const MOST_STEPS: usize = 8192;

#[derive(Default)]
pub struct Cache {
    /// How many selects have been visited for the current body.
    pub steps: usize,
    /// By the term and the least exponent.
    pruned: FxHashMap<(Term, u64), Term>,
    /// Whether a condition holds, for each value of the bits above the fraction.
    outcomes: FxHashMap<Term, Vec<Option<bool>>>,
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
            let possible: Vec<u64> = (least..EXPONENTS).flat_map(|it| [it, it + EXPONENTS]).collect();
            self.pruned_chain(term, least, &possible)
        } else {
            self.map_operands(term, |this, it| this.pruned(it, least))
        };
        self.exponents.pruned.insert((term, least), result);
        result
    }

    fn pruned_chain(&mut self, term: Term, least: u64, possible: &[u64]) -> Term {
        let is_in_reach =
            self[term].tests_exponent && self.nodes.len() <= self.limit && self.exponents.steps < MOST_STEPS;
        let Some([test, yes, no]) = self.operands_of(term, Op::Select) else { return self.pruned(term, least) };
        if !is_in_reach {
            return term;
        }
        self.exponents.steps += 1;
        if !self[test].is_of_exponent {
            let [yes, no] = [yes, no].map(|it| self.pruned_chain(it, least, possible));
            let test = self.pruned(test, least);
            return self.select(test, yes, no);
        }
        if !self.exponents.outcomes.contains_key(&test) {
            let outcome = |top: u64| Sampler::new([top << FRACTION_BITS, 0]).value(self, test).map(|it| it != 0);
            let outcomes = (0..2 * EXPONENTS).map(outcome).collect();
            self.exponents.outcomes.insert(test, outcomes);
        }
        let outcomes = &self.exponents.outcomes[&test];
        let [holds, fails]: [Vec<u64>; 2] = [true, false]
            .map(|side| possible.iter().copied().filter(|&it| outcomes[it as usize] != Some(!side)).collect());
        if holds.is_empty() || fails.is_empty() {
            return self.pruned_chain(if holds.is_empty() { no } else { yes }, least, possible);
        }
        let (yes, no) = (self.pruned_chain(yes, least, &holds), self.pruned_chain(no, least, &fails));
        self.select(test, yes, no)
    }
}
