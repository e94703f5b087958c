//! Gives a counter back to a loop of two iterations, which LLVM runs on a flag.
//!
//! `again = true; x = a; loop { ...; if (!again) break; again = false; x = b; }` counts to two, and `x` steps by `b - a`.

use reloom_analysis::{Code, assigned_in, for_each_list, leaves_loop};
use reloom_ir::tree::{Statement, StatementKind};
use reloom_ir::{Op, Relation, Sign, Type};

pub fn count(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for at in 1..list.len() {
            let (before, rest) = list.split_at_mut(at);
            if rewrite(code, &mut before[at - 1].kind, &mut rest[0].kind).is_some() {
                code.count("loop of two");
            }
        }
    });
}

fn rewrite(code: &mut Code, before: &mut StatementKind, repeated: &mut StatementKind) -> Option<()> {
    let (StatementKind::Assign(starts), StatementKind::Loop(it)) = (before, repeated) else { return None };
    let varying = (!leaves_loop(&it.body, &StatementKind::Continue)).then(|| assigned_in(&it.body))?;
    let [work @ .., exit, last] = &mut it.body[..] else { return None };
    let (StatementKind::If { condition, then, .. }, StatementKind::Assign(updates)) = (&mut exit.kind, &mut last.kind)
    else {
        return None;
    };
    let [again] = code
        .operands_of(*condition, Op::Not)
        .filter(|_| then.last().is_some_and(|it| it.kind == StatementKind::Break))?;
    let (again, [no, yes]) = (code.as_variable(again)?, [false, true].map(|it| code.truth(it)));
    let elsewhere = assigned_in(work);
    if !starts.contains(&(again, yes))
        || !updates.contains(&(again, no))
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
