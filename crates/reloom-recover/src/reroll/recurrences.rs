//! Undoes the nesting of steps that each take what the one before gave, such as the rounds of a CRC or of an arg-max.
//!
//! `f(f(f(x)))` becomes `v = x; v = f(v); v = f(v); v = f(v);`, which can then be rolled up.

use reloom_analysis::{
    Code, ExprMap, ExprSet, Substitution, assign, assigned_in, expressions_in, for_each_list, total_operand,
};
use reloom_ir::Effect;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashMap;

/// A step of this size, such as `sum + x`, is a link of a chain, which `chains.rs` takes.
const LONGEST_LINK: u32 = 3;

/// Two like steps are as often chance.
const FEWEST_STEPS: usize = 3;
/// In nodes. The rounds of a CRC or of an arg-max have a dozen.
const LARGEST_STEP: usize = 48;

/// Gives the variables that now hold the state.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>) -> Vec<Variable> {
    let (readers, roots, mut states) = (code.readers(statements), expressions_in(statements), Vec::new());
    let users = code.users(&code.reachable(roots.iter().copied()), &roots);
    let mut rejected = ExprSet::default();
    for_each_list(statements, &mut |list| {
        let mut at = 0;
        while at < list.len() {
            let found =
                exchanges(code, &list[at..], &readers).or_else(|| nested(code, &list[at..], &users, &mut rejected));
            at += 1;
            if let Some(Rewritten { state, steps, rest }) = found {
                code.count("recurrence");
                states.extend(state);
                list.truncate(at - 1);
                list.extend(steps);
                at = list.len();
                list.extend(rest);
            }
        }
    });
    states
}

struct Rewritten {
    state: Vec<Variable>,
    steps: Vec<Statement>,
    rest: Vec<Statement>,
}

/// Whether the expression has one value throughout the statements.
fn is_stable(code: &mut Code, expr: Expr, statements: &[Statement]) -> bool {
    !code.mentions(expr, &assigned_in(statements)) && code.survives(expr, statements)
}

#[derive(Clone, Copy)]
struct Shuffle {
    value: Expr,
    lane: Expr,
    result: Variable,
}

fn as_shuffle(statement: &Statement) -> Option<Shuffle> {
    match &statement.kind {
        StatementKind::Effect { effect: Effect::Shuffle(_), operands, results } => {
            Some(Shuffle { value: operands[1], lane: operands[2], result: *results.first()? })
        }
        _ => None,
    }
}

/// Rounds of shuffles, each of which passes on the values that the last round led to.
fn exchanges(code: &mut Code, statements: &[Statement], readers: &FxHashMap<Variable, usize>) -> Option<Rewritten> {
    let shuffles: Vec<_> = statements.iter().map_while(as_shuffle).collect();
    let width = shuffles.iter().take_while(|it| it.lane == shuffles[0].lane).count().max(1);
    let rounds: Vec<_> = shuffles.chunks_exact(width).collect();
    if rounds.len() < FEWEST_STEPS {
        return None;
    }
    let state: Vec<Variable> = rounds[0].iter().map(|it| code.variable_for(it.value)).collect();
    let others: Vec<Variable> = rounds[0].iter().map(|it| code.variable_for(it.value)).collect();
    let named = |code: &mut Code, round: &[Shuffle]| -> Vec<(Expr, Expr)> {
        let pairs = round.iter().zip(state.iter().zip(&others));
        pairs
            .flat_map(|(it, (&own, &other))| [(it.value, code.read(own)), (code.read(it.result), code.read(other))])
            .collect()
    };
    let step_after = |code: &mut Code, at: usize| -> Vec<Expr> {
        let mut names: Substitution = named(code, rounds[at]).into_iter().collect();
        rounds[at + 1].iter().map(|it| code.substitute(it.value, &mut names)).collect()
    };
    let step = step_after(code, 0);
    let count = 1 + (0..rounds.len() - 1).take_while(|&at| step_after(code, at) == step).count();
    let is_link = |code: &mut Code, it: Expr| code.size(it) <= LONGEST_LINK && total_operand(code, it).is_some();
    let is_chain = step.iter().all(|&it| is_link(code, it));
    let (run, after) = statements.split_at(count * width);
    let inputs_last =
        rounds[0].iter().map(|it| it.value).chain(step.iter().copied()).all(|it| is_stable(code, it, statements));
    if count < FEWEST_STEPS || is_chain || !inputs_last || !step.iter().all(|&it| !code.summary(it).has_load) {
        return None;
    }

    let mut last: Substitution = named(code, rounds[count - 1]).into_iter().map(|(old, new)| (new, old)).collect();
    let mut ends: Substitution =
        step.iter().zip(&state).map(|(&it, &own)| (code.substitute(it, &mut last), code.read(own))).collect();
    let (mut rest, inside) = (after.to_vec(), code.readers(statements));
    code.substitute_all(&mut rest, &mut ends);
    let (results, remaining) = (assigned_in(run), code.readers(&rest));
    if !results.iter().all(|it| !remaining.contains_key(it) && inside.get(it) == readers.get(it)) {
        return None;
    }

    let mut steps: Vec<Statement> = state.iter().zip(rounds[0]).map(|(&own, it)| assign(own, it.value)).collect();
    for round in run.chunks(width) {
        for ((mut shuffle, &own), &other) in round.iter().cloned().zip(&state).zip(&others) {
            (*shuffle.expressions_mut()[1], *shuffle.targets_mut()[0]) = (code.read(own), other);
            steps.push(shuffle);
        }
        steps.push(StatementKind::Assign(state.iter().copied().zip(step.iter().copied()).collect()).into());
    }
    let reads_old_result = code.readers(&steps).keys().any(|it| results.contains(it));
    (!reads_old_result).then_some(Rewritten { state: [state, others].concat(), steps, rest })
}

