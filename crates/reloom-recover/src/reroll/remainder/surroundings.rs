//! Guesses what a loop's variables start from and where they end up, from a path that meets no work but the main loop.

use reloom_analysis::{Code, Substitution, assigned_in, contains};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use rustc_hash::FxHashMap;

use super::FACTORS;

pub(super) type Values = FxHashMap<Variable, Expr>;

pub(super) struct Surroundings {
    /// What the variables hold on entering the main loop.
    pub entry: Values,
    /// What they hold at the end, in terms of what that loop leaves.
    pub exits: Values,
}

fn holds_loop(statements: &[Statement], main: &Loop) -> bool {
    contains(statements, &|kind| matches!(kind, StatementKind::Loop(it) if std::ptr::eq(&**it, main)))
}

/// The conditions that decide how often the body runs: first those on the way to the main loop.
pub(super) fn skeleton(code: &Code, region: &[Statement], main: &Loop) -> Vec<Expr> {
    let (mut pending, mut leading, mut others) = (vec![region], Vec::new(), Vec::new());
    let assigned = assigned_in(region);
    while let Some(statements) = pending.pop() {
        for statement in statements {
            match &statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    let leads_to_main = holds_loop(std::slice::from_ref(statement), main);
                    if leads_to_main { &mut leading } else { &mut others }.push(*condition);
                    pending.extend([&then[..], otherwise]);
                }
                StatementKind::Loop(it) => others.extend(it.condition),
                _ => {
                    let choices = code.reachable(statement.expressions()).into_iter();
                    others.extend(choices.filter_map(|it| code.operands_of(it, Op::Select)).map(|[test, _, _]| test));
                }
            }
        }
    }
    let is_data = |it: Expr| code.summary(it).has_load && code.summary(it).has_variable;
    others.retain(|&it| !is_data(it) || remainders(code, &[it]).iter().any(|it| !code.mentions(*it, &assigned)));
    [leading, others].concat()
}

/// Takes the branches towards the main loop, and past all other work as if no iterations were left over.
pub(super) fn guess(code: &mut Code, region: &[Statement], main: &Loop, conditions: &[Expr]) -> Option<Surroundings> {
    let mut current: Substitution =
        remainders(code, conditions).into_iter().map(|it| (it, code.constant(code.ty(it), 0))).collect();
    let (mut pending, mut values, mut entry): (Vec<&Statement>, Values, _) =
        (region.iter().rev().collect(), Values::default(), None);
    while let Some(statement) = pending.pop() {
        match &statement.kind {
            StatementKind::Assign(pairs) => {
                let mut before = current.clone();
                for &(variable, value) in pairs {
                    let value = code.substitute(value, &mut before);
                    values.insert(variable, value);
                    current.insert(code.read(variable), value);
                }
            }
            StatementKind::If { condition, then, otherwise } => {
                let decided = code.substitute(*condition, &mut current.clone());
                let holds = match (holds_loop(then, main), holds_loop(otherwise, main), code.as_bits(decided)) {
                    (false, false, Some(holds)) => holds == 1,
                    (false, false, None) => code.cost(then) < code.cost(otherwise),
                    (is_in_then, ..) => is_in_then,
                };
                pending.extend(if holds { then } else { otherwise }.iter().rev());
            }
            StatementKind::Loop(it) if std::ptr::eq(&**it, main) => {
                entry = Some(values.clone());
                let assigned = assigned_in(std::slice::from_ref(statement));
                values.retain(|it, _| !assigned.contains(it));
                current.retain(|it| code.as_variable(it).is_none_or(|it| !assigned.contains(&it)));
            }
            StatementKind::Loop(it) if !it.tests_last => {
                for &(counter, start) in it.start.as_slice() {
                    let start = code.substitute(start, &mut current.clone());
                    values.insert(counter, start);
                    current.insert(code.read(counter), start);
                }
            }
            StatementKind::Return(_) | StatementKind::Continue if entry.is_some() => break,
            _ => return None,
        }
    }
    Some(Surroundings { entry: entry?, exits: values })
}

/// The counts of iterations left over that the conditions test.
pub(super) fn remainders(code: &Code, conditions: &[Expr]) -> Vec<Expr> {
    let mut comparisons = code.reachable(conditions.iter().copied());
    comparisons.retain(|&it| matches!(code.op_of(it), Some(Op::Compare(..))));
    let sides = comparisons.iter().flat_map(|&it| code[it].operands.clone());
    sides.filter(|&it| is_remainder(code, it)).collect()
}

fn is_remainder(code: &Code, it: Expr) -> bool {
    let modulus = match code.op_of(it) {
        Some(Op::And) => code.as_bits(code[it].operands[1]).map(|mask| mask.wrapping_add(1)),
        Some(Op::Rem(_)) => code.as_bits(code[it].operands[1]),
        _ => None,
    };
    modulus.is_some_and(|it| FACTORS.iter().any(|&factor| factor as u64 == it))
}
