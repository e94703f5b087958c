//! How a launch is run.

use std::time::Instant;

/// The order in which threads get their turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// Later blocks, warps and lanes go first.
    pub reversed: bool,
    /// The lanes of a warp run together. Otherwise each runs alone until it has to wait.
    pub lockstep: bool,
    /// Lanes take their turns from this one on, round their warp. Its multiples of 32 do the same for warps, and what
    /// is left of those for blocks. So each thread is first under one rotation, and last under another.
    pub rotation: u32,
}

impl Schedule {
    pub const FORWARD: Self = Self { reversed: false, lockstep: true, rotation: 0 };
    pub const BACKWARD: Self = Self { reversed: true, lockstep: true, rotation: 0 };
}

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub schedule: Schedule,
    /// How much work one block may do. Simple arithmetic on one warp counts 1, and other instructions up to 64.
    pub budget: u64,
    /// How many bytes of global memory a batch of blocks may touch, and a launch may store to.
    pub max_memory: u64,
    /// Whether using unwritten shared memory is a fault.
    pub tracks_unwritten: bool,
    /// Whether the same goes for unwritten registers and local memory, quotients by zero, and shuffles from absent lanes.
    pub tracks_unspecified: bool,
    /// With that, an index that overflows 32 signed bits is undefined too.
    pub tracks_overflow: bool,
    /// What each byte of local memory holds until it is written.
    pub unwritten_local: u8,
    /// Runs every block on the calling thread, one after another.
    pub in_order: bool,
    /// Whether to look for races and other [hazards](crate::Hazard).
    pub finds_hazards: bool,
    /// With that, the lanes of one warp never race. Machine code does not show where they synchronise.
    pub warps_in_step: bool,
    /// When to give up.
    pub deadline: Option<Instant>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            schedule: Schedule::FORWARD,
            budget: 1 << 30,
            max_memory: 4 << 30,
            tracks_unwritten: true,
            tracks_unspecified: false,
            tracks_overflow: false,
            unwritten_local: 0,
            in_order: false,
            finds_hazards: false,
            warps_in_step: false,
            deadline: None,
        }
    }
}
