//! Undoes unswitching and tail duplication: arms that do much the same become one, with the test inside.
//!
//! `if (c) for (...) sum += w[i] * x[i]; else for (...) sum += x[i];` becomes `for (...) sum += (c ? w[i] : 1) * x[i];`.

use reloom_analysis::{
    Code, Range, assigned_in, branch, commutes, count_statements, for_each_list, has_effect, has_jump, has_label,
};
use reloom_ir::Effect;
use reloom_ir::tree::{Expr, Kind, Loop, Operands, Statement, StatementKind, Variable};
use reloom_ir::{Builtin, FloatMode, Lines, Op, Space, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

/// Every pair of statements of the two arms is compared.
const LONGEST_ARM: usize = 96;
/// How many pairs of expressions may be compared for one branch.
const MOST_PAIRS: usize = 4000;
/// The merged code must save this many names, numbers and operators, and a fifth of all.
const LEAST_SAVING: usize = 12;

/// Whether any arms were merged.
pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) -> bool {
    if has_label(statements) {
        return false;
    }
    let (mut shared, mut is_changed) = (FxHashSet::default(), false);
    find_shared(code, statements, &mut Vec::new(), &mut shared);
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            let merged = merged(code, &statement, &shared);
            is_changed |= merged.is_some();
            list.extend(merged.unwrap_or_else(|| vec![statement]));
        }
    });
    is_changed
}

/// Finds the variables that are read other than as the counter of a loop around the read.
fn find_shared(code: &Code, statements: &[Statement], counters: &mut Vec<Variable>, shared: &mut FxHashSet<Variable>) {
    for statement in statements {
        let (depth, mut reads) = (counters.len(), statement.expressions());
        if let StatementKind::Loop(it) = &statement.kind
            && let Some((counter, _)) = it.start
        {
            shared.extend(code.variables_in([reads.remove(0)]).into_iter().filter(|it| !counters.contains(it)));
            shared.extend(counters.contains(&counter).then_some(counter));
            counters.push(counter);
        }
        shared.extend(code.variables_in(reads).into_iter().filter(|it| !counters.contains(it)));
        statement.bodies().into_iter().for_each(|body| find_shared(code, body, counters, shared));
        counters.truncate(depth);
    }
}

fn merged(code: &mut Code, statement: &Statement, shared: &FxHashSet<Variable>) -> Option<Vec<Statement>> {
    let StatementKind::If { condition, then, otherwise } = &statement.kind else { return None };
    let whole = std::slice::from_ref(statement);
    if then.is_empty() || otherwise.is_empty() || !code.is_index_like(*condition) && !is_uniform(code, *condition) {
        return None;
    }
    // Threads that took different arms would meet at one collective.
    if count_statements(whole) > 2 * LONGEST_ARM
        || has_jump(whole)
        || code.mentions(*condition, &assigned_in(whole))
        || has_effect(whole, Effect::is_convergent) && !is_uniform(code, *condition)
    {
        return None;
    }
    let (lines, known, ranges) = (statement.lines.clone(), FxHashMap::default(), Vec::new());
    let mut merger = Merger { code, condition: *condition, lines, shared, known, ranges };
    let merged = merger.lists(then, otherwise);
    let ranges = merger.ranges;
    let (before, after) = (code.cost(then) + code.cost(otherwise), code.cost(&merged));
    if before.saturating_sub(after) < LEAST_SAVING.max(before / 5) {
        return None;
    }
    ranges.into_iter().for_each(|(counter, range)| code.set_range(counter, range));
    code.count("unswitching");
    Some(merged)
}

/// Whether every thread of a block gets the same value, at any time.
fn is_uniform(code: &Code, value: Expr) -> bool {
    let is_same = |it: Expr| match code.op_of(it) {
        Some(Op::Builtin(builtin)) => {
            matches!(builtin, Builtin::BlockIndex(_) | Builtin::BlockSize(_) | Builtin::GridSize(_))
        }
        op => op != Some(Op::Undefined),
    };
    let summary = code.summary(value);
    code.interface.is_kernel
        && !summary.has_load
        && !summary.has_variable
        && code.reachable([value]).into_iter().all(is_same)
}

struct Merger<'a, 'm> {
    code: &'a mut Code<'m>,
    condition: Expr,
    lines: Lines,
    shared: &'a FxHashSet<Variable>,
    known: FxHashMap<(Expr, Expr), Option<Expr>>,
    /// What is left of the ranges of counters that now serve two loops.
    ranges: Vec<(Variable, Option<Range>)>,
}

