//! Finds one formula, in the loop counters, for the indices that the copies have.
//!
//! Most differ by constants. In a cooperative copy they are quotients and remainders of `i * threads + tid`, which
//! the compiler has simplified differently in each copy; those are found from a table of their values.

use reloom_analysis::{Code, Linear, Range, Substitution, quotients_for};
use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};

use super::column::{Copies, Nest};

/// In values: 128 copies for a block of 1024 threads.
pub(super) const LARGEST_TABLE: usize = 1 << 17;
/// How many copies are tried as the model for the rest. The fullest are the least simplified.
const MOST_MODELS: usize = 3;
/// Every step below a divisor is tried.
const LARGEST_SEARCHED_DIVISOR: i128 = 1 << 14;
/// An index has a quotient or two for each of a tile's dimensions.
const MOST_QUOTIENTS: usize = 6;
/// The most threads in a block.
const MOST_IDS: i128 = 1024;

pub(super) struct Fitter<'a, 'm> {
    pub code: &'a mut Code<'m>,
    pub nest: &'a Nest,
    /// A thread id, and by how much it seems to advance from one copy to the next.
    pub spans: Vec<(Expr, i128)>,
    /// What holds in each copy where the current hole is evaluated.
    pub given: Vec<Vec<Expr>>,
    /// The divisors that indices have been found to have.
    pub divisors: Vec<i128>,
    /// The formulas of the indices so far.
    pub indices: Vec<Linear>,
    /// Guards are being fitted as if nothing wrapped, and are to be compared with this sign.
    pub unwrapped: Option<reloom_ir::Sign>,
    /// Some have been, so that one guard may follow from another only by what the rest say of wrapping.
    pub unwrapped_anywhere: bool,
}

impl Fitter<'_, '_> {
    /// Notes the span that an index such as `i * 224 + tid * 4` suggests.
    pub fn note_spans(&mut self, sums: &Copies<Linear>) {
        let mut steps = sums
            .windows(2)
            .filter_map(|it| Some((it[0].as_ref()?, it[1].clone()?.minus(it[0].as_ref()?).as_constant()?)));
        let Some((sum, step)) = steps.next() else { return };
        for (atom, factor) in
            sum.terms().filter(|&(atom, factor)| self.code[atom].operands.is_empty() && step % factor == 0)
        {
            if step / factor > 1 && !self.spans.contains(&(atom, step / factor)) {
                self.spans.push((atom, step / factor));
            }
        }
    }

    pub fn spans_of(&mut self, leaf: Expr) -> Vec<i128> {
        let size = self.code.range(leaf).high + 1;
        let mut spans = vec![size];
        spans.extend(self.spans.iter().filter(|&&(own, span)| own == leaf && span < size).map(|&(_, span)| span));
        spans
    }

    /// Whether the value is one of few that start at zero, such as a thread id.
    pub fn is_small(&mut self, leaf: Expr) -> bool {
        matches!(self.code.op_of(leaf), Some(Op::Builtin(_))) && self.code.range(leaf).is_within(Range::below(MOST_IDS))
    }

