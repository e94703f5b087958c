//! Which object each address points into.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Dominators, Graph, Operation, Value};
use reloom_ir::{GlobalId, LocalId, Op, Symbol, Type};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Root {
    Local(LocalId),
    Global(GlobalId),
    /// Whatever the parameter points into, if it is a pointer at all.
    Parameter(u32),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Pointee {
    #[default]
    Unvisited,
    Into(Root),
    Anything,
}

impl Pointee {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unvisited, known) | (known, Self::Unvisited) => known,
            _ if self == other => self,
            _ => Self::Anything,
        }
    }

    fn is_symbol(self) -> bool {
        matches!(self, Self::Into(Root::Local(_) | Root::Global(_)))
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            _ if self.is_symbol() && other.is_symbol() => Self::Anything,
            (symbol, _) | (_, symbol) if symbol.is_symbol() => symbol,
            (Self::Anything, base) | (base, Self::Anything) => base,
            _ => Self::Anything,
        }
    }
}

pub struct Pointers {
    pointees: SecondaryMap<Value, Pointee>,
    /// The objects whose addresses are subtracted. `a + (b - a)` does not point into `a`.
    cancelled: FxHashSet<Pointee>,
}

impl Pointers {
    pub fn new(graph: &Graph, dominators: &Dominators) -> Self {
        let mut pointees: SecondaryMap<Value, Pointee> = SecondaryMap::new();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &dominators.order {
                for instruction in &graph.blocks[block].instructions {
                    let operand = |at: usize| pointees[instruction.operands[at]];
                    let pointee = match instruction.operation {
                        Operation::Pure(_) if graph.values[instruction.results[0]] != Type::I64 => Pointee::Anything,
                        Operation::Pure(Op::Address(Symbol::Local(id))) => Pointee::Into(Root::Local(id)),
                        Operation::Pure(Op::Address(Symbol::Global(id))) => Pointee::Into(Root::Global(id)),
                        Operation::Pure(Op::Parameter(index)) => Pointee::Into(Root::Parameter(index)),
                        Operation::Pure(Op::Add) => operand(0).plus(operand(1)),
                        Operation::Pure(Op::Sub) if operand(1) == Pointee::Anything => operand(0),
                        Operation::Pure(Op::Select) => operand(1).join(operand(2)),
                        _ => Pointee::Anything,
                    };
                    instruction.results.iter().for_each(|&it| pointees[it] = pointee);
                }
                for edge in graph.blocks[block].terminator.edges() {
                    for (&parameter, &argument) in graph.blocks[edge.target].parameters.iter().zip(&edge.arguments) {
                        let joined = pointees[parameter].join(pointees[argument]);
                        changed |=
                            joined != pointees[parameter] && dominators.rank(edge.target) <= dominators.rank(block);
                        pointees[parameter] = joined;
                    }
                }
            }
        }
        let subtrahends = graph.instructions().filter_map(|it| match it.operation {
            Operation::Pure(Op::Sub | Op::Neg | Op::Not) => it.operands.last(),
            _ => None,
        });
        let cancelled: FxHashSet<Pointee> = subtrahends.map(|&it| pointees[it]).filter(|it| it.is_symbol()).collect();
        Self { pointees, cancelled }
    }

    pub fn root(&self, address: Value) -> Option<Root> {
        match self.pointees[address] {
            Pointee::Into(root) if !self.cancelled.contains(&Pointee::Into(root)) => Some(root),
            _ => None,
        }
    }
}
