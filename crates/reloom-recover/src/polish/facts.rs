//! Tells the printer where signed arithmetic is safe, and declares each integer variable with the sign that it is used at.

use std::collections::BTreeMap;

use reloom_ir::tree::{Expr, Facts, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::{Overflow, Range};
use crate::code::{Code, definitions, expressions_in};

pub fn establish(code: &mut Code, statements: &[Statement]) {
    code.find_counters(statements);
    let nodes = code.reachable(expressions_in(statements));
    let mut prover =
        Prover { definitions: definitions(statements), assumed: FxHashSet::default(), ranges: FxHashMap::default() };
    if !code.options.exact {
        prover.assume_indices(code, &nodes);
    }
    for &expr in nodes.iter().filter(|&&it| code.ty(it).is_integer()).collect::<Vec<_>>() {
        let ty = code.ty(expr);
        let unwrapped = code.unwrapped_range(expr, &mut |code, it| prover.range(code, it));
        let count =
            matches!(code.op_of(expr), Some(Op::Shl | Op::Shr(_))).then(|| prover.range(code, code[expr].operands[1]));
        code.tree.facts[expr] = Facts {
            non_negative: prover.range(code, expr).low >= 0,
            no_overflow: prover.assumed.contains(&expr) || unwrapped.is_some_and(|it| it.is_within(Range::of(ty))),
            count_in_range: count.is_some_and(|it| it.is_within(Range::below(ty.bits().into()))),
        };
    }
    choose_signs(code, statements, &nodes, &prover.definitions);
}

struct Prover {
    definitions: BTreeMap<Variable, Vec<Option<Expr>>>,
    /// The parts of indices and of signed comparisons.
    assumed: FxHashSet<Expr>,
    ranges: FxHashMap<Expr, Range>,
}

impl Prover {
    fn values_of(&self, variable: Variable) -> impl Iterator<Item = Expr> {
        self.definitions.get(&variable).into_iter().flatten().flatten().copied()
    }

    fn assume_indices(&mut self, code: &mut Code, nodes: &[Expr]) {
        let mut pending: Vec<Expr> = Vec::new();
        for &node in nodes {
            match code[node].kind {
                Kind::Element(_) => pending.push(code[node].operands[1]),
                Kind::Op(Op::Compare(relation, Sign::Signed)) if !matches!(relation, Relation::Eq | Relation::Ne) => {
                    pending.extend(&code[node].operands)
                }
                _ => {}
            }
        }
        while let Some(expr) = pending.pop() {
            if !code.ty(expr).is_integer()
                || code.ty(expr).bits() < 32
                || !code.is_index_like(expr)
                || is_wide_difference(code, expr)
                || !self.assumed.insert(expr)
            {
                continue;
            }
            match code[expr].kind {
                Kind::Variable(variable) => pending.extend(self.values_of(variable)),
                Kind::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Select) => pending.extend(&code[expr].operands),
                Kind::Op(Op::Extend(sign) | Op::Min(sign) | Op::Max(sign) | Op::Div(sign) | Op::Rem(sign)) => {
                    for operand in code[expr].operands.clone() {
                        let is_signed = sign == Sign::Signed
                            || code
                                .exact_sum(operand, Sign::Unsigned, code.index_overflow())
                                .is_some_and(|it| it.terms.iter().all(|it| code.as_variable(it.0).is_none()));
                        pending.extend(is_signed.then_some(operand));
                    }
                }
                _ => {}
            }
        }
    }

    fn range(&mut self, code: &mut Code, expr: Expr) -> Range {
        let whole = Range::of(code.ty(expr));
        if let Some(&known) = self.ranges.get(&expr) {
            return known;
        }
        // A variable may be defined in terms of itself.
        self.ranges.insert(expr, whole);
        let found = match code.as_variable(expr) {
            Some(variable) if !code.algebra.ranges.contains_key(&variable) => {
                let values = self.definitions.get(&variable).cloned().unwrap_or_default();
                values.into_iter().map(|it| it.map_or(whole, |it| self.range(code, it))).reduce(Range::union)
            }
            _ => code.unwrapped_range(expr, &mut |code, it| self.range(code, it)),
        };
        let range = match found {
            Some(range)
                if self.assumed.contains(&expr)
                    && !matches!(
                        code.op_of(expr),
                        Some(Op::Shl | Op::Truncate | Op::Shr(_) | Op::Min(Sign::Unsigned) | Op::Max(Sign::Unsigned))
                    ) =>
            {
                range.intersect(whole)
            }
            _ => found.filter(|it| it.is_within(whole)),
        };
        self.ranges.insert(expr, range.unwrap_or(whole));
        range.unwrap_or(whole)
    }
}

/// By now a part of the difference may have a name, which hides how large it is.
fn is_wide_difference(code: &mut Code, expr: Expr) -> bool {
    code.ty(expr) == Type::I32 && matches!(code.op_of(expr), Some(Op::Add | Op::Sub)) && {
        let sum = code.sum(expr, Overflow::Wraps);
        let is_cut = sum.terms.iter().any(|it| it.1 > 0 && code.op_of(it.0) == Some(Op::Truncate));
        is_cut && sum.terms.iter().any(|it| it.1 < 0 && code.as_variable(it.0).is_some())
            || code.is_wide_difference(&sum)
    }
}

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
        Kind::Op(Op::Shl | Op::Xor | Op::FunnelLeft) => Some(Sign::Unsigned),
        _ => None,
    }
}

fn choose_signs(
    code: &mut Code,
    statements: &[Statement],
    nodes: &[Expr],
    definitions: &BTreeMap<Variable, Vec<Option<Expr>>>,
) {
    let mut unsigned_lead: FxHashMap<Variable, i32> = FxHashMap::default();
    for &node in nodes {
        let Some(sign) = demanded_sign(code, node) else { continue };
        for &operand in &code[node].operands {
            let needs_cast = !code.tree.facts[operand].non_negative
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
    for &variable in definitions.keys() {
        let counts = code.algebra.ranges.contains_key(&variable)
            || matches!(definitions[&variable][..], [Some(id)] if matches!(code.op_of(id), Some(Op::Builtin(_))));
        unsigned_lead.extend(counts.then_some((variable, -1)));
        let (data, lead) = (&mut code.tree.variables[variable], unsigned_lead.get(&variable).copied().unwrap_or(0));
        data.sign = if data.ty.is_integer() && (lead > 0 || lead == 0 && data.ty == Type::I8) {
            Sign::Unsigned
        } else {
            Sign::Signed
        };
    }
}
