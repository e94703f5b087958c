//! Substitution and bottom-up rewriting, which keep the input lines of what they replace.

use reloom_ir::tree::{Expr, Kind, Operands, Statement, Variable};
use rustc_hash::FxHashMap;

use crate::code::Code;
use crate::expr_map::ExprMap;
use crate::statements::for_each_expression;

/// Maps expressions to their replacements, and remembers the work done in applying them.
pub type Substitution = ExprMap<Expr>;

impl Code<'_> {
    /// Records that `new` stands for `old`, so that it comes from the same input lines, and loads a pointer if that does.
    pub fn inherit(&mut self, old: Expr, new: Expr) -> Expr {
        let is_load = |it: Expr| matches!(self[it].kind, Kind::Load(_));
        if old != new && is_load(old) && is_load(new) && self.ty(old) == self.ty(new) && self.pointers.contains(old) {
            self.pointers.insert(new);
        }
        if old != new && !self[new].operands.is_empty() && self.tree.expressions.lines(new).first() == 0 {
            let lines = self.tree.expressions.lines(old).clone();
            self.tree.expressions.add_lines(new, &lines);
        }
        new
    }

    /// `expr` with each operand replaced by what `change` makes of it.
    pub fn map_operands(&mut self, expr: Expr, mut change: impl FnMut(&mut Self, Expr) -> Expr) -> Expr {
        let mut changed: Option<Operands> = None;
        for at in 0..self[expr].operands.len() {
            let old = self[expr].operands[at];
            let new = change(self, old);
            if new != old {
                changed.get_or_insert_with(|| Operands::from_slice(&self[expr].operands))[at] = new;
            }
        }
        let Some(operands) = changed else { return expr };
        let new = self.make(self[expr].kind, self.ty(expr), &operands);
        self.inherit(expr, new)
    }

    /// Replaces the outermost matches, and does not look inside their replacements.
    pub fn substitute(&mut self, expr: Expr, substitution: &mut Substitution) -> Expr {
        if !substitution.may_be_under(expr) {
            return expr;
        } else if let Some(&new) = substitution.get(expr) {
            return new;
        }
        let new = self.map_operands(expr, |code, operand| code.substitute(operand, substitution));
        substitution.insert(expr, new);
        new
    }

    /// Applies `rule` to each node, operands first.
    pub fn rewrite(
        &mut self,
        expr: Expr,
        done: &mut Substitution,
        rule: &mut impl FnMut(&mut Self, Expr) -> Expr,
    ) -> Expr {
        if self[expr].operands.is_empty() {
            return rule(self, expr);
        } else if let Some(&new) = done.get(expr) {
            return new;
        }
        let rebuilt = self.map_operands(expr, |code, operand| code.rewrite(operand, done, rule));
        let new = rule(self, rebuilt);
        done.insert(expr, new);
        self.inherit(expr, new)
    }

    pub fn rewrite_all(&mut self, statements: &mut [Statement], mut rule: impl FnMut(&mut Self, Expr) -> Expr) {
        let mut done = Substitution::default();
        for_each_expression(statements, |expr| *expr = self.rewrite(*expr, &mut done, &mut rule));
    }

    pub fn substitute_all(&mut self, statements: &mut [Statement], substitution: &mut Substitution) {
        for_each_expression(statements, |expr| *expr = self.substitute(*expr, substitution));
    }

    /// Renames variables, where they are read and where they are assigned.
    pub fn rename(&mut self, statements: &mut [Statement], names: &FxHashMap<Variable, Variable>) {
        let mut pairs: Vec<_> = names.iter().map(|(&old, &new)| (old, new)).collect();
        pairs.sort_unstable();
        let mut reads = pairs.into_iter().map(|(old, new)| (self.read(old), self.read(new))).collect();
        self.substitute_all(statements, &mut reads);
        Statement::walk_mut(statements, &mut |statement| {
            statement.targets_mut().into_iter().for_each(|it| *it = names.get(it).copied().unwrap_or(*it));
        });
    }
}
