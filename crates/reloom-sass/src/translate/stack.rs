//! How much stack a kernel has, and which of its words are only registers that ptxas spilled.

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
    /// The index of each instruction that makes a frame, and that frame's bytes.
    growths: Vec<(usize, u32)>,
}

/// By how many bytes an instruction lowers the stack pointer.
fn growth(instruction: &Instruction) -> Option<u32> {
    let is_addition = matches!(instruction.opcode, "IADD3" | "IADD" | "VIADD");
    let is_update = is_addition && instruction.operands.first()?.register() == Some(Register::STACK_POINTER);
    let change = instruction.operands.iter().find_map(|operand| operand.number())? as i32;
    (is_update && change < 0).then(|| change.unsigned_abs())
}

/// The first word that an instruction moves, if it moves whole words at a fixed offset from the stack pointer.
fn fixed_word(instruction: &Instruction) -> Option<u16> {
    let is_whole = instruction.modifiers.iter().all(|it| matches!(*it, "64" | "128" | "LU"));
    let mut operands = instruction.operands.iter().filter(|_| is_whole && matches!(instruction.opcode, "LDL" | "STL"));
    operands.find_map(|operand| match &operand.form {
        Form::Memory(address)
            if address.registers[..] == [(Register::STACK_POINTER, "")] && address.offset % 4 == 0 =>
        {
            u16::try_from(address.offset / 4).ok().filter(|&word| word < u16::MAX - 4)
        }
        _ => None,
    })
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
        Self { size, is_single: growths.len() == 1, is_all_spills, growths }
    }

    /// The first word that the instruction at `index` moves, and how many words its frame has. It must be a fixed one in
    /// the only frame that is made since `entry`.
    pub fn own_word(&self, instructions: &[Instruction], entry: usize, index: usize) -> Option<(u16, u16)> {
        let [first, end] = [entry, index].map(|at| self.growths.partition_point(|&(other, _)| other < at));
        let [(_, bytes)] = self.growths.get(first..end)?[..] else { return None };
        let (word, words) = (fixed_word(&instructions[index])?, u16::try_from(bytes / 4).ok()?);
        (word + instructions[index].words() <= words).then_some((word, words))
    }

    /// The register that stands in for the first word that an access moves.
    pub fn slot(&self, instruction: &Instruction) -> Option<Register> {
        let is_spill = self.is_single && (self.is_all_spills || instruction.note == "SpillRefill");
        fixed_word(instruction).filter(|_| is_spill).map(|index| Register { file: File::Spill, index })
    }
}
