//! Restores atomics that ptxas has one lane do for all the active ones.
//!
//! `m = activemask; if (lane == last(m)) add(p, popc(m))` becomes `add(p, 1)`. Any lanes may be the active ones, so the
//! code also has to work for each lane alone, and then all the bookkeeping folds away. That is only done where the
//! atomic does what each lane's would together, and nothing else can see the bookkeeping.

use reloom_ir::{AtomicOp, Builtin, Effect, Op, ReduceKind, Relation, ShuffleKind, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use reloom_flow::{Action, Dag, Flow, Id, Kind, Step, StepId, Substitution};

pub fn separate_lanes(flow: &mut Flow) {
    let steps = flow.placed_steps();
    let votes: Vec<StepId> =
        steps.iter().copied().filter(|&it| matches!(flow.steps[it].action, Action::ActiveLanes)).collect();
    if votes.is_empty() {
        return;
    }
    let mut users: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
    for id in flow.live() {
        let sources = if let Kind::Phi(phi, _) = flow.dag[id].kind { flow.sources(phi).collect() } else { Vec::new() };
        flow.dag[id].operands().iter().chain(&sources).for_each(|&operand| users.entry(operand).or_default().push(id));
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
    let mut bookkeeping = vec![leader, count];
    for &user in users_of(mask) {
        let has = |other: Id| dag[user].operands().contains(&other);
        match dag[user].kind {
            _ if user == zeros && users_of(zeros) == [leader] => {}
            _ if user == count => values.push((user, dag.word(1))),
            Kind::Op(Op::And) if has(earlier) => {
                values.push((user, Dag::ZERO));
                bookkeeping.push(user);
            }
            Kind::Op(Op::Compare(Relation::Eq, _)) if has(ones) => is_whole_warp = Some(user),
            _ => return None,
        }
    }
    let is_election =
        |&id: &Id| matches!(dag[id].kind, Kind::Op(Op::Compare(Relation::Eq, _))) && dag[id].operands().contains(&lane);
    let election = users_of(leader).iter().copied().find(is_election);
    values.extend(election.map(|it| (it, Dag::TRUE)).into_iter().chain(is_whole_warp.map(|it| (it, Dag::FALSE))));
    let is_partial = is_whole_warp.map(|it| dag.not(it));
    let (mut collectives, mut elected, mut has_atomic) = (Vec::new(), Vec::new(), false);
    for &step in steps {
        let (data, dag) = (&flow.steps[step], &flow.dag);
        match data.action {
            Action::Effect(Effect::Shuffle(ShuffleKind::Index)) if data.operands[2] == leader => collectives.push(step),
            Action::Effect(Effect::Atomic(op, _)) if election.is_some_and(|it| implies(dag, data.guard, it)) => {
                let value = data.operands[1];
                let reduction = dag[value].kind.step().filter(|&from| reduces_for(&flow.steps[from], op));
                if varies(flow, data.operands[0]) || reduction.is_none() && !stands_for_all(flow, op, value, count) {
                    return None;
                }
                bookkeeping.extend(reduction.map(|_| value));
                collectives.extend(reduction);
                elected.push(step);
                has_atomic = true;
            }
            Action::Effect(Effect::Atomic(..)) => {
                has_atomic |= is_partial.is_some_and(|it| implies(dag, data.guard, it))
            }
            _ if data.operands.contains(&mask) => return None,
            _ => {}
        }
    }
    if is_seen(flow, users, bookkeeping, &[elected, collectives.clone()].concat()) {
        return None;
    }
    let is_atomic = |step: &StepId| matches!(flow.steps[*step].action, Action::Effect(Effect::Atomic(..)));
    let mut exits = flow.blocks.values().map(|block| &block.exit);
    has_atomic |= exits.any(|exit| {
        let side = [is_partial, is_whole_warp].iter().position(|&it| it.is_some() && it == exit.selector);
        side.is_some_and(|side| flow.blocks[exit.targets[side]].steps.first().is_some_and(is_atomic))
    });
    has_atomic.then_some((values, collectives))
}

fn reduces_for(step: &Step, op: AtomicOp) -> bool {
    let Action::Effect(Effect::Reduce(kind)) = step.action else { return false };
    op == match kind {
        ReduceKind::Add => AtomicOp::Add,
        ReduceKind::Min(sign) => AtomicOp::Min(sign),
        ReduceKind::Max(sign) => AtomicOp::Max(sign),
        ReduceKind::And => AtomicOp::And,
        ReduceKind::Or => AtomicOp::Or,
        ReduceKind::Xor => AtomicOp::Xor,
    }
}

/// Whether one atomic of this value does what each of `count` lanes would, with the value that it has for one.
fn stands_for_all(flow: &mut Flow, op: AtomicOp, value: Id, count: Id) -> bool {
    let mut for_one = Substitution::default();
    for_one.insert(count, flow.dag.word(1));
    let each = for_one.apply(&mut flow.dag, value);
    let factors = [each, flow.dag.resize(count, flow.dag.width(value), Sign::Unsigned)];
    let total = flow.dag.apply(Op::Mul, &factors);
    !varies(flow, each)
        && match op {
            AtomicOp::Add => flow.dag.distance(total, value) == Some(0),
            AtomicOp::Min(_) | AtomicOp::Max(_) | AtomicOp::And | AtomicOp::Or => each == value,
            _ => false,
        }
}

/// Whether a value is computed from what tells the lanes of a warp apart.
fn varies(flow: &Flow, value: Id) -> bool {
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(id) = pending.pop() {
        match flow.dag[id].kind {
            _ if !seen.insert(id) => {}
            Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)) => return true,
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
            Kind::Result(step, _) | Kind::ResultPair(step, _) => match &flow.steps[step] {
                Step { action: Action::Effect(Effect::Shuffle(ShuffleKind::Index)), operands, .. } => {
                    pending.push(operands[2])
                }
                Step { action: Action::Effect(Effect::Reduce(_) | Effect::Vote(_)) | Action::ActiveLanes, .. } => {}
                Step { action: Action::Effect(Effect::Atomic(..)), .. } => return true,
                Step { operands, .. } => pending.extend(operands),
            },
            _ => pending.extend(flow.dag[id].operands()),
        }
    }
    false
}

