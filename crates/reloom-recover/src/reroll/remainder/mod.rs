//! Undoes unrolling by a factor when the trip count is not known: a main loop, and code for the iterations left over.
//!
//! The body is a remainder loop's, or else the main loop's first copy. A plain loop over it must equal the whole
//! construct for every trip count up to two rounds and a full remainder.

mod iteration;
mod samples;

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Unroll, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::FxHashMap;

use self::iteration::{Iteration, counter_of, first_copy, leftover_iteration};
use self::samples::{Sampler, Values, bypass, count_trips, leaves, skeleton_conditions};
use super::trace::{Trace, Tracer};
use crate::algebra::Linear;
use crate::code::{Code, Substitution, assigned_in, expressions_in};
use crate::loops::into_statement;

const FACTORS: [usize; 4] = [16, 8, 4, 2];
/// Samples times the size of the code that they are tried on, for one function.
const BUDGET: usize = 8_000_000;
const SAMPLES_DRAWN: u64 = 3000;

pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) {
    if code.options.exact {
        return;
    }
    let reads = code.readers(statements);
    Merger { code, reads, known: Vec::new(), budget: BUDGET }.list(statements);
}

struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    reads: FxHashMap<Variable, usize>,
    /// The conditions of the `if`s around the current statements.
    known: Vec<Expr>,
    budget: usize,
}

impl Merger<'_, '_> {
    /// Gives the main loops that stand here, perhaps inside `if`s, and are not yet merged with their remainders.
    fn list(&mut self, statements: &mut Vec<Statement>) -> Vec<Iteration> {
        let (mut at, mut unmerged) = (0, Vec::new());
        while at < statements.len() {
            let found = self.statement(&mut statements[at]);
            for iteration in found {
                match self.merge_around(statements, at, &iteration) {
                    Some(end) => {
                        at = end - 1;
                        break;
                    }
                    None => unmerged.push(iteration),
                }
            }
            at += 1;
        }
        unmerged
    }

    fn statement(&mut self, statement: &mut Statement) -> Vec<Iteration> {
        match &mut statement.kind {
            StatementKind::If { condition, then, otherwise } => {
                let mut found = Vec::new();
                for (holds, arm) in [(*condition, then), (self.code.not(*condition), otherwise)] {
                    let (depth, assigned) = (self.known.len(), assigned_in(arm));
                    self.known.extend(
                        self.code
                            .conjuncts(holds)
                            .into_iter()
                            .filter(|&it| !self.code.mentions(it, &assigned) && self.code.survives(it, arm)),
                    );
                    found.extend(self.list(arm));
                    self.known.truncate(depth);
                }
                found
            }
            StatementKind::Loop(it) => {
                self.list(&mut it.body);
                let whole = leftover_iteration(self.code, it);
                whole
                    .or_else(|| FACTORS.into_iter().find_map(|factor| first_copy(self.code, it, factor)))
                    .into_iter()
                    .collect()
            }
            _ => {
                statement.bodies_mut().into_iter().for_each(|body| _ = self.list(body));
                Vec::new()
            }
        }
    }

    /// Tries the stretches of statements around `at`. Gives the end of what replaced one.
    fn merge_around(&mut self, statements: &mut Vec<Statement>, at: usize, iteration: &Iteration) -> Option<usize> {
        let is_effect = |it: &Statement| matches!(it.kind, StatementKind::Effect { .. });
        let before = statements[..at].iter().rev().take(4).take_while(|it| !is_effect(it)).count();
        let after = statements[at + 1..].iter().take(6).take_while(|it| !is_effect(it)).count();
        let mut stretches: Vec<_> =
            (at - before..=at).flat_map(|start| (at..=at + after).map(move |end| start..end + 1)).collect();
        stretches.sort_by_key(|it| it.len());
        stretches.into_iter().find_map(|stretch| {
            let merged = self.merged(&statements[stretch.clone()], iteration)?;
            self.code
                .readers(&statements[stretch.clone()])
                .into_iter()
                .for_each(|(it, count)| *self.reads.entry(it).or_insert(count) -= count);
            self.code.readers(&merged).into_iter().for_each(|(it, count)| *self.reads.entry(it).or_default() += count);
            self.code.count("remainder loop");
            let end = stretch.start + merged.len();
            statements.splice(stretch, merged);
            Some(end)
        })
    }

