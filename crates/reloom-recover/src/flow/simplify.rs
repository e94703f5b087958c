//! Undoes the lowering of `&&`, `||`, `?:` and `switch` to branches.
//!
//! `if (a) goto L; if (b) goto L;` becomes `if (a || b) goto L;`.

use cranelift_entity::SecondaryMap;
use reloom_analysis::{Code, MAX_DEPTH, Range, Substitution};
use reloom_ir::graph::Block;
use reloom_ir::tree::{Expr, StatementKind, Variable};
use reloom_ir::{Op, Relation, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Exit, Flow, FlowBlock};

/// Each round undoes one level of nested conditions. Stopping early only leaves more branches.
const MAX_ROUNDS: usize = 24;
/// A block that loads more is work, and no operand of `&&`.
const MOST_GUARDED_LOADS: usize = 4;
/// An arm for more values than this is a test of a range.
const WIDEST_CASE: i128 = 4;
/// Fewer comparisons than this read better as `if`s.
const FEWEST_CASES: usize = 4;

pub(super) fn simplify(code: &mut Code, flow: &mut Flow) {
    for merges_conditions in [false, true] {
        for _ in 0..MAX_ROUNDS {
            if !round(code, flow, merges_conditions) {
                break;
            }
        }
        if !merges_conditions {
            recover_switches(code, flow);
        }
    }
}

fn round(code: &mut Code, flow: &mut Flow, merges_conditions: bool) -> bool {
    let order = flow.dominators().order;
    let mut changed = remove_needless_joins(code, flow, &order);
    let mut outliving = FxHashSet::default();
    for &block in order.iter().filter(|_| merges_conditions) {
        let block = &mut flow.blocks[block];
        let own: FxHashSet<Variable> = block.statements.iter().flat_map(|it| it.targets()).collect();
        outliving.extend(
            code.variables_in(block.expressions_mut().map(|it| *it)).into_iter().filter(|it| !own.contains(it)),
        );
        outliving.extend(code.variables_in(block.edges.iter().flat_map(|it| &it.assigns).map(|&(_, value)| value)));
    }
    let mut merger = Merger { code, entries: SecondaryMap::new(), flow, merges_conditions, outliving };
    for &block in &order {
        merger.flow.blocks[block].edges.iter().for_each(|edge| merger.entries[edge.target] += 1);
    }
    for &block in order.iter().rev() {
        while merger.step(block) {
            changed = true;
        }
    }
    changed
}

/// Replaces each variable that every edge gives the same value, and drops those that nothing reads.
fn remove_needless_joins(code: &mut Code, flow: &mut Flow, order: &[Block]) -> bool {
    let mut sources: FxHashMap<Variable, Option<Expr>> = FxHashMap::default();
    let mut joined = Vec::new();
    for &(variable, value) in order.iter().flat_map(|&it| &flow.blocks[it].edges).flat_map(|edge| &edge.assigns) {
        if code.as_variable(value) != Some(variable) {
            let source = sources.entry(variable).or_insert_with(|| {
                joined.push(variable);
                Some(value)
            });
            *source = source.filter(|&first| first == value);
        }
    }
    let mut substitution = Substitution::default();
    for variable in joined {
        if let Some(value) = sources[&variable] {
            let value = code.substitute(value, &mut substitution);
            if code.summary(value).depth < MAX_DEPTH {
                substitution.insert(code.read(variable), value);
            } else {
                sources.insert(variable, None);
            }
        }
    }
    let changed = !substitution.is_empty();
    for &block in order.iter().filter(|_| changed) {
        let block = &mut flow.blocks[block];
        block
            .edges
            .iter_mut()
            .for_each(|edge| edge.assigns.retain(|&(target, _)| !matches!(sources.get(&target), Some(Some(_)))));
        block.expressions_mut().for_each(|expr| *expr = code.substitute(*expr, &mut substitution));
    }
    changed
}

struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    flow: &'a mut Flow,
    /// At least as many as the edges into each block.
    entries: SecondaryMap<Block, u32>,
    merges_conditions: bool,
    /// The variables that are read outside the block that assigns them.
    outliving: FxHashSet<Variable>,
}

impl Merger<'_, '_> {
    fn step(&mut self, block: Block) -> bool {
        let bypassed = (0..self.flow.blocks[block].edges.len()).fold(false, |any, edge| self.bypass(block, edge) | any);
        bypassed
            || match self.flow.blocks[block].exit {
                Exit::Jump => self.absorb_successor(block),
                Exit::Branch(condition) => {
                    self.drop_branch(block, condition) || self.merges_conditions && self.short_circuit(block, condition)
                }
                _ => false,
            }
    }

