//! Undoes jump threading, which merges the block where a body's branches join with the one where the user's do. Then no
//! value holds the body's result.
//!
//! The edges into a block are grouped by the dominator tree, and each group gets a block of its own to join in.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Block, BlockData, Dominators, Edge, Graph, Terminator};

/// `pow` joins about a dozen edges. The work grows with the cube of this.
const MOST_EDGES: usize = 48;

#[derive(Clone, Copy)]
struct Incoming {
    from: Block,
    /// Which of that block's edges it is.
    index: usize,
}

/// The new blocks come last.
pub fn split_joins(graph: &Graph) -> Graph {
    let (dominators, mut split) = (graph.dominators(), graph.clone());
    for (join, data) in &graph.blocks {
        let mut sources = dominators.predecessors[join].clone();
        if data.parameters.is_empty() || !(3..=MOST_EDGES).contains(&sources.len()) {
            continue;
        }
        sources.dedup();
        let edges = sources.into_iter().flat_map(|from| {
            let indices = graph.successors(from).enumerate().filter(|&(_, target)| target == join);
            indices.map(move |(index, _)| Incoming { from, index })
        });
        group(&mut split, &dominators, edges.collect());
    }
    split
}

/// Gives the edges that stand for `edges` afterwards.
fn group(graph: &mut Graph, dominators: &Dominators, edges: Vec<Incoming>) -> Vec<Incoming> {
    let top = edges.iter().fold(edges[0].from, |top, it| dominators.common(top, it.from));
    let (mut remaining, below): (Vec<Incoming>, Vec<Incoming>) = edges.into_iter().partition(|it| it.from == top);
    let mut by_child: BTreeMap<Block, Vec<Incoming>> = BTreeMap::new();
    for edge in below {
        let child = dominators.children[top].iter().find(|&&it| dominators.dominates(it, edge.from));
        by_child.entry(*child.expect("`top` dominates it")).or_default().push(edge);
    }
    for edges in by_child.into_values() {
        if let [only] = edges[..] {
            remaining.push(only);
        } else {
            let edges = group(graph, dominators, edges);
            remaining.push(join_apart(graph, &edges));
        }
    }
    remaining
}

fn join_apart(graph: &mut Graph, edges: &[Incoming]) -> Incoming {
    let edge = |graph: &Graph, it: Incoming| graph.blocks[it.from].terminator.edges()[it.index].clone();
    let old: Vec<Edge> = edges.iter().map(|&it| edge(graph, it)).collect();
    let mut onward = old[0].clone();
    let varies = |&at: &usize| old.iter().any(|it| it.arguments[at] != old[0].arguments[at]);
    let varying: Vec<usize> = (0..onward.arguments.len()).filter(varies).collect();
    for &at in &varying {
        onward.arguments[at] = graph.values.push(graph.values[onward.arguments[at]]);
    }
    let parameters = varying.iter().map(|&at| onward.arguments[at]).collect();
    let target =
        graph.blocks.push(BlockData { parameters, terminator: Terminator::Jump(onward), ..BlockData::default() });
    for (it, old) in edges.iter().zip(old) {
        let arguments = varying.iter().map(|&at| old.arguments[at]).collect();
        graph.blocks[it.from].terminator.edges_mut()[it.index] = Edge { target, arguments };
    }
    Incoming { from: target, index: 0 }
}

/// Threads edges past the blocks from `first_new` on that are still empty, and drops the blocks that nothing reaches.
pub fn merge_joins(graph: &mut Graph, first_new: usize) {
    for block in graph.blocks.keys() {
        let mut terminator = graph.blocks[block].terminator.clone();
        for edge in terminator.edges_mut() {
            while let BlockData { parameters, instructions, terminator: Terminator::Jump(onward), .. } =
                &graph.blocks[edge.target]
                && edge.target.index() >= first_new
                && instructions.is_empty()
            {
                let passed =
                    |value| parameters.iter().position(|&it| it == value).map_or(value, |at| edge.arguments[at]);
                *edge =
                    Edge { target: onward.target, arguments: onward.arguments.iter().map(|&it| passed(it)).collect() };
            }
        }
        graph.blocks[block].terminator = terminator;
    }
    let mut reached = graph.dominators().order;
    reached.sort_unstable();
    let mut old = std::mem::take(&mut graph.blocks);
    for &block in &reached {
        let mut data = std::mem::take(&mut old[block]);
        for edge in data.terminator.edges_mut() {
            edge.target = Block::new(reached.partition_point(|&it| it < edge.target));
        }
        graph.blocks.push(data);
    }
}
