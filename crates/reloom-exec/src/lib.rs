//! Runs a kernel's graph on the CPU, and compares two.
//!
//! A [`Program`] is a kernel and all that it calls, laid out for running a warp at a time. [`run`] executes it under a
//! [`Launch`], and [`check::check`] runs two under many. A kernel sees only emulated memory, and every run has a budget.

pub mod check;
mod fault;
mod flow;
mod grid;
mod launch;
mod machine;
mod memory;
pub mod printf;
mod program;
mod random;

pub use fault::{Fault, FaultKind, Use};
pub use grid::{Outcome, RunError, RunOptions, Schedule, run};
pub use launch::{Argument, Buffer, Distribution, Element, Field, Launch, Misfit, Pattern, Source};
pub use memory::Place;
pub use program::Program;
