//! Takes apart the one frame in which a debug build keeps its variables.
//!
//! `local[6] = a; b = local[6];` becomes `first = a; b = first;`, and an array or a struct gets a declaration of its own.
//! Debug data only proposes the boundaries. The frame is split if no access can cross one, and its address goes nowhere.

use std::collections::BTreeMap;

use reloom_analysis::{Code, Linear, Reference, Substitution, assign};
use reloom_ir::tree::{Array, Declaration, Expr, Field, Kind, SourceType, Statement, StatementKind, Variable};
use reloom_ir::{Access, Effect, Local, LocalId, Op, Space, Symbol, Type};
use rustc_hash::FxHashMap;

/// Where an access goes from now on.
#[derive(Clone, Copy)]
enum Home {
    Variable(Variable),
    Memory(Space, Expr),
}

/// The accesses to one variable of the source, or to one word that is none, each with its offset in that.
type Accesses = Vec<(Reference, Linear)>;

/// Whether it has split any.
pub fn split(code: &mut Code, statements: &mut Vec<Statement>) -> bool {
    let Some(source) = code.source().filter(|it| it.is_unoptimised) else { return false };
    let (mut homes, mut split) = (FxHashMap::default(), statements.clone());
    for (index, id) in code.tree.locals.keys().enumerate() {
        let slots = if index == 0 { &source.frame[..] } else { &[] };
        for (start, accesses) in parts(code, statements, id, slots).unwrap_or_default() {
            let slot = slots.iter().find(|it| i128::from(it.offset) == start);
            rehouse(code, statements, (id, slot), &accesses, &mut homes);
        }
    }
    move_accesses(code, &mut split, &homes);
    let is_split = !homes.is_empty() && code.is_well_formed(&mut split);
    if is_split {
        *statements = split;
    }
    is_split
}

/// By their offsets in the frame.
fn parts(code: &mut Code, statements: &[Statement], id: LocalId, slots: &[Field]) -> Option<BTreeMap<i128, Accesses>> {
    let frame = code.op(Op::Address(Symbol::Local(id)), Type::I64, &[]);
    if escapes(code, statements, frame) {
        return None;
    }
    let (mut parts, mut ends): (BTreeMap<i128, Accesses>, BTreeMap<i128, i128>) = Default::default();
    for reference in code.accesses(statements) {
        if is_through_load(code, reference.address, frame) {
            continue;
        }
        let (_, offset) = code.split_address(reference.address).filter(|&(base, _)| base == frame)?;
        let (range, bytes) = (code.range_of_sum(&offset), i128::from(reference.access.bytes()));
        let extent = |it: &Field| i128::from(it.offset)..i128::from(it.offset + it.ty.size());
        let slot = slots.iter().map(extent).find(|it| it.contains(&range.low));
        let own = slot.unwrap_or(range.low..range.low + bytes);
        if range.high + bytes > own.end || !reference.access.is_plain() {
            return None;
        }
        ends.entry(own.start).and_modify(|end| *end = own.end.max(*end)).or_insert(own.end);
        parts.entry(own.start).or_default().push((reference, offset.shifted(-own.start)));
    }
    let are_apart = ends.values().zip(ends.keys().skip(1)).all(|(end, next)| end <= next);
    are_apart.then_some(parts)
}

/// Whether the frame is in the address only as where some index is loaded from.
fn is_through_load(code: &Code, address: Expr, frame: Expr) -> bool {
    !code.tree.expressions.search_where([address], |it| !matches!(code[it].kind, Kind::Load(_))).contains(&frame)
}

/// Whether an address in the frame is used as a value.
fn escapes(code: &Code, statements: &[Statement], frame: Expr) -> bool {
    let mut values = Vec::new();
    Statement::walk(statements, &mut |statement| {
        let is_store = matches!(statement.kind, StatementKind::Effect { effect: Effect::Store(_), .. });
        values.extend(statement.expressions().into_iter().skip(is_store.into()));
    });
    values.into_iter().any(|it| !is_through_load(code, it, frame))
}

