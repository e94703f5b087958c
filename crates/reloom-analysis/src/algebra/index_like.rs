//! Tells indices from data. Only indices are rewritten as sums. It is a matter of reading, and never of what is right.

use cranelift_entity::EntitySet;
use reloom_ir::tree::{Expr, Kind, Operands, Statement, Variable};
use reloom_ir::{Op, Space, Type};

use crate::code::Code;
use crate::statements::definitions;

/// A larger multiplier, or addend, is taken to be part of a hash.
pub(super) const LARGEST_STRIDE: i128 = 1 << 26;

/// A larger constant under `^` is taken to be part of a hash, and not of a swizzle.
const LARGEST_SWIZZLE: u64 = 1023;
/// Each round rules out the variables that are computed from one which the last round did. Then all that are left go.
const MOST_ROUNDS: usize = 16;

impl Code<'_> {
    /// Whether this integer or condition is plain arithmetic on ids, parameters and counters.
    pub fn is_index_like(&mut self, expr: Expr) -> bool {
        if let Some(&known) = self.cache.index_like.get(expr) {
            return known;
        }
        use Op::*;
        let node = self[expr].clone();
        let is_modest = |code: &Self, it: &Expr| code.as_signed(*it).is_none_or(|it| it.abs() < LARGEST_STRIDE);
        let fits = match node.kind {
            _ if node.ty.is_float() => false,
            Kind::Variable(variable) => {
                self.cache.consult(variable);
                self.is_counter(variable)
            }
            Kind::Load(access) => access.space == Space::Parameter && access.lanes == 1,
            Kind::Element(_) | Kind::Member(_) => true,
            Kind::Op(Mul | Add) => node.operands.iter().all(|it| is_modest(self, it)),
            Kind::Op(Shl) => self.as_signed(node.operands[0]).is_none_or(|it| it > 0),
            Kind::Op(Xor) => {
                node.ty == Type::Bool || self.as_bits(node.operands[1]).is_some_and(|it| it <= LARGEST_SWIZZLE)
            }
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
        self.cache.index_like.insert(expr, fits);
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
                    .is_some_and(|(old, amount)| self.as_variable(old) == Some(variable) && amount == 1)
            {
                self.hints.starts.insert(start);
            }
        }
        definitions.retain(|&variable, _| !self.hints.starts.contains(variable));
        let candidates = definitions.keys().copied().chain(self.ranged_variables()).chain(self.hints.starts.iter());
        let mut counters = EntitySet::new();
        counters.extend(candidates);
        // The search supposes that all count, so its answers stay out of the cache.
        let previous = std::mem::replace(&mut self.counters, counters);
        let mut cache = std::mem::take(&mut self.cache);
        for round in 0.. {
            self.cache.clear();
            let before = definitions.len();
            definitions.retain(|&variable, values| {
                let values: Operands = values.iter().flatten().copied().collect();
                let counts =
                    self.range_of_variable(variable).is_some() || round < MOST_ROUNDS && self.counts(variable, &values);
                counts || !self.counters.remove(variable)
            });
            if definitions.len() == before {
                break;
            }
        }
        let news = assigned.into_iter().filter(|&it| previous.contains(it) != self.is_counter(it));
        news.for_each(|it| cache.invalidate(it));
        self.cache = cache;
    }

    fn counts(&mut self, variable: Variable, values: &[Expr]) -> bool {
        let own = self.read(variable);
        let steps = |code: &Self, value: Expr| code.with_constant(value, Op::Add).is_some_and(|(old, _)| old == own);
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
