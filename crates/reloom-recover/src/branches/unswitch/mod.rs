//! Undoes unswitching and tail duplication: arms that do much the same become one, with the test inside.
//!
//! `if (c) for (...) sum += w[i] * x[i]; else for (...) sum += x[i];` becomes `for (...) sum += (c ? w[i] : 1) * x[i];`.

mod align;
mod merger;
mod pairing;

use std::ops::Range;

use reloom_analysis::{Code, assigned_in, count_statements, expressions_in, has_effect, has_jump, has_label};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Builtin, Effect, Op};
use rustc_hash::{FxHashMap, FxHashSet};

use self::merger::Merger;
use crate::outline::liveness::Exposure;

/// Every pair of statements of the two arms is compared.
const LONGEST_ARM: usize = 96;
/// The merged code must save this many names, numbers and operators, and two fifths of the shorter arm.
const LEAST_SAVING: usize = 12;
/// Arms that differ in more places than this were written apart, as a fast path for aligned data is.
const MOST_TESTS: usize = 8;

/// Whether any arms were merged.
pub fn merge(code: &mut Code, statements: &mut Vec<Statement>) -> bool {
    if has_label(statements) {
        return false;
    }
    let (mut shared, mut spans, mut position) = (FxHashSet::default(), FxHashMap::default(), 0);
    find_shared(code, statements, &mut Vec::new(), &mut shared);
    Statement::walk(statements, &mut |statement| {
        for variable in code.variables_in(statement.expressions()).into_iter().chain(statement.targets()) {
            spans.entry(variable).or_insert(position..position).end = position + 1;
        }
        position += 1;
    });
    let mut unswitcher = Unswitcher { code, shared, spans, position: 0, is_changed: false };
    unswitcher.list(statements);
    unswitcher.is_changed
}

struct Unswitcher<'a, 'm> {
    code: &'a mut Code<'m>,
    shared: FxHashSet<Variable>,
    /// The positions of the statements that name each variable, as they were at first.
    spans: FxHashMap<Variable, Range<usize>>,
    position: usize,
    is_changed: bool,
}

impl Unswitcher<'_, '_> {
    fn list(&mut self, statements: &mut Vec<Statement>) {
        for mut statement in std::mem::take(statements) {
            self.position += 1;
            let mut arms = Vec::new();
            for body in statement.bodies_mut() {
                let start = self.position;
                self.list(body);
                arms.push(start..self.position);
            }
            let merged = self.merged(&statement, &arms);
            self.is_changed |= merged.is_some();
            statements.extend(merged.unwrap_or_else(|| vec![statement]));
        }
    }

    fn merged(&mut self, statement: &Statement, arms: &[Range<usize>]) -> Option<Vec<Statement>> {
        let StatementKind::If { condition, then, otherwise } = &statement.kind else { return None };
        let (code, whole) = (&mut *self.code, std::slice::from_ref(statement));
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
        let private = [(then, &arms[0]), (otherwise, &arms[1])].map(|(arm, extent)| {
            let is_inside = |span: &Range<usize>| extent.start <= span.start && span.end <= extent.end;
            let mut own = &assigned_in(arm) - &Exposure::of(code, arm).read;
            own.retain(|it| self.spans.get(it).is_some_and(is_inside) && !code.hints.guarded.contains(*it));
            own
        });
        let names = pairing::pair(code, [then, otherwise], &private);
        let mut renamed = otherwise.clone();
        code.rename(&mut renamed, &names);
        let paired: FxHashSet<Variable> = names.iter().flat_map(|(&old, &new)| [old, new]).collect();
        let mut merger = Merger::new(code, *condition, statement.lines.clone(), &self.shared);
        merger.lone = &(&private[0] | &private[1]) - &paired;
        names.iter().for_each(|(&old, &new)| merger.join_ranges(new, old));
        let merged = merger.lists(then, &renamed);
        let ranges = merger.old_ranges;
        let [first, second, after] = [then, otherwise, &merged].map(|it| code.cost(it));
        if (first + second).saturating_sub(after) < LEAST_SAVING.max(first.min(second) * 2 / 5)
            || count_tests(code, &merged, *condition) > MOST_TESTS
        {
            ranges.into_iter().rev().for_each(|(counter, range)| code.set_range(counter, range));
            return None;
        }
        code.count("unswitching");
        Some(merged)
    }
}

/// How many branches and choices go by the condition.
fn count_tests(code: &mut Code, statements: &[Statement], condition: Expr) -> usize {
    let (tests, mut count) = ([condition, code.not(condition)], 0);
    Statement::walk(statements, &mut |it| {
        count += usize::from(matches!(&it.kind, StatementKind::If { condition, .. } if tests.contains(condition)));
    });
    let is_choice = |&it: &Expr| code.operands_of(it, Op::Select).is_some_and(|[test, _, _]| tests.contains(&test));
    count + code.reachable(expressions_in(statements)).into_iter().filter(is_choice).count()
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
