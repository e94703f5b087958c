//! Finds the barriers that are initialised by a plain store, as ptxas does where each lane has its own.
//!
//! Nothing but the flush of the barriers' cache afterwards, and the value, tells such a store from another.

use reloom_flow::{Action, Dag, Flow, Id};
use reloom_ir::{Diagnostic, Effect, Intrinsic, Mbarrier, MbarrierAction, Op, Sign, Space, Type};

/// A barrier counts its arrivals up to this.
const FULL_COUNT: u32 = 1 << 20;

/// Whether the words are a barrier's first state, which has its count twice: above the lowest bit, and 11 bits up.
pub fn is_first_state(dag: &Dag, [low, high]: [Id; 2]) -> bool {
    low != Dag::ZERO && dag.possible_bits(low) & 1 == 0 && dag.has_low_word(high, &[(1 << 10, &[low])])
}

/// From the lower word of that state.
pub fn count_of(dag: &mut Dag, low: Id) -> Id {
    let missing = match dag.as_with(low, Op::Shl) {
        Some((missing, 1)) => missing,
        _ => dag.with(Op::Shr(Sign::Unsigned), low, 1),
    };
    let operands = [dag.word(FULL_COUNT), missing];
    dag.apply(Op::Sub, &operands)
}

/// `flushes` are the lines of those flushes.
pub fn restore(flow: &mut Flow, flushes: &[u32]) -> Result<(), Diagnostic> {
    let (Some(&line), mut has_found) = (flushes.first(), false) else { return Ok(()) };
    for id in flow.placed_steps() {
        let (step, dag) = (&mut flow.steps[id], &mut flow.dag);
        let Action::Effect(Effect::Store(access)) = step.action else { continue };
        let &[barrier, low, high] = &step.operands[..] else { continue };
        if (access.space, access.ty) == (Space::Shared, Type::I32) && is_first_state(dag, [low, high]) {
            step.action = Action::Effect(Effect::Intrinsic(Intrinsic::Mbarrier(Mbarrier::plain(MbarrierAction::Init))));
            (step.operands, has_found) = (vec![barrier, count_of(dag, low)], true);
        }
    }
    if has_found { Ok(()) } else { Err(Diagnostic::at_line(line, "the barriers that this follows could not be found")) }
}
