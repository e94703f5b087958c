//! Finds the steps by which one thread waits for another.

use reloom_ir::graph::Block;
use reloom_ir::{AtomicOp, Effect, Ordering, Scope, Type};
use rustc_hash::FxHashSet;

use crate::{Action, Flow, Id, Kind, Step, StepId};

/// Whether it is only of use to a thread that deals with others. An acquire for the block may be mere padding.
pub fn orders(step: &Step) -> bool {
    match step.action {
        Action::Effect(Effect::Fence(ordering, scope)) => (ordering, scope) != (Ordering::Acquire, Scope::Block),
        Action::Effect(Effect::Sleep) => true,
        _ => false,
    }
}

/// What a swap expects, unless that is a constant, as with a lock.
fn computed_expectation(flow: &Flow, step: &Step) -> Option<Id> {
    let is_swap = matches!(step.action, Action::Effect(Effect::Atomic(AtomicOp::CompareExchange, _)));
    step.operands.get(1).copied().filter(|&it| is_swap && flow.dag.constant_of(it).is_none())
}

/// The loads whose value only an atomic swap relies on, which tries again if it was stale.
pub fn first_guesses(flow: &Flow) -> FxHashSet<StepId> {
    let mut pending: Vec<Id> =
        flow.placed_steps().into_iter().filter_map(|step| computed_expectation(flow, &flow.steps[step])).collect();
    let (mut seen, mut loads) = (FxHashSet::default(), FxHashSet::default());
    while let Some(id) = pending.pop() {
        match flow.dag[id].kind {
            _ if !seen.insert(id) => {}
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
            Kind::Result(step, _) | Kind::ResultPair(step, _) => {
                loads.extend(flow.steps[step].access().is_some_and(|it| !it.is_strong()).then_some(step));
            }
            _ => {}
        }
    }
    loads
}

/// The phis and the steps of a loop that these values are computed from.
fn sources(flow: &Flow, blocks: &FxHashSet<Block>, steps: &FxHashSet<StepId>, mut pending: Vec<Id>) -> Vec<Id> {
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        match flow.dag[id].kind {
            _ if !seen.insert(id) => {}
            Kind::Phi(phi, block) if blocks.contains(&block) => {
                found.push(id);
                pending.extend(flow.sources(phi));
            }
            Kind::Result(step, _) | Kind::ResultPair(step, _) if steps.contains(&step) => {
                found.push(id);
                // A vote or a shuffle hands on what it is given.
                pending.extend(flow.steps[step].operands.iter().filter(|_| flow.steps[step].access().is_none()));
            }
            _ => pending.extend(flow.dag[id].operands()),
        }
    }
    found
}

/// A read of one address on which a loop with no barrier branches.
pub struct Poll {
    pub step: StepId,
    /// Nothing else that changes decides whether the loop ends, and the loop writes nothing.
    pub is_only_way_out: bool,
}

pub fn polls(flow: &Flow, is_barrier: fn(&Step) -> bool) -> Vec<Poll> {
    let (guesses, mut polls) = (first_guesses(flow), Vec::new());
    for blocks in flow.loops() {
        let steps: FxHashSet<StepId> = blocks.iter().flat_map(|&block| &flow.blocks[block].steps).copied().collect();
        if steps.iter().any(|&step| is_barrier(&flow.steps[step])) {
            continue;
        }
        let selectors = blocks.iter().filter_map(|&block| flow.blocks[block].exit.selector).collect();
        let deciding = sources(flow, &blocks, &steps, selectors);
        let is_poll = |&id: &StepId| {
            let step = &flow.steps[id];
            let is_update = guesses.contains(&id) || computed_expectation(flow, step).is_some();
            step.access().is_some() && !is_update && sources(flow, &blocks, &steps, vec![step.operands[0]]).is_empty()
        };
        let reads = deciding.iter().filter_map(|&id| flow.dag[id].kind.step());
        let is_write =
            |&step: &StepId| matches!(flow.steps[step].action, Action::Effect(Effect::Store(_) | Effect::Atomic(..)));
        let counts =
            deciding.iter().any(|&id| matches!(flow.dag[id].kind, Kind::Phi(..)) && flow.dag[id].ty != Type::Bool);
        let is_only_way_out = !counts && !steps.iter().any(is_write);
        polls.extend(reads.filter(is_poll).map(|step| Poll { step, is_only_way_out }));
    }
    polls
}
