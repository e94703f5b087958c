//! Undoes a second round of unrolling, which puts faster copies of a loop before it.
//!
//! `while (n > 12) 4 * body; if (n > 4) 2 * body; if (n != 0) do body; while (n != 0);` becomes the last loop alone, if
//! that does the same for every count up to several rounds of the largest copy.

use reloom_ir::graph::{Block, Dominators};
use reloom_ir::tree::{Expr, StatementKind, Variable};
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Exit, Flow, FlowBlock};
use crate::algebra::Overflow;
use crate::code::{Code, assigned_in, expressions_in};
use crate::trial::{LONG_SAMPLES, Outcome, Run, Sample, Side, Trial, mix};

const MOST_BLOCKS: usize = 256;
/// How many branches may stand between the start of the construct and the plain loop.
const MOST_BRANCHES: usize = 4;
const MOST_CONTROLS: usize = 8;
const SAMPLES: u64 = 600;
/// Every count of the plain loop's iterations up to this is compared.
const MOST_TRIPS: usize = 16;
/// The bounds within which the values that decide the count are drawn, for loops with small and with large steps.
const REACHES: [i64; 4] = [24, 80, 600, 20_000];

/// Says whether anything changed.
pub(super) fn remove(code: &mut Code, flow: &mut Flow) -> bool {
    let (dominators, mut changed) = (flow.dominators(), false);
    for &header in dominators.order.iter().rev().filter(|&&it| is_header(&dominators, it)) {
        let Some(construct) = Construct::before(flow, &dominators, header) else { continue };
        if construct.is_needless(code, flow, &dominators).is_some() {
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
    }
    changed
}

fn is_header(dominators: &Dominators, block: Block) -> bool {
    dominators.predecessors[block].iter().any(|&from| dominators.dominates(block, from))
}

/// An edge that a run took: the block that it leaves, its number there, and its target.
type Step = (Block, usize, Block);

struct Construct {
    start: Block,
    header: Block,
    /// The edge that each block takes on the way from `start` past the fast copies to `header`.
    shortcut: Vec<(Block, usize)>,
    /// The blocks between `start` and the plain loop, and those from its header on.
    fast: Vec<Block>,
    plain: Vec<Block>,
    /// Where both lead, unless they return.
    end: Option<Block>,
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
            let leads_on = |it: Block| blocks_from(flow, it, is_inside).is_some_and(|it| it.1.contains(&header));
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
                let work = work + 1 + 4 * data.statements.len();
                if ways.get(&edge.target).is_none_or(|known| work < known.0) {
                    ways.insert(edge.target, (work, [&way[..], &[(block, at)]].concat()));
                }
            }
        }
        Some(Self { start, header, shortcut: ways.remove(&header)?.1, fast: fast.split_off(1), plain, end })
    }

    /// What the plain loop's tests are computed from, outside the construct, and every variable on the way there.
    fn controls(&self, code: &Code, flow: &Flow) -> (Vec<Expr>, FxHashSet<Variable>) {
        let on_the_way = self.shortcut.iter().map(|&(block, edge)| &flow.blocks[block].edges[edge]);
        let edges = on_the_way.chain(self.plain.iter().flat_map(|&it| &flow.blocks[it].edges));
        let assigns: Vec<(Variable, Expr)> = edges.flat_map(|it| it.assigns.clone()).collect();
        let tests = [self.start].into_iter().chain(self.plain.iter().copied()).map(|it| &flow.blocks[it].exit);
        let mut pending: Vec<Expr> =
            tests.filter_map(|it| if let Exit::Branch(test) = it { Some(*test) } else { None }).collect();
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(root) = pending.pop() {
            for leaf in code.leaves([root]).into_iter().filter(|&it| seen.insert(it)) {
                let before = pending.len();
                pending.extend(assigns.iter().filter(|it| code.as_variable(leaf) == Some(it.0)).map(|it| it.1));
                let is_input = pending.len() == before && !matches!(code.op_of(leaf), Some(Op::Address(_)));
                found.extend((is_input && code.ty(leaf).is_integer()).then_some(leaf));
            }
        }
        (found, seen.into_iter().filter_map(|it| code.as_variable(it)).collect())
    }

    /// The plain loop with only what its tests need, which tells cheaply how often a sample would run it.
    fn skeleton(&self, flow: &Flow, needed: &FxHashSet<Variable>) -> FxHashMap<Block, FlowBlock> {
        let reduce = |at: Block| {
            let mut block = flow.blocks[at].clone();
            block.statements.retain(|it| it.targets().iter().any(|it| needed.contains(it)));
            block.edges.iter_mut().for_each(|edge| edge.assigns.retain(|it| needed.contains(&it.0)));
            (at, block)
        };
        self.shortcut.iter().map(|it| it.0).chain(self.plain.iter().copied()).map(reduce).collect()
    }

    /// The variables that the construct sets, on the edges from its start too.
    fn assigned(&self, flow: &Flow) -> FxHashSet<Variable> {
        let inside = || self.fast.iter().chain(&self.plain);
        let edges = inside().chain([&self.start]).flat_map(|&it| &flow.blocks[it].edges);
        let mut assigned: FxHashSet<Variable> = edges.flat_map(|it| &it.assigns).map(|it| it.0).collect();
        assigned.extend(inside().flat_map(|&it| assigned_in(&flow.blocks[it].statements)));
        assigned
    }

    /// The variables that the rest of the function reads.
    fn read_outside(&self, code: &Code, flow: &Flow, dominators: &Dominators) -> impl Iterator<Item = Variable> {
        let mut read = Vec::new();
        for &at in dominators.order.iter().filter(|it| !self.fast.contains(it) && !self.plain.contains(it)) {
            let block = &flow.blocks[at];
            let assigns = block.edges.iter().flat_map(|it| &it.assigns);
            read.extend(expressions_in(&block.statements).into_iter().chain(assigns.map(|it| it.1)));
            read.extend(block.exit.expressions());
        }
        code.variables_in(read).into_iter()
    }

    /// Whether the copies choose between values where the plain loop does not. Samples may never meet such a case.
    fn copies_choose_more(&self, code: &Code, flow: &Flow, assigned: &FxHashSet<Variable>) -> bool {
        let assigns = |at: &Block| flow.blocks[*at].edges.iter().flat_map(|it| &it.assigns);
        // Conditions that change from copy to copy cannot be told apart, so they count as one.
        let choices = |blocks: &[Block]| -> FxHashSet<Option<Expr>> {
            let computed = blocks.iter().flat_map(|&it| expressions_in(&flow.blocks[it].statements));
            let values = code.reachable(computed.chain(blocks.iter().flat_map(assigns).map(|it| it.1)));
            let numbers = values.into_iter().filter(|&it| code.ty(it) != Type::Bool);
            let conditions =
                numbers.flat_map(|it| code[it].operands.iter().copied()).filter(|&it| code.ty(it) == Type::Bool);
            conditions.map(|it| Some(it).filter(|&it| !code.mentions(it, assigned))).collect()
        };
        !choices(&self.fast).is_subset(&choices(&self.plain))
    }

    /// Whether the samples have entered each block of the copies, and gone both ways at each test that names a count.
    fn has_covered(&self, code: &Code, flow: &Flow, taken: &FxHashSet<Step>) -> bool {
        let names_count = |test: Expr| {
            code.reachable([test]).into_iter().any(|it| {
                matches!(code.op_of(it), Some(Op::Compare(..)))
                    && code.as_signed(code[it].operands[1]).is_some_and(|it| it.abs() > 1)
            })
        };
        self.fast.iter().all(|&at| {
            let block = &flow.blocks[at];
            let goes_both_ways =
                || block.edges.iter().enumerate().all(|(edge, it)| taken.contains(&(at, edge, it.target)));
            taken.iter().any(|it| it.2 == at)
                && (goes_both_ways() || !matches!(block.exit, Exit::Branch(it) if names_count(it)))
        })
    }

    fn is_needless(&self, code: &mut Code, flow: &Flow, dominators: &Dominators) -> Option<()> {
        let assigned = self.assigned(flow);
        (!self.copies_choose_more(code, flow, &assigned)).then_some(())?;
        let (controls, needed) = Some(self.controls(code, flow)).filter(|it| it.0.len() <= MOST_CONTROLS)?;
        let (skeleton, whole) = (self.skeleton(flow, &needed), |at: Block| &flow.blocks[at]);
        let outputs: Vec<_> = self.read_outside(code, flow, dominators).filter(|it| assigned.contains(it)).collect();
        let mut trial = Trial::new(code, Overflow::Wraps);
        let (mut compared, mut long, mut taken) = ([0; MOST_TRIPS + 1], 0, FxHashSet::default());
        let mut is_covered = false;
        for seed in 0..SAMPLES * REACHES.len() as u64 {
            let draw = |&leaf: &Expr| {
                let reach = if mix((seed, leaf, 0)).is_multiple_of(3) { 4 } else { REACHES[(seed / SAMPLES) as usize] };
                (leaf, (mix((seed, leaf)) as i64 % reach) as u64 & trial.code.ty(leaf).mask())
            };
            let sample = Sample { seed, given: controls.iter().map(draw).collect() };
            let mut path = Vec::new();
            self.run(trial.start(&sample), &|at| &skeleton[&at], &self.shortcut, MOST_TRIPS, &[], &mut path);
            let foreseen = path.drain(..).filter(|it| it.2 == self.header).count();
            let is_lacking = seed >= SAMPLES / 2 && !is_covered;
            let limit = |trips: usize| if is_lacking || trips <= 2 { 8 } else { 2 };
            let is_wanted = compared.get(foreseen).map_or(long < LONG_SAMPLES, |&it| it < limit(foreseen));
            let mut run = |run: Run, forced: &[_], most_trips| {
                let outcome = self.run(run, &whole, forced, most_trips, &outputs, &mut path);
                (outcome, path.iter().filter(|it| it.2 == self.header).count())
            };
            let (actual, trips) = if is_wanted && foreseen <= MOST_TRIPS {
                run(trial.start(&sample), &self.shortcut, MOST_TRIPS)
            } else {
                (None, foreseen)
            };
            if is_wanted && trips <= MOST_TRIPS {
                let actual = actual?;
                let original = trial.start(&sample).with_fuel(actual.fuel_for_other(Side::Replacement));
                run(original, &[], MOST_TRIPS).0?.admits(&actual).then_some(())?;
                compared[trips] += 1;
                taken.extend(path);
                is_covered = is_covered || self.has_covered(trial.code, flow, &taken);
            } else if is_wanted && long < LONG_SAMPLES {
                long += 1;
                if let (Some(expected), _) = run(trial.start(&sample).brief(), &[], usize::MAX) {
                    let plain = trial.start(&sample).with_fuel(expected.fuel_for_other(Side::Original));
                    expected.admits(&run(plain, &self.shortcut, usize::MAX).0?).then_some(())?;
                }
            }
            if seed >= SAMPLES / 2 && compared[1..].iter().all(|&it| it > 0) && is_covered {
                return Some(());
            }
        }
        None
    }

    /// Runs from the exit of `start`, taking the `forced` edges, and adds the edges on the way to `path`.
    fn run<'f>(
        &self,
        mut run: Run,
        blocks: &dyn Fn(Block) -> &'f FlowBlock,
        forced: &[(Block, usize)],
        most_trips: usize,
        outputs: &[Variable],
        path: &mut Vec<Step>,
    ) -> Option<Outcome> {
        let (mut at, mut trips) = (self.start, 0);
        loop {
            let block = blocks(at);
            let number = match (forced.iter().find(|it| it.0 == at), &block.exit) {
                (Some(&(_, edge)), _) => edge,
                (_, Exit::Jump) => 0,
                (_, &Exit::Branch(condition)) => usize::from(!run.holds(condition)),
                (_, Exit::Return(values)) if values.is_empty() && self.end.is_none() => break,
                _ => return None,
            };
            let edge = block.edges.get(number)?;
            run.assign(&edge.assigns)?;
            path.push((at, number, edge.target));
            at = edge.target;
            if Some(at) == self.end {
                break;
            }
            trips += usize::from(at == self.header);
            run.list(Some(&blocks(at).statements).filter(|_| trips <= most_trips)?)?;
        }
        Some(run.outcome(outputs))
    }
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