    /// The block at the end of an edge, if nothing else leads there.
    fn private_target(&self, from: Block, edge: &Edge) -> Option<&FlowBlock> {
        (self.entries[edge.target] == 1 && edge.assigns.is_empty() && edge.target != from)
            .then(|| &self.flow.blocks[edge.target])
    }

    /// Sends an edge past an empty block.
    fn bypass(&mut self, block: Block, index: usize) -> bool {
        let edge = &self.flow.blocks[block].edges[index];
        let (skipped, next) = (edge.target, &self.flow.blocks[edge.target]);
        let is_empty = |it: &FlowBlock| it.statements.is_empty() && it.exit == Exit::Jump && !it.edges.is_empty();
        if !edge.assigns.is_empty() || !is_empty(next) {
            return false;
        }
        let onward = next.edges[0].clone();
        // A shared block that assigns is where `continue` goes. One before another empty block may be an endless loop.
        if self.entries[skipped] > 1 && (!onward.assigns.is_empty() || is_empty(&self.flow.blocks[onward.target])) {
            return false;
        }
        self.entries[skipped] -= 1;
        if self.entries[skipped] == 0 {
            self.flow.blocks[skipped] = FlowBlock::default();
        } else {
            self.entries[onward.target] += 1;
        }
        self.flow.blocks[block].edges[index] = onward;
        true
    }

    fn absorb_successor(&mut self, block: Block) -> bool {
        let Some(edge) = self.flow.blocks[block].edges.first() else { return false };
        let target = edge.target;
        if self.private_target(block, edge).is_none() {
            return false;
        }
        let mut next = std::mem::take(&mut self.flow.blocks[target]);
        let block = &mut self.flow.blocks[block];
        block.statements.append(&mut next.statements);
        (block.exit, block.edges, block.lines) = (next.exit, next.edges, next.lines);
        true
    }

    /// Removes a branch that is decided, or whose edges differ in just one value.
    fn drop_branch(&mut self, block: Block, condition: Expr) -> bool {
        let data = &mut self.flow.blocks[block];
        let dropped = if let Some(holds) = self.code.as_bits(condition) {
            data.edges.remove(holds as usize)
        } else {
            let differing = data.edges[0].assigns.iter().zip(&data.edges[1].assigns).filter(|(a, b)| a != b);
            if data.edges[0].target != data.edges[1].target || differing.count() > usize::from(self.merges_conditions) {
                return false;
            }
            let other = data.edges.remove(1);
            for ((_, kept), &(_, other)) in data.edges[0].assigns.iter_mut().zip(&other.assigns) {
                *kept = self.code.select(condition, *kept, other);
            }
            other
        };
        self.entries[dropped.target] -= 1;
        data.exit = Exit::Jump;
        true
    }

    fn short_circuit(&mut self, block: Block, condition: Expr) -> bool {
        for side in 0..2 {
            let edges = &self.flow.blocks[block].edges;
            let (target, shared) = (edges[side].target, edges[1 - side].clone());
            let Some(next) = self.private_target(block, &edges[side]) else { continue };
            let Exit::Branch(second) = next.exit else { continue };
            let Some(shared_side) = next.edges.iter().position(|edge| *edge == shared) else { continue };
            if !next
                .statements
                .iter()
                .all(|it| matches!(&it.kind, StatementKind::Assign(pairs) if pairs.iter().all(|(target, _)| !self.outliving.contains(target))))
                || next.statements.len() > MOST_GUARDED_LOADS
            {
                continue;
            }
            let first = if side == 0 { condition } else { self.code.not(condition) };
            let mut next = std::mem::take(&mut self.flow.blocks[target]);
            let second = if shared_side == 1 { second } else { self.code.not(second) };
            let Some(statements) = self.guard_loads(first, &mut next) else {
                self.flow.blocks[target] = next;
                continue;
            };
            self.entries[shared.target] -= 1;
            let data = &mut self.flow.blocks[block];
            data.statements.extend(statements);
            data.exit = Exit::Branch(self.code.binary(Op::And, first, second));
            data.edges = vec![next.edges.swap_remove(1 - shared_side), shared];
            data.lines.merge(&next.lines);
            self.code.count("short circuit");
            return true;
        }
        false
    }

