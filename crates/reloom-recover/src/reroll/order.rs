//! Undoes scheduling: stores, and the terms of integer sums, go back in the order of their addresses.
//!
//! `a[2] = z; a[0] = x; a[1] = y;` becomes `a[0] = x; a[1] = y; a[2] = z;`. An order that a loop nest explains stays.

use reloom_analysis::{Code, expressions_in, for_each_list};
use reloom_ir::Effect;
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};

use super::column::is_regular;
use super::shape::without_guard;

/// Every pair of stores in a run is compared, so only this many are.
const LONGEST_RUN: usize = 256;

pub(super) fn sort_stores(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        let places: Vec<_> = list.iter().map(|it| stored_place(code, it)).collect();
        let (row_of, mut rest) = (|it: &Option<Place>| it.map(|it| (it.row, it.bytes)), &mut list[..]);
        for run in places.chunk_by(|a, b| row_of(a) == row_of(b)) {
            let stores = rest.split_off_mut(..run.len()).expect("each statement has a place or none");
            let run: Vec<Place> = run.iter().flatten().copied().collect();
            let offsets: Vec<i128> = run.iter().map(|it| it.offset).collect();
            if (3..=LONGEST_RUN).contains(&run.len()) && !is_regular(&offsets) && are_independent(code, run, stores) {
                stores.sort_by_cached_key(|it| stored_place(code, it).map(|it| it.offset));
                code.count("stores sorted");
            }
        }
    });
}

#[derive(Clone, Copy)]
struct Place {
    row: u32,
    offset: i128,
    bytes: i128,
}

fn stored_place(code: &mut Code, statement: &Statement) -> Option<Place> {
    let (_, store) = without_guard(code, statement);
    match &store.kind {
        StatementKind::Effect { effect: Effect::Store(access), operands, .. } if access.is_plain() => code
            .locate(operands[0])
            .map(|it| Place { row: it.row, offset: it.constant.into(), bytes: access.bytes().into() }),
        _ => None,
    }
}

/// Whether no two overlap, and none reads what another may write.
fn are_independent(code: &mut Code, mut places: Vec<Place>, stores: &[Statement]) -> bool {
    places.sort_by_key(|it| it.offset);
    let is_apart = |code: &mut Code, at: usize| {
        let others = [&stores[..at], &stores[at + 1..]];
        expressions_in(&stores[at..=at]).into_iter().all(|it| others.iter().all(|others| code.survives(it, others)))
    };
    places.windows(2).all(|it| it[1].offset - it[0].offset >= it[0].bytes)
        && (0..stores.len()).all(|at| is_apart(code, at))
}

/// The rows that an expression loads from, in order, and the offset in each.
pub(super) fn loaded_offsets(code: &mut Code, expr: Expr) -> (Vec<u32>, Vec<i128>) {
    let mut loads = code.reachable([expr]);
    loads.retain(|&it| matches!(code[it].kind, Kind::Load(_)));
    let locations = loads.into_iter().filter_map(|load| code.locate(code[load].operands[0]));
    let mut offsets: Vec<(u32, i128)> = locations.map(|it| (it.row, it.constant.into())).collect();
    offsets.sort_unstable();
    offsets.into_iter().unzip()
}

/// For steps that may be taken in any order.
pub(super) fn sort_steps(code: &mut Code, steps: &mut [Expr]) {
    let (rows, offsets): (Vec<_>, Vec<_>) = steps.iter().map(|&it| loaded_offsets(code, it)).unzip();
    let column = |at: usize| offsets.iter().map(|it| it[at]).collect::<Vec<_>>();
    if rows.iter().all(|it| *it == rows[0]) && !(0..rows.first().map_or(0, Vec::len)).all(|at| is_regular(&column(at)))
    {
        steps.sort_by_cached_key(|&it| loaded_offsets(code, it));
    }
}
