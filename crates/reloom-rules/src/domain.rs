//! What each operation does to ranges and to known bits. The tree and the readers of machine code both use these.

use reloom_ir::{Axis, Builtin, LaunchBounds, Op, Sign, Type};

/// Far beyond any type, and far enough from the ends of `i128` that a sum of ranges cannot overflow.
const SATURATED: i128 = 1 << 110;

/// An index of up to this many elements is far from overflowing any type.
const LARGEST_SMALL: i128 = 1 << 24;

/// Inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    #[inline]
    pub fn just(value: i128) -> Self {
        Self { low: value, high: value }
    }

    #[inline]
    pub fn below(end: i128) -> Self {
        Self { low: 0, high: end - 1 }
    }

    /// Every value of the type, read as signed.
    #[inline]
    pub fn of(ty: Type) -> Self {
        Self::of_sign(ty, Sign::Signed)
    }

    #[inline]
    pub fn of_sign(ty: Type, sign: Sign) -> Self {
        let low = if sign == Sign::Signed { -(1 << (ty.bits() - 1)) } else { 0 };
        Self { low, high: low + i128::from(ty.mask()) }
    }

    #[inline]
    pub fn is_within(self, other: Range) -> bool {
        self.low >= other.low && self.high <= other.high
    }

    pub fn is_small(self) -> bool {
        self.is_within(Range { low: -LARGEST_SMALL, high: LARGEST_SMALL })
    }

    /// Whether an end may be short of the truth, because computing it overflowed.
    #[inline]
    pub fn is_saturated(self) -> bool {
        self.low.unsigned_abs().max(self.high.unsigned_abs()) >= SATURATED.unsigned_abs() / 2
    }

    pub fn intersect(self, other: Range) -> Option<Range> {
        Some(Self { low: self.low.max(other.low), high: self.high.min(other.high) }).filter(|it| it.low <= it.high)
    }

    #[inline]
    pub fn union(self, other: Range) -> Range {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    #[inline]
    pub fn plus(self, other: Range) -> Range {
        let sum = Self { low: self.low + other.low, high: self.high + other.high };
        if self.is_saturated() || other.is_saturated() { Self { low: -SATURATED, high: SATURATED } } else { sum }
    }

    pub fn times(self, other: Range) -> Range {
        self.scaled(other.low).union(self.scaled(other.high))
    }

    #[inline]
    pub fn scaled(self, factor: i128) -> Range {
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

    /// What the hardware, and a kernel's bounds, allow.
    pub fn of_builtin(builtin: Builtin, bounds: &LaunchBounds) -> Range {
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
            Builtin::GridWorkspace { .. } => Range::below(1 << 32),
            Builtin::Cluster(value) => Range { low: value.bounds()[0].into(), high: value.bounds()[1].into() },
        }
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

/// The bits that may be set in a result, given those of the operands. `count` is a shift's, if that is constant.
#[inline]
pub fn possible_bits(op: Op, ty: Type, from: Type, count: Option<u64>, bits: impl Fn(usize) -> u64) -> u64 {
    let up_to = |most: Option<u64>| most.map_or(u64::MAX, |most| u64::MAX.unbounded_shr(most.leading_zeros()));
    let zeros = |at: usize| bits(at).trailing_zeros();
    let above = |zeros: u32| u64::MAX.unbounded_shl(zeros);
    let (count, is_positive) = (count.map(|it| it.min(64) as u32), || bits(0) <= from.mask() >> 1);
    let possible = match op {
        Op::Constant(bits) => bits,
        Op::Builtin(builtin) => up_to(Range::of_builtin(builtin, &LaunchBounds::default()).high.try_into().ok()),
        Op::And => bits(0) & bits(1),
        Op::Or | Op::Xor => bits(0) | bits(1),
        Op::Add => up_to(bits(0).checked_add(bits(1))) & above(zeros(0).min(zeros(1))),
        Op::Sub => above(zeros(0).min(zeros(1))),
        Op::Mul => up_to(bits(0).checked_mul(bits(1))) & above(zeros(0) + zeros(1)),
        Op::Select => bits(1) | bits(2),
        Op::Truncate | Op::Extend(Sign::Unsigned) => bits(0),
        Op::Neg | Op::Extend(Sign::Signed) => above(zeros(0)),
        Op::Shl => count.map_or(above(zeros(0)), |count| bits(0).unbounded_shl(count)),
        Op::Shr(sign) if sign == Sign::Unsigned || is_positive() => {
            count.map_or(up_to(Some(bits(0))), |count| bits(0).unbounded_shr(count))
        }
        _ => u64::MAX,
    };
    possible & ty.mask()
}
