//! One set of typed operations, and the two forms built of them.
//!
//! The [`graph`] is SSA over basic blocks, as one thread sees it. The [`tree`] is structured statements over variables
//! and a hash-consed expression DAG, and lowers back to a graph. Neither knows any instruction set or language.

mod access;
mod diagnostic;
mod effect;
pub mod eval;
pub mod form;
pub mod graph;
mod intrinsic;
mod matrix;
mod module;
mod op;
pub mod printf;
pub mod tree;
mod types;
mod wave;

pub use access::*;
pub use diagnostic::{Blockers, Diagnostic, Lines, Position, Topic};
pub use effect::*;
pub use intrinsic::*;
pub use matrix::*;
pub use module::*;
pub use op::*;
pub use types::{Rounding, Sign, Space, Type};
pub use wave::*;

/// Declares a small typed index into an arena.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    };
}
pub(crate) use id;
