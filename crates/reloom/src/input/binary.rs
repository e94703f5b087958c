//! Inputs that hold modules in binary: cubins, code objects, fatbins, offload bundles, host binaries and archives.
//!
//! Such an input starts as an outline, with only the names of its kernels. Those that are chosen are then read from
//! their modules' text, so that nothing else is disassembled.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use reloom_container::{Entry, Image};
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, Interface};

use super::{Contents, Input, Kernel, TranslationUnit};
use crate::workers::on_workers;
use crate::{Diagnostic, tools};

/// The language that a kernel is stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Form {
    /// NVIDIA's portable assembly.
    Ptx,
    /// NVIDIA's machine code.
    Sass,
    /// AMD's machine code.
    Amdgpu,
}

/// One copy of a kernel in an [`Input`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// The name that a linker sees.
    pub symbol: String,
    /// The name in the source.
    pub name: String,
    /// Such as `sm_80`, if the input says.
    pub architecture: Option<String>,
    /// What it is stored as.
    pub form: Form,
    /// How many each thread has; only cubins and code objects say.
    pub registers: Option<u32>,
    /// Static shared memory, if it is known without reading more of the input.
    pub shared_bytes: Option<u64>,
}

pub(super) struct Binary {
    bytes: Vec<u8>,
    /// One for each module of the outline.
    images: Vec<(Image, Vec<Entry>)>,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Form::Ptx => "ptx",
            Form::Sass => "sass",
            Form::Amdgpu => "amd",
        })
    }
}

fn cannot_read(name: &str, error: impl fmt::Display) -> Diagnostic {
    Diagnostic::unusable(format!("cannot read `{name}`: {error}"))
}

fn form(image: &Image) -> Form {
    match image.form {
        reloom_container::Form::Ptx => Form::Ptx,
        reloom_container::Form::Cubin => Form::Sass,
        reloom_container::Form::CodeObject => Form::Amdgpu,
    }
}

fn outline((image, entries): &(Image, Vec<Entry>)) -> Module {
    let declare = |entry: &Entry| Function {
        interface: Interface { name: entry.symbol.clone(), is_kernel: true, ..Interface::default() },
        body: Body::Refused(reloom_ir::Diagnostic::at_line(0, "this kernel has not been read")),
        warnings: Vec::new(),
    };
    Module {
        target: Some(image.architecture.clone()),
        functions: entries.iter().map(declare).collect(),
        ..Module::default()
    }
}

impl Input {
    pub(super) fn read_binary(name: &str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        let found = reloom_container::images(&bytes).map_err(|error| cannot_read(name, error))?;
        if found.is_empty() {
            return Err(super::guess::no_gpu_code(name, &bytes));
        }
        let listed: Vec<_> = on_workers(|| {
            Ok(found.into_par_iter().map(|image| image.kernels(&bytes).map(|it| (image, it))).collect())
        })?;
        let images: Vec<_> = listed.into_iter().collect::<Result<_, _>>().map_err(|error| cannot_read(name, error))?;
        let modules: Vec<Module> = images.iter().map(outline).collect();
        let described = modules.iter().zip(&images).map(|(module, (image, _))| (module, form(image), image.fatbin));
        let (units, binary) = (TranslationUnit::of_each(described), Some(Binary { bytes, images }));
        Ok(Self(Arc::new(Contents { modules, units, binary, ..Contents::new(name, String::new(), Form::Sass) })))
    }

    /// Whether it has code for several architectures, or in several forms.
    pub fn has_several_copies(&self) -> bool {
        let kernels = self.definitions();
        kernels.iter().any(|it| (it.architecture(), it.form()) != (kernels[0].architecture(), kernels[0].form()))
    }

