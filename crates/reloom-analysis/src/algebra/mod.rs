//! The index algebra: each integer as a polynomial modulo 2^n, with a range.
//!
//! Shifts, masks, disjoint `or`, narrowing and magic-number division all dissolve into that form, in which a remainder
//! is `x - x / d * d`. Equal indices then have equal sums, and one spelling. Nothing here assumes that a value does not
//! overflow: `index.rs` holds all that the promise allows.

mod compare;
mod dissolve;
mod index;
mod index_like;
mod known;
mod narrow;
mod normalize;
mod periodic;
mod product;
#[cfg(test)]
mod properties;
mod quotient;
mod range;
mod spell;
mod table;
mod wrap;

pub use known::Known;
pub use table::quotients_for;

use reloom_rules::Range;

use crate::linear::{Linear, gcd};
