//! Takes the default descriptor of global memory off the accesses that have it, so that only cache policies stay.

use reloom_flow::{Action, Flow, Id, Kind};
use reloom_ir::{AsyncCopy, Effect, Op, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::listing::File;
use crate::translate::as_mark;

/// The default reads as zero. A debug build also hands it on through the stack and across calls.
fn may_be_default(flow: &Flow, upper_word: Id) -> bool {
    let (mut pending, mut seen) = (vec![upper_word], FxHashSet::default());
    while let Some(id) = pending.pop() {
        let node = &flow.dag[id];
        match node.kind {
            _ if !seen.insert(id) => {}
            Kind::Op(Op::Constant(0) | Op::Undefined) => return true,
            _ if as_mark(&flow.dag, id).is_some_and(|(.., register)| register.file == File::Uniform) => return true,
            Kind::Op(Op::Select) => pending.extend(&node.operands()[1..]),
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
            Kind::Result(step, _) if flow.steps[step].access().is_some_and(|it| it.space == Space::Local) => {
                return true;
            }
            _ => {}
        }
    }
    false
}

pub fn drop_defaults(flow: &mut Flow) {
    let mut known = FxHashMap::default();
    for id in flow.placed_steps() {
        let step = &flow.steps[id];
        let Action::Effect(effect) = &step.action else { continue };
        let (_, Some(&policy)) = effect.split_policy(&step.operands) else { continue };
        let upper_word = flow.dag.high(policy);
        if !*known.entry(upper_word).or_insert_with(|| may_be_default(flow, upper_word)) {
            continue;
        }
        let step = &mut flow.steps[id];
        step.operands.pop();
        if let Action::Effect(Effect::Copy(AsyncCopy::Start { hints, .. })) = &mut step.action {
            hints.has_policy = false;
        } else if let Some(access) = step.access_mut() {
            access.hints.has_policy = false;
        }
    }
}
