//! SSA over basic blocks, as one thread sees it.

mod builder;
mod dominators;
mod inline;
mod reach;
mod text;
mod verify;

pub use builder::{Builder, Register};
use cranelift_entity::PrimaryMap;
pub use dominators::Dominators;
pub use inline::inlined;
use smallvec::SmallVec;
pub use text::parse;
pub(crate) use text::{parse_interface, read, spell};
pub use verify::verify;

use crate::{Effect, Local, LocalId, Op, Type, id};

id!(Value, "v");
id!(Block, "block");

pub type Module = crate::Module<Graph>;
pub type Function = crate::Function<Graph>;
pub type Values = SmallVec<[Value; 4]>;

/// A function's code. Every block is reachable from [`Graph::ENTRY`], which has no parameters and no predecessors.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The type of each value. Some may be defined nowhere, and then are used nowhere.
    pub values: PrimaryMap<Value, Type>,
    pub locals: PrimaryMap<LocalId, Local>,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Values that each incoming edge supplies.
    pub parameters: Vec<Value>,
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    /// The input line of the terminator.
    pub line: u32,
    /// The input asks that the loop which starts here is not unrolled.
    pub no_unroll: bool,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub operation: Operation,
    pub operands: Values,
    pub results: Values,
    /// The input line, or 0.
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Pure(Op),
    Effect(Effect),
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub target: Block,
    pub arguments: Vec<Value>,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, arguments: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the condition holds, and the second if not.
    Branch(Value, [Edge; 2]),
    /// Takes the edge that the unsigned `I32` numbers, or the last one if it is past the end.
    Table(Value, Vec<Edge>),
    /// In a kernel, ends the thread.
    Return(Vec<Value>),
}

impl Default for Terminator {
    fn default() -> Self {
        Terminator::Return(Vec::new())
    }
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
            Terminator::Table(_, edges) => edges,
            Terminator::Return(_) => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        self.parts_mut().1
    }

    /// The values it reads besides its edges' arguments.
    pub fn operands(&self) -> &[Value] {
        match self {
            Terminator::Jump(_) => &[],
            Terminator::Branch(value, _) | Terminator::Table(value, _) => std::slice::from_ref(value),
            Terminator::Return(values) => values,
        }
    }

    /// Every value it reads.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.arguments)).copied()
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let (operands, edges) = self.parts_mut();
        operands.iter_mut().chain(edges.iter_mut().flat_map(|edge| &mut edge.arguments))
    }

    fn parts_mut(&mut self) -> (&mut [Value], &mut [Edge]) {
        match self {
            Terminator::Jump(edge) => (&mut [], std::slice::from_mut(edge)),
            Terminator::Branch(value, edges) => (std::slice::from_mut(value), edges),
            Terminator::Table(value, edges) => (std::slice::from_mut(value), edges),
            Terminator::Return(values) => (values, &mut []),
        }
    }
}

impl Graph {
    pub const ENTRY: Block = Block(0);

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.blocks[block].terminator.edges().iter().map(|edge| edge.target)
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.values().flat_map(|block| &block.instructions)
    }

    pub fn dominators(&self) -> Dominators {
        Dominators::new(self.blocks.len(), |block| self.successors(block))
    }
}
