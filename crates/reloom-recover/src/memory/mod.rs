//! Addresses as elements of objects, what may alias what, and the moving of loads to their uses.

pub mod address;
pub mod alias;
pub mod arrays;
pub mod forward;
pub mod fragments;
pub mod inline;
pub mod pairs;
pub mod pointers;
pub mod vectors;
