//! Inputs that hold modules in binary: cubins, code objects, fatbins, offload bundles, host binaries, archives and wheels.
//!
//! Such an input starts with only the places of its modules. A selection makes an outline of those that may have its
//! kernels, with only their names. The kernels that are chosen are then loaded from their modules' text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use reloom_container::{Entry, File, Image, Inventory, Variable};
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, Interface};

use super::copies::Build;
use super::stubs::Work;
use super::{Contents, Input, Kernel, TranslationUnit};
use crate::Diagnostic;
use crate::variables::is_incidental_name;
use crate::workers::on_workers;

/// A body of PTX that is longer than this is not read just to see whether it is a stub.
const MAX_STUB_BYTES: usize = 2048;

/// The language that a kernel is stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Form {
    /// NVIDIA's portable assembly.
    Ptx,
    /// NVIDIA's machine code.
    Sass,
    /// AMD's machine code.
    Amdgpu,
}

/// One for each module of an outline.
pub(super) type Binary = Arc<[Stored]>;

/// A module, which is unpacked only when it is asked about.
pub(super) struct Stored {
    file: Arc<File>,
    index: usize,
    inventory: OnceLock<Result<Inventory, String>>,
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

pub(super) fn cannot_read(name: &str, error: impl fmt::Display) -> Diagnostic {
    Diagnostic::unusable(format!("cannot read `{name}`: {error}"))
}

impl Stored {
    fn image(&self) -> &Image {
        &self.file.images[self.index]
    }

    pub fn architecture(&self) -> &str {
        &self.image().architecture
    }

    pub fn form(&self) -> Form {
        match self.image().form {
            reloom_container::Form::Ptx => Form::Ptx,
            reloom_container::Form::Cubin => Form::Sass,
            reloom_container::Form::CodeObject => Form::Amdgpu,
        }
    }

    /// The file of a wheel that it is in.
    pub fn member(&self) -> Option<&str> {
        self.file.member.as_deref()
    }

    fn explain(&self, error: reloom_container::Error) -> String {
        self.member().map_or(error.to_string(), |name| format!("in `{}`, {error}", name.escape_debug()))
    }

    pub fn contents(&self) -> Result<Cow<'_, [u8]>, String> {
        self.image().contents(&self.file.bytes).map_err(|error| self.explain(error))
    }

    pub fn symbols(&self) -> Result<Vec<String>, String> {
        match self.inventory.get() {
            Some(Ok(known)) => Ok(known.kernels.iter().map(|it| it.symbol.clone()).collect()),
            _ => self.image().symbols(&self.file.bytes).map_err(|error| self.explain(error)),
        }
    }

    fn inventory(&self) -> Result<&Inventory, String> {
        // The reader works in parallel, and a thread that waits inside `get_or_init` may be handed this module again.
        if self.inventory.get().is_none() {
            _ = self.inventory.set(self.take_inventory());
        }
        self.inventory.wait().as_ref().map_err(Clone::clone)
    }

    fn take_inventory(&self) -> Result<Inventory, String> {
        let mut inventory = self.image().inventory(&self.file.bytes).map_err(|error| self.explain(error))?;
        if self.form() == Form::Ptx {
            let text = reloom_container::with_bodies(&self.contents()?, |_, size| size <= MAX_STUB_BYTES);
            // What is wrong with the text is said when a kernel of it is loaded.
            if let Ok((contents, modules)) = Contents::read("", text, Form::Ptx) {
                complete(&mut inventory, &contents.with_modules(modules));
            }
        }
        inventory.variables.retain(|it| !is_incidental_name(&it.symbol, it.bytes));
        Ok(inventory)
    }

    /// The program's own. It has none until it is in an outline.
    pub fn variables(&self) -> &[Variable] {
        self.inventory.get().and_then(|it| it.as_ref().ok()).map_or(&[], |it| &it.variables)
    }
}

/// Adds what the reader finds in the module's declarations and short bodies.
fn complete(inventory: &mut Inventory, read: &Input) {
    let kernels = read.definitions();
    let by_symbol = Kernel::by_symbol(&kernels);
    for entry in &mut inventory.kernels {
        let Some(kernel) = by_symbol.get(entry.symbol.as_str()) else { continue };
        entry.parameters = kernel.parameter_layout();
        entry.is_stub = entry.code_bytes <= MAX_STUB_BYTES as u64 && kernel.work() != Work::Real;
    }
    inventory.variables = read.0.modules.iter().flat_map(super::list::variables).collect();
}

