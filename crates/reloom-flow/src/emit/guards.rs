//! Turns each run of effects under one guard back into a branch.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::Block;
use reloom_ir::{Access, Cache, Effect, Op, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Action, Dag, Exit, Flow, Id, Kind, Step, StepId, Substitution};

/// How many steps a load may be moved past.
const MAX_DISTANCE: usize = 256;

/// Where in the order of execution the last effect or phi is that each value needs.
struct Readiness {
    values: SecondaryMap<Id, usize>,
    steps: SecondaryMap<StepId, usize>,
}

impl Readiness {
    fn of(flow: &Flow, live: &[Id]) -> Self {
        let (mut values, mut steps, mut now) = (SecondaryMap::new(), SecondaryMap::new(), 0..);
        for block in flow.dominators().order {
            let start = now.next().unwrap_or(0);
            flow.blocks[block].phis.iter().for_each(|&(_, id)| values[id] = start);
            flow.blocks[block].steps.iter().zip(&mut now).for_each(|(&step, time)| steps[step] = time);
        }
        for &id in live {
            values[id] = match flow.dag[id].kind {
                Kind::Phi(..) => continue,
                Kind::Result(step, _) => steps[step],
                _ => flow.dag[id].operands().iter().map(|&operand| values[operand]).max().unwrap_or(0),
            };
        }
        Self { values, steps }
    }
}

/// Whether a plain load gives the same before and after this step.
fn commutes(flow: &Flow, Access { space, cache, .. }: Access, step: StepId) -> bool {
    match &flow.steps[step].action {
        _ if cache == Cache::ReadOnly => true,
        Action::Copy => true,
        Action::Effect(Effect::Load(access)) => access.is_plain(),
        Action::Effect(Effect::Store(access)) => {
            !access.is_strong() && access.space != space && ![access.space, space].contains(&Space::Generic)
        }
        _ => false,
    }
}

/// Whether a value needs the result of this step.
fn needs(dag: &Dag, ready: &Readiness, root: Id, step: StepId) -> bool {
    let (mut pending, mut seen) = (vec![root], FxHashSet::default());
    while let Some(id) = pending.pop() {
        if matches!(dag[id].kind, Kind::Result(from, _) if from == step) {
            return true;
        }
        pending
            .extend(dag[id].operands().iter().filter(|&&it| ready.values[it] >= ready.steps[step] && seen.insert(it)));
    }
    false
}

/// ptxas starts loads early and interleaves them with other guards' work. Each goes back down to its first use.
fn sink_loads(flow: &mut Flow, block: Block, ready: &Readiness) {
    let mut steps = std::mem::take(&mut flow.blocks[block].steps);
    for index in (0..steps.len()).rev() {
        let (step, data) = (steps[index], &flow.steps[steps[index]]);
        let Action::Effect(Effect::Load(access)) = data.action else { continue };
        if data.guard == Dag::TRUE || !access.is_plain() {
            continue;
        }
        let uses = |later: StepId| {
            let later = &flow.steps[later];
            later.operands.iter().chain([&later.guard]).any(|&operand| needs(&flow.dag, ready, operand, step))
        };
        let later = &steps[index + 1..];
        let stop = later.iter().take(MAX_DISTANCE).position(|&it| !commutes(flow, access, it) || uses(it));
        if let Some(distance) = stop.filter(|&at| flow.steps[later[at]].guard == data.guard || uses(later[at])) {
            steps[index..=index + distance].rotate_left(1);
        }
    }
    flow.blocks[block].steps = steps;
}

/// A select whose one side is computed from guarded loads was a branch round both. Each gets a step that computes that
/// side under the guard, so that the loads can join it.
fn anchor_selects(flow: &mut Flow) {
    let live = flow.live();
    let ready = Readiness::of(flow, &live);
    let step_at: FxHashMap<usize, StepId> =
        flow.placed_steps().into_iter().map(|step| (ready.steps[step], step)).collect();
    // The guard of a load that a value is computed from, where no select has dealt with it yet.
    let mut guards: SecondaryMap<Id, Option<Id>> = SecondaryMap::new();
    let (mut anchors, mut substitution) = (SecondaryMap::<StepId, Vec<StepId>>::new(), Substitution::default());
    // The guard without which a value means nothing, and the copies that stand for such a value everywhere.
    let (mut needed, mut shared) = (SecondaryMap::<Id, Option<Id>>::new(), Vec::new());
    for id in live {
        let node = flow.dag[id];
        guards[id] = match node.kind {
            Kind::Result(step, _) => Some(flow.steps[step].guard).filter(|&guard| guard != Dag::TRUE),
            _ => node.operands().iter().find_map(|&operand| guards[operand]),
        };
        needed[id] = match node.kind {
            Kind::Result(..) => guards[id],
            Kind::Op(Op::Add | Op::Fma(_) | Op::FAdd(_) | Op::FSub(_) | Op::FMul(_)) => {
                node.operands().iter().find_map(|&operand| needed[operand])
            }
            _ => None,
        };
        let Some([condition, then, otherwise]) = flow.dag.as_op(id, Op::Select) else { continue };
        let sides = [(condition, then, otherwise), (flow.dag.not(condition), otherwise, then)];
        let Some((guard, computed, other)) = sides.into_iter().find(|&(guard, side, _)| guards[side] == Some(guard))
        else {
            continue;
        };
        guards[id] = guards[other];
        let is_direct = matches!(flow.dag[computed].kind, Kind::Result(..));
        let Some(&after) = step_at.get(&ready.values[id]).filter(|_| !is_direct) else { continue };
        let (results, line) = ([node.ty][..].into(), flow.dag.line_of(id));
        let copy = flow.steps.push(Step { action: Action::Copy, guard, operands: vec![computed], results, line });
        let result = flow.result(copy, 0);
        substitution.insert(id, flow.dag.select(guard, result, other));
        // An earlier copy at this place may need the value itself.
        let is_first = anchors[after].is_empty();
        anchors[after].push(copy);
        if needed[computed] == Some(guard)
            && ready.values[computed] == ready.values[id]
            && is_first
            && !substitution.contains(computed)
        {
            flow.steps[copy].operands = flow.dag[computed].operands().into();
            substitution.insert(computed, result);
            shared.push((copy, computed));
        }
    }
    if !substitution.is_empty() {
        for block in flow.blocks.values_mut() {
            block.steps =
                block.steps.iter().flat_map(|step| [step].into_iter().chain(&anchors[*step])).copied().collect();
        }
        flow.rewrite(substitution);
    }
    for (copy, computed) in shared {
        let (node, step) = (flow.dag[computed], &mut flow.steps[copy]);
        flow.dag.line = step.line;
        step.operands = vec![flow.dag.make_from(node.kind, node.ty, node.from, &step.operands)];
    }
}

