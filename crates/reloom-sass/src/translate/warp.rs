//! Special registers and warp collectives.
//!
//! A collective in SASS has no mask: it involves the lanes that ptxas has just brought together. A hidden register
//! follows which those are.

use reloom_ir::{Axis, Builtin, Effect, Op, ReduceKind, Relation, ShuffleKind, Sign, Type, VoteKind};

use super::members::MEMBERS;
use super::{Opcodes, Translated, Translator, barrier, cluster};
use crate::listing::File;
use reloom_flow::{Action, Dag, Flow, Id, Kind};

pub const OPCODES: Opcodes = &[
    ("S2R S2UR", special_register),
    ("CS2R CS2UR", special_pair),
    ("BAR", barrier::of_block),
    ("B2R", barrier::result),
    ("WARPSYNC", barrier::of_warp),
    ("SHFL", shuffle),
    ("VOTE VOTEU", vote),
    ("ELECT", elect),
    ("MATCH", match_lanes),
    ("REDUX CREDUX", reduce),
];

fn lane(dag: &mut Dag) -> Id {
    dag.op(Op::Builtin(Builtin::Lane), Type::I32, &[])
}

/// Reads a register that only inline PTX can.
fn opaque_register(t: &mut Translator, name: &str, ty: Type) -> Option<Id> {
    let register = match (name, ty) {
        ("SR_CLOCKLO", Type::I32) => "clock",
        ("SR_CLOCKLO", _) => "clock64",
        ("SR_GLOBALTIMERLO", Type::I32) => "globaltimer_lo",
        ("SR_GLOBALTIMERLO", _) => "globaltimer",
        ("SR_VIRTUALSMID", Type::I32) => "smid",
        _ => return None,
    };
    Some(t.inline_ptx(name, format!("mov.u{} %0, %%{register};", ty.bits()), &[ty], &[])[0])
}

fn special_register(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (name, window) = (t.operand()?.text, crate::target::SHARED_WINDOW);
        if let Some(value) = opaque_register(t, name, Type::I32) {
            return Ok(value);
        }
        let (base, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis = [("X", Axis::X), ("Y", Axis::Y), ("Z", Axis::Z)]
            .into_iter()
            .find_map(|(name, it)| (name == axis).then_some(it));
        let dag = t.dag();
        let mut from_lane = |start: u32, is_inverted: bool| {
            let operands = [dag.word(start), lane(dag)];
            let shifted = dag.apply(Op::Shl, &operands);
            if is_inverted { dag.not(shifted) } else { shifted }
        };
        Ok(match (base, axis) {
            ("SR_EQMASK", None) => from_lane(1, false),
            ("SR_GEMASK", None) => from_lane(!0, false),
            ("SR_LTMASK", None) => from_lane(!0, true),
            ("SR_GTMASK", None) => from_lane(!1, false),
            ("SR_LEMASK", None) => from_lane(!1, true),
            ("SR_TID", Some(axis)) => dag.op(Op::Builtin(Builtin::ThreadIndex(axis)), Type::I32, &[]),
            ("SR_CTAID", Some(axis)) => dag.op(Op::Builtin(Builtin::BlockIndex(axis)), Type::I32, &[]),
            ("SR_LANEID", None) => lane(dag),
            // Debug builds compare the stack pointer with its limit. Here the stack has room for every frame.
            ("SRZ" | "SR_LMEMHIOFF", None) => Dag::ZERO,
            ("SR_CgaCtaId", None) => dag.make(Kind::ClusterRank, Type::I32, &[]),
            ("SR_SWINHI", None) => dag.make(Kind::Bank(0, window + 4), Type::I32, &[]),
            _ => return Err(t.instruction.error(format!("`{name}` is not supported"))),
        })
    })
}

fn special_pair(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (ty, name) = (if t.flag("32") { Type::I32 } else { Type::I64 }, t.operand()?.text);
        match name {
            "SRZ" => Ok(t.dag().constant(ty, 0)),
            "SR_CgaSize" if ty == Type::I32 => cluster::row_of_constants(t),
            _ => opaque_register(t, name, ty).ok_or_else(|| t.instruction.error(format!("`{name}` is not supported"))),
        }
    })
}

/// The width at which CUDA's shuffle means the same as this control operand.
fn segment_width(kind: ShuffleKind, control: u64) -> Option<u32> {
    let (segment_mask, limit) = ((control >> 8) as u32 % 32, control as u32 % 32);
    let width = 32 - segment_mask;
    let expected = if kind == ShuffleKind::Up { 0 } else { !segment_mask % 32 };
    (width.is_power_of_two() && limit & !segment_mask == expected).then_some(width)
}

