//! Undoes the merging of paths through a flag: what tests the flag goes back into the arm that set it.
//!
//! `if (c) { ...; found = t < best; } else found = false; if (found) ...` becomes `if (c) { ...; if (t < best) ... }`.

use reloom_analysis::{Code, Substitution, expressions_in, falls_through, for_each_list, has_effect, has_label};
use reloom_ir::Effect;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashMap;

/// A longer statement is not worth specialising, in names, numbers and operators.
const LONGEST_FOLLOWER: usize = 400;

/// Gives whether anything moved.
pub fn thread(code: &mut Code, statements: &mut Vec<Statement>) -> bool {
    let mut has_moved = false;
    if !has_label(statements) {
        let readers = code.readers(statements);
        for_each_list(statements, &mut |list| {
            for statement in std::mem::take(list) {
                has_moved |= append(code, list, statement, &readers);
            }
        });
    }
    has_moved
}

/// Puts `next` after the statements, or as much of it as gains by that into the arms of the last.
fn append(code: &mut Code, list: &mut Vec<Statement>, next: Statement, readers: &FxHashMap<Variable, usize>) -> bool {
    let Some(Statement { kind: StatementKind::If { then, otherwise, .. }, .. }) = list.last_mut() else {
        list.push(next);
        return false;
    };
    let settled = [&*then, &*otherwise].map(|arm| final_constants(code, arm));
    let moved = split(code, &next, &settled.concat()).filter(|_| falls_through(then) && falls_through(otherwise));
    let copies = moved.as_ref().and_then(|(moved, _)| specialised(code, moved, &settled));
    let Some(((_, rest), copies)) = moved.zip(copies) else {
        list.push(next);
        return false;
    };
    code.count("flag");
    let sets = |arm: &[Statement], flag| arm.last().is_some_and(|it| !it.is_compound() && it.targets().contains(&flag));
    let mut spent = code.variables_in(next.expressions());
    spent.retain(|&it| readers.get(&it) == Some(&1) && sets(then, it) && sets(otherwise, it));
    for (arm, mut copy) in [then, otherwise].into_iter().zip(copies) {
        if matches!(next.kind, StatementKind::If { .. }) {
            drop_flags(code, arm, &mut copy, &spent);
        }
        for statement in copy {
            if !compose(code, arm, &statement) {
                append(code, arm, statement, readers);
            }
        }
    }
    list.extend(rest);
    true
}

/// Takes the flags, which only the moved test read, out of the end of the arm. One that is still tested stands in that test.
fn drop_flags(code: &mut Code, arm: &mut Vec<Statement>, copy: &mut [Statement], flags: &[Variable]) {
    let Some(Statement { kind: StatementKind::Assign(pairs), .. }) = arm.last_mut() else { return };
    let read = code.variables_in(expressions_in(copy));
    pairs.retain(|(target, _)| !flags.contains(target) || read.contains(target));
    if let (&[(flag, value)], [Statement { kind: StatementKind::If { condition, .. }, .. }]) = (&pairs[..], copy)
        && flags.contains(&flag)
    {
        let mut values = Substitution::from_iter([(code.read(flag), value)]);
        *condition = code.substitute(*condition, &mut values);
        pairs.clear();
    }
    arm.pop_if(|it| it.kind == StatementKind::Assign(Vec::new()));
}

fn final_constants(code: &Code, arm: &[Statement]) -> Vec<(Variable, Expr)> {
    let Some(Statement { kind: StatementKind::Assign(pairs), .. }) = arm.last() else { return Vec::new() };
    pairs.iter().copied().filter(|&(_, value)| code.as_bits(value).is_some() && !code.ty(value).is_float()).collect()
}

/// The part of a statement that tests the flags, and any part that can wait until after it.
fn split(code: &Code, next: &Statement, flags: &[(Variable, Expr)]) -> Option<(Statement, Option<Statement>)> {
    let flags = flags.iter().map(|&(flag, _)| flag).collect();
    match &next.kind {
        StatementKind::If { condition, .. } if code.mentions(*condition, &flags) => Some((next.clone(), None)),
        StatementKind::Assign(pairs) => {
            let (moved, rest): (Vec<_>, Vec<_>) = pairs.iter().partition(|&&(_, value)| code.mentions(value, &flags));
            let targets = moved.iter().map(|&(target, _)| target).collect();
            if moved.is_empty() || rest.iter().any(|&(_, value)| code.mentions(value, &targets)) {
                return None;
            }
            let part = |pairs| Statement { kind: StatementKind::Assign(pairs), lines: next.lines.clone() };
            Some((part(moved), (!rest.is_empty()).then(|| part(rest))))
        }
        _ => None,
    }
}

/// What is left of the statement after each arm, if the two are no longer than it is.
fn specialised(code: &mut Code, next: &Statement, settled: &[Vec<(Variable, Expr)>; 2]) -> Option<[Vec<Statement>; 2]> {
    let whole = std::slice::from_ref(next);
    // Lanes that meet again after the branch must still meet before a collective.
    let cost = code.cost(whole);
    if cost > LONGEST_FOLLOWER || has_effect(whole, Effect::is_convergent) {
        return None;
    }
    let copies = settled.each_ref().map(|constants| {
        let mut values: Substitution = constants.iter().map(|&(flag, value)| (code.read(flag), value)).collect();
        let mut copy = next.clone();
        copy.expressions_mut().into_iter().for_each(|it| *it = code.substitute(*it, &mut values));
        match copy.kind {
            StatementKind::If { condition, then, otherwise } if let Some(holds) = code.as_bits(condition) => {
                let (taken, skipped) = if holds == 1 { (then, otherwise) } else { (otherwise, then) };
                code.log.ledger.retire(&skipped);
                taken
            }
            StatementKind::Assign(ref mut pairs) => {
                pairs.retain(|&(target, value)| code.as_variable(value) != Some(target));
                if pairs.is_empty() { Vec::new() } else { vec![copy] }
            }
            _ => vec![copy],
        }
    });
    (copies.iter().map(|it| code.cost(it)).sum::<usize>() <= cost).then_some(copies)
}

/// Makes one assignment of the arm's last and the next, so that the flag need not be stored.
fn compose(code: &mut Code, arm: &mut [Statement], next: &Statement) -> bool {
    let (Some(Statement { kind: StatementKind::Assign(pairs), .. }), StatementKind::Assign(later)) =
        (arm.last_mut(), &next.kind)
    else {
        return false;
    };
    let mut values: Substitution = pairs.iter().map(|&(target, value)| (code.read(target), value)).collect();
    pairs.retain(|(target, _)| later.iter().all(|(other, _)| other != target));
    let values = expressions_in(std::slice::from_ref(next)).into_iter().map(|it| code.substitute(it, &mut values));
    pairs.extend(later.iter().map(|&(target, _)| target).zip(values));
    true
}
