//! Whether two kernels behave alike.

mod block_search;
pub(crate) mod proof;
mod shared;
mod verdict;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

pub use block_search::check_with_reference;
use rayon::prelude::*;
use reloom_exec::Shown;
use reloom_exec::check::{self as engine, CheckError, Excuse, Suspicion};
use reloom_ir::graph::{self, Module};
use reloom_ir::{Op, tree};
pub use verdict::{Agreement, Cause, Difference, Doubt, Evidence, Verdict};

use crate::link::numbered;
use crate::workers::{contain, counting, on_workers};
use crate::{Diagnostic, Form, Kernel, Kind, Launch};

const UNAWAITED: &str = "there is no proof: the second kernel passes a barrier with no wait for an earlier access";

/// How to check.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The one launch to use. Without it, launches are made to suit the kernels.
    pub launch: Option<Launch>,
    /// Allow no tolerance and no other contraction.
    pub exact: bool,
    /// Call the kernels the same only with a proof. Tests may still show that they differ.
    pub prove: bool,
    /// Also cut buffers to what the first kernel touches, so that a load that has lost its guard faults.
    pub fit_buffers: bool,
    /// Chooses the launches that are made.
    pub seed: u64,
    /// A kernel whose check takes longer is undecided.
    pub time_limit: Option<Duration>,
    /// Rises by one for each launch that is tried, for another thread to watch.
    pub launches: Option<Arc<AtomicUsize>>,
    /// The one shape of block that launches are made with.
    pub(crate) block: Option<[u32; 3]>,
    /// Which launches to set aside.
    pub(crate) excuse: Option<Excuse>,
    /// Values to try first.
    pub(crate) suspicion: Option<Suspicion>,
    /// Try only those.
    pub(crate) is_brief: bool,
    /// Rises by one for each kernel that [`check_all`] has done, for another thread to watch.
    pub progress: Option<Arc<AtomicUsize>>,
}

/// Tries to prove that the kernels do the same, unless a launch is given. Failing that, it runs both on the CPU and
/// compares their stores to global memory and their `printf` calls.
///
/// The first is taken to be right: a launch under which it faults or has a race says nothing against the second.
///
/// ```
/// use reloom::{Input, Verdict};
///
/// let kernel = |instruction: &str| {
///     let ptx = format!(
///         ".entry twice(.param .u64 data) .maxntid 1, 1, 1 {{
///             .reg .b32 %r; .reg .b64 %rd;
///             ld.param.u64 %rd, [data]; ld.global.u32 %r, [%rd]; {instruction}; st.global.u32 [%rd], %r; ret;
///         }}"
///     );
///     Input::read("twice.ptx", ptx.as_bytes())?.kernels(&Default::default()).map(|mut all| all.remove(0))
/// };
/// let (sum, options) = (kernel("add.u32 %r, %r, %r")?, Default::default());
/// assert!(matches!(reloom::check(&sum, &kernel("shl.b32 %r, %r, 1")?, &options)?, Verdict::Same(_)));
/// assert!(matches!(reloom::check(&sum, &kernel("shl.b32 %r, %r, 2")?, &options)?, Verdict::Different(_)));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn check(first: &Kernel, second: &Kernel, options: &CheckOptions) -> Result<Verdict, Diagnostic> {
    [first, second].into_iter().try_for_each(Kernel::check_hardware)?;
    options.launch.iter().try_for_each(|launch| launch.check_variables(&[first, second]))?;
    on_workers(|| {
        let kernels = [first, second];
        let are_kernels = kernels.iter().all(|it| it.function().interface.is_kernel);
        if !options.prove && (options.launch.is_some() || !are_kernels) {
            return test(kernels, options);
        }
        match contain(|| proof::prove(kernels, options.exact))? {
            // The prover takes every barrier to order every access.
            Ok(_) if !second.function().interface.unordered.is_empty() => Ok(match test(kernels, options)? {
                Verdict::Same(_) if options.prove => Verdict::Undecided(UNAWAITED.into()),
                verdict => verdict,
            }),
            Ok(proved) if !proved.needs_small_indices => Ok(Verdict::Same(proved.agreement)),
            // A difference that only an overflow excuses leaves the kernels undecided, if a launch is known to show it.
            Ok(proved) => Ok(match test(kernels, options)? {
                Verdict::Undecided(why) if *why == *engine::OVERFLOW => Verdict::Undecided(why),
                Verdict::Same(_) | Verdict::Undecided(_) => Verdict::Same(proved.agreement),
                different => different,
            }),
            Err(unproved) => {
                let options = CheckOptions { suspicion: Some(proof::suspicion(&unproved)), ..options.clone() };
                Ok(match test(kernels, &options)? {
                    Verdict::Same(_) if options.prove => Verdict::Undecided(proof::reason(&unproved).into()),
                    Verdict::Same(_) if let Some(why) = proof::open_formula(kernels, &unproved) => {
                        Verdict::Undecided(why.into())
                    }
                    verdict => verdict,
                })
            }
        }
    })
}

