//! Gives a pointer variable to a row that the input reaches in 32 bits and then indexes in 64.
//!
//! `a[(long)(y * n) + i]` becomes `row = a + y * n; row[i]`, which is as exact and needs no cast.

use reloom_analysis::{Code, Definitions, Substitution, assign, definitions, for_each_list, has_label};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable, VariableData};
use reloom_ir::{Op, Sign, Type};
use rustc_hash::FxHashMap;

/// The address `parameter[start + column]`, in which both indices are words.
struct Cell {
    parameter: u32,
    /// An element's index is signed, so this is `word` extended if that is unsigned.
    start: Expr,
    word: Expr,
    column: Expr,
}

pub fn introduce(code: &mut Code, statements: &mut Vec<Statement>) {
    if has_label(statements) {
        return;
    }
    let definitions = definitions(statements);
    // The rows that start at each variable, which are set wherever that is.
    let mut named: FxHashMap<Variable, Vec<(Expr, Variable)>> = FxHashMap::default();
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            let is_loop = matches!(statement.kind, StatementKind::Loop(_));
            let roots = Some(statement.expressions()).filter(|_| !is_loop).unwrap_or_default();
            let (mut own, mut cells) = (Vec::new(), Substitution::default());
            for address in code.reachable(roots.iter().copied()) {
                let Some(cell) = as_cell(code, address, &definitions) else { continue };
                let (kind, base) = (code[address].kind, code[address].operands[0]);
                let start = code.intern(kind, Type::I64, &[base, cell.start]);
                let rows = match code.as_variable(cell.word) {
                    Some(variable) => named.entry(variable).or_default(),
                    // Its arithmetic may be signed only where the access is sure to follow.
                    None if code.certain_nodes(roots.iter().copied()).contains(address) => &mut own,
                    None => continue,
                };
                let known = rows.iter().find(|&&(it, _)| it == start).map(|&(_, row)| row);
                let row = known.unwrap_or_else(|| new_row(code, cell.parameter));
                rows.extend(known.is_none().then_some((start, row)));
                let row = code.read(row);
                let element = code.intern(kind, Type::I64, &[row, cell.column]);
                cells.insert(address, code.inherit(address, element));
            }
            statement.expressions_mut().into_iter().for_each(|it| *it = code.substitute(*it, &mut cells));
            list.extend(
                own.into_iter().map(|(start, row)| Statement { lines: statement.lines.clone(), ..assign(row, start) }),
            );
            list.push(statement);
        }
    });
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            let rows: Vec<_> = statement.targets().iter().filter_map(|it| named.remove(it)).flatten().collect();
            let lines = statement.lines.clone();
            list.push(statement);
            list.extend(rows.into_iter().map(|(start, row)| Statement { lines: lines.clone(), ..assign(row, start) }));
        }
    });
}

fn new_row(code: &mut Code, parameter: u32) -> Variable {
    let pointee = code.tree.signature.parameters[parameter as usize].ty.element().cloned();
    let row = code.tree.variables.push(VariableData {
        pointee,
        points_into: Some(parameter),
        ..VariableData::new(Type::I64)
    });
    let read = code.read(row);
    code.mark_pointer(read);
    row
}

/// The start is a variable that is set once, or any longer word that loads nothing. The column is a counter's.
fn as_cell(code: &Code, address: Expr, definitions: &Definitions) -> Option<Cell> {
    let (Kind::Element(size), &[base, index]) = (code[address].kind, &code[address].operands[..]) else { return None };
    let Op::Parameter(parameter) = code.op_of(base)? else { return None };
    let element = code.tree.signature.parameters[parameter as usize].ty.element()?;
    let [a, b] = code.operands_of(index, Op::Add)?;
    let assignments = |it: Expr| code.as_variable(it).map(|it| definitions.get(&it).map_or(0, |it| it.len()));
    let as_cell = |(start, column): (Expr, Expr)| {
        let ((word, sign), (column, Sign::Signed)) = (code.as_wrapped(start)?, code.as_wrapped(column)?) else {
            return None;
        };
        let applies = assignments(word).is_none_or(|it| it == 1)
            && assignments(column) > Some(1)
            && !code.summary(word).may_fault;
        applies.then_some(Cell { parameter, word, start: if sign == Sign::Signed { word } else { start }, column })
    };
    [(a, b), (b, a)].into_iter().filter(|_| element.size() == u64::from(size)).find_map(as_cell)
}
