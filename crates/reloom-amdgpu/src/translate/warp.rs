//! What lanes of a wave do with each other's registers, and barriers.

use cranelift_entity::EntityRef;
use reloom_flow::{Action, Dag, Id, Kind};
use reloom_ir::{Arrival, BarrierKind, Effect, Op, Relation, ShuffleKind, Sign, Type, VoteKind, WaveOp};
use smallvec::SmallVec;

use super::bits::{field, ones};
use super::halves::stays_in_warp;
use super::paths::{View, cell};
use super::{Opcodes, Translated, Translator};
use crate::listing::{Instruction, Register, Value, integer};
use crate::values::{Build, Own};

const UNSIGNED: Sign = Sign::Unsigned;

#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Warp,
    Wave,
}

pub const OPCODES: Opcodes = &[
    ("s_barrier s_barrier_wait", |t| {
        t.all_waves()?;
        t.unguarded(Effect::Barrier(BarrierKind::Wait, Arrival::Aligned), &[Dag::ZERO; 2], &[]);
        Ok(())
    }),
    ("s_barrier_signal", |t| t.all_waves()),
    ("v_mbcnt_{lo,hi}_u32_b32", count_below),
    ("v_readfirstlane_b32", read_first_lane),
    ("v_readlane_b32", |t| {
        let (value, lane) = (t.even_if_off(1)?, t.read(2, Type::I32)?);
        let read = t.shuffle(value, lane);
        t.write(read)
    }),
    ("v_writelane_b32", write_lane),
    ("ds_bpermute_b32", permute),
    ("ds_swizzle_b32", swizzle),
    ("v_permlane{,x}16_b32", permute_rows),
    ("v_permlane64_b32", |t| {
        let (value, own) = (t.even_if_off(1)?, t.lane());
        if !t.is_wide() {
            return t.registers(0, 1).map(drop);
        }
        let other = t.dag().with(Op::Xor, own, 32);
        let read = t.shuffle(value, other);
        t.write(read)
    }),
];

pub fn wakes_absent_lanes(instruction: &Instruction) -> bool {
    let sets_exec = instruction.opcode.contains("saveexec") && !instruction.opcode.starts_with("s_and")
        || instruction.register(0) == Some(Register::EXEC) && !instruction.opcode.starts_with("s_and");
    let is_constant = matches!(instruction.value(1), Some(Value::Integer(bits)) if bits != 0);
    sets_exec && (is_constant || instruction.opcode.starts_with("s_not_b"))
}

