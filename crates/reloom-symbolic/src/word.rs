//! The operations on 32-bit integers, and on truth values.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub};

use reloom_flow::Kind;
use reloom_ir::{Op, Sign, Type, eval};

use crate::diagram::{Atom, Diagram, Logic, Summary};
use crate::linear::{BASE, Linear};
use crate::{Forms, Pair};

const SIGN_BIT: u32 = 1 << 31;

/// A truth value is all zeros or all ones. Two are equal only if that is proved for all inputs.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub(crate) forms: &'a Forms,
    pub(crate) diagram: Diagram,
}

impl PartialEq for Word<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.diagram == other.diagram && !self.forms.diagrams.borrow().is_exhausted()
    }
}

/// A word or a number.
pub trait Operand<'a>: Copy {
    fn word(self, forms: &'a Forms) -> Word<'a>;
}

impl<'a> Operand<'a> for Word<'a> {
    fn word(self, _: &'a Forms) -> Self {
        self
    }
}

impl<'a> Operand<'a> for u32 {
    fn word(self, forms: &'a Forms) -> Word<'a> {
        forms.constant(self)
    }
}

impl<'a> Word<'a> {
    pub fn forms(self) -> &'a Forms {
        self.forms
    }

    pub fn as_constant(self) -> Option<u32> {
        let Diagram::Leaf(bits) = self.diagram else { return None };
        Some(bits)
    }

    pub(crate) fn summary(self) -> Summary {
        self.forms.diagrams.borrow().summary(self.diagram)
    }

    pub(crate) fn is_choice(self) -> bool {
        self.summary().is_choice
    }

    /// A function of a choice among constants.
    pub(crate) fn map(self, function: impl Fn(u32) -> u32) -> Self {
        self.forms.word(self.forms.diagrams.borrow_mut().map(self.diagram, None, &function))
    }

