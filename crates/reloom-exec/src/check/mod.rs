//! Says whether two kernels behave alike, by running both under the same launches.
//!
//! Launches that reach new code become the parents of later ones. The search is seeded and counts work, not time, so a
//! verdict never depends on the host.

mod effects;
mod generate;
mod inputs;
mod suspicion;
mod trial;
mod variants;

use std::cell::Cell;

use reloom_ir::graph::Module;
use reloom_ir::{Diagnostic, FunctionId, Type};

use self::generate::Generator;
pub use self::suspicion::Suspicion;
pub use self::trial::OVERFLOW;
use self::trial::{Finding, Side, Trial};
use crate::{Fault, FaultKind, Launch, Misfit, Place, RunError, RunOptions, printf};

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
/// How many launches are made with the values of a suspicion.
const SUSPECT_LAUNCHES: u32 = 12;
const MAX_MEMORY: u64 = 64 << 20;

#[derive(Clone, Debug, Default)]
pub struct CheckOptions {
    /// The one launch to use.
    pub launch: Option<Launch>,
    /// Allows no tolerance and no other contraction.
    pub exact: bool,
    /// Also cuts buffers to what the first kernel touches, so that a load that has lost its guard faults.
    pub fit_buffers: bool,
    /// A generated launch in which an index of the first kernel overflows proves no difference.
    pub small_indices: bool,
    pub seed: u64,
    /// Values to try before any others.
    pub suspicion: Option<Suspicion>,
    /// Tries only those, and so finds a difference or is undecided.
    pub is_brief: bool,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Same {
        closeness: Closeness,
        launches: u32,
        /// The share of each kernel's instructions that ran.
        coverage: [f64; 2],
    },
    Different {
        evidence: Evidence,
        launch: Box<Launch>,
    },
    Undecided(String),
}

/// The default is bit for bit, with all NaNs counted as one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Closeness {
    /// The largest relative tolerance that a value needed.
    pub tolerance: f64,
    /// Some value agreed only when the kernels were fused or unfused alike.
    pub contraction: bool,
}

impl Closeness {
    fn include(&mut self, other: Self) {
        self.tolerance = self.tolerance.max(other.tolerance);
        self.contraction |= other.contraction;
    }
}

#[derive(Clone, Debug)]
pub enum Evidence {
    /// The first value in memory that differs, as each kernel leaves it.
    Store { place: Place, ty: Type, values: [u64; 2] },
    /// The first calls that differ. One kernel may have made no more.
    Print(Box<[Option<printf::Call>; 2]>),
    /// Only the second kernel faults.
    Fault(Fault),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CheckError {
    /// The kernel on this side, 0 or 1, cannot be run at all.
    #[error("{1}")]
    Refused(usize, Diagnostic),
    #[error(transparent)]
    Misfit(Misfit),
}

/// Compares the second kernel with the first, which is taken to be right.
pub fn check(kernels: [(&Module, FunctionId); 2], options: &CheckOptions) -> Result<Verdict, CheckError> {
    let side = |index: usize| {
        let (module, kernel) = kernels[index];
        Side::new(module, kernel).map_err(|why| CheckError::Refused(index, why))
    };
    let sides = [side(0)?, side(1)?];
    let sizes = sides.each_ref().map(|it| {
        it.program.interface.parameters.iter().map(|it| it.layout()).map(|(size, _)| size).collect::<Vec<_>>()
    });
    if sizes[0] != sizes[1] {
        return Ok(Verdict::Undecided(format!(
            "the kernels take different parameters, of {:?} and {:?} bytes",
            sizes[0], sizes[1]
        )));
    }
    if let [Some(first), Some(second)] = sides.each_ref().map(|it| it.program.interface.bounds.threads())
        && second < first
        && options.launch.is_none()
    {
        return Ok(Verdict::Undecided(format!(
            "the first kernel allows {first} threads a block, and the second only {second}"
        )));
    }
    let mut search = Search::new(&sides, options);
    let difference = match &options.launch {
        Some(launch) => {
            launch.bind(&sides[0].program.interface).map_err(CheckError::Misfit)?;
            search.limits = RunOptions { in_order: true, ..RunOptions::default() };
            search.attempt(launch, true).err()
        }
        None => {
            let generator = || Generator::new(sides.each_ref().map(|it| &it.program), options.seed);
            let suspected = options.suspicion.as_ref().and_then(|it| search.follow(it, generator()));
            suspected.or_else(|| if options.is_brief { None } else { search.explore(generator()).err() })
        }
    };
    Ok(difference.unwrap_or_else(|| search.conclude()))
}

fn located(fault: &Fault) -> String {
    if fault.line == 0 { fault.to_string() } else { format!("{fault}, at line {}", fault.line) }
}

struct Search<'a> {
    sides: &'a [Side<'a>; 2],
    options: &'a CheckOptions,
    limits: RunOptions,
    cost: Cell<u64>,
    closeness: Closeness,
    /// Launches that had effects, on which the kernels agreed.
    agreements: u32,
    /// Launches on which they disagreed without proving anything, and the latest reason.
    doubts: u32,
    last_doubt: &'static str,
    reached: [Vec<bool>; 2],
    obstacle: Option<String>,
    first_fault: Option<RunError>,
    spent_budgets: u32,
    unwritten_reads: u32,
}

