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
    // Each branch would otherwise get a chain of its own.
    states.extend(shared::extract(code, statements, shared::HEAVY));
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
    let (before, least_work) = (code.log.statistics.clone(), shared::work(code, statements));
    let mut best = shortest(code, statements, Sharing::Ignored, least_work);
    if shared::is_repeated(least_work, shared::work(code, &best.statements)) {
        code.log.statistics = before;
        let other = shortest(code, statements, Sharing::Kept, least_work);
        best = if other.cost < best.cost { other } else { best };
    }
    (*statements, code.log.statistics) = (best.statements, best.statistics);
    if best.has_lanes {
        crate::memory::inline::inline_vectors(code, statements);
    }
    tiles::place_initialisers(code, statements);
    nest::finish(code, statements);
}

/// Rolls the statements without arrays for the lanes of their vectors, and with each kind of those.
fn shortest(code: &mut Code, statements: &[Statement], sharing: Sharing, least_work: u64) -> Attempt {
    let (before, mut with_rows) = (code.log.statistics.clone(), statements.to_vec());
    let has_rows = loaded_rows::to_arrays(code, &mut with_rows);
    let mut starts = Vec::new();
    for start in [statements].into_iter().chain(has_rows.then_some(&with_rows[..])) {
        starts.extend([None].into_iter().chain(lanes::grains(code, start).into_iter().map(Some)).map(|it| (start, it)));
    }
    let attempt = |(start, grain): (&[Statement], _)| {
        let mut own = start.to_vec();
        code.log.statistics.clone_from(&before);
        if let Some(grain) = grain {
            code.count("lanes");
            lanes::to_arrays(code, &mut own, grain);
            gather::gather(code, &mut own);
            lanes::reuse_arrays(code, &mut own);
        }
        if sharing == Sharing::Kept {
            shared::extract(code, &mut own, 1);
        }
        roll(code, &mut own);
        let cost = (code.cost(&own) + lanes::price_of_shifts(code, &own))
            .saturating_add(shared::price(least_work, shared::work(code, &own)));
        let statistics = code.log.statistics.clone();
        Attempt { statements: own, cost, has_lanes: grain.is_some(), statistics }
    };
    starts.into_iter().map(attempt).min_by_key(|it| it.cost).expect("there is the attempt without arrays")
}

/// Whether arithmetic that several statements share gets statements of its own.
#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Ignored,
    Kept,
}

struct Attempt {
    statements: Vec<Statement>,
    /// Its length, and the price of the work that it repeats.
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
