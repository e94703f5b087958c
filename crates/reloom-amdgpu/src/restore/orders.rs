//! Restores releases and atomic stores, which on RDNA3 have no mark of their own.
//!
//! A release is a wait for earlier stores, and LLVM leaves it out where a barrier has waited already. So every such wait
//! is read as a release, and is dropped here only if no write follows that could publish anything.

use reloom_flow::restore::{fences, races};
use reloom_flow::{Action, Flow, Id, Kind, Step, StepId};
use reloom_ir::graph::Block;
use reloom_ir::{AtomicOp, Effect, Op, Ordering, Scope, Space, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// A block, and how many of its steps have run.
type Place = (Block, usize);
pub type Bases = FxHashSet<Option<Id>>;

/// The steps that can run from these places on, up to and with the first on each path that `is_last`.
fn onward(flow: &Flow, mut pending: Vec<Place>, is_last: impl Fn(&Step) -> bool) -> FxHashSet<StepId> {
    let (mut seen, mut steps) = (FxHashSet::default(), FxHashSet::default());
    while let Some(place @ (block, index)) = pending.pop() {
        let data = &flow.blocks[block];
        match data.steps.get(index) {
            _ if !seen.insert(place) => {}
            Some(&step) => {
                steps.insert(step);
                pending.extend((!is_last(&flow.steps[step])).then_some((block, index + 1)));
            }
            None => pending.extend(data.exit.targets.iter().map(|&target| (target, 0))),
        }
    }
    steps
}

/// Each step that `is_wanted`, and the place after it.
fn find(flow: &Flow, is_wanted: impl Fn(&Step) -> bool) -> Vec<(StepId, Place)> {
    let places =
        flow.blocks.iter().flat_map(|(block, data)| (1..).zip(&data.steps).map(move |(at, &it)| (it, (block, at))));
    places.filter(|&(step, _)| is_wanted(&flow.steps[step])).collect()
}

fn is_global(step: &Step) -> bool {
    step.access().is_some_and(|it| matches!(it.space, Space::Global | Space::Generic))
}

fn is_write(step: &Step) -> bool {
    is_global(step) && !matches!(step.action, Action::Effect(Effect::Load(_)))
}

fn is_weak_write(step: &Step) -> bool {
    is_write(step) && step.access().is_some_and(|it| !it.is_strong())
}

fn is_volatile_store(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Store(access)) if access.ordering == Ordering::Volatile)
}

fn is_wait(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Fence(Ordering::Release, _)))
}

fn is_wide_fence(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Fence(Ordering::Sequential, scope)) if scope != Scope::Block)
}

fn strengthen(flow: &mut Flow, step: StepId) {
    if let Some(access) = flow.steps[step].access_mut().filter(|it| !it.is_strong()) {
        (access.ordering, access.scope) = (Ordering::Volatile, Scope::System);
    }
}

/// The arguments and variables that an address counts from. A pointer that was loaded gives `None`.
pub fn bases(flow: &Flow, address: Id) -> Bases {
    bases_given(flow, address, &FxHashMap::default())
}

/// With those of earlier addresses at hand, a pointer that moves on is not followed back to its start each time.
pub fn bases_given(flow: &Flow, address: Id, known: &FxHashMap<Id, Bases>) -> Bases {
    let (mut pending, mut seen, mut found) = (vec![address], FxHashSet::default(), FxHashSet::default());
    while let Some(id) = pending.pop() {
        match flow.dag[id].kind {
            _ if flow.dag[id].ty != Type::I64 || !seen.insert(id) => {}
            _ if let Some(bases) = known.get(&id) => found.extend(bases),
            Kind::Bank(..) | Kind::Op(Op::Address(_)) => drop(found.insert(Some(id))),
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
            Kind::Op(Op::Add | Op::Sub | Op::Select) => pending.extend(flow.dag[id].operands()),
            Kind::Result(..) | Kind::Op(Op::Pack) => drop(found.insert(None)),
            _ => {}
        }
    }
    found
}

/// A store to a buffer that the kernel also watches may be what another thread is watching for.
fn strengthen_watched(flow: &mut Flow) {
    let watches = |step: &Step| match step.action {
        Action::Effect(Effect::Load(access)) => is_global(step) && access.is_strong(),
        Action::Effect(Effect::Atomic(AtomicOp::CompareExchange | AtomicOp::Exchange, _)) => is_global(step),
        _ => false,
    };
    let of = |&(step, _): &(StepId, Place)| bases(flow, flow.steps[step].operands[0]);
    let watched: FxHashSet<Option<Id>> = find(flow, watches).iter().flat_map(of).collect();
    let mut stores = find(flow, |step| !watched.is_empty() && is_weak_write(step));
    stores.retain(|store| !of(store).is_disjoint(&watched));
    stores.into_iter().for_each(|(step, _)| strengthen(flow, step));
}

/// Whether the wait is there for the barrier or the block's fence behind it.
fn serves_block(flow: &Flow, after: Place) -> bool {
    let next = onward(flow, vec![after], |step| !matches!(step.action, Action::Copy | Action::Exchange(_)));
    next.iter().any(|&it| matches!(flow.steps[it].action, Action::Effect(Effect::Barrier(..) | Effect::Fence(..))))
}

fn settle_releases(flow: &mut Flow) {
    let writes = find(flow, is_write).into_iter().map(|(_, after)| after).collect();
    let (follow_write, mut idle, mut flags) = (onward(flow, writes, |_| false), FxHashSet::default(), Vec::new());
    let fences = find(flow, |step| is_wait(step) || is_wide_fence(step));
    for &(fence, after @ (block, count)) in &fences {
        let next = onward(flow, vec![after], |step| is_write(step) || is_wide_fence(step));
        let next: Vec<StepId> = next.into_iter().filter(|&it| is_write(&flow.steps[it])).collect();
        let previous = count.checked_sub(2).map(|at| &flow.steps[flow.blocks[block].steps[at]]);
        // Every volatile store is waited for, which does not order one with the next.
        let is_routine =
            previous.is_some_and(is_volatile_store) && next.iter().all(|&it| is_volatile_store(&flow.steps[it]));
        let is_covered = next.is_empty() || previous.is_some_and(is_wide_fence);
        if is_wait(&flow.steps[fence]) && (is_routine || is_covered || !follow_write.contains(&fence)) {
            idle.insert(fence);
        } else if follow_write.contains(&fence) && !(is_wait(&flow.steps[fence]) && serves_block(flow, after)) {
            flags.extend(next);
        }
    }
    flags.into_iter().for_each(|step| strengthen(flow, step));
    for &(fence, after) in fences.iter().filter(|(fence, _)| is_wait(&flow.steps[*fence])) {
        let later = onward(flow, vec![after], is_wide_fence);
        if later.iter().all(|&it| !is_write(&flow.steps[it]) || is_weak_write(&flow.steps[it])) {
            idle.insert(fence);
        }
    }
    flow.blocks.values_mut().for_each(|block| block.steps.retain(|step| !idle.contains(step)));
}

/// Gives the accesses whose instructions say that they are strong.
pub fn restore(flow: &mut Flow, max_threads: Option<u32>) -> FxHashSet<StepId> {
    let marked = find(flow, |step| step.access().is_some_and(|it| it.is_strong()));
    races::mark_spins(flow);
    strengthen_watched(flow);
    settle_releases(flow);
    races::mark_volatile(flow, max_threads);
    races::mark_lockstep(flow, max_threads, Space::Global);
    fences::join(flow, true);
    marked.into_iter().map(|(step, _)| step).collect()
}
