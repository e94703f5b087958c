//! Barriers of the block and of the warp, and the `NOP` that is all that ptxas leaves of some.

use reloom_flow::{Dag, Id};
use reloom_ir::{Arrival, BarrierKind, Effect, Op, Ordering, Relation, Scope, Sign, TensorAction, Type};

use super::members::{MEMBERS, gather_whole_warp};
use super::{Translated, Translator, mbarrier, memory, tensor_memory};
use crate::listing::{File, Instruction, Register};

/// What the last reducing barrier gave.
const BARRIER_RESULT: Register = Register { file: File::Hidden, index: 1 };

const GATHERED: &[&str] = &[
    "SHFL", "VOTE", "VOTEU", "MATCH", "REDUX", "CREDUX", "BAR", "NOP", "EXIT", "HMMA", "IMMA", "DMMA", "QMMA", "MOVM",
    "OMMA",
];
const ACCESSES: &[&str] =
    &["LD", "LDG", "LDS", "ST", "STG", "STS", "ATOM", "ATOMG", "ATOMS", "RED", "REDG", "BRA", "LDSM", "STSM"];
/// How far from an instruction to look for the one that it serves.
const REACH: usize = 64;
/// How many instructions ptxas needs to pack or unpack a barrier's operands and result.
const PACKING: usize = 5;

/// Whether lanes that have parted are ever sent to a routine that gathers them for a barrier. ptxas writes that for
/// an unaligned barrier which it cannot show to be aligned.
pub fn has_divergent_path(instructions: &[Instruction]) -> bool {
    let barriers = instructions.iter().enumerate().filter(|(_, it)| it.opcode == "BAR");
    barriers.into_iter().any(|(at, _)| {
        let mut before = instructions[..at].iter().rev().take(PACKING);
        let mut after = instructions[at..].iter().take(PACKING).take_while(|it| !matches!(it.opcode, "EXIT" | "BRA"));
        before.any(|it| it.opcode == "WARPSYNC") && after.any(|it| matches!(it.opcode, "RET" | "ENDCOLLECTIVE"))
    })
}

/// The barrier's number, and how many threads it waits for.
fn operands(t: &mut Translator) -> Translated<[Id; 2]> {
    let (register, number) = (t.peek().and_then(|it| it.register()), t.word()?);
    if t.peek().is_none() || t.at_predicate() {
        return Ok([number, Dag::ZERO]);
    }
    let (other, threads) = (t.peek().and_then(|it| it.register()), t.word()?);
    if register.is_none() || other.is_none() {
        return Ok([number, threads]);
    }
    // With both in registers, one register holds the two.
    t.require(register == other)?;
    Ok([t.dag().with(Op::And, number, 0xf), t.dag().with(Op::Shr(Sign::Unsigned), threads, 16)])
}

pub fn of_block(t: &mut Translator) -> Translated {
    let kind = match t.flag("RED") {
        true => t.required(&[("POPC", BarrierKind::Count), ("AND", BarrierKind::All), ("OR", BarrierKind::Any)])?,
        false => t.required(&[("SYNC", BarrierKind::Wait), ("ARV", BarrierKind::Arrive)])?,
    };
    let is_marked = t.flag("DEFER_BLOCKING");
    let is_unaligned = match t.target.marks_aligned_barriers && kind != BarrierKind::Arrive {
        true => !is_marked,
        false => t.survey.has_unaligned_barriers,
    };
    let barrier = Effect::Barrier(kind, if is_unaligned { Arrival::Unaligned } else { Arrival::Aligned });
    let [number, threads] = operands(t)?;
    gather_whole_warp(t);
    if matches!(kind, BarrierKind::Wait | BarrierKind::Arrive) {
        t.effect(barrier, &[], &[number, threads]);
        return Ok(());
    }
    let (ty, condition) = (if kind == BarrierKind::Count { Type::I32 } else { Type::Bool }, t.predicate()?);
    let result = t.effect(barrier, &[ty], &[number, threads, condition])[0];
    let word = t.dag().resize(result, Type::I32, Sign::Unsigned);
    t.write(BARRIER_RESULT, word);
    Ok(())
}

pub fn result(t: &mut Translator) -> Translated {
    t.required(&[("RESULT", ())])?;
    let (destination, flag, result) = (t.register()?, t.optional_predicate_register()?, t.read(BARRIER_RESULT));
    let is_set = t.dag().compare_with(Relation::Ne, Sign::Signed, result, 0);
    t.write(destination, result);
    flag.into_iter().for_each(|flag| t.write(flag, is_set));
    Ok(())
}

