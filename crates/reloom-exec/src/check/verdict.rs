//! What a check is given, and what it finds.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use reloom_ir::Type;

use super::suspicion::Suspicion;
use crate::{Fault, Hazard, Launch, Place, Shown, printf};

#[derive(Clone, Debug, Default)]
pub struct CheckOptions {
    /// The one launch to use.
    pub launch: Option<Launch>,
    /// Allows no tolerance and no other contraction.
    pub exact: bool,
    /// Also cuts buffers to what the first kernel touches, so that a load that has lost its guard faults.
    pub fit_buffers: bool,
    /// A generated launch in which an index of the first kernel overflows proves no difference.
    pub small_indices: bool,
    pub seed: u64,
    /// Values to try before any others.
    pub suspicion: Option<Suspicion>,
    /// Tries only those, and so finds a difference or is undecided.
    pub is_brief: bool,
    /// By the kernel that shows less.
    pub shown: Shown,
    /// The second kernel's GPU takes any alignment, and its reader has assumed one of each pointer among the arguments.
    pub assumes_alignment: bool,
    /// One compiler made both kernels, so a rare test that only one has, and that never turned, leaves them undecided.
    pub compares_decisions: bool,
    /// The indices of the parameters that a source declares `__restrict__`.
    pub restricted: Vec<usize>,
    /// A launch that it excuses counts as a doubt.
    pub excuse: Option<Excuse>,
    /// The verdict is undecided if the search has not ended by then.
    pub deadline: Option<Instant>,
    /// Rises by one for each launch that is tried.
    pub progress: Option<Arc<AtomicUsize>>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Same {
        closeness: Closeness,
        launches: u32,
        /// The share of each kernel's instructions that ran.
        coverage: [f64; 2],
    },
    Different {
        evidence: Evidence,
        launch: Box<Launch>,
    },
    Undecided(Doubt),
}

/// Why two kernels are undecided. It reads as its reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Doubt {
    /// For a program.
    pub cause: Cause,
    /// For a person.
    pub reason: String,
}

/// The kinds of [`Doubt`] that a caller may act on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The first kernel faults under every launch that was tried.
    Faults,
    /// Neither kernel stored or printed anything.
    NoEffects,
    /// A store or a `printf` of the first kernel never ran, or none of its barriers did.
    UnreachedInFirst,
    /// A store or a `printf` of the second kernel never ran.
    UnreachedInSecond,
    /// The first kernel's result depends on the order of its threads.
    Order,
    /// Only the reason says.
    #[default]
    Other,
}

impl Cause {
    pub(super) fn because(self, reason: impl Into<String>) -> Doubt {
        Doubt { cause: self, reason: reason.into() }
    }
}

impl From<String> for Doubt {
    fn from(reason: String) -> Self {
        Cause::Other.because(reason)
    }
}

impl From<&str> for Doubt {
    fn from(reason: &str) -> Self {
        Cause::Other.because(reason)
    }
}

impl Deref for Doubt {
    type Target = str;

    fn deref(&self) -> &str {
        &self.reason
    }
}

/// Says whether the difference that a launch shows is no evidence against the second kernel.
#[derive(Clone)]
pub struct Excuse(pub Arc<dyn Fn(&Launch) -> bool + Send + Sync>);

impl fmt::Debug for Excuse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Excuse")
    }
}

/// The default is bit for bit, with all NaNs counted as one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Closeness {
    /// The largest relative tolerance that a value needed.
    pub tolerance: f64,
    /// Some value agreed only when the kernels were fused or unfused alike.
    pub contraction: bool,
    /// Some value differed by more than the sign of a zero.
    pub(super) is_rounded: bool,
}

impl Closeness {
    pub(super) fn tolerate(&mut self, tolerance: f64, distance: f64) {
        self.include(Self { tolerance, contraction: false, is_rounded: distance > 0.0 });
    }

    pub(super) fn include(&mut self, other: Self) {
        self.tolerance = self.tolerance.max(other.tolerance);
        self.contraction |= other.contraction;
        self.is_rounded |= other.is_rounded;
    }
}

#[derive(Clone, Debug)]
pub enum Evidence {
    /// The first value in memory that differs, as each kernel leaves it.
    Store { place: Place, ty: Type, values: [u64; 2] },
    /// The first calls that differ. One kernel may have made no more.
    Print(Box<[Option<printf::Call>; 2]>),
    /// Only the second kernel faults.
    Fault(Fault),
    /// Only the second kernel has a race.
    Hazard(Box<Hazard>),
}

pub(super) fn located(fault: &Fault) -> String {
    if fault.line == 0 { fault.to_string() } else { format!("{fault}, at line {}", fault.line) }
}
