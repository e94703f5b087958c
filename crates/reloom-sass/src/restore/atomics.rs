//! Restores atomics that ptxas has one lane do for all the active ones.
//!
//! `m = activemask; if (lane == last(m)) add(p, popc(m))` becomes `add(p, 1)`. Any lanes may be the active ones, so the
//! code also has to work for each lane alone, and then all the bookkeeping folds away.

use reloom_ir::{AtomicOp, Builtin, Effect, Op, Relation, ShuffleKind, Type};
use rustc_hash::FxHashMap;

use reloom_flow::{Action, Dag, Flow, Id, Kind, StepId, Substitution};

pub fn separate_lanes(flow: &mut Flow) {
    let steps = flow.placed_steps();
    let votes: Vec<StepId> =
        steps.iter().copied().filter(|&it| matches!(flow.steps[it].action, Action::ActiveLanes)).collect();
    if votes.is_empty() {
        return;
    }
    let mut users: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
    for id in flow.live() {
        flow.dag[id].operands().iter().for_each(|&operand| users.entry(operand).or_default().push(id));
    }
    let (mut substitution, mut resolved) = (Substitution::default(), Vec::new());
    for vote in votes {
        let (mask, members) = (flow.result(vote, 0), flow.result(vote, 1));
        match alone(flow, &steps, &users, mask) {
            Some((values, collectives)) => {
                values.into_iter().for_each(|(old, new)| substitution.insert(old, new));
                for &step in &collectives {
                    substitution.insert(flow.result(step, 0), flow.steps[step].operands[1]);
                }
                resolved.extend(collectives);
                substitution.insert(members, flow.steps[vote].operands[0]);
            }
            None => substitution.insert(members, mask),
        }
        let step = &mut flow.steps[vote];
        (step.action, step.operands, step.results) =
            (Action::Effect(Effect::ActiveMask), Vec::new(), [Type::I32][..].into());
    }
    flow.blocks.values_mut().for_each(|block| block.steps.retain(|step| !resolved.contains(step)));
    flow.substitute(substitution);
}

/// Whether `condition` is `part`, or a conjunction with it.
fn implies(dag: &Dag, condition: Id, part: Id) -> bool {
    condition == part || dag.as_op::<2>(condition, Op::And).is_some_and(|sides| sides.contains(&part))
}

/// Values with what they are for one lane alone, and the collectives that then give back their operand.
type Alone = (Vec<(Id, Id)>, Vec<StepId>);

fn alone(flow: &mut Flow, steps: &[StepId], users: &FxHashMap<Id, Vec<Id>>, mask: Id) -> Option<Alone> {
    let dag = &mut flow.dag;
    let users_of = |id: Id| users.get(&id).map_or(&[][..], Vec::as_slice);
    let (lane, top, ones) = (dag.op(Op::Builtin(Builtin::Lane), Type::I32, &[]), dag.word(31), dag.word(u32::MAX));
    let (zeros, from_lane) = (dag.apply(Op::LeadingZeros, &[mask]), dag.apply(Op::Shl, &[ones, lane]));
    let (leader, earlier, count) =
        (dag.apply(Op::Sub, &[top, zeros]), dag.not(from_lane), dag.apply(Op::PopCount, &[mask]));
    let (mut values, mut is_whole_warp) = (vec![(leader, lane)], None);
    for &user in users_of(mask) {
        let has = |other: Id| dag[user].operands().contains(&other);
        match dag[user].kind {
            _ if user == zeros && users_of(zeros) == [leader] => {}
            _ if user == count => values.push((user, dag.word(1))),
            Kind::Op(Op::And) if has(earlier) => values.push((user, Dag::ZERO)),
            Kind::Op(Op::Compare(Relation::Eq, _)) if has(ones) => is_whole_warp = Some(user),
            _ => return None,
        }
    }
    let is_election =
        |&id: &Id| matches!(dag[id].kind, Kind::Op(Op::Compare(Relation::Eq, _))) && dag[id].operands().contains(&lane);
    let election = users_of(leader).iter().copied().find(is_election);
    values.extend(election.map(|it| (it, Dag::TRUE)).into_iter().chain(is_whole_warp.map(|it| (it, Dag::FALSE))));
    let is_partial = is_whole_warp.map(|it| dag.not(it));
    let (mut collectives, mut has_atomic) = (Vec::new(), false);
    for &step in steps {
        let data = &flow.steps[step];
        match data.action {
            Action::Effect(Effect::Shuffle(ShuffleKind::Index)) if data.operands[2] == leader => collectives.push(step),
            Action::Effect(Effect::Atomic(op, _)) if election.is_some_and(|it| implies(dag, data.guard, it)) => {
                let value = data.operands[1];
                let reduction = match dag[value].kind {
                    Kind::Result(from, 0) if matches!(flow.steps[from].action, Action::Effect(Effect::Reduce(_))) => {
                        Some(from)
                    }
                    _ => None,
                };
                if op == AtomicOp::Add && reduction.is_none() && !depends_on(dag, value, count, 4) {
                    return None;
                }
                collectives.extend(reduction);
                has_atomic = true;
            }
            Action::Effect(Effect::Atomic(..)) => {
                has_atomic |= is_partial.is_some_and(|it| implies(dag, data.guard, it))
            }
            _ if data.operands.contains(&mask) => return None,
            _ => {}
        }
    }
    let is_atomic = |step: &StepId| matches!(flow.steps[*step].action, Action::Effect(Effect::Atomic(..)));
    let mut exits = flow.blocks.values().map(|block| &block.exit);
    has_atomic |= exits.any(|exit| {
        let side = [is_partial, is_whole_warp].iter().position(|&it| it.is_some() && it == exit.selector);
        side.is_some_and(|side| flow.blocks[exit.targets[side]].steps.first().is_some_and(is_atomic))
    });
    has_atomic.then_some((values, collectives))
}

fn depends_on(dag: &Dag, value: Id, part: Id, depth: u32) -> bool {
    value == part
        || (depth > 0 && dag[value].operands().iter().any(|&operand| depends_on(dag, operand, part, depth - 1)))
}
