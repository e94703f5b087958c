//! The nest of natural loops, each known by its header.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Dominators, Graph};

pub struct Loops {
    /// Whether every cycle is a natural loop.
    pub is_reducible: bool,
    innermost: SecondaryMap<Block, Option<Block>>,
    parent: SecondaryMap<Block, Option<Block>>,
    height: SecondaryMap<Block, u32>,
}

impl Loops {
    pub fn new(graph: &Graph, dominators: &Dominators) -> Self {
        let (innermost, parent, height) = Default::default();
        let is_natural =
            |from: Block, to: Block| dominators.rank(to) > dominators.rank(from) || dominators.dominates(to, from);
        let is_reducible = dominators.order.iter().all(|&from| graph.successors(from).all(|to| is_natural(from, to)));
        let mut this = Self { is_reducible, innermost, parent, height };
        for &header in dominators.order.iter().rev().filter(|_| is_reducible) {
            let latches = dominators.predecessors[header].iter().filter(|&&it| dominators.dominates(header, it));
            let mut pending: Vec<Block> = latches.copied().collect();
            if !pending.is_empty() {
                this.innermost[header] = Some(header);
            }
            while let Some(mut block) = pending.pop() {
                match this.around(block).last() {
                    Some(outermost) if outermost == header => continue,
                    Some(inner) => {
                        this.parent[inner] = Some(header);
                        this.height[header] = this.height[header].max(this.height[inner] + 1);
                        block = inner;
                    }
                    None => this.innermost[block] = Some(header),
                }
                pending.extend(&dominators.predecessors[block]);
            }
        }
        this
    }

    /// The loops that hold the block, from the innermost.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.innermost[block], |&header| self.parent[header])
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.around(block).any(|it| it == header)
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.innermost[block] == Some(block)
    }

    /// How many levels of loops are inside it.
    pub fn height(&self, header: Block) -> u32 {
        self.height[header]
    }
}