    fn merged(&mut self, region: &[Statement], iteration: &Iteration) -> Option<Vec<Statement>> {
        let code = &mut *self.code;
        let mut main = None;
        Statement::walk(region, &mut |it| match &it.kind {
            StatementKind::Loop(it) if counter_of(code, it).is_some_and(|it| it.0 == iteration.counter) => {
                main = Some(it)
            }
            _ => {}
        });
        let main = main.filter(|_| self.budget > 0)?;
        let (assigned, inside) = (assigned_in(region), code.readers(region));
        let mut outputs: Vec<Variable> =
            assigned.iter().copied().filter(|it| self.reads.get(it) != inside.get(it)).collect();
        outputs.sort_unstable();
        let skeleton = skeleton_conditions(code, region, main);
        let mut controls = leaves(code, skeleton.iter().copied().chain([iteration.step]));
        controls.retain(|&it| !code.mentions(it, &assigned));
        // The counter may start from something that no condition names.
        let starts = crate::code::definitions(region).into_iter().filter(|it| {
            code.algebra.counters.contains(&it.0) && code.variables_in(skeleton.iter().copied()).contains(&it.0)
        });
        let starts: Vec<Expr> = starts.flat_map(|it| it.1).flatten().collect();
        controls.extend(
            leaves(code, starts)
                .into_iter()
                .filter(|&it| !code.mentions(it, &assigned) && !controls.contains(&it))
                .collect::<Vec<_>>(),
        );
        let largest = 64 * iteration.stride * code.as_signed(iteration.step).unwrap_or(1).abs();
        let is_large = |code: &Code, it: Expr| {
            matches!(code.op_of(it), Some(Op::Compare(..)))
                && code.as_signed(code[it].operands[1]).is_some_and(|it| it.abs() > largest / 2)
        };
        if controls.len() > 8
            || code
                .reachable(skeleton.iter().copied())
                .into_iter()
                .any(|it| is_large(code, it) && !code.variables_in([it]).contains(&iteration.counter))
        {
            return None;
        }
        let guards = self.known.last().into_iter().chain(skeleton.iter().take(3)).copied();
        let mut candidates: Vec<Expr> = guards.filter_map(|guard| advanced_guard(code, guard, iteration)).collect();
        candidates.extend(tests(code, main, iteration));
        let mut samples = Sampler { controls: &controls, known: &self.known, state: 1, drawn: 0 };
        let merged = surroundings(code, region, main, iteration, &mut samples).and_then(|around| {
            candidates
                .into_iter()
                .find_map(|test| candidate(code, (region, &outputs), main, iteration, test, &around, &mut samples))
        });
        self.budget = self.budget.saturating_sub(samples.drawn * code.cost(region));
        merged
    }
}

/// The rolled loop with this test, if it does what the region does to memory and to the `outputs`.
fn candidate(
    code: &mut Code,
    (region, outputs): (&[Statement], &[Variable]),
    main: &Loop,
    iteration: &Iteration,
    test: Expr,
    (entry, exits): &(Values, Values),
    samples: &mut Sampler,
) -> Option<Vec<Statement>> {
    let counter = iteration.counter;
    let mut carried = code.variables_in(
        expressions_in(&iteration.body).into_iter().chain(outputs.iter().filter_map(|it| exits.get(it).copied())),
    );
    carried.extend(assigned_in(&iteration.body).into_iter().filter(|it| outputs.contains(it)));
    carried.retain(|it| *it != counter && entry.contains_key(it));
    carried.sort_unstable();
    carried.dedup();
    let start = main.start.map(|it| it.1).or(entry.get(&counter).copied()).map(|it| {
        let mut values: Substitution = entry.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
        code.substitute(it, &mut values)
    })?;
    let read = code.read(counter);
    let step = code.binary(Op::Add, read, iteration.step);
    let rolled = Loop {
        start: Some((counter, start)),
        condition: Some(test),
        step: Some((counter, step)),
        body: iteration.body.clone(),
        tests_last: false,
        unroll: Unroll::Unspecified,
    };
    let results = outputs.iter().map(|&it| (it, exits.get(&it).copied().unwrap_or_else(|| code.read(it)))).collect();
    let starts = StatementKind::Assign(carried.iter().map(|it| (*it, entry[it])).collect());
    let candidate = vec![starts.into(), into_statement(rolled), StatementKind::Assign(results).into()];

    let wanted = 3 * iteration.factor;
    let mut tried = vec![0; wanted];
    for drawn in 0..SAMPLES_DRAWN {
        if drawn == SAMPLES_DRAWN / 10 && tried[1..].iter().all(|&it| it == 0) {
            return None;
        }
        let Some(sample) = samples.draw(code, iteration) else { continue };
        let Some(trips) = count_trips(code, [start, test, step], counter, &sample, wanted).filter(|&it| tried[it] < 2)
        else {
            continue;
        };
        tried[trips] += 1;
        let mut tracer = Tracer::default();
        let (expected, actual) = (tracer.run(code, region, &sample)?, tracer.run(code, &candidate, &sample)?);
        samples.drawn += 16 * trips;
        same(code, &expected, &actual, outputs).then_some(())?;
        if tried[1..].iter().all(|&it| it == 2) && (tried[0] > 0 || drawn > 200) {
            break;
        }
    }
    tried[1..].iter().all(|&it| it > 0).then_some(candidate)
}

