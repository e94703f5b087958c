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

use crate::memo::Memo;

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
    sums: [Memo<Linear>; 2],
    normal: Memo<Expr>,
    ranges: Memo<Range>,
    index_like: Memo<bool>,
    digits: FxHashMap<Linear, Linear>,
    /// Whether a condition holds wherever some others do.
    proofs: FxHashMap<(Expr, Vec<Expr>), bool>,
}

impl Algebra {
    /// Call after learning something new about a variable that is already in use.
    pub fn forget(&mut self) {
        let Knowledge { sums, normal, ranges, index_like, digits, proofs } = &mut self.memo;
        sums.iter_mut().for_each(Memo::clear);
        normal.clear();
        ranges.clear();
        index_like.clear();
        (*digits, *proofs) = Default::default();
    }
}
