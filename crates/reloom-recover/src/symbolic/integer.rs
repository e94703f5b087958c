//! Integer operations on sums, as far as the case's facts show that nothing wraps.

use reloom_analysis::Linear;
use reloom_ir::tree::Kind;
use reloom_ir::{Op, Relation, Sign, Type};

use super::value::{Key, Meaning, Values, not};
use super::{Comparison, Mode, Prover};

/// Of a nest of minima that is taken apart.
const MOST_PARTS: usize = 4;

/// A value that is the least of these parts.
pub(super) struct Minimum {
    ty: Type,
    sign: Sign,
    value: Linear,
    parts: Values,
}

impl Prover<'_, '_> {
    /// `None` if the operation stays a symbol.
    pub(super) fn integer(&mut self, op: Op, ty: Type, from: Type, values: &[Linear]) -> Option<Linear> {
        if from.is_float() || ty.is_float() {
            return None;
        }
        let count = |value: &Linear| value.as_constant().filter(|it| (0..i128::from(ty.bits())).contains(it));
        Some(match (op, values) {
            (Op::Add, [a, b]) => a.clone().plus(b, 1),
            (Op::Sub, [a, b]) => a.clone().minus(b),
            (Op::Neg, [a]) => a.times(-1),
            (Op::Not, [a]) => a.times(-1).shifted(-1),
            (Op::Mul, [a, b]) => self.terms.product(a, b, ty),
            (Op::Shl, [a, b]) => a.times(1 << count(b)?),
            (Op::Truncate, [a]) => a.clone(),
            (Op::Extend(sign), [a]) => self.resized(a, from, ty, sign),
            (Op::Or | Op::Xor, [a, b]) => self.terms.disjoint_sum(a.clone(), b, ty)?,
            (Op::And, [a, b]) => self.masked(a, b.as_constant()? as u64 & ty.mask(), ty)?,
            (Op::Shr(sign), [a, b]) => {
                let value = self.number(a, ty, sign);
                self.terms.floor(&value, 1 << count(b)?, ty.max(Type::I32))?
            }
            (Op::Div(sign), [a, b]) => self.quotient(a, b, ty, sign)?,
            (Op::Rem(sign), [a, b]) => {
                let quotient = self.quotient(a, b, ty, sign);
                let quotient = quotient.unwrap_or_else(|| self.opaque(Op::Div(sign), ty, ty, values.into()));
                a.clone().minus(&self.terms.product(&quotient, b, ty))
            }
            // Compilers count trips with `max(~a, ~b)`, which is `~min(a, b)`.
            (Op::Max(sign), [a, b]) => {
                let complements: Values = [a, b].map(|it| it.times(-1).shifted(-1).wrapped(ty)).into();
                self.integer(Op::Min(sign), ty, ty, &complements)?.times(-1).shifted(-1)
            }
            (Op::Min(sign), [a, b]) => {
                let sides = [a.clone(), b.clone()];
                let mut holds = |relation| self.decided(&Comparison { relation, sign, ty, sides: sides.clone() });
                match holds(Relation::Le).or_else(|| holds(Relation::Lt)) {
                    Some(is_less) => if is_less { a } else { b }.clone(),
                    None => self.undecided_minimum(sides, ty, sign),
                }
            }
            (Op::Compare(relation @ (Relation::Eq | Relation::Ne), _), [a, b])
                if let Some(other @ (0 | 1)) = b.as_constant()
                    && self.is_condition(a) =>
            {
                if (relation == Relation::Eq) == (other == 1) {
                    a.clone()
                } else {
                    not(a)
                }
            }
            (Op::Compare(relation, sign), [a, b]) => {
                self.compare(Comparison { relation, sign, ty: from, sides: [a.clone(), b.clone()] })
            }
            _ => return None,
        })
    }

    /// It is no less than the case lets either side be.
    fn undecided_minimum(&mut self, sides: [Linear; 2], ty: Type, sign: Sign) -> Linear {
        let [a, b] = sides.each_ref().map(|side| {
            let number = self.number(side, ty, sign);
            self.case.known.range(&mut self.terms, &number).low
        });
        let least = self.least_of(sides, ty, sign);
        if a.min(b) > 0 {
            let value = self.reduced(least.clone(), ty);
            let number = self.number(&value, ty, sign);
            self.case.known.assume_bound(&mut self.terms, number.shifted(-a.min(b)));
        }
        least
    }

