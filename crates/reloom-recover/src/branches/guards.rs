//! Lays out a row of tests so that each value is computed once, and with little nesting.
//!
//! `if (a && f(x) > 0) g(f(x));` becomes `if (a) if (f(x) > 0) g(f(x));`, where `f(x)` can have a name. A nest of such
//! tests at the end of a loop or a kernel becomes a row of `continue`s or `return`s.

use reloom_analysis::{Code, ExprSet, branch, count_statements, expressions_in, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind};

/// A kernel that ends in an `if` around more statements than this reads better with an early `return`.
const LONGEST_GUARDED_TAIL: usize = 4;
/// A test is split off if it shares this many operations with what follows.
const FEWEST_SHARED: usize = 5;
/// The search for what is shared walks the arm, so it is left out for a long one.
const LONGEST_ARM: usize = 400;

pub fn split_tests(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| list.iter_mut().for_each(|statement| split_test(code, statement)));
}

fn split_test(code: &mut Code, statement: &mut Statement) {
    let StatementKind::If { condition, then, otherwise } = &mut statement.kind else { return };
    let mut tests = code.conjuncts(*condition);
    if !otherwise.is_empty() || tests.len() < 2 || count_statements(then) > LONGEST_ARM {
        return;
    }
    for at in (1..tests.len()).rev() {
        if shared_work(code, &tests[..at], &tests[at..], then) >= FEWEST_SHARED {
            let inner = code.all(tests.drain(at..));
            *then = vec![branch(inner, std::mem::take(then), Vec::new(), statement.lines.clone())];
        }
    }
    *condition = code.all(tests);
}

/// Whether `inner` is to keep an `if` of its own inside that of `outer`.
pub(super) fn is_better_nested(code: &Code, outer: Expr, inner: Expr, arm: &[Statement]) -> bool {
    count_statements(arm) <= LONGEST_ARM && shared_work(code, &[outer], &code.conjuncts(inner), arm) >= FEWEST_SHARED
}

/// How many operations of the first of the later tests are done again, and could fault ahead of the earlier ones.
fn shared_work(code: &Code, earlier: &[Expr], later: &[Expr], arm: &[Statement]) -> usize {
    let seen: ExprSet = code.reachable(earlier.iter().copied()).into_iter().map(|it| (it, ())).collect();
    let own = code.certain_nodes(later.first().copied());
    let again = code.reachable(later.iter().skip(1).copied().chain(expressions_in(arm)));
    let is_shared = |&&it: &&Expr| own.contains(it) && !seen.contains(it) && code.summary(it).may_fault;
    again.iter().filter(is_shared).count()
}

pub fn leave_early(code: &mut Code, statements: &mut Vec<Statement>) {
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Loop(it) = &mut statement.kind
            && is_nested(&it.body)
        {
            flatten(code, &mut it.body, &StatementKind::Continue);
        }
    });
    if code.interface.results.is_empty() {
        flatten(code, statements, &StatementKind::Return(Vec::new()));
    }
}

fn guarded_tail(statements: &[Statement]) -> Option<&[Statement]> {
    match &statements.last()?.kind {
        StatementKind::If { then, otherwise, .. } if otherwise.is_empty() => Some(then),
        _ => None,
    }
}

fn is_nested(body: &[Statement]) -> bool {
    guarded_tail(body).and_then(guarded_tail).is_some_and(|it| count_statements(it) > LONGEST_GUARDED_TAIL)
}

fn flatten(code: &mut Code, statements: &mut Vec<Statement>, jump: &StatementKind) {
    while guarded_tail(statements).is_some_and(|it| count_statements(it) > LONGEST_GUARDED_TAIL)
        && let Some(Statement { kind: StatementKind::If { condition, then, .. }, lines }) = statements.pop()
    {
        statements.push(branch(code.not(condition), vec![jump.clone().into()], Vec::new(), lines));
        statements.extend(then);
    }
}
