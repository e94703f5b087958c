//! Undoes scalar replacement: variables that are updated alike become an array, with a statement for each step.
//!
//! `a = a + x0 + x2 | b = b + x1 + x3` becomes `sum[0] += x0; sum[1] += x1; sum[0] += x2; sum[1] += x3`.

use reloom_analysis::{
    Code, assign, assigned_in, definitions, expressions_in, for_each_list, has_jump, total_operand, unflushed,
};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Op, Space, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::column::is_regular;
use super::order::loaded_offsets;
use super::shape::Shapes;
use crate::memory::arrays::Arrays;

/// Variables with steps this short are counters or flags, and no tile.
const LONGEST_SCALAR_STEP: u32 = 4;

/// A variable and the steps that update it, each in terms of the variable.
struct Update {
    variable: Variable,
    steps: Vec<Expr>,
}

pub(super) fn split(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut order = order_of_use(code, statements);
    // Where one statement is the first to use several, they go in the order of what they load.
    let definitions = definitions(statements);
    let offsets = |code: &mut Code, variable: Variable| -> Vec<i128> {
        let values = definitions.get(&variable).into_iter().flatten().flatten();
        values.flat_map(|&it| loaded_offsets(code, it).1).collect()
    };
    let mut shapes = Shapes::default();
    let mut tiles: Vec<Vec<Variable>> = Vec::new();
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            let StatementKind::Assign(pairs) = statement.kind else {
                list.push(statement);
                continue;
            };
            let (mut families, others) = families(code, pairs, &mut shapes);
            for family in &mut families {
                family.sort_by_cached_key(|it| (order.get(&it.variable), offsets(code, it.variable), it.variable));
                if sort_by_loads(code, family) {
                    let first = family.iter().filter_map(|it| order.get(&it.variable)).min().copied().unwrap_or(0);
                    order.extend(family.iter().map(|it| it.variable).zip(first..));
                }
                if family.len() > 1 && code.size(family[0].steps[0]) > LONGEST_SCALAR_STEP {
                    join(&mut tiles, family.iter().map(|it| it.variable).collect());
                }
            }
            for updates in with_shared_work(code, families) {
                for step in 0..updates[0].steps.len() {
                    let each = |it: &Update| Statement {
                        lines: code.tree.expressions.lines(it.steps[step]).clone(),
                        ..assign(it.variable, it.steps[step])
                    };
                    list.extend(updates.iter().map(each));
                }
            }
            list.extend(
                (!others.is_empty()).then(|| Statement { kind: StatementKind::Assign(others), lines: statement.lines }),
            );
        }
    });
    tiles.iter_mut().for_each(|tile| tile.sort_by_cached_key(|&it| (order.get(&it), offsets(code, it), it)));
    to_arrays(code, statements, &tiles);
}

/// Where the order of use is a scheduler's, which no nest of loops gives, takes that of the loads if one gives that.
fn sort_by_loads(code: &mut Code, family: &mut [Update]) -> bool {
    let mut offsets: Vec<Vec<i128>> = family.iter().map(|it| loaded_offsets(code, it.steps[0]).1).collect();
    let is_nest = |offsets: &[Vec<i128>]| {
        let columns = (0..offsets[0].len()).map(|at| offsets.iter().map(|it| it[at]).collect::<Vec<_>>());
        columns.into_iter().all(|it| is_regular(&it) && it[0] <= it[it.len() - 1])
    };
    if offsets.iter().any(|it| it.len() != offsets[0].len()) || is_nest(&offsets) {
        return false;
    }
    offsets.sort_unstable();
    let applies = is_nest(&offsets) && offsets.windows(2).all(|it| it[0] != it[1]);
    if applies {
        family.sort_by_cached_key(|it| loaded_offsets(code, it.steps[0]).1);
    }
    applies
}

/// Puts together the families whose steps read the same memory, since those were one loop.
fn with_shared_work(code: &Code, families: Vec<Vec<Update>>) -> Vec<Vec<Update>> {
    let mut groups: Vec<(Vec<Expr>, Vec<Update>)> = Vec::new();
    for family in families {
        let mut loads = code.reachable(family[0].steps.last().copied());
        loads.retain(|&it| matches!(code[it].kind, Kind::Load(access) if access.space != Space::Parameter));
        let is_sibling = |(shared, group): &&mut (Vec<Expr>, Vec<Update>)| {
            group[0].steps.len() == family[0].steps.len() && loads.iter().any(|load| shared.contains(load))
        };
        match groups.iter_mut().find(is_sibling) {
            Some((_, group)) => group.extend(family),
            None => groups.push((loads, family)),
        }
    }
    groups.into_iter().map(|(_, updates)| updates).collect()
}

fn join(tiles: &mut Vec<Vec<Variable>>, mut members: Vec<Variable>) {
    for tile in tiles.extract_if(.., |tile| tile.iter().any(|it| members.contains(it))).collect::<Vec<_>>() {
        members.extend(tile);
    }
    members.sort_unstable();
    members.dedup();
    tiles.push(members);
}

/// When each variable is first read by something other than its own update.
fn order_of_use(code: &Code, statements: &[Statement]) -> FxHashMap<Variable, usize> {
    let mut order = FxHashMap::default();
    let mut seen = FxHashSet::default();
    Statement::walk(statements, &mut |statement| {
        let targets = statement.targets();
        let (mut pending, first) = (statement.expressions(), order.len());
        let is_store = matches!(statement.kind, StatementKind::Effect { effect: reloom_ir::Effect::Store(_), .. });
        pending.reverse();
        while let Some(expr) = pending.pop() {
            match code.as_variable(expr) {
                Some(variable) if !targets.contains(&variable) => {
                    let next = if is_store { order.len() } else { first };
                    order.entry(variable).or_insert(next);
                }
                _ if seen.insert(expr) => pending.extend(code[expr].operands.iter().rev().copied()),
                _ => {}
            }
        }
    });
    order
}

