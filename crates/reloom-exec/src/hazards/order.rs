//! Happens-before, as vector clocks with an entry for each warp.
//!
//! One counter gives the time of every access, and ticks at each synchronisation. Barriers and warp collectives are
//! followed exactly. Fences are followed generously: a fence publishes all that its warp has done or seen, and a warp that
//! reads a strong write sees all that was published before it. So no clock grows with the number of blocks.

use reloom_ir::Scope;

use super::cell::{PENDING, Record};
use crate::lanes::{Lanes, each_lane};

pub(crate) type Time = u32;

/// The clock stops here, and nothing more is reported.
const LAST_TIME: Time = PENDING - 1;

/// Of each warp or lane, the accesses before this time.
type Clock = Lanes<Time>;

fn join(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, &other)| *own = other.max(*own));
}

/// What is ordered before a warp's next access.
#[derive(Clone, Default)]
struct View {
    warps: Clock,
    /// So is each access before this time that has been published.
    horizon: Time,
}

struct Block {
    start: Time,
    id: [u32; 3],
    /// To other blocks.
    published: Option<Box<Clock>>,
}

#[derive(Default)]
pub(crate) struct Order {
    /// The lanes of a warp are ordered by running together.
    pub is_in_step: bool,
    now: Time,
    /// When the running block started, and when it last met at a barrier.
    start: Time,
    floor: Time,
    blocks: Vec<Block>,
    views: Vec<View>,
    /// For each thread, the other lanes of its warp. It is empty until part of a warp synchronises.
    lanes: Vec<Clock>,
    /// To the rest of the running block.
    published: Clock,
    /// What the warps that have arrived at each barrier bring.
    barriers: [View; 16],
}

impl Order {
    pub fn new(warps: usize, is_in_step: bool) -> Self {
        Self { is_in_step, views: vec![View::default(); warps], ..Self::default() }
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    fn tick(&mut self) -> Time {
        self.now = LAST_TIME.min(self.now + 1);
        self.now
    }

    pub(super) fn start_block(&mut self, id: [u32; 3]) {
        self.start = self.tick();
        self.floor = self.start;
        self.blocks.push(Block { start: self.start, id, published: None });
        self.views.iter_mut().chain(&mut self.barriers).for_each(|view| view.horizon = 0);
    }

    pub(super) fn is_of_running_block(&self, record: Record) -> bool {
        record.time >= self.start
    }

    fn block_of(&self, record: Record) -> &Block {
        &self.blocks[self.blocks.partition_point(|it| it.start <= record.time) - 1]
    }

    pub(super) fn blocks_of(&self, records: [Record; 2]) -> Option<[[u32; 3]; 2]> {
        (self.now < LAST_TIME).then(|| records.map(|it| self.block_of(it).id))
    }

    #[inline(always)]
    pub(super) fn precedes(&self, old: Record, new: Record) -> bool {
        if old.time >= self.start && (old.time < self.floor || old.thread == new.thread && old.time != PENDING) {
            return true;
        }
        let (view, warp) = (&self.views[new.warp()], old.warp());
        if old.time < self.start {
            return old.time < view.horizon
                && self.block_of(old).published.as_ref().is_some_and(|it| old.time < it[warp]);
        }
        let met_lane =
            || self.lanes.get(usize::from(new.thread)).is_some_and(|it| old.time < it[usize::from(old.thread % 32)]);
        old.time < view.warps[warp].max(view.horizon.min(self.published[warp]))
            || warp == new.warp() && (self.is_in_step && old.time != PENDING || met_lane())
    }

    pub fn meet_lanes(&mut self, warp: usize, members: u32, alive: u32) {
        let now = self.tick();
        if alive & !members == 0 {
            self.views[warp].warps[warp] = now;
            return;
        }
        self.lanes.resize(self.views.len() * 32, Clock::default());
        let (clocks, mut common) = (&mut self.lanes[warp * 32..], Clock::default());
        for lane in each_lane(members) {
            join(&mut common, &clocks[lane]);
            common[lane] = now;
        }
        each_lane(members).for_each(|lane| clocks[lane] = common);
    }

    /// All the lanes of one warp or two meet.
    pub fn meet_warps(&mut self, warps: std::ops::Range<usize>) {
        let (now, mut common) = (self.tick(), View::default());
        for warp in warps.clone() {
            join(&mut common.warps, &self.views[warp].warps);
            (common.warps[warp], common.horizon) = (now, common.horizon.max(self.views[warp].horizon));
        }
        self.views[warps].fill(common);
    }

    pub fn arrive_at_barrier(&mut self, number: usize, warp: usize) {
        let now = self.tick();
        let (brought, view) = (&mut self.barriers[number], &self.views[warp]);
        join(&mut brought.warps, &view.warps);
        (brought.warps[warp], brought.horizon) = (now, brought.horizon.max(view.horizon));
    }

    pub(super) fn leave_barrier(&mut self, number: usize, warps: u32, is_whole: bool) {
        let brought = std::mem::take(&mut self.barriers[number]);
        for warp in each_lane(warps) {
            let view = &mut self.views[warp];
            join(&mut view.warps, &brought.warps);
            view.horizon = view.horizon.max(brought.horizon);
        }
        if is_whole {
            self.floor = self.tick();
        }
    }

    pub fn release(&mut self, warp: usize, scope: Scope) {
        let now = self.tick();
        let view = &self.views[warp];
        let mut seen = self.published.map(|it| it.min(view.horizon).max(self.floor));
        join(&mut seen, &view.warps);
        seen[warp] = now;
        join(&mut self.published, &seen);
        if let Some(block) = self.blocks.last_mut().filter(|_| scope > Scope::Block) {
            join(block.published.get_or_insert_default(), &seen);
        }
    }

    /// The warp sees all that has been published so far.
    pub fn acquire(&mut self, warp: usize) {
        self.views[warp].horizon = self.tick();
    }

    /// The access has read what was written at this time. No fence need follow, since NVIDIA's own samples have none.
    #[inline(always)]
    pub(super) fn acquire_if_strong(&mut self, record: Record, written: Time) {
        if record.scope.is_some() {
            let view = &mut self.views[record.warp()];
            view.horizon = view.horizon.max(written);
        }
    }

    pub(super) fn floor(&self) -> Time {
        self.floor
    }
}
