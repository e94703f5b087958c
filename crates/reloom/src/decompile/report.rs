//! How each kernel fares, stage by stage.

use rayon::prelude::*;
use reloom_ir::graph::{self, Module};
use reloom_ir::{Body, FunctionId, GlobalId, Symbol};

use super::DecompileOptions;
use crate::resources::functions;
use crate::workers::contain;
use crate::{CheckOptions, Diagnostic, Input, Kernel, Kind, Verdict};

/// How one kernel fared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The kernel.
    pub kernel: Kernel,
    /// Why it is in no unit.
    pub error: Option<Diagnostic>,
    /// About it or a function that it calls.
    pub warnings: Vec<Diagnostic>,
    /// What [`DecompileOptions::explain`] asked for.
    pub notes: Vec<Diagnostic>,
    /// Why the answer is not proved to do what the input does, if it is not.
    pub unproved: Option<Diagnostic>,
    /// What [`DecompileOptions::check`] found.
    pub verdict: Option<Verdict>,
    /// The names that a names file can change: each as that file calls it, and as the source does.
    pub variables: Vec<(String, String)>,
}

/// Runs a stage on the variables, and the kernels that have not failed. If it panics, it fails those that make it and
/// tries again.
pub(super) fn for_survivors<T>(
    reports: &mut [Report],
    variables: &[GlobalId],
    stage: impl Fn(&[Symbol]) -> T + Sync,
) -> Option<T> {
    loop {
        let mut survivors: Vec<&mut Report> = reports.iter_mut().filter(|report| report.error.is_none()).collect();
        if survivors.is_empty() {
            return None;
        }
        let kernels = survivors.iter().map(|report| Symbol::Function(report.kernel.id));
        let roots: Vec<Symbol> = kernels.chain(variables.iter().copied().map(Symbol::Global)).collect();
        let error = match contain(|| stage(&roots)) {
            Ok(result) => return Some(result),
            Err(error) => error,
        };
        if survivors.len() > 1 {
            survivors.par_iter_mut().for_each(|it| {
                it.error = contain(|| stage(&[it.kernel.id.into()])).err().map(|error| it.kernel.blame(error))
            });
        }
        if survivors.iter().all(|report| report.error.is_none()) {
            survivors.into_iter().for_each(|report| report.error = Some(report.kernel.blame(error.clone())));
        }
    }
}

/// The variables that do not lead to a function that is lost. The first kernel that stands has a warning for each other.
pub(super) fn variables_without(
    reports: &mut [Report],
    variables: &[GlobalId],
    is_lost: impl Fn(FunctionId) -> bool,
) -> Vec<GlobalId> {
    let Some(Report { kernel, warnings, .. }) = reports.iter_mut().find(|it| it.error.is_none()) else {
        return Vec::new();
    };
    let (module, mut kept) = (kernel.module(), Vec::new());
    for &id in variables {
        let Some(lost) = module.reachable(id).into_iter().filter_map(Symbol::function).find(|&it| is_lost(it)) else {
            kept.push(id);
            continue;
        };
        let (variable, function) = (&module.globals[id].name, &module.functions[lost].interface.name);
        let message = format!(
            "`{variable}` is left out unless a kernel uses it, since it leads to `{function}`, which is missing"
        );
        warnings.push(kernel.blame(Diagnostic::new(Kind::Warning, message)));
    }
    kept
}

impl Report {
    /// Whether its source is [only for reading](DecompileOptions::partial). A warning names the instructions.
    pub fn is_partial(&self) -> bool {
        self.error.is_none() && self.warnings.iter().any(|it| it.topic == reloom_ir::Topic::Instruction)
    }

    /// What `stage`, the kernel's module as read or as recovered, has to say about it.
    pub(super) fn new<B>(kernel: &Kernel, stage: &reloom_ir::Module<B>) -> Self {
        let warnings = kernel.original().choice.as_deref().cloned().into_iter().collect();
        let mut report = Self {
            kernel: kernel.clone(),
            error: None,
            warnings,
            notes: Vec::new(),
            unproved: None,
            verdict: None,
            variables: Vec::new(),
        };
        for id in kernel.functions() {
            let (read, staged) = (&kernel.module().functions[id], stage.functions.get(id));
            let later = staged.iter().flat_map(|it| &it.warnings).filter(|it| !read.warnings.contains(it));
            report.warnings.extend(read.warnings.iter().chain(later).map(|it| kernel.input.locate(Kind::Warning, it)));
            match staged.map(|it| &it.body) {
                Some(Body::Refused(why)) => {
                    _ = report.error.get_or_insert_with(|| kernel.input.locate(Kind::Failed, why))
                }
                Some(Body::External) | None if id == kernel.id => {
                    report.error = Some(kernel.blame(Diagnostic::internal("recovery lost the kernel")))
                }
                _ => {}
            }
        }
        report
    }

    pub(super) fn check(&mut self, lowered: Result<&Module, Diagnostic>, options: &DecompileOptions) {
        let kernel = &self.kernel;
        let verdict = lowered.and_then(|lowered| {
            for function in functions(lowered, kernel.id).map(|id| &lowered.functions[id]) {
                let verified = function.body.defined().map(|graph| graph::verify(lowered, &function.interface, graph));
                verified
                    .transpose()
                    .map_err(|why| Diagnostic::internal(&format!("{why}, from line {}", why.position.line)))?;
            }
            if !kernel.function().interface.is_kernel {
                return Ok(Verdict::Undecided("it is not a kernel".into()));
            }
            let options = CheckOptions { exact: options.exact, ..check_options(options) };
            contain(|| crate::check::compare([kernel; 2], [kernel.module(), lowered], &options, !options.exact))?
        });
        self.conclude(verdict);
    }

    /// PTX can be read back, so this covers printing too. It says whether the kernel stands.
    pub(super) fn check_ptx(&mut self, printed: &Result<Input, Diagnostic>, options: &DecompileOptions) -> bool {
        let kernel = &self.kernel;
        let unreadable =
            |why: &Diagnostic| Diagnostic::internal(&format!("the rolled PTX is unreadable: {}", why.message()));
        let verdict = printed.as_ref().map_err(unreadable).and_then(|printed| {
            if !kernel.function().interface.is_kernel {
                return Ok(Verdict::Undecided("it is not a kernel".into()));
            }
            let rolled = printed.definitions().into_iter().find(|it| it.symbol() == kernel.symbol());
            let rolled = rolled.ok_or_else(|| Diagnostic::internal("the rolled PTX lacks the kernel"))?;
            let (kernels, modules) = ([kernel, &rolled], [kernel.module(), rolled.module()]);
            let settings = CheckOptions { exact: true, ..check_options(options) };
            contain(|| crate::check::compare(kernels, modules, &settings, !options.exact))?
        });
        self.conclude(verdict);
        self.error.is_none()
    }

    fn conclude(&mut self, verdict: Result<Verdict, Diagnostic>) {
        let kernel = &self.kernel;
        match &verdict {
            Ok(Verdict::Different(_)) => {
                self.error = Some(kernel.blame(Diagnostic::internal("the recovered kernel differs from the input")))
            }
            Ok(_) => {}
            Err(error) => self.error = Some(kernel.blame(error.clone())),
        }
        self.verdict = verdict.ok();
    }
}

fn check_options(options: &DecompileOptions) -> CheckOptions {
    CheckOptions { launch: options.launch.clone(), fit_buffers: options.launch.is_none(), ..CheckOptions::default() }
}
