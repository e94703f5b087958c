//! Undoes the sinking of a variable's first value into the arms of a branch.
//!
//! `if (c) y = x + a[i]; else y = x;` becomes `y = x; if (c) y = y + a[i];`.

use reloom_analysis::{
    Code, Substitution, assigned_in, expressions_in, for_each_list, has_jump, replace_start, sole_assignment,
};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

use super::tidy::is_guarded_update;

/// How many statements of an arm are searched for the assignment that overwrites a default.
const LONGEST_SEARCH: usize = 200;

/// While each variable is still set once on a path.
pub fn hoist(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            if let StatementKind::If { condition, then, otherwise } = &mut statement.kind
                && let Some(defaults) = take_defaults(code, *condition, then, otherwise)
            {
                list.push(StatementKind::Assign(defaults).into());
            }
            list.push(statement);
        }
    });
}

fn take_defaults(
    code: &mut Code,
    condition: Expr,
    then: &mut [Statement],
    otherwise: &mut Vec<Statement>,
) -> Option<Vec<(Variable, Expr)>> {
    let defaults = sole_assignment(otherwise).filter(|it| !it.is_empty())?.to_vec();
    let (last, work) = then.split_last_mut()?;
    let targets: FxHashSet<Variable> = defaults.iter().map(|&(target, _)| target).collect();
    let read = code.variables_in(expressions_in(work).into_iter().chain(last.expressions()).chain([condition]));
    let (StatementKind::Assign(updates), changed) = (&mut last.kind, assigned_in(work)) else { return None };
    // What the other arm would compute anyway may be computed first.
    let is_free = |&(variable, value): &(Variable, Expr)| {
        let update = updates.iter().find(|&&(target, _)| target == variable);
        update.is_some_and(|&(_, update)| {
            code.size(value) == 1 && !code.summary(value).may_fault
                || work.is_empty() && is_guarded_update(code, update, value)
        })
    };
    let is_untouched = targets.iter().all(|it| !read.contains(it) && !changed.contains(it));
    if !is_untouched || has_jump(work) || !defaults.iter().all(is_free) {
        return None;
    }
    for (variable, update) in updates.iter_mut() {
        let default = defaults.iter().find(|&&(target, default)| {
            target == *variable
                && (work.is_empty() || code.as_bits(default).is_some())
                && is_guarded_update(code, *update, default)
        });
        if let Some(&(_, default)) = default {
            let total = code.read(*variable);
            code.hints.totals.insert(*variable);
            *update = match code.as_bits(default) {
                Some(_) => replace_start(code, *update, default, total),
                None => code.substitute(*update, &mut Substitution::from_iter([(default, total)])),
            };
        }
    }
    otherwise.clear();
    Some(defaults)
}

/// Once variables are merged: takes out what both arms start with, and an arm that only sets cheap values.
pub fn hoist_starts(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            if let StatementKind::If { condition, then, otherwise } = &mut statement.kind {
                [&mut *then, &mut *otherwise].into_iter().for_each(|arm| join_constants(code, arm));
                while let Some(common) = take_common_start(code, *condition, then, otherwise) {
                    list.push(common);
                }
                if is_default(code, *condition, then, otherwise) {
                    std::mem::swap(then, otherwise);
                    *condition = code.not(*condition);
                }
                if is_default(code, *condition, otherwise, then) {
                    list.append(otherwise);
                }
            }
            list.push(statement);
        }
    });
}

/// Makes one assignment of the constants that an arm starts with, since their order means nothing.
fn join_constants(code: &Code, arm: &mut Vec<Statement>) {
    while let [
        Statement { kind: StatementKind::Assign(first), .. },
        Statement { kind: StatementKind::Assign(second), .. },
        ..,
    ] = &mut arm[..]
        && first.iter().chain(&*second).all(|&(_, value)| code.as_bits(value).is_some())
        && second.iter().all(|(target, _)| first.iter().all(|(other, _)| other != target))
    {
        first.append(second);
        arm.remove(1);
    }
}

fn take_common_start(
    code: &Code,
    condition: Expr,
    then: &mut Vec<Statement>,
    otherwise: &mut Vec<Statement>,
) -> Option<Statement> {
    let lines = then.first()?.lines.clone();
    let (StatementKind::Assign(first), StatementKind::Assign(second)) =
        (&mut then[0].kind, &mut otherwise.first_mut()?.kind)
    else {
        return None;
    };
    let mut common: Vec<_> = first.iter().copied().filter(|pair| second.contains(pair)).collect();
    let others = first.iter().chain(&*second).filter(|pair| !common.contains(pair)).map(|&(_, value)| value);
    let read = code.variables_in(others.chain([condition]));
    let is_whole = common.iter().all(|(target, _)| !read.contains(target));
    // A pair that stays would see the new values of those that go.
    let targets: FxHashSet<Variable> = common.iter().map(|&(target, _)| target).collect();
    if !is_whole && common.iter().any(|&(_, value)| code.mentions(value, &targets)) {
        return None;
    }
    common.retain(|(target, _)| !read.contains(target));
    if common.is_empty() {
        return None;
    }
    [first, second].into_iter().for_each(|pairs| pairs.retain(|pair| !common.contains(pair)));
    for arm in [then, otherwise].into_iter().filter(|it| it[0].kind == StatementKind::Assign(Vec::new())) {
        arm.remove(0);
    }
    Some(Statement { kind: StatementKind::Assign(common), lines })
}

/// Whether the arm could run ahead of the branch, since the other overwrites all that it sets.
fn is_default(code: &Code, condition: Expr, arm: &[Statement], other: &[Statement]) -> bool {
    let is_cheap = |&(target, value): &(Variable, Expr)| {
        code[value].operands.is_empty()
            && !code.variables_in([condition]).contains(&target)
            && overwrites(code, other, target, &mut LONGEST_SEARCH.clone())
    };
    sole_assignment(arm).is_some_and(|pairs| !pairs.is_empty() && pairs.iter().all(is_cheap))
}

/// Whether every path sets the variable before it reads it or leaves.
fn overwrites(code: &Code, statements: &[Statement], variable: Variable, budget: &mut usize) -> bool {
    for statement in statements {
        let whole = std::slice::from_ref(statement);
        if *budget == 0 || code.variables_in(statement.expressions()).contains(&variable) {
            return false;
        }
        *budget -= 1;
        let sets = match &statement.kind {
            StatementKind::If { .. } => statement.bodies().iter().all(|arm| overwrites(code, arm, variable, budget)),
            _ => !statement.is_compound() && statement.targets().contains(&variable),
        };
        if sets || has_jump(whole) || code.variables_in(expressions_in(whole)).contains(&variable) {
            return sets;
        }
    }
    false
}
