//! Generalises the copies of an unrolled body to one template, with a hole for each index or guard that differs.

use reloom_analysis::{Code, branch, commutes};
use reloom_ir::tree::{Expr, Kind, Loop, Operands, Statement, StatementKind, Variable};
use reloom_ir::{Lines, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::column::Copies;
use super::order::loaded_offsets;
use super::packs::as_packed;
use super::packs::{Pack, can_be_element};
use super::shape::{Shapes, with_index, without_guard};

/// The holes of the conditions under which something is evaluated, and whether each holds there.
type Guards = Vec<(usize, bool)>;

pub(super) struct Hole {
    /// What stands for it in the template.
    pub placeholder: Expr,
    pub values: Copies<Expr>,
    pub guards: Guards,
    /// It is the index of an element.
    pub is_index: bool,
    /// That element is in shared memory, so its address has 32 bits.
    pub is_shared: bool,
}

pub(super) struct Template {
    pub body: Vec<Statement>,
    pub holes: Vec<Hole>,
    /// The body has the first variable of each. It is right only once these are arrays.
    pub packs: Vec<Pack>,
}

pub(super) fn generalise(code: &mut Code, shapes: &mut Shapes, copies: &[Vec<Statement>]) -> Option<Template> {
    let mut generaliser = Generaliser {
        code,
        shapes,
        holes: Vec::new(),
        packs: Vec::new(),
        guards: Vec::new(),
        is_shared: false,
        known: FxHashMap::default(),
    };
    let body = generaliser.list(&copies.iter().map(|it| Some(&it[..])).collect())?;
    Some(Template { body, holes: generaliser.holes, packs: generaliser.packs })
}

struct Generaliser<'a, 'm> {
    code: &'a mut Code<'m>,
    shapes: &'a mut Shapes,
    holes: Vec<Hole>,
    packs: Vec<Pack>,
    guards: Guards,
    is_shared: bool,
    known: FxHashMap<(Copies<Expr>, Guards), Expr>,
}

fn map<A: Copy, B>(copies: &Copies<A>, mut change: impl FnMut(A) -> Option<B>) -> Option<Copies<B>> {
    copies.iter().map(|copy| copy.map_or(Some(None), |it| change(it).map(Some))).collect()
}

impl Generaliser<'_, '_> {
    fn list(&mut self, copies: &Copies<&[Statement]>) -> Option<Vec<Statement>> {
        let length = copies.iter().flatten().next()?.len();
        (0..length).map(|at| self.guarded(&map(copies, |it| (it.len() == length).then(|| &it[at]))?)).collect()
    }

    /// A copy whose guard always holds has lost it.
    fn guarded(&mut self, copies: &Copies<&Statement>) -> Option<Statement> {
        let truth = self.code.truth(true);
        let parts = map(copies, |it| Some(without_guard(self.code, it)))?;
        let guards = map(&parts, |(guard, _)| Some(guard.unwrap_or(truth)))?;
        if guards.iter().flatten().all(|&it| it == truth) {
            return self.statement(copies);
        }
        let inner = map(&parts, |(_, statement)| Some(statement))?;
        let (hole, condition) = (self.holes.len(), self.hole(guards, false));
        let statement = self.under(hole, true, |this| this.guarded(&inner))?;
        Some(branch(condition, vec![statement], Vec::new(), Lines::default()))
    }

    fn under<T>(&mut self, hole: usize, holds: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.guards.push((hole, holds));
        let result = work(self);
        self.guards.pop();
        result
    }

    fn statement(&mut self, copies: &Copies<&Statement>) -> Option<Statement> {
        let first = *copies.iter().flatten().next()?;
        let (targets, count) = (first.targets(), first.expressions().len());
        let alike = |it: &Statement| match (&it.kind, &first.kind) {
            (StatementKind::Effect { effect: a, .. }, StatementKind::Effect { effect: b, .. }) => a == b,
            (StatementKind::Loop(a), StatementKind::Loop(b)) => header(a) == header(b),
            (StatementKind::Assign(_), StatementKind::Assign(_))
            | (StatementKind::If { .. }, StatementKind::If { .. })
            | (StatementKind::Break, StatementKind::Break)
            | (StatementKind::Return(_), StatementKind::Return(_)) => true,
            _ => false,
        };
        let expressions = map(copies, |it| {
            Some(it.expressions()).filter(|own| own.len() == count && it.targets().len() == targets.len() && alike(it))
        })?;
        for at in 0..targets.len() {
            self.pack(copies.iter().flatten().map(|it| it.targets()[at]))?;
        }
        let mut template = first.clone();
        for (at, slot) in template.expressions_mut().into_iter().enumerate() {
            let column: Copies<Expr> = expressions.iter().map(|it| it.as_ref().map(|it| it[at])).collect();
            // A counter's range does not hold in its loop's header, where holes would be filled by that range.
            if matches!(first.kind, StatementKind::Loop(_)) && column.iter().flatten().any(|it| it != slot) {
                return None;
            }
            *slot = self.expression(column, false)?;
        }
        for (at, body) in template.bodies_mut().into_iter().enumerate() {
            let bodies = map(copies, |it| Some(&it.bodies()[at][..]))?;
            *body = self.list(&bodies)?;
        }
        copies.iter().flatten().for_each(|it| template.lines.merge(&it.lines));
        Some(template)
    }

    /// Notes the variables in one place of the copies, unless they are all one.
    fn pack(&mut self, variables: impl Iterator<Item = Variable>) -> Option<()> {
        let mut seen = FxHashSet::default();
        let pack: Vec<Variable> = variables.filter(|&it| seen.insert(it)).collect();
        if pack.len() > 1 {
            let ty = self.code.tree.variables[pack[0]].ty;
            if !pack.iter().all(|&it| self.code.tree.variables[it].ty == ty && can_be_element(self.code, it)) {
                return None;
            }
            self.propose(Pack::Variables(pack));
        }
        Some(())
    }

    fn propose(&mut self, pack: Pack) {
        self.packs.extend((!self.packs.contains(&pack)).then_some(pack));
    }

    fn hole(&mut self, values: Copies<Expr>, is_index: bool) -> Expr {
        let ty = values.iter().flatten().map(|&it| self.code.ty(it)).max().unwrap_or(Type::I32);
        let placeholder: Variable = self.code.variable(ty);
        let placeholder = self.code.read(placeholder);
        self.holes.push(Hole { placeholder, values, guards: self.guards.clone(), is_index, is_shared: self.is_shared });
        placeholder
    }

    fn expression(&mut self, copies: Copies<Expr>, is_index: bool) -> Option<Expr> {
        let first = *copies.iter().flatten().next()?;
        if copies.iter().flatten().all(|&it| it == first) {
            return Some(first);
        }
        let key = (copies, self.guards.clone());
        if let Some(&known) = self.known.get(&key).filter(|_| !is_index) {
            return Some(known);
        }
        let ((copies, _), mut lines) = (&key, Lines::default());
        let general = self.differing(copies, first, is_index)?;
        copies.iter().flatten().for_each(|&it| lines.insert(self.code.tree.expressions.lines(it).first()));
        self.code.tree.expressions.add_lines(general, &lines);
        self.known.extend((!is_index).then_some((key, general)));
        Some(general)
    }

    fn differing(&mut self, copies: &Copies<Expr>, first: Expr, is_index: bool) -> Option<Expr> {
        let present = || copies.iter().flatten().copied();
        let is_address = matches!(self.code[first].kind, Kind::Element(_));
        if is_index && !is_address {
            // Data in an index, the same in every copy, is one more atom; data that differs needs a template of its own.
            let is_data = |code: &mut Code, atom: Expr| {
                let is_field = matches!(code.op_of(atom), Some(Op::And | Op::Shr(_))) && !code.is_index_like(atom);
                is_field || code.summary(atom).has_load
            };
            let data = |code: &mut Code, it: Expr| {
                let sum = code.sum(it);
                code.narrowed(&sum).atoms().filter(|&atom| is_data(code, atom)).collect::<Vec<_>>()
            };
            let own = data(self.code, first);
            if present().all(|it| data(self.code, it) == own) {
                return Some(self.hole(copies.clone(), true));
            }
        } else if present().any(|it| self.code.ty(it) != self.code.ty(first)) {
            return None;
        } else if !is_address
            && present().all(|it| self.code.is_index_like(it) && !self.code.is_pointer(it))
            && (self.code.ty(first) == Type::Bool
                || present().all(|it| fields(self.code, it) == fields(self.code, first)))
        {
            return Some(self.hole(copies.clone(), false));
        }
        if let Some(variables) = present().map(|it| self.code.as_variable(it)).collect::<Option<Vec<_>>>() {
            return self.pack(variables.into_iter()).map(|()| first);
        }
        if let Some(mut arrays) = present().map(|it| as_packed(self.code, it)).collect::<Option<Vec<_>>>() {
            let (locals, mut seen) = (&self.code.tree.locals, FxHashSet::default());
            arrays.retain(|&it| seen.insert(it));
            let are_alike = arrays.iter().all(|&it| locals[it] == locals[arrays[0]]);
            return are_alike.then(|| self.propose(Pack::Arrays(arrays))).map(|()| first);
        }
        let is_choice = |code: &mut Code, it: Expr| {
            code.operands_of(it, Op::Select).filter(|&[condition, ..]: &[Expr; 3]| code.is_index_like(condition))
        };
        if let Some(model) = present().find_map(|it| is_choice(self.code, it)) {
            return self.choice(copies, model);
        }
        // The copy that the compiler simplified least.
        let fullest = present().rev().max_by_key(|&it| index_operations(self.code, it))?;
        let model = self.code[fullest].clone();
        let operands = map(copies, |it| self.with_identity(it, fullest).or_else(|| self.aligned(it, fullest)))?;
        let column = |at: usize| operands.iter().map(|it| it.as_ref().map(|it| it[at])).collect();
        let general: Operands = (0..model.operands.len())
            .map(|at| {
                self.is_shared = model.ty == Type::I32;
                self.expression(column(at), is_address && at == 1)
            })
            .collect::<Option<_>>()?;
        Some(self.code.intern(model.kind, model.ty, &general))
    }

    /// The operands with which the model's last operation does nothing to a copy that has lost it, as in `x >> 0`.
    fn with_identity(&mut self, copy: Expr, model: Expr) -> Option<Operands> {
        let (op, _) = with_index(self.code, model)?;
        if copy != self.code[model].operands[0] && with_index(self.code, copy).is_some_and(|(own, _)| own == op) {
            return None;
        }
        let second = self.code[model].operands[1];
        let identity = match op {
            Op::And => Some(second).filter(|&it| {
                self.code.as_bits(it).is_some_and(|mask| self.code.summary(copy).possible_bits & !mask == 0)
            })?,
            _ => self.code.constant(self.code.ty(second), 0),
        };
        Some([copy, identity][..].into())
    }

    /// The operands of `copy`, in the order that matches the model's.
    fn aligned(&mut self, copy: Expr, model: Expr) -> Option<Operands> {
        let (mut own, wanted) = (self.code[copy].clone(), self.code[model].clone());
        if commutes(own.kind) && own.kind == wanted.kind {
            let [a, b, first] =
                [own.operands[0], own.operands[1], wanted.operands[0]].map(|it| self.shapes.of(self.code, it));
            let is_crossed = own.operands[1] == wanted.operands[0] || own.operands[0] == wanted.operands[1];
            let [own_rows, other_rows, wanted_rows] =
                [own.operands[0], own.operands[1], wanted.operands[0]].map(|it| {
                    let (rows, _) = if a == b { loaded_offsets(self.code, it) } else { Default::default() };
                    rows
                });
            if a != first && b == first
                || own_rows != wanted_rows && other_rows == wanted_rows
                || a == b && is_crossed && self.code[own.operands[0]].operands.is_empty()
            {
                own.operands.swap(0, 1);
            }
        }
        (own.kind == wanted.kind && own.ty == wanted.ty && own.operands.len() == wanted.operands.len())
            .then_some(own.operands)
    }

    /// A copy whose choice was decided has just one of the arms.
    fn choice(&mut self, copies: &Copies<Expr>, [_, then, otherwise]: [Expr; 3]) -> Option<Expr> {
        let wanted = [then, otherwise].map(|it| self.shapes.of(self.code, it));
        let parts = map(copies, |copy| {
            Some(
                match self
                    .code
                    .operands_of(copy, Op::Select)
                    .filter(|&[it, ..]: &[Expr; 3]| self.code.is_index_like(it))
                {
                    Some([condition, a, b]) if wanted[0] != wanted[1] && self.shapes.of(self.code, a) == wanted[1] => {
                        [Some(self.code.not(condition)), Some(b), Some(a)]
                    }
                    Some(parts) => parts.map(Some),
                    None if self.shapes.of(self.code, copy) == wanted[1] => {
                        [Some(self.code.truth(false)), None, Some(copy)]
                    }
                    None => [Some(self.code.truth(true)), Some(copy), None],
                },
            )
        })?;
        let column = |at: usize| -> Copies<Expr> { parts.iter().map(|it| it.and_then(|it| it[at])).collect() };
        let (hole, condition) = (self.holes.len(), self.hole(column(0), false));
        let then = self.under(hole, true, |this| this.expression(column(1), false))?;
        let otherwise = self.under(hole, false, |this| this.expression(column(2), false))?;
        Some(self.code.intern(Kind::Op(Op::Select), self.code.ty(then), &[condition, then, otherwise]))
    }
}

/// Copies that read other fields of a parameter walk along an array in it.
fn fields(code: &Code, expr: Expr) -> Vec<Expr> {
    let mut found = code.tree.expressions.search_where([expr], |it| code.summary(it).has_field);
    found.retain(|&it| matches!(code[it].kind, Kind::Load(_)));
    found.sort_unstable();
    found
}

fn index_operations(code: &mut Code, expr: Expr) -> usize {
    std::iter::successors(Some(expr), |&it| with_index(code, it).map(|(_, operand)| operand)).count()
}

fn header(it: &Loop) -> [bool; 4] {
    [it.start.is_some(), it.condition.is_some(), it.step.is_some(), it.tests_last]
}
