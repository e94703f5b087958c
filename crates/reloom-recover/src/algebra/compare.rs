//! Comparisons of indices, in one form each.
//!
//! `(unsigned)(x - 1) < 12` becomes `x >= 1 && x < 13`, and `tid / 8 > 2` becomes `tid >= 24`.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Relation, Sign, Type};

use super::{Linear, Overflow, Range};
use crate::code::Code;

impl Code<'_> {
    pub(super) fn normalize_comparison(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Option<Expr> {
        let (ty, assumed) = (self.ty(a), self.overflow_in([a, b]));
        if !(self.is_index_like(a) && self.is_index_like(b)) {
            return None;
        }
        if let Some(parts) = self.split_comparison(relation, sign, a, b) {
            return Some(self.normalize(parts));
        }
        if matches!(relation, Relation::Eq | Relation::Ne) {
            let difference = self.sum(a, Overflow::Wraps).minus(&self.sum(b, Overflow::Wraps)).wrapped(ty);
            let equal = self.is_zero(&difference, ty);
            return Some(if relation == Relation::Eq { equal } else { self.not(equal) });
        }
        if matches!(relation, Relation::Gt | Relation::Ge) {
            let opposite = self.normalize_comparison(relation.negated(), sign, a, b)?;
            return Some(self.not(opposite));
        }
        let overflow = if sign == Sign::Signed { assumed } else { Overflow::Wraps };
        let strictness = i128::from(relation == Relation::Lt);
        if let (Some(left), Some(right)) = (self.exact_sum(a, sign, overflow), self.exact_sum(b, sign, overflow)) {
            return self.at_least_zero(&right.minus(&left).shifted(-strictness), ty, overflow);
        }
        let end = self.as_signed(b).filter(|&end| sign == Sign::Unsigned && end >= 0)?;
        let value = self
            .exact_sum(a, Sign::Signed, assumed)
            .filter(|it| it.constant < 0 || it.terms.len() > 1 || self.range_of_sum(it).low > -end)?;
        let above = self.at_least_zero(&value, ty, assumed)?;
        let below = self.at_least_zero(&Linear::from(end - strictness).minus(&value), ty, assumed)?;
        Some(self.binary(Op::And, above, below))
    }

    /// An unsigned parameter, a difference or a low word may pass 2^31 with no overflow, so nothing is assumed where
    /// one is widened and compared.
    fn overflow_in(&self, sides: [Expr; 2]) -> Overflow {
        let is_given =
            |leaf: &Expr| matches!(self[*leaf].kind, Kind::Op(Op::Parameter(_) | Op::Address(_)) | Kind::Load(_));
        let wraps_on_purpose = |it: Expr| matches!(self.op_of(it), Some(Op::Sub | Op::Neg | Op::Not | Op::Truncate));
        let is_widened = |it: Expr| {
            let word = self.operands_of(it, Op::Extend(Sign::Unsigned)).filter(|&[word]| self.ty(word) == Type::I32);
            word.is_some_and(|word| {
                self.leaves(word).iter().all(is_given) || self.reachable(word).into_iter().any(wraps_on_purpose)
            })
        };
        if self.ty(sides[0]) == Type::I64 && self.reachable(sides).into_iter().any(is_widened) {
            Overflow::Wraps
        } else {
            self.index_overflow()
        }
    }

    /// Undoes the merging of two tests into one: by `|`, by `max`, or by wrapping round in a few bits.
    fn split_comparison(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Option<Expr> {
        let (limit, operands) = (self.as_signed(b).filter(|&it| it >= 0)?, self[a].operands.clone());
        let is_upper_bound = matches!(relation, Relation::Lt | Relation::Le);
        let (value, bits) = match (self.op_of(a)?, relation) {
            (Op::Or, Relation::Eq | Relation::Ne) if limit == 0 => {
                let overflow = self.overflow_in([a, b]);
                let [x, y] = [0, 1].map(|it| self.exact_sum(operands[it], Sign::Signed, overflow));
                let (x, y) = (x?, y?);
                (self.range_of_sum(&x).low >= 0 && self.range_of_sum(&y).low >= 0).then_some(())?;
                let either = self.at_least_zero(&x.plus(&y, 1).shifted(-1), self.ty(a), self.index_overflow())?;
                return Some(if relation == Relation::Ne { either } else { self.not(either) });
            }
            (Op::And, Relation::Eq | Relation::Ne) if limit == 0 => {
                let end = self.as_signed(operands[1]).filter(|&it| it < -1 && (-it).count_ones() == 1)?;
                let end = self.constant(self.ty(a), -end);
                let parts = self.flatten(operands[0], Op::Or);
                let parts: Vec<Expr> =
                    parts.into_iter().map(|it| self.compare(Relation::Lt, Sign::Unsigned, it, end)).collect();
                let all = self.all(parts);
                return Some(if relation == Relation::Eq { all } else { self.not(all) });
            }
            (_, Relation::Eq | Relation::Ne) => return None,
            (Op::Or, Relation::Lt | Relation::Ge) if sign == Sign::Unsigned && limit.count_ones() == 1 => {
                let [x, y] = [0, 1].map(|it| self.compare(relation, sign, operands[it], b));
                return Some(self.binary(if is_upper_bound { Op::And } else { Op::Or }, x, y));
            }
            (Op::Max(own), _) if own == sign && own == Sign::Unsigned => {
                let [x, y] = [0, 1].map(|it| self.compare(relation, sign, operands[it], b));
                return Some(self.binary(if is_upper_bound { Op::And } else { Op::Or }, x, y));
            }
            (Op::Extend(Sign::Unsigned), _) if self.ty(operands[0]) == Type::I16 => self
                .with_constant(operands[0], Op::And)
                .filter(|it| it.1 == 0xff)
                .map_or((operands[0], 16), |it| (it.0, 8)),
            (Op::And, _) if let Some(mask @ (0xff | 0xffff)) = self.as_bits(operands[1]) => {
                (operands[0], mask.count_ones())
            }
            _ => return None,
        };
        let sum = self.sum(value, Overflow::Wraps);
        let range = self.range_of_sum(&sum);
        let (modulus, end) = (1 << bits, limit + i128::from(matches!(relation, Relation::Le | Relation::Gt)));
        let shift = -(range.high >> bits << bits);
        (range.low + shift < 0 && range.low + shift >= end - modulus).then_some(())?;
        let sum = sum.shifted(shift);
        let above = self.at_least_zero(&sum, Type::I32, Overflow::Wraps)?;
        let below = self.at_least_zero(&Linear::from(end - 1).minus(&sum), Type::I32, Overflow::Wraps)?;
        let inside = self.binary(Op::And, above, below);
        Some(if is_upper_bound { inside } else { self.not(inside) })
    }

    /// A sum that is at least zero exactly when this signed comparison of indices holds.
    pub fn as_inequality(&mut self, condition: Expr) -> Option<Linear> {
        let Some(Op::Compare(relation, sign)) = self.op_of(condition) else { return None };
        let sides = self.operands_of(condition, Op::Compare(relation, sign))?;
        let overflow = if sign == Sign::Signed { self.overflow_in(sides) } else { Overflow::Wraps };
        let [a, b] = sides.map(|it| self.exact_sum(it, sign, overflow));
        let excess = a?.minus(&b?);
        match relation {
            Relation::Ge => Some(excess),
            Relation::Gt => Some(excess.shifted(-1)),
            Relation::Le => Some(excess.times(-1)),
            Relation::Lt => Some(excess.times(-1).shifted(-1)),
            Relation::Eq | Relation::Ne => None,
        }
    }

    /// `sum >= 0`, if both of its sides can be computed without overflow.
    pub fn at_least_zero(&mut self, sum: &Linear, ty: Type, overflow: Overflow) -> Option<Expr> {
        let range = self.range_of_sum(sum);
        if range.low >= 0 || range.high < 0 {
            return Some(self.truth(range.low >= 0));
        }
        let sum = &self.without_fine_terms(sum);
        let stride = sum.stride();
        let sum = sum.without_constant().divided(stride)?.shifted(sum.constant.div_euclid(stride));
        if let [(atom, sign)] = sum.terms[..]
            && let Some((value, divisor)) = self.as_quotient(atom)
            && self.range_of_sum(&value).is_within(Range::of(ty))
        {
            let slack = if sign < 0 { divisor - 1 } else { 0 };
            return self.at_least_zero(&value.times(sign).shifted(sum.constant * divisor + slack), ty, overflow);
        }
        let digits = self.with_remainders(&sum);
        let (mut greater, mut lesser) = (digits.only(|_, it| it > 0), digits.only(|_, it| it < 0).times(-1));
        // The side that varies most goes on the left: `i < n`, and `i >= n`.
        let side = |code: &Self, it: &Linear| {
            it.terms.iter().map(|it| code.rank(it.0)).min().map_or((1, None), |it| (0, Some(it)))
        };
        let (mut relation, mut constant) = (Relation::Ge, -digits.constant);
        if side(self, &lesser) < side(self, &greater) {
            (greater, lesser, relation, constant) = (lesser, greater, Relation::Lt, 1 - constant);
        }
        if constant == 1 {
            (relation, constant) = (if relation == Relation::Ge { Relation::Gt } else { Relation::Le }, 0);
        }
        let on_left = !lesser.terms.is_empty() && constant < 0;
        let sides = if on_left { [greater.shifted(-constant), lesser] } else { [greater, lesser.shifted(constant)] };
        let is_narrow = sides.iter().flat_map(|it| &it.terms).all(|it| self.ty(it.0) == Type::I32);
        let mut fit = |ty: Type| sides.iter().all(|it| self.range_of_sum(it).is_within(Range::of(ty)));
        let ty = if is_narrow && fit(Type::I32) { Type::I32 } else { ty };
        let is_computable =
            fit(ty) || overflow == Overflow::Excluded && constant.abs() < super::index_like::LARGEST_STRIDE;
        let [left, right] = is_computable.then(|| sides.map(|it| self.spell_terms(&it, ty)))?;
        Some(self.compare(relation, Sign::Signed, left, right))
    }

    /// Drops terms that are too small to decide `sum >= 0`: `x * 7 + y - 7` is `x * 7 - 7` for `y` below 7.
    fn without_fine_terms(&mut self, sum: &Linear) -> Linear {
        let digits = self.with_remainders(sum);
        let unit = digits.terms.iter().map(|it| it.1.abs()).max().unwrap_or(1);
        let coarse = digits.only(|_, factor| factor.abs() == unit);
        let fine = self.range_of_sum(&digits.clone().minus(&coarse));
        if coarse.terms.len() == digits.terms.len() || fine.low.div_euclid(unit) != fine.high.div_euclid(unit) {
            return sum.clone();
        }
        let overflow = self.index_overflow();
        let expanded = |all: Linear, &(atom, factor): &(Expr, i128)| match self.op_of(atom) {
            Some(Op::Rem(_)) => all.plus(&self.sum(atom, overflow), factor),
            _ => all.plus(&Linear::atom(atom), factor),
        };
        coarse.terms.iter().fold(fine.low.into(), expanded)
    }

    fn is_zero(&mut self, difference: &Linear, ty: Type) -> Expr {
        let range = self.range_of_sum(difference);
        let wraps = !range.is_within(Range::of(ty));
        if !wraps && (range.low > 0 || range.high < 0 || range.low == range.high) {
            return self.truth(range == Range::just(0));
        }
        let mut digits = self.with_remainders(difference);
        if !wraps {
            match digits.divided(digits.stride()) {
                Some(reduced) => digits = reduced,
                None => return self.truth(false),
            }
        }
        if digits.terms.iter().min_by_key(|it| self.rank(it.0)).is_some_and(|it| it.1 < 0) {
            digits = digits.times(-1);
        }
        let left = digits.only(|_, factor| factor > 0);
        let right = left.clone().minus(&digits);
        let ty = if !wraps
            && digits.terms.iter().all(|it| self.ty(it.0) == Type::I32)
            && range.is_within(Range::of(Type::I32))
        {
            Type::I32
        } else {
            ty
        };
        let [left, right] = [left, right].map(|it| self.spell_terms(&it, ty));
        self.compare(Relation::Eq, Sign::Signed, left, right)
    }

    /// Whether `condition` must hold when `given` does.
    pub fn implies(&mut self, given: Expr, condition: Expr) -> bool {
        if given == condition {
            return true;
        }
        let (Some(known), Some(wanted)) = (self.as_bound(given), self.as_bound(condition)) else { return false };
        self.range_of_sum(&wanted.minus(&known)).low >= 0
    }

    /// Sums that are all at least zero exactly when the comparison holds.
    pub fn as_bounds(&mut self, condition: Expr) -> Option<Vec<Linear>> {
        if let Some(bound) = self.as_bound(condition) {
            return Some(vec![bound]);
        }
        let [a, b] = self
            .operands_of(condition, Op::Compare(Relation::Eq, Sign::Signed))?
            .map(|it| self.exact_sum(it, Sign::Signed, Overflow::Wraps));
        let excess = a?.minus(&b?);
        Some(vec![excess.times(-1), excess])
    }

    /// As [`Self::as_inequality`], and also for an equality with one end of a range.
    fn as_bound(&mut self, condition: Expr) -> Option<Linear> {
        if let Some(known) = self.algebra.memo.bounds.get(condition) {
            return known.clone();
        }
        let bound = self.find_bound(condition);
        self.algebra.memo.bounds.insert(condition, bound.clone());
        bound
    }

    fn find_bound(&mut self, condition: Expr) -> Option<Linear> {
        let Some(Op::Compare(relation @ (Relation::Eq | Relation::Ne), _)) = self.op_of(condition) else {
            return self.as_inequality(condition);
        };
        let [a, b] = [0, 1].map(|it| self.exact_sum(self[condition].operands[it], Sign::Signed, Overflow::Wraps));
        let excess = a?.minus(&b?);
        let range = self.range_of_sum(&excess);
        let distance =
            [(range.low, 1), (range.high, -1)].into_iter().find(|it| it.0 == 0).map(|it| excess.times(it.1))?;
        Some(if relation == Relation::Eq { distance.times(-1) } else { distance.shifted(-1) })
    }
}
