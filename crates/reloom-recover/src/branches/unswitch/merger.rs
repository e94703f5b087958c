//! Makes one list of statements of two arms, with a choice wherever they differ.

use reloom_analysis::{Code, Range, Substitution, assign, assigned_in, branch, commutes, expressions_in, has_effect};
use reloom_ir::tree::{Expr, Kind, Loop, Operands, Statement, StatementKind, Variable};
use reloom_ir::{FloatMode, Lines, Op, Space, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{align, is_kin};
use crate::loops::waits::is_idling;

/// How many pairs of expressions may be compared for one branch.
const MOST_PAIRS: usize = 4000;

pub(super) struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    condition: Expr,
    lines: Lines,
    shared: &'a FxHashSet<Variable>,
    known: FxHashMap<(Expr, Expr), Option<Expr>>,
    /// The variables that only one arm has.
    pub lone: FxHashSet<Variable>,
    /// The ranges that variables had before they served both arms.
    pub old_ranges: Vec<(Variable, Option<Range>)>,
}

impl<'a, 'm> Merger<'a, 'm> {
    pub fn new(code: &'a mut Code<'m>, condition: Expr, lines: Lines, shared: &'a FxHashSet<Variable>) -> Self {
        let (known, lone, old_ranges) = Default::default();
        Self { code, condition, lines, shared, known, lone, old_ranges }
    }

    /// `variable` is to stand for `other` too.
    pub fn join_ranges(&mut self, variable: Variable, other: Variable) {
        let [own, theirs] = [variable, other].map(|it| self.code.range_of_variable(it));
        self.old_ranges.push((variable, own));
        self.code.set_range(variable, own.zip(theirs).map(|(a, b)| a.union(b)));
    }

    /// Pairs the statements in order. Those without a partner stay under the test.
    pub fn lists(&mut self, then: &[Statement], otherwise: &[Statement]) -> Vec<Statement> {
        if let Some(both) = self.under_one_guard(then, otherwise) {
            return vec![both];
        }
        let (mut merged, mut done) = (Vec::new(), [0; 2]);
        for [own, other] in align(self.code, [then, otherwise], is_like) {
            if let Some(both) = self.statement(&then[own], &otherwise[other]) {
                merged.extend(self.apart(&then[done[0]..own], &otherwise[done[1]..other]));
                merged.push(both);
                done = [own + 1, other + 1];
            }
        }
        merged.extend(self.apart(&then[done[0]..], &otherwise[done[1]..]));
        (0..merged.len()).for_each(|at| self.choose_early(&mut merged[at..]));
        merged
    }

    /// `if (c) { x = ...; } f(c ? x : y)` becomes `if (c) { x = ...; } else x = y; f(x)`, so that a guard round a loop
    /// can go.
    fn choose_early(&mut self, statements: &mut [Statement]) {
        let code = &mut *self.code;
        let [Statement { kind: StatementKind::If { condition, then, otherwise }, .. }, rest @ ..] = statements else {
            return;
        };
        let Some(arm) = [self.condition, code.not(self.condition)].iter().position(|it| it == condition) else {
            return;
        };
        let (own, mut changed) = (assigned_in(then), assigned_in(rest));
        let mut ours: FxHashSet<Variable> = &(&own & &self.lone) - &changed;
        changed.extend(own);
        for choice in code.reachable(expressions_in(rest)) {
            let Some([test, a, b]) = code.operands_of(choice, Op::Select) else { continue };
            let [value, other] = if (test == self.condition) == (arm == 0) { [a, b] } else { [b, a] };
            if (test == self.condition || test == code.not(self.condition))
                && let Some(variable) = code.as_variable(value).filter(|&it| code.range_of_variable(it).is_none())
                && !code.summary(other).has_load
                && !code.summary(other).may_fault
                && !code.mentions(other, &changed)
                && ours.remove(&variable)
            {
                otherwise.push(assign(variable, other));
                self.lone.remove(&variable);
                code.substitute_all(rest, &mut Substitution::from_iter([(choice, value)]));
            }
        }
    }

