//! Puts simultaneous assignments in an order, with a temporary where they exchange values.

use reloom_analysis::{Code, assign, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};

/// In names, numbers and operators.
const LONGEST_JOINED: u32 = 40;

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

/// `x = a; x += b;` becomes `x = a + b;`, where a chain was cut into steps that made no loop.
pub fn join_starts(code: &mut Code, statements: &mut Vec<Statement>) {
    let as_assignment = |it: &Statement| match &it.kind {
        StatementKind::Assign(pairs) if pairs.len() == 1 => Some(pairs[0]),
        _ => None,
    };
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            if let Some(((variable, start), (target, step))) =
                list.last().and_then(as_assignment).zip(as_assignment(&statement))
                && variable == target
                && !code.variables_in([start]).contains(&variable)
                && code.size(start).saturating_add(code.size(step)) <= LONGEST_JOINED
                && let (&[a, b], false) = (&code[step].operands[..], code.is_lazy(step))
                && let Some(term) =
                    [(a, b), (b, a)].into_iter().find(|it| code.as_variable(it.0) == Some(variable)).map(|it| it.1)
                && !code.variables_in([term]).contains(&variable)
            {
                let joined = code.map_operands(step, |_, it| if it == term { it } else { start });
                statement.lines.merge(&list.remove(list.len() - 1).lines);
                statement.kind = assign(variable, joined).kind;
            }
            list.push(statement);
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
