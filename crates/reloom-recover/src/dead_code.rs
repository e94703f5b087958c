//! Removes what has no effect: unread assignments, stores to local memory that nothing reads, and the branches and
//! loops that only served them.

use reloom_analysis::{Code, ExprSet};
use reloom_ir::tree::{Expr, Statement, StatementKind};
use reloom_ir::{Effect, Op, Symbol};

/// A loop that may not end has an effect by now: see [`crate::loops::waits`].
pub fn remove(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut liveness = Liveness::of(code, statements);
    liveness.sweeps = true;
    liveness.list(statements);
}

pub struct Liveness<'a, 'm> {
    pub code: &'a mut Code<'m>,
    needed: ExprSet,
    sweeps: bool,
}

impl<'a, 'm> Liveness<'a, 'm> {
    /// Leaves the statements as they are.
    pub fn of(code: &'a mut Code<'m>, statements: &mut Vec<Statement>) -> Self {
        let mut liveness = Self { code, needed: ExprSet::default(), sweeps: false };
        loop {
            let before = liveness.needed.len();
            liveness.list(statements);
            if liveness.needed.len() == before {
                return liveness;
            }
        }
    }

    fn need(&mut self, roots: impl IntoIterator<Item = Expr>) {
        fn mark(code: &Code, needed: &mut ExprSet, expr: Expr) {
            if needed.add(expr) {
                code[expr].operands.iter().for_each(|&it| mark(code, needed, it));
            }
        }
        roots.into_iter().for_each(|it| mark(self.code, &mut self.needed, it));
    }

    fn is_read(&mut self, variable: reloom_ir::tree::Variable) -> bool {
        self.needed.contains(self.code.read(variable))
    }

    /// Whether any of the statements matters.
    fn list(&mut self, statements: &mut Vec<Statement>) -> bool {
        let matters: Vec<bool> = statements.iter_mut().rev().map(|it| self.statement(it)).collect();
        if self.sweeps {
            let mut matters = matters.iter().rev();
            statements.retain(|_| matters.next() == Some(&true));
        }
        matters.contains(&true)
    }

    /// Whether the statements do anything, or assign anything that is read, apart from passing control.
    pub fn has_effect(&mut self, statements: &[Statement]) -> bool {
        statements.iter().any(|it| {
            it.targets().into_iter().any(|variable| self.is_read(variable))
                || self.acts(&it.kind)
                || it.bodies().into_iter().any(|body| self.has_effect(body))
        })
    }

    fn acts(&self, kind: &StatementKind) -> bool {
        match kind {
            StatementKind::Effect { effect: Effect::Store(access), operands, .. } => {
                let is_local = |base: &Expr| matches!(self.code.op_of(*base), Some(Op::Address(Symbol::Local(_))));
                let local = self.code.pointer_under(operands[0]).filter(is_local);
                !access.is_plain() || local.is_none_or(|base| self.needed.contains(base))
            }
            StatementKind::Effect { effect, .. } => *effect != Effect::ActiveMask,
            kind => matches!(kind, StatementKind::Return(_) | StatementKind::Goto(_) | StatementKind::Label(_)),
        }
    }

    fn statement(&mut self, statement: &mut Statement) -> bool {
        let acts = self.acts(&statement.kind);
        let matters = match &mut statement.kind {
            StatementKind::Assign(pairs) => {
                let mut matters = false;
                pairs.retain(|&(variable, value)| {
                    let is_live = self.is_read(variable) && self.code.as_variable(value) != Some(variable);
                    self.need(is_live.then_some(value));
                    matters |= is_live;
                    is_live || !self.sweeps
                });
                return matters;
            }
            StatementKind::Effect { effect, results, .. } => {
                let is_read = results.iter().any(|&it| self.is_read(it));
                if self.sweeps
                    && !is_read
                    && !matches!(effect, Effect::Assembly(_) | Effect::CallIndirect(_) | Effect::Helper(_))
                {
                    results.clear();
                }
                if self.sweeps && *effect == Effect::Elect && results.get(1).is_some_and(|&it| !self.is_read(it)) {
                    results.pop();
                }
                if self.sweeps && !acts && !is_read {
                    self.code.log.ledger.retire(std::slice::from_ref(statement));
                }
                acts || is_read
            }
            StatementKind::Loop(it) => {
                let matters = self.has_effect(&it.body) || it.step.is_some_and(|(counter, _)| self.is_read(counter));
                if self.sweeps && !matters {
                    self.code.log.ledger.retire(&it.body);
                }
                if matters {
                    self.need(it.condition.into_iter().chain(it.step.map(|(_, next)| next)));
                    self.list(&mut it.body);
                }
                matters
            }
            StatementKind::Break | StatementKind::Continue => true,
            _ => statement.bodies_mut().into_iter().fold(acts, |any, body| self.list(body) | any),
        };
        if matters {
            self.need(statement.expressions());
        }
        matters
    }
}
