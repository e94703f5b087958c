//! Tidies branches: `?:` for a choice of one value, `&&` for nested tests, and no `else` after a jump.

use reloom_analysis::{
    Code, MAX_DEPTH, assign, assigned_in, branch, count_statements, falls_through, for_each_list, sole_assignment,
};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Lines, Op, Type};
use rustc_hash::FxHashSet;

/// In names, numbers and operators. A longer condition takes in no more by `&&`.
const LONGEST_JOINED: u32 = 200;
/// How many steps of a guarded sum are searched for the total.
const LONGEST_UPDATE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Early,
    /// No branch becomes an expression again.
    Late,
}

pub fn tidy(code: &mut Code, statements: &mut Vec<Statement>) {
    tidy_with(code, statements, Stage::Early);
}

fn tidy_with(code: &mut Code, statements: &mut Vec<Statement>, stage: Stage) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            match statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    Tidier { code, out: list, lines: statement.lines, stage }.branch(condition, then, otherwise);
                    continue;
                }
                StatementKind::Loop(ref mut it) => drop_last(&mut it.body, &StatementKind::Continue),
                StatementKind::Assign(ref mut pairs) => {
                    pairs.retain(|&(target, value)| code.as_variable(value) != Some(target))
                }
                _ => {}
            }
            if statement.kind != StatementKind::Assign(Vec::new()) {
                list.push(statement);
            }
        }
    });
    drop_last(statements, &StatementKind::Return(Vec::new()));
}

pub fn finish(code: &mut Code, statements: &mut Vec<Statement>) {
    tidy_with(code, statements, Stage::Late);
}

/// Removes a jump to where the statements would go anyway.
fn drop_last(statements: &mut Vec<Statement>, jump: &StatementKind) {
    statements.pop_if(|last| last.kind == *jump);
    if let Some(last) = statements.last_mut().filter(|it| !matches!(it.kind, StatementKind::Loop(_))) {
        last.bodies_mut().into_iter().for_each(|body| drop_last(body, jump));
    }
}

struct Tidier<'a, 'm> {
    code: &'a mut Code<'m>,
    out: &'a mut Vec<Statement>,
    lines: Lines,
    stage: Stage,
}

impl Tidier<'_, '_> {
    /// A branch that is decided may leave a flag set, for a later one whose arm reads what nothing now assigns.
    fn flag_just_set(&self, condition: Expr) -> Option<bool> {
        let negated = self.code.operands_of(condition, Op::Not).map(|[it]| it);
        let flag = self.code.as_variable(negated.unwrap_or(condition))?;
        let assignments = self.out.iter().rev().map_while(|it| match &it.kind {
            StatementKind::Assign(pairs) => Some(pairs),
            _ => None,
        });
        let &(_, value) = assignments.flatten().find(|&&(target, _)| target == flag)?;
        Some((self.code.as_bits(value)? == 1) != negated.is_some())
    }

    fn branch(mut self, mut condition: Expr, mut then: Vec<Statement>, mut otherwise: Vec<Statement>) {
        if let Some(holds) = self.code.as_bits(condition).map(|it| it == 1).or_else(|| self.flag_just_set(condition)) {
            let (taken, skipped) = if holds { (then, otherwise) } else { (otherwise, then) };
            self.code.log.ledger.retire(&skipped);
            return self.out.extend(taken);
        }
        if self.stage == Stage::Early
            && let Some(choice) = self.as_select(condition, &then, &otherwise)
        {
            return self.out.push(Statement { kind: choice, lines: self.lines });
        }
        let mut after = self.common_tail(&mut then, &mut otherwise);
        after.splice(..0, self.take_flags(condition, &mut then, &mut otherwise));
        let jumps = [&then, &otherwise].map(|arm| !falls_through(arm));
        let is_swapped = match jumps {
            [false, false] => {
                then.is_empty() || !otherwise.is_empty() && self.reads_better_swapped(condition, &then, &otherwise)
            }
            [true, true] => count_statements(&otherwise) < count_statements(&then),
            _ => jumps[1],
        };
        if is_swapped {
            (condition, then, otherwise) = (self.code.not(condition), otherwise, then);
        }
        if jumps.contains(&true) {
            after.splice(..0, otherwise.drain(..));
        }
        if let [Statement { kind: StatementKind::If { condition: inner, then: body, otherwise: other }, lines }] =
            &mut then[..]
            && other.iter().map(|it| &it.kind).eq(otherwise.iter().map(|it| &it.kind))
            && other.len() <= 1
            && other.iter().all(|it| matches!(it.kind, StatementKind::Assign(_)))
            && self.code.size(condition) < LONGEST_JOINED
            && (self.stage == Stage::Early || !super::guards::is_better_nested(self.code, condition, *inner, body))
        {
            self.lines.merge(lines);
            (condition, then) = (self.code.binary(Op::And, condition, *inner), std::mem::take(body));
        }
        if !then.is_empty() {
            self.out.push(branch(condition, then, otherwise, self.lines));
        }
        self.out.append(&mut after);
    }

    /// Compilers branch on the opposite of what was written, and an `if` alone in an `else` makes an `else if`.
    fn reads_better_swapped(&self, condition: Expr, then: &[Statement], otherwise: &[Statement]) -> bool {
        let is_branch = |arm: &[Statement]| matches!(arm, [Statement { kind: StatementKind::If { .. }, .. }]);
        let only_assigns = |arm: &[Statement]| matches!(arm, [Statement { kind: StatementKind::Assign(_), .. }]);
        match self.code.op_of(condition) {
            _ if only_assigns(then) != only_assigns(otherwise) => only_assigns(then),
            _ if is_branch(then) != is_branch(otherwise) => is_branch(then),
            Some(Op::FCompare(it)) => it.unordered,
            op => op == Some(Op::Not),
        }
    }

