//! Barriers in shared memory.
//!
//! Their instructions show no order. At the block's scope none is needed, and at the cluster's a fence stands beside them.

use reloom_flow::{Action, Dag};
use reloom_ir::{Brings, Effect, Intrinsic, Mbarrier, MbarrierAction, Op, Patience, Sign};

use super::{Opcodes, Translated, Translator};
use crate::restore::initialisation::{count_of, is_first_state};

pub const OPCODES: Opcodes = &[("SYNCS", synchronise), ("ARRIVES", track_copies)];

fn plain(action: MbarrierAction) -> Intrinsic {
    Intrinsic::Mbarrier(Mbarrier::plain(action))
}

fn synchronise(t: &mut Translator) -> Translated {
    let forms: [(&str, super::Handler); 4] =
        [("EXCH", initialise), ("CCTL", invalidate), ("ARRIVE", arrive), ("PHASECHK", test)];
    t.required(&forms)?(t)
}

/// It stores the whole state.
fn initialise(t: &mut Translator) -> Translated {
    t.required(&[("64", ())])?;
    let (old, barrier, state) = (t.register()?, t.shared_address()?, t.register()?);
    let (low, high, dag) = (t.read(state), t.read(state.plus(1)), t.dag());
    let is_fresh = dag.constant_of(low).zip(dag.constant_of(high)).is_none() || is_first_state(dag, [low, high]);
    let count = count_of(dag, low);
    t.intrinsic(plain(MbarrierAction::Init), &[("barrier", barrier), ("count", count)]);
    t.require(old.is_fixed() && is_fresh)
}

fn invalidate(t: &mut Translator) -> Translated {
    if t.flag("IVALL") {
        t.flushes.push(t.instruction.position.line);
        return Ok(());
    }
    let ((), barrier) = (t.required(&[("IV", ())])?, t.shared_address()?);
    t.intrinsic(plain(MbarrierAction::Invalidate), &[("barrier", barrier)]);
    Ok(())
}

/// `A` says how many arrive and `T` what becomes of the bytes: none, one, `R` from the register, or `X` that they came.
fn arrive(t: &mut Translator) -> Translated {
    t.required(&[("TRANS64", ())])?;
    let (is_remote, drops) = (t.flag("RED"), t.flag("OPTOUT"));
    let (state, barrier, amount) = (t.register()?, t.shared_address()?, t.word()?);
    if t.flag("A0T1") {
        // It is the first half of `cp.async.mbarrier.arrive`.
        let next = t.upcoming().find(|(opcode, _)| matches!(*opcode, "SYNCS" | "ARRIVES"));
        return t.require(next.is_some_and(|(_, modifiers)| modifiers.contains(&"TRANSCNT")) && state.is_fixed());
    }
    let arrival = |brings| MbarrierAction::Arrive { brings, drops, gives_state: !state.is_fixed() };
    let actions = [
        ("A1T0", arrival(Brings::One)),
        ("ART0", arrival(Brings::Count)),
        ("A0TR", MbarrierAction::Expect),
        ("A0TX", MbarrierAction::Complete),
    ];
    let action = t.choice(&actions).unwrap_or(arrival(Brings::Bytes));
    let op = Intrinsic::Mbarrier(Mbarrier { is_remote, ..Mbarrier::plain(action) });
    let result = t.intrinsic(op, &[("barrier", barrier), ("count", amount), ("bytes", amount)]);
    result.into_iter().for_each(|it| t.write(state, it));
    t.require(state.is_fixed() || result.is_some() && !is_remote)
}

fn testing(patience: Patience) -> Intrinsic {
    plain(MbarrierAction::Test { by_parity: true, patience, blocks: false })
}

/// The parity is the top bit of its operand, as it is of a state.
fn test(t: &mut Translator) -> Translated {
    t.required(&[("TRANS64", ())])?;
    let patience = if t.flag("TRYWAIT") { Patience::Default } else { Patience::None };
    let (flag, barrier, state) = (t.predicate_register()?, t.shared_address()?, t.word()?);
    let parity = t.dag().with(Op::Shr(Sign::Unsigned), state, 31);
    // A test with a time limit is one try, a sleep, and another try.
    let last = t.flow.blocks[t.block].steps.last().copied();
    if let Some(first) = last.filter(|&it| t.flow.steps[it].operands.starts_with(&[barrier, parity]))
        && matches!(t.flow.steps[first].action, Action::Effect(Effect::Intrinsic(op)) if op == testing(Patience::Given))
    {
        let has_passed = t.flow.result(first, 0);
        if t.dag().not(has_passed) == t.guard && t.held_in(t.block, flag) == has_passed {
            return Ok(());
        }
    }
    let result = t.intrinsic(testing(patience), &[("barrier", barrier), ("parity", parity)]);
    t.write(flag, result.unwrap_or(Dag::FALSE));
    Ok(())
}

/// Reads a `NOP` that belongs to an operation beside it, and says whether it does.
pub fn claim_padding(t: &mut Translator) -> bool {
    let last = t.last_effect().and_then(|(_, effect)| match effect {
        Effect::Intrinsic(Intrinsic::Mbarrier(barrier)) => Some(barrier.action),
        _ => None,
    });
    if last == Some(MbarrierAction::Init) {
        t.intrinsic(Intrinsic::MbarrierFence, &[]);
    }
    let next = t.upcoming().find(|(opcode, _)| !super::only_computes(opcode) && *opcode != "R2UR");
    matches!(last, Some(MbarrierAction::Init | MbarrierAction::TrackCopies { .. }))
        || next.is_some_and(|(opcode, modifiers)| {
            ["USETMAXREG", "ARRIVES"].contains(&opcode) || modifiers.contains(&"A0T1")
        })
}

/// `NANOSLEEP.SYNCS` gives the test before it a time limit.
pub fn limit_test(t: &mut Translator) -> Translated {
    let nanoseconds = t.word()?;
    if let Some(step) = t.flow.blocks[t.block].steps.last().map(|&it| &mut t.flow.steps[it])
        && let Action::Effect(Effect::Intrinsic(op)) = &mut step.action
        && *op == testing(Patience::Default)
    {
        *op = testing(Patience::Given);
        step.operands.push(nanoseconds);
    }
    Ok(())
}

fn track_copies(t: &mut Translator) -> Translated {
    t.required(&[("LDGSTSBAR", ())]).and(t.required(&[("64", ())]))?;
    let (adds, barrier) = (t.required(&[("TRANSCNT", true), ("ARVCNT", false)])?, t.shared_address()?);
    t.intrinsic(plain(MbarrierAction::TrackCopies { adds }), &[("barrier", barrier)]);
    Ok(())
}
