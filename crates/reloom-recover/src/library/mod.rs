//! Library functions, back from their inlined bodies.
//!
//! A tell-tale constant says where to look. The function is the smallest computation around that constant which agrees
//! with it on ordinary and special arguments, so a user's own polynomial, or a changed body, does not match.

mod catalogue;
mod context;
mod intrinsics;
mod machine;
mod search;

use reloom_ir::tree::{Expr, Statement};
use reloom_ir::{FloatMode, Interface, Op};
use rustc_hash::FxHashMap;
use search::Call;

use crate::code::{Code, Substitution, for_each_expression};

/// Whether this is one of the maths library's own out-of-line functions, which have no effects.
pub fn is_helper(interface: &Interface) -> bool {
    interface.name.starts_with("__internal_")
}

/// Runs while each load is still a statement.
pub fn recognise(code: &mut Code, statements: &mut [Statement]) {
    let calls = search::find(code, statements);
    let mut done = Substitution::default();
    for_each_expression(statements, |expr| *expr = replace(code, *expr, &calls, &mut done));
    code.rewrite_all(statements, |code, expr| intrinsics::recognise(code, expr).unwrap_or(expr));
}

fn replace(code: &mut Code, expr: Expr, calls: &FxHashMap<Expr, Call>, done: &mut Substitution) -> Expr {
    if let Some(&known) = done.get(expr) {
        return known;
    }
    let new = match calls.get(&expr) {
        None => code.map_operands(expr, |code, operand| replace(code, operand, calls, done)),
        Some(call) => {
            code.count("library function");
            let ty = code.ty(call.arguments[0]);
            let negated_if =
                |code: &mut Code, is: bool, value: Expr| if is { code.op(Op::FNeg, ty, &[value]) } else { value };
            let mut arguments: Vec<Expr> = call.arguments.iter().map(|&it| replace(code, it, calls, done)).collect();
            arguments.iter_mut().for_each(|it| *it = code.bitcast(*it, ty));
            arguments[0] = negated_if(code, call.negates_argument, arguments[0]);
            let value = code.op(Op::Library(call.function), ty, &arguments);
            let value = negated_if(code, call.negates_result, value);
            if call.is_fused {
                let addend = replace(code, code[expr].operands[2], calls, done);
                code.binary(Op::FAdd(FloatMode::PLAIN), addend, value)
            } else {
                code.bitcast(value, code.ty(expr))
            }
        }
    };
    done.insert(expr, new);
    code.inherit(expr, new)
}
