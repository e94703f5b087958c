//! Undoes unrolling by a factor when the trip count is not known: a main loop, and code for the iterations left over.
//!
//! The body is a remainder loop's, or else the main loop's first copy. A plain loop over it is only a guess, until
//! [`crate::symbolic`] proves that it does what the whole construct does at every trip count.

mod copies;
mod iteration;
mod spelling;
mod surroundings;

use reloom_analysis::{
    Code, Linear, Range, Subject, Substitution, assigned_in, contains, definitions, expressions_in, into_statement,
};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Lines, Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use self::copies::first_copy;
use self::iteration::{Iteration, as_less, counted_up, counter_of, leftover_iteration, stride_of};
use self::spelling::{SPELLINGS, own_counter};
use self::surroundings::Surroundings;
use crate::origins::first_line;
use crate::symbolic::{self, Claim, Jump, OPEN_TEST, OTHER_LOADS, OTHER_VALUES, Plain, TOO_LONG};

/// What compilers unroll by.
const FACTORS: [usize; 4] = [16, 8, 4, 2];
/// The guard of the loop as it was written is among the outermost few.
const MOST_GUARDS: usize = 4;

/// How many statements on either side of a loop may belong to its unrolling.
const MOST_NEIGHBOURS: usize = 6;

/// After this many proofs that ran out of fuel, a loop is left as it is.
const MOST_LONG_PROOFS: usize = 4;

pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) {
    let reads = code.readers(statements);
    let ranges = code.joined_ranges(&definitions(statements));
    Merger { code, reads, ranges, known: Vec::new(), long_proofs: FxHashMap::default() }.list(statements, Jump::Return);
}

struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    reads: FxHashMap<Variable, usize>,
    ranges: FxHashMap<Variable, Range>,
    /// The conditions of the `if`s around the current statements.
    known: Vec<Expr>,
    /// By the main loop's counter.
    long_proofs: FxHashMap<Variable, usize>,
}

