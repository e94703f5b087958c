//! Logic, shifts and bit fields.

use std::sync::LazyLock;

use reloom_ir::graph::Value;
use reloom_ir::{Op, PERMUTE_MODES, Relation, Sign, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction};

/// The outermost step of a formula in three inputs. Its operands are named by their truth tables.
#[derive(Clone, Copy)]
enum Formula {
    Input(usize),
    Not(u8),
    Binary(Op, u8, u8),
}

/// The formula with the fewest operations for each truth table.
static FORMULAS: LazyLock<[Option<Formula>; 256]> = LazyLock::new(|| {
    let mut formulas = [None; 256];
    let inputs = [0xf0u8, 0xcc, 0xaa];
    inputs.iter().enumerate().for_each(|(index, &table)| formulas[usize::from(table)] = Some(Formula::Input(index)));
    let mut by_cost = vec![inputs.to_vec()];
    while formulas.iter().any(Option::is_none) {
        let mut found = Vec::new();
        let mut offer = |table: u8, formula| {
            if formulas[usize::from(table)].is_none() {
                formulas[usize::from(table)] = Some(formula);
                found.push(table);
            }
        };
        for (lefts, rights) in by_cost.iter().zip(by_cost.iter().rev()).rev() {
            for (&a, &b) in lefts.iter().flat_map(|a| rights.iter().map(move |b| (a, b))) {
                for (op, table) in [(Op::And, a & b), (Op::Or, a | b), (Op::Xor, a ^ b)] {
                    offer(table, Formula::Binary(op, a, b));
                }
            }
        }
        by_cost.last().into_iter().flatten().for_each(|&table| offer(!table, Formula::Not(table)));
        by_cost.push(found);
    }
    formulas
});

impl<'a> Translator<'a> {
    pub(super) fn logic(&mut self, instruction: &Instruction<'a>) -> Translated {
        let DataType { ty, sign, .. } = self.modifiers.scalar()?;
        let (op, result) = match instruction.opcode {
            "and" => (Op::And, ty),
            "or" => (Op::Or, ty),
            "xor" => (Op::Xor, ty),
            "not" => (Op::Not, ty),
            "shl" => (Op::Shl, ty),
            "shr" => (Op::Shr(sign), ty),
            "popc" => (Op::PopCount, Type::I32),
            "clz" => (Op::LeadingZeros, Type::I32),
            "brev" => (Op::BitReverse, ty),
            _ => {
                require(ty.is_integer())?;
                let [destination, source] = self.operands(instruction)?;
                let value = self.source(source, ty)?;
                let is_zero = self.compare_with(Relation::Eq, sign, value, 0);
                let result = self.op(Op::Extend(Sign::Unsigned), ty, &[is_zero]);
                return self.write(destination, result);
            }
        };
        let types = [ty, if matches!(op, Op::Shl | Op::Shr(_)) { Type::I32 } else { ty }];
        require(op.accepts(result, &types[..op.arity()]))?;
        let (destination, sources) = self.destination_and_sources(instruction, op.arity())?;
        let first = self.source(&sources[0], ty)?;
        let second = sources.get(1).map_or(Ok(first), |source| self.source(source, types[1]))?;
        let value = self.op(op, result, &[first, second][..op.arity()]);
        self.write(destination, value)
    }

    pub(super) fn lookup_table(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.integer(&[32])?.ty;
        let combine = self.modifiers.choice(&[("or", Op::Or), ("and", Op::And)]);
        let (destination, sources) = self.destination_and_sources(instruction, 4 + usize::from(combine.is_some()))?;
        let values = self.sources(&sources[..4], ty)?;
        let table = self.as_constant(values[3]).and_then(|it| u8::try_from(it).ok()).ok_or(Fault::Unsupported)?;
        let result = self.formula(table, &values);
        let (Some(op), (destination, Some(flag))) = (combine, destination.split_pair()) else {
            return self.write(destination, result);
        };
        let sides = [self.compare_with(Relation::Ne, Sign::Unsigned, result, 0), self.source(&sources[4], Type::Bool)?];
        let combined = self.apply(op, &sides);
        self.write(flag, combined)?;
        self.write(destination, result)
    }

