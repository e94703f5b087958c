//! The conditions under which each value is needed. A compiler drops the parts of a body that they rule out.

use reloom_ir::tree::{Expr, Statement, StatementKind};
use reloom_ir::{Op, Sign, eval};

use crate::code::{Code, expressions_in};
use crate::expr_map::ExprMap;

/// A tree of conditions, whose root is number 0 and says nothing.
pub(super) struct Contexts {
    /// The parent, which has a lower number, the condition, and whether it holds.
    scopes: Vec<(usize, Option<(Expr, bool)>)>,
    homes: ExprMap<usize>,
}

impl Contexts {
    pub fn new(code: &Code, statements: &[Statement]) -> Self {
        let mut this = Self { scopes: vec![(0, None)], homes: ExprMap::default() };
        this.statements(statements, 0);
        for node in code.reachable(expressions_in(statements)).into_iter().rev() {
            let home = this.homes[node];
            for (at, &operand) in code[node].operands.iter().enumerate() {
                let is_arm = at > 0 && code.op_of(node) == Some(Op::Select);
                let scope = if is_arm { this.scope(home, code[node].operands[0], at == 1) } else { home };
                this.note(operand, scope);
            }
        }
        this
    }

    pub fn of(&self, node: Expr) -> impl Iterator<Item = (Expr, bool)> {
        let outwards = std::iter::successors(self.homes.get(node).copied(), |&it| (it != 0).then(|| self.scopes[it].0));
        outwards.filter_map(|it| self.scopes[it].1)
    }

    fn scope(&mut self, parent: usize, condition: Expr, holds: bool) -> usize {
        self.scopes.push((parent, Some((condition, holds))));
        self.scopes.len() - 1
    }

    fn note(&mut self, node: Expr, mut scope: usize) {
        let home = self.homes.get_or_insert(node, scope);
        while *home != scope {
            let deeper = if *home > scope { &mut *home } else { &mut scope };
            *deeper = self.scopes[*deeper].0;
        }
    }

    fn statements(&mut self, statements: &[Statement], scope: usize) {
        for statement in statements {
            statement.expressions().into_iter().for_each(|it| self.note(it, scope));
            for (at, body) in statement.bodies().into_iter().enumerate() {
                let inner = match statement.kind {
                    StatementKind::If { condition, .. } => self.scope(scope, condition, at == 0),
                    _ => scope,
                };
                self.statements(body, inner);
            }
        }
    }
}

/// A number, not negative, that the float is known to be at least, unless it is NaN.
pub(super) fn floor_of(code: &Code, value: Expr, depth: u32) -> Option<f64> {
    let operands = &code[value].operands;
    let floor = |at: usize| floor_of(code, operands[at], depth.checked_sub(1)?);
    let product = || if operands[0] == operands[1] { Some(0.0) } else { floor(0).and(floor(1)).map(|_| 0.0) };
    match code.op_of(value)? {
        Op::Constant(bits) => Some(eval::to_f64(code.ty(value), bits)).filter(|it| it.is_sign_positive()),
        Op::FAbs | Op::Saturate | Op::IntToFloat(Sign::Unsigned, _) => Some(0.0),
        Op::FSqrt(_) => floor(0).map(|_| 0.0),
        Op::FMul(_) | Op::FDiv(_) => product(),
        Op::Fma(_) => product().and(floor(2)),
        Op::FAdd(_) => Some(floor(0)?.max(floor(1)?)),
        Op::FMin(_) => Some(floor(0)?.min(floor(1)?)),
        Op::FMax(_) => code.as_bits(operands[1]).and(floor(1)).or(code.as_bits(operands[0]).and(floor(0))),
        Op::Select => Some(floor(1)?.min(floor(2)?)),
        _ => None,
    }
}
