//! Ways to look at expressions: to match an operation, and to find what is under one.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Access, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Code;
use crate::expr_map::{ExprMap, ExprSet};
use crate::statements::expressions_in;

#[derive(Clone, Copy)]
pub struct Reference {
    pub access: Access,
    pub address: Expr,
    pub writes: bool,
}

impl Code<'_> {
    #[inline]
    pub fn lanes(&self, expr: Expr) -> u8 {
        match self[expr].kind {
            Kind::Variable(variable) => self.tree.variables[variable].lanes,
            Kind::Load(access) => access.lanes,
            Kind::Vector => self[expr].operands.len() as u8,
            _ => 1,
        }
    }

    #[inline]
    pub fn op_of(&self, expr: Expr) -> Option<Op> {
        self.tree.expressions.op(expr)
    }

    #[inline]
    pub fn as_bits(&self, expr: Expr) -> Option<u64> {
        self.tree.expressions.as_constant(expr)
    }

    #[inline]
    pub fn as_signed(&self, expr: Expr) -> Option<i128> {
        self.as_bits(expr).map(|bits| self.ty(expr).signed(bits).into())
    }

    #[inline]
    pub fn as_variable(&self, expr: Expr) -> Option<Variable> {
        self.tree.expressions.as_variable(expr)
    }

    /// The operands of `expr`, if it is `op`.
    #[inline(always)]
    pub fn operands_of<const N: usize>(&self, expr: Expr, op: Op) -> Option<[Expr; N]> {
        self.tree.expressions.operands_of(expr, op)
    }

    /// `(x, c)` if `expr` is `op(x, c)` for a constant `c`.
    #[inline(always)]
    pub fn with_constant(&self, expr: Expr, op: Op) -> Option<(Expr, u64)> {
        let [value, constant] = self.operands_of(expr, op)?;
        Some((value, self.as_bits(constant)?))
    }

    /// The operands of a tree of `op`, from left to right.
    pub fn flatten(&self, expr: Expr, op: Op) -> Vec<Expr> {
        if self[expr].kind != Kind::Op(op) {
            return vec![expr];
        }
        let (mut pending, mut found, mut seen) = (vec![expr], Vec::new(), ExprSet::default());
        while let Some(expr) = pending.pop() {
            match self.operands_of(expr, op) {
                _ if !seen.add(expr) => {}
                Some([left, right]) => pending.extend([right, left]),
                None => found.push(expr),
            }
        }
        found
    }

    /// Whether it is a funnel shift of one word, which prints its first two operands as one.
    pub fn is_rotation(&self, expr: Expr) -> bool {
        matches!(self.operands_of(expr, Op::FunnelLeft), Some([low, high, _]) if low == high)
    }

    /// Whether only the first operand is always evaluated.
    #[inline]
    pub fn is_lazy(&self, expr: Expr) -> bool {
        self.op_of(expr) == Some(Op::Select)
            || self.ty(expr) == Type::Bool && matches!(self.op_of(expr), Some(Op::And | Op::Or))
    }

    /// Whether the operation itself, apart from its operands, may fault, and whether it is costly.
    pub fn own_risks(&self, expr: Expr) -> (bool, bool) {
        crate::summary::own_risks(&self.tree.expressions, expr)
    }

    /// The nodes that are evaluated whenever the roots are.
    pub fn certain_nodes(&self, roots: impl IntoIterator<Item = Expr>) -> ExprSet {
        let (mut pending, mut certain) = (Vec::from_iter(roots), ExprSet::default());
        while let Some(node) = pending.pop() {
            if certain.add(node) {
                pending.extend(self[node].operands.iter().take(if self.is_lazy(node) { 1 } else { usize::MAX }));
            }
        }
        certain
    }

    /// The conditions that all hold when `condition` does.
    pub fn conjuncts(&self, condition: Expr) -> Vec<Expr> {
        self.flatten(condition, Op::And).into_iter().filter(|&it| self.as_bits(it) != Some(1)).collect()
    }

    pub fn reachable(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        self.tree.expressions.reachable(roots)
    }

    /// The nodes under the roots that pass the test, or have such a node under them.
    pub fn holders(&self, roots: impl IntoIterator<Item = Expr>, test: impl Fn(&Self, Expr) -> bool) -> ExprSet {
        let mut found = ExprSet::default();
        for node in self.reachable(roots) {
            if test(self, node) || self[node].operands.iter().any(|&it| found.contains(it)) {
                found.add(node);
            }
        }
        found
    }

    pub fn variables_in(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Variable> {
        let mut found = self.reads_in(roots);
        found.sort_unstable();
        found.into_iter().filter_map(|expr| self.as_variable(expr)).collect()
    }

    /// The nodes that are variables, in no particular order.
    fn reads_in(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut found = self.tree.expressions.search_where(roots, |it| self.summary(it).has_variable);
        found.retain(|&it| self.as_variable(it).is_some());
        found
    }

    /// How many of `nodes` and of the roots have each node as an operand or a value.
    pub fn users(&self, nodes: &[Expr], roots: &[Expr]) -> ExprMap<u32> {
        let mut users = ExprMap::default();
        nodes.iter().flat_map(|&it| &self[it].operands).chain(roots).for_each(|&it| *users.get_or_insert(it, 0) += 1);
        users
    }

    /// Each load, store and atomic.
    pub fn accesses(&self, statements: &[Statement]) -> Vec<Reference> {
        let mut found = Vec::new();
        Statement::walk(statements, &mut |statement| {
            if let StatementKind::Effect { effect, operands, .. } = &statement.kind {
                let each = effect.addresses().into_iter().zip(operands);
                found.extend(each.map(|((access, writes), &address)| Reference { access, address, writes }));
            }
        });
        for expr in self.reachable(expressions_in(statements)) {
            if let Kind::Load(access) = self[expr].kind {
                found.push(Reference { access, address: self[expr].operands[0], writes: false });
            }
        }
        found
    }

    /// How many of the statements, and of those inside them, read each variable.
    pub fn readers(&self, statements: &[Statement]) -> FxHashMap<Variable, usize> {
        let mut counts = FxHashMap::default();
        Statement::walk(statements, &mut |it| {
            let variables = self.reads_in(it.expressions()).into_iter().filter_map(|it| self.as_variable(it));
            variables.for_each(|it| *counts.entry(it).or_default() += 1)
        });
        counts
    }

    pub fn mentions(&self, expr: Expr, variables: &FxHashSet<Variable>) -> bool {
        let is_among = |it: Expr| self.as_variable(it).is_some_and(|it| variables.contains(&it));
        !variables.is_empty() && self.summary(expr).has_variable && self.reads_in([expr]).into_iter().any(is_among)
    }

    /// About how many names, numbers and operators the statements print as, if shared code is printed once.
    pub fn cost(&self, statements: &[Statement]) -> usize {
        let mut total = 0;
        Statement::walk(statements, &mut |it| total += 2 + it.targets().len() + it.expressions().len());
        let own = |&expr: &Expr| self[expr].operands.len();
        total + self.reachable(expressions_in(statements)).iter().map(own).sum::<usize>()
    }
}
