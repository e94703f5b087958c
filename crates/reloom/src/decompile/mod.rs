//! From kernels to source.

mod bytes;
mod cores;
mod lockstep;
mod notes;
mod rename;
mod report;
mod sources;
mod symbols;
mod validate;
mod waves;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;
use reloom_ir::graph::Module;
use reloom_ir::{Body, FunctionId, GlobalId, Lines, Symbol, tree};
use reloom_print::{Hip, Printed, Ptx};
use reloom_recover::Recovered;
pub use report::Report;
use report::{for_survivors, variables_without};
use sources::Sources;
pub(crate) use symbols::Symbols;
use validate::{Recover, Validator};

use crate::files::{self, Contents};
use crate::resources::RUNTIME;
use crate::workers::{contain, counting, on_workers};
use crate::{Diagnostic, Input, Kernel, Kind, Launch, Layout, Names};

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
    /// Declarations and names to use, in place of those from debug data or made up.
    pub names: Option<Names>,
    /// Which kernels share a [`Unit`]. By default those of one module do.
    pub layout: Layout,
    /// In place of that, give each kernel a [`Unit`] of its own, with its own copy of each variable that it uses.
    pub separate: bool,
    /// Write only what is proved. A kernel that is not falls back to a plainer form that is, or else fails.
    pub prove: bool,
    /// Write a kernel that has instructions which are not understood, for reading, with a call of `UNKNOWN` for each. Its
    /// unit starts with `#error`. It is only for CUDA, and not with `check` or `prove`.
    pub partial: bool,
    /// Run each recovered kernel against its input on the CPU. One that differs fails.
    pub check: bool,
    /// The one launch for that check. Without it, launches are made to suit each kernel.
    pub launch: Option<Launch>,
    /// Say in each report's notes what was left as the compiler made it, and why.
    pub explain: bool,
    /// Names from [`passes`] to leave out. A pass that the source needs for being right runs regardless.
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
    /// The notes of a names file, which `source` has as comments: each with its line, from 0.
    pub notes: Vec<(usize, String)>,
    /// For each kernel, how much greater the numbers in `origins` are than those of its input.
    pub(crate) lines_before: Vec<u32>,
    /// For each line of the source, the input lines that recovery kept for it.
    pub(crate) origins: Vec<Lines>,
    /// The lines of each loop, from 0.
    pub(crate) loops: Vec<Range<usize>>,
    /// Only for source that is to be built.
    pub(crate) symbols: Symbols,
}

impl DecompileOptions {
    fn recovery(&self) -> reloom_recover::Options {
        let mut skip = self.skip_passes.clone();
        match self.language {
            // PTX has no name for a library function, keeps each `fma` as it is, and inlines nothing for certain.
            Language::Ptx => skip.extend(["library", "floats", "rounds", "formulas", "outline"].map(String::from)),
            // Only this pass stops a compiler from fusing what the input does not.
            _ if self.exact => skip.retain(|it| it != "floats"),
            _ => {}
        }
        reloom_recover::Options {
            exact: self.exact,
            no_reroll: self.no_reroll,
            skip,
            explain: self.explain,
            dump_after: self.dump_after.clone(),
            sources: Arc::default(),
        }
    }
}

/// The passes of recovery, in the order in which they run.
pub fn passes() -> &'static [&'static str] {
    reloom_recover::passes()
}

/// Turns kernels into source. A kernel that fails has an error in its report and does not stop the rest.
///
/// ```
/// use reloom::{DecompileOptions, Input, Language};
///
/// let input = Input::read("matmul.ptx", include_bytes!("../../../../examples/matmul.ptx"))?;
/// let mut options = DecompileOptions::default();
/// options.language = Language::Hip;
/// let decompiled = reloom::decompile(&input.kernels(&Default::default())?, &options)?;
///
/// assert!(decompiled.reports.iter().all(|report| report.error.is_none()));
/// assert!(decompiled.units[0].source.starts_with("#include <hip/hip_runtime.h>"));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn decompile(kernels: &[Kernel], options: &DecompileOptions) -> Result<Decompiled, Diagnostic> {
    decompile_to_each(kernels, [options.language], options).map(|[only]| only)
}

