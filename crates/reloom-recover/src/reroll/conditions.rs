//! Finds one condition, in the loop counters, for the guards that the copies have.
//!
//! A copy's guard has lost the parts that always hold in it, so the parts are matched up and fitted one by one.

use reloom_analysis::{Code, Known, Linear};
use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};

use super::column::{Copies, Digit};
use super::fit::{Fitter, atoms, is_steady};

/// A guard with more inequalities than this is not worth a loop.
const MOST_FAMILIES: usize = 12;
/// What a counter is scaled by in a halo's bound: strides and dilations are small.
const SLOPES: [i128; 8] = [1, -1, 2, -2, 3, -3, 4, -4];

/// What an inequality depends on, and whether it grows with each.
type Unknowns = Vec<(Expr, bool)>;

impl Fitter<'_, '_> {
    pub(super) fn condition(&mut self, values: &Copies<Expr>) -> Option<Expr> {
        let first = *values.iter().flatten().next()?;
        if values.iter().flatten().all(|&it| it == first) {
            return Some(first);
        }
        let negated: Copies<Expr> = values.iter().map(|it| it.map(|it| self.code.not(it))).collect();
        self.conjunction(values)
            .or_else(|| self.conjunction(&negated).map(|it| self.code.not(it)))
            .or_else(|| self.by_sides(values, first))
    }

    /// Copies that compare alike, whatever may wrap: each side is fitted modulo its width.
    fn by_sides(&mut self, values: &Copies<Expr>, model: Expr) -> Option<Expr> {
        let op @ (Op::Compare(..) | Op::And | Op::Or) = self.code.op_of(model)? else { return None };
        let (ty, mut sides) = (self.code.ty(self.code[model].operands[0]), [Vec::new(), Vec::new()]);
        for value in values {
            let own = match *value {
                Some(it) => self.code.operands_of::<2>(it, op).filter(|it| self.code.ty(it[0]) == ty)?.map(Some),
                None => [None; 2],
            };
            sides.iter_mut().zip(own).for_each(|(side, own)| side.push(own));
        }
        let [left, right] = sides.map(|side| {
            if ty == Type::Bool {
                return self.condition(&side);
            }
            let sums: Copies<Linear> = side.iter().map(|it| it.map(|it| self.code.sum(it))).collect();
            let sum = self.by_columns(&sums).filter(|it| self.reproduces(it, &sums, ty))?;
            Some(self.code.spell(&sum, ty))
        });
        Some(self.code.op(op, Type::Bool, &[left?, right?]))
    }

    fn conjunction(&mut self, values: &Copies<Expr>) -> Option<Expr> {
        let parts: Copies<Vec<Expr>> = values.iter().map(|it| it.map(|it| self.code.conjuncts(it))).collect();
        let is_never = |code: &Code, it: &[Expr]| it.iter().any(|&it| code.as_bits(it) == Some(0));
        let live: Vec<&Vec<Expr>> = parts.iter().flatten().filter(|it| !is_never(self.code, it)).collect();
        let common: Vec<Expr> = live
            .first()?
            .iter()
            .copied()
            .filter(|part| live.len() > 1 && live.iter().all(|it| it.contains(part)))
            .collect();
        let rest: Copies<Vec<Expr>> = parts
            .iter()
            .map(|it| it.as_ref().map(|it| it.iter().copied().filter(|it| !common.contains(it)).collect()))
            .collect();

        // The parts that depend on one thread id, or on nothing, can be tabulated together.
        let mut single = rest
            .iter()
            .flatten()
            .flatten()
            .map(|&it| self.code.leaves([it]))
            .filter(|it| it.len() == 1)
            .map(|it| it[0])
            .collect::<Vec<_>>();
        single.retain(|&it| self.is_small(it));
        let leaf = single.first().copied();
        let is_tabulated = |code: &Code, it: Expr| code.leaves([it]).iter().all(|&it| Some(it) == leaf);
        let only = |code: &Code, tabulated: bool| -> Copies<Vec<Expr>> {
            rest.iter()
                .map(|it| {
                    it.as_ref().map(|it| it.iter().copied().filter(|&it| is_tabulated(code, it) == tabulated).collect())
                })
                .collect()
        };
        let (tabulated, mixed) = (only(self.code, true), only(self.code, false));
        let mut attempts = Vec::new();
        if let Some(bounds) = self.bounds(&mixed, values) {
            for span in leaf.map_or(vec![1], |it| self.spans_of(it)) {
                attempts.extend(self.by_remainders(&tabulated, leaf, span).map(|it| [it, bounds.clone()].concat()));
            }
        }
        attempts.extend(self.bounds(&rest, values));
        let mut attempts: Vec<Expr> =
            attempts.into_iter().map(|parts| self.code.all(common.iter().copied().chain(parts))).collect();
        attempts.sort_by_key(|&it| self.code.size(it));
        attempts.into_iter().find(|&it| self.decides_alike(it, values))
    }

