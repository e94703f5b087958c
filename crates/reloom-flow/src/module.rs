//! Gathers kernels that were read side by side into one module.

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Function, Graph, Module, Operation};
use reloom_ir::{Body, Global, GlobalId, Op, Space, Symbol};
use rustc_hash::FxHashMap;

/// A variable that the module defines, and fills with zeros.
pub fn variable(name: String, space: Space, size: u64, align: u32) -> Global {
    Global {
        name,
        space,
        size,
        align,
        element: None,
        is_external: false,
        is_managed: false,
        data: Vec::new(),
        relocations: Vec::new(),
    }
}

/// Each kernel comes with the variables that only it brought up, which it numbers on from the module's.
pub fn add_kernels(module: &mut Module, kernels: Vec<(Function, Vec<Global>)>) {
    let (first_own, mut externals) = (module.globals.len(), FxHashMap::default());
    for (mut function, globals) in kernels {
        let add = |global: Global| match global.is_external && global.space != Space::Shared {
            true => *externals.entry(global.name.clone()).or_insert_with(|| module.globals.push(global)),
            false => module.globals.push(global),
        };
        let ids: Vec<GlobalId> = globals.into_iter().map(add).collect();
        if let Body::Defined(graph) = &mut function.body {
            renumber(graph, first_own, &ids);
        }
        module.functions.push(function);
    }
}

fn renumber(graph: &mut Graph, first_own: usize, ids: &[GlobalId]) {
    for instruction in graph.blocks.values_mut().flat_map(|block| &mut block.instructions) {
        if let Operation::Pure(Op::Address(Symbol::Global(id))) = &mut instruction.operation
            && let Some(own) = id.index().checked_sub(first_own)
        {
            *id = ids[own];
        }
    }
}
