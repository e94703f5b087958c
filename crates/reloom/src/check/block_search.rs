//! Checks against a listing that has lost its launch bound.
//!
//! Most tiled kernels work for one shape of block only, and compilers build on a launch bound. Under other shapes two
//! right builds fault or disagree. So a second build that is known to be right shows which shapes count.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reloom_exec::check::Excuse;
use reloom_exec::{FaultKind, Program, RunError, RunOptions};
use reloom_ir::Type;
use serde_json::json;

use super::compare;
use crate::workers::on_workers;
use crate::{Agreement, Cause, CheckOptions, Diagnostic, Kernel, Launch, Verdict, check};

const MAX_THREADS: u32 = 1024;
/// A search ends after this many whole checks, comparisons under one launch, or single runs.
const MAX_CHECKS: usize = 4;
const MAX_COMPARISONS: usize = 250;
const MAX_RUNS: usize = 2000;
const RUN_BUDGET: u64 = 30_000_000;

type Shape = [u32; 3];

/// As [`check`] of `first` and `second`, but only under launches that suit `reference`, a right build of `first`.
///
/// If those two need a particular block, it takes the largest under which they agree, and gives that too. `axes` says
/// which of a thread's indices `first` reads. A launch under which they disagree is no evidence against `second`:
/// where no block avoids such launches, they are set aside if they are few and `second` does in them what `reference` does.
pub fn check_with_reference(
    first: &Kernel,
    reference: &Kernel,
    second: &Kernel,
    axes: [bool; 3],
) -> Result<(Verdict, Option<Shape>), Diagnostic> {
    on_workers(|| {
        let program = |kernel: &Kernel| Program::new(kernel.module(), kernel.id).ok();
        let Some((own, other)) = program(first).zip(program(reference)) else {
            return Ok((check(first, second, &CheckOptions::default())?, None));
        };
        let programs = [other, own];
        let search = || Search { pair: [first, reference], programs: &programs, second, axes, probes: Vec::new() };
        if let Some(probe) = plain_launch(first).filter(|it| search().needs_a_shape(it)) {
            let found = Search { probes: vec![probe], ..search() }.conduct()?;
            if !matches!(found, (Verdict::Undecided(_), _)) {
                return Ok(found);
            }
        }
        search().conduct()
    })
}

struct Search<'a> {
    pair: [&'a Kernel; 2],
    /// The reference comes first: it knows the size of its shared memory, so it is the first to fault.
    programs: &'a [Program; 2],
    second: &'a Kernel,
    axes: [bool; 3],
    /// Launches that the pair must pass with a block of the shape in question.
    probes: Vec<Launch>,
}

impl Search<'_> {
    fn conduct(mut self) -> Result<(Verdict, Option<Shape>), Diagnostic> {
        let mut sieve = Sieve { shapes: shapes(self.axes).into_iter(), outside: Vec::new(), runs: 0, comparisons: 0 };
        let mut why = "no shape of block suits both the input and its reference".into();
        let mut spoilt = Vec::new();
        for _ in 0..MAX_CHECKS {
            let block = if self.probes.is_empty() { None } else { sieve.next(&self) };
            if block.is_none() && !self.probes.is_empty() {
                break;
            }
            match check(self.pair[0], self.second, &CheckOptions { block, ..CheckOptions::default() })? {
                Verdict::Different(it) if !agrees(check(self.pair[0], self.pair[1], &under(it.launch.clone()))) => {
                    why = format!("the reference differs from the input too, as at {}", it.place).into();
                    spoilt.push(block);
                    self.probes.insert(0, it.launch);
                }
                Verdict::Undecided(doubt) if block.is_some() && doubt.cause == Cause::Order => why = doubt,
                verdict => return self.conclude(verdict, block),
            }
        }
        // No block avoids the difference, so it lies in values, such as a shift by 32, that the source leaves open.
        for block in spoilt {
            match self.check_where_reference_agrees(block)? {
                same @ Verdict::Same(_) => return self.conclude(same, block),
                Verdict::Different(it) if agrees(check(self.pair[0], self.pair[1], &under(it.launch.clone()))) => {
                    return Ok((Verdict::Different(it), block));
                }
                _ => {}
            }
        }
        Ok((Verdict::Undecided(why), None))
    }

    /// A bare listing does not say how much shared memory it has, and the reference does.
    fn conclude(&self, verdict: Verdict, block: Option<Shape>) -> Result<(Verdict, Option<Shape>), Diagnostic> {
        if matches!(verdict, Verdict::Same(_)) && super::shared::may_overreach([self.pair[1], self.second]) {
            return Ok((check(self.pair[1], self.second, &CheckOptions { block, ..CheckOptions::default() })?, block));
        }
        Ok((verdict, block))
    }

    /// Under each launch the second kernel must do what the first does, or else what the reference does.
    fn check_where_reference_agrees(&self, block: Option<Shape>) -> Result<Verdict, Diagnostic> {
        let [first, reference, second] = [self.pair[0], self.pair[1], self.second].map(Kernel::clone);
        let count = Arc::new(AtomicUsize::new(0));
        let excused = count.clone();
        let excuse = move |launch: &reloom_exec::Launch| {
            let options = under(Launch { kernel: None, inner: launch.clone() });
            let is_excused = matches!(check(&first, &reference, &options), Ok(Verdict::Different(_)))
                && match check(&reference, &second, &options) {
                    Ok(Verdict::Undecided(doubt)) if doubt.cause == Cause::Faults => true,
                    verdict => agrees(verdict),
                };
            excused.fetch_add(is_excused.into(), Ordering::Relaxed);
            is_excused
        };
        let options = CheckOptions { block, excuse: Some(Excuse(Arc::new(excuse))), ..CheckOptions::default() };
        Ok(match check(self.pair[0], self.second, &options)? {
            Verdict::Same(agreement) => {
                Verdict::Same(Agreement { excused: count.load(Ordering::Relaxed), ..agreement })
            }
            verdict => verdict,
        })
    }

    /// Whether a usual block overruns shared memory or leaves some of it unwritten.
    fn needs_a_shape(&self, probe: &Launch) -> bool {
        let usual = |threads: u32| match self.axes {
            [_, false, false] => [threads, 1, 1],
            _ => [16, threads / 16, 1],
        };
        [32, 256].into_iter().any(|threads| match self.run(&with_block(probe, usual(threads))) {
            Err(RunError::Fault(fault)) => {
                matches!(fault.kind, FaultKind::Unwritten(_)) || overruns_shared(&fault.kind)
            }
            _ => false,
        })
    }

    fn run(&self, launch: &Launch) -> Result<(), RunError> {
        let limits = RunOptions { budget: RUN_BUDGET, max_memory: 64 << 20, in_order: true, ..RunOptions::default() };
        self.programs.iter().try_for_each(|program| reloom_exec::run(program, &launch.inner, &limits).map(drop))
    }
}

