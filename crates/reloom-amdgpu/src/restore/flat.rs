//! Gives a flat access its address space back, where its address shows that.
//!
//! LLVM leaves `volatile` accesses flat, with the offset in the lower word and the space's aperture in the upper.

use reloom_flow::{Action, Flow, Id, Kind};
use reloom_ir::{Effect, Op, Space};
use rustc_hash::FxHashSet;

use crate::values::Own;

pub const APERTURES: [(Own, Space); 2] = [(Own::SharedAperture, Space::Shared), (Own::ScratchAperture, Space::Local)];
/// How many additions are looked through.
const MAX_DEPTH: u32 = 6;

/// The space, if the upper word is its aperture wherever the pointer is not null.
fn space_of(flow: &Flow, high: Id) -> Option<Space> {
    let (mut pending, mut seen, mut found) = (vec![high], FxHashSet::default(), None);
    while let Some(id) = pending.pop() {
        match flow.dag[id].kind {
            _ if !seen.insert(id) => {}
            Kind::Op(Op::Undefined | Op::Constant(0)) => {}
            Kind::Op(Op::Select) => pending.extend(&flow.dag[id].operands()[1..]),
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
            kind => {
                let (_, space) = APERTURES.into_iter().find(|(own, _)| own.kind() == kind)?;
                if found.replace(space).is_some_and(|other| other != space) {
                    return None;
                }
            }
        }
    }
    found
}

fn split(flow: &mut Flow, address: Id, depth: u32) -> Option<(Space, Id)> {
    if let Some([offset, high]) = flow.dag.as_op(address, Op::Pack) {
        return Some((space_of(flow, high)?, offset));
    }
    let [a, b] = flow.dag.as_op(address, Op::Add).filter(|_| depth < MAX_DEPTH)?;
    [(a, b), (b, a)].into_iter().find_map(|(base, rest)| {
        let ((space, offset), rest) = (split(flow, base, depth + 1)?, flow.dag.low(rest));
        Some((space, flow.dag.sum(&[offset, rest])))
    })
}

pub fn find_spaces(flow: &mut Flow) {
    for step in flow.placed_steps() {
        let is_flat = matches!(&flow.steps[step].action, Action::Effect(it) if it.access().is_some_and(|it| it.space == Space::Generic));
        if let Some(found) = is_flat.then(|| split(flow, flow.steps[step].operands[0], 0)).flatten()
            && let step = &mut flow.steps[step]
            && let Action::Effect(Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access)) =
                &mut step.action
        {
            (access.space, step.operands[0]) = found;
        }
    }
}
