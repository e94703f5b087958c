//! Decides branches whose condition an earlier branch has already tested.
//!
//! ptxas keeps one predicate for a row of `if`s and threads only some of the jumps between them.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::Block;

use crate::{Exit, Flow, Id};

/// How many of the branches above a block are consulted.
const MAX_FACTS: usize = 32;

#[derive(Default)]
pub struct Facts {
    /// What holds in each block because of the one edge into it.
    on_entry: SecondaryMap<Block, Option<Id>>,
    /// The nearest block above each that has such a fact.
    previous: SecondaryMap<Block, Option<Block>>,
}

impl Facts {
    pub fn above(&self, block: Block) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(block), |&it| self.previous[it]).take(MAX_FACTS).filter_map(|it| self.on_entry[it])
    }
}

pub fn facts(flow: &mut Flow) -> Facts {
    let (dominators, mut facts) = (flow.dominators(), Facts::default());
    for &block in &dominators.order[1..] {
        let parent = dominators.parent(block);
        let is_only_edge = dominators.predecessors[block].len() == 1;
        let condition = flow.blocks[parent].exit.condition(&flow.dag).filter(|_| is_only_edge);
        let is_taken = flow.blocks[parent].exit.targets.first() == Some(&block);
        facts.on_entry[block] = condition.map(|condition| if is_taken { condition } else { flow.dag.not(condition) });
        facts.previous[block] = if facts.on_entry[parent].is_some() { Some(parent) } else { facts.previous[parent] };
    }
    facts
}

pub fn decide_repeated(flow: &mut Flow) {
    let facts = facts(flow);
    for (block, data) in flow.blocks.iter_mut() {
        let Some(condition) = data.exit.condition(&flow.dag) else { continue };
        if let Some(holds) = facts.above(block).find_map(|fact| flow.dag.decides(fact, condition)) {
            data.exit = Exit::jump(data.exit.targets[usize::from(!holds)]);
        }
    }
    flow.simplify();
}
