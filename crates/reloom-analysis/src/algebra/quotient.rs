//! Division by constants within sums.
//!
//! A quotient atom is `x / d` for an `x` that is never negative, has no term that `d` divides, no common factor with
//! `d`, and a constant below `d`. So `(tid / 2 + 108) % 98 / 7` is `(tid + 6) / 14 + 1 - (tid + 20) / 196 * 14`.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Sign, Type};

use super::{Linear, Range, gcd};
use crate::code::Code;

/// Below this a product and a shift are what the programmer wrote.
const LEAST_MAGIC_DIVISOR: i128 = 64;
/// A short magic number is proved by trying every value, up to this many.
const MOST_TRIED: i128 = 1 << 16;

impl Code<'_> {
    pub(super) fn dissolve_division(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Linear> {
        let &[a, b] = operands else { return None };
        if op == Op::Pack {
            // A reader may pair the words of a sum in any way, and so give one term the sign of another.
            if let Some((word, 31)) = self.with_constant(b, Op::Shr(Sign::Signed)).filter(|_| ty == Type::I64) {
                let sign = self.exact_sum(word, Sign::Signed).minus(&self.exact_sum(word, Sign::Unsigned));
                return Some(self.exact_sum(a, Sign::Unsigned).plus(&sign, 1));
            }
            let [low, high] = [a, b].map(|it| self.unwrapped_sum(it, Sign::Unsigned));
            return Some(low?.plus(&high?, 1 << self.ty(a).bits()));
        }
        let constant = self.as_bits(b)?;
        let width = if ty == Type::I64 { ty } else { Type::I32 };
        let sign = match op {
            Op::Div(sign) | Op::Rem(sign) | Op::Shr(sign) | Op::MulHigh(sign) => sign,
            Op::And => return self.masked(a, constant),
            _ => return None,
        };
        let (value, number) = (self.unwrapped_sum(a, sign)?, ty.number(constant, sign));
        match op {
            Op::Shr(_) => self.quotient(&value, 1 << constant.min(64), width),
            _ if number <= 0 => None,
            Op::MulHigh(_) => self.quotient(&value.times(number), 1 << ty.bits(), width),
            Op::Div(_) => self.quotient(&value, number, width),
            _ => self.remainder(&value, number, width),
        }
    }

    /// `x & 0x70` is `x / 16 % 8 * 16`. The bits under a mask are the same however often the sum has wrapped.
    fn masked(&mut self, value: Expr, mask: u64) -> Option<Linear> {
        let (ty, low) = (self.ty(value), mask.trailing_zeros());
        let high = low + mask.unbounded_shr(low).trailing_ones();
        if mask.unbounded_shr(high) != 0 {
            return None;
        }
        let (mut sum, modulus) = (self.sum(value), 1i128 << high);
        let wraps = !self.range_of_sum(&sum).is_within(Range { low: 0, ..Range::of(ty) });
        let is_whole_turn =
            |(atom, factor): (Expr, i128)| factor % modulus == 0 && matches!(self.op_of(atom), Some(Op::Div(_)));
        if wraps || sum.terms().any(is_whole_turn) {
            // Only the bits under the mask count, and they may be known without the rest.
            let low_bits = sum.only(|_, factor| factor % modulus != 0).shifted(sum.constant.rem_euclid(modulus));
            if wraps || self.range_of_sum(&low_bits).low >= 0 {
                sum = low_bits;
            }
        }
        if matches!(high, 8 | 16) {
            sum = self.raised(sum, modulus);
        }
        let width = if ty == Type::I64 { ty } else { Type::I32 };
        let (below, above) = (self.quotient(&sum, 1 << low, width)?, self.quotient(&sum, modulus, width)?);
        Some(below.times(1 << low).plus(&above, -modulus))
    }

    /// Adds the multiple of `modulus` that keeps a sum of modest range from being negative.
    pub(super) fn raised(&mut self, sum: Linear, modulus: i128) -> Linear {
        match self.range_of_sum(&sum).low {
            low @ -0xff_ffff..0 => sum.shifted(-low.div_euclid(modulus) * modulus),
            _ => sum,
        }
    }

    /// `(x, d)` if the atom is the quotient `x / d`.
    pub fn as_quotient(&mut self, atom: Expr) -> Option<(Linear, i128)> {
        let (value, divisor) = self.with_constant(atom, Op::Div(Sign::Unsigned))?;
        if divisor <= 1 || !self.is_index_like(value) {
            return None;
        }
        Some((self.unwrapped_sum(value, Sign::Unsigned)?, divisor.into()))
    }

    pub fn remainder(&mut self, value: &Linear, divisor: i128, ty: Type) -> Option<Linear> {
        Some(value.clone().plus(&self.quotient(value, divisor, ty)?, -divisor))
    }

    /// `value / divisor`, if the value is never negative. An atom that it needs is computed in `ty`.
    pub fn quotient(&mut self, value: &Linear, divisor: i128, ty: Type) -> Option<Linear> {
        (self.range_of_sum(value).low >= 0).then(|| self.floor(value, divisor, ty))?
    }

    /// `value / divisor`, rounded down.
    pub fn floor(&mut self, value: &Linear, divisor: i128, ty: Type) -> Option<Linear> {
        let mut whole = value.only(|_, factor| factor % divisor == 0);
        let mut rest = value.clone().minus(&whole);
        let mut range = self.range_of_sum(&rest);
        if range.is_saturated() {
            return None;
        } else if range.low.div_euclid(divisor) == range.high.div_euclid(divisor) {
            return Some(whole.divided(divisor)?.shifted(range.low.div_euclid(divisor)));
        }
        if range.low < -super::index_like::LARGEST_STRIDE {
            (whole, rest) = (Linear::default(), value.clone());
            range = Some(self.range_of_sum(&rest)).filter(|it| !it.is_saturated())?;
        }
        let carried = rest.constant.min(range.low).div_euclid(divisor);
        let (whole, rest) = (whole.divided(divisor)?.shifted(carried), rest.shifted(-carried * divisor));
        let reduced = match self.simpler_division(&rest, divisor) {
            Some((value, divisor)) => self.floor(&value, divisor, ty)?,
            None => {
                let ty = [Type::I32, ty].into_iter().find(|&it| self.fits(&rest, it, Sign::Unsigned))?;
                let operands =
                    [self.spell(&rest, ty), self.constant(ty, Some(divisor).filter(|&it| it <= Range::of(ty).high)?)];
                Linear::atom(self.intern(Kind::Op(Op::Div(Sign::Unsigned)), ty, &operands))
            }
        };
        Some(whole.plus(&reduced, 1))
    }

    /// Another division with the same result, whose value is no larger or has fewer quotients in it.
    fn simpler_division(&mut self, value: &Linear, divisor: i128) -> Option<(Linear, i128)> {
        // (x * 4 + y) / 8 is x / 2 when y is below 4.
        let mut strides: Vec<i128> =
            value.terms().map(|(_, factor)| gcd(factor, divisor)).filter(|&it| it > 1).collect();
        strides.push(gcd(value.stride(), divisor));
        strides.sort_unstable();
        for stride in strides.into_iter().rev().filter(|&it| it > 1 && it < divisor) {
            let coarse = value.only(|_, factor| factor % stride == 0);
            let fine = self.range_of_sum(&value.clone().minus(&coarse));
            if fine.low.div_euclid(stride) == fine.high.div_euclid(stride) && !fine.is_saturated() {
                return Some((coarse.divided(stride)?.shifted(fine.low.div_euclid(stride)), divisor / stride));
            }
        }
        if let Some(found) = self.small_magic(value, divisor) {
            return Some(found);
        }
        // (x / 2 + y) / 7 is (x + y * 2) / 14.
        let (atom, _) = value.terms().find(|&(atom, factor)| factor == 1 && self.as_quotient(atom).is_some())?;
        let (inner, by) = self.as_quotient(atom)?;
        let merged = inner.plus(&value.clone().minus(&Linear::atom(atom)), by);
        let quotients = value.terms().filter(|&(atom, _)| matches!(self.op_of(atom), Some(Op::Div(_)))).count();
        let fits = self.range_of_sum(&merged).high <= i32::MAX.into() && by.checked_mul(divisor)? <= i32::MAX.into();
        (fits && quotients == 1).then_some((merged, by * divisor))
    }

    /// `x * 147 / 1024` is `x / 7` for small enough `x`.
    fn small_magic(&mut self, value: &Linear, divisor: i128) -> Option<(Linear, i128)> {
        let multiplier = Some(value.stride())
            .filter(|&it| it > 4 && it < divisor && divisor >= LEAST_MAGIC_DIVISOR && divisor.count_ones() == 1)?;
        let mut plain = value.without_constant().divided(multiplier)?;
        let lifted = -self.range_of_sum(&plain).low.min(0);
        let constant = value.constant - lifted * multiplier;
        plain.constant = lifted;
        let range = Some(self.range_of_sum(&plain)).filter(|it| it.low >= 0 && it.high < MOST_TRIED)?;
        let nearest = (divisor + multiplier / 2) / multiplier;
        let agrees = |by: i128, shift: i128| {
            (range.low..=range.high).all(|x| (x * multiplier + constant).div_euclid(divisor) == (x + shift) / by)
        };
        let start = constant / multiplier;
        let mut guesses = [nearest, nearest + 1, nearest - 1]
            .into_iter()
            .flat_map(|by| [(by, start), (by, start - 1), (by, start + 1)]);
        guesses
            .find(|&(by, shift)| by > 1 && shift >= 0 && agrees(by, shift))
            .map(|(by, shift)| (plain.shifted(shift), by))
    }

    pub(super) fn may_have_remainders(&self, sum: &Linear) -> bool {
        sum.terms().len() > 1 && sum.atoms().any(|it| matches!(self.op_of(it), Some(Op::Div(_))))
    }

    /// The same sum with `x - x / d * d` as the atom `x % d`, wherever that reads better.
    pub fn with_remainders(&mut self, sum: &Linear) -> Linear {
        if !self.may_have_remainders(sum) {
            return sum.clone();
        } else if let Some(known) = self.cache.digits.get(sum) {
            return known.clone();
        }
        let mut quotients: Vec<(i128, Expr)> = Vec::new();
        for (atom, _) in sum.terms() {
            if let Some(Op::Div(_)) = self.op_of(atom) {
                quotients.extend(self.as_signed(self[atom].operands[1]).filter(|&it| it > 1).map(|it| (it, atom)));
            }
        }
        // From the lowest digit up, and a quotient of a remainder before the quotient that makes that remainder.
        quotients.sort_by_cached_key(|&(divisor, atom)| {
            (
                std::cmp::Reverse(
                    self.reachable([atom])
                        .iter()
                        .filter(|&&it| matches!(self.op_of(it), Some(Op::Div(_) | Op::Rem(_))))
                        .count(),
                ),
                divisor,
                atom,
            )
        });
        let mut digits = sum.clone();
        for &(divisor, atom) in &quotients {
            if let Some(better) = self.take_remainder(&digits, atom, divisor, &quotients) {
                digits = better;
            }
        }
        self.cache.digits.insert(sum.clone(), digits.clone());
        digits
    }

    fn take_remainder(&mut self, sum: &Linear, atom: Expr, divisor: i128, others: &[(i128, Expr)]) -> Option<Linear> {
        let (ty, own) = (self.ty(atom), sum.factor_of(atom));
        let (value, _) = self.as_quotient(atom)?;
        let mut lower: Vec<i128> =
            others.iter().map(|&(other, _)| other).chain([1]).filter(|it| divisor % it == 0 && *it < divisor).collect();
        lower.sort_unstable();
        lower.dedup();
        for step in lower.into_iter().rev() {
            let Some(low) = self.quotient(&value, step, ty).filter(|it| self.fits(it, ty, Sign::Unsigned)) else {
                continue;
            };
            let (radix, Some((key, unit))) =
                (divisor / step, low.terms().min_by_key(|&(atom, factor)| (factor.abs(), !self.size(atom))))
            else {
                continue;
            };
            let factor = sum.factor_of(key) / unit;
            let all_there = low.atoms().all(|it| sum.factor_of(it) != 0);
            let reads_better =
                own < 0 || own > factor && low.terms().all(|(atom, each)| sum.factor_of(atom) == each * factor);
            if factor > 0 && sum.factor_of(key) % unit == 0 && (all_there || own < 0) && reads_better
                || factor < 0 && own == -factor * radix && all_there
            {
                // Where the remainder takes all of the quotient but only part of the value, the rest of the value stays.
                let factor = if own < 0
                    && own % radix == 0
                    && own + factor * radix > 0
                    && others.len() > 1
                    && self.is_shared_digit(key, atom, others)
                {
                    -own / radix
                } else {
                    factor
                };
                let operands = [self.spell(&low, ty), self.constant(ty, radix)];
                let remainder = Linear::atom(self.intern(Kind::Op(Op::Rem(Sign::Unsigned)), ty, &operands));
                return Some(
                    sum.clone().plus(&low, -factor).plus(&remainder, factor).plus(&Linear::atom(atom), factor * radix),
                );
            }
        }
        None
    }

    /// Whether another quotient, whose divisor is no multiple of this one's, also needs `key` to make a remainder.
    fn is_shared_digit(&self, key: Expr, atom: Expr, others: &[(i128, Expr)]) -> bool {
        let own = others.iter().find(|&&(_, quotient)| quotient == atom).map_or(1, |&(divisor, _)| divisor);
        others
            .iter()
            .any(|&(divisor, other)| divisor > own && divisor % own != 0 && self.reachable([other]).contains(&key))
    }
}
