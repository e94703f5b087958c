//! Decides where lanes go their own ways, as threads do, and where the wave's literal meaning has to be kept.
//!
//! At first every lane takes each branch on `EXEC` by itself. Wherever the result then turns out to depend on other
//! lanes, the plan keeps the wave together there, and the kernel is translated again. The plan only ever grows.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use reloom_flow::Action;
use reloom_ir::Effect;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Program, Site};
use crate::translation::Translation;
use crate::values::Own;

#[derive(Clone, Copy, PartialEq)]
pub enum Openness {
    Exec = 1,
    Everything,
}

#[derive(Default)]
pub struct Plan {
    /// Where lanes that are off run beside those that are on, so that a write is a select and an effect has a guard.
    pub together: FxHashSet<Site>,
    /// Branches on `EXEC` that the wave takes as one.
    pub wave_branches: FxHashSet<Site>,
    /// What may change, beyond what a loop writes, on a path that only gets to a site after it has been translated.
    pub open: FxHashMap<Site, Openness>,
    /// Where lanes wait for each other's shared memory accesses.
    pub syncs: BTreeSet<Site>,
    /// What every lane that is left has to reach, and whether it reads the registers of lanes that are off.
    collectives: FxHashMap<Site, bool>,
}

impl Plan {
    pub fn size(&self) -> usize {
        let open: usize = self.open.values().map(|&it| it as usize).sum();
        self.together.len() + self.wave_branches.len() + open + self.syncs.len()
    }

    pub fn add_collective(&mut self, site: Site, reads_off_lanes: bool) {
        self.together.insert(site);
        *self.collectives.entry(site).or_default() |= reads_off_lanes;
    }

    pub fn add_wave_branch(&mut self, program: &Program, branch: Site) {
        if self.wave_branches.insert(branch) {
            self.add_collective(branch, false);
            self.together.extend(program.region(branch));
        }
    }

    /// No lane may skip a collective, unless it is never switched on again and so can end.
    pub fn forbid_skipping(&mut self, program: &Program, skipped: &BTreeSet<Site>) {
        while !self.collectives.is_empty() {
            let passes_one = |&branch: &Site| {
                let ends = program.nodes[branch].next.sites()[0] == Program::end();
                let matters =
                    |site| self.collectives.get(site).is_some_and(|&reads_off_lanes| reads_off_lanes || !ends);
                let can_matter = !ends || self.collectives.values().any(|&it| it);
                can_matter && !self.wave_branches.contains(&branch) && program.region(branch).iter().any(matters)
            };
            let branches: Vec<Site> = skipped.iter().copied().filter(passes_one).collect();
            if branches.is_empty() {
                return;
            }
            branches.into_iter().for_each(|branch| self.add_wave_branch(program, branch));
        }
    }

    pub fn learn(&mut self, program: &Program, translation: &Translation) {
        let flow = &translation.flow;
        for step in flow.placed_steps() {
            if let Action::Exchange(_) | Action::Effect(Effect::Barrier(..) | Effect::WarpSync | Effect::Wave(_)) =
                flow.steps[step].action
            {
                let site = translation.sites[step.index()];
                self.add_collective(site, translation.reading_off_lanes.contains(&site));
            }
        }
        for id in flow.live() {
            let site = || Site::new(flow.dag.constant_of(flow.dag[id].slots[0]).unwrap_or(0) as usize);
            if flow.dag[id].kind == Own::Skipped.kind() {
                self.add_wave_branch(program, site());
            } else if flow.dag[id].kind == Own::Unvoted.kind() {
                self.add_collective(site(), translation.reading_off_lanes.contains(&site()));
            }
        }
    }
}
