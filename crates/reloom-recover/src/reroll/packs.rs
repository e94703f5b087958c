//! Undoes scalar replacement where copies of a body each have a variable of their own: those become an array.
//!
//! `a = x[0]; b = x[1]; ...; y[0] = a; y[1] = b;` becomes `v[0] = x[0]; v[1] = x[1]; ...; y[0] = v[0]; y[1] = v[1];`.

use std::cmp::Reverse;

use reloom_analysis::{Code, Substitution, assign, definitions, for_each_list};
use reloom_ir::tree::{Expr, SourceType, Statement, StatementKind, Variable};
use reloom_ir::{LocalId, Op, Symbol, Type};
use rustc_hash::FxHashSet;

use super::tiles::name;
use crate::memory::arrays::Arrays;

/// What stands in one place of each copy, in order and each once.
#[derive(Clone, PartialEq)]
pub(super) enum Pack {
    Variables(Vec<Variable>),
    /// They become the rows of one array.
    Arrays(Vec<LocalId>),
}

impl Pack {
    pub fn reverse(&mut self) {
        match self {
            Pack::Variables(members) => members.reverse(),
            Pack::Arrays(members) => members.reverse(),
        }
    }
}

/// Whether some variable is in two of the packs.
pub(super) fn overlap(packs: &[Pack]) -> bool {
    let mut seen = FxHashSet::default();
    packs.iter().any(|it| matches!(it, Pack::Variables(members) if !members.iter().all(|&it| seen.insert(it))))
}

/// The array that has this address, if rerolling has made it.
pub(super) fn as_packed(code: &Code, address: Expr) -> Option<LocalId> {
    let Op::Address(Symbol::Local(id)) = code.op_of(address)? else { return None };
    code.hints.packed.contains(id).then_some(id)
}

pub(super) fn can_be_element(code: &mut Code, variable: Variable) -> bool {
    let read = code.read(variable);
    code.ty(read) != Type::Bool && code.lanes(read) == 1 && !code.is_pointer(read) && !code.is_index_like(read)
}

pub(super) fn to_arrays(code: &mut Code, statements: &mut Vec<Statement>, found: Vec<Pack>) {
    let (mut packs, mut rows) = (Vec::new(), Substitution::default());
    for pack in found {
        match pack {
            Pack::Variables(members) => join_rows(&mut packs, members),
            Pack::Arrays(members) => stack(code, &members, &mut rows),
        }
    }
    if !rows.is_empty() {
        code.substitute_all(statements, &mut rows);
        code.normalize_all(statements);
    }
    packs.sort_by_key(|it| Reverse(it.len()));
    let members = packs.iter().flatten().copied().collect();
    assign_results(code, statements, &members);
    let (definitions, mut arrays) = (definitions(statements), Arrays::new(statements));
    for pack in packs {
        if pack.iter().all(|&it| arrays.is_free(it)) {
            let array = arrays.declare(
                code,
                name(code, definitions.get(&pack[0])).unwrap_or("items"),
                code.tree.variables[pack[0]].ty,
            );
            let first = arrays.append(code, array, &pack);
            if let Some(Op::Address(Symbol::Local(id))) = code.op_of(code[first].operands[0]) {
                code.hints.packed.insert(id);
            }
            code.count("register array");
        }
    }
    arrays.apply(code, statements);
}

/// Gives each of the arrays a place in a new one.
fn stack(code: &mut Code, members: &[LocalId], rows: &mut Substitution) {
    let address = |code: &mut Code, id| code.op(Op::Address(Symbol::Local(id)), Type::I64, &[]);
    let old: Vec<Expr> = members.iter().map(|&id| address(code, id)).collect();
    let mut array = code.tree.locals[members[0]].clone();
    let (row, SourceType::Array(_, length)) = (array.layout.size, &mut array.declaration.ty) else { return };
    if old.iter().any(|&it| rows.contains(it)) {
        return;
    }
    *length *= members.len() as u64;
    array.layout.size *= members.len() as u32;
    let id = code.tree.locals.push(array);
    code.hints.packed.insert(id);
    let base = address(code, id);
    for (number, old) in (0..).zip(old) {
        rows.insert(old, code.offset(base, number * i128::from(row)));
    }
}

/// An inner loop stands for its pack by the first variable, so a pack of such is an array of rows.
fn join_rows(packs: &mut Vec<Vec<Variable>>, pack: Vec<Variable>) {
    let rows: Option<Vec<_>> = pack.iter().map(|&head| packs.iter().rfind(|it| it[0] == head)).collect();
    let whole = rows.map(|rows| rows.into_iter().flatten().copied().collect::<Vec<_>>());
    let is_disjoint = |it: &Vec<Variable>| it.iter().collect::<FxHashSet<_>>().len() == it.len();
    packs.push(whole.filter(is_disjoint).unwrap_or(pack));
}

/// An effect cannot write an element, so it gets a variable that is then copied.
fn assign_results(code: &mut Code, statements: &mut Vec<Statement>, members: &FxHashSet<Variable>) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            let mut copy = None;
            if let StatementKind::Effect { results, .. } = &mut statement.kind
                && let [result] = &mut results[..]
                && members.contains(result)
            {
                let own = code.duplicate(*result);
                copy = Some(assign(std::mem::replace(result, own), code.read(own)));
            }
            list.push(statement);
            list.extend(copy);
        }
    });
}
