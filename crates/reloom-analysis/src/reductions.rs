//! Chains of steps that each add something to a total: `sum + a`, `fma(a, b, sum)`, `max(largest, a)`.

use reloom_ir::Op;
use reloom_ir::tree::{Expr, Kind, Operands};

use crate::code::Code;

/// That of two `float4`s.
const LONGEST_DOT_PRODUCT: usize = 4;

/// Whether the first two operands may be exchanged.
pub fn commutes(kind: Kind) -> bool {
    use Op::*;
    matches!(kind, Kind::Op(Add | Mul | Xor | Min(_) | Max(_) | FAdd(_) | FMul(_) | Fma(_) | FMin(_) | FMax(_)))
}

/// A maximum or a minimum with `.ftz` flushes each operand, the total too.
pub fn unflushed(code: &Code, operand: Expr) -> Expr {
    code.operands_of(operand, Op::Flush).map_or(operand, |[it]| it)
}

/// Which operand of a step holds the total so far.
pub fn total_operand(code: &mut Code, link: Expr) -> Option<usize> {
    let op = code.op_of(link)?;
    let operands: Operands = code[link].operands.iter().map(|&it| unflushed(code, it)).collect();
    match op {
        Op::Fma(_) | Op::Dot4(..) => Some(2),
        Op::FAdd(_) | Op::FMax(_) | Op::FMin(_) | Op::Add | Op::Max(_) | Op::Min(_)
            if !code.is_index_like(link) && code.pointer_under(link).is_none() =>
        {
            let claim = |it: Expr| match code.op_of(it) {
                Some(Op::Fma(_)) if matches!(op, Op::FAdd(_)) && is_dot_product(code, it) => 1,
                Some(Op::Fma(_)) if matches!(op, Op::FAdd(_)) => 4,
                other if other == Some(op) => 4,
                Some(Op::Constant(_)) => 3,
                _ if code.as_variable(it).is_some_and(|it| code.hints.totals.contains(it)) => 2,
                _ if code.as_variable(it).is_some() => -1,
                None if op == Op::Add && operands.iter().any(|&it| code.op_of(it) == Some(Op::Mul)) => 1,
                _ => i32::from(!code.summary(it).has_load),
            };
            Some(usize::from(claim(operands[1]) > claim(operands[0])))
        }
        _ => None,
    }
}

/// Whether this is a short sum of products and nothing else, and so a term and no total.
fn is_dot_product(code: &Code, sum: Expr) -> bool {
    let addend = |&it: &Expr| matches!(code.op_of(it), Some(Op::Fma(_))).then(|| code[it].operands[2]);
    let first = std::iter::successors(Some(sum), addend).take(LONGEST_DOT_PRODUCT).last();
    first.is_some_and(|it| matches!(code.op_of(it), Some(Op::FMul(_))))
}

/// The chain with another value in place of the constant that it starts from.
pub fn replace_start(code: &mut Code, chain: Expr, constant: Expr, start: Expr) -> Expr {
    if chain == constant {
        return start;
    }
    let is_flush = code.op_of(chain) == Some(Op::Flush);
    let Some(at) = total_operand(code, chain).or(is_flush.then_some(0)) else { return chain };
    let mut operands = code[chain].operands.clone();
    operands[at] = replace_start(code, operands[at], constant, start);
    let new = code.make(code[chain].kind, code.ty(chain), &operands);
    code.inherit(chain, new)
}
