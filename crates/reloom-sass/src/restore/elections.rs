//! Puts back the election of the lane that starts asynchronous work.
//!
//! Such an instruction runs once for its warp. Where ptxas sees that the warp is together, it drops the `elect.sync` that
//! chose the lane. Read for each lane, the work would then be done 32 times.

use reloom_flow::restore::branches;
use reloom_flow::{Action, Dag, Flow, Id, Kind, Step, StepId, Substitution};
use reloom_ir::graph::{Block, Dominators, Graph};
use reloom_ir::{Axis, Builtin, Diagnostic, Effect, Intrinsic, Op, Relation, TensorAction, Type};
use rustc_hash::{FxHashMap, FxHashSet};

fn is_election(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Elect))
}

/// `once` are the steps that run once for a warp.
pub fn restore(flow: &mut Flow, once: &[StepId]) {
    merge_repeated(flow);
    if once.is_empty() {
        return;
    }
    let elections: Vec<StepId> = flow.placed_steps().into_iter().filter(|&it| is_election(&flow.steps[it])).collect();
    let (flags, facts): (Vec<Id>, _) =
        (elections.into_iter().map(|it| flow.result(it, 0)).collect(), branches::facts(flow));
    let dominators = flow.dominators();
    for &block in &dominators.order {
        let (mut steps, mut leaders) = (Vec::new(), FxHashMap::default());
        for id in std::mem::take(&mut flow.blocks[block].steps) {
            let Step { guard, line, .. } = flow.steps[id];
            let is_elected = |fact: Id| flags.iter().any(|&flag| flow.dag.decides(fact, flag) == Some(true));
            if once.contains(&id) && !facts.above(block).chain([guard]).any(is_elected) {
                let is_whole = !may_part_lanes(flow, guard) && is_reached_together(flow, &dominators, block);
                let everyone = flow.dag.word(u32::MAX);
                flow.steps[id].guard = *leaders.entry(guard).or_insert_with(|| {
                    let mut ask = |effect, operands, ty: Type| {
                        let results = [ty][..].into();
                        steps.push(flow.steps.push(Step {
                            action: Action::Effect(effect),
                            guard,
                            operands,
                            results,
                            line,
                        }));
                        flow.result(steps[steps.len() - 1], 0)
                    };
                    // Otherwise some condition may have left one lane, and only those that are here can take part.
                    let present = if is_whole { everyone } else { ask(Effect::ActiveMask, Vec::new(), Type::I32) };
                    let is_leader = ask(Effect::Elect, vec![present], Type::Bool);
                    flow.dag.apply(Op::And, &[guard, is_leader])
                });
            }
            steps.push(id);
        }
        flow.blocks[block].steps = steps;
    }
}

/// Gives the whole warp a release of tensor memory that an elected lane does. Some versions of ptxas let that pass, but PTX
/// forbids it, and others then make the lane wait for a warp that never comes.
pub fn release_together(flow: &mut Flow) -> Result<(), Diagnostic> {
    let is_release = |step: &Step| {
        matches!(step.action, Action::Effect(Effect::Intrinsic(Intrinsic::Tensor(op)))
            if matches!(op.action, TensorAction::Free | TensorAction::Relinquish))
    };
    let placed = flow.placed_steps();
    if !placed.iter().any(|&it| is_release(&flow.steps[it])) {
        return Ok(());
    }
    flow.simplify();
    let is_of_warp = |step: &Step| is_election(step) && flow.dag.is(step.operands[0], u32::MAX.into());
    let elections: Vec<StepId> = placed.into_iter().filter(|&it| is_of_warp(&flow.steps[it])).collect();
    let flags: Vec<Id> = elections.into_iter().map(|it| flow.result(it, 0)).collect();
    let (facts, dominators) = (branches::facts(flow), flow.dominators());
    for &block in &dominators.order {
        for id in flow.blocks[block].steps.clone() {
            let step = &flow.steps[id];
            let is_elected = |fact: &Id| flags.iter().any(|&flag| flow.dag.decides(*fact, flag) == Some(true));
            let elected: Vec<Id> = facts.above(block).chain([step.guard]).filter(is_elected).collect();
            if !is_release(step) || elected.is_empty() {
                continue;
            }
            let is_constant = step.operands.iter().all(|&it| flow.dag.constant_of(it).is_some());
            let is_first = step.guard == Dag::TRUE && flow.blocks[block].steps[0] == id;
            let only_way_in = dominators.predecessors[block].first().copied().filter(|&it| {
                dominators.predecessors[block].len() == 1 && facts.above(it).all(|fact| !is_elected(&fact))
            });
            match (&elected[..], only_way_in.filter(|_| is_first)) {
                (&[flag], _) if is_constant && flags.contains(&flag) && step.guard == flag => {
                    flow.steps[id].guard = Dag::TRUE
                }
                (&[flag], Some(parent)) if is_constant && flags.contains(&flag) => {
                    flow.blocks[block].steps.remove(0);
                    flow.blocks[parent].steps.push(id);
                }
                _ => return Err(Diagnostic::at_line(step.line, "one lane releases tensor memory, which takes a warp")),
            }
        }
    }
    Ok(())
}

