//! A kernel's graph, with what each value comes from and where the sides of each branch meet again.

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_ir::graph::{Block, Dominators, Graph, Instruction, Operation, Value};
use reloom_ir::{Effect, Op};
use rustc_hash::FxHashSet;

pub struct Shape<'a> {
    pub graph: &'a Graph,
    pub dominators: Dominators,
    /// The block that defines each value.
    pub home: SecondaryMap<Value, Option<Block>>,
    /// Block parameters have none.
    pub definition: SecondaryMap<Value, Option<&'a Instruction>>,
    /// What the edges give each block parameter.
    pub incoming: SecondaryMap<Value, Vec<Value>>,
    /// Of the reversed graph, in which each block's number is one more, and block 0 is the end of the thread.
    post_dominators: Dominators,
}

impl<'a> Shape<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let dominators = graph.dominators();
        let (mut home, mut definition) = (SecondaryMap::new(), SecondaryMap::new());
        let mut incoming: SecondaryMap<Value, Vec<Value>> = SecondaryMap::new();
        for &block in &dominators.order {
            let data = &graph.blocks[block];
            data.parameters.iter().for_each(|&it| home[it] = Some(block));
            for instruction in &data.instructions {
                instruction
                    .results
                    .iter()
                    .for_each(|&it| (home[it], definition[it]) = (Some(block), Some(instruction)));
            }
            for edge in data.terminator.edges() {
                graph.blocks[edge.target]
                    .parameters
                    .iter()
                    .zip(&edge.arguments)
                    .for_each(|(&to, &from)| incoming[to].push(from));
            }
        }
        let ends: Vec<Block> =
            dominators.order.iter().copied().filter(|&it| graph.successors(it).next().is_none()).collect();
        let post_dominators = Dominators::new(graph.blocks.len() + 1, |block| {
            let before = block.index().checked_sub(1).map_or(&ends, |own| &dominators.predecessors[Block::new(own)]);
            before.iter().map(|it| Block::new(it.index() + 1))
        });
        Self { graph, dominators, home, definition, incoming, post_dominators }
    }

    /// The operation that makes a value, and its operands.
    pub fn op(&self, value: Value) -> Option<(Op, &'a [Value])> {
        match self.definition[value]? {
            Instruction { operation: Operation::Pure(op), operands, .. } => Some((*op, operands)),
            _ => None,
        }
    }

    pub fn effect(&self, value: Value) -> Option<&'a Effect> {
        self.definition[value].and_then(effect)
    }

    /// The value that this is a copy of.
    pub fn original(&self, mut value: Value) -> Value {
        loop {
            match (self.op(value), &self.incoming[value][..]) {
                (Some((Op::Bitcast, &[source])), _) | (_, &[source]) => value = source,
                _ => return value,
            }
        }
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.op(self.original(value))? {
            (Op::Constant(bits), _) => Some(bits),
            _ => None,
        }
    }

    /// The blocks that lanes may run apart after this one's branch, in reverse postorder.
    pub fn region(&self, branch: Block) -> Vec<Block> {
        let join = self.join(branch);
        let mut region: Vec<Block> =
            self.reach(self.graph.successors(branch), |it| Some(it) != join).into_iter().collect();
        region.sort_unstable_by_key(|&it| self.dominators.rank(it));
        region
    }

    /// The immediate post-dominator, unless that is the end of the thread.
    pub fn join(&self, branch: Block) -> Option<Block> {
        self.post_dominators.parent(Block::new(branch.index() + 1)).index().checked_sub(1).map(Block::new)
    }

    /// The blocks on paths from `starts` that stay within those that pass the test.
    pub fn reach(&self, starts: impl IntoIterator<Item = Block>, is_open: impl Fn(Block) -> bool) -> FxHashSet<Block> {
        search(starts, is_open, |block| self.graph.successors(block))
    }

    /// As [`Self::reach`], against the edges.
    pub fn reach_back(
        &self,
        ends: impl IntoIterator<Item = Block>,
        is_open: impl Fn(Block) -> bool,
    ) -> FxHashSet<Block> {
        search(ends, is_open, |block| self.dominators.predecessors[block].iter().copied())
    }
}

pub fn effect(instruction: &Instruction) -> Option<&Effect> {
    match &instruction.operation {
        Operation::Effect(effect) => Some(effect),
        Operation::Pure(_) => None,
    }
}

/// All that pass the test and can be reached through such.
pub fn search<T: Copy + Eq + std::hash::Hash, I: Iterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    is_open: impl Fn(T) -> bool,
    next: impl Fn(T) -> I,
) -> FxHashSet<T> {
    let (mut pending, mut found) = (Vec::from_iter(starts), FxHashSet::default());
    while let Some(at) = pending.pop() {
        if is_open(at) && found.insert(at) {
            pending.extend(next(at));
        }
    }
    found
}
