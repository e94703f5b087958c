//! All that the promise lets recovery assume of an index. `--exact` assumes none of it.
//!
//! - Where the input sign-extends `row * n + column` into an address, the true value fits an `int`.
//! - A small constant that the compiler moved from an index into the address may go back.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Sign, Type};

use super::Linear;
use super::index_like::LARGEST_STRIDE;
use crate::code::Code;

impl Code<'_> {
    /// Whether the sum only scales and adds, so that its true value fits wherever it is sign-extended into an address.
    ///
    /// A difference such as `now - base` may wrap and come back, and so may a hash or the low word of a long.
    pub fn is_plain_index(&mut self, word: &Linear) -> bool {
        let subtracted = word.only(|atom, factor| (factor < 0) != (self.op_of(atom) == Some(Op::Not)));
        !self.options.exact
            && self.is_scaled_modestly(word)
            && word.atoms().all(|atom| self.factors(atom).iter().all(|&it| self.op_of(it) != Some(Op::Truncate)))
            && self.range_of_sum(&subtracted).is_small()
    }

    /// Whether none of the sum's numbers is as large as those of a hash.
    pub fn is_scaled_modestly(&self, word: &Linear) -> bool {
        word.factors().chain([word.constant]).all(|it| it.abs() < LARGEST_STRIDE)
    }

    /// The true value of an atom of an address, if it is a plain index.
    pub fn true_value(&mut self, atom: Expr) -> Option<Linear> {
        let (word, Sign::Signed) = self.as_wrapped(atom)? else { return None };
        let sum = self.sum(word);
        let digits = self.with_remainders(&sum);
        (self.ty(word) == Type::I32 && self.is_plain_index(&digits)).then_some(sum)
    }

    /// An index of an access, with the true value of each plain index in it.
    pub fn with_true_values(&mut self, index: &Linear) -> Linear {
        index.terms().fold(index.constant.into(), |sum: Linear, (atom, factor)| {
            sum.plus(&self.true_value(atom).unwrap_or_else(|| Linear::atom(atom)), factor)
        })
    }

    /// Whether the index of an access may be computed in 32 bits and then extended with this sign.
    pub fn is_word_index(&mut self, index: &Linear, sign: Sign) -> bool {
        if self.fits(index, Type::I32, sign) {
            return true;
        }
        // The counter of a loop that the compiler had unrolled stands for constants too.
        let is_rolled = |leaf: &Expr| self.as_variable(*leaf).is_some_and(|it| self.hints.rolled.contains(it));
        let moved = index.only(|atom, _| self.leaves([atom]).iter().all(is_rolled)).shifted(index.constant);
        let (own, range) = (index.clone().minus(&moved), self.range_of_sum(&moved));
        if self.options.exact || !range.is_small() {
            return false;
        }
        let is_never_negative = |code: &mut Self| {
            let true_value = code.with_true_values(&own);
            code.fits(&own, Type::I32, Sign::Signed) && code.range_of_sum(&true_value).low >= 0
        };
        match sign {
            Sign::Signed => self.fits(&own, Type::I32, sign),
            // No compiler moves a constant out of a sum that may wrap, so one that is beside it was never in it.
            Sign::Unsigned => range.low >= 0 && is_never_negative(self),
        }
    }

    /// The index of an access, in 32 bits where it may be.
    pub fn spell_word_index(&mut self, index: &Linear) -> Expr {
        match [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| self.is_word_index(index, sign)) {
            Some(sign) => {
                let word = self.spell(index, Type::I32);
                self.as_index(word, sign)
            }
            None => {
                let whole = self.with_true_values(index);
                self.spell_index(
                    if whole.terms().len() <= index.terms().len()
                        && self.length_of_sum(&whole) < self.length_of_sum(index)
                    {
                        &whole
                    } else {
                        index
                    },
                )
            }
        }
    }

    /// An element's index is signed, so an unsigned one is extended.
    pub fn as_index(&mut self, word: Expr, sign: Sign) -> Expr {
        if sign == Sign::Signed { word } else { self.resize(word, Type::I64, sign) }
    }
}
