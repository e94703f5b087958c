//! The last passes, which choose among equal ways of writing the same code.

pub mod facts;
pub mod floats;
pub mod leftovers;
pub mod names;
pub mod negations;
pub mod results;
mod roles;
pub mod rows;
mod signs;
pub mod subsums;
mod subtractions;
pub mod temporaries;
pub mod unrolling;
