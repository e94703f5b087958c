//! Rolls unrolled loops back up.
//!
//! Accumulation chains become statements, and register tiles become arrays. Then each run of statements with one shape
//! is generalised to a template, which is kept only if unrolling it gives every copy back and it is shorter.

mod chains;
mod column;
mod conditions;
mod fit;
mod nest;
mod order;
mod recurrences;
pub mod remainder;
mod residues;
mod runs;
mod shape;
mod size;
mod template;
mod tiles;

pub use chains::order_sums;
use reloom_analysis::{Code, contains};
use reloom_ir::tree::Statement;

pub fn reroll(code: &mut Code, statements: &mut Vec<Statement>) {
    if contains(statements, &|kind| matches!(kind, reloom_ir::tree::StatementKind::Label(_))) {
        return;
    }
    order::sort_stores(code, statements);
    let states = recurrences::extract(code, statements);
    let mut accumulators = chains::extract(code, statements);
    accumulators.extend(states);
    crate::memory::inline::inline_except(code, statements, &accumulators);
    crate::ssa::coalesce::coalesce(code, statements);
    crate::branches::tidy(code, statements);
    tiles::split(code, statements);
    code.find_counters(statements);
    code.normalize_all(statements);
    runs::roll(code, statements);
    tiles::place_initialisers(code, statements);
    nest::finish(code, statements);
}
