//! What can be told from source, listings and replies without a compiler.
//!
//! These are functions of text alone and use nothing else of the crate, so a fuzz target includes the folder as it is.

pub mod amd;
pub mod conditionals;
pub mod cuda;
mod declarations;
pub mod descriptor;
pub mod directives;
mod fences;
pub mod headers;
pub mod hipify;
pub mod inline_assembly;
pub mod libraries;
pub mod likeness;
pub mod listings;
mod outline;
mod prose;
pub mod replies;
pub mod sass;
pub mod slices;