impl Merger<'_, '_> {
    /// Gives the main loops that stand here, perhaps inside `if`s, and are not yet merged with their remainders.
    fn list(&mut self, statements: &mut Vec<Statement>, ending: Jump) -> Vec<Iteration> {
        let (mut at, mut unmerged) = (0, Vec::new());
        while at < statements.len() {
            let is_last = at + 1 == statements.len();
            let (before, rest) = statements.split_at_mut(at);
            let found = self.statement(before, &mut rest[0], if is_last { ending } else { Jump::Onward });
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

    fn statement(&mut self, before: &[Statement], statement: &mut Statement, ending: Jump) -> Vec<Iteration> {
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
                self.list(&mut it.body, Jump::Continue);
                let counted = counted_up(self.code, it, before);
                let whole = leftover_iteration(self.code, counted.as_ref().unwrap_or(it));
                let found =
                    whole.or_else(|| FACTORS.into_iter().find_map(|factor| first_copy(self.code, it, before, factor)));
                if let Some(found) = &found {
                    self.code.log.remarks.add(found.line, Subject::Unrolled, "no plain loop fits the code round it");
                }
                found.into_iter().collect()
            }
            _ => {
                statement.bodies_mut().into_iter().for_each(|body| _ = self.list(body, Jump::Onward));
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
        ending: Jump,
    ) -> Option<usize> {
        let is_effect = |it: &Statement| matches!(it.kind, StatementKind::Effect { .. });
        let before = statements[..at].iter().rev().take(MOST_NEIGHBOURS).take_while(|it| !is_effect(it)).count();
        let after = statements[at + 1..].iter().take(MOST_NEIGHBOURS).take_while(|it| !is_effect(it)).count();
        let mut stretches: Vec<_> =
            (at - before..=at).flat_map(|start| (at..=at + after).map(move |end| start..end + 1)).collect();
        stretches.sort_by_key(|it| it.len());
        let ranged = iteration.with_ranged_counter(self.code);
        stretches.into_iter().find_map(|stretch| {
            let ending = if stretch.end == statements.len() { ending } else { Jump::Onward };
            let mut merged = self.merged(&statements[stretch.clone()], [iteration, &ranged], ending)?;
            crate::origins::absorb(self.code, &statements[stretch.clone()], &mut merged);
            self.code
                .readers(&statements[stretch.clone()])
                .into_iter()
                .for_each(|(it, count)| *self.reads.entry(it).or_insert(count) -= count);
            self.code.readers(&merged).into_iter().for_each(|(it, count)| *self.reads.entry(it).or_default() += count);
            self.code.count("remainder loop");
            let mut lines = Lines::default();
            Statement::walk(&statements[stretch.clone()], &mut |statement| {
                self.code.log.remarks.withdraw(statement.lines.first(), Subject::SecondUnrolling);
                if let StatementKind::Loop(it) = &statement.kind {
                    lines.merge(&statement.lines);
                    self.code.log.remarks.withdraw(first_line(self.code, &it.body), Subject::Unrolled);
                }
            });
            self.code.hints.merged.merge(&lines);
            let loops = merged.iter_mut().filter(|it| matches!(it.kind, StatementKind::Loop(_)));
            loops.for_each(|it| it.lines.merge(&lines));
            let end = stretch.start + merged.len();
            statements.splice(stretch, merged);
            Some(end)
        })
    }

    fn merged(
        &mut self,
        region: &[Statement],
        [iteration, ranged]: [&Iteration; 2],
        ending: Jump,
    ) -> Option<Vec<Statement>> {
        let code = &mut *self.code;
        let mut main = None;
        Statement::walk(region, &mut |it| match &it.kind {
            StatementKind::Loop(it)
                if counter_of(code, it).is_some_and(|(counter, _)| counter == iteration.counter) =>
            {
                main = Some(it)
            }
            _ => {}
        });
        let (main, long_proofs) = (main?, self.long_proofs.entry(iteration.counter).or_default());
        // A remainder loop alone may well count the same another way, but it is the rest that has to go.
        if iteration.is_leftover && !has_other_work(region, main) || *long_proofs >= MOST_LONG_PROOFS {
            return None;
        }
        let (assigned, inside) = (assigned_in(region), code.readers(region));
        let mut outputs: Vec<Variable> =
            assigned.iter().copied().filter(|it| self.reads.get(it) != inside.get(it)).collect();
        outputs.sort_unstable();
        let conditions = surroundings::skeleton(code, region, main);
        let counted = code.leaves(conditions.iter().copied().chain(iteration.header.condition));
        let around = self.known.iter().rev().filter(|&&it| code.leaves([it]).iter().all(|it| counted.contains(it)));
        let guards: Vec<Expr> = around.take(MOST_GUARDS).chain(conditions.iter().take(MOST_GUARDS)).copied().collect();
        let around = surroundings::guess(code, region, main, &conditions)?;

        let mut candidates: Vec<(&Iteration, Expr, &Surroundings)> =
            guards.iter().filter_map(|&guard| Some((ranged, advanced_guard(code, guard, ranged)?, &around))).collect();
        candidates.extend(tests(code, iteration).into_iter().map(|test| (iteration, test, &around)));
        candidates.dedup_by_key(|&mut (_, test, _)| test);
        let left_over = surroundings::remainders(code, &conditions).first().copied().filter(|_| !iteration.is_leftover);
        let recounted = left_over.and_then(|it| Some((it, recounted(code, iteration, &around, it)?)));
        if let Some((left_over, (counted, around))) = &recounted {
            let plain = candidates.len();
            let tests = guards.iter().filter_map(|&guard| advanced_guard(code, guard, counted));
            candidates.extend(tests.map(|test| (counted, test, around)));
            // Variables that only follow the counter are better gone.
            if assigned_in(&counted.body).len() < assigned_in(&iteration.body).len() {
                candidates.rotate_left(plain);
            }
            let (read, trips) = (code.read(counted.counter), code[*left_over].operands[0]);
            if code.ty(trips) == Type::I32 {
                candidates.push((counted, code.compare(Relation::Lt, Sign::Signed, read, trips), around));
            }
        }
        candidates.into_iter().find_map(|(iteration, test, around)| {
            let guess =
                rolled(code, main, &outputs, iteration, test, around).filter(|_| *long_proofs < MOST_LONG_PROOFS)?;
            for (number, respell) in SPELLINGS.into_iter().enumerate() {
                let mut rolled = guess.clone();
                let Some(widths) = respell(code, &mut rolled) else { continue };
                let plain = Plain::of(&rolled).ok()?;
                let claim = Claim { unrolled: region, plain, outputs: &outputs, ranges: &self.ranges, ending };
                let Err(reason) = symbolic::prove_remainder(code, &claim, &self.known, iteration.factor, widths) else {
                    own_counter(code, &mut rolled);
                    return Some(rolled);
                };
                code.log.remarks.add(iteration.line, Subject::Unrolled, reason);
                *long_proofs += usize::from(reason == TOO_LONG);
                if [OTHER_VALUES, OTHER_LOADS, TOO_LONG].contains(&reason) || reason == OPEN_TEST && number > 0 {
                    break;
                }
            }
            None
        })
    }
}

/// The iteration and its surroundings in terms of a new counter from zero, if the main loop has none.
fn recounted(
    code: &mut Code,
    iteration: &Iteration,
    around: &Surroundings,
    left_over: Expr,
) -> Option<(Iteration, Surroundings)> {
    // The starts are those with nothing left over, and the body may count from them.
    let mut whole = iteration.clone();
    let none = code.constant(code.ty(left_over), 0);
    code.substitute_all(&mut whole.body, &mut Substitution::from_iter([(left_over, none)]));
    let (iteration, mut forms) = whole.counted(code, &around.entry, stride_of(code, left_over))?;
    let stepping: Vec<(Variable, Expr)> = forms.keys().filter_map(|it| Some((code.as_variable(it)?, it))).collect();
    let exits = stepping.into_iter().chain(around.exits.iter().map(|(&variable, &value)| (variable, value)));
    let exits = exits.map(|(variable, value)| (variable, code.substitute(value, &mut forms))).collect();
    Some((iteration, Surroundings { entry: around.entry.clone(), exits }))
}

/// The variables that choose by a count of iterations left over. They must stay beside their loop until it is merged.
pub fn ladders(code: &Code, statements: &[Statement]) -> FxHashSet<Variable> {
    if !contains(statements, &|kind| matches!(kind, StatementKind::Loop(_))) {
        return FxHashSet::default();
    }
    let is_ladder = |&value: &Expr| {
        code.operands_of(value, Op::Select).is_some_and(|[test, _, _]| {
            code.summary(value).has_variable
                && code.summary(value).has_load
                && !surroundings::remainders(code, &[test]).is_empty()
        })
    };
    let definitions = definitions(statements).into_iter();
    definitions.filter(|(_, values)| values.iter().flatten().any(is_ladder)).map(|(variable, _)| variable).collect()
}

fn has_other_work(region: &[Statement], main: &Loop) -> bool {
    region.iter().any(|statement| match &statement.kind {
        StatementKind::Loop(it) => !std::ptr::eq(&**it, main),
        StatementKind::Effect { .. } => true,
        _ => statement.bodies().into_iter().any(|body| has_other_work(body, main)),
    })
}

/// The plain loop with this test, between the assignments that join it to its surroundings.
fn rolled(
    code: &mut Code,
    main: &Loop,
    outputs: &[Variable],
    iteration: &Iteration,
    test: Expr,
    Surroundings { entry, exits }: &Surroundings,
) -> Option<Vec<Statement>> {
    let (counter, assigned) = (iteration.counter, assigned_in(&iteration.body));
    let results: Vec<(Variable, Expr)> =
        outputs.iter().map(|&it| (it, exits.get(&it).copied().unwrap_or_else(|| code.read(it)))).collect();
    // In code that cannot be reached anything is proved, but the results must still find their variables assigned.
    let mut lost = assigned_in(&main.body);
    lost.retain(|it| *it != counter && !assigned.contains(it) && !entry.contains_key(it));
    if results.iter().any(|&(_, value)| code.mentions(value, &lost)) {
        return None;
    }
    let mut carried = code.variables_in(
        expressions_in(&iteration.body).into_iter().chain(outputs.iter().filter_map(|it| exits.get(it).copied())),
    );
    carried.extend(assigned.iter().copied().filter(|it| outputs.contains(it)));
    carried.retain(|it| *it != counter && entry.contains_key(it));
    carried.sort_unstable();
    carried.dedup();
    let mut values: Substitution = entry.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
    let start = iteration
        .header
        .start
        .map(|(_, start)| code.substitute(start, &mut values))
        .or(entry.get(&counter).copied())?;
    let test = match code.mentions(test, &assigned) {
        true => test,
        false => {
            let mut values: Substitution = entry
                .iter()
                .filter(|&(variable, _)| *variable != counter)
                .map(|(&variable, &value)| (code.read(variable), value))
                .collect();
            code.substitute(test, &mut values)
        }
    };
    let read = code.read(counter);
    let step = code.binary(Op::Add, read, iteration.step);
    let header =
        Loop { start: Some((counter, start)), condition: Some(test), step: Some((counter, step)), ..Loop::default() };
    let starts = StatementKind::Assign(carried.iter().map(|it| (*it, entry[it])).collect());
    let whole = into_statement(Loop { body: iteration.body.clone(), ..header });
    Some(vec![starts.into(), whole, StatementKind::Assign(results).into()])
}

/// `start < n`, which guards a loop with a stride, as `start + counter * stride < n`.
fn advanced_guard(code: &mut Code, guard: Expr, iteration: &Iteration) -> Option<Expr> {
    let read = code.read(iteration.counter);
    let slack =
        code.as_inequality(guard).filter(|it| it.factor_of(read) == 0 && code.as_bits(iteration.step) == Some(1))?;
    let is_counted =
        code.range_of_variable(iteration.counter).is_some() && code.ty(code[guard].operands[0]) == Type::I32;
    let slack = is_counted.then(|| slack.plus(&Linear::atom(read), -iteration.stride))?;
    code.at_least_zero(&slack, Type::I64)
}

/// The tests that the rolled loop may have: the main loop's own, or one against a count before it was rounded down.
fn tests(code: &mut Code, iteration: &Iteration) -> Vec<Expr> {
    let Some(own) = iteration.header.condition else { return Vec::new() };
    let read = code.read(iteration.counter);
    let Some(([_, end], sign)) = as_less(code, own).filter(|&([tested, _], _)| tested == read) else {
        return vec![own];
    };
    let is_rounding = |code: &Code, it: Expr| matches!(code.op_of(it), Some(Op::And | Op::Rem(_) | Op::Div(_)));
    let sum = code.sum(end);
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
    ends.into_iter().map(|end| code.compare(Relation::Lt, sign, read, end)).collect()
}
