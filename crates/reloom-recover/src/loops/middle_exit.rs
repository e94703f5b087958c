//! Undoes unrolling that tests for the end inside the body, as compilers do when the factor does not divide the count.
//!
//! `loop { a; if (i == 48) break; b; i += 4; }` becomes `do { a; b; i += 4; } while (i != 48); a;`.
//! It runs before [`super::close`], on the same form.

use reloom_analysis::{
    Code, Substitution, assigned_in, branch, for_each_list, has_effect, has_jump, into_statement, leaves_loop,
    sole_assignment,
};
use reloom_ir::Effect;
use reloom_ir::tree::{Loop, Statement, StatementKind, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn peel(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            match (&statement.kind, list.last()) {
                (StatementKind::Loop(it), Some(start)) if let Some(peeled) = peeled(code, start, it) => {
                    code.count("exit in the middle");
                    list.pop();
                    list.extend(peeled);
                }
                _ => list.push(statement),
            }
        }
    });
}

fn peeled(code: &mut Code, start: &Statement, it: &Loop) -> Option<Vec<Statement>> {
    let (starts, (last, work)) = (sole_assignment(std::slice::from_ref(start))?, it.body.split_last()?);
    let (updates, at) =
        (sole_assignment(std::slice::from_ref(last))?, work.iter().position(|it| has_jump(std::slice::from_ref(it)))?);
    let (head, tail) = (&work[..at], &work[at + 1..]);
    let StatementKind::If { condition, then, otherwise } = &work[at].kind else { return None };
    let (exit, leaving) = then.split_last()?;
    let (carried, in_work): (FxHashSet<Variable>, _) =
        (updates.iter().map(|&(target, _)| target).collect(), assigned_in(work));
    let mut first: Substitution = starts.iter().map(|&(target, value)| (code.read(target), value)).collect();
    let leaves_at_once = code.substitute(*condition, &mut first);
    let applies = !tail.is_empty()
        && otherwise.is_empty()
        && exit.kind == StatementKind::Break
        && !has_jump(leaving)
        && !has_jump(tail)
        && !has_effect(head, Effect::is_convergent)
        && carried.is_disjoint(&in_work)
        && code.as_bits(leaves_at_once) == Some(0)
        && code.variables_in([*condition]).iter().all(|it| carried.contains(it))
        && carried.iter().all(|it| starts.iter().any(|&(started, _)| started == *it));
    if !applies {
        return None;
    }

    // The code after the loop keeps the old names, so the loop takes new ones.
    let mut renamed: Vec<Variable> = carried.iter().copied().chain(assigned_in(head)).collect();
    renamed.sort_unstable();
    let names: FxHashMap<Variable, Variable> = renamed.into_iter().map(|it| (it, code.duplicate(it))).collect();
    let mut next: Substitution = updates.iter().map(|&(target, value)| (code.read(target), value)).collect();
    let leaves_next = code.substitute(*condition, &mut next);
    let ending = vec![last.clone(), StatementKind::Break.into()];
    let mut body =
        [head, tail, &[branch(leaves_next, ending, Vec::new(), work[at].lines.clone()), last.clone()]].concat();
    code.rename(&mut body, &names);
    let exit = body.len() - 2;
    body[exit].bodies_mut()[0][0].targets_mut().into_iter().zip(updates).for_each(|(target, &(old, _))| *target = old);
    let entry =
        StatementKind::Assign(updates.iter().map(|&(target, _)| (names[&target], first[code.read(target)])).collect());
    let mut others = starts.iter().filter(|&&(target, _)| !carried.contains(&target));
    let is_plain = others.next().is_none() && starts.iter().all(|&(_, value)| !code.mentions(value, &carried));
    is_plain.then(|| [&[entry.into(), into_statement(Loop { body, ..Loop::default() })], head, leaving].concat())
}

/// Moves out of a loop the work on its only way out: `for (;;) { if (c) { f(); break; } g(); }` ends with `f();`.
pub fn sink_tail(statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            let tail = if let StatementKind::Loop(it) = &mut statement.kind { take_tail(it) } else { Vec::new() };
            list.push(statement);
            list.extend(tail);
        }
    });
}

fn take_tail(it: &mut Loop) -> Vec<Statement> {
    let breaks = |it: &Statement| leaves_loop(std::slice::from_ref(it), &StatementKind::Break);
    let is_at_top = it.body.first().is_some_and(breaks);
    let mut exits = it.body.iter_mut().filter(|it| breaks(it));
    if let (Some(Statement { kind: StatementKind::If { then, otherwise, .. }, .. }), None) =
        (exits.next(), exits.next())
        && let Some((last, tail)) = then.split_last()
        && (it.condition, &last.kind, otherwise.len()) == (None, &StatementKind::Break, 0)
        && !has_jump(tail)
        && (is_at_top || has_effect(tail, |_| true))
    {
        let length = tail.len();
        return then.drain(..length).collect();
    }
    Vec::new()
}
