//! Lets a long condition and its opposite share a name. De Morgan's laws have made them two expressions.

use reloom_analysis::{Code, ExprSet, Substitution, expressions_in};
use reloom_ir::tree::{Kind, Statement};
use reloom_ir::{Op, Type};

/// In names, numbers and operators. A shorter condition reads better spelt out.
const SHORTEST: u32 = 8;
/// To negate a longer one is too much work.
const LONGEST: u32 = 400;

pub fn share(code: &mut Code, statements: &mut [Statement]) {
    let (mut earlier, mut opposites) = (ExprSet::default(), Substitution::default());
    for node in code.reachable(expressions_in(statements)) {
        if code.ty(node) != Type::Bool || !code.is_lazy(node) || !(SHORTEST..=LONGEST).contains(&code.size(node)) {
            continue;
        }
        let opposite = code.not(node);
        if earlier.contains(opposite) {
            let shared = code.map_operands(opposite, |code, it| code.substitute(it, &mut opposites));
            opposites.insert(node, code.intern(Kind::Op(Op::Not), Type::Bool, &[shared]));
        } else {
            earlier.add(node);
        }
    }
    code.substitute_all(statements, &mut opposites);
}
