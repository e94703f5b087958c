//! Finds the functions, globals and records that a file needs, each after what it needs itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use reloom_ir::tree::{Expr, Kind, Program, Record, SourceType, Statement, StatementKind, Tree};
use reloom_ir::{Effect, FunctionId, GlobalId, Op, Symbol};
use rustc_hash::FxHashSet;

use crate::globals;

#[derive(Default)]
pub struct Inventory {
    pub functions: Vec<FunctionId>,
    /// The functions that are named before their definitions.
    pub named_early: FxHashSet<FunctionId>,
    /// Those that the file is for, and those whose addresses are taken.
    pub exposed: FxHashSet<Symbol>,
    pub globals: Vec<GlobalId>,
    /// What names each global.
    pub users: BTreeMap<GlobalId, Vec<Symbol>>,
    pub records: Vec<Arc<Record>>,
    record_names: FxHashSet<String>,
}

impl Inventory {
    pub fn of(program: &Program, roots: &[Symbol]) -> Self {
        let mut inventory = Self { exposed: roots.iter().copied().collect(), ..Self::default() };
        let (mut started, mut finished) = (FxHashSet::default(), FxHashSet::default());
        let mut pending: Vec<_> = roots.iter().rev().map(|&root| (root, None)).collect();
        while let Some((symbol, needs)) = pending.pop() {
            if let Some(needs) = needs {
                inventory.add(symbol, needs, &finished);
                finished.insert(symbol);
            } else if started.insert(symbol) {
                let needs = inventory.needs(program, symbol);
                pending.push((symbol, Some(needs.clone())));
                pending.extend(needs.into_iter().rev().map(|needed| (needed, None)));
            }
        }
        inventory
    }

    fn add(&mut self, symbol: Symbol, needs: Vec<Symbol>, finished: &FxHashSet<Symbol>) {
        match symbol {
            Symbol::Function(id) => self.functions.push(id),
            Symbol::Global(id) => self.globals.push(id),
            _ => {}
        }
        for needed in needs {
            // Variables are printed before all definitions of functions.
            let comes_first = matches!(symbol, Symbol::Global(_)) || (needed != symbol && !finished.contains(&needed));
            match needed {
                Symbol::Global(id) => self.users.entry(id).or_default().push(symbol),
                Symbol::Function(id) if comes_first => drop(self.named_early.insert(id)),
                _ => {}
            }
        }
    }

    fn needs(&mut self, program: &Program, symbol: Symbol) -> Vec<Symbol> {
        let mut needs = match symbol {
            Symbol::Global(id) => {
                self.note_records(&program.globals[id].ty);
                let targets: Vec<Symbol> = program.module.globals[id].relocations.iter().map(|it| it.target).collect();
                self.exposed.extend(&targets);
                targets
            }
            Symbol::Function(id) => {
                program.module.functions[id].body.defined().map_or(Vec::new(), |tree| self.named_in(program, tree))
            }
            _ => Vec::new(),
        };
        needs
            .retain(|it| !matches!(it, Symbol::Global(id) if globals::is_string_literal(&program.module.globals[*id])));
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    fn named_in(&mut self, program: &Program, tree: &Tree) -> Vec<Symbol> {
        tree.signature.parameters.iter().for_each(|parameter| self.note_records(&parameter.ty));
        let (mut symbols, mut roots, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        let mut visit = |statement: &Statement| {
            let mut expressions = statement.expressions();
            match &statement.kind {
                StatementKind::Effect { effect: Effect::Call(id), .. } => symbols.push(Symbol::Function(*id)),
                StatementKind::Effect { effect: Effect::Print, .. }
                    if format(program, tree, expressions[0]).is_some() =>
                {
                    expressions.remove(0);
                }
                _ => {}
            }
            roots.extend(expressions);
            variables.extend(statement.targets());
        };
        tree.bodies().for_each(|body| Statement::walk(body, &mut visit));
        for expr in tree.expressions.reachable(roots) {
            match tree.expressions.op(expr) {
                Some(Op::Address(Symbol::Local(id))) => self.note_records(&tree.locals[id].declaration.ty),
                Some(Op::Address(symbol @ (Symbol::Global(_) | Symbol::Function(_)))) => {
                    self.exposed.insert(symbol);
                    symbols.push(symbol);
                }
                _ => {}
            }
        }
        variables.iter().filter_map(|&it| tree.variables[it].pointee.as_ref()).for_each(|ty| self.note_records(ty));
        symbols
    }

    fn note_records(&mut self, ty: &SourceType) {
        if let Some(element) = ty.element() {
            self.note_records(element);
        } else if let SourceType::Record(record) = ty
            && self.record_names.insert(record.name.clone())
        {
            record.fields.iter().for_each(|field| self.note_records(&field.ty));
            self.records.push(record.clone());
        }
    }
}

/// The text of a `printf` format, if the expression is the address of one.
pub fn format<'a>(program: &'a Program, tree: &Tree, address: Expr) -> Option<&'a [u8]> {
    let Op::Address(Symbol::Global(id)) = tree.expressions.op(address)? else { return None };
    globals::text(&program.module.globals[id])
}

/// The parameters whose addresses are put to any other use than a load. nvcc gives such a use the address of a copy in
/// local memory unless it is told not to, and a tensor map does not work from there.
pub fn grid_constants(tree: &Tree) -> Vec<u32> {
    let expressions = &tree.expressions;
    let (mut roots, mut used) = (Vec::new(), Vec::new());
    Statement::walk(&tree.statements, &mut |statement| {
        roots.extend(statement.expressions());
        if !matches!(statement.kind, StatementKind::Effect { effect: Effect::Load(_), .. }) {
            used.extend(statement.expressions());
        }
    });
    let nodes = expressions.reachable(roots).into_iter().map(|expr| &expressions[expr]);
    let others = nodes.filter(|it| !matches!(it.kind, Kind::Load(_) | Kind::Element(_) | Kind::Member(_)));
    used.extend(others.flat_map(|it| &it.operands));
    let parameter = |mut address: Expr| loop {
        match expressions[address].kind {
            Kind::Element(_) | Kind::Member(_) => address = expressions[address].operands[0],
            Kind::Op(Op::Address(Symbol::Parameter(index))) => return Some(index),
            _ => return None,
        }
    };
    used.into_iter().filter_map(parameter).collect()
}
