//! Undoes the vectoriser: a wide access to an array that was declared with scalars becomes the scalar accesses again.
//!
//! Accesses to global memory, and whole vectors that are copied, are the programmer's and stay.

use reloom_analysis::{Code, Substitution, assign, expressions_in, for_each_list};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Access, Effect, Op, Symbol};
use rustc_hash::FxHashSet;

pub fn split(code: &mut Code, statements: &mut Vec<Statement>) {
    let roots = expressions_in(statements);
    let copied: FxHashSet<Expr> = roots.into_iter().filter(|&root| code.as_variable(root).is_some()).collect();
    let mut lanes = Substitution::default();
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            let parts = match &statement.kind {
                StatementKind::Assign(pairs) if let [(target, value)] = pairs[..] => {
                    let whole = code.read(target);
                    split_load(code, whole, value, &mut lanes, copied.contains(&whole))
                }
                StatementKind::Effect { effect: Effect::Store(access), operands, .. } => {
                    split_store(code, *access, operands)
                }
                _ => None,
            };
            match parts {
                Some(parts) => {
                    list.extend(parts.into_iter().map(|kind| Statement { kind, lines: statement.lines.clone() }))
                }
                None => list.push(statement),
            }
        }
    });
    code.substitute_all(statements, &mut lanes);
}

fn is_compilers(code: &Code, access: Access, address: Expr) -> bool {
    let is_named = match code.pointer_under(address).and_then(|it| code.op_of(it)) {
        Some(Op::Address(Symbol::Global(id))) => {
            let global = &code.module.globals[id];
            global.space != reloom_ir::Space::Global && !global.is_external
        }
        op => matches!(op, Some(Op::Address(_))),
    };
    access.lanes > 1 && access.is_plain() && (is_named || access.space == reloom_ir::Space::Parameter)
}

fn split_load(
    code: &mut Code,
    whole: Expr,
    value: Expr,
    lanes: &mut Substitution,
    is_copied: bool,
) -> Option<Vec<StatementKind>> {
    let Kind::Load(access) = code[value].kind else { return None };
    let address = Some(code[value].operands[0]).filter(|&it| !is_copied && is_compilers(code, access, it))?;
    let each = |lane: u8| {
        let at = code.offset(address, (u32::from(lane) * access.ty.bytes()).into());
        let (variable, load) = (code.variable(access.ty), code.load(Access { lanes: 1, ..access }, at));
        lanes.insert(code.make(Kind::Lane(lane), access.ty, &[whole]), code.read(variable));
        assign(variable, code.inherit(value, load)).kind
    };
    Some((0..access.lanes).map(each).collect())
}

fn split_store(code: &mut Code, access: Access, operands: &[Expr]) -> Option<Vec<StatementKind>> {
    let splits = code[operands[1]].kind == Kind::Vector && is_compilers(code, access, operands[0]);
    let values = splits.then(|| code[operands[1]].operands.clone())?;
    let each = |(lane, value): (u32, Expr)| StatementKind::Effect {
        effect: Effect::Store(Access { lanes: 1, ..access }),
        operands: vec![code.offset(operands[0], (lane * access.ty.bytes()).into()), value],
        results: Vec::new(),
    };
    Some((0..).zip(values).map(each).collect())
}
