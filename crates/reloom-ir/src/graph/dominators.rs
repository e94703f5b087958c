//! Block order, predecessors and dominance for any flow graph that starts at [`Graph::ENTRY`].

use cranelift_entity::{EntityRef, SecondaryMap};

use super::{Block, Graph};

const UNREACHED: u32 = u32::MAX;

pub struct Dominators {
    /// The reachable blocks in reverse postorder.
    pub order: Vec<Block>,
    /// One entry for each edge from a reachable block.
    pub predecessors: SecondaryMap<Block, Vec<Block>>,
    /// The blocks that each one immediately dominates, in reverse postorder.
    pub children: SecondaryMap<Block, Vec<Block>>,
    rank: SecondaryMap<Block, u32>,
    parent: SecondaryMap<Block, Block>,
    /// Each block's subtree, as a range of preorder numbers.
    subtree: SecondaryMap<Block, (u32, u32)>,
}

impl Dominators {
    pub fn new<I: Iterator<Item = Block>>(block_count: usize, successors: impl Fn(Block) -> I) -> Self {
        let mut this = Self {
            order: reverse_postorder(block_count, &successors),
            predecessors: SecondaryMap::new(),
            children: SecondaryMap::new(),
            rank: SecondaryMap::with_default(UNREACHED),
            parent: SecondaryMap::with_default(Graph::ENTRY),
            subtree: SecondaryMap::new(),
        };
        for (rank, &block) in (0..).zip(&this.order) {
            this.rank[block] = rank;
            successors(block).for_each(|next| this.predecessors[next].push(block));
        }
        this.find_parents();
        this.number_subtrees();
        this
    }

    /// The block's place in [`Self::order`].
    pub fn rank(&self, block: Block) -> u32 {
        self.rank[block]
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank[block] != UNREACHED
    }

    /// The immediate dominator; the entry is its own.
    pub fn parent(&self, block: Block) -> Block {
        self.parent[block]
    }

    /// Every reachable block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.subtree[above];
        self.is_reachable(below) && (start..end).contains(&self.subtree[below].0)
    }

    /// The lowest block that dominates both.
    pub fn common(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            if self.rank[a] > self.rank[b] {
                a = self.parent[a];
            } else {
                b = self.parent[b];
            }
        }
        a
    }

    /// The iteration of Cooper, Harvey and Kennedy.
    fn find_parents(&mut self) {
        let (mut first_round, mut changed) = (true, true);
        while changed {
            changed = first_round;
            for &block in &self.order[1..] {
                let known = |from: &Block| !first_round || self.rank[*from] < self.rank[block];
                // From the last to the first, each step up the tree is taken once however many edges join here.
                let sources = self.predecessors[block].iter().rev().copied().filter(known);
                let parent = sources.reduce(|a, b| self.common(a, b)).unwrap_or(Graph::ENTRY);
                changed |= self.parent[block] != parent;
                self.parent[block] = parent;
            }
            first_round = false;
        }
    }

    fn number_subtrees(&mut self) {
        let mut size = SecondaryMap::with_default(1);
        for &block in self.order[1..].iter().rev() {
            size[self.parent[block]] += size[block];
        }
        let mut next_free = SecondaryMap::with_default(1);
        self.subtree[Graph::ENTRY] = (0, size[Graph::ENTRY]);
        for &block in &self.order[1..] {
            let parent = self.parent[block];
            let start = next_free[parent];
            self.subtree[block] = (start, start + size[block]);
            next_free[parent] += size[block];
            next_free[block] = start + 1;
            self.children[parent].push(block);
        }
    }
}

/// Later blocks are explored first, so that the order follows the input's where it can.
fn reverse_postorder<I: Iterator<Item = Block>>(block_count: usize, successors: impl Fn(Block) -> I) -> Vec<Block> {
    let sorted = |block| {
        let mut next: Vec<Block> = successors(block).collect();
        next.sort_unstable();
        next
    };
    let mut seen = vec![false; block_count];
    seen[0] = true;
    let mut stack = vec![(Graph::ENTRY, sorted(Graph::ENTRY))];
    let mut order = Vec::new();
    while let Some((block, pending)) = stack.last_mut() {
        match pending.pop() {
            Some(next) if !std::mem::replace(&mut seen[next.index()], true) => stack.push((next, sorted(next))),
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
