//! Small values for what decides a trip count, and the comparison of an unrolled construct with a loop on them.

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Type};
use rustc_hash::FxHashSet;

use super::iteration::Iteration;
use crate::algebra::{Overflow, Range, gcd};
use crate::code::{Code, assigned_in, definitions, expressions_in};
use crate::expr_map::ExprSet;
use crate::trial::{LONG_SAMPLES, Sample, Side, Trial, mix};

/// Trip counts below this are compared. It is three rounds of the largest unrolling.
const MOST_TRIPS: usize = 48;
/// Some trip counts from this one up are always among them.
const LONGEST: usize = MOST_TRIPS - 12;
/// A constant this large within an operand is a mask or a divisor's reciprocal, as unrolling leaves them.
const MASKS: i128 = 1 << 24;
const FEWEST_SAMPLES: u64 = 128;
const SAMPLES_DRAWN: u64 = 4000;
/// How many are drawn before agreement may be declared.
const SEEDS_FIRST: u64 = 200;
/// How often each short trip count is compared.
const EACH_COUNT: u32 = 3;
/// If the controls have no more combinations than this, all of them are tried.
const MOST_ENUMERATED: i128 = 1024;

pub(super) fn holds_loop(statements: &[Statement], main: &Loop) -> bool {
    crate::code::contains(statements, &|kind| matches!(kind, StatementKind::Loop(it) if std::ptr::eq(&**it, main)))
}

/// What decides how often the body runs, as opposed to what happens inside its copies.
pub(super) struct Skeleton {
    pub conditions: Vec<Expr>,
    /// The values from outside the construct that those depend on.
    pub controls: Vec<Expr>,
}

impl Skeleton {
    pub fn of(code: &Code, region: &[Statement], main: &Loop, step: Expr) -> Self {
        let mut conditions: Vec<Expr> = main.condition.into_iter().chain(main.start.map(|it| it.1)).collect();
        let (mut pending, mut others) = (vec![region], Vec::new());
        while let Some(statements) = pending.pop() {
            for statement in statements {
                match &statement.kind {
                    StatementKind::If { condition, then, otherwise } => {
                        let leads_to_main = holds_loop(std::slice::from_ref(statement), main);
                        if leads_to_main { &mut conditions } else { &mut others }.push(*condition);
                        pending.extend([&then[..], otherwise]);
                    }
                    StatementKind::Loop(it) => others.extend(it.condition),
                    _ => {
                        let choices = code.reachable(statement.expressions()).into_iter();
                        others.extend(choices.filter_map(|it| code.operands_of::<3>(it, Op::Select)).map(|it| it[0]));
                    }
                }
            }
        }
        let (definitions, mut seen, mut controls) = (definitions(region), FxHashSet::default(), Vec::new());
        let mut pending: Vec<Expr> = conditions.iter().copied().chain([step]).collect();
        while let Some(root) = pending.pop() {
            for leaf in leaves(code, [root]).into_iter().filter(|&it| seen.insert(it)) {
                match code.as_variable(leaf).and_then(|it| definitions.get(&it)) {
                    Some(values) => pending.extend(values.iter().flatten()),
                    None => controls.push(leaf),
                }
            }
        }
        let assigned = assigned_in(region);
        controls.retain(|&it| !code.mentions(it, &assigned) && !code.ty(it).is_float());
        controls.sort_unstable();
        conditions.extend(others.into_iter().filter(|&it| leaves(code, [it]).iter().all(|it| seen.contains(it))));
        Self { conditions, controls }
    }
}

/// The ids, parameters, variables and loads under the roots, without looking into addresses.
fn leaves(code: &Code, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let (mut pending, mut seen, mut found) = (Vec::from_iter(roots), ExprSet::default(), Vec::new());
    while let Some(expr) = pending.pop() {
        match code.op_of(expr) {
            _ if !seen.add(expr) => {}
            Some(Op::Constant(_) | Op::Undefined) => {}
            Some(op) if op.arity() > 0 && code[expr].operands.iter().all(|&it| !code.ty(it).is_float()) => {
                pending.extend(&code[expr].operands)
            }
            _ => found.push(expr),
        }
    }
    found
}

/// Gives values to the controls, such that the conditions around the construct hold.
pub(super) struct Sampler<'a, 'm> {
    pub trial: Trial<'a, 'm>,
    controls: Vec<(Expr, Range)>,
    known: Vec<Expr>,
    /// The comparisons to try both ways, and whether nothing is proved until they have been.
    watched: Vec<(Expr, bool)>,
    /// The constants of those comparisons, which samples are drawn near.
    thresholds: Vec<i128>,
    step: Expr,
    /// How far a bound must move to give one more iteration.
    pace: i128,
    factor: usize,
    /// Every trip count below this is compared.
    short: usize,
    /// How many combinations there are, if they are few.
    combinations: Option<u64>,
}