    /// The inequalities, by the unknowns that they have and by direction; the fullest families first.
    fn families(&mut self, parts: &Copies<Vec<Expr>>) -> Option<Vec<Copies<Linear>>> {
        let mut families: Vec<(Unknowns, Copies<Linear>)> = Vec::new();
        for (copy, part) in
            parts.iter().enumerate().flat_map(|(copy, it)| it.iter().flatten().map(move |&it| (copy, it)))
        {
            if self.code.as_bits(part).is_some() {
                continue;
            }
            for bound in self.code.as_bounds(part)? {
                let (mut large, mut small): (Unknowns, Unknowns) = Default::default();
                let terms = self.code.narrowed(&bound);
                for (atom, factor) in self.code.with_remainders(&terms).terms() {
                    let (own, others): (Vec<Expr>, Vec<Expr>) =
                        self.code.leaves([atom]).into_iter().partition(|&it| self.is_small(it));
                    // A thread id's quotient may be constant in one copy and not in the next, and a block id's may move.
                    let is_fixed = own.is_empty()
                        && self.code[atom]
                            .operands
                            .first()
                            .is_some_and(|&it| !matches!(self.code.op_of(it), Some(Op::Add)));
                    large.extend(if is_fixed { vec![atom] } else { others }.into_iter().map(|it| (it, factor > 0)));
                    small.extend(own.into_iter().map(|it| (it, factor > 0)));
                }
                let mut key = if large.is_empty() { small } else { large };
                key.sort_unstable();
                key.dedup();
                let free = families.iter().position(|(own, sums)| *own == key && sums[copy].is_none());
                let (_, sums) = match free {
                    Some(at) => &mut families[at],
                    None => families.push_mut((key, vec![None; parts.len()])),
                };
                sums[copy] = Some(bound);
            }
        }
        families.sort_by_key(|it| {
            let most_terms = it.1.iter().flatten().map(|it| it.terms().len()).max();
            (most_terms <= Some(1), it.1.iter().filter(|it| it.is_none()).count())
        });
        Some(families.into_iter().map(|(_, sums)| sums).collect())
    }

