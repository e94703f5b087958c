//! Orders blocks so that lanes meet again if those furthest behind always run first.
//!
//! That takes a topological order in which each loop is unbroken and ends in a single latch.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Dominators};

#[derive(Clone, Copy)]
pub(super) enum Item {
    Block(Block),
    /// Where the back edges to this header meet.
    Latch(Block),
}

pub(super) fn order(dominators: &Dominators) -> Vec<Item> {
    let (enclosing, is_header) = find_loops(dominators);
    let mut members: SecondaryMap<Block, Vec<Item>> = SecondaryMap::new();
    let mut pending = Vec::new();
    for &block in dominators.order.iter().rev() {
        enclosing[block].map_or(&mut pending, |header| &mut members[header]).push(Item::Block(block));
    }
    let mut items = Vec::new();
    while let Some(item) = pending.pop() {
        items.push(item);
        if let Item::Block(header) = item
            && is_header[header]
        {
            pending.push(Item::Latch(header));
            pending.append(&mut members[header]);
        }
    }
    items
}

/// The header of the innermost loop around each block, other than its own, and which blocks are headers.
fn find_loops(dominators: &Dominators) -> (SecondaryMap<Block, Option<Block>>, SecondaryMap<Block, bool>) {
    let mut enclosing: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    let mut is_header = SecondaryMap::new();
    for &header in dominators.order.iter().rev() {
        let sources = dominators.predecessors[header].iter().copied();
        let mut pending: Vec<Block> = sources.filter(|&from| dominators.dominates(header, from)).collect();
        is_header[header] = !pending.is_empty();
        while let Some(mut block) = pending.pop() {
            while let Some(outer) = enclosing[block] {
                block = outer;
            }
            if block != header {
                enclosing[block] = Some(header);
                pending.extend(&dominators.predecessors[block]);
            }
        }
    }
    (enclosing, is_header)
}
