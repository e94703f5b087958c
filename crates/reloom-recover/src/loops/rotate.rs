//! Undoes loop rotation.
//!
//! `if (0 < n) { i = 0; do { ...; i += 1; } while (i < n); }` becomes `for (i = 0; i < n; ++i) ...`.

use reloom_analysis::{
    Code, Known, Substitution, assigned_in, branch, definitions, for_each_list, leaves_loop, sole_assignment,
};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many assignments before a loop are searched for its starts.
const MOST_STARTS: usize = 16;
/// In names, numbers and operators. A longer update reads better in the body.
const LONGEST_STEP: u32 = 12;
/// A longer guard is more than a comparison with what it loads.
const LONGEST_LOADING_GUARD: u32 = 32;

/// A loop's test can have no temporaries, so a long one stays in the body.
const LONGEST_TEST: u32 = 48;
/// A loop's guard is among the innermost few conditions.
const MOST_GUARDS: usize = 16;

pub fn rotate(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut context = Context { known: Vec::new(), assignments: assignments(statements) };
    rotate_list(code, statements, &mut context);
}

struct Context {
    /// The conditions that hold throughout the current statements.
    known: Vec<Expr>,
    assignments: FxHashMap<Variable, usize>,
}

/// How many statements assign each variable.
fn assignments(statements: &[Statement]) -> FxHashMap<Variable, usize> {
    definitions(statements).into_iter().map(|(variable, values)| (variable, values.len())).collect()
}

fn rotate_list(code: &mut Code, statements: &mut Vec<Statement>, context: &mut Context) {
    for mut statement in std::mem::take(statements) {
        match &mut statement.kind {
            StatementKind::If { condition, then, otherwise } => {
                for (holds, arm) in [(*condition, &mut *then), (code.not(*condition), otherwise)] {
                    let (depth, assigned) = (context.known.len(), assigned_in(arm));
                    let parts = code.conjuncts(holds).into_iter();
                    context.known.extend(
                        parts.filter(|&it| !code.mentions(it, &assigned) && !code.summary(it).has_unsteady_load),
                    );
                    rotate_list(code, arm, context);
                    context.known.truncate(depth);
                }
                if let Some(unguarded) = without_guard(code, &statement.kind, context) {
                    code.count("loop guard");
                    statements.extend(unguarded);
                    continue;
                }
            }
            StatementKind::Loop(it) => {
                rotate_list(code, &mut it.body, context);
                take_test(code, it);
                if it.tests_last
                    && !leaves_loop(&it.body, &StatementKind::Continue)
                    && !tests_own_variable(code, it, context)
                    && first_test(code, statements, it).is_some_and(|test| follows(code, &context.known, test))
                {
                    it.tests_last = false;
                }
                take_counter(code, it, statements);
                limit_test(code, it);
            }
            _ => statement.bodies_mut().into_iter().for_each(|body| rotate_list(code, body, context)),
        }
        statements.push(statement);
    }
}

/// Whether the test reads what only the body assigns, which has no value before the first iteration.
fn tests_own_variable(code: &Code, it: &Loop, context: &Context) -> bool {
    let inside = assignments(&it.body);
    let is_own = |variable| inside.get(variable).is_some_and(|count| Some(count) >= context.assignments.get(variable));
    code.variables_in(it.condition).iter().any(is_own)
}

fn follows(code: &mut Code, known: &[Expr], condition: Expr) -> bool {
    let nearest = &known[known.len().saturating_sub(MOST_GUARDS)..];
    code.conjuncts(condition).into_iter().all(|part| {
        nearest.iter().any(|&given| code.implies(given, part))
            || nearest
                .last()
                .is_some_and(|&given| Known::default().under(code, given, true).decide(code, part) == Some(true))
    })
}

/// What the variables hold after the assignments at the end of `before`.
pub fn entry_values(code: &mut Code, before: &[Statement]) -> Substitution {
    let assignments = before.iter().rev().map_while(|it| sole_assignment(std::slice::from_ref(it))).take(MOST_STARTS);
    let (mut values, mut later) = (Substitution::default(), FxHashSet::default());
    for pairs in assignments {
        let own: FxHashSet<Variable> = later.iter().copied().chain(pairs.iter().map(|&(target, _)| target)).collect();
        for &(variable, value) in pairs.iter().filter(|&&(target, _)| !later.contains(&target)) {
            if !code.mentions(value, &own) && !code.summary(value).has_load {
                values.insert(code.read(variable), value);
            }
        }
        later = own;
    }
    values
}

