//! Makes a loop update its variables before it tests them, so that what follows the loop can read them too.
//!
//! `loop { if (!(i + 1 < n)) break; i = i + 1; } use(i + 1)` becomes `do { i = i + 1; } while (i < n); use(i)`.
//! It runs while a variable is assigned only on the way into the block that it belongs to.

use reloom_analysis::{
    Code, Known, Range, Substitution, assigned_in, branch, contains, expressions_in, has_jump, into_statement,
    leaves_loop, sole_assignment,
};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use rustc_hash::FxHashMap;

use super::induction::{self, Carried, Counted};

pub fn close(code: &mut Code, statements: &mut Vec<Statement>) {
    close_list(code, statements, Known::default());
}

/// The substitutions that code after some loops needs, in order.
#[derive(Default)]
struct Pending {
    substitutions: Vec<Substitution>,
    /// The positions of those that have a key with each variable. One variable of a key is enough to find it by.
    wanted: FxHashMap<Variable, Vec<usize>>,
}

impl Pending {
    fn push(&mut self, code: &Code, substitution: Substitution) {
        for variable in substitution.keys().filter_map(|key| code.variables_in([key]).pop()) {
            self.wanted.entry(variable).or_default().push(self.substitutions.len());
        }
        self.substitutions.push(substitution);
    }

    fn append(&mut self, later: Self) {
        for (variable, positions) in later.wanted {
            self.wanted
                .entry(variable)
                .or_default()
                .extend(positions.into_iter().map(|it| it + self.substitutions.len()));
        }
        self.substitutions.extend(later.substitutions);
    }

    fn apply(&mut self, code: &mut Code, statements: &mut [Statement]) {
        let mut first = 0;
        while first < self.substitutions.len() {
            let read = code.variables_in(expressions_in(statements));
            let positions = read.iter().filter_map(|it| self.wanted.get(it)).flatten();
            let Some(&next) = positions.filter(|&&it| it >= first).min() else { return };
            code.substitute_all(statements, &mut self.substitutions[next]);
            first = next + 1;
        }
    }
}

fn close_list(code: &mut Code, statements: &mut Vec<Statement>, mut known: Known) -> Pending {
    let mut pending = Pending::default();
    let is_loop = |kind: &StatementKind| matches!(kind, StatementKind::Loop(_));
    let Some(last) = statements.iter().rposition(|it| contains(std::slice::from_ref(it), &is_loop)) else {
        return pending;
    };
    for (at, mut statement) in std::mem::take(statements).into_iter().enumerate() {
        pending.apply(code, std::slice::from_mut(&mut statement));
        let entering = known.clone();
        match &mut statement.kind {
            StatementKind::If { condition, then, otherwise } => {
                for (holds, arm) in
                    [(true, then), (false, otherwise)].into_iter().filter(|(_, arm)| contains(arm, &is_loop))
                {
                    let known = known.under(code, *condition, holds);
                    pending.append(close_list(code, arm, known));
                }
            }
            StatementKind::Loop(it) => {
                let known = known.in_loop(code, it);
                pending.append(close_list(code, &mut it.body, known));
            }
            _ => statement
                .bodies_mut()
                .into_iter()
                .for_each(|body| pending.append(close_list(code, body, known.clone()))),
        }
        if at < last {
            known.pass(code, &statement);
        }
        if let StatementKind::Loop(it) = &statement.kind
            && let Some(shape) = Shape::of(code, it, statements)
        {
            let substitution = shape.close(code, &entering, statements);
            pending.push(code, substitution);
        } else {
            statements.push(statement);
        }
    }
    pending
}

/// `loop { work; if (!stays) { leaving; break; } variables = next; }`
struct Shape {
    work: Vec<Statement>,
    stays: Expr,
    leaving: Vec<Statement>,
    carried: Vec<Carried>,
    lines: reloom_ir::Lines,
}

impl Shape {
    fn of(code: &mut Code, it: &Loop, before: &[Statement]) -> Option<Shape> {
        let mut work = it.body.clone();
        let StatementKind::Assign(updates) = work.pop()?.kind else { return None };
        let Statement { kind: StatementKind::If { condition, then: mut leaving, otherwise }, lines } = work.pop()?
        else {
            return None;
        };
        let assigned = assigned_in(&work);
        let is_simple = otherwise.is_empty()
            && leaving.pop()?.kind == StatementKind::Break
            && !has_jump(&leaving)
            && !leaves_loop(&work, &StatementKind::Continue)
            && updates
                .iter()
                .all(|&(target, _)| !assigned.contains(&target) && !assigned_in(&leaving).contains(&target));
        let starts = before.last().and_then(|it| sole_assignment(std::slice::from_ref(it))).unwrap_or_default();
        let targets = starts.iter().map(|&(target, _)| target).collect();
        let carried = updates.into_iter().map(|(variable, next)| {
            let start = starts.iter().find(|&&(target, value)| target == variable && !code.mentions(value, &targets));
            Carried { variable, next, start: start.map_or_else(|| code.read(variable), |&(_, value)| value) }
        });
        let carried = carried.collect();
        is_simple.then(|| Shape { work, stays: code.not(condition), leaving, carried, lines })
    }

