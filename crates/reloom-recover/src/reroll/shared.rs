//! Keeps arithmetic that several statements share out of their loops, each of which would do it again.
//!
//! In `m = max(f(a), f(b)); y[0] = f(a) - m; y[1] = f(b) - m;` each `f` and `m` get a statement. Like ones stand together,
//! so that they roll up into a loop that fills an array.

use std::collections::BTreeMap;

use reloom_analysis::{Code, ExprMap, Substitution, Versions, assign, expressions_in, for_each_expression};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Op, Space};
use rustc_hash::FxHashMap;

use super::order::loaded_offsets;
use super::shape::Shapes;
use super::windows::Survey;
use crate::memory::arrays::is_fixed_element;

/// What a division, a root, a maths function or a wide load counts as, in additions.
const SLOW_OPERATION: u64 = 4;
/// Rolling may add this much work for nothing, since a loop that repeats a little is shorter than an array.
const TOLERATED_WORK: u64 = 16;

/// So much is a reduction or the like, and no formula that a loop might compute in each iteration.
pub(super) const HEAVY: u64 = 24;

fn own_work(code: &Code, expr: Expr) -> u64 {
    match code.op_of(expr) {
        Some(Op::Library(_) | Op::Approximate { .. } | Op::FDiv(_) | Op::FSqrt(_)) => SLOW_OPERATION,
        Some(Op::FAdd(_) | Op::FSub(_) | Op::FMul(_) | Op::Fma(_) | Op::FMin(_) | Op::FMax(_)) => 1,
        Some(Op::Select) => code.ty(expr).is_float().into(),
        _ if matches!(code[expr].kind, Kind::Load(it) if it.lanes > 1 && it.space != Space::Local) => SLOW_OPERATION,
        _ => 0,
    }
}

/// How much arithmetic on floats, and how many wide loads, there are once the loops that rerolling made are unrolled again.
pub(super) fn work(code: &mut Code, statements: &[Statement]) -> u64 {
    let mut trips: FxHashMap<Variable, u64> = FxHashMap::default();
    Statement::walk(statements, &mut |statement| {
        if let StatementKind::Loop(it) = &statement.kind {
            let rolled = code.constant_trips(it).filter(|&(counter, _)| code.hints.rolled.contains(counter));
            trips.extend(rolled.map(|(counter, count)| (counter, count as u64)));
        }
    });
    let (mut counters, mut total): (ExprMap<Vec<Variable>>, u64) = Default::default();
    for node in code.reachable(expressions_in(statements)) {
        let mut own: Vec<Variable> = code[node].operands.iter().flat_map(|&it| counters[it].iter().copied()).collect();
        own.extend(code.as_variable(node).filter(|it| trips.contains_key(it)));
        own.sort_unstable();
        own.dedup();
        total = total.saturating_add(own.iter().fold(own_work(code, node), |all, it| all.saturating_mul(trips[it])));
        counters.insert(node, own);
    }
    total
}

pub(super) fn is_repeated(unrolled_work: u64, rolled_work: u64) -> bool {
    rolled_work > unrolled_work + TOLERATED_WORK
}

/// In names, numbers and operators.
pub(super) fn price(unrolled_work: u64, rolled_work: u64) -> usize {
    (rolled_work.saturating_sub(unrolled_work + TOLERATED_WORK) / 2) as usize
}

struct Shared {
    node: Expr,
    /// The earliest and the latest position for its statement.
    since: usize,
    until: usize,
}

/// Names each shared value that holds at least this much work of its own. Gives the variables.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>, least: u64) -> Vec<Variable> {
    let mut named = extract_steady(code, statements, least);
    // An array that is filled again gives the same expressions other values, so each of its lives is taken alone too.
    let mut rest = std::mem::take(statements);
    while !rest.is_empty() {
        let length = steady_length(code, &rest).max(1);
        let mut stretch: Vec<Statement> = rest.drain(..length).collect();
        if !(rest.is_empty() && statements.is_empty()) {
            named.extend(extract_steady(code, &mut stretch, least));
        }
        statements.append(&mut stretch);
    }
    statements.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| named.extend(extract(code, body, least)));
    named
}

