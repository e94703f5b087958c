//! Makes a loop count what its body uses.
//!
//! `for (i = 0; i * 32 + tid < n; ++i) f(i * 32 + tid)` becomes `for (j = tid; j < n; j += 32) f(j)`.

use reloom_ir::tree::{Loop, Statement, StatementKind};
use reloom_ir::{Op, Type};

use crate::algebra::{Linear, Range};
use crate::code::{Code, Substitution, assigned_in, expressions_in, for_each_list};

pub fn restart(code: &mut Code, statements: &mut Vec<Statement>) {
    let readers = code.readers(statements);
    for_each_list(statements, &mut |list| {
        for statement in list {
            let is_private =
                |counter| readers.get(&counter) == code.readers(std::slice::from_ref(statement)).get(&counter);
            if !matches!(&statement.kind, StatementKind::Loop(it) if it.start.is_some_and(|start| is_private(start.0)))
            {
                continue;
            }
            if let StatementKind::Loop(it) = &mut statement.kind
                && let Some(better) = restarted(code, it).or_else(|| rebased(code, it))
            {
                code.count("loop start");
                **it = better;
            }
        }
    });
}

fn restarted(code: &mut Code, it: &Loop) -> Option<Loop> {
    let ((counter, start), (_, next)) = (it.start?, it.step?);
    let (read, overflow) = (code.read(counter), code.index_overflow());
    let is_plain = code.as_bits(start) == Some(0)
        && code.with_constant(next, Op::Add) == Some((read, 1))
        && code.algebra.ranges.contains_key(&counter);
    let slack =
        code.as_inequality(it.condition.filter(|_| is_plain && !code.options.exact && code.ty(read) == Type::I32)?)?;
    let (step, varying) = (-slack.factor_of(read), assigned_in(&it.body));
    let origin = code.with_remainders(&slack).only(|atom, factor| factor == -1 && atom != read).terms.first()?.0;
    (step > 0 && code.ty(origin) == Type::I32 && !code.mentions(origin, &varying) && !code.summary(origin).has_load)
        .then_some(())?;
    let low = code.range(origin).low.min(0);
    let position = code.counter(Type::I32, Range { low, ..Range::of(Type::I32) });
    let (value, advance) = (code.read(position), code.scale(read, step));
    let mut origins = Substitution::from_iter([(origin, code.binary(Op::Sub, value, advance))]);
    let mut body = it.body.clone();
    code.substitute_all(&mut body, &mut origins);
    code.normalize_all(&mut body);
    let slack = slack.plus(&code.index_sum(origin), 1).plus(&Linear::atom(read), step).minus(&Linear::atom(value));
    let test = code.at_least_zero(&slack, Type::I32, overflow)?;
    let is_gone = !code.variables_in(expressions_in(&body).into_iter().chain([test])).contains(&counter);
    let next = code.offset(value, step);
    is_gone.then_some(Loop {
        start: Some((position, origin)),
        condition: Some(test),
        step: Some((position, next)),
        body,
        tests_last: false,
        unroll: it.unroll,
    })
}

/// `for (i = tid - 32; i < 0; i += 8) f(i + 32)` becomes `for (j = tid; j < 32; j += 8) f(j)`.
fn rebased(code: &mut Code, it: &Loop) -> Option<Loop> {
    let ((counter, start), (_, next)) = (it.start?, it.step?);
    let (read, overflow) = (code.read(counter), code.index_overflow());
    (!code.options.exact
        && code.ty(read) == Type::I32
        && code.is_index_like(read)
        && !assigned_in(&it.body).contains(&counter))
    .then_some(())?;
    let (first, step) = (code.index_sum(start), code.index_sum(next).minus(&Linear::atom(read)));
    let slack = code.as_inequality(it.condition.filter(|_| first.constant < 0 && step.factor_of(read) == 0)?)?;
    let origin = first.without_constant();
    let is_positive = code.range_of_sum(&origin).low >= 0 && code.range_of_sum(&step).low >= 0;
    let position = code.counter(Type::I32, Range { low: 0, ..Range::of(Type::I32) });
    let value = code.read(position);
    let mut old = Substitution::from_iter([(read, code.offset(value, first.constant))]);
    let mut body = is_positive.then(|| it.body.clone())?;
    code.substitute_all(&mut body, &mut old);
    code.normalize_all(&mut body);
    let slack = code.advance(&slack, read, &Linear::atom(value).minus(&Linear::atom(read)).shifted(first.constant))?;
    let condition = Some(code.at_least_zero(&slack, Type::I32, overflow)?);
    let (start, next) = (code.spell(&origin, Type::I32), code.spell(&step.plus(&Linear::atom(value), 1), Type::I32));
    (code.cost(&body) <= code.cost(&it.body) && !it.tests_last).then_some(Loop {
        start: Some((position, start)),
        condition,
        step: Some((position, next)),
        body,
        tests_last: false,
        unroll: it.unroll,
    })
}
