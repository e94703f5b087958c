//! How long code reads, to choose between a loop and its copies, and between two nests.

use reloom_analysis::{Code, assigned_in, expressions_in};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

/// In names, numbers and operators.
const LOOP_HEADER: u32 = 10;
/// What a reader pays for a quotient or a remainder, and on top of that for one of a counter.
const DIVISION: u32 = 4;
const DIVIDED_COUNTER: u32 = 5;

/// About how many names, numbers and operators the statements print as, if each shares only within itself.
pub(super) fn printed_size(code: &Code, statements: &[Statement]) -> u32 {
    let mut total = 0;
    Statement::walk(statements, &mut |it| {
        let nodes = code.reachable(it.expressions());
        let own = |&node: &Expr| match code.op_of(node) {
            Some(Op::Div(_) | Op::Rem(_)) if code.ty(node).is_integer() => DIVISION,
            _ => code[node].operands.len() as u32,
        };
        total += match &it.kind {
            StatementKind::Loop(_) => LOOP_HEADER,
            StatementKind::Effect { effect, operands, .. } if effect.access().is_none() && !it.targets().is_empty() => {
                3 + operands.len() as u32 + nodes.iter().map(own).sum::<u32>()
            }
            _ => 1 + nodes.iter().map(own).sum::<u32>(),
        };
    });
    total
}

/// A nest of loops reads better than one loop whose counter is taken apart again, unless it is much longer.
pub(super) fn awkwardness(code: &Code, nest: &Statement) -> u32 {
    let whole = std::slice::from_ref(nest);
    let counters: FxHashSet<Variable> = assigned_in(whole);
    let divides_counter = |&&it: &&Expr| {
        matches!(code.op_of(it), Some(Op::Div(_) | Op::Rem(_)))
            && code.leaves([it]).iter().all(|&it| code.as_variable(it).is_some_and(|it| counters.contains(&it)))
    };
    printed_size(code, whole)
        + DIVIDED_COUNTER * code.reachable(expressions_in(whole)).iter().filter(divides_counter).count() as u32
}

/// Whether a counter is divided by more than half of its count. A pattern that does not come twice is chance.
pub(super) fn has_unproven_period(code: &Code, nest: &Statement) -> bool {
    let whole = std::slice::from_ref(nest);
    let counters: FxHashSet<Variable> = assigned_in(whole);
    let is_unproven = |node: Expr| {
        let (Some(Op::Div(_) | Op::Rem(_)), &[counter, divisor]) = (code.op_of(node), &code[node].operands[..]) else {
            return None;
        };
        let range = code.range_of_variable(code.as_variable(counter).filter(|it| counters.contains(it))?)?;
        Some(2 * code.as_signed(divisor)? > range.high + 1)
    };
    code.reachable(expressions_in(whole)).into_iter().any(|it| is_unproven(it) == Some(true))
}
