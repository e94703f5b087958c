//! The symbols that a host or a linker looks for: source keeps each, or a warning gives the one that it has instead.

use std::collections::{BTreeMap, BTreeSet};

use reloom_ir::graph::Module;
use reloom_ir::tree::Program;
use reloom_ir::{Diagnostic, FunctionId, Global, GlobalId, Space, Symbol};
use reloom_print::declarable;

use crate::files::Contents;
use crate::variables::is_state;
use crate::{Form, Kernel, Language};

/// The symbols that a file of source gives.
#[derive(Debug, Default)]
pub(crate) struct Symbols {
    pub kernels: Vec<String>,
    /// Each of the input's variables that a host can look for, whether or not the file has it.
    pub variables: Vec<(Global, String)>,
}

impl Symbols {
    /// `program` is what has become of the kernels' module.
    pub(super) fn of<'a>(kernels: impl Iterator<Item = &'a Kernel>, original: &Module, program: &Program) -> Self {
        let variable = |&id: &GlobalId| {
            (Global { data: Vec::new(), ..original.globals[id].clone() }, program.module.globals[id].name.clone())
        };
        Self {
            kernels: kernels.map(|it| program.module.functions[it.id].interface.name.clone()).collect(),
            variables: program.exported.keys().map(variable).collect(),
        }
    }
}

/// No program can name a function's static variable, which reads better without its mangled name.
fn is_exported(module: &Module, id: GlobalId) -> bool {
    let global = &module.globals[id];
    is_state(module, id) && !global.name.starts_with("_ZZ") || global.is_external && global.space != Space::Shared
}

/// For [`reloom_ir::tree::Program::exported`]. `renamed` is the module that is printed.
pub(super) fn exported(original: &Module, renamed: &Module) -> BTreeMap<GlobalId, Option<String>> {
    let ids = original.globals.keys().filter(|&id| is_exported(original, id));
    ids.map(|id| (id, reloom_mangling::qualified_variable(&renamed.globals[id].name))).collect()
}

/// The file's module, if it has a symbol that the language cannot give.
pub(super) fn renamed(file: &Contents, language: Language) -> Option<Module> {
    let module = file.kernels[0].module();
    let mut renamer = Renamer { module, renamed: None };
    if language == Language::Ptx {
        return None;
    }
    let mut variables: BTreeSet<GlobalId> = module
        .globals
        .keys()
        .filter(|&id| is_exported(module, id) && !is_declarable(&module.globals[id].name))
        .collect();
    for kernel in &file.kernels {
        let (own, is_for_cuda) =
            (Symbol::Function(kernel.id), kernel.form() == Form::Amdgpu && language == Language::Cuda);
        if let Some(symbol) = reloom_mangling::cuda_symbol(kernel.symbol()).filter(|_| is_for_cuda) {
            renamer.rename(own, symbol, "CUDA names its vector types differently", kernel.id);
        } else if kernel.function().interface.is_kernel && !is_declarable(kernel.symbol()) {
            renamer.make_declarable(own, kernel.symbol(), kernel.id);
        }
        for (id, global) in kernel.globals().filter(|(id, _)| variables.remove(id)) {
            renamer.make_declarable(id.into(), &global.name, kernel.id);
        }
    }
    for &id in file.variables.iter().filter(|id| variables.contains(id)) {
        renamer.make_declarable(id.into(), &module.globals[id].name, file.kernels[0].id);
    }
    renamer.renamed
}

fn is_declarable(symbol: &str) -> bool {
    declarable(symbol) == symbol
}

struct Renamer<'a> {
    module: &'a Module,
    renamed: Option<Module>,
}

impl Renamer<'_> {
    fn make_declarable(&mut self, symbol: Symbol, old: &str, reporter: FunctionId) {
        let module = self.renamed.as_ref().unwrap_or(self.module);
        let functions = module.functions.values().map(|it| &it.interface.name);
        let taken: BTreeSet<&String> = functions.chain(module.globals.values().map(|it| &it.name)).collect();
        let mut new = declarable(old);
        while taken.contains(&new) {
            new.push('_');
        }
        self.rename(symbol, new, &format!("C++ cannot declare `{}` here", old.escape_debug()), reporter);
    }

    fn rename(&mut self, symbol: Symbol, new: String, why: &str, reporter: FunctionId) {
        let module = self.renamed.get_or_insert_with(|| self.module.clone());
        let reporter = &mut module.functions[reporter];
        reporter
            .warnings
            .push(Diagnostic::at_line(reporter.interface.line, format!("{why}, so the symbol becomes `{new}`")));
        match symbol {
            Symbol::Function(id) => module.functions[id].interface.name = new,
            Symbol::Global(id) => module.globals[id].name = new,
            Symbol::Local(_) | Symbol::Parameter(_) => {}
        }
    }
}
