//! What can be told about an instruction's effect on registers and lane masks without translating it.

use smallvec::SmallVec;

use super::LOAD_ADDRESS;
use crate::listing::{Instruction, Register};

/// How many registers a move that `M0` indexes can reach: the longest vector that LLVM keeps in registers.
const INDEXED_REGISTERS: u16 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Logic {
    Move,
    And,
    Or,
    Xor,
}

/// A scalar operation that works on each bit alone, and so on each lane alone.
#[derive(Clone, Copy)]
pub struct MaskOperation {
    pub logic: Logic,
    /// Whether it inverts the first operand, the second and the result.
    pub inverts: [bool; 3],
    /// The second operand and the result are `EXEC`, and the destination gets its old value.
    pub saves_exec: bool,
}

impl MaskOperation {
    pub fn of(opcode: &str) -> Option<Self> {
        let name = opcode.strip_prefix("s_")?;
        let name = name.strip_suffix("_b32").or(name.strip_suffix("_b64"))?;
        let (name, saves_exec) = name.strip_suffix("_saveexec").map_or((name, false), |name| (name, true));
        let (logic, inverted) = match name {
            "mov" => (Logic::Move, None),
            "not" => (Logic::Move, Some(2)),
            "and" => (Logic::And, None),
            "and_not0" => (Logic::And, Some(0)),
            "and_not1" => (Logic::And, Some(1)),
            "nand" => (Logic::And, Some(2)),
            "or" => (Logic::Or, None),
            "or_not0" => (Logic::Or, Some(0)),
            "or_not1" => (Logic::Or, Some(1)),
            "nor" => (Logic::Or, Some(2)),
            "xor" => (Logic::Xor, None),
            "xnor" => (Logic::Xor, Some(2)),
            _ => return None,
        };
        Some(Self { logic, inverts: [0, 1, 2].map(|index| inverted == Some(index)), saves_exec })
    }
}

impl Register {
    /// Those that this one and an index can name.
    pub fn indexed(self) -> impl Iterator<Item = Register> {
        (0..INDEXED_REGISTERS)
            .map(move |index| self.plus(index))
            .take_while(|&it| it.is_vector() && it < Register::FIRST_ACCUMULATOR)
    }
}

/// How many of its operands are results. They come first.
pub fn destinations(instruction: &Instruction) -> usize {
    let opcode = instruction.opcode;
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| opcode.starts_with(prefix));
    let mut modifiers = instruction.modifiers.iter();
    // A mask that goes to `VCC` need not be named.
    let names_carry = !instruction.register(1).is_some_and(Register::is_vector) && instruction.operands.len() > 3;
    match () {
        () if starts(&["s_cmp", "s_bitcmp", "s_setpc", "s_wait", "s_set_gpr", "v_cmpx"]) => 0,
        () if starts(&["v_cmp_"]) => usize::from(instruction.operands.len() > 2),
        () if starts(&["v_"]) && opcode.contains("_co_") => 1 + usize::from(names_carry),
        () if starts(&["v_mad_u64", "v_mad_i64", "v_div_scale", "v_swap"]) => 2,
        () if starts(&["s_", "v_", "ds_bpermute", "ds_swizzle", LOAD_ADDRESS])
            || opcode.contains("_load")
            || opcode.contains("_rtn") =>
        {
            1
        }
        () => usize::from(
            opcode.contains("_atomic") && modifiers.any(|&(name, value)| name == "glc" || value.ends_with("RETURN")),
        ),
    }
}

pub fn writes_unnamed_vcc(instruction: &Instruction) -> bool {
    let opcode = instruction.opcode;
    let is_carry = opcode.starts_with("v_") && opcode.contains("_co_");
    (is_carry || opcode.starts_with("v_cmp_")) && destinations(instruction) == usize::from(is_carry)
}

/// Every register that it may write, and perhaps some vector registers that it does not.
pub fn written(instruction: &Instruction) -> SmallVec<[Register; 8]> {
    let mut registers = SmallVec::new();
    for part in instruction.parts() {
        let (opcode, mask) =
            (part.opcode, |first: Register| (0..part.dialect.mask_words()).map(move |at| first.plus(at)));
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| opcode.starts_with(prefix));
        registers.extend(part.operands.iter().take(destinations(part)).flat_map(|operand| operand.registers()));
        registers.extend(
            (starts(&["s_"]) && !starts(&["s_mov", "s_cbranch", "s_load", "s_cselect", "s_wait", "s_sleep"]))
                .then_some(Register::SCC),
        );
        registers.extend(mask(Register::VCC).filter(|_| writes_unnamed_vcc(part)));
        registers.extend(mask(Register::EXEC).filter(|_| starts(&["v_cmpx"]) || opcode.contains("saveexec")));
        registers.extend(part.register(0).filter(|_| starts(&["v_movreld"])).into_iter().flat_map(Register::indexed));
    }
    registers
}
