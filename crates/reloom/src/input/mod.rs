//! Inputs, and their kernels.

mod binary;
mod guess;
mod listing;
mod selection;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use binary::{Form, Listed};
pub use listing::InputLine;
pub(crate) use listing::{code_of, listing};
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, FunctionId};
pub use selection::Selection;

use crate::workers::on_workers;
use crate::{Diagnostic, Kind, tools};

/// The oldest architecture that current versions of nvcc build for.
const OLDEST_BUILT: u32 = 75;

/// A file that has been read. It may hold several modules, each with several kernels. Clones share it.
#[derive(Clone)]
pub struct Input(Arc<Contents>);

struct Contents {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
    /// The line of each function.
    function_starts: OnceLock<BTreeSet<u32>>,
    ptx_version: OnceLock<Option<(u32, u32)>>,
    modules: Vec<Module>,
    form: Form,
    binary: Option<binary::Binary>,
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
        let mut contents = Contents::new(name, text, form);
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
        let ptx = reloom_toolchain::compile_cuda(source, path, architecture)
            .map_err(|error| tools::failure(&format!("build `{}`", path.display()), error))?;
        Self::read(&format!("{} (as PTX)", path.display()), &ptx)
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
    /// With no modules yet.
    fn new(name: &str, text: String, form: Form) -> Self {
        let (line_starts, function_starts, ptx_version, modules, binary) = Default::default();
        Self { name: name.into(), text, line_starts, function_starts, ptx_version, modules, form, binary }
    }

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

impl Kernel {
    /// The name that a linker sees.
    pub fn symbol(&self) -> &str {
        &self.function().interface.name
    }

    /// The name in the source, with any namespaces and template arguments.
    pub fn name(&self) -> String {
        reloom_mangling::name(self.symbol()).unwrap_or_else(|| self.symbol().into())
    }

    /// Such as `sm_80`, if the input says.
    pub fn architecture(&self) -> Option<&str> {
        self.module().target.as_deref()
    }

    /// Its architecture, if nvcc can build source for that, with which to compare it.
    pub fn nvcc_architecture(&self) -> Option<&str> {
        self.architecture().filter(|_| self.form() != Form::Amdgpu && self.generation() >= OLDEST_BUILT)
    }

    /// The number in its architecture, such as 80, or 0.
    fn generation(&self) -> u32 {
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
