//! What lanes of a wave do with each other's registers, and barriers.

use cranelift_entity::EntityRef;
use reloom_flow::{Action, Dag, Id, Kind};
use reloom_ir::{Arrival, BarrierKind, Effect, Op, Relation, ShuffleKind, Sign, Type, VoteKind};

use super::bits::{field, ones};
use super::paths::{View, cell};
use super::{Opcodes, Translated, Translator};
use crate::listing::{Instruction, Register, Value, integer};
use crate::values::{Build, Own};

const UNSIGNED: Sign = Sign::Unsigned;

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
    ("ds_bpermute_b32", |t| {
        let (address, value, offset) =
            (t.read(1, Type::I32)?, t.read(2, Type::I32)?, t.setting("offset")?.unwrap_or(0));
        let address = t.dag().with(Op::Add, address, offset as u64);
        let lane = field(t.dag(), address, 2, 5, UNSIGNED);
        let read = t.read_or_zero(value, lane);
        t.write(read)
    }),
    ("ds_swizzle_b32", swizzle),
    ("v_permlane{,x}16_b32", permute_rows),
];

pub fn wakes_absent_lanes(instruction: &Instruction) -> bool {
    let sets_exec = instruction.opcode.contains("saveexec") && !instruction.opcode.starts_with("s_and")
        || instruction.register(0) == Some(Register::EXEC) && !instruction.opcode.starts_with("s_and");
    let is_constant = matches!(instruction.value(1), Some(Value::Integer(bits)) if bits != 0);
    sets_exec && (is_constant || instruction.opcode == "s_not_b32")
}

impl Translator<'_> {
    fn all_waves(&mut self) -> Translated {
        match self.is("barrier_") && self.immediate(0)? as i16 != -1 {
            true => Err(self.error("named barriers are not supported")),
            false => Ok(()),
        }
    }

    fn exchange(&mut self, effect: Effect, operands: &[Id]) -> Id {
        if self.is_apart || self.printing.is_some() {
            let site = self.site.index() as u32;
            let site = self.dag().word(site);
            return self.dag().own(Own::Unvoted, Type::I32, &[site]);
        }
        let everyone = self.dag().word(u32::MAX);
        let operands = [&[everyone], operands].concat();
        let step = self.step(Action::Exchange(effect), Dag::TRUE, &operands, &[Type::I32]);
        self.out.flow.result(step, 0)
    }

    /// The word that has this bit of every lane.
    pub(super) fn ballot(&mut self, bit: Id) -> Id {
        match self.dag().constant_of(bit) {
            Some(bit) if self.printing.is_some() => self.dag().word(bit as u32),
            Some(0) if !self.out.apart.contains(&self.site) => Dag::ZERO,
            _ => self.exchange(Effect::Vote(VoteKind::Ballot), &[bit]),
        }
    }

    fn shuffle(&mut self, value: Id, lane: Id) -> Id {
        if self.wakes_absent_lanes {
            // A lane that is no thread would have computed something here, and the graph has no such lanes.
            let present = self.ballot(Dag::TRUE);
            let is_partial = self.dag().compare_with(Relation::Ne, UNSIGNED, present, u64::MAX);
            self.step(Action::Effect(Effect::Trap), is_partial, &[], &[]);
        }
        let width = self.dag().word(32);
        self.exchange(Effect::Shuffle(ShuffleKind::Index), &[value, lane, width])
    }

    fn is_on(&mut self, lane: Id) -> Id {
        // Shuffles come in runs, and one vote serves all that have the same lanes on.
        let key = (self.path.block, self.path.cells[cell(Register::EXEC, View::Bit)]);
        let known = self.last_exec.and_then(|(known, word)| (known == key && !self.is_apart).then_some(word));
        let exec = known.unwrap_or_else(|| self.word_of(Register::EXEC));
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
        for (name, start, width) in [("row_mask", 4, 1), ("bank_mask", 2, 2)] {
            let Some(mask) = self.setting(name)?.filter(|mask| mask & 15 != 15) else { continue };
            let dag = &mut self.out.flow.dag;
            let (lane, mask) = (dag.lane(), dag.word(mask as u32));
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
        for (name, size) in [("quad_perm", 4), ("dpp8", 8)] {
            if let Some(choices) = self.list(name)? {
                let lane = within_groups(self.dag(), size, &choices).ok_or_else(|| self.bad_modifier(name))?;
                return Ok(Some((lane, Dag::TRUE)));
            }
        }
        let lane = self.dag().lane();
        for (name, flipped) in [("row_mirror", 15), ("row_half_mirror", 7)] {
            if self.flag(name) {
                return Ok(Some((self.dag().with(Op::Xor, lane, flipped), Dag::TRUE)));
            }
        }
        for name in ["row_shl", "row_shr", "row_ror", "row_share", "row_xmask"] {
            let Some(count) = self.setting(name)? else { continue };
            let (dag, count) = (self.dag(), count as u64 & 15);
            let (row, place) = (dag.with(Op::And, lane, 16), dag.with(Op::And, lane, 15));
            let moved = match name {
                "row_shl" => dag.with(Op::Add, place, count),
                "row_share" => dag.word(count as u32),
                "row_xmask" => dag.with(Op::Xor, place, count),
                _ => dag.with(Op::Add, place, count.wrapping_neg()),
            };
            let is_shift = matches!(name, "row_shl" | "row_shr");
            let is_valid = if is_shift { dag.compare_with(Relation::Lt, UNSIGNED, moved, 16) } else { Dag::TRUE };
            let wrapped = dag.with(Op::And, moved, 15);
            return Ok(Some((dag.or(row, wrapped), is_valid)));
        }
        Ok(None)
    }
}

