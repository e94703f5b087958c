//! Integer arithmetic.

use reloom_ir::graph::{Register, Value};
use reloom_ir::{Op, Relation, Sign, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction};

/// The carry flag. As in the hardware, a subtraction sets it unless it borrows.
#[derive(Clone, Copy)]
pub struct Carry {
    /// The flag, and its opposite.
    registers: [Register; 2],
    /// Whether the last instruction to set it, in the order of the text, subtracted.
    is_borrow: bool,
}

/// Which part of a product an instruction keeps.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Wide,
}

impl<'a> Translator<'a> {
    pub(super) fn integer_arithmetic(&mut self, instruction: &Instruction<'a>) -> Translated {
        let data @ DataType { ty, sign, .. } = self.modifiers.data_type()?;
        require(ty.is_integer())?;
        let op = match instruction.opcode {
            "add" => Op::Add,
            "sub" => Op::Sub,
            "div" => Op::Div(sign),
            "rem" => Op::Rem(sign),
            "abs" => Op::Abs,
            "neg" => Op::Neg,
            "min" => Op::Min(sign),
            "max" => Op::Max(sign),
            _ => {
                return self.lanewise(self.destination_and_sources(instruction, 3)?, data, |this, values| {
                    let distance = this.distance(sign, values[0], values[1]);
                    this.apply(Op::Add, &[distance, values[2]])
                });
            }
        };
        let is_signed = sign == Sign::Signed;
        let saturate = is_signed && ty == Type::I32 && matches!(op, Op::Add | Op::Sub) && self.modifiers.flag("sat");
        let relu = is_signed && matches!(op, Op::Min(_) | Op::Max(_)) && self.modifiers.flag("relu");
        self.lanewise(self.destination_and_sources(instruction, op.arity())?, data, |this, values| {
            if saturate {
                return this.saturating(op, values[0], values[1]);
            }
            let result = this.apply(op, values);
            if relu { this.with(Op::Max(sign), result, 0) } else { result }
        })
    }

    /// `|a - b|`, which cannot overflow as an unsigned number.
    pub(super) fn distance(&mut self, sign: Sign, a: Value, b: Value) -> Value {
        let ends = [Op::Max(sign), Op::Min(sign)].map(|op| self.apply(op, &[a, b]));
        self.apply(Op::Sub, &ends)
    }

    fn saturating(&mut self, op: Op, a: Value, b: Value) -> Value {
        let wide = [a, b].map(|value| self.resize(value, Type::I64, Sign::Signed));
        let exact = self.apply(op, &wide);
        let clamped = self.clamp(exact, Sign::Signed, Type::I32, Sign::Signed);
        self.resize(clamped, Type::I32, Sign::Signed)
    }

