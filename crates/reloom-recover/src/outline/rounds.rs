//! Outlines arithmetic that occurs several times, such as a cipher's round or a division by a prepared magic number.

use std::collections::BTreeMap;

use reloom_analysis::{
    Code, ExprMap, ExprSet, Substitution, Versions, assign, commutes, definitions, expressions_in, has_jump, has_label,
};
use reloom_ir::tree::{Expr, Helper, Kind, Statement, StatementKind};
use reloom_ir::{Lines, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::patterns::{self, Edges, Node, Occurrence};
use super::{MOST_PARAMETERS, add, call, overhead, schedule};
use crate::memory::inline::inline_except;

const MOST_HELPERS: usize = 3;
/// A function with more operations on data is left as it is.
const MOST_NODES: usize = 4000;
/// The fewest operations in a helper, and in a division.
const SMALLEST: usize = 6;
const SMALLEST_DIVISION: usize = 3;
/// In names, numbers and operators.
const LEAST_GAIN: i64 = 16;

/// Which helpers are looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Those that only mix some integers of state. Their calls can still be rolled up, and their copies hardly can.
    Rounds,
    Any,
}

pub fn outline(code: &mut Code, statements: &mut Vec<Statement>, wanted: Wanted) {
    if has_label(statements) {
        return;
    }
    for _ in 0..MOST_HELPERS {
        let mut outlined = statements.clone();
        if wanted == Wanted::Any {
            join_steps(code, &mut outlined);
        }
        let Some(found) = Dag::of(code, &outlined, wanted).and_then(|it| it.best(code, wanted)) else { return };
        let helper = found.helper(code);
        let (cost, is_in_place) =
            (code.cost(&helper.statements), helper.references().iter().all(|it| helper.parameters.contains(it)));
        let helper = add(code, helper);
        let mut caller = Caller { code, helper, found: &found, next_list: 0 };
        if !is_in_place
            || caller.list(&mut outlined, Substitution::default()).is_none()
            || found.outputs.len() == 1 && code.cost(&outlined) + cost > code.cost(statements) + LEAST_GAIN as usize
        {
            code.tree.helpers.pop();
            return;
        }
        *statements = outlined;
    }
}

/// A chain that could not be rolled up is still cut into statements, at places that suit no helper.
fn join_steps(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut steps = definitions(statements);
    steps.retain(|_, values| matches!(values[..], [Some(value)] if is_arithmetic(code, value)));
    if !steps.is_empty() {
        let kept = code.tree.variables.keys().filter(|it| !steps.contains_key(it)).collect();
        inline_except(code, statements, &kept);
    }
}

fn is_arithmetic(code: &mut Code, expr: Expr) -> bool {
    let is_strict = matches!(code[expr].kind, Kind::Op(op) if !matches!(op, Op::Select | Op::Div(_) | Op::Rem(_)));
    let is_scalar = |it: &Expr| code.lanes(*it) == 1 && code.ty(*it) != Type::Bool && !code.is_pointer(*it);
    is_strict
        && !code[expr].operands.is_empty()
        && code[expr].operands.iter().chain([&expr]).all(is_scalar)
        && code.pointer_under(expr).is_none()
        && !code.is_index_like(expr)
}

/// An operation, with each constant operand and the type of each other.
type Label = (Kind, Type, Vec<Result<Expr, Type>>);
/// The nodes of a copy that use one input, and as which operands.
type Uses = Vec<(usize, u8)>;

/// The arithmetic on data that each list of statements is sure to do.
#[derive(Default)]
struct Dag {
    nodes: Vec<Node>,
    /// For each node: the number of its list, and its expression.
    values: Vec<(usize, Expr)>,
    /// Whether something that is no node uses it.
    escapes: Vec<bool>,
    labels: FxHashMap<Label, u32>,
    lists: usize,
}

/// One copy of the helper.
struct Copy {
    list: usize,
    nodes: Vec<Expr>,
    inputs: Vec<Expr>,
}