/// As [`decompile`] for each of `languages`, in place of the options' own. CUDA and HIP share most of the work.
pub fn decompile_to_each<const N: usize>(
    kernels: &[Kernel],
    languages: [Language; N],
    options: &DecompileOptions,
) -> Result<[Decompiled; N], Diagnostic> {
    if let Some(unknown) =
        options.skip_passes.iter().chain(&options.dump_after).find(|it| !passes().contains(&it.as_str()))
    {
        return Err(Diagnostic::unusable(format!("there is no pass `{unknown}`"))
            .with_help(format!("the passes are {}", passes().join(", "))));
    }
    if options.partial && (options.check || options.prove || languages.iter().any(|&it| it != Language::Cuda)) {
        return Err(Diagnostic::unusable("a partial answer is only written as CUDA, and cannot be checked or proved"));
    }
    let reread = options.partial.then(|| crate::input::read_partly(kernels)).transpose()?;
    let kernels = reread.as_deref().unwrap_or(kernels);
    let each = languages.map(|language| DecompileOptions { language, ..options.clone() });
    let make = |file: &Contents| counting(&options.progress, file.kernels.len(), || decompile_file(file, &each));
    let is_written = |parts: &Vec<Decompiled>| parts.iter().all(|part| !part.units.is_empty());
    let layout = (!options.separate).then_some(options.layout);
    let (parts, order) = on_workers(|| Ok(files::make_each(kernels, layout, make, is_written)))?;
    let mut wholes = languages.map(|_| Decompiled::default());
    parts.into_iter().for_each(|parts| wholes.iter_mut().zip(parts).for_each(|(whole, part)| whole.append(part)));
    Ok(wholes.map(|whole| {
        let mut reports = order.restore(whole.reports);
        if let (Some(names), Some(first)) = (&options.names, reports.first_mut()) {
            first.warnings.extend(names.strays(kernels));
        }
        Decompiled { reports, ..whole }
    }))
}

impl Decompiled {
    fn append(&mut self, part: Self) {
        self.units.extend(part.units);
        self.reports.extend(part.reports);
        self.dump.push_str(&part.dump);
        part.statistics.into_iter().for_each(|(rule, count)| *self.statistics.entry(rule).or_default() += count);
    }
}

/// The options differ only in their language. The reports are of the kernels as `file` has them.
pub(crate) fn decompile_file(file: &Contents, each: &[DecompileOptions]) -> Vec<Decompiled> {
    let renamed: Vec<Option<Module>> = each.iter().map(|options| adapted(file, options)).collect();
    let modules = renamed.iter().map(|it| it.as_ref().unwrap_or(file.kernels[0].module()));
    let jobs: Vec<(&Module, &DecompileOptions)> = modules.zip(each).collect();
    let recovers_alike = |(a, first): &(&Module, &DecompileOptions), (b, second): &(&Module, &DecompileOptions)| {
        std::ptr::eq(*a, *b) && first.recovery().skip == second.recovery().skip
    };
    let mut results = Vec::new();
    for alike in jobs.chunk_by(recovers_alike) {
        let (module, options) = alike[0];
        let (reports, recovered) = recover(file, module, options);
        results.extend(alike.iter().map(|(_, options)| match &recovered {
            Some(recovered) => write(reports.clone(), &file.variables, recovered, options),
            None => Decompiled { reports: reports.clone(), ..Decompiled::default() },
        }));
    }
    results
}

/// The file's module, if the language or the GPU needs it changed.
fn adapted(file: &Contents, options: &DecompileOptions) -> Option<Module> {
    let renamed = symbols::renamed(file, options.language);
    let (module, kernels) = (renamed.as_ref().unwrap_or(file.kernels[0].module()), file.kernels.iter().map(|it| it.id));
    // The cores round their sums in a way of their own.
    let cores = options.gpu.as_deref().filter(|_| !options.exact).map(crate::gpu::cores);
    cores.and_then(|it| cores::lowered(module, kernels, it)).or(renamed)
}

fn recover(file: &Contents, module: &Module, options: &DecompileOptions) -> (Vec<Report>, Option<Recovered>) {
    let mut reports: Vec<Report> = file.kernels.iter().map(|kernel| Report::new(kernel, kernel.module())).collect();
    // Only source that is to be read needs names.
    let is_read = options.gpu.is_none() && options.language != Language::Ptx;
    let Sources { functions, warnings, .. } =
        if is_read { Sources::of(&file.kernels, module, options.names.as_ref()) } else { Sources::default() };
    let mut settings = reloom_recover::Options { sources: Arc::new(functions), ..options.recovery() };
    // AMD's products take single registers. Rolling them up takes long, and only gives clang arrays to take apart.
    settings.no_reroll |= options.gpu.is_some() && file.kernels.iter().any(|it| cores::is_used(module, it.id));
    let first_attempt = |roots: &[Symbol]| {
        let input = reloom_recover::prepare(module, roots, &settings);
        (reloom_recover::recover_prepared(&input, roots, &|_| &settings), input, roots.to_vec())
    };
    let Some((mut recovered, input, roots)) = for_survivors(&mut reports, &file.variables, first_attempt) else {
        return (reports, None);
    };
    for report in reports.iter_mut().filter(|report| report.error.is_none()) {
        *report = Report::new(&report.kernel, &recovered.program.module);
    }
    let recover: &Recover = &|roots, options| reloom_recover::recover_prepared(&input, roots, options);
    // PTX keeps each operation's own leave to fuse, where source would have to spell it.
    let exact = options.exact && options.language != Language::Ptx;
    let proving = reloom_prove::Options { exact, small_indices: !options.exact, is_impatient: !options.prove };
    let validator = Validator { input: &input, recover, recovery: &settings, proving, insists: options.prove };
    // If a pass is at fault, it is the first attempt that shows it.
    let dump = std::mem::take(&mut recovered.dump);
    let Recovered { mut program, statistics, remarks, .. } = validator.validate(&mut reports, &roots, recovered);
    for report in reports.iter_mut().filter(|report| report.error.is_none()) {
        let own = report.kernel.functions().filter_map(|id| remarks.get(&id)).flatten();
        report.notes = own.map(|it| report.kernel.input.locate(Kind::Note, it)).collect();
        report.notes.extend(report.unproved.clone().filter(|_| options.explain));
        report.warnings.extend(warnings.iter().filter(|(id, _)| *id == report.kernel.id).map(|(_, it)| it.clone()));
        rename::apply(&mut program, report, options.names.as_ref());
    }
    if options.check && options.language != Language::Ptx {
        let lowered = contain(|| tree::lower(&program.module));
        let survivors = reports.par_iter_mut().filter(|report| report.error.is_none());
        survivors.for_each(|report| report.check(lowered.as_ref().map_err(Clone::clone), options));
    }
    program.exported = symbols::exported(file.kernels[0].module(), module);
    if options.gpu.is_some() {
        bytes::bools_as_bytes(&mut program);
    }
    (reports, Some(Recovered { program, statistics, remarks, dump }))
}

