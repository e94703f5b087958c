//! Undoes ptxas, so that the flow looks like the PTX that it was given.
//!
//! Rules on one value run whenever a node is made. Passes over the whole flow run from [`restore`].

mod atomics;
mod division;
mod literal;
mod rank;
mod scaling;
mod slow_paths;

use reloom_flow::restore::{branches, factors, leftovers, lockstep, pairs, simplify, vectors, wide, words};
use reloom_flow::{Flow, Rules, Stage};
use reloom_ir::graph::Block;

pub const RULES: &[(Stage, Rules)] = &[
    (Stage::Reading, rank::drop_from_address),
    (Stage::Reading, simplify::simplify),
    (Stage::Reading, wide::split_or_join),
    (Stage::Widening, wide::follow_carries),
    (Stage::Widening, scaling::unscale),
    (Stage::Narrowing, words::spell_words),
    (Stage::Narrowing, division::restore),
    (Stage::Finishing, literal::spell_unclaimed),
];

/// Everything that needs no knowledge of what lies in memory.
pub fn restore(flow: &mut Flow, flushing_calls: &[Block]) {
    flow.dag.enter(Stage::Widening);
    flow.simplify();
    slow_paths::remove(flow, flushing_calls);
    branches::decide_repeated(flow);
    leftovers::clear_unread_halves(flow);
    atomics::separate_lanes(flow);
    leftovers::resolve_decided(flow);
    pairs::pair_phis(flow);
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
    leftovers::resolve_decided(flow);
    pairs::widen_loads(flow);
}