fn test(kernels: [&Kernel; 2], options: &CheckOptions) -> Result<Verdict, Diagnostic> {
    let verdict = compare(kernels, kernels.map(Kernel::module), options, !options.exact)?;
    let have_two_makers = (kernels[0].form() == Form::Amdgpu) != (kernels[1].form() == Form::Amdgpu);
    Ok(match verdict {
        Verdict::Same(_) => verdict,
        _ if have_two_makers && !options.exact => across_libraries(kernels, options).unwrap_or(verdict),
        _ => verdict,
    })
}

/// Two makers' maths libraries round differently, which the comparison allows for only where it can see the calls.
/// So this compares both kernels with NVIDIA's one as recovered. It gives nothing if that is not faithful.
fn across_libraries(kernels: [&Kernel; 2], options: &CheckOptions) -> Option<Verdict> {
    let side = usize::from(kernels[0].form() == Form::Amdgpu);
    let nvidia = kernels[side];
    let recovered = reloom_recover::recover(nvidia.module(), &[nvidia.id.into()], &Default::default());
    let lowered = tree::lower(&recovered.program.module);
    let mut graphs = lowered.functions.values().filter_map(|function| function.body.defined());
    let is_call = |it: &graph::Instruction| matches!(it.operation, graph::Operation::Pure(Op::Library(_)));
    if !graphs.any(|graph| graph.instructions().any(is_call)) {
        return None;
    }
    let mut modules = kernels.map(Kernel::module);
    modules[side] = &lowered;
    let faithful = compare([nvidia; 2], [nvidia.module(), &lowered], options, true).ok()?;
    match (faithful, compare(kernels, modules, options, true).ok()?) {
        (Verdict::Different(_), _) => None,
        (_, different @ Verdict::Different(_)) => Some(different),
        (Verdict::Same(first), Verdict::Same(second)) => {
            let (tolerance, contraction) =
                (first.tolerance + second.tolerance, first.contraction || second.contraction);
            Some(Verdict::Same(Agreement { tolerance, contraction, ..second }))
        }
        (undecided @ Verdict::Undecided(_), _) | (_, undecided) => Some(undecided),
    }
}

impl Kernel {
    /// The one of `others` that stands for it: that with its symbol or its name, or else the only one.
    pub fn partner<'a>(&self, others: &'a [Kernel]) -> Option<&'a Kernel> {
        if let [only] = others { Some(only) } else { self.namesake(others) }
    }

    fn namesake<'a>(&self, others: &'a [Kernel]) -> Option<&'a Kernel> {
        // Static kernels of one name pair off in order, or by the symbols that they get in one file.
        let same = others.iter().filter(|it| it.symbol() == self.symbol()).nth(self.earlier_namesakes);
        if self.earlier_namesakes > 0 {
            let renamed = numbered(self.symbol(), self.earlier_namesakes + 1);
            return same.or_else(|| others.iter().find(|it| it.symbol() == renamed));
        }
        same.or_else(|| {
            let name = self.name();
            let mut candidates = others.iter().filter(|it| it.name() == name);
            candidates.next().filter(|_| candidates.next().is_none())
        })
    }
}