    /// The first formula that `accepts`.
    pub fn sum(
        &mut self,
        sums: &Copies<Linear>,
        accepts: &mut dyn FnMut(&mut Self, &Linear) -> bool,
    ) -> Option<Linear> {
        let plain = self.by_columns(sums);
        if plain.as_ref().is_some_and(|it| accepts(self, it)) {
            return plain;
        }
        // The last copy's guard often leaves so few threads that its index is simpler than the others'.
        if let [earlier @ .., Some(_)] = &sums[..]
            && earlier.len() >= 2
            && let Some(general) = self
                .by_columns(&[earlier, &[None]].concat())
                .filter(|it| Some(it) != plain.as_ref() && accepts(self, it))
        {
            return Some(general);
        }
        let irregular: Vec<Expr> = atoms(sums).into_iter().filter(|&atom| !is_steady(sums, atom)).collect();
        // What follows explains quotients, and no column of constants.
        if plain.is_none() && irregular.is_empty() && atoms(sums).iter().all(|&it| self.code[it].operands.is_empty()) {
            return None;
        }
        if let Some(formula) = self.by_operands(sums, &irregular).filter(|it| accepts(self, it)) {
            return Some(formula);
        }
        if let Some(formula) = self.by_extensions(sums, &irregular).filter(|it| accepts(self, it)) {
            return Some(formula);
        }
        if let [leaf] = self.code.leaves(irregular.iter().copied())[..]
            && self.is_small(leaf)
        {
            let is_guarded = self.given.iter().any(|it| !it.is_empty());
            for span in self.spans_of(leaf) {
                let mut found: Vec<Linear> = [false]
                    .into_iter()
                    .chain(is_guarded.then_some(true))
                    .filter_map(|cuts_tail| self.by_table(sums, leaf, span, cuts_tail))
                    .collect();
                found.sort_by_key(|it| it.terms().len());
                if let Some(found) = found.into_iter().find(|it| accepts(self, it)) {
                    return Some(found);
                }
            }
        }
        let shifted = self.by_shifting(sums, accepts);
        let followed = self.by_quotients(sums, &irregular);
        let is_shorter = |code: &Code, it: &Linear| {
            shifted.as_ref().is_none_or(|other| code.length_of_sum(it) < code.length_of_sum(other))
        };
        followed.filter(|it| is_shorter(self.code, it) && accepts(self, it)).or(shifted)
    }

    /// Fits the operand of each `op(x, constant)` that the algebra cannot see into, since `x` may wrap.
    fn by_operands(&mut self, sums: &Copies<Linear>, irregular: &[Expr]) -> Option<Linear> {
        let mut opaque: Vec<(Expr, (Op, u64))> = Vec::new();
        for &atom in irregular {
            let form = self.code.op_of(atom).and_then(|op| Some((op, self.code.with_constant(atom, op)?.1)));
            opaque.extend(form.filter(|_| self.code.as_quotient(atom).is_none()).map(|form| (atom, form)));
        }
        let first = sums.iter().flatten().next()?;
        let &(model, form @ (op, _)) = opaque.iter().find(|&&(atom, _)| first.factor_of(atom) != 0)?;
        let (factor, ty) = (first.factor_of(model), self.code.ty(model));
        let (mut operands, mut rest) = (vec![None; sums.len()], sums.clone());
        for (operand, sum) in operands.iter_mut().zip(&mut rest) {
            let Some(sum) = sum else { continue };
            let &(atom, _) = opaque.iter().find(|&&(atom, own)| own == form && sum.factor_of(atom) == factor)?;
            sum.add_term(atom, -factor);
            *operand = Some(self.code.sum(self.code[atom].operands[0]));
        }
        let operand = self.sum(&operands, &mut |this, it| this.reproduces(it, &operands, ty))?;
        let operand = self.code.spell(&operand, ty);
        let general = self.code.binary(op, operand, self.code[model].operands[1]);
        let others = self.sum(&rest, &mut |this, it| this.reproduces(it, &rest, ty))?;
        Some(others.plus(&Linear::atom(general), factor))
    }