impl<'a> Search<'a> {
    fn new(sides: &'a [Side<'a>; 2], options: &'a CheckOptions) -> Self {
        Self {
            sides,
            options,
            limits: RunOptions {
                budget: FIRST_BUDGET,
                max_memory: MAX_MEMORY,
                in_order: true,
                ..RunOptions::default()
            },
            cost: Cell::new(0),
            closeness: Closeness::default(),
            agreements: 0,
            doubts: 0,
            last_doubt: "",
            reached: sides.each_ref().map(|it| vec![false; it.program.segments.len() + it.program.edge_count]),
            obstacle: None,
            first_fault: None,
            spent_budgets: 0,
            unwritten_reads: 0,
        }
    }

    fn find_block_shapes(&self, generator: &mut Generator) {
        generator.find_block_shapes(|launch| match crate::run(&self.sides[0].program, launch, &self.limits) {
            Err(RunError::Fault(fault)) => fault.kind.is_inconclusive(),
            outcome => outcome.is_ok(),
        });
    }

    /// Only a difference counts here, since such launches are often ones that the first kernel was not written for.
    fn follow(&mut self, suspicion: &Suspicion, mut generator: Generator) -> Option<Verdict> {
        self.find_block_shapes(&mut generator);
        let attempts = (0..SUSPECT_LAUNCHES).take_while(|_| self.cost.get() < WORK / 4);
        let mut findings = attempts.map(|turn| self.conduct(&suspicion.applied(generator.launch(&[]), turn), false));
        let verdict = findings.find_map(|finding| match finding {
            Finding::Difference(evidence, launch) => Some(Verdict::Different { evidence, launch }),
            _ => None,
        });
        self.cost.set(0);
        verdict
    }

    /// Fails with the verdict if it finds a difference.
    fn explore(&mut self, mut generator: Generator) -> Result<(), Verdict> {
        self.find_block_shapes(&mut generator);
        let mut parents: Vec<Launch> = Vec::new();
        for attempt in 0..MAX_ATTEMPTS {
            let is_content = self.agreements >= FEWEST_LAUNCHES && self.missed_effect().is_none();
            let persistence = if is_content || self.obstacle.is_some() { 1 } else { PERSISTENCE };
            let work = WORK.max(self.limits.budget * 4) * u64::from(persistence);
            if self.agreements >= WANTED_LAUNCHES * persistence || self.cost.get() > work {
                break;
            }
            let (launch, agreements, cost) = (generator.launch(&parents), self.agreements, self.cost.get());
            generator.wants_large_blocks = self.agreements == 0 && self.unwritten_reads >= 3;
            if self.attempt(&launch, false)? {
                parents.push(launch.clone());
            }
            if self.agreements > agreements {
                generator.keep_block(launch.block);
                self.vary(&launch, self.cost.get() - cost, &mut generator)?;
            } else if self.agreements == 0 && self.spent_budgets > attempt / 2 && attempt % 4 == 3 {
                self.limits.budget = (self.limits.budget * 4).min(MAX_BUDGET);
            }
        }
        Ok(())
    }

    /// Now and then repeats a launch that agreed, with its lanes apart or two of its buffers as one.
    fn vary(&mut self, launch: &Launch, cost: u64, generator: &mut Generator) -> Result<(), Verdict> {
        let (launch, parts_lanes) = match self.agreements % 24 {
            2 if cost * 32 < WORK / 4 => (Some(launch.clone()), true),
            turn if turn % 4 == 3 => (generator.aliased(launch), false),
            _ => (None, false),
        };
        match launch.map(|launch| self.conduct(&launch, parts_lanes)) {
            Some(Finding::Difference(evidence, launch)) => Err(Verdict::Different { evidence, launch }),
            _ => Ok(()),
        }
    }

    fn conduct(&self, launch: &Launch, parts_lanes: bool) -> Finding {
        Trial {
            sides: self.sides,
            launch,
            limits: self.limits.clone(),
            is_exact: self.options.exact,
            fits_buffers: self.options.fit_buffers,
            has_small_indices: self.options.small_indices && self.options.launch.is_none(),
            parts_lanes,
            cost: &self.cost,
        }
        .conduct()
    }

    /// Whether the launch reached new code. Fails with the verdict if it shows a difference.
    fn attempt(&mut self, launch: &Launch, is_given: bool) -> Result<bool, Verdict> {
        match self.conduct(launch, is_given) {
            Finding::Difference(evidence, launch) => return Err(Verdict::Different { evidence, launch }),
            Finding::Agreement { closeness, has_effects, reached } => {
                self.closeness.include(closeness);
                self.agreements += u32::from(has_effects);
                let pairs = self.reached.iter_mut().zip(reached).flat_map(|(known, new)| known.iter_mut().zip(new));
                return Ok(pairs.filter_map(|(known, new)| (new && !*known).then(|| *known = true)).count() > 0);
            }
            Finding::Race => {
                let why = "their results differ, but the first kernel's depends on the order of its threads";
                (self.doubts, self.last_doubt) = (self.doubts + 1, why);
                if self.sides[0].races_on_purpose() {
                    self.obstacle = Some(why.into());
                }
                // Blocks that a real grid lacks may overlap, so the race may be between them.
                for &block in launch.only_blocks.iter().filter(|it| it.len() > 1 && !is_given).flatten() {
                    self.attempt(&Launch { only_blocks: Some(vec![block]), ..launch.clone() }, false)?;
                }
            }
            Finding::Doubt(why) => (self.doubts, self.last_doubt) = (self.doubts + 1, why),
            Finding::Obstacle(why) => self.obstacle = Some(why),
            Finding::Unsuitable(error) => {
                match &error {
                    RunError::Fault(fault @ Fault { kind: FaultKind::Unsupported(_), .. }) => {
                        self.obstacle = Some(format!("in the first kernel, {}", located(fault)));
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

    fn conclude(self) -> Verdict {
        let why = match (self.missed_effect(), &self.first_fault) {
            _ if let Some(obstacle) = self.obstacle => obstacle,
            _ if self.doubts * 3 > self.agreements => self.last_doubt.into(),
            (_, Some(RunError::Fault(fault))) if self.agreements == 0 => {
                format!("the first kernel faults: {}", located(fault))
            }
            (_, Some(RunError::Misfit(misfit))) if self.agreements == 0 => {
                format!("no launch fits both kernels: {misfit}")
            }
            _ if self.agreements == 0 => "neither kernel stored to global memory or printed".into(),
            (Some((side, line)), _) => {
                format!("the store or `printf` at line {line} of the {} kernel never ran", ["first", "second"][side])
            }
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
