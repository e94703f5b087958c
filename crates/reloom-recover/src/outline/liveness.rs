//! What a run of statements takes from the code before it.

use reloom_analysis::{Code, expressions_in};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op, Symbol};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Exposure {
    /// The variables that may be read before they are assigned.
    pub read: FxHashSet<Variable>,
    /// Those that are sure to have been assigned at the end.
    pub assigned: FxHashSet<Variable>,
}

impl Exposure {
    pub fn of(code: &Code, statements: &[Statement]) -> Self {
        let mut this = Self::default();
        this.list(code, statements);
        this
    }

    fn evaluate(&mut self, code: &Code, roots: impl IntoIterator<Item = Expr>) {
        self.read.extend(code.variables_in(roots).into_iter().filter(|it| !self.assigned.contains(it)));
    }

    fn list(&mut self, code: &Code, statements: &[Statement]) {
        for statement in statements {
            if let StatementKind::Loop(it) = &statement.kind {
                self.evaluate(code, it.start.map(|(_, start)| start));
                self.assigned.extend(it.start.map(|(counter, _)| counter));
                let before = self.assigned.clone();
                self.evaluate(code, it.condition.filter(|_| !it.tests_last));
                self.list(code, &it.body);
                self.assigned = before;
                self.evaluate(code, it.condition.into_iter().chain(it.step.map(|(_, next)| next)));
                continue;
            }
            self.evaluate(code, statement.expressions());
            self.assigned.extend(statement.targets());
            if statement.is_compound() {
                let before = self.assigned.clone();
                let arms = statement.bodies().into_iter().map(|arm| {
                    self.assigned.clone_from(&before);
                    self.list(code, arm);
                    std::mem::take(&mut self.assigned)
                });
                self.assigned = arms.reduce(|all, arm| &all & &arm).unwrap_or_default();
            }
        }
    }
}

/// Whether the statements write all of a local array before they read any of it, so that they could declare it.
pub fn overwrites(code: &Code, statements: &[Statement], array: Expr) -> bool {
    let Some(Op::Address(Symbol::Local(id))) = code.op_of(array) else { return false };
    let size = code.tree.locals[id].layout.size;
    let is_in = |roots: &[Expr]| code.reachable(roots.iter().copied()).contains(&array);
    let mentions = |it: &&Statement| is_in(&expressions_in(std::slice::from_ref(it)));
    // The index and the width of a store that reads nothing of the array.
    let stored = |statement: &Statement| {
        let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &statement.kind else {
            return None;
        };
        let (Kind::Element(stride), &[base, index]) = (code[operands[0]].kind, &code[operands[0]].operands[..]) else {
            return None;
        };
        (base == array && !is_in(&[index, operands[1]])).then_some((index, stride, access.bytes()))
    };
    let users: Vec<&Statement> = statements.iter().filter(mentions).collect();
    let Some(&first) = users.first() else { return true };
    if let StatementKind::Loop(it) = &first.kind
        && let Some((counter, trips)) = code.constant_trips(it)
        && let [only] = it.body.iter().filter(mentions).collect::<Vec<_>>()[..]
        && let Some((index, stride, bytes)) = stored(only)
    {
        return code.as_variable(index) == Some(counter) && stride == bytes && trips * i128::from(bytes) == size.into();
    }
    match stored(first) {
        Some((index, _, bytes)) => code.as_bits(index) == Some(0) && bytes == size,
        None => {
            let bodies = first.bodies();
            users.len() == 1 && !is_in(&first.expressions()) && bodies.iter().all(|it| overwrites(code, it, array))
        }
    }
}
