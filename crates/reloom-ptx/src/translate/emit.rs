//! Shorthand for adding operations to the graph.
//!
//! Constants are followed through registers, because compilers put even a shuffle's width or a `printf` format in one.

use reloom_ir::graph::{Register, Value, Values};
use reloom_ir::{BarrierKind, Effect, MatrixOp, Op, Relation, Sign, Symbol, Type, eval};

use super::{Translated, Translator};

#[derive(Clone, Copy, Debug)]
pub enum Known {
    Constant(u64),
    /// No bit is set outside these.
    Within(u64),
    Address(Symbol),
    /// The address of a parameter within its own space, which has 32 bits.
    Narrow(Symbol),
}

impl Translator<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.builder.type_of(value)
    }

    pub(super) fn as_constant(&self, value: Value) -> Option<u64> {
        match self.known[value] {
            Some(Known::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    /// The bits that may be set.
    pub(super) fn possible_bits(&self, value: Value) -> u64 {
        match self.known[value] {
            Some(Known::Constant(bits) | Known::Within(bits)) => bits,
            _ => self.type_of(value).mask(),
        }
    }

    pub(super) fn read(&mut self, register: Register) -> Value {
        let value = self.builder.read(register);
        // Where the one write has not happened the register is undefined, and so may as well hold the same.
        if let Some(known) = self.fixed[register] {
            self.known[value] = Some(known);
        }
        value
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let value = self.builder.constant(ty, bits);
        self.known[value] = Some(Known::Constant(bits & ty.mask()));
        value
    }

    pub(super) fn word(&mut self, bits: u32) -> Value {
        self.constant(Type::I32, bits.into())
    }

    pub(super) fn float(&mut self, ty: Type, number: f64) -> Value {
        let bits = match ty {
            Type::F64 => number.to_bits(),
            Type::F32 => (number as f32).to_bits().into(),
            _ => eval::eval(Op::FloatToFloat(Default::default()), ty, Type::F64, [number.to_bits(), 0, 0]).unwrap_or(0),
        };
        self.constant(ty, bits)
    }

    pub(super) fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        if let Some(bits) = self.fold(op, ty, operands) {
            return self.constant(ty, bits);
        }
        let value = self.builder.op(op, ty, operands);
        self.known[value] = match op {
            Op::Address(symbol) => Some(Known::Address(symbol)),
            Op::Extend(_) => self.known[operands[0]].filter(|it| matches!(it, Known::Narrow(_))),
            Op::And => Some(Known::Within(self.possible_bits(operands[0]) & self.possible_bits(operands[1]))),
            _ => None,
        };
        value
    }

    fn fold(&self, op: Op, ty: Type, operands: &[Value]) -> Option<u64> {
        let from = self.type_of(*operands.first()?);
        let mut bits = [0; 3];
        for (slot, &operand) in bits.iter_mut().zip(operands) {
            *slot = self.as_constant(operand)?;
        }
        let is_exact = !(ty.is_float() || from.is_float() || matches!(op, Op::Div(_) | Op::Rem(_)));
        (is_exact || op == Op::Bitcast).then(|| eval::eval(op, ty, from, bits))?
    }

    pub(super) fn effect(&mut self, effect: Effect, results: &[Type], operands: &[Value]) -> Translated<Values> {
        self.modifiers.finish()?;
        self.warp_is_together = match effect {
            Effect::Barrier(BarrierKind::Wait, _) => true,
            Effect::WarpSync => self.as_constant(operands[0]) == Some(u32::MAX.into()),
            Effect::Load(_) | Effect::Matrix(MatrixOp::Multiply(_)) => self.warp_is_together,
            _ => false,
        };
        Ok(self.builder.effect(effect, results, operands))
    }

    /// An operation whose result has the type of its first operand.
    pub(super) fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        self.op(op, self.type_of(operands[0]), operands)
    }

    /// `value op bits`, or just the value where the constant changes nothing.
    pub(super) fn with(&mut self, op: Op, value: Value, bits: u64) -> Value {
        let ty = self.type_of(value);
        let is_shift = matches!(op, Op::Shl | Op::Shr(_));
        if bits == 0 && (is_shift || op == Op::Add) {
            return value;
        }
        let constant = self.constant(if is_shift { Type::I32 } else { ty }, bits);
        self.op(op, ty, &[value, constant])
    }

    pub(super) fn compare(&mut self, relation: Relation, sign: Sign, a: Value, b: Value) -> Value {
        self.op(Op::Compare(relation, sign), Type::Bool, &[a, b])
    }

    pub(super) fn compare_with(&mut self, relation: Relation, sign: Sign, value: Value, bits: u64) -> Value {
        let constant = self.constant(self.type_of(value), bits);
        self.compare(relation, sign, value, constant)
    }

    pub(super) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        match self.as_constant(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None => self.op(Op::Select, self.type_of(then), &[condition, then, otherwise]),
        }
    }

    pub(super) fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty { value } else { self.op(Op::Bitcast, ty, &[value]) }
    }

    /// The value's bits, cut or extended to the width of `ty`.
    pub(super) fn resize(&mut self, value: Value, ty: Type, sign: Sign) -> Value {
        let from = self.type_of(value);
        if from.bits() == ty.bits() {
            return self.bitcast(value, ty);
        }
        let bits = self.bitcast(value, from.as_integer());
        let op = if from.bits() > ty.bits() { Op::Truncate } else { Op::Extend(sign) };
        let resized = self.op(op, ty.as_integer(), &[bits]);
        self.bitcast(resized, ty)
    }

    /// The `ty` that starts at this bit of the value.
    pub(super) fn part(&mut self, value: Value, start: u32, ty: Type) -> Value {
        if start == 0 {
            return self.resize(value, ty, Sign::Unsigned);
        }
        let bits = self.bitcast(value, self.type_of(value).as_integer());
        let shifted = self.with(Op::Shr(Sign::Unsigned), bits, start.into());
        self.resize(shifted, ty, Sign::Unsigned)
    }

    /// The value as a row of `ty`s, lowest first.
    pub(super) fn split(&mut self, value: Value, ty: Type) -> Values {
        (0..self.type_of(value).bits()).step_by(ty.bits() as usize).map(|start| self.part(value, start, ty)).collect()
    }

    /// The inverse of [`Self::split`], for a power of two of parts that fit in 64 bits.
    pub(super) fn join(&mut self, parts: &[Value]) -> Value {
        if let [whole] = parts {
            return *whole;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let halves = [low, high].map(|half| {
            let half = self.join(half);
            self.bitcast(half, self.type_of(half).as_integer())
        });
        let ty = Type::integer(self.type_of(halves[0]).bits() * 2).unwrap_or(Type::I64);
        self.op(Op::Pack, ty, &halves)
    }

    /// Clamps an integer with the sign `from` to the range of the type `to`.
    pub(super) fn clamp(&mut self, mut value: Value, from: Sign, to: Type, to_sign: Sign) -> Value {
        let range = |ty: Type, sign| match sign {
            Sign::Signed => (-(1i128 << (ty.bits() - 1)), i128::from(ty.mask() >> 1)),
            Sign::Unsigned => (0, i128::from(ty.mask())),
        };
        let ((least, most), (low, high)) = (range(self.type_of(value), from), range(to, to_sign));
        if low > least {
            value = self.with(Op::Max(from), value, low as u64);
        }
        if high < most {
            value = self.with(Op::Min(from), value, high as u64);
        }
        value
    }
}