fn rehouse(
    code: &mut Code,
    statements: &[Statement],
    (frame, slot): (LocalId, Option<&Field>),
    accesses: &Accesses,
    homes: &mut FxHashMap<Expr, Home>,
) {
    let first = accesses[0].0.access;
    let is_word = |(it, offset): &(Reference, Linear)| {
        offset.as_constant() == Some(0) && it.access.lanes == 1 && it.access.bytes() == first.bytes()
    };
    if accesses.iter().all(is_word) && slot.is_none_or(|it| it.ty.size() == u64::from(first.bytes())) {
        let variable =
            code.variable(accesses.iter().map(|(it, _)| it.access.ty).find(|it| it.is_float()).unwrap_or(first.ty));
        slot.into_iter().for_each(|it| code.name(variable, &it.name));
        return homes.extend(accesses.iter().map(|(it, _)| (it.address, Home::Variable(variable))));
    }
    let (space, base) =
        copied_parameter(code, statements, accesses).map(|it| (Space::Parameter, it)).unwrap_or_else(|| {
            let widest = accesses.iter().map(|(it, _)| it.access.bytes()).max().unwrap_or(1);
            let declaration = match slot {
                Some(Field { name, ty, .. }) => Declaration { name: name.clone(), ty: ty.clone() },
                None => Declaration { ty: SourceType::Void, ..code.tree.locals[frame].declaration.clone() },
            };
            let layout = Local { size: widest.max(declaration.ty.size() as u32), align: widest };
            let id = code.tree.locals.push(Array { layout, declaration, zeroed: false });
            (Space::Local, code.op(Op::Address(Symbol::Local(id)), Type::I64, &[]))
        });
    for (Reference { access, address, .. }, offset) in accesses {
        let offset = code.spell(offset, Type::I64);
        let moved = code.binary(Op::Add, base, offset);
        homes.insert(*address, Home::Memory(space, code.normalize_address(moved, access.ty.bytes())));
    }
}

/// The address of the struct parameter that these bytes are a copy of, if nothing else is ever stored in them.
fn copied_parameter(code: &mut Code, statements: &[Statement], accesses: &Accesses) -> Option<Expr> {
    let mut stores = Vec::new();
    Statement::walk(statements, &mut |statement| {
        if let StatementKind::Effect { effect: Effect::Store(_), operands, .. } = &statement.kind {
            let own = accesses.iter().find(|(it, _)| it.address == operands[0]);
            stores.extend(own.map(|(_, offset)| (offset, operands[1])));
        }
    });
    let bases = stores.into_iter().map(|(offset, value)| {
        let value = code.operands_of(value, Op::Bitcast).map_or(value, |[it]| it);
        let is_field = matches!(code[value].kind, Kind::Load(access) if access.space == Space::Parameter);
        let (base, own) = code.split_address(*code[value].operands.first().filter(|_| is_field)?)?;
        (own == *offset && own.is_constant()).then_some(base)
    });
    let bases: Vec<Expr> = bases.collect::<Option<_>>()?;
    bases.first().copied().filter(|first| bases.iter().all(|it| it == first))
}

fn move_accesses(code: &mut Code, statements: &mut [Statement], homes: &FxHashMap<Expr, Home>) {
    let mut done = Substitution::default();
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &mut statement.kind {
            match homes.get(&operands[0]) {
                Some(&Home::Variable(variable)) => {
                    let value = code.bitcast(operands[1], code.tree.variables[variable].ty);
                    code.log.ledger.retire(std::slice::from_ref(statement));
                    statement.kind = assign(variable, value).kind;
                }
                Some(Home::Memory(Space::Parameter, _)) => {
                    code.log.ledger.retire(std::slice::from_ref(statement));
                    statement.kind = StatementKind::Assign(Vec::new());
                }
                Some(&Home::Memory(space, address)) => (access.space, operands[0]) = (space, address),
                None => {}
            }
        }
        statement.expressions_mut().into_iter().for_each(|it| *it = moved(code, *it, homes, &mut done));
    });
}

fn moved(code: &mut Code, expr: Expr, homes: &FxHashMap<Expr, Home>, done: &mut Substitution) -> Expr {
    if let Some(&known) = done.get(expr) {
        return known;
    }
    let new = match code[expr].kind {
        Kind::Load(access) if let Some(&home) = homes.get(&code[expr].operands[0]) => match home {
            Home::Variable(variable) => {
                let read = code.read(variable);
                code.bitcast(read, access.ty)
            }
            Home::Memory(space, address) => {
                let address = moved(code, address, homes, done);
                let load = code.load(Access { space, ..access }, address);
                code.inherit(expr, load)
            }
        },
        _ => code.map_operands(expr, |code, it| moved(code, it, homes, done)),
    };
    done.insert(expr, new);
    new
}