    /// One symbol however the minima nest, since a compiler counts trips with another nest than it tests.
    fn least_of(&mut self, sides: [Linear; 2], ty: Type, sign: Sign) -> Linear {
        let mut parts = Values::new();
        for side in sides {
            let own = self.minima.iter().rev().find(|it| (it.ty, it.sign) == (ty, sign) && it.value == side);
            parts.extend(own.map_or([side][..].into(), |it| it.parts.clone()));
        }
        parts.sort_unstable();
        parts.dedup();
        let least = parts.iter().cloned().reduce(|a, b| self.opaque(Op::Min(sign), ty, ty, [a, b].into()));
        let least = least.expect("there are two sides");
        let value = self.reduced(least.clone(), ty);
        if parts.len() < MOST_PARTS && self.minima.iter().all(|it| it.value != value) {
            self.minima.push(Minimum { ty, sign, value, parts });
        }
        least
    }

    /// The number that a value stands for.
    pub(super) fn number(&mut self, value: &Linear, ty: Type, sign: Sign) -> Linear {
        self.case.known.value(&mut self.terms, value, ty, sign)
    }

    pub(super) fn resized(&mut self, value: &Linear, from: Type, ty: Type, sign: Sign) -> Linear {
        match from {
            Type::Bool => value.times(if sign == Sign::Signed { -1 } else { 1 }),
            // A hint is not to be put off by which parts of a sum were extended.
            Type::I32 if self.mode == Mode::Hint => value.clone(),
            _ if from < ty => self.number(value, from, sign),
            _ => value.clone(),
        }
    }

    /// A run of set bits is the difference of two quotients.
    fn masked(&mut self, value: &Linear, mask: u64, ty: Type) -> Option<Linear> {
        let low = mask.trailing_zeros();
        let high = low + mask.unbounded_shr(low).trailing_ones();
        if mask == 0 || mask.unbounded_shr(high) != 0 {
            return None;
        }
        let width = ty.max(Type::I32);
        let modulus = 1 << high;
        let low_bits = value.only(|_, factor| factor % modulus != 0).shifted(value.constant.rem_euclid(modulus));
        let number = self.number(&low_bits, ty, Sign::Unsigned);
        let below = self.terms.floor(&number, 1 << low, width)?;
        let is_short = self.case.known.proves(&mut self.terms, &number.times(-1).shifted(modulus - 1));
        let above = if is_short { Linear::default() } else { self.terms.floor(&number, modulus, width)? };
        Some(below.times(1 << low).plus(&above, -modulus))
    }

    fn quotient(&mut self, dividend: &Linear, divisor: &Linear, ty: Type, sign: Sign) -> Option<Linear> {
        let [dividend, divisor] = [dividend, divisor].map(|it| self.number(it, ty, sign));
        if !self.case.known.proves(&mut self.terms, &dividend) {
            return None;
        } else if let Some(constant) = divisor.as_constant() {
            return self.terms.floor(&dividend, Some(constant).filter(|&it| it > 0)?, ty.max(Type::I32));
        }
        // A compiler divides by the stride to count the trips, give or take one.
        let trips = self.case.trips.as_ref()?.count.clone();
        (-2..=0).map(|excess| trips.clone().shifted(excess)).find(|guess| {
            self.terms.exact_product(guess, &divisor).is_some_and(|multiple| {
                let remainder = dividend.clone().minus(&multiple);
                let slack = divisor.clone().minus(&remainder).shifted(-1);
                [remainder, slack].iter().all(|it| self.case.known.proves(&mut self.terms, it))
            })
        })
    }

    pub(super) fn decided(&mut self, comparison: &Comparison) -> Option<bool> {
        self.assume_counter_fits(comparison);
        let Comparison { relation, sign, ty, ref sides } = *comparison;
        self.case.known.decide_comparison(&mut self.terms, relation, sign, ty, sides)
    }

    fn compare(&mut self, comparison: Comparison) -> Linear {
        if let Some(holds) = self.decided(&comparison) {
            return i128::from(holds).into();
        }
        let Comparison { relation, sign, ty, sides: [ref a, ref b] } = comparison;
        // Of a comparison and its opposite, only one has a symbol.
        let (own, form, width) = if matches!(relation, Relation::Eq | Relation::Ne) {
            (Relation::Eq, a.clone().minus(b).wrapped(ty).max(b.clone().minus(a).wrapped(ty)), ty)
        } else {
            let excess = self.number(a, ty, sign).minus(&self.number(b, ty, sign));
            let bound = excess.as_bound(relation).expect("it is an ordering").in_lowest_terms();
            let opposite = bound.times(-1).shifted(-1);
            if bound > opposite { (relation, bound, Type::Bool) } else { (relation.negated(), opposite, Type::Bool) }
        };
        let key = Key::Node(Kind::Op(Op::Compare(Relation::Eq, Sign::Signed)), width, [form][..].into());
        let symbol = self.condition(key, Meaning::Comparison(Box::new(Comparison { relation: own, ..comparison })));
        if own == relation { symbol } else { not(&symbol) }
    }
}
