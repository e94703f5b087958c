//! Reads the operands of an instruction whose shape the IR gives.

use reloom_ir::form::{self, Part, Role, Slot};
use reloom_ir::graph::{Value, Values};
use reloom_ir::{Effect, Fragment, Intrinsic, MatrixOp, Op, Space, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, Operand, OperandKind};

impl<'a> Translator<'a> {
    pub(super) fn intrinsic(&mut self, op: Intrinsic, instruction: &Instruction<'a>) -> Translated {
        self.intrinsic_of(op, instruction, &instruction.operands)
    }

    pub(super) fn intrinsic_of(
        &mut self,
        op: Intrinsic,
        instruction: &Instruction<'a>,
        operands: &[Operand<'a>],
    ) -> Translated {
        let values = self.parts(&op.parts(), &[], instruction, operands)?;
        let results = self.effect(Effect::Intrinsic(op), op.result().as_slice(), &values)?;
        results.first().map_or(Ok(()), |&result| self.write(&operands[0], result))
    }

    pub(super) fn matrix_instruction(&mut self, op: MatrixOp, instruction: &Instruction<'a>) -> Translated {
        let (inputs, operands) = (op.inputs(), &instruction.operands);
        let mut values = self.parts(&op.parts(), &inputs, instruction, operands)?;
        if let (MatrixOp::MultiplyInGroup(product), true) = (op, op.updates()) {
            let Fragment { ty, length } = product.sum_fragment();
            values.extend(self.vector_source(&operands[0], ty, length)?);
        }
        let results = self.matrix(op, &values)?;
        if results.is_empty() { Ok(()) } else { self.write_vector(&operands[0], &results, None) }
    }

    /// The operand with this index, which must be a constant.
    pub(super) fn literal(&mut self, instruction: &Instruction<'a>, index: usize) -> Translated<i32> {
        let value = self.value(instruction.operands.get(index).ok_or(Fault::Unsupported)?, Type::I32)?;
        self.as_constant(value).map(|bits| bits as i32).ok_or(Fault::Unsupported)
    }

    pub(super) fn small_literal<T: TryFrom<i32>>(
        &mut self,
        instruction: &Instruction<'a>,
        index: usize,
    ) -> Translated<T> {
        self.literal(instruction, index)?.try_into().map_err(|_| Fault::Unsupported)
    }

    /// The scalars and then the fragments. The caller has read the literals, which are part of the operation.
    fn parts(
        &mut self,
        parts: &[Part],
        inputs: &[Fragment],
        instruction: &Instruction<'a>,
        operands: &[Operand<'a>],
    ) -> Translated<Values> {
        self.modifiers.finish()?;
        require(parts.len() == operands.len())?;
        let (mut scalars, mut registers): (Vec<(Slot, Value)>, _) = (Vec::new(), Values::new());
        for (part, operand) in parts.iter().zip(operands) {
            let (members, listed): (&[Slot], _) = match (part, &operand.kind) {
                (Part::Sink, OperandKind::Name("_")) | (Part::Result(_) | Part::Output | Part::Literal(_), _) => {
                    continue;
                }
                (&Part::Input(index), _) => {
                    registers.extend(self.vector_source(operand, inputs[index].ty, inputs[index].length)?);
                    continue;
                }
                (Part::Operand(slot), _) => (std::slice::from_ref(slot), Some(operand)),
                (Part::Vector(members), _) => (members, Some(operand)),
                (Part::Place(slot, coordinates), OperandKind::Address { base, offset, more }) => {
                    require(more.len() == usize::from(!coordinates.is_empty()))?;
                    scalars.push((*slot, self.place(*slot, (*base, *offset), operand, instruction)?));
                    (coordinates, more.first())
                }
                _ => return Err(Fault::Unsupported),
            };
            if let Some(listed) = listed {
                let values = self.vector_source(listed, members[0].ty(), members.len())?;
                scalars.extend(members.iter().copied().zip(values));
            }
        }
        let value = |slot: &Slot| scalars.iter().find(|(it, _)| it == slot).map(|&(_, value)| value);
        Ok(form::slots(parts).iter().filter_map(value).chain(registers).collect())
    }

    fn place(
        &mut self,
        slot: Slot,
        (base, offset): (Option<&'a str>, u64),
        operand: &Operand<'a>,
        instruction: &Instruction,
    ) -> Translated<Value> {
        let names_shared = instruction.modifiers.iter().any(|it| it.starts_with("shared"));
        match slot.role {
            Role::Generic => self.base_plus_offset(base, offset, operand, Space::Generic),
            Role::Shared if !names_shared => {
                let generic = self.base_plus_offset(base, offset, operand, Space::Generic)?;
                Ok(self.op(Op::GenericToShared, Type::I32, &[generic]))
            }
            _ => self.base_plus_offset(base, offset, operand, Space::Shared),
        }
    }
}
