//! Tells indices from data. Only indices are rewritten as sums. It is a matter of reading, and never of what is right.

use reloom_ir::tree::{Expr, Kind, Operands, Statement, Variable};
use reloom_ir::{Op, Space, Type};

use crate::code::{Code, definitions};

/// A larger multiplier, or addend, is taken to be part of a hash.
pub(super) const LARGEST_STRIDE: i128 = 1 << 26;

impl Code<'_> {
    /// Whether this integer or condition is plain arithmetic on ids, parameters and counters.
    pub fn is_index_like(&mut self, expr: Expr) -> bool {
        if let Some(&known) = self.algebra.memo.index_like.get(expr) {
            return known;
        }
        use Op::*;
        let node = self[expr].clone();
        let is_modest = |code: &Self, it: &Expr| code.as_signed(*it).is_none_or(|it| it.abs() < LARGEST_STRIDE);
        let fits = match node.kind {
            _ if node.ty.is_float() => false,
            Kind::Variable(variable) => self.algebra.counters.contains(&variable),
            Kind::Load(access) => access.space == Space::Parameter && access.lanes == 1,
            Kind::Element(_) | Kind::Member(_) => true,
            Kind::Op(Mul | Add) => node.operands.iter().all(|it| is_modest(self, it)),
            Kind::Op(Shl) => self.as_signed(node.operands[0]).is_none_or(|it| it > 0),
            Kind::Op(Xor) => node.ty == Type::Bool || self.as_bits(node.operands[1]).is_some_and(|it| it < 1024),
            Kind::Op(op) => {
                matches!(
                    op,
                    Constant(_)
                        | Undefined
                        | Parameter(_)
                        | Address(_)
                        | Builtin(_)
                        | Sub
                        | Div(_)
                        | Rem(_)
                        | Neg
                        | Abs
                        | Min(_)
                        | Max(_)
                        | And
                        | Or
                        | Not
                        | Shr(_)
                        | Compare(..)
                        | Select
                        | Extend(_)
                        | Truncate
                        | Pack
                ) || matches!(op, MulHigh(_)) && node.ty == Type::I16
            }
            Kind::Vector | Kind::Lane(_) => false,
        };
        let fits = fits && node.operands.iter().all(|&operand| self.is_index_like(operand));
        self.algebra.memo.index_like.insert(expr, fits);
        fits
    }

    /// Finds the variables that count: those given only indices, and those that step by one from any start.
    pub fn find_counters(&mut self, statements: &[Statement]) {
        let mut definitions = definitions(statements);
        let assigned: Vec<Variable> = definitions.keys().copied().collect();
        definitions.retain(|&variable, values| {
            self.tree.variables[variable].ty.is_integer() && values.iter().all(Option::is_some)
        });
        for (&variable, values) in &definitions {
            if let [Some(start), Some(step)] = values[..]
                && let Some(start) =
                    self.as_variable(start).filter(|it| definitions.get(it).is_some_and(|it| it.len() == 1))
                && self.ty(step) == Type::I32
                && self
                    .with_constant(step, Op::Add)
                    .is_some_and(|it| self.as_variable(it.0) == Some(variable) && it.1 == 1)
            {
                self.algebra.starts.insert(start);
            }
        }
        definitions.retain(|variable, _| !self.algebra.starts.contains(variable));
        let candidates =
            definitions.keys().chain(self.algebra.ranges.keys()).chain(&self.algebra.starts).copied().collect();
        let previous = std::mem::replace(&mut self.algebra.counters, candidates);
        for round in 0.. {
            self.algebra.memo.index_like.clear();
            let before = definitions.len();
            definitions.retain(|&variable, values| {
                let values: Operands = values.iter().flatten().copied().collect();
                let counts =
                    self.algebra.ranges.contains_key(&variable) || round < 16 && self.counts(variable, &values);
                counts || !self.algebra.counters.remove(&variable)
            });
            if definitions.len() == before {
                break;
            }
        }
        let is_news = |it: &Variable| previous.contains(it) != self.algebra.counters.contains(it);
        let news: Vec<Variable> = assigned.into_iter().filter(is_news).collect();
        if let Some(oldest) = news.into_iter().map(|it| self.read(it)).min() {
            self.algebra.forget_since(oldest);
        }
    }

    fn counts(&mut self, variable: Variable, values: &[Expr]) -> bool {
        let own = self.read(variable);
        let steps = |code: &Self, value: Expr| code.with_constant(value, Op::Add).is_some_and(|it| it.0 == own);
        let multiplies = |code: &Self, value: Expr| {
            let is_product =
                |&it: &Expr| code.op_of(it) == Some(Op::Mul) && code.as_signed(code[it].operands[1]) != Some(2);
            code.reachable([value]).iter().any(|it| is_product(it) && code[*it].operands.contains(&own))
        };
        match *values {
            [_, step] if steps(self, step) => self.is_index_like(step),
            _ => values.iter().all(|&value| self.is_index_like(value) && !multiplies(self, value)),
        }
    }
}
