//! The least and greatest values of integer expressions.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Axis, Builtin, Op, Sign, Type};

use super::Linear;
use crate::code::Code;

/// Far beyond any type, and far enough from the ends of `i128` that a sum of ranges cannot overflow.
const SATURATED: i128 = 1 << 110;

/// Inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub fn just(value: i128) -> Self {
        Self { low: value, high: value }
    }

    pub fn below(end: i128) -> Self {
        Self { low: 0, high: end - 1 }
    }

    /// Every value of the type, read as signed.
    pub fn of(ty: Type) -> Self {
        Self::of_sign(ty, Sign::Signed)
    }

    pub fn of_sign(ty: Type, sign: Sign) -> Self {
        let low = if sign == Sign::Signed { -(1 << (ty.bits() - 1)) } else { 0 };
        Self { low, high: low + i128::from(ty.mask()) }
    }

    pub fn is_within(self, other: Range) -> bool {
        self.low >= other.low && self.high <= other.high
    }

    /// Whether an end may be short of the truth, because computing it overflowed.
    pub fn is_saturated(self) -> bool {
        self.low.unsigned_abs().max(self.high.unsigned_abs()) >= SATURATED.unsigned_abs() / 2
    }

    pub fn intersect(self, other: Range) -> Option<Range> {
        Some(Self { low: self.low.max(other.low), high: self.high.min(other.high) }).filter(|it| it.low <= it.high)
    }

    pub fn union(self, other: Range) -> Range {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn plus(self, other: Range) -> Range {
        let sum = Self { low: self.low + other.low, high: self.high + other.high };
        if self.is_saturated() || other.is_saturated() { Self { low: -SATURATED, high: SATURATED } } else { sum }
    }

    pub fn times(self, other: Range) -> Range {
        self.scaled(other.low).union(self.scaled(other.high))
    }

    fn scaled(self, factor: i128) -> Range {
        let product = |end: i128| match (i64::try_from(end), i64::try_from(factor)) {
            // Checking a product of 128 bits for overflow is many times slower.
            (Ok(end), Ok(factor)) => i128::from(end) * i128::from(factor),
            _ => end.saturating_mul(factor),
        };
        let product = |end: i128| product(end).clamp(-SATURATED, SATURATED);
        Self::just(product(self.low)).union(Self::just(product(self.high)))
    }

    /// The same bit patterns of this type, read with or without a sign.
    pub fn read_as(self, ty: Type, sign: Sign) -> Range {
        if sign == Sign::Signed || self.low >= 0 { self } else { Self::of_sign(ty, sign) }
    }

    /// What an operation on integers would give if it could not overflow. `from` is the first operand's type.
    pub fn of_operation(op: Op, ty: Type, from: Type, mut operand: impl FnMut(usize) -> Range) -> Option<Range> {
        let negated = |range: Range| range.scaled(-1);
        Some(match op {
            Op::Constant(bits) => Range::just(ty.signed(bits).into()),
            Op::Add => operand(0).plus(operand(1)),
            Op::Sub => operand(0).plus(negated(operand(1))),
            Op::Mul => operand(0).times(operand(1)),
            Op::Neg => negated(operand(0)),
            Op::Abs => Range { low: 0, high: operand(0).union(negated(operand(0))).high },
            Op::Select => operand(1).union(operand(2)),
            Op::Extend(sign) if from == Type::Bool => Range::of_sign(from, sign),
            Op::Extend(sign) => operand(0).read_as(from, sign),
            Op::Truncate => operand(0),
            Op::PopCount | Op::LeadingZeros => Range { low: 0, high: from.bits().into() },
            Op::Min(sign) | Op::Max(sign) => {
                let [a, b] = [0, 1].map(|it| operand(it).read_as(from, sign));
                let pick = if op == Op::Min(sign) { i128::min } else { i128::max };
                Range { low: pick(a.low, b.low), high: pick(a.high, b.high) }
            }
            Op::And => {
                Range { low: 0, high: [0, 1].map(operand).iter().filter(|it| it.low >= 0).map(|it| it.high).min()? }
            }
            Op::Or | Op::Xor => {
                let both = Some(operand(0).union(operand(1))).filter(|it| it.low >= 0)?;
                Range::below((both.high as u128 + 1).checked_next_power_of_two()?.try_into().ok()?)
            }
            Op::Shl => {
                let count = Some(operand(1)).filter(|it| it.is_within(Range::below(64)))?;
                operand(0).times(Range { low: 1 << count.low, high: 1 << count.high })
            }
            Op::Shr(sign) => {
                let (value, count) = (operand(0).read_as(from, sign), operand(1).read_as(Type::I32, Sign::Unsigned));
                let ends = |count: i128| Range { low: value.low >> count.min(64), high: value.high >> count.min(64) };
                ends(count.low).union(ends(count.high))
            }
            Op::Div(sign) | Op::Rem(sign) => {
                let [value, divisor] = [0, 1].map(|it| operand(it).read_as(from, sign));
                let divisor = Some(divisor).filter(|it| it.low > 0)?;
                if op == Op::Div(sign) {
                    let ends = |divisor: i128| Range { low: value.low / divisor, high: value.high / divisor };
                    ends(divisor.low).union(ends(divisor.high))
                } else {
                    Range { low: value.low.clamp(1 - divisor.high, 0), high: value.high.clamp(0, divisor.high - 1) }
                }
            }
            _ => return None,
        })
    }
}

