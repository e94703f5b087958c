//! Removes forward jumps: by moving what they skip into an `else`, by `break`, by copying a little, or by a flag.
//!
//! `if (c) { a; goto L; } b; L:` becomes `if (c) { a; } else { b; }`. No barrier or collective is ever copied.

use reloom_analysis::{Code, assign, branch, contains, falls_through, for_each_list, into_statement, leaves_loop};
use reloom_ir::Type;
use reloom_ir::tree::{Label, Loop, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

/// Statements up to this many are copied in preference to testing a flag.
const MOST_COPIED: usize = 3;

/// More jumps to one place than this leave a loop that runs once, and are not nested.
pub(super) const MOST_NESTED_EXITS: usize = 32;

/// `last_resort` is a statement that does the same as a jump to a label at the very end of the list.
pub(super) fn eliminate(code: &mut Code, statements: &mut Vec<Statement>, last_resort: Option<StatementKind>) {
    let mut done = Vec::new();
    let count = statements.len();
    let mut first_jump = rustc_hash::FxHashMap::default();
    for (position, mut statement) in std::mem::take(statements).into_iter().enumerate() {
        if let StatementKind::Label(label) = statement.kind {
            let Some(start) = first_jump.remove(&label) else { continue };
            let escape = last_resort.clone().filter(|_| position + 1 == count);
            let skipped = done.split_off(start);
            done.extend(Remover { code, label, escape }.list(skipped));
            first_jump.values_mut().for_each(|at: &mut usize| *at = start.min(*at));
        } else {
            let is_loop = matches!(statement.kind, StatementKind::Loop(_));
            for body in statement.bodies_mut() {
                eliminate(code, body, is_loop.then_some(StatementKind::Continue));
            }
            Statement::walk(std::slice::from_ref(&statement), &mut |it| {
                if let StatementKind::Goto(label) = it.kind {
                    first_jump.entry(label).or_insert(done.len());
                }
            });
            done.push(statement);
        }
    }
    *statements = done;
}

/// For flow that keeps its jumps: drops those to the next statement, and labels that nothing names.
pub(super) fn drop_needless(statements: &mut Vec<Statement>) {
    for at in 1..statements.len() {
        if let StatementKind::Label(label) = statements[at].kind {
            statements[at - 1]
                .bodies_mut()
                .into_iter()
                .for_each(|arm| _ = arm.pop_if(|it| it.kind == StatementKind::Goto(label)));
            if statements[at - 1].kind == StatementKind::Goto(label) {
                statements[at - 1].kind = StatementKind::Assign(Vec::new());
            }
        }
    }
    let mut named = FxHashSet::default();
    Statement::walk(statements, &mut |it| {
        if let StatementKind::Goto(label) = it.kind {
            named.insert(label);
        }
    });
    statements.retain(|it| !matches!(it.kind, StatementKind::Label(label) if !named.contains(&label)));
}

fn leaves_outer_loop(statements: &[Statement]) -> bool {
    [StatementKind::Break, StatementKind::Continue].iter().any(|jump| leaves_loop(statements, jump))
}

struct Remover<'a, 'm> {
    code: &'a mut Code<'m>,
    label: Label,
    escape: Option<StatementKind>,
}

impl Remover<'_, '_> {
    fn jumps(&self, statement: &Statement) -> bool {
        contains(std::slice::from_ref(statement), &|kind| *kind == StatementKind::Goto(self.label))
    }

    /// Rewrites the statements so that they run to their end where they jumped to the label.
    fn list(&mut self, mut statements: Vec<Statement>) -> Vec<Statement> {
        let Some(at) = statements.iter().position(|it| self.jumps(it)) else { return statements };
        if statements[at..].iter().filter(|it| self.jumps(it)).nth(MOST_NESTED_EXITS).is_some()
            && !leaves_outer_loop(&statements[at..])
        {
            let mut body = statements.split_off(at);
            self.break_out(&mut body, None);
            body.extend(falls_through(&body).then(|| StatementKind::Break.into()));
            statements.push(into_statement(Loop { body, ..Loop::default() }));
            return statements;
        }
        let mut rest = statements.split_off(at + 1);
        let mut jumper = statements.remove(at);
        if let Some(jump) = rest.iter().position(|it| it.kind == StatementKind::Goto(self.label)) {
            rest.truncate(jump);
        }
        let open_arms = jumper.bodies().into_iter().filter(|arm| falls_through(arm)).count();
        match jumper.kind {
            StatementKind::Goto(_) => return statements,
            StatementKind::Loop(ref mut it) if rest.is_empty() || !leaves_loop(&it.body, &StatementKind::Break) => {
                // The statements after a loop with no `break` are unreachable.
                self.break_out(&mut it.body, None);
                rest.clear();
            }
            StatementKind::If { .. } | StatementKind::Switch { .. } if open_arms <= 1 || rest.is_empty() => {
                self.move_into_arms(&mut jumper, &std::mem::take(&mut rest));
            }
            _ if self.may_escape(&jumper) => {
                Statement::walk_mut(std::slice::from_mut(&mut jumper), &mut |it| {
                    if let Some(escape) = self.escape.clone().filter(|_| it.kind == StatementKind::Goto(self.label)) {
                        it.kind = escape;
                    }
                });
                rest = self.list(rest);
            }
            StatementKind::If { .. } | StatementKind::Switch { .. } if self.may_copy(&rest, open_arms) => {
                self.code.count("tail copied");
                self.move_into_arms(&mut jumper, &std::mem::take(&mut rest));
            }
            _ => {
                let flag = self.flag(&mut statements);
                if let StatementKind::Loop(it) = &mut jumper.kind {
                    self.break_out(&mut it.body, Some(flag));
                } else {
                    self.raise_before_jumps(&mut jumper, flag);
                }
                let raised = self.code.read(flag);
                let rest_list = self.list(rest);
                rest = vec![branch(self.code.not(raised), rest_list, Vec::new(), Default::default())];
                if !matches!(jumper.kind, StatementKind::Loop(_)) {
                    let escape = self.escape.take();
                    self.move_into_arms(&mut jumper, &[]);
                    self.escape = escape;
                }
            }
        }
        statements.push(jumper);
        statements.append(&mut rest);
        statements
    }

    fn move_into_arms(&mut self, statement: &mut Statement, rest: &[Statement]) {
        for arm in statement.bodies_mut() {
            if falls_through(arm) {
                arm.extend_from_slice(rest);
            }
            *arm = self.list(std::mem::take(arm));
        }
    }

    fn may_copy(&self, rest: &[Statement], copies: usize) -> bool {
        let is_simple = |it: &Statement| match &it.kind {
            StatementKind::Effect { effect, .. } => !effect.is_convergent(),
            _ => it.bodies().is_empty(),
        };
        rest.len() * (copies - 1) <= MOST_COPIED && rest.iter().all(is_simple)
    }

    /// Whether `return` or `continue` does the same as each jump in the statement.
    fn may_escape(&self, statement: &Statement) -> bool {
        let in_loop =
            |kind: &StatementKind| matches!(kind, StatementKind::Loop(it) if it.body.iter().any(|it| self.jumps(it)));
        self.escape
            .as_ref()
            .is_some_and(|it| *it != StatementKind::Continue || !contains(std::slice::from_ref(statement), &in_loop))
    }

    fn flag(&mut self, out: &mut Vec<Statement>) -> Variable {
        let flag = self.code.variable(Type::Bool);
        self.code.tree.variables[flag].name = "done".into();
        self.code.count("flag");
        out.push(assign(flag, self.code.truth(false)));
        flag
    }

    fn raise_before_jumps(&mut self, statement: &mut Statement, flag: Variable) {
        let raise = assign(flag, self.code.truth(true));
        for body in statement.bodies_mut() {
            for_each_list(body, &mut |list| {
                if let Some(at) = list.iter().position(|it| it.kind == StatementKind::Goto(self.label)) {
                    list.insert(at, raise.clone());
                }
            });
        }
    }

    /// Turns the jumps in a loop's body into `break`s, passing them on from the loops and switches inside it.
    fn break_out(&mut self, statements: &mut Vec<Statement>, flag: Option<Variable>) {
        for mut statement in std::mem::take(statements) {
            if statement.kind == StatementKind::Goto(self.label) {
                statements.extend(flag.map(|flag| assign(flag, self.code.truth(true))));
                statement.kind = StatementKind::Break;
            } else if !self.jumps(&statement) {
            } else if let StatementKind::If { then, otherwise, .. } = &mut statement.kind {
                self.break_out(then, flag);
                self.break_out(otherwise, flag);
            } else {
                let flag = flag.unwrap_or_else(|| self.flag(statements));
                if let StatementKind::Loop(it) = &mut statement.kind {
                    self.break_out(&mut it.body, Some(flag));
                } else {
                    self.raise_before_jumps(&mut statement, flag);
                    let escape = self.escape.take();
                    self.move_into_arms(&mut statement, &[]);
                    self.escape = escape;
                }
                statements.push(statement);
                statement =
                    branch(self.code.read(flag), vec![StatementKind::Break.into()], Vec::new(), Default::default());
            }
            statements.push(statement);
        }
    }
}
