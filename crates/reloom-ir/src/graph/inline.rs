//! Copies called functions into their caller.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::{Block, BlockData, Edge, Graph, Instruction, Operation, Terminator, Value};
use crate::{Effect, FunctionId, LocalId, Op, Symbol};

/// The graph of `function` with each direct call replaced by the code that `body` gives for its callee, except for
/// calls that recurse. `None` if it would have more than `limit` values.
pub fn inlined<'g>(
    function: FunctionId,
    graph: &Graph,
    body: impl Fn(FunctionId) -> Option<&'g Graph>,
    limit: usize,
) -> Option<Graph> {
    let mut graph = graph.clone();
    // Each function whose code was copied, with the index of the copy that called it.
    let mut copies = vec![(function, None)];
    let mut owners: SecondaryMap<Block, usize> = SecondaryMap::new();
    let mut next = 0;
    while next < graph.blocks.len() {
        let block = Block::new(next);
        next += 1;
        let callers = || std::iter::successors(Some(owners[block]), |&copy| copies[copy].1).map(|copy| copies[copy].0);
        let call = graph.blocks[block].instructions.iter().enumerate().find_map(|(at, it)| match it.operation {
            Operation::Effect(Effect::Call(id)) if callers().all(|caller| caller != id) => Some((at, id, body(id)?)),
            _ => None,
        });
        let Some((at, id, callee)) = call else { continue };
        if graph.values.len() + callee.values.len() + graph.blocks.len() > limit {
            return None;
        }
        let after = splice(&mut graph, block, at, callee);
        copies.push((id, Some(owners[block])));
        owners[after] = owners[block];
        (after.index() + 1..graph.blocks.len()).for_each(|new| owners[Block::new(new)] = copies.len() - 1);
    }
    Some(graph)
}

/// Gives the new block that holds what followed the call. The callee's blocks come after it.
fn splice(graph: &mut Graph, block: Block, at: usize, callee: &Graph) -> Block {
    let (first_value, first_local, entry) = (graph.values.len(), graph.locals.len(), graph.blocks.len() + 1);
    let data = &mut graph.blocks[block];
    let instructions = data.instructions.split_off(at + 1);
    let Instruction { operands, results, line, .. } = data.instructions.remove(at);
    let terminator = std::mem::replace(&mut data.terminator, Terminator::Jump(Block::new(entry).into()));
    let line = std::mem::replace(&mut data.line, line);
    let after =
        graph.blocks.push(BlockData { parameters: results.to_vec(), instructions, terminator, line, no_unroll: false });
    callee.values.values().for_each(|&ty| _ = graph.values.push(ty));
    callee.locals.values().for_each(|&local| _ = graph.locals.push(local));
    let mut arguments: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    for instruction in callee.instructions() {
        if let Operation::Pure(Op::Parameter(index)) = instruction.operation {
            arguments[instruction.results[0]] = Some(operands[index as usize]);
        }
    }
    let rename = |value: &mut Value| *value = arguments[*value].unwrap_or(Value::new(first_value + value.index()));
    for mut data in callee.blocks.values().cloned() {
        data.instructions.retain(|it| !matches!(it.operation, Operation::Pure(Op::Parameter(_))));
        for instruction in &mut data.instructions {
            instruction.operands.iter_mut().chain(&mut instruction.results).for_each(rename);
            if let Operation::Pure(Op::Address(Symbol::Local(id))) = &mut instruction.operation {
                *id = LocalId::new(first_local + id.index());
            }
        }
        data.parameters.iter_mut().chain(data.terminator.uses_mut()).for_each(rename);
        data.terminator.edges_mut().iter_mut().for_each(|edge| edge.target = Block::new(entry + edge.target.index()));
        if let Terminator::Return(values) = data.terminator {
            data.terminator = Terminator::Jump(Edge { target: after, arguments: values });
        }
        graph.blocks.push(data);
    }
    after
}
