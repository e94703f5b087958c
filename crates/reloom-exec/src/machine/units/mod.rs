//! The units of Hopper and Blackwell that work by themselves: the copy engine, the tensor cores and their barriers.
//!
//! Work shows a missing wait at both ends. What it is going to write is spoilt when it starts, and what it reads must stay
//! as it is until it finishes. It finishes only when a thread waits for it.

mod bulk;
mod descriptor;
mod mbarrier;
mod tensor_memory;
mod warpgroup;

use reloom_ir::form::Slot;
use reloom_ir::{Intrinsic, Scope};
use rustc_hash::FxHashMap;

use self::bulk::{Delivery, Shipment};
use self::mbarrier::Phase;
use self::tensor_memory::{Job, TensorMemory};
use super::memory::Target;
use super::{Group, Machine, Outcome, State, stop};
use crate::address::{in_block, rank_of};
use crate::hazards::Action;
use crate::lanes::{Lanes, each_lane};
use crate::program::Register;
use crate::{FaultKind, Use};

type Done<T = ()> = Result<T, FaultKind>;

/// The unit in which shared memory is read.
const PIECE: u32 = 16;

/// A thread of the cluster: its block's rank, and its number there.
type Thread = (usize, usize);

/// Work that a thread or a warp has started, in the groups that it has committed.
struct Groups<T> {
    open: Vec<T>,
    committed: Vec<Vec<T>>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { open: Vec::new(), committed: Vec::new() }
    }
}

impl<T> Groups<T> {
    fn commit(&mut self) {
        self.committed.push(std::mem::take(&mut self.open));
    }

    fn take_all_but(&mut self, pending: u8) -> Vec<T> {
        self.committed.drain(..self.committed.len().saturating_sub(pending.into())).flatten().collect()
    }
}

/// In the order of the threads.
fn all_work<T>(groups: FxHashMap<Thread, Groups<T>>) -> impl Iterator<Item = T> {
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|&(thread, _)| thread);
    groups.into_iter().flat_map(|(_, it)| it.committed.into_iter().flatten().chain(it.open))
}

/// What some work found in shared memory when it started, by the address of each piece.
#[derive(Default)]
struct Snapshot {
    pieces: FxHashMap<u32, Piece>,
    line: u32,
}

#[derive(Clone, Copy, PartialEq)]
struct Piece {
    bits: u128,
    is_unwritten: bool,
}

#[derive(Default)]
pub(super) struct Units {
    /// By address.
    barriers: FxHashMap<u32, Phase>,
    deliveries: Vec<Delivery>,
    shipments: FxHashMap<Thread, Groups<Shipment>>,
    /// By the first thread of the warp.
    products: FxHashMap<Thread, Groups<Snapshot>>,
    jobs: Vec<(Thread, Job)>,
    /// By rank.
    memories: FxHashMap<usize, TensorMemory>,
}

/// One lane's operands.
#[derive(Clone, Copy)]
struct Given<'a> {
    slots: &'a [Slot],
    values: &'a [Lanes<u64>],
    lane: usize,
    line: u32,
}

impl Given<'_> {
    fn find(self, name: &str) -> Option<u64> {
        self.slots.iter().position(|it| it.name == name).map(|at| self.values[at][self.lane])
    }

    fn get(self, name: &str) -> u64 {
        self.find(name).unwrap_or(0)
    }

    fn word(self, name: &str) -> u32 {
        self.get(name) as u32
    }
}

