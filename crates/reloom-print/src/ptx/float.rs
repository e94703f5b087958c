//! Floating-point operations, each with the rounding that it had.

use reloom_ir::tree::Expr;
use reloom_ir::{Approximation, FloatMode, NanRule, Op, Rounding, Sign, Type, eval};

use super::function::Writer;
use super::operand::{Operand, rounding_name};
use crate::floats::{before_flush, is_narrow, rounded};
use crate::ptx_types::numeric_type;

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

impl Writer<'_, '_> {
    pub(super) fn float_expression(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Operand {
        let name = match op {
            Op::FNeg => "neg",
            Op::FAbs => "abs",
            Op::FMin(NanRule::Ignore) => "min",
            Op::FMax(NanRule::Ignore) => "max",
            _ => "",
        };
        match if name.is_empty() { (false, self.values(operands)) } else { self.unflushed(operands) } {
            (true, values) => self.float_instruction(&format!("{name}.ftz"), ty, &values),
            (false, values) => self.float(op, ty, &values),
        }
    }

    /// The operands' values, and whether they are from before a flush that the instruction must do with `.ftz`.
    pub(super) fn unflushed(&mut self, operands: &[Expr]) -> (bool, Vec<Operand>) {
        let inner = before_flush(&self.tree.expressions, operands);
        (inner.is_some(), self.values(inner.as_deref().unwrap_or(operands)))
    }

    /// Instructions on 16-bit floats take no literals.
    pub(super) fn float_operand(&mut self, value: Operand, ty: Type) -> Operand {
        if is_narrow(ty) { self.in_register(value) } else { value }
    }

    fn float_instruction(&mut self, name: &str, ty: Type, values: &[Operand]) -> Operand {
        let values: Vec<Operand> = values.iter().map(|&it| self.float_operand(it, ty)).collect();
        self.compute(format!("{name}.{}", numeric_type(ty, Sign::Signed)), ty, &values)
    }

    fn float(&mut self, op: Op, ty: Type, values: &[Operand]) -> Operand {
        if let Some((name, _, mode)) = rounded(op) {
            return self.arithmetic(op, name, mode, ty, values);
        }
        let to_itself = |modifier: &str| format!("cvt.{modifier}.{}", numeric_type(ty, Sign::Signed));
        match op {
            Op::Approximate { function, flush } => self.approximation(function, flush, ty, values),
            Op::FNeg if ty == Type::BF16 && !self.has(80) => self.with_bits(Op::Xor, ty, values[0], sign_bit(ty)),
            Op::FAbs if ty == Type::BF16 && !self.has(80) => self.with_bits(Op::And, ty, values[0], sign_bit(ty) - 1),
            Op::FNeg => self.float_instruction("neg", ty, values),
            Op::FAbs => self.float_instruction("abs", ty, values),
            Op::CopySign if is_narrow(ty) => {
                let magnitude = self.with_bits(Op::And, ty, values[0], sign_bit(ty) - 1);
                let sign = self.with_bits(Op::And, ty, values[1], sign_bit(ty));
                self.compute("or.b16", ty, &[magnitude, sign])
            }
            // PTX names the sign first.
            Op::CopySign => self.float_instruction("copysign", ty, &[values[1], values[0]]),
            Op::Flush if ty == Type::F32 => self.float_instruction(&to_itself("ftz"), ty, values),
            Op::Flush => {
                let exponent = self.with_bits(Op::And, ty.as_integer(), values[0], eval::from_f64(ty, f64::INFINITY));
                let zero = Operand::literal(ty.as_integer(), 0);
                let is_tiny = self.compute(format!("setp.eq.b{}", ty.bits()), Type::Bool, &[exponent, zero]);
                let sign = self.with_bits(Op::And, ty, values[0], sign_bit(ty));
                self.select(ty, is_tiny, sign, values[0])
            }
            Op::FMin(_) | Op::FMax(_) if is_narrow(ty) && !self.has(80) => self.through_single(op, ty, values),
            Op::FMin(rule) | Op::FMax(rule) => {
                self.extreme(if matches!(op, Op::FMin(_)) { "min" } else { "max" }, rule, ty, values)
            }
            Op::Saturate | Op::RoundToWhole(_) if ty == Type::BF16 => self.through_single(op, ty, values),
            Op::Saturate => self.float_instruction(&to_itself("sat"), ty, values),
            Op::RoundToWhole(rounding) => {
                self.float_instruction(&to_itself(&format!("{}i", rounding_name(rounding))), ty, values)
            }
            _ => self.refuse(&format!("the operation {op:?}")),
        }
    }

    /// An operation on the value's bits, which gives a `ty` of the same width.
    fn with_bits(&mut self, op: Op, ty: Type, value: Operand, bits: u64) -> Operand {
        let values = vec![self.in_register(value), Operand::Literal(ty.as_integer(), bits)];
        self.integer(op, ty.as_integer(), ty, values)
    }

    fn extreme(&mut self, name: &str, rule: NanRule, ty: Type, values: &[Operand]) -> Operand {
        if rule == NanRule::Ignore {
            return self.float_instruction(name, ty, values);
        }
        if ty != Type::F64 && self.has(80) {
            return self.float_instruction(&format!("{name}.NaN"), ty, values);
        }
        let has_nan = self.compute(format!("setp.nan.f{}", ty.bits()), Type::Bool, values);
        let (nan, number) = (self.float_instruction("add.rn", ty, values), self.float_instruction(name, ty, values));
        self.select(ty, has_nan, nan, number)
    }

    /// Computes a 16-bit float as an `F32`, which has enough bits that the second rounding does no harm.
    fn through_single(&mut self, op: Op, ty: Type, values: &[Operand]) -> Operand {
        let singles: Vec<Operand> = values.iter().map(|&it| self.widened(it, ty)).collect();
        let result = self.float(op, Type::F32, &singles);
        let rounding = rounded(op).map_or(Rounding::Nearest, |(_, _, mode)| mode.rounding);
        self.convert(Op::FloatToFloat(rounding), Type::F32, ty, &[result])
    }

    /// Flushes by other instructions, for one that has no `.ftz`.
    fn flushing(
        &mut self,
        ty: Type,
        values: &[Operand],
        plain: impl FnOnce(&mut Self, &[Operand]) -> Operand,
    ) -> Operand {
        let flushed: Vec<Operand> = values.iter().map(|&it| self.float(Op::Flush, ty, &[it])).collect();
        let result = plain(self, &flushed);
        self.float(Op::Flush, ty, &[result])
    }

    fn arithmetic(&mut self, op: Op, name: &str, mode: FloatMode, ty: Type, values: &[Operand]) -> Operand {
        let (is_nearest, may_fuse) = (mode.rounding == Rounding::Nearest, matches!(name, "add" | "sub" | "mul"));
        let is_native = !is_narrow(ty) || is_nearest && (may_fuse || name == "fma");
        if mode.flush && !(is_native && matches!(ty, Type::F32 | Type::F16)) {
            let unflushed = FloatMode { flush: false, ..mode };
            return self.flushing(ty, values, |this, values| this.arithmetic(op, name, unflushed, ty, values));
        }
        if !is_native {
            return self.through_single(op, ty, values);
        }
        if ty == Type::BF16 && !self.has(90) {
            self.require(80, "arithmetic on `bf16`");
            let number = |value: f64| Operand::Literal(ty, eval::from_f64(ty, value));
            let operands = match name {
                "add" => [values[0], number(1.0), values[1]],
                "sub" => [values[1], number(-1.0), values[0]],
                "mul" => [values[0], values[1], number(-0.0)],
                _ => [values[0], values[1], values[2]],
            };
            return self.float_instruction("fma.rn", ty, &operands);
        }
        let is_free = may_fuse && is_nearest && mode.contract;
        let rounding = if is_free { String::new() } else { format!(".{}", rounding_name(mode.rounding)) };
        let is_reciprocal = name == "div" && values[0] == Operand::Literal(ty, eval::from_f64(ty, 1.0));
        let (name, values) = if is_reciprocal { ("rcp", &values[1..]) } else { (name, values) };
        self.float_instruction(&format!("{name}{rounding}{}", if mode.flush { ".ftz" } else { "" }), ty, values)
    }

    fn approximation(&mut self, function: Approximation, flush: bool, ty: Type, values: &[Operand]) -> Operand {
        use Approximation::*;
        let name = match function {
            Exp2 => "ex2.approx",
            Log2 => "lg2.approx",
            Sin => "sin.approx",
            Cos => "cos.approx",
            Tanh => "tanh.approx",
            Reciprocal => "rcp.approx",
            ReciprocalSqrt => "rsqrt.approx",
            Sqrt => "sqrt.approx",
            Divide => "div.approx",
            DivideFull => "div.full",
        };
        match (function, ty, flush) {
            (Tanh, _, true) | (Exp2, Type::F16, true) => {
                return self.flushing(ty, values, |this, values| this.approximation(function, false, ty, values));
            }
            (Tanh | Exp2, Type::F16, _) | (Tanh, Type::F32, _) => self.require(75, name),
            (Tanh, Type::BF16, _) | (Exp2, Type::BF16, true) => self.require(90, name),
            (_, Type::F32, _) | (ReciprocalSqrt, Type::F64, _) | (Reciprocal, Type::F64, true) => {}
            _ => return self.refuse(&format!("this `{name}` of `{}`", numeric_type(ty, Sign::Signed))),
        }
        self.float_instruction(&format!("{name}{}", if flush { ".ftz" } else { "" }), ty, values)
    }
}
