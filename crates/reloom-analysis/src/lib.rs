//! A function under recovery, and all that passes may ask about it.
//!
//! [`Code`] holds the expressions, which it simplifies as they are made. Its analyses are computed on demand and cached:
//! each integer as a polynomial with a range, what guards imply, and what may alias what. Nothing here changes the order
//! or the nesting of statements.

mod address;
mod algebra;
mod alias;
mod build;
mod cache;
mod code;
mod counters;
mod expr_map;
mod footprint;
mod ledger;
mod linear;
mod query;
mod reductions;
mod remarks;
mod rewrite;
mod statements;
mod summary;
mod versions;

pub use algebra::{Known, quotients_for};
pub use alias::{Clobber, Place};
pub use cache::Location;
pub use code::{Code, Hints, Log, Options};
pub use expr_map::{ExprMap, ExprSet};
pub use footprint::Footprint;
pub use ledger::Ledger;
pub use linear::{Linear, gcd};
pub use query::Reference;
pub use reductions::{commutes, replace_start, total_operand, unflushed};
pub use reloom_rules::Range;
pub use remarks::{Remarks, Subject};
pub use rewrite::Substitution;
pub use statements::*;
pub use summary::{MAX_DEPTH, Summary};
pub use versions::Versions;
