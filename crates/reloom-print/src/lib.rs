//! Prints the tree as source code.
//!
//! The printer decides scopes, names, C types and layout, and nothing else: every temporary is already in the tree.
//! Each layer imports only from those below it.
//!
//! | Modules | Job |
//! |---|---|
//! | `unit` | Declares what `inventory` finds that a file needs |
//! | `function`, `globals` | Print code and variables |
//! | `cuda`, then `hip` | What is CUDA rather than C++, and what differs from that |
//! | `types` | Spells types |
//! | `file` | The state that all of those share |
//! | The rest | Names, literals, mnemonics, targets, and the `layout` of the result as lines |
//!
//! `ptx` is a printer of its own over the last layer, since PTX has no expressions, scopes or C types.

mod code;
mod cuda;
mod file;
mod floats;
mod function;
mod globals;
mod hip;
mod inventory;
mod layout;
mod literal;
mod mnemonic;
mod names;
mod options;
mod ptx;
mod ptx_types;
mod qualifiers;
mod target;
mod template;
mod types;
mod unit;

use std::ops::Range;

pub use names::declarable;
pub use options::{Hip, Ptx};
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
    let (printed, _) = file::File::print(program, roots, None);
    printed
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
