//! Places the instructions that recovery dissolved, by the values of the input's graph.

use std::collections::{BTreeSet, HashMap};

use reloom_ir::graph::{Graph, Terminator, Value};

use super::{Destinations, Users};

/// How far past a branch the code that it decides is looked for.
const MAX_SKIPPED_BLOCKS: usize = 4;

/// Gives destinations to the lines of a function that have none, going from each use back to its definition.
pub(super) fn place(graph: &Graph, destinations: &mut Destinations) {
    let mut users: HashMap<Value, Users> = HashMap::new();
    let mut found = Destinations::new();
    // The second round carries uses round the back edges of loops.
    for block in (0..2).flat_map(|_| graph.blocks.values().rev()) {
        for edge in block.terminator.edges() {
            for (parameter, &argument) in graph.blocks[edge.target].parameters.iter().zip(&edge.arguments) {
                let carried = users.get(parameter).cloned().unwrap_or_default();
                let own = users.entry(argument).or_default();
                carried.0.iter().zip([false, true]).for_each(|(lines, is_dissolved)| own.add(lines, is_dissolved));
            }
        }
        let guarded = decided_by(graph, &block.terminator, destinations);
        let mut place = |line: u32,
                         fallback: BTreeSet<usize>,
                         operands: &[Value],
                         users: &mut HashMap<Value, Users>| {
            let kept = destinations.get(&line);
            operands.iter().for_each(|&it| users.entry(it).or_default().add(kept.unwrap_or(&fallback), kept.is_none()));
            if kept.is_none() && !fallback.is_empty() {
                found.entry(line).or_default().extend(fallback);
            }
        };
        place(block.line, guarded.cloned().unwrap_or_default(), block.terminator.operands(), &mut users);
        for instruction in block.instructions.iter().rev() {
            let nearest = instruction.results.iter().filter_map(|it| users.get(it)).flat_map(Users::nearest);
            place(instruction.line, nearest.copied().collect(), &instruction.operands, &mut users);
        }
    }
    destinations.append(&mut found);
}

/// A branch goes with the last instruction of the first block that it skips, or repeats.
fn decided_by<'a>(
    graph: &Graph,
    terminator: &Terminator,
    destinations: &'a Destinations,
) -> Option<&'a BTreeSet<usize>> {
    let first = terminator.edges().iter().map(|edge| edge.target).min().filter(|_| terminator.edges().len() > 1)?;
    let mut blocks = graph.blocks.values().as_slice()[first.as_u32() as usize..].iter().take(MAX_SKIPPED_BLOCKS);
    blocks.find_map(|block| block.instructions.iter().rev().find_map(|it| destinations.get(&it.line)))
}