impl Merger<'_, '_> {
    /// Pairs the statements in order. Those without a partner stay under the test.
    fn lists(&mut self, mut then: &[Statement], otherwise: &[Statement]) -> Vec<Statement> {
        if let Some(both) = self.under_one_guard(then, otherwise) {
            return vec![both];
        }
        let (mut merged, mut otherwise, mut at) = (Vec::new(), otherwise.to_vec(), 0);
        while at < then.len() {
            let partner = otherwise.iter().position(|it| is_like(self.code, &then[at], it));
            let mut rest = otherwise[partner.unwrap_or(otherwise.len())..].to_vec();
            match partner.zip(self.statement(&then[at], &rest)) {
                Some((skipped, both)) => {
                    merged.extend(self.apart(&then[..at], &otherwise[..skipped]));
                    merged.push(both);
                    (then, otherwise, at) = (&then[at + 1..], rest.split_off(1), 0);
                }
                None => at += 1,
            }
        }
        merged.extend(self.apart(then, &otherwise));
        merged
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
        match (then, otherwise) {
            ([], []) => None,
            ([], _) => Some(branch(self.code.not(self.condition), otherwise.to_vec(), Vec::new(), lines)),
            _ => Some(branch(self.condition, then.to_vec(), otherwise.to_vec(), lines)),
        }
    }

    /// One statement for `first` and the first of `rest`.
    fn statement(&mut self, first: &Statement, rest: &[Statement]) -> Option<Statement> {
        let second = rest.first()?;
        let mut both = first.clone();
        both.lines.merge(&second.lines);
        match (&mut both.kind, &second.kind) {
            (StatementKind::Assign(pairs), StatementKind::Assign(others)) => {
                for (target, value) in pairs {
                    let &(_, other) = others.iter().find(|(own, _)| own == target)?;
                    *value = self.expression(*value, other)?;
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

    fn loops(&mut self, first: &Loop, second: &Loop) -> Option<Loop> {
        let ((counter, _), (other, _)) = (first.start?, second.start?);
        let is_taken = |it: &Loop, counter| assigned_in(&it.body).contains(&counter);
        if self.code.tree.variables[counter] != self.code.tree.variables[other]
            || counter != other
                && ([counter, other].iter().any(|it| self.shared.contains(it)) || is_taken(second, counter))
        {
            return None;
        }
        let mut renamed = [reloom_analysis::into_statement(second.clone())];
        self.code.rename(&mut renamed, &FxHashMap::from_iter([(other, counter)]));
        let [Statement { kind: StatementKind::Loop(second), .. }] = renamed else { return None };
        let header = |it: &Loop| (it.start, it.condition, it.step, it.tests_last);
        if header(first) != header(&second) {
            return None;
        }
        let [own, theirs] = [counter, other].map(|it| self.code.range_of_variable(it));
        let both = own.zip(theirs).map(|(a, b)| Range { low: a.low.min(b.low), high: a.high.max(b.high) });
        self.ranges.push((counter, both));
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

fn as_guarded(statements: &[Statement]) -> Option<(Expr, &[Statement])> {
    match statements {
        [Statement { kind: StatementKind::If { condition, then, otherwise }, .. }] if otherwise.is_empty() => {
            Some((*condition, then))
        }
        _ => None,
    }
}

fn is_like(code: &Code, a: &Statement, b: &Statement) -> bool {
    use StatementKind::*;
    match (&a.kind, &b.kind) {
        (Assign(own), Assign(other)) => own.len() == other.len() && b.targets().contains(&own[0].0),
        (Effect { effect, operands, results }, Effect { effect: other, operands: others, results: theirs }) => {
            // Other effects have operands that must stay constants.
            let object = |operands: &[Expr]| {
                effect.access().map_or(operands.to_vec(), |_| code.pointer_under(operands[0]).into_iter().collect())
            };
            (effect, operands.len(), results) == (other, others.len(), theirs) && object(operands) == object(others)
        }
        (If { .. }, If { .. }) | (Loop(_), Loop(_)) => true,
        _ => false,
    }
}

/// The operands of both as one operation, which is that of the node given with them.
fn like_operands(code: &mut Code, a: Expr, b: Expr) -> Option<(Expr, [Operands; 2])> {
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
