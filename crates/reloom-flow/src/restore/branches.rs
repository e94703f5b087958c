//! Decides branches whose condition an earlier branch has already tested.
//!
//! ptxas keeps one predicate for a row of `if`s and threads only some of the jumps between them.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::Block;

use crate::{Exit, Flow, Id};

/// How many of the branches above a block are consulted.
const MAX_FACTS: usize = 32;

pub fn decide_repeated(flow: &mut Flow) {
    let dominators = flow.dominators();
    // What holds in a block because of the one edge into it, and the nearest block above that has such a fact.
    let mut facts: SecondaryMap<Block, (Option<Id>, Option<Block>)> = SecondaryMap::new();
    for &block in &dominators.order[1..] {
        let parent = dominators.parent(block);
        let is_only_edge = dominators.predecessors[block].len() == 1;
        let condition = flow.blocks[parent].exit.condition(&flow.dag).filter(|_| is_only_edge);
        let is_taken = flow.blocks[parent].exit.targets.first() == Some(&block);
        let fact = condition.map(|condition| if is_taken { condition } else { flow.dag.not(condition) });
        facts[block] = (fact, if facts[parent].0.is_some() { Some(parent) } else { facts[parent].1 });
    }
    for &block in &dominators.order {
        let exit = &mut flow.blocks[block].exit;
        let Some(condition) = exit.condition(&flow.dag) else { continue };
        let above = std::iter::successors(Some(block), |&block| facts[block].1).take(MAX_FACTS);
        if let Some(holds) = above.filter_map(|block| facts[block].0).find_map(|fact| flow.dag.decides(fact, condition))
        {
            *exit = Exit::jump(exit.targets[usize::from(!holds)]);
        }
    }
    flow.simplify();
}