impl Translator<'_> {
    fn all_waves(&mut self) -> Translated {
        match self.is("barrier_") && self.immediate(0)? as i16 != -1 {
            true => Err(self.error("named barriers are not supported")),
            false => Ok(()),
        }
    }

    pub(super) fn is_upper_half(&mut self) -> Id {
        if self.setup.pairs_warps() { self.dag().own(Own::UpperHalf, Type::Bool, &[]) } else { Dag::FALSE }
    }

    /// This lane's number in its wave.
    pub(super) fn lane(&mut self) -> Id {
        let (is_upper, dag) = (self.is_upper_half(), self.dag());
        let (lane, half) = (dag.lane(), dag.word(32));
        let first = dag.select(is_upper, half, Dag::ZERO);
        dag.or(lane, first)
    }

    /// Has the wave's lanes wait for each other.
    pub(super) fn meet(&mut self) {
        let everyone = self.dag().word(u32::MAX);
        match (self.setup.pairs_warps(), self.setup.has_one_wave()) {
            (false, _) => self.unguarded(Effect::WarpSync, &[everyone], &[]),
            (true, true) => self.unguarded(Effect::Barrier(BarrierKind::Wait, Arrival::Aligned), &[Dag::ZERO; 2], &[]),
            (true, false) => self.unguarded(Effect::Wave(WaveOp::Sync), &[], &[]),
        };
    }

    pub(super) fn exchange(&mut self, effect: Effect, operands: &[Id], results: &[Type]) -> SmallVec<[Id; 4]> {
        if self.is_apart || self.printing.is_some() {
            let site = self.site.index() as u32;
            let site = self.dag().word(site);
            return results.iter().map(|ty| self.dag().own(Own::Unvoted, ty.as_integer(), &[site])).collect();
        }
        let step = self.step(Action::Exchange(effect), Dag::TRUE, operands, results);
        (0..results.len()).map(|index| self.out.flow.result(step, index)).collect()
    }

    /// The mask that has this bit of every lane.
    pub(super) fn ballot(&mut self, bit: Id) -> Id {
        let mask = self.vote(bit, if self.setup.pairs_warps() { Among::Wave } else { Among::Warp });
        let ty = if self.is_wide() { Type::I64 } else { Type::I32 };
        self.dag().resize(mask, ty, UNSIGNED)
    }

    fn vote(&mut self, bit: Id, among: Among) -> Id {
        let (ty, everyone) = (if among == Among::Wave { Type::I64 } else { Type::I32 }, self.dag().word(u32::MAX));
        match self.dag().constant_of(bit) {
            Some(bit) if self.printing.is_some() => self.dag().constant(ty, bit),
            Some(0) if !self.out.apart.contains(&self.site) => self.dag().constant(ty, 0),
            _ if among == Among::Wave => self.exchange(Effect::Wave(WaveOp::Ballot), &[bit], &[ty])[0],
            _ => self.exchange(Effect::Vote(VoteKind::Ballot), &[everyone, bit], &[ty])[0],
        }
    }

    /// The lanes that this one may be among, and its number there.
    fn locate(&mut self, lane: Id) -> (Among, Id) {
        if !self.is_wide() {
            return (Among::Warp, lane);
        }
        let dag = &mut self.out.flow.dag;
        match *self.stays_in_warp.entry(lane).or_insert_with(|| stays_in_warp(dag, lane, self.setup.pairs_warps())) {
            true => (Among::Warp, dag.with(Op::And, lane, 31)),
            false => (Among::Wave, lane),
        }
    }

    fn shuffle(&mut self, value: Id, lane: Id) -> Id {
        if self.wakes_absent_lanes {
            // A lane that is no thread would have computed something here, and the graph has no such lanes.
            let present = self.ballot(Dag::TRUE);
            let is_partial = self.dag().compare_with(Relation::Ne, UNSIGNED, present, u64::MAX);
            self.step(Action::Effect(Effect::Trap), is_partial, &[], &[]);
        }
        let [everyone, width] = [u32::MAX, 32].map(|it| self.dag().word(it));
        match self.locate(lane) {
            (Among::Warp, lane) => {
                self.exchange(Effect::Shuffle(ShuffleKind::Index), &[everyone, value, lane, width], &[Type::I32])[0]
            }
            (Among::Wave, lane) => self.exchange(Effect::Wave(WaveOp::Shuffle), &[value, lane], &[Type::I32])[0],
        }
    }

    fn is_on(&mut self, lane: Id) -> Id {
        // Shuffles come in runs, and one vote serves all that have the same lanes on.
        let ((among, lane), bit) = (self.locate(lane), self.path.cells[cell(Register::EXEC, View::Bit)]);
        let key = (self.path.block, bit, among);
        let known = self.last_exec.and_then(|(known, word)| (known == key && !self.is_apart).then_some(word));
        let exec = known.unwrap_or_else(|| self.vote(bit, among));
        self.last_exec = (!self.is_apart).then_some((key, exec));
        self.dag().bit(exec, lane)
    }

    /// A lane that is off gives zero.
    fn read_or_zero(&mut self, value: Id, lane: Id) -> Id {
        let (is_on, read) = (self.is_on(lane), self.shuffle(value, lane));
        self.dag().select(is_on, read, Dag::ZERO)
    }

    /// A vector register, for other lanes to read whether this one is on or not.
    fn even_if_off(&mut self, index: usize) -> Translated<Id> {
        self.out.reading_off_lanes.insert(self.site);
        let register = self.registers(index, 1)?;
        Ok(self.path.cells[cell(register, View::Word)])
    }

    /// Reads a lane that may be invalid or off. Then the result is zero, or else is not written at all.
    fn fetch(
        &mut self,
        index: usize,
        (lane, is_valid): (Id, Id),
        ignores_exec: bool,
        gives_zero: bool,
    ) -> Translated<Id> {
        let (value, is_on) = match ignores_exec {
            true => (self.even_if_off(index)?, Dag::TRUE),
            false => (self.words(index, 1)?[0], self.is_on(lane)),
        };
        let (read, is_valid) = (self.shuffle(value, lane), self.dag().and(is_valid, is_on));
        if gives_zero {
            return Ok(self.dag().select(is_valid, read, Dag::ZERO));
        }
        self.guard = self.out.flow.dag.and(self.guard, is_valid);
        Ok(read)
    }

    /// The first source, from the lane that a DPP modifier names, if there is one.
    pub(super) fn shared_between_lanes(&mut self, own: Id) -> Translated<Id> {
        let Some(source) = self.dpp_source()? else { return Ok(own) };
        let index = self.next_source - 1;
        if self.is("_cmp") || self.is("_co_") {
            return Err(self.error(format!("DPP is not supported on `{}`", self.instruction.opcode)));
        }
        let gives_zero = self.flag("bound_ctrl") || self.flag("dpp8");
        let ignores_exec = self.setting("fi")? == Some(1);
        let value = self.fetch(index, source, ignores_exec, gives_zero)?;
        for (name, start, width) in [("row_mask", 4, 2), ("bank_mask", 2, 2)] {
            let Some(mask) = self.setting(name)?.filter(|mask| mask & 15 != 15) else { continue };
            let (lane, dag) = (self.lane(), &mut self.out.flow.dag);
            let mask = dag.word(mask as u32);
            let group = field(dag, lane, start, width, UNSIGNED);
            let is_enabled = dag.bit(mask, group);
            self.guard = dag.and(self.guard, is_enabled);
        }
        Ok(value)
    }

    /// The lane to read, and whether there is such a lane.
    fn dpp_source(&mut self) -> Translated<Option<(Id, Id)>> {
        if self.instruction.modifiers.is_empty() || self.is_scalar() {
            return Ok(None);
        }
        let lane = self.lane();
        for (name, size) in [("quad_perm", 4), ("dpp8", 8)] {
            if let Some(choices) = self.list(name)? {
                let lane = within_groups(self.dag(), lane, size, &choices).ok_or_else(|| self.bad_modifier(name))?;
                return Ok(Some((lane, Dag::TRUE)));
            }
        }
        for (name, flipped) in [("row_mirror", 15), ("row_half_mirror", 7)] {
            if self.flag(name) {
                return Ok(Some((self.dag().with(Op::Xor, lane, flipped), Dag::TRUE)));
            }
        }
        for name in ["row_shl", "row_shr", "row_ror", "row_share", "row_newbcast", "row_xmask"] {
            let Some(count) = self.setting(name)? else { continue };
            let (dag, count) = (self.dag(), count as u64 & 15);
            let (row, place) = (dag.with(Op::And, lane, 48), dag.with(Op::And, lane, 15));
            let moved = match name {
                "row_shl" => dag.with(Op::Add, place, count),
                "row_share" | "row_newbcast" => dag.word(count as u32),
                "row_xmask" => dag.with(Op::Xor, place, count),
                _ => dag.with(Op::Add, place, count.wrapping_neg()),
            };
            let is_shift = matches!(name, "row_shl" | "row_shr");
            let is_valid = if is_shift { dag.compare_with(Relation::Lt, UNSIGNED, moved, 16) } else { Dag::TRUE };
            let wrapped = dag.with(Op::And, moved, 15);
            return Ok(Some((dag.or(row, wrapped), is_valid)));
        }
        if self.setup.dialect.is_cdna() { self.source_in_wave(lane) } else { Ok(None) }
    }

    /// CDNA's forms that cross rows.
    fn source_in_wave(&mut self, lane: Id) -> Translated<Option<(Id, Id)>> {
        for (name, step, wraps) in
            [("wave_shl", 1, false), ("wave_rol", 1, true), ("wave_shr", -1, false), ("wave_ror", -1i64, true)]
        {
            match self.setting(name)? {
                None => {}
                Some(1) => {
                    let dag = self.dag();
                    let moved = dag.with(Op::Add, lane, step as u64);
                    let is_valid = if wraps { Dag::TRUE } else { dag.compare_with(Relation::Lt, UNSIGNED, moved, 64) };
                    return Ok(Some((dag.with(Op::And, moved, 63), is_valid)));
                }
                Some(_) => return Err(self.bad_modifier(name)),
            }
        }
        // The last lane of a row goes to the next row, or that of a half to the next half.
        match self.setting("row_bcast")? {
            None => Ok(None),
            Some(last @ (15 | 31)) => {
                let dag = self.dag();
                let first = dag.with(Op::And, lane, !last as u64);
                let before = dag.with(Op::Add, first, u64::MAX);
                Ok(Some((dag.with(Op::And, before, 63), dag.compare_with(Relation::Gt, UNSIGNED, lane, last as u64))))
            }
            Some(_) => Err(self.bad_modifier("row_bcast")),
        }
    }
}