/// What the loop's variables start from, and where they end up, as shown by a launch that runs only that loop.
fn surroundings(
    code: &mut Code,
    region: &[Statement],
    main: &Loop,
    iteration: &Iteration,
    samples: &mut Sampler,
) -> Option<(Values, Values)> {
    let mut bypasses = Vec::new();
    for _ in 0..SAMPLES_DRAWN / 8 {
        bypasses.extend(samples.draw(code, iteration).and_then(|sample| bypass(code, region, main, &sample)));
        if bypasses.len() == 3 * iteration.factor {
            break;
        }
    }
    let length = |values: &Values| values.values().map(|&it| u64::from(code.size(it))).sum::<u64>();
    bypasses.into_iter().min_by_key(|it| length(&it.0) + length(&it.1))
}

fn same(code: &mut Code, a: &Trace, b: &Trace, outputs: &[Variable]) -> bool {
    let value =
        |code: &mut Code, trace: &Trace, it: Variable| trace.values.get(&it).copied().unwrap_or_else(|| code.read(it));
    a.effects == b.effects
        && outputs.iter().all(|&it| {
            let expected = value(code, a, it);
            code.op_of(expected) == Some(Op::Undefined) || expected == value(code, b, it)
        })
}

/// `start < n`, which guards a loop with a stride, as `start + counter * stride < n`.
fn advanced_guard(code: &mut Code, guard: Expr, iteration: &Iteration) -> Option<Expr> {
    let read = code.read(iteration.counter);
    let slack =
        code.as_inequality(guard).filter(|it| it.factor_of(read) == 0 && code.as_bits(iteration.step) == Some(1))?;
    let is_counted =
        code.algebra.ranges.contains_key(&iteration.counter) && code.ty(code[guard].operands[0]) == Type::I32;
    let slack = is_counted.then(|| slack.plus(&Linear::atom(read), -iteration.stride))?;
    code.at_least_zero(&slack, Type::I32, code.index_overflow())
}

/// The tests that the rolled loop may have: the main loop's own, or one against a count before it was rounded down.
fn tests(code: &mut Code, main: &Loop, iteration: &Iteration) -> Vec<Expr> {
    let Some(own) = main.condition else { return Vec::new() };
    let read = code.read(iteration.counter);
    let Some([_, end]) = code.operands_of(own, Op::Compare(Relation::Lt, Sign::Signed)).filter(|it| it[0] == read)
    else {
        return vec![own];
    };
    let is_rounding = |code: &Code, it: Expr| matches!(code.op_of(it), Some(Op::And | Op::Rem(_) | Op::Div(_)));
    let sum = code.index_sum(end);
    let unrounded =
        code.with_remainders(&sum).only(|atom, factor| !(factor < 0 && is_rounding(code, atom))).shifted(sum.constant);
    let mut ends = vec![code.spell(&unrounded, code.ty(end))];
    ends.extend(
        code.reachable([end])
            .into_iter()
            .rev()
            .filter(|&it| is_rounding(code, it) && code.ty(it) == code.ty(end))
            .map(|it| code[it].operands[0])
            .take(2),
    );
    ends.dedup();
    ends.into_iter().map(|end| code.compare(Relation::Lt, Sign::Signed, read, end)).collect()
}
