//! What the detector found, and how that reads.

use std::fmt;

use super::cell::{Action, PENDING, Record};
use crate::launch::{Triple, coordinates};

/// One pair of lines is reported once, and no more pairs than this.
const MOST_HAZARDS: usize = 16;

/// Two operations that a GPU may carry out in either order, with different results. The run goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    pub kind: HazardKind,
    /// Such as `byte 12 of buffer 0`.
    pub place: String,
    /// In the order in which they ran.
    pub parties: [Party; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HazardKind {
    Race,
    /// The first party is a `cp.async` that had not been waited for.
    UnfinishedCopy,
    /// Lanes of one warp wait at two instructions, where all must be at one.
    DivergentBarrier,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Party {
    /// Such as `a load`.
    pub action: &'static str,
    pub line: u32,
    pub thread: [u32; 3],
    pub block: [u32; 3],
}

impl Hazard {
    pub(crate) fn lines(&self) -> [u32; 2] {
        sorted(self.parties.each_ref().map(|it| it.line))
    }

    /// Without its parties.
    pub fn title(&self) -> String {
        match self.kind {
            HazardKind::Race => format!("data race at {}", self.place),
            HazardKind::UnfinishedCopy => format!("race with a copy to {} that has not been waited for", self.place),
            HazardKind::DivergentBarrier => "the lanes of a warp diverge to two barriers".into(),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in thread {} of block {}", self.action, Triple(self.thread), Triple(self.block))
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [first, second] = &self.parties;
        write!(f, "{}: {first}, at line {}, and {second}, at line {}", self.title(), first.line, second.line)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Spot {
    Shared(u32),
    Global(u64),
    Barrier,
}

impl Spot {
    /// Also gives the byte's place in its word.
    #[inline(always)]
    pub(super) fn plus(self, bytes: u32) -> (Self, u32) {
        match self {
            Spot::Shared(offset) => (Spot::Shared(offset.wrapping_add(bytes)), offset % 4),
            Spot::Global(address) => (Spot::Global(address.wrapping_add(bytes.into())), address as u32 % 4),
            Spot::Barrier => (self, 0),
        }
    }
}

/// A hazard in the detector's own terms.
pub(crate) struct Conflict {
    pub spot: Spot,
    pub records: [Record; 2],
    pub blocks: [[u32; 3]; 2],
}

impl Conflict {
    pub(super) fn lines(&self) -> [u32; 2] {
        sorted(self.records.map(|it| it.line))
    }

    pub fn describe(&self, place: String, block_shape: [u32; 3]) -> Hazard {
        let kind = match self.spot {
            Spot::Barrier => HazardKind::DivergentBarrier,
            _ if self.records[0].time == PENDING => HazardKind::UnfinishedCopy,
            _ => HazardKind::Race,
        };
        let party = |at: usize| {
            let Record { action, line, thread, .. } = self.records[at];
            let action = match action {
                _ if kind == HazardKind::DivergentBarrier => "a barrier",
                Action::Load => "a load",
                Action::SilentStore | Action::Store | Action::RepeatedStore => "a store",
                Action::Copy => "a copy",
                Action::Atomic | Action::CompareExchange => "an atomic",
            };
            Party { action, line, thread: coordinates(thread.into(), block_shape), block: self.blocks[at] }
        };
        Hazard { kind, place, parties: [party(0), party(1)] }
    }
}

fn sorted([a, b]: [u32; 2]) -> [u32; 2] {
    [a.min(b), a.max(b)]
}

pub(crate) fn keep_distinct<T>(kept: &mut Vec<T>, new: T, lines: impl Fn(&T) -> [u32; 2]) {
    if kept.len() < MOST_HAZARDS && kept.iter().all(|it| lines(it) != lines(&new)) {
        kept.push(new);
    }
}
