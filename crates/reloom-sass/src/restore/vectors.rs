//! Splits the wide accesses that ptxas makes of neighbouring ones in shared memory.
//!
//! `LDS.128` becomes four loads, and a word that is only read as two halves becomes two. A vector that is copied whole
//! between global and shared memory was one in the source too, and stays, as does any strong access.

use cranelift_entity::SecondaryMap;
use reloom_ir::{Access, Effect, Op, Space, Type};
use rustc_hash::FxHashSet;

use reloom_flow::{Action, Flow, Id, Kind, Step, StepId, Substitution};

/// The load whose lanes, in order, are all that a store writes.
fn copied_from(flow: &Flow, store: &Step) -> Option<StepId> {
    let Action::Effect(Effect::Store(Access { lanes: 2.., space, .. })) = store.action else { return None };
    let Kind::Result(load, 0) = flow.dag[store.operands[1]].kind else { return None };
    let is_other_space =
        matches!(flow.steps[load].action, Action::Effect(Effect::Load(access)) if access.space != space);
    let is_whole =
        (0..).zip(&store.operands[1..]).all(|(lane, &value)| flow.dag[value].kind == Kind::Result(load, lane));
    (is_other_space && is_whole).then_some(load)
}

/// Whether each value is read as more than its two halves.
fn read_whole(flow: &Flow, live: &[Id]) -> SecondaryMap<Id, bool> {
    let mut is_whole = SecondaryMap::new();
    let steps = flow.placed_steps();
    steps.iter().flat_map(|&step| &flow.steps[step].operands).for_each(|&operand| is_whole[operand] = true);
    for node in live.iter().map(|&id| &flow.dag[id]) {
        match node.kind {
            Kind::High | Kind::Op(Op::Truncate) if node.ty == Type::I16 => {}
            Kind::Phi(phi, _) => flow.sources(phi).for_each(|source| is_whole[source] = true),
            _ => node.operands().iter().for_each(|&operand| is_whole[operand] = true),
        }
    }
    is_whole
}

pub fn split_shared(flow: &mut Flow) {
    if flow.steps.values().all(|step| step.access().is_none_or(|it| it.space != Space::Shared)) {
        return;
    }
    let (live, steps) = (flow.live(), flow.placed_steps());
    let copies = steps.iter().filter_map(|&store| Some([store, copied_from(flow, &flow.steps[store])?])).flatten();
    let pairs = live.iter().filter_map(|&id| match flow.dag[id].kind {
        Kind::ResultPair(step, _) => Some(step),
        _ => None,
    });
    let (kept, is_whole): (FxHashSet<StepId>, _) = (copies.chain(pairs).collect(), read_whole(flow, &live));
    let mut substitution = Substitution::default();
    for block in flow.blocks.keys() {
        for step in std::mem::take(&mut flow.blocks[block].steps) {
            let pieces = match flow.steps[step].action {
                _ if kept.contains(&step) || flow.steps[step].access().is_some_and(Access::is_strong) => vec![step],
                Action::Effect(Effect::Load(access @ Access { space: Space::Shared, ty: Type::I32, .. })) => {
                    split_load(flow, step, access, &is_whole, &mut substitution)
                }
                Action::Effect(Effect::Store(access @ Access { space: Space::Shared, lanes: 2.., .. })) => {
                    let (single, values) = (Access { lanes: 1, ..access }, flow.steps[step].operands[1..].to_vec());
                    let store =
                        |(lane, value)| piece(flow, step, Effect::Store(single), lane * single.bytes(), Some(value));
                    (0..).zip(values).map(store).collect()
                }
                _ => vec![step],
            };
            flow.blocks[block].steps.extend(pieces);
        }
    }
    flow.substitute(substitution);
}

/// An access like `whole`, at this offset from it. It stores `value`, or else loads.
fn piece(flow: &mut Flow, whole: StepId, effect: Effect, offset: u32, value: Option<Id>) -> StepId {
    let Step { guard, line, .. } = flow.steps[whole];
    flow.dag.line = line;
    let address = flow.dag.with(Op::Add, flow.steps[whole].operands[0], offset.into());
    let results = effect.access().filter(|_| value.is_none()).map(|access| access.ty).into_iter().collect();
    let operands = [address].into_iter().chain(value).collect();
    flow.steps.push(Step { action: Action::Effect(effect), guard, operands, results, line })
}

fn split_load(
    flow: &mut Flow,
    step: StepId,
    access: Access,
    is_whole: &SecondaryMap<Id, bool>,
    substitution: &mut Substitution,
) -> Vec<StepId> {
    let mut pieces = Vec::new();
    for lane in 0..access.lanes {
        let old = flow.result(step, lane.into());
        let mut load = |ty: Type, offset: u32| {
            let effect = Effect::Load(Access { ty, lanes: 1, ..access });
            let load = piece(flow, step, effect, u32::from(lane) * 4 + offset, None);
            pieces.push(load);
            flow.result(load, 0)
        };
        let new = if is_whole[old] {
            load(Type::I32, 0)
        } else {
            let halves = [load(Type::I16, 0), load(Type::I16, 2)];
            flow.dag.pack(halves[0], halves[1])
        };
        substitution.insert(old, new);
    }
    pieces
}