/// Whether ptxas could know from this value that one lane is singled out.
fn may_part_lanes(flow: &Flow, condition: Id) -> bool {
    let (dag, mut pending, mut seen) = (&flow.dag, vec![condition], FxHashSet::default());
    while let Some(id) = pending.pop() {
        let constant = dag[id].operands().get(1).and_then(|&it| dag.constant_of(it));
        let index = Kind::Op(Op::Builtin(Builtin::ThreadIndex(Axis::X)));
        let low_bits = |it: Id| dag.as_with(it, Op::And).filter(|(_, mask)| mask % 32 == 31).map_or(it, |(it, _)| it);
        let is_of_index = dag[id].operands().first().is_some_and(|&it| dag[low_bits(it)].kind == index);
        match (dag[id].kind, constant.filter(|_| is_of_index)) {
            _ if !seen.insert(id) => {}
            (Kind::Op(Op::Shr(_)), Some(5..)) => {}
            (Kind::Op(Op::And | Op::Compare(Relation::Lt | Relation::Ge, _)), Some(bits)) if bits % 32 == 0 => {}
            (Kind::Op(Op::Compare(Relation::Le | Relation::Gt, _)), Some(bits)) if bits % 32 == 31 => {}
            (Kind::Op(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)), _) => return true,
            (Kind::Result(step, _), _) if is_election(&flow.steps[step]) => return true,
            (Kind::Phi(phi, _), _) => pending.extend(flow.sources(phi)),
            _ => pending.extend(dag[id].operands()),
        }
    }
    false
}

/// Whether no such value decides which lanes come to the block.
fn is_reached_together(flow: &Flow, dominators: &Dominators, mut block: Block) -> bool {
    while block != Graph::ENTRY {
        let (top, mut between, mut pending) = (dominators.parent(block), FxHashSet::default(), vec![block]);
        while let Some(next) = pending.pop() {
            let earlier = dominators.predecessors[next].iter().filter(|&&it| !dominators.dominates(block, it));
            pending.extend(earlier.filter(|&&it| between.insert(it) && it != top));
        }
        let exits = || between.iter().map(|&it| &flow.blocks[it].exit);
        let may_miss =
            exits().flat_map(|it| &it.targets).any(|it| *it != block && (*it == top || !between.contains(it)));
        if may_miss && exits().filter_map(|it| it.selector).any(|it| may_part_lanes(flow, it)) {
            return false;
        }
        block = top;
    }
    true
}

/// The same lanes always elect the same one.
fn merge_repeated(flow: &mut Flow) {
    let mut substitution = Substitution::default();
    for block in flow.blocks.keys() {
        let mut firsts = FxHashMap::default();
        for id in flow.blocks[block].steps.clone() {
            let step = &flow.steps[id];
            if is_election(step) && step.guard == Dag::TRUE {
                let first = *firsts.entry(step.operands[0]).or_insert(id);
                (0..2).for_each(|at| substitution.insert(flow.result(id, at), flow.result(first, at)));
            }
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}
