//! Rules on one value, and passes over the whole flow, that undo what any back end does. Each reader picks its own.

pub mod branches;
pub mod division;
pub mod factors;
pub mod fences;
pub mod pairs;
pub mod races;
pub mod simplify;
pub mod stores;
pub mod wide;
pub mod wide_bits;
pub mod words;