/// In each group of this many lanes, each reads the one that its choice names.
fn within_groups(dag: &mut Dag, lane: Id, size: i64, choices: &[i64]) -> Option<Id> {
    if choices.len() as i64 != size || choices.iter().any(|choice| !(0..size).contains(choice)) {
        return None;
    }
    let nibbles = dag.word(choices.iter().rev().fold(0, |nibbles, &it| nibbles << 4 | it as u32));
    let (group, place) = (dag.with(Op::And, lane, -size as u64), dag.with(Op::And, lane, size as u64 - 1));
    let choice = nibble(dag, nibbles, place);
    Some(dag.or(group, choice))
}

fn nibble(dag: &mut Dag, nibbles: Id, place: Id) -> Id {
    let start = dag.with(Op::Shl, place, 2);
    let lowered = dag.apply(Op::Shr(UNSIGNED), &[nibbles, start]);
    let word = dag.resize(lowered, Type::I32, UNSIGNED);
    dag.with(Op::And, word, 15)
}

fn count_below(t: &mut Translator) -> Translated {
    let (counts_upper, is_printing, is_upper, number) =
        (t.is("_hi_"), t.printing.is_some(), t.is_upper_half(), t.lane());
    t.compute(|dag, [mask, addend]| {
        let (lane, half) = (dag.lane(), dag.word(32));
        if counts_upper && dag.is(mask, u64::MAX) && addend == dag.select(is_upper, half, lane) {
            return number;
        }
        let in_own_warp = match dag.constant_of(mask) {
            Some(1) if is_printing => return addend,
            _ if dag.is(mask, u64::MAX) => lane,
            _ => {
                let below = ones(dag, lane);
                let counted = dag.and(mask, below);
                dag.op(Op::PopCount, Type::I32, &[counted])
            }
        };
        let all = dag.op(Op::PopCount, Type::I32, &[mask]);
        let count = if counts_upper {
            dag.select(is_upper, in_own_warp, Dag::ZERO)
        } else {
            dag.select(is_upper, all, in_own_warp)
        };
        dag.sum(&[count, addend])
    })
}

