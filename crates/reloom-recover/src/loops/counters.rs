//! Undoes strength reduction in a loop that tests a counter: variables that step with it become expressions of it.
//!
//! `for (i = tid; i < n; i += 32) { *p = 0; p += 32; }` becomes `for (i = tid; i < n; i += 32) start[i - tid] = 0;`. A
//! variable that is wider than the counter follows it only if the counter never wraps.

use reloom_analysis::{
    Code, Known, Linear, Range, Substitution, assign, assigned_in, contains, definitions, has_jump, leaves_loop,
};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::induction::{advanced, step_of};

pub fn reduce(code: &mut Code, statements: &mut Vec<Statement>) {
    let assignments: FxHashMap<Variable, usize> =
        definitions(statements).into_iter().map(|(variable, values)| (variable, values.len())).collect();
    let is_loop = |_: &Code, statement: &Statement| matches!(statement.kind, StatementKind::Loop(_));
    Known::default().walk(code, statements, &is_loop, &mut |code, known, mut statement, before| {
        if let StatementKind::Loop(it) = &mut statement.kind {
            if it.start.is_some_and(|(counter, _)| assignments[&counter] == 2) {
                test_inclusively(code, known, it);
                give_range(code, known, it);
            }
            follow_counter(code, known, it, before);
        }
        before.push(statement);
    });
}

/// `for (i = a; i - 1 < n; ++i)`, which tested before it stepped, is `i <= n` unless `n` may be the largest `int`.
fn test_inclusively(code: &mut Code, known: &Known, it: &mut Loop) -> Option<()> {
    let ((counter, start), test) = (it.start?, it.condition?);
    let (read, slack, ty) = (code.read(counter), code.as_inequality(test)?, code.ty(start));
    let mut varying = assigned_in(&it.body);
    if !varying.insert(counter) || it.step? != (counter, code.offset(read, 1)) {
        return None;
    }
    let previous = code.offset(read, -1);
    let previous = code.exact_sum(previous, Sign::Signed);
    let bound = slack.plus(&previous, 1).shifted(1);
    let (first, whole) = (code.sum(start), Range::of(ty));
    let first = known.value(code, &first, ty, Sign::Signed);
    let inner = Range { low: whole.low + 1, high: whole.high - 1 };
    let word = code.modulo(&bound, ty);
    let last = known.value(code, &word, ty, Sign::Signed);
    let applies = previous.factor_of(read) == 0
        && bound.atoms().all(|atom| !code.mentions(atom, &varying) && code.survives(atom, &it.body))
        && code.fits(&bound, ty, Sign::Signed)
        && known.proves(code, &first.shifted(-inner.low))
        && known.proves(code, &last.times(-1).shifted(inner.high));
    if applies {
        let bound = code.spell(&bound, ty);
        it.condition = Some(code.compare(Relation::Le, Sign::Signed, read, bound));
    }
    Some(())
}

/// The counter of a `for` loop, and what each iteration adds to it, if it never wraps as a signed number.
pub fn steps_without_wrap(code: &mut Code, known: &Known, it: &Loop) -> Option<(Variable, Linear)> {
    let (counter, next) = it.step?;
    let mut varying = assigned_in(&it.body);
    if !varying.insert(counter) {
        return None;
    }
    let (read, ty) = (code.read(counter), code.ty(next));
    let step = step_of(code, counter, next, &varying).filter(|_| ty.bits() >= 32)?;
    let mut known = known.clone();
    known.forget(code, &varying);
    let step = known.value(code, &step, ty, Sign::Signed);
    let is_ranged = code.range_of_variable(counter).is_some();
    let fits =
        |code: &mut Code| known.in_loop(code, it).is_within(code, &Linear::atom(read).plus(&step, 1), Range::of(ty));
    (is_ranged || would_never_end(code, it, &step, &varying) || fits(code)).then_some((counter, step))
}

/// A counter that wraps by a power of two meets only values that have passed the test already.
fn would_never_end(code: &mut Code, it: &Loop, step: &Linear, varying: &FxHashSet<Variable>) -> bool {
    let (Some((counter, _)), Some(test), Some(step)) = (it.step, it.condition, step.as_constant()) else {
        return false;
    };
    let Some(Op::Compare(relation, Sign::Signed)) = code.op_of(test) else { return false };
    let (tested, bound) = (code[test].operands[0], code[test].operands[1]);
    let rises = matches!(relation, Relation::Lt | Relation::Le) && step > 0;
    let falls = matches!(relation, Relation::Gt | Relation::Ge) && step < 0;
    let may_exit = |kind: &StatementKind| {
        use Effect::*;
        matches!(kind, StatementKind::Effect { effect: Exit | Trap | Call(_) | CallIndirect(_) | Assembly(_), .. })
    };
    (rises || falls)
        && step.unsigned_abs().is_power_of_two()
        && code.as_variable(tested) == Some(counter)
        && !code.options.exact
        && !code.mentions(bound, varying)
        && code.survives(bound, &it.body)
        && !has_jump(&it.body)
        && !contains(&it.body, &may_exit)
}

