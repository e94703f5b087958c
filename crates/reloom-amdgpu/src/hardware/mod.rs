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
mod wait_states;

pub use barriers::Footprints;
use reloom_ir::graph::Function;
use reloom_ir::{Diagnostic, Topic};
pub use resources::ArgumentReads;

use crate::bind::Binding;
use crate::program::Program;
use crate::setup::Setup;
use dataflow::Wave;
use target::Target;

/// The first rule of the hardware that the function breaks. Its graph then only says what it is meant to do.
pub fn breach(function: &Function) -> Option<&Diagnostic> {
    function.warnings.iter().find(|it| it.topic == Topic::Breach)
}

/// Fails with the first breach, and otherwise gives the [pairs of lines](reloom_ir::Interface::unordered) that only a run can
/// judge. `program` is the [literal](Program::literal) one, and has been translated, so each of its opcodes is known.
pub fn check(program: &Program, setup: &Setup, binding: &Binding) -> Result<Vec<[u32; 2]>, Diagnostic> {
    let wave = Wave::new(program, Target::of(setup, program));
    resources::check(&wave, setup, &binding.argument_reads)
        .and_then(|()| results::check(&wave))
        .and_then(|()| hazards::check(&wave))
        .and_then(|()| wait_states::check(&wave))
        .and_then(|()| barriers::check(&wave, setup, &binding.footprints))
        .and_then(|unordered| unwritten::check(&wave, setup).map(|()| unordered))
        .map_err(|it| Diagnostic { message: format!("unsafe on the GPU: {}", it.message), ..it.about(Topic::Breach) })
}
