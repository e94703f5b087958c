//! Checks that a graph is well formed: types agree, and each value is defined once, before its uses.

use cranelift_entity::SecondaryMap;

use super::{Block, Graph, Instruction, Module, Operation, Terminator, Value};
use crate::{Diagnostic, Effect, Interface, Op, Parameter, Symbol, Type};

/// The first fault in `graph`, as the body of a function of `module` with this interface.
pub fn verify(module: &Module, interface: &Interface, graph: &Graph) -> Result<(), Diagnostic> {
    let fault = |line, what: String| Diagnostic::at_line(line, format!("invalid IR in `{}`: {what}", interface.name));
    let known_targets = |block| graph.successors(block).all(|to| to != Graph::ENTRY && graph.blocks.is_valid(to));
    if graph.blocks.is_empty() || !graph.blocks.keys().all(known_targets) {
        return Err(fault(interface.line, "no entry block, or an edge to the entry or to no block".into()));
    }
    let dominators = graph.dominators();
    let mut defined_in: SecondaryMap<Value, Option<Block>> = SecondaryMap::new();
    for &block in &dominators.order {
        let data = &graph.blocks[block];
        let define = |defined_in: &mut SecondaryMap<Value, Option<Block>>, values: &[Value], line| {
            values.iter().try_for_each(|&value| match defined_in[value].replace(block) {
                None if graph.values.is_valid(value) => Ok(()),
                _ => Err(fault(line, format!("{value} is defined twice or has no type"))),
            })
        };
        let types = |defined_in: &SecondaryMap<Value, Option<Block>>, values: &[Value], line| {
            let type_of = |&value: &Value| match defined_in[value] {
                Some(home) if dominators.dominates(home, block) => Ok(graph.values[value]),
                _ => Err(fault(line, format!("{value} is used where it is not defined"))),
            };
            values.iter().map(type_of).collect::<Result<Vec<Type>, _>>()
        };
        define(&mut defined_in, &data.parameters, data.line)?;
        for instruction in &data.instructions {
            let line = instruction.line;
            let operands = types(&defined_in, &instruction.operands, line)?;
            define(&mut defined_in, &instruction.results, line)?;
            let results = types(&defined_in, &instruction.results, line)?;
            if !is_well_typed(module, interface, graph, instruction, &results, &operands) {
                return Err(fault(
                    line,
                    format!("{:?} cannot make {results:?} of {operands:?}", instruction.operation),
                ));
            }
        }
        let operands = types(&defined_in, data.terminator.operands(), data.line)?;
        let mut agrees = match &data.terminator {
            Terminator::Jump(_) => true,
            Terminator::Branch(..) => operands == [Type::Bool],
            Terminator::Table(_, edges) => operands == [Type::I32] && !edges.is_empty(),
            Terminator::Return(_) => operands == interface.results,
        };
        for edge in data.terminator.edges() {
            let expected = graph.blocks[edge.target].parameters.iter().map(|&value| graph.values.get(value).copied());
            agrees &= expected.eq(types(&defined_in, &edge.arguments, data.line)?.into_iter().map(Some));
        }
        if !agrees {
            return Err(fault(data.line, format!("the terminator of {block} has operands of the wrong types")));
        }
    }
    if dominators.order.len() != graph.blocks.len() || !graph.blocks[Graph::ENTRY].parameters.is_empty() {
        return Err(fault(interface.line, "an unreachable block, or an entry block with parameters".into()));
    }
    Ok(())
}

fn is_well_typed(
    module: &Module,
    interface: &Interface,
    graph: &Graph,
    instruction: &Instruction,
    results: &[Type],
    operands: &[Type],
) -> bool {
    let parameter = |index: u32| interface.parameters.get(index as usize);
    match (&instruction.operation, results) {
        (Operation::Pure(op), &[result]) if op.accepts(result, operands) => match *op {
            Op::Parameter(index) => parameter(index).and_then(|it| it.ty()) == Some(result),
            Op::Address(Symbol::Global(id)) => module.globals.get(id).map(|it| it.space.address_type()) == Some(result),
            Op::Address(Symbol::Local(id)) => graph.locals.is_valid(id) && result == Type::I64,
            Op::Address(Symbol::Function(id)) => module.functions.is_valid(id) && result == Type::I64,
            Op::Address(Symbol::Parameter(index)) => {
                matches!(parameter(index), Some(Parameter::Aggregate { .. })) && result == Type::I64
            }
            _ => true,
        },
        (Operation::Pure(_), _) => false,
        (Operation::Effect(Effect::Call(id)), _) => {
            module.functions.get(*id).is_some_and(|callee| callee.interface.accepts(results, operands))
        }
        (Operation::Effect(effect), _) => effect.accepts(results, operands),
    }
}
