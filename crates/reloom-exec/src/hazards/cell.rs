//! What one word of memory remembers of its accesses, and which pairs of accesses race.

use reloom_ir::Scope;

use super::order::{Order, Time};

/// The time of a copy that has not been waited for.
pub(super) const PENDING: Time = Time::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Action {
    #[default]
    Load,
    /// A weak store of the value that is there already.
    SilentStore,
    Store,
    /// A store that another thread has repeated, with the same value.
    RepeatedStore,
    Copy,
    Atomic,
    CompareExchange,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    pub time: Time,
    pub line: u32,
    /// Its number in its block.
    pub thread: u16,
    /// A bit for each byte of the word. With none, the record is empty.
    pub bytes: u8,
    pub action: Action,
    /// A weak access has none.
    pub scope: Option<Scope>,
    /// It is volatile only so that a warp's lanes may share data in step. To other warps it is weak.
    pub is_warp_data: bool,
}

impl Record {
    #[inline(always)]
    pub fn warp(self) -> usize {
        usize::from(self.thread / 32) % 32
    }

    #[inline(always)]
    pub fn changes_memory(self) -> bool {
        !matches!(self.action, Action::Load | Action::SilentStore)
    }

    #[inline(always)]
    fn is_weaker_than(self, other: Self) -> bool {
        other.scope.is_some() && (self.scope.is_none() || self.is_warp_data && !other.is_warp_data)
    }
}

pub(super) enum Clash {
    None,
    Benign,
    /// With this earlier access.
    Race(Record),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    /// The last access that changed the word.
    pub write: Record,
    /// Two others. The first stays until an access that is ordered after it takes its place.
    pub others: [Record; 2],
}

impl Cell {
    /// As [`Self::admit`] for a weak access, but only if all that matters came before `floor` or from the same thread.
    #[inline(always)]
    pub fn admit_plainly(&mut self, new: Record, floor: Time) -> bool {
        let is_past = |old: &Record| (old.time < floor) | (old.thread == new.thread) & (old.time != PENDING);
        let is_harmless = |old: &Record| is_past(old) | (old.action == Action::Load) & (new.action == Action::Load);
        let is_plain = is_past(&self.write) & is_harmless(&self.others[0]) & is_harmless(&self.others[1]);
        if is_plain && new.changes_memory() {
            self.write = new;
        } else if is_plain {
            self.others[usize::from(!is_past(&self.others[0]))] = new;
        }
        is_plain
    }

    /// Compares an access with those before it, and remembers it.
    #[inline(always)]
    pub fn admit(&mut self, new: Record, order: &mut Order) -> Clash {
        if self.write.scope.is_some() && new.action != Action::Store {
            order.acquire_if_strong(new, self.write.time);
        }
        let mut worst = Clash::None;
        for old in std::iter::once(&mut self.write).chain(&mut self.others) {
            let are_loads = old.action == Action::Load && new.action == Action::Load;
            if old.bytes & new.bytes != 0 && !are_loads && !order.precedes(*old, new) {
                match (clash(old, new, order), &worst) {
                    (Clash::None, _) | (_, Clash::Race(_)) => {}
                    (found, _) => worst = found,
                }
            }
        }
        let displaced = if new.changes_memory() { std::mem::replace(&mut self.write, new) } else { new };
        // An earlier write matters still if it is weaker than this one, or if it was to other bytes.
        let is_kept = !new.changes_memory()
            || displaced.bytes & !new.bytes != 0
            || displaced.bytes != 0 && displaced.is_weaker_than(new);
        if is_kept && (displaced.time != PENDING || !new.changes_memory()) {
            let first = self.others[0];
            self.others[usize::from(first.bytes != 0 && !order.precedes(first, new))] = displaced;
        }
        worst
    }
}

/// Of two accesses to one byte that are not ordered, and are not both loads.
#[cold]
fn clash(old: &mut Record, new: Record, order: &Order) -> Clash {
    use Action::*;
    let needed = if order.is_of_running_block(*old) { Scope::Block } else { Scope::Cluster };
    let crosses_warps = (old.is_warp_data || new.is_warp_data) && old.warp() != new.warp();
    if old.scope.min(new.scope) >= Some(needed) && !crosses_warps {
        // A reader of machine code takes accesses that race to be volatile.
        let is_volatile = |it: Record| it.scope == Some(Scope::System) && matches!(it.action, Load | Store);
        return if is_volatile(*old) || is_volatile(new) { Clash::Benign } else { Clash::None };
    }
    match (old.action, new.action) {
        (Store | RepeatedStore, SilentStore) => {
            old.action = RepeatedStore;
            Clash::Benign
        }
        (Load | SilentStore, Load | SilentStore) | (RepeatedStore, Load) | (Copy, SilentStore) => Clash::Benign,
        // A loop round `atomicCAS` takes its first guess from a plain load.
        (Load, CompareExchange) | (CompareExchange, Load) => Clash::Benign,
        _ => Clash::Race(*old),
    }
}
