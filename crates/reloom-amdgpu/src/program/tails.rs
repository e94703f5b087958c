//! Undoes tail duplication at the end of a masked region, so that each has one place where its lanes meet again.
//!
//! A copy of the code that follows an `s_cbranch_execz` becomes a jump to it. Code that only updates masks on the way
//! to `s_endpgm` becomes the end.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{MaskOperation, Next, Program, Site};
use crate::listing::Register;

pub fn merge(program: &mut Program) {
    let order = &program.dominators.order;
    // Sites with the same instruction and equivalent successors are equivalent. A jump back is only itself.
    let (mut classes, mut known) = (SecondaryMap::<Site, Option<Site>>::new(), FxHashMap::default());
    for &site in order.iter().rev() {
        let next = program.nodes[site].next.map(|it| classes[it].unwrap_or(it));
        let Some(instruction) = program.instruction(site) else { continue };
        let is_branch = matches!(next, Next::Branch(..));
        let is_unseen = is_branch || MaskOperation::of(instruction.opcode).is_some();
        let parts = instruction.parts().filter(|_| !is_branch);
        let text: Vec<_> = parts.map(|it| (it.opcode, &it.operands, &it.modifiers)).collect();
        classes[site] = Some(match is_unseen && next.sites().iter().all(|&it| it == Program::end()) {
            true => Program::end(),
            false => *known.entry((text, next)).or_insert(site),
        });
    }
    let class_of = |site: Site| classes[site].unwrap_or(site);
    let mut meeting_places = FxHashMap::from_iter([(Program::end(), Program::end())]);
    for &site in order {
        if let Next::Branch(Register::EXEC, [past, _]) = program.nodes[site].next {
            meeting_places.entry(class_of(past)).or_insert(past);
        }
    }
    for node in program.nodes.values_mut() {
        node.next = node.next.map(|site| meeting_places.get(&class_of(site)).copied().unwrap_or(site));
    }
}
