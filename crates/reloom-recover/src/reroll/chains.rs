//! Undoes the merging of `sum += x` steps into one expression, and their sinking past barriers.
//!
//! Each stretch of a chain that lies between two barriers becomes an assignment, beside those of its sibling chains.

use std::collections::BTreeMap;

use reloom_analysis::{
    Code, ExprMap, MAX_DEPTH, Substitution, definitions, expressions_in, for_each_expression, replace_start,
    total_operand, unflushed,
};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::{Shapes, hash};
use super::windows::{Survey, Window};

/// Fewer like terms than this, with no sign of a total, are just an expression.
const FEWEST_BARE_STEPS: u32 = 4;
/// In names, numbers and operators: about what a loop and the start of its total take.
const SHORTEST_BARE_CHAIN: u32 = 18;
/// In a sum of at least this many terms, up to that many odd ones are taken to be biases.
const LONG_SUM: usize = 8;
const MOST_BIASES: usize = 2;

/// Undoes reassociation: the terms of a long integer sum go in the order in which they were loaded.
pub fn order_sums(code: &mut Code, statements: &mut [Statement]) {
    let roots = expressions_in(statements);
    let nodes = code.reachable(roots.iter().copied());
    let users = code.users(&nodes, &roots);
    let mut newest: ExprMap<Option<Variable>> = ExprMap::default();
    let mut sums: FxHashMap<Expr, Vec<Expr>> = FxHashMap::default();
    for &node in &nodes {
        newest
            .insert(node, code[node].operands.iter().map(|it| newest[*it]).max().flatten().or(code.as_variable(node)));
        if let Some(operands) =
            code.operands_of::<2>(node, Op::Add).filter(|_| code.ty(node) == Type::I32 && !code.is_index_like(node))
        {
            let [mut longer, mut shorter] =
                operands.map(|it| if users[it] == 1 { sums.remove(&it) } else { None }.unwrap_or(vec![it]));
            if longer.len() < shorter.len() {
                std::mem::swap(&mut longer, &mut shorter);
            }
            longer.append(&mut shorter);
            sums.insert(node, longer);
        }
    }
    sums.retain(|&sum, terms| (3..MAX_DEPTH as usize).contains(&terms.len()) && code.pointer_under(sum).is_none());
    let mut done = Substitution::default();
    for node in nodes {
        let new = match sums.get_mut(&node) {
            Some(terms) => {
                terms.sort_by_key(|it| (code.as_bits(*it).is_some(), newest[*it], *it));
                // A bias that happened to be loaded among the products goes after them.
                let usual = code.op_of(terms[terms.len() / 2]);
                if let Some(first) =
                    terms.iter().position(|&it| code.op_of(it) == usual).filter(|_| terms.len() >= LONG_SUM)
                {
                    let is_odd = |it: &Expr| code.op_of(*it) != usual;
                    if terms[first..].iter().filter(|it| is_odd(it)).count() <= MOST_BIASES {
                        terms[first..].sort_by_key(is_odd);
                    }
                }
                terms.iter().map(|it| done[*it]).reduce(|a, b| code.binary(Op::Add, a, b)).unwrap_or(node)
            }
            None => code.map_operands(node, |_, it| done[it]),
        };
        done.insert(node, code.inherit(node, new));
    }
    code.substitute_all(statements, &mut done);
}

/// Gives the variables that now hold totals.
pub(super) fn extract(code: &mut Code, statements: &mut Vec<Statement>) -> FxHashSet<Variable> {
    let definitions = definitions(statements);
    code.hints
        .totals
        .extend(definitions.into_iter().filter(|(_, values)| values.len() > 1).map(|(variable, _)| variable));
    let mut created = FxHashSet::default();
    extract_list(code, statements, &mut Shapes::default(), &mut created);
    code.hints.totals.extend(created.iter().copied());
    created
}

fn extract_list(
    code: &mut Code,
    statements: &mut Vec<Statement>,
    shapes: &mut Shapes,
    created: &mut FxHashSet<Variable>,
) {
    let survey = Survey::new(code, statements);
    let stretches = survey.stretches(code, shapes);
    if !stretches.is_empty() {
        survey.emit(code, statements, stretches, created);
    }
    statements.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| extract_list(code, body, shapes, created));
}

/// One step of a chain.
struct Link {
    previous: Expr,
    /// Of its term.
    shape: u64,
    /// The first step of its chain with that shape.
    first: Expr,
}

