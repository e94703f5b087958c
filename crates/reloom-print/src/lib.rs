//! Prints the tree as source code.
//!
//! The printer decides scopes, names, C types and layout, and nothing else: every temporary is already in the tree.
//! `inventory` finds what a file needs, `file` and `globals` declare it, `function` prints the code, and `layout` turns
//! the result into lines. What is CUDA rather than C++ is in `cuda`.

mod code;
mod cuda;
mod file;
mod function;
mod globals;
mod inventory;
mod layout;
mod literal;
mod names;
mod types;

use reloom_ir::tree::Program;
use reloom_ir::{FunctionId, Lines};

#[derive(Clone, Debug, Default)]
pub struct Printed {
    pub text: String,
    /// For each line of the text, the input lines that it came from.
    pub lines: Vec<Lines>,
}

/// A CUDA file that builds on its own, with `roots` and only what they need.
///
/// A function without a body, refused ones included, is only declared.
pub fn cuda(program: &Program, roots: &[FunctionId]) -> Printed {
    layout::render(&file::File::print(program, roots))
}
