//! Joins a kernel with the functions that it calls and that were compiled apart, as with `-rdc` or `-G`.

use crate::listing::{Code, Unit};

fn callee(text: &str) -> Option<&str> {
    text.split_once("CALL.ABS")?.1.split_once("`(")?.1.split(')').next()
}

/// The kernel with each of those after it, under its name as a label. `None` if it calls none.
pub fn with_callees<'a>(unit: &Unit<'a>, kernel: &Code<'a>) -> Option<Code<'a>> {
    // A function's own bank of literals would be mistaken for the kernel's.
    let is_portable = |code: &&Code| !code.statements.iter().any(|it| it.text.contains("c[0x2]"));
    let find = |name: &str| unit.code.iter().find(|it| it.name == name).filter(is_portable);
    kernel.statements.iter().find_map(|it| find(callee(it.text)?))?;
    let (mut linked, mut next) = (kernel.clone(), 0);
    while let Some(statement) = linked.statements.get(next) {
        if let Some(code) = callee(statement.text).filter(|it| !linked.labels.contains_key(it)).and_then(find) {
            let start = linked.statements.len();
            linked
                .labels
                .extend(code.labels.iter().map(|(&label, &index)| (label, start + index)).chain([(code.name, start)]));
            linked.statements.extend_from_slice(&code.statements);
        }
        next += 1;
    }
    Some(linked)
}
