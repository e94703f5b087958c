//! Barriers and warp collectives.

use reloom_ir::graph::Value;
use reloom_ir::{Arrival, BarrierKind, Builtin, Effect, Op, ReduceKind, Relation, ShuffleKind, Sign, Type, VoteKind};

use super::{Translated, Translator, require};
use crate::syntax::{DataType, Instruction, Operand};

impl<'a> Translator<'a> {
    pub(super) fn barrier(&mut self, instruction: &Instruction<'a>) -> Translated {
        if self.modifiers.flag("cluster") {
            return self.cluster_barrier(instruction);
        } else if self.modifiers.flag("warp") {
            require(self.modifiers.flag("sync"))?;
            let [mask] = self.operands(instruction)?;
            let mask = self.source(mask, Type::I32)?;
            return self.effect(Effect::WarpSync, &[], &[mask]).map(drop);
        }
        self.modifiers.flag("cta");
        let is_aligned = self.modifiers.flag("aligned") || instruction.opcode == "bar";
        let arrival = if is_aligned { Arrival::Aligned } else { Arrival::Unaligned };
        if !self.modifiers.flag("red") {
            let kind = self.modifiers.required(&[("sync", BarrierKind::Wait), ("arrive", BarrierKind::Arrive)])?;
            self.modifiers.finish()?;
            let operands = self.barrier_operands(instruction, &instruction.operands)?;
            return self.effect(Effect::Barrier(kind, arrival), &[], &operands).map(drop);
        }
        let kinds = [("popc", BarrierKind::Count), ("and", BarrierKind::All), ("or", BarrierKind::Any)];
        let (kind, ty) = (self.modifiers.required(&kinds)?, self.modifiers.scalar()?.ty);
        require(ty == if kind == BarrierKind::Count { Type::I32 } else { Type::Bool })?;
        let [destination, middle @ .., condition] = &instruction.operands[..] else {
            return Err(super::wrong_count(instruction, 3));
        };
        let ([barrier, threads], condition) =
            (self.barrier_operands(instruction, middle)?, self.source(condition, Type::Bool)?);
        let result = self.effect(Effect::Barrier(kind, arrival), &[ty], &[barrier, threads, condition])?[0];
        self.write(destination, result)
    }

