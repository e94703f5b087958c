//! Finds data races by happens-before, copies that are used before their wait, and barriers at which a warp diverges.
//!
//! Each word of memory remembers a few of its accesses, as in ThreadSanitizer. So a race may be missed, but each one that
//! is reported is between two accesses that were made.

mod cell;
mod global;
mod order;
mod overtaking;
mod report;
mod shared;
mod strengths;

pub(crate) use self::cell::{Action, Record};
use self::cell::{Clash, PENDING};
use self::global::GlobalShadow;
pub(crate) use self::global::{Footprints, Watched};
pub(crate) use self::order::Order;
pub(crate) use self::overtaking::Overtaking;
pub(crate) use self::report::{Conflict, Spot, keep_distinct};
pub use self::report::{Hazard, HazardKind, Party};
use self::shared::{Parts, SharedShadow};
pub use self::strengths::Shown;
pub(crate) use self::strengths::{Memory, Strengths};
use crate::lanes::{Lanes, each_lane};

pub(crate) struct Detector {
    pub order: Order,
    pub strengths: Strengths,
    pub conflicts: Vec<Conflict>,
    /// Some accesses were not ordered, in a way that does no harm under this launch.
    pub has_benign_race: bool,
    shared: SharedShadow,
    pub global: GlobalShadow,
}

impl Detector {
    pub fn new(order: Order, shared_bytes: u32, watched: Watched) -> Self {
        let (strengths, conflicts, has_benign_race) = Default::default();
        let (shared, global) = (SharedShadow::new(shared_bytes), GlobalShadow::new(watched));
        Self { order, strengths, conflicts, has_benign_race, shared, global }
    }

    pub fn start_block(&mut self, block: [u32; 3]) {
        self.shared.abandon_copies();
        self.shared.start_interval();
        self.order.start_block(block);
        self.strengths.start_block();
    }

    /// `warps` has a bit for each one that waited, and `is_whole` says that the barrier is the whole block's.
    pub fn leave_barrier(&mut self, number: usize, warps: u32, is_whole: bool) {
        self.order.leave_barrier(number, warps, is_whole);
        if is_whole {
            self.shared.start_interval();
        }
    }

    /// A load by these lanes of the warp whose first thread is the record's.
    #[inline(always)]
    pub fn load_shared(&mut self, offsets: &Lanes<u32>, lanes: u32, bytes: u32, record: Record) {
        if !self.shared.defer(offsets, lanes, bytes, record) {
            self.load_each_lane(offsets, lanes, bytes, record);
        }
    }

    #[inline(never)]
    fn load_each_lane(&mut self, offsets: &Lanes<u32>, lanes: u32, bytes: u32, record: Record) {
        let enter = |left, extra| left | self.shared.enter_plainly(offsets, extra, lanes, record, self.order.floor());
        let is_plain = bytes >= 4 && record.scope.is_none();
        for lane in each_lane(if is_plain { (0..bytes).step_by(4).fold(0, enter) } else { lanes }) {
            self.access(Spot::Shared(offsets[lane]), bytes, Record { thread: record.thread + lane as u16, ..record });
        }
    }

    /// Whether a warp's weak store of words was entered. If not, it must be told again, thread by thread.
    #[inline(always)]
    pub fn store_shared(&mut self, offsets: &Lanes<u32>, lanes: u32, silent_lanes: u32, record: Record) -> bool {
        self.recall_loads(self.shared.parts(offsets));
        let (floor, silent) = (self.order.floor(), Record { action: Action::SilentStore, ..record });
        record.scope.is_none()
            && self.shared.enter_plainly(offsets, 0, lanes & !silent_lanes, record, floor) == 0
            && self.shared.enter_plainly(offsets, 0, lanes & silent_lanes, silent, floor) == 0
    }

    /// One thread's access, which is aligned to its size.
    #[inline(always)]
    pub fn access(&mut self, spot: Spot, bytes: u32, record: Record) {
        if let Spot::Shared(offset) = spot
            && record.action != Action::Load
        {
            self.recall_loads(self.shared.part(offset));
        }
        for extra in (0..bytes).step_by(4) {
            let (spot, first) = spot.plus(extra);
            let record = Record { bytes: ((1 << bytes.min(4)) - 1) << first, ..record };
            let cell = match spot {
                Spot::Shared(offset) => self.shared.cell(offset, self.order.floor()),
                Spot::Global(address) => self.global.cell(address, record.action != Action::Load),
                Spot::Barrier => None,
            };
            let Some(cell) = cell else {
                // Whatever this flag would have ordered must not look like a race.
                self.order.acquire_if_strong(record, self.order.now());
                continue;
            };
            match cell.admit(record, &mut self.order) {
                Clash::None => {}
                Clash::Benign => self.has_benign_race = true,
                Clash::Race(earlier) => self.report(spot, [earlier, record]),
            }
        }
    }

    #[inline(always)]
    fn recall_loads(&mut self, parts: Parts) {
        for load in self.shared.note_write(parts) {
            self.load_each_lane(&load.offsets, load.lanes, load.bytes, load.record);
        }
    }

    /// A word of `cp.async`, which nothing is ordered after until its thread has waited for it.
    pub fn start_copy(&mut self, offset: u32, record: Record) {
        self.access(Spot::Shared(offset), 4, Record { time: PENDING, action: Action::Copy, ..record });
        self.shared.start_copy(record.thread, offset);
    }

    pub fn commit_copies(&mut self, warp: usize, lanes: u32) {
        self.shared.commit_copies(warp, lanes);
    }

    pub fn wait_for_copies(&mut self, warp: usize, lanes: u32, groups_left: u32) {
        self.shared.finish_copies(warp, lanes, groups_left, self.order.now());
    }

    #[cold]
    pub fn report(&mut self, spot: Spot, records: [Record; 2]) {
        if let Some(blocks) = self.order.blocks_of(records) {
            keep_distinct(&mut self.conflicts, Conflict { spot, records, blocks }, Conflict::lines);
        }
    }
}
