//! Barriers in shared memory.

use reloom_ir::{Brings, Mbarrier, MbarrierAction, Type};

use super::{Done, Given, rank_of};
use crate::FaultKind;
use crate::lanes::each_lane;
use crate::machine::control::classes;
use crate::machine::memory::Target;
use crate::machine::{Group, Machine, Outcome, State, stop};
use crate::program::Register;

const MOST_ARRIVALS: i64 = (1 << 20) - 1;

/// The phase that is open.
pub(super) struct Phase {
    is_odd: bool,
    /// In each phase, and still in this one.
    expected: i64,
    awaited: i64,
    bytes: i64,
}

impl Machine<'_> {
    pub(super) fn mbarrier<'a>(
        &mut self,
        group: Group,
        barrier: Mbarrier,
        given: impl Fn(usize) -> Given<'a>,
        result: Option<Register>,
    ) -> Outcome {
        let parity = |it: Given| it.find("parity").map_or(it.get("state") >> 63, |parity| parity & 1) != 0;
        if let MbarrierAction::Test { blocks: true, .. } = barrier.action {
            let keys = std::array::from_fn(|lane| given(lane).get("barrier") << 1 | u64::from(parity(given(lane))));
            for (key, lanes) in classes(&keys, group.lanes) {
                let state = State::AtMbarrier { address: (key >> 1) as u32, parity: key & 1 != 0 };
                self.park(Group { lanes, state, ..group.clone() });
            }
            return Ok(());
        }
        let (mut results, mut state) = ([0; 32], State::Ready);
        for given in each_lane(group.lanes).map(given) {
            let outcome = match barrier.action {
                MbarrierAction::Test { .. } => self.has_ended(given.word("barrier"), parity(given)).map(|has_ended| {
                    if has_ended {
                        self.see_published()
                    } else {
                        state = State::Yielded
                    }
                    has_ended.into()
                }),
                _ => self.update_barrier(barrier, given),
            };
            results[given.lane] = outcome.map_err(|kind| stop(kind, 1 << given.lane, given.line))?;
        }
        if let Some(result) = result {
            self.registers.set(result, &results);
            self.registers.set_undefined(result, 0);
        }
        self.park(Group { segment: group.segment + 1, state, ..group });
        Ok(())
    }

    /// Gives the state, whose top bit is the parity of the phase that was open.
    fn update_barrier(&mut self, barrier: Mbarrier, given: Given) -> Done<u64> {
        let (address, [count, bytes]) = (given.word("barrier"), ["count", "bytes"].map(|it| given.get(it) as i64));
        if !barrier.is_remote && rank_of(address) != self.cluster.rank {
            return Err(FaultKind::Misuse("this form cannot reach a barrier in another block"));
        }
        if barrier.action == MbarrierAction::Init {
            if !address.is_multiple_of(8) || !(1..=MOST_ARRIVALS).contains(&count) {
                return Err(FaultKind::Misuse("a barrier needs 8 aligned bytes, and a count from 1 to 2^20 - 1"));
            }
            self.write(Target::Shared(address), 8, given.lane, (0, false), Type::I64)?;
            self.units.barriers.insert(address, Phase { is_odd: false, expected: count, awaited: count, bytes: 0 });
            return Ok(0);
        }
        // Several threads may all invalidate one barrier.
        if barrier.action == MbarrierAction::Invalidate {
            self.units.barriers.remove(&address);
            return Ok(0);
        }
        let state = u64::from(self.phase(address)?.is_odd) << 63;
        let (arrivals, bytes) = match barrier.action {
            MbarrierAction::Arrive { brings, drops, .. } => {
                let arrivals = if brings == Brings::Count { count } else { 1 };
                self.phase(address)?.expected -= if drops { arrivals } else { 0 };
                (arrivals, bytes)
            }
            // The thread's copies were made as they started.
            MbarrierAction::TrackCopies { adds } => {
                if let Some(detector) = &mut self.detector {
                    detector.commit_copies(self.warp, 1 << given.lane);
                    detector.wait_for_copies(self.warp, 1 << given.lane, 0);
                }
                ((!adds).into(), 0)
            }
            MbarrierAction::Complete => (0, -bytes),
            _ => (0, bytes),
        };
        self.publish();
        self.count_at(address, arrivals, bytes).map(|()| state)
    }

    fn phase(&mut self, address: u32) -> Done<&mut Phase> {
        self.units.barriers.get_mut(&address).ok_or(FaultKind::Misuse("this barrier has not been initialised"))
    }

    /// So many threads arrive, and so many more bytes are to come.
    pub(super) fn count_at(&mut self, address: u32, arrivals: i64, bytes: i64) -> Done {
        // A phase cannot stay open for ever just because nothing has asked about it.
        if self.phase(address)?.awaited < arrivals {
            self.finish_work_for(address)?;
        }
        let phase = self.phase(address)?;
        (phase.awaited, phase.bytes) = (phase.awaited - arrivals, phase.bytes + bytes);
        match (phase.awaited, phase.bytes) {
            (..0, _) => return Err(FaultKind::Misuse("more threads arrive at this barrier than it expects")),
            (0, 0) => (phase.is_odd, phase.awaited) = (!phase.is_odd, phase.expected),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn has_ended(&mut self, address: u32, parity: bool) -> Done<bool> {
        if self.phase(address)?.is_odd == parity {
            self.finish_work_for(address)?;
        }
        Ok(self.phase(address)?.is_odd != parity)
    }

    /// Finishes what counts at the barrier, the oldest first, until its phase ends.
    fn finish_work_for(&mut self, address: u32) -> Done {
        let was_odd = self.phase(address)?.is_odd;
        while self.phase(address)?.is_odd == was_odd && (self.deliver_to(address)? || self.finish_jobs_for(address)?) {}
        Ok(())
    }
}
