//! Undoes the nesting that a `break` leaves in an unrolled loop.
//!
//! `if (a) { x; if (b) { y; } }` is `if (!a) break; x; if (!b) break; y;` in a loop of its own.

use reloom_analysis::{Code, branch, has_jump};
use reloom_ir::tree::{Expr, Statement, StatementKind};

/// Two nested tests are ordinary code.
const FEWEST_RUNGS: usize = 3;

fn as_rung(statement: &Statement) -> Option<(Expr, &[Statement])> {
    match &statement.kind {
        StatementKind::If { condition, then, otherwise } if otherwise.is_empty() => Some((*condition, then)),
        _ => None,
    }
}

/// Each rung's statements, after a test that breaks.
pub(super) fn flatten(code: &mut Code, top: &Statement) -> Option<Vec<Vec<Statement>>> {
    let mut nest: Vec<&Statement> = std::iter::successors(Some(top), |it| as_rung(it)?.1.last()).collect();
    let depth = nest.iter().take_while(|it| as_rung(it).is_some_and(|(test, _)| code.is_index_like(test))).count();
    // The last rung's own statements may end in an `if` too, and then it is as long as the first without its rung.
    let length = as_rung(top)?.1.len().checked_sub(1)?;
    let depth =
        nest[..depth].iter().take_while(|it| as_rung(it).is_some_and(|(_, body)| body.len() == length + 1)).count() + 1;
    nest.truncate(depth);
    if nest.len() < FEWEST_RUNGS || length == 0 || has_jump(std::slice::from_ref(top)) {
        return None;
    }
    let mut rungs = Vec::new();
    for (at, rung) in nest.iter().enumerate() {
        let (test, body) = as_rung(rung)?;
        let exit = branch(code.not(test), vec![StatementKind::Break.into()], Vec::new(), rung.lines.clone());
        let own = if at + 1 < nest.len() { &body[..length] } else { body };
        rungs.push([&[exit], own].concat());
    }
    Some(rungs)
}
