//! Inputs, and their kernels.

mod binary;
mod copies;
mod damage;
mod debug;
mod guess;
mod linked;
mod list;
mod listing;
mod load;
mod partial;
mod parts;
mod restrict;
mod selection;
mod stubs;

use std::collections::{BTreeSet, TryReserveError};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use binary::Form;
use copies::{Build, TranslationUnit};
pub use list::{Listed, ListedVariable};
pub use listing::InputLine;
pub(crate) use listing::{code_of, listing};
pub(crate) use partial::read_partly;
pub use parts::Part;
pub(crate) use parts::{pack, weight};
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, FunctionId, Position, Topic};
use reloom_source::debug::{DebugData, Origin};
pub(crate) use selection::Matching;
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
    /// The source that it was built from, if any.
    preprocessed: OnceLock<String>,
    debug_data: OnceLock<Vec<DebugData>>,
    origins: OnceLock<Vec<Origin>>,
    modules: Vec<Module>,
    /// One for each module.
    units: Vec<TranslationUnit>,
    form: Form,
    binary: Option<binary::Binary>,
    /// The same text as PTX, if it is a dump of both forms.
    twin: Option<Input>,
    /// What it was linked from, if anything.
    sources: linked::Sources,
}

/// One kernel of an [`Input`], or one device function of an input that has no kernels.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) input: Input,
    module: usize,
    pub(crate) id: FunctionId,
    /// A warning, if it was taken in place of a stub.
    pub(crate) choice: Option<Arc<Diagnostic>>,
    /// How many kernels were chosen from its module, if none was left out.
    module_kernels: Option<usize>,
    /// How many other kernels with its symbol come before it in its input.
    pub(crate) earlier_namesakes: usize,
}

impl Input {
    /// Reads PTX, a SASS listing, AMD's assembly, a cubin, a code object, a fatbin, an offload bundle, a host binary, an
    /// archive or a wheel. Diagnostics call it `name`.
    ///
    /// A kernel that cannot be read is no error here. It fails when it is used.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let copy = reloom_memory::concat(&[bytes]).map_err(|_| Diagnostic::out_of_memory(format_args!("`{name}`")))?;
        Self::from_bytes(name, copy)
    }

    /// As [`Self::read`], without copying a large library.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        if reloom_container::is_container(&bytes) {
            return Self::read_binary(name, bytes);
        }
        let start = bytes[..bytes.len().min(guess::SAMPLE_BYTES + 1)].to_vec();
        let text = decode(bytes).map_err(|_| Diagnostic::out_of_memory(format_args!("the text of `{name}`")))?;
        let form = match () {
            () if reloom_sass::is_sass(&text) => Form::Sass,
            () if reloom_amdgpu::is_amdgpu(&text) => Form::Amdgpu,
            () => Form::Ptx,
        };
        if form == Form::Ptx && !reloom_ptx::is_ptx(&text) {
            let (cause, contents) = (damage::of_unknown_text(&text), Contents::new(name, text, form));
            return Err(
                cause.map_or_else(|| guess::no_gpu_code(name, &start), |it| contents.locate(Kind::Unusable, &it))
            );
        }
        let (contents, modules) = Contents::read(name, text, form)?;
        let has_both_forms = form == Form::Sass && contents.text.contains("\nFatbin ptx code");
        Ok(match has_both_forms.then(|| Contents::read(name, contents.text.clone(), Form::Ptx)) {
            Some(Ok(twin)) => contents.with_twin(modules, twin),
            _ => contents.with_modules(modules),
        })
    }

    /// Builds CUDA source with nvcc and reads the PTX. Includes are looked for beside `path`, which need not exist.
    pub fn compile(path: &Path, source: &[u8], architecture: Option<&str>) -> Result<Self, Diagnostic> {
        let built = reloom_toolchain::build_cuda(source, path, architecture).map_err(|error| {
            let is_rejected = matches!(error, reloom_toolchain::Error::Failed(..));
            let failure = tools::failure(&format!("build `{}`", path.display()), error);
            if !is_rejected {
                return failure;
            }
            // nvcc only says that what a newer architecture has is undefined.
            failure.with_help(format!(
                "it was built for {}; if it needs a newer architecture, name one with `--arch`, or for one side of \
                 `check` with `--arch-a` or `--arch-b`",
                architecture.unwrap_or("nvcc's default architecture")
            ))
        })?;
        let input = Self::from_bytes(&format!("{} (as PTX)", path.display()), built.ptx)?;
        input.0.preprocessed.get_or_init(|| String::from_utf8_lossy(&built.preprocessed).into());
        Ok(input)
    }

    pub(crate) fn definitions(&self) -> Vec<Kernel> {
        let functions =
            self.0.modules.iter().enumerate().flat_map(|(module, it)| it.functions.keys().map(move |id| (module, id)));
        let functions = functions.map(|(module, id)| Kernel::new(self, module, id));
        let functions = functions.chain(self.0.twin.iter().flat_map(Input::definitions));
        let defined = functions.filter(|it| !matches!(it.function().body, Body::External));
        let (kernels, others): (Vec<_>, Vec<_>) = defined.partition(|it| it.function().interface.is_kernel);
        if kernels.is_empty() { others } else { kernels }
    }

    pub(crate) fn locate(&self, kind: Kind, diagnostic: &reloom_ir::Diagnostic) -> Diagnostic {
        self.0.locate(kind, diagnostic)
    }
}

