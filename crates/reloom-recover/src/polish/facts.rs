//! Tells the printer where signed arithmetic cannot overflow, and which values are never negative.
//!
//! A fact is attached to an expression, so it must hold at every place that evaluates it. It comes from ranges and the
//! guards around that place, or from the promise, where every path goes on to use the value as an `int` index.

use reloom_analysis::{
    Code, Definitions, ExprMap, Known, Linear, Range, Substitution, assigned_in, contains, definitions, expressions_in,
    has_jump, has_label,
};
use reloom_ir::tree::{Expr, Facts, Kind, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::counters::steps_without_wrap;

/// Of data, a guard can say something only where it is a value or two: `x + 1`.
const LONGEST_DATA: u32 = 3;

pub fn establish(code: &mut Code, statements: &[Statement]) {
    code.find_counters(statements);
    let definitions = definitions(statements);
    let counters: FxHashSet<Variable> = code.ranged_variables().collect();
    let sole = definitions.iter().filter(|(_, values)| matches!(values[..], [Some(_)])).map(|(&it, _)| it).collect();
    let joined = code.joined_ranges(&definitions);
    let range_checked = range_checked(code, statements, &definitions);
    let mut walker =
        Walker { code, sole, joined, range_checked, indices: FxHashSet::default(), facts: ExprMap::default() };
    if !walker.code.options.exact && !has_label(statements) {
        walker.anticipate(statements, FxHashSet::default());
    }
    walker.list(statements, Known::default());
    for expr in walker.facts.keys() {
        walker.code.tree.facts[expr] = walker.facts[expr];
    }
    super::signs::choose(walker.code, statements, &definitions, &counters);
}

/// The sums of loaded data that the code compares. One that is checked before it is used as an index may have wrapped.
fn range_checked(code: &mut Code, statements: &[Statement], definitions: &Definitions) -> FxHashSet<Linear> {
    let value = |code: &Code, it: Expr| match code.as_variable(it).and_then(|it| definitions.get(&it)).map(|it| &it[..])
    {
        Some(&[Some(value)]) => value,
        _ => it,
    };
    let nodes = code.reachable(expressions_in(statements));
    let comparisons = nodes.into_iter().filter(|&it| matches!(code.op_of(it), Some(Op::Compare(..))));
    let mut words: Vec<Expr> = comparisons.flat_map(|it| code[it].operands.clone()).map(|it| value(code, it)).collect();
    words.retain(|&it| {
        let is_loaded = |leaf: &Expr| matches!(code[value(code, *leaf)].kind, Kind::Load(_));
        let is_sum = code.ty(it) == Type::I32 && matches!(code.op_of(it), Some(Op::Add | Op::Mul));
        is_sum && code.reachable([it]).iter().any(is_loaded)
    });
    words.into_iter().map(|it| code.sum(it).without_constant()).collect()
}

struct Walker<'a, 'm> {
    code: &'a mut Code<'m>,
    /// The variables that one assignment sets.
    sole: FxHashSet<Variable>,
    /// The range of each that is assigned several times.
    joined: FxHashMap<Variable, Range>,
    range_checked: FxHashSet<Linear>,
    /// The assignments whose value every path goes on to use as an index.
    indices: FxHashSet<(*const Statement, Variable)>,
    facts: ExprMap<Facts>,
}

/// What the promise says of an expression, where it stands.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    /// It is the address of an access.
    Address,
    /// It is a sign-extended index in such an address, or a term of one.
    Index,
}

impl Walker<'_, '_> {
    /// What a variable must be used as, for the promise to say anything of its value.
    fn role_when_used(&self, variable: Variable) -> Role {
        if self.code.tree.variables[variable].points_into.is_some() { Role::Address } else { Role::Index }
    }

    /// What the operand at this position is to a node with this role.
    fn role_of_operand(&mut self, node: Expr, role: Role, at: usize) -> Role {
        let code = &mut *self.code;
        let operand = code[node].operands[at];
        match (code[node].kind, role) {
            (Kind::Load(_), _) => Role::Address,
            (_, Role::Value) => Role::Value,
            _ if code.options.exact => Role::Value,
            (Kind::Element(_) | Kind::Member(_), _) if at == 0 => Role::Address,
            (Kind::Element(_) | Kind::Op(Op::Extend(Sign::Signed)), Role::Address) if code.ty(operand) == Type::I32 => {
                if self.is_plain(operand) {
                    Role::Index
                } else {
                    Role::Value
                }
            }
            (Kind::Element(_) | Kind::Op(Op::Add | Op::Sub | Op::Mul), _) => role,
            (Kind::Op(Op::Select), _) if at > 0 => role,
            _ => Role::Value,
        }
    }

