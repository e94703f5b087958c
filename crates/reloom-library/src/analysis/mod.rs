//! What the search needs to know about a graph: definitions, dominators, loops and pointers.

mod loops;
mod pointers;
mod signs;

use std::ops::Range;

use cranelift_entity::SecondaryMap;
pub use loops::Loops;
pub use pointers::{Pointers, Root};
use reloom_ir::graph::{Block, Dominators, Edge, Graph, Instruction, Operation, Terminator, Value};
use reloom_ir::{Effect, Op, Symbol, Type};
use rustc_hash::FxHashSet;
pub use signs::{Floor, least_normal};

/// Where a value is defined. The order agrees with dominance.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    rank: u32,
    pub block: Block,
    pub slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Slot {
    Parameter(usize),
    Instruction(usize),
}

/// A condition, and what it must have been for control to get somewhere.
pub struct Guard {
    pub condition: Value,
    pub holds: bool,
}

pub struct Analysis<'g> {
    pub graph: &'g Graph,
    pub dominators: Dominators,
    pub loops: Loops,
    pub pointers: Pointers,
    places: SecondaryMap<Value, Place>,
    /// The values that are computed from constants and addresses alone.
    fixed: SecondaryMap<Value, bool>,
}

impl<'g> Analysis<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let dominators = graph.dominators();
        let mut places = SecondaryMap::with_default(Place { rank: 0, block: Graph::ENTRY, slot: Slot::Parameter(0) });
        let mut fixed = SecondaryMap::new();
        for (rank, &block) in (0..).zip(&dominators.order) {
            for (at, &value) in graph.blocks[block].parameters.iter().enumerate() {
                places[value] = Place { rank, block, slot: Slot::Parameter(at) };
            }
            for (at, instruction) in graph.blocks[block].instructions.iter().enumerate() {
                let is_fixed = match instruction.operation {
                    Operation::Pure(Op::Parameter(_) | Op::Builtin(_)) | Operation::Effect(_) => false,
                    Operation::Pure(_) => instruction.operands.iter().all(|&it| fixed[it]),
                };
                for &value in &instruction.results {
                    (places[value], fixed[value]) = (Place { rank, block, slot: Slot::Instruction(at) }, is_fixed);
                }
            }
        }
        let (loops, pointers) = (Loops::new(graph, &dominators), Pointers::new(graph, &dominators));
        Self { graph, dominators, loops, pointers, places, fixed }
    }

    pub fn place(&self, value: Value) -> Place {
        self.places[value]
    }

    pub fn is_fixed(&self, value: Value) -> bool {
        self.fixed[value]
    }

    pub fn instruction(&self, value: Value) -> Option<&'g Instruction> {
        let Place { block, slot: Slot::Instruction(at), .. } = self.places[value] else { return None };
        Some(&self.graph.blocks[block].instructions[at])
    }

    /// The operation that gives `value`, and its operands.
    pub fn pure(&self, value: Value) -> Option<(Op, &'g [Value])> {
        let instruction = self.instruction(value)?;
        if let Operation::Pure(op) = instruction.operation { Some((op, &instruction.operands)) } else { None }
    }

    /// The same bits, before any bitcast or negation.
    pub fn unsigned(&self, mut value: Value) -> Value {
        while let Some((Op::Bitcast | Op::FNeg, &[operand])) = self.pure(value) {
            value = operand;
        }
        value
    }

    /// Whether they are the same operations on the same values.
    pub fn is_same(&self, a: Value, b: Value) -> bool {
        /// Only a few operations are ever rematerialised.
        const DEEPEST: u32 = 4;
        self.is_same_within(a, b, DEEPEST)
    }

    fn is_same_within(&self, a: Value, b: Value, depth: u32) -> bool {
        let (Some((op, these)), Some((other, those))) = (self.pure(a), self.pure(b)) else {
            return a == b || self.field(a).is_some_and(|it| self.field(b) == Some(it));
        };
        let is_alike = depth > 0 && op == other && op != Op::Undefined && self.graph.values[a] == self.graph.values[b];
        a == b || (is_alike && these.iter().zip(those).all(|(&a, &b)| self.is_same_within(a, b, depth - 1)))
    }

    /// The bytes of a kernel's by-value parameter that a value is loaded from.
    fn field(&self, value: Value) -> Option<(u32, Range<u64>)> {
        let load = self.instruction(value)?;
        let Operation::Effect(Effect::Load(access)) = load.operation else { return None };
        let (base, offset) = match self.pure(load.operands[0])? {
            (Op::Add, &[base, offset]) if let Some((Op::Constant(bits), _)) = self.pure(offset) => (base, bits),
            _ => (load.operands[0], 0),
        };
        let (Op::Address(Symbol::Parameter(index)), _) = self.pure(base)? else { return None };
        let (lane, bytes) = (load.results.iter().position(|&it| it == value)? as u64, u64::from(access.ty.bytes()));
        let start = offset.wrapping_add(lane * bytes);
        Some((index, start..start.wrapping_add(bytes)))
    }

    pub fn precedes(&self, earlier: Value, later: Value) -> bool {
        let (above, below) = (self.places[earlier], self.places[later]);
        let is_sibling = above.block == below.block && matches!(below.slot, Slot::Parameter(_));
        above < below && !is_sibling && self.dominators.dominates(above.block, below.block)
    }

    /// What a condition is in `block`, if a branch on it is the only way there.
    pub fn outcome(&self, condition: Value, block: Block) -> Option<bool> {
        if self.graph.values[condition] != Type::Bool {
            return None;
        }
        self.guards(block).find_map(|guard| match self.pure(guard.condition) {
            _ if guard.condition == condition => Some(guard.holds),
            Some((Op::Not, &[opposite])) if opposite == condition => Some(!guard.holds),
            _ => None,
        })
    }

    /// The nearest branches that are the only way to `block`.
    pub fn guards(&self, block: Block) -> impl Iterator<Item = Guard> {
        /// A few bodies in a row are no further than this below the branch that they are under.
        const HIGHEST: usize = 32;
        let above = std::iter::successors(Some(block), |&it| Some(self.dominators.parent(it)));
        above.take(HIGHEST).filter_map(|block| {
            let &[only] = &self.dominators.predecessors[block][..] else { return None };
            let Terminator::Branch(condition, [then, _]) = &self.graph.blocks[only].terminator else { return None };
            Some(Guard { condition: *condition, holds: then.target == block })
        })
    }

    /// Each edge into the block, perhaps more than once.
    pub fn edges_into(&self, block: Block) -> impl Iterator<Item = &'g Edge> {
        let graph = self.graph;
        let edges = self.dominators.predecessors[block].iter().flat_map(|&it| graph.blocks[it].terminator.edges());
        edges.filter(move |edge| edge.target == block)
    }

    /// The blocks on the paths to `join` from its immediate dominator, which is among them.
    pub fn region(&self, join: Block) -> Option<Vec<Block>> {
        /// No function has this many blocks, even with a second one inside it.
        const LARGEST_REGION: usize = 128;
        let (top, mut seen) = (self.dominators.parent(join), FxHashSet::default());
        let (mut pending, mut found) = (self.dominators.predecessors[join].clone(), Vec::new());
        while let Some(block) = pending.pop() {
            if found.len() + pending.len() > LARGEST_REGION {
                return None;
            }
            if seen.insert(block) {
                found.push(block);
                pending.extend(self.dominators.predecessors[block].iter().filter(|_| block != top));
            }
        }
        Some(found)
    }

    /// What `value` is computed from. For a block's parameter that includes the conditions which choose among its edges.
    pub fn sources(&self, value: Value) -> Option<Vec<Value>> {
        let Place { block, slot: Slot::Parameter(at), .. } = self.places[value] else {
            return Some(self.instruction(value)?.operands.to_vec());
        };
        let conditions = self.region(block)?.into_iter().flat_map(|it| self.graph.blocks[it].terminator.operands());
        Some(self.edges_into(block).map(|edge| edge.arguments[at]).chain(conditions.copied()).collect())
    }
}
