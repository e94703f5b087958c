//! Finds subgraphs that occur several times in a DAG. Each grows from the nodes with one label, by the neighbour that most
//! occurrences have. All copies of a round have the edges inside it, and only some have those to the next.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use smallvec::SmallVec;

/// How many labels a pattern is grown from, and how many nodes it may have.
const MOST_SEEDS: usize = 16;
const LARGEST: usize = 96;
/// How many edges the search may look at for each node.
const WORK_PER_NODE: usize = 600;

/// Another node, and the position of the operand, which is the same for operands that commute.
pub type Edges = SmallVec<[(usize, u8); 2]>;

/// A node's operands come before it.
pub struct Node {
    /// Equal for equal operations on equal constants.
    pub label: u32,
    pub operands: Edges,
    pub users: Edges,
}

/// The nodes of one occurrence. Those of one pattern are in corresponding order.
pub type Occurrence = Vec<usize>;

/// A neighbour's label, and its edges from members of an occurrence and to them.
type Extension = (u32, [Edges; 2]);

/// Visits the occurrences of each pattern that has `least` nodes, or more and cannot grow without losing some. Their
/// nodes then come after their operands.
pub fn grow(nodes: &[Node], least: usize, mut visit: impl FnMut(&[Occurrence])) {
    let mut seeds: BTreeMap<u32, Vec<Occurrence>> = BTreeMap::new();
    nodes.iter().enumerate().for_each(|(at, node)| seeds.entry(node.label).or_default().push(vec![at]));
    let mut seeds: Vec<Vec<Occurrence>> = seeds.into_values().filter(|it| it.len() > 1).collect();
    // An operation that a pattern has once is the rarest in it.
    seeds.sort_by_key(Vec::len);
    let mut work = 0;
    for mut occurrences in seeds.into_iter().take(MOST_SEEDS) {
        while occurrences.len() > 1 && work <= WORK_PER_NODE * nodes.len() {
            let size = occurrences[0].len();
            let grown = if size < LARGEST { extended(nodes, &occurrences, &mut work) } else { Vec::new() };
            if size == least || size > least && grown.len() < occurrences.len() {
                visit(&in_order(&occurrences));
            }
            occurrences = grown;
        }
    }
}

/// The occurrences that have the commonest neighbour, with that.
fn extended(nodes: &[Node], occurrences: &[Occurrence], work: &mut usize) -> Vec<Occurrence> {
    let mut is_taken = vec![false; nodes.len()];
    occurrences.iter().flatten().for_each(|&it| is_taken[it] = true);
    let mut extensions: BTreeMap<Extension, Vec<(usize, usize)>> = BTreeMap::new();
    for (index, members) in occurrences.iter().enumerate() {
        let mut neighbours: BTreeMap<usize, [Edges; 2]> = BTreeMap::new();
        for (slot, node) in members.iter().map(|&it| &nodes[it]).enumerate() {
            for (direction, edges) in [&node.users, &node.operands].into_iter().enumerate() {
                *work += edges.len();
                for &(other, position) in edges.iter().filter(|(it, _)| !is_taken[*it]) {
                    neighbours.entry(other).or_default()[direction].push((slot, position));
                }
            }
        }
        neighbours
            .into_iter()
            .for_each(|(it, edges)| extensions.entry((nodes[it].label, edges)).or_default().push((index, it)));
    }
    for found in extensions.values_mut() {
        found.dedup_by_key(|(index, _)| *index);
        found.sort_by_key(|&(_, neighbour)| neighbour);
        found.dedup_by_key(|(_, neighbour)| *neighbour);
    }
    let best = extensions
        .into_iter()
        .min_by_key(|((_, edges), found)| Reverse((found.len(), edges[0].len() + edges[1].len())));
    let found = best.map(|(_, found)| found).unwrap_or_default();
    found.into_iter().map(|(index, neighbour)| [&occurrences[index][..], &[neighbour]].concat()).collect()
}

fn in_order(occurrences: &[Occurrence]) -> Vec<Occurrence> {
    let mut slots: Vec<usize> = (0..occurrences[0].len()).collect();
    slots.sort_by_key(|&it| occurrences[0][it]);
    occurrences.iter().map(|members| slots.iter().map(|&it| members[it]).collect()).collect()
}
