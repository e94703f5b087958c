//! Gives each floating value a block: as late as its uses allow, but outside as many loops as its operands allow.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Dominators, Graph};

use crate::{Flow, Id, Kind};

/// How many loops each block is in.
fn loop_depths(flow: &Flow) -> SecondaryMap<Block, u32> {
    let mut depths = SecondaryMap::new();
    flow.loops().into_iter().flatten().for_each(|block| depths[block] += 1);
    depths
}

/// The live values of each block, each after its operands.
pub fn schedule(flow: &Flow, dominators: &Dominators, live: &[Id]) -> SecondaryMap<Block, Vec<Id>> {
    let mut step_blocks = SecondaryMap::with_default(Graph::ENTRY);
    let mut latest: SecondaryMap<Id, Option<Block>> = SecondaryMap::new();
    let use_in = |latest: &mut SecondaryMap<Id, Option<Block>>, id: Id, block: Block| {
        latest[id] = Some(latest[id].map_or(block, |other| dominators.common(block, other)));
    };
    for &block in &dominators.order {
        let data = &flow.blocks[block];
        data.steps.iter().for_each(|&step| step_blocks[step] = block);
        let operands = data.steps.iter().flat_map(|&step| &flow.steps[step].operands);
        operands.chain(&data.exit.selector).for_each(|&id| use_in(&mut latest, id, block));
        let phis = data.phis.iter().filter(|(_, id)| live.binary_search(id).is_ok());
        phis.flat_map(|&(phi, _)| &flow.incoming[phi]).for_each(|&(from, id)| use_in(&mut latest, id, from));
    }
    let mut earliest = SecondaryMap::with_default(Graph::ENTRY);
    for &id in live {
        let homes = flow.dag[id].operands().iter().map(|&operand| earliest[operand]);
        earliest[id] = match flow.dag[id].kind {
            Kind::Phi(_, block) => block,
            Kind::Result(step, _) => step_blocks[step],
            _ => homes.max_by_key(|&block| dominators.rank(block)).unwrap_or(Graph::ENTRY),
        };
    }
    let (depths, mut placed) = (loop_depths(flow), SecondaryMap::<Block, Vec<Id>>::new());
    for &id in live.iter().rev().filter(|&&id| !matches!(flow.dag[id].kind, Kind::Phi(..) | Kind::Result(..))) {
        let Some(mut block) = latest[id] else { continue };
        let mut best = block;
        while depths[best] > 0 && dominators.rank(block) > dominators.rank(earliest[id]) {
            block = dominators.parent(block);
            best = if depths[block] < depths[best] { block } else { best };
        }
        flow.dag[id].operands().iter().for_each(|&operand| use_in(&mut latest, operand, best));
        placed[best].push(id);
    }
    placed.values_mut().for_each(|values| values.reverse());
    placed
}
