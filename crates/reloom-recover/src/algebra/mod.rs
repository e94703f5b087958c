//! The index algebra: each integer as a polynomial modulo 2^n, with a range.
//!
//! Shifts, masks, disjoint `or`, narrowing and magic-number division all dissolve into that form, in which a remainder
//! is `x - x / d * d`. Equal indices then have equal sums, and one spelling. Nothing here assumes that a value does not
//! overflow: `index.rs` holds all that the promise allows.

mod bytes;
mod compare;
mod dissolve;
pub mod division;
mod index;
mod index_like;
mod known;
mod linear;
mod narrow;
mod normalize;
mod periodic;
mod product;
#[cfg(test)]
mod properties;
mod quotient;
mod range;
mod spell;
pub mod table;
mod wrap;

pub use known::Known;
pub use linear::{Linear, gcd};
pub use range::Range;
use reloom_ir::tree::{Expr, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr_map::ExprMap;

#[derive(Default)]
pub struct Algebra {
    /// Ranges hold inside a counter's loop, and are set before anything mentions the variable. A counter has one only if
    /// its step never wraps.
    pub ranges: FxHashMap<Variable, Range>,
    /// Counters, and variables computed from ids, parameters and counters alone.
    pub counters: FxHashSet<Variable>,
    /// Loaded values that a counter starts from, which are therefore indices too.
    pub starts: FxHashSet<Variable>,
    /// Addresses have been written to suit their declarations, and are not to be normalised again.
    pub keeps_addresses: bool,
    /// How many values have been enumerated in proofs so far.
    enumerated: usize,
    memo: Memo,
}

#[derive(Default)]
struct Memo {
    sums: ExprMap<Linear>,
    normal: ExprMap<Expr>,
    ranges: ExprMap<Range>,
    index_like: ExprMap<bool>,
    bounds: ExprMap<Option<Linear>>,
    digits: FxHashMap<Linear, Linear>,
    /// Whether a condition holds wherever some others do.
    proofs: FxHashMap<(Expr, Vec<Expr>), bool>,
}

impl Algebra {
    /// Call after learning something new about a variable that is already in use.
    pub fn forget(&mut self) {
        let Memo { sums, normal, ranges, index_like, bounds, digits, proofs } = &mut self.memo;
        sums.clear();
        normal.clear();
        ranges.clear();
        index_like.clear();
        bounds.clear();
        (*digits, *proofs) = Default::default();
    }

    /// As [`Self::forget`], where the news is of nothing older than `oldest`. An operand is older than its user.
    pub fn forget_since(&mut self, oldest: Expr) {
        let Memo { sums, normal, ranges, index_like, bounds, digits, proofs } = &mut self.memo;
        let is_older = |it: Expr| it < oldest;
        sums.retain(is_older);
        normal.retain(is_older);
        ranges.retain(is_older);
        index_like.retain(is_older);
        bounds.retain(is_older);
        digits.retain(|sum, _| sum.atoms().all(is_older));
        proofs.retain(|(claim, given), _| is_older(*claim) && given.iter().all(|&it| is_older(it)));
    }
}
