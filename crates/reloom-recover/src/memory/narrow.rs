//! Undoes the widening of indices, where the promise or the guards allow: `a[(long)i + 4]` becomes `a[i + 4]`.

use reloom_analysis::{Code, ExprSet, Known, Linear, Range, Substitution, expressions_in};
use reloom_ir::Type;
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};

pub fn narrow_indices(code: &mut Code, statements: &mut Vec<Statement>) {
    let is_wide = |code: &Code, address: Expr| {
        matches!(code[address].kind, Kind::Element(_)) && code.ty(code[address].operands[1]) == Type::I64
    };
    code.rewrite_all(statements, |code, expr| match code[expr].kind {
        Kind::Load(access) => {
            let address = with_word_index(code, code[expr].operands[0]);
            code.load(access, address)
        }
        _ => expr,
    });
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Effect { effect, operands, .. } = &mut statement.kind {
            for address in operands.iter_mut().take(effect.addresses().len()) {
                *address = with_word_index(code, *address);
            }
        }
    });

    let is_long = |code: &Code, it: Expr| is_wide(code, it) && code.as_wrapped(code[it].operands[1]).is_none();
    let holders: ExprSet = code.holders(expressions_in(statements), is_long);
    let is_wanted = |_: &Code, it: &Statement| {
        !matches!(it.kind, StatementKind::Loop(_)) && it.expressions().iter().any(|&it| holders.contains(it))
    };
    Known::default().walk(code, statements, &is_wanted, &mut |code, known, mut statement, list| {
        let mut done = Substitution::default();
        let mut narrow = |code: &mut Code, address: Expr| {
            if !is_long(code, address) {
                return address;
            }
            let (base, sum) = (code[address].operands[0], code.sum(code[address].operands[1]));
            let word = code.narrowed(&sum);
            let exact =
                sum.atoms().all(|atom| code.ty(code.as_wrapped(atom).map_or(atom, |(word, _)| word)) == Type::I32);
            let values = sum.terms().fold(sum.constant.into(), |all: Linear, (atom, factor)| {
                let reading = code.as_wrapped(atom).and_then(|(word, sign)| {
                    let inner = code.sum(word);
                    known.unwrapped(code, &inner, Type::I32, sign)
                });
                all.plus(&reading.filter(|_| exact).unwrap_or_else(|| Linear::atom(atom)), factor)
            });
            if !exact || !known.is_within(code, &values, Range::of(Type::I32)) {
                return address;
            }
            let index = code.spell(&word, Type::I32);
            code.intern(code[address].kind, code.ty(address), &[base, index])
        };
        statement.expressions_mut().into_iter().for_each(|it| *it = code.rewrite(*it, &mut done, &mut narrow));
        list.push(statement);
    });
}

fn with_word_index(code: &mut Code, element: Expr) -> Expr {
    let (base, sum) = match (code[element].kind, &code[element].operands[..]) {
        (Kind::Member(_), _) => return code.map_operands(element, with_word_index),
        (Kind::Element(_), &[base, index]) if code.ty(index) == Type::I64 => (base, code.sum(index)),
        _ => return element,
    };
    let index = code.spell_word_index(&sum);
    let narrowed = code.intern(code[element].kind, code.ty(element), &[base, index]);
    code.inherit(element, narrowed)
}