/// RDNA3 does it in each half of a wave by itself.
fn permute(t: &mut Translator) -> Translated {
    let (address, value, offset) = (t.read(1, Type::I32)?, t.read(2, Type::I32)?, t.setting("offset")?.unwrap_or(0));
    if t.is_wide() && !t.setup.dialect.is_cdna() && t.setup.target.is_none() {
        return Err(t.error("on 64 lanes this differs between RDNA3 and RDNA4, and the listing names no target"));
    }
    let crosses = t.is_wide() && (t.setup.dialect.is_cdna() || t.setup.marks_scopes());
    let (own, dag) = (t.lane(), t.dag());
    let address = dag.with(Op::Add, address, offset as u64);
    let lane = field(dag, address, 2, if crosses { 6 } else { 5 }, UNSIGNED);
    let half = dag.with(Op::And, own, if crosses { 0 } else { 32 });
    let lane = dag.or(lane, half);
    let read = t.read_or_zero(value, lane);
    t.write(read)
}

fn read_first_lane(t: &mut Translator) -> Translated {
    let value = t.read(1, Type::I32)?;
    t.notice_printf(value)?;
    if t.printing.is_some() {
        return t.write(value);
    }
    let exec = t.whole_mask(Register::EXEC);
    let (lane, halves) = (t.dag().trailing_zeros(exec), t.dag().as_op::<2>(value, Op::Pack));
    let mut read = |value| {
        let word = t.dag().resize(value, Type::I32, UNSIGNED);
        let read = t.shuffle(word, lane);
        if let Kind::Result(step, _) = t.out.flow.dag[read].kind {
            t.out.first_lane_reads.extend((t.guard == Dag::TRUE).then_some(step));
        }
        let width = t.dag().width(value);
        t.dag().resize(read, width, UNSIGNED)
    };
    // Beside a 16-bit value there is usually something stale, which differs between lanes.
    let word = match halves {
        Some(halves) => {
            let [low, high] = halves.map(read);
            t.dag().pack(low, high)
        }
        None => read(value),
    };
    t.write(word)
}

