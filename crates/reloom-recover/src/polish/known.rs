//! Drops what the code around a statement has already settled: a test that must fail, or a value that a variable holds.
//!
//! `x = 0; if (n > 0) { x = 0; if (n <= 0 || n >= 4) ... }` becomes `x = 0; if (n > 0) { if (n >= 4) ... }`.

use reloom_analysis::{Code, assigned_in, contains};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};

/// How many facts of each kind are kept.
const MOST_FACTS: usize = 32;

#[derive(Clone, Default)]
struct Known {
    conditions: Vec<Expr>,
    constants: Vec<(Variable, Expr)>,
}

pub fn drop_settled(code: &mut Code, statements: &mut Vec<Statement>) {
    if !contains(statements, &|kind| matches!(kind, StatementKind::Label(_))) {
        list(code, statements, Known::default());
    }
}

fn list(code: &mut Code, statements: &mut Vec<Statement>, mut known: Known) {
    statements.retain_mut(|statement| {
        let mut constants: Vec<(Variable, Expr)> = Vec::new();
        match &mut statement.kind {
            StatementKind::Assign(pairs) => {
                pairs.retain(|it| !known.constants.contains(it));
                constants.extend(pairs.iter().filter(|it| code.as_bits(it.1).is_some()));
            }
            StatementKind::If { condition, then, otherwise } => {
                let mut parts = code.flatten(*condition, Op::Or);
                let count = parts.len();
                parts.retain(|&part| {
                    let opposite = code.not(part);
                    count == 1 || !known.conditions.iter().any(|&it| code.implies(it, opposite))
                });
                if let Some(rest) = Some(parts)
                    .filter(|it| it.len() < count)
                    .into_iter()
                    .flatten()
                    .reduce(|a, b| code.binary(Op::Or, a, b))
                {
                    *condition = rest;
                }
                for (holds, arm) in [(*condition, then), (code.not(*condition), otherwise)] {
                    let mut inner = known.clone();
                    inner.conditions.extend(code.conjuncts(holds).into_iter().filter(|&it| !code.summary(it).has_load));
                    list(code, arm, inner);
                }
            }
            _ => {}
        }
        let assigned = assigned_in(std::slice::from_ref(statement));
        if !assigned.is_empty() {
            known.conditions.retain(|&it| !code.mentions(it, &assigned));
            known.constants.retain(|it| !assigned.contains(&it.0));
        }
        if !matches!(statement.kind, StatementKind::If { .. }) {
            statement.bodies_mut().into_iter().for_each(|body| list(code, body, known.clone()));
        }
        known.constants.extend(constants);
        known.constants.drain(..known.constants.len().saturating_sub(MOST_FACTS));
        known.conditions.drain(..known.conditions.len().saturating_sub(MOST_FACTS));
        statement.kind != StatementKind::Assign(Vec::new())
    });
}
