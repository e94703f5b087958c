//! Which floats are never less than zero, so that a compiler may have dropped a body's tests for that.

use reloom_ir::graph::Value;
use reloom_ir::{Approximation, Op, Sign, eval};

use super::Analysis;

/// LLVM looks no further.
const DEEPEST: u32 = 8;

impl Analysis<'_> {
    /// It may still be -0 or NaN.
    pub fn is_not_negative(&self, value: Value) -> bool {
        self.is_not_negative_within(value, DEEPEST)
    }

    fn is_not_negative_within(&self, value: Value, depth: u32) -> bool {
        let Some((op, operands)) = self.pure(value).filter(|_| depth > 0) else { return false };
        let holds = |at: usize| self.is_not_negative_within(operands[at], depth - 1);
        let holds_for_product = || self.bits_of(operands[0]) == self.bits_of(operands[1]) || (holds(0) && holds(1));
        let ty = self.graph.values[value];
        let is_number = |at: usize| matches!(self.pure(operands[at]), Some((Op::Constant(bits), _)) if eval::to_f64(ty, bits) >= 0.0);
        match op {
            Op::Constant(bits) => bits >> (ty.bits() - 1) == 0,
            Op::FAbs | Op::Saturate | Op::FSqrt(_) | Op::IntToFloat(Sign::Unsigned, _) => true,
            Op::Approximate { function: Approximation::Exp2, .. } => true,
            Op::Bitcast => ty.bits() >= 32 && holds(0),
            Op::FloatToFloat(_) | Op::Flush => holds(0),
            Op::FMul(_) => holds_for_product(),
            Op::Fma(_) => holds_for_product() && holds(2),
            Op::FAdd(_) | Op::FMin(_) => holds(0) && holds(1),
            Op::FMax(_) => is_number(0) || is_number(1) || (holds(0) && holds(1)),
            Op::Select => holds(1) && holds(2),
            _ => false,
        }
    }

    fn bits_of(&self, value: Value) -> Value {
        match self.pure(value) {
            Some((Op::Bitcast, &[operand])) if self.graph.values[operand].bits() >= 32 => self.bits_of(operand),
            _ => value,
        }
    }
}