    /// Fits the one word that each copy extends before it goes on in 64 bits, as in `(size_t)(row + 8) * n`.
    fn by_extensions(&mut self, sums: &Copies<Linear>, irregular: &[Expr]) -> Option<Linear> {
        let code = &mut *self.code;
        let extended = |sum: &Linear| -> Vec<Expr> {
            let factors = sum.atoms().filter(|it| irregular.contains(it)).flat_map(|it| code.factors(it));
            factors.filter(|&it| code.as_wrapped(it).is_some_and(|(word, _)| code.ty(word) == Type::I32)).collect()
        };
        let all: Vec<Vec<Expr>> = sums.iter().map(|it| it.as_ref().map(extended)).collect::<Option<_>>()?;
        let own = |atoms: &Vec<Expr>| atoms.iter().copied().find(|it| !all.iter().all(|other| other.contains(it)));
        let own: Vec<Expr> = all.iter().map(own).collect::<Option<_>>()?;
        let replaced = |code: &mut Code, sum: &Linear, old: Expr, new: Expr| {
            sum.terms().fold(Linear::from(sum.constant), |whole, (atom, factor)| {
                let atom = code.substitute(atom, &mut Substitution::from_iter([(old, new)]));
                whole.plus(&code.sum(atom), factor)
            })
        };
        let words: Copies<Linear> = own.iter().map(|&it| Some(code.sum(code[it].operands[0]))).collect();
        let alike = sums.iter().flatten().zip(&own).map(|(sum, &it)| Some(replaced(code, sum, it, own[0])));
        let alike: Copies<Linear> = alike.collect();
        let (word, rest) = (self.by_columns(&words)?, self.by_columns(&alike)?);
        let (word, (_, sign)) = (self.code.spell(&word, Type::I32), self.code.as_wrapped(own[0])?);
        let general = self.code.resize(word, Type::I64, sign);
        Some(replaced(self.code, &rest, own[0], general))
    }

    /// Takes a copy that the compiler simplified little, and moves its thread id on by whole spans.
    fn by_shifting(
        &mut self,
        sums: &Copies<Linear>,
        accepts: &mut dyn FnMut(&mut Self, &Linear) -> bool,
    ) -> Option<Linear> {
        let mut leaves = self.code.leaves(atoms(sums));
        leaves.retain(|&it| self.is_small(it));
        for leaf in leaves.into_iter().rev() {
            let own: Copies<Linear> = sums
                .iter()
                .map(|it| it.as_ref().map(|it| it.only(|atom, _| self.code.leaves([atom]).contains(&leaf))))
                .collect();
            let mut models: Vec<usize> = (0..sums.len()).filter(|&it| own[it].is_some()).collect();
            models.sort_by_key(|&it| own[it].as_ref().map(|it| std::cmp::Reverse(it.terms().len())));
            for (span, &model) in self
                .spans_of(leaf)
                .into_iter()
                .rev()
                .flat_map(|it| models.iter().take(MOST_MODELS).map(move |model| (it, model)))
            {
                let distance = self.nest.flat.clone().shifted(-(model as i128)).times(span);
                let Some(moved) = self.code.advance(own[model].as_ref()?, leaf, &distance) else { continue };
                let spelt = self.code.spell_terms(&moved, Type::I32);
                let rest = |(copy, (sum, own)): (usize, (&Option<Linear>, &Option<Linear>))| {
                    let (sum, own) = sum.clone().zip(own.clone())?;
                    let instance = self.nest.instantiate(self.code, spelt, copy);
                    let excess = own.clone().minus(&self.code.sum(instance));
                    Some(sum.minus(&own).shifted(self.code.at_origin(&excess).unwrap_or(0)))
                };
                let rest: Copies<Linear> = sums.iter().zip(&own).enumerate().map(rest).collect();
                let formula = self.by_columns(&rest).map(|it| it.plus(&moved, 1));
                if let Some(formula) = formula.filter(|it| accepts(self, it)) {
                    return Some(formula);
                }
            }
        }
        None
    }

    /// Whether the formula gives each copy's sum, modulo the type's width, wherever that copy is evaluated.
    pub fn reproduces(&mut self, formula: &Linear, sums: &Copies<Linear>, ty: Type) -> bool {
        let (is_affine, mut spelt) = (self.nest.is_affine(self.code, formula), None);
        sums.iter().enumerate().all(|(copy, sum)| {
            sum.as_ref().is_none_or(|sum| {
                if is_affine && self.nest.evaluate(formula, copy) == *sum {
                    return true;
                }
                let spelt = *spelt.get_or_insert_with(|| self.code.spell(formula, ty));
                let instance = self.nest.instantiate(self.code, spelt, copy);
                let difference = self.code.sum(instance).minus(sum);
                let difference = self.code.modulo(&difference, ty);
                self.code.vanishes(&difference, ty, &self.given[copy])
            })
        })
    }

