//! Reads an integer expression as a sum, modulo its width.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Relation, Sign, Type};

use super::{Linear, Range, gcd};
use crate::code::Code;

/// The selector with which nvcc computes `high * 256 + low % 256` in one instruction.
const BYTE_BELOW: u64 = 0x2104;

impl Code<'_> {
    /// A sum that equals the expression modulo its width.
    pub fn sum(&mut self, expr: Expr) -> Linear {
        if let Some(known) = self.cache.sums.get(expr) {
            return known.clone();
        }
        let sum = self.by_enumeration(expr).unwrap_or_else(|| {
            let plain = self.dissolve(expr).unwrap_or_else(|| self.opaque(expr));
            self.plainer_by_enumeration(expr, &plain).unwrap_or(plain)
        });
        let sum = sum.wrapped(self.ty(expr));
        self.cache.sums.insert(expr, sum.clone());
        sum
    }

    fn opaque(&mut self, expr: Expr) -> Linear {
        let normal = self.normalize_operands(expr);
        if self[normal].kind != self[expr].kind {
            return self.sum(normal);
        }
        let range = self.range(normal);
        if range.low == range.high {
            return range.low.into();
        }
        let ty = if self.ty(expr) == Type::I64 { Type::I64 } else { Type::I32 };
        let sign = if range.low < 0 && range != Range::of(self.ty(expr)) { Sign::Signed } else { Sign::Unsigned };
        Linear::atom(self.resize(normal, ty, sign))
    }

    fn dissolve(&mut self, expr: Expr) -> Option<Linear> {
        let node = self[expr].clone();
        let (ty, operands) = (node.ty, &node.operands[..]);
        let op = match (node.kind, operands) {
            (Kind::Op(op), _) => op,
            (Kind::Member(offset), &[base]) => return Some(self.sum(base).shifted(offset.into())),
            (Kind::Element(size), &[base, index]) => {
                let index = self.resize(index, ty, Sign::Signed);
                return Some(self.sum(base).plus(&self.sum(index), size.into()));
            }
            _ => return None,
        };
        Some(match (op, operands) {
            (Op::Constant(bits), _) => i128::from(bits).into(),
            (Op::Add | Op::Sub, &[a, b]) => {
                let sum = self.sum(a).plus(&self.sum(b), if op == Op::Add { 1 } else { -1 });
                self.with_wrapped_remainders(sum, ty)
            }
            (Op::Neg, &[a]) => self.sum(a).times(-1),
            (Op::Not, &[a]) if self.is_index_like(a) => self.sum(a).times(-1).shifted(-1),
            (Op::Mul, &[a, b]) => {
                let (a, b) = (self.sum(a), self.sum(b));
                self.product(&a, &b, ty)
            }
            (Op::Shl, &[a, count]) => {
                let count = self.as_bits(count).filter(|&it| it < 64)?;
                self.sum(a).times(1 << count)
            }
            (Op::Or | Op::Xor, &[a, b]) => {
                let (a, b) = (self.sum(a), self.sum(b));
                self.disjoint_sum(a, &b, ty)?
            }
            (Op::Extend(Sign::Unsigned), &[condition]) if self.ty(condition) == Type::Bool => self.as_bit(condition)?,
            (Op::Extend(sign), &[a]) if self.ty(a) != Type::Bool => self.extended(a, sign, ty)?,
            (Op::Truncate, &[a]) => {
                let wide = self.sum(a);
                self.narrowed(&wide)
            }
            (Op::Select, &[condition, a, b]) if ty == Type::I32 => self.choice(condition, a, b)?,
            (Op::BytePermute, &[high, low, selector])
                if self.as_bits(selector) == Some(BYTE_BELOW) && self.is_index_like(high) =>
            {
                let mask = self.int(0xff);
                let byte = self.binary(Op::And, low, mask);
                self.sum(byte).plus(&self.sum(high), 256)
            }
            (Op::And, &[value, mask]) if let Some(masked) = self.masked_word(value, mask) => {
                self.exact_sum(masked, Sign::Unsigned)
            }
            _ if self.is_index_like(expr) => self.dissolve_division(op, ty, operands)?,
            _ => return None,
        })
    }

    /// nvcc scales `table[x % 512]` in 32 bits, and then masks it in 64. This is the same mask on the word.
    fn masked_word(&mut self, value: Expr, mask: Expr) -> Option<Expr> {
        let word = *self[value].operands.first().filter(|_| matches!(self.op_of(value), Some(Op::Extend(_))))?;
        let mask = self.as_bits(mask).filter(|&it| self.ty(word) == Type::I32 && it <= i32::MAX as u64)?;
        let mask = self.int(mask);
        Some(self.binary(Op::And, word, mask))
    }

    /// `a + b`, if they share no bit, so that it is `a | b` too.
    pub fn disjoint_sum(&mut self, a: Linear, b: &Linear, ty: Type) -> Option<Linear> {
        (self.possible_bits(&a) & self.possible_bits(b) & ty.mask() == 0).then(|| a.plus(b, 1))
    }

    /// Takes what both arms have out of a choice: some terms, or else a factor.
    fn choice(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Option<Linear> {
        if !self.is_index_like(then) || !self.is_index_like(otherwise) {
            return None;
        }
        let (a, b) = (self.sum(then), self.sum(otherwise));
        let common = a.only(|atom, factor| b.factor_of(atom) == factor);
        let (a, b) = (a.minus(&common).as_constant()?, b.minus(&common).as_constant()?);
        if let Some(bit) = self.as_bit(condition) {
            return Some(common.shifted(b).plus(&bit, a - b));
        }
        if common.is_constant() || !self.is_index_like(condition) {
            return None;
        }
        let unit = gcd(a, b).max(1);
        let [a, b] = [a, b].map(|it| self.int(it / unit));
        let reduced = self.select(condition, a, b);
        Some(common.plus(&self.sum(reduced), unit))
    }

    /// A condition as 0 or 1, where it tests an index that has only those two values.
    fn as_bit(&mut self, condition: Expr) -> Option<Linear> {
        let op @ Op::Compare(relation @ (Relation::Eq | Relation::Ne), _) = self.op_of(condition)? else { return None };
        let (value, other) = self.with_constant(condition, op)?;
        if other > 1 || !self.is_index_like(value) {
            return None;
        }
        let bit = self.unwrapped_sum(value, Sign::Signed).filter(|it| self.range_of_sum(it) == Range::below(2))?;
        Some(if (relation == Relation::Eq) == (other == 1) { bit } else { Linear::from(1).minus(&bit) })
    }

    fn extended(&mut self, value: Expr, sign: Sign, ty: Type) -> Option<Linear> {
        let is_narrow = self.ty(value).bits() < 32;
        if !is_narrow || self.is_index_like(value) {
            match self.unwrapped_sum(value, sign) {
                Some(sum) if ty == Type::I64 => return Some(self.with_whole_longs(sum)),
                Some(sum) => return Some(sum),
                None => {}
            }
        }
        (ty == Type::I64).then(|| self.wrapped_value(value, sign))
    }

    /// `(int)x` is `x` where that fits.
    fn with_whole_longs(&mut self, mut sum: Linear) -> Linear {
        for (atom, factor) in sum.clone().terms() {
            if let Some([long]) = self.operands_of(atom, Op::Truncate)
                && self.range(long).is_within(Range::of(Type::I32))
            {
                sum = sum.plus(&Linear::atom(atom), -factor).plus(&Linear::atom(long), factor);
            }
        }
        sum
    }

    /// The bits that can be set in the sum.
    fn possible_bits(&mut self, sum: &Linear) -> u64 {
        let digits = self.with_remainders(sum);
        let span = |stride: i128, range: Range| {
            let high = u64::try_from(range.high).ok().filter(|_| range.low >= 0);
            let top = high.map_or(u64::MAX, |high| u64::MAX.unbounded_shr(high.leading_zeros()));
            top & u64::MAX.unbounded_shl(stride.trailing_zeros())
        };
        let mut overall = span(self.alignment(&digits), self.range_of_sum(sum));
        // The terms that are multiples of a power of two leave the bits below it to the others.
        for unit in digits.factors().map(|factor| 1i128 << factor.trailing_zeros().min(63)) {
            let low = digits.only(|_, factor| factor % unit != 0).shifted(digits.constant.rem_euclid(unit));
            let range = self.range_of_sum(&low);
            if range.is_within(Range::below(unit)) {
                overall &= span(gcd(low.stride(), low.constant), range) | !(unit as u64 - 1);
            }
        }
        let mut separate = digits.constant as u64;
        for (atom, factor) in digits.terms() {
            let mut bits = span(factor, self.range_of_sum(&Linear::atom(atom).times(factor)));
            if let Some((_, mask)) = self.with_constant(atom, Op::And).filter(|_| factor.count_ones() == 1) {
                bits &= (self.ty(atom).signed(mask) as u64).unbounded_shl(factor.trailing_zeros());
            }
            if separate & bits != 0 {
                return overall;
            }
            separate |= bits;
        }
        separate & overall
    }

    /// A power of two that divides the sum.
    pub fn alignment(&self, sum: &Linear) -> i128 {
        let zeros = sum.terms().map(|(atom, factor)| factor.trailing_zeros() + self.trailing_zeros(atom));
        1 << zeros.fold(sum.constant.trailing_zeros(), u32::min).min(64)
    }
}
