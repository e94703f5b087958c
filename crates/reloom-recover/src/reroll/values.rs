//! Runs assignments, and branches between them, on expressions: each variable ends as a choice among its values.

use reloom_analysis::{Code, Substitution};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign};

/// The values that assignments have given, in terms of what held before the first of them.
#[derive(Clone, Default)]
pub(super) struct Values {
    pairs: Vec<(Variable, Expr)>,
    /// Set on some paths only. That is harmless as long as nothing else reads them.
    partial: Vec<Variable>,
}

impl Values {
    pub fn pairs(&self) -> &[(Variable, Expr)] {
        &self.pairs
    }

    pub fn partial(&self) -> &[Variable] {
        &self.partial
    }

    pub fn apply(&self, code: &mut Code, expr: Expr) -> Expr {
        let mut values: Substitution =
            self.pairs.iter().map(|&(variable, value)| (code.read(variable), value)).collect();
        code.substitute(expr, &mut values)
    }

    /// Fails, and changes nothing, on any other statement and on a load of what may change.
    pub fn run(&mut self, code: &mut Code, statement: &Statement) -> Option<()> {
        let roots = statement.expressions();
        let reads_partial =
            !self.partial.is_empty() && code.variables_in(roots.clone()).iter().any(|it| self.partial.contains(it));
        if reads_partial || roots.iter().any(|&it| code.summary(it).has_unsteady_load) {
            return None;
        }
        match &statement.kind {
            StatementKind::Assign(pairs) => {
                let new: Vec<_> = pairs.iter().map(|&(target, value)| (target, self.apply(code, value))).collect();
                self.pairs.retain(|&(old, _)| new.iter().all(|&(new, _)| old != new));
                self.pairs.extend(new);
            }
            StatementKind::If { condition, then, otherwise } => {
                let condition = self.apply(code, *condition);
                let (then, otherwise) = (self.after(code, then)?, self.after(code, otherwise)?);
                *self = then.merged(code, condition, otherwise)?;
            }
            StatementKind::Switch { value, cases, default } => {
                let (value, mut rest) = (self.apply(code, *value), self.after(code, default)?);
                for case in cases.iter().rev() {
                    let mut matches = code.truth(false);
                    for &bits in &case.values {
                        let constant = code.constant(code.ty(value), bits);
                        let equal = code.compare(Relation::Eq, Sign::Signed, value, constant);
                        matches = code.binary(Op::Or, matches, equal);
                    }
                    rest = self.after(code, &case.body)?.merged(code, matches, rest)?;
                }
                *self = rest;
            }
            _ => return None,
        }
        Some(())
    }

    fn after(&self, code: &mut Code, statements: &[Statement]) -> Option<Self> {
        let mut values = self.clone();
        statements.iter().try_for_each(|it| values.run(code, it))?;
        Some(values)
    }

    fn merged(self, code: &mut Code, condition: Expr, mut otherwise: Self) -> Option<Self> {
        let (mut pairs, mut partial) = (Vec::new(), [self.partial, otherwise.partial].concat());
        for (target, a) in self.pairs {
            match otherwise.pairs.extract_if(.., |&mut (own, _)| own == target).next() {
                Some((_, b)) if a != b && code.lanes(b) > 1 => return None,
                Some((_, b)) => pairs.push((target, if a == b { a } else { code.select(condition, a, b) })),
                None => partial.push(target),
            }
        }
        partial.extend(otherwise.pairs.into_iter().map(|(target, _)| target));
        Some(Self { pairs, partial })
    }
}