/// A result that is used after its run, through a phi.
struct Merge {
    result: Id,
    /// The select, if there is one, that chooses between the result and `otherwise`.
    select: Option<Id>,
    otherwise: Id,
}

struct Run {
    before: Block,
    inside: Block,
    after: Block,
    merges: Vec<Merge>,
}

pub fn branch_on_guards(flow: &mut Flow) {
    anchor_selects(flow);
    let live = flow.live();
    let ready = Readiness::of(flow, &live);
    flow.blocks.keys().for_each(|block| sink_loads(flow, block, &ready));
    let (ready, mut selects) = (Readiness::of(flow, &live), FxHashMap::default());
    for &id in &live {
        let Some([condition, then, otherwise]) = flow.dag.as_op(id, Op::Select) else { continue };
        selects.entry((condition, then)).or_insert((id, otherwise));
        selects.entry((flow.dag.not(condition), otherwise)).or_insert((id, then));
    }
    let defaulted = selects.keys().filter_map(|&(guard, value)| match flow.dag[value].kind {
        Kind::Result(step, _) if flow.steps[step].guard == guard => Some(step),
        _ => None,
    });
    let (defaulted, mut runs): (FxHashSet<StepId>, _) = (defaulted.collect(), Vec::new());
    for block in flow.blocks.keys() {
        let (steps, mut current) = (std::mem::take(&mut flow.blocks[block].steps), block);
        // A load with a default is a guarded value, and is easier to read alone.
        let has_default = |step: StepId| {
            matches!(flow.steps[step].action, Action::Effect(Effect::Load(_))) && defaulted.contains(&step)
        };
        let share_a_run = |&a: &StepId, &b: &StepId| {
            flow.steps[a].guard == flow.steps[b].guard && !(has_default(a) && has_default(b))
        };
        let groups: Vec<&[StepId]> = steps.chunk_by(share_a_run).collect();
        for group in groups {
            let guard = flow.steps[group[0]].guard;
            if guard == Dag::TRUE {
                flow.blocks[current].steps.extend(group);
                continue;
            }
            let mut run = split(flow, current, group, guard);
            for (step, index) in group
                .iter()
                .flat_map(|&it| (0..flow.steps[it].results.len()).map(move |at| (it, at)))
                .collect::<Vec<_>>()
            {
                let result = flow.result(step, index);
                let select =
                    selects.get(&(guard, result)).filter(|&&(_, other)| ready.values[other] < ready.steps[group[0]]);
                let otherwise =
                    select.map_or_else(|| flow.dag.op(Op::Undefined, flow.dag.width(result), &[]), |&(_, other)| other);
                run.merges.push(Merge { result, select: select.map(|&(select, _)| select), otherwise });
            }
            current = run.after;
            runs.push(run);
        }
        flow.rename_predecessor(block, current);
    }
    merge_results(flow, &runs);
}

fn split(flow: &mut Flow, before: Block, steps: &[StepId], guard: Id) -> Run {
    let (inside, after, line) = (flow.block(), flow.block(), flow.steps[steps[0]].line);
    steps.iter().for_each(|&step| flow.steps[step].guard = Dag::TRUE);
    let old = &mut flow.blocks[before];
    let rest =
        (std::mem::replace(&mut old.exit, Exit::branch(guard, inside, after)), std::mem::replace(&mut old.line, line));
    (flow.blocks[after].exit, flow.blocks[after].line) = rest;
    let inner = &mut flow.blocks[inside];
    (inner.steps, inner.exit, inner.line) = (steps.into(), Exit::jump(after), line);
    Run { before, inside, after, merges: Vec::new() }
}

/// Everything sees a result through its phi, except the rest of its own run.
fn merge_results(flow: &mut Flow, runs: &[Run]) {
    let (mut everywhere, mut phis) = (Substitution::default(), Vec::new());
    for run in runs {
        for merge in &run.merges {
            let (phi, id) = flow.phi(run.after, flow.dag.width(merge.result));
            flow.incoming[phi].push((run.before, merge.otherwise));
            [merge.result].into_iter().chain(merge.select).for_each(|old| everywhere.insert(old, id));
            phis.push((phi, id));
        }
    }
    flow.rewrite(everywhere);
    let mut phis = phis.into_iter();
    for run in runs {
        let mut within = Substitution::default();
        for (merge, (phi, id)) in run.merges.iter().zip(&mut phis) {
            flow.incoming[phi].push((run.inside, merge.result));
            within.insert(id, merge.result);
        }
        for &step in flow.blocks[run.inside].steps.iter().skip(1).filter(|_| !run.merges.is_empty()) {
            flow.steps[step].operands.iter_mut().for_each(|operand| *operand = within.apply(&mut flow.dag, *operand));
        }
    }
}
