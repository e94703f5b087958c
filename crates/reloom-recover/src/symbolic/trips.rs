//! Splits a proof into cases by the plain loop's trip count: each count up to the unroll factor, and each residue beyond.
//!
//! For `i = start; i < n; i += 8` and a factor of 4, one case has `n = start + (q * 4 + 5) * 8 + e + 1`, with `e` below
//! 8. The arithmetic that counts the iterations left over then comes to a constant.

use reloom_analysis::{Linear, Range, assigned_in, has_jump};
use reloom_ir::tree::{Expr, Loop};
use reloom_ir::{Relation, Sign};

use super::execute::{Jump, Undecided};
use super::{Case, Claim, Comparison, Plain, Proved, Prover, require};

/// Compilers unroll by no more than this.
const LARGEST_FACTOR: usize = 32;

#[derive(Clone)]
pub(super) struct Trips {
    /// How often the body runs.
    pub count: Linear,
    /// What the tested value moves by, towards its bound.
    pub stride: Linear,
    pub modulus: usize,
    /// The tested value at the test that fails.
    last: Linear,
    /// The body accesses memory at an address that moves.
    is_index: bool,
}

/// How the plain loop counts.
struct Count<'s> {
    plain: Plain<'s>,
    /// The tested value is the right operand of its comparison.
    is_swapped: bool,
    /// 1 if the tested value rises, and -1 if it falls.
    direction: i128,
    stride: Linear,
    modulus: usize,
    is_index: bool,
    conditions: Vec<Expr>,
}