/// Yields the shapes that pass a search's probes.
struct Sieve {
    shapes: std::vec::IntoIter<Shape>,
    /// Threads that overran shared memory, and so lie outside the block.
    outside: Vec<Shape>,
    runs: usize,
    comparisons: usize,
}

impl Sieve {
    fn next(&mut self, search: &Search) -> Option<Shape> {
        while self.runs < MAX_RUNS && self.comparisons < MAX_COMPARISONS {
            let shape = self.shapes.next()?;
            let has = |thread: &Shape| (0..3).all(|axis| thread[axis] < shape[axis]);
            if !self.outside.iter().any(has)
                && search.probes.iter().all(|it| self.passes(search, with_block(it, shape)))
            {
                return Some(shape);
            }
        }
        None
    }

    fn passes(&mut self, search: &Search, launch: Launch) -> bool {
        self.runs += 1;
        if let Err(error) = search.run(&launch) {
            if let RunError::Fault(fault) = error {
                // Every block has thread 0, so if that overruns, the cause is the block's size.
                self.outside.extend((overruns_shared(&fault.kind) && fault.thread != [0; 3]).then_some(fault.thread));
            }
            return false;
        }
        self.comparisons += 1;
        agrees(compare(search.pair, search.pair.map(Kernel::module), &under(launch), false))
    }
}

fn overruns_shared(fault: &FaultKind) -> bool {
    matches!(fault, FaultKind::OutOfBounds { place, .. } if place.contains("shared"))
}

/// One launch need not reach every store.
fn agrees(verdict: Result<Verdict, Diagnostic>) -> bool {
    match verdict {
        Ok(Verdict::Same(_)) => true,
        Ok(Verdict::Undecided(doubt)) => {
            matches!(doubt.cause, Cause::UnreachedInFirst | Cause::UnreachedInSecond | Cause::NoEffects)
        }
        _ => false,
    }
}

fn under(launch: Launch) -> CheckOptions {
    CheckOptions { launch: Some(launch), ..CheckOptions::default() }
}

fn with_block(launch: &Launch, block: Shape) -> Launch {
    let mut launch = launch.clone();
    launch.inner.block = block;
    launch
}

/// Largest first, but those with a prime factor above 7 are rare and come last.
fn shapes(axes: [bool; 3]) -> Vec<Shape> {
    let sizes = |axis: usize, most: u32| if axes[axis] { 1..=most } else { 1..=1 };
    let planes = sizes(0, MAX_THREADS).flat_map(|x| sizes(1, MAX_THREADS / x).map(move |y| (x, y)));
    let mut shapes: Vec<Shape> =
        planes.flat_map(|(x, y)| sizes(2, MAX_THREADS / x / y).map(move |z| [x, y, z])).collect();
    // With one thread along an axis, an answer that misuses that index would pass.
    shapes.retain(|shape| (0..3).all(|axis| axes[axis] == (shape[axis] > 1)));
    shapes.sort_by_cached_key(|shape| {
        let threads: u32 = shape.iter().product();
        (!210u128.pow(10).is_multiple_of(threads.into()), std::cmp::Reverse(threads))
    });
    shapes
}

/// One block, with floats behind each pointer. There is none for a kernel that takes a struct.
fn plain_launch(kernel: &Kernel) -> Option<Launch> {
    let argument = |ty: Type| match ty {
        Type::I64 => json!({ "buffer": "f32", "count": "unbounded" }),
        _ if ty.is_float() => json!({ "scalar": format!("f{}", ty.bits()), "value": 0.5 }),
        _ => json!({ "scalar": format!("u{}", ty.bytes() * 8), "value": 64 }),
    };
    let parameters = kernel.function().interface.parameters.iter();
    let arguments: Vec<_> = parameters.map(|it| it.ty().map(argument)).collect::<Option<_>>()?;
    let launch = json!({ "grid": [1], "block": [1], "shared": 64 << 10, "args": arguments });
    Launch::from_json("a probe", launch.to_string().as_bytes(), |_| Ok(Vec::new())).ok()
}
