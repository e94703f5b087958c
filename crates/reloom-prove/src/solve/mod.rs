//! Decides questions about terms, under the facts that are known of a launch.
//!
//! "No" only means that no proof was found. Each method is tried where the cheaper ones before it have failed: normal
//! forms, trying every value, linear arithmetic, and for bitwise operations a SAT solver.

mod ask;
mod blast;
mod circuit;
mod enumerate;
mod equal;
mod lemmas;
mod linear;
mod premise;
mod products;
mod search;
mod specialise;
mod state;
#[cfg(test)]
mod tests;
mod witness;

pub use self::state::{Concern, Solver};
