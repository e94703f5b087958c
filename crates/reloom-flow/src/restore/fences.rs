//! Puts together again the orders that a back end spells as separate instructions.
//!
//! A release and then an acquire are one fence. A release before a strong write, or an acquire after a strong read,
//! is that access's order.

use reloom_ir::{Access, Effect, Ordering, Scope, Space};
use rustc_hash::FxHashSet;

use crate::{Action, Dag, Flow, Step, StepId};

/// The steps of each row of blocks that can only run one after another.
fn straight_runs(flow: &Flow) -> Vec<Vec<StepId>> {
    let dominators = flow.dominators();
    let continues =
        |block| matches!(dominators.predecessors[block][..], [from] if flow.blocks[from].exit.selector.is_none());
    let run = |&first| {
        let next = |&block: &_| flow.blocks[block].exit.targets.first().copied().filter(|&it| continues(it));
        std::iter::successors(Some(first), next).flat_map(|block| &flow.blocks[block].steps).copied().collect()
    };
    dominators.order.iter().filter(|&&block| !continues(block)).map(run).collect()
}

fn fence_of(step: &Step) -> Option<(Ordering, Scope)> {
    match step.action {
        Action::Effect(Effect::Fence(ordering, scope)) => Some((ordering, scope)),
        _ => None,
    }
}

/// The first of these steps that can run if the fence does, and is not one to pass.
fn neighbour<'a>(
    flow: &Flow,
    fence: StepId,
    steps: impl Iterator<Item = &'a StepId>,
    may_pass: impl Fn(&Step, Access) -> bool,
) -> Option<StepId> {
    let guard = flow.steps[fence].guard;
    let matters = |step: &Step| match &step.action {
        _ if flow.dag.decides(guard, step.guard) == Some(false) => false,
        Action::Effect(Effect::Fence(..) | Effect::Barrier(..) | Effect::WarpSync | Effect::Call(_)) => true,
        Action::Effect(Effect::Assembly(_) | Effect::Intrinsic(_) | Effect::Wave(_)) | Action::CallAddress => true,
        _ => step.access().is_some_and(|it| !may_pass(step, it)),
    };
    steps.copied().find(|&step| matters(&flow.steps[step]))
}

/// An instruction that acquires only shows whether its scope is the block's.
fn acquires_for(fence: Scope, other: Scope) -> bool {
    (fence == Scope::Block) == (other == Scope::Block)
}

fn join_halves(flow: &mut Flow, run: &[StepId], gone: &mut FxHashSet<StepId>) {
    for (index, &step) in run.iter().enumerate() {
        let Some((Ordering::Acquire, scope)) = fence_of(&flow.steps[step]) else { continue };
        let is_uncached =
            |_: &Step, access: Access| !access.is_strong() && !matches!(access.space, Space::Global | Space::Generic);
        let earlier = run[..index].iter().rev().filter(|it| !gone.contains(it));
        let Some(first) = neighbour(flow, step, earlier, is_uncached) else { continue };
        let Some((ordering, wider)) = fence_of(&flow.steps[first]) else { continue };
        if ordering.releases() && acquires_for(scope, wider) && flow.steps[first].guard == flow.steps[step].guard {
            let whole = if ordering == Ordering::Release { Ordering::AcquireRelease } else { ordering };
            flow.steps[first].action = Action::Effect(Effect::Fence(whole, wider));
            gone.insert(step);
        }
    }
}

/// Whether the step is a strong access that a fence of this order is for.
fn is_served(step: &Step, side: Ordering) -> bool {
    match step.action {
        Action::Effect(Effect::Load(access)) => side == Ordering::Acquire && access.is_strong(),
        Action::Effect(Effect::Store(access)) => side == Ordering::Release && access.is_strong(),
        Action::Effect(Effect::Atomic(..)) => true,
        _ => false,
    }
}

/// The access that the fence at this place belongs to, and its scope then. Shared memory shows none of its own.
fn owner(flow: &Flow, run: &[StepId], index: usize, side: Ordering) -> Option<(StepId, Scope)> {
    let fence = &flow.steps[run[index]];
    let (_, scope) = fence_of(fence).filter(|&(ordering, _)| ordering == side)?;
    // Releasing later, or acquiring sooner, only orders more.
    let is_other = |step: &Step, _| !is_served(step, side);
    let id = match side {
        Ordering::Acquire => neighbour(flow, run[index], run[..index].iter().rev(), is_other)?,
        _ => neighbour(flow, run[index], run[index + 1..].iter(), is_other)?,
    };
    let step = &flow.steps[id];
    let access = step.access().filter(|_| is_served(step, side) && [Dag::TRUE, step.guard].contains(&fence.guard))?;
    match side {
        _ if access.space == Space::Shared && !access.ordering.releases() => Some((id, scope)),
        _ if access.space == Space::Shared && scope == Scope::Block => Some((id, access.scope)),
        Ordering::Acquire => acquires_for(scope, access.scope).then_some((id, access.scope)),
        _ => (scope == access.scope).then_some((id, scope)),
    }
}

/// A fence orders every strong access on its far side, and an access only itself. So where the source `can_fence` one
/// way, fences stay unless each such access has its own.
pub fn join(flow: &mut Flow, can_fence: bool) {
    if flow.placed_steps().into_iter().all(|step| fence_of(&flow.steps[step]).is_none()) {
        return;
    }
    let (runs, mut gone) = (straight_runs(flow), FxHashSet::default());
    runs.iter().for_each(|run| join_halves(flow, run, &mut gone));
    let has_result: FxHashSet<StepId> = flow.live().into_iter().filter_map(|id| flow.dag[id].kind.step()).collect();
    for side in [Ordering::Release, Ordering::Acquire] {
        let is_observed = |step: &StepId| side == Ordering::Release || has_result.contains(step);
        let served = runs.iter().flatten().copied().filter(|&it| is_served(&flow.steps[it], side));
        let served: Vec<StepId> = served.filter(is_observed).collect();
        let places = runs.iter().flat_map(|run| (0..run.len()).map(move |index| (run, index)));
        let places = places.filter(|&(run, index)| !gone.contains(&run[index]));
        let owned: Vec<_> = places.filter_map(|(run, at)| Some((run[at], owner(flow, run, at, side)?))).collect();
        let owners: FxHashSet<StepId> = owned.iter().map(|&(_, (owner, _))| owner).collect();
        if can_fence && served.iter().any(|it| !owners.contains(it)) {
            continue;
        }
        for (fence, (owner, scope)) in owned {
            let Some(access) = flow.steps[owner].access_mut() else { continue };
            access.ordering = if access.ordering.releases() { Ordering::AcquireRelease } else { side };
            access.scope = scope;
            gone.insert(fence);
        }
        // With nothing to acquire from, the block's acquire was an instruction that only takes time.
        let is_idle = |step: &&StepId| fence_of(&flow.steps[**step]) == Some((side, Scope::Block));
        if side == Ordering::Acquire && served.is_empty() {
            gone.extend(runs.iter().flatten().filter(is_idle));
        }
    }
    flow.blocks.values_mut().for_each(|block| block.steps.retain(|step| !gone.contains(step)));
}
