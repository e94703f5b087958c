//! How much stack a kernel has, and which of its words are only registers that ptxas spilled.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::listing::{File, Form, Instruction, Register};

const ALIGNMENT: u32 = 16;
/// The most local memory that a thread can have.
const MAX_BYTES: u32 = 512 << 10;

pub struct Stack {
    /// Room for every frame at once.
    pub size: u32,
    /// There is one frame, so that an offset from the stack pointer always names the same word.
    is_single: bool,
    /// Nothing but whole-word accesses at fixed offsets uses the stack.
    is_all_spills: bool,
    /// The accesses that the listing marks as spills have their words to themselves.
    are_marked_words_apart: bool,
    /// The index of each instruction that makes a frame, and that frame's bytes.
    growths: Vec<(usize, u32)>,
}

/// Where a spill's first byte is, among the registers that stand in for the stack's words.
#[derive(Clone, Copy)]
pub struct Slot {
    pub register: Register,
    pub bit: u32,
}

/// By how many bytes an instruction lowers the stack pointer.
fn growth(instruction: &Instruction) -> Option<u32> {
    let is_addition = matches!(instruction.opcode, "IADD3" | "IADD" | "VIADD");
    let is_update = is_addition && instruction.operands.first()?.register() == Some(Register::STACK_POINTER);
    let change = instruction.operands.iter().find_map(|operand| operand.number())? as i32;
    (is_update && change < 0).then(|| change.unsigned_abs())
}

/// The bytes that an instruction moves, if they are at a fixed offset from the stack pointer, and aligned.
fn fixed_bytes(instruction: &Instruction) -> Option<Range<u32>> {
    let bytes = instruction.modifiers.iter().try_fold(4, |bytes, modifier| match *modifier {
        "U8" | "S8" => Some(1),
        "U16" | "S16" => Some(2),
        "64" => Some(8),
        "128" => Some(16),
        "LU" => Some(bytes),
        _ => None,
    })?;
    let mut operands = instruction.operands.iter().filter(|_| matches!(instruction.opcode, "LDL" | "STL"));
    let start = operands.find_map(|operand| match &operand.form {
        Form::Memory(address) if address.registers[..] == [(Register::STACK_POINTER, "")] => {
            u32::try_from(address.offset).ok()
        }
        _ => None,
    })?;
    (start % bytes.min(4) == 0 && start / 4 < u32::from(u16::MAX - 4)).then(|| start..start + bytes)
}

/// The first word that an instruction moves, if it moves whole words at a fixed offset from the stack pointer.
fn fixed_word(instruction: &Instruction) -> Option<u16> {
    fixed_bytes(instruction).filter(|it| it.len() >= 4).map(|it| (it.start / 4) as u16)
}

fn is_marked(instruction: &Instruction) -> bool {
    instruction.note == "SpillRefill"
}

/// A word must be a register to all its accesses or to none: a store to the one does not reach a load from the other.
fn are_marked_words_apart(instructions: &[Instruction]) -> bool {
    let (marked, others): (Vec<_>, Vec<_>) =
        instructions.iter().filter(|it| matches!(it.opcode, "LDL" | "STL")).partition(|it| is_marked(it));
    let Some(marked) = marked.into_iter().map(fixed_bytes).collect::<Option<Vec<_>>>() else { return false };
    let words = |bytes: Range<u32>| bytes.start / 4..bytes.end.div_ceil(4);
    let spilled: FxHashSet<u32> = marked.into_iter().flat_map(words).collect();
    others.into_iter().filter_map(fixed_bytes).flat_map(words).all(|word| !spilled.contains(&word))
}

impl Stack {
    pub fn survey(instructions: &[Instruction]) -> Self {
        let growths: Vec<_> = instructions.iter().enumerate().filter_map(|(at, it)| Some((at, growth(it)?))).collect();
        let size = growths.iter().fold(0, |size, (_, frame)| (size + frame).min(MAX_BYTES)).next_multiple_of(ALIGNMENT);
        let mut uses = instructions
            .iter()
            .filter(|it| it.operands.first().and_then(|it| it.register()) != Some(Register::STACK_POINTER));
        let is_all_spills = uses.all(|it| {
            let mentions = it.registers().filter(|&register| register == Register::STACK_POINTER).count();
            mentions == usize::from(fixed_word(it).is_some())
        });
        let are_marked_words_apart = are_marked_words_apart(instructions);
        Self { size, is_single: growths.len() == 1, is_all_spills, are_marked_words_apart, growths }
    }

    /// The first word that the instruction at `index` moves, and how many words its frame has. It must be a fixed one in
    /// the only frame that is made since `entry`.
    pub fn own_word(&self, instructions: &[Instruction], entry: usize, index: usize) -> Option<(u16, u16)> {
        let [first, end] = [entry, index].map(|at| self.growths.partition_point(|&(other, _)| other < at));
        let [(_, bytes)] = self.growths.get(first..end)?[..] else { return None };
        let (word, words) = (fixed_word(&instructions[index])?, u16::try_from(bytes / 4).ok()?);
        (word + instructions[index].words() <= words).then_some((word, words))
    }

    pub fn slot(&self, instruction: &Instruction) -> Option<Slot> {
        let is_spill = self.is_single && (self.is_all_spills || self.are_marked_words_apart && is_marked(instruction));
        let start = fixed_bytes(instruction).filter(|_| is_spill)?.start;
        Some(Slot { register: Register { file: File::Spill, index: (start / 4) as u16 }, bit: start % 4 * 8 })
    }
}
