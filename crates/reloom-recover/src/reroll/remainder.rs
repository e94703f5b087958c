//! Undoes unrolling by a factor when the trip count is not known: a main loop, and code for the iterations left over.
//!
//! The first copy in the main loop is taken as the body. It must, repeated, equal the main loop's body; and a plain
//! loop over it must equal the whole construct for every trip count up to two rounds and a full remainder.

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Unroll, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::trace::{Trace, Tracer};
use crate::algebra::{Linear, Range};
use crate::code::{Code, Substitution, assign, assigned_in, expressions_in};
use crate::loops::into_statement;

const FACTORS: [usize; 4] = [16, 8, 4, 2];
const MOST_GUESSES: usize = 48;
/// Samples times the size of the code that they are tried on, for one function.
const BUDGET: usize = 8_000_000;
const SAMPLES_DRAWN: u64 = 3000;

pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) {
    if code.options.exact {
        return;
    }
    let reads = reads(code, statements);
    Merger { code, reads, known: Vec::new(), budget: BUDGET }.list(statements);
}

/// How many statements read each variable.
fn reads(code: &Code, statements: &[Statement]) -> FxHashMap<Variable, usize> {
    let mut counts = FxHashMap::default();
    Statement::walk(statements, &mut |it| {
        code.variables_in(it.expressions()).into_iter().for_each(|it| *counts.entry(it).or_default() += 1)
    });
    counts
}

struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    reads: FxHashMap<Variable, usize>,
    /// The conditions of the `if`s around the current statements.
    known: Vec<Expr>,
    budget: usize,
}