impl Code<'_> {
    /// Of the expression read as signed.
    pub fn range(&mut self, expr: Expr) -> Range {
        if let Some(&known) = self.algebra.memo.ranges.get(expr) {
            return known;
        }
        let whole = Range::of(self.ty(expr));
        let range = self.unwrapped_range(expr, &mut Self::range).filter(|it| it.is_within(whole)).unwrap_or(whole);
        self.algebra.memo.ranges.insert(expr, range);
        range
    }

    pub fn range_of_sum(&mut self, sum: &Linear) -> Range {
        let plain = self.range_of_terms(sum);
        if !self.may_have_remainders(sum) {
            return plain;
        }
        let digits = self.with_remainders(sum);
        self.range_of_terms(&digits).intersect(plain).unwrap_or(plain)
    }

    fn range_of_terms(&mut self, sum: &Linear) -> Range {
        let each = sum.terms.iter().map(|&(atom, factor)| self.range_of_atom(atom).scaled(factor));
        each.fold(Range::just(sum.constant), Range::plus)
    }

    /// In a sum, a product stands for the mathematical product.
    fn range_of_atom(&mut self, atom: Expr) -> Range {
        match self.operands_of(atom, Op::Mul) {
            Some([a, b]) => self.range_of_atom(a).times(self.range_of_atom(b)),
            None => match self.as_wrapped(atom) {
                Some((word, sign)) => {
                    let range = self.range(word).read_as(self.ty(word), sign);
                    let zeros = self.trailing_zeros(word).min(31);
                    Range { high: (range.high >> zeros << zeros).max(range.low), ..range }
                }
                None => self.range(atom),
            },
        }
    }

    /// What the node would give if it could not overflow, given the ranges of its operands.
    pub fn unwrapped_range(&mut self, expr: Expr, of: &mut impl FnMut(&mut Self, Expr) -> Range) -> Option<Range> {
        let node = self[expr].clone();
        let op = match node.kind {
            Kind::Op(op) if node.ty.is_integer() => op,
            Kind::Variable(variable) => return self.algebra.ranges.get(&variable).copied(),
            _ => return None,
        };
        if let Op::Builtin(builtin) = op {
            return Some(self.range_of_builtin(builtin));
        }
        let from = node.operands.first().map_or(node.ty, |&it| self.ty(it));
        Range::of_operation(op, node.ty, from, |index| of(self, node.operands[index]))
    }

    fn range_of_builtin(&self, builtin: Builtin) -> Range {
        let bounds = &self.interface.bounds;
        let threads = |axis: Axis| {
            let most = bounds.required_threads.map(|shape| shape[axis as usize]).or(bounds.threads());
            i128::from(most.unwrap_or(u32::MAX).clamp(1, if axis == Axis::Z { 64 } else { 1024 }))
        };
        let blocks = |axis: Axis| if axis == Axis::X { i32::MAX.into() } else { 65535 };
        match builtin {
            Builtin::ThreadIndex(axis) => Range::below(threads(axis)),
            Builtin::BlockSize(axis) => Range { low: 1, high: threads(axis) },
            Builtin::BlockIndex(axis) => Range::below(blocks(axis)),
            Builtin::GridSize(axis) => Range { low: 1, high: blocks(axis) },
            Builtin::Lane => Range::below(32),
            Builtin::DynamicSharedSize => Range::below(1 << 24),
        }
    }
}
