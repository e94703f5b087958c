//! Removes votes on, and reads of, a value that is the same in every lane that is on.
//!
//! Scalar code cannot do floats, so even a condition that the whole wave shares goes through a lane mask:
//! `ballot(c) != 0` becomes `c`, and `v_readfirstlane` of `x` becomes `x`.

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_flow::{Action, Dag, Flow, Id, Kind, Step, StepId, Substitution};
use reloom_ir::graph::{Block, Dominators, Graph};
use reloom_ir::{Builtin, Effect, Op, Relation, Space, WaveOp};
use rustc_hash::FxHashSet;

use crate::translation::Translation;
use crate::values::Own;

struct Divergence<'a> {
    flow: &'a Flow,
    /// The two warps of a wave may get different answers from their own collectives.
    pairs_warps: bool,
    blocks: SecondaryMap<StepId, Block>,
    /// Where lanes meet that came different ways.
    joins: FxHashSet<Block>,
    /// For each block, the loops round it that lanes leave at different times, each named by the side of the branch that
    /// stays, and whether the block is out of reach of lanes that have left.
    loop_exits: SecondaryMap<Block, Vec<(Block, bool)>>,
    /// Values that are uniform as some block sees them.
    proved: FxHashSet<(Id, Block)>,
}

pub fn remove_exchanges(translation: &mut Translation) {
    let flow = &translation.flow;
    let tested_ballot = |id: Id| {
        let Kind::Op(op @ Op::Compare(Relation::Eq | Relation::Ne, _)) = flow.dag[id].kind else { return None };
        let (word, _) = flow.dag.as_with(id, op).filter(|&(_, bits)| bits == 0)?;
        let Kind::Result(step, _) = flow.dag[word].kind else { return None };
        matches!(flow.steps[step].action, Action::Exchange(Effect::Vote(_) | Effect::Wave(WaveOp::Ballot)))
            .then_some((Some(id), step))
    };
    let placed: FxHashSet<StepId> = flow.placed_steps().into_iter().collect();
    let reads = translation.first_lane_reads.iter().filter(|step| placed.contains(step)).map(|&step| (None, step));
    let mut candidates: Vec<(Option<Id>, StepId)> =
        flow.live().into_iter().filter_map(tested_ballot).chain(reads).collect();
    if candidates.is_empty() {
        return;
    }
    let mut divergence = Divergence::of(flow, &translation.partings, translation.pairs_warps);
    candidates.retain(|&(_, step)| divergence.is_uniform(exchanged(&flow.steps[step])[0], divergence.blocks[step]));
    let (flow, mut substitution) = (&mut translation.flow, Substitution::default());
    for (test, step) in candidates {
        let value = exchanged(&flow.steps[step])[0];
        match test {
            Some(test) if matches!(flow.dag[test].kind, Kind::Op(Op::Compare(Relation::Ne, _))) => {
                substitution.insert(test, value)
            }
            Some(test) => substitution.insert(test, flow.dag.not(value)),
            None => substitution.insert(flow.result(step, 0), value),
        }
    }
    flow.substitute(substitution);
}

/// The operands of a vote or a shuffle, without the mask that those of a warp have.
fn exchanged(step: &Step) -> &[Id] {
    &step.operands[usize::from(!matches!(step.action, Action::Exchange(Effect::Wave(_))))..]
}

/// Whether a lane that gets here does nothing more.
fn only_ends(flow: &Flow, start: Block) -> bool {
    let chain = std::iter::successors(Some(start), |&block| flow.blocks[block].exit.targets.first().copied());
    let mut idle = chain
        .take(flow.blocks.len())
        .map(|block| &flow.blocks[block])
        .take_while(|it| it.steps.is_empty() && it.exit.selector.is_none());
    idle.any(|block| block.exit.targets.is_empty())
}

/// From `start`, up to and including the blocks at which to stop.
fn reach<'a>(start: Block, stops: [Option<Block>; 2], next: impl Fn(Block) -> &'a [Block]) -> FxHashSet<Block> {
    let (mut pending, mut reached) = (vec![start], FxHashSet::default());
    while let Some(block) = pending.pop() {
        if reached.insert(block) && !stops.contains(&Some(block)) {
            pending.extend(next(block));
        }
    }
    reached
}

