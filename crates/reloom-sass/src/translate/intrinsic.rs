//! What the instructions of Hopper's and Blackwell's asynchronous units have in common.

use reloom_flow::{Action, Id, StepId};
use reloom_ir::form::Slot;
use reloom_ir::{Effect, Intrinsic, Ordering, Scope, TensorAction, Type};

use super::{Translated, Translator, memory};
use crate::listing::{Form, Operand, Register};

/// The operands that the slots name, in their order.
pub fn arrange(slots: &[Slot], named: &[(&str, Id)]) -> Vec<Id> {
    slots.iter().filter_map(|slot| named.iter().find(|(name, _)| *name == slot.name)).map(|&(_, it)| it).collect()
}

/// Whether it matters how many lanes do it.
fn starts_work(op: Intrinsic) -> bool {
    use TensorAction::{Commit, Copy, Multiply};
    match op {
        Intrinsic::Tensor(it) => matches!(it.action, Commit { .. } | Copy(_) | Multiply(_)),
        _ => matches!(op, Intrinsic::Bulk(_) | Intrinsic::CancelCluster { .. }),
    }
}

impl<'a> Translator<'a> {
    /// `named` may have operands that this form does not take.
    pub(super) fn intrinsic(&mut self, op: Intrinsic, named: &[(&str, Id)]) -> Option<Id> {
        let result = self.effect(Effect::Intrinsic(op), op.result().as_slice(), &arrange(&op.slots(), named)).pop();
        if starts_work(op) && !self.survey.waterfalls.contains(&self.place.index) {
            self.once.extend(self.flow.blocks[self.block].steps.last());
        }
        result
    }

    /// An operation with no operands.
    pub(super) fn signal(&mut self, op: Intrinsic) -> Translated {
        self.intrinsic(op, &[]);
        Ok(())
    }

    /// The block's last step and its effect, if it runs whenever this instruction does.
    pub(super) fn last_effect(&self) -> Option<(StepId, &Effect)> {
        let &step = self.flow.blocks[self.block].steps.last()?;
        let Action::Effect(effect) = &self.flow.steps[step].action else { return None };
        (self.flow.steps[step].guard == self.guard).then_some((step, effect))
    }

    /// Takes back the fence just before, if ptxas made that for this instruction.
    pub(super) fn absorb_release(&mut self, scope: Scope) -> bool {
        let is_there = self.last_effect().is_some_and(|(_, it)| *it == Effect::Fence(Ordering::Release, scope));
        self.flow.blocks[self.block].steps.pop_if(|_| is_there).is_some()
    }

    pub(super) fn shared_address(&mut self) -> Translated<Id> {
        let address = memory::brackets(self)?;
        self.offset_in(address)
    }

    /// `[UR8]`, where that is the first of several registers.
    pub(super) fn register_row(&mut self) -> Translated<Register> {
        let address = memory::brackets(self)?;
        match address.registers[..] {
            [(first, "" | "64")] if address.offset == 0 && address.descriptor.is_none() => Ok(first),
            _ => Err(self.unsupported()),
        }
    }

    pub(super) fn is_at(&self, table: &str) -> bool {
        self.peek().is_some_and(|it| matches!(it.form, Form::Indexed(name, _) if name == table))
    }

    /// Such as `gdesc[UR8]`: the first of its registers, and the whole operand.
    pub(super) fn indexed(&mut self, table: &str) -> Translated<(Register, &'a Operand<'a>)> {
        let operand = self.operand()?;
        match &operand.form {
            Form::Indexed(name, address) if *name == table && address.offset == 0 => match address.registers[..] {
                [] => Ok((Register::ZERO, operand)),
                [(first, "")] => Ok((first, operand)),
                _ => Err(self.unexpected(operand)),
            },
            _ => Err(self.unexpected(operand)),
        }
    }

    /// The same with no suffix, as a word or a pair.
    pub(super) fn indexed_value(&mut self, table: &str, ty: Type) -> Translated<Id> {
        let (first, operand) = self.indexed(table)?;
        if operand.suffix.is_empty() { Ok(self.read_as(first, ty)) } else { Err(self.unexpected(operand)) }
    }

    /// The opcodes and modifiers of the instructions that follow.
    pub(super) fn upcoming(&self) -> impl Iterator<Item = (&'a str, &'a [&'a str])> + use<'a> {
        const REACH: usize = 64;
        let later = &self.instructions[self.next_place().index..];
        later.iter().take(REACH).map(|it| (it.opcode, &it.modifiers[..]))
    }
}