/// Checks each of `first` against the one of `second` with its symbol or its name, or the only one if both have one.
pub fn check_all(
    first: &[Kernel],
    second: &[Kernel],
    options: &CheckOptions,
) -> Result<Vec<Result<Verdict, Diagnostic>>, Diagnostic> {
    let partner = |kernel: &Kernel| if first.len() == 1 { kernel.partner(second) } else { kernel.namesake(second) };
    let verdict = |kernel| match partner(kernel) {
        Some(partner) => check(kernel, partner, options),
        None => Ok(Verdict::Undecided("the second input has no such kernel".into())),
    };
    on_workers(|| Ok(first.par_iter().map(|kernel| counting(&options.progress, 1, || verdict(kernel))).collect()))
}

/// Each kernel's code is in its one of `modules`. With `small_indices` the second may assume that no index overflows.
pub(crate) fn compare(
    kernels: [&Kernel; 2],
    modules: [&Module; 2],
    options: &CheckOptions,
    small_indices: bool,
) -> Result<Verdict, Diagnostic> {
    let launch = options.launch.as_ref().map(|it| it.inner.clone());
    let settings = engine::CheckOptions {
        launch,
        exact: options.exact,
        fit_buffers: options.fit_buffers,
        small_indices,
        seed: options.seed,
        shown: shown(kernels[0]).max(shown(kernels[1])),
        assumes_alignment: kernels[1].form() == Form::Amdgpu,
        // A recovered module calls the library functions whose tests its input spells out.
        compares_decisions: kernels[0].form() == kernels[1].form()
            && (0..2).all(|side| std::ptr::eq(modules[side], kernels[side].module())),
        suspicion: options.suspicion.clone(),
        is_brief: options.is_brief,
        excuse: options.excuse.clone(),
        restricted: kernels.iter().flat_map(|it| it.restricted_parameters()).collect(),
        deadline: options.time_limit.and_then(|it| Instant::now().checked_add(it)),
        progress: options.launches.clone(),
    };
    let bounded = options.block.map(|block| {
        let mut module = modules[0].clone();
        module.functions[kernels[0].id].interface.bounds.required_threads = Some(block);
        module
    });
    let confined = options.launch.is_none().then(|| shared::confined(kernels, modules[1])).flatten();
    let modules = [bounded.as_ref().unwrap_or(modules[0]), confined.as_ref().unwrap_or(modules[1])];
    let verdict = engine::check([0, 1].map(|side| (modules[side], kernels[side].id)), &settings);
    match verdict {
        Ok(engine::Verdict::Same { closeness, launches, coverage }) => Ok(Verdict::Same(Agreement {
            evidence: Evidence::Tests,
            library: false,
            tolerance: closeness.tolerance,
            contraction: closeness.contraction,
            launches,
            coverage,
            excused: 0,
        })),
        Ok(engine::Verdict::Different { evidence, launch }) => {
            let (place, values) = verdict::describe(evidence);
            let (aliases, launch) = (launch.aliases(), Launch { kernel: Some(kernels[0].name()), inner: *launch });
            Ok(Verdict::Different(Box::new(Difference { place, values, launch, aliases })))
        }
        Ok(engine::Verdict::Undecided(why)) => Ok(Verdict::Undecided(why)),
        Err(CheckError::Refused(side, why)) => Err(kernels[side].input.locate(Kind::Unusable, &why)),
        Err(CheckError::Misfit(misfit)) => Err(crate::run::misfit(kernels[0], &misfit)),
    }
}

fn shown(kernel: &Kernel) -> Shown {
    match kernel.form() {
        Form::Ptx => Shown::All,
        Form::Sass => Shown::BeyondBlock,
        Form::Amdgpu => Shown::WithoutStores,
    }
}
