//! The index algebra: each integer as a sum of constants times atoms, with a range.
//!
//! Shifts, masks, disjoint `or`, narrowing and magic-number division all dissolve into that form, in which a remainder
//! is `x - x / d * d`. Equal indices then have equal sums, and one spelling.

mod bytes;
mod compare;
mod dissolve;
pub mod division;
mod index_like;
mod linear;
mod narrow;
mod normalize;
mod periodic;
mod quotient;
mod range;
mod spell;
pub mod table;

pub use linear::{Linear, gcd};
pub use range::Range;
use reloom_ir::tree::{Expr, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr_map::ExprMap;

/// Whether "indices do not overflow" may be assumed, which it is only on the way into an address or a signed comparison.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Overflow {
    Wraps,
    Excluded,
}

#[derive(Default)]
pub struct Algebra {
    /// Ranges hold inside a counter's loop, and are set before anything mentions the variable.
    pub ranges: FxHashMap<Variable, Range>,
    /// Counters, and variables computed from ids, parameters and counters alone.
    pub counters: FxHashSet<Variable>,
    /// Loaded values that a counter starts from, which are therefore indices too.
    pub starts: FxHashSet<Variable>,
    /// How many values have been tried in proofs so far.
    trials: usize,
    memo: Knowledge,
}

#[derive(Default)]
struct Knowledge {
    /// For each kind of overflow.
    sums: [ExprMap<Linear>; 2],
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
        let Knowledge { sums, normal, ranges, index_like, bounds, digits, proofs } = &mut self.memo;
        sums.iter_mut().for_each(ExprMap::clear);
        normal.clear();
        ranges.clear();
        index_like.clear();
        bounds.clear();
        (*digits, *proofs) = Default::default();
    }

    /// As [`Self::forget`], where the news is of nothing older than `oldest`. An operand is older than its user.
    pub fn forget_since(&mut self, oldest: Expr) {
        let Knowledge { sums, normal, ranges, index_like, bounds, digits, proofs } = &mut self.memo;
        let is_older = |it: Expr| it < oldest;
        sums.iter_mut().for_each(|it| it.retain(is_older));
        normal.retain(is_older);
        ranges.retain(is_older);
        index_like.retain(is_older);
        bounds.retain(is_older);
        digits.retain(|sum, _| sum.terms.iter().all(|it| is_older(it.0)));
        proofs.retain(|(claim, given), _| is_older(*claim) && given.iter().all(|&it| is_older(it)));
    }
}
