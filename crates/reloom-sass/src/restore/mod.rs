//! Undoes ptxas, so that the flow looks like the PTX that it was given.
//!
//! Rules on one value run whenever a node is made. Passes over the whole flow run from [`restore`].

mod atomics;
mod calls;
mod division;
mod elections;
pub mod initialisation;
mod integer_routines;
mod leftovers;
mod literal;
mod policies;
pub mod rank;
mod scaling;
mod slow_paths;
mod subroutines;
pub mod tensor_memory;
mod vectors;
mod waits;

use reloom_flow::restore::{branches, factors, fences, pairs, races, simplify, wide, wide_bits, words};
use reloom_flow::{Flow, Rules, Stage};
use reloom_ir::Diagnostic;

use crate::target::Target;
use crate::translate::Translation;

static PLAIN_RULES: [(Stage, Rules); 10] = with_rank_rule(rank::drop_from_address);
static RANKED_RULES: [(Stage, Rules); 10] = with_rank_rule(rank::keep_in_address);

pub fn rules(keeps_rank: bool) -> &'static [(Stage, Rules)] {
    if keeps_rank { &RANKED_RULES } else { &PLAIN_RULES }
}

const fn with_rank_rule(rule: Rules) -> [(Stage, Rules); 10] {
    [
        (Stage::Reading, rule),
        (Stage::Reading, simplify::simplify),
        (Stage::Reading, wide::split_or_join),
        (Stage::Widening, wide::follow_carries),
        (Stage::Widening, wide_bits::join),
        (Stage::Widening, scaling::unscale),
        (Stage::Narrowing, words::spell_words),
        (Stage::Narrowing, division::restore),
        (Stage::Finishing, wide_bits::spell_rotation),
        (Stage::Finishing, literal::spell_unclaimed),
    ]
}

/// Everything that needs no knowledge of what lies in memory.
pub fn restore(translation: &mut Translation, target: Target, max_threads: Option<u32>) -> Result<(), Diagnostic> {
    let Translation { flow, subroutines, warnings, once, mask_checks, flushes, .. } = translation;
    flow.dag.enter(Stage::Widening);
    flow.simplify();
    subroutines::restore(flow, subroutines);
    initialisation::restore(flow, flushes)?;
    let allocations = tensor_memory::restore(flow, target);
    waits::join_tests(flow);
    waits::join_cluster_barriers(flow, target);
    warnings.extend(slow_paths::unclaimed_check(flow));
    elections::restore(flow, once);
    policies::drop_defaults(flow);
    branches::decide_repeated(flow);
    leftovers::clear_unread_halves(flow);
    atomics::separate_lanes(flow);
    leftovers::resolve_decided(flow);
    tensor_memory::read_back(flow, &allocations);
    let searches = tensor_memory::searches(flow);
    leftovers::drop_unread(flow, [&searches[..], mask_checks].concat());
    elections::release_together(flow)?;
    pairs::pair_phis(flow);
    pairs::widen_stores(flow);
    races::mark_spins(flow);
    races::mark_volatile(flow, max_threads);
    fences::join(flow, target.has_one_sided_fences);
    vectors::split_shared(flow);
    factors::order(flow);
    Ok(())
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