    /// Every copy of every kernel, in the order of the input. It needs no outside tool.
    pub fn list(&self) -> Vec<Listed> {
        let mut names: HashMap<String, String> = HashMap::new();
        let describe = |kernel: Kernel| {
            let resources = kernel.entry().and_then(|entry| entry.resources);
            Listed {
                symbol: kernel.symbol().into(),
                name: names.entry(kernel.symbol().into()).or_insert_with(|| kernel.name()).clone(),
                architecture: kernel.architecture().map(str::to_owned),
                form: kernel.form(),
                registers: resources.and_then(|it| it.registers),
                shared_bytes: resources.map(|it| it.shared_bytes).or_else(|| kernel.static_shared_bytes()),
            }
        };
        self.definitions().into_iter().map(describe).collect()
    }

    /// Replaces kernels of an outline with the real ones, in the same order.
    pub(super) fn load(&self, chosen: Vec<Kernel>) -> Result<Vec<Kernel>, Diagnostic> {
        let Some(binary) = &self.0.binary else { return Ok(chosen) };
        let groups: Vec<&[Kernel]> = chosen.chunk_by(Kernel::is_read_with).collect();
        let loaded: Vec<_> =
            on_workers(|| Ok(groups.into_par_iter().map(|group| self.load_module(binary, group)).collect()))?;
        Ok(loaded.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn load_module(&self, binary: &Binary, chosen: &[Kernel]) -> Result<Vec<Kernel>, Diagnostic> {
        let (name, index, form) = (&self.0.name, chosen[0].module, chosen[0].form());
        let (image, _) = &binary.images[index];
        let contents = image.contents(&binary.bytes).map_err(|error| cannot_read(name, error))?;
        let wanted: HashSet<&str> = chosen.iter().map(Kernel::symbol).collect();
        let tool_failed = |error| tools::failure(&format!("read `{name}`"), error);
        if form != Form::Ptx {
            reloom_container::check_names(&contents).map_err(|error| cannot_read(name, error))?;
        }
        let text = match form {
            Form::Ptx => String::from_utf8_lossy(&contents).into_owned(),
            Form::Sass => {
                let mut functions = reloom_container::device_functions(&contents);
                functions.extend(chosen.iter().filter_map(|it| Some(it.entry()?.resources?.symbol_index)));
                reloom_toolchain::disassemble(&contents, &functions).map_err(tool_failed)?
            }
            Form::Amdgpu => {
                let described =
                    reloom_container::describe(&contents, &wanted).map_err(|error| cannot_read(name, error))?;
                reloom_toolchain::disassemble_amd(&contents, &described.functions).map_err(tool_failed)?
                    + &described.directives
            }
        };
        let place = if binary.images.len() > 1 { format!("module {}, ", index + 1) } else { String::new() };
        let label = format!("{name} ({place}as {})", chosen[0].copy_name());
        let debug_data = (form == Form::Sass).then(|| reloom_source::debug::of_cubin(&contents, &text));
        let (contents, modules) = Contents::read(&label, text, form)?;
        debug_data.into_iter().for_each(|it| _ = contents.debug_data.set(it));
        let units = vec![chosen[0].unit(); modules.len()];
        let kernels = Self(Arc::new(Contents { modules, units, ..contents })).definitions();
        let by_symbol: HashMap<&str, &Kernel> = kernels.iter().rev().map(|it| (it.symbol(), it)).collect();
        let loaded = chosen.iter().map(|it| by_symbol.get(it.symbol()).copied().cloned()).collect::<Option<_>>();
        loaded.ok_or_else(|| cannot_read(&label, "its text lacks a kernel that the module declares"))
    }
}

impl Kernel {
    /// What it is stored as.
    pub fn form(&self) -> Form {
        self.image().map_or(self.original().input.0.form, |(image, _)| form(image))
    }

    /// Only a kernel of an outline has one.
    fn image(&self) -> Option<&(Image, Vec<Entry>)> {
        Some(&self.input.0.binary.as_ref()?.images[self.module])
    }

    pub(super) fn entry(&self) -> Option<&Entry> {
        let (_, entries) = self.image()?;
        entries.get(self.id.as_u32() as usize)
    }

    pub(super) fn is_unlinked(&self) -> bool {
        self.image().is_some_and(|(image, _)| image.is_unlinked)
    }
}