    /// `if (c) f(); else if (d) f();` becomes `if (c || d) f();`.
    fn under_one_guard(&mut self, then: &[Statement], otherwise: &[Statement]) -> Option<Statement> {
        let always = self.code.truth(true);
        let ([first, second], [then, otherwise]) = match [then, otherwise].map(as_guarded) {
            [Some((guard, body)), None] => ([guard, always], [body, otherwise]),
            [None, Some((guard, body))] => ([always, guard], [then, body]),
            _ => return None,
        };
        if then.len() != otherwise.len() || !then.iter().zip(otherwise).all(|(a, b)| is_like(self.code, a, b)) {
            return None;
        }
        let guard = self.code.select(self.condition, first, second);
        Some(branch(guard, self.lists(then, otherwise), Vec::new(), self.lines.clone()))
    }

    fn apart(&mut self, then: &[Statement], otherwise: &[Statement]) -> Option<Statement> {
        let lines = self.lines.clone();
        // A loop that did nothing was kept by a sleep. Now it has the other arm's effects.
        let idles = |arm: &[Statement], other: &[Statement]| {
            matches!(arm, [only] if is_idling(only)) && has_effect(other, |_| true)
        };
        match (then, otherwise) {
            _ if idles(then, otherwise) => self.apart(&[], otherwise),
            _ if idles(otherwise, then) => self.apart(then, &[]),
            ([], []) => None,
            ([], _) => Some(branch(self.code.not(self.condition), otherwise.to_vec(), Vec::new(), lines)),
            _ => Some(branch(self.condition, then.to_vec(), otherwise.to_vec(), lines)),
        }
    }

    fn statement(&mut self, first: &Statement, second: &Statement) -> Option<Statement> {
        let mut both = first.clone();
        both.lines.merge(&second.lines);
        match (&mut both.kind, &second.kind) {
            (StatementKind::Assign(pairs), StatementKind::Assign(others)) => {
                for (target, value) in pairs.iter_mut() {
                    *value = match others.iter().find(|(own, _)| own == target) {
                        Some(&(_, other)) => self.expression(*value, other)?,
                        None => self.is_harmless(*target, *value).then_some(*value)?,
                    };
                }
                for &(target, value) in others.iter().filter(|(it, _)| !first.targets().contains(it)) {
                    pairs.push(self.is_harmless(target, value).then_some((target, value))?);
                }
            }
            (StatementKind::Loop(own), StatementKind::Loop(other)) => **own = self.loops(own, other)?,
            _ => {
                for (own, other) in both.expressions_mut().into_iter().zip(second.expressions()) {
                    *own = self.expression(*own, other)?;
                }
                for (own, other) in both.bodies_mut().into_iter().zip(second.bodies()) {
                    *own = self.lists(own, other);
                }
            }
        }
        Some(both)
    }

    /// Whether one arm's assignment may be made in the other too.
    fn is_harmless(&self, target: Variable, value: Expr) -> bool {
        self.lone.contains(&target) && self.code[value].operands.is_empty()
    }

    fn loops(&mut self, first: &Loop, second: &Loop) -> Option<Loop> {
        let mut second = second.clone();
        let counters = first.start.zip(second.start).map(|(own, other)| (own.0, other.0)).filter(|(a, b)| a != b);
        if let Some((counter, other)) = counters {
            if self.code.tree.variables[counter] != self.code.tree.variables[other]
                || [counter, other].iter().any(|it| self.shared.contains(it))
                || assigned_in(&second.body).contains(&counter)
            {
                return None;
            }
            let mut renamed = [reloom_analysis::into_statement(second)];
            self.code.rename(&mut renamed, &FxHashMap::from_iter([(other, counter)]));
            let [Statement { kind: StatementKind::Loop(renamed), .. }] = renamed else { return None };
            second = *renamed;
        }
        let header = |it: &Loop| (it.start, it.condition, it.step, it.tests_last);
        if header(first) != header(&second) {
            return None;
        }
        counters.into_iter().for_each(|(counter, other)| self.join_ranges(counter, other));
        Some(Loop { body: self.lists(&first.body, &second.body), ..first.clone() })
    }

