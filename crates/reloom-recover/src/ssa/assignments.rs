//! Puts simultaneous assignments in an order, with a temporary where they exchange values.

use reloom_analysis::{Code, assign, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};

pub fn sequence(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            match statement.kind {
                StatementKind::Assign(pairs) if pairs.len() != 1 => {
                    list.extend(
                        in_order(code, pairs).into_iter().map(|(target, value)| Statement {
                            lines: statement.lines.clone(),
                            ..assign(target, value)
                        }),
                    );
                }
                _ => list.push(statement),
            }
        }
    });
}

struct Pending {
    target: Variable,
    value: Expr,
    /// The variables that it reads, other than its own.
    reads: Vec<Variable>,
}

pub fn in_order(code: &mut Code, pairs: Vec<(Variable, Expr)>) -> Vec<(Variable, Expr)> {
    let others =
        |target: Variable, value: Expr| code.variables_in([value]).into_iter().filter(|&it| it != target).collect();
    let mut pending: Vec<_> =
        pairs.into_iter().map(|(target, value)| Pending { target, value, reads: others(target, value) }).collect();
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        if let Some(at) = pending.iter().position(|it| pending.iter().all(|other| !other.reads.contains(&it.target))) {
            let Pending { target, value, .. } = pending.remove(at);
            ordered.push((target, value));
        } else {
            let reads_target = |it: &Pending| pending.iter().any(|other| it.reads.contains(&other.target));
            let at = pending.iter().position(reads_target).expect("a target that is not free is read");
            let saved = code.variable_for(pending[at].value);
            ordered.push((saved, pending[at].value));
            (pending[at].value, pending[at].reads) = (code.read(saved), Vec::new());
        }
    }
    ordered
}
