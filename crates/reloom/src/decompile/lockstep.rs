//! Warns of code that may count on a warp's lanes making progress apart, which those of an AMD wave cannot.

use std::mem::discriminant;

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Tree};
use reloom_ir::{AtomicOp, Builtin, Diagnostic, Effect, Op};

const HELP: &str = "an AMD wave's lanes run in step; `translate --check` runs the kernel that way";

pub(crate) fn hazards(tree: &Tree) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    Statement::walk(&tree.statements, &mut |statement| {
        let hazard = match &statement.kind {
            StatementKind::If { condition, then, otherwise } if may_vary(tree, *condition) => {
                let others = meetings(tree, otherwise);
                let paired =
                    |it: &(&Effect, u32)| others.iter().any(|other| discriminant(other.0) == discriminant(it.0));
                let message = "if lanes of one warp take both sides of the branch around this, they cannot meet here";
                meetings(tree, then).into_iter().find(paired).map(|it| (it.1, message))
            }
            StatementKind::Loop(it) => {
                let message = "if lanes of one warp compete for this lock, the one that takes it may never go on";
                lock(tree, &it.body).map(|line| (line, message))
            }
            _ => None,
        };
        let warning = hazard.map(|(line, message)| Diagnostic::at_line(line, message).with_help(HELP));
        found.extend(warning.filter(|it| !found.contains(it)));
    });
    found
}

/// Whether the value could differ between the threads of a block.
fn may_vary(tree: &Tree, value: Expr) -> bool {
    tree.expressions.reachable([value]).into_iter().any(|part| match tree.expressions[part].kind {
        Kind::Variable(_) => true,
        kind => matches!(kind, Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane))),
    })
}

/// The barriers, and the collectives of a whole warp, each with its line.
fn meetings<'a>(tree: &Tree, statements: &'a [Statement]) -> Vec<(&'a Effect, u32)> {
    let mut found = Vec::new();
    Statement::walk(statements, &mut |statement| {
        let StatementKind::Effect { effect, operands, .. } = &statement.kind else { return };
        let is_meeting = match effect {
            Effect::WarpSync | Effect::Shuffle(_) | Effect::Vote(_) | Effect::MatchAny | Effect::Reduce(_) => {
                tree.expressions.as_constant(operands[0]) == Some(u32::MAX.into())
            }
            _ => matches!(effect, Effect::Barrier(..)),
        };
        found.extend(is_meeting.then(|| (effect, statement.lines.first())));
    });
    found
}

/// The line on which a loop tries to swap a constant in, and looks at what was there.
fn lock(tree: &Tree, body: &[Statement]) -> Option<u32> {
    let takes_lock = |statement: &&Statement| match &statement.kind {
        StatementKind::Effect {
            effect: Effect::Atomic(AtomicOp::CompareExchange | AtomicOp::Exchange, _),
            operands,
            results,
        } => !results.is_empty() && operands[1..].iter().all(|&it| tree.expressions.as_constant(it).is_some()),
        _ => false,
    };
    body.iter().find(takes_lock).map(|statement| statement.lines.first())
}
