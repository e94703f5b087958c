//! Undoes the holding of `half2` and `__nv_bfloat162` in 32-bit integers.
//!
//! A word that is loaded and cut into two halves becomes a load of a pair, and likewise for a store.

use reloom_analysis::Code;
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Access, Effect, Op, Sign, Type};

pub fn recover(code: &mut Code, statements: &mut [Statement]) {
    code.rewrite_all(statements, |code, expr| loaded_half(code, expr).unwrap_or(expr));
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &mut statement.kind
            && access.is_plain()
            && let Some(halves) = code.operands_of::<2>(operands[1], Op::Pack)
            && let [Some([low]), Some([high])] = halves.map(|it| code.operands_of(it, Op::Bitcast))
            && let ty @ (Type::F16 | Type::BF16) = code.ty(low)
            && code.ty(high) == ty
        {
            (*access, operands[1]) = (Access { ty, lanes: 2, ..*access }, code.make(Kind::Vector, ty, &[low, high]));
            code.count("pair of halves");
        }
    });
}

fn loaded_half(code: &mut Code, expr: Expr) -> Option<Expr> {
    let ty = Some(code.ty(expr)).filter(|it| matches!(it, Type::F16 | Type::BF16))?;
    let [bits] = code.operands_of(expr, Op::Bitcast)?;
    let [part] = code.operands_of(bits, Op::Truncate)?;
    let (word, lane) = code
        .with_constant(part, Op::Shr(Sign::Unsigned))
        .filter(|&(_, count)| count == 16)
        .map_or((part, 0), |(word, _)| (word, 1));
    let Kind::Load(access @ Access { ty: Type::I32, lanes: 1, .. }) = code[word].kind else { return None };
    let pair = code.load(Access { ty, lanes: 2, ..access }, code[word].operands[0]);
    code.inherit(word, pair);
    Some(code.make(Kind::Lane(lane), ty, &[pair]))
}
