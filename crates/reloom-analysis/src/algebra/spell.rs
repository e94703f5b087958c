//! Writes a sum as an expression, in the one way that a programmer would: `row * n + tid / 8 * 4 + k - 1`.

use std::cmp::Reverse;

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Builtin, Op, Sign, Type};

use super::Linear;
use super::product::Factors;
use crate::code::Code;

/// An atom is ranked by its leftmost leaf. No index that a person wrote has that deeper than this.
const DEEPEST_RANKED: usize = 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    class: u8,
    atom: Expr,
}

impl Code<'_> {
    /// An expression of type `ty` that equals the sum modulo its width.
    pub fn spell(&mut self, sum: &Linear, ty: Type) -> Expr {
        if ty.bits() < 32 {
            let word = self.spell(sum, Type::I32);
            return self.resize(word, ty, Sign::Signed);
        }
        if ty == Type::I64
            && let Some(sign) = self.word_sign(sum)
        {
            let word = self.spell(sum, Type::I32);
            return self.resize(word, ty, sign);
        }
        let sum = self.modulo(sum, ty);
        let digits = self.with_remainders(&sum);
        self.spell_terms(&digits, ty)
    }

    /// A signed index that equals the sum: an `I32` if that holds it.
    pub fn spell_index(&mut self, sum: &Linear) -> Expr {
        let wide = self.spell(sum, Type::I64);
        match self.as_wrapped(wide) {
            Some((word, Sign::Signed)) => word,
            _ if self.as_bits(wide).is_some() && self.fits(sum, Type::I32, Sign::Signed) => self.int(sum.constant),
            _ => wide,
        }
    }

    /// The terms as they are, with a factor that several share taken out.
    pub fn spell_terms(&mut self, sum: &Linear, ty: Type) -> Expr {
        let is_reading = |atom: Expr| self.as_wrapped(atom).is_some_and(|(word, _)| self.ty(word) >= ty);
        if sum.atoms().any(is_reading) {
            return self.spell(sum, ty);
        }
        let mut parts: Vec<(Expr, i128)> = Vec::new();
        let mut rest = sum.clone();
        while let Some((common, inner)) = self.take_common_factor(&mut rest) {
            let stride = super::gcd(inner.stride(), inner.constant) * inner.factors().next().map_or(1, i128::signum);
            let inner = inner.divided(stride).expect("the stride divides every factor");
            let inner = if ty == Type::I64 { self.spell(&inner, ty) } else { self.spell_terms(&inner, ty) };
            let common = self.spell_atom(common, ty);
            parts.push((self.intern(Kind::Op(Op::Mul), ty, &[inner, common]), stride));
        }
        if ty == Type::I32 {
            parts.extend(self.take_global_ids(&mut rest));
        }
        parts.extend(rest.terms());
        parts.sort_by_key(|&(atom, factor)| {
            let (is_word, is_product) =
                (factor == 1 && self.as_wrapped(atom).is_some(), self.op_of(atom) == Some(Op::Mul));
            (factor < 0, self.rank(atom).class != 0, !is_word, !is_product, Reverse(factor.abs()), self.rank(atom))
        });
        let starts_with_constant = parts.first().is_none_or(|&(_, factor)| factor < 0 && rest.constant > 0);
        let mut total = starts_with_constant.then(|| self.constant(ty, rest.constant));
        for (atom, factor) in parts {
            // Once C is adding in 64 bits, a small term needs no suffix or cast of its own.
            let is_wide_already = total.is_some_and(|it| ty == Type::I64 && self.as_wrapped(it).is_none());
            let term = Linear::atom(atom).times(factor.abs());
            let term = if is_wide_already && self.fits(&term, Type::I32, Sign::Signed) {
                self.spell(&term, ty)
            } else {
                let atom = self.spell_atom(atom, ty);
                self.scale(atom, factor.abs())
            };
            total = Some(match total {
                Some(total) => self.intern(Kind::Op(if factor < 0 { Op::Sub } else { Op::Add }), ty, &[total, term]),
                None if factor < 0 => self.op(Op::Neg, ty, &[term]),
                None => term,
            });
        }
        let total = total.expect("a sum with no terms starts with its constant");
        if starts_with_constant { total } else { self.offset(total, rest.constant) }
    }

    /// A product that could overflow 32 bits is multiplied at the sum's width.
    fn spell_atom(&mut self, atom: Expr, ty: Type) -> Expr {
        match self.operands_of(atom, Op::Mul) {
            Some([a, b]) if ty == Type::I64 && !self.fits(&Linear::atom(atom), Type::I32, Sign::Signed) => {
                let factors = [a, b].map(|it| self.spell_atom(it, ty));
                self.intern(Kind::Op(Op::Mul), ty, &factors)
            }
            _ => {
                let word = self.as_wrapped(atom).map(|(word, _)| word).filter(|&word| self.ty(word) == Type::I64);
                self.resize(word.unwrap_or(atom), ty, Sign::Signed)
            }
        }
    }

    /// Removes each multiple of `blockIdx.x * blockDim.x + threadIdx.x`, and gives that id with its factor.
    fn take_global_ids(&mut self, sum: &mut Linear) -> Vec<(Expr, i128)> {
        let mut ids = Vec::new();
        for (product, factor) in sum.clone().terms() {
            if let Some([block, size]) = self.operands_of(product, Op::Mul)
                && let (Some(Op::Builtin(Builtin::BlockIndex(axis))), Some(Op::Builtin(Builtin::BlockSize(_)))) =
                    (self.op_of(block), self.op_of(size))
                && let thread = self.op(Op::Builtin(Builtin::ThreadIndex(axis)), Type::I32, &[])
                && sum.factor_of(thread) == factor
                && factor != 1
            {
                [product, thread].into_iter().for_each(|it| sum.add_term(it, -factor));
                ids.push((self.binary(Op::Add, product, thread), factor));
            }
        }
        ids
    }

    /// Removes the terms that share a factor, and gives that factor and what multiplies it.
    fn take_common_factor(&mut self, sum: &mut Linear) -> Option<(Expr, Linear)> {
        if sum.atoms().all(|atom| self.op_of(atom) != Some(Op::Mul)) {
            return None;
        }
        let factored: Vec<Factors> = sum.atoms().map(|atom| self.factors(atom)).collect();
        let sharing = |factor: &Expr| factored.iter().filter(|it| it.contains(factor)).count();
        let candidates = factored.iter().filter(|it| it.len() > 1).flatten();
        let common = *candidates.filter(|it| sharing(it) > 1).max_by_key(|&it| (sharing(it), self.rank(*it)))?;
        let (mut inner, mut rest) = (Linear::default(), sum.clone());
        for ((atom, factor), mut factors) in sum.terms().zip(factored) {
            let Some(at) = factors.iter().position(|&it| it == common) else { continue };
            factors.remove(at);
            rest.add_term(atom, -factor);
            if factors.is_empty() {
                inner.constant += factor;
            } else {
                inner.add_term(self.monomial(factors), factor);
            }
        }
        if inner.is_constant() {
            return None;
        }
        *sum = rest;
        Some((common, inner))
    }

    /// The order of atoms with equal factors: pointers, block ids, counters, thread ids, sizes.
    pub fn rank(&self, atom: Expr) -> Rank {
        let is_compound = |&it: &Expr| {
            matches!(self.op_of(it), Some(Op::Div(_) | Op::Rem(_) | Op::Mul | Op::Add | Op::Extend(_)))
                && !self.is_pointer(it)
        };
        let leftmost = std::iter::successors(Some(atom), |it| is_compound(it).then(|| self[*it].operands[0]));
        let leading = leftmost.take(DEEPEST_RANKED).last().unwrap_or(atom);
        let class = match self[leading].kind {
            _ if self.is_pointer(leading) => u8::from(leading != atom),
            Kind::Op(Op::Builtin(Builtin::BlockIndex(_) | Builtin::GridSize(_))) => 1,
            Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)) => 3,
            Kind::Op(Op::Builtin(_)) => 5,
            Kind::Op(Op::Parameter(_)) | Kind::Load(_) => 6,
            Kind::Variable(_) => 4,
            _ => 2,
        };
        Rank { class, atom }
    }
}
