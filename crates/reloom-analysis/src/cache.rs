//! The results of analyses, which are computed on demand and kept until a variable that they consulted changes.
//!
//! Each table is in the order of its making. All that depends on a variable was made after the variable was first
//! consulted, so cutting every table back to its length at that moment forgets it.

use indexmap::IndexMap;
use reloom_ir::tree::{Expr, Variable};
use reloom_rules::Range;
use rustc_hash::FxBuildHasher;

use crate::expr_map::ExprMap;
use crate::linear::Linear;

type Table<K, V> = IndexMap<K, V, FxBuildHasher>;

#[derive(Default)]
pub(crate) struct Cache {
    pub sums: ExprMap<Linear>,
    pub normal: ExprMap<Expr>,
    pub ranges: ExprMap<Range>,
    pub index_like: ExprMap<bool>,
    pub bounds: ExprMap<Option<Linear>>,
    pub locations: ExprMap<Option<Location>>,
    /// Each sum with its remainders taken out.
    pub digits: Table<Linear, Linear>,
    /// Whether a condition holds wherever some others do.
    pub proofs: Table<(Expr, Vec<Expr>), bool>,
    /// The lengths of those tables when each variable was first consulted.
    marks: Table<Variable, [usize; 8]>,
    /// The number of each [`Location::row`], by its pointer and its terms. These never change.
    pub rows: Table<(Expr, Linear), ()>,
    /// How many values have been enumerated in proofs so far.
    pub enumerated: usize,
}

/// An address as a pointer and the bytes added to it, modulo 2^32. Offsets that differ so are different, however their
/// indices wrap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub base: Expr,
    /// The same for addresses that differ only in their constants.
    pub row: u32,
    pub constant: i32,
    /// Something other than the constant is added.
    pub is_indexed: bool,
    /// It reads no variable and no memory, so it is the same wherever it stands.
    pub is_fixed: bool,
}

impl Cache {
    pub fn consult(&mut self, variable: Variable) {
        let Self { sums, normal, ranges, index_like, bounds, locations, digits, proofs, .. } = self;
        let lengths = [
            sums.len(),
            normal.len(),
            ranges.len(),
            index_like.len(),
            bounds.len(),
            locations.len(),
            digits.len(),
            proofs.len(),
        ];
        self.marks.entry(variable).or_insert(lengths);
    }

    pub fn invalidate(&mut self, variable: Variable) {
        if let Some((at, _, &lengths)) = self.marks.get_full(&variable) {
            self.truncate(at, lengths);
        }
    }

    pub fn clear(&mut self) {
        self.truncate(0, [0; 8]);
    }

    fn truncate(
        &mut self,
        marks: usize,
        [sums, normal, ranges, index_like, bounds, locations, digits, proofs]: [usize; 8],
    ) {
        self.marks.truncate(marks);
        self.sums.truncate(sums);
        self.normal.truncate(normal);
        self.ranges.truncate(ranges);
        self.index_like.truncate(index_like);
        self.bounds.truncate(bounds);
        self.locations.truncate(locations);
        self.digits.truncate(digits);
        self.proofs.truncate(proofs);
    }
}
