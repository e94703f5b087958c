//! Restores `volatile` on shared memory, which leaves no mark on the instructions.
//!
//! A write and a read that may reach one location from two threads, with no barrier between, race unless they are
//! volatile. Threads of different warps can only count on such a pair if one waits, fences or tests a flag. Lanes of
//! one warp can also count on running in lockstep, for two writes too, and on AMD's GPUs in global memory too. Each
//! access of a pair becomes volatile, with all that run beside it.

mod intervals;
mod lanes;
mod waits;

use reloom_ir::graph::Block;
use reloom_ir::{Access, BarrierKind, Cache, Effect, Ordering, Scope, Space};
use rustc_hash::FxHashSet;

use self::intervals::{Intervals, Segment};
use self::lanes::{Lanes, Rows};
use super::branches;
use crate::layout::{Bounds, Offsets};
use crate::{Action, Dag, Flow, Id, Step, StepId};

/// Past this many pairs, the rest are taken to race.
const MAX_PAIRS: usize = 1 << 22;
/// How many accesses apart two may be and still be compared for lockstep, which keeps the cost linear.
const FURTHEST_APART: usize = 256;
const WARP_SIZE: u32 = 32;

/// One access that may be to the memory in question.
struct Touch {
    step: StepId,
    block: Block,
    /// `None` for a generic address.
    offset: Option<Id>,
    bytes: u32,
    /// The first byte and the last that it can be.
    range: Option<Bounds>,
    reads: bool,
    writes: bool,
    is_weak: bool,
}

impl Touch {
    fn is_apart_from(&self, other: &Touch) -> bool {
        self.range.zip(other.range).is_some_and(|(a, b)| a.is_apart_from(b))
    }
}

fn touches(flow: &Flow, max_threads: Option<u32>, space: Space) -> Vec<Touch> {
    let (mut offsets, guesses) = (Offsets::new(flow, max_threads), waits::first_guesses(flow));
    let steps = flow.blocks.iter().flat_map(|(block, data)| data.steps.iter().map(move |&step| (block, step)));
    let touch = |(block, step): (Block, StepId)| {
        let data = &flow.steps[step];
        let access = data.access().filter(|it| it.space == space || it.space == Space::Generic && it.is_strong())?;
        let offset = (access.space == space).then(|| data.operands[0]);
        let range = offset.filter(|_| space == Space::Shared).and_then(|it| offsets.reach(it, access.bytes()));
        let reads = !matches!(data.action, Action::Effect(Effect::Store(_)));
        let writes = !matches!(data.action, Action::Effect(Effect::Load(_)));
        Some(Touch { step, block, offset, bytes: access.bytes(), range, reads, writes, is_weak: !access.is_strong() })
    };
    steps.filter(|(_, step)| !guesses.contains(step)).filter_map(touch).collect()
}

fn stops_block(step: &Step) -> bool {
    let Action::Effect(Effect::Barrier(kind, _)) = step.action else { return false };
    kind != BarrierKind::Arrive && step.operands[1] == Dag::ZERO
}

fn stops_warp(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Barrier(..) | Effect::WarpSync | Effect::Wave(_)))
}

struct Analysis<'a> {
    flow: &'a Flow,
    of_block: Intervals,
    of_warp: Intervals,
    lanes: Lanes<'a>,
    /// The reads that a loop repeats until they change.
    polls: FxHashSet<StepId>,
    /// Those, and the fences and sleeps.
    waits: Vec<StepId>,
}

impl Analysis<'_> {
    /// A thread that polls may go on to another barrier than the one that it waits for, or to none.
    fn may_overlap_in_time(&self, a: StepId, b: StepId) -> bool {
        let is_poll = self.polls.contains(&a) || self.polls.contains(&b);
        self.of_block.share_start(a, b) && (is_poll || self.of_block.share_end(a, b))
    }

    fn races(&mut self, write: &Touch, read: &Touch, is_beside_wait: bool) -> bool {
        if write.is_apart_from(read) || !(write.is_weak || read.is_weak) {
            return false;
        }
        if is_beside_wait && self.may_overlap_in_time(write.step, read.step) {
            return true;
        }
        let (Some(to), Some(from)) = (write.offset, read.offset) else { return false };
        let is_flag = [to, from].iter().all(|&it| self.flow.dag.constant_of(it).is_some());
        if is_flag && self.of_warp.share_start(write.step, read.step) && self.of_warp.share_end(write.step, read.step) {
            return !self.lanes.are_one_thread(write, read);
        }
        self.meet_in_lockstep(write, read, [to, from])
    }

    fn meet_in_lockstep(&mut self, write: &Touch, read: &Touch, [to, from]: [Id; 2]) -> bool {
        let (is_read_after, is_read_before) =
            (self.of_warp.leads(write.step, read.step), self.of_warp.leads(read.step, write.step));
        let distance = self.flow.dag.distance(to, from);
        // An update of one location, which no compiler can reorder.
        if !is_read_after && (!is_read_before || distance == Some(0)) {
            return false;
        }
        // Buffers that take turns are read after one barrier and filled before the next. If nothing here tells their
        // addresses apart, a compiler cannot either, and keeps their order.
        let may_take_turns = self.of_warp.follows_barrier(read.step)
            && self.of_warp.precedes_barrier(write.step)
            && !(is_read_after && is_read_before);
        let is_near = distance.is_some_and(|it| it.unsigned_abs() < (WARP_SIZE * write.bytes).into());
        (!may_take_turns || is_near || self.lanes.are_known(to, from)) && self.lanes.may_meet(write, read)
    }
}

