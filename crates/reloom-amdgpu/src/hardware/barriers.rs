//! A barrier only holds waves together. To order memory as `__syncthreads` does, the code must wait for its accesses
//! before the barrier, and invalidate the first-level cache after it.
//!
//! Either may be left out where it would do nothing, so each rule needs two accesses that may reach the same memory.
//! ROCm 7.2 also leaves out the wait for what a loop's previous trip has stored, which does no harm where waves keep to
//! their own bytes. So a missing wait is only noted, and a run shows whether the two accesses meet.

use std::cell::RefCell;
use std::collections::BTreeSet;

use reloom_flow::{Flow, Id};
use reloom_ir::{Diagnostic, Space, Type};
use rustc_hash::FxHashMap;

use super::counters::UnderWay;
use super::dataflow::{Fact, Facts, Wave};
use super::operation::{Operation, Unit};
use super::target::{Generation, Queue};
use crate::restore::orders::bases_given;
use crate::setup::Setup;

/// Noting pairs takes quadratic time. With more accesses than this, any missing wait is a breach.
const MOST_NOTED: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Memory {
    Shared,
    /// By the argument or the variable that leads to it. `None` may be any.
    Global(Option<Id>),
}

impl Memory {
    fn overlaps(self, other: Self) -> bool {
        self == other
            || matches!((self, other), (Self::Global(None), Self::Global(_)) | (Self::Global(_), Self::Global(None)))
    }
}

/// What the instruction on each line may reach, of the memory that waves share.
pub struct Footprints(FxHashMap<u32, Vec<Memory>>);

impl Footprints {
    pub fn of(flow: &Flow) -> Self {
        let (mut lines, steps) = (FxHashMap::<u32, Vec<Memory>>::default(), flow.placed_steps());
        let mut addresses = FxHashMap::default();
        for id in flow.live().into_iter().filter(|&id| flow.dag[id].ty == Type::I64) {
            addresses.insert(id, bases_given(flow, id, &addresses));
        }
        for step in steps.into_iter().map(|step| &flow.steps[step]) {
            let reached = match step.access().map(|it| it.space) {
                Some(Space::Shared) => vec![Memory::Shared],
                Some(Space::Generic) => vec![Memory::Shared, Memory::Global(None)],
                Some(Space::Global) => match bases_given(flow, step.operands[0], &addresses) {
                    bases if bases.is_empty() => vec![Memory::Global(None)],
                    bases => bases.into_iter().map(Memory::Global).collect(),
                },
                _ => continue,
            };
            let known = lines.entry(step.line).or_default();
            known.extend(reached);
            known.sort_unstable();
            known.dedup();
        }
        Self(lines)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read(Memory),
    Write(Memory),
    /// The latest load, if it may have seen another wave's signal.
    Signal,
}

impl Access {
    fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Write(a), Self::Read(b) | Self::Write(b)) | (Self::Read(a), Self::Write(b)) => a.overlaps(b),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    /// It was under way at the last barrier, on this counter.
    Unfinished(Issued, Queue),
    Written(Memory),
    /// It was written before a barrier. The scalar cache never sees such a store.
    Published(Memory),
    /// The first-level cache may hold what was there before another wave's store.
    Stale(Memory),
    /// Since the last access, the first-level cache has not been invalidated.
    Cached,
    /// The second-level cache has been invalidated, and the first has not.
    HalfInvalidated,
    /// Where a barrier has two halves: the wave has or has not done the first.
    Signalled(bool),
}

/// With its line, if a run can judge it.
type Issued = (Access, Option<u32>);
type Orders = (UnderWay<Issued>, Facts<Order>);

struct Rules<'a> {
    generation: &'a Generation,
    footprints: &'a Footprints,
    has_several_waves: bool,
    /// Whether a block's waves may be on two compute units, each with its own first-level cache.
    spans_caches: bool,
    notes_pairs: bool,
    unordered: RefCell<BTreeSet<[u32; 2]>>,
}

/// Gives the pairs of lines whose accesses a barrier leaves unordered.
pub fn check(wave: &Wave, setup: &Setup, footprints: &Footprints) -> Result<Vec<[u32; 2]>, Diagnostic> {
    let rules = Rules {
        generation: wave.target.generation,
        footprints,
        has_several_waves: !setup.has_one_wave(),
        spans_caches: !setup.dialect.is_cdna() && setup.field("workgroup_processor_mode") != Some(0),
        notes_pairs: footprints.0.len() <= MOST_NOTED && wave.operations().any(|it| it.starts_with(&["s_barrier"])),
        unordered: RefCell::default(),
    };
    let mut orders = Facts::new();
    [Order::Signalled(false), Order::Cached].into_iter().for_each(|it| orders.start(it, setup.line));
    wave.analyse((UnderWay::new(), orders), |state, it| rules.apply(state, it), |state, it| rules.check(state, it))?;
    Ok(rules.unordered.into_inner().into_iter().collect())
}

/// Whether it goes past the first-level cache.
fn is_coherent(operation: &Operation) -> bool {
    let mut modifiers = operation.instruction.modifiers.iter();
    operation.opcode().contains("atomic")
        || modifiers.any(|&(name, value)| name == "glc" || name == "scope" && value != "SCOPE_CU")
}

fn invalidates(operation: &Operation) -> bool {
    let is_wide = operation.starts_with(&["global_inv", "global_wbinv"]) && is_coherent(operation);
    is_wide || operation.opcode() == "buffer_gl0_inv"
}

