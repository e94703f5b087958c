//! One function while it is being recovered, and the ways in which passes look at and rewrite its expressions.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::ops::Index;

use cranelift_entity::SecondaryMap;
use reloom_ir::tree::{Expr, Kind, Node, Operands, Statement, StatementKind, Tree, Variable, VariableData};
use reloom_ir::{Interface, Lines, Op, Space, Type, graph};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Options;
use crate::algebra::Algebra;
use crate::expr_map::{ExprMap, ExprSet};
use crate::ledger::Ledger;
use crate::remarks::Remarks;

/// Maps expressions to their replacements, and remembers the work done in applying them.
pub type Substitution = ExprMap<Expr>;

/// Passes recurse over expressions, so none is allowed to grow much deeper than this.
pub const MAX_DEPTH: u32 = 4000;

/// Passes walk each statement's expressions whole, so a large value that many read must stay a variable.
pub fn is_too_shared(size: u32, readers: usize) -> bool {
    size >= 512 && readers >= 48
}

/// The statements are kept apart, so that a pass can hold both.
pub struct Code<'m> {
    pub module: &'m graph::Module,
    pub interface: &'m Interface,
    pub options: &'m Options,
    pub tree: Tree,
    pub algebra: Algebra,
    /// The parameters, variables and loads that hold addresses.
    pub pointers: FxHashSet<Expr>,
    /// Variables assigned `guard ? load : undefined`, and read only where that guard holds.
    pub guarded: FxHashSet<Variable>,
    /// Variables that may hold a running total.
    pub totals: FxHashSet<Variable>,
    /// The counters of loops that the compiler had unrolled.
    pub rolled: FxHashSet<Variable>,
    pub statistics: BTreeMap<&'static str, u64>,
    pub remarks: Remarks,
    pub ledger: Ledger,
    summaries: Vec<Summary>,
    reads: SecondaryMap<Variable, Option<Expr>>,
}

/// What can be said of an expression without knowing where it stands.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub depth: u32,
    /// About how many names, numbers and operators it prints as.
    pub size: u32,
    /// How many of an integer's lowest bits are certain to be zero.
    trailing_zeros: u8,
    pub has_load: bool,
    pub has_variable: bool,
    /// Evaluating it where the input does not could fault.
    pub may_fault: bool,
    /// That, or waste real work.
    pub is_costly: bool,
}

impl Index<Expr> for Code<'_> {
    type Output = Node;

    fn index(&self, expr: Expr) -> &Node {
        &self.tree.expressions[expr]
    }
}

impl<'m> Code<'m> {
    pub fn new(module: &'m graph::Module, interface: &'m Interface, options: &'m Options) -> Self {
        let (tree, algebra, pointers, guarded, totals, rolled, statistics, remarks, ledger, summaries, reads) =
            Default::default();
        Self {
            module,
            interface,
            options,
            tree,
            algebra,
            pointers,
            guarded,
            totals,
            rolled,
            statistics,
            remarks,
            ledger,
            summaries,
            reads,
        }
    }

    /// Takes over a tree that no pass has made, and gives its statements.
    pub fn adopt(&mut self, mut tree: Tree) -> Vec<Statement> {
        let statements = std::mem::take(&mut tree.statements);
        self.tree = tree;
        for expr in self.tree.expressions.all() {
            self.summaries.push(self.summarise(self[expr].kind, self.ty(expr), &self[expr].operands));
        }
        statements
    }

    pub fn count(&mut self, rule: &'static str) {
        *self.statistics.entry(rule).or_default() += 1;
    }

    /// The node as given. [`Self::make`] simplifies it first.
    pub fn intern(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let expr = self.tree.expressions.intern(kind, ty, operands);
        if expr.as_u32() as usize == self.summaries.len() {
            let summary = self.summarise(kind, ty, operands);
            self.summaries.push(summary);
        }
        expr
    }

