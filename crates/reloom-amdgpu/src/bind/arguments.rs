//! Turns loads at a computed distance from the arguments into reads of a struct among them.

use reloom_flow::{Action, Flow, Id, Kind, Substitution};
use reloom_ir::{Access, Effect, Op, Space, Type};
use rustc_hash::FxHashMap;

use super::access_of;
use super::leftovers::sources_of;
use crate::values::{Build, Own};

const MAX_DEPTH: u32 = 64;

/// Whether an address counts from `start` on every path. `known` has what is assumed of the phis under way.
fn counts_from(flow: &Flow, id: Id, start: Id, known: &mut FxHashMap<Id, bool>, depth: u32) -> bool {
    if let Some(&answer) = known.get(&id) {
        return answer;
    }
    known.insert(id, true);
    let [a, b, c, ..] = flow.dag[id].slots;
    let mut counts = |id| depth < MAX_DEPTH && counts_from(flow, id, start, known, depth + 1);
    let answer = match flow.dag[id].kind {
        Kind::Op(Op::Add | Op::Or) => counts(a) != counts(b),
        Kind::Op(Op::Sub) => counts(a) && !counts(b),
        Kind::Op(Op::Pack | Op::Truncate) => counts(a),
        Kind::Op(Op::Select) => counts(b) && counts(c),
        Kind::Phi(phi, _) => flow.incoming[phi].iter().all(|source| counts(source.1)),
        _ => id == start,
    };
    known.insert(id, answer);
    answer
}

/// Leaves everything as it is if some access may or may not be to the arguments.
pub fn index(flow: &mut Flow) {
    let start = flow.dag.own(Own::Arguments, Type::I64, &[]);
    if flow.live().binary_search(&start).is_err() {
        return;
    }
    let (loads, others): (Vec<_>, Vec<_>) = flow.placed_steps().into_iter().partition(|&step| {
        let is_load = matches!(
            flow.steps[step].action,
            Action::Effect(Effect::Load(Access { space: Space::Global | Space::Generic, .. }))
        );
        is_load && counts_from(flow, flow.steps[step].operands[0], start, &mut FxHashMap::default(), 0)
    });
    let addresses =
        others.iter().filter(|&&step| access_of(flow, step).is_some()).map(|&step| flow.steps[step].operands[0]);
    let operands = others.iter().flat_map(|&step| flow.steps[step].operands.iter().copied());
    if sources_of(flow, addresses.collect(), true).contains(&start)
        || sources_of(flow, operands.collect(), false).contains(&start)
    {
        return;
    }
    for step in loads {
        let step = &mut flow.steps[step];
        (step.action, step.operands[0]) = (Action::ReadBank(0), flow.dag.low(step.operands[0]));
    }
    let mut from_zero = Substitution::default();
    from_zero.insert(start, flow.dag.constant(Type::I64, 0));
    flow.substitute(from_zero);
}
