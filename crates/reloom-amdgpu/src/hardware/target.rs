//! What each generation counts, how its code waits, and which chips have which errata.

use crate::listing::Register;
use crate::program::Program;
use crate::setup::Setup;

/// A kind of memory operation that a wave does not stall for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// With atomics that return a value.
    VectorLoad,
    VectorStore,
    Shared,
    Scalar,
}

/// A counter, and the first bit and the width of its count in an instruction's immediate.
type Field = (&'static str, u32, u32);

pub struct Generation {
    /// By queue. Two may have the same one.
    pub counters: [&'static str; 4],
    /// The queues whose operations finish in order. For the others, only a wait for zero tells anything.
    pub ordered: &'static [Queue],
    /// Those in which the later of two loads to one register also writes it last.
    pub writing_in_order: &'static [Queue],
    /// Each opcode that waits.
    pub waits: &'static [(&'static str, &'static [Field])],
    /// Whether the trap handler's registers start with the indices of the block.
    pub fills_temporaries: bool,
}

/// Counts the vector ALU's results that are still to be written.
pub const ALU_COUNTER: &str = "depctr_va_vdst";

const CDNA: Generation = Generation {
    counters: ["vmcnt", "vmcnt", "lgkmcnt", "lgkmcnt"],
    waits: &[("s_waitcnt", &[("vmcnt", 0, 4), ("lgkmcnt", 8, 4)])],
    ..GFX11
};

const GFX11: Generation = Generation {
    counters: ["vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"],
    ordered: &[Queue::VectorLoad, Queue::VectorStore, Queue::Shared],
    writing_in_order: &[Queue::VectorLoad, Queue::Shared],
    waits: &[
        ("s_waitcnt", &[("vmcnt", 10, 6), ("lgkmcnt", 4, 6)]),
        ("s_waitcnt_vmcnt", &[("vmcnt", 0, 6)]),
        ("s_waitcnt_vscnt", &[("vscnt", 0, 6)]),
        ("s_waitcnt_lgkmcnt", &[("lgkmcnt", 0, 6)]),
        ("s_waitcnt_depctr", &[(ALU_COUNTER, 12, 4)]),
        ("s_wait_idle", &[("vmcnt", 0, 0), ("vscnt", 0, 0), ("lgkmcnt", 0, 0), (ALU_COUNTER, 0, 0)]),
    ],
    fills_temporaries: false,
};

const ALL_OF_GFX12: &[Field] = &[("loadcnt", 0, 0), ("storecnt", 0, 0), ("dscnt", 0, 0), ("kmcnt", 0, 0)];
const GFX12: Generation = Generation {
    counters: ["loadcnt", "storecnt", "dscnt", "kmcnt"],
    ordered: &[Queue::VectorLoad, Queue::VectorStore, Queue::Shared],
    writing_in_order: &[Queue::Shared],
    waits: &[
        ("s_wait_loadcnt", &[("loadcnt", 0, 6)]),
        ("s_wait_storecnt", &[("storecnt", 0, 6)]),
        ("s_wait_dscnt", &[("dscnt", 0, 6)]),
        ("s_wait_kmcnt", &[("kmcnt", 0, 5)]),
        ("s_wait_loadcnt_dscnt", &[("loadcnt", 8, 6), ("dscnt", 0, 6)]),
        ("s_wait_storecnt_dscnt", &[("storecnt", 8, 6), ("dscnt", 0, 6)]),
        ("s_wait_idle", ALL_OF_GFX12),
        // The manual makes it the same as `s_wait_idle`, whatever its operand.
        ("s_waitcnt", ALL_OF_GFX12),
    ],
    fills_temporaries: true,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Erratum {
    /// The vector ALU does not wait for a recent result of the transcendental unit.
    TranscendentalUse,
    /// A 64-bit multiply-add may see its own result in place of an operand.
    MultiplyAddOverlap,
    /// A wave of 32 lanes must start with at least this many scalar registers set: [`FEWEST_INITIAL_REGISTERS`].
    FewInitialRegisters,
}

pub const FEWEST_INITIAL_REGISTERS: u16 = 16;

/// Each with the starts of the names of the chips that have it.
const ERRATA: &[(Erratum, &[&str])] = &[
    (Erratum::TranscendentalUse, &["gfx110", "gfx11-"]),
    (Erratum::MultiplyAddOverlap, &["gfx110", "gfx11-"]),
    (Erratum::FewInitialRegisters, &["gfx1100", "gfx1102", "gfx11-"]),
];

#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// A chip, or only a generation.
    pub name: &'a str,
    pub generation: &'static Generation,
}

impl<'a> Target<'a> {
    pub fn of(setup: &Setup<'a>, program: &Program) -> Self {
        if setup.dialect.is_cdna() {
            return Self { name: setup.target.unwrap_or("gfx9"), generation: &CDNA };
        }
        let name = setup.target.unwrap_or_else(|| inferred(setup, program));
        Self { name, generation: if name.starts_with("gfx12") { &GFX12 } else { &GFX11 } }
    }

    pub fn has(&self, erratum: Erratum) -> bool {
        ERRATA.iter().any(|&(known, chips)| known == erratum && chips.iter().any(|it| self.name.starts_with(it)))
    }
}

/// For a text that names no target. The generations wait in different ways, and only a descriptor for gfx1100 or its
/// like is padded to so many registers.
fn inferred(setup: &Setup, program: &Program) -> &'static str {
    let is_in = |generation: &Generation, opcode| generation.waits.iter().any(|&(known, _)| known == opcode);
    let waits_as_gfx12 = program.instructions().any(|it| is_in(&GFX12, it.opcode) && !is_in(&GFX11, it.opcode));
    let is_padded = setup.initial_registers().last().is_some_and(|&(last, _)| last + 1 == FEWEST_INITIAL_REGISTERS);
    let mut registers = program.instructions().flat_map(|it| &it.operands).flat_map(|it| it.registers());
    let waits_as_gfx11 = program.instructions().any(|it| it.opcode.starts_with("s_waitcnt"));
    match () {
        () if waits_as_gfx12 || !waits_as_gfx11 && registers.any(Register::is_temporary) => "gfx12",
        () if setup.is_described() && is_padded => "gfx1100",
        () => "gfx11",
    }
}
