//! Lower bounds on floats, by which a compiler may have dropped some of a body's tests.

use reloom_ir::graph::Value;
use reloom_ir::{Approximation, NanRule, Op, Rounding, Sign, Type, eval};

use super::Analysis;

/// LLVM looks no further.
const DEEPEST: u32 = 8;

/// What is known of a float, unless it is NaN. Each implies those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Floor {
    #[default]
    None,
    /// Its sign is clear.
    Zero,
    /// It is neither zero nor subnormal.
    Normal,
}

pub fn least_normal(ty: Type) -> f64 {
    if ty == Type::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

impl Analysis<'_> {
    /// Of the value's bits, read as a `float` or a `double`.
    pub fn floor(&self, value: Value) -> Floor {
        self.floor_within(value, DEEPEST)
    }

    fn floor_within(&self, value: Value, depth: u32) -> Floor {
        let ty = match self.graph.values[value] {
            Type::I32 | Type::F32 => Type::F32,
            Type::I64 | Type::F64 => Type::F64,
            _ => return Floor::None,
        };
        let Some((op, operands)) = self.pure(value).filter(|_| depth > 0) else { return Floor::None };
        let of = |at: usize| self.floor_within(operands[at], depth - 1);
        let product = || {
            let is_square = self.bits_of(operands[0]) == self.bits_of(operands[1]);
            if is_square { Floor::Zero } else { of(0).min(of(1)).min(Floor::Zero) }
        };
        let sum = |a: Floor, b: Floor| if a.min(b) == Floor::None { Floor::None } else { a.max(b) };
        let of_number = |at: usize| match self.pure(operands[at]) {
            Some((Op::Constant(bits), _)) if !eval::to_f64(ty, bits).is_nan() => of(at),
            _ => Floor::None,
        };
        match op {
            Op::Constant(bits) if eval::to_f64(ty, bits) >= least_normal(ty) => Floor::Normal,
            Op::Constant(bits) if eval::to_f64(ty, bits).is_sign_positive() => Floor::Zero,
            Op::Saturate | Op::IntToFloat(Sign::Unsigned, _) => Floor::Zero,
            Op::Approximate { function: Approximation::Exp2, .. } => Floor::Zero,
            Op::FAbs => of(0).max(Floor::Zero),
            Op::Bitcast | Op::FSqrt(_) | Op::Flush => of(0),
            Op::FloatToFloat(_) => of(0).min(Floor::Zero),
            Op::FMul(_) | Op::FDiv(_) => product(),
            Op::Fma(mode) if mode.rounding == Rounding::Nearest => sum(product(), of(2)),
            Op::FAdd(mode) if mode.rounding == Rounding::Nearest => sum(of(0), of(1)),
            Op::FMin(_) => of(0).min(of(1)),
            Op::FMax(NanRule::Ignore) => of(0).min(of(1)).max(of_number(0)).max(of_number(1)),
            Op::Select => of(1).min(of(2)),
            _ => Floor::None,
        }
    }

    /// The same bits, before any bitcast.
    pub fn bits_of(&self, value: Value) -> Value {
        match self.pure(value) {
            Some((Op::Bitcast, &[operand])) => self.bits_of(operand),
            _ => value,
        }
    }
}
