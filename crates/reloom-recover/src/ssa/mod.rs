//! Leaves SSA form: simultaneous assignments get an order, and variables that hold one quantity become one.

pub mod assignments;
pub mod coalesce;
