//! Undoes unrolling by a factor when the trip count is not known: a main loop, and code for the iterations left over.
//!
//! The body is a remainder loop's, or else the main loop's first copy. A plain loop over it must equal the whole
//! construct in trials at every trip count up to two rounds and a full remainder, and at some beyond.

mod iteration;
mod samples;
mod surroundings;

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::FxHashMap;

use self::iteration::{Iteration, counter_of, first_copy, leftover_iteration};
use self::samples::{Sampler, Skeleton};
use self::surroundings::Surroundings;
use crate::algebra::Linear;
use crate::code::{Code, Substitution, assigned_in, expressions_in};
use crate::loops::into_statement;
use crate::trial::Next;

const FACTORS: [usize; 4] = [16, 8, 4, 2];
/// How many expressions the trials of one function may compute.
const BUDGET: usize = 20_000_000;
const MOST_CONTROLS: usize = 8;

pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) {
    if code.options.exact {
        return;
    }
    let reads = code.readers(statements);
    Merger { code, reads, known: Vec::new(), budget: BUDGET }.list(statements, Next::Return);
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
    fn list(&mut self, statements: &mut Vec<Statement>, ending: Next) -> Vec<Iteration> {
        let (mut at, mut unmerged) = (0, Vec::new());
        while at < statements.len() {
            let is_last = at + 1 == statements.len();
            let found = self.statement(&mut statements[at], if is_last { ending } else { Next::Statement });
            for iteration in found {
                match self.merge_around(statements, at, &iteration, ending) {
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

    fn statement(&mut self, statement: &mut Statement, ending: Next) -> Vec<Iteration> {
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
                    found.extend(self.list(arm, ending));
                    self.known.truncate(depth);
                }
                found
            }
            StatementKind::Loop(it) => {
                self.list(&mut it.body, Next::Continue);
                let whole = leftover_iteration(self.code, it);
                whole
                    .or_else(|| FACTORS.into_iter().find_map(|factor| first_copy(self.code, it, factor)))
                    .into_iter()
                    .collect()
            }
            _ => {
                statement.bodies_mut().into_iter().for_each(|body| _ = self.list(body, Next::Statement));
                Vec::new()
            }
        }
    }

    /// Tries the stretches of statements around `at`. Gives the end of what replaced one.
    fn merge_around(
        &mut self,
        statements: &mut Vec<Statement>,
        at: usize,
        iteration: &Iteration,
        ending: Next,
    ) -> Option<usize> {
        let is_effect = |it: &Statement| matches!(it.kind, StatementKind::Effect { .. });
        let before = statements[..at].iter().rev().take(6).take_while(|it| !is_effect(it)).count();
        let after = statements[at + 1..].iter().take(6).take_while(|it| !is_effect(it)).count();
        let mut stretches: Vec<_> =
            (at - before..=at).flat_map(|start| (at..=at + after).map(move |end| start..end + 1)).collect();
        stretches.sort_by_key(|it| it.len());
        stretches.into_iter().find_map(|stretch| {
            let ending = if stretch.end == statements.len() { ending } else { Next::Statement };
            let mut merged = self.merged(&statements[stretch.clone()], iteration, ending)?;
            crate::origins::absorb(self.code, &statements[stretch.clone()], &mut merged);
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

    fn merged(&mut self, region: &[Statement], iteration: &Iteration, ending: Next) -> Option<Vec<Statement>> {
        let code = &mut *self.code;
        let mut main = None;
        Statement::walk(region, &mut |it| match &it.kind {
            StatementKind::Loop(it) if counter_of(code, it).is_some_and(|it| it.0 == iteration.counter) => {
                main = Some(it)
            }
            _ => {}
        });
        let main = main.filter(|_| self.budget > 0)?;
        // A remainder loop alone may well count the same another way, but it is the rest that has to go.
        (!iteration.is_leftover || has_other_work(region, main)).then_some(())?;
        let (assigned, inside) = (assigned_in(region), code.readers(region));
        let mut outputs: Vec<Variable> =
            assigned.iter().copied().filter(|it| self.reads.get(it) != inside.get(it)).collect();
        outputs.sort_unstable();
        let Skeleton { conditions, controls } = Skeleton::of(code, region, main, iteration.step);
        (controls.len() <= MOST_CONTROLS).then_some(())?;
        let guards = self.known.last().into_iter().chain(conditions.iter().take(4)).copied();
        let mut candidates: Vec<Expr> = guards.filter_map(|guard| advanced_guard(code, guard, iteration)).collect();
        candidates.extend(tests(code, main, iteration));
        let around = surroundings::guess(code, region, main, &conditions)?;
        let mut sampler = Sampler::new(code, &controls, &self.known, iteration);
        sampler.trial.ending = ending;
        sampler.watch(&conditions, main, iteration.counter)?;
        let merged = candidates.into_iter().find_map(|test| {
            let (rolled, header) = rolled(sampler.trial.code, &outputs, main, iteration, test, &around)?;
            sampler.agree(region, &rolled, &header, &outputs).then_some(rolled)
        });
        self.budget = self.budget.saturating_sub(sampler.trial.work);
        merged
    }
}

fn has_other_work(region: &[Statement], main: &Loop) -> bool {
    region.iter().any(|statement| match &statement.kind {
        StatementKind::Loop(it) => !std::ptr::eq(&**it, main),
        StatementKind::Effect { .. } => true,
        _ => statement.bodies().into_iter().any(|body| has_other_work(body, main)),
    })
}

/// The plain loop with this test, between the assignments that join it to its surroundings; and its header alone.
fn rolled(
    code: &mut Code,
    outputs: &[Variable],
    main: &Loop,
    iteration: &Iteration,
    test: Expr,
    Surroundings { entry, exits }: &Surroundings,
) -> Option<(Vec<Statement>, Loop)> {
    let counter = iteration.counter;
    let mut carried = code.variables_in(
        expressions_in(&iteration.body).into_iter().chain(outputs.iter().filter_map(|it| exits.get(it).copied())),
    );
    carried.extend(assigned_in(&iteration.body).into_iter().filter(|it| outputs.contains(it)));
    carried.retain(|it| *it != counter && entry.contains_key(it));
    carried.sort_unstable();
    carried.dedup();
    let mut values: Substitution = entry.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
    let start = main.start.map(|it| code.substitute(it.1, &mut values)).or(entry.get(&counter).copied())?;
    let test = match assigned_in(&iteration.body) {
        varying if code.mentions(test, &varying) => test,
        _ => {
            let mut values: Substitution = entry
                .iter()
                .filter(|it| *it.0 != counter)
                .map(|(&variable, &value)| (code.read(variable), value))
                .collect();
            code.substitute(test, &mut values)
        }
    };
    let read = code.read(counter);
    let step = code.binary(Op::Add, read, iteration.step);
    let header =
        Loop { start: Some((counter, start)), condition: Some(test), step: Some((counter, step)), ..Loop::default() };
    let results = outputs.iter().map(|&it| (it, exits.get(&it).copied().unwrap_or_else(|| code.read(it)))).collect();
    let starts = StatementKind::Assign(carried.iter().map(|it| (*it, entry[it])).collect());
    let whole = into_statement(Loop { body: iteration.body.clone(), ..header.clone() });
    Some((vec![starts.into(), whole, StatementKind::Assign(results).into()], header))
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
