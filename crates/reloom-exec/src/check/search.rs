//! Tries launch after launch, until one shows a difference or enough have agreed.
//!
//! Launches that reach new code become the parents of later ones. The search is seeded and counts work, not time, so a
//! verdict never depends on the host.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::time::Instant;

use reloom_ir::Type;

use super::corners::{Corners, GRID_SIZES, LOOP_SIZES, SIDES, VARIED_LOOP_SIZES};
use super::decisions::untested_decision;
use super::generate::Generator;
use super::guards::{self, Guards};
use super::suspicion::Suspicion;
use super::trial::{Finding, OVERFLOW, Side, Trial};
use super::verdict::{Cause, CheckOptions, Closeness, Doubt, Evidence, Verdict, located};
use crate::{Fault, FaultKind, Launch, RunError, RunOptions, Shown};

/// The search ends once this many launches have agreed or this much work is done.
const WANTED_LAUNCHES: u32 = 128;
const WORK: u64 = 60_000_000;
const FEWEST_LAUNCHES: u32 = 6;
/// While too few launches have agreed or an effect has not run, it goes on for this many times as long.
const PERSISTENCE: u32 = 6;
const MAX_ATTEMPTS: u32 = 1500;
/// The budget of a block at first. It grows while no launch gets by on it.
const FIRST_BUDGET: u64 = 1_500_000;
const MAX_BUDGET: u64 = 400_000_000;
const MAX_MEMORY: u64 = 64 << 20;
/// How many launches are made with the values of a suspicion.
const SUSPECT_LAUNCHES: u32 = 12;
/// The work for each family of corners, and the budget of a block in which a size is large.
const CORNER_WORK: u64 = 4_000_000;
const LARGE_BUDGET: u64 = 5_000_000;
/// Where a proof has failed, so many launches each spend that work on random data.
const BULK_LAUNCHES: u64 = 4;
/// A launch that costs more would leave little of that for others.
const BUSY_WORK: u64 = CORNER_WORK / 16;
/// Enough for one thread to count past what a `float` can, and to read so many doubles.
const COUNTING_BUDGET: u64 = 600_000_000;
const COUNTING_MEMORY: u64 = 144 << 20;
/// So many parameters are each made large.
const MOST_LARGE_SIZES: usize = 4;
/// Races are looked for in the first launches, and then in one of this many.
const RACE_INTERVAL: u32 = 4;

/// A grid that runs whole has at most this many blocks along an axis.
const WHOLE_GRID: u32 = 5;
/// Or this many in all, if the kernels ask for a larger one.
const LARGEST_WHOLE_GRID: u64 = 1024;
/// The work that running a launch's own grid whole may take.
const OWN_GRID_WORK: u64 = 30_000_000;

/// Another order of rounding shows in more than one ordinary launch of this many.
const RARE_ROUNDING: u32 = 16;
const RARELY_ROUNDED: &str =
    "their results are equal bit for bit on nearly all values, and differ within the tolerance on special ones";

/// What a launch is tried for, besides its results.
#[derive(Clone, Copy, Default)]
struct Purpose {
    parts_lanes: bool,
    finds_hazards: bool,
    aliases: bool,
    is_far: bool,
    has_long_sums: bool,
}

pub(super) struct Search<'a> {
    sides: &'a [Side<'a>; 2],
    options: &'a CheckOptions,
    limits: RunOptions,
    guards: Guards,
    cost: Cell<u64>,
    /// The kernels give the same work to different blocks, so part of a grid says nothing.
    needs_whole_grid: Cell<bool>,
    has_wrapped_early: Cell<bool>,
    closeness: Closeness,
    /// Launches that had effects, on which the kernels agreed.
    agreements: u32,
    /// How many of them needed the tolerance.
    rounded: u32,
    /// Launches on which they disagreed without proving anything, and the latest reason.
    doubts: u32,
    last_doubt: Doubt,
    reached: [Vec<bool>; 2],
    obstacle: Option<Doubt>,
    first_fault: Option<RunError>,
    spent_budgets: u32,
    unwritten_reads: u32,
}

