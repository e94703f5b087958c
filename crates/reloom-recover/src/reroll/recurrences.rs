//! Undoes the nesting of steps that each take what the one before gave: the rounds of a hash, an arg-max, a prefix sum.
//!
//! `f(f(f(x, a), b), c)` becomes `v = x; v = f(v, a); v = f(v, b); v = f(v, c);`, which can then be rolled up. A step may
//! pass on several values, and other statements may use them on the way.

use reloom_analysis::{Code, ExprMap, ExprSet, Substitution, contains, expressions_in, has_jump, total_operand};
use reloom_ir::Type;
use reloom_ir::tree::{Expr, Operands, Statement, StatementKind, Variable};
use rustc_hash::FxHashMap;

use super::period::{Period, is_leaf, likeness};
use super::windows::Survey;

/// Two like steps are as often chance.
const FEWEST_STEPS: usize = 3;
/// The steps that a loop would save must have this many operations in all.
const LEAST_SAVING: usize = 6;
/// How many nodes under one are searched for its earlier copy, and how many of those are tried.
const LARGEST_STEP: usize = 64;
const MOST_TRIED: usize = 4;
/// How many pairs may be compared for each node of a list.
const EFFORT: usize = 6;
/// Each recurrence has the list surveyed again.
const MOST_IN_A_LIST: usize = 16;

/// Gives the variables that now hold the state.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>) -> Vec<Variable> {
    let (mut states, mut rejected) = (Vec::new(), ExprSet::default());
    for _ in 0..MOST_IN_A_LIST {
        let Some(named) = extract_one(code, statements, &mut rejected) else { break };
        code.count("recurrence");
        states.extend(named);
    }
    states.extend(statements.iter_mut().flat_map(Statement::bodies_mut).flat_map(|body| extract(code, body)));
    states
}

fn extract_one(code: &mut Code, statements: &mut Vec<Statement>, rejected: &mut ExprSet) -> Option<Vec<Variable>> {
    let has_loop = |it: &[Statement]| contains(it, &|kind| matches!(kind, StatementKind::Loop(_)));
    let roots: Vec<Expr> = statements.chunks(1).filter(|it| !has_loop(it)).flat_map(expressions_in).collect();
    let mut nodes = code.tree.expressions.search_where(roots.iter().copied(), |it| !code[it].operands.is_empty());
    nodes.retain(|&it| !is_leaf(code, it));
    nodes.sort_unstable();
    let mut users: ExprMap<Vec<Expr>> = ExprMap::default();
    for &node in &nodes {
        code[node].operands.iter().for_each(|&it| users.get_or_insert(it, Vec::new()).push(node));
    }
    roots.iter().for_each(|&it| users.get_or_insert(it, Vec::new()).push(it));
    let (mut budget, mut survey) = (EFFORT * nodes.len(), None);
    let mut groups: FxHashMap<u64, Vec<Expr>> = FxHashMap::default();
    let seeds: Vec<Expr> =
        nodes.iter().copied().filter(|&it| !rejected.contains(it) && may_be_step(code, it, &users)).collect();
    for &node in nodes.iter().filter(|_| !seeds.is_empty()) {
        groups.entry(likeness(code, node, 2)).or_default().push(node);
    }
    for &seed in seeds.iter().rev() {
        let alike = &groups[&likeness(code, seed, 2)];
        rejected.add(seed);
        if alike.len() < 2 {
            continue;
        }
        for previous in earlier_candidates(code, seed, alike) {
            let mut period = Period::below(code, seed, previous);
            budget = budget.checked_sub(period.size() + 1)?;
            if !period.repeats() {
                continue;
            }
            period.widen(code, &nodes, &users);
            budget = budget.saturating_sub(nodes.len() / EFFORT);
            let Some(recurrence) = Recurrence::of(code, &period) else { continue };
            let survey = survey.get_or_insert_with(|| Survey::new(code, statements));
            if let Some(positions) = recurrence.positions(code, survey, statements) {
                return Some(recurrence.emit(code, statements, &positions, rejected));
            }
        }
    }
    None
}