    /// Each atom's factor, and the constant, as a function of the counters.
    pub fn by_columns(&mut self, sums: &Copies<Linear>) -> Option<Linear> {
        let mut formula = self.nest.any(self.code, &column(sums, |it| it.constant))?;
        for atom in atoms(sums) {
            let factors = column(sums, |it| it.factor_of(atom));
            let is_quotient = matches!(self.code.op_of(atom), Some(Op::Div(_))) && !is_steady(sums, atom);
            let is_inner_counter = self.code.as_variable(atom).is_some_and(|it| self.code.hints.rolled.contains(it))
                && !is_steady(sums, atom);
            let factor = (!is_quotient && !is_inner_counter).then(|| self.nest.any(self.code, &factors))??;
            if !(factor.is_constant()
                || factors.iter().filter(|it| it.is_some_and(|it| it != 0)).count() > 1
                || factors.len() == 2
                    && self.code.size(atom) <= 3
                    && !self.is_small(atom)
                    && self.code.is_index_like(atom))
            {
                return None;
            }
            formula = formula.plus(
                &self
                    .code
                    .exact_product(&factor, &Linear::atom(atom))
                    .or_else(|| Some(Linear::atom(atom).times(factor.as_constant()?)))?,
                1,
            );
        }
        Some(formula)
    }

    /// `copy * span + leaf`.
    pub fn position(&self, leaf: Option<Expr>, span: i128) -> Linear {
        leaf.map_or_else(Linear::default, Linear::atom).plus(&self.nest.flat, span)
    }

    /// Writes the terms that depend on `leaf` alone as a function of `copy * span + leaf`.
    fn by_table(&mut self, sums: &Copies<Linear>, leaf: Expr, span: i128, cuts_tail: bool) -> Option<Linear> {
        if sums.len() * span as usize > LARGEST_TABLE {
            return None;
        }
        let points = [(leaf, (0..span as u64).collect())];
        let (mut table, mut others): (Vec<Option<i128>>, Copies<Linear>) = Default::default();
        for (copy, sum) in sums.iter().enumerate() {
            let Some(sum) = sum else {
                table.extend((0..span).map(|_| None));
                others.push(None);
                continue;
            };
            let own = sum.only(|atom, _| self.code.leaves([atom]) == [leaf]).shifted(sum.constant);
            let spelt = self.code.spell_terms(&own, Type::I64);
            let mut values: Vec<Option<i128>> = self.code.tabulate(spelt, &points)?.into_iter().map(Some).collect();
            for holds in self.given[copy].iter().filter(|_| cuts_tail).filter_map(|&it| self.code.tabulate(it, &points))
            {
                values.iter_mut().zip(holds).filter(|&(_, holds)| holds == 0).for_each(|(value, _)| *value = None);
            }
            table.extend(values);
            others.push(Some(sum.clone().minus(&own)));
        }
        let (start, quotients) = quotients_for(&table, span as usize)?;
        let (position, mut formula) = (self.position(Some(leaf), span), self.by_columns(&others)?.shifted(start));
        for (divisor, factor) in quotients {
            self.divisors.push(divisor);
            let quotient = match divisor % span {
                0 => self.code.quotient(&self.nest.flat, divisor / span, Type::I32),
                _ => self.code.quotient(&position, divisor, Type::I32),
            };
            formula = formula.plus(&quotient?, factor);
        }
        Some(formula)
    }

