//! Makes one operation of the branches that ptxas or a library puts round a wait.
//!
//! `if (!try(b)) while (!try(b)) {}` becomes `wait(b)`. A barrier of the cluster loses the barrier of the block that
//! stands in for it in a launch without clusters.

use reloom_flow::{Action, Dag, Exit, Flow, Kind, Step, StepId, Substitution};
use reloom_ir::graph::{Block, Dominators};
use reloom_ir::{BarrierKind, Effect, Intrinsic, Mbarrier, MbarrierAction, Op, Relation, Sign, Type};

use crate::target::Target;

fn intrinsic(step: &Step) -> Option<Intrinsic> {
    if let Action::Effect(Effect::Intrinsic(op)) = step.action { Some(op) } else { None }
}

/// Whether it blocks, if it is a test of a barrier that always runs.
fn as_test(step: &Step) -> Option<bool> {
    match intrinsic(step).filter(|_| step.guard == Dag::TRUE)? {
        Intrinsic::Mbarrier(Mbarrier { action: MbarrierAction::Test { blocks, .. }, .. }) => Some(blocks),
        _ => None,
    }
}

/// The steps on the way from one side of a branch to where others join it or it branches again.
struct Arm {
    steps: Vec<StepId>,
    last: Block,
    end: Block,
}

fn arm(flow: &Flow, dominators: &Dominators, branch: Block, side: usize) -> Arm {
    let mut arm = Arm { steps: Vec::new(), last: branch, end: flow.blocks[branch].exit.targets[side] };
    while let ([_], &[next]) = (&dominators.predecessors[arm.end][..], &flow.blocks[arm.end].exit.targets[..]) {
        arm.steps.extend(&flow.blocks[arm.end].steps);
        (arm.last, arm.end) = (arm.end, next);
    }
    arm
}

/// The steps of both sides of a branch, if those are all that they differ in.
fn alternatives(flow: &Flow, dominators: &Dominators, branch: Block) -> Option<[Vec<StepId>; 2]> {
    let [a, b] = [0, 1].map(|side| arm(flow, dominators, branch, side));
    let agree = flow.blocks[a.end].phis.iter().all(|&(phi, _)| flow.source(phi, a.last) == flow.source(phi, b.last));
    (a.end == b.end && agree).then_some([a.steps, b.steps])
}

/// The test that ends a block and decides its branch, and the side that is taken if it fails.
fn deciding_test(flow: &mut Flow, block: Block) -> Option<(StepId, usize)> {
    let test = *flow.blocks[block].steps.last().filter(|&&it| as_test(&flow.steps[it]) == Some(false))?;
    let (condition, has_passed) = (flow.blocks[block].exit.condition(&flow.dag)?, flow.result(test, 0));
    flow.dag.decides(has_passed, condition).map(|holds| (test, holds.into()))
}

pub fn join_tests(flow: &mut Flow) {
    if flow.placed_steps().into_iter().all(|it| intrinsic(&flow.steps[it]).is_none()) {
        return;
    }
    for step in flow.placed_steps() {
        let (step, dag) = (&mut flow.steps[step], &mut flow.dag);
        if let Some(Intrinsic::Mbarrier(Mbarrier { action: MbarrierAction::Test { .. }, .. })) = intrinsic(step)
            && let Some((state, 31)) = dag.as_with(step.operands[1], Op::Shr(Sign::Unsigned))
            && let Some((count, 31)) = dag.as_with(state, Op::Shl)
        {
            step.operands[1] = dag.with(Op::And, count, 1);
        }
    }
    let (dominators, mut passed) = (flow.dominators(), Substitution::default());
    for &block in &dominators.order {
        let Some((test, failure)) = deciding_test(flow, block) else { continue };
        let (back, data) = (arm(flow, &dominators, block, failure), &flow.blocks[block]);
        let is_steady = data.phis.iter().all(|&(phi, id)| flow.source(phi, back.last) == Some(id));
        if back.end == block && back.steps.is_empty() && data.steps.len() == 1 && is_steady {
            passed.insert(flow.result(test, 0), Dag::TRUE);
            let step = &mut flow.steps[test];
            if let Action::Effect(Effect::Intrinsic(Intrinsic::Mbarrier(barrier))) = &mut step.action
                && let MbarrierAction::Test { blocks, .. } = &mut barrier.action
            {
                *blocks = true;
                step.results.clear();
            }
        }
    }
    flow.substitute(passed);
    let (dominators, mut failed) = (flow.dominators(), Substitution::default());
    for &block in &dominators.order {
        let Some((test, failure)) = deciding_test(flow, block) else { continue };
        let Some(arms) = alternatives(flow, &dominators, block) else { continue };
        let repeats = |wait: &Step| as_test(wait) == Some(true) && wait.operands[..2] == flow.steps[test].operands[..2];
        if arms[1 - failure].is_empty() && matches!(arms[failure][..], [wait] if repeats(&flow.steps[wait])) {
            // Whoever asks afterwards learns that the phase has ended, which it has.
            failed.insert(flow.result(test, 0), Dag::TRUE);
            let data = &mut flow.blocks[block];
            data.steps.pop();
            data.exit = Exit::jump(data.exit.targets[failure]);
        }
    }
    flow.substitute(failed);
}

pub fn join_cluster_barriers(flow: &mut Flow, target: Target) {
    let meets = |&step: &StepId| intrinsic(&flow.steps[step]).is_some_and(is_cluster_barrier);
    let Some(constants) = target.cluster.filter(|_| flow.placed_steps().iter().any(meets)) else { return };
    let dominators = flow.dominators();
    let flag = flow.dag.make(Kind::Bank(0, constants.is_explicit), Type::I32, &[]);
    let in_cluster = [Sign::Signed, Sign::Unsigned].map(|sign| flow.dag.compare_with(Relation::Eq, sign, flag, 1));
    for &block in &dominators.order {
        let Some(condition) = flow.blocks[block].exit.condition(&flow.dag) else { continue };
        let Some(holds) = in_cluster.iter().find_map(|&fact| flow.dag.decides(fact, condition)) else { continue };
        let (Some(arms), side) = (alternatives(flow, &dominators, block), usize::from(!holds)) else { continue };
        let actions = |side: usize| arms[side].iter().map(|&it| &flow.steps[it]).filter(|it| !only_orders(it));
        let stands_in = match actions(side).map(intrinsic).collect::<Vec<_>>()[..] {
            [Some(Intrinsic::ClusterArrive { .. })] => actions(1 - side).next().is_none(),
            [Some(Intrinsic::ClusterWait { .. })] => actions(1 - side).all(is_first_barrier),
            _ => false,
        };
        if stands_in {
            let exit = &mut flow.blocks[block].exit;
            *exit = Exit::jump(exit.targets[side]);
        }
    }
}

fn is_cluster_barrier(op: Intrinsic) -> bool {
    matches!(op, Intrinsic::ClusterArrive { .. } | Intrinsic::ClusterWait { .. })
}

fn only_orders(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Fence(..) | Effect::WarpSync | Effect::ActiveMask))
        || intrinsic(step) == Some(Intrinsic::MbarrierFence)
}

fn is_first_barrier(step: &Step) -> bool {
    matches!(step.action, Action::Effect(Effect::Barrier(BarrierKind::Wait, _))) && step.operands == [Dag::ZERO; 2]
}