    /// Whether the index only scales and adds, the named values in it included.
    fn is_plain(&mut self, index: Expr) -> bool {
        let code = &mut *self.code;
        let operands = code[index].operands.clone();
        match code.op_of(index) {
            Some(Op::Sub) => {
                let is_small = |it: &Expr| code.range(*it).is_small();
                operands.iter().any(is_small) && operands.iter().all(|&it| self.is_plain(it))
            }
            Some(Op::Add | Op::Mul) => {
                let is_checked =
                    !self.range_checked.is_empty() && self.range_checked.contains(&code.sum(index).without_constant());
                !is_checked && operands.iter().all(|&it| self.is_plain(it))
            }
            // Compilers write `a - b - 1` as `a + ~b`.
            Some(Op::Not | Op::Neg) => code.range(operands[0]).is_small(),
            Some(Op::Select) => operands[1..].iter().all(|&it| self.is_plain(it)),
            Some(Op::Constant(_) | Op::Truncate) => {
                let sum = code.sum(index);
                code.is_plain_index(&sum)
            }
            _ => true,
        }
    }

    /// Adds the variables that evaluating the expression is certain to use as terms of an index.
    fn used_as_index(&mut self, expr: Expr, role: Role, found: &mut FxHashSet<Variable>) {
        if !self.code.summary(expr).has_variable {
            return;
        }
        found.extend(self.code.as_variable(expr).filter(|&it| role == self.role_when_used(it)));
        let certain = if self.code.is_lazy(expr) { 1 } else { self.code[expr].operands.len() };
        for at in 0..certain {
            let role = self.role_of_operand(expr, role, at);
            self.used_as_index(self.code[expr].operands[at], role, found);
        }
    }

    /// From the variables that every path uses as indices after the statements, those that it does before them.
    fn anticipate(&mut self, statements: &[Statement], mut used: FxHashSet<Variable>) -> FxHashSet<Variable> {
        for statement in statements.iter().rev() {
            match &statement.kind {
                StatementKind::Loop(it) => {
                    used = self.anticipate_loop(statement, it, used);
                    continue;
                }
                StatementKind::If { .. } | StatementKind::Switch { .. } => {
                    let arms = statement.bodies().into_iter().map(|arm| self.anticipate(arm, used.clone()));
                    used = arms.reduce(|all, arm| &all & &arm).unwrap_or_default();
                }
                StatementKind::Assign(pairs) => {
                    self.anticipate_assignment(statement, pairs, &mut used);
                    continue;
                }
                StatementKind::Effect { effect, results, .. } if !may_not_return(effect) => {
                    used.retain(|it| !results.contains(it));
                }
                _ => used.clear(),
            }
            for (expr, role) in roots(statement) {
                self.used_as_index(expr, role, &mut used);
            }
        }
        used
    }

    fn anticipate_assignment(
        &mut self,
        statement: &Statement,
        pairs: &[(Variable, Expr)],
        used: &mut FxHashSet<Variable>,
    ) {
        let roles: Vec<bool> =
            pairs.iter().map(|&(variable, value)| used.remove(&variable) && self.is_plain(value)).collect();
        for (&(variable, value), is_index) in pairs.iter().zip(roles) {
            self.indices.extend(is_index.then_some((std::ptr::from_ref(statement), variable)));
            self.used_as_index(value, if is_index { self.role_when_used(variable) } else { Role::Value }, used);
        }
    }