    /// Fits the families that those before them do not explain. `guards` are the whole conditions.
    fn bounds(&mut self, parts: &Copies<Vec<Expr>>, guards: &Copies<Expr>) -> Option<Vec<Expr>> {
        let (mut formulas, mut tests): (Vec<Linear>, Vec<Expr>) = Default::default();
        for mut sums in self.families(parts).filter(|it| it.len() <= MOST_FAMILIES)? {
            let so_far = self.code.all(tests.iter().copied());
            self.unwrapped = None;
            let is_explained = !tests.is_empty()
                && sums.iter().enumerate().all(|(copy, sum)| {
                    sum.as_ref().is_none_or(|sum| {
                        let instance = self.instance(so_far, copy);
                        self.as_test(sum).is_some_and(|it| self.entails(instance, it, copy))
                    })
                });
            if is_explained {
                continue;
            }
            // `(int)(i + 32) < n` and `(int)(i + 64) < n` share no atom, so their terms are fitted and wrapped again.
            let moving = atoms(&sums).into_iter().filter(|&it| !is_steady(&sums, it));
            self.unwrapped = moving.filter_map(|it| self.code.as_wrapped(it)).map(|(_, sign)| sign).min();
            if self.unwrapped.is_some() {
                self.unwrapped_anywhere = true;
                sums.iter_mut().flatten().for_each(|sum| *sum = self.code.narrowed(sum));
            }
            let formula = self
                .tail_bound(&sums)
                .or_else(|| self.undivided_bound(&sums))
                .filter(|it| self.is_needed_by(it, guards));
            let formula = formula
                .or_else(|| self.bound(&sums, &formulas, guards))
                .or_else(|| self.keep_most_general(&mut sums).then(|| self.bound(&sums, &formulas, guards))?);
            if let Some(formula) = formula {
                tests.push(self.as_test(&formula)?);
                formulas.push(formula);
            }
        }
        Some(tests)
    }

    fn as_test(&mut self, formula: &Linear) -> Option<Expr> {
        match self.unwrapped {
            Some(sign) if !self.code.range_of_sum(formula).is_small() => {
                let (relation, sides) = self.code.natural_sides(formula);
                let [left, right] = sides.map(|side| self.code.spell_terms(&side, Type::I32));
                Some(self.code.compare(relation, sign, left, right))
            }
            _ => self.code.at_least_zero(formula, Type::I64),
        }
    }

    fn instance(&mut self, condition: Expr, copy: usize) -> Expr {
        let instance = self.nest.instantiate(self.code, condition, copy);
        self.code.normalize(instance)
    }

    /// Whether the bound holds wherever a copy's guard does, also in the copies that have lost it.
    fn is_needed_by(&mut self, formula: &Linear, guards: &Copies<Expr>) -> bool {
        let Some(test) = self.as_test(formula) else { return false };
        guards.iter().enumerate().all(|(copy, guard)| {
            guard.is_none_or(|guard| {
                let instance = self.instance(test, copy);
                self.entails(guard, instance, copy)
            })
        })
    }

    /// A bound that only the last copy has is most likely the end of the array that one of the indices runs over.
    fn tail_bound(&mut self, sums: &Copies<Linear>) -> Option<Linear> {
        let (last, earlier) = sums.split_last()?;
        let mut bound = last.clone().filter(|_| earlier.iter().all(Option::is_none))?;
        let subtracted = bound.only(|_, factor| factor == -1);
        if let Some((atom, (value, divisor))) = subtracted.atoms().find_map(|it| Some((it, self.code.as_quotient(it)?)))
        {
            bound = bound.plus(&Linear::atom(atom), 1).times(divisor).minus(&value).shifted(divisor - 1);
        }
        self.indices.clone().into_iter().find_map(|index| {
            let spelt = self.code.spell(&index, Type::I32);
            let instance = self.nest.instantiate(self.code, spelt, earlier.len());
            let end = self.code.sum(instance).plus(&bound, 1).as_constant()?;
            Some(Linear::from(end).minus(&index))
        })
    }

    /// `x < 3`, `x < 2` and `x < 2` were `x * 3 + i < 7`, if some index has `x * 3 + i` in it.
    fn undivided_bound(&mut self, sums: &Copies<Linear>) -> Option<Linear> {
        let (atom, direction @ (-1 | 1)) = sums.first()?.as_ref()?.sole_term()? else { return None };
        let limits: Vec<i128> = sums
            .iter()
            .map(|it| it.as_ref().filter(|it| it.sole_term() == Some((atom, direction))).map(|it| it.constant))
            .collect::<Option<_>>()?;
        if !limits.iter().any(|&it| it != limits[0])
            || self.nest.affine(&limits.iter().copied().map(Some).collect()).is_some()
        {
            return None;
        }
        self.indices.iter().find_map(|index| {
            let scale =
                index.factor_of(atom).checked_div(index.factor_of(self.nest.digits[0].read)).filter(|&it| it > 1)?;
            let least = (0..).zip(&limits).map(|(copy, limit)| limit * scale - direction * copy).max()?;
            let fits = (0..).zip(&limits).all(|(copy, &limit)| (least + direction * copy).div_euclid(scale) == limit);
            fits.then(|| Linear::atom(atom).times(scale).plus(&self.nest.flat, 1).times(direction).shifted(least))
        })
    }

