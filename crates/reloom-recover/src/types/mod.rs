//! Recovers types: `float` where the input says only "32 bits", signatures, and what pointers point at.

pub mod declare;
pub mod dimensions;
pub mod flags;
pub mod mangling;
pub mod retype;
pub mod usage;
