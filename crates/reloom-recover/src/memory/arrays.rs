//! Moves variables into local arrays.

use reloom_analysis::{Code, Substitution, expressions_in, for_each_list};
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

/// An array that is cleared before its first use, outside any loop, is declared `= {}` instead.
fn take_zeroing(code: &mut Code, statements: &mut Vec<Statement>) {
    fn visit(code: &mut Code, statements: &mut Vec<Statement>, used: &mut FxHashSet<LocalId>) {
        let local = |code: &Code, it: Expr| {
            if let Some(Op::Address(Symbol::Local(id))) = code.op_of(it) { Some(id) } else { None }
        };
        statements.retain_mut(|statement| {
            match &mut statement.kind {
                StatementKind::Effect { effect: Effect::Store(_), operands, .. }
                    if code.as_bits(operands[1]) == Some(0) && matches!(code[operands[0]].kind, Kind::Element(_)) =>
                {
                    let fresh = local(code, code[operands[0]].operands[0])
                        .filter(|id| !used.contains(id) && code.tree.locals[*id].declaration.ty != SourceType::Void);
                    if let Some(id) = fresh {
                        code.tree.locals[id].zeroed = true;
                        return false;
                    }
                }
                StatementKind::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|arm| visit(code, arm, used))
                }
                _ => {}
            }
            used.extend(
                code.reachable(expressions_in(std::slice::from_ref(statement)))
                    .into_iter()
                    .filter_map(|it| local(code, it)),
            );
            true
        });
    }
    visit(code, statements, &mut FxHashSet::default());
}
