//! Prints the tree as source code.
//!
//! The printer decides scopes, names, C types and layout, and nothing else: every temporary is already in the tree.
//! `inventory` finds what a file needs, `file` and `globals` declare it, `function` prints the code, and `layout` turns
//! the result into lines. What is CUDA rather than C++ is in `cuda`, and `hip` has what differs from that.
//! `ptx` is a printer of its own, since PTX has no expressions, scopes or C types.

mod code;
mod cuda;
mod file;
mod function;
mod globals;
mod hip;
mod inventory;
mod layout;
mod literal;
mod mnemonic;
mod names;
mod ptx;
mod types;

use std::ops::Range;

pub use hip::Hip;
pub use names::declarable;
pub use ptx::Ptx;
use reloom_ir::tree::Program;
use reloom_ir::{Diagnostic, FunctionId, Lines, Symbol};

#[derive(Clone, Debug, Default)]
pub struct Printed {
    pub text: String,
    /// For each line of the text, the input lines that it came from.
    pub lines: Vec<Lines>,
    /// The lines of each loop, from 0, in the order of their first lines.
    pub loops: Vec<Range<usize>>,
}

/// The functions that a language cannot express, each with the first reason.
pub type Refusals = Vec<(FunctionId, Diagnostic)>;

/// A CUDA file that builds on its own, with `roots` and only what they need.
///
/// A function without a body, refused ones included, is only declared.
pub fn cuda(program: &Program, roots: &[Symbol]) -> Printed {
    file::File::print(program, roots, None).0
}

/// As [`cuda`], but HIP.
pub fn hip(program: &Program, roots: &[Symbol], options: Hip) -> Result<Printed, Refusals> {
    let (printed, refusals) = file::File::print(program, roots, Some(options));
    if refusals.is_empty() { Ok(printed) } else { Err(refusals) }
}

/// As [`cuda`], but PTX. The program must not have library calls, which PTX cannot name.
pub fn ptx(program: &Program, roots: &[Symbol], options: Ptx) -> Result<Printed, Refusals> {
    ptx::print(program, roots, options)
}
