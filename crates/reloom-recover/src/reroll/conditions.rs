//! Finds one condition, in the loop counters, for the guards that the copies have.
//!
//! A copy's guard has lost the parts that always hold in it, so the parts are matched up and fitted one by one.

use reloom_analysis::{Code, Known, Linear};
use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};

use super::column::Digit;
use super::fit::{Fitter, atoms, is_steady};
use super::template::Copies;

const LARGEST_TABLE: usize = 1 << 17;
const MOST_FAMILIES: usize = 12;
const SLOPES: [i128; 8] = [1, -1, 2, -2, 3, -3, 4, -4];
const SMALL_MODULI: i128 = 32;

/// What an inequality depends on, and whether it grows with each.
type Unknowns = Vec<(Expr, bool)>;

impl Fitter<'_, '_> {
    pub(super) fn condition(&mut self, values: &Copies<Expr>) -> Option<Expr> {
        let first = *values.iter().flatten().next()?;
        if values.iter().flatten().all(|&it| it == first) {
            return Some(first);
        }
        let negated: Copies<Expr> = values.iter().map(|it| it.map(|it| self.code.not(it))).collect();
        self.conjunction(values).or_else(|| self.conjunction(&negated).map(|it| self.code.not(it)))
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
                if !families.iter().any(|it| it.0 == key && it.1[copy].is_none()) {
                    families.push((key.clone(), vec![None; parts.len()]));
                }
                families.iter_mut().find(|it| it.0 == key && it.1[copy].is_none())?.1[copy] = Some(bound);
            }
        }
        families.sort_by_key(|it| {
            let most_terms = it.1.iter().flatten().map(|it| it.terms().len()).max();
            (most_terms <= Some(1), it.1.iter().filter(|it| it.is_none()).count())
        });
        Some(families.into_iter().map(|it| it.1).collect())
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
        let (copy, first) = sums.iter().enumerate().find_map(|it| Some((it.0, it.1.clone()?)))?;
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

    /// Bounds on `n = copy * span + leaf` and on its remainders that together hold where the parts do.
    fn by_remainders(&mut self, parts: &Copies<Vec<Expr>>, leaf: Option<Expr>, span: i128) -> Option<Vec<Expr>> {
        if parts.len() * span as usize > LARGEST_TABLE {
            return None;
        }
        let points: Vec<_> = leaf.map(|it| (it, (0..span as u64).collect())).into_iter().collect();
        let (mut inside, mut outside): (Vec<i128>, Vec<i128>) = Default::default();
        for (copy, parts) in parts.iter().enumerate().filter_map(|(copy, it)| Some((copy, it.as_ref()?))) {
            let whole = self.code.all(parts.iter().copied());
            let given: Vec<Vec<i128>> =
                self.given[copy].iter().filter_map(|&it| self.code.tabulate(it, &points)).collect();
            for (at, holds) in self
                .code
                .tabulate(whole, &points)?
                .into_iter()
                .enumerate()
                .filter(|it| given.iter().all(|given| given[it.0] != 0))
            {
                if holds != 0 { &mut inside } else { &mut outside }.push(copy as i128 * span + at as i128);
            }
        }
        let nodes = self.code.reachable(parts.iter().flatten().flatten().copied());
        let divisors = nodes
            .iter()
            .filter(|&&it| matches!(self.code.op_of(it), Some(Op::Div(_) | Op::Rem(_))))
            .filter_map(|&it| self.code.as_signed(self.code[it].operands[1]));
        let mut moduli: Vec<i128> = divisors.chain(self.divisors.iter().copied()).chain([1]).collect();
        moduli.sort_unstable();
        moduli.dedup();
        let total = parts.len() as i128 * span;
        moduli = moduli
            .iter()
            .flat_map(|a| moduli.iter().map(move |b| a * b))
            .chain((2..=SMALL_MODULI).flat_map(|it| [it, it * span]))
            .collect();
        moduli.retain(|it| (2..total).contains(it));
        moduli.push(total);
        moduli.sort_unstable();
        moduli.dedup();

        // Each candidate is a modulus, a direction and the bound that every point inside meets.
        let mut candidates: Vec<(i128, i128, i128)> = Vec::new();
        for modulus in moduli.into_iter().filter(|_| !outside.is_empty()) {
            let mut remainders = inside.iter().map(|&it| i128::from(it as u32 % modulus as u32));
            let (mut low, mut high) = remainders.next().map(|it| (it, it))?;
            while let Some(next) = remainders.next().filter(|_| low > 0 || high + 1 < modulus) {
                (low, high) = (low.min(next), high.max(next));
            }
            candidates.extend(
                [(low > 0).then_some((modulus, 1, low)), (high + 1 < modulus).then_some((modulus, -1, high))]
                    .into_iter()
                    .flatten(),
            );
        }
        let excludes = |(modulus, direction, bound): (i128, i128, i128), point: i128| {
            (i128::from(point as u32 % modulus as u32) - bound) * direction < 0
        };
        let (mut chosen, all_outside) = (Vec::new(), outside.clone());
        while !outside.is_empty() {
            let gain = |it: &(i128, i128, i128)| outside.iter().filter(|&&point| excludes(*it, point)).count();
            let best = candidates
                .iter()
                .copied()
                .max_by_key(|it| (gain(it), it.0 == total, -it.0))
                .filter(|it| gain(it) > 0 && chosen.len() < 6)?;
            outside.retain(|&point| !excludes(best, point));
            chosen.push(best);
        }
        // A bound on a row is a multiple of the row's length, though a bound on the column may hide that.
        for at in 0..chosen.len() {
            let (modulus, direction, bound) = chosen[at];
            for unit in chosen.iter().map(|it| it.0).filter(|&it| it < modulus && modulus % it == 0).collect::<Vec<_>>()
            {
                let mut rounded = chosen.clone();
                rounded[at].2 = bound / unit * unit + if direction > 0 { 0 } else { unit - 1 };
                if all_outside.iter().all(|&point| rounded.iter().any(|&it| excludes(it, point))) {
                    chosen = rounded;
                }
            }
        }
        // Enough unrelated moduli fit anything, and explain nothing.
        let is_related = |a: &(i128, i128, i128), b: &(i128, i128, i128)| {
            a.0 % b.0 == 0 || b.0 % a.0 == 0 || a.0 == total || b.0 == total
        };
        if !chosen.iter().all(|a| chosen.iter().all(|b| is_related(a, b))) {
            return None;
        }
        chosen.sort_by_key(|it| (-it.0, -it.1));
        let position = self.position(leaf, span);
        let spell = |(modulus, direction, bound): (i128, i128, i128)| {
            let value = match modulus {
                _ if modulus == total => position.clone(),
                _ => self.code.remainder(&position, modulus, Type::I32)?,
            };
            self.code.at_least_zero(&value.shifted(-bound).times(direction), Type::I32)
        };
        chosen.into_iter().map(spell).collect()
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
