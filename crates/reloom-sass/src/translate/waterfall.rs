//! Finds the loops in which ptxas serves a warp's lanes in turn.
//!
//! A texture's handle, and every operand of an asynchronous unit, must be the same for a warp. So ptxas loops: it takes one
//! lane's, serves that lane or all that have the same, and goes round while any are left. To each lane that is one
//! operation with its own operands.

use rustc_hash::FxHashSet;

use super::control::{index_of, never_runs};
use super::{is_asynchronous, only_computes, texture};
use crate::listing::{Code, Instruction};

const LONGEST: usize = 64;

/// The indices of their instructions.
pub fn find(code: &Code, instructions: &[Instruction]) -> FxHashSet<usize> {
    let is_fetch = |it: &Instruction| texture::OPCODES.iter().any(|&(opcode, _)| opcode == it.opcode);
    let is_served = |it: &Instruction| is_fetch(it) || is_asynchronous(it.opcode);
    let body = |(end, jump): (usize, &Instruction)| {
        let start = index_of(code, jump.operands.first().filter(|_| jump.modifiers == ["U", "ANY"])?)?;
        let body = instructions.get(start..end).filter(|it| jump.opcode == "BRA" && it.len() <= LONGEST)?;
        // Other work that is scheduled here is repeated, which must change nothing.
        let is_idempotent = |at: usize| {
            let mut written =
                body[at..].iter().filter(|it| !is_served(it)).filter_map(|it| it.operands.first()?.register());
            let is_read = |register| body[at].operands.iter().skip(1).any(|it| it.register() == Some(register));
            (only_computes(body[at].opcode) || ["ULDC", "LDCU", "LDC", "S2UR"].contains(&body[at].opcode))
                && !written.any(|it| !it.is_fixed() && is_read(it))
        };
        let steers = |it: &Instruction| {
            never_runs(it) || ["R2UR", "ELECT", "PLOP3", "NOP", "YIELD", "MEMBAR"].contains(&it.opcode)
        };
        let is_known = body.iter().enumerate().all(|(at, it)| is_served(it) || steers(it) || is_idempotent(at));
        let fetches = body.iter().filter(|it| is_fetch(it)).count();
        (is_known && fetches <= 1 && body.iter().any(is_served)).then_some(start..=end)
    };
    instructions.iter().enumerate().filter_map(body).flatten().collect()
}
