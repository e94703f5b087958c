//! The state that everything which prints CUDA or HIP shares.

use std::collections::BTreeSet;

use reloom_ir::tree::{Declaration, Program, SourceType};
use reloom_ir::{Diagnostic, FunctionId, GlobalId};
use rustc_hash::FxHashMap;

use crate::layout::Item;
use crate::names::Namer;
use crate::options::Hip;
use crate::qualifiers::QUALIFIERS;
use crate::target::Target;

/// What all the functions in a file share.
pub struct File<'a> {
    pub program: &'a Program,
    /// The language is CUDA without this.
    pub hip: Option<Hip>,
    /// Whether some code counts on a wave's having 64 lanes.
    pub needs_wide_waves: bool,
    pub casts_pointers: bool,
    /// Whether it has an instruction that was not understood.
    pub is_partial: bool,
    /// Why the function being printed cannot be in this language.
    pub refusal: Option<Diagnostic>,
    pub namer: Namer,
    pub functions: FxHashMap<FunctionId, Callee>,
    /// The globals that have a name, which string literals do not.
    pub globals: FxHashMap<GlobalId, Declaration>,
    pub includes: BTreeSet<&'static str>,
    /// Small functions and types, in the order of first use, and the name that each got.
    pub helpers: Vec<Item>,
    helper_names: FxHashMap<String, String>,
    /// The name of each function that recovery has outlined, by its text.
    pub outlined_names: FxHashMap<String, String>,
}

#[derive(Clone, Copy)]
pub enum Linkage {
    /// C++ makes the symbol from the name and the parameters.
    Mangled,
    /// The name is the symbol.
    Plain,
    /// Nothing outside the file knows the symbol.
    Static,
}

/// How to call a function.
#[derive(Clone)]
pub struct Callee {
    /// With its namespaces.
    pub name: String,
    pub parameters: Vec<SourceType>,
    /// Which of them are `const __grid_constant__`.
    pub grid_constants: Vec<u32>,
    pub linkage: Linkage,
    /// The declared result of a function of the runtime, which the compiler's own headers declare.
    pub runtime_result: Option<SourceType>,
}

impl<'a> File<'a> {
    pub fn new(program: &'a Program, hip: Option<Hip>) -> Self {
        let (namer, functions, globals, includes, helpers, helper_names) = Default::default();
        let (needs_wide_waves, casts_pointers, refusal, outlined_names) = Default::default();
        Self {
            program,
            hip,
            needs_wide_waves,
            casts_pointers,
            is_partial: false,
            refusal,
            namer,
            functions,
            globals,
            includes,
            helpers,
            helper_names,
            outlined_names,
        }
    }

    pub fn refuse(&mut self, why: Diagnostic) {
        self.refusal.get_or_insert(why);
    }

    /// The name of a small function or type, which `define` writes the first time, given the name.
    pub fn helper(&mut self, wish: &str, define: impl FnOnce(&mut Self, &str) -> Item) -> String {
        self.helper_for(wish, wish, define)
    }

    /// The same for one of several that wish for one name, which their keys tell apart.
    pub fn helper_for(&mut self, key: &str, wish: &str, define: impl FnOnce(&mut Self, &str) -> Item) -> String {
        if let Some(name) = self.helper_names.get(key) {
            return name.clone();
        }
        let name = self.namer.global(wish);
        let definition = define(self, &name);
        self.helpers.push(definition);
        self.helper_names.insert(key.to_owned(), name.clone());
        name
    }

    /// The name of a function that returns one expression.
    pub fn small_function(&mut self, wish: &str, result: &str, parameters: &str, value: &str) -> String {
        self.helper(wish, |_, name| {
            let body = vec![Item::line(format!("return {value};"))];
            Item::braced(format!("{QUALIFIERS} {result} {name}({parameters})"), body, "")
        })
    }

    /// The number in the name of the input's architecture, such as 90.
    pub fn generation(&self) -> u32 {
        Target::new(self.program.module.target.as_deref()).generation
    }
}