    fn as_select(&mut self, condition: Expr, then: &[Statement], otherwise: &[Statement]) -> Option<StatementKind> {
        let (first, second) = (sole_assignment(then)?, sole_assignment(otherwise)?);
        let ((targets, chosen), (others, rejected)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (first.iter().copied().unzip(), second.iter().copied().unzip());
        let arms = || chosen.iter().copied().zip(rejected.iter().copied());
        let differing: Vec<Expr> = arms().filter(|(a, b)| a != b).flat_map(<[Expr; 2]>::from).collect();
        let is_scalar = |it: &Expr| self.code.lanes(*it) == 1 && self.code.summary(*it).depth < MAX_DEPTH;
        let are_indices = |code: &mut Code| differing.iter().all(|&it| code.is_index_like(it) || code.size(it) == 1);
        if targets != others
            || arms().any(|(a, b)| is_guarded_update(self.code, a, b) || is_guarded_update(self.code, b, a))
            || !differing.iter().all(is_scalar)
            || differing.len() > 2 && !(self.code.is_index_like(condition) && are_indices(self.code))
        {
            return None;
        }
        let values = arms().map(|(a, b)| self.code.select(condition, a, b));
        Some(StatementKind::Assign(targets.into_iter().zip(values).collect()))
    }

    /// A flag that only records which arm was taken is the condition itself.
    fn take_flags(
        &mut self,
        condition: Expr,
        then: &mut Vec<Statement>,
        otherwise: &mut Vec<Statement>,
    ) -> Option<Statement> {
        let (StatementKind::Assign(first), StatementKind::Assign(second)) =
            (&then.last()?.kind, &otherwise.last()?.kind)
        else {
            return None;
        };
        let truth = |value: Expr| self.code.as_bits(value).filter(|_| self.code.ty(value) == Type::Bool);
        let is_opposite = |&&(flag, value): &&(Variable, Expr)| {
            let other = second.iter().find(|&&(target, _)| target == flag).and_then(|&(_, it)| truth(it));
            truth(value).zip(other).is_some_and(|(a, b)| a != b)
        };
        let &(flag, value) = first.iter().find(is_opposite).filter(|_| self.stage == Stage::Early)?;
        if self.code.summary(condition).has_load
            || [&*then, &*otherwise].iter().any(|arm| self.code.mentions(condition, &assigned_in(arm)))
        {
            return None;
        }
        for arm in [then, otherwise] {
            if let Some(Statement { kind: StatementKind::Assign(pairs), .. }) = arm.last_mut() {
                pairs.retain(|&(target, _)| target != flag);
            }
            arm.pop_if(|it| it.kind == StatementKind::Assign(Vec::new()));
        }
        Some(assign(flag, if self.code.as_bits(value) == Some(1) { condition } else { self.code.not(condition) }))
    }

    /// Takes out what both arms end with.
    fn common_tail(&mut self, then: &mut Vec<Statement>, otherwise: &mut Vec<Statement>) -> Vec<Statement> {
        let mut tail = Vec::new();
        while let (Some(a), Some(b)) = (then.last_mut(), otherwise.last_mut()) {
            let is_convergent = matches!(&a.kind, StatementKind::Effect { effect, .. } if effect.is_convergent());
            if a.kind == b.kind && !a.is_compound() && !is_convergent {
                a.lines.merge(&b.lines);
                tail.extend(then.pop());
                otherwise.pop();
                continue;
            }
            let written = assigned_in(&[a.clone(), b.clone()][..usize::from(!a.is_compound() && !b.is_compound()) * 2]);
            if let (StatementKind::Assign(first), StatementKind::Assign(second)) = (&mut a.kind, &mut b.kind) {
                let mut common: Vec<_> = first.iter().copied().filter(|pair| second.contains(pair)).collect();
                loop {
                    let stays: FxHashSet<Variable> =
                        written.iter().copied().filter(|&it| common.iter().all(|&(target, _)| target != it)).collect();
                    let before = common.len();
                    common.retain(|&(_, value)| !self.code.mentions(value, &stays));
                    if common.len() == before {
                        break;
                    }
                }
                [first, second].into_iter().for_each(|pairs| pairs.retain(|pair| !common.contains(pair)));
                [&mut *then, &mut *otherwise]
                    .into_iter()
                    .for_each(|arm| _ = arm.pop_if(|it| it.kind == StatementKind::Assign(Vec::new())));
                tail.extend((!common.is_empty()).then(|| StatementKind::Assign(common).into()));
            }
            break;
        }
        tail.reverse();
        tail
    }
}

/// Whether `updated` is `kept` with something loaded added in, as in `if (c) sum += a[i];`.
pub(super) fn is_guarded_update(code: &Code, updated: Expr, kept: Expr) -> bool {
    let is_step = |it: Expr| {
        matches!(code.op_of(it), Some(Op::Fma(_) | Op::FAdd(_) | Op::FMax(_) | Op::FMin(_) | Op::Add | Op::Dot4(..)))
    };
    let mut pending = vec![updated];
    for _ in 0..LONGEST_UPDATE {
        let Some(step) = pending.pop().filter(|&it| is_step(it) && code.summary(it).has_load) else { continue };
        let operands = &code[step].operands;
        let totals = &operands[operands.len() % 2 * 2..];
        if totals.contains(&kept) {
            return true;
        }
        pending.extend(totals);
    }
    false
}
