//! Decides branches whose condition an earlier branch has already tested.
//!
//! ptxas keeps one predicate for a row of `if`s and threads only some of the jumps between them.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::Block;

use crate::{Exit, Flow, Id};

/// How many of the branches above a block are consulted.
const MAX_FACTS: usize = 32;

/// What holds in each block because of the one edge into it, and the nearest block above that has such a fact.
pub struct Facts(SecondaryMap<Block, (Option<Id>, Option<Block>)>);

impl Facts {
    pub fn above(&self, block: Block) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(block), |&block| self.0[block].1).take(MAX_FACTS).filter_map(|block| self.0[block].0)
    }
}

pub fn facts(flow: &mut Flow) -> Facts {
    let (dominators, mut facts) = (flow.dominators(), Facts(SecondaryMap::new()));
    for &block in &dominators.order[1..] {
        let parent = dominators.parent(block);
        let is_only_edge = dominators.predecessors[block].len() == 1;
        let condition = flow.blocks[parent].exit.condition(&flow.dag).filter(|_| is_only_edge);
        let is_taken = flow.blocks[parent].exit.targets.first() == Some(&block);
        let fact = condition.map(|condition| if is_taken { condition } else { flow.dag.not(condition) });
        facts.0[block] = (fact, if facts.0[parent].0.is_some() { Some(parent) } else { facts.0[parent].1 });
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
