//! From sums modulo 2^n to the numbers that they stand for, and back.
//!
//! A sum whose range fits its type is that number. Any other becomes one atom, the extension of its spelling, so that
//! `(long)(block * 128 + tid) * 4` is four times an atom in the range of `int`.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Sign, Type};

use super::{Linear, Range};
use crate::code::Code;

impl Code<'_> {
    /// A sum that equals the expression, read with or without a sign.
    pub fn exact_sum(&mut self, expr: Expr, sign: Sign) -> Linear {
        self.unwrapped_sum(expr, sign).unwrap_or_else(|| self.wrapped_value(expr, sign))
    }

    /// As [`Self::exact_sum`], if the expression's own terms do not wrap.
    pub fn unwrapped_sum(&mut self, expr: Expr, sign: Sign) -> Option<Linear> {
        let (ty, sum) = (self.ty(expr), self.sum(expr));
        let unwrapped = self.unwrapped(&sum, ty, sign);
        if unwrapped.is_some() || ty.bits() >= 32 || sign == Sign::Signed || !self.is_index_like(expr) {
            return unwrapped;
        }
        let modulus = 1 << ty.bits();
        let raised = self.raised(sum, modulus);
        self.remainder(&raised, modulus, Type::I32)
    }

    /// The number that a sum modulo the type's width stands for, if it wraps the same number of times throughout.
    pub fn unwrapped(&mut self, sum: &Linear, ty: Type, sign: Sign) -> Option<Linear> {
        let (allowed, range) = (Range::of_sign(ty, sign), self.range_of_sum(sum));
        if range.high.saturating_sub(range.low) > ty.mask().into() || range.is_saturated() {
            return None;
        }
        let shift = -((range.low - allowed.low) >> ty.bits() << ty.bits());
        (range.high + shift <= allowed.high).then(|| sum.clone().shifted(shift))
    }

    /// The value of an expression that may wrap.
    pub(super) fn wrapped_value(&mut self, expr: Expr, sign: Sign) -> Linear {
        let ty = self.ty(expr);
        if ty.bits() < 32 {
            let normal = self.normalize(expr);
            let word = self.resize(normal, Type::I32, sign);
            return if self.is_arithmetic(word) { self.wrap_atom(word, sign) } else { Linear::atom(word) };
        }
        let sum = self.sum(expr);
        // Multiplying out a hash would make it longer, and no plainer.
        if self.length_of_sum(&sum) > 2 * u64::from(self.size(expr)) + 16 {
            let normal = self.normalize_operands(expr);
            return self.wrap_atom(normal, sign);
        }
        self.wrapped(&sum, ty, sign)
    }

    /// The number that a sum modulo 2^32 or 2^64 stands for, as one atom and the bits that cannot carry into it.
    pub fn wrapped(&mut self, sum: &Linear, ty: Type, sign: Sign) -> Linear {
        let low = sum.constant.rem_euclid(self.alignment(&sum.without_constant()).min(1 << (ty.bits() - 1)));
        let word = self.spell(&sum.clone().shifted(-low), ty);
        self.wrap_atom(word, sign).shifted(low)
    }

    /// A 64-bit word is extended to its own width, which only the algebra ever sees.
    fn wrap_atom(&mut self, word: Expr, sign: Sign) -> Linear {
        match self.as_bits(word) {
            Some(bits) => self.ty(word).number(bits, sign).into(),
            None if sign == Sign::Signed && !self.is_arithmetic(word) => Linear::atom(word),
            None => Linear::atom(self.intern(Kind::Op(Op::Extend(sign)), Type::I64, &[word])),
        }
    }

    /// Whether a sum would take the expression apart.
    pub(super) fn is_arithmetic(&self, expr: Expr) -> bool {
        match self.op_of(expr) {
            Some(Op::Shl) => self.as_bits(self[expr].operands[1]).is_some(),
            Some(op) => matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Constant(_)),
            None => matches!(self[expr].kind, Kind::Element(_) | Kind::Member(_)),
        }
    }

    /// The word of 32 or 64 bits whose value the atom is, and how that is read.
    pub fn as_wrapped(&self, atom: Expr) -> Option<(Expr, Sign)> {
        let Op::Extend(sign) = self.op_of(atom)? else { return None };
        let word = self[atom].operands[0];
        (self.ty(word).bits() >= 32).then_some((word, sign))
    }

    /// The same value modulo 2^32, in 32-bit atoms.
    pub fn narrowed(&mut self, sum: &Linear) -> Linear {
        if sum.atoms().all(|atom| self.ty(atom) == Type::I32) {
            return sum.clone();
        }
        sum.terms().fold(sum.constant.into(), |narrow: Linear, (atom, factor)| {
            let part = match self.operands_of(atom, Op::Mul) {
                _ if self.ty(atom) == Type::I32 => Linear::atom(atom),
                Some([a, b]) => {
                    let [a, b] = [a, b].map(|it| self.narrowed(&Linear::atom(it)));
                    self.product(&a, &b, Type::I32)
                }
                None => {
                    let whole = self.as_wrapped(atom).map_or(atom, |(word, _)| word);
                    let word = self.resize(whole, Type::I32, Sign::Signed);
                    let is_cut = self.op_of(word) == Some(Op::Truncate) && !self.is_arithmetic(whole);
                    if is_cut { Linear::atom(word) } else { self.sum(word) }
                }
            };
            narrow.plus(&part, factor)
        })
    }

    /// The same value modulo the type's width, with no atom that only stands for a reading of a word as wide.
    pub fn modulo(&mut self, sum: &Linear, ty: Type) -> Linear {
        if sum.atoms().all(|atom| self.ty(atom) == Type::I32) {
            return sum.clone().wrapped(ty);
        } else if ty != Type::I64 {
            return self.narrowed(sum).wrapped(ty);
        }
        let mut plain = sum.clone();
        for (atom, factor) in sum.terms() {
            if let Some((word, _)) = self.as_wrapped(atom).filter(|&(word, _)| self.ty(word) == Type::I64) {
                plain = plain.plus(&Linear::atom(atom), -factor).plus(&self.sum(word), factor);
            }
        }
        plain.wrapped(ty)
    }

    /// Whether computing the sum in the type gives its value, read with this sign.
    pub fn fits(&mut self, sum: &Linear, ty: Type, sign: Sign) -> bool {
        let is_word = |atom: Expr| self.ty(self.as_wrapped(atom).map_or(atom, |(word, _)| word)) == Type::I32;
        (ty == Type::I64 || sum.atoms().all(is_word)) && self.range_of_sum(sum).is_within(Range::of_sign(ty, sign))
    }

    /// The extension that gives the sum from 32 bits, if one does.
    pub fn word_sign(&mut self, sum: &Linear) -> Option<Sign> {
        [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| self.fits(sum, Type::I32, sign))
    }

    /// The same value modulo the type's width, with `x % d` for `x - x / d * d` where `x` may wrap.
    pub fn with_wrapped_remainders(&mut self, mut sum: Linear, ty: Type) -> Linear {
        if !self.may_have_remainders(&sum) {
            return sum;
        }
        for (atom, own) in sum.clone().terms() {
            let Some(Op::Div(sign)) = self.op_of(atom).filter(|_| self.ty(atom) == ty) else { continue };
            let (dividend, by) = (self[atom].operands[0], self[atom].operands[1]);
            let Some(divisor) = self.as_signed(by).filter(|&it| it > 1) else { continue };
            let value = self.sum(dividend);
            let factor = match value.terms().next().filter(|_| value.terms().len() > 1) {
                // `x + x / 7 * 2` is `x / 7 * 9 + x % 7`.
                Some((first, each)) if sum.factor_of(first) / each > 0 => sum.factor_of(first) / each,
                _ if own % divisor == 0 => -own / divisor,
                _ => continue,
            };
            let is_present = value.terms().all(|(atom, each)| sum.factor_of(atom) == each * factor);
            if is_present && self.as_quotient(atom).is_none() {
                let remainder = Linear::atom(self.intern(Kind::Op(Op::Rem(sign)), ty, &[dividend, by]));
                sum = sum.plus(&value, -factor).plus(&Linear::atom(atom), factor * divisor).plus(&remainder, factor);
            }
        }
        sum
    }
}
