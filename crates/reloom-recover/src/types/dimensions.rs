//! Undoes the flattening of local and shared arrays: `sum[i * 2 + j]` becomes `sum[i][j]`, if no `j` can leave its row.

use reloom_analysis::{Code, Linear, Range, Substitution, expressions_in};
use reloom_ir::tree::{Expr, Kind, SourceType, Statement, StatementKind};
use reloom_ir::{Effect, Op, Sign, Symbol, Type};

use super::declare::SharedTypes;

pub fn restore(code: &mut Code, statements: &mut [Statement], shared: &SharedTypes) {
    let roots = expressions_in(statements);
    let nodes = code.reachable(roots.iter().copied());
    let mut places = Substitution::default();
    for &base in &nodes {
        let Some(Op::Address(symbol)) = code.op_of(base) else { continue };
        let ty = match symbol {
            Symbol::Local(id) => &code.tree.locals[id].declaration.ty,
            Symbol::Global(id) if shared.private.binary_search(&id).is_ok() => &shared.globals[id].ty,
            _ => continue,
        };
        let SourceType::Array(element, length) = ty.clone() else { continue };
        let size = element.size() as u32;
        let users: Vec<Expr> = nodes.iter().copied().filter(|&it| code[it].operands.contains(&base)).collect();
        let is_element =
            |&it: &Expr| code[it].kind == Kind::Element(size) && code.ty(code[it].operands[1]) == Type::I32;
        let is_plain = !roots.contains(&base) && users.iter().all(is_element);
        let Some(row) = is_plain.then(|| shortest_row(code, statements, &users, size)).flatten() else { continue };
        let indices: Vec<Linear> = users.iter().map(|&it| code.exact_sum(code[it].operands[1], Sign::Signed)).collect();
        let (lengths, subscripts) = split(code, indices, length.into(), row);
        if lengths.len() > 1 {
            let rows = lengths.iter().scan(*element, |ty, &length| {
                Some(std::mem::replace(ty, SourceType::Array(Box::new(ty.clone()), length as u64)))
            });
            let rows: Vec<SourceType> = rows.collect();
            for (&user, subscripts) in users.iter().zip(subscripts) {
                let step =
                    |address, (row, index): (&SourceType, &Linear)| code.element_at(address, row.size() as u32, index);
                let place = rows.iter().zip(&subscripts).rev().fold(base, step);
                places.insert(user, code.inherit(user, place));
            }
            let outermost = Box::new(rows[rows.len() - 1].clone());
            let ty = SourceType::Array(outermost, lengths[lengths.len() - 1] as u64);
            match symbol {
                Symbol::Local(id) => code.tree.locals[id].declaration.ty = ty,
                Symbol::Global(id) => code.hints.shapes.push((id, ty)),
                _ => {}
            }
            code.count("dimensions");
        }
    }
    code.substitute_all(statements, &mut places);
}

/// What the length of a row must be a multiple of, if the addresses serve only single elements and fragments.
fn shortest_row(code: &Code, statements: &[Statement], addresses: &[Expr], size: u32) -> Option<i128> {
    let (mut others, mut row) = (Vec::new(), 1);
    Statement::walk(statements, &mut |statement| match &statement.kind {
        StatementKind::Effect { effect: Effect::Fragments(op), operands, .. } => {
            let arrays = operands.iter().zip(op.arrays());
            row = arrays
                .filter(|&(address, _)| addresses.contains(address))
                .map(|(_, fragment)| fragment.length as i128)
                .fold(row, i128::max);
        }
        StatementKind::Effect { effect, operands, .. } => {
            others.extend(operands.iter().skip(effect.access().is_some_and(|it| it.bytes() == size).into()));
        }
        _ => others.extend(statement.expressions()),
    });
    for node in code.reachable(expressions_in(statements)) {
        if !matches!(code[node].kind, Kind::Load(access) if access.bytes() == size) {
            others.extend(&code[node].operands);
        }
    }
    others.iter().all(|it| !addresses.contains(it)).then_some(row)
}

/// The length of each dimension, and each index's subscripts, innermost first.
fn split(code: &mut Code, mut indices: Vec<Linear>, mut length: i128, row: i128) -> (Vec<i128>, Vec<Vec<Linear>>) {
    let (mut lengths, mut subscripts) = (Vec::new(), vec![Vec::new(); indices.len()]);
    while let Some((width, columns)) = narrowest_row(code, &indices, length, if lengths.is_empty() { row } else { 1 }) {
        for ((index, subscripts), column) in indices.iter_mut().zip(&mut subscripts).zip(columns) {
            *index = index.clone().minus(&column).divided(width).expect("what is not in the column is whole rows");
            subscripts.push(column);
        }
        lengths.push(width);
        length /= width;
    }
    lengths.push(length);
    subscripts.iter_mut().zip(indices).for_each(|(subscripts, index)| subscripts.push(index));
    (lengths, subscripts)
}

fn narrowest_row(code: &mut Code, indices: &[Linear], length: i128, row: i128) -> Option<(i128, Vec<Linear>)> {
    let mut widths: Vec<i128> = indices.iter().filter(|it| it.terms().len() > 1).flat_map(Linear::factors).collect();
    widths.retain(|&it| it > 1 && it < length && it % row == 0 && length % it == 0);
    widths.sort_unstable();
    widths.into_iter().find_map(|width| {
        let column = |index: &Linear| {
            let column = index.only(|_, factor| factor % width != 0).shifted(index.constant.rem_euclid(width));
            code.range_of_sum(&column).is_within(Range::below(width)).then_some(column)
        };
        Some((width, indices.iter().map(column).collect::<Option<_>>()?))
    })
}
