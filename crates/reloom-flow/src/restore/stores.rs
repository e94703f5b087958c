//! Puts the stores that fill shared memory back in the order of their addresses.
//!
//! ptxas stores each value as its load is expected to arrive, which scatters the copies of an unrolled loop.

use reloom_ir::{Effect, Space};

use crate::layout::Offsets;
use crate::{Action, Flow, StepId};

/// How many others one store may be moved past.
const MAX_DISTANCE: usize = 256;

/// The size of a plain store to shared memory.
fn store_size(flow: &Flow, step: StepId) -> Option<i64> {
    match flow.steps[step].action {
        Action::Effect(Effect::Store(access)) if access.space == Space::Shared && access.is_plain() => {
            Some(access.bytes().into())
        }
        _ => None,
    }
}

fn is_part_of_filling(flow: &Flow, step: StepId) -> bool {
    let is_load = matches!(flow.steps[step].action, Action::Effect(Effect::Load(it)) if it.space == Space::Global && it.is_plain());
    is_load || store_size(flow, step).is_some()
}

/// Whether all that one store writes is certainly below all that another does.
fn is_below(flow: &Flow, offsets: &mut Offsets, lower: StepId, upper: StepId) -> bool {
    let (size, [start, other]) = (store_size(flow, lower), [lower, upper].map(|step| flow.steps[step].operands[0]));
    let gap =
        flow.dag.distance(start, other).or_else(|| Some(offsets.range(other)?.least - offsets.range(start)?.most));
    gap.zip(size).is_some_and(|(gap, size)| gap >= size)
}

pub fn sort(flow: &mut Flow, max_threads: Option<u32>) {
    let mut offsets = Offsets::new(flow, max_threads);
    let sort_block = |steps: &[StepId]| {
        let mut steps = steps.to_vec();
        for run in steps.chunk_by_mut(|&a, &b| is_part_of_filling(flow, a) && is_part_of_filling(flow, b)) {
            run.sort_by_key(|&step| store_size(flow, step).is_some());
            for index in 0..run.len() {
                let earlier =
                    run[..index].iter().rev().take(MAX_DISTANCE).take_while(|&&it| store_size(flow, it).is_some());
                let passed = earlier.take_while(|&&it| is_below(flow, &mut offsets, run[index], it)).count();
                run[index - passed..=index].rotate_right(1);
            }
        }
        steps
    };
    let sorted: Vec<Vec<StepId>> = flow.blocks.values().map(|block| &block.steps[..]).map(sort_block).collect();
    flow.blocks.values_mut().zip(sorted).for_each(|(block, steps)| block.steps = steps);
}
