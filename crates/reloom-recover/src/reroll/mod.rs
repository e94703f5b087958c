//! Rolls unrolled loops back up.
//!
//! Accumulation chains become statements, and register tiles become arrays. Then each run of statements with one shape
//! is generalised to a template, which is kept only if unrolling it gives every copy back and it is shorter.

mod chains;
mod column;
mod conditions;
mod exchanges;
mod fit;
mod gather;
mod ladders;
mod lanes;
mod loaded_rows;
mod nest;
mod order;
mod packs;
mod period;
mod ranks;
mod recurrences;
pub mod remainder;
mod residues;
mod runs;
mod shape;
mod shared;
mod size;
mod template;
mod tiles;
mod values;
mod windows;

use std::collections::BTreeMap;

pub use chains::order_sums;
use reloom_analysis::{Code, has_label};
use reloom_ir::tree::Statement;

use runs::Packing;

/// Of proposing arrays and rolling. Loads, then arithmetic, then stores take three, and rows one more.
const MOST_ROUNDS: usize = 5;

/// Gives each step of a chain or a recurrence a statement of its own.
pub fn unchain(code: &mut Code, statements: &mut Vec<Statement>) {
    if has_label(statements) {
        return;
    }
    order::sort_stores(code, statements);
    let mut states = exchanges::extract(code, statements);
    states.extend(ranks::extract(code, statements));
    states.extend(recurrences::extract(code, statements));
    let mut accumulators = chains::extract(code, statements);
    accumulators.extend(states);
    crate::memory::inline::inline_except(code, statements, &accumulators);
    crate::ssa::coalesce::coalesce(code, statements);
    crate::branches::tidy(code, statements);
}

pub fn reroll(code: &mut Code, statements: &mut Vec<Statement>) {
    if has_label(statements) {
        return;
    }
    tiles::split(code, statements);
    code.find_counters(statements);
    code.normalize_all(statements);
    let before = code.log.statistics.clone();
    let mut best = shortest(code, statements, Sharing::Ignored);
    let work = shared::work(code, &best.statements);
    if shared::is_repeated(shared::work(code, statements), work) {
        code.log.statistics = before;
        let other = shortest(code, statements, Sharing::Kept);
        if shared::is_better([other.cost, best.cost], [shared::work(code, &other.statements), work]) {
            best = other;
        }
    }
    (*statements, code.log.statistics) = (best.statements, best.statistics);
    if best.has_lanes {
        crate::memory::inline::inline_vectors(code, statements);
    }
    tiles::place_initialisers(code, statements);
    nest::finish(code, statements);
}

/// Rolls the statements without arrays for the lanes of their vectors, and with each kind of those.
fn shortest(code: &mut Code, statements: &[Statement], sharing: Sharing) -> Attempt {
    let (before, grains) = (code.log.statistics.clone(), lanes::grains(code, statements));
    let mut attempt = |grain| {
        let mut own = statements.to_vec();
        code.log.statistics.clone_from(&before);
        if let Some(grain) = grain {
            code.count("lanes");
            loaded_rows::to_arrays(code, &mut own);
            lanes::to_arrays(code, &mut own, grain);
            gather::gather(code, &mut own);
            lanes::reuse_arrays(code, &mut own);
        }
        if sharing == Sharing::Kept {
            shared::extract(code, &mut own);
        }
        roll(code, &mut own);
        let (cost, statistics) = (code.cost(&own), code.log.statistics.clone());
        Attempt { statements: own, cost, has_lanes: grain.is_some(), statistics }
    };
    let plain = attempt(None);
    grains.into_iter().map(Some).map(attempt).fold(plain, |best, it| if it.cost < best.cost { it } else { best })
}

/// Whether arithmetic that several statements share gets statements of its own.
#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Ignored,
    Kept,
}

struct Attempt {
    statements: Vec<Statement>,
    cost: usize,
    has_lanes: bool,
    statistics: BTreeMap<&'static str, u64>,
}

/// Each array that one round makes brings like statements together, which may want more arrays.
fn roll(code: &mut Code, statements: &mut Vec<Statement>) {
    for round in 1..=MOST_ROUNDS {
        let (mut rolled, statistics) = (statements.clone(), code.log.statistics.clone());
        let packs =
            runs::roll(code, &mut rolled, if round < MOST_ROUNDS { Packing::Proposed } else { Packing::Forbidden });
        if packs.is_empty() {
            return *statements = rolled;
        }
        code.log.statistics = statistics;
        packs::to_arrays(code, statements, packs);
        gather::gather(code, statements);
    }
}