/// A module whose kernels have only their symbols, and are refused for this reason.
pub(super) fn declared<'a>(architecture: &str, symbols: impl Iterator<Item = &'a str>, why: &str) -> Module {
    let declare = |symbol: &str| Function {
        interface: Interface { name: symbol.into(), is_kernel: true, ..Interface::default() },
        body: Body::Refused(reloom_ir::Diagnostic::at_line(0, why)),
        warnings: Vec::new(),
    };
    Module { target: Some(architecture.into()), functions: symbols.map(declare).collect(), ..Module::default() }
}

impl Input {
    pub(super) fn read_binary(name: &str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        let start = bytes[..bytes.len().min(super::guess::SAMPLE_BYTES + 1)].to_vec();
        let files = on_workers(|| reloom_container::open(bytes).map_err(|error| cannot_read(name, error)))?;
        if files.is_empty() {
            return Err(super::guess::no_gpu_code(name, &start));
        }
        let (mut binary, mut units) = (Vec::new(), Vec::new());
        for file in files.into_iter().map(Arc::new) {
            let stored = |index| Stored { file: file.clone(), index, inventory: OnceLock::new() };
            let modules: Vec<Stored> = (0..file.images.len()).map(stored).collect();
            let builds = modules.iter().map(|module| {
                let fatbin = module.image().fatbin;
                let symbols = if fatbin.is_some() { Vec::new() } else { module.symbols()? };
                Ok(Build { form: module.form(), architecture: Some(module.architecture()), fatbin, symbols })
            });
            let builds: Vec<Build> = builds.collect::<Result<_, String>>().map_err(|why| cannot_read(name, why))?;
            units.extend(TranslationUnit::of_each(builds));
            binary.extend(modules);
        }
        let binary = Some(binary.into());
        Ok(Self(Arc::new(Contents { units, binary, ..Contents::new(name, String::new(), Form::Sass) })))
    }

    /// It declares the kernels of the modules that are wanted, by their places. Text is its own outline.
    pub(super) fn outline(&self, is_wanted: impl Fn(usize) -> bool + Sync) -> Result<Self, Diagnostic> {
        let Contents { name, units, binary: Some(binary), .. } = &*self.0 else { return Ok(self.clone()) };
        let outline = |(index, module): (usize, &Stored)| {
            let entries = if is_wanted(index) { &module.inventory()?.kernels[..] } else { &[] };
            Ok(declared(module.architecture(), entries.iter().map(|it| &*it.symbol), "this kernel has not been read"))
        };
        let modules: Vec<Result<Module, String>> =
            on_workers(|| Ok(binary.par_iter().enumerate().map(outline).collect()))?;
        let modules = modules.into_iter().collect::<Result<_, _>>().map_err(|why| cannot_read(name, why))?;
        let (units, binary) = (units.clone(), Some(binary.clone()));
        Ok(Self(Arc::new(Contents { modules, units, binary, ..Contents::new(name, String::new(), Form::Sass) })))
    }

    /// Whether it has code for several architectures, or in several forms.
    pub fn has_several_copies(&self) -> bool {
        let stored = self.0.binary.iter().flat_map(|it| it.iter()).map(|it| (Some(it.architecture()), it.form()));
        let kernels = self.definitions();
        let builds = stored.chain(kernels.iter().map(|it| (it.architecture(), it.form())));
        builds.collect::<HashSet<_>>().len() > 1
    }
}

impl Kernel {
    /// What it is stored as.
    pub fn form(&self) -> Form {
        self.stored().map_or(self.original().input.0.form, Stored::form)
    }

    /// Only a kernel of an outline has one.
    pub(super) fn stored(&self) -> Option<&Stored> {
        Some(&self.input.0.binary.as_ref()?[self.module])
    }

    pub(super) fn entry(&self) -> Option<&Entry> {
        self.stored()?.inventory.get()?.as_ref().ok()?.kernels.get(self.id.as_u32() as usize)
    }

    pub(super) fn is_unlinked(&self) -> bool {
        self.stored().is_some_and(|it| it.image().is_unlinked)
    }

    /// Whether two kernels of outlines have one symbol, in modules of the same bytes.
    pub(crate) fn is_stored_as(&self, other: &Kernel) -> bool {
        let bytes = [self, other].map(|it| it.stored().map(|it| it.image().stored(&it.file.bytes)));
        self.symbol() == other.symbol() && bytes[0].is_some() && bytes[0] == bytes[1]
    }
}
