//! Makes one 64-bit phi, load or store of two that only ever handle the halves of one value.

use reloom_ir::{Effect, Op, Type};
use rustc_hash::FxHashSet;

use super::wide::join;
use crate::{Action, Flow, Id, Kind, PhiId, Substitution};

/// Each round can uncover pairs that were hidden behind those of the last.
const MAX_ROUNDS: usize = 8;
/// How many selects and phis deep a stored pair is followed, to see if it was ever one value.
const MAX_DEPTH: u32 = 4;
/// How many edges of each phi are, which keeps that search small.
const MAX_SOURCES: usize = 4;

fn source_pairs(flow: &Flow, low: PhiId, high: PhiId) -> Vec<(reloom_ir::graph::Block, Id, Id)> {
    flow.incoming[low].iter().zip(&flow.incoming[high]).map(|(&(from, low), &(_, high))| (from, low, high)).collect()
}

pub fn pair_phis(flow: &mut Flow) {
    for _ in 0..MAX_ROUNDS {
        let (mut substitution, mut pending) = (Substitution::default(), flow.live());
        pending.reverse();
        while let Some(id) = pending.pop() {
            let Some([low, high]) = flow.dag.as_op(id, Op::Pack).filter(|_| flow.dag[id].ty == Type::I64) else {
                continue;
            };
            let (Kind::Phi(low_phi, block), Kind::Phi(high_phi, other)) = (flow.dag[low].kind, flow.dag[high].kind)
            else {
                continue;
            };
            if block != other || low == high || substitution.contains(id) {
                continue;
            }
            let (phi, whole) = flow.phi(block, Type::I64);
            for (from, low, high) in source_pairs(flow, low_phi, high_phi) {
                let source = flow.dag.pack(low, high);
                flow.incoming[phi].push((from, source));
                pending.push(source);
            }
            substitution.insert(id, whole);
            // A word may be half of several pairs, and then stands for itself through the first.
            if !substitution.contains(low) && !substitution.contains(high) {
                substitution.insert(low, flow.dag.low(whole));
                substitution.insert(high, flow.dag.high(whole));
            }
        }
        if substitution.is_empty() {
            return;
        }
        flow.substitute(substitution);
    }
}

/// Whether the two words are one value somewhere, and not merely side by side in memory.
fn belong_together(flow: &mut Flow, live: &[Id], low: Id, high: Id, depth: u32) -> bool {
    if let Some(whole) = join(&mut flow.dag, low, high) {
        return !matches!(flow.dag[whole].kind, Kind::ResultPair(..) | Kind::Bank(..))
            || live.binary_search(&whole).is_ok();
    }
    let ([a, b, c, ..], [d, e, f, ..]) = (flow.dag[low].slots, flow.dag[high].slots);
    let sources = match (flow.dag[low].kind, flow.dag[high].kind) {
        (Kind::Op(Op::Select), Kind::Op(Op::Select)) if a == d => vec![(b, e), (c, f)],
        (Kind::Op(op @ (Op::And | Op::Or | Op::Xor)), other) if other == Kind::Op(op) => {
            vec![(a, d), (b, e), (a, e), (b, d)]
        }
        (Kind::Phi(low, block), Kind::Phi(high, other)) if block == other => {
            source_pairs(flow, low, high).into_iter().map(|(_, low, high)| (low, high)).take(MAX_SOURCES).collect()
        }
        _ => Vec::new(),
    };
    depth < MAX_DEPTH && sources.into_iter().any(|(low, high)| belong_together(flow, live, low, high, depth + 1))
}

pub fn widen_stores(flow: &mut Flow) {
    let live = flow.live();
    for step in flow.placed_steps() {
        let Action::Effect(Effect::Store(mut access)) = flow.steps[step].action else { continue };
        let operands = flow.steps[step].operands.clone();
        let (values, policy) = operands[1..].split_at(access.lanes.into());
        let (pairs, _) = values.as_chunks();
        if access.ty == Type::I32 && pairs.iter().any(|&[low, high]| belong_together(flow, &live, low, high, 0)) {
            (access.ty, access.lanes) = (Type::I64, access.lanes / 2);
            let values = pairs.iter().map(|&[low, high]| flow.dag.pack(low, high));
            flow.steps[step].operands = [operands[0]].into_iter().chain(values).chain(policy.iter().copied()).collect();
            flow.steps[step].action = Action::Effect(Effect::Store(access));
        }
    }
    pair_phis(flow);
}

pub fn widen_loads(flow: &mut Flow) {
    let paired = flow.live().into_iter().filter_map(|id| match flow.dag[id].kind {
        Kind::ResultPair(step, _) => Some(step),
        _ => None,
    });
    let (paired, mut substitution): (FxHashSet<_>, _) = (paired.collect(), Substitution::default());
    for step in flow.placed_steps().into_iter().filter(|step| paired.contains(step)) {
        let data = &mut flow.steps[step];
        let Action::Effect(Effect::Load(access)) = &mut data.action else { continue };
        (access.ty, access.lanes) = (Type::I64, access.lanes / 2);
        data.results = vec![Type::I64; access.lanes.into()].into();
        for lane in 0..access.lanes {
            let whole = flow.result(step, lane.into());
            let dag = &mut flow.dag;
            substitution.insert(dag.make(Kind::ResultPair(step, 2 * lane), Type::I64, &[]), whole);
            substitution.insert(dag.make(Kind::Result(step, 2 * lane), Type::I32, &[]), dag.low(whole));
            substitution.insert(dag.make(Kind::Result(step, 2 * lane + 1), Type::I32, &[]), dag.high(whole));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}
