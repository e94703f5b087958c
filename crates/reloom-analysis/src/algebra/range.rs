//! The least and greatest values of integer expressions.

use reloom_ir::Op;
use reloom_ir::tree::{Expr, Kind, Variable};
use rustc_hash::FxHashMap;

use super::{Linear, Range};
use crate::code::Code;
use crate::statements::Definitions;

impl Code<'_> {
    /// Of the expression read as signed.
    pub fn range(&mut self, expr: Expr) -> Range {
        if let Some(&known) = self.cache.ranges.get(expr) {
            return known;
        }
        let whole = Range::of(self.ty(expr));
        let range = self.unwrapped_range(expr, &mut Self::range).filter(|it| it.is_within(whole)).unwrap_or(whole);
        self.cache.ranges.insert(expr, range);
        range
    }

    /// The range of each variable that is assigned several times and has none of its own, from all that it is given.
    pub fn joined_ranges(&mut self, definitions: &Definitions) -> FxHashMap<Variable, Range> {
        let mut joined = FxHashMap::default();
        for (&variable, values) in definitions.iter().filter(|(_, values)| values.len() > 1) {
            let ty = self.tree.variables[variable].ty;
            if ty.is_integer() && self.range_of_variable(variable).is_none() {
                let ranges = values.iter().map(|value| value.map_or(Range::of(ty), |it| self.range(it)));
                joined.extend(ranges.reduce(Range::union).filter(|&it| it != Range::of(ty)).map(|it| (variable, it)));
            }
        }
        joined
    }

    pub fn range_of_sum(&mut self, sum: &Linear) -> Range {
        let plain = self.range_of_terms(sum);
        if !self.may_have_remainders(sum) {
            return plain;
        }
        let digits = self.with_remainders(sum);
        self.range_of_terms(&digits).intersect(plain).unwrap_or(plain)
    }

    fn range_of_terms(&mut self, sum: &Linear) -> Range {
        let each = sum.terms().map(|(atom, factor)| self.range_of_atom(atom).scaled(factor));
        each.fold(Range::just(sum.constant), Range::plus)
    }

    /// In a sum, a product stands for the mathematical product.
    fn range_of_atom(&mut self, atom: Expr) -> Range {
        match self.operands_of(atom, Op::Mul) {
            Some([a, b]) => self.range_of_atom(a).times(self.range_of_atom(b)),
            None => match self.as_wrapped(atom) {
                Some((word, sign)) => {
                    let range = self.range(word).read_as(self.ty(word), sign);
                    let zeros = self.trailing_zeros(word).min(31);
                    Range { high: (range.high >> zeros << zeros).max(range.low), ..range }
                }
                None => self.range(atom),
            },
        }
    }

    /// What the node would give if it could not overflow, given the ranges of its operands.
    pub fn unwrapped_range(&mut self, expr: Expr, of: &mut impl FnMut(&mut Self, Expr) -> Range) -> Option<Range> {
        let node = self[expr].clone();
        let op = match node.kind {
            Kind::Op(op) if node.ty.is_integer() => op,
            Kind::Variable(variable) => {
                self.cache.consult(variable);
                return self.range_of_variable(variable);
            }
            _ => return None,
        };
        if let Op::Builtin(builtin) = op {
            return Some(Range::of_builtin(builtin, &self.interface.bounds));
        }
        let from = node.operands.first().map_or(node.ty, |&it| self.ty(it));
        Range::of_operation(op, node.ty, from, |index| of(self, node.operands[index]))
    }
}
