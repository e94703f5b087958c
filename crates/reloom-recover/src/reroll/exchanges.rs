//! Undoes the renaming between rounds of shuffles, each of which passes on what the round before led to.
//!
//! `a = shuffle(x); b = shuffle(f(x, a)); use(f(f(x, a), b));` becomes `s = x;`, twice `o = shuffle(s); s = f(s, o);`, and
//! `use(s);`. A round may pass on several values, and its step may be an `if`.

use reloom_analysis::{Code, Substitution, assign, assigned_in, commutes, contains, expressions_in, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op, ShuffleKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::values::Values;

/// Two like steps are as often chance.
const FEWEST_ROUNDS: usize = 3;
/// A warp's reduction has five rounds, of a few values each.
const MOST_SHUFFLES: usize = 64;
/// In nodes.
const LARGEST_STEP: usize = 96;

/// Gives the variables that now hold the state.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>) -> Vec<Variable> {
    if !contains(statements, &|kind| matches!(kind, StatementKind::Effect { effect: Effect::Shuffle(_), .. })) {
        return Vec::new();
    }
    let (mut readers, mut states) = (code.readers(statements), Vec::new());
    for_each_list(statements, &mut |list| {
        let mut at = 0;
        while at < list.len() {
            let Some(Rewritten { state, rounds, rest }) = rewrite(code, &list[at..], &mut readers) else {
                at += 1;
                continue;
            };
            code.count("exchange");
            states.extend(state);
            list.truncate(at);
            list.extend(rounds);
            at = list.len();
            list.extend(rest);
        }
    });
    states
}

struct Rewritten {
    state: Vec<Variable>,
    rounds: Vec<Statement>,
    rest: Vec<Statement>,
}

struct Shuffle {
    position: usize,
    kind: ShuffleKind,
    /// With what the assignments since the first shuffle stand for.
    statement: Statement,
    value: Expr,
    lane: Expr,
    result: Variable,
}

/// The shuffles at the start of the statements, as far as only assignments lie between them.
fn shuffles(code: &mut Code, statements: &[Statement]) -> Vec<Shuffle> {
    let (mut found, mut values): (Vec<Shuffle>, _) = (Vec::new(), Values::default());
    for (position, statement) in statements.iter().enumerate().take(4 * MOST_SHUFFLES) {
        if let StatementKind::Effect { effect: Effect::Shuffle(kind), ref results, .. } = statement.kind
            && let [result] = results[..]
            && found.len() < MOST_SHUFFLES
        {
            let mut statement = statement.clone();
            statement.expressions_mut().into_iter().for_each(|it| *it = values.apply(code, *it));
            let operands = statement.expressions();
            found.push(Shuffle { position, kind, statement, value: operands[1], lane: operands[2], result });
        } else if found.is_empty() || values.run(code, statement).is_none() || !values.partial().is_empty() {
            break;
        }
    }
    found
}

