//! Runs one cluster after another, a warp at a time.

mod arithmetic;
mod cluster;
mod control;
mod matrix;
mod memory;
mod registers;
mod units;
mod warp;
mod watch;
mod wave;

use std::ops::Range;
use std::time::Instant;

use reloom_ir::{Builtin, Op, Type};
use smallvec::SmallVec;

use self::cluster::{Cluster, Resting};
use self::registers::RegisterFile;
use self::units::Units;
use self::warp::{Barrier, Exchange};
use crate::address::RANK_BITS;
use crate::hazards::{Detector, Order, Overtaking, Strengths, Watched};
use crate::lanes::{Lanes, each_lane};
use crate::launch::coordinates;
use crate::memory::{Shared, Stack, View, read_bits};
use crate::program::Pure;
use crate::{Fault, FaultKind, Hazard, Launch, Program, RunOptions, Schedule, printf};

const BARRIERS: usize = 16;

/// A fault in the running warp.
struct Stop {
    kind: FaultKind,
    lane: usize,
    line: u32,
}

type Outcome<T = ()> = Result<T, Box<Stop>>;

/// Blames the lowest of `lanes`.
#[cold]
fn stop(kind: FaultKind, lanes: u32, line: u32) -> Box<Stop> {
    Box::new(Stop { kind, lane: lanes.trailing_zeros() as usize % 32, line })
}

/// Lanes of one warp that are at the same place in the same chain of calls.
#[derive(Clone)]
struct Group {
    lanes: u32,
    /// The segments that made the calls, outermost first.
    calls: SmallVec<[u32; 4]>,
    /// The segment to run next, or the one at whose end the lanes wait.
    segment: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// Ready from the warp's next turn on.
    Yielded,
    AtCollective,
    AtWave,
    AtBarrier(u8),
    /// Until the phase with this parity has ended.
    AtMbarrier {
        address: u32,
        parity: bool,
    },
    AtCluster,
}

#[derive(Default)]
struct Warp {
    alive: u32,
    groups: Vec<Group>,
    /// The first row of the frame at each depth of calls.
    frames: Vec<u32>,
    thread_index: [Lanes<u32>; 3],
    exchange: Exchange,
    /// How often each lane has arrived at the cluster's barrier.
    cluster_arrivals: Lanes<u32>,
}

/// What a run of blocks did, apart from its stores.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    /// Whether each segment ran, then whether each edge was taken, and then what each decision met.
    pub reached: Vec<bool>,
    pub prints: Vec<printf::Call>,
    pub cost: u64,
    /// The offsets that were accessed in each buffer.
    pub extents: Vec<Range<i64>>,
    pub hazards: Vec<Hazard>,
    /// Some accesses were not ordered, in a way that does no harm under this launch.
    pub has_benign_race: bool,
    /// Of the last batch of blocks, which is all of them if they ran in order.
    pub strengths: Strengths,
}

pub(crate) struct Machine<'a> {
    program: &'a Program,
    launch: &'a Launch,
    options: &'a RunOptions,
    /// The contents of the parameter window.
    parameters: &'a [u8],
    pub global: View<'a>,
    pub trace: Trace,
    detector: Option<Box<Detector>>,
    overtaking: Option<Box<Overtaking>>,
    shared: Shared,
    stacks: Vec<Stack>,
    registers: RegisterFile,
    warps: Vec<Warp>,
    barriers: [Barrier; BARRIERS],
    block: [u32; 3],
    cluster: Cluster,
    units: Units,
    /// The running warp.
    warp: usize,
    /// The cost at which the running block has spent its budget.
    budget_end: u64,
    /// The cost at which the running lanes have had their turn.
    turn_end: u64,
    /// Strong loads and atomics since memory last changed.
    idle_polls: u32,
}