impl Rules<'_> {
    fn accesses(&self, operation: &Operation) -> impl Iterator<Item = (Access, Memory)> {
        let reached = self.footprints.0.get(&operation.line()).filter(|_| !operation.queues.is_empty());
        let is_read = operation.opcode().contains("_load");
        reached.into_iter().flatten().map(move |&it| (if is_read { Access::Read(it) } else { Access::Write(it) }, it))
    }

    fn apply(&self, (under_way, orders): &mut Orders, operation: &Operation) {
        self.generation.advance(under_way, operation);
        let line = operation.line();
        if !operation.queues.is_empty() && operation.unit != Unit::ScalarMemory {
            under_way.end(|it| matches!(it.key, ((Access::Signal, _), _)));
        }
        for (access, memory) in self.accesses(operation) {
            // A flat access is in the queue of shared memory as its second.
            let queue = if memory == Memory::Shared { Queue::Shared } else { operation.queues[0] };
            under_way.start(((access, self.notes_pairs.then_some(line)), queue), line);
            if memory != Memory::Shared {
                orders.start(Order::Cached, line);
                if access == Access::Write(memory) {
                    orders.start(Order::Written(memory), line);
                }
                if queue == Queue::VectorLoad && is_coherent(operation) {
                    under_way.start(((Access::Signal, None), queue), line);
                }
            }
        }
        if operation.starts_with(&["s_barrier"]) {
            self.pass_barrier(under_way, orders, operation);
        } else if invalidates(operation) {
            orders.end(|it| matches!(it.key, Order::Stale(_) | Order::Cached | Order::HalfInvalidated));
        } else if operation.opcode() == "buffer_gl1_inv" && orders.get(Order::Cached).is_some() {
            orders.start(Order::HalfInvalidated, line);
        }
    }

    fn pass_barrier(&self, under_way: &UnderWay<Issued>, orders: &mut Facts<Order>, barrier: &Operation) {
        let [signals, waits] = ["s_barrier_wait", "s_barrier_signal"].map(|other| barrier.opcode() != other);
        orders.end(|it| matches!(it.key, Order::Signalled(_)));
        orders.start(Order::Signalled(!waits), barrier.line());
        if signals && self.has_several_waves {
            orders.end(|it| matches!(it.key, Order::Unfinished(..)));
            // One compute unit keeps its vector accesses in order. The scalar cache is only used for what stays the same.
            let matters = |queue| queue == Queue::Shared || queue != Queue::Scalar && self.spans_caches;
            for &Fact { key: (access, queue), line, .. } in under_way.iter().filter(|it| matters(it.key.1)) {
                orders.start(Order::Unfinished(access, queue), line);
            }
        }
        if waits && self.has_several_waves {
            for &Fact { key, line, .. } in orders.clone().iter() {
                if let Order::Written(memory) = key {
                    orders.start(Order::Published(memory), line);
                    if self.spans_caches {
                        orders.start(Order::Stale(memory), line);
                    }
                }
            }
        }
    }

    fn check(&self, (under_way, orders): &Orders, operation: &Operation) -> Result<(), Diagnostic> {
        let signal = under_way.get(((Access::Signal, None), Queue::VectorLoad));
        if let Some(signal) = signal.filter(|_| invalidates(operation) || operation.opcode() == "buffer_gl1_inv") {
            return Err(operation.error(
                format!("the cache is invalidated with no wait for the load on line {}", signal.line),
                format!("an acquire needs a wait for {} between them", self.generation.wait_for(signal)),
            ));
        }
        let is_wait = operation.opcode() == "s_barrier_wait";
        let unpaired = orders.get(Order::Signalled(!is_wait)).filter(|_| operation.starts_with(&["s_barrier_"]));
        if let Some(Fact { line, .. }) = unpaired {
            let missing = if is_wait { "s_barrier_signal" } else { "s_barrier_wait" };
            let message = format!("no `{missing}` comes between line {line} and this");
            return Err(operation.error(message, "the two halves of a barrier take turns"));
        }
        for (access, memory) in self.accesses(operation) {
            orders.iter().try_for_each(|order| self.check_access(order, operation, access, memory))?;
        }
        Ok(())
    }

    fn check_access(
        &self,
        order: &Fact<Order>,
        operation: &Operation,
        access: Access,
        memory: Memory,
    ) -> Result<(), Diagnostic> {
        let (line, is_read) = (order.line, access == Access::Read(memory));
        let is_cached =
            is_read && memory != Memory::Shared && operation.unit == Unit::VectorMemory && !is_coherent(operation);
        let is_scalar = operation.unit == Unit::ScalarMemory && !is_coherent(operation);
        let unfinished = |kind: &str, queue| {
            operation.error(
                format!(
                    "this may overtake another wave's {kind} on line {line}, which is not waited for before the barrier"
                ),
                format!("a wait for `{}(0)` must come before the barrier", self.generation.counter(queue)),
            )
        };
        Err(match order.key {
            Order::Unfinished((earlier, noted), queue) if earlier.conflicts_with(access) => match (earlier, noted) {
                (_, Some(noted)) => {
                    self.unordered.borrow_mut().insert([noted, operation.line()]);
                    return Ok(());
                }
                (Access::Read(_), None) => unfinished("load", queue),
                _ => unfinished("store", queue),
            },
            Order::Stale(other) if is_cached && memory.overlaps(other) => operation.error(
                format!("this may load from a cache that lacks another wave's store on line {line}"),
                "`buffer_gl0_inv`, or on RDNA4 `global_inv`, must follow the barrier",
            ),
            Order::Published(other @ Memory::Global(Some(_))) if is_scalar && memory == other => operation.error(
                format!("this loads through the scalar cache, which lacks the store on line {line}"),
                "what the kernel has written needs a vector load",
            ),
            Order::HalfInvalidated if is_cached => operation.error(
                format!("this loads from the first-level cache, which the acquire on line {line} leaves stale"),
                "`buffer_gl1_inv` needs `buffer_gl0_inv` beside it",
            ),
            _ => return Ok(()),
        })
    }
}