fn rewrite(code: &mut Code, statements: &[Statement], readers: &mut FxHashMap<Variable, usize>) -> Option<Rewritten> {
    let shuffles = shuffles(code, statements);
    let width = shuffles.iter().take_while(|it| it.lane == shuffles[0].lane).count().max(1);
    let kind = |it: &Shuffle| (it.kind, code.ty(it.value));
    let is_like_first = |round: &&[Shuffle]| round.iter().map(kind).eq(shuffles[..width].iter().map(kind));
    let mut rounds: Vec<&[Shuffle]> = shuffles.chunks_exact(width).take_while(is_like_first).collect();
    if rounds.len() < FEWEST_ROUNDS {
        return None;
    }
    let [state, others] = [(); 2].map(|()| rounds[0].iter().map(|it| code.variable_for(it.value)).collect::<Vec<_>>());
    let names = |code: &mut Code, round: &[Shuffle]| -> Substitution {
        let pairs = round.iter().zip(state.iter().zip(&others));
        pairs
            .flat_map(|(it, (&own, &other))| [(it.value, code.read(own)), (code.read(it.result), code.read(other))])
            .collect()
    };
    let results: FxHashSet<Variable> = shuffles.iter().map(|it| it.result).collect();
    let mut steps: Vec<Vec<Expr>> = Vec::new();
    for pair in rounds.windows(2) {
        let mut names = names(code, pair[0]);
        let step: Vec<Expr> = pair[1].iter().map(|it| code.substitute(it.value, &mut names)).collect();
        let is_closed = step.iter().all(|&it| !code.mentions(it, &results) && !code.summary(it).may_fault);
        let is_like = steps
            .last()
            .is_none_or(|last| last.iter().zip(&step).all(|(&a, &b)| is_like(code, a, b, &mut LARGEST_STEP.clone())));
        if !is_closed || !is_like || !code.variables_in(step.iter().copied()).iter().any(|it| others.contains(it)) {
            break;
        }
        steps.push(step);
    }
    rounds.truncate(steps.len() + 1);
    if rounds.len() < FEWEST_ROUNDS {
        return None;
    }

    let (last, count) = (rounds[rounds.len() - 1], rounds.len() * width);
    let results: FxHashSet<Variable> = shuffles[..count].iter().map(|it| it.result).collect();
    let mut rest = remainder(code, statements, &shuffles[..count], readers);
    let mut last_names = names(code, last);
    let reach = lasting(code, &last.iter().map(|it| it.value).collect::<Vec<_>>(), &rest);
    code.substitute_all(&mut rest[..reach], &mut last_names);
    // The rounds' own results must be needed nowhere else, since they go.
    let (inside, left) = (code.readers(statements), code.readers(&rest));
    let is_needed = |it: &Variable| left.contains_key(it) || inside.get(it) != readers.get(it);
    let reads_result = |it: &Shuffle| {
        let others = it.statement.expressions().into_iter().enumerate().filter(|&(at, _)| at != 1);
        others.into_iter().any(|(_, it)| code.mentions(it, &results) || code.summary(it).has_unsteady_load)
    };
    if results.iter().any(is_needed)
        || shuffles[..count].iter().any(reads_result)
        || rounds[0].iter().any(|it| code.mentions(it.value, &results))
        || rounds[0][1..].iter().any(|it| code.summary(it.value).has_unsteady_load)
    {
        return None;
    }
    let final_step = take_last_step(code, &steps, &state, &others, &mut rest[..reach]);
    steps.extend(final_step);

    let mut written: Vec<Statement> = state.iter().zip(rounds[0]).map(|(&own, it)| assign(own, it.value)).collect();
    for (at, round) in rounds.iter().enumerate() {
        for (shuffle, (&own, &other)) in round.iter().zip(state.iter().zip(&others)) {
            let shuffle = written.push_mut(shuffle.statement.clone());
            (*shuffle.expressions_mut()[1], *shuffle.targets_mut()[0]) = (code.read(own), other);
        }
        let update =
            |step: &Vec<Expr>| StatementKind::Assign(state.iter().copied().zip(step.iter().copied()).collect()).into();
        written.extend(steps.get(at).map(update));
    }
    for (variable, count) in inside {
        readers.entry(variable).and_modify(|it| *it = it.saturating_sub(count));
    }
    for (variable, count) in code.readers(&written).into_iter().chain(code.readers(&rest)) {
        *readers.entry(variable).or_default() += count;
    }
    Some(Rewritten { state: [state, others].concat(), rounds: written, rest })
}

/// What is left without the shuffles. The assignments among them, and those that take the last results, become one.
fn remainder(
    code: &mut Code,
    statements: &[Statement],
    shuffles: &[Shuffle],
    readers: &FxHashMap<Variable, usize>,
) -> Vec<Statement> {
    let (mut values, mut end) = (Values::default(), shuffles[shuffles.len() - 1].position + 1);
    // Only the shuffles fail.
    statements[..end].iter().for_each(|it| _ = values.run(code, it));
    let defaults = statements[end..].iter().take_while(|it| matches!(it.kind, StatementKind::Assign(_))).count();
    if let Some(step) = statements.get(end..=end + defaults) {
        let (mut longer, read) = (values.clone(), code.readers(&step[defaults..]));
        if shuffles.iter().any(|it| read.contains_key(&it.result))
            && step.iter().all(|it| longer.run(code, it).is_some())
            && longer.partial().is_empty()
        {
            (values, end) = (longer, end + step.len());
        }
    }
    let operands = shuffles.iter().flat_map(|it| it.statement.expressions());
    let on_entry = code.variables_in(operands.chain(values.pairs().iter().map(|&(_, value)| value)));
    let among = code.readers(&statements[..end]);
    let mut pairs = values.pairs().to_vec();
    pairs.retain(|(target, _)| among.get(target) != readers.get(target) || on_entry.contains(target));
    let assignment = (!pairs.is_empty()).then(|| StatementKind::Assign(pairs).into());
    assignment.into_iter().chain(statements[end..].iter().cloned()).collect()
}

