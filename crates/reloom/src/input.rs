//! Inputs, and the choice of kernels within one.

mod binary;
mod guess;
mod listing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use binary::{Form, Listed};
use cpp_demangle::DemangleOptions;
pub use listing::InputLine;
pub(crate) use listing::{code_of, listing};
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, FunctionId};

use crate::workers::on_workers;
use crate::{Diagnostic, Kind};

/// How many names an error lists.
const MAX_LISTED: usize = 8;
/// How many kernels are offered for a name that matches none.
const MAX_SUGGESTED: usize = 3;

/// A file that has been read. It may hold several modules, each with several kernels. Clones share it.
#[derive(Clone)]
pub struct Input(Arc<Contents>);

struct Contents {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
    ptx_version: OnceLock<Option<(u32, u32)>>,
    modules: Vec<Module>,
    form: Form,
    binary: Option<binary::Binary>,
}

/// Which of an input's kernels to take. The default is each, for the newest architecture that has it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// A glob for the symbol or the plain name.
    pub kernel: Option<String>,
    /// Such as `sm_80`.
    pub architecture: Option<String>,
    /// The default is PTX wherever a kernel has that.
    pub form: Option<Form>,
}

/// One kernel of an [`Input`], or one device function of an input that has no kernels.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) input: Input,
    module: usize,
    pub(crate) id: FunctionId,
}

impl Input {
    /// Reads PTX, a SASS listing, AMD's assembly, a cubin, a code object, a fatbin, an offload bundle, a host binary or
    /// an archive. Diagnostics call it `name`.
    ///
    /// A kernel that cannot be read is no error here. It fails when it is used.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        Self::from_bytes(name, bytes.to_vec())
    }

    /// As [`Self::read`], without copying a large library.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        if reloom_container::is_container(&bytes) {
            return Self::read_binary(name, bytes);
        }
        // A byte order mark counts, since PowerShell writes a tool's output as UTF-16.
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        let form = match () {
            () if reloom_sass::is_sass(&text) => Form::Sass,
            () if reloom_amdgpu::is_amdgpu(&text) => Form::Amdgpu,
            () => Form::Ptx,
        };
        if form == Form::Ptx && !reloom_ptx::is_ptx(&text) {
            return Err(guess::no_gpu_code(name, &bytes));
        }
        Self::read_text(name, text, form)
    }

    fn read_text(name: &str, text: String, form: Form) -> Result<Self, Diagnostic> {
        let (line_starts, ptx_version, modules) = Default::default();
        let mut contents = Contents { name: name.into(), text, line_starts, ptx_version, modules, form, binary: None };
        let read = match form {
            Form::Ptx => reloom_ptx::read,
            Form::Sass => reloom_sass::read,
            Form::Amdgpu => reloom_amdgpu::read,
        };
        contents.modules = on_workers(|| read(&contents.text).map_err(|why| contents.locate(Kind::Unusable, &why)))?;
        Ok(Self(Arc::new(contents)))
    }

    /// Builds CUDA source with nvcc and reads the PTX. Includes are looked for beside `path`, which need not exist.
    pub fn compile(path: &Path, source: &[u8], architecture: Option<&str>) -> Result<Self, Diagnostic> {
        let ptx = reloom_toolchain::compile_cuda(source, path, architecture).map_err(|error| match error {
            reloom_toolchain::Error::Missing(tool) => {
                Diagnostic::unusable(format!("cannot build `{}`: {error}", path.display()))
                    .with_help(format!("install it with: {}", tool.install))
            }
            _ => Diagnostic::unusable(error.to_string()),
        })?;
        Self::read(&format!("{} (as PTX)", path.display()), &ptx)
    }

    /// The kernels that `selection` chooses, in the order of the input. It is an error if there is none.
    ///
    /// ```
    /// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../examples/matmul.ptx"))?;
    /// let mut selection = reloom::Selection::default();
    /// selection.kernel = Some("mat*".into());
    /// assert_eq!(input.kernels(&selection)?[0].name(), "matmul");
    ///
    /// selection.kernel = Some("matmal".into());
    /// assert_eq!(input.kernels(&selection).unwrap_err().help(), Some("it has `matmul`"));
    /// # Ok::<(), reloom::Diagnostic>(())
    /// ```
    pub fn kernels(&self, selection: &Selection) -> Result<Vec<Kernel>, Diagnostic> {
        let name = &self.0.name;
        let mut kernels = self.definitions();
        if kernels.is_empty() {
            return Err(Diagnostic::unusable(format!("`{name}` defines no kernel")));
        }
        if let Some(wanted) = &selection.architecture {
            let present = listed(kernels.iter().filter_map(Kernel::architecture).map(str::to_owned));
            kernels.retain(|it| {
                it.architecture().is_none_or(|it| it == wanted || it.trim_end_matches(['a', 'f']) == wanted)
            });
            if kernels.is_empty() {
                return Err(Diagnostic::unusable(format!("`{name}` has no code for `{wanted}`"))
                    .with_help(format!("it has {present}")));
            }
        }
        if let Some(wanted) = &selection.kernel {
            let pattern = glob::Pattern::new(wanted)
                .map_err(|error| Diagnostic::unusable(format!("`{wanted}` is not a glob: {}", error.msg)))?;
            let matches = |kernel: &Kernel| kernel.aliases().iter().any(|name| pattern.matches(name));
            if !kernels.iter().any(matches) {
                return Err(Diagnostic::unusable(format!("no kernel in `{name}` matches `{wanted}`"))
                    .with_help(nearest(&kernels, wanted)));
            }
            kernels.retain(matches);
        }
        self.load(newest(binary::of_form(name, kernels, selection.form)?))
    }

    pub(crate) fn definitions(&self) -> Vec<Kernel> {
        let functions =
            self.0.modules.iter().enumerate().flat_map(|(module, it)| it.functions.keys().map(move |id| (module, id)));
        let functions = functions.map(|(module, id)| Kernel { input: self.clone(), module, id });
        let defined = functions.filter(|it| !matches!(it.function().body, Body::External));
        let (kernels, others): (Vec<_>, Vec<_>) = defined.partition(|it| it.function().interface.is_kernel);
        if kernels.is_empty() { others } else { kernels }
    }

    pub(crate) fn locate(&self, kind: Kind, diagnostic: &reloom_ir::Diagnostic) -> Diagnostic {
        self.0.locate(kind, diagnostic)
    }
}