/// One iteration of the loop as it was written.
#[derive(Clone)]
struct Iteration {
    counter: Variable,
    step: Expr,
    body: Vec<Statement>,
    factor: usize,
    /// How far the bound must move, for each step of the counter, to give one more iteration.
    stride: i128,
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
            reads(self.code, &statements[stretch.clone()])
                .into_iter()
                .for_each(|(it, count)| *self.reads.entry(it).or_insert(count) -= count);
            reads(self.code, &merged).into_iter().for_each(|(it, count)| *self.reads.entry(it).or_default() += count);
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
        let (assigned, inside) = (assigned_in(region), reads(code, region));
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
        same(code, &expected, &actual, outputs).then_some(())?;
        if tried[1..].iter().all(|&it| it == 2) && (tried[0] > 0 || samples.drawn > 200) {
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

/// The variable that the loop tests and steps, and its next value.
fn counter_of(code: &Code, it: &Loop) -> Option<(Variable, Expr)> {
    let tested = code.variables_in(it.condition);
    it.step.or_else(|| match &it.body.last()?.kind {
        StatementKind::Assign(pairs) => {
            pairs.iter().copied().find(|it| tested.contains(&it.0) && code.algebra.counters.contains(&it.0))
        }
        _ => None,
    })
}

/// The body of a loop that runs `n % factor` times, which is the original's as it stands.
fn leftover_iteration(code: &mut Code, it: &Loop) -> Option<Iteration> {
    let ((counter, next), test) = (it.step?, it.condition?);
    let [read, end] = code.operands_of(test, Op::Compare(Relation::Lt, Sign::Signed))?;
    let factor = code
        .with_constant(end, Op::And)
        .map(|it| it.1 + 1)
        .or(code.with_constant(end, Op::Rem(Sign::Unsigned)).map(|it| it.1))? as usize;
    // With a stride that is not constant, only the main loop still has the test as it was written.
    let has_plain_stride = !code
        .reachable([end])
        .iter()
        .any(|&it| matches!(code.op_of(it), Some(Op::Div(_))) && code.as_bits(code[it].operands[1]).is_none());
    let is_plain = has_plain_stride
        && FACTORS.contains(&factor)
        && code.with_constant(next, Op::Add) == Some((read, 1))
        && !crate::code::has_jump(&it.body);
    is_plain.then(|| Iteration {
        counter,
        step: code.int(1),
        body: it.body.clone(),
        factor,
        stride: stride_of(code, end),
    })
}

/// What the distance to the bound was divided by to give this trip count.
fn stride_of(code: &Code, count: Expr) -> i128 {
    let divisor = |it: Expr| match code.op_of(it)? {
        Op::Div(_) => code.as_signed(code[it].operands[1]),
        Op::Shr(_) => code.as_bits(code[it].operands[1]).filter(|&it| it < 16).map(|it| 1 << it),
        _ => None,
    };
    code.reachable([count]).into_iter().filter_map(divisor).find(|&it| it > 1).unwrap_or(1)
}

/// The first of `factor` copies that make up the loop's body.
fn first_copy(code: &mut Code, it: &Loop, factor: usize) -> Option<Iteration> {
    let (counter, next) =
        counter_of(code, it).filter(|_| code.constant_trips(it).is_none() && !crate::code::has_jump(&it.body))?;
    let (read, mut body) = (code.read(counter), it.body.clone());
    let step =
        code.index_sum(next).minus(&Linear::atom(read)).divided(factor as i128).filter(|it| it.factor_of(read) == 0)?;
    let step = code.spell(&step, code.ty(read));
    let mut updates = body
        .pop_if(|it| matches!(it.kind, StatementKind::Assign(_)))
        .map_or(Vec::new(), |it| it.targets().into_iter().zip(it.expressions()).collect());
    updates.retain(|it| it.0 != counter);
    body.len().is_multiple_of(factor).then_some(())?;
    let whole = [body.clone(), vec![StatementKind::Assign(updates.clone()).into()]].concat();
    let later = assigned_in(&body[body.len() / factor..]);
    body.truncate(body.len() / factor);
    let guesses: Vec<Vec<Expr>> =
        updates.iter().map(|&update| after_first_copy(code, update, &whole, &body, &later, factor)).collect();
    let outputs: Vec<Variable> = updates.iter().map(|it| it.0).collect();
    let stride = if it.step.is_some() && it.start.is_some_and(|it| code.as_bits(it.1) == Some(0)) {
        stride_of(code, it.condition?)
    } else {
        1
    };
    let mut tracer = Tracer::default();
    let expected = tracer.run(code, &whole, &Substitution::default())?;
    let combinations = guesses.iter().fold(1usize, |all, it| all.saturating_mul(it.len()));
    (0..combinations.min(MOST_GUESSES)).find_map(|mut number| {
        let pick = |(&variable, guesses): (&Variable, &Vec<Expr>)| {
            let guess = guesses[number % guesses.len()];
            number /= guesses.len();
            (variable, guess)
        };
        let pairs: Vec<_> = outputs.iter().zip(&guesses).map(pick).collect();
        let body = [body.clone(), vec![StatementKind::Assign(pairs).into()]].concat();
        let advance = assign(counter, code.binary(Op::Add, read, step));
        let repeated: Vec<Statement> = (0..factor).flat_map(|_| body.iter().chain([&advance]).cloned()).collect();
        let actual = tracer.run(code, &repeated, &Substitution::default())?;
        same(code, &expected, &actual, &outputs).then_some(Iteration { counter, step, body, factor, stride })
    })
}

/// What a variable may hold after the first copy, likeliest first.
fn after_first_copy(
    code: &mut Code,
    (variable, next): (Variable, Expr),
    whole: &[Statement],
    first: &[Statement],
    later: &FxHashSet<Variable>,
    factor: usize,
) -> Vec<Expr> {
    let read = code.read(variable);
    if let Some(step) = code
        .ty(next)
        .is_integer()
        .then(|| code.index_sum(next).minus(&Linear::atom(read)))
        .filter(|it| it.factor_of(read) == 0)
        && let Some(step) = step
            .divided(factor as i128)
            .filter(|it| it.terms.iter().all(|it| !code.mentions(it.0, &assigned_in(whole))))
    {
        let step = code.spell(&step, code.ty(next));
        return vec![code.binary(Op::Add, read, step)];
    }
    let root = |code: &Code, it: Expr| (code.op_of(it), code.ty(it), code.lanes(it));
    let own = assigned_in(first);
    let mut alike = code.reachable(expressions_in(whole));
    alike.retain(|&it| match code.as_variable(it) {
        _ if root(code, it) != root(code, next) || code.is_index_like(it) != code.is_index_like(next) => false,
        Some(variable) => own.contains(&variable),
        None => {
            code.op_of(it).is_none()
                || code.variables_in([it]).iter().any(|it| *it == variable || own.contains(it))
                || !code.variables_in([next]).contains(&variable)
        }
    });
    // Those on the way to the variable's next value are as many in each copy, so the first copy's last one is known.
    let path = code.reachable([next]);
    let on_path: Vec<Expr> = alike.iter().copied().filter(|it| path.contains(it)).collect();
    let likeliest = on_path.get((on_path.len() / factor).saturating_sub(1)).copied();
    alike.retain(|&it| !code.mentions(it, later));
    alike.sort_by_key(|&it| (Some(it) != likeliest, !on_path.contains(&it)));
    alike.truncate(4);
    alike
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

/// The conditions that decide how often the body runs, as opposed to those inside its copies.
fn skeleton_conditions(code: &mut Code, region: &[Statement], main: &Loop) -> Vec<Expr> {
    let mut found: Vec<Expr> = main.condition.into_iter().chain(main.start.map(|it| it.1)).collect();
    let bounds = leaves(code, found.iter().copied());
    let mut pending = vec![region];
    while let Some(statements) = pending.pop() {
        for statement in statements {
            match &statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    let is_control =
                        leaves(code, [*condition]).iter().all(|it| bounds.contains(it) || code.is_index_like(*it));
                    found.extend(is_control.then_some(*condition));
                    pending.extend([&then[..], otherwise].into_iter().filter(|_| is_control));
                }
                StatementKind::Loop(it) => found.extend(it.condition),
                _ => {}
            }
        }
    }
    found
}

/// The ids, parameters, variables and loads under the roots, without looking into addresses.
fn leaves(code: &Code, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let (mut pending, mut seen, mut found): (Vec<Expr>, FxHashSet<Expr>, Vec<Expr>) =
        (roots.into_iter().collect(), FxHashSet::default(), Vec::new());
    while let Some(expr) = pending.pop() {
        match code.op_of(expr) {
            _ if !seen.insert(expr) => {}
            Some(Op::Constant(_) | Op::Undefined) => {}
            Some(op) if op.arity() > 0 && code[expr].operands.iter().all(|&it| !code.ty(it).is_float()) => {
                pending.extend(&code[expr].operands)
            }
            _ => found.push(expr),
        }
    }
    found.sort_unstable();
    found
}

/// Draws small values for what decides the trip count, such that the conditions around the loop hold.
struct Sampler<'a> {
    controls: &'a [Expr],
    known: &'a [Expr],
    state: u64,
    drawn: usize,
}

