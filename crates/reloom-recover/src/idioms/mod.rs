//! Restores operations that a compiler spells as several: divisions, rotates, packed bytes and the fast intrinsics.

mod bytes;
pub mod division;
pub mod intrinsics;
pub mod shuffles;
