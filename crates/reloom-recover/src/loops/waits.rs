//! Keeps the loops that may not end. C++ lets a compiler assume that one without effects does.
//!
//! `while (*flag == 0) {}` waits for another thread, so its load becomes volatile. Any other loop that does nothing and
//! is not seen to end sleeps. This runs while each load is still a statement.

use reloom_analysis::{
    Code, Definitions, assign, assigned_in, contains, definitions, falls_through, has_jump, leaves_loop,
};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Access, Cache, Effect, Op, Ordering, Relation, Space};
use rustc_hash::FxHashSet;

use crate::dead_code::Liveness;

pub fn keep(code: &mut Code, statements: &mut Vec<Statement>) {
    if !contains(statements, &|kind| matches!(kind, StatementKind::Loop(_))) {
        return;
    }
    for_each_loop(statements, &mut |body| poll(code, body));
    let mut liveness = Liveness::of(code, statements);
    for_each_loop(statements, &mut |body| {
        if !liveness.has_effect(body) && !ends(liveness.code, body) {
            let sleep =
                StatementKind::Effect { effect: Effect::Sleep, operands: vec![liveness.code.int(0)], results: vec![] };
            body.insert(0, sleep.into());
        }
    });
}

/// Whether it is a sleep that [`keep`] has added, which no line of the input has.
pub fn is_idling(statement: &Statement) -> bool {
    matches!(statement.kind, StatementKind::Effect { effect: Effect::Sleep, .. })
        && statement.lines == Default::default()
}

/// Those that may go round, inner ones first.
fn for_each_loop(statements: &mut [Statement], visit: &mut impl FnMut(&mut Vec<Statement>)) {
    for statement in statements {
        statement.bodies_mut().into_iter().for_each(|body| for_each_loop(body, visit));
        if let StatementKind::Loop(it) = &mut statement.kind
            && (falls_through(&it.body) || leaves_loop(&it.body, &StatementKind::Continue))
        {
            visit(&mut it.body);
        }
    }
}

/// Makes the loads that decide whether the loop goes on volatile, if nothing else that decides it ever changes.
fn poll(code: &mut Code, body: &mut [Statement]) {
    let definitions = definitions(body);
    let (mut finished, mut polled) = (FxHashSet::default(), FxHashSet::default());
    let mut search =
        Search { code, definitions: &definitions, open: Vec::new(), finished: &mut finished, polled: &mut polled };
    if search.visit_tests(body).is_none() {
        return;
    }
    polled.retain(|&load| code.survives(load, body));
    Statement::walk_mut(body, &mut |statement| {
        if let StatementKind::Assign(pairs) = &statement.kind
            && let [(variable, value)] = pairs[..]
            && let Some(load) = code.reachable([value]).into_iter().find(|it| polled.contains(it))
            && let Kind::Load(access) = code[load].kind
        {
            let effect = Effect::Load(Access { ordering: Ordering::Volatile, ..access });
            let read =
                StatementKind::Effect { effect, operands: code[load].operands.to_vec(), results: vec![variable] };
            // The load of a second condition is made only where the first holds.
            statement.kind = match code.operands_of(value, Op::Select) {
                None => read,
                Some([guard, then, otherwise]) => {
                    let (guard, unused) = if then == load { (guard, otherwise) } else { (code.not(guard), then) };
                    let then = vec![Statement { kind: read, lines: statement.lines.clone() }];
                    StatementKind::If { condition: guard, then, otherwise: vec![assign(variable, unused)] }
                }
            };
            code.hints.guarded.remove(variable);
            code.count("polled load");
        }
    });
}

/// Follows a value back through the assignments in a loop.
struct Search<'a, 'm> {
    code: &'a Code<'m>,
    definitions: &'a Definitions,
    open: Vec<Variable>,
    finished: &'a mut FxHashSet<Variable>,
    polled: &'a mut FxHashSet<Expr>,
}

/// A wait's test is a few loads from its flag.
const LONGEST_CHAIN: usize = 16;

impl Search<'_, '_> {
    /// The outermost come first, since a counter's is among them and ends the search.
    fn visit_tests(&mut self, statements: &[Statement]) -> Option<()> {
        let (loops, branches): (Vec<_>, Vec<_>) =
            statements.iter().filter(|it| it.is_compound()).partition(|it| matches!(it.kind, StatementKind::Loop(_)));
        branches.into_iter().chain(loops).try_for_each(|statement| {
            if has_jump(std::slice::from_ref(statement)) {
                statement.expressions().into_iter().try_for_each(|test| self.visit(test))?;
            }
            statement.bodies().into_iter().try_for_each(|body| self.visit_tests(body))
        })
    }

    /// `None` if the value depends on itself in an earlier iteration, or on an effect.
    fn visit(&mut self, value: Expr) -> Option<()> {
        for node in self.code.reachable([value]) {
            match self.code[node].kind {
                Kind::Load(access) if access.cache != Cache::ReadOnly && is_seen_by_others(access.space) => {
                    self.polled.insert(node);
                }
                Kind::Variable(variable) if !self.finished.contains(&variable) => {
                    if self.open.contains(&variable) || self.open.len() == LONGEST_CHAIN {
                        return None;
                    }
                    self.open.push(variable);
                    self.definitions.get(&variable).into_iter().flatten().try_for_each(|&it| self.visit(it?))?;
                    self.open.pop();
                    self.finished.insert(variable);
                }
                _ => {}
            }
        }
        Some(())
    }
}

fn is_seen_by_others(space: Space) -> bool {
    matches!(space, Space::Global | Space::Shared | Space::Generic)
}

/// Whether every iteration compares a counter with a bound that it must reach, and leaves there.
fn ends(code: &mut Code, body: &[Statement]) -> bool {
    let Some((Statement { kind: StatementKind::Assign(updates), .. }, work)) = body.split_last() else { return false };
    if leaves_loop(work, &StatementKind::Continue) {
        return false;
    }
    let (varying, in_work) = (assigned_in(body), assigned_in(work));
    work.iter().any(|statement| {
        let StatementKind::If { condition, then, .. } = &statement.kind else { return false };
        let leaves = then.last().is_some_and(|it| it.kind == StatementKind::Break);
        let mut counters = updates.iter().filter(|(counter, _)| !in_work.contains(counter));
        leaves && counters.any(|&(counter, next)| reaches(code, *condition, counter, next, &varying))
    })
}

/// A counter with an odd step takes every value of its type, so a test that holds at equality holds in the end.
fn reaches(code: &mut Code, test: Expr, counter: Variable, next: Expr, varying: &FxHashSet<Variable>) -> bool {
    let Some(Op::Compare(Relation::Eq | Relation::Le | Relation::Ge, _)) = code.op_of(test) else { return false };
    let (read, sides) = (code.read(counter), code[test].operands.clone());
    if code.ty(sides[0]) != code.ty(read) {
        return false;
    }
    let [next, own, left, right] = [next, read, sides[0], sides[1]].map(|it| code.sum(it));
    let (step, gap) = (next.minus(&own).as_constant(), left.minus(&right));
    let is_fixed = |atom: Expr| atom == read || !code.mentions(atom, varying);
    step.is_some_and(|step| step * gap.factor_of(read) % 2 != 0) && gap.atoms().all(is_fixed)
}
