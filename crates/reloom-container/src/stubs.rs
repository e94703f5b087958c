//! Knows the kernels of a cubin that store nothing by their opcodes, so that a list can mark them with no disassembler.

/// What ptxas reports for a kernel that has no register but the stack pointer, and so no address to store to.
pub const IDLE_REGISTERS: u32 = 4;
/// Instructions have had 16 bytes, with the opcode in the low 9 bits, since this architecture.
const FIRST_GENERATION: u32 = 70;
const MAX_STUB_BYTES: usize = 1024;
const CALL: u16 = 0x143;
/// `MOV`, `CS2R`, `ISETP`, `IADD3`, `SHF`, `IMAD`, `UMOV`, `ULEA`, `USHF`, `ULDC`, `NOP`, `S2R`, `BRA`, `EXIT`, `LEPC`,
/// `BPT`, `LDC`, `STL` and `LDCU`.
const HARMLESS: [u16; 19] = [
    0x002, 0x005, 0x00c, 0x010, 0x019, 0x024, 0x082, 0x091, 0x099, 0x0b9, 0x118, 0x119, 0x147, 0x14d, 0x14e, 0x15c,
    0x182, 0x187, 0x1ac,
];

/// Whether a kernel that calls these functions of the driver calls only to print or to assert.
pub fn only_report(externals: &[&str]) -> bool {
    !externals.is_empty() && externals.iter().all(|it| ["vprintf", "__assertfail"].contains(it))
}

pub fn is_stub(generation: u32, registers: Option<u32>, code: &[u8], only_reports: bool) -> bool {
    let is_harmless = |instruction: &[u8; 16]| {
        let opcode = u16::from_le_bytes([instruction[0], instruction[1]]) & 0x1ff;
        HARMLESS.contains(&opcode) || opcode == CALL && only_reports
    };
    registers.is_some_and(|count| count <= IDLE_REGISTERS)
        || generation >= FIRST_GENERATION && code.len() <= MAX_STUB_BYTES && code.as_chunks().0.iter().all(is_harmless)
}
