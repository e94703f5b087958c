//! From kernels to AMD's assembly or code objects, by way of HIP and clang.

mod host;
mod package;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use package::{Package, PackagedModule};
use rayon::prelude::*;
use reloom_toolchain::{Error, Product};

use crate::decompile::{Symbols, decompile_file};
use crate::files::{self, Contents};
use crate::workers::{counting, on_workers};
use crate::{
    CheckOptions, DecompileOptions, Diagnostic, GPUS, Input, Kernel, Kind, Language, Layout, Report, Selection, Unit,
    Verdict, tools,
};

/// How to translate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TranslateOptions {
    /// One of [`GPUS`], by default the first.
    pub gpu: String,
    /// Make code objects, which `hipModuleLoad` takes. Otherwise assembly.
    pub code_object: bool,
    /// As [`DecompileOptions::exact`].
    pub exact: bool,
    /// As [`DecompileOptions::prove`].
    pub prove: bool,
    /// Make [small files](Layout::SmallFiles). Otherwise the kernels of one module share a [`Translation`].
    pub separate: bool,
    /// Run each translated kernel against its input on the CPU. One that differs fails.
    pub check: bool,
    /// Rises by one for each kernel that is done, a translation at a time, for another thread to watch.
    pub progress: Option<Arc<AtomicUsize>>,
}

impl Default for TranslateOptions {
    fn default() -> Self {
        Self {
            gpu: GPUS[0].into(),
            code_object: false,
            exact: false,
            prove: false,
            separate: false,
            check: false,
            progress: None,
        }
    }
}

/// What [`translate`] made.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Translated {
    /// The code of the kernels that did not fail.
    pub units: Vec<Translation>,
    /// One for each kernel, in the order given. Its warnings say what the host must change.
    pub reports: Vec<Report>,
}

/// One file of assembly, or one code object.
#[derive(Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// The kernels that it stands for, with their symbols and parameter layouts.
    pub kernels: Vec<Kernel>,
    symbols: Symbols,
}

/// Builds kernels for an AMD GPU. A kernel that fails has an error in its report and does not stop the rest.
///
/// It needs clang and ROCm's device libraries, which [`tools`](crate::tools) looks for.
///
/// ```
/// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../../examples/matmul.ptx"))?;
/// let mut options = reloom::TranslateOptions::default();
/// options.gpu = "gfx1201".into();
/// let translated = reloom::translate(&input.kernels(&Default::default())?, &options)?;
///
/// let assembly = String::from_utf8_lossy(&translated.units[0].bytes);
/// assert!(assembly.contains("gfx1201") && assembly.contains("s_endpgm"));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn translate(kernels: &[Kernel], options: &TranslateOptions) -> Result<Translated, Diagnostic> {
    if !GPUS.contains(&options.gpu.as_str()) {
        return Err(Diagnostic::unusable(format!("cannot translate for `{}`", options.gpu.escape_debug()))
            .with_help(format!("the GPUs are {}", GPUS.join(", "))));
    }
    let make = |file: &Contents| counting(&options.progress, file.kernels.len(), || translate_file(file, options));
    let is_written = |outcome: &Result<Outcome, Diagnostic>| !matches!(outcome, Ok((None, _)));
    let layout = if options.separate { Layout::SmallFiles } else { Layout::Modules };
    let (parts, order) = on_workers(|| Ok(files::make_each(kernels, Some(layout), make, is_written)))?;
    let (units, reports): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_, _>>()?;
    Ok(Translated { units: units.into_iter().flatten().collect(), reports: order.restore(reports.concat()) })
}

type Outcome = (Option<Translation>, Vec<Report>);

/// The kernels that fail are left out and the rest are built again.
fn translate_file(file: &Contents, options: &TranslateOptions) -> Result<Outcome, Diagnostic> {
    let refuse = |kernel: &Kernel| {
        let error = host::obstacle(kernel, options).map(|why| kernel.blame(why));
        Report {
            kernel: kernel.clone(),
            error,
            warnings: Vec::new(),
            notes: Vec::new(),
            unproved: None,
            verdict: None,
            variables: Vec::new(),
        }
    };
    let mut reports: Vec<Report> = file.kernels.iter().map(refuse).collect();
    loop {
        let mut survivors: Vec<&mut Report> = reports.iter_mut().filter(|report| report.error.is_none()).collect();
        let kernels: Vec<Kernel> = survivors.iter().map(|report| report.kernel.clone()).collect();
        if kernels.is_empty() {
            return Ok((None, reports));
        }
        let (translation, attempts) = attempt(&file.with_kernels(kernels), options)?;
        survivors.iter_mut().zip(attempts).for_each(|(report, attempt)| **report = attempt);
        let standing = reports.iter().filter(|report| report.error.is_none()).count();
        if standing == translation.as_ref().map_or(0, |it| it.kernels.len()) || standing == 0 {
            return Ok((translation.filter(|_| standing > 0), reports));
        }
    }
}