/// One value that the first statement puts through the same computation again and again.
///
/// `rejected` holds the values that are known to be no such thing.
fn nested(
    code: &mut Code,
    statements: &[Statement],
    users: &ExprMap<u32>,
    rejected: &mut ExprSet,
) -> Option<Rewritten> {
    let first = statements.first().filter(|it| !matches!(it.kind, StatementKind::Loop(_)))?;
    let mut certain: Vec<Expr> =
        code.certain_nodes(first.expressions()).keys().filter(|&it| !rejected.contains(it)).collect();
    certain.sort_unstable();
    let (end, previous, start, count) = certain.into_iter().rev().find_map(|end| {
        let is_candidate =
            code.summary(end).depth > 2 * FEWEST_STEPS as u32 && code.lanes(end) == 1 && !code.is_index_like(end);
        let mut nearby = if is_candidate { nearest_below(code, end) } else { Vec::new() };
        nearby.retain(|&it| code[it].kind == code[end].kind && code.ty(it) == code.ty(end));
        let found = nearby.into_iter().find_map(|previous| {
            let (mut start, mut count) = (previous, 1);
            while let Some(earlier) =
                input_of(code, end, previous, start).filter(|_| users.get(start) == users.get(previous))
            {
                (start, count) = (earlier, count + 1);
            }
            (count > FEWEST_STEPS).then_some((end, previous, start, count))
        });
        rejected.extend(found.is_none().then_some((end, ())));
        found
    })?;
    let state = code.variable_for(end);
    let read = code.read(state);
    let step = code.substitute(end, &mut Substitution::from_iter([(previous, read)]));
    let is_read_always = code.certain_nodes([step]).contains(read);
    if !is_read_always || code.size(step) <= LONGEST_LINK {
        return None;
    }
    let (mut rest, mut ends) = (statements.to_vec(), Substitution::from_iter([(end, read)]));
    rest[0].expressions_mut().into_iter().for_each(|it| *it = code.substitute(*it, &mut ends));
    if is_stable(code, end, statements) {
        code.substitute_all(&mut rest, &mut ends);
    }
    let values = [start].into_iter().chain(std::iter::repeat_n(step, count));
    let steps = values.map(|it| Statement { lines: first.lines.clone(), ..assign(state, it) }).collect();
    Some(Rewritten { state: vec![state], steps, rest })
}

fn nearest_below(code: &Code, root: Expr) -> Vec<Expr> {
    let (mut found, mut at) = (code[root].operands.to_vec(), 0);
    let mut seen: ExprSet = found.iter().map(|&it| (it, ())).collect();
    while let Some(&node) = found.get(at).filter(|_| found.len() < LARGEST_STEP) {
        found.extend(code[node].operands.iter().filter(|&&it| seen.add(it)));
        at += 1;
    }
    found
}

/// What `copy` is computed from in the way that `model` is from `input`.
fn input_of(code: &Code, model: Expr, input: Expr, copy: Expr) -> Option<Expr> {
    let (mut pending, mut seen, mut found) = (vec![(model, copy)], Vec::new(), None);
    while let Some(pair @ (a, b)) = pending.pop() {
        if a == input {
            if *found.get_or_insert(b) != b {
                return None;
            }
        } else if a != b && !seen.contains(&pair) {
            let is_alike = (code[a].kind, code.ty(a)) == (code[b].kind, code.ty(b))
                && code[a].operands.len() == code[b].operands.len();
            if !is_alike || seen.len() >= LARGEST_STEP {
                return None;
            }
            seen.push(pair);
            pending.extend(code[a].operands.iter().copied().zip(code[b].operands.iter().copied()));
        }
    }
    found
}