/// A link of a chain that nothing else uses, such as `sum + x`, is for `chains.rs`.
fn may_be_step(code: &mut Code, node: Expr, users: &ExprMap<Vec<Expr>>) -> bool {
    if code.summary(node).depth <= FEWEST_STEPS as u32 || code.lanes(node) > 1 || code.pointer_under(node).is_some() {
        return false;
    }
    let previous = total_operand(code, node).map(|at| code[node].operands[at]);
    !previous.is_some_and(|it| code[it].kind == code[node].kind && users[it].len() == 1)
}

/// The nearest like nodes under the seed, and then those that are only less deep: a round may pass nothing to the next
/// but one. `alike` is in order.
fn earlier_candidates(code: &mut Code, seed: Expr, alike: &[Expr]) -> Vec<Expr> {
    let (mut below, mut at, mut seen) = (vec![seed], 0, ExprSet::default());
    while let Some(&node) = below.get(at).filter(|_| below.len() < LARGEST_STEP) {
        below.extend(code[node].operands.clone().into_iter().filter(|&it| !is_leaf(code, it) && seen.add(it)));
        at += 1;
    }
    let mut found: Vec<Expr> =
        below.into_iter().skip(1).filter(|it| alike.binary_search(it).is_ok()).take(MOST_TRIED).collect();
    let depth = |it: Expr| code.summary(it).depth;
    let near =
        alike[alike.partition_point(|&it| it < seed).saturating_sub(LARGEST_STEP)..].iter().take(2 * LARGEST_STEP);
    let nearest = near.copied().filter(|&it| depth(it) < depth(seed)).max_by_key(|&it| depth(it));
    if let Some(nearest) = nearest.filter(|it| !found.contains(it)) {
        found.insert(0, nearest);
    }
    found
}

struct Recurrence {
    /// What the last iteration takes from earlier ones.
    inputs: Vec<Expr>,
    /// The state at the start, and after each iteration. The last is what stands in place of `inputs`.
    states: Vec<Vec<Expr>>,
    /// The nodes of the last iteration, each with its [orbit](Period::orbit).
    step: ExprMap<Vec<(Expr, bool)>>,
}

