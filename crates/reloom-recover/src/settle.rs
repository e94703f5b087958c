//! Drops what the code around a statement has settled already: a bound, a test that must fail, or a variable's value.
//!
//! Compilers count trips with `max(n, 1)` and then put `if (n > 0)` round the loop. Under that guard it is `n`.

use reloom_analysis::{Code, ExprSet, Known, Substitution, assigned_in, expressions_in, has_label};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign};

/// How many variables' values are remembered.
const MOST_CONSTANTS: usize = 32;
/// In names, numbers and operators. A longer extremum is no trip count.
const LONGEST_BOUND: u32 = 48;

pub fn extrema(code: &mut Code, statements: &mut Vec<Statement>) {
    let holders: ExprSet = code.holders(expressions_in(statements), |code, it| as_maximum(code, it).is_some());
    let is_wanted = |_: &Code, it: &Statement| it.expressions().iter().any(|&it| holders.contains(it));
    Known::default().walk(code, statements, &is_wanted, &mut |code, known, mut statement, list| {
        let (mut known, mut done) = (known.clone(), Substitution::default());
        if matches!(statement.kind, StatementKind::Loop(_)) {
            known.pass(code, &statement);
        }
        let mut settle = |code: &mut Code, expr: Expr| {
            let Some((sign, [a, b])) = as_maximum(code, expr) else { return expr };
            let greater = [(a, b), (b, a)].into_iter().find(|&(it, other)| is_at_least(code, &known, sign, it, other));
            greater.map_or(expr, |(it, _)| it)
        };
        statement.expressions_mut().into_iter().for_each(|it| *it = code.rewrite(*it, &mut done, &mut settle));
        list.push(statement);
    });
}

fn as_maximum(code: &Code, expr: Expr) -> Option<(Sign, [Expr; 2])> {
    let op @ Op::Max(sign) = code.op_of(expr).filter(|_| code.size(expr) <= LONGEST_BOUND)? else { return None };
    Some((sign, code.operands_of(expr, op)?))
}

fn is_at_least(code: &mut Code, known: &Known, sign: Sign, value: Expr, bound: Expr) -> bool {
    if let Some(both) = code.operands_of::<2>(value, Op::Min(sign)) {
        return both.into_iter().all(|it| is_at_least(code, known, sign, it, bound));
    }
    let sides = [value, bound].map(|it| code.sum(it));
    !known.is_empty() && known.decide_comparison(code, Relation::Ge, sign, code.ty(value), &sides) == Some(true)
}

/// `if (n > 0) { if (n <= 0 || n >= 4) ... }` loses its `n <= 0`.
pub fn tests(code: &mut Code, statements: &mut Vec<Statement>) {
    let is_wanted = |code: &Code, it: &Statement| matches!(it.kind, StatementKind::If { condition, .. } if code.op_of(condition) == Some(Op::Or) || is_skip(it));
    Known::default().walk(code, statements, &is_wanted, &mut |code, known, mut statement, list| {
        for condition in statement.expressions_mut().into_iter().filter(|_| !known.is_empty()) {
            let mut open = code.flatten(*condition, Op::Or);
            let count = open.len();
            open.retain(|&it| known.decide(code, it) != Some(false));
            if open.len() < count {
                *condition = open.into_iter().fold(code.truth(false), |a, b| code.binary(Op::Or, a, b));
            }
        }
        list.push(statement);
    });
}

fn is_skip(statement: &Statement) -> bool {
    matches!(&statement.kind, StatementKind::If { then, .. } if matches!(&then[..], [only] if only.kind == StatementKind::Continue))
}

/// `x = 0; if (c) { x = 0; ... }` loses its second assignment.
pub fn constants(code: &Code, statements: &mut Vec<Statement>) {
    if !has_label(statements) {
        drop_held(code, statements, Vec::new());
    }
}

fn drop_held(code: &Code, statements: &mut Vec<Statement>, mut held: Vec<(Variable, Expr)>) {
    statements.retain_mut(|statement| {
        match &mut statement.kind {
            StatementKind::Assign(pairs) => pairs.retain(|it| !held.contains(it)),
            StatementKind::Loop(_) => {}
            _ => statement.bodies_mut().into_iter().for_each(|arm| drop_held(code, arm, held.clone())),
        }
        if !held.is_empty() {
            let assigned = assigned_in(std::slice::from_ref(statement));
            held.retain(|(variable, _)| !assigned.contains(variable));
        }
        match &mut statement.kind {
            StatementKind::Assign(pairs) => {
                held.extend(pairs.iter().filter(|&&(_, value)| code.as_bits(value).is_some()))
            }
            StatementKind::Loop(it) => drop_held(code, &mut it.body, held.clone()),
            _ => {}
        }
        held.drain(..held.len().saturating_sub(MOST_CONSTANTS));
        statement.kind != StatementKind::Assign(Vec::new())
    });
}
