//! Which named memory each address is derived from, and how each local array is used.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Instruction, Operation, Value};
use reloom_ir::{Effect, LocalId, Op, Symbol};

use super::shape::Shape;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// Not worked out yet.
    #[default]
    Unseen,
    /// A number, or an address that came from outside.
    None,
    /// A symbol's address plus a constant.
    Fixed(Symbol),
    Within(Symbol),
    Mixed,
}

impl Origin {
    pub fn symbol(self) -> Option<Symbol> {
        if let Self::Fixed(symbol) | Self::Within(symbol) = self { Some(symbol) } else { None }
    }

    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, only) | (only, Self::Unseen) => only.symbol().map_or(only, Self::Within),
            (Self::None, Self::None) => Self::None,
            _ => self.symbol().filter(|&it| other.symbol() == Some(it)).map_or(Self::Mixed, Self::Within),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct LocalUse {
    /// Its address is indexed by a variable, or is more than the address of a load or a store.
    pub is_dynamic: bool,
    /// The bytes of its narrowest access.
    pub narrowest: Option<u32>,
}

pub struct Origins {
    pub of: SecondaryMap<Value, Origin>,
    pub locals: SecondaryMap<LocalId, LocalUse>,
}

impl Origins {
    pub fn new(shape: &Shape) -> Self {
        let mut this = Self { of: SecondaryMap::new(), locals: SecondaryMap::new() };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for data in shape.dominators.order.iter().map(|&it| &shape.graph.blocks[it]) {
                for instruction in &data.instructions {
                    let origin = this.derive(shape, instruction);
                    instruction.results.iter().for_each(|&it| this.of[it] = origin);
                }
                for edge in data.terminator.edges() {
                    for (&parameter, &argument) in
                        shape.graph.blocks[edge.target].parameters.iter().zip(&edge.arguments)
                    {
                        let before = this.of[parameter];
                        this.of[parameter] = before.join(this.of[argument]);
                        has_changed |= before != Origin::Unseen && before != this.of[parameter];
                    }
                }
            }
        }
        if !shape.graph.locals.is_empty() {
            this.survey_locals(shape);
        }
        this
    }

    fn derive(&self, shape: &Shape, instruction: &Instruction) -> Origin {
        let Operation::Pure(op) = instruction.operation else { return Origin::None };
        let operand = |at: usize| self.of[instruction.operands[at]];
        let moved = |base: usize| match operand(base) {
            Origin::Fixed(symbol) if !is_constant(shape, instruction.operands[1 - base]) => Origin::Within(symbol),
            origin => origin,
        };
        match op {
            Op::Address(symbol) => Origin::Fixed(symbol),
            _ if instruction.operands.iter().all(|&it| self.of[it] == Origin::None) => Origin::None,
            Op::Add | Op::Sub | Op::Or if operand(1) == Origin::None => moved(0),
            Op::Add if operand(0) == Origin::None => moved(1),
            Op::Select => operand(1).join(operand(2)),
            Op::Compare(..) => Origin::None,
            _ => Origin::Mixed,
        }
    }

    fn survey_locals(&mut self, shape: &Shape) {
        for data in shape.graph.blocks.values() {
            data.terminator.uses().for_each(|it| self.note(it, None));
            for Instruction { operation, operands, results, .. } in &data.instructions {
                match operation {
                    Operation::Effect(Effect::Load(access) | Effect::Store(access)) if !access.is_strong() => {
                        self.note(operands[0], Some(access.ty.bytes()));
                        operands[1..].iter().for_each(|&it| self.note(it, None));
                    }
                    Operation::Pure(_) if matches!(self.of[results[0]], Origin::Fixed(_)) => {}
                    _ => operands.iter().for_each(|&it| self.note(it, None)),
                }
            }
        }
    }

    /// `bytes` is the width of the access that the value is the address of, if it is one.
    fn note(&mut self, value: Value, bytes: Option<u32>) {
        if let Some(Symbol::Local(id)) = self.of[value].symbol() {
            let usage = &mut self.locals[id];
            usage.is_dynamic |= bytes.is_none() || !matches!(self.of[value], Origin::Fixed(_));
            usage.narrowest = usage.narrowest.into_iter().chain(bytes).min();
        }
    }
}

fn is_constant(shape: &Shape, value: Value) -> bool {
    shape.instruction(value).is_some_and(|it| matches!(it.operation, Operation::Pure(Op::Constant(_))))
}