/// Unless it gives a translation in which no kernel has failed, at least one more kernel has an error.
fn attempt(file: &Contents, options: &TranslateOptions) -> Result<Outcome, Diagnostic> {
    let (exact, prove, gpu) = (options.exact, options.prove, Some(options.gpu.clone()));
    let settings = DecompileOptions { language: Language::Hip, exact, prove, gpu, ..DecompileOptions::default() };
    let crate::Decompiled { mut units, mut reports, .. } = decompile_file(file, &[settings]).remove(0);
    let Some(unit) = units.pop() else { return Ok((None, reports)) };
    let standing: Vec<&mut Report> = reports.iter_mut().filter(|report| report.error.is_none()).collect();
    let bytes = match build(&unit, options)? {
        Ok(bytes) => bytes,
        Err(error) => return blame_for_build(standing, &error, options).map(|()| (None, reports)),
    };
    let read = options.check.then(|| Input::read("the translation", &bytes)?.kernels(&Selection::default()));
    standing.into_par_iter().for_each(|report| {
        report.warnings.extend(host::changes(&report.kernel, &report.warnings, &options.gpu));
        read.iter().for_each(|translated| compare(report, translated));
    });
    Ok((Some(Translation { bytes, kernels: unit.kernels, symbols: unit.symbols }), reports))
}

/// The inner error is about the source, and the outer one about the tools.
fn build(unit: &Unit, options: &TranslateOptions) -> Result<Result<Vec<u8>, Diagnostic>, Diagnostic> {
    let product = if options.code_object { Product::CodeObject } else { Product::Assembly };
    match reloom_toolchain::compile_hip(unit.source.as_bytes(), &options.gpu, product) {
        Ok(bytes) => Ok(Ok(bytes)),
        Err(Error::Failed(_, messages)) => {
            let message = format!("clang could not build the HIP:\n{}", tools::first_messages(&messages));
            let error = Diagnostic::new(Kind::Failed, message);
            Ok(Err(error.with_help("`decompile --to hip` shows the source, and `reloom doctor` the tools")))
        }
        Err(error) => Err(tools::failure("translate", error)),
    }
}

/// Fails the kernels that do not build alone, or all of them if each does.
fn blame_for_build(
    mut reports: Vec<&mut Report>,
    error: &Diagnostic,
    options: &TranslateOptions,
) -> Result<(), Diagnostic> {
    if reports.len() > 1 {
        let options = TranslateOptions { check: false, ..options.clone() };
        reports.par_iter_mut().try_for_each(|report| {
            let (_, mut alone) = attempt(&Contents::default().with_kernels(vec![report.kernel.clone()]), &options)?;
            report.error = alone.swap_remove(0).error;
            Ok(())
        })?;
    }
    if reports.iter().all(|report| report.error.is_none()) {
        reports.into_iter().for_each(|report| report.error = Some(report.kernel.blame(error.clone())));
    }
    Ok(())
}

/// Bits are not compared even for exact source, since the two makers' approximate instructions differ.
fn compare(report: &mut Report, translated: &Result<Vec<Kernel>, Diagnostic>) {
    let kernel = &report.kernel;
    let verdict = translated.as_ref().map_err(Clone::clone).and_then(|all| {
        let symbol = reloom_print::declarable(kernel.symbol());
        let partner = all.iter().find(|it| it.symbol() == symbol);
        let partner = partner.ok_or_else(|| Diagnostic::internal("the translation lacks the kernel's symbol"))?;
        crate::check(kernel, partner, &CheckOptions::default())
    });
    let verdict = verdict.unwrap_or_else(|error| Verdict::Undecided(error.message().into()));
    if let Verdict::Different(_) = verdict {
        let error = Diagnostic::new(Kind::Failed, "the translation differs from the input");
        report.error = Some(kernel.blame(error.with_help("if an index overflows under that launch, use `--exact`")));
    }
    report.verdict = Some(verdict);
}