    /// `condition ? a : b`, with the choice as far in as makes it shorter.
    fn expression(&mut self, a: Expr, b: Expr) -> Option<Expr> {
        if a == b {
            return Some(a);
        } else if let Some(&known) = self.known.get(&(a, b)) {
            return known;
        }
        let code = &mut *self.code;
        if code.ty(a) != code.ty(b) || code.lanes(a) != code.lanes(b) || self.known.len() > MOST_PAIRS {
            return None;
        }
        let is_value = code.lanes(a) == 1 && code.pointer_under(a).is_none() && code.pointer_under(b).is_none();
        let outside = is_value.then(|| code.select(self.condition, a, b));
        let inside = self.inside(a, b);
        // What is shared is printed once.
        let length = |&it: &Expr| self.code.reachable([it]).len();
        let best = inside.into_iter().chain(outside).min_by_key(length);
        self.known.insert((a, b), best);
        best
    }

    fn inside(&mut self, a: Expr, b: Expr) -> Option<Expr> {
        let (model, [first, mut second]) = like_operands(self.code, a, b)?;
        let kind = self.code[model].kind;
        // A choice there would take an array out of its registers, or make a real division.
        let is_fixed = match kind {
            Kind::Load(access) => matches!(access.space, Space::Parameter | Space::Local),
            _ => matches!(kind, Kind::Op(Op::Div(_) | Op::Rem(_))) && first[1] != second[1],
        };
        if is_fixed {
            return None;
        }
        let straight = self.operands(&first, &second);
        let crossed = commutes(kind).then(|| {
            second.swap(0, 1);
            self.operands(&first, &second)
        });
        let size = |it: &Operands| it.iter().fold(0u32, |sum, &it| sum.saturating_add(self.code.size(it)));
        let operands = straight.into_iter().chain(crossed.flatten()).min_by_key(size)?;
        let both = self.code.make(kind, self.code.ty(a), &operands);
        Some(self.code.inherit(model, both))
    }

    fn operands(&mut self, first: &[Expr], second: &[Expr]) -> Option<Operands> {
        first.iter().zip(second).map(|(&a, &b)| self.expression(a, b)).collect()
    }
}

pub(super) fn as_guarded(statements: &[Statement]) -> Option<(Expr, &[Statement])> {
    match statements {
        [Statement { kind: StatementKind::If { condition, then, otherwise }, .. }] if otherwise.is_empty() => {
            Some((*condition, then))
        }
        _ => None,
    }
}

/// Whether the statements are of one kind, and set the same variables.
fn is_like(code: &Code, a: &Statement, b: &Statement) -> bool {
    is_kin(code, a, b)
        && match a.kind {
            StatementKind::Assign(_) => a.targets().iter().any(|it| b.targets().contains(it)),
            StatementKind::Effect { .. } => a.targets() == b.targets(),
            _ => true,
        }
}

/// The operands of both as one operation, which is that of the node given with them.
pub(super) fn like_operands(code: &mut Code, a: Expr, b: Expr) -> Option<(Expr, [Operands; 2])> {
    let (first, second) = (code[a].clone(), code[b].clone());
    if first.kind == second.kind && first.operands.len() == second.operands.len() && !first.operands.is_empty() {
        return Some((a, [first.operands, second.operands]));
    }
    let as_second = with_identity(code, b, a).map(|padded| (a, [first.operands, padded]));
    as_second.or_else(|| with_identity(code, a, b).map(|padded| (b, [padded, second.operands])))
}

/// The operands with which the operation of `model` gives `value`, since one of them is its identity.
fn with_identity(code: &mut Code, value: Expr, model: Expr) -> Option<Operands> {
    let (ty, operands) = (code.ty(value), code[model].operands.clone());
    let is_plain = |mode: FloatMode| matches!(ty, Type::F32 | Type::F64) && mode == FloatMode::PLAIN;
    let one = |code: &mut Code| code.constant(ty, eval::from_f64(ty, 1.0));
    match code[model].kind {
        Kind::Op(Op::Fma(mode)) if is_plain(FloatMode { contract: true, ..mode }) => {
            let [a, b] = code.operands_of(value, Op::FAdd(FloatMode::PLAIN))?;
            let (term, total) = if a == operands[2] { (b, a) } else { (a, b) };
            Some([term, one(code), total][..].into())
        }
        Kind::Op(Op::FMul(mode)) if is_plain(mode) && operands.contains(&value) => Some([value, one(code)][..].into()),
        _ => None,
    }
}