impl Sampler<'_> {
    fn below(&mut self, end: i128) -> i128 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        i128::from(self.state >> 33) % end
    }

    fn draw(&mut self, code: &mut Code, iteration: &Iteration) -> Option<Substitution> {
        self.drawn += 1;
        let reach = (3 * iteration.factor as i128 + 2)
            * code.as_signed(iteration.step).map_or(3, i128::abs).saturating_mul(iteration.stride).clamp(1, 1 << 16);
        let mut sample = Substitution::default();
        for &leaf in self.controls {
            let range = if code.ty(leaf) == Type::Bool { Range::below(2) } else { code.range(leaf) };
            let is_id = matches!(code.op_of(leaf), Some(Op::Builtin(_)));
            let value =
                if self.below(3) == 0 || is_id && self.below(2) == 0 { self.below(5) - 1 } else { self.below(reach) };
            sample.insert(leaf, code.constant(code.ty(leaf), value.clamp(range.low, range.high)));
        }
        let mut values = sample.clone();
        let is_possible = self.known.iter().all(|&it| {
            let holds = code.substitute(it, &mut values);
            code.as_bits(holds) != Some(0)
        });
        is_possible.then_some(sample)
    }
}

fn count_trips(
    code: &mut Code,
    [start, test, step]: [Expr; 3],
    counter: Variable,
    sample: &Substitution,
    most: usize,
) -> Option<usize> {
    let (read, mut values) = (code.read(counter), sample.clone());
    let [mut value, test, step] = [start, test, step].map(|it| code.substitute(it, &mut values));
    for trips in 0..most {
        let mut current = Substitution::from_iter([(read, value)]);
        let holds = code.substitute(test, &mut current);
        if code.as_bits(holds)? == 0 {
            return Some(trips);
        }
        value = code.substitute(step, &mut current);
    }
    None
}