impl<'a> Machine<'a> {
    pub fn new(global: View<'a>, parameters: &'a [u8], options: &'a RunOptions, watched: Option<Watched>) -> Self {
        let (program, launch) = (global.global.program, global.global.launch);
        let layout = &program.layout;
        let dynamic = layout.has_dynamic_shared.then(|| layout.dynamic_start..layout.dynamic_start + launch.shared);
        let mut registers = RegisterFile::default();
        (registers.tracks_unspecified, registers.tracks_overflow) =
            (options.tracks_unspecified, options.tracks_overflow);
        registers.grow(program.common_rows.max(1));
        let mut warp = |number: u32| {
            let threads: Lanes<_> =
                std::array::from_fn(|lane| coordinates(u64::from(number) * 32 + lane as u64, launch.block));
            let thread_index = std::array::from_fn(|axis| threads.map(|thread| thread[axis]));
            Warp { thread_index, frames: vec![registers.grow(program.routines[0].frame_rows)], ..Warp::default() }
        };
        let shape = program.cluster_shape(launch);
        let block = |_| Resting {
            warps: (0..launch.threads().div_ceil(32)).map(&mut warp).collect(),
            stacks: (0..launch.threads()).map(|_| Stack::default()).collect(),
            ..Resting::default()
        };
        let mut resting: Vec<Resting> = (0..shape.iter().product()).map(block).collect();
        let Resting { warps, stacks, barriers } = std::mem::take(&mut resting[0]);
        let is_explicit = launch.cluster_shape(&program.interface).is_some();
        // The detector's clocks have room for the warps of one block.
        let watched = watched.filter(|_| resting.len() == 1);
        let variables = layout.shared.iter().map(|(_, range)| range.clone()).chain(dynamic);
        let shared_bytes = variables.clone().map(|range| range.end).max().unwrap_or(0);
        let detector =
            watched.map(|it| Detector::new(Order::new(warps.len(), options.warps_in_step), shared_bytes, it).into());
        let mut machine = Self {
            program,
            launch,
            options,
            parameters,
            global,
            trace: Trace { reached: vec![false; program.coverage_points()], ..Trace::default() },
            detector,
            overtaking: Overtaking::new(&program.interface.unordered),
            shared: Shared::new(variables, resting.len()),
            stacks,
            registers,
            warps,
            barriers,
            block: [0; 3],
            cluster: Cluster { shape, is_explicit, origin: [0; 3], rank: 0, resting },
            units: Units::default(),
            warp: 0,
            budget_end: 0,
            turn_end: 0,
            idle_polls: 0,
        };
        machine.compute_once(&program.launch_values);
        machine
    }

    /// `origin` is the id of its first block.
    pub fn run_cluster(&mut self, origin: [u32; 3]) -> Result<(), Fault> {
        self.start_cluster(origin);
        while self.take_turn()? {}
        self.finish_cluster()
    }

    pub fn start_cluster(&mut self, origin: [u32; 3]) {
        let blocks = self.cluster.resting.len();
        self.cluster.origin = origin;
        self.budget_end = self.trace.cost.saturating_add(self.options.budget.saturating_mul(blocks as u64));
        self.shared.reset();
        self.detector.iter_mut().for_each(|it| it.start_block(origin));
        self.overtaking.iter_mut().for_each(|it| it.start_block());
        self.registers.clear_taint();
        (0..blocks).for_each(|rank| self.start_block(rank));
    }

    /// Gives each block of the cluster a turn, and says whether any took it.
    pub fn take_turn(&mut self) -> Result<bool, Fault> {
        if self.options.deadline.is_some_and(|it| Instant::now() > it) {
            return Err(self.fault(*stop(FaultKind::Limit("time"), 1, 0)));
        }
        let (blocks, mut has_run) = (self.cluster.resting.len(), false);
        for turn in 0..blocks {
            self.switch_to_block(if self.options.schedule.reversed { blocks - 1 - turn } else { turn });
            has_run |= self.run_warps().map_err(|it| self.fault(*it))?;
        }
        Ok(has_run)
    }

    /// Once no block takes a turn.
    pub fn finish_cluster(&mut self) -> Result<(), Fault> {
        for rank in 0..self.cluster.resting.len() {
            self.switch_to_block(rank);
            self.check_all_ended().map_err(|it| self.fault(*it))?;
        }
        self.finish_units().map_err(|it| self.fault(*it))
    }

    fn fault(&self, stop: Stop) -> Fault {
        let thread = coordinates((self.warp * 32 + stop.lane) as u64, self.launch.block);
        Fault { kind: stop.kind, thread, block: self.block, line: stop.line, hazard: None }
    }

    fn start_block(&mut self, rank: usize) {
        let (kernel, schedule) = (&self.program.routines[0], self.options.schedule);
        self.enter_block(rank);
        self.barriers = Default::default();
        let local_bytes =
            if self.options.tracks_unspecified { kernel.declared_local_bytes } else { kernel.local_bytes };
        self.stacks.iter_mut().for_each(|stack| stack.enter(0, local_bytes, self.options));
        if self.options.tracks_unspecified {
            self.registers.active = u32::MAX;
            self.program
                .launch_values
                .iter()
                .chain(&self.program.block_values)
                .for_each(|it| self.registers.pass_on_undefined(it));
        }
        for (first, warp) in (0..).step_by(32).zip(&mut self.warps) {
            warp.alive = u32::MAX >> (32 - (self.launch.threads() - first).min(32));
            warp.cluster_arrivals = [0; 32];
            let group = |lanes| Group { lanes, calls: SmallVec::new(), segment: kernel.entry, state: State::Ready };
            warp.groups = if schedule.lockstep {
                vec![group(warp.alive)]
            } else {
                each_lane(warp.alive).map(|lane| group(1 << lane)).collect()
            };
        }
    }