    pub(super) fn multiply(&mut self, instruction: &Instruction<'a>) -> Translated {
        let DataType { ty, sign, .. } = self.modifiers.integer(&[16, 32, 64])?;
        let part = self.modifiers.required(&[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)])?;
        let adds = instruction.opcode.starts_with("mad");
        let may_saturate = adds && part == Part::High && (ty, sign) == (Type::I32, Sign::Signed);
        let saturate = may_saturate && self.modifiers.flag("sat");
        let (destination, sources) = self.destination_and_sources(instruction, 2 + usize::from(adds))?;
        let factors = [self.source(&sources[0], ty)?, self.source(&sources[1], ty)?];
        let mut result = match part {
            _ if instruction.opcode.ends_with("24") => {
                require(ty == Type::I32 && part != Part::Wide)?;
                let factors = factors.map(|factor| self.low_bits(factor, 24, sign));
                if part == Part::Low {
                    self.apply(Op::Mul, &factors)
                } else {
                    let product = self.wide_product(factors, sign)?;
                    self.part(product, 16, ty)
                }
            }
            Part::Low => self.apply(Op::Mul, &factors),
            Part::High => self.apply(Op::MulHigh(sign), &factors),
            Part::Wide => self.wide_product(factors, sign)?,
        };
        if adds {
            let addend = self.source(&sources[2], self.type_of(result))?;
            result = if saturate {
                self.saturating(Op::Add, result, addend)
            } else {
                self.apply(Op::Add, &[result, addend])
            };
        }
        self.write(destination, result)
    }

    fn wide_product(&mut self, factors: [Value; 2], sign: Sign) -> Translated<Value> {
        let wide = Type::integer(self.type_of(factors[0]).bits() * 2).ok_or(Fault::Unsupported)?;
        let factors = factors.map(|factor| self.resize(factor, wide, sign));
        Ok(self.apply(Op::Mul, &factors))
    }

    pub(super) fn carry_chain(&mut self, instruction: &Instruction<'a>) -> Translated {
        let DataType { ty, sign, .. } = self.modifiers.integer(&[32, 64])?;
        let (sets_carry, takes_carry) = (self.modifiers.flag("cc"), instruction.opcode.ends_with('c'));
        let is_borrow = instruction.opcode.starts_with("sub");
        let multiplies = instruction.opcode.starts_with("mad");
        let product = multiplies.then(|| self.modifiers.required(&[("lo", Op::Mul), ("hi", Op::MulHigh(sign))]));
        let product = product.transpose()?;
        let (destination, sources) = self.destination_and_sources(instruction, 2 + usize::from(multiplies))?;
        let values = self.sources(sources, ty)?;
        let (a, b) = match product {
            Some(op) => (self.apply(op, &values[..2]), values[2]),
            None => (values[0], values[1]),
        };
        let fresh = || Carry { registers: [(); 2].map(|()| self.builder.register(Type::Bool)), is_borrow };
        let carry = self.carry.unwrap_or_else(fresh);
        let [own, opposite] = [is_borrow, !is_borrow].map(|it| carry.registers[usize::from(it)]);
        let (mut result, mut carried) = self.carrying(is_borrow, a, b);
        if takes_carry {
            if carry.is_borrow != is_borrow {
                let warning =
                    instruction.error("this carry chain both adds and subtracts, and is read as ptxas builds it");
                self.warnings.push(
                    warning.with_help("a subtraction sets the flag unless it borrows; the manual has the opposite"),
                );
            }
            let flag = self.read(own);
            let flag = self.op(Op::Extend(Sign::Unsigned), ty, &[flag]);
            let (total, carried_again) = self.carrying(is_borrow, result, flag);
            (result, carried) = (total, self.apply(Op::Or, &[carried, carried_again]));
        }
        self.carry = Some(if sets_carry { Carry { is_borrow, ..carry } } else { carry });
        if sets_carry {
            let not_carried = self.apply(Op::Not, &[carried]);
            self.pending.extend([(own, carried), (opposite, not_carried)]);
        }
        self.write(destination, result)
    }

    /// The sum or difference, and whether it wrapped.
    fn carrying(&mut self, subtracts: bool, a: Value, b: Value) -> (Value, Value) {
        let result = self.apply(if subtracts { Op::Sub } else { Op::Add }, &[a, b]);
        let (less, greater) = if subtracts { (a, b) } else { (result, a) };
        (result, self.compare(Relation::Lt, Sign::Unsigned, less, greater))
    }

    pub(super) fn dot_product(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (left, right) = (self.modifiers.integer(&[32])?.sign, self.modifiers.integer(&[32])?.sign);
        let first_byte = (instruction.opcode == "dp2a").then(|| self.modifiers.required(&[("lo", 0), ("hi", 2)]));
        let first_byte: Option<u32> = first_byte.transpose()?;
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let values = self.sources(sources, Type::I32)?;
        let Some(first_byte) = first_byte else {
            let result = self.apply(Op::Dot4(left, right), &values);
            return self.write(destination, result);
        };
        let mut sum = values[2];
        for lane in 0..2 {
            let half = self.part(values[0], 16 * lane, Type::I16);
            let byte = self.part(values[1], 8 * (first_byte + lane), Type::I8);
            let factors = [self.resize(half, Type::I32, left), self.resize(byte, Type::I32, right)];
            let product = self.apply(Op::Mul, &factors);
            sum = self.apply(Op::Add, &[product, sum]);
        }
        self.write(destination, sum)
    }
}
