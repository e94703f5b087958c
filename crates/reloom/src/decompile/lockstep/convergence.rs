//! Says where the lanes of a warp or of a wave are sure to be together.

use cranelift_entity::SecondaryMap;
use reloom_ir::Interface;
use reloom_ir::graph::{Block, Operation};

use super::divergence::{Blocks, partings};
use super::shape::Shape;

pub struct Convergence<'a> {
    shape: &'a Shape<'a>,
    /// For each block, the branches at which lanes may have parted without having met again.
    partings: SecondaryMap<Block, Vec<Block>>,
}

impl<'a> Convergence<'a> {
    pub fn of(shape: &'a Shape<'a>, interface: &Interface, lanes: u32) -> Self {
        let mut above: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for branch in partings(shape, interface, lanes, Blocks::Any).branches {
            shape.region(branch).into_iter().for_each(|block| above[block].push(branch));
        }
        Self { shape, partings: above }
    }

    /// Whether the lanes that run all of `others` together also run this block together.
    pub fn is_as_at(&self, block: Block, others: &[Block]) -> bool {
        let dominators = &self.shape.dominators;
        let holds_all = |side: Block| {
            dominators.predecessors[side].len() == 1
                && others.iter().chain([&block]).all(|&it| dominators.dominates(side, it))
        };
        self.partings[block].iter().all(|&branch| self.shape.graph.successors(branch).any(holds_all))
    }

    /// Whether a lane that does not run this block with the rest has nothing more to do.
    pub fn leaves_none_waiting(&self, block: Block) -> bool {
        let graph = self.shape.graph;
        let is_idle =
            |it: &Block| graph.blocks[*it].instructions.iter().all(|it| matches!(it.operation, Operation::Pure(_)));
        let goes_on = |&side: &Block| !self.shape.reach([side], |_| true).iter().all(is_idle);
        self.partings[block].iter().all(|&branch| graph.successors(branch).filter(goes_on).count() <= 1)
    }
}
