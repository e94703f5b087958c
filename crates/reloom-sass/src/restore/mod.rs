//! Undoes ptxas, so that the flow looks like the PTX that it was given.
//!
//! Rules on one value run whenever a node is made. Passes over the whole flow run from [`restore`].

mod atomics;
mod branches;
mod division;
mod factors;
mod literal;
mod lockstep;
mod pairs;
mod scaling;
mod simplify;
mod slow_paths;
mod vectors;
mod wide;

pub use pairs::pair_phis;
use reloom_ir::graph::Block;
use reloom_ir::{Axis, Builtin};

use crate::flow::{Dag, Flow, Id, Node, Stage};

/// The most that a builtin can be.
pub fn builtin_limit(builtin: Builtin) -> Option<u64> {
    match builtin {
        Builtin::Lane => Some(31),
        Builtin::ThreadIndex(Axis::Z) => Some(63),
        Builtin::ThreadIndex(_) => Some(1023),
        Builtin::BlockSize(_) => Some(1024),
        Builtin::BlockIndex(Axis::X) | Builtin::GridSize(Axis::X) => Some(i32::MAX as u64),
        Builtin::BlockIndex(_) | Builtin::GridSize(_) => Some(65535),
        Builtin::DynamicSharedSize => None,
    }
}

/// A better form of the node, if some rule knows one.
pub fn apply_rules(dag: &mut Dag, node: Node) -> Option<Id> {
    type Rules = fn(&mut Dag, Node) -> Option<Id>;
    const RULES: &[(Stage, Rules)] = &[
        (Stage::Reading, simplify::simplify),
        (Stage::Reading, wide::split_or_join),
        (Stage::Widening, wide::follow_carries),
        (Stage::Widening, scaling::unscale),
        (Stage::Narrowing, literal::spell_words),
        (Stage::Narrowing, division::restore),
        (Stage::Finishing, literal::spell_unclaimed),
    ];
    let stage = dag.stage();
    RULES.iter().filter(|rules| rules.0 <= stage).find_map(|rules| rules.1(dag, node))
}

/// Everything that needs no knowledge of what lies in memory.
pub fn restore(flow: &mut Flow, flushing_calls: &[Block]) {
    flow.dag.enter(Stage::Widening);
    flow.simplify();
    slow_paths::remove(flow, flushing_calls);
    branches::decide_repeated(flow);
    atomics::separate_lanes(flow);
    pair_phis(flow);
    pairs::widen_stores(flow);
    lockstep::keep_order(flow);
    vectors::split_shared(flow);
    factors::order(flow);
}

/// Leaves only what the graph can say.
pub fn finish(flow: &mut Flow) {
    for stage in [Stage::Narrowing, Stage::Finishing] {
        flow.dag.enter(stage);
        flow.simplify();
    }
    pairs::widen_loads(flow);
}
