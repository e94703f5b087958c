//! A module with some functions changed and some added, which borrows the rest.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use reloom_ir::graph::{self, Function, Graph, Module, Operation};
use reloom_ir::{Body, Effect, FunctionId, Interface, Op, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Change;

pub struct Rewritten<'m> {
    original: &'m Module,
    declarations: Cow<'m, Module>,
    graphs: BTreeMap<FunctionId, Graph>,
}

#[derive(Default)]
pub struct Counts {
    /// The bodies that became library functions.
    pub recognised: u64,
    /// Those that became calls to helpers.
    pub outlined: u64,
}

impl<'m> Rewritten<'m> {
    pub fn unchanged(module: &'m Module) -> Self {
        Self { original: module, declarations: Cow::Borrowed(module), graphs: BTreeMap::new() }
    }

    /// Equal helpers become one, numbered in the order of their first calls.
    pub(crate) fn new(module: &'m Module, changes: BTreeMap<FunctionId, Change>) -> Self {
        let mut this = Self::unchanged(module);
        let (mut shared, mut added) = (FxHashMap::default(), Vec::new());
        for (caller, Change { mut graph, mut helpers }) in changes {
            for instruction in graph.blocks.values_mut().flat_map(|it| &mut it.instructions) {
                let Operation::Effect(Effect::Call(callee)) = &mut instruction.operation else { continue };
                let index = callee.index().checked_sub(module.functions.len());
                let Some(helper) = index.and_then(|it| helpers[it].take()) else { continue };
                *callee = *shared.entry(helper.identity).or_insert_with(|| {
                    let id = FunctionId::new(module.functions.len() + added.len());
                    added.push(Interface { line: module.functions[caller].interface.line, ..helper.interface });
                    this.graphs.insert(id, helper.graph);
                    id
                });
            }
            this.graphs.insert(caller, graph);
        }
        if !added.is_empty() {
            this.declarations = Cow::Owned(declare(module, added));
        }
        this
    }

    /// The variables, and every function's interface. The input's ids are valid in it, and the helpers come last.
    ///
    /// Its bodies say only which functions were refused: [`Self::graph`] has the code.
    pub fn declarations(&self) -> &Module {
        &self.declarations
    }

    pub fn graph(&self, id: FunctionId) -> Option<&Graph> {
        self.graphs.get(&id).or_else(|| self.original.functions.get(id)?.body.defined())
    }

    /// Copies into the function those that it calls, and that they call, which pass the test and are not helpers.
    pub fn inline(&mut self, id: FunctionId, limit: usize, test: impl Fn(&Interface, &Graph) -> bool) {
        let body = |callee: FunctionId| {
            let interface = &self.original.functions.get(callee)?.interface;
            self.graph(callee).filter(|graph| test(interface, graph))
        };
        let inlined = self.graph(id).and_then(|own| graph::inlined(id, own, body, limit));
        self.graphs.extend(inlined.map(|it| (id, it)));
    }

    /// Counts the bodies that were replaced in `needed`.
    pub fn count(&self, needed: &BTreeSet<Symbol>) -> Counts {
        let mut counts = Counts::default();
        let graphs = self.graphs.iter().filter(|&(&id, _)| needed.contains(&id.into()));
        for instruction in graphs.flat_map(|(_, graph)| graph.instructions()) {
            match instruction.operation {
                Operation::Pure(Op::Library(_)) => counts.recognised += 1,
                Operation::Effect(Effect::Call(id)) if !self.original.functions.is_valid(id) => counts.outlined += 1,
                _ => {}
            }
        }
        counts
    }

    /// The functions that call `id`, if it is a helper.
    pub fn callers_of_helper(&self, id: FunctionId) -> impl Iterator<Item = FunctionId> {
        let graphs = self.graphs.iter().take_while(move |_| !self.original.functions.is_valid(id));
        graphs.filter(move |(_, graph)| mentions(graph).any(|it| it == id.into())).map(|(&caller, _)| caller)
    }

    /// `roots`, and each function and variable that they still lead to.
    pub fn reachable(&self, roots: &[Symbol]) -> BTreeSet<Symbol> {
        let (mut pending, mut found) = (roots.to_vec(), BTreeSet::new());
        while let Some(symbol) = pending.pop() {
            match symbol {
                _ if !found.insert(symbol) => {}
                Symbol::Function(id) => pending.extend(self.graph(id).into_iter().flat_map(mentions)),
                Symbol::Global(id) => pending.extend(self.original.globals[id].relocations.iter().map(|it| it.target)),
                Symbol::Local(_) | Symbol::Parameter(_) => {}
            }
        }
        found
    }
}

pub(crate) fn mentions(graph: &Graph) -> impl Iterator<Item = Symbol> {
    graph.instructions().filter_map(|instruction| match instruction.operation {
        Operation::Pure(Op::Address(symbol @ (Symbol::Global(_) | Symbol::Function(_)))) => Some(symbol),
        Operation::Effect(Effect::Call(id)) => Some(id.into()),
        _ => None,
    })
}

fn declare(module: &Module, helpers: Vec<Interface>) -> Module {
    let declaration = |function: &Function| Function {
        interface: function.interface.clone(),
        warnings: function.warnings.clone(),
        body: if let Body::Refused(why) = &function.body { Body::Refused(why.clone()) } else { Body::External },
    };
    let functions = module.functions.values().map(declaration).collect();
    let mut declared = Module { target: module.target.clone(), globals: module.globals.clone(), functions };
    let names =
        module.functions.values().map(|it| &it.interface.name).chain(module.globals.values().map(|it| &it.name));
    let mut taken: FxHashSet<String> = names.cloned().collect();
    for mut interface in helpers {
        let stem = interface.name.clone();
        let mut numbers = 2..;
        while !taken.insert(interface.name.clone()) {
            interface.name = format!("{stem}{}", numbers.next().unwrap_or_default());
        }
        declared.functions.push(Function { interface, body: Body::External, warnings: Vec::new() });
    }
    declared
}
