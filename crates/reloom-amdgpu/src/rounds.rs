//! Translates a kernel again and again, until its plan has nothing more to learn from the result.

use reloom_ir::Diagnostic;

use crate::plan::{Openness, Plan};
use crate::program::{Program, Site};
use crate::restore::{self, lockstep};
use crate::setup::Setup;
use crate::symbols::Symbols;
use crate::translate;
use crate::translation::Translation;

const MAX_ROUNDS: usize = 64;

pub fn translate(symbols: &Symbols, setup: &Setup, program: &Program) -> Result<Translation, Diagnostic> {
    let mut plan = Plan::default();
    let is_barrier = |&site: &Site| program.instruction(site).is_some_and(|it| it.opcode.starts_with("s_barrier"));
    program.dominators.order.iter().copied().filter(is_barrier).for_each(|site| plan.add_collective(site, false));
    // It also writes the registers of lanes that are off.
    let is_mfma = |&site: &Site| program.instruction(site).is_some_and(|it| it.opcode.starts_with("v_mfma"));
    program.dominators.order.iter().copied().filter(is_mfma).for_each(|site| plan.add_collective(site, true));
    for _ in 0..MAX_ROUNDS {
        let (mut translation, before) = (translate::kernel(symbols, setup, program, &plan)?, plan.size());
        for &site in &translation.reached_late {
            plan.open.entry(site).and_modify(|it| *it = Openness::Everything).or_insert(Openness::Exec);
        }
        translation.unproved.iter().for_each(|&branch| plan.add_wave_branch(program, branch));
        if plan.size() == before {
            restore::settle(&mut translation);
            plan.learn(program, &translation);
            plan.forbid_skipping(program, &translation.skipped);
        }
        if plan.size() == before {
            for site in lockstep::missing_syncs(program, setup, &translation) {
                plan.syncs.insert(site);
                plan.add_collective(site, false);
            }
            plan.forbid_skipping(program, &translation.skipped);
        }
        if plan.size() == before {
            return Ok(translation);
        }
    }
    Err(Diagnostic::at_line(setup.line, "the lane masks of this kernel are too entangled to follow"))
}