    /// Follows each quotient `(x + offset) / d` through the copies, and fits what is left by columns.
    fn by_quotients(&mut self, sums: &Copies<Linear>, irregular: &[Expr]) -> Option<Linear> {
        let mut families: Vec<Family> = Vec::new();
        for (copy, sum) in sums.iter().enumerate() {
            for (atom, factor) in sum.iter().flat_map(Linear::terms).filter(|&(atom, _)| irregular.contains(&atom)) {
                let Some((inner, divisor)) = self.code.as_quotient(atom) else { continue };
                let dividend = inner.without_constant();
                let known = families
                    .iter()
                    .position(|it| (&it.dividend, it.divisor, it.factor) == (&dividend, divisor, factor));
                let family = match known {
                    Some(at) => &mut families[at],
                    None => families.push_mut(Family { dividend, divisor, factor, offsets: Vec::new() }),
                };
                family.offsets.push((copy as i128, inner.constant));
            }
        }
        // A quotient that one copy alone has is usually another family's, simplified.
        let most = families.iter().map(|it| it.offsets.len()).max()?;
        families.retain(|it| it.offsets.len() >= most.min(2));
        let mut quotients = Linear::default();
        for Family { dividend: inner, divisor, factor, offsets } in
            families.into_iter().filter(|it| it.divisor <= LARGEST_SEARCHED_DIVISOR).take(MOST_QUOTIENTS)
        {
            let count = sums.len() as i128;
            let hinted = inner.terms().flat_map(|(atom, own)| match self.code.as_variable(atom) {
                Some(_) => vec![own / count],
                None if self.is_small(atom) => self.spans_of(atom).into_iter().map(|it| it * own).collect(),
                None => Vec::new(),
            });
            let mut steps: Vec<i128> = hinted.filter(|&it| it > 0).collect();
            steps.extend(1..divisor);
            let (first_copy, first_offset) = offsets[0];
            let start = |step: i128| (first_offset - step * first_copy).rem_euclid(divisor);
            let fits = |step: &i128| {
                offsets.iter().all(|&(copy, offset)| (start(*step) + step * copy - offset) % divisor == 0)
            };
            let step = steps
                .iter()
                .copied()
                .filter(fits)
                .find(|&it| start(it) == 0)
                .or_else(|| steps.iter().copied().find(fits))?;
            let value = inner.shifted(start(step)).plus(&self.nest.flat, step);
            quotients = quotients.plus(&self.code.quotient(&value, divisor, Type::I32)?, factor);
        }
        let spelt = self.code.spell_terms(&quotients, Type::I32);
        let rest = |(copy, sum): (usize, &Option<Linear>)| {
            let instance = self.nest.instantiate(self.code, spelt, copy);
            Some(sum.clone()?.minus(&self.code.sum(instance)))
        };
        let rest: Copies<Linear> = sums.iter().enumerate().map(rest).collect();
        Some(self.by_columns(&rest)?.plus(&quotients, 1))
    }
}

struct Family {
    /// Without its constant.
    dividend: Linear,
    divisor: i128,
    factor: i128,
    /// The copies that have it, and the dividend's constant in each.
    offsets: Vec<(i128, i128)>,
}

pub(super) fn column(sums: &Copies<Linear>, part: impl Fn(&Linear) -> i128) -> Copies<i128> {
    sums.iter().map(|it| it.as_ref().map(&part)).collect()
}

pub(super) fn atoms(sums: &Copies<Linear>) -> Vec<Expr> {
    let mut atoms: Vec<Expr> = sums.iter().flatten().flat_map(Linear::atoms).collect();
    atoms.sort_unstable();
    atoms.dedup();
    atoms
}

/// Whether the atom has the same factor in every copy.
pub(super) fn is_steady(sums: &Copies<Linear>, atom: Expr) -> bool {
    let mut factors = sums.iter().flatten().map(|it| it.factor_of(atom));
    factors.next().is_some_and(|first| factors.all(|it| it == first))
}