/// Whether anything but these steps depends on the bookkeeping. A lane's own result is the leader's, which a shuffle
/// hands it, plus what the lanes before it have added.
fn is_seen(flow: &Flow, users: &FxHashMap<Id, Vec<Id>>, mut pending: Vec<Id>, own: &[StepId]) -> bool {
    let is_handed = |id: Id| {
        let step = flow.dag[id].kind.step().filter(|step| own.contains(step));
        step.is_some_and(|it| matches!(flow.steps[it].action, Action::Effect(Effect::Shuffle(_))))
    };
    let is_leaders = |&id: &Id| is_handed(id) || flow.dag[id].operands().iter().any(|&it| is_handed(it));
    let is_own_result = |id: Id| {
        matches!(flow.dag[id].kind, Kind::Op(Op::Add | Op::Sub) | Kind::Carry(..) | Kind::AddCarries)
            && flow.dag[id].operands().iter().any(is_leaders)
    };
    let mut tainted = FxHashSet::default();
    while let Some(id) = pending.pop() {
        if !is_own_result(id) && tainted.insert(id) {
            pending.extend(users.get(&id).into_iter().flatten());
        }
    }
    let others = flow.placed_steps().into_iter().filter(|step| !own.contains(step)).map(|step| &flow.steps[step]);
    let inputs = others.flat_map(|step| step.operands.iter().copied().chain([step.guard]));
    inputs.chain(flow.blocks.values().filter_map(|block| block.exit.selector)).any(|id| tainted.contains(&id))
}