struct Found {
    copies: Vec<Copy>,
    /// Which of a copy's nodes are used outside it.
    outputs: Vec<usize>,
    gain: i64,
}

fn position(code: &Code, user: Expr, operand: usize) -> u8 {
    if operand == 1 && (commutes(code[user].kind) || code.is_rotation(user)) { 0 } else { operand as u8 }
}

impl Dag {
    fn of(code: &mut Code, statements: &[Statement], wanted: Wanted) -> Option<Self> {
        if wanted == Wanted::Rounds
            && !code.reachable(expressions_in(statements)).iter().any(|&it| code.is_rotation(it))
        {
            return None;
        }
        let mut this = Self::default();
        this.list(code, statements, &FxHashSet::default());
        (2 * SMALLEST_DIVISION..=MOST_NODES).contains(&this.nodes.len()).then_some(this)
    }

    /// `outer` has the nodes of the lists around this one.
    fn list(&mut self, code: &mut Code, statements: &[Statement], outer: &FxHashSet<Expr>) {
        let list = self.lists;
        self.lists += 1;
        let simple = statements.iter().filter(|it| !matches!(it.kind, StatementKind::Loop(_)));
        let certain: ExprSet = code.certain_nodes(simple.flat_map(Statement::expressions));
        let (roots, mut own) = (expressions_in(statements), ExprMap::<usize>::default());
        for expr in code.reachable(roots.iter().copied()) {
            let is_node = certain.contains(expr) && !outer.contains(&expr) && is_arithmetic(code, expr);
            let mut operands = Edges::new();
            for (at, &operand) in code[expr].operands.iter().enumerate() {
                let Some(&node) = own.get(operand) else { continue };
                self.escapes[node] |= !is_node;
                let user = (self.nodes.len(), position(code, expr, at));
                self.nodes[node].users.extend(is_node.then_some(user));
                operands.push((node, user.1));
            }
            if is_node {
                let describe = |&it: &Expr| if code.as_bits(it).is_some() { Ok(it) } else { Err(code.ty(it)) };
                let (constants, next) = (code[expr].operands.iter().map(describe).collect(), self.labels.len() as u32);
                let label = *self.labels.entry((code[expr].kind, code.ty(expr), constants)).or_insert(next);
                own.insert(expr, self.nodes.len());
                self.nodes.push(Node { label, operands, users: Edges::new() });
                self.values.push((list, expr));
                self.escapes.push(false);
            }
        }
        roots.iter().filter_map(|&it| own.get(it)).for_each(|&node| self.escapes[node] = true);
        let outer: FxHashSet<Expr> = outer.iter().copied().chain(own.keys()).collect();
        statements.iter().flat_map(Statement::bodies).for_each(|body| self.list(code, body, &outer));
    }

    fn best(&self, code: &Code, wanted: Wanted) -> Option<Found> {
        let mut best: Option<Found> = None;
        patterns::grow(&self.nodes, SMALLEST_DIVISION, |occurrences| {
            let is_wanted = |it: &Found| {
                let Copy { nodes, inputs, .. } = &it.copies[0];
                let is_mixing = nodes.iter().all(|&it| code.ty(it).is_integer());
                match wanted {
                    Wanted::Rounds => is_mixing && inputs.len() > 1 && inputs.len() == it.outputs.len(),
                    Wanted::Any => is_mixing || it.outputs.len() == 1,
                }
            };
            let found = self.assess(code, occurrences).filter(is_wanted);
            if let Some(found) = found.filter(|it| best.as_ref().is_none_or(|best| it.gain > best.gain)) {
                best = Some(found);
            }
        });
        best
    }

