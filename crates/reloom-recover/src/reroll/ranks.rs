//! Undoes the unrolling of a loop that leaves at a run-time rank, which ends as a choice among its partial results.
//!
//! `x = n == 1 ? f(a) : n == 2 ? f(f(a)) : ...` becomes `x = f(a); if (n != 1) { x = f(x); if (n != 2) ... }`.

use reloom_analysis::{Code, Substitution, branch, count_statements};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Lines, Op, Relation, Sign, Space, Type};
use rustc_hash::FxHashMap;

use super::recurrences;
use super::values::Values;

/// Fewer steps than this make no loop, and tensors have no more dimensions than that.
const RANKS: std::ops::RangeInclusive<usize> = 3..=32;
/// A choice among so many partial results is at least this deep.
const SHALLOWEST: u32 = 7;

/// Gives the variables that now hold the state.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>) -> Vec<Variable> {
    let (readers, mut states) = (code.readers(statements), Vec::new());
    extract_list(code, statements, &readers, &mut states);
    states
}

type Readers = FxHashMap<Variable, usize>;

fn extract_list(code: &mut Code, statements: &mut Vec<Statement>, readers: &Readers, states: &mut Vec<Variable>) {
    for mut statement in std::mem::take(statements) {
        if let Some(ladder) = from_branches(code, &statement, readers, states) {
            statements.extend(ladder);
            continue;
        }
        statements.extend(from_choice(code, &mut statement, states).unwrap_or_default());
        statement.bodies_mut().into_iter().for_each(|body| extract_list(code, body, readers, states));
        statements.push(statement);
    }
}

/// The parameter that the condition compares with a small constant, and that constant.
fn as_test(code: &Code, condition: Expr) -> Option<(Expr, usize)> {
    let op @ Op::Compare(..) = code.op_of(condition)? else { return None };
    let (rank, constant) = code.with_constant(condition, op)?;
    let is_parameter = matches!(code[rank].kind, Kind::Op(Op::Parameter(_)))
        || matches!(code[rank].kind, Kind::Load(it) if it.space == Space::Parameter);
    let applies = code.ty(rank) == Type::I32 && constant <= *RANKS.end() as u64 && is_parameter;
    applies.then_some((rank, constant as usize))
}

fn from_branches(
    code: &mut Code,
    statement: &Statement,
    readers: &Readers,
    states: &mut Vec<Variable>,
) -> Option<Vec<Statement>> {
    let rank = match statement.kind {
        StatementKind::If { condition, .. } => as_test(code, condition)?.0,
        StatementKind::Switch { value, .. } => value,
        _ => return None,
    };
    let mut values = Values::default();
    if !RANKS.contains(&(count_statements(std::slice::from_ref(statement)) / 2))
        || values.run(code, statement).is_none()
    {
        return None;
    }
    // A variable that some paths leave as it was may go only if it serves this statement alone, and is set first there.
    let (inside, on_entry) =
        (code.readers(std::slice::from_ref(statement)), code.variables_in(values.pairs().iter().map(|&(_, it)| it)));
    if values.partial().iter().any(|it| inside.get(it) != readers.get(it) || on_entry.contains(it)) {
        return None;
    }
    let (targets, choices): (Vec<Variable>, Vec<Expr>) = values.pairs().iter().copied().unzip();
    let (mut ladder, results) = ladder(code, rank, &choices, states)?;
    ladder.push(StatementKind::Assign(targets.into_iter().zip(results).collect()).into());
    Some(ladder)
}

fn from_choice(code: &mut Code, statement: &mut Statement, states: &mut Vec<Variable>) -> Option<Vec<Statement>> {
    if matches!(statement.kind, StatementKind::Loop(_)) {
        return None;
    }
    if statement.expressions().iter().all(|&it| code.summary(it).depth < SHALLOWEST) {
        return None;
    }
    let certain = code.certain_nodes(statement.expressions());
    let mut choices: Vec<Expr> = certain.keys().filter(|&it| code.op_of(it) == Some(Op::Select)).collect();
    choices.sort_unstable();
    let rank_of = |choice: Expr| Some(as_test(code, code[choice].operands[0])?.0);
    let rank = choices.iter().find_map(|&it| rank_of(it))?;
    choices.retain(|&it| rank_of(it) == Some(rank));
    let (ladder, results) = ladder(code, rank, &choices, states)?;
    let mut results: Substitution = choices.into_iter().zip(results).collect();
    statement.expressions_mut().into_iter().for_each(|it| *it = code.substitute(*it, &mut results));
    Some(ladder)
}

