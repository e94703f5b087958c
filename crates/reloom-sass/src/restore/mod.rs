//! Undoes ptxas, so that the flow looks like the PTX that it was given.
//!
//! Rules on one value run whenever a node is made. Passes over the whole flow run from [`restore`].

mod atomics;
mod calls;
mod division;
mod integer_routines;
mod leftovers;
mod literal;
mod policies;
mod rank;
mod scaling;
mod slow_paths;
mod subroutines;
mod vectors;

use reloom_flow::restore::{branches, factors, fences, pairs, races, simplify, wide, wide_bits, words};
use reloom_flow::{Flow, Rules, Stage};

use crate::target::Target;
use crate::translate::Translation;

pub const RULES: &[(Stage, Rules)] = &[
    (Stage::Reading, rank::drop_from_address),
    (Stage::Reading, simplify::simplify),
    (Stage::Reading, wide::split_or_join),
    (Stage::Widening, wide::follow_carries),
    (Stage::Widening, wide_bits::join),
    (Stage::Widening, scaling::unscale),
    (Stage::Narrowing, words::spell_words),
    (Stage::Narrowing, division::restore),
    (Stage::Finishing, wide_bits::spell_rotation),
    (Stage::Finishing, literal::spell_unclaimed),
];

/// Everything that needs no knowledge of what lies in memory.
pub fn restore(translation: &mut Translation, target: Target, max_threads: Option<u32>) {
    let Translation { flow, subroutines, warnings, .. } = translation;
    flow.dag.enter(Stage::Widening);
    flow.simplify();
    subroutines::restore(flow, subroutines);
    warnings.extend(slow_paths::unclaimed_check(flow));
    policies::drop_defaults(flow);
    branches::decide_repeated(flow);
    leftovers::clear_unread_halves(flow);
    atomics::separate_lanes(flow);
    leftovers::resolve_decided(flow);
    pairs::pair_phis(flow);
    pairs::widen_stores(flow);
    races::mark_spins(flow);
    races::mark_volatile(flow, max_threads);
    fences::join(flow, target.has_one_sided_fences);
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
