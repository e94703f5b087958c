//! From kernels to source.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;
use reloom_ir::graph::{self, Module};
use reloom_ir::{Body, FunctionId, GlobalId, Lines, Symbol, tree};
use reloom_print::{Hip, Printed, Ptx};
use reloom_recover::Recovered;

use crate::workers::{contain, counting, on_workers};
use crate::{CheckOptions, Diagnostic, Form, Input, Kernel, Kind, Verdict, lockstep};

/// What source is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// CUDA C++, for nvcc.
    #[default]
    Cuda,
    /// HIP, for AMD's GPUs. A kernel with an instruction that cannot be carried over is refused.
    Hip,
    /// PTX with its loops rolled up again, for ptxas. Floats are computed as in the input, to the bit.
    Ptx,
}

/// How to decompile.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DecompileOptions {
    /// The default is CUDA.
    pub language: Language,
    /// Take no liberty: the source computes the same bits on every input.
    pub exact: bool,
    /// Leave unrolled loops as they are.
    pub no_reroll: bool,
    /// Give each kernel a [`Unit`] of its own. Otherwise the kernels of one module share one.
    pub separate: bool,
    /// Run each recovered kernel against its input on the CPU. One that differs fails.
    pub check: bool,
    /// Names from [`passes`] to leave out.
    pub skip_passes: Vec<String>,
    /// A name from [`passes`] after which to dump each function.
    pub dump_after: Option<String>,
    /// Rises by one for each kernel that is done, a unit at a time, for another thread to watch.
    pub progress: Option<Arc<AtomicUsize>>,
    /// The HIP is to be built for this GPU, and not read.
    pub(crate) gpu: Option<String>,
}

/// What [`decompile`] made.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Decompiled {
    /// The source of the kernels that did not fail.
    pub units: Vec<Unit>,
    /// One for each kernel, in the order given.
    pub reports: Vec<Report>,
    /// How often each rule of recovery fired.
    pub statistics: BTreeMap<&'static str, u64>,
    /// What [`DecompileOptions::dump_after`] asked for.
    pub dump: String,
}

/// Source that builds by itself.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unit {
    /// In the language that was asked for.
    pub source: String,
    /// The kernels that it defines.
    pub kernels: Vec<Kernel>,
    /// What the source calls the module's variables.
    pub(crate) variables: Vec<(GlobalId, String)>,
    /// For each line of the source, the input lines that recovery kept for it.
    pub(crate) origins: Vec<Lines>,
    /// The lines of each loop, from 0.
    pub(crate) loops: Vec<Range<usize>>,
}

/// How one kernel fared.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The kernel.
    pub kernel: Kernel,
    /// Why it is in no unit.
    pub error: Option<Diagnostic>,
    /// About it or a function that it calls.
    pub warnings: Vec<Diagnostic>,
    /// What [`DecompileOptions::check`] found.
    pub verdict: Option<Verdict>,
}

impl DecompileOptions {
    fn recovery(&self) -> reloom_recover::Options {
        let is_ptx = self.language == Language::Ptx;
        // PTX has no name for a library function, and keeps each `fma` as it is.
        let unwanted = ["library", "floats"].into_iter().filter(|_| is_ptx).map(String::from);
        reloom_recover::Options {
            exact: self.exact,
            no_reroll: self.no_reroll,
            skip: self.skip_passes.iter().cloned().chain(unwanted).collect(),
            dump_after: self.dump_after.clone(),
        }
    }
}

/// The passes of recovery, in the order in which they run.
pub fn passes() -> &'static [&'static str] {
    reloom_recover::PASSES
}