    /// Computes values that all threads share, as scalars.
    fn compute_once(&mut self, values: &[Pure]) {
        for pure in values {
            let bits = match pure.op {
                Op::Parameter(index) => {
                    let start = self.program.layout.parameter_offsets[index as usize];
                    read_bits(&self.parameters[start..start + pure.result.ty.bytes() as usize]) & pure.result.ty.mask()
                }
                Op::Address(symbol) if pure.result.ty == Type::I32 => {
                    self.program.layout.address(symbol) | (self.cluster.rank as u64) << RANK_BITS
                }
                Op::Address(symbol) => self.program.layout.address(symbol),
                Op::Builtin(Builtin::Cluster(value)) => self.cluster_value(value).into(),
                Op::Builtin(Builtin::BlockIndex(axis)) => self.block[axis as usize].into(),
                Op::Builtin(Builtin::BlockSize(axis)) => self.launch.block[axis as usize].into(),
                Op::Builtin(Builtin::GridSize(axis)) => self.launch.grid[axis as usize].into(),
                Op::Builtin(Builtin::GridWorkspace { is_high }) => {
                    self.program.layout.grid_workspace().unwrap_or(0) >> (32 * u32::from(is_high)) & Type::I32.mask()
                }
                Op::Builtin(_) => self.launch.shared.into(),
                _ => arithmetic::evaluate(pure, pure.operands.map(|register| self.registers.get(register)[0])),
            };
            self.registers.set(pure.result, &[bits; 32]);
        }
    }

    /// Gives each warp of the running block a turn, and says whether any took it.
    fn run_warps(&mut self) -> Outcome<bool> {
        let mut has_run = false;
        for turn in 0..self.warps.len() {
            let Schedule { reversed, rotation, .. } = self.options.schedule;
            let number = if reversed { self.warps.len() - 1 - turn } else { turn };
            self.warp = (number + rotation as usize / 32) % self.warps.len();
            for group in self.warps[self.warp].groups.iter_mut().filter(|group| group.state == State::Yielded) {
                group.state = State::Ready;
            }
            self.wake()?;
            self.start_turn();
            while let Some(group) = self.next_group() {
                has_run = true;
                control::run_group(self, group)?;
            }
        }
        Ok(has_run)
    }

    /// Takes out the ready lanes of the running warp that are furthest behind.
    fn next_group(&mut self) -> Option<Group> {
        let (schedule, groups) = (self.options.schedule, &mut self.warps[self.warp].groups);
        let ready = (0..groups.len()).filter(|&index| groups[index].state == State::Ready);
        if !schedule.lockstep {
            let index =
                ready.min_by_key(|&index| if schedule.reversed { !groups[index].lanes } else { groups[index].lanes });
            return Some(groups.swap_remove(index?));
        }
        let position = |index: usize| groups[index].calls.iter().chain([&groups[index].segment]);
        let first = ready.min_by(|&a, &b| position(a).cmp(position(b)))?;
        let mut group = groups.swap_remove(first);
        groups.retain(|other| {
            let joins = other.state == State::Ready && other.segment == group.segment && other.calls == group.calls;
            group.lanes |= if joins { other.lanes } else { 0 };
            !joins
        });
        Some(group)
    }

    fn check_all_ended(&mut self) -> Outcome {
        // Lanes that are stuck at a collective are what keeps others at a barrier, so they get the blame.
        let waiting =
            self.warps.iter().enumerate().flat_map(|(number, warp)| warp.groups.iter().map(move |it| (number, it)));
        let Some((number, group)) = waiting.min_by_key(|(_, group)| group.state != State::AtCollective) else {
            return Ok(());
        };
        self.warp = number;
        let what = match group.state {
            State::AtCollective => "a warp collective",
            State::AtWave => "a collective of the wave",
            _ => "a barrier",
        };
        Err(stop(FaultKind::Deadlock(what), group.lanes, self.program.segments[group.segment as usize].line))
    }

    /// Makes `lanes` of the running warp, `depth` calls deep, the ones that registers are read and written for.
    #[inline(always)]
    fn focus(&mut self, lanes: u32, depth: usize) {
        let warp = &self.warps[self.warp];
        (self.registers.frame, self.registers.active) = (warp.frames[depth], lanes);
        self.registers.waiting = warp.alive & !lanes;
    }
}