    fn barrier_operands(&mut self, instruction: &Instruction, operands: &[Operand<'a>]) -> Translated<[Value; 2]> {
        match self.sources(operands, Type::I32)?[..] {
            [barrier] => Ok([barrier, self.word(0)]),
            [barrier, threads] => Ok([barrier, threads]),
            _ => Err(instruction.error("a barrier takes its number and, optionally, a count of threads").into()),
        }
    }

    pub(super) fn sleep(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.modifiers.integer(&[32])?;
        let [nanoseconds] = self.operands(instruction)?;
        let nanoseconds = self.source(nanoseconds, Type::I32)?;
        self.effect(Effect::Sleep, &[], &[nanoseconds]).map(drop)
    }

    /// The mask operand of a `.sync` form. The older forms involve whichever lanes are active.
    fn members(&mut self, mask: Option<&Operand<'a>>) -> Translated<Value> {
        match mask {
            Some(mask) => self.source(mask, Type::I32),
            None => Ok(self.effect(Effect::ActiveMask, &[Type::I32], &[])?[0]),
        }
    }

    pub(super) fn shuffle(&mut self, instruction: &Instruction<'a>) -> Translated {
        use ShuffleKind::{Down, Index, Up, Xor};
        let kind = self.modifiers.required(&[("up", Up), ("down", Down), ("bfly", Xor), ("idx", Index)])?;
        self.modifiers.integer(&[32])?;
        let has_mask = self.modifiers.flag("sync");
        let (destination, sources) = self.destination_and_sources(instruction, 3 + usize::from(has_mask))?;
        let mut value = self.value(&sources[0], Type::I32)?;
        if self.type_of(value) != Type::F32 {
            value = self.source(&sources[0], Type::I32)?;
        }
        let (step, control) = (self.source(&sources[1], Type::I32)?, self.source(&sources[2], Type::I32)?);
        let mask = self.members(sources.get(3))?;
        let lane = self.op(Op::Builtin(Builtin::Lane), Type::I32, &[]);
        let (from, in_range) = self.shuffle_source(kind, lane, step, control);
        let (kind, step, width) = match self.as_constant(control).and_then(|control| standard_width(kind, control)) {
            Some(width) => (kind, step, width),
            None => (Index, self.select(in_range, from, lane), 32),
        };
        let operands = [mask, value, step, self.word(width)];
        let result = self.effect(Effect::Shuffle(kind), &[self.type_of(value)], &operands)?[0];
        let (destination, flag) = destination.split_pair();
        flag.map_or(Ok(()), |flag| self.write(flag, in_range))?;
        self.write(destination, result)
    }

    /// The lane that a shuffle would read, and whether it may.
    fn shuffle_source(&mut self, kind: ShuffleKind, lane: Value, step: Value, control: Value) -> (Value, Value) {
        let moved = self.with(Op::Shr(Sign::Unsigned), control, 8);
        let [step, clamp, segment] = [step, control, moved].map(|value| self.with(Op::And, value, 31));
        let limit = self.blend(segment, lane, clamp);
        let (from, relation) = match kind {
            ShuffleKind::Up => (self.apply(Op::Sub, &[lane, step]), Relation::Ge),
            ShuffleKind::Down => (self.apply(Op::Add, &[lane, step]), Relation::Le),
            ShuffleKind::Xor => (self.apply(Op::Xor, &[lane, step]), Relation::Le),
            ShuffleKind::Index => (self.blend(segment, lane, step), Relation::Le),
        };
        (from, self.compare(relation, Sign::Signed, from, limit))
    }

    pub(super) fn vote(&mut self, instruction: &Instruction<'a>) -> Translated {
        use VoteKind::{All, Any, Ballot, Uniform};
        let kind = self.modifiers.required(&[("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)])?;
        let (ty, has_mask) = (self.modifiers.scalar()?.ty, self.modifiers.flag("sync"));
        require(ty == if kind == Ballot { Type::I32 } else { Type::Bool })?;
        let (destination, sources) = self.destination_and_sources(instruction, 1 + usize::from(has_mask))?;
        let (condition, mask) = (self.source(&sources[0], Type::Bool)?, self.members(sources.get(1))?);
        let result = self.effect(Effect::Vote(kind), &[ty], &[mask, condition])?[0];
        self.write(destination, result)
    }

    pub(super) fn elect(&mut self, instruction: &Instruction<'a>) -> Translated {
        require(self.modifiers.flag("sync"))?;
        let [destinations, mask] = self.operands(instruction)?;
        let (leader, Some(flag)) = destinations.split_pair() else {
            return Err(destinations.error("expected a register and a predicate, as in `_|p`").into());
        };
        let mask = self.source(mask, Type::I32)?;
        let results = self.effect(Effect::Elect, &[Type::Bool, Type::I32], &[mask])?;
        [flag, leader].into_iter().zip(results).try_for_each(|(operand, value)| self.write(operand, value))
    }

    pub(super) fn match_lanes(&mut self, instruction: &Instruction<'a>) -> Translated {
        let needs_all = self.modifiers.required(&[("any", false), ("all", true)])?;
        let ty = self.modifiers.integer(&[32, 64])?.ty;
        require(self.modifiers.flag("sync"))?;
        let [destination, value, mask] = self.operands(instruction)?;
        let (value, mask) = (self.source(value, ty)?, self.source(mask, Type::I32)?);
        let same = self.effect(Effect::MatchAny, &[Type::I32], &[mask, value])?[0];
        if !needs_all {
            return self.write(destination, same);
        }
        // The mask may name lanes that have exited, which do not count.
        let always = self.constant(Type::Bool, 1);
        let present = self.effect(Effect::Vote(VoteKind::Ballot), &[Type::I32], &[mask, always])?[0];
        let (agree, none) = (self.compare(Relation::Eq, Sign::Signed, same, present), self.word(0));
        let result = self.select(agree, present, none);
        let (destination, flag) = destination.split_pair();
        flag.map_or(Ok(()), |flag| self.write(flag, agree))?;
        self.write(destination, result)
    }

    pub(super) fn reduce(&mut self, instruction: &Instruction<'a>) -> Translated {
        use ReduceKind::{Add, And, Max, Min, Or, Xor};
        let DataType { ty, sign, .. } = self.modifiers.scalar()?;
        require(matches!(ty, Type::I32 | Type::F32) && self.modifiers.flag("sync"))?;
        let sign = if ty.is_float() { Sign::Signed } else { sign };
        let kinds = [("min", Min(sign)), ("max", Max(sign)), ("add", Add), ("and", And), ("or", Or), ("xor", Xor)];
        let kind = self.modifiers.required(if ty.is_float() { &kinds[..2] } else { &kinds })?;
        let magnitudes = ty.is_float() && self.modifiers.flag("abs");
        let [destination, value, mask] = self.operands(instruction)?;
        let (value, mask) = (self.source(value, ty)?, self.source(mask, Type::I32)?);
        let value = if magnitudes { self.apply(Op::FAbs, &[value]) } else { value };
        let result = self.effect(Effect::Reduce(kind), &[ty], &[mask, value])?[0];
        self.write(destination, result)
    }

    pub(super) fn active_mask(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.modifiers.integer(&[32])?;
        let [destination] = self.operands(instruction)?;
        let mask = self.members(None)?;
        self.write(destination, mask)
    }
}

/// The `width` with which CUDA's shuffle means the same as this control operand.
fn standard_width(kind: ShuffleKind, control: u64) -> Option<u32> {
    let width = 32 - (control >> 8 & 31) as u32;
    let clamp = control as u32 & (width - 1);
    (width.is_power_of_two() && clamp == if kind == ShuffleKind::Up { 0 } else { width - 1 }).then_some(width)
}
