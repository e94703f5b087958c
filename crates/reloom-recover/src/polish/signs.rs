//! Declares each integer variable with the sign that needs the fewest casts.

use reloom_analysis::{Code, Definitions, expressions_in};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// The sign that an operation needs of its operands, if it needs one.
fn demanded_sign(code: &Code, expr: Expr) -> Option<Sign> {
    match code[expr].kind {
        Kind::Element(_) => Some(Sign::Signed),
        Kind::Op(Op::Compare(Relation::Eq | Relation::Ne, _)) => None,
        Kind::Op(
            Op::Compare(_, sign) | Op::Div(sign) | Op::Rem(sign) | Op::Shr(sign) | Op::Min(sign) | Op::Max(sign),
        ) => Some(sign),
        Kind::Op(Op::Extend(sign) | Op::IntToFloat(sign, _) | Op::MulHigh(sign)) => Some(sign),
        Kind::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg) if !code.tree.facts[expr].no_overflow => Some(Sign::Unsigned),
        Kind::Op(Op::Add | Op::Sub | Op::Mul) if !code.tree.facts[expr].non_negative => Some(Sign::Signed),
        Kind::Op(Op::Shl | Op::Xor | Op::FunnelLeft) => Some(Sign::Unsigned),
        _ => None,
    }
}

pub(super) fn choose(
    code: &mut Code,
    statements: &[Statement],
    definitions: &Definitions,
    counters: &FxHashSet<Variable>,
) {
    let mut unsigned_lead: FxHashMap<Variable, i32> = FxHashMap::default();
    let nodes = code.reachable(expressions_in(statements));
    let extended = nodes.iter().filter_map(|&it| code.operands_of(it, Op::Extend(Sign::Unsigned)));
    let extended: FxHashSet<Expr> = extended.map(|[word]| word).collect();
    for &node in &nodes {
        let Some(sign) = demanded_sign(code, node) else { continue };
        // A sum that is zero-extended is best computed without a sign, though it cannot overflow.
        let sign = if code.op_of(node) == Some(Op::Add) && extended.contains(&node) { Sign::Unsigned } else { sign };
        // C converts a signed operand to suit an unsigned one, which is wrong where the first may be negative.
        let is_mixed = sign == Sign::Signed
            && code.op_of(node).is_some()
            && code[node].operands.iter().any(|&it| !code.tree.facts[it].non_negative);
        for &operand in &code[node].operands {
            let needs_cast = is_mixed
                || !code.tree.facts[operand].non_negative
                || !code.tree.facts[node].no_overflow && matches!(code.op_of(node), Some(Op::Add | Op::Sub | Op::Mul));
            if let Some(variable) = code.as_variable(operand).filter(|_| needs_cast) {
                *unsigned_lead.entry(variable).or_default() += if sign == Sign::Unsigned { 1 } else { -1 };
            }
        }
    }
    Statement::walk(statements, &mut |statement| {
        if let StatementKind::Effect {
            effect: reloom_ir::Effect::ActiveMask | reloom_ir::Effect::Vote(_),
            results,
            ..
        } = &statement.kind
        {
            results.iter().for_each(|&it| *unsigned_lead.entry(it).or_default() += 1);
        }
    });
    // A counter is declared as its loop compares it.
    let mut tested: FxHashMap<Variable, Sign> = FxHashMap::default();
    Statement::walk(statements, &mut |statement| {
        if let StatementKind::Loop(it) = &statement.kind
            && let (Some((counter, _)), Some(test)) = (it.step, it.condition)
            && code[test].operands.iter().any(|&side| code.as_variable(side) == Some(counter))
        {
            tested.extend(demanded_sign(code, test).map(|sign| (counter, sign)));
        }
    });
    for &variable in definitions.keys() {
        let counts = counters.contains(&variable)
            || matches!(definitions[&variable][..], [Some(id)] if matches!(code.op_of(id), Some(Op::Builtin(_))));
        unsigned_lead.extend(counts.then_some((variable, -1)));
        unsigned_lead.extend(
            tested.get(&variable).filter(|_| !counts).map(|&it| (variable, if it == Sign::Signed { -1 } else { 1 })),
        );
        let (data, lead) = (&mut code.tree.variables[variable], unsigned_lead.get(&variable).copied().unwrap_or(0));
        data.sign = if data.ty.is_integer() && (lead > 0 || lead == 0 && data.ty == Type::I8) {
            Sign::Unsigned
        } else {
            Sign::Signed
        };
    }
}