/// Turns kernels into source. A kernel that fails has an error in its report and does not stop the rest.
///
/// ```
/// use reloom::{DecompileOptions, Input, Language};
///
/// let input = Input::read("matmul.ptx", include_bytes!("../../../examples/matmul.ptx"))?;
/// let mut options = DecompileOptions::default();
/// options.language = Language::Hip;
/// let decompiled = reloom::decompile(&input.kernels(&Default::default())?, &options)?;
///
/// assert!(decompiled.reports.iter().all(|report| report.error.is_none()));
/// assert!(decompiled.units[0].source.starts_with("#include <hip/hip_runtime.h>"));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn decompile(kernels: &[Kernel], options: &DecompileOptions) -> Result<Decompiled, Diagnostic> {
    if let Some(unknown) =
        options.skip_passes.iter().chain(&options.dump_after).find(|it| !passes().contains(&it.as_str()))
    {
        return Err(Diagnostic::unusable(format!("there is no pass `{unknown}`"))
            .with_help(format!("the passes are {}", passes().join(", "))));
    }
    let groups: Vec<&[Kernel]> = kernels.chunk_by(|a, b| !options.separate && a.shares_module_with(b)).collect();
    let work = |group: &&[Kernel]| counting(&options.progress, group.len(), || decompile_group(group, options));
    let parts: Vec<Decompiled> = on_workers(|| Ok(groups.par_iter().map(work).collect()))?;
    let mut whole = Decompiled::default();
    for part in parts {
        whole.units.extend(part.units);
        whole.reports.extend(part.reports);
        whole.dump.push_str(&part.dump);
        part.statistics.into_iter().for_each(|(rule, count)| *whole.statistics.entry(rule).or_default() += count);
    }
    Ok(whole)
}

/// The kernels are of one module.
fn decompile_group(kernels: &[Kernel], options: &DecompileOptions) -> Decompiled {
    let module = kernels[0].module();
    let mut reports: Vec<Report> = kernels.iter().map(|kernel| Report::new(kernel, module)).collect();
    let renamed = (options.language == Language::Cuda).then(|| with_cuda_symbols(kernels)).flatten();
    let module = renamed.as_ref().unwrap_or(module);
    let settings = options.recovery();
    let Some(Recovered { mut program, statistics, dump }) =
        for_survivors(&mut reports, |roots| reloom_recover::recover(module, roots, &settings))
    else {
        return Decompiled { reports, ..Decompiled::default() };
    };
    for report in reports.iter_mut().filter(|report| report.error.is_none()) {
        *report = Report::new(&report.kernel, &program.module);
    }
    if options.check && options.language != Language::Ptx {
        let lowered = contain(|| tree::lower(&program.module));
        let survivors = reports.par_iter_mut().filter(|report| report.error.is_none());
        survivors.for_each(|report| report.check(lowered.as_ref().map_err(Clone::clone), options));
    }
    if options.gpu.is_some() {
        crate::translate::bools_as_bytes(&mut program);
    }
    let mut printed = print(&mut reports, &program, options);
    if let Some(ptx) = printed.as_ref().filter(|_| options.check && options.language == Language::Ptx) {
        let read = Input::read("the rolled PTX", ptx.text.as_bytes());
        let survivors = reports.par_iter_mut().filter(|report| report.error.is_none());
        let failures = survivors.map(|report| report.check_ptx(&read, options)).filter(|passed| !passed).count();
        if failures > 0 {
            printed = print(&mut reports, &program, options);
        }
    }
    let kernels = reports.iter().filter(|report| report.error.is_none()).map(|report| report.kernel.clone()).collect();
    let units = printed
        .map(|Printed { text, lines, variables, loops }| Unit {
            source: text,
            kernels,
            variables,
            origins: lines,
            loops,
        })
        .into_iter()
        .collect();
    Decompiled { units, reports, statistics, dump }
}

/// The module, if any of these kernels has a parameter whose type HIP and CUDA mangle differently.
fn with_cuda_symbols(kernels: &[Kernel]) -> Option<Module> {
    let mut renamed = None;
    for kernel in kernels.iter().filter(|kernel| kernel.form() == Form::Amdgpu) {
        if let Some(symbol) = reloom_amdgpu::cuda_symbol(kernel.symbol()) {
            let function = &mut renamed.get_or_insert_with(|| kernel.module().clone()).functions[kernel.id];
            let message = format!("CUDA names its vector types differently, so the symbol becomes `{symbol}`");
            function.warnings.push(reloom_ir::Diagnostic::at_line(function.interface.line, message));
            function.interface.name = symbol;
        }
    }
    renamed
}

