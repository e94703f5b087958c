//! Undoes partial unrolling and peeling, and writes the headers of the loops that were rolled.

use reloom_analysis::{Code, Range, Substitution, assigned_in, contains, expressions_in, into_statement};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Unroll, Variable};
use reloom_ir::{Op, Relation, Sign, Type};

use super::shape::Shapes;
use super::size::printed_size;

/// nvcc unrolls a loop by itself only up to about this size, in names, numbers and operators.
const LARGEST_UNROLLED_UNASKED: i128 = 700;
const MOST_TRIPS_UNROLLED_UNASKED: i128 = 8;

fn with_counter(code: &mut Code, body: &[Statement], values: &[(Variable, Expr)]) -> Vec<Statement> {
    let mut values: Substitution = values.iter().map(|&(counter, value)| (code.read(counter), value)).collect();
    let mut body = body.to_vec();
    code.substitute_all(&mut body, &mut values);
    code.normalize_all(&mut body);
    body
}

fn recount(code: &mut Code, trips: i128, body: impl FnOnce(&mut Code, Expr) -> Vec<Statement>) -> Loop {
    let counter = code.counter(Type::I32, Range::below(trips));
    let (read, end) = (code.read(counter), code.int(trips));
    let body = body(code, read);
    code.counted_loop(counter, end, 1, body)
}

/// `for (i < 32) for (j < 4) f(i * 4 + j)` becomes `for (i < 128) f(i)`, where only the inner loop was unrolled.
pub(super) fn fuse(code: &mut Code, statement: &mut Statement) -> Option<()> {
    let StatementKind::Loop(outer) = &mut statement.kind else { return None };
    let [Statement { kind: StatementKind::Loop(inner), .. }] = &outer.body[..] else { return None };
    let ((high, rounds), (low, factor)) = (code.constant_trips(outer)?, code.constant_trips(inner)?);
    if !code.hints.rolled.contains(low) || rounds * factor > i32::MAX.into() {
        return None;
    }
    let fused = recount(code, rounds * factor, |code, read| {
        let factor = code.int(factor);
        let values = [
            (high, code.binary(Op::Div(Sign::Unsigned), read, factor)),
            (low, code.binary(Op::Rem(Sign::Unsigned), read, factor)),
        ];
        with_counter(code, &inner.body, &values)
    });
    let indexes_registers = |code: &Code, body: &[Statement]| {
        let nodes = code.reachable(expressions_in(body));
        let is_local = |base: Expr| matches!(code.op_of(base), Some(Op::Address(reloom_ir::Symbol::Local(_))));
        let is_tile = |it: &&Expr| {
            matches!(code[**it].kind, reloom_ir::tree::Kind::Element(_)) && is_local(code[**it].operands[0])
        };
        nodes.iter().filter(is_tile).any(|&it| code.variables_in([it]).contains(&low))
    };
    if printed_size(code, &fused.body) > printed_size(code, &inner.body) || indexes_registers(code, &inner.body) {
        return None;
    }
    code.count("partial unrolling");
    **outer = Loop { unroll: Unroll::By(factor as u32), ..fused };
    Some(())
}

/// Takes copies of a loop's body that stand just before or after it into the loop.
pub(super) fn absorb_peeled(code: &mut Code, shapes: &mut Shapes, statements: &mut Vec<Statement>) {
    let mut at = 0;
    while at < statements.len() {
        match absorb_one(code, shapes, statements, at) {
            Some(now_at) => at = now_at,
            None => at += 1,
        }
    }
}

