//! Undoes a second round of unrolling, which puts faster copies of a loop before it.
//!
//! `while (n > 12) 4 * body; if (n > 4) 2 * body; if (n != 0) do body; while (n != 0);` becomes the last loop alone, if
//! [`crate::symbolic`] proves that the copies only run ahead of it.

use reloom_analysis::{Code, Subject, assign, assigned_in, expressions_in};
use reloom_ir::Type;
use reloom_ir::graph::{Block, Dominators};
use reloom_ir::tree::{Statement, StatementKind, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Exit, Flow, FlowBlock};
use crate::symbolic::{self, Claim, Failure, Jump, Plain};

/// Compilers unroll twice only loops with small bodies.
const MOST_BLOCKS: usize = 256;
/// How many branches may stand between the start of the construct and the plain loop.
const MOST_BRANCHES: usize = 4;
/// In edges. The way past the copies is the one that computes least, however many blocks it crosses.
const STATEMENT_WORK: usize = 4;

/// Says whether anything changed.
pub(super) fn remove(code: &mut Code, flow: &mut Flow) -> bool {
    let (dominators, mut changed) = (flow.dominators(), false);
    for &header in dominators.order.iter().rev().filter(|&&it| is_header(&dominators, it)) {
        let Some(construct) = Construct::before(flow, &dominators, header) else { continue };
        if let Err(reason) = construct.is_needless(code, flow, &dominators) {
            code.log.remarks.add(flow.blocks[construct.start].lines.first(), Subject::SecondUnrolling, reason);
            continue;
        }
        // In a loop of several blocks, the copies' effects cannot be told apart by their order within one.
        if let [plain] = construct.plain[..] {
            let copies: Vec<_> = construct.fast.iter().flat_map(|&it| flow.blocks[it].statements.clone()).collect();
            crate::origins::absorb(code, &copies, &mut flow.blocks[plain].statements);
        }
        for (block, edge) in construct.shortcut {
            let block = &mut flow.blocks[block];
            (block.exit, block.edges) = (Exit::Jump, vec![block.edges[edge].clone()]);
        }
        code.count("second unrolling");
        changed = true;
    }
    changed
}

fn is_header(dominators: &Dominators, block: Block) -> bool {
    dominators.predecessors[block].iter().any(|&from| dominators.dominates(block, from))
}

struct Construct {
    start: Block,
    header: Block,
    /// The edge that each block takes on the way from `start` past the fast copies to `header`.
    shortcut: Vec<(Block, usize)>,
    /// The blocks between `start` and the plain loop, and those from its header on.
    fast: Vec<Block>,
    plain: Vec<Block>,
}

impl Construct {
    fn before(flow: &Flow, dominators: &Dominators, header: Block) -> Option<Self> {
        let (plain, ends) = blocks_from(flow, header, |it| dominators.dominates(header, it))?;
        let end = Some(ends.first().copied()).filter(|_| ends.len() <= 1)?;
        let above =
            std::iter::successors(Some(header), |&it| Some(dominators.parent(it)).filter(|&parent| parent != it));
        let (start, mut fast) = above.skip(1).take(MOST_BRANCHES).find_map(|start| {
            let is_inside = |it: Block| dominators.dominates(start, it) && it != header && Some(it) != end;
            let (fast, exits) = blocks_from(flow, start, is_inside)?;
            let is_closed = exits.iter().all(|&it| it == header || Some(it) == end);
            // A loop that never leads to the plain one is the other half of an unswitched loop, and no copy.
            let leads_on =
                |it: Block| blocks_from(flow, it, is_inside).is_some_and(|(_, exits)| exits.contains(&header));
            let loops: Vec<Block> = fast[1..].iter().copied().filter(|&it| is_header(dominators, it)).collect();
            (is_closed && !loops.is_empty() && loops.into_iter().all(leads_on)).then_some((start, fast))
        })?;
        fast.sort_by_key(|&it| dominators.rank(it));
        // The way with the least work, among those that have no effects.
        let mut ways = FxHashMap::from_iter([(start, (0, Vec::new()))]);
        for &block in &fast {
            let (data, Some((work, way))) = (&flow.blocks[block], ways.get(&block).cloned()) else { continue };
            let is_pure = data.statements.iter().all(|it| matches!(it.kind, StatementKind::Assign(_)));
            for (at, edge) in
                data.edges.iter().enumerate().filter(|_| block == start || is_pure && !is_header(dominators, block))
            {
                let work = work + 1 + STATEMENT_WORK * data.statements.len();
                if ways.get(&edge.target).is_none_or(|&(least, _)| work < least) {
                    ways.insert(edge.target, (work, [&way[..], &[(block, at)]].concat()));
                }
            }
        }
        let (_, shortcut) = ways.remove(&header)?;
        Some(Self { start, header, shortcut, fast: fast.split_off(1), plain })
    }

