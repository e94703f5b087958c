//! The AMD GPUs that code is translated for.

use reloom_ir::Cores;

/// The GPUs that [`translate`](crate::translate) builds for. The waves of the last three have 64 lanes.
pub const GPUS: [&str; 9] =
    ["gfx1100", "gfx1101", "gfx1102", "gfx1151", "gfx1200", "gfx1201", "gfx90a", "gfx942", "gfx950"];

/// Of one of [`GPUS`]. They have as many lanes as its waves.
pub(crate) fn cores(gpu: &str) -> Cores {
    match gpu {
        "gfx90a" => Cores::Cdna2,
        _ if gpu.starts_with("gfx9") => Cores::Cdna3,
        _ if gpu.starts_with("gfx12") => Cores::Rdna4,
        _ => Cores::Rdna3,
    }
}
