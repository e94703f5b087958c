//! Intervals of integers.

use reloom_ir::Sign;

/// An end this far out stands for no bound. It leaves room to add ends without overflow.
pub const UNBOUNDED: i128 = 1 << 120;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub const ALL: Self = Self { low: -UNBOUNDED, high: UNBOUNDED };
    pub const NATURAL: Self = Self { low: 0, high: UNBOUNDED };
    pub const FLAG: Self = Self { low: 0, high: 1 };

    pub fn new(low: i128, high: i128) -> Self {
        Self { low: low.clamp(-UNBOUNDED, UNBOUNDED - 1), high: high.clamp(1 - UNBOUNDED, UNBOUNDED) }
    }

    pub fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// The numbers that a word of this width can stand for.
    pub fn of_word(bits: u32, sign: Sign) -> Self {
        let low = if sign == Sign::Signed { -(1 << (bits - 1)) } else { 0 };
        Self { low, high: low + (1 << bits) - 1 }
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn is_bounded(self) -> bool {
        self.low > -UNBOUNDED && self.high < UNBOUNDED
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn contains(self, value: i128) -> bool {
        self.low <= value && value <= self.high
    }

    /// One less than the number of values.
    pub fn width(self) -> i128 {
        if self.is_bounded() { self.high - self.low } else { UNBOUNDED }
    }

    pub fn magnitude(self) -> i128 {
        self.low.abs().max(self.high.abs())
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn plus(self, other: Self) -> Self {
        let low = if self.low.min(other.low) == -UNBOUNDED { -UNBOUNDED } else { self.low + other.low };
        let high = if self.high.max(other.high) == UNBOUNDED { UNBOUNDED } else { self.high + other.high };
        Self::new(low, high)
    }

    pub fn scaled(self, factor: i128) -> Self {
        let (a, b) = match factor {
            1 => (self.low, self.high),
            -1 => (-self.low, -self.high),
            _ => (product(self.low, factor), product(self.high, factor)),
        };
        Self::new(a.min(b), a.max(b))
    }

    pub fn times(self, other: Self) -> Self {
        self.scaled(other.low).union(self.scaled(other.high))
    }

    /// Of the quotients by a positive divisor, rounded down.
    pub fn floor(self, divisor: i128) -> Self {
        if divisor == 1 {
            return self;
        }
        let end = |it: i128| if it.abs() == UNBOUNDED { it } else { floor_div(it, divisor) };
        Self { low: end(self.low), high: end(self.high) }
    }

    /// Of the integers whose multiples by a positive factor are in this range.
    pub fn divided(self, factor: i128) -> Self {
        Self { low: -self.scaled(-1).floor(factor).high, high: self.floor(factor).high }
    }
}

/// Saturates. Nearly all operands are short, and the test for overflow of long ones is slow.
#[inline]
pub fn product(a: i128, b: i128) -> i128 {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
        _ if a.unsigned_abs().leading_zeros() + b.unsigned_abs().leading_zeros() > 128 => a * b,
        _ => a.saturating_mul(b),
    }
}

/// The divisor is positive.
#[inline]
pub fn floor_div(dividend: i128, divisor: i128) -> i128 {
    match (i64::try_from(dividend), i64::try_from(divisor)) {
        _ if divisor & (divisor - 1) == 0 => dividend >> divisor.trailing_zeros(),
        (Ok(a), Ok(b)) => a.div_euclid(b).into(),
        _ => dividend.div_euclid(divisor),
    }
}

/// The quotient by a positive divisor that leaves the remainder nearest to zero, and a positive one at a tie.
pub fn nearest_div(dividend: i128, divisor: i128) -> i128 {
    floor_div(dividend + (divisor - 1) / 2, divisor)
}

pub fn gcd(a: i128, b: i128) -> i128 {
    let (mut a, mut b) = (a.abs(), b.abs());
    while b > 1 {
        (a, b) = (b, a - floor_div(a, b) * b);
    }
    if b == 1 { 1 } else { a }
}
