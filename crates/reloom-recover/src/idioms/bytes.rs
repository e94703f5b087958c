//! Undoes the packing of separately loaded bytes into words for `dp4a`.

use reloom_analysis::Code;
use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};

/// Three levels of packing, each with a conversion on either side.
const DEEPEST_PACKING: u32 = 9;

/// The products of the four pairs of bytes, added one by one.
pub(super) fn unpack_dot_product(code: &mut Code, expr: Expr) -> Option<Expr> {
    let Op::Dot4(left, right) = code.op_of(expr)? else { return None };
    let [a, b, mut total] = code.operands_of(expr, Op::Dot4(left, right))?;
    for lane in 0..4 {
        let (x, y) = (byte_of(code, a, lane, 0)?, byte_of(code, b, lane, 0)?);
        let (x, y) = (code.resize(x, Type::I32, left), code.resize(y, Type::I32, right));
        let product = code.binary(Op::Mul, x.min(y), x.max(y));
        total = code.binary(Op::Add, total, product);
    }
    Some(total)
}

/// The `I8` that is this byte of a word, if there is one.
fn byte_of(code: &mut Code, word: Expr, lane: u32, depth: u32) -> Option<Expr> {
    let operands = code[word].operands.clone();
    if code.ty(word) == Type::I8 {
        return Some(word);
    } else if is_clear(code, word, lane) {
        return Some(code.constant(Type::I8, 0));
    }
    match code.op_of(word).filter(|_| depth < DEEPEST_PACKING)? {
        Op::Constant(bits) => Some(code.constant(Type::I8, bits >> (8 * lane))),
        Op::Extend(_) | Op::Truncate
            if 8 * lane < code.ty(operands[0]).bits() && code.ty(operands[0]) != Type::Bool =>
        {
            byte_of(code, operands[0], lane, depth + 1)
        }
        Op::Or => {
            let clear = operands.iter().position(|&it| is_clear(code, it, lane))?;
            byte_of(code, operands[1 - clear], lane, depth + 1)
        }
        Op::Shl => {
            let count = code.as_bits(operands[1]).filter(|it| it % 8 == 0)?;
            byte_of(code, operands[0], lane.checked_sub(u32::try_from(count / 8).ok()?)?, depth + 1)
        }
        Op::Pack => {
            let half = code.ty(operands[0]).bytes();
            byte_of(code, operands[(lane / half) as usize], lane % half, depth + 1)
        }
        Op::BytePermute => {
            let source = (code.as_bits(operands[2])? >> (4 * lane) & 7) as u32;
            byte_of(code, operands[source as usize / 4], source % 4, depth + 1)
        }
        _ => None,
    }
}

fn is_clear(code: &Code, word: Expr, lane: u32) -> bool {
    code.summary(word).possible_bits >> (8 * lane) & 0xff == 0
}