    fn assess(&self, code: &Code, occurrences: &[Occurrence]) -> Option<Found> {
        let size = occurrences[0].len();
        // Occurrences are copies if their inputs, which are known by where they are used, are shared alike.
        let mut classes: BTreeMap<Vec<Uses>, Vec<(&Occurrence, Copy)>> = BTreeMap::new();
        for members in occurrences {
            let nodes: Vec<Expr> = members.iter().map(|&it| self.values[it].1).collect();
            let mut uses: BTreeMap<Expr, Uses> = BTreeMap::new();
            for (slot, &node) in nodes.iter().enumerate() {
                let operands = code[node].operands.iter().enumerate();
                let inputs = operands.filter(|&(_, it)| !nodes.contains(it) && code.as_bits(*it).is_none());
                inputs.for_each(|(at, &it)| uses.entry(it).or_default().push((slot, position(code, node, at))));
            }
            let mut inputs: Vec<_> = uses.into_iter().map(|(input, uses)| (uses, input)).collect();
            inputs.sort_unstable();
            let (uses, inputs) = inputs.into_iter().unzip();
            classes.entry(uses).or_default().push((members, Copy { list: self.values[members[0]].0, nodes, inputs }));
        }
        let (occurrences, copies): (Vec<_>, Vec<_>) = classes.into_values().max_by_key(Vec::len)?.into_iter().unzip();
        let leaves = |members: &Occurrence, slot: usize| {
            self.escapes[members[slot]] || self.nodes[members[slot]].users.iter().any(|(it, _)| !members.contains(it))
        };
        let outputs: Vec<usize> = (0..size).filter(|&slot| occurrences.iter().any(|it| leaves(it, slot))).collect();
        let is_named = |slot: &usize| outputs.contains(slot) || self.nodes[occurrences[0][*slot]].users.len() > 1;
        let length = (2 * size + 2 * (0..size).filter(is_named).count()) as i64;
        let (count, inputs) = (copies.len() as i64, copies[0].inputs.len());
        let passed = inputs.max(outputs.len());
        let gain = (count - 1) * length - overhead(passed) - count * (passed + 2 * outputs.len()) as i64;
        let ops: Vec<Option<Op>> = copies[0].nodes.iter().map(|&it| code.op_of(it)).collect();
        let is_division =
            outputs.len() == 1 && matches!(ops[..], [Some(Op::MulHigh(_)), Some(Op::Add), Some(Op::Shr(_))]);
        let is_worthwhile =
            size >= SMALLEST && 2 * passed <= size + 1 && passed <= MOST_PARAMETERS && gain >= LEAST_GAIN;
        (count > 1 && (is_worthwhile || is_division)).then_some(Found { copies, outputs, gain })
    }
}

impl Found {
    fn helper(&self, code: &mut Code) -> Helper {
        let Copy { nodes, inputs, .. } = &self.copies[0];
        let mut lines: FxHashMap<Expr, Lines> = FxHashMap::default();
        for (&own, &copied) in self.copies.iter().flat_map(|it| nodes.iter().zip(&it.nodes)) {
            lines.entry(own).or_default().merge(code.tree.expressions.lines(copied));
        }
        let outputs: Vec<Expr> = self.outputs.iter().map(|&it| nodes[it]).collect();
        schedule::helper(code, nodes, inputs, &outputs, &lines)
    }
}

/// Puts a call before the first statement that needs each copy.
struct Caller<'a, 'm> {
    code: &'a mut Code<'m>,
    helper: u32,
    found: &'a Found,
    next_list: usize,
}

/// One list of statements, while its calls are placed.
struct Site<'a> {
    /// The copy that each node is in, until its call is placed.
    open: FxHashMap<Expr, &'a Copy>,
    /// The nodes of the copies whose inputs are being placed.
    waiting: FxHashSet<Expr>,
    visited: ExprSet,
    outputs: Substitution,
    versions: Versions,
    /// The position up to which each node must keep its value.
    last_uses: ExprMap<usize>,
    jumps: Vec<usize>,
    position: usize,
    statements: Vec<Statement>,
}

