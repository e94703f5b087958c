//! Floating-point arithmetic, on scalars and on packed pairs.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{Approximation, FloatMode, NanRule, Op, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction};

impl<'a> Translator<'a> {
    fn float_type(&mut self) -> Translated<DataType> {
        let data = self.modifiers.data_type()?;
        require(data.ty.is_float()).map(|()| data)
    }

    pub(super) fn flushed(&mut self, value: Value, flush: bool) -> Value {
        if flush { self.apply(Op::Flush, &[value]) } else { value }
    }

    /// Negative numbers become zero, and NaN stays.
    pub(super) fn rectified(&mut self, value: Value) -> Value {
        self.with(Op::FMax(NanRule::Propagate), value, 0)
    }

    pub(super) fn float_arithmetic(&mut self, instruction: &Instruction<'a>) -> Translated {
        if instruction.has("approx") || instruction.has("full") {
            return self.approximation(instruction);
        }
        let data = self.float_type()?;
        let (rounding, flush) = (self.modifiers.rounding(), self.modifiers.flag("ftz"));
        // PTX has no flushing arithmetic on doubles, except for what it only accepts there and ignores.
        require(!flush || data.ty != Type::F64)?;
        let mode = FloatMode { rounding: rounding.unwrap_or_default(), flush, contract: rounding.is_none() };
        let op = match instruction.opcode {
            "add" => Op::FAdd(mode),
            "sub" => Op::FSub(mode),
            "mul" => Op::FMul(mode),
            _ if rounding.is_none() => return Err(Fault::Unsupported),
            "fma" | "mad" => Op::Fma(mode),
            "sqrt" => Op::FSqrt(mode),
            _ => Op::FDiv(mode),
        };
        let (saturate, relu) = (self.modifiers.flag("sat"), self.modifiers.flag("relu"));
        let is_reciprocal = instruction.opcode == "rcp";
        let operands = self.destination_and_sources(instruction, op.arity() - usize::from(is_reciprocal))?;
        self.lanewise(operands, data, |this, values| {
            let mut result = if is_reciprocal {
                let one = this.float(data.ty, 1.0);
                this.apply(op, &[one, values[0]])
            } else {
                this.apply(op, values)
            };
            if relu {
                result = this.rectified(result);
            }
            if saturate { this.apply(Op::Saturate, &[result]) } else { result }
        })
    }

    pub(super) fn approximation(&mut self, instruction: &Instruction<'a>) -> Translated {
        let data = self.float_type()?;
        let is_full = self.modifiers.required(&[("approx", false), ("full", true)])?;
        let function = match (instruction.opcode, is_full, data.ty) {
            ("div", true, Type::F32) => Approximation::DivideFull,
            ("div", false, Type::F32) => Approximation::Divide,
            ("rcp", false, Type::F32 | Type::F64) => Approximation::Reciprocal,
            ("rsqrt", false, Type::F32 | Type::F64) => Approximation::ReciprocalSqrt,
            ("sqrt", false, Type::F32) => Approximation::Sqrt,
            ("sin", false, Type::F32) => Approximation::Sin,
            ("cos", false, Type::F32) => Approximation::Cos,
            ("lg2", false, Type::F32) => Approximation::Log2,
            ("ex2", false, Type::F16 | Type::BF16 | Type::F32) => Approximation::Exp2,
            ("tanh", false, Type::F16 | Type::BF16 | Type::F32) => Approximation::Tanh,
            _ => return Err(Fault::Unsupported),
        };
        let op = Op::Approximate { function, flush: self.modifiers.flag("ftz") };
        self.lanewise(self.destination_and_sources(instruction, op.arity())?, data, |this, values| {
            this.apply(op, values)
        })
    }

    /// The instructions that choose among their operands' bits and never round.
    pub(super) fn float_selection(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (data, flush) = (self.float_type()?, self.modifiers.flag("ftz"));
        let mut nan_rule = || if self.modifiers.flag("NaN") { NanRule::Propagate } else { NanRule::Ignore };
        let op = match instruction.opcode {
            "abs" => Op::FAbs,
            "neg" => Op::FNeg,
            "min" => Op::FMin(nan_rule()),
            "max" => Op::FMax(nan_rule()),
            _ => Op::CopySign,
        };
        let is_extreme = matches!(op, Op::FMin(_) | Op::FMax(_));
        let magnitudes = is_extreme && self.modifiers.flag("abs");
        let count = if is_extreme && instruction.operands.len() == 4 { 3 } else { op.arity() };
        self.lanewise(self.destination_and_sources(instruction, count)?, data, |this, values| {
            let mut values: Values = values.iter().map(|&value| this.flushed(value, flush)).collect();
            if magnitudes {
                values.iter_mut().for_each(|value| *value = this.apply(Op::FAbs, &[*value]));
            }
            match op {
                // PTX names the sign first.
                Op::CopySign => this.apply(op, &[values[1], values[0]]),
                _ if is_extreme => values[1..].iter().fold(values[0], |best, &next| this.apply(op, &[best, next])),
                _ => this.apply(op, &values),
            }
        })
    }
}
