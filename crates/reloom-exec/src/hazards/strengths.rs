//! How strong a run's accesses and fences were, to tell whether another run has lost some of that.
//!
//! One order of threads on sequentially consistent memory gives the same results without them.

use std::collections::BTreeMap;

use reloom_ir::{Ordering, Scope};

use super::cell::{Action, Record};

/// How much of what orders accesses a form of code shows, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shown {
    #[default]
    All,
    /// That there are atomics, and strong accesses and fences beyond the block, as in SASS.
    BeyondBlock,
    /// The same without stores: on RDNA3 a relaxed one is plain, and a release is only a wait.
    WithoutStores,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Memory {
    Shared,
    Buffer(usize),
    /// Two kernels number their variables differently.
    Variables,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Load,
    Store,
    Atomic,
}

/// Of the accesses of one kind to one memory. A weak access has no scope.
#[derive(Clone, Copy)]
struct Accesses {
    weakest: Option<Scope>,
    strongest: Option<Scope>,
    strong_count: u64,
    /// Of one of the strongest.
    line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fence {
    scope: Scope,
    acquires: bool,
    releases: bool,
    is_sequential: bool,
}

impl Fence {
    fn covers(self, other: Self) -> bool {
        self.scope >= other.scope
            && self.acquires >= other.acquires
            && self.releases >= other.releases
            && self.is_sequential >= other.is_sequential
    }
}

#[derive(Clone, Copy)]
struct Tally {
    count: u64,
    line: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Strengths {
    accesses: BTreeMap<(Memory, Kind), Accesses>,
    /// An access that acquires or releases counts as one too.
    fences: BTreeMap<Fence, Tally>,
    /// A bit for each warp that has made a weak store since its last release, and a strong read since its last acquire.
    unreleased: u32,
    unacquired: u32,
    /// Whether a strong write has followed such a store, and whether a weak load has followed such a read.
    is_unfenced: [bool; 2],
    /// A bit for each warp that has fenced after a strong read, and whether a weak load has followed that.
    acquired: u32,
    has_fenced_load: bool,
    /// A bit for each warp that has just released, one for each that has then signalled, and whether a store has followed.
    released: u32,
    signalled: u32,
    has_late_store: bool,
}

impl Strengths {
    pub fn start_block(&mut self) {
        (self.unreleased, self.unacquired, self.acquired, self.released, self.signalled) = Default::default();
    }

    pub fn note_access(&mut self, memory: Memory, record: Record, ordering: Ordering, lanes: u32) {
        let kind = match record.action {
            Action::Load => Kind::Load,
            Action::Atomic | Action::CompareExchange => Kind::Atomic,
            _ => Kind::Store,
        };
        if memory != Memory::Shared {
            self.note_order(kind, record, ordering);
        }
        let scope = record.scope.map(|it| if memory == Memory::Shared { Scope::Block } else { it });
        let fresh = Accesses { weakest: scope, strongest: scope, strong_count: 0, line: record.line };
        let all = self.accesses.entry((memory, kind)).or_insert(fresh);
        all.weakest = all.weakest.min(scope);
        all.strong_count += scope.map_or(0, |_| lanes.count_ones().into());
        if scope > all.strongest {
            (all.strongest, all.line) = (scope, record.line);
        }
    }

    fn note_order(&mut self, kind: Kind, record: Record, ordering: Ordering) {
        let own = 1 << record.warp();
        self.has_late_store |= kind == Kind::Store && self.signalled & own != 0;
        if kind == Kind::Atomic && (ordering.releases() || self.released & own != 0) {
            self.signalled |= own;
        }
        self.released &= !own;
        match (record.scope, kind) {
            (None, Kind::Load) => {
                self.is_unfenced[1] |= self.unacquired & own != 0;
                self.has_fenced_load |= self.acquired & own != 0;
            }
            (None, _) => self.unreleased |= own,
            (Some(_), _) => {
                self.is_unfenced[0] |= kind != Kind::Load && self.unreleased & own != 0;
                self.unacquired |= if kind == Kind::Store || ordering.acquires() { 0 } else { own };
                self.acquired |= if ordering.acquires() { own } else { 0 };
            }
        }
    }

    pub fn note_fence(&mut self, warp: usize, ordering: Ordering, scope: Scope, line: u32, lanes: u32) {
        let (acquires, releases) = (ordering.acquires(), ordering.releases());
        self.acquired |= self.unacquired & u32::from(acquires) << warp;
        self.unacquired &= !(u32::from(acquires) << warp);
        self.unreleased &= !(u32::from(releases) << warp);
        self.released |= u32::from(releases) << warp;
        if acquires || releases {
            let fence = Fence { scope, acquires, releases, is_sequential: ordering == Ordering::Sequential };
            self.fences.entry(fence).or_insert(Tally { count: 0, line }).count += u64::from(lanes.count_ones());
        }
    }

    /// What `other` has lost or weakened, and its line.
    pub fn lost_in(&self, other: &Self, shown: Shown) -> Option<(&'static str, u32)> {
        let access = self.accesses.iter().find(|&(&key, own)| !other.keeps_accesses(key, own, shown));
        if let Some((&(_, kind), own)) = access {
            return Some((if kind == Kind::Atomic { "atomic" } else { "strong access" }, own.line));
        }
        let count = |of: &Self, fence: Fence| -> u64 {
            of.fences.iter().filter(|(it, _)| it.covers(fence)).map(|(_, tally)| tally.count).sum()
        };
        let is_moved = (0..2).any(|at| other.is_unfenced[at] && !self.is_unfenced[at])
            || other.has_late_store && !self.has_late_store
            || self.has_fenced_load && !other.has_fenced_load;
        let is_lost = |fence: Fence| match shown {
            Shown::All => is_moved || count(other, fence) < count(self, fence),
            Shown::WithoutStores if !fence.acquires => false,
            _ => fence.scope >= Scope::Device && other.fences.keys().all(|it| it.scope < Scope::Device),
        };
        self.fences.iter().find(|&(&fence, _)| is_lost(fence)).map(|(_, tally)| ("fence", tally.line))
    }

    fn keeps_accesses(&self, (memory, kind): (Memory, Kind), theirs: &Accesses, shown: Shown) -> bool {
        let needed = |scope: Option<Scope>| match kind {
            _ if shown == Shown::All => scope,
            Kind::Store if shown == Shown::WithoutStores => None,
            Kind::Atomic => Some(Scope::Block),
            _ => scope.filter(|&it| it >= Scope::Device).map(|_| Scope::Device),
        };
        let [same, atomic] = [kind, Kind::Atomic].map(|kind| self.accesses.get(&(memory, kind)));
        let stand_ins = || same.into_iter().chain(atomic.filter(|_| kind != Kind::Atomic));
        // How often a load polls depends on timing, and atomics may be merged.
        let is_counted = kind == Kind::Store && shown == Shown::All;
        stand_ins().map(|it| it.strongest).max().flatten() >= needed(theirs.strongest)
            && same.is_none_or(|it| it.weakest >= needed(theirs.weakest))
            && (!is_counted || stand_ins().map(|it| it.strong_count).sum::<u64>() >= theirs.strong_count)
    }
}