/// The lane that a shuffle would read, and whether it may.
fn shuffle_source(dag: &mut Dag, kind: ShuffleKind, step: Id, control: Id) -> (Id, Id) {
    let (own, upper) = (lane(dag), dag.with(Op::Shr(Sign::Unsigned), control, 8));
    let [step, limit, segment_mask] = [step, control, upper].map(|value| dag.with(Op::And, value, 31));
    let (first, inner_mask) = (dag.apply(Op::And, &[own, segment_mask]), dag.not(segment_mask));
    let [bound, indexed] = [limit, step].map(|value| {
        let inner = dag.apply(Op::And, &[value, inner_mask]);
        dag.apply(Op::Or, &[first, inner])
    });
    let source = match kind {
        ShuffleKind::Index => indexed,
        ShuffleKind::Up => dag.apply(Op::Sub, &[own, step]),
        ShuffleKind::Down => dag.apply(Op::Add, &[own, step]),
        ShuffleKind::Xor => dag.apply(Op::Xor, &[own, step]),
    };
    (
        source,
        dag.compare(if kind == ShuffleKind::Up { Relation::Ge } else { Relation::Le }, Sign::Signed, source, bound),
    )
}

fn shuffle(t: &mut Translator) -> Translated {
    use ShuffleKind::{Down, Index, Up, Xor};
    let kind = t.required(&[("IDX", Index), ("UP", Up), ("DOWN", Down), ("BFLY", Xor)])?;
    let (flag, destination, [value, step, control]) = (t.predicate_register()?, t.register()?, t.sources(Type::I32)?);
    let (members, dag) = (t.read(MEMBERS), t.dag());
    let ((source, in_range), own) = (shuffle_source(dag, kind, step, control), lane(dag));
    let (kind, step, width) = match dag.constant_of(control).and_then(|control| segment_width(kind, control)) {
        Some(width) => (kind, step, width),
        None => (Index, dag.select(in_range, source, own), 32),
    };
    let operands = [members, value, step, dag.word(width)];
    let result = t.effect(Effect::Shuffle(kind), &[Type::I32], &operands)[0];
    t.write(destination, result);
    t.write(flag, in_range);
    Ok(())
}

fn vote(t: &mut Translator) -> Translated {
    let kind = t.required(&[("ALL", VoteKind::All), ("ANY", VoteKind::Any), ("EQ", VoteKind::Uniform)])?;
    let ballot = (!t.at_predicate()).then(|| t.register()).transpose()?.filter(|it| !it.is_fixed());
    let (flag, condition, members) = (t.predicate_register()?, t.predicate()?, t.read(MEMBERS));
    if let Some(destination) = ballot {
        let mask = if condition == Dag::TRUE {
            let results = t.step(Action::ActiveLanes, &[Type::I32; 2], &[members]);
            t.write(MEMBERS, results[1]);
            results[0]
        } else {
            t.effect(Effect::Vote(VoteKind::Ballot), &[Type::I32], &[members, condition])[0]
        };
        t.write(destination, mask);
    }
    if !flag.is_fixed() {
        // A vote is also how a condition that every lane shares gets into a uniform predicate, even in divergent code.
        let outcome = match flag.file {
            File::UniformPredicate if kind != VoteKind::Uniform && ballot.is_none() && t.survey.is_asynchronous => {
                guard_of_unit(t, kind, [members, condition])?
            }
            File::UniformPredicate if kind != VoteKind::Uniform && ballot.is_none() => {
                let active = t.effect(Effect::ActiveMask, &[Type::I32], &[])[0];
                t.effect(Effect::Vote(kind), &[Type::Bool], &[active, condition])[0]
            }
            _ => t.effect(Effect::Vote(kind), &[Type::Bool], &[members, condition])[0],
        };
        t.write(flag, outcome);
    }
    Ok(())
}

/// An asynchronous unit's instruction runs once for a warp, under a uniform predicate. Where one lane is to run it, ptxas
/// votes on that lane's condition, so to each lane the vote is its own condition. The source's own votes are not that.
fn guard_of_unit(t: &mut Translator, kind: VoteKind, [members, condition]: [Id; 2]) -> Translated<Id> {
    match t.code.statements[t.place.index].is_collective {
        Some(true) => Ok(t.effect(Effect::Vote(kind), &[Type::Bool], &[members, condition])[0]),
        None if election_in(&t.flow, condition).is_none() => {
            let error =
                t.instruction.error("the listing does not say whether this vote is the source's or the compiler's");
            Err(error.with_help("`nvdisasm` without `-c`, or the cubin, would"))
        }
        _ => Ok(condition),
    }
}

