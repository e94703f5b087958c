//! Barriers in shared memory. A phase ends when the expected arrivals and the expected bytes have all come.

use serde::{Deserialize, Serialize};

use super::BARRIER;
use crate::Type;
use crate::form::{Part, Slot, when};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mbarrier {
    pub action: MbarrierAction,
    /// The barrier may be in another block of the cluster.
    pub is_remote: bool,
    /// Otherwise an arrival releases, and a test that succeeds acquires.
    pub is_relaxed: bool,
    /// Its scope is the cluster and not the block.
    pub spans_cluster: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MbarrierAction {
    Init,
    Invalidate,
    /// With `drops`, later phases expect that many fewer. The state stands for the phase that was open.
    Arrive {
        brings: Brings,
        drops: bool,
        gives_state: bool,
    },
    /// More bytes are to come.
    Expect,
    /// Some have come.
    Complete,
    /// Whether the phase with this parity or state has ended. One that `blocks` tries until it has, and gives nothing.
    Test {
        by_parity: bool,
        patience: Patience,
        blocks: bool,
    },
    /// Arrives when the thread's `cp.async` copies have finished. With `adds`, that is on top of what was expected.
    TrackCopies {
        adds: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Brings {
    One,
    Count,
    /// One arrival, and a number of bytes to expect.
    Bytes,
}

/// How long a test may sleep before it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Patience {
    None,
    Default,
    Given,
}

impl Mbarrier {
    /// On the block's own barrier, with the default order.
    pub const fn plain(action: MbarrierAction) -> Self {
        Self { action, is_remote: false, is_relaxed: false, spans_cluster: false }
    }

    pub(super) fn name(self) -> &'static str {
        use MbarrierAction::*;
        match self.action {
            Init => "mbarrier_init",
            Invalidate => "mbarrier_invalidate",
            Arrive { drops: true, .. } => "mbarrier_arrive_drop",
            Arrive { brings: Brings::Bytes, .. } if self.is_remote => "mbarrier_arrive_expect_remote",
            Arrive { brings: Brings::Bytes, .. } => "mbarrier_arrive_expect",
            Arrive { .. } if self.is_remote => "mbarrier_arrive_remote",
            Arrive { .. } => "mbarrier_arrive",
            Expect => "mbarrier_expect",
            Complete => "mbarrier_complete",
            Test { blocks: true, .. } => "mbarrier_wait",
            Test { patience: Patience::None, .. } => "mbarrier_test",
            Test { .. } => "mbarrier_try_wait",
            TrackCopies { .. } => "cp_async_arrive",
        }
    }

    pub(super) fn mnemonic(self) -> String {
        use MbarrierAction::*;
        let (verb, ordering) = match self.action {
            Init => ("mbarrier.init".into(), ""),
            Invalidate => ("mbarrier.inval".into(), ""),
            Arrive { brings, drops, .. } => {
                let expects = when(brings == Brings::Bytes, ".expect_tx");
                (format!("mbarrier.arrive{}{expects}", when(drops, "_drop")), "release")
            }
            Expect => ("mbarrier.expect_tx".into(), "relaxed"),
            Complete => ("mbarrier.complete_tx".into(), "relaxed"),
            Test { by_parity, patience, .. } => {
                let verb = if patience == Patience::None { "test_wait" } else { "try_wait" };
                (format!("mbarrier.{verb}{}", when(by_parity, ".parity")), "acquire")
            }
            TrackCopies { adds } => (format!("cp.async.mbarrier.arrive{}", when(!adds, ".noinc")), ""),
        };
        let ordering = if self.is_relaxed { "relaxed" } else { ordering };
        let order = format!(".{ordering}.{}", if self.spans_cluster { "cluster" } else { "cta" });
        let order = when(self.is_relaxed || self.spans_cluster, &order);
        format!("{verb}{order}.shared{}.b64", when(self.is_remote, "::cluster"))
    }

    pub(super) fn parts(self) -> Vec<Part> {
        use MbarrierAction::*;
        let (barrier, word) = (Part::at(BARRIER), |name| Part::Operand(Slot::word(name)));
        match self.action {
            Init => vec![barrier, word("count")],
            Invalidate | TrackCopies { .. } => vec![barrier],
            Expect | Complete => vec![barrier, word("bytes")],
            Arrive { brings, gives_state, .. } => {
                let mut parts = vec![if gives_state { Part::Result(Type::I64) } else { Part::Sink }, barrier];
                parts.extend(
                    (brings != Brings::One).then(|| word(if brings == Brings::Count { "count" } else { "bytes" })),
                );
                parts
            }
            Test { by_parity, patience, blocks } => {
                let phase = if by_parity { word("parity") } else { Part::Operand(Slot::value("state", Type::I64)) };
                let (result, limit) = (Part::Result(Type::Bool), word("nanoseconds"));
                let parts = [(!blocks).then_some(result), Some(barrier), Some(phase)];
                parts.into_iter().flatten().chain((patience == Patience::Given).then_some(limit)).collect()
            }
        }
    }
}
