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
        let mut places: Vec<_> = list.drain(..).map(|it| (stored_place(code, &it), it)).collect();
        let is_same_row = |a: &Place, b: &Place| (a.row, a.bytes) == (b.row, b.bytes);
        for run in places.chunk_by_mut(|a, b| a.0.as_ref().zip(b.0.as_ref()).is_some_and(|(a, b)| is_same_row(a, b))) {
            let offsets: Vec<i128> = run.iter().flat_map(|it| &it.0).map(|it| it.offset).collect();
            if (3..=LONGEST_RUN).contains(&offsets.len()) && !is_regular(&offsets) && are_independent(code, run) {
                run.sort_by_key(|it| it.0.as_ref().map(|it| it.offset));
                code.count("stores sorted");
            }
        }
        list.extend(places.into_iter().map(|it| it.1));
    });
}

struct Place {
    row: u32,
    offset: i128,
    bytes: i128,
}

fn stored_place(code: &mut Code, statement: &Statement) -> Option<Place> {
    match &without_guard(code, statement).1.kind {
        StatementKind::Effect { effect: Effect::Store(access), operands, .. } if access.is_plain() => code
            .locate(operands[0])
            .map(|it| Place { row: it.row, offset: it.constant.into(), bytes: access.bytes().into() }),
        _ => None,
    }
}

/// Whether no two overlap, and none reads what any may write.
fn are_independent(code: &mut Code, run: &[(Option<Place>, Statement)]) -> bool {
    let mut places: Vec<&Place> = run.iter().flat_map(|it| &it.0).collect();
    places.sort_by_key(|it| it.offset);
    let statements: Vec<Statement> = run.iter().map(|it| it.1.clone()).collect();
    places.windows(2).all(|it| it[1].offset - it[0].offset >= it[0].bytes)
        && expressions_in(&statements).into_iter().all(|it| code.survives(it, &statements))
}

/// The offsets that an expression loads from, each after the part of its address that is not a constant.
pub(super) fn loaded_offsets(code: &mut Code, expr: Expr) -> Vec<(u32, i128)> {
    let mut loads = code.reachable([expr]);
    loads.retain(|&it| matches!(code[it].kind, Kind::Load(_)));
    let locations = loads.into_iter().filter_map(|load| code.locate(code[load].operands[0]));
    let mut offsets: Vec<(u32, i128)> = locations.map(|it| (it.row, it.constant.into())).collect();
    offsets.sort_unstable();
    offsets
}

/// For steps that may be taken in any order.
pub(super) fn sort_steps(code: &mut Code, steps: &mut [Expr]) {
    let mut keyed: Vec<_> = steps.iter().map(|&it| (loaded_offsets(code, it), it)).collect();
    let rows = |it: &(Vec<(u32, i128)>, Expr)| it.0.iter().map(|it| it.0).collect::<Vec<_>>();
    let is_alike = keyed.windows(2).all(|it| rows(&it[0]) == rows(&it[1]));
    let width = keyed.first().map_or(0, |it| it.0.len());
    if is_alike && !(0..width).all(|at| is_regular(&keyed.iter().map(|it| it.0[at].1).collect::<Vec<_>>())) {
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        steps.iter_mut().zip(keyed).for_each(|(step, (_, sorted))| *step = sorted);
    }
}
