//! Runs the blocks of a launch, side by side unless their order may matter.

use std::collections::TryReserveError;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::address::buffer_address;
use crate::hazards::{Footprints, Watched, keep_distinct};
use crate::launch::coordinates;
use crate::machine::{Machine, Trace};
use crate::memory::{Global, PAGE_BYTES, Page, Pages, View};
use crate::{Buffer, Fault, FaultKind, Hazard, Launch, Misfit, Program, RunOptions, printf};

/// Blocks run in batches, each of which sees its own stores and those of earlier waves of batches. Neither size depends
/// on the host, so a kernel with a race gives one result however many threads run it.
const BATCHES_PER_WAVE: u64 = 64;
const MAX_BLOCKS_PER_BATCH: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// What a launch did.
pub struct Outcome<'a> {
    pub(crate) memory: Global<'a>,
    pub(crate) trace: Trace,
}

impl Outcome<'_> {
    /// The final contents of a buffer, unless it has no ends.
    pub fn buffer(&self, number: usize) -> Result<Option<Vec<u8>>, TryReserveError> {
        let Some(size) = self.memory.launch.buffers.get(number).and_then(Buffer::size) else { return Ok(None) };
        let size = size as usize;
        let pages =
            (0..size).step_by(PAGE_BYTES).map(|offset| self.memory.page(buffer_address(number) + offset as u64));
        let mut bytes = reloom_memory::with_capacity(size.next_multiple_of(PAGE_BYTES))?;
        pages.for_each(|page| bytes.extend_from_slice(&page.bytes));
        bytes.truncate(size);
        Ok(Some(bytes))
    }

    /// Empty unless they were looked for.
    pub fn hazards(&self) -> &[Hazard] {
        &self.trace.hazards
    }

    pub fn prints(&self) -> &[printf::Call] {
        &self.trace.prints
    }
}

/// Runs `launch` on the current rayon pool. Of several faults, it reports the first in the order of the blocks.
pub fn run<'a>(program: &'a Program, launch: &'a Launch, options: &RunOptions) -> Result<Outcome<'a>, RunError> {
    run_metered(program, launch, options, &mut 0)
}

/// Also adds the work done to `cost`, whether or not the run ends well.
pub(crate) fn run_metered<'a>(
    program: &'a Program,
    launch: &'a Launch,
    options: &RunOptions,
    cost: &mut u64,
) -> Result<Outcome<'a>, RunError> {
    let watched = options.finds_hazards.then(|| Watched::of(program, launch));
    let (mut outcome, contested) = run_watching(program, launch, options, watched, cost)?;
    if !contested.is_empty() {
        // Batches do not see each other's accesses. A run in order says whose they were, and whether they do harm.
        let (in_order, pages) = (RunOptions { in_order: true, ..options.clone() }, Watched::Pages(contested.into()));
        if let Ok((again, _)) = run_watching(program, launch, &in_order, Some(pages), cost) {
            outcome.trace.absorb_hazards(again.trace.hazards);
        }
    }
    Ok(outcome)
}

/// Also gives the pages in which one batch changed what another used.
fn run_watching<'a>(
    program: &'a Program,
    launch: &'a Launch,
    options: &RunOptions,
    watched: Option<Watched>,
    cost: &mut u64,
) -> Result<(Outcome<'a>, FxHashSet<u64>), RunError> {
    let (mut footprints, mut contested) = (Footprints::default(), FxHashSet::default());
    let mut parameters = Vec::new();
    for (bytes, &offset) in launch.bind(&program.interface)?.iter().zip(&program.layout.parameter_offsets) {
        parameters.resize(offset, 0);
        parameters.extend(bytes);
    }
    let clusters = Clusters::of(program, launch);
    let count = clusters.count();
    let batch_size = match options.in_order || program.orders_blocks || program.is_cooperative() {
        true => count.max(1),
        false => count.div_ceil(BATCHES_PER_WAVE).clamp(1, MAX_BLOCKS_PER_BATCH),
    };
    let mut outcome = Outcome { memory: Global { program, launch, dirty: Pages::default() }, trace: Trace::default() };
    for wave_start in (0..count).step_by(batch_size.saturating_mul(BATCHES_PER_WAVE) as usize) {
        let wave = Wave {
            memory: &outcome.memory,
            parameters: &parameters,
            options,
            watched: watched.as_ref(),
            clusters: &clusters,
            count,
            first_fault: AtomicU64::new(u64::MAX),
        };
        let starts: Vec<u64> =
            (wave_start..count).step_by(batch_size as usize).take(BATCHES_PER_WAVE as usize).collect();
        let run_batch = |&start: &u64| wave.run_batch(start..(start + batch_size).min(count));
        let batches: Vec<Batch> = match &starts[..] {
            [only] => vec![run_batch(only)],
            _ => starts.par_iter().with_max_len(1).map(run_batch).collect(),
        };
        for batch in batches {
            *cost += batch.trace.cost;
            outcome.memory.commit(batch.stores?).map_err(Fault::of_launch)?;
            outcome.trace.absorb(batch.trace);
            footprints.absorb(batch.footprints, &mut contested);
        }
    }
    Ok((outcome, contested))
}

/// The clusters that run. A kernel that cannot tell has one block in each.
struct Clusters {
    shape: [u32; 3],
    grid: [u32; 3],
    /// The first block of each, if not all run.
    only: Option<Vec<[u32; 3]>>,
}

