//! Runs two kernels under one launch, and decides what a mismatch means.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use reloom_ir::eval::to_f64;
use reloom_ir::graph::Module;
use reloom_ir::{Diagnostic, FunctionId, Type};

use super::effects::{Comparison, Mismatch, compare, distance, tolerance};
use super::variants::{SCRAMBLED_BYTE, Variant};
use super::verdict::{Closeness, Evidence, located};
use crate::grid::run_metered;
use crate::program::Step;
use crate::{Argument, Buffer, Fault, FaultKind, Launch, Outcome, Program, RunError, RunOptions, Schedule, Shown};

const SERIAL: [Schedule; 2] =
    [Schedule { lockstep: false, ..Schedule::FORWARD }, Schedule { lockstep: false, ..Schedule::BACKWARD }];
/// The work for rotations of the first kernel's threads, before a mismatch is taken for a difference.
const ROTATION_WORK: u64 = 30_000_000;
/// A prime, so that steps of it visit every rotation, and the first few are far apart.
const ROTATION_STEP: u64 = 1_000_003;
/// The second kernel may do this many times the work of the first.
const SLACK: u64 = 40;
/// A difference within this many times what rounding alone moves a value by proves nothing.
const NOISE_MARGIN: f64 = 8.0;

const NOISE: Finding = Finding::Doubt("their results differ where rounding alone decides them");
/// The reason why two kernels are undecided, if an overflow may excuse their difference. A hash that wraps on purpose
/// looks the same, so no number of agreements outweighs this.
pub const OVERFLOW: &str = "their results differ, but only where the first kernel's indices overflow, or nearly do";
const UNSPECIFIED: Finding = Finding::Doubt(
    "their results differ, but the first kernel divides by zero, or uses an unwritten value or an absent lane's",
);

pub(super) struct Side<'a> {
    module: &'a Module,
    pub program: Program,
    variants: OnceCell<Vec<Program>>,
    scrambled: OnceCell<Option<Program>>,
}

impl<'a> Side<'a> {
    pub fn new(module: &'a Module, kernel: FunctionId) -> Result<Self, Diagnostic> {
        let program = Program::with_probes(module, kernel)?;
        Ok(Self { module, program, variants: OnceCell::new(), scrambled: OnceCell::new() })
    }

    fn variant(&self, variant: Variant) -> Option<Program> {
        let functions = &self.program.layout.functions;
        Program::new(&variant.apply(self.module, functions)?, functions[0]).ok()
    }

    fn variants(&self) -> &[Program] {
        self.variants.get_or_init(|| Variant::ROUNDINGS.into_iter().filter_map(|it| self.variant(it)).collect())
    }

    fn scrambled(&self, variant: Variant) -> Option<&Program> {
        self.scrambled.get_or_init(|| self.variant(variant)).as_ref()
    }

    /// Whether its result may depend on the order of threads by design.
    pub fn races_on_purpose(&self) -> bool {
        let mut steps = self.program.segments.iter().flat_map(|it| &it.steps);
        self.program.orders_blocks || steps.any(|step| matches!(step, Step::Atomic(..)))
    }
}

pub(super) enum Finding {
    Agreement {
        closeness: Closeness,
        has_effects: bool,
        reached: [Vec<bool>; 2],
        /// What orders the first kernel's threads and not the second's, and its line.
        lost: Option<(&'static str, u32)>,
    },
    Difference(Evidence, Box<Launch>),
    /// The launch does not suit the first kernel.
    Unsuitable(RunError),
    /// They disagree, but the first kernel's result depends on the order of its threads.
    Race,
    /// They disagree, but the second's compiler may be to blame: an index wraps where the first's nearly does.
    EarlyWrap,
    /// They disagree, but that proves nothing, for this reason.
    Doubt(&'static str),
    /// Something stands in the way of any answer, for this reason.
    Obstacle(String),
}

pub(super) struct Trial<'a> {
    pub sides: &'a [Side<'a>; 2],
    pub launch: &'a Launch,
    pub limits: RunOptions,
    pub is_exact: bool,
    pub fits_buffers: bool,
    /// Whether a launch in which an index overflows proves nothing.
    pub has_small_indices: bool,
    /// Whether to look for a missing synchronisation within a warp, which is slow.
    pub parts_lanes: bool,
    pub shown: Shown,
    pub assumes_alignment: bool,
    /// Its ids or its sizes are so large that an index may well overflow.
    pub is_far: bool,
    /// Its sums are so long, or so many, that their order may move a float past any tolerance.
    pub has_long_sums: bool,
    /// The launch puts two pointers on one buffer, and so says nothing if the first kernel's threads then race.
    pub aliases: bool,
    /// The work done so far.
    pub cost: &'a Cell<u64>,
}

