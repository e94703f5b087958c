//! Writes a sum as an expression, in the one way that a programmer would: `row * n + tid / 8 * 4 + k - 1`.

use std::cmp::Reverse;

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Builtin, Op, Sign, Type};

use super::{Linear, Overflow, Range};
use crate::code::Code;

impl Code<'_> {
    /// An expression of type `ty` that equals the sum modulo its width.
    pub fn spell(&mut self, sum: &Linear, ty: Type) -> Expr {
        if ty.bits() < 32 {
            let word = self.spell(sum, Type::I32);
            return self.resize(word, ty, Sign::Signed);
        }
        let is_narrow = |code: &Self| sum.terms.iter().all(|it| code.ty(it.0) == Type::I32);
        if ty == Type::I64 && is_narrow(self) && self.range_of_sum(sum).is_within(Range::of(Type::I32)) {
            let word = self.spell(sum, Type::I32);
            return self.resize(word, ty, Sign::Signed);
        }
        let digits = self.with_remainders(sum);
        self.spell_terms(&digits, ty)
    }

    /// A signed index that equals the sum: an `I32` if that is known or assumed to hold it.
    pub fn spell_index(&mut self, sum: &Linear, overflow: Overflow) -> Expr {
        let is_narrow = sum.terms.iter().all(|it| self.ty(it.0) == Type::I32);
        let is_assumed = overflow == Overflow::Excluded
            && sum.constant.abs() < super::index_like::LARGEST_STRIDE
            && sum.terms.iter().all(|it| self.is_index_like(it.0));
        if is_narrow && (is_assumed || self.range_of_sum(sum).is_within(Range::of(Type::I32))) {
            return self.spell(sum, Type::I32);
        }
        let wide = self.spell(sum, Type::I64);
        self.operands_of(wide, Op::Extend(Sign::Signed))
            .map_or(wide, |[word]| self.resize(word, Type::I32, Sign::Signed))
    }

    /// The terms as they are, with a factor that several share taken out.
    pub fn spell_terms(&mut self, sum: &Linear, ty: Type) -> Expr {
        let mut parts: Vec<(Expr, i128)> = Vec::new();
        let mut rest = sum.clone();
        while let Some((common, inner)) = self.take_common_factor(&mut rest, ty) {
            let stride = super::gcd(inner.stride(), inner.constant) * inner.terms[0].1.signum();
            let inner = self.spell_terms(&inner.divided(stride).expect("the stride divides every factor"), ty);
            parts.push((self.intern(Kind::Op(Op::Mul), ty, &[inner, common]), stride));
        }
        parts.extend(self.take_global_ids(&mut rest));
        parts.extend(rest.terms.iter().copied());
        parts.sort_by_key(|&(atom, factor)| {
            let is_product = self.op_of(atom) == Some(Op::Mul);
            (factor < 0, self.rank(atom).0 != 0, !is_product, Reverse(factor.abs()), self.rank(atom))
        });
        let starts_with_constant = parts.first().is_none_or(|first| first.1 < 0 && rest.constant > 0);
        let mut total = starts_with_constant.then(|| self.constant(ty, rest.constant));
        for (atom, factor) in parts {
            let atom = self.resize(atom, ty, Sign::Signed);
            let term = self.scale(atom, factor.abs());
            total = Some(match total {
                Some(total) => self.intern(Kind::Op(if factor < 0 { Op::Sub } else { Op::Add }), ty, &[total, term]),
                None if factor < 0 => self.op(Op::Neg, ty, &[term]),
                None => term,
            });
        }
        let total = total.expect("a sum with no terms starts with its constant");
        if starts_with_constant { total } else { self.offset(total, rest.constant) }
    }

    /// Removes each multiple of `blockIdx.x * blockDim.x + threadIdx.x`, and gives that id with its factor.
    fn take_global_ids(&mut self, sum: &mut Linear) -> Vec<(Expr, i128)> {
        let mut ids = Vec::new();
        for (product, factor) in sum.terms.clone() {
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
    fn take_common_factor(&mut self, sum: &mut Linear, ty: Type) -> Option<(Expr, Linear)> {
        sum.terms.iter().any(|it| self.op_of(it.0) == Some(Op::Mul)).then_some(())?;
        let factored: Vec<Vec<Expr>> = sum.terms.iter().map(|it| self.factors(it.0)).collect();
        let sharing = |factor: &Expr| factored.iter().filter(|it| it.contains(factor)).count();
        let candidates = factored.iter().filter(|it| it.len() > 1).flatten().filter(|&&it| self.ty(it) == ty);
        let common = *candidates.filter(|it| sharing(it) > 1).max_by_key(|&it| (sharing(it), self.rank(*it)))?;
        let mut inner = Linear::default();
        for ((atom, factor), mut factors) in sum.terms.clone().into_iter().zip(factored) {
            let Some(at) = factors.iter().position(|&it| it == common) else { continue };
            factors.remove(at);
            sum.add_term(atom, -factor);
            match factors.into_iter().reduce(|a, b| self.intern(Kind::Op(Op::Mul), ty, &[a, b])) {
                Some(others) => inner.add_term(others, factor),
                None => inner.constant += factor,
            }
        }
        Some((common, inner))
    }

    /// The order of atoms with equal factors: pointers, block ids, counters, thread ids, sizes.
    pub fn rank(&self, atom: Expr) -> (u8, Expr) {
        let class = match self[atom].kind {
            _ if self.is_pointer(atom) => 0,
            Kind::Op(Op::Builtin(Builtin::BlockIndex(_) | Builtin::GridSize(_))) => 1,
            Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)) => 3,
            Kind::Op(Op::Builtin(_)) => 5,
            Kind::Op(Op::Parameter(_)) | Kind::Load(_) => 6,
            Kind::Variable(_) => 4,
            Kind::Op(Op::Div(_) | Op::Rem(_) | Op::Mul | Op::Add | Op::Extend(_)) => {
                self.rank(self[atom].operands[0]).0.max(1)
            }
            _ => 2,
        };
        (class, atom)
    }
}