/// A loop that would never end if its load were weak waits for another thread, in whatever memory.
pub fn mark_spins(flow: &mut Flow) {
    for poll in waits::polls(flow, stops_block).into_iter().filter(|it| it.is_only_way_out) {
        let may_change = |access: &&mut Access| matches!(access.space, Space::Global | Space::Generic | Space::Shared);
        if let Some(access) = flow.steps[poll.step].access_mut().filter(may_change).filter(|it| !it.is_strong()) {
            *access = Access { ordering: Ordering::Volatile, scope: Scope::System, cache: Cache::Default, ..*access };
        }
    }
}

/// Marks each write and each other access that two lanes of one warp are seen to make to one byte, one after the other.
/// Where a compiler cannot see their distance it keeps their order, and lockstep does the rest.
pub fn mark_lockstep(flow: &mut Flow, max_threads: Option<u32>, space: Space) {
    let touches = touches(flow, max_threads, space);
    if touches.len() < 2 || !touches.iter().any(|it| it.writes) {
        return;
    }
    let (facts, mut of_warp) = (branches::facts(flow), Intervals::new(flow, stops_warp));
    let shapes = [Rows::Wide, Rows::Narrow].map(|rows| Lanes::new(flow, &facts, max_threads, rows, &touches));
    let (mut shapes, mut ordered): (Vec<Lanes>, _) = (shapes.into_iter().flatten().collect(), FxHashSet::default());
    // Unless there is one row, the wrong shape would have the ordinary stores that fill a tile collide.
    let has_one_row = shapes.len() == 1;
    let conflict = |a: &Touch, b: &Touch| (a.writes || b.writes) && (has_one_row || a.reads || b.reads);
    let pairs = touches
        .iter()
        .enumerate()
        .flat_map(|(at, a)| touches[at + 1..].iter().take(FURTHEST_APART).map(move |b| (a, b)));
    for (a, b) in pairs.filter(|(a, b)| conflict(a, b) && (a.is_weak || b.is_weak) && !a.is_apart_from(b)) {
        let Some((first, second)) = a.offset.zip(b.offset) else { continue };
        let is_one_place = flow.dag.distance(first, second) == Some(0);
        if !is_one_place
            && (of_warp.leads(a.step, b.step) || of_warp.leads(b.step, a.step))
            && shapes.iter_mut().any(|lanes| lanes.are_seen_to_meet(a, b))
        {
            ordered.extend([a, b].into_iter().filter(|it| it.is_weak).map(|it| it.step));
        }
    }
    for step in ordered {
        let Some(access) = flow.steps[step].access_mut() else { continue };
        (access.ordering, access.cache) = (Ordering::Volatile, Cache::Default);
    }
}

/// For shared memory.
pub fn mark_volatile(flow: &mut Flow, max_threads: Option<u32>) {
    mark_races(flow, max_threads);
    mark_lockstep(flow, max_threads, Space::Shared);
}

fn mark_races(flow: &mut Flow, max_threads: Option<u32>) {
    let touches = touches(flow, max_threads, Space::Shared);
    if !touches.iter().any(|it| it.is_weak) {
        return;
    }
    let facts = branches::facts(flow);
    let may_change =
        |step: &StepId| flow.steps[*step].access().is_some_and(|it| it.is_strong() || it.space == Space::Shared);
    let polls: FxHashSet<StepId> =
        waits::polls(flow, stops_block).iter().map(|it| it.step).filter(may_change).collect();
    let waits =
        flow.placed_steps().into_iter().filter(|it| polls.contains(it) || waits::orders(&flow.steps[*it])).collect();
    let (of_block, of_warp) = (Intervals::new(flow, stops_block), Intervals::new(flow, stops_warp));
    let Some(lanes) = Lanes::new(flow, &facts, max_threads, Rows::Wide, &touches) else { return };
    let mut analysis = Analysis { flow, of_block, of_warp, lanes, polls, waits };
    let is_beside_wait = |touch: &Touch| analysis.waits.iter().any(|&it| analysis.may_overlap_in_time(it, touch.step));
    let are_beside_wait: Vec<bool> = touches.iter().map(is_beside_wait).collect();
    let (mut racing, mut pairs) = (FxHashSet::<Segment>::default(), 0);
    for (write, &write_waits) in touches.iter().zip(&are_beside_wait).filter(|(it, _)| it.writes) {
        for (read, &read_waits) in touches.iter().zip(&are_beside_wait).filter(|(it, _)| it.reads) {
            if !analysis.of_block.share_start(write.step, read.step) {
                continue;
            }
            pairs += 1;
            let segments = [write, read].map(|it| analysis.of_warp.segment(it.step));
            let is_new = segments.iter().any(|it| !racing.contains(it));
            if is_new && (pairs > MAX_PAIRS || analysis.races(write, read, write_waits || read_waits)) {
                racing.extend(segments);
            }
        }
    }
    let races = |it: &&Touch| racing.contains(&analysis.of_warp.segment(it.step));
    // A flag, and what it hands over, were declared `volatile`, which holds for the stores that clear them too.
    let fixed = |it: &Touch| flow.dag.constant_of(it.offset?).filter(|_| !analysis.polls.is_empty());
    let flags: FxHashSet<_> = touches.iter().filter(races).filter_map(fixed).collect();
    let is_volatile = |it: &&Touch| it.is_weak && (races(it) || fixed(it).is_some_and(|it| flags.contains(&it)));
    for touch in touches.iter().filter(is_volatile).collect::<Vec<_>>() {
        flow.steps[touch.step].access_mut().into_iter().for_each(|access| access.ordering = Ordering::Volatile);
    }
}
