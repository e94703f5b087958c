//! Tells the detector of hazards what the running lanes do.

use reloom_ir::{Access, Arrival, Ordering, Scope, Space};

use super::memory::Target;
use super::{Group, Machine, Outcome, State, Warp, stop};
use crate::address::{MAX_BUFFERS, SHARED_WINDOW, region_of};
use crate::hazards::{Action, Footprints, Memory, Record, Spot};
use crate::lanes::{Lanes, each_lane, mask_from};
use crate::program::{Exit, Transfer};

impl Target {
    /// Nothing for memory that only one thread can write.
    #[inline(always)]
    fn spot(self) -> Option<Spot> {
        match self {
            Target::Global(address) => Some(Spot::Global(address)),
            Target::Shared(offset) => Some(Spot::Shared(offset)),
            Target::Local(_) | Target::Parameter(_) => None,
        }
    }
}

fn scope_of(access: Access, action: Action) -> Option<Scope> {
    match access.ordering {
        Ordering::Volatile => Some(Scope::System),
        _ if access.is_strong() || matches!(action, Action::Atomic | Action::CompareExchange) => Some(access.scope),
        _ => None,
    }
}

impl Machine<'_> {
    /// A weak access by the running warp's first thread, unless nothing is watched.
    #[inline(always)]
    pub(super) fn record(&self, action: Action, line: u32) -> Option<Record> {
        let time = self.detector.as_ref()?.order.now();
        Some(Record { time, line, thread: self.warp as u16 * 32, bytes: 0, action, scope: None, is_warp_data: false })
    }

    /// The same for an instruction, whose order and strength take effect here.
    #[inline(always)]
    pub(super) fn begin_access(&mut self, transfer: &Transfer, action: Action) -> Option<Record> {
        self.detector.as_ref()?;
        let scope = scope_of(transfer.access, action);
        if self.program.communicates {
            self.note_strength(transfer, Record { scope, ..self.record(action, transfer.line)? });
        }
        let Access { ordering, space, .. } = transfer.access;
        let is_warp_data = ordering == Ordering::Volatile && space == Space::Shared && !self.program.has_flags;
        Some(Record { scope, is_warp_data, ..self.record(action, transfer.line)? })
    }

    #[inline(never)]
    fn note_strength(&mut self, transfer: &Transfer, record: Record) {
        let (access, lanes) = (transfer.access, self.registers.active);
        self.fence(access.ordering, access.scope, transfer.line);
        let base = self.registers.get(transfer.address)[lanes.trailing_zeros() as usize % 32];
        let memory = match Target::of(access.space, base.wrapping_add(transfer.displacement)).spot() {
            Some(Spot::Global(address)) => match region_of(address) {
                (number @ ..MAX_BUFFERS, _) => Memory::Buffer(number),
                _ => Memory::Variables,
            },
            Some(_) => Memory::Shared,
            None => return,
        };
        if let Some(detector) = &mut self.detector {
            detector.strengths.note_access(memory, record, access.ordering, lanes);
        }
    }

    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope, line: u32) {
        let Some(detector) = &mut self.detector else { return };
        detector.strengths.note_fence(self.warp, ordering, scope, line, self.registers.active);
        if ordering.releases() {
            detector.order.release(self.warp, scope);
        }
    }

    #[inline(always)]
    pub(super) fn watch_load(&mut self, transfer: &Transfer) {
        let Some(record) = self.begin_access(transfer, Action::Load) else { return };
        match transfer.access.space {
            Space::Shared => {
                let offsets = self.shared_offsets(transfer, 0);
                self.watch_shared_load(&offsets, self.registers.active, transfer.access.bytes(), record)
            }
            Space::Global | Space::Generic => self.watch_each_lane(transfer, record),
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn watch_shared_load(&mut self, offsets: &Lanes<u32>, lanes: u32, bytes: u32, record: Record) {
        if let Some(detector) = &mut self.detector {
            detector.load_shared(offsets, lanes, bytes, record);
        }
    }

    #[inline(never)]
    pub(super) fn watch_each_lane(&mut self, transfer: &Transfer, record: Record) {
        let bases = self.registers.get(transfer.address);
        for lane in each_lane(self.registers.active) {
            let target = Target::of(transfer.access.space, bases[lane].wrapping_add(transfer.displacement));
            self.watch(target, transfer.access.bytes(), lane, record);
        }
    }

    #[inline(always)]
    pub(super) fn watch(&mut self, target: Target, bytes: u32, lane: usize, record: Record) {
        match (&mut self.detector, target.spot()) {
            (Some(detector), Some(Spot::Global(address)))
                if record.action == Action::Load && detector.global.ignores(address) => {}
            (Some(detector), Some(spot)) => {
                detector.access(spot, bytes, Record { thread: record.thread + lane as u16, ..record })
            }
            _ => {}
        }
    }

    /// Before the store is made, since one that changes nothing is harmless.
    #[inline(always)]
    pub(super) fn watch_store(&mut self, target: Target, size: u32, lane: usize, bits: u64, record: Record) {
        if target.spot().is_none() {
            return;
        }
        let is_held = |(old, is_unwritten): (u64, bool)| !is_unwritten && (old ^ bits) << (64 - 8 * size) == 0;
        let is_silent =
            (record.scope.is_none() || record.is_warp_data) && self.read(target, size, lane).is_ok_and(is_held);
        match (&mut self.detector, target, record.action) {
            _ if is_silent => self.watch(target, size, lane, Record { action: Action::SilentStore, ..record }),
            (Some(detector), Target::Shared(offset), Action::Copy) => {
                detector.start_copy(offset, Record { thread: record.thread + lane as u16, ..record })
            }
            _ => self.watch(target, size, lane, record),
        }
    }

    #[inline(always)]
    pub(super) fn watch_order(&mut self, transfer: &Transfer) -> Outcome {
        if self.overtaking.is_some() { self.watch_order_of_each_lane(transfer) } else { Ok(()) }
    }

    #[inline(never)]
    fn watch_order_of_each_lane(&mut self, transfer: &Transfer) -> Outcome {
        let addresses = self.aligned_addresses(transfer)?;
        let Some(overtaking) = &mut self.overtaking else { return Ok(()) };
        for lane in each_lane(self.registers.active) {
            let address = match Target::of(transfer.access.space, addresses[lane]) {
                Target::Global(address) => address,
                Target::Shared(offset) => SHARED_WINDOW + u64::from(offset),
                Target::Local(_) | Target::Parameter(_) => continue,
            };
            let wave = self.warp as u8 >> u8::from(self.program.interface.has_wide_waves);
            let outcome = overtaking.access(address, transfer.access.bytes(), wave, transfer.line);
            outcome.map_err(|kind| stop(kind, 1 << lane, transfer.line))?;
        }
        Ok(())
    }

    /// The group is about to wait at the barrier with this number.
    pub(super) fn watch_arrival(&mut self, group: &Group, number: usize) {
        let Some(now) = self.record(Action::Load, 0) else { return };
        let aligned = |it: &Group| {
            let segment = &self.program.segments[it.segment as usize];
            let thread = now.thread + it.lanes.trailing_zeros() as u16;
            matches!(segment.exit, Exit::Barrier { arrival: Arrival::Aligned, .. }).then_some(Record {
                line: segment.line,
                thread,
                ..now
            })
        };
        let mut waiting = self.warps[self.warp].groups.iter().filter(|it| it.state == State::AtBarrier(number as u8));
        let apart = waiting.find(|it| it.segment != group.segment).and_then(aligned).zip(aligned(group));
        let Some(detector) = &mut self.detector else { return };
        detector.order.arrive_at_barrier(number, self.warp);
        // A reader of machine code may make two barriers of one instruction.
        if let Some((first, second)) = apart.filter(|_| !detector.order.is_in_step) {
            detector.report(Spot::Barrier, [first, second]);
        }
    }

    /// The warps that wait at this barrier are about to go on.
    pub(super) fn watch_departure(&mut self, number: usize, threads: Option<u32>) {
        self.overtaking.iter_mut().for_each(|it| it.pass_barrier());
        let Some(detector) = &mut self.detector else { return };
        let waits = |warp: &Warp| warp.groups.iter().any(|it| it.state == State::AtBarrier(number as u8));
        let waiting = mask_from(|at| self.warps.get(at).is_some_and(waits));
        detector.leave_barrier(
            number,
            waiting,
            threads == Some(0) || waiting.count_ones() as usize == self.warps.len(),
        );
    }

    /// Every collective orders its lanes' accesses, as it does on the hardware.
    pub(super) fn meet_lanes(&mut self, members: u32) {
        if let Some(detector) = &mut self.detector {
            detector.order.meet_lanes(self.warp, members, self.warps[self.warp].alive);
        }
    }

    pub fn footprints(&self) -> Footprints {
        self.detector.as_ref().map(|it| it.global.footprints()).unwrap_or_default()
    }

    /// Moves what was found to the trace.
    pub fn finish_watching(&mut self) {
        let Some(detector) = self.detector.take() else { return };
        for conflict in &detector.conflicts {
            let place = match conflict.spot {
                Spot::Shared(offset) => self.describe(Target::Shared(offset)),
                Spot::Global(address) => self.describe(Target::Global(address)),
                Spot::Barrier => String::new(),
            };
            self.trace.hazards.push(conflict.describe(place, self.launch.block));
        }
        (self.trace.has_benign_race, self.trace.strengths) = (detector.has_benign_race, detector.strengths);
    }
}
