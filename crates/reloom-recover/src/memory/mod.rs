//! Undoes what compilers do to memory: to pointers, indices and arrays, and to the order of loads.

pub mod arrays;
pub mod forward;
pub mod fragments;
pub mod frames;
mod in_flight;
pub mod inline;
pub mod narrow;
pub mod pairs;
pub mod pointers;
pub mod vectors;