fn write(
    mut reports: Vec<Report>,
    variables: &[GlobalId],
    recovered: &Recovered,
    options: &DecompileOptions,
) -> Decompiled {
    let Recovered { program, statistics, dump, .. } = recovered;
    let mut printed = print(&mut reports, variables, program, options);
    if let Some(ptx) = printed.as_ref().filter(|_| options.check && options.language == Language::Ptx) {
        let read = Input::read("the rolled PTX", ptx.text.as_bytes());
        let survivors = reports.par_iter_mut().filter(|report| report.error.is_none());
        let failures = survivors.map(|report| report.check_ptx(&read, options)).filter(|passed| !passed).count();
        if failures > 0 {
            printed = print(&mut reports, variables, program, options);
        }
    }
    let survivors = reports.iter().filter(|report| report.error.is_none()).map(|report| &report.kernel);
    let symbols = options.gpu.as_ref().map(|_| Symbols::of(survivors.clone(), reports[0].kernel.module(), program));
    let (kernels, lines_before) = survivors.map(|kernel| (kernel.original().clone(), kernel.lines_before())).unzip();
    let mut units: Vec<Unit> = printed
        .map(|Printed { text, lines, loops }| Unit {
            source: text,
            kernels,
            lines_before,
            origins: lines,
            loops,
            symbols: symbols.unwrap_or_default(),
            notes: Vec::new(),
        })
        .into_iter()
        .collect();
    for (unit, names) in units.iter_mut().zip(&options.names) {
        notes::apply(unit, &mut reports, names, options.language);
    }
    Decompiled { units, reports, statistics: statistics.clone(), dump: dump.clone() }
}

/// Prints the kernels that have not failed, and fails those that the language cannot express.
fn print(
    reports: &mut [Report],
    variables: &[GlobalId],
    program: &tree::Program,
    options: &DecompileOptions,
) -> Option<Printed> {
    let needs_narrow_waves = waves::fit(reports, options);
    let version = reports[0].kernel.ptx_version();
    let stage = |roots: &[Symbol]| match options.language {
        Language::Cuda => Ok(reloom_print::cuda(program, roots)),
        Language::Hip => reloom_print::hip(program, roots, Hip { exact: options.exact, needs_narrow_waves }),
        Language::Ptx => reloom_print::ptx(program, roots, Ptx { version }),
    };
    for report in reports.iter_mut().filter(|_| options.language != Language::Cuda) {
        report.warnings.retain(|it| !it.message().ends_with("kept as inline PTX"));
    }
    // A code object cannot refer to what it does not define.
    let is_lost = |id: FunctionId| match program.module.functions[id].body {
        Body::Defined(_) => false,
        Body::External => {
            options.gpu.is_some() && !RUNTIME.contains(&program.module.functions[id].interface.name.as_str())
        }
        Body::Refused(_) => true,
    };
    let variables = variables_without(reports, variables, is_lost);
    let refusals = match for_survivors(reports, &variables, stage)? {
        Ok(printed) => return Some(printed),
        Err(refusals) => refusals,
    };
    for Report { kernel, error, .. } in reports.iter_mut().filter(|report| report.error.is_none()) {
        let mut reasons = kernel.functions().filter_map(|id| refusals.iter().find(|&&(refused, _)| refused == id));
        if let Some((_, why)) = reasons.next() {
            *error = Some(kernel.input.locate(Kind::Failed, why));
        }
    }
    let variables = variables_without(reports, &variables, |id| refusals.iter().any(|(refused, _)| *refused == id));
    for_survivors(reports, &variables, |roots| stage(roots).expect("the refused kernels are left out"))
}
