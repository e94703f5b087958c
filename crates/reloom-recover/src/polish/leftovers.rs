//! Remarks on the loops and idioms that are still the compiler's when every pass has run.

use reloom_analysis::{Code, Subject, expressions_in};
use reloom_ir::Op;
use reloom_ir::tree::{Loop, Statement, StatementKind};

use crate::origins::first_line;

pub fn remark_on(code: &mut Code, statements: &[Statement]) {
    Statement::walk(statements, &mut |statement| {
        let reason = match &statement.kind {
            StatementKind::Loop(it) => match **it {
                Loop { condition: None, .. } => "it has no short test at its start or its end",
                Loop { tests_last: true, .. } => "its test is not known to hold before the first iteration",
                Loop { step: None, .. } => "nothing that it tests is stepped once, at the end of every iteration",
                _ => return,
            },
            _ => return,
        };
        code.log.remarks.add(first_line(code, std::slice::from_ref(statement)), Subject::Header, reason);
    });
    for expr in code.reachable(expressions_in(statements)) {
        if matches!(code.op_of(expr), Some(op @ Op::MulHigh(_)) if code.with_constant(expr, op).is_some()) {
            let reason = "no divisor gives the same result over the operand's whole range";
            code.log.remarks.add(code.tree.expressions.lines(expr).first(), Subject::MagicNumber, reason);
        }
    }
}
