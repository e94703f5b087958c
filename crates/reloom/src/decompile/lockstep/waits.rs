//! Finds the loops that end only when another thread writes.

use reloom_ir::graph::{Block, Instruction, Value};
use reloom_ir::{AtomicOp, Effect, Space};
use rustc_hash::FxHashSet;

use super::shape::{Shape, effect, search};

pub struct Wait<'a> {
    pub blocks: FxHashSet<Block>,
    /// The loads and atomics that the loop repeats until it sees what it wants.
    pub polls: Vec<&'a Instruction>,
}

pub fn find<'a>(shape: &Shape<'a>) -> Vec<Wait<'a>> {
    let mut found = Vec::new();
    for &header in &shape.dominators.order {
        let is_under = |block: Block| shape.dominators.dominates(header, block);
        let latches = shape.dominators.predecessors[header].iter().copied().filter(|&it| is_under(it));
        let mut blocks = shape.reach_back(latches.clone(), |it| it != header);
        if latches.count() > 0 {
            blocks.insert(header);
            let candidate = Loop { shape, header, blocks };
            let mut polls = candidate.polls();
            polls.sort_by_key(|poll| poll.line);
            found.extend((!polls.is_empty()).then_some(Wait { blocks: candidate.blocks, polls }));
        }
    }
    found
}

struct Loop<'s, 'a> {
    shape: &'s Shape<'a>,
    header: Block,
    blocks: FxHashSet<Block>,
}

impl<'a> Loop<'_, 'a> {
    /// None if some exit comes nearer by the thread's own doing.
    fn polls(&self) -> Vec<&'a Instruction> {
        let shape = self.shape;
        let exits =
            self.blocks.iter().filter(|&&block| shape.graph.successors(block).any(|it| !self.blocks.contains(&it)));
        let mut polls = Vec::new();
        for &exit in exits {
            let sources = self.sources(shape.graph.blocks[exit].terminator.operands());
            let own: Vec<Value> = sources.iter().copied().filter(|&it| self.is_poll(it)).collect();
            let is_retry = sources.iter().any(|&it| self.is_retry(it));
            if is_retry || own.is_empty() && sources.iter().any(|&it| self.is_carried(it)) {
                return Vec::new();
            }
            polls.extend(own.into_iter().filter_map(|it| shape.definition[it]));
        }
        polls
    }

    /// The values in the loop that these depend on, through data or through the branches that choose among data.
    fn sources(&self, values: &[Value]) -> FxHashSet<Value> {
        let shape = self.shape;
        let is_inside = |value: Value| shape.home[value].is_some_and(|it| self.blocks.contains(&it));
        search(values.iter().copied(), is_inside, |value| {
            let operands = shape.definition[value].map_or(&shape.incoming[value][..], |it| &it.operands);
            let is_choice = shape.incoming[value].len() > 1 && shape.home[value] != Some(self.header);
            let chooser = shape.home[value].filter(|_| is_choice).map(|it| shape.dominators.parent(it));
            operands
                .iter()
                .chain(chooser.into_iter().flat_map(|it| shape.graph.blocks[it].terminator.operands()))
                .copied()
        })
    }

    fn is_carried(&self, value: Value) -> bool {
        self.shape.home[value] == Some(self.header) && self.shape.definition[value].is_none()
    }

    fn is_invariant(&self, value: Value) -> bool {
        let is_strong = |it: Value| self.shape.effect(it).is_some_and(|it| it.access().is_none_or(|it| it.is_strong()));
        !self.sources(&[value]).into_iter().any(|it| self.is_carried(it) || is_strong(it))
    }

    fn is_poll(&self, value: Value) -> bool {
        let Some(instruction) = self.shape.definition[value] else { return false };
        let repeats = match effect(instruction) {
            Some(Effect::Load(access)) => access.is_strong() && access.space != Space::Local,
            // A counter that hands out work comes to its end, unless the loop gives back what it took.
            Some(Effect::Atomic(AtomicOp::Add | AtomicOp::Increment | AtomicOp::Decrement, _)) => {
                self.shape.constant(instruction.operands[1]) == Some(0) || self.updates_again(instruction)
            }
            other => matches!(other, Some(Effect::Atomic(..))),
        };
        repeats && self.is_invariant(instruction.operands[0])
    }

    fn updates_again(&self, atomic: &Instruction) -> bool {
        let mut others = self.blocks.iter().flat_map(|&block| &self.shape.graph.blocks[block].instructions);
        others.any(|it| {
            matches!(effect(it), Some(Effect::Atomic(..)))
                && it.operands[0] == atomic.operands[0]
                && it.operands != atomic.operands
        })
    }

    /// A compare-and-swap that expects what it last saw fails only because another succeeded.
    fn is_retry(&self, value: Value) -> bool {
        self.shape.definition[value].is_some_and(|it| {
            matches!(effect(it), Some(Effect::Atomic(AtomicOp::CompareExchange, _))) && !self.is_fixed(it.operands[1])
        })
    }

    fn is_fixed(&self, value: Value) -> bool {
        !self.sources(&[value]).into_iter().any(|it| self.is_carried(it) || self.shape.effect(it).is_some())
    }
}
