//! Undoes LLVM's AMDGPU back end.
//!
//! Rules on one value run whenever a node is made. Passes over the whole flow run from here.

pub mod alignment;
mod cycles;
mod division;
pub mod flat;
pub mod floats;
mod literal;
pub mod lockstep;
mod long_division;
mod masks;
pub mod orders;
mod packing;
mod pattern;
mod uniform;

pub use masks::given;
use reloom_flow::restore::{branches, pairs, simplify, wide, wide_bits, words};
use reloom_flow::{Dag, Flow, Id, Rules, Stage};
use reloom_ir::{Axis, Builtin, Op, Type};

use crate::translation::Translation;

pub const RULES: &[(Stage, Rules)] = &[
    (Stage::Reading, simplify::simplify),
    (Stage::Reading, masks::simplify),
    (Stage::Reading, packing::simplify),
    (Stage::Reading, wide::split_or_join),
    (Stage::Widening, wide::follow_carries),
    (Stage::Widening, wide_bits::join),
    (Stage::Widening, floats::restore_root),
    (Stage::Narrowing, words::spell_words),
    (Stage::Narrowing, division::restore),
    (Stage::Finishing, wide_bits::spell_rotation),
    (Stage::Finishing, literal::spell),
];

/// This many of the thread's indices, ten bits each.
pub fn thread_indices(dag: &mut Dag, count: u64) -> Id {
    [Axis::X, Axis::Y, Axis::Z].into_iter().take(count as usize).rev().fold(Dag::ZERO, |rest, axis| {
        let operands = [dag.op(Op::Builtin(Builtin::ThreadIndex(axis)), Type::I32, &[]), dag.with(Op::Shl, rest, 10)];
        dag.apply(Op::Or, &operands)
    })
}

/// Leaves only those dealings between lanes that the result depends on.
pub fn settle(translation: &mut Translation) {
    translation.flow.simplify();
    cycles::remove(&mut translation.flow);
    branches::decide_repeated(&mut translation.flow);
    uniform::remove_exchanges(translation);
    flat::find_spaces(&mut translation.flow);
}

/// Leaves only what the graph can say, apart from memory that has no name yet.
pub fn finish(flow: &mut Flow) {
    long_division::restore(flow);
    pairs::pair_phis(flow);
    pairs::widen_stores(flow);
    for stage in [Stage::Narrowing, Stage::Finishing] {
        flow.dag.enter(stage);
        flow.simplify();
    }
    pairs::widen_loads(flow);
}
