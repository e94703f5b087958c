//! Finds where the hardware would not run a kernel as it is written.
//!
//! Translation takes each instruction to finish before the next starts, and every resource to be there. A wave gives
//! neither unless the code asks. The rules are those of AMD's manuals, and of LLVM's passes that insert waits.
//!
//! Such a kernel has no one behaviour to run or to compare. What it is meant to do can still be decompiled, and compilers
//! have shipped some, so the breach goes with the graph and does not replace it.

mod barriers;
mod counters;
mod dataflow;
mod hazards;
mod operation;
mod resources;
mod results;
mod target;
mod unwritten;

pub use barriers::Footprints;
use reloom_ir::Diagnostic;
use reloom_ir::graph::Function;
pub use resources::ArgumentReads;

use crate::bind::Binding;
use crate::program::Program;
use crate::setup::Setup;
use dataflow::Wave;
use target::Target;

/// Marks a breach among a function's warnings.
const BREACH: &str = "unsafe on the GPU: ";

/// The first rule of the hardware that the function breaks. Its graph then only says what it is meant to do.
pub fn breach(function: &Function) -> Option<&Diagnostic> {
    function.warnings.iter().find(|it| it.message.starts_with(BREACH))
}

/// `program` is the [literal](Program::literal) one, and has been translated, so each of its opcodes is known.
pub fn find_breach(program: &Program, setup: &Setup, binding: &Binding) -> Option<Diagnostic> {
    let wave = Wave::new(program, Target::of(setup, program));
    let breach = resources::check(&wave, setup, &binding.argument_reads)
        .and_then(|()| results::check(&wave))
        .and_then(|()| hazards::check(&wave))
        .and_then(|()| barriers::check(&wave, setup, &binding.footprints))
        .and_then(|()| unwritten::check(&wave, setup))
        .err()?;
    Some(Diagnostic { message: format!("{BREACH}{}", breach.message), ..breach })
}