    /// The function's result, if one operand is a constant and the other a choice among constants.
    fn folded(self, other: Self, function: impl Fn(u32, u32) -> u32) -> Option<Self> {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), _) if other.is_choice() => Some(other.map(|b| function(a, b))),
            (_, Some(b)) if self.is_choice() => Some(self.map(|a| function(a, b))),
            _ => None,
        }
    }

    fn logic(self, logic: Logic, other: Self) -> Self {
        self.forms.word(self.forms.diagrams.borrow_mut().apply(logic, self.diagram, other.diagram))
    }

    /// `self ? then : otherwise`, for a truth value.
    pub fn select(self, then: impl Operand<'a>, otherwise: impl Operand<'a>) -> Self {
        let (then, otherwise) = (then.word(self.forms), otherwise.word(self.forms));
        self.forms.word(self.forms.diagrams.borrow_mut().select(self.diagram, then.diagram, otherwise.diagram))
    }

    /// Zero-extended.
    pub fn widened(self) -> Pair<'a> {
        Pair { low: self, high: self.forms.constant(0) }
    }

    pub fn has_bit(self, bit: u32) -> Self {
        let spread = |leaf: u32| (leaf >> bit & 1).wrapping_neg();
        self.forms.word(self.forms.diagrams.borrow_mut().map(self.diagram, Some(bit), &spread))
    }

    pub fn is_negative(self) -> Self {
        self.has_bit(31)
    }

    pub fn is_zero(self) -> Self {
        match self.summary() {
            Summary { is_choice: true, .. } => self.map(|it| if it == 0 { u32::MAX } else { 0 }),
            Summary { always_set: 1.., .. } => self.forms.truth(false),
            Summary { ever_set, .. } if ever_set.is_power_of_two() => !self.has_bit(ever_set.ilog2()),
            _ => self.forms.condition(Atom::IsZero(self.diagram)),
        }
    }

    pub fn equals(self, other: impl Operand<'a>) -> Self {
        (self ^ other).is_zero()
    }

    /// Without a sign.
    pub fn is_below(self, other: impl Operand<'a>) -> Self {
        self.borrows(other.word(self.forms), self.forms.truth(false))
    }

    pub fn is_above(self, other: impl Operand<'a>) -> Self {
        other.word(self.forms).is_below(self)
    }

    /// With a sign.
    pub fn is_less(self, other: impl Operand<'a>) -> Self {
        (self ^ SIGN_BIT).is_below(other.word(self.forms) ^ SIGN_BIT)
    }

    pub fn is_greater(self, other: impl Operand<'a>) -> Self {
        other.word(self.forms).is_less(self)
    }

    /// Whether `self - other` is negative, with one more taken away if `borrow` holds.
    pub(crate) fn borrows(self, other: Self, borrow: Self) -> Self {
        if let Some(more) = borrow.as_constant().map(|it| u64::from(it & 1)) {
            let is_below = |a: u32, b: u32| if u64::from(a) < u64::from(b) + more { u32::MAX } else { 0 };
            match (self.as_constant(), other.as_constant()) {
                (_, Some(b)) if u64::from(b) + more == SIGN_BIT.into() => return !self.is_negative(),
                (Some(a), _) if u64::from(a) + 1 == u64::from(SIGN_BIT) + more => return other.is_negative(),
                _ if let Some(folded) = self.folded(other, is_below) => return folded,
                _ => {}
            }
        }
        let difference = self.value() - other.value() - (borrow & 1).value();
        self.forms.holds(self.forms.floor(&difference) * -1)
    }

    /// The sum of one or more words, and above it what they carry.
    pub fn sum(words: &[Self]) -> Pair<'a> {
        let forms = words[0].forms;
        let (constants, others): (Vec<Self>, Vec<Self>) = words.iter().partition(|it| it.as_constant().is_some());
        let constant: u64 = constants.iter().filter_map(|it| it.as_constant()).map(u64::from).sum();
        if let [choice] = others[..]
            && choice.is_choice()
        {
            let [low, high] = [0, 32].map(|start| choice.map(|it| ((u64::from(it) + constant) >> start) as u32));
            return Pair { low, high };
        }
        let most: u64 = words.iter().map(|it| u64::from(it.bound())).sum();
        let total = words.iter().fold(Linear::default(), |total, it| total + it.value());
        match u32::try_from(most) {
            Ok(_) if others.len() == 1 && constant == 0 => others[0].widened(),
            Ok(most) => forms.fitting(&total, most).widened(),
            Err(_) => {
                Pair { low: forms.wrapped(&total), high: forms.fitting(&forms.floor(&total), (most >> 32) as u32) }
            }
        }
    }

    /// The upper word of the product, without signs.
    pub fn high_product(self, other: impl Operand<'a>) -> Self {
        let other = other.word(self.forms);
        let upper = |a: u32, b: u32| (i128::from(a) * i128::from(b) / BASE) as u32;
        let most = upper(self.bound(), other.bound());
        self.folded(other, upper).unwrap_or_else(|| {
            let product = self.commuting(Op::MulHigh(Sign::Unsigned), other);
            (product & u32::MAX.unbounded_shr(most.leading_zeros())).at_most(most)
        })
    }

    pub fn min(self, other: impl Operand<'a>) -> Self {
        self.commuting(Op::Min(Sign::Signed), other.word(self.forms))
    }

    pub fn max(self, other: impl Operand<'a>) -> Self {
        self.commuting(Op::Max(Sign::Signed), other.word(self.forms))
    }

    pub fn abs(self) -> Self {
        Pair::apply(Kind::Op(Op::Abs), Type::I32, Type::I32, &[self.widened()]).low
    }

    pub(crate) fn commuting(self, op: Op, other: Self) -> Self {
        if self.diagram <= other.diagram { self.opaque(op, other) } else { other.opaque(op, self) }
    }

    pub(crate) fn opaque(self, op: Op, other: Self) -> Self {
        let compute =
            |a: u32, b: u32| eval::eval(op, Type::I32, Type::I32, [a.into(), b.into(), 0]).unwrap_or(0) as u32;
        let atom = || Pair::apply(Kind::Op(op), Type::I32, Type::I32, &[self.widened(), other.widened()]).low;
        self.folded(other, compute).unwrap_or_else(atom)
    }

    fn product(self, other: Self) -> Self {
        let scaled = |word: Self, factor: i128| self.forms.wrapped(&(word.residue() * factor));
        self.folded(other, u32::wrapping_mul).unwrap_or_else(|| match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => scaled(other, factor.into()),
            (_, Some(factor)) => scaled(self, factor.into()),
            _ => {
                let ((a, first), (b, second)) = (self.as_multiple(), other.as_multiple());
                scaled(a.commuting(Op::Mul, b), first * second)
            }
        })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'a, T: Operand<'a>> $name<T> for Word<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let ($a, $b) = (self, other.word(self.forms));
                $body
            }
        }
    )*};
}

operators! {
    BitAnd bitand |a, b| a.logic(Logic::And, b);
    BitOr bitor |a, b| a.logic(Logic::Or, b);
    BitXor bitxor |a, b| a.logic(Logic::Xor, b);
    Add add |a, b| Word::sum(&[a, b]).low;
    Sub sub |a, b| a.folded(b, u32::wrapping_sub).unwrap_or_else(|| a.forms.wrapped(&a.residue().sub(b.residue())));
    Mul mul |a, b| a.product(b);
    Shl shl |a, b| match b.as_constant() {
        Some(count) => a.product(a.forms.constant(1u32.unbounded_shl(count))),
        None => a.opaque(Op::Shl, b),
    };
    Shr shr |a, b| match b.as_constant() {
        Some(0) => a,
        Some(31) => a.is_negative().bitand(1),
        Some(count) => a.high_product(SIGN_BIT.unbounded_shr(count.sub(1))),
        None => a.opaque(Op::Shr(Sign::Unsigned), b),
    };
}

impl Not for Word<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

impl Neg for Word<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.forms.constant(0) - self
    }
}