fn absorb_one(code: &mut Code, shapes: &mut Shapes, statements: &mut Vec<Statement>, at: usize) -> Option<usize> {
    let StatementKind::Loop(it) = &statements[at].kind else { return None };
    let ((counter, trips), length) = (code.constant_trips(it)?, it.body.len());
    // The formulas were simplified for the counter's range, so they are tried afresh over the longer one.
    for (first, shift) in [(Some(at + 1), 0), (at.checked_sub(length), -1)] {
        let Some(copy) = first.and_then(|first| statements.get(first..first + length)) else { continue };
        let nodes = code.reachable(expressions_in(&it.body));
        let divides = nodes.iter().any(|&it| {
            matches!(code.op_of(it), Some(Op::Div(_) | Op::Rem(_) | Op::Shr(_) | Op::Shl))
                && code.variables_in([it]).contains(&counter)
        });
        if copy.iter().zip(&it.body).any(|(a, b)| shapes.of_statement(code, a) != shapes.of_statement(code, b))
            || divides && shift != 0
        {
            continue;
        }
        let number = code.int(if shift == 0 { trips } else { shift });
        let mut expected = with_counter(code, &it.body, &[(counter, number)]);
        let [own, theirs] = [&expected[..], copy].map(counters);
        code.rename(&mut expected, &own.into_iter().zip(theirs).collect());
        code.normalize_all(&mut expected);
        let is_same = super::template::generalise(code, shapes, &[expected, copy.to_vec()])
            .is_some_and(|it| it.packs.is_empty() && it.holes.iter().all(|it| it.values[0] == it.values[1]));
        if is_same && !assigned_in(copy).contains(&counter) {
            let mut longer = recount(code, trips + 1, |code, read| {
                let value = code.offset(read, shift);
                with_counter(code, &it.body, &[(counter, value)])
            });
            if code.hints.rolled.contains(counter) {
                code.hints.rolled.extend(longer.start.map(|(counter, _)| counter));
            }
            crate::origins::absorb(code, copy, &mut longer.body);
            code.count("peeled iteration");
            let (start, unroll) = (first?.min(at), it.unroll);
            let longer = Statement { lines: statements[at].lines.clone(), ..into_statement(Loop { unroll, ..longer }) };
            statements.splice(start..=start + length, [longer]);
            return Some(start);
        }
    }
    None
}

fn counters(statements: &[Statement]) -> Vec<Variable> {
    let mut found = Vec::new();
    Statement::walk(statements, &mut |it| {
        found.extend(if let StatementKind::Loop(it) = &it.kind { it.start.map(|(counter, _)| counter) } else { None })
    });
    found
}

/// Asks for the unrolling that was undone, and gives loops with a halving stride their usual header.
pub(super) fn finish(code: &mut Code, statements: &mut [Statement]) -> i128 {
    let mut total = 0;
    for statement in statements {
        let inner: i128 = statement.bodies_mut().into_iter().map(|body| finish(code, body)).sum();
        let mut size = inner + statement.expressions().iter().map(|&it| i128::from(code.size(it))).sum::<i128>();
        if let StatementKind::Loop(it) = &mut statement.kind
            && let Some((counter, trips)) =
                code.constant_trips(it).filter(|&(counter, _)| code.hints.rolled.contains(counter))
        {
            size = inner.saturating_mul(trips).min(1 << 60);
            it.unroll = if size > LARGEST_UNROLLED_UNASKED { Unroll::Fully } else { Unroll::Unspecified };
            by_stride(code, it, counter, trips);
        } else if let StatementKind::Loop(it) = &mut statement.kind
            && it.unroll == Unroll::Unspecified
            && code.constant_trips(it).is_some_and(|(_, trips)| trips <= MOST_TRIPS_UNROLLED_UNASKED)
            && contains(&it.body, &|kind| matches!(kind, StatementKind::Loop(_)))
        {
            // The compiler kept this loop, and may not now that its body looks small.
            it.unroll = Unroll::By(1);
        }
        total += size;
    }
    total
}

/// `for (i = 0; i < 5; ++i) f(16 >> i)` becomes `for (s = 16; s > 0; s >>= 1) f(s)`.
fn by_stride(code: &mut Code, it: &mut Loop, counter: Variable, trips: i128) -> Option<()> {
    let read = code.read(counter);
    let [power] = code
        .reachable(expressions_in(&it.body))
        .into_iter()
        .filter(|&it| code[it].operands.contains(&read))
        .collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (op, first) = (code.op_of(power)?, code.as_signed(code[power].operands[0]).filter(|&it| it > 0)?);
    let (relation, end) = match op {
        Op::Shr(_) if first >> (trips - 1).min(64) > 0 => (Relation::Gt, first >> trips.min(64)),
        Op::Shl if trips < 31 && first << trips <= i32::MAX.into() => (Relation::Lt, first << trips),
        _ => return None,
    };
    let stride = code.counter(Type::I32, Range { low: 0, high: first.max(end) });
    code.hints.rolled.insert(stride);
    let (value, one, end) = (code.read(stride), code.int(1), code.int(end));
    let mut body = std::mem::take(&mut it.body);
    code.substitute_all(&mut body, &mut Substitution::from_iter([(power, value)]));
    let step = if op == Op::Shl { code.scale(value, 2) } else { code.binary(Op::Shr(Sign::Signed), value, one) };
    let condition = Some(code.compare(relation, Sign::Signed, value, end));
    *it = Loop {
        start: Some((stride, code[power].operands[0])),
        condition,
        step: Some((stride, step)),
        body,
        tests_last: false,
        unroll: it.unroll,
    };
    Some(())
}