/// Consecutive steps of a chain that are computed together.
struct Stretch {
    start: Expr,
    end: Expr,
    window: Window,
    shape: u64,
    /// It is long, and what it starts from is one more of its terms.
    starts_with_term: bool,
}

impl Survey {
    fn stretches(&self, code: &mut Code, shapes: &mut Shapes) -> Vec<Stretch> {
        let mut links: BTreeMap<Expr, Link> = BTreeMap::new();
        let mut repeats: FxHashMap<(Expr, u64), u32> = FxHashMap::default();
        for &node in &self.nodes {
            let window = self.windows[node];
            let is_movable = window.is_certain || !code.summary(node).may_fault && window.is_pinned;
            let Some(at) = total_operand(code, node).filter(|_| is_movable) else { continue };
            let mut terms = code[node].operands.clone();
            let previous = unflushed(code, terms.remove(at));
            let is_loaded = terms
                .iter()
                .any(|&it| code.summary(it).has_load || self.windows.get(it).is_some_and(|it| it.is_pinned));
            let shape = terms.iter().fold(hash(code[node].kind), |all, &it| {
                all.wrapping_add(if code.size(it) > 1 && !is_loaded { shapes.of(code, it) } else { 0 })
            });
            let shape = if is_loaded { shape } else { hash((shape, node)) };
            let first = links.get(&previous).filter(|it| it.shape == shape).map_or(node, |it| it.first);
            *repeats.entry((first, shape)).or_default() += 1;
            links.insert(node, Link { previous, shape, first });
        }
        links.retain(|&node, link| {
            let crosses = self.windows[node].is_pinned
                && self.epoch(self.windows[node])
                    < self.boundaries.partition_point(|&it| it < self.windows[node].until);
            let at = total_operand(code, link.first).unwrap_or(0);
            let continues = code
                .as_variable(unflushed(code, code[link.first].operands[at]))
                .is_some_and(|it| code.hints.totals.contains(it));
            let is_zeroed = code[link.first]
                .operands
                .iter()
                .any(|&it| code.as_bits(it).is_some_and(|bits| bits == 0 || code.op_of(link.first) != Some(Op::Add)));
            let count = repeats[&(link.first, link.shape)];
            count >= if continues || is_zeroed || crosses { 2 } else { FEWEST_BARE_STEPS }
                || starts_with_term(code, shapes, link, count)
        });
        let mut stretches: Vec<Stretch> = Vec::new();
        let mut ending_at: ExprMap<usize> = ExprMap::default();
        for (&node, link @ &Link { previous, shape, .. }) in &links {
            let window = self.windows[node];
            // A first value that a shuffle reads too must already be in the total's variable.
            let first = self
                .windows
                .get(previous)
                .filter(|it| it.is_certain && self.epoch(**it) < self.epoch(window) && self.users[previous] > 1);
            if let Some(&window) =
                first.filter(|_| !links.contains_key(&previous) && !code[previous].operands.is_empty())
                && stretches.iter().all(|it| it.end != previous)
            {
                stretches.push(Stretch {
                    start: previous,
                    end: previous,
                    window,
                    shape: hash(previous),
                    starts_with_term: false,
                });
            }
            let extends = |at: &usize| {
                self.users[previous] == 1
                    && self.epoch(stretches[*at].window) == self.epoch(window)
                    && stretches[*at].shape == shape
            };
            let at = ending_at.get(previous).copied().filter(extends).unwrap_or(stretches.len());
            if at == stretches.len() {
                let starts_with_term =
                    node == link.first && starts_with_term(code, shapes, link, repeats[&(link.first, shape)]);
                stretches.push(Stretch { start: previous, end: node, window, shape, starts_with_term });
            }
            (stretches[at].end, stretches[at].window) = (node, window);
            ending_at.insert(node, at);
        }
        stretches
    }

