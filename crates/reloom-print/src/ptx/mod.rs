//! Prints the tree as PTX whose loops are still loops.
//!
//! A variable is a register, and an array is local memory. `function` holds the instructions of one function and reuses
//! those that repeat, `expression` and `control` walk the tree, and the other files choose a family's instructions.
//! `unit` and `globals` write what surrounds the code, and `file` is the state that all share.

mod assembly;
mod call;
mod compare;
mod control;
mod convert;
mod expression;
mod file;
mod float;
mod function;
mod globals;
mod integer;
mod matrix;
mod memory;
mod operand;
mod unit;
mod warp;

pub use unit::print;