/// The loop's condition as it would be tested before the first iteration.
fn first_test(code: &mut Code, before: &[Statement], it: &Loop) -> Option<Expr> {
    let mut start: Substitution = it.start.iter().map(|&(counter, start)| (code.read(counter), start)).collect();
    let test = code.substitute(it.condition?, &mut start);
    let mut values = entry_values(code, before);
    let test = code.substitute(test, &mut values);
    (!code.mentions(test, &assigned_in(&it.body)) || it.start.is_none()).then(|| code.normalize(test))
}

pub fn take_tests(code: &mut Code, statements: &mut [Statement]) {
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Loop(it) = &mut statement.kind {
            take_test(code, it);
        }
    });
}

/// Moves an `if (...) break;` from either end of the body into the loop's header.
fn take_test(code: &mut Code, it: &mut Loop) {
    let exit = |code: &Code, statement: Option<&Statement>| match &statement?.kind {
        StatementKind::If { condition, then, otherwise }
            if otherwise.is_empty() && code.size(*condition) <= LONGEST_TEST / 2 =>
        {
            matches!(then[..], [Statement { kind: StatementKind::Break, .. }]).then_some(*condition)
        }
        _ => None,
    };
    if it.condition.is_none()
        && !leaves_loop(&it.body, &StatementKind::Continue)
        && let Some(leaves) = exit(code, it.body.last())
    {
        it.body.pop();
        (it.condition, it.tests_last) = (Some(code.not(leaves)), true);
    } else if it.condition.is_none()
        && let Some(leaves) = exit(code, it.body.first())
    {
        it.body.remove(0);
        it.condition = Some(code.not(leaves));
    }
}

fn limit_test(code: &mut Code, it: &mut Loop) {
    let fits = it.step.is_some() || leaves_loop(&it.body, &StatementKind::Continue) && it.tests_last;
    if let Some(stays) = it.condition.take_if(|&mut test| !fits && code.size(test) > LONGEST_TEST) {
        let exit = branch(code.not(stays), vec![StatementKind::Break.into()], Vec::new(), Default::default());
        it.body.insert(if it.tests_last { it.body.len() } else { 0 }, exit);
        it.tests_last = false;
    }
}

/// Moves the tested variable's last update, and its start, into the loop's header.
fn take_counter(code: &mut Code, it: &mut Loop, before: &mut Vec<Statement>) -> Option<()> {
    let test = it.condition.filter(|&test| code.size(test) <= LONGEST_TEST)?;
    if it.tests_last || it.step.is_some() || leaves_loop(&it.body, &StatementKind::Continue) {
        return None;
    }
    let (last, work) = it.body.split_last_mut()?;
    let (StatementKind::Assign(updates), in_work) = (&mut last.kind, assigned_in(work)) else { return None };
    let tested = code.variables_in([test]);
    let at = updates.iter().position(|&(variable, next)| {
        let others = updates
            .iter()
            .map(|&(target, _)| target)
            .filter(|&it| it != variable)
            .chain(in_work.iter().copied())
            .collect();
        let is_step = code.ty(next).is_integer() && code.size(next) <= LONGEST_STEP && !code.summary(next).has_load;
        is_step
            && tested.contains(&variable)
            && code.variables_in([next]).contains(&variable)
            && !code.mentions(next, &others)
    })?;
    let (counter, _) = *it.step.insert(updates.remove(at));
    it.body.pop_if(|last| last.kind == StatementKind::Assign(Vec::new()));
    let is_unrelated = |it: &&Statement| {
        matches!(it.kind, StatementKind::Assign(_))
            && !it.targets().contains(&counter)
            && !code.variables_in(it.expressions()).contains(&counter)
    };
    let place = before.len().checked_sub(1 + before.iter().rev().take(MOST_STARTS).take_while(is_unrelated).count())?;
    let mut others = assigned_in(&before[place..]);
    others.remove(&counter);
    let StatementKind::Assign(starts) = &mut before[place].kind else { return None };
    let at = starts.iter().position(|&(target, value)| target == counter && !code.mentions(value, &others))?;
    it.start = Some(starts.remove(at));
    if starts.is_empty() {
        before.remove(place);
    }
    Some(())
}

