//! The operations on floats and doubles. Only signs are looked into, and no two NaNs are told apart.

use std::ops::{Mul, Neg};

use reloom_flow::Kind;
use reloom_ir::{Approximation, FloatMode, FloatRelation, Op, Relation, Rounding, Sign, Type, eval};

use crate::{Pair, Word};

const SIGN_BIT: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq)]
pub struct Float<'a> {
    pub bits: Pair<'a>,
    pub(crate) ty: Type,
}

impl<'a> Word<'a> {
    /// The float with these bits.
    pub fn as_float(self) -> Float<'a> {
        Float { bits: self.widened(), ty: Type::F32 }
    }

    /// Applies `MUFU.RCP64H` or `MUFU.RSQ64H`.
    pub fn upper_estimate(self, function: Approximation) -> Self {
        let whole = Pair { low: self.forms.constant(0), high: self };
        Pair::apply(Kind::Op(Op::Approximate { function, flush: true }), Type::F64, Type::F64, &[whole]).high
    }
}

impl<'a> Pair<'a> {
    /// The double with these bits.
    pub fn as_double(self) -> Float<'a> {
        Float { bits: self, ty: Type::F64 }
    }

    /// The `F32` that is this number, which has no sign.
    pub fn to_float(self, rounding: Rounding) -> Float<'a> {
        let is_exact = self.high.bound() == 0 && self.low.bound() <= 1 << f32::MANTISSA_DIGITS;
        let op = Op::IntToFloat(Sign::Unsigned, if is_exact { Rounding::Nearest } else { rounding });
        Self::apply(Kind::Op(op), Type::F32, Type::I64, &[self]).low.as_float()
    }
}

impl<'a> Float<'a> {
    /// A constant of the same type.
    pub fn number(self, value: f64) -> Self {
        Self { bits: self.bits.low.forms.pair(eval::from_f64(self.ty, value)), ..self }
    }

    /// The word that has the sign and the exponent.
    pub fn upper(self) -> Word<'a> {
        if self.ty == Type::F64 { self.bits.high } else { self.bits.low }
    }

    pub fn with_upper(self, word: Word<'a>) -> Self {
        Self { bits: if self.ty == Type::F64 { Pair { high: word, ..self.bits } } else { word.widened() }, ..self }
    }

    pub fn abs(self) -> Self {
        self.with_upper(self.upper() & !SIGN_BIT)
    }

    /// `condition ? self : otherwise`.
    pub fn if_else(self, condition: Word<'a>, otherwise: Self) -> Self {
        Self { bits: self.bits.if_else(condition, otherwise.bits), ..self }
    }

    /// An operation whose operands, if it has any others, and result all have this type.
    pub fn apply(self, op: Op, others: &[Self]) -> Self {
        let mut operands: Vec<Self> = [self].iter().chain(others).copied().collect();
        let order = |it: &Self| (it.bits.low.diagram, it.bits.high.diagram);
        match op {
            Op::FSub(mode) => return self.apply(Op::FAdd(mode), &[-others[0]]),
            Op::FAdd(_) => operands.sort_by_key(order),
            Op::FMul(_) | Op::Fma(_) => {
                // Of a factor and its negation, one is chosen, and the product's sign goes on the first.
                let are_negated = [0, 1].map(|index| operands[index].upper().summary().first_leaf >= SIGN_BIT);
                (0..2).filter(|&index| are_negated[index]).for_each(|index| operands[index] = -operands[index]);
                operands[..2].sort_by_key(order);
                if are_negated[0] != are_negated[1] {
                    operands[0] = -operands[0];
                }
            }
            _ => {}
        }
        let operands: Vec<Pair> = operands.iter().map(|it| it.bits).collect();
        Self { bits: Pair::apply(Kind::Op(op), self.ty, self.ty, &operands), ..self }
    }

    /// `self * factor + addend`, rounded to nearest.
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        self.fma_towards(Rounding::Nearest, factor, addend)
    }

    pub fn fma_towards(self, rounding: Rounding, factor: Self, addend: Self) -> Self {
        self.apply(Op::Fma(FloatMode { rounding, ..FloatMode::STRICT }), &[factor, addend])
    }

    pub fn flushed(self) -> Self {
        self.apply(Op::Flush, &[])
    }

    /// The hardware's estimate for a float, which flushes subnormals.
    pub fn estimate(self, function: Approximation) -> Self {
        self.apply(Op::Approximate { function, flush: true }, &[])
    }

    /// Rounded towards zero, to an integer of this type that has no sign.
    pub fn to_integer(self, ty: Type) -> Pair<'a> {
        Pair::apply(Kind::Op(Op::FloatToInt(Sign::Unsigned, Rounding::Zero)), ty, self.ty, &[self.bits])
    }

    /// False if either side is NaN.
    pub fn is(self, relation: Relation, other: Self) -> Word<'a> {
        let is_swapped = match relation {
            Relation::Eq | Relation::Ne => self.upper().diagram > other.upper().diagram,
            _ => matches!(relation, Relation::Gt | Relation::Ge),
        };
        let (relation, operands) = if is_swapped {
            (relation.swapped(), [other.bits, self.bits])
        } else {
            (relation, [self.bits, other.bits])
        };
        let op = Op::FCompare(FloatRelation { relation, unordered: false });
        Pair::apply(Kind::Op(op), Type::Bool, self.ty, &operands).low
    }
}

impl Neg for Float<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.with_upper(self.upper() ^ SIGN_BIT)
    }
}

impl Mul for Float<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.apply(Op::FMul(FloatMode::STRICT), &[other])
    }
}