impl<'a> Trial<'a> {
    fn run(&self, program: &'a Program, options: RunOptions) -> Result<Outcome<'a>, RunError> {
        let mut cost = self.cost.get();
        let outcome = run_metered(program, self.launch, &options, &mut cost);
        self.cost.set(cost);
        outcome
    }

    /// The options for a run that follows `first`. The second kernel may read unwritten memory: the results will tell.
    fn options(&self, side: usize, schedule: Schedule, first: &Outcome) -> RunOptions {
        let budget = (first.trace.cost + 10_000) * SLACK * if schedule.lockstep { 1 } else { 32 };
        RunOptions {
            schedule,
            budget,
            max_memory: self.limits.max_memory * 4,
            tracks_unwritten: side == 0,
            finds_hazards: false,
            ..self.limits.clone()
        }
    }

    pub fn conduct(&self) -> Finding {
        let [a, b] = self.sides.each_ref().map(|side| &side.program);
        let first = match self.run(a, self.limits.clone()) {
            Ok(outcome) => outcome,
            Err(error) => return Finding::Unsuitable(error),
        };
        let mut schedules = vec![Schedule::FORWARD];
        if self.sides.iter().any(|it| it.program.synchronises()) {
            schedules.push(Schedule::BACKWARD);
            schedules.extend(SERIAL.into_iter().filter(|_| self.parts_lanes && !a.needs_lockstep && !b.needs_lockstep));
        }
        let (mut closeness, mut reached, mut lost) = (Closeness::default(), None, None);
        let mut is_noisy = false;
        for schedule in schedules {
            let finds_hazards = self.limits.finds_hazards && schedule == Schedule::FORWARD;
            let second = self.run(b, RunOptions { finds_hazards, ..self.options(1, schedule, &first) });
            let agreement = |first: &Outcome| {
                let comparison = compare([first, second.as_ref().ok()?], self.is_exact);
                comparison.agrees().then_some(comparison.closeness)
            };
            let found = match agreement(&first) {
                Some(found) => Ok(found),
                None if schedule == Schedule::FORWARD => self.investigate(schedule, &first, &first, &second),
                None => match self.run(a, self.options(0, schedule, &first)) {
                    Ok(rerun) => {
                        agreement(&rerun).map_or_else(|| self.investigate(schedule, &first, &rerun, &second), Ok)
                    }
                    Err(error) => Err(Finding::Unsuitable(error)),
                },
            };
            match found {
                Ok(found) => closeness.include(found),
                // A kernel that counts on lockstep without saying so has no result when its lanes part.
                Err(Finding::Race | Finding::Unsuitable(_)) if !schedule.lockstep => {}
                Err(Finding::Difference(Evidence::Store { ty, .. }, _)) if self.has_long_sums && ty.is_float() => {
                    is_noisy = true
                }
                Err(finding) => return finding,
            }
            if let (true, Ok(second)) = (finds_hazards, &second) {
                if let Some(hazard) = second.hazards().first().filter(|_| self.is_free_of_races(&first)) {
                    return Finding::Difference(Evidence::Hazard(hazard.clone().into()), self.launch.clone().into());
                }
                if let Some(fault) = self.unspecified_use(&first, second) {
                    return Finding::Difference(Evidence::Fault(fault), self.launch.clone().into());
                }
                lost = first.trace.strengths.lost_in(&second.trace.strengths, self.shown);
            }
            if let (true, Ok(second)) = (self.fits_buffers && schedule == Schedule::FORWARD, &second)
                && let Some(launch) = self.fitted_launch(&first, second)
                && let found @ Finding::Difference(..) =
                    (Trial { launch: &launch, limits: self.limits.clone(), fits_buffers: false, ..*self }).conduct()
            {
                return found;
            }
            reached = reached.or(second.ok().map(|it| it.trace.reached));
        }
        if is_noisy {
            return NOISE;
        }
        let has_effects = !first.memory.dirty.is_empty() || !first.prints().is_empty();
        Finding::Agreement { closeness, has_effects, reached: [first.trace.reached, reached.unwrap_or_default()], lost }
    }

    /// Where the second kernel uses a value that may be anything, if its result changes with that and the first's does not.
    fn unspecified_use(&self, first: &Outcome, second: &Outcome) -> Option<Fault> {
        let changes = |side, usual| self.changes_when_scrambled(side, first, usual, SCRAMBLED_BYTE);
        if !changes(1, second) || changes(0, first) {
            return None;
        }
        self.require_defined(first).ok()?;
        // The value may pass through shared memory.
        let options = RunOptions {
            tracks_unspecified: true,
            tracks_unwritten: true,
            ..self.options(1, Schedule::FORWARD, first)
        };
        match self.run(&self.sides[1].program, options) {
            Err(RunError::Fault(fault @ Fault { kind: FaultKind::Unwritten(usage), .. })) => {
                Some(Fault { kind: FaultKind::Unspecified(usage), ..fault })
            }
            _ => None,
        }
    }

    fn changes_when_scrambled(&self, side: usize, first: &Outcome, usual: &Outcome, unwritten_local: u8) -> bool {
        let own = &self.sides[side].program;
        // Machine code may divide by a sequence that is not known for a division, and so looks well defined at zero.
        let scrambled = match self.shown {
            Shown::All => self.sides[side].scrambled(Variant::Scrambled),
            Shown::WithoutStores => self.sides[side].scrambled(Variant::Unwritten),
            Shown::BeyondBlock => None,
        };
        if scrambled.is_none() && own.routines.iter().all(|it| it.local_bytes == 0) {
            return false;
        }
        let options = RunOptions { unwritten_local, ..self.options(side, Schedule::FORWARD, first) };
        match self.run(scrambled.unwrap_or(own), options) {
            Ok(outcome) => !compare([usual, &outcome], self.is_exact).agrees(),
            Err(error) => matches!(error, RunError::Fault(fault) if !fault.kind.is_inconclusive()),
        }
    }

    /// Threads that do one another's work race harmlessly, but show that the kernel was not meant for the launch.
    fn is_free_of_races(&self, first: &Outcome) -> bool {
        first.hazards().is_empty() && !first.trace.has_benign_race && self.require_defined(first).is_ok()
    }

    /// The launch with one buffer cut to what the first kernel needs, if the second goes beyond that.
    fn fitted_launch(&self, first: &Outcome, second: &Outcome) -> Option<Launch> {
        // A compiler may widen a load to a whole aligned vector.
        let size = |extent: &Range<i64>| (extent.end as u64).next_multiple_of(16);
        let mut extents = first.trace.extents.iter().zip(&second.trace.extents);
        let number = extents.position(|(a, b)| a.start == 0 && (b.start < 0 || size(b) > size(a)))?;
        let mut launch = self.launch.clone();
        let Buffer::Random { pattern, count: count @ None } = &mut launch.buffers[number] else { return None };
        *count = Some(size(&first.trace.extents[number]).div_ceil(pattern.stride.into()));
        Some(launch)
    }

    /// On a GPU, dynamic shared memory follows the static, and a compiler may reach both from one base.
    fn may_run_into_dynamic_shared(&self) -> bool {
        let layout = &self.sides[0].program.layout;
        let has_both = layout.has_dynamic_shared && !layout.shared.is_empty() && self.launch.shared > 0;
        has_both && matches!(self.shown, Shown::BeyondBlock)
    }

    /// `a` and `b` disagree under `schedule`, and `first` is the first kernel's forward run.
    fn investigate(
        &self,
        schedule: Schedule,
        first: &Outcome,
        a: &Outcome,
        b: &Result<Outcome, RunError>,
    ) -> Result<Closeness, Finding> {
        let variants = |side: usize| {
            let programs = if self.is_exact { &[] } else { self.sides[side].variants() };
            programs.iter().filter_map(|it| self.run(it, self.options(side, schedule, first)).ok()).collect::<Vec<_>>()
        };
        let evidence = match b {
            Err(RunError::Misfit(misfit)) => {
                return Err(Finding::Obstacle(format!("the launch does not fit the second kernel: {misfit}")));
            }
            Err(RunError::Fault(fault)) if fault.kind.is_inconclusive() => {
                return Err(Finding::Obstacle(format!("in the second kernel, {}", located(fault))));
            }
            // Other launches may agree only because their blocks have one warp.
            Err(RunError::Fault(fault @ Fault { kind: FaultKind::Overtakes(_), .. }))
                if self.require_one_result(first).is_err() =>
            {
                return Err(Finding::Obstacle(format!("in the second kernel, {}", located(fault))));
            }
            Err(RunError::Fault(fault @ Fault { kind: FaultKind::OutOfBounds { is_shared: true, .. }, .. }))
                if self.may_run_into_dynamic_shared() =>
            {
                let why = "machine code does not show whether it means to go on into dynamic shared memory";
                return Err(Finding::Obstacle(format!("in the second kernel, {}; {why}", located(fault))));
            }
            Err(RunError::Fault(Fault { kind: FaultKind::Misaligned { .. }, .. }))
                if self.assumes_alignment && self.launch.arguments.iter().any(is_less_aligned_than_assumed) =>
            {
                return Err(Finding::Doubt("a pointer is less aligned than the second kernel was read to have it"));
            }
            Err(RunError::Fault(_)) if !variants(1).is_empty() => return Err(NOISE),
            Err(RunError::Fault(fault)) => Evidence::Fault(fault.clone()),
            Ok(b) => {
                if self.is_far && self.has_small_indices && goes_past_an_int(a, b) {
                    return Err(Finding::Obstacle(OVERFLOW.into()));
                }
                let comparison = compare([a, b], self.is_exact);
                if let Some(name) = &comparison.lone_variable {
                    return Err(Finding::Obstacle(format!("only one kernel has the variable `{name}`")));
                }
                let others = [variants(0), variants(1)];
                let runs =
                    [(a, &others[0]), (b, &others[1])].map(|(own, others)| [own].into_iter().chain(others).collect());
                match self.beyond_rounding(comparison, &runs)? {
                    Ok(closeness) => return Ok(closeness),
                    Err(evidence) => evidence,
                }
            }
        };
        self.require_one_result(first)?;
        if self.is_far && self.has_small_indices && b.as_ref().is_ok_and(|b| wraps_early(a, b)) {
            return Err(Finding::EarlyWrap);
        }
        Err(Finding::Difference(evidence, self.launch.clone().into()))
    }

    /// What is left of a comparison once every way of rounding has been tried. `runs` starts with the kernels as given.
    fn beyond_rounding(
        &self,
        comparison: Comparison,
        runs: &[Vec<&Outcome>; 2],
    ) -> Result<Result<Closeness, Evidence>, Finding> {
        let mut is_noisy = false;
        let mut closeness = Closeness { contraction: true, is_rounded: true, ..comparison.closeness };
        for mismatch in &comparison.mismatches {
            let Mismatch { ty, values, scale, .. } = *mismatch;
            let [left, right] =
                [0, 1].map(|side| runs[side].iter().map(|run| mismatch.read(side, run)).collect::<Vec<_>>());
            let distances = |a: &[u64], b: &[u64]| {
                a.iter().flat_map(|&a| b.iter().map(move |&b| distance(ty, a, b))).collect::<Vec<_>>()
            };
            let gap = distances(&left, &right).into_iter().fold(f64::INFINITY, f64::min);
            let noise = distances(&left, &left).into_iter().chain(distances(&right, &right)).fold(0.0, f64::max);
            // A double that rounding moves this far was computed in single precision.
            let allowed = tolerance(if ty == Type::F64 && gap <= NOISE_MARGIN * noise { Type::F32 } else { ty });
            if !self.is_exact && gap <= allowed * scale {
                closeness.tolerate(allowed, gap);
            } else if noise > 0.0 && (gap <= NOISE_MARGIN * noise || !ty.is_float())
                || !self.is_exact && is_last_place(ty, gap)
            {
                is_noisy = true;
            } else {
                return Ok(Err(Evidence::Store { place: runs[0][0].memory.place(mismatch.addresses[0]), ty, values }));
            }
        }
        if let Some(calls) = comparison.prints {
            let prints_agree = |a: &Outcome, b: &Outcome| compare([a, b], self.is_exact).prints.is_none();
            if !runs[0].iter().any(|a| runs[1].iter().any(|b| prints_agree(a, b))) {
                if runs.iter().all(|runs| runs.iter().all(|run| prints_agree(runs[0], run))) {
                    return Ok(Err(Evidence::Print(Box::new(calls))));
                }
                is_noisy = true;
            }
        }
        if is_noisy { Err(NOISE) } else { Ok(Ok(closeness)) }
    }

    fn require_defined(&self, first: &Outcome) -> Result<(), Finding> {
        let program = &self.sides[0].program;
        self.run(program, RunOptions { tracks_unspecified: true, ..self.options(0, Schedule::FORWARD, first) })
            .map_err(|_| UNSPECIFIED)?;
        if self.has_small_indices {
            let options = self.options(0, Schedule::FORWARD, first);
            self.run(program, RunOptions { tracks_unspecified: true, tracks_overflow: true, ..options })
                .map_err(|_| Finding::Obstacle(OVERFLOW.into()))?;
        }
        Ok(())
    }

    fn require_one_result(&self, first: &Outcome) -> Result<(), Finding> {
        let program = &self.sides[0].program;
        self.require_defined(first)?;
        // That follows whole values, and so misses one of which only some bytes are unwritten. All ones make it a NaN.
        if [SCRAMBLED_BYTE, u8::MAX].into_iter().any(|byte| self.changes_when_scrambled(0, first, first, byte)) {
            return Err(UNSPECIFIED);
        }
        if self.launch.threads() == 1 && self.launch.running_blocks() == 1 {
            return Ok(());
        }
        // Lanes that cannot be parted below would hide a race that only the overlap makes.
        let warps_in_step = self.limits.warps_in_step && !(self.aliases && program.needs_lockstep);
        let options = RunOptions { finds_hazards: true, warps_in_step, ..self.options(0, Schedule::FORWARD, first) };
        let watched = self.run(program, options);
        // A wave of 64 lanes interleaves two warps, as no order that is tried below does.
        if self.sides[1].program.interface.has_wide_waves && !watched.as_ref().is_ok_and(|it| it.hazards().is_empty()) {
            return Err(Finding::Race);
        }
        if self.aliases && !watched.as_ref().is_ok_and(|it| it.hazards().is_empty() && !it.trace.has_benign_race) {
            return Err(Finding::Race);
        }
        let may_depend_on_order = program.communicates || !watched.is_ok_and(|it| it.hazards().is_empty());
        let serial = SERIAL.into_iter().filter(|_| !program.needs_lockstep);
        let rotations = self.rotations(first).take_while(|_| may_depend_on_order);
        for schedule in [Schedule::BACKWARD].into_iter().chain(serial).chain(rotations) {
            let again = self.run(program, self.options(0, schedule, first)).map_err(|_| Finding::Race)?;
            if !compare([first, &again], self.is_exact).agrees() {
                return Err(Finding::Race);
            }
        }
        Ok(())
    }

    /// As far as the work allows, orders in which each thread in turn comes first, and each last. One of them may be the
    /// only thread whose exchange leaves another value.
    fn rotations(&self, first: &Outcome) -> impl Iterator<Item = Schedule> + use<> {
        let blocks = self.launch.running_blocks();
        let count = blocks.saturating_mul(self.launch.threads().next_multiple_of(32).into()).min(u32::MAX.into());
        let turns = 1..count.min(ROTATION_WORK / first.trace.cost.max(1));
        turns.map(move |turn| Schedule { rotation: (turn * ROTATION_STEP % count) as u32, ..Schedule::FORWARD })
    }
}

fn is_less_aligned_than_assumed(argument: &Argument) -> bool {
    match argument {
        Argument::Pointer { offset, .. } => offset % 8 != 0,
        Argument::Struct(fields) => fields.iter().any(is_less_aligned_than_assumed),
        _ => false,
    }
}

/// A subnormal has too few digits for a relative tolerance, so any other rounding moves it past that.
fn is_last_place(ty: Type, gap: f64) -> bool {
    ty.is_float() && gap <= NOISE_MARGIN * to_f64(ty, 1)
}

/// Whether the second run went where the first would have, if its index had not wrapped. A compiler can disguise the
/// arithmetic that overflows, but not this.
fn goes_past_an_int(first: &Outcome, second: &Outcome) -> bool {
    let mut extents = first.trace.extents.iter().zip(&second.trace.extents);
    extents.any(|(a, b)| b.end > a.end.max(i32::MAX.into()))
}

/// Whether an index wrapped in the second run, where the first's stopped just short of that. nvcc moves a small constant
/// out of a sum that it sign-extends, even an unsigned one, so no source can prevent this.
fn wraps_early(first: &Outcome, second: &Outcome) -> bool {
    const INT_END: i64 = 1 << 31;
    const LARGEST_MOVED: i64 = 1 << 24;
    first.trace.extents.iter().zip(&second.trace.extents).any(|(a, b)| {
        let element = (INT_END / 2 - b.start) / INT_END;
        element > 0 && ((INT_END - LARGEST_MOVED) * element..=INT_END * element).contains(&a.end)
    })
}
