//! Gathers kernels that were read side by side into one module.

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Function, Module, Operation};
use reloom_ir::{Body, Effect, FunctionId, Global, GlobalId, Op, Space, Symbol};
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

/// Each kernel comes with the functions and the variables that only it brought up. It numbers them, and first itself, on
/// from the module's.
pub fn add_kernels(module: &mut Module, kernels: Vec<(Vec<Function>, Vec<Global>)>) {
    let (first_global, first_function) = (module.globals.len(), module.functions.len());
    let mut externals = FxHashMap::default();
    for (functions, globals) in kernels {
        let add = |global: Global| match global.is_external && global.space != Space::Shared {
            true => *externals.entry(global.name.clone()).or_insert_with(|| module.globals.push(global)),
            false => module.globals.push(global),
        };
        let ids: Vec<GlobalId> = globals.into_iter().map(add).collect();
        let shift = module.functions.len() - first_function;
        for mut function in functions {
            if let Body::Defined(graph) = &mut function.body {
                for instruction in graph.blocks.values_mut().flat_map(|block| &mut block.instructions) {
                    match &mut instruction.operation {
                        Operation::Pure(Op::Address(Symbol::Global(id))) if id.index() >= first_global => {
                            *id = ids[id.index() - first_global]
                        }
                        Operation::Effect(Effect::Call(id)) if id.index() >= first_function => {
                            *id = FunctionId::new(id.index() + shift)
                        }
                        _ => {}
                    }
                }
            }
            module.functions.push(function);
        }
    }
}
