//! What a function depends on.

use rustc_hash::FxHashSet;

use super::{Graph, Module, Operation};
use crate::{Effect, Op, Symbol};

impl Module {
    /// `root`, and then each function and variable that it leads to through calls, addresses and initialisers.
    pub fn reachable(&self, root: impl Into<Symbol>) -> Vec<Symbol> {
        let mut found = vec![root.into()];
        let mut seen: FxHashSet<Symbol> = found.iter().copied().collect();
        let mut visited = 0;
        while let Some(&symbol) = found.get(visited) {
            visited += 1;
            let mentioned: Vec<Symbol> = match symbol {
                Symbol::Function(id) => self.functions[id].body.defined().into_iter().flat_map(mentions).collect(),
                Symbol::Global(id) => self.globals[id].relocations.iter().map(|it| it.target).collect(),
                Symbol::Local(_) | Symbol::Parameter(_) => Vec::new(),
            };
            found.extend(mentioned.into_iter().filter(|&it| seen.insert(it)));
        }
        found
    }
}

fn mentions(graph: &Graph) -> impl Iterator<Item = Symbol> {
    graph.instructions().filter_map(|instruction| match instruction.operation {
        Operation::Pure(Op::Address(symbol @ (Symbol::Global(_) | Symbol::Function(_)))) => Some(symbol),
        Operation::Effect(Effect::Call(id)) => Some(Symbol::Function(id)),
        _ => None,
    })
}