/// The independent updates, grouped by shape, and the pairs that must still be assigned together.
fn families(
    code: &mut Code,
    pairs: Vec<(Variable, Expr)>,
    shapes: &mut Shapes,
) -> (Vec<Vec<Update>>, Vec<(Variable, Expr)>) {
    let reads: Vec<Vec<Variable>> = pairs.iter().map(|&(_, value)| code.variables_in([value])).collect();
    let mut readers: FxHashMap<Variable, usize> = FxHashMap::default();
    reads.iter().flatten().for_each(|&it| *readers.entry(it).or_default() += 1);
    let (mut families, mut others): (Vec<(u64, Vec<Update>)>, Vec<_>) = Default::default();
    for (&(variable, value), reads) in pairs.iter().zip(&reads) {
        let read = code.read(variable);
        if !reads.contains(&variable)
            || readers[&variable] > 1
            || code.is_index_like(value)
            || code.lanes(value) > 1
            || code.is_pointer(read)
        {
            others.push((variable, value));
            continue;
        }
        let steps = steps(code, read, value).unwrap_or(vec![value]);
        let shape = super::shape::hash((steps.len(), steps.iter().map(|&it| shapes.of(code, it)).max()));
        match families.iter_mut().find(|(own, _)| *own == shape) {
            Some((_, family)) => family.push(Update { variable, steps }),
            None => families.push((shape, vec![Update { variable, steps }])),
        }
    }
    (families.into_iter().map(|(_, updates)| updates).collect(), others)
}

fn steps(code: &mut Code, total: Expr, mut chain: Expr) -> Option<Vec<Expr>> {
    let (mut steps, mut terms) = (Vec::new(), Vec::new());
    while chain != total {
        let mut operands = code[chain].operands.clone();
        let natural = total_operand(code, chain)?;
        let at = operands
            .iter()
            .position(|&it| unflushed(code, it) == total)
            .filter(|_| operands.len() == 2)
            .unwrap_or(natural);
        let so_far = operands.remove(at);
        let previous = unflushed(code, so_far);
        let own = if previous == so_far { total } else { code.op(Op::Flush, code.ty(total), &[total]) };
        terms.extend(operands.clone());
        operands.insert(if operands.len() == 1 { 0 } else { at }, own);
        let step = code.make(code[chain].kind, code.ty(chain), &operands);
        steps.push(code.inherit(chain, step));
        chain = previous;
    }
    steps.reverse();
    if code.ty(total).is_integer() && steps.iter().all(|&it| code[it].kind == code[steps[0]].kind) {
        super::order::sort_steps(code, &mut steps);
    }
    (!code.reachable(terms).contains(&total)).then_some(steps)
}

fn to_arrays(code: &mut Code, statements: &mut Vec<Statement>, tiles: &[Vec<Variable>]) {
    let (definitions, mut arrays) = (definitions(statements), Arrays::new(statements));
    for tile in tiles {
        let ty = code.tree.variables[tile[0]].ty;
        if ty != Type::Bool && tile.iter().all(|&it| arrays.is_free(it)) {
            let array = arrays.declare(code, name(code, definitions.get(&tile[0])).unwrap_or("state"), ty);
            arrays.append(code, array, tile);
            code.count("register tile");
        }
    }
    arrays.apply(code, statements);
}

/// What an array is called, going by the values that one of its elements is given.
pub(super) fn name(code: &Code, values: Option<&impl AsRef<[Option<Expr>]>>) -> Option<&'static str> {
    let values = values?.as_ref();
    let by_step = |&value: &Expr| match code.op_of(value)? {
        Op::Fma(_) | Op::FAdd(_) | Op::FSub(_) | Op::Add | Op::Dot4(..) => Some("sum"),
        Op::FMax(_) | Op::Max(_) => Some("largest"),
        Op::FMin(_) | Op::Min(_) => Some("smallest"),
        _ => None,
    };
    values.iter().flatten().filter(|_| values.len() > 1).find_map(by_step)
}

/// Moves each constant that starts a total down to the first statement that mentions the variable.
pub(super) fn place_initialisers(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        let mut waiting: Vec<(Variable, Expr)> = Vec::new();
        for mut statement in std::mem::take(list) {
            let whole = std::slice::from_ref(&statement);
            if !waiting.is_empty() {
                let mut mentioned = assigned_in(whole);
                mentioned.extend(code.variables_in(expressions_in(whole)));
                let leaves = has_jump(whole);
                list.extend(
                    waiting
                        .extract_if(.., |&mut (target, _)| leaves || mentioned.contains(&target))
                        .map(|(target, value)| assign(target, value)),
                );
            }
            if let StatementKind::Assign(pairs) = &mut statement.kind {
                waiting.extend(pairs.extract_if(.., |&mut (target, value)| {
                    code.as_bits(value).is_some() && code.hints.totals.contains(target)
                }));
            }
            list.extend((statement.kind != StatementKind::Assign(Vec::new())).then_some(statement));
        }
        list.extend(waiting.into_iter().map(|(target, value)| assign(target, value)));
    });
}