    fn summarise(&self, kind: Kind, ty: Type, operands: &[Expr]) -> Summary {
        let has_load = matches!(kind, Kind::Load(access) if access.space != Space::Parameter);
        let may_fault = match kind {
            Kind::Op(Op::Div(_) | Op::Rem(_)) => self.as_signed(operands[1]).is_none_or(|divisor| divisor <= 0),
            _ => has_load,
        };
        let is_costly =
            may_fault || matches!(kind, Kind::Op(Op::Library(_) | Op::Approximate { .. } | Op::FDiv(_) | Op::FSqrt(_)));
        let size = match kind {
            Kind::Load(_) | Kind::Element(_) => 0,
            Kind::Op(Op::Extend(_)) => 0,
            Kind::Op(Op::Fma(_)) => 2,
            _ => 1,
        };
        let zeros = |at: usize| self.trailing_zeros(operands[at]);
        let trailing_zeros = match kind {
            Kind::Op(Op::Constant(bits)) => bits.trailing_zeros(),
            Kind::Op(Op::Add | Op::Sub | Op::Or | Op::Xor) => zeros(0).min(zeros(1)),
            Kind::Op(Op::And) => zeros(0).max(zeros(1)),
            Kind::Op(Op::Mul) => zeros(0) + zeros(1),
            Kind::Op(Op::Shl) => zeros(0) + self.as_bits(operands[1]).map_or(0, |count| count.min(64) as u32),
            Kind::Op(Op::Neg | Op::Extend(_) | Op::Truncate) => zeros(0),
            Kind::Op(Op::Select) => zeros(1).min(zeros(2)),
            _ => 0,
        };
        let (trailing_zeros, has_variable) = (trailing_zeros.min(ty.bits()) as u8, matches!(kind, Kind::Variable(_)));
        operands.iter().map(|&it| self.summary(it)).fold(
            Summary { depth: 1, size, trailing_zeros, has_load, has_variable, may_fault, is_costly },
            |sum, it| Summary {
                trailing_zeros,
                depth: sum.depth.max(it.depth + 1),
                size: sum.size.saturating_add(it.size),
                has_load: sum.has_load || it.has_load,
                has_variable: sum.has_variable || it.has_variable,
                may_fault: sum.may_fault || it.may_fault,
                is_costly: sum.is_costly || it.is_costly,
            },
        )
    }

    pub fn summary(&self, expr: Expr) -> Summary {
        self.summaries[expr.as_u32() as usize]
    }

