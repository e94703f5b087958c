//! Undoes the widening of `bool`: an integer variable that only ever holds 0 or 1 becomes a condition.

use std::collections::BTreeSet;

use reloom_analysis::{Code, Substitution, definitions};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::FxHashMap;

/// Choices among flags are followed without a memo, so only so deep and so far.
const DEEPEST_FLAG: u32 = 64;
const LONGEST_FLAG: u32 = 1 << 16;

pub fn recover(code: &mut Code, statements: &mut [Statement]) {
    let definitions = definitions(statements);
    // A wider one is as likely to be a count or an index.
    let is_narrow = |it: &Variable| matches!(code.tree.variables[*it].ty, Type::I8 | Type::I16);
    let mut flags: BTreeSet<Variable> = definitions.keys().copied().filter(is_narrow).collect();
    loop {
        let holds_bits = |it: &Variable| definitions[it].iter().all(|it| it.is_some_and(|it| is_bit(code, it, &flags)));
        let remaining: BTreeSet<Variable> = flags.iter().copied().filter(holds_bits).collect();
        if remaining.len() == std::mem::replace(&mut flags, remaining.clone()).len() {
            break;
        }
    }
    let names: FxHashMap<Variable, Variable> = flags.iter().map(|&it| (it, code.variable(Type::Bool))).collect();
    let mut reads = Substitution::default();
    for flag in flags {
        let (old, new) = (code.read(flag), code.read(names[&flag]));
        reads.insert(old, code.resize(new, code.ty(old), Sign::Unsigned));
        code.count("bool");
    }
    code.substitute_all(statements, &mut reads);
    Statement::walk_mut(statements, &mut |statement| {
        let StatementKind::Assign(pairs) = &mut statement.kind else { return };
        for (variable, value) in pairs.iter_mut().filter(|(target, _)| names.contains_key(target)) {
            (*variable, *value) = (names[variable], as_condition(code, *value));
        }
    });
}

fn is_bit(code: &Code, value: Expr, flags: &BTreeSet<Variable>) -> bool {
    let operands = &code[value].operands;
    match code.op_of(value) {
        _ if code.summary(value).depth > DEEPEST_FLAG => false,
        Some(Op::Constant(bits)) => bits <= 1,
        Some(Op::Undefined) => true,
        Some(Op::Extend(Sign::Unsigned)) => code.ty(operands[0]) == Type::Bool,
        Some(Op::Select) => code.size(value) < LONGEST_FLAG && operands[1..].iter().all(|&it| is_bit(code, it, flags)),
        _ => code.as_variable(value).is_some_and(|it| flags.contains(&it)),
    }
}

fn as_condition(code: &mut Code, value: Expr) -> Expr {
    if let Some([condition, then, otherwise]) = code.operands_of(value, Op::Select) {
        let [then, otherwise] = [then, otherwise].map(|it| as_condition(code, it));
        return code.select(condition, then, otherwise);
    }
    let zero = code.constant(code.ty(value), 0);
    let value = if code.op_of(value) == Some(Op::Undefined) { zero } else { value };
    code.compare(Relation::Ne, Sign::Unsigned, value, zero)
}