impl Contents {
    /// Counting from 1.
    fn line(&self, number: u32) -> Option<&str> {
        let starts = self
            .line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|it| it.0 + 1)).collect());
        let start = *starts.get((number as usize).checked_sub(1)?)?;
        Some(self.text[start..].lines().next()?.trim_start_matches('\u{feff}'))
    }

    fn locate(&self, kind: Kind, diagnostic: &reloom_ir::Diagnostic) -> Diagnostic {
        let line = self.line(diagnostic.position.line).unwrap_or_default();
        let located = Diagnostic::new(kind, &diagnostic.message).at(&self.name, diagnostic.position, line);
        diagnostic.help.iter().fold(located, Diagnostic::with_help)
    }
}

/// Of the kernels that share a symbol, keeps the first for the newest architecture.
fn newest(mut kernels: Vec<Kernel>) -> Vec<Kernel> {
    let mut generations: HashMap<String, u32> = HashMap::new();
    for kernel in &kernels {
        let best = generations.entry(kernel.symbol().into()).or_default();
        *best = kernel.generation().max(*best);
    }
    kernels.retain(|it| {
        generations.get(it.symbol()) == Some(&it.generation()) && generations.remove(it.symbol()).is_some()
    });
    kernels
}

/// Advice that names the kernels most like `wanted`, without their template arguments where those only add length.
fn nearest(kernels: &[Kernel], wanted: &str) -> String {
    let (wanted, mut likeness) = (wanted.replace(['*', '?'], "").to_lowercase(), BTreeMap::new());
    for aliases in kernels.iter().map(Kernel::aliases) {
        let score = |alias: &String| {
            let alias = alias.to_lowercase();
            f64::from(u8::from(alias.contains(&wanted))) + strsim::normalized_damerau_levenshtein(&alias, &wanted)
        };
        let [_, _, generic, full] = &aliases;
        let shown = if wanted.contains('<') || generic.is_empty() { full } else { generic };
        let best = likeness.entry(shown.clone()).or_insert(0.0);
        *best = aliases.iter().map(score).fold(*best, f64::max);
    }
    let mut names: Vec<(String, f64)> = likeness.into_iter().collect();
    names.sort_by(|a, b| b.1.total_cmp(&a.1));
    let shown: Vec<String> = names.iter().take(MAX_SUGGESTED).map(|it| format!("`{}`", it.0)).collect();
    match names.len() > shown.len() {
        true => format!("the nearest are {}; `reloom list` shows all", shown.join(", ")),
        false => format!("it has {}", shown.join(", ")),
    }
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let names: BTreeSet<String> = names.collect();
    let shown: Vec<String> = names.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Kernel {
    /// The name that a linker sees.
    pub fn symbol(&self) -> &str {
        &self.function().interface.name
    }

    /// The name in the source, with any namespaces and template arguments.
    pub fn name(&self) -> String {
        let options = DemangleOptions::new().no_params().no_return_type();
        let parsed = self.symbol().starts_with("_Z").then(|| cpp_demangle::Symbol::new(self.symbol()).ok()).flatten();
        parsed.and_then(|it| it.demangle_with_options(&options).ok()).unwrap_or_else(|| self.symbol().into())
    }

    /// Such as `sm_80`, if the input says.
    pub fn architecture(&self) -> Option<&str> {
        self.module().target.as_deref()
    }

    /// The number in its architecture, such as 80, or 0.
    pub fn generation(&self) -> u32 {
        let digits = self.architecture().unwrap_or_default().trim_matches(|it: char| !it.is_ascii_digit());
        digits.parse().unwrap_or(0)
    }

    /// The newest `.version` in the input, if that is PTX.
    pub(crate) fn ptx_version(&self) -> Option<(u32, u32)> {
        *self.input.0.ptx_version.get_or_init(|| {
            let version = |rest: &str| {
                let (major, minor) = rest.split_whitespace().next()?.split_once('.')?;
                Some((major.parse().ok()?, minor.parse().ok()?))
            };
            let lines = self.input.0.text.trim_start_matches('\u{feff}').lines().filter(|_| self.form() == Form::Ptx);
            lines.filter_map(|line| version(line.trim_start().strip_prefix(".version")?)).max()
        })
    }

    /// All that a user may call it.
    fn aliases(&self) -> [String; 4] {
        let name = self.name();
        let generic = name.split('<').next().unwrap_or_default().to_owned();
        [self.symbol().into(), generic.rsplit("::").next().unwrap_or_default().into(), generic, name]
    }

    pub(crate) fn module(&self) -> &Module {
        &self.input.0.modules[self.module]
    }

    pub(crate) fn function(&self) -> &Function {
        &self.module().functions[self.id]
    }

    /// Whether the two were compiled together, so that they can be written to one file.
    pub fn shares_module_with(&self, other: &Kernel) -> bool {
        std::ptr::eq(self.module(), other.module())
    }

    /// `diagnostic`, placed at the kernel's definition.
    pub(crate) fn blame(&self, diagnostic: Diagnostic) -> Diagnostic {
        let mut placed = reloom_ir::Diagnostic::at_line(self.function().interface.line, diagnostic.message());
        placed.help = diagnostic.help().map(str::to_owned);
        self.input.locate(diagnostic.kind(), &placed)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Input").field(&self.0.name).finish()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.symbol()).finish()
    }
}
