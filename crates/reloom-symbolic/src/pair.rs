//! The operations on 64-bit integers, and those that are atoms at any width.

use std::ops::{Add, Mul, Neg, Sub};

use reloom_flow::Kind;
use reloom_ir::{Type, eval};

use crate::Word;
use crate::diagram::Atom;

/// A value of any type, with zeros above it. A truth value fills the lower word.
#[derive(Clone, Copy, PartialEq)]
pub struct Pair<'a> {
    pub low: Word<'a>,
    pub high: Word<'a>,
}

impl<'a> Pair<'a> {
    pub fn as_constant(self) -> Option<u64> {
        Some(u64::from(self.high.as_constant()?) << 32 | u64::from(self.low.as_constant()?))
    }

    /// An operation of which nothing is known but what it gives for constants. It has at least one operand.
    pub fn apply(kind: Kind, ty: Type, from: Type, operands: &[Self]) -> Self {
        let forms = operands[0].low.forms;
        let constants: Option<Vec<u64>> = operands.iter().map(|it| it.as_constant()).collect();
        let bits = constants.map(|all| [0, 1, 2].map(|index| all.get(index).copied().unwrap_or(0)));
        if let (Kind::Op(op), Some([first, second, third])) = (kind, bits)
            && let Some(bits) = eval::eval(op, ty, from, [first & from.mask(), second, third])
        {
            return if ty == Type::Bool { forms.truth(bits != 0).widened() } else { forms.pair(bits) };
        }
        let words = || operands.iter().flat_map(|it| [it.low.diagram, it.high.diagram]).collect();
        let result = |is_high| Atom::Result { kind, ty, from, operands: words(), is_high };
        match ty.bits() {
            _ if ty == Type::Bool => forms.condition(result(false)).widened(),
            64 => Self { low: forms.atom(result(false), u32::MAX), high: forms.atom(result(true), u32::MAX) },
            _ => forms.atom(result(false), ty.mask() as u32).widened(),
        }
    }

    /// `condition ? self : otherwise`.
    pub fn if_else(self, condition: Word<'a>, otherwise: Self) -> Self {
        self.zip(otherwise, |a, b| condition.select(a, b))
    }

    pub(crate) fn zip(self, other: Self, function: impl Fn(Word<'a>, Word<'a>) -> Word<'a>) -> Self {
        Self { low: function(self.low, other.low), high: function(self.high, other.high) }
    }

    pub fn is_zero(self) -> Word<'a> {
        self.low.is_zero() & self.high.is_zero()
    }

    /// Without a sign.
    pub fn is_below(self, other: Self) -> Word<'a> {
        self.high.borrows(other.high, self.low.is_below(other.low))
    }

    /// The upper half of the product, without signs.
    pub fn high_product(self, other: Self) -> Self {
        let (a, b) = (self, other);
        let middle = Word::sum(&[a.low.high_product(b.low), a.low * b.high, a.high * b.low]);
        let upper = Word::sum(&[middle.high, a.low.high_product(b.high), a.high.high_product(b.low), a.high * b.high]);
        Self { low: upper.low, high: upper.high + a.high.high_product(b.high) }
    }

    fn plus(self, other: Self, carry: u32) -> Self {
        let lower = Word::sum(&[self.low, other.low, self.low.forms.constant(carry)]);
        Self { low: lower.low, high: Word::sum(&[self.high, other.high, lower.high]).low }
    }
}

impl Add for Pair<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.plus(other, 0)
    }
}

impl Sub for Pair<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.plus(Self { low: !other.low, high: !other.high }, 1)
    }
}

impl Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.low.forms.pair(0) - self
    }
}

impl Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let upper = [self.low.high_product(other.low), self.low * other.high, self.high * other.low];
        Self { low: self.low * other.low, high: Word::sum(&upper).low }
    }
}