impl<'a> Prover<'a, '_> {
    /// The plain loop's first few tests.
    fn first_tests<const N: usize>(&mut self, plain: Plain) -> Proved<[Comparison; N]> {
        (self.follower, self.state, self.tests) = Default::default();
        self.list(plain.before)?;
        (self.tests.wants_comparison, self.tests.undecided) = (true, Undecided::Stay);
        self.enter(plain.repeated)?;
        let mut tests = Vec::from_iter(self.tests.comparison.take());
        // Most loops count in their headers alone, and their bodies need not run.
        let it = plain.repeated;
        let (header, assigned) =
            (it.condition.into_iter().chain(it.step.map(|(_, next)| next)), &assigned_in(&it.body));
        let is_alone =
            |expr: Expr| !self.source.mentions(expr, assigned) && !self.source.summary(expr).has_unsteady_load;
        let bare = (N > 1 && it.step.is_some() && { header }.all(is_alone) && !has_jump(&it.body))
            .then(|| Loop { body: Vec::new(), ..*it });
        while tests.len() < N {
            require(self.iterate(bare.as_ref().unwrap_or(it))? == Jump::Onward, "the loop has two ways out")?;
            tests.push(self.tests.comparison.take().ok_or("the loop has no test")?);
        }
        (self.state, self.tests) = Default::default();
        Ok(std::array::from_fn(|at| tests[at].clone()))
    }

    pub(super) fn tested_atoms(&mut self, plain: Plain) -> Proved<Vec<Expr>> {
        let tests: [_; 2] = self.first_tests(plain)?;
        Ok(self.terms.leaves(tests.iter().flat_map(|it| &it.sides).flat_map(Linear::atoms)))
    }

    /// The tested value at the first test, and a distance: the loop goes on while `distance - i * stride >= 0`.
    fn first_and_distance(&mut self, count: &Count) -> Proved<(Linear, Linear)> {
        let [Comparison { relation, sign, ty, sides }] = self.first_tests(count.plain)?;
        let [left, right] = sides.each_ref().map(|it| self.number(it, ty, sign));
        let distance = left.clone().minus(&right).as_bound(relation).ok_or("the loop tests for equality")?;
        Ok((if count.is_swapped { right } else { left }, distance))
    }

    pub(super) fn for_every_count(&mut self, claim: &Claim<'a>, conditions: &[Expr], factor: usize) -> Proved {
        let [Comparison { relation, ty, sides, .. }, Comparison { sides: next, .. }] = self.first_tests(claim.plain)?;
        let is_swapped = sides[0] == next[0];
        let moving = usize::from(is_swapped);
        require(sides[1 - moving] == next[1 - moving], "the loop's bound changes")?;
        let direction = if matches!(relation, Relation::Lt | Relation::Le) != is_swapped { 1 } else { -1 };
        let stride = next[moving].clone().minus(&sides[moving]).times(direction).wrapped(ty);
        require(stride.as_constant().is_none_or(|it| it > 0), "the counter moves away from its bound")?;
        let stride = self.number(&stride, ty, Sign::Unsigned);

        let (it, source) = (claim.plain.repeated, &*self.source);
        let mut varying = assigned_in(&it.body);
        varying.extend(it.step.map(|(counter, _)| counter));
        let is_index = source.accesses(&it.body).iter().any(|it| source.mentions(it.address, &varying));
        let tested = source.leaves(it.condition.into_iter().chain(it.start.map(|(_, start)| start)));
        let conditions =
            conditions.iter().copied().filter(|&it| source.leaves([it]).iter().any(|it| tested.contains(it))).collect();
        let mut count =
            Count { plain: claim.plain, is_swapped, direction, stride, modulus: factor, is_index, conditions };
        loop {
            match self.by_residues(claim, &count) {
                // The guess at the factor may have come from a remainder, which is split more finely.
                Err(_) if self.is_symbolic_case() && count.modulus < LARGEST_FACTOR => count.modulus *= 2,
                result => return result,
            }
        }
    }

    fn is_symbolic_case(&self) -> bool {
        self.case.trips.as_ref().is_some_and(|it| !it.count.is_constant())
    }

    fn by_residues(&mut self, claim: &Claim<'a>, count: &Count) -> Proved {
        (self.case, self.minima) = Default::default();
        let (_, distance) = self.first_and_distance(count)?;
        let (distances, strides) = (self.terms.range_of_sum(&distance), self.terms.range_of_sum(&count.stride));
        require(!distances.is_saturated() && strides.high <= u32::MAX.into(), "the bound or the stride is too large")?;
        // A zero stride never ends the loop. One with its top bit set is negative where it is sign-extended.
        let halves = [Range { low: 1, high: i32::MAX.into() }, Range { low: 1 << 31, high: u32::MAX.into() }];
        for strides in halves.into_iter().filter_map(|it| it.intersect(strides)) {
            let trips = |distance: i128, stride: i128| (distance.div_euclid(stride) + 1).max(0);
            let possible = Range { low: trips(distances.low, strides.high), high: trips(distances.high, strides.low) };
            let modulus = count.modulus as i128;
            // One trip fails soonest for a wrong guess.
            let short = [1, 0].into_iter().chain(2..=modulus).map(Range::just).filter(|it| it.is_within(possible));
            let least = possible.low.max(modulus + 1);
            let long = (least..least + modulus).map(|low| Range { low, ..possible }).filter(|it| it.low <= it.high);
            for counts in short.chain(long) {
                let rounds = self.fresh(Range { low: 0, high: (counts.high - counts.low) / modulus });
                if let Some(case) = self.case_of(count, rounds.times(modulus).shifted(counts.low), strides)? {
                    self.on_every_path(claim, &case)?;
                }
            }
        }
        Ok(())
    }

    /// `None` if the conditions rule the trip count out.
    fn case_of(&mut self, count: &Count, trips: Linear, strides: Range) -> Proved<Option<Case>> {
        (self.case, self.minima) = Default::default();
        let stride = self.fresh(strides);
        if !count.stride.is_constant() {
            self.define(&count.stride, &stride, &Linear::default())?;
        }
        if trips.as_constant() == Some(0) && !self.assume_conditions(count)? {
            return Ok(None);
        }
        let (first, distance) = self.first_and_distance(count)?;
        let covered = self.terms.exact_product(&trips, &stride).ok_or("the stride is too long")?;
        if trips.as_constant() == Some(0) && self.terms.range_of_sum(&distance).low == -1 {
            self.define(&distance, &(-1).into(), &first)?;
        } else if trips.as_constant() == Some(0) {
            self.case.known.assume_bound(&mut self.terms, distance.times(-1).shifted(-1));
        } else {
            let excess = self.fresh(Range::below(strides.high));
            self.case.known.assume_bound(&mut self.terms, stride.clone().minus(&excess).shifted(-1));
            let avoided = first.clone().plus(&stride, 1);
            self.define(&distance, &covered.clone().minus(&stride).plus(&excess, 1), &avoided)?;
        }
        let last = self.first_and_distance(count)?.0.plus(&covered, count.direction);
        if !self.assume_conditions(count)? {
            return Ok(None);
        }
        self.case.trips = Some(Trips { count: trips, stride, modulus: count.modulus, last, is_index: count.is_index });
        Ok(Some(std::mem::take(&mut self.case)))
    }

    /// Whether the conditions round the loop may hold in the case.
    fn assume_conditions(&mut self, count: &Count) -> Proved<bool> {
        for &condition in &count.conditions {
            // What was assumed of it before says nothing of whether it can still hold.
            let chosen = std::mem::take(&mut self.case.chosen);
            let value = self.root(condition)?;
            self.case.chosen = chosen;
            if value.as_constant() == Some(0) {
                return Ok(false);
            }
            self.assume(&value, true);
        }
        Ok(true)
    }

    /// Makes `sum` equal to `value`, by solving for one of its atoms: if possible, one that `avoided` does not have.
    fn define(&mut self, sum: &Linear, value: &Linear, avoided: &Linear) -> Proved {
        let (whole, avoided) = (avoided, self.terms.leaves(avoided.atoms()));
        let pivot = |this: &mut Self, sum: &Linear| {
            let units = sum.atoms().filter(|&atom| sum.factor_of(atom).abs() == 1);
            let mut merit = |atom: Expr| {
                let range = this.terms.range_of_sum(&Linear::atom(atom));
                (this.terms.leaves([atom]).iter().any(|it| !avoided.contains(it)), range.high - range.low)
            };
            units.max_by_key(|&atom| merit(atom)).ok_or("the trip count cannot be solved for")
        };
        let solve = |sum: &Linear, atom: Expr, value: &Linear| {
            value.clone().minus(sum).times(sum.factor_of(atom)).plus(&Linear::atom(atom), 1)
        };
        let mut atom = pivot(self, sum)?;
        let mut equal = solve(sum, atom, value);
        let range = self.terms.range_of_sum(&Linear::atom(atom));
        for bound in [equal.clone().shifted(-range.low), equal.times(-1).shifted(range.high)] {
            self.case.known.assume_bound(&mut self.terms, bound);
        }
        if let Some((dividend, divisor)) = self.terms.as_quotient(atom) {
            let rest = self.fresh(Range::below(divisor));
            return self.define(&dividend, &equal.times(divisor).plus(&rest, 1), whole);
        }
        let mut ty = self.terms.ty(atom);
        if let Some((word, _)) = self.terms.as_wrapped(atom) {
            let inner = self.terms.sum(word);
            (ty, atom) = (self.terms.ty(word), pivot(self, &inner)?);
            equal = solve(&inner, atom, &equal);
            require(self.terms.ty(atom) == ty, "the trip count cannot be solved for")?;
        }
        let equal = self.reduced(equal, ty);
        self.case.equations.push((atom, equal));
        Ok(())
    }

    /// Where the unrolled code compares the counter's last value, the promise may rule out that it has overflowed.
    ///
    /// An `int` that moves an address is an index. And a counter that wraps by a power of two meets only values that
    /// have passed the test already, so that the loop never ends.
    pub(super) fn assume_counter_fits(&mut self, Comparison { relation, sign, ty, sides }: &Comparison) {
        let Some(Trips { last, stride, is_index, .. }) = &self.case.trips else { return };
        let never_ends = self.tests.is_open && stride.as_constant().is_some_and(|it| it.count_ones() == 1);
        let is_excluded = never_ends || *is_index && *sign == Sign::Signed;
        let is_ordering = !matches!(relation, Relation::Eq | Relation::Ne);
        if is_excluded
            && is_ordering
            && self.follower.is_some()
            && !self.source.options.exact
            // A maximum is compared as the minimum of the complements.
            && [last.clone(), last.times(-1).shifted(-1)].iter().any(|it| sides.contains(&self.terms.modulo(it, *ty)))
        {
            let (last, range) = (last.clone(), Range::of_sign(*ty, *sign));
            for bound in [last.times(-1).shifted(range.high), last.shifted(-range.low)] {
                self.case.known.assume_bound(&mut self.terms, bound);
            }
        }
    }
}
