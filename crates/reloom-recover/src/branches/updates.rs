//! Undoes if-conversion: `best = c ? x : best; index = c ? i : index;` becomes `if (c) { best = x; index = i; }`.

use reloom_analysis::{Code, assigned_in, branch, for_each_list};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};

type Pairs = Vec<(Variable, Expr)>;

pub fn restore(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            let StatementKind::Assign(pairs) = &statement.kind else {
                list.push(statement);
                continue;
            };
            let with_lines = |kind| Statement { kind, lines: statement.lines.clone() };
            let (mut pairs, mut after) = (pairs.clone(), Vec::new());
            while let Some(Group { condition, updates, others, goes_first }) = take_group(code, &pairs) {
                code.count("conditional update");
                let update = with_lines(StatementKind::Assign(updates));
                if goes_first {
                    push_branch(code, list, condition, update)
                } else {
                    after.push((condition, update))
                }
                pairs = others;
            }
            list.extend((!pairs.is_empty()).then(|| with_lines(StatementKind::Assign(pairs))));
            after.into_iter().rev().for_each(|(condition, update)| push_branch(code, list, condition, update));
        }
    });
}

/// Adds the branch to the statements, as part of the last if that has the same condition and leaves it as it is.
fn push_branch(code: &Code, list: &mut Vec<Statement>, condition: Expr, update: Statement) {
    if let Some(Statement { kind: StatementKind::If { condition: own, then, otherwise }, .. }) = list.last_mut()
        && *own == condition
        && otherwise.is_empty()
        && then.iter().all(|it| matches!(it.kind, StatementKind::Assign(_)))
        && !code.mentions(condition, &assigned_in(then))
    {
        return then.push(update);
    }
    list.push(branch(condition, vec![update], Vec::new(), code.tree.expressions.lines(condition).clone()));
}

struct Group {
    condition: Expr,
    updates: Pairs,
    others: Pairs,
    goes_first: bool,
}

/// The updates under one condition, which can be done before or after the other pairs.
fn take_group(code: &mut Code, pairs: &[(Variable, Expr)]) -> Option<Group> {
    let guarded: Vec<Option<(Expr, Expr)>> =
        pairs.iter().map(|&(target, value)| as_update(code, target, value)).collect();
    let mut conditions: Vec<Expr> = guarded.iter().flatten().map(|&(condition, _)| condition).collect();
    conditions.sort_unstable();
    conditions.chunk_by(|a, b| a == b).find_map(|same| {
        let (mut updates, mut others, mut whole) = (Pairs::new(), Pairs::new(), Pairs::new());
        for (&pair @ (target, _), update) in pairs.iter().zip(&guarded) {
            match update.filter(|&(condition, _)| condition == same[0]) {
                Some((_, value)) => {
                    updates.push((target, value));
                    whole.push(pair);
                }
                None => others.push(pair),
            }
        }
        let reads = |readers: &Pairs, writers: &Pairs| {
            let targets = writers.iter().map(|&(target, _)| target).collect();
            readers.iter().any(|&(_, value)| code.mentions(value, &targets))
        };
        let goes_first = !reads(&others, &whole);
        (goes_first || !reads(&whole, &others)).then_some(Group { condition: same[0], updates, others, goes_first })
    })
}

/// The condition under which the variable changes, and its value then.
fn as_update(code: &mut Code, target: Variable, value: Expr) -> Option<(Expr, Expr)> {
    let [condition, then, otherwise] = code.operands_of(value, Op::Select)?;
    if code.as_variable(otherwise) == Some(target) {
        return Some((condition, then));
    }
    (code.as_variable(then) == Some(target)).then(|| (code.not(condition), otherwise))
}
