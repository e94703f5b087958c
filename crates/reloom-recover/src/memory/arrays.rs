//! Moves variables into local arrays.

use std::ops::Range;

use reloom_analysis::{Code, Substitution, expressions_in, for_each_list, has_label};
use reloom_ir::tree::{Array, Declaration, Expr, Kind, SourceType, Statement, StatementKind, Variable};
use reloom_ir::{Access, Effect, Local, LocalId, Op, Sign, Space, Symbol, Type};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Arrays {
    /// Each with the type of its elements, and how many it has so far.
    declared: Vec<(LocalId, Type, usize)>,
    places: FxHashMap<Variable, Place>,
    /// The variables that something other than an assignment or a matrix operation writes.
    unfit: FxHashSet<Variable>,
}

#[derive(Clone, Copy)]
struct Place {
    array: usize,
    index: usize,
    address: Expr,
}

impl Arrays {
    pub fn new(statements: &[Statement]) -> Self {
        let mut unfit = FxHashSet::default();
        Statement::walk(statements, &mut |it| match it.kind {
            StatementKind::Assign(_) | StatementKind::Effect { effect: Effect::Matrix(_), .. } => {}
            _ => unfit.extend(it.targets()),
        });
        Self { declared: Vec::new(), places: FxHashMap::default(), unfit }
    }

    /// Whether the variable can still be given a place.
    pub fn is_free(&self, variable: Variable) -> bool {
        !self.unfit.contains(&variable) && !self.places.contains_key(&variable)
    }

    /// An array that is empty so far.
    pub fn declare(&mut self, code: &mut Code, name: &str, ty: Type) -> usize {
        let declaration = Declaration { name: name.into(), ty: SourceType::Void };
        let id =
            code.tree.locals.push(Array { layout: Local { size: 0, align: ty.bytes() }, declaration, zeroed: false });
        self.declared.push((id, ty, 0));
        self.declared.len() - 1
    }

    /// Gives free variables the next places in an array, and gives the address of the first.
    pub fn append(&mut self, code: &mut Code, array: usize, members: &[Variable]) -> Expr {
        let (id, ty, length) = &mut self.declared[array];
        let base = code.op(Op::Address(Symbol::Local(*id)), Type::I64, &[]);
        for &member in members {
            let index = code.int(*length as i128);
            self.places.insert(member, Place { array, index: *length, address: code.element(base, ty.bytes(), index) });
            *length += 1;
        }
        let (local, sign) = (&mut code.tree.locals[*id], if ty.is_float() { Sign::Signed } else { Sign::Unsigned });
        local.declaration.ty = SourceType::Array(Box::new(SourceType::scalar(*ty, sign)), *length as u64);
        local.layout.size = ty.bytes() * *length as u32;
        self.places[&members[0]].address
    }

    /// The address of the first of the variables, if they lie one after another.
    pub fn row(&self, members: &[Variable]) -> Option<Expr> {
        let first = self.places.get(members.first()?)?;
        let follows =
            |(member, index)| self.places.get(member).is_some_and(|it| (it.array, it.index) == (first.array, index));
        members.iter().zip(first.index..).all(follows).then_some(first.address)
    }

