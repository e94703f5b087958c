//! Makes random CUDA kernels from a seed, each with a launch under which it has exactly one result.
//!
//! [`general`] kernels use most of the language, and [`tensor`] kernels are operators as a tensor compiler schedules them.

pub mod case;
pub mod data;
pub mod general;
pub mod syntax;
pub mod tensor;

use serde_json::Value;

/// One kernel. Its global names end in its tag, so that many can share a file.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What it computes, such as `Matmul_Add_Relu`.
    pub family: String,
    pub name: String,
    /// What goes before the source, once in a file.
    pub prelude: &'static str,
    pub source: String,
    /// A launch file that needs no other file.
    pub launch: Value,
}
