//! Checks that a function's statements are all of one function, with none lost between them.

use reloom_ir::Diagnostic;
use rustc_hash::FxHashSet;

use super::{Code, Statement, integer, is_instruction};

/// Where a branch leads that counts words from the next instruction.
fn target(statement: &Statement) -> Option<u64> {
    let (opcode, operand) = statement.text.split_once(char::is_whitespace)?;
    let words = integer(operand.trim()).filter(|_| opcode.contains("branch"))?;
    Some(statement.address?.wrapping_add_signed(4 + 4 * i64::from(words as i16)))
}

pub fn check(code: &Code) -> Result<(), Diagnostic> {
    let labelled: FxHashSet<usize> = code.labels.values().copied().collect();
    let targets: FxHashSet<u64> = code.statements.iter().filter_map(target).collect();
    // Where a jump through registers leads is not known yet.
    let has_far_jumps = code.statements.iter().any(|it| it.address.is_some() && it.text.starts_with("s_setpc"));
    let mut has_ended = false;
    for (index, pair) in (1..).zip(code.statements.windows(2)) {
        let (previous, statement) = (&pair[0], &pair[1]);
        let is_target = labelled.contains(&index) || statement.address.is_some_and(|it| targets.contains(&it));
        has_ended = (has_ended || previous.text.starts_with("s_endpgm")) && !is_target;
        let is_code = is_instruction(statement.text) && statement.encoding != Some(0);
        if has_ended && !has_far_jumps && is_code && !statement.text.starts_with("s_endpgm") {
            let error = Diagnostic::new(statement.position, "nothing leads to this code");
            return Err(error.with_help("if it is another kernel, it needs its label"));
        }
        let expected = previous.address.filter(|_| previous.bytes > 0).map(|it| it.wrapping_add(previous.bytes));
        if let Some(expected) = expected.filter(|&it| statement.address.is_some_and(|printed| printed != it)) {
            let error =
                Diagnostic::new(statement.position, format!("the instruction at {expected:#x} should come here"));
            return Err(error.with_help("is the listing whole?"));
        }
    }
    Ok(())
}