    fn anticipate_loop(
        &mut self,
        statement: &Statement,
        it: &Loop,
        mut after: FxHashSet<Variable>,
    ) -> FxHashSet<Variable> {
        let (mut assigned, inside) = (assigned_in(&it.body), self.anticipate(&it.body, FxHashSet::default()));
        assigned.extend(statement.targets());
        let stops =
            |kind: &StatementKind| matches!(kind, StatementKind::Effect { effect, .. } if may_not_return(effect));
        after.retain(|it| !assigned.contains(it));
        if has_jump(&it.body) || contains(&it.body, &stops) {
            after.clear();
        }
        let mut first: Substitution =
            it.start.iter().map(|&(counter, start)| (self.code.read(counter), start)).collect();
        let test = it.condition.filter(|_| !it.tests_last).map(|test| self.code.substitute(test, &mut first));
        if test.is_none_or(|test| Known::default().decide(self.code, test) == Some(true)) {
            after.extend(inside);
        }
        self.anticipate_assignment(statement, it.start.as_slice(), &mut after);
        after
    }

    fn list(&mut self, statements: &[Statement], mut known: Known) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Assign(pairs) => self.assignment(statement, pairs, &known),
                StatementKind::Loop(it) => self.repeat(statement, it, &known),
                _ => roots(statement).into_iter().for_each(|(expr, role)| _ = self.visit(expr, role, &known)),
            }
            match &statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    for (holds, arm) in
                        [(true, then), (false, otherwise)].into_iter().filter(|(_, arm)| !arm.is_empty())
                    {
                        let known = known.under(self.code, *condition, holds);
                        self.list(arm, known);
                    }
                }
                StatementKind::Switch { .. } => {
                    statement.bodies().into_iter().for_each(|arm| self.list(arm, known.clone()))
                }
                _ => {}
            }
            known.pass(self.code, statement);
        }
    }

    fn assignment(&mut self, statement: &Statement, pairs: &[(Variable, Expr)], known: &Known) {
        for &(variable, value) in pairs {
            let is_index = self.indices.contains(&(std::ptr::from_ref(statement), variable));
            let range = self.visit(value, if is_index { self.role_when_used(variable) } else { Role::Value }, known);
            // Nothing has read the variable yet, so no range has been worked out from it.
            if self.sole.contains(&variable) && self.code.ty(value).is_integer() && self.code.lanes(value) == 1 {
                self.code.set_range(variable, Some(range));
            }
        }
    }

    fn repeat(&mut self, statement: &Statement, it: &Loop, known: &Known) {
        self.assignment(statement, it.start.as_slice(), known);
        let mut inside = known.in_loop(self.code, it);
        let mut outside = known.clone();
        outside.pass(self.code, statement);
        let stepping = steps_without_wrap(self.code, &outside, it);
        if let (Some((counter, step)), Some((started, start))) = (&stepping, it.start)
            && started == *counter
            && !self.code.mentions(start, &assigned_in(std::slice::from_ref(statement)))
        {
            let start = self.code.sum(start);
            let start = known.value(self.code, &start, self.code.tree.variables[started].ty, Sign::Signed);
            let distance = Linear::atom(self.code.read(started)).minus(&start);
            for direction in [1, -1] {
                if outside.proves(self.code, &step.times(direction)) {
                    [&mut inside, &mut outside]
                        .into_iter()
                        .for_each(|it| it.assume_bound(self.code, distance.times(direction)));
                }
            }
        }
        if let Some(test) = it.condition {
            self.test(test, it, &outside);
        }
        self.list(&it.body, inside.clone());
        if let Some((_, next)) = it.step {
            inside.forget(self.code, &assigned_in(&it.body));
            let is_one_addition = self.code[next]
                .operands
                .iter()
                .any(|&it| self.code.as_variable(it) == stepping.as_ref().map(|(it, _)| *it));
            self.visit_node(next, Role::Value, &inside, stepping.is_some() && is_one_addition);
        }
    }

    /// The last test sees a counter one step past its range.
    fn test(&mut self, test: Expr, it: &Loop, known: &Known) {
        let ranged = it.step.and_then(|(counter, next)| Some((counter, next, self.code.range_of_variable(counter)?)));
        let Some((counter, next, range)) = ranged.filter(|&(counter, ..)| {
            self.code[test]
                .operands
                .iter()
                .any(|&side| self.code.as_variable(side).is_none() && self.code.variables_in([side]).contains(&counter))
        }) else {
            self.visit(test, Role::Value, known);
            return;
        };
        let beyond = self.code.range(next);
        for range in [range.union(beyond), range] {
            self.code.set_range(counter, Some(range));

            if beyond.is_within(range) {
                self.visit(test, Role::Value, known);
            }
        }
    }

    /// Gives the range of an integer, read as signed.
    fn visit(&mut self, expr: Expr, role: Role, known: &Known) -> Range {
        self.visit_node(expr, role, known, false)
    }

    fn visit_node(&mut self, expr: Expr, role: Role, known: &Known, is_proved: bool) -> Range {
        let node = self.code[expr].clone();
        let (op, whole) = (self.code.op_of(expr), Range::of(node.ty));
        let mut ranges = smallvec::SmallVec::<[Range; 4]>::new();
        for (at, &operand) in node.operands.iter().enumerate() {
            let role = self.role_of_operand(expr, role, at);
            let is_guarded = at > 0 && self.code.is_lazy(expr) && !self.code[operand].operands.is_empty();
            let guarded = is_guarded.then(|| known.under(self.code, node.operands[0], at == 1 && op != Some(Op::Or)));
            ranges.push(self.visit(operand, role, guarded.as_ref().unwrap_or(known)));
        }
        if !node.ty.is_integer() {
            return whole;
        }
        let from = node.operands.first().map_or(node.ty, |&it| self.code.ty(it));
        let mut unwrapped = match op {
            Some(op) if !node.operands.is_empty() => Range::of_operation(op, node.ty, from, |at| ranges[at]),
            _ => {
                self.code.as_variable(expr).and_then(|it| self.joined.get(&it).copied()).or(Some(self.code.range(expr)))
            }
        };
        let is_open = unwrapped.is_none_or(|it| !it.is_within(Range { low: 0, ..whole }));
        if is_open && let Some(exact) = self.exact(expr, known) {
            let range = known.range(self.code, &exact);
            unwrapped = unwrapped.map_or(Some(range), |it| it.intersect(range)).or(unwrapped);
        }
        let is_promised = role == Role::Index && matches!(op, Some(Op::Add | Op::Sub | Op::Mul));
        let no_overflow = is_proved || is_promised || unwrapped.is_some_and(|it| it.is_within(whole));
        let range = unwrapped.filter(|_| no_overflow).and_then(|it| it.intersect(whole)).unwrap_or(whole);
        let count = matches!(op, Some(Op::Shl | Op::Shr(_))).then(|| ranges[1]);
        let count_in_range = count.is_some_and(|it| it.is_within(Range::below(node.ty.bits().into())));
        let all = self.facts.get_or_insert(expr, Facts { non_negative: true, no_overflow: true, count_in_range: true });
        all.non_negative &= range.low >= 0;
        all.no_overflow &= no_overflow;
        all.count_in_range &= count_in_range;
        range
    }

    /// What a leaf is, or what a sum would be if it could not overflow.
    fn exact(&mut self, expr: Expr, known: &Known) -> Option<Linear> {
        let code = &mut *self.code;
        let (ty, operands) = (code.ty(expr), code[expr].operands.clone());
        if ty.bits() < 32
            || !code.is_index_like(expr) && code.size(expr) > LONGEST_DATA
            || code.pointer_under(expr).is_some()
        {
            return None;
        }
        let (op, mut value) = (code.op_of(expr), |it: Expr| {
            let sum = code.sum(it);
            known.value(code, &sum, ty, Sign::Signed)
        });
        match (op, &operands[..]) {
            (Some(Op::Add), &[a, b]) => Some(value(a).plus(&value(b), 1)),
            (Some(Op::Sub), &[a, b]) => Some(value(a).minus(&value(b))),
            (Some(Op::Neg), &[a]) => Some(value(a).times(-1)),
            (_, []) if !known.is_empty() => Some(value(expr)),
            _ => None,
        }
    }
}

fn may_not_return(effect: &Effect) -> bool {
    matches!(effect, Effect::Exit | Effect::Trap | Effect::Call(_) | Effect::CallIndirect(_) | Effect::Assembly(_))
}

/// The statement's own expressions, each with its role.
fn roots(statement: &Statement) -> Vec<(Expr, Role)> {
    let accesses = match &statement.kind {
        StatementKind::Effect { effect, .. } => usize::from(effect.access().is_some()),
        _ => 0,
    };
    let role = |(at, expr): (usize, Expr)| (expr, if at < accesses { Role::Address } else { Role::Value });
    statement.expressions().into_iter().enumerate().map(role).collect()
}