impl Clusters {
    fn of(program: &Program, launch: &Launch) -> Self {
        let shape = program.cluster_shape(launch);
        let origin = |block: &[u32; 3]| std::array::from_fn(|axis| block[axis] / shape[axis] * shape[axis]);
        let mut seen = FxHashSet::default();
        let only = launch
            .only_blocks
            .as_ref()
            .map(|it| it.iter().map(origin).filter(|&it| shape == [1; 3] || seen.insert(it)).collect());
        Self { shape, grid: std::array::from_fn(|axis| launch.grid[axis].div_ceil(shape[axis])), only }
    }

    fn count(&self) -> u64 {
        self.only.as_ref().map_or(self.grid.map(u64::from).iter().product(), |it| it.len() as u64)
    }

    fn origin(&self, number: u64) -> [u32; 3] {
        let place = || std::array::from_fn(|axis| coordinates(number, self.grid)[axis] * self.shape[axis]);
        self.only.as_ref().map_or_else(place, |it| it[number as usize])
    }
}

struct Wave<'a> {
    memory: &'a Global<'a>,
    parameters: &'a [u8],
    options: &'a RunOptions,
    watched: Option<&'a Watched>,
    clusters: &'a Clusters,
    count: u64,
    /// The turn of the earliest block that has faulted. Later ones need not run.
    first_fault: AtomicU64,
}

struct Batch {
    stores: Result<Vec<(u64, Page)>, Fault>,
    trace: Trace,
    footprints: Footprints,
}

/// What filling a page counts as in a run's cost.
const PAGE_COST: u64 = 64;

/// Half of what an H100 holds at once.
const MAX_COOPERATING_THREADS: u64 = 1 << 17;

impl<'a> Wave<'a> {
    fn machine(&self, max_pages: usize) -> Machine<'a> {
        Machine::new(View::new(self.memory, max_pages), self.parameters, self.options, self.watched.cloned())
    }

    /// The clusters of a cooperative launch wait for each other. Each gets a machine, and they take turns with the memory
    /// of `owner`, which also gets their traces.
    fn run_together(&self, owner: &mut Machine<'a>, origins: impl Iterator<Item = [u32; 3]>) -> Result<(), Fault> {
        let launch = self.memory.launch;
        if launch.running_blocks() < launch.blocks() {
            return Err(Fault::of_launch(FaultKind::Unsupported("running a part of a cooperative launch".into())));
        } else if launch.blocks().saturating_mul(launch.threads().next_multiple_of(32).into()) > MAX_COOPERATING_THREADS
        {
            return Err(Fault::of_launch(FaultKind::Limit("the threads of a cooperative launch")));
        }
        let started = origins.map(|origin| {
            let mut machine = self.machine(0);
            machine.start_cluster(origin);
            machine
        });
        let mut machines: Vec<Machine> = started.collect();
        let mut give_turns = || {
            machines.iter_mut().try_fold(false, |has_run, machine| {
                std::mem::swap(&mut machine.global, &mut owner.global);
                let turn =
                    machine.take_turn().and_then(|it| if it { Ok(it) } else { machine.finish_cluster().map(|()| it) });
                std::mem::swap(&mut machine.global, &mut owner.global);
                Ok(has_run | turn?)
            })
        };
        let ending = std::iter::repeat_with(&mut give_turns).find(|it| *it != Ok(true)).unwrap_or(Ok(false));
        for mut machine in machines {
            machine.finish_watching();
            owner.trace.absorb(machine.trace);
        }
        ending.map(drop)
    }

    fn run_batch(&self, turns: Range<u64>) -> Batch {
        let launch = self.memory.launch;
        let max_pages = (self.options.max_memory as usize / PAGE_BYTES).saturating_sub(self.memory.dirty.len());
        let mut machine = self.machine(max_pages);
        let is_alone = turns.end - turns.start == self.count;
        let first_block = u64::from(self.options.schedule.rotation / launch.threads().next_multiple_of(32));
        let origin = |turn: u64| {
            let number = if self.options.schedule.reversed { self.count - 1 - turn } else { turn };
            self.clusters.origin((number + first_block) % self.count)
        };
        let ending = match self.memory.program.is_cooperative() {
            true => self.run_together(&mut machine, turns.map(origin)),
            false => turns.take_while(|&turn| turn < self.first_fault.load(Ordering::Relaxed)).try_for_each(|turn| {
                machine
                    .run_cluster(origin(turn))
                    .inspect_err(|_| _ = self.first_fault.fetch_min(turn, Ordering::Relaxed))
            }),
        };
        machine.trace.cost += machine.global.touched_pages() as u64 * PAGE_COST;
        machine.trace.extents = machine.global.extents();
        let footprints = if is_alone { Footprints::default() } else { machine.footprints() };
        machine.finish_watching();
        let ending =
            ending.map_err(|fault| Fault { hazard: machine.trace.hazards.first().cloned().map(Box::new), ..fault });
        Batch { stores: ending.map(|()| machine.global.into_dirty()), trace: machine.trace, footprints }
    }
}

impl Trace {
    fn absorb_hazards(&mut self, hazards: Vec<Hazard>) {
        hazards.into_iter().for_each(|it| keep_distinct(&mut self.hazards, it, Hazard::lines));
    }

    fn absorb(&mut self, mut other: Trace) {
        self.reached.resize(other.reached.len(), false);
        self.reached.iter_mut().zip(other.reached).for_each(|(reached, also)| *reached |= also);
        self.prints.append(&mut other.prints);
        self.cost += other.cost;
        self.absorb_hazards(other.hazards);
        self.has_benign_race |= other.has_benign_race;
        self.strengths = other.strengths;
        self.extents.resize(other.extents.len(), 0..0);
        for (extent, also) in self.extents.iter_mut().zip(other.extents) {
            *extent = extent.start.min(also.start)..extent.end.max(also.end);
        }
    }
}