type Values = FxHashMap<Variable, Expr>;

/// Follows the branches that the sample takes, if they meet no work but the main loop. Gives what the variables hold
/// on entering that loop, and at the end in terms of what it leaves.
fn bypass(code: &mut Code, region: &[Statement], main: &Loop, sample: &Substitution) -> Option<(Values, Values)> {
    let (mut pending, mut values, mut entry): (Vec<&Statement>, Values, _) =
        (region.iter().rev().collect(), Values::default(), None);
    while let Some(statement) = pending.pop() {
        let mut current: Substitution = values.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
        let mut decide = |code: &mut Code, it: Expr| {
            let symbolic = code.substitute(it, &mut current);
            let concrete = code.substitute(symbolic, &mut sample.clone());
            code.as_bits(concrete).map(|it| it == 1)
        };
        match &statement.kind {
            StatementKind::Assign(pairs) => {
                let mut chosen = Substitution::default();
                for &(variable, value) in pairs {
                    let value = code.substitute(value, &mut current);
                    values.insert(
                        variable,
                        code.rewrite(value, &mut chosen, &mut |code, it| with_no_remainder(code, it, sample)),
                    );
                }
            }
            StatementKind::If { condition, then, otherwise } => {
                pending.extend(if decide(code, *condition)? { then } else { otherwise }.iter().rev())
            }
            StatementKind::Loop(it) if std::ptr::eq(&**it, main) => {
                entry = Some(values.clone());
                assigned_in(std::slice::from_ref(statement)).iter().for_each(|it| _ = values.remove(it));
            }
            StatementKind::Loop(it) if !it.tests_last => {
                let mut start: Substitution = it.start.iter().map(|it| (code.read(it.0), it.1)).collect();
                let test = code.substitute(it.condition?, &mut start);
                (!decide(code, test)?).then_some(())?;
            }
            _ => return None,
        }
    }
    Some((entry?, values))
}

/// Takes a count of iterations left over as zero, and a choice that depends on one as decided.
fn with_no_remainder(code: &mut Code, expr: Expr, sample: &Substitution) -> Expr {
    let operands = code[expr].operands.clone();
    let concrete = |code: &mut Code, it: Expr| {
        let value = code.substitute(it, &mut sample.clone());
        code.as_bits(value)
    };
    let is_small_power = |code: &Code, it: Expr, less: u64| {
        code.as_bits(it).is_some_and(|it| it < 32 && FACTORS.contains(&((it + less) as usize)))
    };
    match code.op_of(expr) {
        Some(op @ (Op::And | Op::Rem(_)))
            if is_small_power(code, operands[1], u64::from(op == Op::And))
                && code.size(operands[0]) > 1
                && concrete(code, expr) == Some(0) =>
        {
            code.constant(code.ty(expr), 0)
        }
        Some(Op::Select) => concrete(code, operands[0]).map_or(expr, |holds| operands[2 - holds as usize]),
        _ => expr,
    }
}
