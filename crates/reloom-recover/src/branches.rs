//! Tidies branches: `?:` for a choice of one value, `&&` for nested tests, and no `else` after a jump.

use reloom_analysis::{
    Code, MAX_DEPTH, Substitution, assigned_in, branch, count_statements, expressions_in, falls_through, for_each_list,
    has_jump, replace_start, sole_assignment,
};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Lines, Op};
use rustc_hash::FxHashSet;

/// A kernel that ends in an `if` around more statements than this reads better with an early `return`.
const LONGEST_GUARDED_TAIL: usize = 4;

/// In names, numbers and operators. A longer condition takes in no more by `&&`.
const LONGEST_JOINED: u32 = 200;
/// How many steps of a guarded sum are searched for the total.
const LONGEST_UPDATE: usize = 64;

pub fn tidy(code: &mut Code, statements: &mut Vec<Statement>) {
    tidy_with(code, statements, true);
}

fn tidy_with(code: &mut Code, statements: &mut Vec<Statement>, makes_selects: bool) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            match statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    Tidier { code, out: list, lines: statement.lines, makes_selects }
                        .branch(condition, then, otherwise);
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

/// The last tidying, after which no branch becomes an expression again.
pub fn finish(code: &mut Code, statements: &mut Vec<Statement>) {
    tidy_with(code, statements, false);
    while code.interface.results.is_empty()
        && let Some(Statement { kind: StatementKind::If { condition, then, otherwise }, lines }) = statements.last_mut()
        && otherwise.is_empty()
        && count_statements(then) > LONGEST_GUARDED_TAIL
    {
        let rest = std::mem::take(then);
        let early =
            branch(code.not(*condition), vec![StatementKind::Return(Vec::new()).into()], Vec::new(), lines.clone());
        statements.pop();
        statements.push(early);
        statements.extend(rest);
    }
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
    makes_selects: bool,
}

impl Tidier<'_, '_> {
    fn branch(mut self, mut condition: Expr, mut then: Vec<Statement>, mut otherwise: Vec<Statement>) {
        if let Some(holds) = self.code.as_bits(condition) {
            let (taken, skipped) = if holds == 1 { (then, otherwise) } else { (otherwise, then) };
            self.code.log.ledger.retire(&skipped);
            return self.out.extend(taken);
        }
        if self.makes_selects
            && let Some(choice) = self.as_select(condition, &then, &otherwise)
        {
            return self.out.push(Statement { kind: choice, lines: self.lines });
        }
        let mut after = self.common_tail(&mut then, &mut otherwise);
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
fn is_guarded_update(code: &Code, updated: Expr, kept: Expr) -> bool {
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

/// `if (c) y = x + a[i]; else y = x;` becomes `y = x; if (c) y = y + a[i];`.
pub fn hoist_defaults(code: &mut Code, statements: &mut Vec<Statement>) {
    for_each_list(statements, &mut |list| {
        for mut statement in std::mem::take(list) {
            if let StatementKind::If { condition, then, otherwise } = &mut statement.kind
                && let Some(defaults) = take_defaults(code, *condition, then, otherwise)
            {
                list.push(StatementKind::Assign(defaults).into());
            }
            list.push(statement);
        }
    });
}

fn take_defaults(
    code: &mut Code,
    condition: Expr,
    then: &mut [Statement],
    otherwise: &mut Vec<Statement>,
) -> Option<Vec<(Variable, Expr)>> {
    let defaults = sole_assignment(otherwise).filter(|it| !it.is_empty())?.to_vec();
    let (last, work) = then.split_last_mut()?;
    let targets: FxHashSet<Variable> = defaults.iter().map(|&(target, _)| target).collect();
    let read = code.variables_in(expressions_in(work).into_iter().chain(last.expressions()).chain([condition]));
    let (StatementKind::Assign(updates), changed) = (&mut last.kind, assigned_in(work)) else { return None };
    // What the other arm would compute anyway may be computed first.
    let is_free = |&(variable, value): &(Variable, Expr)| {
        let update = updates.iter().find(|&&(target, _)| target == variable);
        update.is_some_and(|&(_, update)| {
            code.size(value) == 1 && !code.summary(value).may_fault
                || work.is_empty() && is_guarded_update(code, update, value)
        })
    };
    let is_untouched = targets.iter().all(|it| !read.contains(it) && !changed.contains(it));
    if !is_untouched || has_jump(work) || !defaults.iter().all(is_free) {
        return None;
    }
    for (variable, update) in updates.iter_mut() {
        let default = defaults.iter().find(|&&(target, default)| {
            target == *variable && work.is_empty() && is_guarded_update(code, *update, default)
        });
        if let Some(&(_, default)) = default {
            let total = code.read(*variable);
            code.hints.totals.insert(*variable);
            *update = match code.as_bits(default) {
                Some(_) => replace_start(code, *update, default, total),
                None => code.substitute(*update, &mut Substitution::from_iter([(default, total)])),
            };
        }
    }
    otherwise.clear();
    Some(defaults)
}