/// The statements that compute the choices step by step, and what then stands for each.
fn ladder(
    code: &mut Code,
    rank: Expr,
    choices: &[Expr],
    states: &mut Vec<Variable>,
) -> Option<(Vec<Statement>, Vec<Expr>)> {
    let mut tests: Vec<(Expr, usize)> = Vec::new();
    for node in code.reachable(choices.iter().copied()) {
        tests.extend(as_test(code, node).filter(|&(own, _)| own == rank).map(|(_, constant)| (node, constant)));
    }
    // Every negative rank takes the way of -1, and every large one that of one past the largest constant.
    let largest = tests.iter().map(|&(_, constant)| constant).max()? + 1;
    let at_rank = |code: &mut Code, value: i128| -> Vec<Expr> {
        let value = code.int(value);
        let decide =
            |&(test, _): &(Expr, usize)| (test, code.map_operands(test, |_, it| if it == rank { value } else { it }));
        let mut decided: Substitution = tests.iter().map(decide).collect();
        choices.iter().map(|&it| code.substitute(it, &mut decided)).collect()
    };
    let mut partial: Vec<Vec<Expr>> = (0..=largest).map(|it| at_rank(code, it as i128)).collect();
    while partial.len() > 1 && partial[partial.len() - 1] == partial[partial.len() - 2] {
        partial.pop();
    }
    let relation = match at_rank(code, -1) {
        negative if negative == partial[0] => Relation::Gt,
        negative if Some(&negative) == partial.last() => Relation::Ne,
        _ => return None,
    };
    let extensions = without_extensions(code, &mut partial);
    let builds_on = |code: &Code, pair: &[Vec<Expr>]| {
        let certain = code.certain_nodes(pair[1].iter().copied());
        pair[0] != pair[1] && pair[0].iter().all(|&it| certain.contains(it) || code.as_bits(it).is_some())
    };
    let is_scalar = |&it: &Expr| code.lanes(it) == 1 && code.pointer_under(it).is_none();
    if !RANKS.contains(&(partial.len() - 1))
        || !partial.windows(2).all(|it| builds_on(code, it))
        || !partial[0].iter().all(is_scalar)
    {
        return None;
    }

    let results: Vec<Variable> = partial[0].iter().map(|&it| code.variable_for(it)).collect();
    let set = |values: &Vec<Expr>| {
        StatementKind::Assign(results.iter().copied().zip(values.iter().copied()).collect()).into()
    };
    let mut flat: Vec<Statement> = partial.iter().flat_map(|it| [set(it), StatementKind::Break.into()]).collect();
    states.extend(Some(recurrences::extract(code, &mut flat)).filter(|it| !it.is_empty())?);
    let mut nest = Vec::new();
    let rungs: Vec<&[Statement]> = flat.split(|it| it.kind == StatementKind::Break).take(partial.len()).collect();
    for (number, rung) in rungs.into_iter().enumerate().rev() {
        let (inner, bound) = (std::mem::replace(&mut nest, rung.to_vec()), code.int(number as i128));
        let goes_on = code.compare(relation, Sign::Signed, rank, bound);
        nest.extend((!inner.is_empty()).then(|| branch(goes_on, inner, Vec::new(), Lines::default())));
    }
    code.count("run-time rank");
    let read = |(&result, extension): (&Variable, Option<Sign>)| {
        let read = code.read(result);
        extension.map_or(read, |sign| code.resize(read, Type::I64, sign))
    };
    Some((nest, results.iter().zip(extensions).map(read).collect()))
}

/// Takes off the extension that every partial result of a choice has. Gives its sign, for each choice.
fn without_extensions(code: &mut Code, partial: &mut [Vec<Expr>]) -> Vec<Option<Sign>> {
    let count = partial[0].len();
    let strip = |at: usize| {
        let (_, sign) = code.as_wrapped(partial.last()?[at])?;
        let word = |values: &Vec<Expr>| match code.as_bits(values[at]) {
            Some(0) => Some(code.int(0)),
            _ => code.operands_of(values[at], Op::Extend(sign)).map(|[it]| it).filter(|&it| code.ty(it) == Type::I32),
        };
        let words: Vec<Expr> = partial.iter().map(word).collect::<Option<_>>()?;
        partial.iter_mut().zip(words).for_each(|(values, word)| values[at] = word);
        Some(sign)
    };
    (0..count).map(strip).collect()
}