impl<'a, 'm> Sampler<'a, 'm> {
    pub fn new(code: &'a mut Code<'m>, controls: &[Expr], known: &[Expr], iteration: &Iteration) -> Self {
        let mut range = |leaf: Expr| if code.ty(leaf) == Type::Bool { Range::below(2) } else { code.range(leaf) };
        let ranges: Vec<(Expr, Range)> = controls.iter().map(|&it| (it, range(it))).collect();
        let combinations = ranges
            .iter()
            .try_fold(1, |all, (_, it)| Some(all * (it.high - it.low + 1)).filter(|&it| it <= MOST_ENUMERATED));
        let parts = known.iter().flat_map(|&it| code.conjuncts(it));
        let known = parts.filter(|&it| leaves(code, [it]).iter().all(|it| controls.contains(it))).collect();
        let pace =
            code.as_signed(iteration.step).map_or(3, i128::abs).saturating_mul(iteration.stride).clamp(1, 1 << 16);
        let (trial, combinations) = (Trial::new(code, Overflow::Excluded), combinations.map(|it| it as u64));
        let (factor, watched, thresholds) = (iteration.factor, Vec::new(), Vec::new());
        Self {
            trial,
            controls: ranges,
            known,
            watched,
            thresholds,
            step: iteration.step,
            pace,
            factor,
            short: 3 * factor,
            combinations,
        }
    }

    fn count(&self) -> u64 {
        self.combinations.map_or(SAMPLES_DRAWN, |it| it.max(FEWEST_SAMPLES))
    }

    /// Notes the comparisons with constants that short runs might never pass, so that each is tried both ways.
    pub fn watch(&mut self, conditions: &[Expr], main: &Loop, counter: Variable) -> Option<()> {
        let (code, reach) = (&*self.trial.code, self.pace * 32);
        let constants = |roots: Vec<Expr>| code.reachable(roots).into_iter().filter_map(|it| code.as_signed(it));
        let mut of_main = expressions_in(&main.body);
        of_main.extend(main.condition.into_iter().chain(main.start.map(|it| it.1)));
        let of_main: Vec<i128> = constants(of_main).collect();
        let is_foreign = |it: &i128| it.abs() > reach && of_main.iter().all(|own| (own.abs() - it.abs()).abs() > reach);
        let tests = code.reachable(conditions.iter().copied()).into_iter().filter(|_| self.combinations.is_none());
        for test in tests.filter(|&it| matches!(code.op_of(it), Some(Op::Compare(..)))) {
            let is_drawn = leaves(code, [test]).iter().all(|leaf| self.controls.iter().any(|it| it.0 == *leaf));
            let is_of_counter = code.variables_in([test]).contains(&counter);
            let bound = code.as_signed(code[test].operands[1]).filter(|it| it.abs() > reach);
            let bound = bound.filter(|it| !is_of_counter || is_foreign(it));
            if let Some(bound) = bound.or_else(|| constants(vec![test]).find(|it| it.abs() < MASKS && is_foreign(it))) {
                is_drawn.then_some(())?;
                self.watched.push((test, true));
                self.thresholds.push(bound);
                continue;
            }
            let Some(largest) = constants(vec![test]).map(i128::abs).filter(|&it| it <= reach).max() else { continue };
            self.short = self.short.max(((largest / self.pace) as usize + self.factor).min(LONGEST));
            if is_drawn && largest >= 3 * self.factor as i128 {
                self.watched.push((test, false));
                self.thresholds.push(largest);
            }
        }
        Some(())
    }

    /// A sample, and whether the conditions around the construct hold for it.
    fn draw(&mut self, seed: u64) -> (Sample, bool) {
        let trips = if seed.is_multiple_of(3) { MOST_TRIPS } else { self.short };
        let (mut rest, code) = (i128::from(seed), &*self.trial.code);
        let value = |&(leaf, range): &(Expr, Range)| {
            let below = |which: u8, end: i128| i128::from(mix((seed, leaf, which)) % end as u64);
            let (span, is_id) = (range.high - range.low + 1, matches!(code.op_of(leaf), Some(Op::Builtin(_))));
            let value = if self.combinations.is_some() {
                let digit = rest % span;
                rest /= span;
                range.low + digit
            } else if !self.thresholds.is_empty() && below(3, 4) == 0 {
                self.thresholds[below(4, self.thresholds.len() as i128) as usize] + below(2, 9) - 4
            } else if below(0, 3) == 0 || is_id && below(1, 2) == 0 {
                below(2, 5) - 1
            } else {
                below(2, (trips as i128 + 2) * self.pace)
            };
            (leaf, value.clamp(range.low, range.high) as u64 & code.ty(leaf).mask())
        };
        let sample = Sample { seed, given: self.controls.iter().map(value).collect() };
        let mut run = self.trial.start(&sample);
        let can_occur = self.known.iter().all(|&it| run.holds(it));
        (sample, can_occur)
    }

