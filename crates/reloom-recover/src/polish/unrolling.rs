//! Keeps nvcc from unrolling a loop that the input's compiler did not, now that its trip count is plain to see.

use reloom_analysis::{Code, contains, has_jump};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Unroll, Variable};

/// nvcc does not unroll a larger body for a count that is only known at run time. In names, numbers and operators.
const LARGEST_BODY: usize = 400;

pub fn forbid(code: &mut Code, statements: &mut [Statement]) {
    if code.source().is_some_and(|it| it.is_unoptimised) {
        return;
    }
    Statement::walk_mut(statements, &mut |statement| {
        let was_merged = statement.lines.as_slice().iter().any(|it| code.hints.merged.as_slice().contains(it));
        if let StatementKind::Loop(it) = &mut statement.kind
            && it.unroll == Unroll::Unspecified
            && !was_merged
            && invites_unrolling(code, it)
        {
            it.unroll = Unroll::By(1);
        }
    });
}

fn invites_unrolling(code: &mut Code, it: &Loop) -> bool {
    let was_unrolled = |it: &Loop| it.step.is_some_and(|(counter, _)| code.hints.rolled.contains(counter));
    is_counted(code, it)
        && !was_unrolled(it)
        && !contains(&it.body, &|kind| matches!(kind, StatementKind::Loop(it) if !was_unrolled(it)))
        && !has_jump(&it.body)
        && code.constant_trips(it).is_none()
        && code.cost(&it.body) <= LARGEST_BODY
}

/// A loop with a header counts only if its step is constant, since nvcc mostly leaves one that strides over a grid alone.
/// One that tests last is as some compiler left it, such as a remainder.
fn is_counted(code: &Code, it: &Loop) -> bool {
    let Some(condition) = it.condition else { return false };
    let step_of = |(counter, next): (Variable, Expr)| {
        let [a, b] = code.operands_of(next, Op::Add).or(code.operands_of(next, Op::Sub))?;
        [(a, b), (b, a)].into_iter().find(|&(from, _)| code.as_variable(from) == Some(counter)).map(|(_, step)| step)
    };
    if let Some(header) = it.step {
        return step_of(header).is_some_and(|step| code.as_bits(step).is_some());
    }
    let tested = code.variables_in([condition]);
    let is_step = |statement: &Statement| match &statement.kind {
        StatementKind::Assign(pairs) => pairs.iter().any(|&it| tested.contains(&it.0) && step_of(it).is_some()),
        _ => false,
    };
    it.tests_last && it.body.iter().any(is_step)
}
