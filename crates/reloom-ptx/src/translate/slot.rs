//! `.param` variables.
//!
//! A `.param` variable is a row of registers rather than memory, so that the stores before a call and the loads after
//! it become the call's operands and results.

use std::rc::Rc;

use reloom_ir::graph::{Register, Value};
use reloom_ir::{Diagnostic, Type};

use super::Translator;
use crate::symbols::pieces;
use crate::syntax::Variable;

/// A `.param` variable: registers of one type, side by side.
#[derive(Clone, Debug)]
pub struct Slot {
    pub size: u32,
    ty: Type,
    pub registers: Rc<[Register]>,
}

fn half_of(ty: Type) -> Type {
    Type::integer(ty.bits() / 2).unwrap_or(Type::I8)
}

impl Translator<'_> {
    /// It starts as zero, so that padding is defined.
    pub(super) fn new_slot(&mut self, variable: &Variable) -> Result<Slot, Diagnostic> {
        let layout = pieces(variable)?;
        let (_, ty) = layout[0];
        if ty == Type::Bool {
            return Err(variable.name.error("a predicate can only be a register"));
        }
        let registers: Rc<[Register]> = layout.iter().map(|_| self.builder.register(ty)).collect();
        let zero = self.constant(ty, 0);
        registers.iter().for_each(|&register| self.builder.write(register, zero));
        Ok(Slot { size: variable.size as u32, ty, registers })
    }

    /// The access must be aligned and inside the slot.
    pub(super) fn read_slot(&mut self, slot: &Slot, offset: u32, ty: Type) -> Value {
        let unit = slot.ty.bytes();
        if ty.bytes() > unit {
            let half = half_of(ty);
            let halves = [offset, offset + half.bytes()].map(|offset| self.read_slot(slot, offset, half));
            let whole = self.join(&halves);
            return self.bitcast(whole, ty);
        }
        let piece = self.read(slot.registers[(offset / unit) as usize]);
        self.part(piece, offset % unit * 8, ty)
    }

    /// The access must be aligned and inside the slot.
    pub(super) fn write_slot(&mut self, slot: &Slot, offset: u32, value: Value) {
        let (ty, unit) = (self.type_of(value), slot.ty.bytes());
        if ty.bytes() >= unit {
            let registers = &slot.registers[(offset / unit) as usize..];
            for (&register, piece) in registers.iter().zip(self.split(value, slot.ty)) {
                self.builder.write(register, piece);
            }
            return;
        }
        let neighbour = self.read_slot(slot, offset ^ ty.bytes(), ty.as_integer());
        let pair = self.join(&if offset & ty.bytes() == 0 { [value, neighbour] } else { [neighbour, value] });
        self.write_slot(slot, offset & !ty.bytes(), pair);
    }
}
