//! Finds the parameter or the variable that lies at an offset.

mod offsets;
mod parameters;
mod signature;

pub use offsets::{Base, Bounds, Offsets, Region, address_in};
pub use parameters::{Parameters, Signature};
pub use signature::{Pointee, declared_size, pointees};
