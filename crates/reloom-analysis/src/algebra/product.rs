//! Products of sums. A monomial is an atom, and stands for the mathematical product of its factors at any width.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Sign, Type};
use smallvec::{SmallVec, smallvec};

use super::Linear;
use crate::code::Code;

/// Multiplying out is exponential in the depth of a product, so past these limits a factor stays whole.
const MOST_PRODUCT_TERMS: usize = 16;
const LARGEST_FACTOR: u32 = 64;

pub(super) type Factors = SmallVec<[Expr; 4]>;

impl Code<'_> {
    /// A sum that equals `a * b` modulo the type's width.
    pub fn product(&mut self, a: &Linear, b: &Linear, ty: Type) -> Linear {
        if let Some(product) = self.exact_product(a, b) {
            return product;
        }
        let [(x, m), (y, n)] = [a, b].map(|it| self.as_one_atom(it, ty));
        let mut product = a.times(b.constant).plus(&b.without_constant(), a.constant);
        product.add_term(self.monomial(smallvec![x, y]), m.wrapping_mul(n));
        product
    }

    /// `a * b`, if it is small enough to multiply out.
    pub fn exact_product(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        let has_terms = !a.is_constant() && !b.is_constant();
        let is_large = a.atoms().chain(b.atoms()).any(|atom| self.size(atom) >= LARGEST_FACTOR);
        if has_terms && (is_large || a.terms().len() * b.terms().len() > MOST_PRODUCT_TERMS) {
            return None;
        }
        let mut product = a.times(b.constant).plus(&b.without_constant(), a.constant);
        for (x, m) in a.terms() {
            for (y, n) in b.terms() {
                let factors = self.factors(x).into_iter().chain(self.factors(y)).collect();
                product.add_term(self.monomial(factors), m.wrapping_mul(n));
            }
        }
        Some(product)
    }

    pub(super) fn monomial(&mut self, mut factors: Factors) -> Expr {
        factors.sort_by_key(|&it| self.rank(it));
        let ty = factors.iter().map(|&it| self.ty(it)).max().expect("a product has factors");
        let factors: Factors = factors.into_iter().map(|it| self.resize(it, ty, Sign::Signed)).collect();
        factors.into_iter().reduce(|x, y| self.intern(Kind::Op(Op::Mul), ty, &[x, y])).expect("a product has factors")
    }

    /// The atoms that are multiplied to make this one.
    pub fn factors(&self, atom: Expr) -> Factors {
        let plain = |factor: Expr| match self.as_wrapped(factor) {
            Some((word, Sign::Signed)) if !self.is_arithmetic(word) => word,
            _ => factor,
        };
        match self.operands_of(atom, Op::Mul) {
            Some([a, b]) if self.as_bits(b).is_none() => self.factors(a).into_iter().chain([plain(b)]).collect(),
            _ => smallvec![plain(atom)],
        }
    }

    /// `(atom, stride)` whose product is the sum without its constant, modulo the type's width.
    fn as_one_atom(&mut self, sum: &Linear, ty: Type) -> (Expr, i128) {
        let stride = sum.stride();
        let reduced = sum.without_constant().divided(stride).expect("the stride divides every factor");
        (self.spell(&reduced, if ty == Type::I64 { ty } else { Type::I32 }), stride)
    }

    /// How long the sum is when written out, to choose between two that are equal.
    pub fn length_of_sum(&self, sum: &Linear) -> u64 {
        sum.atoms().map(|atom| u64::from(self.size(atom)) + 2).sum()
    }
}