impl Recurrence {
    fn of(code: &mut Code, period: &Period) -> Option<Self> {
        let last = period.last_iteration();
        let own: ExprSet = last.iter().map(|&it| (it, ())).collect();
        let is_input = |code: &mut Code, it: Expr| !own.contains(it) && !is_leaf(code, it) && !period.is_invariant(it);
        let mut inputs: Vec<Expr> = last.iter().flat_map(|&it| code[it].operands.clone()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs.retain(|&it| is_input(code, it) && period.later(it).is_some());
        // A value that skips an iteration waits in a variable of its own.
        let mut outputs = Vec::new();
        while let Some(&input) = inputs.get(outputs.len()) {
            let output = *outputs.push_mut(period.later(input)?);
            inputs.extend((!own.contains(output) && !inputs.contains(&output)).then_some(output));
        }
        // Conditions that wait in line only show that one chain has been paired with a later part of another.
        if outputs.iter().filter(|&&it| code.ty(it) == Type::Bool && !own.contains(it)).count() > 1 {
            return None;
        }
        let (mut pending, mut step) = (outputs.clone(), ExprMap::<Vec<_>>::default());
        while let Some(node) = pending.pop() {
            if own.contains(node) {
                if !step.contains(node) {
                    step.insert(node, period.orbit(node).collect());
                    pending.extend(&code[node].operands);
                }
            } else if is_input(code, node) && !inputs.contains(&node) {
                return None;
            }
        }
        let count = step.keys().map(|it| step[it].len()).min()?;
        let is_scalar = |&it: &Expr| code.lanes(it) == 1 && code.pointer_under(it).is_none();
        let pays = count >= FEWEST_STEPS && step.len() * (count - 1) >= LEAST_SAVING && inputs.len() <= step.len();
        if !pays || !inputs.iter().all(is_scalar) {
            return None;
        }
        let mut states = vec![outputs, inputs.clone()];
        while states.len() <= count {
            let earlier = states[states.len() - 1].iter().map(|&it| period.earlier(it)).collect::<Option<_>>()?;
            states.push(earlier);
        }
        states.reverse();
        Some(Self { inputs, states, step })
    }

    /// Each state is computed ahead of the first statement that needs it, or a later one.
    fn positions(&self, code: &mut Code, survey: &Survey, statements: &[Statement]) -> Option<Vec<usize>> {
        let (mut positions, mut position) = (Vec::new(), usize::MAX);
        for state in self.states.iter().rev() {
            let windows: Vec<_> = state.iter().map(|&it| survey.windows.get(it)).collect::<Option<_>>()?;
            let computed = state.iter().zip(&windows).filter(|(it, _)| !code[**it].operands.is_empty());
            position = computed.map(|(_, it)| it.until).fold(position, usize::min);
            for (&value, window) in state.iter().zip(windows) {
                let is_reached =
                    || window.is_certain && !has_jump(statements.get(position..window.until).unwrap_or_default());
                if window.since > position || code.summary(value).may_fault && !is_reached() {
                    return None;
                }
            }
            positions.push(position);
        }
        positions.reverse();
        // With no use on the way, each step stays beside what it reads.
        if positions.iter().all(|&it| it == position) {
            let mut earliest = self
                .states
                .iter()
                .map(|state| state.iter().map(|&it| survey.windows[it].since).max().unwrap_or(0))
                .collect::<Vec<_>>();
            (1..earliest.len()).for_each(|at| earliest[at] = earliest[at].max(earliest[at - 1]));
            let is_spread = earliest[1..].windows(2).all(|it| it[0] < it[1]);
            if is_spread && !has_jump(&statements[earliest[0]..position]) {
                return Some(earliest);
            }
        }
        Some(positions)
    }

    fn emit(
        &self,
        code: &mut Code,
        statements: &mut Vec<Statement>,
        positions: &[usize],
        rejected: &mut ExprSet,
    ) -> Vec<Variable> {
        let (mut names, mut created) = (Substitution::default(), Vec::<Variable>::new());
        let count = self.states.len() - 1;
        let mut assignments: FxHashMap<usize, Vec<Statement>> = FxHashMap::default();
        for (number, (state, &position)) in self.states.iter().zip(positions).enumerate() {
            let before = created[created.len().saturating_sub(state.len())..].to_vec();
            let mut done: Substitution =
                self.inputs.iter().zip(&before).map(|(&it, &variable)| (it, code.read(variable))).collect();
            let mut pairs = Vec::new();
            for (&value, &output) in state.iter().zip(&self.states[count]) {
                let written = if number == 0 { value } else { self.instance(code, output, count - number, &mut done) };
                pairs.push((code.variable_for(value), written));
            }
            for (&value, &(variable, _)) in state.iter().zip(&pairs) {
                if !is_leaf(code, value) && !names.contains(value) {
                    names.insert(value, code.read(variable));
                }
            }
            let variables = pairs.iter().map(|&(variable, _)| variable);
            code.hints.successors.extend(before.into_iter().zip(variables.clone()));
            created.extend(variables);
            let lines = code.tree.expressions.lines(state[0]).clone();
            rejected.extend(
                code.reachable(pairs.iter().map(|&(_, value)| value).filter(|_| number > 0))
                    .into_iter()
                    .map(|it| (it, ())),
            );
            assignments.entry(position).or_default().push(Statement { kind: StatementKind::Assign(pairs), lines });
        }
        for (position, mut statement) in std::mem::take(statements).into_iter().enumerate() {
            statements.extend(assignments.remove(&position).unwrap_or_default());
            code.substitute_all(std::slice::from_mut(&mut statement), &mut names);
            statements.push(statement);
        }
        created
    }

    /// A node of the step as it is this many iterations before the last, in terms of the state's variables.
    fn instance(&self, code: &mut Code, node: Expr, back: usize, done: &mut Substitution) -> Expr {
        if let Some(&known) = done.get(node) {
            return known;
        }
        let (copy, is_swapped) = self.step[node][back];
        let mut operands: Operands = code[copy].operands.clone();
        if is_swapped {
            operands.swap(0, 1);
        }
        for (operand, model) in operands.iter_mut().zip(code[node].operands.clone()) {
            if self.step.contains(model) || self.inputs.contains(&model) {
                *operand = self.instance(code, model, back, done);
            }
        }
        let new = code.make(code[node].kind, code.ty(node), &operands);
        done.insert(node, code.inherit(copy, new));
        new
    }
}