/// In each group of this many lanes, each reads the one that its choice names.
fn within_groups(dag: &mut Dag, size: i64, choices: &[i64]) -> Option<Id> {
    if choices.len() as i64 != size || choices.iter().any(|choice| !(0..size).contains(choice)) {
        return None;
    }
    let (lane, nibbles) = (dag.lane(), dag.word(choices.iter().rev().fold(0, |nibbles, &it| nibbles << 4 | it as u32)));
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
    let (is_upper, is_printing) = (t.is("_hi_"), t.printing.is_some());
    t.compute(|dag, [mask, addend]| {
        let lane = dag.lane();
        let count = match dag.constant_of(mask) {
            _ if is_upper => Dag::ZERO,
            Some(1) if is_printing => Dag::ZERO,
            _ if dag.is(mask, u64::MAX) => lane,
            _ => {
                let below = ones(dag, lane);
                let counted = dag.and(mask, below);
                dag.op(Op::PopCount, Type::I32, &[counted])
            }
        };
        dag.sum(&[count, addend])
    })
}

fn read_first_lane(t: &mut Translator) -> Translated {
    let value = t.read(1, Type::I32)?;
    t.notice_printf(value)?;
    if t.printing.is_some() {
        return t.write(value);
    }
    let exec = t.word_of(Register::EXEC);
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
    let (is_present, dag) = (t.ballot(Dag::TRUE), t.dag());
    let (lane, chosen) = (dag.lane(), dag.with(Op::And, chosen, 31));
    let (is_chosen, is_present) = (dag.compare(Relation::Eq, UNSIGNED, lane, chosen), dag.bit(is_present, chosen));
    t.guard = t.dag().and(is_chosen, is_present);
    t.set(register, value);
    Ok(())
}

/// `op_sel` holds whether lanes that are off are read too, and whether they otherwise give zero.
fn permute_rows(t: &mut Translator) -> Translated {
    let (low, high, is_across) = (t.read(2, Type::I32)?, t.read(3, Type::I32)?, t.is("lanex"));
    let dag = t.dag();
    let (lane, choices) = (dag.lane(), dag.pack(low, high));
    let (row, place) = (dag.with(Op::And, lane, 16), dag.with(Op::And, lane, 15));
    let (row, choice) = (dag.with(Op::Xor, row, 16 * u64::from(is_across)), nibble(dag, choices, place));
    let source = dag.or(row, choice);
    let (ignores_exec, gives_zero) = (t.listed("op_sel", 0)? == Some(true), t.listed("op_sel", 1)? == Some(true));
    let (value, register) = (t.fetch(1, (source, Dag::TRUE), ignores_exec, gives_zero)?, t.registers(0, 1)?);
    t.set(register, value);
    Ok(())
}

fn swizzle(t: &mut Translator) -> Translated {
    let (value, pattern) = (t.read(1, Type::I32)?, t.modifier("offset").unwrap_or("0"));
    let lane = swizzled_lane(t.dag(), pattern).ok_or_else(|| t.bad_modifier("offset"))?;
    let read = t.read_or_zero(value, lane);
    t.write(read)
}

fn swizzled_lane(dag: &mut Dag, pattern: &str) -> Option<Id> {
    let inside = pattern.strip_prefix("swizzle(").and_then(|it| it.strip_suffix(')'));
    let (mode, rest) = inside.map_or(Some(("", pattern)), |it| it.split_once(','))?;
    let numbers: Vec<i64> =
        rest.split(',').filter_map(|it| integer(it.trim())).filter(|it| (0..0x8100).contains(it)).collect();
    let bits_of =
        |letters: &str| rest.trim_matches('"').chars().fold(0, |bits, it| bits << 1 | i64::from(letters.contains(it)));
    let (kept, set, flipped) = match (mode, &numbers[..]) {
        ("QUAD_PERM", choices) => return within_groups(dag, 4, choices),
        ("", &[bits]) if bits >= 0x8000 => return within_groups(dag, 4, &[0, 2, 4, 6].map(|start| bits >> start & 3)),
        ("", &[bits]) => (bits, bits >> 5, bits >> 10),
        ("BITMASK_PERM", _) if rest.len() == 7 => (bits_of("pi"), bits_of("1"), bits_of("i")),
        ("SWAP", &[size]) => (31, 0, size),
        ("REVERSE", &[size]) => (31, 0, size - 1),
        ("BROADCAST", &[size, lane]) => (-size, lane, 0),
        _ => return None,
    };
    let steps = [(Op::And, kept), (Op::Or, set), (Op::Xor, flipped)];
    Some(steps.into_iter().fold(dag.lane(), |lane, (op, bits)| dag.with(op, lane, bits as u64 & 31)))
}
