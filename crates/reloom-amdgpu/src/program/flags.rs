//! Finds the flags through which LLVM's structurizer sends every `break`, `else` and short circuit.
//!
//! Paths set a flag to a constant, meet, and at once branch on it. Followed apart up to that branch, each goes straight
//! to where it was going in the source.

use smallvec::SmallVec;

use super::{Logic, MaskOperation, Next, Program, Site, written};
use crate::listing::Register;

/// How many instructions may lie between the meeting and the branch.
const MAX_DISTANCE: usize = 24;

pub struct FlagTest {
    /// The registers, as they are at the meeting, that it may depend on.
    pub flags: SmallVec<[Register; 4]>,
    /// The instruction that switches lanes off, or the branch on `VCC`.
    pub site: Site,
    /// Whether the wave branches as one.
    pub is_scalar: bool,
}

impl FlagTest {
    pub fn after(program: &Program, mut site: Site) -> Option<Self> {
        let mut passed = Vec::new();
        let (tested, is_scalar) = loop {
            let (instruction, next) =
                (program.instruction(site).filter(|_| passed.len() < MAX_DISTANCE)?, program.nodes[site].next);
            if let Next::Branch(register, _) = next {
                break ((register == Register::VCC).then_some(register)?, true);
            }
            let (operation, results) = (MaskOperation::of(instruction.opcode), written(instruction));
            let is_move = instruction.parts().all(|it| it.opcode.contains("_mov_b") && it.modifiers.is_empty());
            if operation.is_none() && !is_move {
                return None;
            }
            let switches_off = results.contains(&Register::EXEC) && operation.is_some_and(|it| it.logic == Logic::And);
            passed.push((results, (1..3).filter_map(|index| instruction.register(index)).collect::<Vec<_>>()));
            if switches_off {
                break (Register::EXEC, false);
            }
            site = *next.sites().first()?;
        };
        let mut flags: SmallVec<[Register; 4]> = [tested].into_iter().collect();
        for (results, sources) in passed.into_iter().rev() {
            if flags.iter().any(|flag| results.contains(flag)) {
                flags.retain(|flag| !results.contains(flag));
                flags.extend(sources.into_iter().filter(|&it| it != Register::EXEC && !it.is_vector()));
            }
        }
        Some(Self { flags, site, is_scalar })
    }
}
