//! A choice between two numbers by which is larger may take either at a tie. So `max(a, b)`, `a < b ? b : a` and
//! `a <= b ? b : a` are made one term.

use reloom_ir::Sign;
use smallvec::SmallVec;

use super::arena::{Condition, Term, Terms};
use super::logic::{Branch, Literal, Prop, Test};
use super::sum::Sum;

/// The comparison of the arms is among the latest tests of a condition, which are nearest its root.
const MOST_DECISIONS: usize = 8;

impl Terms {
    pub fn latest_tests(&self, condition: Prop) -> SmallVec<[Test; MOST_DECISIONS]> {
        let (mut pending, mut tests) = (SmallVec::<[Prop; 8]>::from_slice(&[condition]), SmallVec::new());
        while let Some(next) = pending.pop().filter(|_| tests.len() < MOST_DECISIONS) {
            if let Some(Branch { test, then, otherwise }) = self.logic.branch(next) {
                tests.push(test);
                pending.extend([then, otherwise]);
            }
        }
        tests
    }

    /// A condition that makes the same choice. It has `a - b >= 0` for `a - b > 0`, and no test of `a == b`.
    pub(super) fn settle_tie(&mut self, mut condition: Prop, [a, b]: [Term; 2]) -> Prop {
        let difference = self[a].plus(&self[b], -1);
        let difference = difference.scaled(difference.parts.first().map_or(1, |it| it.factor.signum()));
        for test in self.latest_tests(condition) {
            let (own, term) = (self.tests[test], self.tests[test].term());
            if self[term].parts != difference.parts {
                continue;
            }
            let settled = match (own, difference.constant - self[term].constant) {
                (Condition::Zero(_), 0) => Prop::FALSE,
                (Condition::AtLeastZero(_), 1) => {
                    let excess = self.affine(term, 1, 1);
                    self.at_least_zero(excess)
                }
                _ => continue,
            };
            let [then, otherwise] = [true, false].map(|holds| self.logic.given(condition, Literal { test, holds }));
            condition = self.logic.choose(settled, then, otherwise);
        }
        condition
    }

    /// The words as the numbers that the condition compares, if it does.
    pub(super) fn as_compared(&mut self, condition: Prop, words: [Term; 2], bits: u32) -> [Term; 2] {
        let low_bits = |sum: &Sum| sum.map(|it| it.factor & ((1 << bits) - 1)).with_constant(0);
        let differences = [1, -1].map(|sign| low_bits(&self[words[0]].combined(sign, &self[words[1]], -sign)));
        let mut compared = self.latest_tests(condition).into_iter().map(|it| self.tests[it].term());
        let Some(term) = compared.find(|&it| differences.contains(&low_bits(&self[it]))) else { return words };
        for sign in [Sign::Signed, Sign::Unsigned] {
            let [a, b] = words.map(|it| self.number(it, bits, sign));
            if [1, -1].into_iter().any(|sign| self[a].combined(sign, &self[b], -sign).parts == self[term].parts) {
                return [a, b];
            }
        }
        words
    }
}
