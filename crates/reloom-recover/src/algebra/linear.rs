//! Sums of constants times atoms.

use reloom_ir::tree::Expr;
use reloom_ir::{Relation, Type};
use smallvec::SmallVec;

/// A mathematical integer. Each atom is an `I32` or `I64` read as signed, a product of those, or a wrapped word.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Linear {
    /// In the order of their atoms, with no zero factor.
    pub terms: SmallVec<[(Expr, i128); 4]>,
    pub constant: i128,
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
    fn clone(&self) -> Self {
        Self { terms: SmallVec::from_slice(&self.terms), constant: self.constant }
    }
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl Linear {
    pub fn atom(atom: Expr) -> Self {
        Self { terms: [(atom, 1)][..].into(), constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn atoms(&self) -> impl Iterator<Item = Expr> + Clone {
        self.terms.iter().map(|&(atom, _)| atom)
    }

    pub fn factors(&self) -> impl Iterator<Item = i128> + Clone {
        self.terms.iter().map(|&(_, factor)| factor)
    }

    pub fn factor_of(&self, atom: Expr) -> i128 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    pub fn add_term(&mut self, atom: Expr, factor: i128) {
        match self.terms.binary_search_by_key(&atom, |term| term.0) {
            Ok(at) => {
                self.terms[at].1 = self.terms[at].1.wrapping_add(factor);
                if self.terms[at].1 == 0 {
                    self.terms.remove(at);
                }
            }
            Err(at) if factor != 0 => self.terms.insert(at, (atom, factor)),
            Err(_) => {}
        }
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Linear, factor: i128) -> Self {
        other.terms.iter().for_each(|&(atom, own)| self.add_term(atom, own.wrapping_mul(factor)));
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self
    }

    pub fn minus(self, other: &Linear) -> Self {
        self.plus(other, -1)
    }

    pub fn shifted(self, amount: i128) -> Self {
        Self { constant: self.constant + amount, ..self }
    }

    pub fn times(&self, factor: i128) -> Self {
        let mut terms = SmallVec::from_slice(&self.terms);
        terms.retain(|(_, own): &mut (Expr, i128)| {
            *own = own.wrapping_mul(factor);
            *own != 0
        });
        Self { terms, constant: self.constant.wrapping_mul(factor) }
    }

    /// The greatest common divisor of the factors; 0 if there are none.
    pub fn stride(&self) -> i128 {
        self.terms.iter().fold(0, |stride, term| gcd(stride, term.1))
    }

    /// `self / divisor`, if that leaves no remainder in any term.
    pub fn divided(&self, divisor: i128) -> Option<Self> {
        (divisor != 0 && gcd(self.stride(), self.constant) % divisor == 0).then(|| Self {
            terms: self.terms.iter().map(|&(atom, factor)| (atom, factor / divisor)).collect(),
            constant: self.constant / divisor,
        })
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
        let stride = self.stride().max(1);
        let terms = self.terms.iter().map(|&(atom, factor)| (atom, factor / stride)).collect();
        Self { terms, constant: self.constant.div_euclid(stride) }
    }

    /// The terms that pass the test, without the constant.
    pub fn only(&self, mut test: impl FnMut(Expr, i128) -> bool) -> Self {
        Self { terms: self.terms.iter().copied().filter(|term| test(term.0, term.1)).collect(), constant: 0 }
    }

    pub fn without_constant(&self) -> Self {
        self.only(|_, _| true)
    }

    /// The same value modulo the type's width, with the smallest factors.
    pub fn wrapped(mut self, ty: Type) -> Self {
        let wrap = |value: &mut i128| *value = ty.signed(*value as u64).into();
        self.terms.iter_mut().for_each(|term| wrap(&mut term.1));
        self.terms.retain(|term| term.1 != 0);
        wrap(&mut self.constant);
        self
    }
}