/// A byte order mark counts, since PowerShell writes a tool's output as UTF-16.
fn decode(bytes: Vec<u8>) -> Result<String, TryReserveError> {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => return Ok(text),
        Ok(text) => text.into_bytes(),
        Err(error) => error.into_bytes(),
    };
    let (mut decoder, mut text) = (encoding_rs::UTF_8.new_decoder(), String::new());
    let most = decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(usize::MAX);
    reloom_memory::fallibly(|| text.try_reserve_exact(most))?;
    _ = decoder.decode_to_string(&bytes, &mut text, true);
    Ok(text)
}

impl Contents {
    /// With no modules yet.
    fn new(name: &str, text: String, form: Form) -> Self {
        let (line_starts, function_starts, ptx_version, preprocessed, modules, units, binary, sources) =
            Default::default();
        let (name, debug_data, origins) = (name.into(), OnceLock::new(), OnceLock::new());
        Self {
            name,
            text,
            line_starts,
            function_starts,
            ptx_version,
            preprocessed,
            debug_data,
            origins,
            modules,
            units,
            form,
            binary,
            sources,
            twin: None,
        }
    }

    fn read(name: &str, text: String, form: Form) -> Result<(Self, Vec<Module>), Diagnostic> {
        let contents = Self::new(name, text, form);
        let read = match form {
            Form::Ptx => reloom_ptx::read,
            Form::Sass => reloom_sass::read,
            Form::Amdgpu => reloom_amdgpu::read,
        };
        let of_line =
            |why: &reloom_ir::Diagnostic| damage::of_line(why.position.line, contents.line(why.position.line)?);
        let explain =
            |why| contents.locate(Kind::Unusable, &damage::of_text(&contents.text).or(of_line(&why)).unwrap_or(why));
        let mut modules = on_workers(|| read(&contents.text).map_err(explain))?;
        let is_lost = modules.iter().flat_map(|it| it.functions.values()).all(|it| it.body.defined().is_none());
        let general = is_lost.then(|| damage::of_text(&contents.text)).flatten();
        for function in modules.iter_mut().flat_map(|it| it.functions.values_mut()) {
            if let Body::Refused(why) = &mut function.body
                && let Some(cause) = general.clone().filter(|_| why.topic == Topic::Other).or(of_line(why))
            {
                *why = cause;
            }
        }
        Ok((contents, modules))
    }

    /// The modules of both forms make up translation units in the order in which the text has them.
    fn with_twin(self, modules: Vec<Module>, (twin, others): (Self, Vec<Module>)) -> Input {
        let mut all: Vec<(&Module, Form)> =
            modules.iter().map(|it| (it, self.form)).chain(others.iter().map(|it| (it, twin.form))).collect();
        all.sort_by_key(|(module, _)| module.functions.values().map(|it| it.interface.line).max());
        let units = TranslationUnit::of_each(all.iter().map(|&(module, form)| Build::of(module, form)));
        let of =
            |wanted| all.iter().zip(&units).filter(|((_, form), _)| *form == wanted).map(|(_, &unit)| unit).collect();
        let (units, twin_units) = (of(self.form), of(twin.form));
        let twin = Some(Input(Arc::new(Self { modules: others, units: twin_units, ..twin })));
        Input(Arc::new(Self { modules, units, twin, ..self }))
    }

    fn with_modules(self, modules: Vec<Module>) -> Input {
        let units = TranslationUnit::of_each(modules.iter().map(|module| Build::of(module, self.form)));
        Input(Arc::new(Self { modules, units, ..self }))
    }

    fn line_starts(&self) -> &[usize] {
        let ends = self.text.match_indices('\n').map(|(offset, _)| offset + 1);
        self.line_starts.get_or_init(|| [0].into_iter().chain(ends).collect())
    }

    /// Counting from 1.
    fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts().get((number as usize).checked_sub(1)?)?;
        Some(self.text[start..].lines().next()?.trim_start_matches('\u{feff}'))
    }

    fn locate(&self, kind: Kind, diagnostic: &reloom_ir::Diagnostic) -> Diagnostic {
        if let Some((source, line)) = self.sources.source_of(diagnostic.position.line) {
            let position = Position { line, ..diagnostic.position };
            return source.locate(kind, &reloom_ir::Diagnostic { position, ..diagnostic.clone() });
        }
        let line = self.line(diagnostic.position.line).unwrap_or_default();
        Diagnostic::of(kind, diagnostic).at(&self.name, diagnostic.position, line)
    }
}

/// The number in an architecture's name, such as 80, or 0.
pub(crate) fn generation(architecture: &str) -> u32 {
    architecture.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap_or(0)
}

impl Kernel {
    fn new(input: &Input, module: usize, id: FunctionId) -> Self {
        Self { input: input.clone(), module, id, choice: None, module_kernels: None, earlier_namesakes: 0 }
    }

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

    fn generation(&self) -> u32 {
        self.architecture().map_or(0, generation)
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
        self.unit() == other.unit()
    }

    fn unit(&self) -> TranslationUnit {
        self.input.0.units[self.module]
    }

    /// Whether they also come from one of that module's builds, so that their ids are of one [`Module`].
    pub(crate) fn is_read_with(&self, other: &Kernel) -> bool {
        std::ptr::eq(self.module(), other.module())
    }

    /// Whether `kernels`, which share its module, are all that the module has.
    pub(crate) fn is_whole_module(&self, kernels: &[Kernel]) -> bool {
        self.module_kernels == Some(kernels.len())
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
