//! Finds a test that only one kernel makes, and that no launch has turned both ways.
//!
//! Such as a clamp after a hash, which one input in millions reaches: agreement without it says nothing of that input.

use crate::program::{Exit, Segment, Step};
use crate::{FaultKind, Program};

/// The line of such a decision on this side. `reached` is what its launches have reached.
pub(super) fn untested_decision(programs: [&Program; 2], side: usize, reached: &[bool]) -> Option<u32> {
    let program = programs[side];
    let (own, others) = (program.decisions.as_ref()?, programs[1 - side].decisions.as_ref()?);
    let is_untested = |number: usize| {
        let first = program.decision_point(number);
        // Among small numbers, such as shift counts, what never happened most likely cannot.
        let may_be_rare =
            own[number].is_float || own[number].is_limit || own[number].has_large_constant() || reached[first + 2];
        // An unrolled loop tests its limit only in its last copy, which may never have run.
        let sides = usize::from(reached[first]) + usize::from(reached[first + 1]);
        may_be_rare
            && (sides == 1 || sides == 0 && own[number].is_limit)
            && !others.iter().any(|&it| it.resembles(own[number]))
    };
    // A launch that fails an assertion of the first kernel would say nothing.
    let segments = program.segments.iter().filter(|it| side == 1 || !is_assertion(program, it));
    let probed = segments.flat_map(|it| &it.steps).find_map(|step| match step {
        Step::Probe(probe) if is_untested(probe.decision as usize) => Some(probe.line),
        _ => None,
    });
    // `atomicInc` compares within the instruction.
    let is_lone = |&&(limit, _): &&(u64, u32)| programs[1 - side].wraps.iter().all(|&(other, _)| other != limit);
    probed.or_else(|| program.wraps.iter().find(is_lone).map(|&(_, line)| line))
}

fn is_assertion(program: &Program, segment: &Segment) -> bool {
    let Exit::Branch(_, edges) = &segment.exit else { return false };
    edges.iter().any(|edge| matches!(program.segments[edge.target as usize].exit, Exit::Fault(FaultKind::Trap)))
}