    fn emit(
        &self,
        code: &mut Code,
        statements: &mut Vec<Statement>,
        mut stretches: Vec<Stretch>,
        created: &mut FxHashSet<Variable>,
    ) {
        stretches.sort_by_key(|it| it.end);
        // Siblings go where the first of them is needed, or before the barrier that ends the life of what they read.
        let mut deadlines: FxHashMap<(usize, u64), usize> = FxHashMap::default();
        let deadline = |it: &Stretch| {
            self.boundaries
                .get(self.epoch(it.window))
                .filter(|_| it.window.is_pinned)
                .map_or(it.window.until, |&at| at.min(it.window.until))
        };
        for stretch in &stretches {
            let earliest = deadlines.entry((self.epoch(stretch.window), stretch.shape)).or_insert(usize::MAX);
            *earliest = deadline(stretch).min(*earliest);
        }
        let mut totals = Substitution::default();
        let mut placed: FxHashMap<Variable, (usize, usize)> = FxHashMap::default();
        let mut groups: BTreeMap<(usize, usize), Vec<(Variable, Expr)>> = BTreeMap::new();
        for stretch in &stretches {
            let mut value = code.map_operands(stretch.end, |code, it| code.substitute(it, &mut totals));
            let with_siblings = deadlines[&(self.epoch(stretch.window), stretch.shape)];
            let position = if with_siblings >= stretch.window.since { with_siblings } else { deadline(stretch) };
            code.hints.totals.extend(code.as_variable(stretch.start).filter(|_| stretch.window.is_pinned));
            if code.as_bits(stretch.start).is_some() {
                let start = code.variable_for(stretch.start);
                let read = code.read(start);
                value = replace_start(code, value, stretch.start, read);
                groups.entry((0, 0)).or_default().push((start, stretch.start));
                created.insert(start);
            }
            // An integer sum has lost the zero that it started from.
            let is_bare = code.op_of(stretch.end) == Some(Op::Add)
                && (code.op_of(stretch.start) == Some(Op::Mul) || stretch.starts_with_term)
                && stretch.start != stretch.end;
            if is_bare
                && (stretch.starts_with_term
                    || totals.get(stretch.start).is_none_or(|&it| code.as_variable(it).is_none()))
            {
                let (start, first) = (code.variable_for(stretch.start), code.substitute(stretch.start, &mut totals));
                let (read, zero) = (code.read(start), code.constant(code.ty(first), 0));
                let opening = code.binary(Op::Add, read, first);
                value = replace_start(code, value, first, opening);
                groups.entry((0, 0)).or_default().push((start, zero));
                created.insert(start);
            } else if stretch.starts_with_term {
                let (start, first) = (code.variable_for(stretch.start), code.substitute(stretch.start, &mut totals));
                let read = code.read(start);
                value = replace_start(code, value, first, read);
                let place = place_after(code, first, position, &placed);
                groups.entry(place).or_default().push((start, first));
                placed.insert(start, place);
                created.insert(start);
            }
            let place = place_after(code, value, position, &placed);
            let total = code.variable_for(value);
            groups.entry(place).or_default().push((total, value));
            placed.insert(total, place);
            created.insert(total);
            totals.insert(stretch.end, code.read(total));
        }
        for (position, mut statement) in std::mem::take(statements).into_iter().enumerate() {
            for (_, pairs) in groups.range((position, 0)..(position + 1, 0)) {
                statements.push(Statement {
                    kind: StatementKind::Assign(pairs.clone()),
                    lines: pairs
                        .first()
                        .map(|&(_, value)| code.tree.expressions.lines(value).clone())
                        .unwrap_or_default(),
                });
            }
            for_each_expression(std::slice::from_mut(&mut statement), |it| *it = code.substitute(*it, &mut totals));
            statements.push(statement);
        }
    }
}

/// Within one position, an assignment comes after those that it reads.
fn place_after(
    code: &Code,
    value: Expr,
    position: usize,
    placed: &FxHashMap<Variable, (usize, usize)>,
) -> (usize, usize) {
    let needed = code.variables_in([value]).iter().filter_map(|it| placed.get(it).copied()).max();
    needed.filter(|&(at, _)| at >= position).map_or((position, 1), |(position, rank)| (position, rank + 1))
}

/// Whether the chain of `count` such links starts from one more of its terms, and is long enough for a loop.
fn starts_with_term(code: &mut Code, shapes: &mut Shapes, link: &Link, count: u32) -> bool {
    let [a, b] = code[link.first].operands[..] else { return false };
    let [a, b] = [a, b].map(|it| unflushed(code, it));
    let is_total =
        |it: Expr| code.as_variable(it).is_some_and(|it| code.hints.totals.contains(it)) || code.as_bits(it).is_some();
    count + 1 >= FEWEST_BARE_STEPS
        && count.saturating_mul(code.size(a).min(code.size(b)).saturating_add(2)) >= SHORTEST_BARE_CHAIN
        && !is_total(a)
        && !is_total(b)
        && shapes.of(code, a) == shapes.of(code, b)
}
