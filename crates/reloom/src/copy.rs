//! Copies functions and variables out of their module.

use std::collections::HashMap;

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Function, Module, Operation};
use reloom_ir::{Body, Effect, FunctionId, Global, GlobalId, Op, Symbol};

use crate::variables::is_state;

/// A copy whose symbols and input lines are changed so.
pub(crate) fn function(
    original: &Function,
    mut new_symbol: impl FnMut(Symbol) -> Symbol,
    new_line: impl Fn(u32) -> u32,
) -> Function {
    let mut copy = original.clone();
    let shift = |line: &mut u32| *line = if *line == 0 { 0 } else { new_line(*line) };
    shift(&mut copy.interface.line);
    copy.warnings.iter_mut().for_each(|warning| shift(&mut warning.position.line));
    let blocks = match &mut copy.body {
        Body::Defined(graph) => graph.blocks.values_mut(),
        Body::Refused(why) => {
            shift(&mut why.position.line);
            return copy;
        }
        Body::External => return copy,
    };
    for block in blocks {
        shift(&mut block.line);
        for instruction in &mut block.instructions {
            shift(&mut instruction.line);
            match &mut instruction.operation {
                Operation::Pure(Op::Address(symbol @ (Symbol::Global(_) | Symbol::Function(_)))) => {
                    *symbol = new_symbol(*symbol)
                }
                Operation::Effect(Effect::Call(callee)) => {
                    if let Symbol::Function(id) = new_symbol(Symbol::Function(*callee)) {
                        *callee = id;
                    }
                }
                _ => {}
            }
        }
    }
    copy
}

pub(crate) fn global(original: &Global, mut new_symbol: impl FnMut(Symbol) -> Symbol) -> Global {
    let mut copy = original.clone();
    copy.relocations.iter_mut().for_each(|relocation| relocation.target = new_symbol(relocation.target));
    copy
}

/// Text that is equal for two functions or variables if either can stand in for the other, whatever their modules.
///
/// What leads to a variable that keeps state has none, since each module has its own copy of that.
pub(crate) fn fingerprint(module: &Module, root: Symbol) -> Option<String> {
    describe(module, root, None)
}

/// Equal for two functions that differ only in symbols, where `plain` gives those of variables and declarations alike.
pub(crate) fn anonymous_fingerprint(module: &Module, root: Symbol, plain: &dyn Fn(&str) -> String) -> Option<String> {
    describe(module, root, Some(plain))
}

fn describe(module: &Module, root: Symbol, plain: Option<&dyn Fn(&str) -> String>) -> Option<String> {
    let symbols = module.reachable(root);
    let places: HashMap<Symbol, usize> = symbols.iter().copied().zip(0..).collect();
    let by_place = |symbol: Symbol| match symbol {
        Symbol::Function(_) => Symbol::Function(FunctionId::new(places[&symbol])),
        Symbol::Global(_) => Symbol::Global(GlobalId::new(places[&symbol])),
        _ => symbol,
    };
    let describe = |&symbol: &Symbol| match symbol {
        Symbol::Function(id) => {
            let Function { mut interface, body, .. } = function(&module.functions[id], by_place, |_| 0);
            if let Some(plain) = plain {
                interface.name = if matches!(body, Body::External) { plain(&interface.name) } else { String::new() };
            }
            Some(format!("{interface:?}{body:?}"))
        }
        Symbol::Global(id) if is_state(module, id) && plain.is_none() => None,
        Symbol::Global(id) => {
            let mut copy = global(&module.globals[id], by_place);
            match plain {
                Some(plain) if copy.is_external || is_state(module, id) => copy.name = plain(&copy.name),
                // Compilers number their literals from the start of the module.
                _ if !copy.is_external => copy.name.clear(),
                _ => {}
            }
            Some(format!("{copy:?}"))
        }
        _ => Some(String::new()),
    };
    symbols.iter().map(describe).collect()
}
