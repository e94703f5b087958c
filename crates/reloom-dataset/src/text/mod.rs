//! What can be told from source, listings and replies without a compiler.
//!
//! These are functions of text alone and use nothing else of the crate, so a fuzz target includes the folder as it is.

pub mod amd;
pub mod cuda;
mod declarations;
pub mod descriptor;
pub mod directives;
pub mod fences;
pub mod headers;
pub mod listings;
pub mod sass;
pub mod slices;
