//! Replaces a few fixed sequences with one instruction each, so that what they do shows without running them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::idle::is_idle;
use crate::listing::{Address, Code, Instruction, Register, Value, integer};

/// Takes the place of an instruction that is accounted for elsewhere.
const REMOVED: &str = "s_nop";
/// `(pair, address)`. No such opcode can be written, since it has a space.
pub const LOAD_ADDRESS: &str = "load address";

/// `next_slot` is the first register that no other function uses.
pub fn prepare<'a>(code: &Code<'a>, is_kernel: bool, next_slot: &mut Register) -> Vec<Instruction<'a>> {
    let mut instructions: Vec<Instruction> = code.statements.iter().map(Instruction::parse).collect();
    let working: Vec<usize> = (0..instructions.len()).filter(|&at| !is_idle(&instructions[at])).collect();
    for (place, &at) in working.iter().enumerate() {
        if instructions[at].opcode == "s_getpc_b64" {
            join_address(&mut instructions, &working[place..]);
        } else if instructions[at].opcode == "s_set_gpr_idx_on" {
            index_moves(&mut instructions, &working[place..]);
        }
    }
    use_slots(&mut instructions, is_kernel, next_slot);
    instructions
}

/// `s_getpc_b64` and a 64-bit addition. RDNA4 extends the upper word between them.
fn join_address(instructions: &mut [Instruction], places: &[usize]) -> Option<()> {
    let length = 3 + usize::from(instructions[*places.get(1)?].opcode == "s_sext_i32_i16");
    let places = places.get(..length)?;
    let [counter, low, high] = [0, length - 2, length - 1].map(|index| &instructions[places[index]]);
    let first = counter.register(0)?;
    let adds = |it: &Instruction, opcodes: [&str; 2], register| {
        opcodes.contains(&it.opcode) && [it.register(0), it.register(1)] == [Some(register); 2]
    };
    if !adds(low, ["s_add_u32", "s_add_co_u32"], first) || !adds(high, ["s_addc_u32", "s_add_co_ci_u32"], first.plus(1))
    {
        return None;
    }
    let address = match (low.value(2)?, high.value(2)?) {
        (Value::Integer(low), Value::Integer(high)) => Address::Absolute(
            counter.address?.wrapping_add(4).wrapping_add((high as u64) << 32 | u64::from(low as u32)),
        ),
        (Value::Name(text), Value::Name(upper)) if is_upper_word(upper, text) => {
            // The addend makes up for the distance from the counter's value to the literal, 4 bytes an instruction.
            let between = instructions[places[0]..places[length - 2]].len() as i64;
            relative_address(text, 4 * between)?
        }
        _ => return None,
    };
    places[1..].iter().for_each(|&at| instructions[at].replace(REMOVED, &[]));
    instructions[places[0]].replace(LOAD_ADDRESS, &[Value::Registers(first, 2), Value::Address(address)]);
    Some(())
}

/// CDNA's mode that indexes registers, round nothing but moves, as RDNA's moves that `M0` indexes.
fn index_moves(instructions: &mut [Instruction], places: &[usize]) -> Option<()> {
    let is_move = |it: &Instruction| it.opcode == "v_mov_b32" && it.modifiers.is_empty();
    let last = 1 + places[1..].iter().position(|&at| !is_move(&instructions[at]))?;
    let (index, mode) = (instructions[places[0]].value(0)?, instructions[places[0]].value(1)?);
    let opcode = match (instructions[places[last]].opcode, mode) {
        ("s_set_gpr_idx_off" | "s_set_gpr_idx_on", Value::Name("gpr_idx(SRC0)")) => "v_movrels_b32",
        ("s_set_gpr_idx_off" | "s_set_gpr_idx_on", Value::Name("gpr_idx(DST)")) => "v_movreld_b32",
        _ => return None,
    };
    instructions[places[0]].replace("s_mov_b32", &[Value::Registers(Register::M0, 1), index]);
    places[1..last].iter().for_each(|&at| instructions[at].opcode = opcode);
    if instructions[places[last]].opcode == "s_set_gpr_idx_off" {
        instructions[places[last]].replace(REMOVED, &[]);
    }
    Some(())
}

