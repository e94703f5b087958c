//! The qualifiers that CUDA and HIP share.

use reloom_ir::{Global, Space};

pub const QUALIFIERS: &str = "__device__ __forceinline__";

pub fn align(bytes: u32) -> String {
    format!("__align__({bytes})")
}

pub fn space_qualifier(global: &Global) -> &'static str {
    match global.space {
        _ if global.is_managed => "__managed__",
        Space::Shared => "__shared__",
        Space::Constant => "__constant__",
        _ => "__device__",
    }
}
