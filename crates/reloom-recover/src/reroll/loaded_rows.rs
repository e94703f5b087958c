//! Undoes the scalar replacement of an array that wide loads fill under a condition.
//!
//! `if (c) { a = v.x; b = v.y; ... }` becomes `if (c) *(float4*)items = v;`, and `a` and `b` become `items[0]` and `items[1]`.

use reloom_analysis::{Code, for_each_list};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Access, Effect, Op, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lanes::wide_source;
use super::order::{loaded_offsets, sort_stores};
use super::packs::can_be_element;
use crate::memory::arrays::Arrays;

/// Gives whether there were any.
pub(super) fn to_arrays(code: &mut Code, statements: &mut Vec<Statement>) -> bool {
    let mut rows: Vec<(Expr, Vec<Variable>)> = Vec::new();
    Statement::walk(statements, &mut |it| {
        if let StatementKind::Assign(pairs) = &it.kind {
            rows.extend(whole_vectors(code, pairs));
        }
    });
    rows.sort_by_cached_key(|&(vector, _)| loaded_offsets(code, vector));
    let (mut arrays, mut known, mut bases) = (Arrays::new(statements), FxHashMap::default(), FxHashSet::default());
    for (vector, members) in rows {
        if !members.iter().all(|&it| arrays.is_free(it) && can_be_element(code, it)) {
            continue;
        }
        let object = code[vector].operands.first().copied().and_then(|address| code.pointer_under(address));
        let (ty, lanes) = (code.ty(vector), code.lanes(vector));
        let array = *known.entry((object, ty, lanes)).or_insert_with(|| arrays.declare(code, "items", ty));
        let first = arrays.append(code, array, &members);
        let base = code[first].operands[0];
        if let Some(Op::Address(Symbol::Local(id))) = code.op_of(base) {
            code.tree.locals[id].layout.align = ty.bytes() * u32::from(lanes);
            code.hints.packed.insert(id);
            bases.insert(base);
        }
    }
    if !bases.is_empty() {
        arrays.apply(code, statements);
        for_each_list(statements, &mut |list| join_stores(code, list, &bases));
        sort_stores(code, statements);
    }
    !bases.is_empty()
}

/// Each vector whose lanes all get a variable, and those.
fn whole_vectors(code: &Code, pairs: &[(Variable, Expr)]) -> Vec<(Expr, Vec<Variable>)> {
    let holder = |vector: Expr, lane: u8| {
        let is_lane = |value: Expr| code[value].kind == Kind::Lane(lane) && code[value].operands[0] == vector;
        pairs.iter().find(|&&(_, value)| is_lane(value)).map(|&(variable, _)| variable)
    };
    let firsts = pairs.iter().filter(|&&(_, value)| code[value].kind == Kind::Lane(0));
    let vectors = firsts.filter_map(|&(_, value)| wide_source(code, value));
    vectors
        .filter_map(|it| Some((it, (0..code.lanes(it)).map(|lane| holder(it, lane)).collect::<Option<_>>()?)))
        .collect()
}

/// A store of a lane to one of the arrays.
#[derive(Clone, Copy, PartialEq)]
struct StoredLane {
    access: Access,
    base: Expr,
    vector: Expr,
    /// Of the element that would take the vector's first lane.
    start: i128,
}

fn stored_lane(code: &Code, statement: &Statement, lane: u8, bases: &FxHashSet<Expr>) -> Option<StoredLane> {
    let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &statement.kind else { return None };
    let (&[base, index], Kind::Element(_)) = (&code[operands[0]].operands[..], code[operands[0]].kind) else {
        return None;
    };
    let vector = wide_source(code, operands[1]).filter(|_| code[operands[1]].kind == Kind::Lane(lane))?;
    let start = code.as_signed(index)? - i128::from(lane);
    let is_aligned = |bytes: u32| matches!(code.op_of(base), Some(Op::Address(Symbol::Local(id))) if code.tree.locals[id].layout.align >= bytes);
    let lanes = code.lanes(vector);
    (bases.contains(&base) && start % i128::from(lanes) == 0 && is_aligned(access.bytes() * u32::from(lanes)))
        .then_some(StoredLane { access: *access, base, vector, start })
}

fn join_stores(code: &mut Code, list: &mut Vec<Statement>, bases: &FxHashSet<Expr>) {
    let mut at = 0;
    while at < list.len() {
        if let Some(first @ StoredLane { access, vector, .. }) = stored_lane(code, &list[at], 0, bases)
            && let lanes = code.lanes(vector)
            && let Some(stores) = list.get(at..at + usize::from(lanes))
            && (0..).zip(stores).all(|(lane, it)| stored_lane(code, it, lane, bases) == Some(first))
            && !code.reachable([vector]).contains(&first.base)
        {
            list.drain(at + 1..at + usize::from(lanes));
            if let StatementKind::Effect { effect, operands, .. } = &mut list[at].kind {
                (*effect, operands[1]) = (Effect::Store(Access { lanes, ..access }), vector);
            }
        }
        at += 1;
    }
}