/// Whether the two operands are the words of one distance.
fn is_upper_word(upper: &str, lower: &str) -> bool {
    match lower.split_once("32@lo") {
        Some((symbol, _)) => upper.split_once("32@hi").is_some_and(|(own, _)| own == symbol),
        None => upper.strip_suffix(">>32").is_some_and(|distance| lower.starts_with(distance)),
    }
}

fn relative_address(text: &str, distance: i64) -> Option<Address<'_>> {
    if let Some((name, _)) = text.split_once("@gotpcrel32@lo") {
        return Some(Address::TableEntry(name.trim_matches('"')));
    }
    if let Some((name, addend)) = text.split_once("@rel32@lo") {
        let addend = if addend.is_empty() { 0 } else { integer(addend.trim_start_matches('+'))? };
        return Some(Address::Named(name.trim_matches('"'), addend.wrapping_sub(distance)));
    }
    // A long jump: `(.LBB0_7-.Lpost_getpc0)&4294967295`.
    let (label, _) = text.strip_prefix('(')?.split_once("-.Lpost_getpc")?;
    Some(Address::Named(label, 0))
}

/// The vector register and its lane, if this moves a scalar to or from a fixed lane.
fn fixed_lane(instruction: &Instruction) -> Option<(Register, i64)> {
    let operand = ["v_writelane_b32", "v_readlane_b32"].iter().position(|&it| it == instruction.opcode)?;
    let Value::Integer(lane) = instruction.value(2)? else { return None };
    Some((instruction.register(operand)?, lane & i64::from(instruction.dialect.lanes() - 1)))
}

/// Scalars are spilt to lanes of a vector register that has no other use, but for a function saving its caller's.
fn use_slots(instructions: &mut [Instruction], is_kernel: bool, next_slot: &mut Register) {
    let saved = |it: &Instruction| match it.opcode {
        "scratch_load_b32" if !is_kernel => it.register(0),
        "scratch_store_b32" if !is_kernel => it.register(1),
        _ => None,
    };
    let writes = instructions.iter().filter(|it| it.opcode == "v_writelane_b32");
    let mut holders: FxHashSet<Register> = writes.filter_map(fixed_lane).map(|(register, _)| register).collect();
    if holders.is_empty() {
        return;
    }
    let others = instructions.iter().filter(|it| fixed_lane(it).is_none() && saved(it).is_none());
    for register in others.flat_map(Instruction::parts).flat_map(|it| &it.operands).flat_map(|it| it.registers()) {
        holders.remove(&register);
    }
    let mut slots = FxHashMap::default();
    for instruction in instructions.iter_mut() {
        if saved(instruction).is_some_and(|register| holders.contains(&register)) {
            instruction.replace(REMOVED, &[]);
        } else if let Some(lane) =
            fixed_lane(instruction).filter(|(register, _)| holders.contains(register) && next_slot.0 < u16::MAX - 2)
        {
            let (place, words) =
                (usize::from(instruction.opcode == "v_readlane_b32"), instruction.dialect.mask_words());
            // With 64 lanes a slot has a pair to itself, and is the same word of that as what is spilt.
            let word = instruction.register(1 - place).map_or(0, |it| it.0 % words);
            let slot =
                *slots.entry(lane).or_insert_with(|| std::mem::replace(next_slot, next_slot.plus(words)).plus(word));
            let mut values = [instruction.operands[0].value, instruction.operands[1].value];
            values[place] = Value::Registers(slot, 1);
            instruction.replace("s_mov_b32", &values);
        }
    }
    // Switching lanes on to save those registers is now for nothing.
    let working: Vec<usize> = (0..instructions.len()).filter(|&at| !is_idle(&instructions[at])).collect();
    for pair in working.windows(2) {
        let (on, off) = (&instructions[pair[0]], &instructions[pair[1]]);
        let (words, mov) = (on.dialect.mask_words(), off.opcode);
        if let (Some(copy), Some(("s_or_saveexec" | "s_xor_saveexec", _)), "s_mov_b32" | "s_mov_b64") =
            (on.value(0), on.opcode.rsplit_once('_'), mov)
            && (off.register(0), off.value(1)) == (Some(Register::EXEC), Some(copy))
        {
            instructions[pair[0]].replace(mov, &[copy, Value::Registers(Register::EXEC, words)]);
            instructions[pair[1]].replace(REMOVED, &[]);
        }
    }
}