/// In how many of the statements the expressions still have the values that they start with.
fn lasting(code: &mut Code, values: &[Expr], statements: &[Statement]) -> usize {
    let read: FxHashSet<Variable> = code.variables_in(values.iter().copied()).into_iter().collect();
    let changes = |it: &Statement| assigned_in(std::slice::from_ref(it)).iter().any(|it| read.contains(it));
    if values.iter().any(|&it| code.summary(it).has_unsteady_load) {
        return 0;
    }
    statements.iter().position(changes).map_or(statements.len(), |at| at + usize::from(!statements[at].is_compound()))
}

/// The step after the last round, if what follows uses that round through it alone. What follows then reads the state.
fn take_last_step(
    code: &mut Code,
    steps: &[Vec<Expr>],
    state: &[Variable],
    others: &[Variable],
    rest: &mut [Statement],
) -> Option<Vec<Expr>> {
    let [.., earlier, model] = steps else { return None };
    let own: FxHashSet<Variable> = state.iter().chain(others).copied().collect();
    let mut users = code
        .holders(expressions_in(rest), |code, it| code.as_variable(it).is_some_and(|it| own.contains(&it)))
        .keys()
        .collect::<Vec<_>>();
    users.sort_unstable();
    let mut step = Vec::new();
    for (&model, &earlier) in model.iter().zip(earlier) {
        let found = users.iter().copied().find(|&it| model == earlier && it == model);
        let found =
            found.or_else(|| users.iter().copied().find(|&it| is_like(code, model, it, &mut LARGEST_STEP.clone())));
        step.push(found.or((model == earlier).then_some(model))?);
    }
    // It runs right after the round, so what else it reads must not have changed by the time that it is used.
    if lasting(code, &step, rest) < rest.len() || step.iter().any(|&it| code.summary(it).may_fault) {
        return None;
    }
    let ends: Vec<Variable> = state.iter().map(|&it| code.duplicate(it)).collect();
    let mut names: Substitution = step.iter().zip(&ends).map(|(&it, &end)| (it, code.read(end))).collect();
    let mut shorter = rest.to_vec();
    code.substitute_all(&mut shorter, &mut names);
    if code.variables_in(expressions_in(&shorter)).iter().any(|it| own.contains(it)) {
        return None;
    }
    code.rename(&mut shorter, &ends.into_iter().zip(state.iter().copied()).collect());
    rest.clone_from_slice(&shorter);
    Some(step)
}

/// Whether two expressions differ only in indices, in guards and in the order of operands.
fn is_like(code: &mut Code, a: Expr, b: Expr, budget: &mut usize) -> bool {
    if a == b || code.ty(a) == code.ty(b) && code.is_index_like(a) && code.is_index_like(b) {
        return true;
    }
    let (first, mut second) = (code[a].clone(), code[b].clone());
    if first.kind != second.kind
        || first.operands.len() != second.operands.len()
        || first.operands.is_empty()
        || *budget == 0
    {
        return false;
    }
    *budget -= 1;
    let mut all =
        |code: &mut Code, own: &[Expr]| first.operands.iter().zip(own).all(|(&a, &b)| is_like(code, a, b, budget));
    if all(code, &second.operands) {
        return true;
    } else if code.op_of(a) == Some(Op::Select) && code.is_index_like(first.operands[0]) {
        second.operands.swap(1, 2);
    } else if commutes(first.kind) {
        second.operands.swap(0, 1);
    } else {
        return false;
    }
    all(code, &second.operands)
}