    /// The variables that the construct sets, on the edges from its start too.
    fn assigned(&self, flow: &Flow) -> FxHashSet<Variable> {
        let inside = || self.fast.iter().chain(&self.plain);
        let edges = inside().chain([&self.start]).flat_map(|&it| &flow.blocks[it].edges);
        let mut assigned: FxHashSet<Variable> = edges.flat_map(|it| &it.assigns).map(|&(target, _)| target).collect();
        assigned.extend(inside().flat_map(|&it| assigned_in(&flow.blocks[it].statements)));
        assigned
    }

    /// The variables that the rest of the function reads.
    fn read_outside(&self, code: &Code, flow: &Flow, dominators: &Dominators) -> impl Iterator<Item = Variable> {
        let mut read = Vec::new();
        for &at in dominators.order.iter().filter(|it| !self.fast.contains(it) && !self.plain.contains(it)) {
            let block = &flow.blocks[at];
            let assigns = block.edges.iter().flat_map(|it| &it.assigns);
            read.extend(expressions_in(&block.statements).into_iter().chain(assigns.map(|&(_, value)| value)));
            read.extend(block.exit.expressions());
        }
        code.variables_in(read).into_iter()
    }

    fn is_needless(&self, code: &mut Code, flow: &Flow, dominators: &Dominators) -> Result<(), Failure> {
        let assigned = self.assigned(flow);
        let mut outputs: Vec<_> =
            self.read_outside(code, flow, dominators).filter(|it| assigned.contains(it)).collect();
        // Every way out of the construct returns here, so a flag tells those that go on after it.
        let (joined, goes_on, yes) = (code.variable(Type::Bool), code.variable(Type::Bool), code.truth(true));
        outputs.push(goes_on);
        let leaving = |target: Block| vec![assign(if target == self.header { joined } else { goes_on }, yes)];
        let branch = FlowBlock { statements: Vec::new(), ..flow.blocks[self.start].clone() };
        let unrolled = statements_of(code, flow, branch, &self.fast, &leaving)?;
        let mut plain = Vec::new();
        for &(block, edge) in &self.shortcut {
            plain.extend(flow.blocks[block].statements.iter().filter(|_| block != self.start).cloned());
            plain.push(StatementKind::Assign(flow.blocks[block].edges[edge].assigns.clone()).into());
        }
        let entry =
            FlowBlock { edges: vec![Edge { target: self.header, assigns: Vec::new() }], ..FlowBlock::default() };
        plain.extend(statements_of(code, flow, entry, &self.plain, &leaving)?);
        let claim = Claim {
            unrolled: &unrolled,
            plain: Plain::of(&plain)?,
            outputs: &outputs,
            ranges: &FxHashMap::default(),
            ending: Jump::Return,
        };
        symbolic::prove_run_ahead(code, &claim, joined)
    }
}

/// Some blocks as structured statements. An edge to any other block runs what `leaving` gives for it, and returns.
fn statements_of(
    code: &mut Code,
    flow: &Flow,
    entry: FlowBlock,
    blocks: &[Block],
    leaving: &dyn Fn(Block) -> Vec<Statement>,
) -> Result<Vec<Statement>, Failure> {
    let mut part =
        Flow { blocks: [entry].into_iter().chain(blocks.iter().map(|&it| flow.blocks[it].clone())).collect() };
    let mut names: FxHashMap<Block, Block> = blocks.iter().copied().zip(part.blocks.keys().skip(1)).collect();
    for block in part.blocks.keys() {
        for at in 0..part.blocks[block].edges.len() {
            let target = part.blocks[block].edges[at].target;
            let exit =
                || FlowBlock { statements: leaving(target), exit: Exit::Return(Vec::new()), ..FlowBlock::default() };
            part.blocks[block].edges[at].target = *names.entry(target).or_insert_with(|| part.blocks.push(exit()));
        }
    }
    super::structure::structure(code, part).ok_or("the copies nest too deeply")
}

/// The blocks that `first` leads to while they are inside, and the others at which that stops.
fn blocks_from(flow: &Flow, first: Block, is_inside: impl Fn(Block) -> bool) -> Option<(Vec<Block>, Vec<Block>)> {
    let (mut inside, mut exits, mut at) = (vec![first], Vec::new(), 0);
    while let Some(&block) = inside.get(at) {
        for target in flow.blocks[block].edges.iter().map(|it| it.target) {
            let list = if is_inside(target) { &mut inside } else { &mut exits };
            if !list.contains(&target) {
                list.push(target);
            }
        }
        at = Some(at + 1).filter(|&it| it < MOST_BLOCKS)?;
    }
    Some((inside, exits))
}
