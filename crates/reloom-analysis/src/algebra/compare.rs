//! Comparisons of indices, in one form each.
//!
//! `(unsigned)(x - 1) < 12` becomes `x >= 1 && x < 13`, and `tid / 8 > 2` becomes `tid >= 24`.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Relation, Sign, Type};

use super::{Linear, Range};
use crate::code::Code;

impl Code<'_> {
    pub(super) fn normalize_comparison(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Option<Expr> {
        let ty = self.ty(a);
        if !(self.is_index_like(a) && self.is_index_like(b)) {
            return None;
        }
        if let Some(parts) = self.split_comparison(relation, sign, a, b) {
            return Some(self.normalize(parts));
        }
        if matches!(relation, Relation::Eq | Relation::Ne) {
            let difference = self.sum(a).minus(&self.sum(b)).wrapped(ty);
            let equal = self.is_zero(&difference, ty);
            return Some(if relation == Relation::Eq { equal } else { self.not(equal) });
        }
        if matches!(relation, Relation::Gt | Relation::Ge) {
            let opposite = self.normalize_comparison(relation.negated(), sign, a, b)?;
            return Some(self.not(opposite));
        }
        let strictness = i128::from(relation == Relation::Lt);
        if sign == Sign::Unsigned
            && let Some(end) = self.as_signed(b).filter(|&end| end >= 0)
            && let Some(both) = self.range_check(a, end - strictness)
        {
            return Some(both);
        }
        let slack = self.exact_sum(b, sign).minus(&self.exact_sum(a, sign)).shifted(-strictness);
        self.at_least_zero(&slack, ty)
    }

    /// `(unsigned)value <= last` as two signed tests, where that is what the compiler merged.
    fn range_check(&mut self, value: Expr, last: i128) -> Option<Expr> {
        let (ty, sum) = (self.ty(value), self.sum(value));
        if self.range_of_sum(&sum).low >= 0 || self.unwrapped(&sum, ty, Sign::Unsigned).is_some() {
            return None;
        }
        let offset = self.with_remainders(&sum).constant;
        let value = match self.unwrapped(&sum, ty, Sign::Signed) {
            Some(it) if it.constant < 0 || it.terms().len() > 1 || self.range_of_sum(&it).low >= -last => it,
            // Subtracting the first value may wrap, but never into the range.
            None if offset < 0 && last - offset <= Range::of(ty).high => {
                let rest = self.spell(&sum.shifted(-offset), ty);
                self.exact_sum(rest, Sign::Signed).shifted(offset)
            }
            _ => return None,
        };
        let above = self.at_least_zero(&value, ty)?;
        let below = self.at_least_zero(&Linear::from(last).minus(&value), ty)?;
        Some(self.binary(Op::And, above, below))
    }

    /// Undoes the merging of two tests into one: by `|`, by `max`, or by wrapping round in a few bits.
    fn split_comparison(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Option<Expr> {
        let (limit, operands) = (self.as_signed(b).filter(|&it| it >= 0)?, self[a].operands.clone());
        let is_upper_bound = matches!(relation, Relation::Lt | Relation::Le);
        let (value, bits) = match (self.op_of(a)?, relation) {
            (Op::Or, Relation::Eq | Relation::Ne) if limit == 0 => {
                let [x, y] = [0, 1].map(|it| self.unwrapped_sum(operands[it], Sign::Unsigned));
                let either = self.at_least_zero(&x?.plus(&y?, 1).shifted(-1), self.ty(a))?;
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
                .filter(|&(_, mask)| mask == 0xff)
                .map_or((operands[0], 16), |(word, _)| (word, 8)),
            (Op::And, _) if let Some(mask @ (0xff | 0xffff)) = self.as_bits(operands[1]) => {
                (operands[0], mask.count_ones())
            }
            _ => return None,
        };
        let sum = self.sum(value);
        let range = Some(self.range_of_sum(&sum)).filter(|it| it.is_small())?;
        let (modulus, end) = (1 << bits, limit + i128::from(matches!(relation, Relation::Le | Relation::Gt)));
        let shift = -(range.high >> bits << bits);
        if range.low + shift >= 0 || range.low + shift < end - modulus {
            return None;
        }
        let sum = sum.shifted(shift);
        let above = self.at_least_zero(&sum, Type::I32)?;
        let below = self.at_least_zero(&Linear::from(end - 1).minus(&sum), Type::I32)?;
        let inside = self.binary(Op::And, above, below);
        Some(if is_upper_bound { inside } else { self.not(inside) })
    }

    /// A sum that is at least zero exactly when this ordering holds.
    pub fn as_inequality(&mut self, condition: Expr) -> Option<Linear> {
        let op @ Op::Compare(relation, sign) = self.op_of(condition)? else { return None };
        let [a, b] = self.operands_of(condition, op)?.map(|it| self.exact_sum(it, sign));
        a.minus(&b).as_bound(relation)
    }

    /// `sum >= 0`, if its terms can be parted into two sides that do not overflow the type.
    pub fn at_least_zero(&mut self, sum: &Linear, widest: Type) -> Option<Expr> {
        let range = self.range_of_sum(sum);
        if range.is_saturated() {
            return None;
        } else if range.low >= 0 || range.high < 0 {
            return Some(self.truth(range.low >= 0));
        }
        let sum = self.without_fine_terms(sum).in_lowest_terms();
        if let Some((atom, sign)) = sum.sole_term()
            && let Some((value, divisor)) = self.as_quotient(atom)
            && self.fits(&value, widest, Sign::Signed)
        {
            let slack = if sign < 0 { divisor - 1 } else { 0 };
            return self.at_least_zero(&value.times(sign).shifted(sum.constant * divisor + slack), widest);
        }
        let (relation, [left, right]) = self.natural_sides(&sum);
        // Where a side would overflow, its small terms may cross to the other.
        let [from_left, from_right] = [&left, &right].map(|side| {
            side.only(|atom, factor| self.range_of_sum(&Linear::atom(atom).times(factor)).is_small())
                .shifted(side.constant)
        });
        let crossings = [Linear::default(), left.constant.into(), right.constant.into(), from_left, from_right];
        for ty in [Type::I32, Type::I64].into_iter().filter(|&it| it <= widest) {
            for (crossing, sign) in crossings.iter().flat_map(|it| [(it, Sign::Signed), (it, Sign::Unsigned)]) {
                let sides = [&left, &right].map(|side| side.clone().minus(crossing));
                if sides.iter().all(|side| self.fits(side, ty, sign)) {
                    let [left, right] = sides.map(|side| self.spell_terms(&side, ty));
                    return Some(self.compare(relation, sign, left, right));
                }
            }
        }
        None
    }

    /// `sum >= 0` as it would be written if nothing could overflow: `i + 1 < n`, or `i >= n`.
    pub fn natural_sides(&mut self, sum: &Linear) -> (Relation, [Linear; 2]) {
        let digits = self.with_remainders(sum);
        let (mut left, mut right) = (digits.only(|_, it| it > 0), digits.only(|_, it| it < 0).times(-1));
        // The side that varies most goes on the left.
        let steadiness = |side: &Linear| side.atoms().map(|atom| self.rank(atom)).min().ok_or(());
        let (mut relation, mut constant) = (Relation::Ge, -digits.constant);
        if steadiness(&right) < steadiness(&left) {
            (left, right, relation, constant) = (right, left, Relation::Lt, 1 - constant);
        }
        if constant == 1 {
            (relation, constant) = (if relation == Relation::Ge { Relation::Gt } else { Relation::Le }, 0);
        }
        let is_on_left = !right.is_constant() && constant < 0;
        (relation, if is_on_left { [left.shifted(-constant), right] } else { [left, right.shifted(constant)] })
    }

    /// Drops terms that are too small to decide `sum >= 0`: `x * 7 + y - 7` is `x * 7 - 7` for `y` below 7.
    fn without_fine_terms(&mut self, sum: &Linear) -> Linear {
        let digits = self.with_remainders(sum);
        let unit = digits.terms().map(|(_, factor)| factor.abs()).max().unwrap_or(1);
        let coarse = digits.only(|_, factor| factor.abs() == unit);
        let fine = self.range_of_sum(&digits.clone().minus(&coarse));
        if coarse.terms().len() == digits.terms().len() || fine.low.div_euclid(unit) != fine.high.div_euclid(unit) {
            return sum.clone();
        }
        coarse.terms().fold(fine.low.into(), |all: Linear, (atom, factor)| match self.op_of(atom) {
            Some(Op::Rem(_)) => all.plus(&self.exact_sum(atom, Sign::Signed), factor),
            _ => all.plus(&Linear::atom(atom), factor),
        })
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
        if digits.terms().min_by_key(|&(atom, _)| self.rank(atom)).is_some_and(|(_, factor)| factor < 0) {
            digits = digits.times(-1);
        }
        let left = digits.only(|_, factor| factor > 0);
        let right = left.clone().minus(&digits);
        let mut both_fit = |sign: Sign| [&left, &right].into_iter().all(|side| self.fits(side, Type::I32, sign));
        let ty = if both_fit(Sign::Signed) || both_fit(Sign::Unsigned) { Type::I32 } else { ty };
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
            .map(|it| self.exact_sum(it, Sign::Signed));
        let excess = a.minus(&b);
        Some(vec![excess.times(-1), excess])
    }

    /// As [`Self::as_inequality`], and also for an equality with one end of a range.
    fn as_bound(&mut self, condition: Expr) -> Option<Linear> {
        if let Some(known) = self.cache.bounds.get(condition) {
            return known.clone();
        }
        let bound = self.find_bound(condition);
        self.cache.bounds.insert(condition, bound.clone());
        bound
    }

    fn find_bound(&mut self, condition: Expr) -> Option<Linear> {
        let Some(Op::Compare(relation @ (Relation::Eq | Relation::Ne), _)) = self.op_of(condition) else {
            return self.as_inequality(condition);
        };
        let [a, b] = [0, 1].map(|it| self.exact_sum(self[condition].operands[it], Sign::Signed));
        let excess = a.minus(&b);
        let range = self.range_of_sum(&excess);
        let distance = [(range.low, 1), (range.high, -1)]
            .into_iter()
            .find(|&(end, _)| end == 0)
            .map(|(_, direction)| excess.times(direction))?;
        Some(if relation == Relation::Eq { distance.times(-1) } else { distance.shifted(-1) })
    }
}
