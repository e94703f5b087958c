//! Puts simultaneous assignments in an order, with a temporary where they exchange values.

use reloom_analysis::{Code, assign, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};

pub fn sequence(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            match statement.kind {
                StatementKind::Assign(pairs) if pairs.len() != 1 => {
                    list.extend(
                        in_order(code, pairs)
                            .into_iter()
                            .map(|it| Statement { lines: statement.lines.clone(), ..assign(it.0, it.1) }),
                    );
                }
                _ => list.push(statement),
            }
        }
    });
}

pub fn in_order(code: &mut Code, pairs: Vec<(Variable, Expr)>) -> Vec<(Variable, Expr)> {
    let mut pending: Vec<_> =
        pairs.into_iter().map(|(variable, value)| (variable, value, code.variables_in([value]))).collect();
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        let is_free =
            |at: &usize| pending.iter().enumerate().all(|(other, it)| other == *at || !it.2.contains(&pending[*at].0));
        if let Some(at) = (0..pending.len()).find(is_free) {
            let (variable, value, _) = pending.remove(at);
            ordered.push((variable, value));
        } else {
            let reads_target = |it: &(Variable, Expr, Vec<Variable>)| {
                pending.iter().any(|other| other.0 != it.0 && it.2.contains(&other.0))
            };
            let at = pending.iter().position(reads_target).expect("a target that is not free is read");
            let value = pending[at].1;
            let saved = code.variable_for(value);
            ordered.push((saved, value));
            let read = code.read(saved);
            (pending[at].1, pending[at].2) = (read, Vec::new());
        }
    }
    ordered
}
