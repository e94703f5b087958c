//! Makes a loop count what its body uses.
//!
//! `for (i = 0; i * 32 + tid < n; ++i) f(i * 32 + tid)` becomes `for (j = tid; j < n; j += 32) f(j)`. The new counter is
//! a `long` where its last step could overflow an `int`.

use reloom_analysis::{Code, Known, Linear, Range, Substitution, assigned_in, expressions_in, for_each_list};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Sign, Type};

pub fn restart(code: &mut Code, statements: &mut Vec<Statement>) {
    let readers = code.readers(statements);
    for_each_list(statements, &mut |list| {
        for statement in list {
            let StatementKind::Loop(it) = &statement.kind else { continue };
            let Some((counter, _)) = it.start else { continue };
            let better = match code.range_of_variable(counter).is_some() {
                true => restarted(code, it, counter, false).or_else(|| rebased(code, it, counter)),
                false => as_tested(code, it, counter),
            };
            let Some(better) = better else { continue };
            if readers.get(&counter) == code.readers(std::slice::from_ref(statement)).get(&counter) {
                code.count("loop start");
                statement.kind = StatementKind::Loop(Box::new(better));
            }
        }
    });
}

/// With `is_guess` the new counter is an `int` in any case, and the caller must prove that that will do.
pub fn restarted(code: &mut Code, it: &Loop, counter: Variable, is_guess: bool) -> Option<Loop> {
    let ((_, start), (_, next), test) = (it.start?, it.step?, it.condition?);
    let (read, varying) = (code.read(counter), assigned_in(&it.body));
    if code.as_bits(start) != Some(0) || code.with_constant(next, Op::Add) != Some((read, 1)) {
        return None;
    }
    let slack = code.as_inequality(test)?;
    let (step, digits) = (-slack.factor_of(read), code.with_remainders(&slack));
    let origin = digits.only(|atom, factor| factor < 0 && atom != read).times(-1);
    let end = digits.only(|_, factor| factor > 0).shifted(digits.constant + 1);
    let is_steady = |code: &mut Code, atom: Expr| !code.mentions(atom, &varying) && code.survives(atom, &it.body);
    if step <= 0 || origin.is_constant() || !origin.atoms().all(|atom| is_steady(code, atom)) {
        return None;
    }
    let (first, last) = (code.range_of_sum(&origin), code.range_of_sum(&end).high - 1);
    let reach = first.union(Range::just(if is_guess { last } else { last + step }));
    let ty = [Type::I32, Type::I64].into_iter().find(|&ty| reach.is_within(Range::of(ty)))?;
    let position = code.counter(ty, Range { low: first.low, high: last.max(first.low) });
    let value = code.read(position);
    let start = code.spell(&origin, ty);
    // Zero, which cancels the old counter wherever that is scaled by a multiple of the step.
    let zero = Linear::atom(value).minus(&code.exact_sum(start, Sign::Signed)).plus(&Linear::atom(read), -step);
    let mut body = it.body.clone();
    code.rewrite_all(&mut body, |code, expr| {
        let (scaled, factor) = code
            .with_constant(expr, Op::Mul)
            .map_or((expr, 1), |(scaled, factor)| (scaled, code.ty(expr).signed(factor).into()));
        let is_counter =
            code.as_wrapped(scaled).map_or(scaled, |(word, _)| word) == read && (factor > 1 || scaled == read);
        if !is_counter || factor % step != 0 {
            return expr;
        }
        code.spell(&Linear::atom(read).times(factor).plus(&zero, factor / step), code.ty(expr))
    });
    code.normalize_all(&mut body);
    // The count of a guess may not fit an `int`, so that it has no shorter form to keep.
    let allowance = if is_guess && !code.range_of_sum(&slack).is_within(Range::of(Type::I32)) { 12 } else { 2 };
    let is_gone = !code.variables_in(expressions_in(&body)).contains(&counter);
    if !is_gone || code.cost(&body) > code.cost(&it.body) + allowance || !code.fits(&end, ty, Sign::Signed) {
        return None;
    }
    let end = code.spell_terms(&end, ty);
    let counted = code.counted_loop(position, end, step, body);
    Some(Loop { start: Some((position, start)), unroll: it.unroll, ..counted })
}

/// `for (i = 1; i - 1 < n; ++i) f(i)` becomes `for (j = 0; j < n; ++j) f(j + 1)`.
fn as_tested(code: &mut Code, it: &Loop, counter: Variable) -> Option<Loop> {
    let ((_, start), (stepped, next), test) = (it.start?, it.step?, it.condition?);
    let read = code.read(counter);
    let (_, shift) =
        code[test].operands.iter().filter_map(|&side| code.with_constant(side, Op::Add)).find(|&(it, _)| it == read)?;
    if stepped != counter || assigned_in(&it.body).contains(&counter) {
        return None;
    }
    let (position, shift) = (code.variable_for(start), i128::from(shift));
    code.mark_counter(position);
    let value = code.read(position);
    let mut old = Substitution::from_iter([(read, code.offset(value, -shift))]);
    let mut body = it.body.clone();
    code.substitute_all(&mut body, &mut old);
    let [condition, next] = [test, next].map(|it| code.substitute(it, &mut old));
    let [start, next] = [start, next].map(|it| code.offset(it, shift));
    Some(Loop { start: Some((position, start)), condition: Some(condition), step: Some((position, next)), body, ..*it })
}

/// `for (i = tid - 32; i < 0; i += 8) f(i + 32)` becomes `for (j = tid; j < 32; j += 8) f(j)`.
fn rebased(code: &mut Code, it: &Loop, counter: Variable) -> Option<Loop> {
    let ((_, start), test) = (it.start?, it.condition?);
    let first = code.unwrapped_sum(start, Sign::Signed).filter(|it| it.constant < 0 && code.ty(start) == Type::I32)?;
    let (_, step) = super::counters::steps_without_wrap(code, &Known::default(), it)?;
    let (read, origin, slack) = (code.read(counter), first.without_constant(), code.as_inequality(test)?);
    let allowed = Range { low: 0, ..Range::of(Type::I32) };
    let next = Linear::atom(read).plus(&step, 1).shifted(-first.constant);
    if !code.range_of_sum(&origin).is_within(allowed)
        || code.range_of_sum(&step).low < 0
        || !Known::default().in_loop(code, it).is_within(code, &next, allowed)
    {
        return None;
    }
    let position = code.counter(Type::I32, allowed);
    let value = code.read(position);
    let mut body = it.body.clone();
    let old = code.offset(value, first.constant);
    code.substitute_all(&mut body, &mut Substitution::from_iter([(read, old)]));
    code.normalize_all(&mut body);
    let slack = code.advance(&slack, read, &Linear::atom(value).minus(&Linear::atom(read)).shifted(first.constant))?;
    let condition = Some(code.at_least_zero(&slack, Type::I32)?);
    let (start, next) = (code.spell(&origin, Type::I32), code.spell(&step.plus(&Linear::atom(value), 1), Type::I32));
    (code.cost(&body) <= code.cost(&it.body)).then_some(Loop {
        start: Some((position, start)),
        condition,
        step: Some((position, next)),
        body,
        tests_last: false,
        unroll: it.unroll,
    })
}
