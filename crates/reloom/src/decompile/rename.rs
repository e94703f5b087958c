//! Gives variables the names that a names file has for them.

use std::collections::BTreeSet;

use reloom_ir::tree::{Program, Statement, StatementKind, Tree, Variable};
use reloom_ir::{Body, Space, Symbol};
use reloom_source::names::Old;

use crate::{Names, Report};

/// Lists the kernel's variables in its report, with a warning for each renaming of one that it lacks.
pub(super) fn apply(program: &mut Program, report: &mut Report, names: Option<&Names>) {
    let kernel = &report.kernel;
    let renamings = names.iter().flat_map(|it| &it.parsed().renamings);
    let renamings: Vec<_> = renamings.filter(|it| kernel.answers_to(&it.kernel)).collect();
    let Body::Defined(tree) = &mut program.module.functions[kernel.id].body else { return };
    let lines: Vec<Option<Variable>> =
        renamings
            .iter()
            .map(|it| {
                if let Old::Line(line) = it.old {
                    set_at(tree, line.saturating_add(kernel.lines_before()))
                } else {
                    None
                }
            })
            .collect();
    // The host looks any other variable up by its symbol.
    let used = kernel.module().reachable(kernel.id).into_iter().filter_map(Symbol::global);
    let shared: BTreeSet<_> = used.filter(|&it| program.module.globals[it].space == Space::Shared).collect();
    let others = (tree.signature.parameters.iter_mut())
        .chain(tree.locals.values_mut().map(|it| &mut it.declaration))
        .chain(program.globals.iter_mut().filter(|(id, _)| shared.contains(id)).map(|(_, it)| it))
        .map(|it| &mut it.name)
        .chain(tree.helpers.iter_mut().map(|it| &mut it.name));
    let variables = tree.variables.iter_mut().map(|(id, it)| (Some(id), &mut it.name));
    let mut is_used = vec![false; renamings.len()];
    for (variable, name) in variables.chain(others.map(|it| (None, it))) {
        let matches = |&at: &usize| match &renamings[at].old {
            Old::Name(old) => old == name,
            Old::Line(_) => variable.is_some() && lines[at] == variable,
        };
        let old = name.clone();
        if let Some(at) = (0..renamings.len()).find(matches) {
            (*name, is_used[at]) = (renamings[at].new.clone(), true);
        }
        report.variables.push((old, name.clone()));
    }
    report.variables.retain(|(old, _)| !old.is_empty());
    report.variables.sort();
    report.variables.dedup();
    let unused = renamings.iter().zip(is_used).filter(|(_, is_used)| !is_used);
    let complain = |position| Some(names?.warning(position, &format!("`{}` has no such variable", kernel.name())));
    report.warnings.extend(unused.filter_map(|(it, _)| complain(it.position)));
}

/// The variable that is given what the line of input computes.
fn set_at(tree: &Tree, line: u32) -> Option<Variable> {
    let mut found = None;
    let mut visit = |statement: &Statement| {
        let is_there = match &statement.kind {
            StatementKind::Effect { .. } => statement.lines.as_slice().contains(&line),
            _ => statement.expressions().iter().any(|&it| tree.expressions.lines(it).as_slice().contains(&line)),
        };
        found = found.or(statement.targets().first().copied().filter(|_| is_there));
    };
    tree.bodies().for_each(|body| Statement::walk(body, &mut visit));
    found
}