    /// Whether `rolled`, whose loop is `header`, does what `region` does to memory and to the `outputs`.
    pub fn agree(&mut self, region: &[Statement], rolled: &[Statement], header: &Loop, outputs: &[Variable]) -> bool {
        let mut compared = [0; MOST_TRIPS];
        let is_exhaustive = self.combinations.is_some();
        let (short, longest) = (self.short, LONGEST);
        let is_covered = |compared: &[u32], least: u32| {
            compared[1..short].iter().all(|&it| it >= least) && compared[longest..].iter().sum::<u32>() >= least.max(2)
        };
        let (mut outcomes, mut long) = (FxHashSet::default(), 0);
        let far = self.far_start(header);
        for seed in 0..self.count() {
            // A main loop without its remainder only ever runs whole rounds.
            let spacing = || (0..).zip(compared).filter(|it| it.1 > 0).fold(0, |all, it| gcd(all, it.0));
            if !is_exhaustive && seed == 2 * SEEDS_FIRST && spacing() != 1 {
                return false;
            }
            // The conditions around a construct may rule out the longer runs, as in a last, partial tile. Those are
            // then compared without the conditions, which asks more of the rolled loop and not less.
            let (sample, can_occur) = self.draw(seed);
            if !can_occur && (is_exhaustive || seed < SEEDS_FIRST) {
                continue;
            }
            let trips = if long >= LONG_SAMPLES && self.runs_long(header, far, &sample) {
                None
            } else {
                self.trips(header, &sample)
            };
            if !can_occur && trips.is_none_or(|it| it == 0) {
                continue;
            }
            // Long runs cost the most, so there are few unless the short ones leave something out.
            let is_wanted = |trips: usize| match trips {
                0 => compared[0] < 16,
                _ if trips < short => compared[trips] < if seed < SEEDS_FIRST { EACH_COUNT } else { EACH_COUNT + 1 },
                _ => {
                    let band = if trips < longest { short..longest } else { longest..MOST_TRIPS };
                    let is_lacking = seed >= SEEDS_FIRST && !self.trial.has_run_all(region);
                    compared[trips] == 0 && (compared[band].iter().sum::<u32>() < EACH_COUNT || is_lacking)
                }
            };
            let is_wanted = trips.is_some_and(is_wanted);
            let mut run = self.trial.start(&sample);
            let tests = self.watched.iter().filter(|_| trips.is_some());
            let is_new = tests.filter(|it| outcomes.insert((it.0, run.holds(it.0)))).count() > 0;
            long += usize::from(trips.is_none());
            let ends_sooner =
                trips.is_none() && long <= LONG_SAMPLES && self.trial.start(&sample).brief().list(region).is_some();
            if !is_exhaustive && !is_new && !ends_sooner && !is_wanted {
                continue;
            }
            let ends = if trips.is_some() { Side::Replacement } else { Side::Original };
            if !self.trial.admits([region, rolled], ends, &sample, outputs) {
                return false;
            }
            trips.into_iter().for_each(|it| compared[it] += 1);
            if !is_exhaustive
                && seed > SEEDS_FIRST
                && is_covered(&compared, EACH_COUNT)
                && outcomes.len() == 2 * self.watched.len()
                && self.trial.has_run_all(region)
            {
                return true;
            }
        }
        let went_both_ways = |test: Expr| [false, true].iter().all(|&it| outcomes.contains(&(test, it)));
        is_exhaustive
            || is_covered(&compared, 1)
                && self.watched.iter().all(|&(test, is_required)| !is_required || went_both_ways(test))
                && self.trial.has_run_all(region)
    }

    /// The counter, and its value after as many trips as are ever compared.
    fn far_start(&mut self, header: &Loop) -> Option<(Variable, Expr)> {
        let ((counter, start), code) = (header.start?, &mut *self.trial.code);
        let distance = code.scale(self.step, MOST_TRIPS as i128 - 1);
        Some((counter, code.binary(Op::Add, start, distance)))
    }

    /// A cheap guess, by which samples are passed over.
    fn runs_long(&mut self, header: &Loop, far: Option<(Variable, Expr)>, sample: &Sample) -> bool {
        let Some(test) = header.condition else { return false };
        let is_ordering = matches!(self.trial.code.op_of(test), Some(Op::Compare(it, _)) if it != Relation::Ne);
        let mut run = self.trial.start(sample);
        is_ordering && [header.start, far].iter().all(|it| run.assign(it.as_slice()).is_some() && run.holds(test))
    }

    fn trips(&mut self, header: &Loop, sample: &Sample) -> Option<usize> {
        let mut run = self.trial.start(sample);
        run.assign(header.start.as_slice())?;
        for trips in 0..MOST_TRIPS {
            if !run.holds(header.condition?) {
                return Some(trips);
            }
            run.assign(header.step.as_slice())?;
        }
        None
    }
}
