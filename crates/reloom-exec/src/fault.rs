//! The ways in which a run goes wrong.

use crate::Hazard;
use crate::launch::Triple;

/// What stopped a run, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}, in thread {} of block {}", Triple(*.thread), Triple(*.block))]
pub struct Fault {
    pub kind: FaultKind,
    pub thread: [u32; 3],
    pub block: [u32; 3],
    /// The input line, or 0.
    pub line: u32,
    /// The first race before it, if they were looked for. That may be its cause.
    pub hazard: Option<Box<Hazard>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("out-of-bounds {bytes}-byte {} at {place}", if *.is_store { "store" } else { "load" })]
    OutOfBounds { bytes: u32, is_store: bool, is_shared: bool, place: String },
    #[error("misaligned {bytes}-byte access at {place}")]
    Misaligned { bytes: u32, place: String },
    #[error("store to read-only memory at {place}")]
    ReadOnly { place: String },
    #[error("a value from unwritten shared memory reaches {0}")]
    Unwritten(Use),
    #[error("a quotient by zero, an unwritten register or unwritten local memory reaches {0}")]
    Unspecified(Use),
    #[error(
        "unsafe on the GPU: this may overtake another wave's access on line {0}, which is not waited for before the barrier"
    )]
    Overtakes(u32),
    #[error("{place} changes while the work that line {line} started may still be reading it")]
    InUse { place: String, line: u32 },
    #[error("{0}")]
    Misuse(&'static str),
    #[error("{0} can never complete")]
    Deadlock(&'static str),
    #[error("barrier {0} does not exist")]
    NoSuchBarrier(u32),
    #[error("an indirect call's target is not a function with that signature")]
    BadCall,
    #[error("the kernel traps")]
    Trap,
    #[error("the instruction budget is spent")]
    Budget,
    #[error("the run passes the limit on {0}")]
    Limit(&'static str),
    #[error("the host is out of memory")]
    OutOfMemory,
    #[error("cannot run {0}")]
    Unsupported(String),
}

impl FaultKind {
    /// Whether the executor gave up, so that the fault says nothing against the kernel.
    pub fn is_inconclusive(&self) -> bool {
        matches!(self, Self::Budget | Self::Limit(_) | Self::OutOfMemory | Self::Unsupported(_))
    }
}

/// Where an undefined value starts to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Use {
    #[error("a store")]
    Store,
    #[error("an address")]
    Address,
    #[error("a branch")]
    Branch,
    #[error("`printf`")]
    Print,
}

impl Fault {
    /// One that no thread is to blame for.
    pub(crate) fn of_launch(kind: FaultKind) -> Self {
        Self { kind, thread: [0; 3], block: [0; 3], line: 0, hazard: None }
    }
}