    /// Drops the copies in which a bound, having lost its thread id, was divided through. Says whether there were any.
    fn keep_most_general(&mut self, sums: &mut Copies<Linear>) -> bool {
        let Some(model) = sums.iter().flatten().max_by_key(|it| it.terms().len()).cloned() else { return false };
        let mut large =
            |sum: &Linear| sum.only(|atom, _| !self.code.leaves([atom]).into_iter().any(|it| self.is_small(it)));
        let wanted = large(&model);
        sums.iter_mut().filter_map(|sum| sum.take_if(|sum| large(sum) != wanted)).count() > 0
    }

    fn bound(&mut self, sums: &Copies<Linear>, others: &[Linear], guards: &Copies<Expr>) -> Option<Linear> {
        let mut accepts = |this: &mut Self, formula: &Linear| {
            this.reproduces(formula, sums, Type::I64) && this.is_needed_by(formula, guards)
        };
        // A bound that few copies have is most likely the other end of a range that more of them check.
        let (copy, first) = sums.iter().enumerate().find_map(|(copy, sum)| Some((copy, sum.clone()?)))?;
        for other in others {
            let spelt = self.code.spell(other, Type::I64);
            let instance = self.nest.instantiate(self.code, spelt, copy);
            let width = self.code.sum(instance).plus(&first, 1);
            if let Some(opposite) = Some(width.minus(other))
                .filter(|it| it.terms().len() <= first.terms().len() + self.nest.digits.len() + 1 && accepts(self, it))
            {
                return Some(opposite);
            }
        }
        if let Some(formula) = self.sum(sums, &mut accepts) {
            return Some(formula);
        }
        // If it is only tested at one value of a counter, then it grows away from there.
        let flat = self.by_columns(sums)?;
        let is_same =
            |digit: &Digit, other: usize| sums[other].is_none() || digit.value_in(other) == digit.value_in(copy);
        let digits = self.nest.digits.iter().filter(|digit| (0..sums.len()).all(|other| is_same(digit, other)));
        let distances = digits.map(|it| Linear::atom(it.read).shifted(-it.value_in(copy)));
        let guesses: Vec<Linear> =
            distances.flat_map(|distance| SLOPES.map(|slope| flat.clone().plus(&distance, slope))).collect();
        guesses.into_iter().find(|it| accepts(self, it))
    }

    /// Whether the condition is each copy's, wherever that copy is evaluated.
    fn decides_alike(&mut self, condition: Expr, values: &Copies<Expr>) -> bool {
        values.iter().enumerate().all(|(copy, value)| {
            value.is_none_or(|value| {
                let instance = self.instance(condition, copy);
                instance == value || self.entails(instance, value, copy) && self.entails(value, instance, copy)
            })
        })
    }

    fn entails(&mut self, premise: Expr, conclusion: Expr, copy: usize) -> bool {
        let given = [self.code.conjuncts(premise), self.given[copy].clone()].concat();
        let mut known = None;
        given.iter().any(|&it| self.code.as_bits(it) == Some(0))
            || self.code.conjuncts(conclusion).into_iter().all(|part| {
                given.iter().any(|&it| self.code.implies(it, part))
                    || self.code.holds_everywhere(part, &given)
                    || self.unwrapped_anywhere && {
                        let known = known.get_or_insert_with(|| {
                            given.iter().fold(Known::default(), |all, &it| all.under(self.code, it, true))
                        });
                        known.decide(self.code, part) == Some(true)
                    }
            })
    }
}
