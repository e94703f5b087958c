//! The library functions whose bodies are a few operations. `reloom-library` finds the others, on the graph.

mod intrinsics;

use reloom_ir::tree::Statement;

use crate::code::Code;

pub fn recognise(code: &mut Code, statements: &mut [Statement]) {
    code.rewrite_all(statements, |code, expr| intrinsics::recognise(code, expr).unwrap_or(expr));
}
