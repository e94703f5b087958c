//! Conversions between types.

use reloom_ir::{Fp8, Op, Rounding, Sign, Type, eval};

use super::function::Writer;
use super::operand::{Bank, Operand, rounding_name, vector};
use crate::ptx_types::{arithmetic_type, numeric_type};

impl Writer<'_, '_> {
    pub(super) fn convert(&mut self, op: Op, from: Type, to: Type, values: &[Operand]) -> Operand {
        let value = values[0];
        if let [Operand::Literal(_, bits)] = *values
            && let Some(converted) = eval::eval(op, to, from, [bits, 0, 0])
        {
            return Operand::Literal(to, converted);
        }
        let cvt =
            |modifier: &str, sign| format!("cvt{modifier}.{}.{}", arithmetic_type(to, sign), numeric_type(from, sign));
        match op {
            Op::Extend(sign) if from == Type::Bool => {
                let all = if sign == Sign::Signed { -1 } else { 1 };
                self.select(to, value, Operand::literal(to, all), Operand::literal(to, 0))
            }
            Op::Extend(sign) => self.compute(cvt("", sign), to, values),
            Op::Truncate | Op::Bitcast if Bank::of(from) == Bank::of(to) => value,
            Op::Truncate => self.compute(cvt("", Sign::Unsigned), to, values),
            Op::Bitcast => self.compute(format!("mov.b{}", to.bits()), to, values),
            Op::Pack if from == Type::I8 => {
                let low = self.whole_byte(value, from, Sign::Unsigned);
                self.compute("mad.lo.s16", to, &[values[1], Operand::literal(to, 256), low])
            }
            Op::Pack => self.compute_from(format!("mov.b{}", to.bits()), to, vector(values), values),
            Op::IntToFloat(sign, rounding) => {
                if to == Type::BF16 {
                    self.require(90, "a conversion from an integer to `bf16`");
                }
                let (value, from) = (self.whole_byte(value, from, sign), arithmetic_type(from, sign));
                self.compute(format!("cvt.{}.{}.{from}", rounding_name(rounding), numeric_type(to, sign)), to, &[value])
            }
            Op::FloatToInt(..) | Op::FloatToFloat(_) if from == Type::BF16 && to != Type::F32 => {
                let single = self.widened(value, from);
                self.convert(op, Type::F32, to, &[single])
            }
            Op::FloatToInt(sign, rounding) => {
                self.compute(cvt(&format!(".{}i", rounding_name(rounding)), sign), to, values)
            }
            Op::FloatToFloat(_) if from == Type::BF16 && !self.has(90) => {
                let halves = [Operand::literal(Type::I16, 0), value];
                self.compute_from("mov.b32".into(), to, vector(&halves), &halves)
            }
            Op::FloatToFloat(_) if from.bits() < to.bits() => self.compute(cvt("", Sign::Signed), to, values),
            Op::FloatToFloat(_) if from == Type::F16 => {
                let single = self.widened(value, from);
                self.convert(op, Type::F32, to, &[single])
            }
            Op::FloatToFloat(rounding) => {
                if to == Type::BF16 {
                    let is_early = from == Type::F32 && matches!(rounding, Rounding::Nearest | Rounding::Zero);
                    self.require(if is_early { 80 } else { 90 }, "this conversion to `bf16`");
                }
                self.compute(cvt(&format!(".{}", rounding_name(rounding)), Sign::Signed), to, values)
            }
            Op::FloatToFp8(Fp8::E2M1) => {
                let (register, text) = (self.temporary(to), self.in_register(value));
                let result = Operand::Register(register);
                let narrow =
                    format!("cvt.rn.satfinite.e2m1x2.f32 pair, 0f00000000, {text}; cvt.u16.u8 {result}, pair;");
                self.emit_whole(format!("{{ .reg .b8 pair; {narrow} }}"));
                result
            }
            Op::Fp8ToHalf(Fp8::E2M1) => {
                let (pair, text) = (Operand::Register(self.temporary(Type::I32)), self.in_register(value));
                self.emit_whole(format!(
                    "{{ .reg .b8 pair; cvt.u8.u16 pair, {text}; cvt.rn.f16x2.e2m1x2 {pair}, pair; }}"
                ));
                self.convert(Op::Truncate, Type::I32, Type::I16, &[pair])
            }
            Op::FloatToFp8(format) => {
                self.require(89, "a conversion to 8-bit floats");
                let opcode = format!("cvt.rn.satfinite.{format:?}x2.f32").to_lowercase();
                self.compute(opcode, to, &[Operand::literal(from, 0), value])
            }
            Op::Fp8ToHalf(format) => {
                self.require(89, "a conversion from 8-bit floats");
                let pair = self.compute(format!("cvt.rn.f16x2.{format:?}x2").to_lowercase(), Type::I32, values);
                self.convert(Op::Truncate, Type::I32, Type::I16, &[pair])
            }
            Op::InBlock => {
                let address = self.in_register(value);
                self.compute("mapa.shared::cluster.u32", to, &[address, values[1]])
            }
            Op::SharedToGeneric | Op::ClusterToGeneric => {
                let offset = self.convert(Op::Extend(Sign::Unsigned), from, to, values);
                let offset = self.in_register(offset);
                self.compute(
                    if op == Op::SharedToGeneric { "cvta.shared.u64" } else { "cvta.shared::cluster.u64" },
                    to,
                    &[offset],
                )
            }
            Op::GenericToShared => {
                let generic = self.in_register(value);
                let offset = self.compute("cvta.to.shared.u64", from, &[generic]);
                self.convert(Op::Truncate, from, to, &[offset])
            }
            Op::IsShared | Op::IsLocal => {
                let generic = self.in_register(value);
                self.compute(if op == Op::IsShared { "isspacep.shared" } else { "isspacep.local" }, to, &[generic])
            }
            _ => unreachable!("it is a conversion"),
        }
    }

    /// Of a 16-bit float, which is exact.
    pub(super) fn widened(&mut self, value: Operand, from: Type) -> Operand {
        self.convert(Op::FloatToFloat(Rounding::Nearest), from, Type::F32, &[value])
    }
}