/// It takes no notice of `EXEC`, so every lane has to come by.
fn write_lane(t: &mut Translator) -> Translated {
    let (register, value, chosen) = (t.registers(0, 1)?, t.read(1, Type::I32)?, t.read(2, Type::I32)?);
    let (is_present, lane, last, dag) = (t.ballot(Dag::TRUE), t.lane(), t.setup.dialect.lanes() - 1, t.dag());
    let chosen = dag.with(Op::And, chosen, last.into());
    let (is_chosen, is_present) = (dag.compare(Relation::Eq, UNSIGNED, lane, chosen), dag.bit(is_present, chosen));
    t.guard = t.dag().and(is_chosen, is_present);
    t.set(register, value);
    Ok(())
}

/// `op_sel` holds whether lanes that are off are read too, and whether they otherwise give zero.
fn permute_rows(t: &mut Translator) -> Translated {
    let (low, high, is_across) = (t.read(2, Type::I32)?, t.read(3, Type::I32)?, t.is("lanex"));
    let (lane, dag) = (t.lane(), t.dag());
    let choices = dag.pack(low, high);
    let (row, place) = (dag.with(Op::And, lane, 48), dag.with(Op::And, lane, 15));
    let (row, choice) = (dag.with(Op::Xor, row, 16 * u64::from(is_across)), nibble(dag, choices, place));
    let source = dag.or(row, choice);
    let (ignores_exec, gives_zero) = (t.listed("op_sel", 0)? == Some(true), t.listed("op_sel", 1)? == Some(true));
    let (value, register) = (t.fetch(1, (source, Dag::TRUE), ignores_exec, gives_zero)?, t.registers(0, 1)?);
    t.set(register, value);
    Ok(())
}

fn swizzle(t: &mut Translator) -> Translated {
    let (value, pattern) = (t.read(1, Type::I32)?, t.modifier("offset").unwrap_or("0"));
    let own = t.lane();
    let lane = swizzled_lane(t.dag(), own, pattern).ok_or_else(|| t.bad_modifier("offset"))?;
    let read = t.read_or_zero(value, lane);
    t.write(read)
}

fn swizzled_lane(dag: &mut Dag, lane: Id, pattern: &str) -> Option<Id> {
    let inside = pattern.strip_prefix("swizzle(").and_then(|it| it.strip_suffix(')'));
    let (mode, rest) = inside.map_or(Some(("", pattern)), |it| it.split_once(','))?;
    let numbers: Vec<i64> =
        rest.split(',').filter_map(|it| integer(it.trim())).filter(|it| (0..0x8100).contains(it)).collect();
    let bits_of =
        |letters: &str| rest.trim_matches('"').chars().fold(0, |bits, it| bits << 1 | i64::from(letters.contains(it)));
    let (kept, set, flipped) = match (mode, &numbers[..]) {
        ("QUAD_PERM", choices) => return within_groups(dag, lane, 4, choices),
        ("", &[bits]) if bits >= 0x8000 => {
            return within_groups(dag, lane, 4, &[0, 2, 4, 6].map(|start| bits >> start & 3));
        }
        ("", &[bits]) => (bits, bits >> 5, bits >> 10),
        ("BITMASK_PERM", _) if rest.len() == 7 => (bits_of("pi"), bits_of("1"), bits_of("i")),
        ("SWAP", &[size]) => (31, 0, size),
        ("REVERSE", &[size]) => (31, 0, size - 1),
        ("BROADCAST", &[size, lane]) => (-size, lane, 0),
        _ => return None,
    };
    let steps = [(Op::And, kept & 31 | 32), (Op::Or, set & 31), (Op::Xor, flipped & 31)];
    Some(steps.into_iter().fold(lane, |lane, (op, bits)| dag.with(op, lane, bits as u64)))
}
