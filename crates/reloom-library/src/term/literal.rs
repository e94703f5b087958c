//! Takes the constant exponent out of a power, so that one digest stands for `powf(x, 1.7f)` and `powf(x, 2.3f)`.
//!
//! Of a moderate exponent, the library asks only its sign, and whether it is odd, even or a fraction. A compiler folds
//! those tests, and leaves the exponent as a factor. The answers go into the digest in its place.

use std::ops::RangeInclusive;

use reloom_ir::{Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Kind, Term, Terms};

/// Far from zero and from the huge exponents that the library scales. Two to any of these powers is a normal `float`.
const MODERATE: RangeInclusive<f64> = 1.0 / 64.0..=64.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    is_negative: bool,
    is_whole: bool,
    is_odd: bool,
}

impl Terms {
    /// The term with a mark in place of `exponent`, and its negative in place of the exponent's.
    pub fn without_exponent(&mut self, term: Term, ty: Type, exponent: f64) -> Option<Term> {
        let magnitude = Some(exponent.abs()).filter(|it| MODERATE.contains(it))?;
        let class =
            Class { is_negative: exponent < 0.0, is_whole: magnitude % 1.0 == 0.0, is_odd: magnitude % 2.0 == 1.0 };
        let mark = self.leaf(Kind::Literal(class), ty);
        let [positive, negative] = [magnitude, -magnitude].map(|it| self.constant(ty, eval::from_f64(ty, it)));
        let mut done = FxHashMap::from_iter([(positive, mark), (negative, self.negated(mark))]);
        Some(self.replaced(term, &mut done)).filter(|&it| it != term)
    }

    fn replaced(&mut self, term: Term, done: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(&known) = done.get(&term) {
            return known;
        }
        let result = self.map_operands(term, |this, it| this.replaced(it, done));
        done.insert(term, result);
        result
    }

    /// The constant in the term that is nearest to `estimate` in magnitude, with the estimate's sign.
    pub fn exponent_near(&self, term: Term, ty: Type, estimate: f64) -> Option<f64> {
        /// The base 2 logarithm of a power that is a few units off in the last place is nearer than this.
        const FARTHEST: f64 = 1e-5;
        let (mut pending, mut seen, mut constants) = (vec![term], FxHashSet::default(), Vec::new());
        while let Some(term) = pending.pop() {
            let bits = self.bits(term).filter(|_| self.width(term) == ty.as_integer());
            constants.extend(bits.map(|it| eval::to_f64(ty, it).copysign(estimate)));
            pending.extend(self.operands(term).iter().filter(|&&it| seen.insert(it)));
        }
        let distance = |it: &f64| (it - estimate).abs();
        constants.into_iter().filter(|it| distance(it) < FARTHEST).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}
