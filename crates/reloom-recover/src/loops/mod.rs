//! Undoes what compilers do to loops that they keep: rotation and strength reduction.

pub mod close;
pub mod counters;
pub mod induction;
pub mod middle_exit;
pub mod restart;
pub mod rotate;
pub mod twice;
pub mod waits;
