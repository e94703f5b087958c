//! Prints the tree as PTX whose loops are still loops.
//!
//! A variable is a register, and an array is local memory. `function` holds the instructions of one function and reuses
//! those that repeat, `expression` and `control` walk the tree, and the other files choose a family's instructions.
//! `file` and `globals` write what surrounds the code.

mod assembly;
mod call;
mod compare;
mod control;
mod convert;
mod expression;
mod file;
mod float;
mod function;
mod globals;
mod integer;
mod matrix;
mod memory;
mod operand;
mod target;
mod warp;

pub use file::print;
pub use operand::{memory_type, numeric_type};
pub use target::Target;

/// How to print PTX.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ptx {
    /// The input's `.version`, which the instructions that are kept as they were may need.
    pub version: Option<(u32, u32)>,
}