    /// The block's loads, each under the condition that led to the block.
    fn guard_loads(&mut self, guard: Expr, block: &mut FlowBlock) -> Option<Vec<reloom_ir::tree::Statement>> {
        let mut statements = block.statements.clone();
        for value in statements.iter_mut().flat_map(|it| it.expressions_mut()) {
            if self.code.lanes(*value) > 1 || !self.code.summary(*value).has_load {
                return None;
            }
            let unused = self.code.op(Op::Undefined, self.code.ty(*value), &[]);
            *value = self.code.select(guard, *value, unused);
        }
        self.code.hints.guarded.extend(statements.iter().flat_map(|it| it.targets()));
        Some(statements)
    }
}

/// A multiway exit in which each distinct edge appears once.
pub(super) fn switch(value: Expr, cases: Vec<(u64, Edge)>, default: Edge) -> (Exit, Vec<Edge>) {
    let (mut values, mut edges): (Vec<Vec<u64>>, Vec<Edge>) = Default::default();
    for (case, edge) in cases.into_iter().filter(|(_, edge)| *edge != default) {
        match edges.iter().position(|known| *known == edge) {
            Some(at) => values[at].push(case),
            None => {
                values.push(vec![case]);
                edges.push(edge);
            }
        }
    }
    edges.push(default);
    (if values.is_empty() { Exit::Jump } else { Exit::Switch(value, values) }, edges)
}

/// Finds trees of comparisons of one value with constants.
fn recover_switches(code: &mut Code, flow: &mut Flow) {
    let dominators = flow.dominators();
    let mut absorbed: SecondaryMap<Block, bool> = SecondaryMap::new();
    for &block in &dominators.order {
        let Some((value, ..)) = comparison(code, &flow.blocks[block]).filter(|_| !absorbed[block]) else { continue };
        let whole = Range::of(Type::I32);
        let (mut pending, mut inner) = (vec![(block, vec![whole])], Vec::new());
        let mut leaves: Vec<(Vec<Range>, Edge)> = Vec::new();
        while let Some((at, ranges)) = pending.pop() {
            let (_, holds) = comparison(code, &flow.blocks[at]).expect("only comparisons are entered");
            for (edge, allowed) in flow.blocks[at].edges.iter().zip(holds) {
                let ranges = ranges.iter().flat_map(|a| allowed.iter().filter_map(|b| a.intersect(*b))).collect();
                let next = &flow.blocks[edge.target];
                let is_private = dominators.predecessors[edge.target].len() == 1 && edge.assigns.is_empty();
                if is_private
                    && next.statements.is_empty()
                    && comparison(code, next).is_some_and(|(tested, _)| tested == value)
                {
                    pending.push((edge.target, ranges));
                    inner.push(edge.target);
                } else {
                    leaves.push((ranges, edge.clone()));
                }
            }
        }
        let width = |ranges: &[Range]| ranges.iter().map(|it| it.high - it.low + 1).sum::<i128>();
        let Some(default) = leaves.iter().max_by_key(|(ranges, _)| width(ranges)).map(|(_, edge)| edge.clone()) else {
            continue;
        };
        leaves.retain(|(_, edge)| *edge != default);
        if leaves.len() < FEWEST_CASES || leaves.iter().any(|(ranges, _)| width(ranges) > WIDEST_CASE) {
            continue;
        }
        let each = |(ranges, edge): (Vec<Range>, Edge)| {
            ranges.into_iter().flat_map(|it| it.low..=it.high).map(move |case| (case, edge.clone()))
        };
        let mut cases: Vec<(i128, Edge)> = leaves.into_iter().flat_map(each).collect();
        cases.sort_by_key(|&(case, _)| case);
        let cases = cases.into_iter().map(|(case, edge)| (case as u64 & Type::I32.mask(), edge)).collect();
        (flow.blocks[block].exit, flow.blocks[block].edges) = switch(value, cases, default);
        inner.into_iter().for_each(|it| absorbed[it] = true);
        code.count("switch");
    }
}

/// The value that a block compares with a constant, and the values that take each edge.
fn comparison(code: &Code, block: &FlowBlock) -> Option<(Expr, [Vec<Range>; 2])> {
    let Exit::Branch(condition) = block.exit else { return None };
    let Op::Compare(relation, reloom_ir::Sign::Signed) = code.op_of(condition)? else { return None };
    let (value, constant) = (code[condition].operands[0], code.as_signed(code[condition].operands[1])?);
    let Range { low, high } = Range::of(Type::I32);
    let parts = [Range { low, high: constant - 1 }, Range::just(constant), Range { low: constant + 1, high }];
    let taken = |relation: Relation| parts.into_iter().filter(|part| relation.holds(part.low, constant)).collect();
    (code.ty(value) == Type::I32).then(|| (value, [taken(relation), taken(relation.negated())]))
}
