//! What a body may reach outside its own function: the functions that it calls and the tables that it reads.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use reloom_ir::graph::{Graph, Instruction, Module, Operation};
use reloom_ir::{Access, Cache, Effect, FunctionId, GlobalId, LibraryFunction, Op, Space, Symbol};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Pointers, Root};
use crate::telltales::{self, Suspects};

/// The largest table of the library has 144 bytes.
const LARGEST_TABLE: u64 = 4096;

pub struct Context<'m> {
    pub module: &'m Module,
    functions: Vec<FunctionId>,
    callees: FxHashMap<FunctionId, Callee<'m>>,
    constancy: FxHashMap<GlobalId, OnceLock<bool>>,
}

/// A function that calls no other, and does nothing but give results and write through at most one pointer.
pub struct Callee<'m> {
    pub analysis: Analysis<'m>,
    /// The index of that pointer among its parameters.
    pub pointer: Option<u32>,
    /// What the tell-tale constants in it say.
    pub suspects: Option<Suspects>,
}

impl<'m> Context<'m> {
    /// `needed` is closed under what its members refer to.
    pub fn new(module: &'m Module, needed: &BTreeSet<Symbol>) -> Self {
        let functions: Vec<FunctionId> = needed.iter().filter_map(|it| it.function()).collect();
        let callable = functions.iter().filter(|&&id| !module.functions[id].interface.is_kernel);
        let callees =
            callable.filter_map(|&id| Some((id, Callee::new(module.functions[id].body.defined()?)?))).collect();
        let constancy = needed.iter().filter_map(|it| Some((it.global()?, OnceLock::new()))).collect();
        Self { module, functions, callees, constancy }
    }

    pub fn callee(&self, instruction: &Instruction) -> Option<&Callee<'m>> {
        let Operation::Effect(Effect::Call(id)) = instruction.operation else { return None };
        self.callees.get(&id)
    }

    pub fn is_callee(&self, id: FunctionId) -> bool {
        self.callees.contains_key(&id)
    }

    /// Whether it has contents of a table's size.
    pub fn is_table(&self, id: GlobalId) -> bool {
        let global = &self.module.globals[id];
        global.space != Space::Shared
            && !global.is_external
            && global.relocations.is_empty()
            && global.size <= LARGEST_TABLE
    }

    /// Whether a table always has its first contents: no function writes it or lets its address out, and it is not a
    /// variable of the program's, which the host could write.
    pub fn is_constant(&self, id: GlobalId) -> bool {
        let global = &self.module.globals[id];
        let is_reserved = global.name.starts_with("__") && !global.is_managed;
        let is_unwritten = || {
            let mut relocations = self.module.globals.values().flat_map(|it| &it.relocations);
            let mut graphs = self.functions.iter().filter_map(|&it| self.module.functions[it].body.defined());
            relocations.all(|it| it.target != Symbol::Global(id)) && graphs.all(|graph| only_loads(graph, id))
        };
        is_reserved && self.constancy.get(&id).is_some_and(|known| *known.get_or_init(is_unwritten))
    }
}

impl<'m> Callee<'m> {
    fn new(graph: &'m Graph) -> Option<Self> {
        let (analysis, mut pointer) = (Analysis::new(graph), None);
        for instruction in graph.instructions() {
            let Operation::Effect(effect) = &instruction.operation else { continue };
            let (Effect::Load(access) | Effect::Store(access)) = effect else { return None };
            match analysis.pointers.root(instruction.operands[0]).filter(|_| access.is_plain())? {
                Root::Local(_) => {}
                Root::Global(_) if matches!(effect, Effect::Load(_)) && is_read_only(*access) => {}
                Root::Parameter(index) if *pointer.get_or_insert(index) == index => {}
                _ => return None,
            }
        }
        // Many bodies start by scaling a subnormal with the constant of `fmod`.
        let all = telltales::find(graph).into_iter().map(|it| it.suspects);
        let suspects = all.min_by_key(|it| it.functions.contains(&LibraryFunction::Fmod));
        Some(Self { analysis, pointer, suspects })
    }
}

/// Whether the load says that nothing writes there during the launch.
pub fn is_read_only(access: Access) -> bool {
    access.cache == Cache::ReadOnly || access.space == Space::Constant
}

fn only_loads(graph: &Graph, id: GlobalId) -> bool {
    if graph.instructions().all(|it| it.operation != Operation::Pure(Op::Address(Symbol::Global(id)))) {
        return true;
    }
    let pointers = Pointers::new(graph, &graph.dominators());
    let is_address = |value: &_| pointers.root(*value) == Some(Root::Global(id));
    let keeps_it_in = |instruction: &Instruction| match instruction.operation {
        Operation::Pure(Op::Address(Symbol::Global(own))) if own == id => is_address(&instruction.results[0]),
        Operation::Effect(Effect::Load(_)) | Operation::Pure(Op::Compare(..)) => true,
        Operation::Pure(_) if is_address(&instruction.results[0]) => true,
        _ => !instruction.operands.iter().any(is_address),
    };
    let edges_keep_it_in = graph.blocks.values().flat_map(|it| it.terminator.edges()).all(|edge| {
        let mut pairs = edge.arguments.iter().zip(&graph.blocks[edge.target].parameters);
        pairs.all(|(argument, parameter)| !is_address(argument) || is_address(parameter))
    });
    let is_returned = graph.blocks.values().flat_map(|it| it.terminator.operands()).any(is_address);
    graph.instructions().all(keeps_it_in) && edges_keep_it_in && !is_returned
}
