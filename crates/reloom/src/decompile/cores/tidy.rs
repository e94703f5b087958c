//! Prepares a graph for new instructions, and removes what they have replaced.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, BlockData, Graph, Instruction, Operation, Terminator, Value};
use reloom_ir::{Effect, MatrixOp, ShuffleKind};

/// Gives each edge that has arguments a block of its own, unless it has one.
pub fn split_edges(graph: &mut Graph) {
    for block in graph.blocks.keys().collect::<Vec<_>>() {
        let (count, line) = (graph.blocks[block].terminator.edges().len(), graph.blocks[block].line);
        for index in (0..count).filter(|_| count > 1) {
            let between = graph.blocks.next_key();
            let edge = &mut graph.blocks[block].terminator.edges_mut()[index];
            if !edge.arguments.is_empty() {
                let terminator = Terminator::Jump(std::mem::replace(edge, between.into()));
                graph.blocks.push(BlockData { terminator, line, ..BlockData::default() });
            }
        }
    }
}

fn only_computes(instruction: &Instruction) -> bool {
    matches!(
        instruction.operation,
        Operation::Pure(_) | Operation::Effect(Effect::Matrix(MatrixOp::Load(_)) | Effect::Shuffle(ShuffleKind::Index))
    )
}

/// `may_go` says which shuffles and loads of matrices may be removed.
pub fn remove_unused(graph: &mut Graph, may_go: impl Fn(Value) -> bool) {
    let is_removable =
        |it: &Instruction| only_computes(it) && (matches!(it.operation, Operation::Pure(_)) || may_go(it.results[0]));
    let (mut inputs, mut pending) = (SecondaryMap::<Value, Vec<Value>>::new(), Vec::new());
    for block in graph.blocks.values() {
        for instruction in &block.instructions {
            match is_removable(instruction) {
                true => instruction.results.iter().for_each(|&it| inputs[it] = instruction.operands.to_vec()),
                false => pending.extend(&instruction.operands),
            }
        }
        pending.extend(block.terminator.operands());
        for edge in block.terminator.edges() {
            let pairs = graph.blocks[edge.target].parameters.iter().zip(&edge.arguments);
            pairs.for_each(|(&parameter, &argument)| inputs[parameter].push(argument));
        }
    }
    let mut used = SecondaryMap::<Value, bool>::new();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut used[value], true) {
            pending.extend(&inputs[value]);
        }
    }
    let mut kept = SecondaryMap::<Block, Vec<bool>>::new();
    graph.blocks.iter().for_each(|(block, data)| kept[block] = data.parameters.iter().map(|&it| used[it]).collect());
    for block in graph.blocks.values_mut() {
        block.parameters.retain(|&value| used[value]);
        block.instructions.retain(|it| !is_removable(it) || it.results.iter().any(|&result| used[result]));
        for edge in block.terminator.edges_mut() {
            let mut keep = kept[edge.target].iter();
            edge.arguments.retain(|_| keep.next() == Some(&true));
        }
    }
}
