//! Aggressive dead-code elimination, after Cytron and others: takes out what a replaced body leaves behind, with its
//! branches, its loops, its calls and its stores to local memory.

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_ir::graph::{Block, Dominators, Graph, Instruction, Operation, Terminator, Value};
use reloom_ir::{Effect, FunctionId, LocalId, Op, Symbol};
use rustc_hash::FxHashSet;

use crate::analysis::{Analysis, Place, Root, Slot};
use crate::context::Context;

/// When an instruction must run, besides when a result is used.
enum Need {
    Never,
    /// If anything else has that local's address.
    With(LocalId),
    Always,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Value(Value),
    Instruction(Block, usize),
    /// It matters whether control gets there.
    Block(Block),
    Terminator(Block),
}

/// Only the loops with the headers in `finite` may go. Calls to functions from `first_helper` on have no effects.
///
/// Blocks keep their ids, and some may no longer be reached.
pub fn remove_dead_code(
    mut graph: Graph,
    context: &Context,
    finite: &FxHashSet<Block>,
    first_helper: FunctionId,
) -> Graph {
    let exits = PostDominators::new(&graph);
    let live = mark(&Analysis::new(&graph), &exits, context, finite, first_helper);
    let is_live = |value: Value| live.contains(&Item::Value(value));
    for block in graph.blocks.keys() {
        let mut terminator = graph.blocks[block].terminator.clone();
        if let Some(next) = exits.parent(block).filter(|_| !live.contains(&Item::Terminator(block))) {
            terminator = Terminator::Jump(next.into());
        }
        for edge in terminator.edges_mut() {
            let mut parameters = graph.blocks[edge.target].parameters.iter();
            edge.arguments.retain(|_| parameters.next().is_some_and(|&it| is_live(it)));
        }
        graph.blocks[block].terminator = terminator;
    }
    for (block, data) in &mut graph.blocks {
        data.parameters.retain(|&it| is_live(it));
        let mut indices = 0..;
        data.instructions.retain(|_| indices.next().is_some_and(|at| live.contains(&Item::Instruction(block, at))));
    }
    graph
}

fn need(function: &Analysis, context: &Context, instruction: &Instruction, first_helper: FunctionId) -> Need {
    let through = |pointer: Value| match function.pointers.root(pointer) {
        Some(Root::Local(id)) => Need::With(id),
        _ => Need::Always,
    };
    match &instruction.operation {
        Operation::Pure(_) => Need::Never,
        Operation::Effect(Effect::Load(access)) if access.is_plain() => Need::Never,
        Operation::Effect(Effect::Store(access)) if access.is_plain() => through(instruction.operands[0]),
        Operation::Effect(Effect::Call(id)) if *id >= first_helper => Need::Never,
        Operation::Effect(_) => match context.callee(instruction) {
            Some(callee) => callee.pointer.map_or(Need::Never, |it| through(instruction.operands[it as usize])),
            None => Need::Always,
        },
    }
}

fn mark(
    function: &Analysis,
    exits: &PostDominators,
    context: &Context,
    finite: &FxHashSet<Block>,
    first_helper: FunctionId,
) -> FxHashSet<Item> {
    let (graph, dominators) = (function.graph, &function.dominators);
    let (mut pending, mut writers) = (Vec::new(), SecondaryMap::<LocalId, Vec<Item>>::new());
    for (block, data) in &graph.blocks {
        for (at, instruction) in data.instructions.iter().enumerate() {
            match need(function, context, instruction, first_helper) {
                Need::Never => {}
                Need::With(local) => writers[local].push(Item::Instruction(block, at)),
                Need::Always => pending.push(Item::Instruction(block, at)),
            }
        }
        let may_not_end = |next: Block| {
            !exits.reaches_exit(next) || (dominators.rank(next) <= dominators.rank(block) && !finite.contains(&next))
        };
        if exits.parent(block).is_none() || graph.successors(block).any(may_not_end) {
            pending.push(Item::Terminator(block));
        }
    }
    let (controllers, mut live) = (exits.controllers(graph), FxHashSet::default());
    while let Some(item) = pending.pop() {
        if !live.insert(item) {
            continue;
        }
        match item {
            Item::Value(value) => match function.place(value) {
                Place { block, slot: Slot::Instruction(at), .. } => pending.push(Item::Instruction(block, at)),
                Place { block, slot: Slot::Parameter(at), .. } => {
                    pending.extend(function.edges_into(block).map(|edge| Item::Value(edge.arguments[at])));
                    pending.extend(dominators.predecessors[block].iter().copied().map(Item::Terminator));
                }
            },
            Item::Instruction(block, at) => {
                let instruction = &graph.blocks[block].instructions[at];
                pending.extend(instruction.operands.iter().copied().map(Item::Value).chain([Item::Block(block)]));
                if let Operation::Pure(Op::Address(Symbol::Local(id))) = instruction.operation {
                    pending.append(&mut writers[id]);
                }
            }
            Item::Block(block) => pending.extend(controllers[block].iter().copied().map(Item::Terminator)),
            Item::Terminator(block) => {
                let operands = graph.blocks[block].terminator.operands().iter().copied();
                pending.extend(operands.map(Item::Value).chain([Item::Block(block)]));
            }
        }
    }
    live
}

/// The dominators of the reversed graph, whose first node stands for every return.
struct PostDominators {
    reversed: Dominators,
}

impl PostDominators {
    fn node(block: Block) -> Block {
        Block::new(block.index() + 1)
    }

    fn new(graph: &Graph) -> Self {
        let mut sources: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for (block, data) in &graph.blocks {
            graph.successors(block).for_each(|next| sources[Self::node(next)].push(Self::node(block)));
            if data.terminator.edges().is_empty() {
                sources[Graph::ENTRY].push(Self::node(block));
            }
        }
        Self { reversed: Dominators::new(graph.blocks.len() + 1, |node| sources[node].iter().copied()) }
    }

    fn reaches_exit(&self, block: Block) -> bool {
        self.reversed.is_reachable(Self::node(block))
    }

    /// The first block that every path from this one to a return goes through.
    fn parent(&self, block: Block) -> Option<Block> {
        self.reversed.parent(Self::node(block)).index().checked_sub(1).map(Block::new)
    }

    /// For each block, those whose branches decide whether it runs.
    fn controllers(&self, graph: &Graph) -> SecondaryMap<Block, Vec<Block>> {
        let mut controllers: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for block in graph.blocks.keys() {
            for next in graph.successors(block) {
                let path = std::iter::successors(Some(next), |&it| self.parent(it));
                path.take_while(|&it| Some(it) != self.parent(block)).for_each(|it| controllers[it].push(block));
            }
        }
        controllers
    }
}