impl<'a> Divergence<'a> {
    fn of(flow: &'a Flow, partings: &[Block], pairs_warps: bool) -> Self {
        let (dominators, mut blocks) = (flow.dominators(), SecondaryMap::with_default(Graph::ENTRY));
        let mut successors: SecondaryMap<Block, &[Block]> = SecondaryMap::new();
        for &block in &dominators.order {
            flow.blocks[block].steps.iter().for_each(|&step| blocks[step] = block);
            successors[block] = &flow.blocks[block].exit.targets;
        }
        // Lanes that end meet no others again.
        for &block in partings {
            if let Some(side) =
                successors[block].iter().position(|&it| only_ends(flow, it)).filter(|_| successors[block].len() == 2)
            {
                successors[block] = &successors[block][1 - side..2 - side];
            }
        }
        // In the reversed graph, 0 is the end and each block is one further on.
        let mut reversed: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for block in reach(Graph::ENTRY, [None; 2], |block| successors[block]) {
            let targets =
                successors[block].iter().map(|it| it.index() + 1).chain(successors[block].is_empty().then_some(0));
            targets.for_each(|target| reversed[Block::new(target)].push(Block::new(block.index() + 1)));
        }
        let after = Dominators::new(flow.blocks.len() + 1, |block| reversed[block].iter().copied());
        let (mut joins, mut loop_exits) = (FxHashSet::default(), SecondaryMap::<Block, Vec<(Block, bool)>>::new());
        for &branch in partings {
            let (&[first, second], shifted) = (successors[branch], Block::new(branch.index() + 1)) else { continue };
            let meeting = after
                .is_reachable(shifted)
                .then(|| after.parent(shifted).index().checked_sub(1))
                .flatten()
                .map(Block::new);
            let sides = [first, second].map(|side| reach(side, [meeting, Some(branch)], |block| successors[block]));
            joins.extend(sides[0].intersection(&sides[1]));
            for (side, (staying, leaving)) in [first, second].into_iter().zip([(0, 1), (1, 0)]) {
                for &block in
                    sides[staying].iter().filter(|&&it| sides[staying].contains(&branch) && Some(it) != meeting)
                {
                    loop_exits[block].push((side, !sides[leaving].contains(&block)));
                }
            }
        }
        Self { flow, pairs_warps, blocks, joins, loop_exits, proved: FxHashSet::default() }
    }

    fn is_uniform(&mut self, root: Id, block: Block) -> bool {
        let (flow, mut pending, mut seen) = (self.flow, vec![(root, block)], FxHashSet::default());
        while let Some((id, user)) = pending.pop() {
            if self.proved.contains(&(id, user)) || !seen.insert((id, user)) {
                continue;
            }
            let is_current = |home: Block| {
                self.loop_exits[home].iter().all(|&(side, _)| self.loop_exits[user].contains(&(side, true)))
            };
            let is_uniform = match flow.dag[id].kind {
                Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)) => false,
                kind if [Own::ThreadIndices, Own::LaneBit, Own::UpperHalf].iter().any(|it| it.kind() == kind) => false,
                Kind::Phi(phi, home) => {
                    pending.extend(flow.incoming[phi].iter().map(|&(from, source)| (source, from)));
                    is_current(home) && !self.joins.contains(&home)
                }
                Kind::Result(step, _) | Kind::ResultPair(step, _) => {
                    let (data, home) = (&flow.steps[step], self.blocks[step]);
                    let deciding = match &data.action {
                        Action::Effect(Effect::Load(access))
                            if matches!(access.space, Space::Global | Space::Shared) =>
                        {
                            data.operands[0]
                        }
                        Action::Exchange(Effect::Wave(WaveOp::Ballot)) => Dag::ZERO,
                        Action::Exchange(Effect::Wave(WaveOp::Shuffle)) => data.operands[1],
                        Action::Exchange(Effect::Vote(_)) if !self.pairs_warps => Dag::ZERO,
                        Action::Exchange(Effect::Shuffle(_)) if !self.pairs_warps => data.operands[2],
                        _ => return false,
                    };
                    pending.extend([(deciding, home), (data.guard, home)]);
                    is_current(home)
                }
                _ => {
                    pending.extend(flow.dag[id].operands().iter().map(|&operand| (operand, user)));
                    true
                }
            };
            if !is_uniform {
                return false;
            }
        }
        self.proved.extend(seen);
        true
    }
}
