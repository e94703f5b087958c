//! Gives a counter back to a loop of two iterations, which LLVM runs on a flag, or on a counter that it sets to 1.
//!
//! `again = true; x = a; loop { ...; if (!again) break; again = false; x = b; }` counts to two, and `x` steps by `b - a`.

use std::slice;

use reloom_analysis::{Code, Substitution, assigned_in, for_each_list, leaves_loop};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};

pub fn count(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for at in 1..list.len() {
            let (before, rest) = list.split_at_mut(at);
            if rewrite(code, &mut before[at - 1], &mut rest[0].kind).is_some() {
                code.count("loop of two");
            }
        }
    });
}

/// What the statement assigns last. A loop that leads straight into another does so on its only way out.
fn last_assignment(statement: &mut Statement) -> Option<&mut Vec<(Variable, Expr)>> {
    match &mut statement.kind {
        StatementKind::Assign(pairs) => Some(pairs),
        StatementKind::Loop(it) if it.condition.is_none() => {
            let mut exits = it.body.iter_mut().filter(|it| leaves_loop(slice::from_ref(it), &StatementKind::Break));
            let (Some(Statement { kind: StatementKind::If { then, otherwise, .. }, .. }), None) =
                (exits.next(), exits.next())
            else {
                return None;
            };
            let [assignment, exit] = &mut then[..] else { return None };
            (exit.kind == StatementKind::Break && otherwise.is_empty()).then(|| last_assignment(assignment))?
        }
        _ => None,
    }
}

fn rewrite(code: &mut Code, before: &mut Statement, repeated: &mut StatementKind) -> Option<()> {
    let (StatementKind::Loop(it), starts) = (repeated, last_assignment(before)?) else { return None };
    let varying = (!leaves_loop(&it.body, &StatementKind::Continue)).then(|| assigned_in(&it.body))?;
    let [work @ .., exit, last] = &mut it.body[..] else { return None };
    let (StatementKind::If { condition, then, .. }, StatementKind::Assign(updates)) = (&mut exit.kind, &mut last.kind)
    else {
        return None;
    };
    let elsewhere = assigned_in(work);
    let is_updated = |variable| updates.iter().any(|&(target, _)| target == variable);
    let [leaves_first, leaves_second] = [&starts[..], &updates[..]].map(|pairs| {
        let carried = pairs.iter().filter(|&&(target, _)| is_updated(target));
        let mut values: Substitution = carried.map(|&(target, value)| (code.read(target), value)).collect();
        let leaves = code.substitute(*condition, &mut values);
        code.as_bits(leaves)
    });
    if then.last().is_none_or(|it| it.kind != StatementKind::Break)
        || [leaves_first, leaves_second] != [Some(0), Some(1)]
        || !updates.iter().all(|&(target, _)| !elsewhere.contains(&target))
    {
        return None;
    }
    for (variable, next) in updates.iter_mut() {
        if let Some(&(_, start)) = starts.iter().find(|&&(target, _)| target == *variable)
            && code.ty(start).is_integer()
            && [start, *next].iter().all(|&it| !code.mentions(it, &varying))
        {
            let (read, step) = (code.read(*variable), code.binary(Op::Sub, *next, start));
            *next = code.binary(Op::Add, read, step);
        }
    }
    let counter = code.variable(Type::I32);
    let (read, zero, one) = (code.read(counter), code.int(0), code.int(1));
    starts.push((counter, zero));
    updates.push((counter, code.offset(read, 1)));
    *condition = code.compare(Relation::Eq, Sign::Signed, read, one);
    Some(())
}
