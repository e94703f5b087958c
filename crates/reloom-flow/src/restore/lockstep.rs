//! Restores `volatile` on shared memory, which leaves no mark on the instructions.
//!
//! A load from a fixed distance of where the thread has just stored, with no barrier between, may be meant to read what
//! another lane of the warp stored. A compiler would move it, so all such accesses become volatile again.

use reloom_ir::{Axis, Builtin, Effect, Op, Ordering, Space, Type};

use crate::{Action, Fingerprint, Flow, StepId};

/// How many of the latest stores a load is compared with.
const MAX_STORES: usize = 64;

pub fn keep_order(flow: &mut Flow) {
    let thread = flow.dag.op(Op::Builtin(Builtin::ThreadIndex(Axis::X)), Type::I32, &[]);
    let thread = flow.dag.fingerprint(thread);
    let is_barrier =
        |step: &StepId| matches!(flow.steps[*step].action, Action::Effect(Effect::Barrier(..) | Effect::WarpSync));
    let runs = flow.blocks.values().flat_map(|block| block.steps.split(is_barrier));
    let ordered: Vec<StepId> = runs.filter(|run| reads_what_was_stored(flow, run, thread)).flatten().copied().collect();
    for step in ordered {
        if let Action::Effect(Effect::Load(access) | Effect::Store(access)) = &mut flow.steps[step].action
            && access.space == Space::Shared
        {
            access.ordering = Ordering::Volatile;
        }
    }
}

/// Whether each thread stores one element after its neighbour's, and the distance is more than a warp of those.
fn is_past_warp(store: Fingerprint, thread: Fingerprint, distance: u32) -> bool {
    let sizes = [1, 2, 4, 8, 16].into_iter().filter(|&size| (distance as i32).unsigned_abs() >= 33 * size);
    sizes.map(|size| store - thread * Fingerprint::constant(size.into())).any(|rest| rest.as_constant().is_some())
}

fn reads_what_was_stored(flow: &Flow, run: &[StepId], thread: Fingerprint) -> bool {
    let mut stored = Vec::new();
    run.iter().map(|&step| &flow.steps[step]).any(|step| match step.action {
        Action::Effect(Effect::Store(access)) if access.space == Space::Shared => {
            stored.extend(Some(flow.dag.fingerprint(step.operands[0])).filter(|it| it.as_constant().is_none()));
            false
        }
        Action::Effect(Effect::Load(access)) if access.space == Space::Shared => {
            let address = flow.dag.fingerprint(step.operands[0]);
            stored.iter().rev().take(MAX_STORES).any(|&store| {
                (address - store).as_constant().is_some_and(|distance| !is_past_warp(store, thread, distance))
            })
        }
        _ => false,
    })
}
