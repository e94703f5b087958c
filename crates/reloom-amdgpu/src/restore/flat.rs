//! Gives a flat access its address space back, where its address shows that.
//!
//! LLVM leaves `volatile` accesses flat, with the offset in the lower word and the space's aperture in the upper.

use reloom_flow::{Action, Dag, Flow, Id};
use reloom_ir::{Effect, Op, Space};

use crate::values::Own;

/// How many additions are looked through.
const MAX_DEPTH: u32 = 6;

/// The space and the offset, if the pair is made of them.
pub fn aperture_of(dag: &Dag, pair: Id) -> Option<(Space, Id)> {
    let [offset, high] = dag.as_op(pair, Op::Pack)?;
    let spaces = [(Own::SharedAperture, Space::Shared), (Own::ScratchAperture, Space::Local)];
    spaces.into_iter().find(|it| dag[high].kind == it.0.kind()).map(|it| (it.1, offset))
}

fn split(dag: &mut Dag, address: Id, depth: u32) -> Option<(Space, Id)> {
    aperture_of(dag, address).or_else(|| {
        let [a, b] = dag.as_op(address, Op::Add).filter(|_| depth < MAX_DEPTH)?;
        [(a, b), (b, a)].into_iter().find_map(|(base, rest)| {
            let ((space, offset), rest) = (split(dag, base, depth + 1)?, dag.low(rest));
            Some((space, dag.sum(&[offset, rest])))
        })
    })
}

pub fn find_spaces(flow: &mut Flow) {
    for step in flow.placed_steps() {
        let step = &mut flow.steps[step];
        if let Action::Effect(Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access)) =
            &mut step.action
            && access.space == Space::Generic
            && let Some(found) = split(&mut flow.dag, step.operands[0], 0)
        {
            (access.space, step.operands[0]) = found;
        }
    }
}
