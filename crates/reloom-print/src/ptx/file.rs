//! The state that a file's functions share, and the names that it gives to symbols.

use reloom_ir::tree::{Module, Program};
use reloom_ir::{FunctionId, Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::names;
use crate::target::Target;

/// What all the functions in a file share.
pub struct File<'a> {
    pub module: &'a Module,
    pub target: Target,
    program: &'a Program,
    pub prints: bool,
    /// Whether some instruction goes back as it came, and so may need the input's version of PTX.
    pub has_assembly: bool,
    /// Every name that the module has, or that has been given.
    taken: FxHashSet<String>,
    pub names: FxHashMap<Symbol, String>,
    given: FxHashSet<String>,
    /// The functions and variables that have been named, in that order.
    pub named: Vec<Symbol>,
    /// The function that first named each.
    pub users: FxHashMap<Symbol, FunctionId>,
    pub current: Option<FunctionId>,
}

fn is_identifier(name: &str) -> bool {
    name.len() > usize::from(name.starts_with(['_', '$'])) && names::symbol(name) == name
}

impl<'a> File<'a> {
    pub fn new(program: &'a Program) -> Self {
        let module = &program.module;
        let functions = module.functions.values().map(|it| it.interface.name.clone());
        let taken = functions.chain(module.globals.values().map(|it| it.name.clone())).collect();
        let (prints, has_assembly, names, given, named, users, current) = Default::default();
        Self {
            module,
            target: Target::new(module.target.as_deref()),
            program,
            prints,
            has_assembly,
            taken,
            names,
            given,
            named,
            users,
            current,
        }
    }

    /// `wish`, changed if it would hide a function or a variable.
    pub fn free_name(&self, mut wish: String) -> String {
        while self.taken.contains(&wish) {
            wish.push('_');
        }
        wish
    }

    /// What the file calls a function or a variable, which it will now declare.
    pub fn name(&mut self, symbol: Symbol) -> String {
        if let Some(user) = self.current {
            self.users.entry(symbol).or_insert(user);
        }
        self.spelling(symbol)
    }

    /// As [`Self::name`], but for its own declaration, which is no use of it.
    pub fn spelling(&mut self, symbol: Symbol) -> String {
        if let Some(name) = self.names.get(&symbol) {
            return name.clone();
        }
        let own = match symbol {
            Symbol::Function(id) => &self.module.functions[id].interface.name,
            Symbol::Global(id) => &self.module.globals[id].name,
            Symbol::Local(_) | Symbol::Parameter(_) => unreachable!("a function names these itself"),
        };
        // Variables of different functions may share a name, but here they are all at file scope.
        let is_kept = is_identifier(own) && !self.given.contains(own);
        let name = match symbol {
            // Nothing links to shared memory, so it can do without its long mangled name.
            Symbol::Global(id) if self.module.globals[id].space == Space::Shared => {
                self.free_name(format!("${}", names::identifier(&self.program.globals[id].name)))
            }
            _ if is_kept => own.clone(),
            _ => self.free_name(format!("${}", names::identifier(own))),
        };
        self.taken.insert(name.clone());
        self.given.insert(name.clone());
        self.names.insert(symbol, name.clone());
        self.named.push(symbol);
        name
    }
}