impl<'a> Caller<'a, '_> {
    /// `outputs` has the variables of the calls around the list. It fails if a copy cannot be computed at one place.
    fn list(&mut self, statements: &mut Vec<Statement>, outputs: Substitution) -> Option<()> {
        let copies = self.found.copies.iter().filter(|it| it.list == self.next_list);
        let open = copies.flat_map(|copy| copy.nodes.iter().map(move |&it| (it, copy))).collect();
        self.next_list += 1;
        let (waiting, visited, versions, last_uses, jumps, position, placed) = Default::default();
        let mut site =
            Site { open, waiting, visited, outputs, versions, last_uses, jumps, position, statements: placed };
        for (at, statement) in statements.iter().enumerate().take_while(|_| !site.open.is_empty()) {
            let whole = std::slice::from_ref(statement);
            site.versions.record(self.code, statement, at);
            site.jumps.extend(has_jump(whole).then_some(at));
            let end = at + usize::from(statement.is_compound());
            self.code.reachable(expressions_in(whole)).into_iter().for_each(|it| site.last_uses.insert(it, end));
        }
        for mut statement in std::mem::take(statements) {
            for root in expressions_in(std::slice::from_ref(&statement)) {
                self.place_under(root, &mut site)?;
            }
            let mut outputs = site.outputs.clone();
            statement.expressions_mut().into_iter().for_each(|it| *it = self.code.substitute(*it, &mut outputs));
            statement.bodies_mut().into_iter().try_for_each(|body| self.list(body, site.outputs.clone()))?;
            site.statements.push(statement);
            site.position += 1;
        }
        *statements = site.statements;
        Some(())
    }

    fn place_under(&mut self, expr: Expr, site: &mut Site<'a>) -> Option<()> {
        if site.waiting.contains(&expr) {
            return None;
        } else if site.open.is_empty() || site.outputs.contains(expr) || site.visited.contains(expr) {
            return Some(());
        }
        let Some(&copy) = site.open.get(&expr) else {
            self.code[expr].operands.clone().into_iter().try_for_each(|it| self.place_under(it, site))?;
            site.visited.add(expr);
            return Some(());
        };
        site.waiting.extend(&copy.nodes);
        copy.inputs.iter().try_for_each(|&it| self.place_under(it, site))?;
        for node in &copy.nodes {
            site.waiting.remove(node);
            site.open.remove(node);
        }
        self.place(copy, site)
    }

    fn place(&mut self, copy: &Copy, site: &mut Site) -> Option<()> {
        let (code, start) = (&mut *self.code, site.position);
        let end = copy.nodes.iter().filter_map(|&it| site.last_uses.get(it).copied()).max()?;
        let may_fault = copy.inputs.iter().any(|&it| code.summary(it).may_fault);
        let mut under = code.reachable(copy.inputs.iter().copied()).into_iter();
        if may_fault && site.jumps.iter().any(|it| (start..end).contains(it))
            || under.any(|it| site.versions.between(code, it, start, end).is_some())
        {
            return None;
        }
        let mut lines = Lines::default();
        copy.nodes.iter().for_each(|&it| lines.merge(code.tree.expressions.lines(it)));
        let mut outputs = site.outputs.clone();
        let mut operands: Vec<Expr> = copy.inputs.iter().map(|&it| code.substitute(it, &mut outputs)).collect();
        let mut results = Vec::new();
        for (at, &slot) in self.found.outputs.iter().enumerate() {
            let result = code.variable_for(copy.nodes[slot]);
            let (read, helper) = (code.read(result), &code.tree.helpers[self.helper as usize]);
            if let Some(parameter) = helper.parameters.iter().position(|it| helper.references().get(at) == Some(it)) {
                site.statements.push(assign(result, std::mem::replace(&mut operands[parameter], read)));
            }
            site.outputs.insert(copy.nodes[slot], read);
            results.push(result);
        }
        site.statements.push(call(self.helper, operands, results, lines));
        Some(())
    }
}