/// Prints the kernels that have not failed, and fails those that the language cannot express.
fn print(reports: &mut [Report], program: &tree::Program, options: &DecompileOptions) -> Option<Printed> {
    let wide_waves = options.gpu.as_ref().is_some_and(|gpu| gpu.starts_with("gfx9"));
    let version = reports[0].kernel.ptx_version();
    let stage = |roots: &[FunctionId]| match options.language {
        Language::Cuda => Ok(reloom_print::cuda(program, roots)),
        Language::Hip => reloom_print::hip(program, roots, Hip { exact: options.exact, wide_waves }),
        Language::Ptx => reloom_print::ptx(program, roots, Ptx { version }),
    };
    for report in reports.iter_mut().filter(|_| options.language != Language::Cuda) {
        report.warnings.retain(|it| !it.message().ends_with("kept as inline PTX"));
        if options.language == Language::Hip {
            report.warn_for_hip(&program.module);
        }
    }
    let refusals = match for_survivors(reports, stage)? {
        Ok(printed) => return Some(printed),
        Err(refusals) => refusals,
    };
    for Report { kernel, error, .. } in reports.iter_mut().filter(|report| report.error.is_none()) {
        let mut reasons = functions(kernel.module(), kernel.id).filter_map(|id| refusals.iter().find(|it| it.0 == id));
        if let Some((_, why)) = reasons.next() {
            *error = Some(kernel.input.locate(Kind::Failed, why));
        }
    }
    for_survivors(reports, |roots| stage(roots).expect("the refused kernels are left out"))
}

/// Runs a stage on the kernels that have not failed. If it panics, it fails those that make it and tries again.
fn for_survivors<T>(reports: &mut [Report], stage: impl Fn(&[FunctionId]) -> T + Sync) -> Option<T> {
    loop {
        let mut survivors: Vec<&mut Report> = reports.iter_mut().filter(|report| report.error.is_none()).collect();
        let roots: Vec<FunctionId> = survivors.iter().map(|report| report.kernel.id).collect();
        if roots.is_empty() {
            return None;
        }
        let error = match contain(|| stage(&roots)) {
            Ok(result) => return Some(result),
            Err(error) => error,
        };
        if roots.len() > 1 {
            survivors
                .par_iter_mut()
                .for_each(|it| it.error = contain(|| stage(&[it.kernel.id])).err().map(|error| it.kernel.blame(error)));
        }
        if survivors.iter().all(|report| report.error.is_none()) {
            survivors.into_iter().for_each(|report| report.error = Some(report.kernel.blame(error.clone())));
        }
    }
}

/// The functions that a kernel needs, itself first.
fn functions(module: &Module, kernel: FunctionId) -> impl Iterator<Item = FunctionId> {
    module.reachable(kernel).into_iter().filter_map(|symbol| match symbol {
        Symbol::Function(id) => Some(id),
        _ => None,
    })
}

impl Report {
    /// What `stage`, the kernel's module as read or as recovered, has to say about it.
    fn new<B>(kernel: &Kernel, stage: &reloom_ir::Module<B>) -> Self {
        let mut report = Self { kernel: kernel.clone(), error: None, warnings: Vec::new(), verdict: None };
        for id in functions(kernel.module(), kernel.id) {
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

    fn warn_for_hip(&mut self, recovered: &tree::Module) {
        let trees =
            functions(self.kernel.module(), self.kernel.id).filter_map(|id| recovered.functions[id].body.defined());
        self.warnings.extend(trees.flat_map(lockstep::hazards).map(|it| self.kernel.input.locate(Kind::Warning, &it)));
    }

    fn check(&mut self, lowered: Result<&Module, Diagnostic>, options: &DecompileOptions) {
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
            let options = CheckOptions { exact: options.exact, fit_buffers: true, ..CheckOptions::default() };
            contain(|| crate::check::compare([kernel; 2], [kernel.module(), lowered], &options, !options.exact))?
        });
        self.conclude(verdict);
    }

    /// PTX can be read back, so this covers printing too. It says whether the kernel stands.
    fn check_ptx(&mut self, printed: &Result<Input, Diagnostic>, options: &DecompileOptions) -> bool {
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
            let settings = CheckOptions { exact: true, fit_buffers: true, ..CheckOptions::default() };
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
