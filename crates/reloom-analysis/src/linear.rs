//! Sums of constants times atoms.

use std::hash::{Hash, Hasher};

use reloom_ir::tree::Expr;
use reloom_ir::{Relation, Type};
use smallvec::SmallVec;

/// A mathematical integer. Each atom is an `I32` or `I64` read as signed, a product of those, or a wrapped word.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Linear {
    /// In the order of their atoms, with no zero factor.
    terms: SmallVec<[Term; 4]>,
    pub constant: i128,
}

/// Sums are moved all the time, and padding would make one too large to move without a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Term {
    atom: Expr,
    factor: i128,
}

pub fn gcd(a: i128, b: i128) -> i128 {
    match (i64::try_from(a), i64::try_from(b)) {
        _ if b == 0 => a.abs(),
        // Dividing 128 bits is many times slower.
        (Ok(a), Ok(short)) => gcd(b, a.wrapping_rem(short).into()),
        _ => gcd(b, a % b),
    }
}

impl Clone for Linear {
    /// The derived one would clone the terms one by one.
    #[inline]
    fn clone(&self) -> Self {
        Self { terms: SmallVec::from_slice(&self.terms), constant: self.constant }
    }
}

impl Hash for Linear {
    /// The upper halves of its numbers seldom differ.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.terms()
            .for_each(|(atom, factor)| state.write_u64((factor as u64).rotate_left(32) ^ u64::from(atom.as_u32())));
        state.write_u64(self.constant as u64);
    }
}

impl From<i128> for Linear {
    #[inline]
    fn from(constant: i128) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl Linear {
    #[inline]
    pub fn atom(atom: Expr) -> Self {
        Self { terms: SmallVec::from_slice(&[Term { atom, factor: 1 }]), constant: 0 }
    }

    #[inline]
    pub fn is_constant(&self) -> bool {
        self.terms.is_empty()
    }

    #[inline]
    pub fn as_constant(&self) -> Option<i128> {
        self.is_constant().then_some(self.constant)
    }

    /// Each atom with its factor, in the order of the atoms.
    #[inline]
    pub fn terms(&self) -> impl ExactSizeIterator<Item = (Expr, i128)> + Clone {
        self.terms.iter().map(|&Term { atom, factor }| (atom, factor))
    }

    /// Its term, if it has just one.
    #[inline]
    pub fn sole_term(&self) -> Option<(Expr, i128)> {
        self.terms().next().filter(|_| self.terms.len() == 1)
    }

    #[inline]
    pub fn atoms(&self) -> impl Iterator<Item = Expr> + Clone {
        self.terms.iter().map(|it| it.atom)
    }

    #[inline]
    pub fn factors(&self) -> impl Iterator<Item = i128> + Clone {
        self.terms.iter().map(|it| it.factor)
    }

    #[inline]
    pub fn factor_of(&self, atom: Expr) -> i128 {
        self.terms().find(|&(own, _)| own == atom).map_or(0, |(_, factor)| factor)
    }

    /// Whether the two differ by a constant.
    pub fn has_terms_of(&self, other: &Linear) -> bool {
        self.terms == other.terms
    }

    pub fn add_term(&mut self, atom: Expr, factor: i128) {
        let at = self.atoms().position(|own| own >= atom).unwrap_or(self.terms.len());
        match self.terms.get_mut(at) {
            Some(term) if term.atom == atom => {
                term.factor = term.factor.wrapping_add(factor);
                if { term.factor } == 0 {
                    self.terms.remove(at);
                }
            }
            _ if factor == 0 => {}
            Some(_) => self.terms.insert(at, Term { atom, factor }),
            None => self.terms.push(Term { atom, factor }),
        }
    }

    /// `self + other * factor`.
    #[inline]
    pub fn plus(mut self, other: &Linear, factor: i128) -> Self {
        other.terms().for_each(|(atom, own)| self.add_term(atom, own.wrapping_mul(factor)));
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self
    }

    /// With each factor changed, and without the terms that then have none.
    #[inline]
    fn map_factors(mut self, change: impl Fn(i128) -> i128) -> Self {
        self.terms.iter_mut().for_each(|term| term.factor = change(term.factor));
        if self.factors().any(|it| it == 0) {
            self.terms.retain(|term| { term.factor } != 0);
        }
        Self { constant: change(self.constant), ..self }
    }

    #[inline]
    pub fn minus(self, other: &Linear) -> Self {
        self.plus(other, -1)
    }

    #[inline]
    pub fn shifted(self, amount: i128) -> Self {
        Self { constant: self.constant + amount, ..self }
    }

    pub fn times(&self, factor: i128) -> Self {
        if factor == 1 { self.clone() } else { self.clone().map_factors(|it| it.wrapping_mul(factor)) }
    }

    /// The greatest common divisor of the factors; 0 if there are none.
    pub fn stride(&self) -> i128 {
        self.factors().fold(0, gcd)
    }

    /// `self / divisor`, if that leaves no remainder in any term.
    pub fn divided(&self, divisor: i128) -> Option<Self> {
        (divisor != 0 && gcd(self.stride(), self.constant) % divisor == 0)
            .then(|| self.clone().map_factors(|it| it / divisor))
    }

    /// A sum that is at least zero exactly when `self` has this ordering to zero.
    pub fn as_bound(&self, relation: Relation) -> Option<Self> {
        match relation {
            Relation::Ge => Some(self.clone()),
            Relation::Gt => Some(self.clone().shifted(-1)),
            Relation::Le => Some(self.times(-1)),
            Relation::Lt => Some(self.times(-1).shifted(-1)),
            Relation::Eq | Relation::Ne => None,
        }
    }

    /// The sum with the smallest factors that is at least zero exactly when this one is.
    pub fn in_lowest_terms(&self) -> Self {
        match self.stride() {
            0 | 1 => self.clone(),
            stride => self.clone().map_factors(|it| it.div_euclid(stride)),
        }
    }

    /// The terms that pass the test, without the constant.
    pub fn only(&self, mut test: impl FnMut(Expr, i128) -> bool) -> Self {
        let mut kept = Self::default();
        self.terms.iter().filter(|it| test(it.atom, it.factor)).for_each(|&it| kept.terms.push(it));
        kept
    }

    pub fn without_constant(&self) -> Self {
        Self { constant: 0, ..self.clone() }
    }

    /// The same value modulo the type's width, with the smallest factors.
    #[inline]
    pub fn wrapped(self, ty: Type) -> Self {
        self.map_factors(|it| ty.signed(it as u64).into())
    }
}
