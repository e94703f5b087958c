//! What a loop may do, from its instructions alone.

use std::ops::Range;

use reloom_ir::graph::Operation;
use reloom_ir::{Effect, Op, Space};

use super::objects::Objects;
use super::origins::Origins;
use super::shape::{LoopId, Shape};

/// Memory, as far as it can be told apart without its addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub space: Space,
    pub object: Option<u32>,
}

impl Region {
    pub fn may_overlap(self, other: Self) -> bool {
        let in_one_space = self.space == other.space || [self.space, other.space].contains(&Space::Generic);
        in_one_space && (self.object == other.object || self.object.is_none() || other.object.is_none())
    }
}

/// What no access may be moved across an event from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clobber {
    #[default]
    Nothing,
    /// All memory but the thread's own.
    OtherThreads,
    Everything,
}

impl Clobber {
    pub fn of(effect: &Effect) -> Self {
        match effect {
            Effect::Assembly(assembly) if !assembly.reach.includes_memory() => Self::Nothing,
            Effect::Matrix(op) if op.only_computes() => Self::Nothing,
            Effect::ActiveMask | Effect::Sleep => Self::Nothing,
            Effect::Call(_) | Effect::CallIndirect(_) | Effect::Assembly(_) | Effect::Print => Self::Everything,
            _ if effect.access().is_some_and(|it| matches!(it.space, Space::Local | Space::Generic)) => {
                Self::Everything
            }
            _ => Self::OtherThreads,
        }
    }

    pub fn reaches(self, space: Space) -> bool {
        self == Self::Everything || self == Self::OtherThreads && space != Space::Local
    }
}

/// Counts of instructions. Those of a loop that is unrolled are multiples of the plain loop's.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub stored_bytes: u64,
    pub loaded_bytes: u64,
    pub events: u64,
    pub float_operations: u64,
    pub instructions: u64,
}

#[derive(Default)]
pub struct Summary {
    pub stores: Vec<Region>,
    pub clobber: Clobber,
    /// The cells of each array that it seems to write.
    pub cells: Vec<Range<usize>>,
    pub weight: Weight,
    /// A thread may end inside it.
    pub may_stop: bool,
}

impl Summary {
    pub fn new(side: usize, shape: &Shape, origins: &Origins, objects: &Objects, id: LoopId) -> Self {
        let mut this = Self::default();
        for instruction in shape.blocks(id).flat_map(|it| &shape.graph.blocks[it].instructions) {
            this.weight.instructions += 1;
            let effect = match &instruction.operation {
                Operation::Effect(effect) => effect,
                Operation::Pure(op) => {
                    this.weight.float_operations += match op {
                        Op::Fma(_) => 2,
                        _ => matches!(op, Op::FAdd(_) | Op::FSub(_) | Op::FMul(_) | Op::FMin(_) | Op::FMax(_)).into(),
                    };
                    continue;
                }
            };
            match effect {
                Effect::Load(access) | Effect::Store(access) if !access.is_strong() => {
                    let object = origins.of[instruction.operands[0]].symbol().and_then(|it| objects.id(side, it));
                    let cells = object.and_then(|it| objects.all[it as usize].cells);
                    match (effect, cells.map(|it| it.first..it.first + it.count)) {
                        (Effect::Load(_), None) => this.weight.loaded_bytes += u64::from(access.bytes()),
                        (Effect::Load(_), Some(_)) => {}
                        (_, Some(cells)) => add(&mut this.cells, cells),
                        (_, None) => {
                            this.weight.stored_bytes += u64::from(access.bytes());
                            add(&mut this.stores, Region { space: access.space, object });
                        }
                    }
                }
                Effect::Sleep => {}
                _ => {
                    use Effect::{Assembly, Call, CallIndirect, Exit, Trap};
                    this.may_stop |= matches!(effect, Exit | Trap | Call(_) | CallIndirect(_) | Assembly(_));
                    this.weight.events += 1;
                    this.clobber = this.clobber.max(Clobber::of(effect));
                }
            }
        }
        this
    }

    pub fn has_effects(&self) -> bool {
        self.weight.stored_bytes + self.weight.events > 0
    }

    pub fn may_write(&self, region: Region) -> bool {
        self.clobber.reaches(region.space) || self.stores.iter().any(|it| it.may_overlap(region))
    }
}

fn add<T: PartialEq>(set: &mut Vec<T>, item: T) {
    if !set.contains(&item) {
        set.push(item);
    }
}