    /// Turns the reads and assignments of the variables into loads and stores.
    pub fn apply(self, code: &mut Code, statements: &mut Vec<Statement>) {
        let access = |place: &Place| {
            let (_, ty, _) = self.declared[place.array];
            Access::plain(Space::Local, ty)
        };
        for_each_list(statements, &mut |list| {
            for statement in std::mem::take(list) {
                match statement.kind {
                    StatementKind::Assign(mut pairs)
                        if pairs.iter().any(|&(target, _)| self.places.contains_key(&target)) =>
                    {
                        pairs.retain(|&(target, value)| code.as_variable(value) != Some(target));
                        pairs.sort_by_key(|it| self.places.get(&it.0).map(|it| (it.array, it.index)));
                        for (variable, value) in crate::ssa::assignments::in_order(code, pairs) {
                            let kind = self.places.get(&variable).map_or(
                                StatementKind::Assign(vec![(variable, value)]),
                                |place| {
                                    let (effect, operands) = (Effect::Store(access(place)), vec![place.address, value]);
                                    StatementKind::Effect { effect, operands, results: Vec::new() }
                                },
                            );
                            list.push(Statement { kind, lines: statement.lines.clone() });
                        }
                    }
                    _ => list.push(statement),
                }
            }
        });
        let mut places: Vec<_> = self.places.iter().collect();
        places.sort_unstable_by_key(|&(_, place)| (place.array, place.index));
        let mut reads: Substitution =
            places.into_iter().map(|(&it, place)| (code.read(it), code.load(access(place), place.address))).collect();
        code.substitute_all(statements, &mut reads);
        take_zeroing(code, statements);
    }
}

/// Whether this loads a fixed element of a local array, which is as good as a variable.
pub fn is_fixed_element(code: &Code, load: Expr) -> bool {
    if !matches!(code[load].kind, Kind::Load(_)) {
        return false;
    }
    let (mut address, mut offset) = (code[load].operands[0], 0);
    while let (Kind::Element(size), &[base, index]) = (code[address].kind, &code[address].operands[..])
        && let Some(index) = code.as_signed(index)
    {
        (address, offset) = (base, offset + index * i128::from(size));
    }
    matches!(code.op_of(address), Some(Op::Address(Symbol::Local(id))) if (0..code.tree.locals[id].layout.size.into()).contains(&offset))
}

/// An array whose elements are cleared before their first use, outside any loop, is declared `= {}` instead.
fn take_zeroing(code: &mut Code, statements: &mut Vec<Statement>) {
    if !has_label(statements) {
        Zeroing { code, used: FxHashSet::default(), written: FxHashSet::default() }.list(statements);
    }
}

struct Zeroing<'a, 'm> {
    code: &'a mut Code<'m>,
    /// The arrays of which any element may have been used.
    used: FxHashSet<LocalId>,
    /// The bytes of the others that have been stored.
    written: FxHashSet<(LocalId, i128)>,
}

impl Zeroing<'_, '_> {
    fn list(&mut self, statements: &mut Vec<Statement>) {
        statements.retain_mut(|statement| {
            let mut uses = statement.expressions().to_vec();
            if let Some((id, bytes)) = self.stored_bytes(statement) {
                let is_fresh = !self.used.contains(&id) && bytes.clone().all(|it| !self.written.contains(&(id, it)));
                let array = &mut self.code.tree.locals[id];
                if is_fresh
                    && array.declaration.ty != SourceType::Void
                    && self.code.tree.expressions.as_constant(uses[1]) == Some(0)
                {
                    array.zeroed = true;
                    return false;
                }
                self.written.extend(bytes.map(|it| (id, it)));
                uses.remove(0);
            } else if !matches!(statement.kind, StatementKind::If { .. }) {
                uses = expressions_in(std::slice::from_ref(statement));
            }
            self.used.extend(self.code.reachable(uses).into_iter().filter_map(|it| as_local(self.code, it)));
            if let StatementKind::If { then, otherwise, .. } = &mut statement.kind {
                [then, otherwise].into_iter().for_each(|arm| self.list(arm));
            }
            true
        });
    }

    /// Those of a store to a fixed element.
    fn stored_bytes(&self, statement: &Statement) -> Option<(LocalId, Range<i128>)> {
        let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &statement.kind else {
            return None;
        };
        let address = &self.code[operands[0]];
        let (Kind::Element(size), &[base, index]) = (address.kind, &address.operands[..]) else { return None };
        let start = self.code.as_signed(index)? * i128::from(size);
        Some((as_local(self.code, base)?, start..start + i128::from(access.bytes())))
    }
}

fn as_local(code: &Code, address: Expr) -> Option<LocalId> {
    if let Some(Op::Address(Symbol::Local(id))) = code.op_of(address) { Some(id) } else { None }
}