/// The arm of an `if` that holds a loop, when the other arm is what that one does if the loop never runs.
fn without_guard(code: &mut Code, guard: &StatementKind, context: &Context) -> Option<Vec<Statement>> {
    let StatementKind::If { condition, then, otherwise } = guard else { return None };
    let at = then.iter().position(|it| !matches!(it.kind, StatementKind::Assign(_)))?;
    let StatementKind::Loop(it) = &then[at].kind else { return None };
    let (before, results, skipped) = (&then[..at], sole_assignment(&then[at + 1..])?, sole_assignment(otherwise)?);
    let is_safe = |code: &Code, it: &Statement| it.expressions().iter().all(|&it| !code.summary(it).may_fault);
    if it.tests_last
        || !before.iter().all(|it| is_safe(code, it))
        || it.start.is_some_and(|(_, start)| code.summary(start).may_fault)
    {
        return None;
    }
    // The test may load only what the guard, having no `&&`, has just loaded.
    let loaded = if code.is_lazy(*condition) || code.summary(*condition).size > LONGEST_LOADING_GUARD {
        Vec::new()
    } else {
        code[*condition].operands.to_vec()
    };
    let is_safe_test = |code: &Code, test: Expr| {
        !code.summary(test).may_fault
            || !code.is_lazy(test)
                && code[test].operands.iter().all(|it| loaded.contains(it) || !code.summary(*it).may_fault)
    };
    let test = first_test(code, before, it).filter(|&test| is_safe_test(code, test))?;
    let (parts, known) = (code.conjuncts(*condition), code.conjuncts(test));
    let (implied, remaining): (Vec<Expr>, Vec<Expr>) = parts.into_iter().partition(|&part| follows(code, &known, part));
    let mut values = entry_values(code, before);
    if let Some((counter, start)) = it.start {
        let start = code.substitute(start, &mut values.clone());
        values.insert(code.read(counter), start);
    }
    let own = assigned_in(before);
    let same_if_skipped = results.len() == skipped.len()
        && results.iter().all(|&(variable, value)| {
            let value = code.substitute(value, &mut values);
            let is_same = |code: &mut Code, other: Expr| {
                code.op_of(other) == Some(Op::Undefined) && !code.summary(value).may_fault
                    || code.normalize(other) == code.normalize(value)
            };
            skipped
                .iter()
                .any(|&(target, other)| target == variable && !code.mentions(other, &own) && is_same(code, other))
        });
    // What is set up for the loop will now be set up when the loop does not run, so it must mean nothing elsewhere.
    let inside = assignments(then);
    let is_private = own
        .iter()
        .chain(it.start.iter().map(|(counter, _)| counter))
        .all(|it| inside.get(it) >= context.assignments.get(it));
    if implied.is_empty() || !same_if_skipped || !is_private || code.mentions(*condition, &own) {
        return None;
    } else if remaining.is_empty() {
        return Some(then.clone());
    }
    let is_safe = remaining.iter().all(|&it| !code.summary(it).may_fault);
    is_safe.then(|| vec![branch(code.all(remaining), then.clone(), otherwise.clone(), Default::default())])
}

/// Moves tests and counters into the headers of the loops that merging variables has simplified.
pub fn form_headers(code: &mut Code, statements: &mut Vec<Statement>) {
    let context = Context { known: Vec::new(), assignments: assignments(statements) };
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            if let StatementKind::If { condition, then, otherwise } = &mut statement.kind
                && let ([Statement { kind: StatementKind::Loop(it), .. }], []) = (&mut then[..], &otherwise[..])
                && (it.tests_last, it.condition) == (true, Some(*condition))
            {
                it.tests_last = false;
                statement = then.remove(0);
            }
            if let StatementKind::If { then, .. } = &statement.kind
                && then.len() == 1
                && let Some([unguarded]) =
                    without_guard(code, &statement.kind, &context).and_then(|it| <[_; 1]>::try_from(it).ok())
            {
                statement = unguarded;
            }
            if let StatementKind::Loop(it) = &mut statement.kind {
                it.start.take_if(|&mut (counter, start)| code.as_variable(start) == Some(counter));
                take_test(code, it);
                take_counter(code, it, list);
                if let (Some((counter, _)), Some(test)) = (it.step, it.condition)
                    && let (Some(Op::Compare(relation, sign)), &[bound, read]) =
                        (code.op_of(test), &code[test].operands[..])
                    && code.as_variable(read) == Some(counter)
                {
                    it.condition = Some(code.compare(relation.swapped(), sign, read, bound));
                }
            }
            list.push(statement);
        }
    });
}
