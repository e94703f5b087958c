//! A whole library for several GPUs: code objects, a manifest, and a header that loads and launches them.

mod header;
mod manifest;
mod parameters;
mod refusals;

use std::collections::BTreeMap;

use reloom_ir::Space;

use self::parameters::Parameter;
use super::{TranslateOptions, translate};
use crate::{Diagnostic, Input, Kernel, Report, Selection, Verdict};

/// The kernels of one module, translated for each GPU. It holds no [`Kernel`], so it takes little memory.
pub struct PackagedModule {
    /// By GPU. One for which every kernel failed has none.
    code_objects: BTreeMap<String, Vec<u8>>,
    module: Module,
}

/// What has been translated of a library. It gives the files that go beside the code objects.
///
/// ```
/// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../../../examples/matmul.ptx"))?;
/// let (gpus, kernels) = (["gfx942".to_owned()], input.kernels(&Default::default())?);
/// let mut package = reloom::Package::new(&gpus);
/// for module in reloom::PackagedModule::translate(&kernels, &gpus, &Default::default())? {
///     let files = package.add(module);
///     assert_eq!(files[0].0, "gfx942/module0.hsaco");
/// }
/// assert!(package.header().contains("launch_matmul("));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub struct Package {
    gpus: Vec<String>,
    modules: Vec<Module>,
}

struct Module {
    /// Those that it has a code object for.
    gpus: Vec<String>,
    kernels: Vec<Entry>,
    variables: Vec<Variable>,
}

struct Entry {
    name: String,
    original_symbol: String,
    /// In the code objects.
    symbol: String,
    parameters: Vec<Parameter>,
    max_threads: Option<u32>,
    shared_bytes: Option<u64>,
    has_dynamic_shared: bool,
    is_cooperative: bool,
    /// By GPU.
    outcomes: BTreeMap<String, Outcome>,
}

struct Outcome {
    refusal: Option<String>,
    /// What the host must change, and any other warning.
    changes: Vec<String>,
    verdict: Option<Verdict>,
}

struct Variable {
    original_symbol: String,
    symbol: String,
    space: &'static str,
    bytes: u64,
}

impl PackagedModule {
    /// One for each module that the kernels are of. The options' `gpu`, `code_object` and `separate` are not used.
    pub fn translate(kernels: &[Kernel], gpus: &[String], options: &TranslateOptions) -> Result<Vec<Self>, Diagnostic> {
        kernels.chunk_by(Kernel::shares_module_with).map(|kernels| Self::of(kernels, gpus, options)).collect()
    }

    fn of(kernels: &[Kernel], gpus: &[String], options: &TranslateOptions) -> Result<Self, Diagnostic> {
        let mut module =
            Module { gpus: Vec::new(), kernels: kernels.iter().map(Entry::of).collect(), variables: Vec::new() };
        let mut code_objects = BTreeMap::new();
        for gpu in gpus {
            let options = TranslateOptions { gpu: gpu.clone(), code_object: true, separate: false, ..options.clone() };
            let super::Translated { mut units, reports } = translate(kernels, &options)?;
            let entries = module.kernels.iter_mut().zip(&reports);
            entries.for_each(|(entry, report)| drop(entry.outcomes.insert(gpu.clone(), Outcome::of(report))));
            let Some(unit) = units.pop() else { continue };
            let standing = module.kernels.iter_mut().zip(&reports).filter(|(_, report)| report.error.is_none());
            standing.zip(unit.symbols.kernels).for_each(|((entry, _), symbol)| entry.symbol = symbol);

            // Only the code object says which variables were kept.
            let listed = Input::read("the translation", &unit.bytes)?.list(&Selection::default())?;
            for (global, symbol) in unit.symbols.variables {
                let is_kept = listed.iter().take(1).flat_map(|it| &it.variables).any(|it| it.symbol == symbol);
                if is_kept && module.variables.iter().all(|it| it.symbol != symbol) {
                    let space = match global.space {
                        _ if global.is_managed => "managed",
                        Space::Constant => "constant",
                        _ => "global",
                    };
                    module.variables.push(Variable { original_symbol: global.name, symbol, space, bytes: global.size });
                }
            }
            module.gpus.push(gpu.clone());
            code_objects.insert(gpu.clone(), unit.bytes);
        }
        Ok(Self { code_objects, module })
    }
}

impl Entry {
    fn of(kernel: &Kernel) -> Self {
        let resources = kernel.resources().ok();
        Self {
            name: kernel.name(),
            original_symbol: kernel.symbol().into(),
            symbol: kernel.symbol().into(),
            parameters: parameters::of(kernel),
            max_threads: resources.as_ref().and_then(|it| it.max_threads),
            shared_bytes: resources.as_ref().and_then(|it| it.shared_bytes),
            has_dynamic_shared: resources.is_some_and(|it| it.has_dynamic_shared),
            is_cooperative: kernel.is_cooperative(),
            outcomes: BTreeMap::new(),
        }
    }

    fn is_translated(&self) -> bool {
        self.outcomes.values().any(|it| it.refusal.is_none())
    }
}

impl Outcome {
    fn of(report: &Report) -> Self {
        Self {
            refusal: report.error.as_ref().map(|it| it.message().into()),
            changes: report.warnings.iter().map(|it| it.message().into()).collect(),
            verdict: report.verdict.clone(),
        }
    }
}

fn code_object_path(gpu: &str, module: usize) -> String {
    format!("{gpu}/module{module}.hsaco")
}

impl Package {
    /// With no module yet.
    pub fn new(gpus: &[String]) -> Self {
        Self { gpus: gpus.into(), modules: Vec::new() }
    }

    /// Gives the module's code objects, each with the path within the package at which the header looks for it.
    pub fn add(&mut self, PackagedModule { code_objects, module }: PackagedModule) -> Vec<(String, Vec<u8>)> {
        self.modules.push(module);
        code_objects.into_iter().map(|(gpu, bytes)| (code_object_path(&gpu, self.modules.len() - 1), bytes)).collect()
    }

    /// JSON that describes each module's kernels and variables, and what became of each kernel on each GPU.
    pub fn manifest(&self) -> String {
        manifest::write(self)
    }

    /// C++17 that loads the code objects through HIP's module API, with a function for each kernel and variable.
    pub fn header(&self) -> String {
        header::write(self)
    }

    /// For each GPU, how many kernels were translated, and the reasons for the others and for undecided checks, with the
    /// commonest first.
    pub fn summary(&self) -> String {
        refusals::summary(self)
    }

    /// Whether some kernel failed for some GPU.
    pub fn has_refusals(&self) -> bool {
        self.outcomes().any(|it| it.refusal.is_some())
    }

    /// Whether some [check](TranslateOptions::check) could not decide.
    pub fn has_undecided(&self) -> bool {
        self.outcomes().any(|it| refusals::doubt(it).is_some())
    }

    fn kernels(&self) -> impl Iterator<Item = &Entry> {
        self.modules.iter().flat_map(|it| &it.kernels)
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.kernels().flat_map(|it| it.outcomes.values())
    }
}
