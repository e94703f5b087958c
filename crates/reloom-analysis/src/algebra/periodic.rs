//! Sums of quotients as functions of one id: moving that id, and proving an identity by trying one period.

use reloom_ir::tree::Expr;
use reloom_ir::{Relation, Sign, Type};

use super::{Linear, Range, gcd};
use crate::code::Code;
use crate::rewrite::Substitution;

/// Every value of a period is tried.
const LONGEST_PERIOD: i128 = 4096;
/// An id with more values than a block has threads is tried over one period, and not whole.
const FEWEST_PERIODIC: i128 = 1024;

impl Code<'_> {
    fn depends_on(&self, atom: Expr, leaf: Expr) -> bool {
        self.reachable([atom]).contains(&leaf)
    }

    /// The sum with `leaf + distance` in place of `leaf`, whatever the leaf's range.
    pub fn advance(&mut self, sum: &Linear, leaf: Expr, distance: &Linear) -> Option<Linear> {
        let mut moved = sum.clone().plus(distance, sum.factor_of(leaf));
        for (atom, factor) in sum.terms().filter(|&(atom, _)| atom != leaf) {
            if self.depends_on(atom, leaf) {
                let (inner, divisor) = self.as_quotient(atom)?;
                let inner = self.advance(&inner, leaf, distance)?;
                moved = moved.plus(&Linear::atom(atom), -factor).plus(&self.floor(&inner, divisor, Type::I32)?, factor);
            }
        }
        Some(moved)
    }

    /// A step of the leaf that always changes the sum by the same amount, and that amount.
    fn period(&mut self, sum: &Linear, leaf: Expr) -> Option<(i128, i128)> {
        let (mut period, mut rise) = (1, sum.factor_of(leaf));
        for (atom, factor) in sum.terms().filter(|&(atom, _)| atom != leaf) {
            if self.depends_on(atom, leaf) {
                let (inner, divisor) = self.as_quotient(atom)?;
                let (inner_period, inner_rise) = self.period(&inner, leaf)?;
                let common = gcd(inner_rise, divisor);
                let (own, own_rise) = (inner_period * (divisor / common), inner_rise / common);
                let both = Some(period / gcd(period, own) * own).filter(|&it| it <= LONGEST_PERIOD)?;
                (period, rise) = (both, rise * (both / period) + own_rise * factor * (both / own));
            }
        }
        Some((period, rise))
    }

    /// Whether the sum is zero, modulo the type's width, wherever all of `given` hold.
    pub fn vanishes(&mut self, sum: &Linear, ty: Type, given: &[Expr]) -> bool {
        if sum.is_constant() {
            return sum.constant == 0;
        }
        let mut stand_ins = Substitution::default();
        for leaf in self.leaves(sum.atoms()) {
            let range = self.range(leaf);
            if range.low == 0 && range.high >= FEWEST_PERIODIC {
                let Some((period, 0)) = self.period(sum, leaf) else { return false };
                let counter = self.counter(self.ty(leaf), Range::below(period));
                stand_ins.insert(leaf, self.read(counter));
            }
        }
        let (value, zero) = (self.spell_terms(sum, ty), self.constant(ty, 0));
        let value = self.substitute(value, &mut stand_ins);
        let is_zero = self.compare(Relation::Eq, Sign::Signed, value, zero);
        self.holds_everywhere(is_zero, given)
    }

    /// The sum's value where each leaf is as small as it can be.
    pub fn at_origin(&mut self, sum: &Linear) -> Option<i128> {
        let value = self.spell_terms(sum, Type::I64);
        let leaves = self.leaves([value]);
        let point: Vec<_> = leaves.into_iter().map(|it| (it, vec![self.range(it).low.max(0) as u64])).collect();
        self.tabulate(value, &point)?.pop()
    }
}