    pub fn size(&self, expr: Expr) -> u32 {
        self.summary(expr).size
    }

    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        self.summary(expr).trailing_zeros.into()
    }

    pub fn ty(&self, expr: Expr) -> Type {
        self[expr].ty
    }

    /// Bits above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, value: impl Into<i128>) -> Expr {
        self.intern(Kind::Op(Op::Constant(value.into() as u64 & ty.mask())), ty, &[])
    }

    pub fn int(&mut self, value: impl Into<i128>) -> Expr {
        self.constant(Type::I32, value)
    }

    pub fn truth(&mut self, value: bool) -> Expr {
        self.constant(Type::Bool, value)
    }

    pub fn variable(&mut self, ty: Type) -> Variable {
        self.tree.variables.push(VariableData::new(ty))
    }

    /// A new variable that can hold `value`.
    pub fn variable_for(&mut self, value: Expr) -> Variable {
        self.tree.variables.push(VariableData { lanes: self.lanes(value), ..VariableData::new(self.ty(value)) })
    }

    /// A new variable of which the same is known.
    pub fn duplicate(&mut self, old: Variable) -> Variable {
        let new = self.tree.variables.push(self.tree.variables[old].clone());
        let (was, is) = (self.read(old), self.read(new));
        self.pointers.extend(self.pointers.contains(&was).then_some(is));
        self.guarded.extend(self.guarded.contains(&old).then_some(new));
        new
    }

    pub fn read(&mut self, variable: Variable) -> Expr {
        let read = self.reads[variable]
            .unwrap_or_else(|| self.intern(Kind::Variable(variable), self.tree.variables[variable].ty, &[]));
        self.reads[variable] = Some(read);
        read
    }

    pub fn lanes(&self, expr: Expr) -> u8 {
        match self[expr].kind {
            Kind::Variable(variable) => self.tree.variables[variable].lanes,
            Kind::Load(access) => access.lanes,
            Kind::Vector => self[expr].operands.len() as u8,
            _ => 1,
        }
    }

    pub fn op_of(&self, expr: Expr) -> Option<Op> {
        self.tree.expressions.op(expr)
    }

    pub fn as_bits(&self, expr: Expr) -> Option<u64> {
        self.tree.expressions.as_constant(expr)
    }

    pub fn as_signed(&self, expr: Expr) -> Option<i128> {
        self.as_bits(expr).map(|bits| self.ty(expr).signed(bits).into())
    }

    pub fn as_variable(&self, expr: Expr) -> Option<Variable> {
        self.tree.expressions.as_variable(expr)
    }

    /// The operands of `expr`, if it is `op`.
    #[inline(always)]
    pub fn operands_of<const N: usize>(&self, expr: Expr, op: Op) -> Option<[Expr; N]> {
        let node = &self[expr];
        // Most nodes fail the first test, which is much cheaper than the second.
        let is_op = matches!(&node.kind, Kind::Op(own) if discriminant(own) == discriminant(&op) && *own == op);
        is_op.then(|| node.operands[..].try_into().ok()).flatten()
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

    /// Whether only the first operand is always evaluated.
    pub fn is_lazy(&self, expr: Expr) -> bool {
        self.op_of(expr) == Some(Op::Select)
            || self.ty(expr) == Type::Bool && matches!(self.op_of(expr), Some(Op::And | Op::Or))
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

    /// Records that `new` stands for `old`, so that it comes from the same input lines, and loads a pointer if that does.
    pub fn inherit(&mut self, old: Expr, new: Expr) -> Expr {
        let is_load = |it: Expr| matches!(self[it].kind, Kind::Load(_));
        if old != new && is_load(old) && is_load(new) && self.ty(old) == self.ty(new) && self.pointers.contains(&old) {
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
        if let Some(&new) = done.get(expr) {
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

    /// About how many names, numbers and operators the statements print as, if shared code is printed once.
    pub fn cost(&self, statements: &[Statement]) -> usize {
        let mut total = 0;
        Statement::walk(statements, &mut |it| total += 2 + it.targets().len() + it.expressions().len());
        let own = |&expr: &Expr| self[expr].operands.len();
        total + self.reachable(expressions_in(statements)).iter().map(own).sum::<usize>()
    }
}

pub fn for_each_expression(statements: &mut [Statement], mut visit: impl FnMut(&mut Expr)) {
    Statement::walk_mut(statements, &mut |statement| statement.expressions_mut().into_iter().for_each(&mut visit));
}

/// Visits every list of statements, inner ones first.
pub fn for_each_list(statements: &mut Vec<Statement>, visit: &mut impl FnMut(&mut Vec<Statement>)) {
    statements.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| for_each_list(body, visit));
    visit(statements);
}

pub fn expressions_in(statements: &[Statement]) -> Vec<Expr> {
    let mut found = Vec::new();
    Statement::walk(statements, &mut |statement| found.extend(statement.expressions()));
    found
}

pub fn assigned_in(statements: &[Statement]) -> FxHashSet<Variable> {
    let mut found = FxHashSet::default();
    Statement::walk(statements, &mut |statement| found.extend(statement.targets()));
    found
}

/// The values that each variable is given; `None` stands for the result of an effect.
pub fn definitions(statements: &[Statement]) -> BTreeMap<Variable, Vec<Option<Expr>>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    Statement::walk(statements, &mut |statement| match &statement.kind {
        StatementKind::Assign(pairs) => pairs.iter().for_each(|it| found.entry(it.0).or_default().push(Some(it.1))),
        StatementKind::Loop(it) => {
            it.start.iter().chain(&it.step).for_each(|it| found.entry(it.0).or_default().push(Some(it.1)));
        }
        _ => statement.targets().into_iter().for_each(|variable| found.entry(variable).or_default().push(None)),
    });
    found
}

pub fn contains(statements: &[Statement], test: &impl Fn(&StatementKind) -> bool) -> bool {
    statements.iter().any(|it| test(&it.kind) || it.bodies().into_iter().any(|body| contains(body, test)))
}

/// Whether control can leave the statements other than at their end.
pub fn has_jump(statements: &[Statement]) -> bool {
    leaves_loop(statements, &StatementKind::Break)
        || leaves_loop(statements, &StatementKind::Continue)
        || contains(statements, &|kind| matches!(kind, StatementKind::Return(_) | StatementKind::Goto(_)))
}

/// Whether the statements hold a `Break` or `Continue`, as given, of the loop around them.
pub fn leaves_loop(statements: &[Statement], jump: &StatementKind) -> bool {
    statements.iter().any(|it| match &it.kind {
        StatementKind::Loop(_) => false,
        kind => kind == jump || it.bodies().into_iter().any(|body| leaves_loop(body, jump)),
    })
}

/// Whether control can reach the end of the statements.
pub fn falls_through(statements: &[Statement]) -> bool {
    use StatementKind::*;
    statements.last().is_none_or(|last| match &last.kind {
        Break | Continue | Return(_) | Goto(_) => false,
        If { .. } | Switch { .. } => last.bodies().into_iter().any(|body| falls_through(body)),
        Loop(it) => it.condition.is_some() || leaves_loop(&it.body, &Break),
        _ => true,
    })
}

pub fn assign(variable: Variable, value: Expr) -> Statement {
    StatementKind::Assign(vec![(variable, value)]).into()
}

pub fn branch(condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement>, lines: Lines) -> Statement {
    Statement { kind: StatementKind::If { condition, then, otherwise }, lines }
}
