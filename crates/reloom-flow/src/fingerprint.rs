//! Tells in constant time whether two values have the same lowest word, however their sums are arranged.
//!
//! Each value is read as a polynomial of the nodes that are not arithmetic, and evaluated at one fixed point of a large
//! prime field. Different polynomials agree there with a chance of about 2^-60.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};

use reloom_ir::{Op, Type};

use crate::{Dag, Id, Kind, Node};

const PRIME: u64 = (1 << 61) - 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn constant(bits: u64) -> Self {
        Self(i64::from(bits as i32).rem_euclid(PRIME as i64) as u64)
    }

    /// The word, if the polynomial is a constant small enough not to be mistaken.
    pub fn as_constant(self) -> Option<u32> {
        let magnitude = |value: u64| u16::try_from(value).ok().map(i32::from);
        magnitude(self.0).or_else(|| magnitude(PRIME - self.0).map(|it| -it)).map(|word| word as u32)
    }

    fn atom(identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self(hasher.finish() % PRIME)
    }

    pub(super) fn of(dag: &Dag, id: Id, node: &Node) -> Self {
        let [a, b, c, ..] = node.slots;
        let of = |operand| dag.fingerprint(operand);
        match node.kind {
            _ if node.ty.bits() < 32 || node.ty.is_float() => Self::atom(id),
            Kind::Op(Op::Constant(bits)) => Self::constant(bits),
            Kind::Op(Op::Add) => of(a) + of(b),
            Kind::Op(Op::Sub) => of(a) - of(b),
            Kind::Op(Op::Mul) => of(a) * of(b),
            Kind::Op(Op::Neg) => -of(a),
            Kind::Op(Op::Not) => -of(a) - Self(1),
            Kind::Op(Op::Shl) => match dag.constant_of(b) {
                Some(count) => of(a) * Self::constant(1u64.unbounded_shl(count as u32)),
                None => Self::atom((node.kind, of(a), b)),
            },
            Kind::Op(Op::Truncate | Op::Extend(_) | Op::Pack) if node.from.bits() >= Type::I32.bits() => of(a),
            Kind::Op(Op::Extend(_)) => Self::atom((node.kind, a)),
            Kind::Op(Op::And | Op::Or | Op::Xor) => Self::atom((node.kind, of(a).min(of(b)), of(a).max(of(b)))),
            Kind::Op(Op::Select) => Self::atom((a, of(b), of(c))),
            Kind::Result(step, index) | Kind::ResultPair(step, index) => Self::atom((step, index)),
            Kind::Bank(..) => Self::atom(node.kind),
            _ => Self::atom(id),
        }
    }
}

impl Add for Fingerprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0) % PRIME)
    }
}

impl Neg for Fingerprint {
    type Output = Self;

    fn neg(self) -> Self {
        Self((PRIME - self.0) % PRIME)
    }
}

impl Sub for Fingerprint {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Fingerprint {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self((u128::from(self.0) * u128::from(other.0) % u128::from(PRIME)) as u64)
    }
}