impl Machine<'_> {
    pub(super) fn intrinsic(
        &mut self,
        group: Group,
        op: Intrinsic,
        operands: &[Register],
        results: &[Register],
    ) -> Outcome {
        let (slots, line) = (op.slots(), self.program.segments[group.segment as usize].line);
        operands.iter().try_for_each(|&it| self.require_defined(it, Use::Address, line))?;
        let values: Vec<Lanes<u64>> = operands.iter().map(|&it| self.registers.get(it)).collect();
        let given = |lane| Given { slots: &slots, values: &values, lane, line };
        let mut lanes = group.lanes;
        match op {
            Intrinsic::ClusterArrive { .. } => self.arrive_in_cluster(lanes),
            Intrinsic::ClusterWait { .. } => {
                self.wait_for_cluster(group);
                return Ok(());
            }
            Intrinsic::Mbarrier(barrier) => return self.mbarrier(group, barrier, given, results.first().copied()),
            Intrinsic::Cancelled(_) => results.iter().for_each(|&it| self.set_uniform(it, 0)),
            // Its first lane stands for the warp.
            _ if op.is_convergent() => lanes &= 1 << self.warps[self.warp].alive.trailing_zeros(),
            _ => {}
        }
        for lane in each_lane(lanes) {
            self.start(op, given(lane)).map_err(|kind| stop(kind, 1 << lane, line))?;
        }
        self.park(Group { segment: group.segment + 1, ..group });
        Ok(())
    }

    fn start(&mut self, op: Intrinsic, given: Given) -> Done {
        let (thread, warp) = (self.thread(given.lane), self.thread(0));
        match op {
            Intrinsic::Bulk(copy) => self.start_bulk_copy(copy, given)?,
            Intrinsic::RemoteStore(words) => {
                let words = ["x", "y", "z", "w"].into_iter().take(words.into()).map(|it| given.word(it));
                self.deliver_words(given.word("to"), given.word("barrier"), words)?
            }
            // No cluster is ever cancelled, so each does its own work.
            Intrinsic::CancelCluster { multicasts } => {
                for rank in (0..self.cluster.resting.len()).filter(|&it| multicasts || it == thread.0) {
                    let [to, barrier] = ["to", "barrier"].map(|it| in_block(given.word(it), rank));
                    self.deliver_words(to, barrier, [0; 4])?;
                }
            }
            Intrinsic::BulkCommit => self.units.shipments.entry(thread).or_default().commit(),
            Intrinsic::BulkWait { pending, .. } => {
                let finished = self.units.shipments.entry(thread).or_default().take_all_but(pending);
                finished.into_iter().try_for_each(|it| self.ship(it))?
            }
            Intrinsic::GroupCommit => self.units.products.entry(warp).or_default().commit(),
            Intrinsic::GroupWait(pending) => {
                let finished = self.units.products.entry(warp).or_default().take_all_but(pending);
                finished.iter().try_for_each(|it| self.require_unchanged(it))?
            }
            Intrinsic::Tensor(op) => self.start_tensor_op(op, given)?,
            // Every access is seen at once by every unit, and registers are not scarce.
            _ => {}
        }
        Ok(())
    }

    /// The stores and the products that nothing has waited for.
    pub(super) fn finish_units(&mut self) -> Outcome {
        let Units { shipments, products, .. } = std::mem::take(&mut self.units);
        for product in all_work(products) {
            self.require_unchanged(&product).map_err(|kind| stop(kind, 1, product.line))?;
        }
        for shipment in all_work(shipments) {
            let line = shipment.source.line;
            self.ship(shipment).map_err(|kind| stop(kind, 1, line))?;
        }
        Ok(())
    }

    /// Lets the running warp's lanes go on that wait at a barrier in memory or at the cluster's, if they can.
    pub(super) fn wake(&mut self) -> Outcome {
        for index in 0..self.warps[self.warp].groups.len() {
            let Group { state, lanes, segment, .. } = self.warps[self.warp].groups[index];
            let blame = |kind| stop(kind, lanes, self.program.segments[segment as usize].line);
            let may_go = match state {
                State::AtMbarrier { address, parity } => self.has_ended(address, parity).map_err(blame)?,
                State::AtCluster => self.has_cluster_arrived(lanes),
                _ => false,
            };
            if may_go {
                self.see_published();
                let group = &mut self.warps[self.warp].groups[index];
                (group.segment, group.state) = (segment + 1, State::Ready);
            }
        }
        Ok(())
    }

    fn thread(&self, lane: usize) -> Thread {
        (self.cluster.rank, self.warp * 32 + lane)
    }

    /// The ranks that a multicast names.
    fn receivers(&self, blocks: u64) -> Done<Vec<usize>> {
        match blocks >> self.cluster.resting.len() {
            0 => Ok(each_lane(blocks as u32).collect()),
            _ => Err(FaultKind::Misuse("this names a block that the cluster does not have")),
        }
    }

    pub(super) fn publish(&mut self) {
        self.detector.iter_mut().for_each(|it| it.order.release(self.warp, Scope::Block));
    }

    fn see_published(&mut self) {
        self.detector.iter_mut().for_each(|it| it.order.acquire(self.warp));
    }

    fn piece(&mut self, address: u32) -> Done<Piece> {
        let [low, high] = [0, 8].map(|at| self.read(Target::Shared(address + at), 8, 0));
        let ((low, low_unwritten), (high, high_unwritten)) = (low?, high?);
        Ok(Piece { bits: u128::from(high) << 64 | u128::from(low), is_unwritten: low_unwritten && high_unwritten })
    }

    /// Up to 8 bytes of shared memory as they were when the work started, and whether they were unwritten.
    fn sample(&mut self, snapshot: &mut Snapshot, address: u32, lane: usize) -> Done<(u64, bool)> {
        let start = address / PIECE * PIECE;
        let piece = match snapshot.pieces.get(&start) {
            Some(&piece) => piece,
            None => {
                if let Some(record) = self.record(Action::Load, snapshot.line) {
                    self.watch(Target::Shared(start), PIECE, lane, record);
                }
                self.trace.cost += 1;
                *snapshot.pieces.entry(start).or_insert(self.piece(start)?)
            }
        };
        Ok(((piece.bits >> (address % PIECE * 8)) as u64, piece.is_unwritten))
    }

    fn require_unchanged(&mut self, snapshot: &Snapshot) -> Done {
        let mut changed = Vec::new();
        for (&address, &piece) in &snapshot.pieces {
            changed.extend((self.piece(address)? != piece && !piece.is_unwritten).then_some(address));
        }
        let describe =
            |address| FaultKind::InUse { place: self.describe(Target::Shared(address)), line: snapshot.line };
        changed.into_iter().min().map(describe).map_or(Ok(()), Err)
    }
}