impl<'a> Search<'a> {
    pub fn new(sides: &'a [Side<'a>; 2], options: &'a CheckOptions) -> Self {
        Self {
            sides,
            options,
            limits: RunOptions {
                budget: FIRST_BUDGET,
                max_memory: MAX_MEMORY,
                in_order: true,
                warps_in_step: options.shown != Shown::All || sides[0].program.needs_lockstep,
                deadline: options.deadline,
                ..RunOptions::default()
            },
            guards: Guards::of(sides.each_ref().map(|it| &it.program.flow), None),
            cost: Cell::new(0),
            needs_whole_grid: Cell::new(options.launch.is_none() && sides.iter().any(|it| it.program.is_cooperative())),
            has_wrapped_early: Cell::new(false),
            closeness: Closeness::default(),
            agreements: 0,
            rounded: 0,
            doubts: 0,
            last_doubt: Doubt::default(),
            reached: sides.each_ref().map(|it| vec![false; it.program.coverage_points()]),
            obstacle: None,
            first_fault: None,
            spent_budgets: 0,
            unwritten_reads: 0,
        }
    }

    pub fn conduct(mut self) -> Verdict {
        let ending = match &self.options.launch {
            Some(launch) => {
                let RunOptions { budget, max_memory, .. } = RunOptions::default();
                (self.limits.budget, self.limits.max_memory) = (budget, max_memory);
                self.attempt(launch, true).map(drop)
            }
            None => self.explore(Generator::new(self.sides.each_ref().map(|it| &it.program), self.options)),
        };
        ending.err().unwrap_or_else(|| self.conclude())
    }

    /// Fails with the verdict if it finds a difference.
    fn explore(&mut self, mut generator: Generator) -> Result<(), Verdict> {
        generator.find_block_shapes(&self.sides[0].program, |launch| {
            match crate::run(&self.sides[0].program, launch, &self.limits) {
                Err(RunError::Fault(fault)) => fault.kind.is_inconclusive(),
                outcome => outcome.is_ok_and(|it| !self.sides[0].program.skips_barriers(&it.trace.reached)),
            }
        });
        if let Some(suspicion) = &self.options.suspicion {
            self.follow(suspicion, generator.clone())?;
        }
        if self.options.is_brief {
            return Ok(());
        }
        let (mut parents, mut bases): (Vec<Launch>, Vec<Launch>) = Default::default();
        // The launches that first reach some code may be so small that few special values would be drawn.
        let (mut busiest, mut most_work) = (None, 0);
        for attempt in 0..MAX_ATTEMPTS {
            let is_idle = self.agreements == 0 || self.skips_barriers();
            let is_content = self.agreements >= FEWEST_LAUNCHES && !is_idle && self.missed_effect().is_none();
            generator.wants_guards_met = !is_content;
            let persistence = if is_content || self.obstacle.is_some() { 1 } else { PERSISTENCE };
            let work = WORK.max(self.limits.budget * 4) * u64::from(persistence);
            if self.agreements >= WANTED_LAUNCHES * persistence || self.cost.get() > work {
                break;
            }
            let (launch, agreements, cost) = (generator.launch(&parents), self.agreements, self.cost.get());
            generator.wants_large_blocks = is_idle && self.unwritten_reads >= 3;
            if self.attempt(&launch, false)? {
                parents.push(launch.clone());
                bases.extend((self.agreements > agreements).then(|| launch.clone()));
            }
            if self.agreements > agreements {
                let work = self.cost.get() - cost;
                if (most_work..BUSY_WORK).contains(&work) {
                    (busiest, most_work) = (Some(launch.clone()), work);
                }
                if !self.skips_barriers() {
                    generator.keep_block(launch.block);
                }
                self.vary(&launch, work, &mut generator)?;
            } else if self.agreements == 0 && self.spent_budgets > attempt / 2 && attempt % 4 == 3 {
                self.limits.budget = (self.limits.budget * 4).min(MAX_BUDGET);
            }
        }
        bases.sort_by_cached_key(|it| std::cmp::Reverse(self.instructions_reached(it)));
        if let Some(launch) = busiest.filter(|it| !bases.contains(it)) {
            bases.insert(bases.len().min(1), launch);
        }
        // A difference that needs one exact value may be all that makes a store run.
        let fallback = parents.first().filter(|_| bases.is_empty());
        self.try_corners(
            &bases.iter().chain(fallback).map(|it| generator.corners(it)).collect::<Vec<_>>(),
            &generator.aliases,
        )
    }

    /// Only a difference counts here, since such launches are often ones that the first kernel was not written for.
    fn follow(&mut self, suspicion: &Suspicion, mut generator: Generator) -> Result<(), Verdict> {
        for turn in (0..SUSPECT_LAUNCHES).take_while(|_| self.cost.get() < CORNER_WORK) {
            let launch = suspicion.applied(generator.launch(&[]), turn);
            self.try_one(&launch, Purpose { is_far: true, ..Purpose::default() })?;
        }
        self.cost.set(0);
        Ok(())
    }

    fn instructions_reached(&self, launch: &Launch) -> u32 {
        let program = &self.sides[0].program;
        let reached = crate::run(program, launch, &self.limits).map(|it| it.trace.reached).unwrap_or_default();
        program.segments.iter().zip(reached).filter(|&(_, reached)| reached).map(|(it, _)| it.instructions).sum()
    }

    /// The best of `bases` comes first. Each family has its own share of work, so that none starves another.
    fn try_corners(&mut self, bases: &[Corners], aliases: &[[usize; 2]]) -> Result<(), Verdict> {
        let (Some(best), plain) = (bases.first(), Purpose::default()) else { return Ok(()) };
        let was_rounded = self.rounded * RARE_ROUNDING > self.agreements;
        self.try_each(bases.iter().flat_map(Corners::special_values), plain)?;
        self.try_each(best.bands(), plain)?;
        // The tolerance is for another order of rounding, which shows on ordinary values too.
        if self.closeness.is_rounded && !was_rounded && self.options.compares_decisions {
            self.obstacle.get_or_insert_with(|| RARELY_ROUNDED.into());
        }
        self.try_each(bases.iter().flat_map(Corners::uniform_values), plain)?;
        self.try_each(bases.iter().flat_map(Corners::sentinel_values), plain)?;
        self.try_each(best.uniform_text(), plain)?;
        let far = Purpose { is_far: true, ..plain };
        self.try_each(best.special_arguments(), far)?;
        self.try_each(best.special_shapes(), far)?;
        self.try_each(best.unaligned(), plain)?;
        let distances = self.sides[0].program.distances();
        let overlaps =
            bases.iter().flat_map(|base| aliases.iter().flat_map(|&pair| base.overlapping(pair, &distances)));
        self.try_each(overlaps, Purpose { aliases: true, ..plain })?;
        let axes = || (0..3).filter(|&axis| best.hints.block_axes[axis]);
        self.try_each(axes().flat_map(|axis| best.far_blocks(axis)), far)?;
        let mut groups: Vec<Vec<usize>> = best.sizes().into_iter().map(|it| vec![it]).collect();
        groups.extend(Some(best.bounds()).filter(|it| it.len() != 1));
        let grids =
            |size| groups.iter().flat_map(move |group| axes().map(move |axis| best.large_grid(axis, group, size)));
        self.try_each(GRID_SIZES.into_iter().flat_map(grids), far)?;
        let narrow = |size| axes().map(move |axis| best.large_narrow_grid(axis, size));
        self.try_each(GRID_SIZES.into_iter().flat_map(narrow), far)?;
        self.try_each(best.tallest(), far)?;
        self.try_each(SIDES.map(|side| best.large_square(side)), far)?;
        self.try_each(axes().flat_map(|axis| best.at_limits(axis)), far)?;
        self.try_each(best.past_an_int(), far)?;
        self.try_each(best.largest_block(), plain)?;
        if self.options.suspicion.is_some() && best.hints.block_axes[0] {
            self.try_bulk(best)?;
        }
        self.limits.budget = self.limits.budget.max(LARGE_BUDGET);
        for parameter in best.sizes().into_iter().take(MOST_LARGE_SIZES) {
            self.try_each(LOOP_SIZES.map(|size| best.large_size(parameter, size)), far)?;
            self.try_each(VARIED_LOOP_SIZES.map(|size| best.full_large_size(parameter, size)), far)?;
            let long = Purpose { finds_hazards: true, has_long_sums: true, ..far };
            self.try_each(VARIED_LOOP_SIZES.map(|size| best.varied_large_size(parameter, size)), long)?;
            if self.options.suspicion.is_some() {
                let [_, medium, large, _] = LOOP_SIZES;
                let sums = Purpose { has_long_sums: true, ..far };
                self.try_each([medium, large].map(|size| best.wide_large_size(parameter, size)), sums)?;
            }
        }
        self.try_counting(best)
    }

    /// Millions of random values, as far as the work allows. Among so many some cancel, so floats prove nothing.
    fn try_bulk(&mut self, base: &Corners) -> Result<(), Verdict> {
        let purpose = Purpose { is_far: true, has_long_sums: true, ..Purpose::default() };
        for seed in 0..BULK_LAUNCHES {
            let start = self.cost.get();
            if let Finding::Agreement { has_effects: true, .. } = self.try_one(&base.bulk(1, seed), purpose)? {
                let blocks = CORNER_WORK / (self.cost.get() - start).max(1);
                self.try_one(&base.bulk(blocks.max(1) as u32, seed), purpose)?;
            }
        }
        Ok(())
    }

    /// A sum in a `float` stops growing at 2^24. That takes seconds to reach, so the kernels must sum in different types.
    fn try_counting(&mut self, base: &Corners) -> Result<(), Verdict> {
        let [own, other] = self.sides.each_ref().map(|it| it.program.flow.accumulators());
        let single = Type::F32.bits();
        if own.contains(&single) == other.contains(&single) {
            return Ok(());
        }
        (self.limits.budget, self.limits.max_memory) = (COUNTING_BUDGET, COUNTING_MEMORY);
        let [.., size] = LOOP_SIZES;
        let launches = base.sizes().into_iter().filter_map(|parameter| base.lone_thread(parameter, size));
        self.try_each(launches, Purpose { is_far: true, ..Purpose::default() })
    }

    /// These launches may well not suit the kernels, so only agreements and differences count.
    fn try_each(&mut self, launches: impl IntoIterator<Item = Launch>, purpose: Purpose) -> Result<(), Verdict> {
        let end = self.cost.get() + CORNER_WORK;
        for launch in launches {
            if let Finding::Agreement { closeness, has_effects, reached, .. } = self.try_one(&launch, purpose)? {
                self.count_agreement(closeness, has_effects, reached);
            }
            if self.cost.get() > end {
                break;
            }
        }
        Ok(())
    }

    /// Now and then repeats a launch that agreed, with its lanes apart or two of its buffers as one.
    fn vary(&mut self, launch: &Launch, cost: u64, generator: &mut Generator) -> Result<(), Verdict> {
        let (launch, purpose) = match self.agreements % 24 {
            2 if cost * 32 < WORK / 4 => (Some(launch.clone()), Purpose { parts_lanes: true, ..Purpose::default() }),
            turn if turn % 4 == 3 => (generator.aliased(launch), Purpose { aliases: true, ..Purpose::default() }),
            _ => return Ok(()),
        };
        launch.map_or(Ok(()), |launch| self.try_one(&launch, purpose).map(drop))
    }

    fn conduct_trial(&self, launch: &Launch, purpose: Purpose) -> Finding {
        self.options.progress.iter().for_each(|it| _ = it.fetch_add(1, Ordering::Relaxed));
        let trial = Trial {
            sides: self.sides,
            launch,
            limits: RunOptions { finds_hazards: purpose.finds_hazards, ..self.limits.clone() },
            is_exact: self.options.exact,
            fits_buffers: self.options.fit_buffers,
            has_small_indices: self.options.small_indices && self.options.launch.is_none(),
            shown: self.options.shown,
            assumes_alignment: self.options.assumes_alignment,
            is_far: purpose.is_far,
            has_long_sums: purpose.has_long_sums,
            parts_lanes: purpose.parts_lanes,
            aliases: purpose.aliases,
            cost: &self.cost,
        };
        trial.conduct()
    }

    /// `launch` on a small grid, which the kernels' guards cannot tell from its own, with every block running.
    fn whole_grid(&self, launch: &Launch) -> Launch {
        let small = launch.grid.map(|it| it.min(WHOLE_GRID));
        let [start, original] = [small, launch.grid].map(|grid| guards::join(launch.block, grid));
        let (_, grid) = guards::split(self.guards.imitate(start, &original));
        let is_small = grid.map(u64::from).iter().product::<u64>() <= LARGEST_WHOLE_GRID;
        Launch { grid: if is_small { grid } else { small }, only_blocks: None, ..launch.clone() }
    }

    /// A difference in some blocks of a grid stands unless other blocks make up for it.
    fn on_whole_grid(&self, launch: &Launch, purpose: Purpose, difference: Finding) -> Finding {
        let (whole, cost) = (self.whole_grid(launch), self.cost.get());
        let found = self.conduct_trial(&whole, purpose);
        let block_work = (self.cost.get() - cost) / whole.blocks();
        let differs_alone = |block: [u32; 3]| {
            let part = Launch { only_blocks: Some(vec![block]), ..whole.clone() };
            matches!(self.conduct_trial(&part, purpose), Finding::Difference(..))
        };
        let is_shared_out_otherwise =
            || whole.grid == launch.grid || [[0; 3], whole.grid.map(|it| it.min(2) - 1)].into_iter().any(differs_alone);
        match found {
            Finding::Difference(..) => found,
            Finding::Agreement { .. } if is_shared_out_otherwise() => {
                self.needs_whole_grid.set(true);
                found
            }
            _ if block_work.saturating_mul(launch.blocks()) > OWN_GRID_WORK => difference,
            // The work may be shared out otherwise only in grids of some sizes.
            _ => match self.conduct_trial(&Launch { only_blocks: None, ..launch.clone() }, purpose) {
                found @ Finding::Agreement { .. } => found,
                _ => difference,
            },
        }
    }

    /// Fails with the verdict if the launch shows a difference, or time is up.
    fn try_one(&self, launch: &Launch, purpose: Purpose) -> Result<Finding, Verdict> {
        let may_be_part =
            self.options.launch.is_none() && !self.options.is_brief && launch.running_blocks() < launch.blocks();
        let finding = match self.needs_whole_grid.get() {
            true => self.conduct_trial(&self.whole_grid(launch), purpose),
            false => match self.conduct_trial(launch, purpose) {
                found @ Finding::Difference(Evidence::Store { .. }, _) if may_be_part => {
                    self.on_whole_grid(launch, purpose, found)
                }
                found => found,
            },
        };
        match finding {
            // A run that was cut short may be one that would have excused a mismatch.
            _ if self.options.deadline.is_some_and(|it| Instant::now() > it) => Err(Verdict::Undecided(
                format!("the time limit was reached, after {} launches had agreed", self.agreements).into(),
            )),
            Finding::Difference(_, launch) if self.options.excuse.as_ref().is_some_and(|it| it.0(&launch)) => {
                Ok(Finding::Doubt("their results differ under many launches, each of which has an excuse"))
            }
            Finding::Difference(evidence, launch) => Err(Verdict::Different { evidence, launch }),
            Finding::EarlyWrap => {
                self.has_wrapped_early.set(true);
                Ok(Finding::EarlyWrap)
            }
            finding => Ok(finding),
        }
    }

    /// Whether the launch reached new code.
    fn count_agreement(&mut self, closeness: Closeness, has_effects: bool, reached: [Vec<bool>; 2]) -> bool {
        self.closeness.include(closeness);
        self.agreements += u32::from(has_effects);
        self.rounded += u32::from(closeness.is_rounded);
        let pairs = self.reached.iter_mut().zip(reached).flat_map(|(known, new)| known.iter_mut().zip(new));
        pairs.filter_map(|(known, new)| (new && !*known).then(|| *known = true)).count() > 0
    }

    /// Whether the launch reached new code. Fails with the verdict if it shows a difference.
    fn attempt(&mut self, launch: &Launch, is_given: bool) -> Result<bool, Verdict> {
        let finds_hazards = self.agreements < FEWEST_LAUNCHES
            || self.agreements.is_multiple_of(RACE_INTERVAL)
            || self.sides[0].program.communicates;
        match self.try_one(launch, Purpose { parts_lanes: is_given, finds_hazards, ..Purpose::default() })? {
            Finding::Difference(..) => unreachable!("a difference ends the search"),
            Finding::Agreement { closeness, has_effects, reached, lost } => {
                if let Some((what, line)) = lost {
                    self.obstacle = Some(format!(
                        "the second kernel loses or weakens the {what} at line {line} of the first kernel, which tests may not show"
                    ).into());
                }
                return Ok(self.count_agreement(closeness, has_effects, reached));
            }
            Finding::Race => {
                let why = Cause::Order
                    .because("their results differ, but the first kernel's depends on the order of its threads");
                (self.doubts, self.last_doubt) = (self.doubts + 1, why.clone());
                if self.sides[0].races_on_purpose() {
                    self.obstacle = Some(why);
                }
                // Blocks that a real grid lacks may overlap, so the race may be between them.
                for &block in launch.only_blocks.iter().filter(|it| it.len() > 1 && !is_given).flatten() {
                    self.attempt(&Launch { only_blocks: Some(vec![block]), ..launch.clone() }, false)?;
                }
            }
            Finding::Doubt(why) => (self.doubts, self.last_doubt) = (self.doubts + 1, why.into()),
            Finding::EarlyWrap => {}
            Finding::Obstacle(why) => self.obstacle = Some(why.into()),
            Finding::Unsuitable(error) => {
                match &error {
                    RunError::Fault(fault @ Fault { kind: FaultKind::Unsupported(_), .. }) => {
                        self.obstacle = Some(format!("in the first kernel, {}", located(fault)).into());
                    }
                    RunError::Fault(Fault { kind: FaultKind::Unwritten(_), .. }) => self.unwritten_reads += 1,
                    RunError::Fault(fault) => self.spent_budgets += u32::from(fault.kind == FaultKind::Budget),
                    RunError::Misfit(_) => {}
                }
                self.first_fault.get_or_insert(error);
            }
        }
        Ok(false)
    }

    /// The side and the line of a store or a `printf` that has not run.
    fn missed_effect(&self) -> Option<(usize, u32)> {
        (0..2).find_map(|side| {
            let mut segments = self.sides[side].program.segments.iter().zip(&self.reached[side]);
            segments.find_map(|(segment, &reached)| Some((side, segment.effect_line.filter(|_| !reached)?)))
        })
    }

    fn skips_barriers(&self) -> bool {
        self.sides[0].program.skips_barriers(&self.reached[0])
    }

    /// The side and the line of a test that only one kernel makes, and that has always gone one way.
    fn untested_decision(&self) -> Option<(usize, u32)> {
        let programs = self.sides.each_ref().map(|it| &it.program);
        if !self.options.compares_decisions || self.options.launch.is_some() {
            return None;
        }
        (0..2).find_map(|side| Some((side, untested_decision(programs, side, &self.reached[side])?)))
    }

    fn conclude(self) -> Verdict {
        let (untested, skips_barriers) = (self.untested_decision(), self.skips_barriers());
        let why = match (self.missed_effect(), &self.first_fault) {
            _ if let Some(obstacle) = self.obstacle => obstacle,
            _ if self.has_wrapped_early.get() => OVERFLOW.into(),
            _ if self.sides.iter().any(|it| it.program.awaits_launch) => {
                "tests cannot show that the kernels are ordered alike with another launch".into()
            }
            _ if self.doubts * 3 > self.agreements => self.last_doubt,
            (_, Some(RunError::Fault(fault))) if self.agreements == 0 => {
                Cause::Faults.because(format!("the first kernel faults: {}", located(fault)))
            }
            (_, Some(RunError::Misfit(misfit))) if self.agreements == 0 => {
                format!("no launch fits both kernels: {misfit}").into()
            }
            _ if self.agreements == 0 => Cause::NoEffects.because("neither kernel stored to global memory or printed"),
            (Some((side, line)), _) => {
                let (cause, which) = [(Cause::UnreachedInFirst, "first"), (Cause::UnreachedInSecond, "second")][side];
                cause.because(format!("the store or `printf` at line {line} of the {which} kernel never ran"))
            }
            _ if skips_barriers && self.options.launch.is_none() => Cause::UnreachedInFirst.because("no barrier of the first kernel ever ran"),
            _ if let Some((side, line)) = untested => format!(
                "the comparison or clamp at line {line} of the {} kernel always went one way, and the other has none like it",
                ["first", "second"][side]
            ).into(),
            (None, _) => {
                let coverage = [0, 1].map(|side| {
                    let segments = || self.sides[side].program.segments.iter().zip(&self.reached[side]);
                    let ran: f64 = segments()
                        .filter(|&(_, &reached)| reached)
                        .map(|(segment, _)| f64::from(segment.instructions))
                        .sum();
                    ran / segments().map(|(segment, _)| f64::from(segment.instructions)).sum::<f64>()
                });
                return Verdict::Same { closeness: self.closeness, launches: self.agreements, coverage };
            }
        };
        Verdict::Undecided(why)
    }
}