/// A counter that only its loop assigns, and that never wraps, stays on one side of its start.
fn give_range(code: &mut Code, known: &Known, it: &Loop) {
    if let Some((counter, start)) = it.start.filter(|&(it, _)| code.range_of_variable(it).is_none())
        && let Some((_, step)) = steps_without_wrap(code, known, it).filter(|&(stepped, _)| stepped == counter)
    {
        code.set_range_from(counter, start, &step);
    }
}

fn follow_counter(code: &mut Code, known: &Known, it: &mut Loop, before: &mut Vec<Statement>) -> Option<()> {
    let (last, work) = it.body.split_last()?;
    let StatementKind::Assign(updates) = &last.kind else { return None };
    let (in_work, mut varying, tested) = (assigned_in(work), assigned_in(&it.body), code.variables_in(it.condition));
    varying.extend(it.step.map(|(counter, _)| counter));
    let mut stepping: Vec<(Variable, Linear)> = Vec::new();
    for &(variable, next) in it.step.iter().chain(updates).filter(|(it, _)| !in_work.contains(it)) {
        let read = code.read(variable);
        if code.is_pointer(read) || code.is_index_like(read) || tested.contains(&variable) {
            stepping.extend(step_of(code, variable, next, &varying).map(|step| (variable, step)));
        }
    }
    let (counter, unit) = stepping.iter().find(|(it, _)| tested.contains(it))?.clone();
    let read = code.read(counter);
    stepping.retain(|(it, _)| !tested.contains(it));
    if stepping.is_empty() || code.is_pointer(read) || leaves_loop(&it.body, &StatementKind::Continue) {
        return None;
    }
    let is_exact = code.range_of_variable(counter).is_some()
        || steps_without_wrap(code, known, it).is_some_and(|(stepped, _)| stepped == counter);
    let exact_unit = code.unwrapped(&unit, code.ty(read), Sign::Signed).filter(|_| is_exact);
    let mut ratios = Vec::new();
    for (variable, step) in stepping {
        let is_wider = code.tree.variables[variable].ty > code.ty(read);
        let unit = if is_wider { exact_unit.as_ref() } else { Some(&unit) };
        ratios.extend(unit.and_then(|unit| ratio(&step, unit)).map(|ratio| (variable, ratio)));
    }
    if ratios.is_empty() {
        return None;
    }
    let first = match &mut it.start {
        Some((started, start)) if *started == counter => {
            *start = steady(code, *start, &varying, before);
            *start
        }
        Some(_) => return None,
        None => value_on_entry(code, counter, &varying, before),
    };
    let distance = Linear::atom(read).minus(&code.exact_sum(first, Sign::Signed));
    let mut forms = Substitution::default();
    for (variable, ratio) in ratios {
        let start = value_on_entry(code, variable, &varying, before);
        let form = advanced(code, start, &ratio, &distance);
        forms.insert(code.read(variable), form);
        code.count("induction variable");
    }
    code.substitute_all(&mut it.body, &mut forms);
    Some(())
}

/// What `unit` must be multiplied by to give `step`.
fn ratio(step: &Linear, unit: &Linear) -> Option<Linear> {
    let Some((atom, factor)) = unit.terms().next() else { return step.divided(unit.constant) };
    let ratio = step.factor_of(atom) / factor;
    (unit.times(ratio) == *step).then(|| ratio.into())
}

/// An expression for what the variable holds after the statements, which stays true inside the loop.
fn value_on_entry(
    code: &mut Code,
    variable: Variable,
    varying: &FxHashSet<Variable>,
    before: &mut Vec<Statement>,
) -> Expr {
    let read = code.read(variable);
    let value = super::rotate::entry_values(code, before).get(read).copied().unwrap_or(read);
    steady(code, value, varying, before)
}

fn steady(code: &mut Code, value: Expr, varying: &FxHashSet<Variable>, before: &mut Vec<Statement>) -> Expr {
    if !code.summary(value).has_load && !code.mentions(value, varying) {
        return value;
    }
    let copy = code.variable_for(value);
    let read = code.read(copy);
    if code.ty(value) == Type::I64 && code.pointer_under(value).is_some() {
        code.mark_pointer(read);
    }
    before.push(assign(copy, value));
    read
}
