//! Integer arithmetic and operations on bits.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Sign, Type};

use super::function::Writer;
use super::operand::{Bank, Operand};
use crate::ptx_types::{arithmetic_type, numeric_type};

/// In `prmt`, the fourth bit of each nibble would spread a byte's sign.
const PLAIN_SELECTORS: u64 = 0x7777;

impl Writer<'_, '_> {
    pub(super) fn integer_expression(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Operand {
        if op == Op::Mul {
            return self.product(ty, [operands[0], operands[1]], None);
        }
        for (product, addend) in [(1, 0), (0, 1)].into_iter().filter(|_| op == Op::Add) {
            if let Some(factors) = self.tree.expressions.operands_of(operands[product], Op::Mul)
                && !self.evaluated.contains_key(&operands[product])
            {
                let addend = self.value(operands[addend]);
                return self.product(ty, factors, Some(addend));
            }
        }
        let values = self.values(operands);
        self.integer(op, self.type_of(operands[0]), ty, values)
    }

    fn product(&mut self, ty: Type, factors: [Expr; 2], addend: Option<Operand>) -> Operand {
        let name = if addend.is_some() { "mad" } else { "mul" };
        let narrow = [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| {
            let is_word = |factor: Expr| match self.tree.expressions.as_constant(factor) {
                Some(bits) => Type::I32.number(bits, sign) == ty.number(bits, Sign::Signed),
                None => self
                    .tree
                    .expressions
                    .operands_of(factor, Op::Extend(sign))
                    .is_some_and(|[it]| self.type_of(it) == Type::I32),
            };
            ty == Type::I64 && factors.into_iter().all(is_word)
        });
        let (opcode, values) = match narrow {
            Some(sign) => {
                let words = factors.map(|factor| match self.tree.expressions.as_constant(factor) {
                    Some(bits) => Operand::word(bits as i64),
                    None => self.value(self.tree.expressions[factor].operands[0]),
                });
                (format!("{name}.wide.{}", numeric_type(Type::I32, sign)), words)
            }
            None => (format!("{name}.lo.{}", arithmetic_type(ty, Sign::Signed)), factors.map(|it| self.value(it))),
        };
        self.compute(opcode, ty, &values.into_iter().chain(addend).collect::<Vec<_>>())
    }

    /// Fills the upper byte of an `I8`'s register, for an instruction that reads it.
    pub(super) fn whole_byte(&mut self, value: Operand, ty: Type, sign: Sign) -> Operand {
        if ty == Type::I8 { self.convert(Op::Extend(sign), ty, Type::I16, &[value]) } else { value }
    }

    /// `from` is the type of the first operand.
    pub(super) fn integer(&mut self, op: Op, from: Type, ty: Type, mut values: Vec<Operand>) -> Operand {
        let (name, sign) = match op {
            Op::Add => ("add", None),
            Op::Sub => ("sub", None),
            Op::Neg => ("neg", None),
            Op::Abs => ("abs", Some(Sign::Signed)),
            Op::MulHigh(sign) => (if ty == Type::I8 { "mul.lo" } else { "mul.hi" }, Some(sign)),
            Op::Div(sign) => ("div", Some(sign)),
            Op::Rem(sign) => ("rem", Some(sign)),
            Op::Min(sign) => ("min", Some(sign)),
            Op::Max(sign) => ("max", Some(sign)),
            Op::Shr(sign) => ("shr", Some(sign)),
            _ => return self.bitwise(op, from, ty, values),
        };
        let numbers = if matches!(op, Op::Shr(_)) { 1 } else { values.len() };
        for (value, sign) in values[..numbers].iter_mut().zip(sign.into_iter().cycle()) {
            *value = self.whole_byte(*value, ty, sign);
        }
        let result = self.compute(format!("{name}.{}", arithmetic_type(ty, sign.unwrap_or(Sign::Signed))), ty, &values);
        if name == "mul.lo" { self.compute("shr.u16", ty, &[result, Operand::word(8)]) } else { result }
    }

    fn bitwise(&mut self, op: Op, from: Type, ty: Type, mut values: Vec<Operand>) -> Operand {
        let name = match op {
            Op::And => "and",
            Op::Or => "or",
            Op::Xor => "xor",
            Op::Not => "not",
            Op::Shl => "shl",
            Op::FunnelLeft if ty == Type::I64 => {
                let up = self.compute("and.b32", Type::I32, &[values[2], Operand::word(63)]);
                let down = self.compute("sub.s32", Type::I32, &[Operand::word(64), up]);
                values = [("shl.b64", up), ("shr.b64", down)]
                    .map(|(name, it)| self.compute(name, ty, &[values[0], it]))
                    .into();
                "or"
            }
            Op::FunnelLeft => "shf.l.wrap",
            Op::FunnelRight => "shf.r.wrap",
            Op::PopCount => "popc",
            Op::LeadingZeros => "clz",
            Op::BitReverse => "brev",
            Op::BytePermute => {
                values[2] = match values[2] {
                    Operand::Literal(_, bits) => Operand::Literal(ty, bits & PLAIN_SELECTORS),
                    selector => self.compute("and.b32", ty, &[selector, Operand::Literal(ty, PLAIN_SELECTORS)]),
                };
                "prmt"
            }
            Op::Dot4(left, right) => {
                self.require(61, "a dot product of bytes");
                return self.compute(
                    format!("dp4a.{}.{}", numeric_type(ty, left), numeric_type(ty, right)),
                    ty,
                    &values,
                );
            }
            _ => return self.refuse(&format!("the operation {op:?}")),
        };
        self.compute(format!("{name}.{}", Bank::of(from).type_name()), ty, &values)
    }
}
