//! Reads an integer expression as a sum.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Relation, Sign, Type};

use super::index_like::LARGEST_STRIDE;
use super::{Linear, Overflow, Range, gcd};
use crate::code::Code;

/// No element is larger, so a 64-bit multiplication by more was the programmer's own way of avoiding overflow.
const LARGEST_ELEMENT: i128 = 16;
const MOST_PRODUCT_TERMS: usize = 16;

impl Code<'_> {
    /// The most that may be assumed of an index.
    pub fn index_overflow(&self) -> Overflow {
        if self.options.exact { Overflow::Wraps } else { Overflow::Excluded }
    }

    /// A sum that equals the expression modulo its width.
    pub fn sum(&mut self, expr: Expr, overflow: Overflow) -> Linear {
        if let Some(known) = self.algebra.memo.sums[overflow as usize].get(expr) {
            return known.clone();
        }
        let sum = self.by_trial(expr, overflow).unwrap_or_else(|| {
            let plain = self.dissolve(expr, overflow).unwrap_or_else(|| self.opaque(expr, overflow));
            self.plainer_by_trial(expr, &plain, overflow).unwrap_or(plain)
        });
        let sum = sum.wrapped(self.ty(expr));
        self.algebra.memo.sums[overflow as usize].insert(expr, sum.clone());
        sum
    }

    /// The sum of an expression that stands in an index.
    pub fn index_sum(&mut self, expr: Expr) -> Linear {
        self.sum(expr, self.index_overflow())
    }

    /// A sum that equals the expression, read with or without a sign.
    pub fn exact_sum(&mut self, expr: Expr, sign: Sign, overflow: Overflow) -> Option<Linear> {
        let (ty, sum) = (self.ty(expr), self.sum(expr, overflow));
        let (allowed, range) = (Range::of_sign(ty, sign), self.range_of_sum(&sum));
        let wraps = range.low.saturating_sub(allowed.low) >> ty.bits();
        let shift = wraps.saturating_mul(-1 << ty.bits());
        if shift.unsigned_abs() < 1 << 100 && range.plus(Range::just(shift)).is_within(allowed) {
            Some(sum.shifted(shift))
        } else if ty.bits() < 32 {
            let sum = self.raised(sum, 1 << ty.bits());
            let fits = sign == Sign::Unsigned
                && self.range_of_sum(&sum).is_within(Range::below(1 << 31))
                && self.is_index_like(expr);
            fits.then(|| self.remainder(&sum, 1 << ty.bits(), Type::I32))?
        } else {
            let is_modest = self.with_remainders(&sum).terms.iter().all(|it| it.1.abs() < LARGEST_STRIDE)
                && sum.constant.abs() < LARGEST_STRIDE;
            let is_unbounded = sum.terms.iter().any(|it| {
                let range = self.range_of_sum(&Linear::atom(it.0));
                range.high.saturating_sub(range.low) >= 65534
            });
            let is_assumed = overflow == Overflow::Excluded
                && is_modest
                && is_unbounded
                && self.is_index_like(expr)
                && !self.is_wide_difference(&sum);
            (is_assumed && (sign == Sign::Signed || range.low >= 0)).then_some(sum)
        }
    }

    /// Whether the sum is like `(int)(size - block * 512)`, whose terms may each be far past an `int` when it is not.
    pub fn is_wide_difference(&mut self, sum: &Linear) -> bool {
        sum.terms.iter().any(|&(atom, factor)| {
            self.op_of(atom) == Some(Op::Truncate) && {
                let opposed = sum.only(|_, other| (other < 0) != (factor < 0)).times(-factor.signum());
                let is_cut = opposed.terms.iter().any(|it| self.op_of(it.0) == Some(Op::Truncate));
                is_cut || self.range_of_sum(&opposed).high > i32::MAX.into()
            }
        })
    }

    fn opaque(&mut self, expr: Expr, overflow: Overflow) -> Linear {
        let normal = self.normalize_operands(expr);
        if self[normal].kind != self[expr].kind {
            return self.sum(normal, overflow);
        }
        let range = self.range(normal);
        if range.low == range.high {
            return range.low.into();
        }
        let ty = if self.ty(expr) == Type::I64 { Type::I64 } else { Type::I32 };
        let sign = if range.low < 0 && range != Range::of(self.ty(expr)) { Sign::Signed } else { Sign::Unsigned };
        Linear::atom(self.resize(normal, ty, sign))
    }

    fn dissolve(&mut self, expr: Expr, overflow: Overflow) -> Option<Linear> {
        let node = self[expr].clone();
        let (ty, operands) = (node.ty, &node.operands[..]);
        let op = match (node.kind, operands) {
            (Kind::Op(op), _) => op,
            (Kind::Member(offset), &[base]) => return Some(self.sum(base, overflow).shifted(offset.into())),
            (Kind::Element(size), &[base, index]) => {
                let index = self.resize(index, ty, Sign::Signed);
                return Some(self.sum(base, overflow).plus(&self.sum(index, overflow), size.into()));
            }
            _ => return None,
        };
        Some(match (op, operands) {
            (Op::Constant(bits), _) => i128::from(bits).into(),
            (Op::Add, &[a, b]) => self.sum(a, overflow).plus(&self.sum(b, overflow), 1),
            (Op::Sub, &[a, b]) => self.sum(a, overflow).minus(&self.sum(b, overflow)),
            (Op::Neg, &[a]) => self.sum(a, overflow).times(-1),
            (Op::Not, &[a]) if self.is_index_like(a) => self.sum(a, overflow).times(-1).shifted(-1),
            (Op::Mul, &[a, b]) => {
                let (a, b) = (self.sum(a, overflow), self.sum(b, overflow));
                self.product(&a, &b, ty)
            }
            (Op::Shl, &[a, count]) => {
                let (factor, a) = (1i128.checked_shl(self.as_bits(count)? as u32)?, self.sum(a, overflow));
                self.product(&a, &factor.into(), ty)
            }
            (Op::Or | Op::Xor, &[a, b]) => {
                let (a, b) = (self.sum(a, overflow), self.sum(b, overflow));
                (self.possible_bits(&a) & self.possible_bits(&b) & ty.mask() == 0).then(|| a.plus(&b, 1))?
            }
            (Op::Extend(sign), &[a]) if self.ty(a) != Type::Bool => self.extended(a, sign, ty, overflow)?,
            (Op::Extend(Sign::Unsigned), &[condition]) => self.as_bit(condition)?,
            (Op::Truncate, &[a]) => {
                let wide = self.sum(a, overflow);
                self.narrowed(&wide, overflow)
            }
            (Op::Select, &[condition, a, b]) if overflow == Overflow::Excluded && ty == Type::I32 => {
                self.choice(condition, a, b)?
            }
            _ if self.is_index_like(expr) => self.dissolve_division(op, ty, operands, overflow)?,
            _ => return None,
        })
    }

    /// Takes what both arms have out of a choice: some terms, or else a factor.
    fn choice(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Option<Linear> {
        let overflow = Overflow::Excluded;
        (self.is_index_like(then) && self.is_index_like(otherwise)).then_some(())?;
        let (a, b) = (self.sum(then, overflow), self.sum(otherwise, overflow));
        let common = a.only(|atom, factor| b.factor_of(atom) == factor);
        let (a, b) = (a.minus(&common).as_constant()?, b.minus(&common).as_constant()?);
        if let Some(bit) = self.as_bit(condition) {
            return Some(common.shifted(b).plus(&bit, a - b));
        }
        let unit = gcd(a, b).max(1);
        (unit > 1 || !common.terms.is_empty() && self.is_index_like(condition)).then_some(())?;
        let [a, b] = [a, b].map(|it| self.int(it / unit));
        let reduced = self.select(condition, a, b);
        Some(common.plus(&self.sum(reduced, overflow), unit))
    }

    /// A condition as 0 or 1, where it tests an index that has only those two values.
    fn as_bit(&mut self, condition: Expr) -> Option<Linear> {
        let Op::Compare(relation @ (Relation::Eq | Relation::Ne), _) = self.op_of(condition)? else { return None };
        let (value, other) =
            self.with_constant(condition, self.op_of(condition)?).filter(|it| it.1 <= 1 && self.is_index_like(it.0))?;
        let bit = self
            .exact_sum(value, Sign::Signed, Overflow::Wraps)
            .filter(|it| self.range_of_sum(it) == Range::below(2))?;
        Some(if (relation == Relation::Eq) == (other == 1) { bit } else { Linear::from(1).minus(&bit) })
    }

    /// An unsigned division by a size, of a value that may have its top bit set, shows that all 32 bits are meant.
    fn divides_whole_word(&mut self, value: Expr) -> bool {
        self.reachable([value]).into_iter().any(|it| {
            matches!(self.op_of(it), Some(Op::Div(Sign::Unsigned) | Op::Rem(Sign::Unsigned)))
                && self.as_bits(self[it].operands[1]).is_none()
                && self.range(self[it].operands[0]).low < 0
        })
    }

    fn extended(&mut self, value: Expr, sign: Sign, ty: Type, overflow: Overflow) -> Option<Linear> {
        let is_data = self.ty(value).bits() < 32 && !self.is_index_like(value);
        let mut exact = if is_data { None } else { self.exact_sum(value, sign, overflow) };
        if exact.is_none()
            && overflow == Overflow::Excluded
            && self.ty(value) == Type::I32
            && self.is_index_like(value)
            && (sign == Sign::Signed || !self.divides_whole_word(value))
        {
            // An index that would be negative as an `int` has overflowed, so its two extensions agree.
            exact = self.exact_sum(value, Sign::Signed, overflow).filter(|it| it.constant >= 0);
        }
        exact.or_else(|| {
            let normal = (ty == Type::I64 && (sign == Sign::Signed || self.ty(value) != Type::I32))
                .then(|| self.normalize(value))?;
            // An atom that is itself a sum or a product wraps, so it keeps its extension.
            let narrow = self.resize(normal, Type::I32, sign);
            let is_arithmetic = matches!(self.op_of(narrow), Some(Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Shl));
            (!is_arithmetic).then(|| Linear::atom(narrow))
        })
    }

    /// The same value modulo 2^32, in 32-bit atoms.
    pub fn narrowed(&mut self, sum: &Linear, overflow: Overflow) -> Linear {
        sum.terms.iter().fold(sum.constant.into(), |narrow: Linear, &(atom, factor)| {
            let part = match (self.op_of(atom), &self[atom].operands.clone()[..]) {
                _ if self.ty(atom) == Type::I32 => Linear::atom(atom),
                (Some(Op::Mul), &[a, b]) => {
                    let [a, b] = [a, b].map(|it| self.narrowed(&Linear::atom(it), overflow));
                    self.product(&a, &b, Type::I32)
                }
                (Some(Op::Extend(sign)), &[inner]) => {
                    let inner = self.resize(inner, Type::I32, sign);
                    self.sum(inner, overflow)
                }
                _ => Linear::atom(self.resize(atom, Type::I32, Sign::Signed)),
            };
            narrow.plus(&part, factor)
        })
    }

    pub fn product(&mut self, a: &Linear, b: &Linear, ty: Type) -> Linear {
        let (a, b) = if a.terms.is_empty() { (b, a) } else { (a, b) };
        if let Some(factor) = b.as_constant() {
            let stays_wide = ty == Type::I64
                && factor.abs() > LARGEST_ELEMENT
                && a.terms.iter().all(|it| self.ty(it.0) == Type::I32)
                && !self.range_of_sum(&a.times(factor)).is_within(Range::of(Type::I32));
            if !stays_wide || a.terms.is_empty() {
                return a.times(factor);
            }
            let (atom, stride) = self.as_one_atom(a, ty);
            return Linear::from(a.constant).plus(&Linear::atom(atom), stride).times(factor);
        }
        let distributes = ty != Type::I64
            && a.terms.len() * b.terms.len() <= MOST_PRODUCT_TERMS
            && a.terms.iter().chain(&b.terms).all(|it| self.size(it.0) < 64);
        let [left, right] =
            [a, b].map(|it| if distributes { it.terms.to_vec() } else { vec![self.as_one_atom(it, ty)] });
        let mut product = a.times(b.constant).plus(&b.without_constant(), a.constant);
        for (&(x, m), &(y, n)) in left.iter().flat_map(|x| right.iter().map(move |y| (x, y))) {
            let mut factors = [self.factors(x), self.factors(y)].concat();
            if !distributes {
                factors = vec![x, y];
            }
            factors.sort_by_key(|&it| self.rank(it));
            let monomial = factors.into_iter().reduce(|x, y| self.intern(Kind::Op(Op::Mul), self.ty(x), &[x, y]));
            product.add_term(monomial.expect("a product has factors"), m.wrapping_mul(n));
        }
        product
    }

    /// How long the sum is when written out, to choose between two that are equal.
    pub fn length_of_sum(&self, sum: &Linear) -> u64 {
        sum.terms.iter().map(|it| u64::from(self.size(it.0)) + 2).sum()
    }

    /// The atoms that are multiplied to make this one.
    pub fn factors(&self, atom: Expr) -> Vec<Expr> {
        match self.operands_of(atom, Op::Mul) {
            Some([a, b]) if self.as_bits(b).is_none() => [self.factors(a), vec![b]].concat(),
            _ => vec![atom],
        }
    }

    /// `(atom, stride)` whose product is the sum without its constant.
    fn as_one_atom(&mut self, sum: &Linear, ty: Type) -> (Expr, i128) {
        let stride = sum.stride();
        let reduced = sum.without_constant().divided(stride).expect("the stride divides every factor");
        let spelt = if ty == Type::I64 {
            self.spell_index(&reduced, self.index_overflow_within(&reduced))
        } else {
            self.spell(&reduced, Type::I32)
        };
        (self.resize(spelt, if ty == Type::I64 { ty } else { Type::I32 }, Sign::Signed), stride)
    }

    /// A 32-bit product is in a 64-bit sum only because it was already found, or assumed, not to overflow.
    fn index_overflow_within(&self, sum: &Linear) -> Overflow {
        let has_product = sum.terms.iter().any(|it| self.op_of(it.0) == Some(Op::Mul) || it.1 != 1);
        if has_product { self.index_overflow() } else { Overflow::Wraps }
    }

    /// The bits that can be set in the sum.
    fn possible_bits(&mut self, sum: &Linear) -> u64 {
        let digits = self.with_remainders(sum);
        let span = |stride: i128, high: i128| {
            let top = u64::try_from(high).map_or(u64::MAX, |high| u64::MAX.unbounded_shr(high.leading_zeros()));
            top & u64::MAX.unbounded_shl(stride.trailing_zeros())
        };
        let range = self.range_of_sum(sum);
        let mut overall = span(gcd(digits.stride(), digits.constant), if range.low < 0 { -1 } else { range.high });
        // The terms that are multiples of a power of two leave the bits below it to the others.
        for unit in digits.terms.iter().map(|it| 1i128 << it.1.trailing_zeros().min(63)) {
            let low = digits.only(|_, factor| factor % unit != 0).shifted(digits.constant.rem_euclid(unit));
            let range = self.range_of_sum(&low);
            if range.is_within(Range::below(unit)) {
                overall &= span(gcd(low.stride(), low.constant), range.high) | !(unit as u64 - 1);
            }
        }
        let mut separate = digits.constant as u64;
        for &(atom, factor) in &digits.terms {
            let range = self.range_of_sum(&Linear::atom(atom).times(factor));
            let mut bits = span(factor, if range.low < 0 { -1 } else { range.high });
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
}