    fn formula(&mut self, table: u8, inputs: &[Value]) -> Value {
        match FORMULAS[usize::from(table)].filter(|_| !matches!(table, 0 | 0xff)) {
            Some(Formula::Input(index)) => inputs[index],
            Some(Formula::Not(inner)) => {
                let inner = self.formula(inner, inputs);
                self.apply(Op::Not, &[inner])
            }
            Some(Formula::Binary(op, a, b)) => {
                let sides = [a, b].map(|side| self.formula(side, inputs));
                self.apply(op, &sides)
            }
            None => self.word(if table == 0 { 0 } else { u32::MAX }),
        }
    }

    /// Whether a count past 32 is clamped rather than wrapped.
    pub(super) fn clamps(&mut self) -> Translated<bool> {
        self.modifiers.required(&[("clamp", true), ("wrap", false)])
    }

    pub(super) fn funnel_shift(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.integer(&[32])?.ty;
        let (op, shifted_in) = self.modifiers.required(&[("l", (Op::FunnelLeft, 0)), ("r", (Op::FunnelRight, 1))])?;
        let clamps = self.clamps()?;
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let values = self.sources(sources, ty)?;
        let mut result = self.apply(op, &values);
        if clamps {
            let in_range = self.compare_with(Relation::Lt, Sign::Unsigned, values[2], 32);
            result = self.select(in_range, result, values[shifted_in]);
        }
        self.write(destination, result)
    }

    pub(super) fn permute(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.integer(&[32])?.ty;
        let mode = self.modifiers.choice(PERMUTE_MODES);
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let mut values = self.sources(sources, ty)?;
        if let Some(selectors) = mode {
            let row = self.with(Op::And, values[2], 3);
            let operands = [self.constant(Type::I64, selectors), self.with(Op::Mul, row, 16)];
            let shifted = self.apply(Op::Shr(Sign::Unsigned), &operands);
            let selector = self.part(shifted, 0, ty);
            values[2] = self.with(Op::And, selector, 0x7777);
        }
        let mut result = self.apply(Op::BytePermute, &values);
        // The top bit of a nibble asks for eight copies of the byte's sign.
        if self.possible_bits(values[2]) & 0x8888 != 0 {
            let moved = self.with(Op::Shr(Sign::Unsigned), values[2], 1);
            let operands = [self.word(0), self.word(u32::MAX), self.with(Op::And, moved, 0x4444)];
            let replaced = self.apply(Op::BytePermute, &operands);
            let moved = self.with(Op::Shr(Sign::Unsigned), result, 7);
            let signs = self.with(Op::And, moved, 0x0101_0101);
            let signs = self.with(Op::Mul, signs, 0xff);
            result = self.blend(replaced, signs, result);
        }
        self.write(destination, result)
    }

    /// The bits of `inside` where the mask is set, and those of `outside` elsewhere.
    pub(super) fn blend(&mut self, mask: Value, inside: Value, outside: Value) -> Value {
        let inverse = self.apply(Op::Not, &[mask]);
        let sides = [self.apply(Op::And, &[outside, inverse]), self.apply(Op::And, &[inside, mask])];
        self.apply(Op::Or, &sides)
    }

    /// `count` set bits, or all of them.
    fn ones(&mut self, ty: Type, count: Value) -> Value {
        let one = self.constant(ty, 1);
        let power = self.apply(Op::Shl, &[one, count]);
        self.with(Op::Add, power, u64::MAX)
    }

    /// The value's lowest `count` bits, extended.
    pub(super) fn low_bits(&mut self, value: Value, count: u32, sign: Sign) -> Value {
        let count = self.word(count);
        self.field(value, count, sign)
    }