/// How many statements come before the first that loads for its arithmetic what an earlier one has, and gets another value.
fn steady_length(code: &mut Code, statements: &[Statement]) -> usize {
    let (mut versions, mut seen) = (Versions::default(), ExprMap::default());
    for (position, statement) in statements.iter().enumerate() {
        let is_compound = statement.is_compound();
        if is_compound {
            versions.record(code, statement, position);
        }
        for node in code.reachable(expressions_in(std::slice::from_ref(statement))) {
            if code.ty(node).is_float() && matches!(code[node].kind, Kind::Load(_)) {
                let version = versions.latest(code, node);
                if *seen.get_or_insert(node, version) != version {
                    return position;
                }
            }
        }
        if !is_compound {
            versions.record(code, statement, position);
        }
    }
    statements.len()
}

/// Names what has one value wherever these statements use it.
fn extract_steady(code: &mut Code, statements: &mut Vec<Statement>, least: u64) -> Vec<Variable> {
    let survey = Survey::new(code, statements);
    let (mut shapes, mut names) = (Shapes::default(), Substitution::default());
    let mut placed: FxHashMap<Variable, usize> = FxHashMap::default();
    let mut definitions: Vec<Vec<Statement>> = vec![Vec::new(); statements.len()];
    for layer in layers(code, &survey, least) {
        // Later layers are not named yet, and must not be remembered so.
        let mut earlier = names.clone();
        let mut siblings: BTreeMap<u64, Vec<(Shared, Expr)>> = BTreeMap::new();
        for mut shared in layer {
            let value = code.substitute(shared.node, &mut earlier);
            let operands = code.variables_in([value]).into_iter().filter_map(|it| placed.get(&it).copied());
            shared.since = operands.fold(shared.since, usize::max);
            siblings.entry(shapes.of(code, value)).or_default().push((shared, value));
        }
        for mut pending in siblings.into_values() {
            pending.sort_by_cached_key(|(shared, value)| {
                let mut operands = code.variables_in([*value]);
                operands.retain(|it| placed.contains_key(it));
                operands.sort_unstable();
                (loaded_offsets(code, *value), operands, shared.until)
            });
            while let Some(position) = pending.iter().map(|(it, _)| it.until.max(it.since)).min() {
                for (shared, value) in pending.extract_if(.., |(it, _)| it.since <= position) {
                    let variable = code.variable_for(value);
                    let lines = code.tree.expressions.lines(shared.node).clone();
                    definitions[position].push(Statement { lines, ..assign(variable, value) });
                    placed.insert(variable, position);
                    names.insert(shared.node, code.read(variable));
                    code.count("shared work");
                }
            }
        }
    }
    for (mut statement, mut before) in std::mem::take(statements).into_iter().zip(definitions) {
        for_each_expression(std::slice::from_mut(&mut statement), |it| *it = code.substitute(*it, &mut names));
        statements.append(&mut before);
        statements.push(statement);
    }
    placed.into_keys().collect()
}

/// What lies under a node.
#[derive(Clone, Copy, Default)]
struct Below {
    layers: usize,
    /// That none of those layers holds.
    work: u64,
    may_fault: bool,
}

/// The values to name. Each is computed from those of earlier layers.
fn layers(code: &mut Code, survey: &Survey, least: u64) -> Vec<Vec<Shared>> {
    let (mut layers, mut known): (Vec<Vec<Shared>>, ExprMap<Below>) = Default::default();
    for &node in &survey.nodes {
        let work = code.op_of(node).map_or(0, |_| own_work(code, node));
        let may_fault = code.own_risks(node).0 && !is_fixed_element(code, node);
        let mut below = Below { layers: 0, work, may_fault };
        for operand in code[node].operands.iter().filter_map(|&it| known.get(it)) {
            below.layers = below.layers.max(operand.layers);
            below.work = below.work.saturating_add(operand.work);
            below.may_fault |= operand.may_fault;
        }
        let window = survey.windows[node];
        // What only one branch or loop uses is left to that.
        let is_needed = window.is_certain || window.last > window.until && !below.may_fault;
        let is_value = code.ty(node).is_float() && !matches!(code[node].kind, Kind::Vector | Kind::Op(Op::Flush));
        let is_shared = survey.users[node] > 1;
        if below.work >= least && is_value && code.lanes(node) == 1 && is_needed && is_shared {
            layers.resize_with(layers.len().max(below.layers + 1), Vec::new);
            layers[below.layers].push(Shared { node, since: window.since, until: window.until });
            below = Below { layers: below.layers + 1, ..Below::default() };
        }
        known.insert(node, below);
    }
    layers
}