    /// As a `for` loop's counter has, if the first step is as safe as those that follow a test.
    fn give_range(&self, code: &mut Code, known: &Known, it: &Carried, own: Variable) {
        let (old, ty) = (code.read(it.variable), code.ty(it.next));
        let tested = |code: &mut Code, value: Expr| {
            code.substitute(self.stays, &mut Substitution::from_iter([(it.next, value)]))
        };
        if !code[self.stays].operands.contains(&it.next) || it.start == old {
            return;
        }
        let (condition, first_test) = (Some(tested(code, old)), tested(code, it.start));
        let mut body = self.work.clone();
        let others = self.carried.iter().filter(|other| other.variable != it.variable);
        body.push(StatementKind::Assign(others.map(|other| (other.variable, other.next)).collect()).into());
        let header = Loop { condition, step: Some((it.variable, it.next)), body, ..Loop::default() };
        let Some((_, step)) = super::counters::steps_without_wrap(code, known, &header) else { return };
        let second = code.exact_sum(it.start, reloom_ir::Sign::Signed).plus(&step, 1);
        if known.decide(code, first_test) == Some(true) || known.is_within(code, &second, Range::of(ty)) {
            code.set_range_from(own, it.start, &step);
        }
    }

    /// The loop gets variables of its own. The old ones, which only later code still names, are given by the result.
    fn close(mut self, code: &mut Code, known: &Known, out: &mut Vec<Statement>) -> Substitution {
        let has_other_exits = leaves_loop(&self.work, &StatementKind::Break);
        let mut varying = assigned_in(&self.work);
        varying.extend(self.carried.iter().map(|it| it.variable));
        self.stays = induction::signed_test(code, &self.carried, self.stays, &varying).unwrap_or(self.stays);
        let may_count = !has_other_exits || self.leaving.is_empty();
        let Counted { header, closed_forms, last } =
            induction::reduce(code, &self.carried, self.stays, &varying, may_count.then_some(known));

        let kept: Vec<Carried> =
            self.carried.iter().copied().filter(|it| !closed_forms.contains_key(&it.variable)).collect();
        let mut names: FxHashMap<Variable, Variable> = FxHashMap::default();
        let mut inside = Substitution::default();
        for it in &kept {
            let (old, own) = (code.read(it.variable), code.variable_for(it.next));
            let new = code.read(own);
            if code.holds_pointer(old) {
                code.mark_pointer(new);
            }
            if code.is_counter(it.variable) && !code.holds_pointer(old) {
                code.mark_counter(own);
                self.give_range(code, known, it, own);
            }
            names.insert(it.variable, own);
            inside.insert(old, new);
        }
        for it in &self.carried {
            if let Some(&form) = closed_forms.get(&it.variable) {
                let form = code.substitute(form, &mut inside.clone());
                inside.insert(code.read(it.variable), form);
            }
        }
        let mut updates: Vec<_> =
            kept.iter().map(|it| (names[&it.variable], code.substitute(it.next, &mut inside))).collect();

        // What each old variable held during the last iteration, in terms of what the loop leaves behind.
        let (mut after, mut saves) = (Substitution::default(), Vec::new());
        let mut last_iteration: Substitution = last.into_iter().filter(|_| !has_other_exits).collect();
        for it in &kept {
            let (old, new) = (code.read(it.variable), code.read(names[&it.variable]));
            after.get_or_insert(it.next, new);
            if let Some(step) = induction::step_of(code, it.variable, it.next, &varying) {
                let step = code.spell(&step, code.ty(new));
                let previous = code.binary(reloom_ir::Op::Sub, new, step);
                last_iteration.insert(new, previous);
                after.get_or_insert(old, previous);
            }
        }
        after.retain(|next| code.mentions(next, &varying));
        let mut outside = Substitution::default();
        for it in &self.carried {
            let (old, saved) = (code.read(it.variable), code.variable_for(it.next));
            let value = code.substitute(old, &mut inside);
            saves.push((saved, value));
            outside.insert(old, code.read(saved));
            let is_derived = closed_forms.contains_key(&it.variable) && !(has_other_exits && header.is_some());
            let previous = if is_derived { code.substitute(value, &mut last_iteration) } else { code.read(saved) };
            after.get_or_insert(old, previous);
        }
        updates.extend(&saves);

        code.substitute_all(&mut self.work, &mut inside);
        code.substitute_all(&mut self.leaving, &mut after);
        for_each_break(&mut self.work, &StatementKind::Assign(saves).into());
        self.work.push(StatementKind::Assign(updates).into());
        out.push(StatementKind::Assign(kept.iter().map(|it| (names[&it.variable], it.start)).collect()).into());
        let stays = code.substitute(self.stays, &mut after);
        let closed = match header {
            Some(header) => Loop { body: self.work, ..header },
            None if may_count => Loop { body: self.work, condition: Some(stays), tests_last: true, ..Loop::default() },
            None => {
                self.leaving.push(StatementKind::Break.into());
                self.work.push(branch(
                    code.not(stays),
                    std::mem::take(&mut self.leaving),
                    Vec::new(),
                    self.lines.clone(),
                ));
                Loop { body: self.work, ..Loop::default() }
            }
        };
        out.push(Statement { lines: self.lines, ..into_statement(closed) });
        out.append(&mut self.leaving);
        if has_other_exits { outside } else { after }
    }
}

/// Puts `statement` before each `break` of the loop around `body`.
fn for_each_break(body: &mut Vec<Statement>, statement: &Statement) {
    for mut it in std::mem::take(body) {
        match &mut it.kind {
            StatementKind::Break => body.push(statement.clone()),
            StatementKind::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|arm| for_each_break(arm, statement))
            }
            _ => {}
        }
        body.push(it);
    }
}