    fn field(&mut self, value: Value, count: Value, sign: Sign) -> Value {
        let ty = self.type_of(value);
        if sign == Sign::Unsigned {
            let mask = self.ones(ty, count);
            return self.apply(Op::And, &[value, mask]);
        }
        if let Some(narrow) = self.as_constant(count).and_then(|bits| Type::integer(bits as u32))
            && narrow.bits() < ty.bits()
        {
            let low = self.part(value, 0, narrow);
            return self.resize(low, ty, sign);
        }
        let operands = [self.word(ty.bits()), self.with(Op::Min(Sign::Unsigned), count, ty.bits().into())];
        let unused = self.apply(Op::Sub, &operands);
        let raised = self.apply(Op::Shl, &[value, unused]);
        self.apply(Op::Shr(sign), &[raised, unused])
    }

    /// A field's start and length. The manual takes a byte of each; for 64 bits ptxas takes the whole word.
    fn field_place(&mut self, ty: Type, place: &[Value]) -> [Value; 2] {
        [place[0], place[1]].map(|it| if ty == Type::I64 { it } else { self.with(Op::And, it, 0xff) })
    }

    pub(super) fn extract_field(&mut self, instruction: &Instruction<'a>) -> Translated {
        let DataType { ty, sign, .. } = self.modifiers.integer(&[32, 64])?;
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let (value, place) = (self.source(&sources[0], ty)?, self.sources(&sources[1..], Type::I32)?);
        let [start, length] = self.field_place(ty, &place);
        let shifted = match self.as_constant(start) {
            Some(start) => self.with(Op::Shr(sign), value, start),
            None => self.apply(Op::Shr(sign), &[value, start]),
        };
        let result = self.field(shifted, length, sign);
        self.write(destination, result)
    }

    pub(super) fn insert_field(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.integer(&[32, 64])?.ty;
        let (destination, sources) = self.destination_and_sources(instruction, 4)?;
        let (values, place) = (self.sources(&sources[..2], ty)?, self.sources(&sources[2..], Type::I32)?);
        let [start, length] = self.field_place(ty, &place);
        let result = if ty == Type::I64 && [start, length].iter().all(|&it| self.as_constant(it) == Some(32)) {
            let halves = [values[1], values[0]].map(|value| self.part(value, 0, Type::I32));
            self.join(&halves)
        } else {
            let ones = self.ones(ty, length);
            let [mask, field] = [ones, values[0]].map(|value| self.apply(Op::Shl, &[value, start]));
            self.blend(mask, field, values[1])
        };
        self.write(destination, result)
    }

    pub(super) fn find_bit(&mut self, instruction: &Instruction<'a>) -> Translated {
        let DataType { ty, sign, .. } = self.modifiers.integer(&[32, 64])?;
        let gives_shift = self.modifiers.flag("shiftamt");
        let [destination, source] = self.operands(instruction)?;
        let mut value = self.source(source, ty)?;
        if sign == Sign::Signed {
            let signs = self.with(Op::Shr(sign), value, (ty.bits() - 1).into());
            value = self.apply(Op::Xor, &[value, signs]);
        }
        let zeros = self.op(Op::LeadingZeros, Type::I32, &[value]);
        let result = if gives_shift {
            let (is_zero, none) = (self.compare_with(Relation::Eq, sign, value, 0), self.word(u32::MAX));
            self.select(is_zero, none, zeros)
        } else {
            let top = self.word(ty.bits() - 1);
            self.apply(Op::Sub, &[top, zeros])
        };
        self.write(destination, result)
    }

    pub(super) fn bit_mask(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (data, clamps) = (self.modifiers.integer(&[32])?, self.clamps()?);
        self.lanewise(self.destination_and_sources(instruction, 2)?, data, |this, values| {
            let [start, length] = [values[0], values[1]].map(|it| if clamps { it } else { this.with(Op::And, it, 31) });
            let ones = this.ones(data.ty, length);
            this.apply(Op::Shl, &[ones, start])
        })
    }

    pub(super) fn extend_field(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (data, clamps) = (self.modifiers.integer(&[32])?, self.clamps()?);
        self.lanewise(self.destination_and_sources(instruction, 2)?, data, |this, values| {
            let length = if clamps { values[1] } else { this.with(Op::And, values[1], 31) };
            this.field(values[0], length, data.sign)
        })
    }
}