/// Whether this lane was elected, if the condition is made of that and others.
pub fn election_in(flow: &Flow, condition: Id) -> Option<Id> {
    const MOST_NODES: usize = 64;
    let mut pending = vec![condition];
    for _ in 0..MOST_NODES {
        let id = pending.pop()?;
        match flow.dag[id].kind {
            Kind::Result(step, 0) if matches!(flow.steps[step].action, Action::Effect(Effect::Elect)) => {
                return Some(id);
            }
            Kind::Op(Op::And | Op::Or | Op::Not) => pending.extend(flow.dag[id].operands()),
            _ => {}
        }
    }
    None
}

fn elect(t: &mut Translator) -> Translated {
    let (flag, leader, takes_part) = (t.predicate_register()?, t.register()?, t.predicate()?);
    t.require(takes_part == Dag::TRUE)?;
    if t.survey.waterfalls.contains(&t.place.index) {
        // Each lane has its turn.
        t.write(flag, Dag::TRUE);
        return t.require(leader.is_fixed());
    }
    let members = t.read(MEMBERS);
    let results = t.effect(Effect::Elect, &[Type::Bool, Type::I32], &[members]);
    [flag, leader].into_iter().zip(results).for_each(|(register, value)| t.write(register, value));
    Ok(())
}

fn match_lanes(t: &mut Translator) -> Translated {
    let (needs_all, (ty, _)) = (t.required(&[("ANY", false), ("ALL", true)])?, t.integer_type());
    t.require(ty.bits() >= 32)?;
    let (flag, destination, value) = (t.optional_predicate_register()?, t.register()?, t.source(ty)?);
    let members = t.read(MEMBERS);
    let mut same = t.effect(Effect::MatchAny, &[Type::I32], &[members, value])[0];
    let mut later = t.instructions[t.next_place().index..].iter();
    if later.find(|it| it.opcode == "BRA").is_some_and(|it| it.modifiers.iter().any(|&it| matches!(it, "DIV" | "CONV")))
    {
        t.mask_checks.extend(t.flow.blocks[t.block].steps.last());
    }
    if needs_all {
        let present = t.effect(Effect::Vote(VoteKind::Ballot), &[Type::I32], &[members, Dag::TRUE])[0];
        let agree = t.dag().compare(Relation::Eq, Sign::Signed, same, present);
        same = t.dag().select(agree, present, Dag::ZERO);
        flag.into_iter().for_each(|flag| t.write(flag, agree));
    }
    t.write(destination, same);
    t.require(needs_all || flag.is_none())
}

fn reduce(t: &mut Translator) -> Translated {
    use ReduceKind::{Add, And, Max, Min, Or, Xor};
    if t.flag("F32") {
        return t.assign(reduce_floats);
    }
    t.assign(|t| {
        let sign = if t.flag("S32") { Sign::Signed } else { Sign::Unsigned };
        let kinds = [("SUM", Add), ("MIN", Min(sign)), ("MAX", Max(sign)), ("OR", Or), ("XOR", Xor)];
        let (kind, operands) = (t.choice(&kinds).unwrap_or(And), [t.read(MEMBERS), t.word()?]);
        Ok(t.effect(Effect::Reduce(kind), &[Type::I32], &operands)[0])
    })
}

fn reduce_floats(t: &mut Translator) -> Translated<Id> {
    let kinds = [("MIN", (false, false)), ("MAX", (true, false)), ("MINABS", (false, true)), ("MAXABS", (true, true))];
    let ((is_maximum, of_magnitudes), value, members) = (t.required(&kinds)?, t.source(Type::F32)?, t.read(MEMBERS));
    let value = if of_magnitudes { t.dag().op(Op::FAbs, Type::F32, &[value]) } else { value };
    if t.flag("NAN") {
        let template = format!("redux.sync.{}.NaN.f32 %0, %1, %2;", if is_maximum { "max" } else { "min" });
        return Ok(t.inline_ptx("CREDUX.NAN", template, &[Type::F32], &[value, members])[0]);
    }
    let kind = if is_maximum { ReduceKind::Max(Sign::Signed) } else { ReduceKind::Min(Sign::Signed) };
    Ok(t.effect(Effect::Reduce(kind), &[Type::F32], &[members, value])[0])
}
