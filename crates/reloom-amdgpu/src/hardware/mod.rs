//! Refuses a kernel that the hardware would not run as it is written.
//!
//! Translation takes each instruction to finish before the next starts, and every resource to be there. A wave gives
//! neither unless the code asks. The rules are those of AMD's manuals, and of LLVM's passes that insert waits.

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
pub use resources::check_arguments;

use crate::program::Program;
use crate::setup::Setup;
use dataflow::Wave;
use target::Target;

/// `program` is the [literal](Program::literal) one, and has been translated, so each of its opcodes is known.
pub fn check(program: &Program, setup: &Setup, footprints: &Footprints) -> Result<(), Diagnostic> {
    let wave = Wave::new(program, Target::of(setup, program));
    resources::check(&wave, setup)?;
    results::check(&wave)?;
    hazards::check(&wave)?;
    barriers::check(&wave, setup, footprints)?;
    unwritten::check(&wave, setup)
}
