//! Ways to walk statements, and to ask what they assign and where control goes.

use std::collections::BTreeMap;
use std::mem::discriminant;

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Lines};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub fn for_each_expression(statements: &mut [Statement], mut visit: impl FnMut(&mut Expr)) {
    Statement::walk_mut(statements, &mut |statement| statement.expressions_mut().into_iter().for_each(&mut visit));
}

/// Visits every list of statements, inner ones first.
pub fn for_each_list(statements: &mut Vec<Statement>, visit: &mut impl FnMut(&mut Vec<Statement>)) {
    statements
        .iter_mut()
        .filter(|it| it.is_compound())
        .flat_map(Statement::bodies_mut)
        .for_each(|body| for_each_list(body, visit));
    visit(statements);
}

pub fn expressions_in(statements: &[Statement]) -> Vec<Expr> {
    let mut found = Vec::new();
    Statement::walk(statements, &mut |statement| found.extend(statement.expressions()));
    found
}

pub fn assigned_in(statements: &[Statement]) -> FxHashSet<Variable> {
    let mut found = FxHashSet::default();
    Statement::walk(statements, &mut |statement| found.extend(statement.targets()));
    found
}

/// The values that each variable is given; `None` stands for the result of an effect.
pub type Definitions = BTreeMap<Variable, SmallVec<[Option<Expr>; 2]>>;

pub fn definitions(statements: &[Statement]) -> Definitions {
    let mut found = Definitions::new();
    Statement::walk(statements, &mut |statement| match &statement.kind {
        StatementKind::Assign(pairs) => {
            pairs.iter().for_each(|&(target, value)| found.entry(target).or_default().push(Some(value)))
        }
        StatementKind::Loop(it) => {
            it.start
                .iter()
                .chain(&it.step)
                .for_each(|&(target, value)| found.entry(target).or_default().push(Some(value)));
        }
        _ => statement.targets().into_iter().for_each(|variable| found.entry(variable).or_default().push(None)),
    });
    found
}

pub fn contains(statements: &[Statement], test: &impl Fn(&StatementKind) -> bool) -> bool {
    statements
        .iter()
        .any(|it| test(&it.kind) || it.is_compound() && it.bodies().into_iter().any(|body| contains(body, test)))
}

pub fn has_label(statements: &[Statement]) -> bool {
    contains(statements, &|kind| matches!(kind, StatementKind::Label(_)))
}

pub fn has_effect(statements: &[Statement], test: impl Fn(&Effect) -> bool) -> bool {
    contains(statements, &|kind| matches!(kind, StatementKind::Effect { effect, .. } if test(effect)))
}

/// Whether control can leave the statements other than at their end.
pub fn has_jump(statements: &[Statement]) -> bool {
    use StatementKind::*;
    statements.iter().any(|it| match &it.kind {
        Assign(_) | Effect { .. } | Label(_) => false,
        Break | Continue | Return(_) | Goto(_) => true,
        Loop(it) => contains(&it.body, &|kind| matches!(kind, Return(_) | Goto(_))),
        If { .. } | Switch { .. } => it.bodies().into_iter().any(|body| has_jump(body)),
    })
}

/// Whether the statements hold a `Break` or `Continue`, as given, of the loop around them.
pub fn leaves_loop(statements: &[Statement], jump: &StatementKind) -> bool {
    statements.iter().any(|it| match &it.kind {
        StatementKind::Loop(_) => false,
        kind => {
            discriminant(kind) == discriminant(jump)
                || it.is_compound() && it.bodies().into_iter().any(|body| leaves_loop(body, jump))
        }
    })
}

/// Whether control can reach the end of the statements.
pub fn falls_through(statements: &[Statement]) -> bool {
    use StatementKind::*;
    statements.last().is_none_or(|last| match &last.kind {
        Break | Continue | Return(_) | Goto(_) => false,
        If { .. } | Switch { .. } => last.bodies().into_iter().any(|body| falls_through(body)),
        Loop(it) => it.condition.is_some() || leaves_loop(&it.body, &Break),
        _ => true,
    })
}

pub fn assign(variable: Variable, value: Expr) -> Statement {
    StatementKind::Assign(vec![(variable, value)]).into()
}

pub fn branch(condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement>, lines: Lines) -> Statement {
    Statement { kind: StatementKind::If { condition, then, otherwise }, lines }
}

pub fn into_statement(it: Loop) -> Statement {
    StatementKind::Loop(Box::new(it)).into()
}

/// With those inside them.
pub fn count_statements(statements: &[Statement]) -> usize {
    let mut count = 0;
    Statement::walk(statements, &mut |_| count += 1);
    count
}

/// The pairs, if there is nothing but one assignment, or nothing at all.
pub fn sole_assignment(statements: &[Statement]) -> Option<&[(Variable, Expr)]> {
    match statements {
        [] => Some(&[]),
        [Statement { kind: StatementKind::Assign(pairs), .. }] => Some(pairs),
        _ => None,
    }
}