pub fn of_warp(t: &mut Translator) -> Translated {
    let starts_routine = t.flag("COLLECTIVE");
    // It keeps lanes outside the mask from joining in, which the graph's collectives do too.
    t.ignore(&["EXCLUSIVE"]);
    let mask = if t.flag("ALL") { t.dag().word(u32::MAX) } else { t.word()? };
    t.write(MEMBERS, mask);
    if starts_routine {
        // What follows is the label of the routine's end.
        t.skip_operands();
        return Ok(());
    }
    // ptxas also gathers the lanes before whatever needs them together, which in the graph does so itself.
    let later = t.instructions[t.next_place().index..].iter().map(|it| it.opcode);
    let served = later.take(REACH).find(|it| GATHERED.contains(it) || ACCESSES.contains(it));
    let is_own = t.code.statements[t.place.index].is_collective == Some(true) && served != Some("NOP");
    if is_own || served.is_none_or(|it| ACCESSES.contains(&it)) {
        t.effect(Effect::WarpSync, &[], &[mask]);
    }
    Ok(())
}

/// The instructions before this one in its block, the latest first, and whether they go back to the kernel's start.
fn earlier<'a>(t: &Translator<'a>) -> (Vec<&'a Instruction<'a>>, bool) {
    let places = (0..t.place.index).rev().take(REACH);
    let straight = places.take_while(|&at| !t.survey.leaders.contains(&(at + 1)) && t.instructions[at].opcode != "BRA");
    let found: Vec<_> = straight.map(|at| &t.instructions[at]).collect();
    let is_first_block = found.len() == t.place.index;
    (found, is_first_block)
}

/// Whether an acquire at the block's scope can start with it.
fn may_acquire(instruction: &Instruction) -> bool {
    let is_for_block = instruction.modifiers.iter().any(|it| matches!(*it, "SM" | "CTA"));
    match instruction.opcode {
        "LDS" | "ATOMS" => true,
        "LD" | "LDG" | "ATOM" | "ATOMG" | "MEMBAR" => is_for_block,
        _ => false,
    }
}

/// It is `__syncwarp` among lanes that are together already, or an acquire at the block's scope, or padding.
pub fn no_operation(t: &mut Translator) -> Translated {
    let is_collective = t.code.statements[t.place.index].is_collective;
    // In a routine that only computes it orders nothing, and is there to wait for a slow unit.
    if is_collective == Some(false) && t.function_end.is_some() {
        return Ok(());
    }
    if is_collective == Some(false) && t.survey.is_asynchronous && mbarrier::claim_padding(t) {
        return Ok(());
    }
    // The fences of tensor memory leave nothing else.
    if t.survey.has_tensor_memory && is_collective != Some(true) {
        [TensorAction::FenceBeforeSync, TensorAction::FenceAfterSync]
            .into_iter()
            .try_for_each(|it| t.signal(tensor_memory::alone(it)))?;
    }
    let (earlier, is_first_block) = earlier(t);
    let follows_read = earlier.iter().take_while(|it| it.opcode != "NOP").any(|it| may_acquire(it));
    let is_before_join = t.instructions.get(t.next_place().index).is_some_and(|next| next.opcode == "BSYNC");
    let may_be_padding = t.target.pads_reconvergence && is_before_join;
    let gathers = |it: &&Instruction| matches!(it.opcode, "BAR" | "WARPSYNC") && it.guard.is_none();
    let is_together = t.guard == Dag::TRUE && (is_first_block || earlier.iter().any(gathers));
    // Among lanes that are together, `__syncwarp` orders what an acquire would, and is the same instruction.
    let (acquires, synchronises) = match is_collective {
        Some(true) => (false, true),
        _ if may_be_padding => (follows_read, false),
        Some(false) => (true, false),
        None => (follows_read && !is_together, true),
    };
    if acquires && is_collective.is_some() && !may_be_padding {
        memory::acquire(t, Scope::Block);
    } else if acquires {
        t.effect(Effect::Fence(Ordering::Acquire, Scope::Block), &[], &[]);
    }
    if synchronises {
        // Where it may be either, only the lanes that are here can be waited for.
        let members = if acquires { t.effect(Effect::ActiveMask, &[Type::I32], &[])[0] } else { t.read(MEMBERS) };
        t.effect(Effect::WarpSync, &[], &[members]);
    }
    Ok(())
}
