//! Keeps nvcc from unrolling a loop that the input's compiler did not, now that its trip count is plain to see.

use reloom_analysis::{Code, contains, has_jump};
use reloom_ir::Op;
use reloom_ir::tree::{Loop, Statement, StatementKind, Unroll};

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
    let Some((counter, next)) = it.step.filter(|_| it.condition.is_some()) else { return false };
    let was_unrolled = |it: &Loop| it.step.is_some_and(|(counter, _)| code.hints.rolled.contains(counter));
    let is_step = |[from, step]: [_; 2]| code.as_variable(from) == Some(counter) && code.as_bits(step).is_some();
    code.operands_of(next, Op::Add).is_some_and(is_step)
        && !was_unrolled(it)
        && !contains(&it.body, &|kind| matches!(kind, StatementKind::Loop(it) if !was_unrolled(it)))
        && !has_jump(&it.body)
        && code.constant_trips(it).is_none()
        && code.cost(&it.body) <= LARGEST_BODY
}
