//! Linear combinations of atoms, over the integers.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::range::{UNBOUNDED, floor_div, gcd, product};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    };
}
pub(crate) use id;

id!(
    /// An integer that is no sum. What it is made of has lower ids.
    Atom,
    "a"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub atom: Atom,
    pub factor: i128,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    /// In the order of their atoms, with no factor of zero.
    pub parts: SmallVec<[Part; 3]>,
    pub constant: i128,
    /// A number grew too long on the way here, so the others mean nothing.
    pub has_overflowed: bool,
}

impl Clone for Sum {
    /// The derived one would clone the parts one by one.
    fn clone(&self) -> Self {
        Self { parts: SmallVec::from_slice(&self.parts), ..*self }
    }
}

impl From<i128> for Sum {
    fn from(constant: i128) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl From<Atom> for Sum {
    fn from(atom: Atom) -> Self {
        Self { parts: SmallVec::from_slice(&[Part { atom, factor: 1 }]), ..Self::default() }
    }
}

impl Sum {
    /// `self * own + other * factor`.
    pub fn combined(&self, own: i128, other: &Self, factor: i128) -> Self {
        let mut has_overflowed = self.has_overflowed || other.has_overflowed;
        let mut mix = |a: i128, b: i128| {
            let (a, b) = (product(a, own), product(b, factor));
            let is_long = a.unsigned_abs().max(b.unsigned_abs()) >= UNBOUNDED as u128 / 4;
            has_overflowed |= is_long;
            if is_long { 0 } else { a + b }
        };
        let (mut left, mut right) = (&self.parts[..], &other.parts[..]);
        let mut parts =
            SmallVec::with_capacity(if left.len() + right.len() > 4 { left.len() + right.len() } else { 0 });
        loop {
            let order = match (left.first(), right.first()) {
                (Some(a), Some(b)) => a.atom.cmp(&b.atom),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => break,
            };
            let part = match order {
                Ordering::Less => Part { atom: left[0].atom, factor: mix(left[0].factor, 0) },
                Ordering::Equal => Part { atom: left[0].atom, factor: mix(left[0].factor, right[0].factor) },
                Ordering::Greater => Part { atom: right[0].atom, factor: mix(0, right[0].factor) },
            };
            (left, right) = (&left[usize::from(order.is_le())..], &right[usize::from(order.is_ge())..]);
            if part.factor != 0 {
                parts.push(part);
            }
        }
        let constant = mix(self.constant, other.constant);
        Self { parts, constant, has_overflowed }
    }

    /// `self + other * factor`.
    pub fn plus(&self, other: &Self, factor: i128) -> Self {
        self.combined(1, other, factor)
    }

    pub fn scaled(&self, factor: i128) -> Self {
        self.combined(factor, &Self::default(), 0)
    }

    pub fn shifted(mut self, by: i128) -> Self {
        self.constant += by;
        self
    }

    /// With each factor, and not the constant, changed.
    pub fn map(&self, mut change: impl FnMut(Part) -> i128) -> Self {
        let parts = self.parts.iter().map(|&it| Part { factor: change(it), ..it }).filter(|it| it.factor != 0);
        Self { parts: parts.collect(), ..*self }
    }

    pub fn with_constant(self, constant: i128) -> Self {
        Self { constant, ..self }
    }

    pub fn without(&self, atom: Atom) -> Self {
        self.map(|it| if it.atom == atom { 0 } else { it.factor })
    }

    pub fn factor_of(&self, atom: Atom) -> i128 {
        self.parts.iter().find(|it| it.atom == atom).map_or(0, |it| it.factor)
    }

    /// The greatest common divisor of the factors; 0 for a constant.
    pub fn content(&self) -> i128 {
        self.parts.iter().fold(0, |all, it| if all == 1 { 1 } else { gcd(all, it.factor) })
    }

    /// By a positive divisor of every factor. The constant is rounded down.
    pub fn divided(&self, divisor: i128) -> Self {
        self.map(|it| floor_div(it.factor, divisor)).with_constant(floor_div(self.constant, divisor))
    }

    pub fn atoms(&self) -> impl DoubleEndedIterator<Item = Atom> {
        self.parts.iter().map(|it| it.atom)
    }

    /// Wraps where it would overflow.
    pub fn evaluate(&self, mut value: impl FnMut(Atom) -> i128) -> i128 {
        self.parts.iter().fold(self.constant, |all, it| all.wrapping_add(it.factor.wrapping_mul(value(it.atom))))
    }
}
