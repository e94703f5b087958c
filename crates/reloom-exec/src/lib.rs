//! Runs a kernel's graph on the CPU, and compares two.
//!
//! A [`Program`] is a kernel and all that it calls, laid out for running a warp at a time. [`run`] executes it under a
//! [`Launch`], and [`check::check`] runs two under many. A kernel sees only emulated memory, and every run has a budget.

mod address;
pub mod check;
mod fault;
mod flow;
mod grid;
mod hazards;
mod lanes;
mod launch;
mod machine;
mod memory;
mod options;
pub mod printf;
mod program;
mod random;
mod tensor_map;

pub use address::Place;
pub use fault::{Fault, FaultKind, Use};
pub use grid::{Outcome, RunError, run};
pub use hazards::{Hazard, HazardKind, Party, Shown};
pub use launch::{Argument, Buffer, Distribution, Element, Field, Launch, Misfit, Pattern, Source};
pub use options::{RunOptions, Schedule};
pub use program::Program;
pub use tensor_map::TensorMap;
