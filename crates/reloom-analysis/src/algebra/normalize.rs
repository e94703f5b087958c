//! Puts every index, comparison and address in its normal form, and leaves data as it was computed.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Effect, Op, Sign, Type};

use super::Range;
use crate::code::Code;

/// Every pair of the operands of `&&` or `||` is compared, so only this many are.
const MOST_COMPARED: usize = 12;
/// A normal form is kept unless it is over twice as long as what it replaces, with this much to spare.
const SLACK: u32 = 8;
const LONGEST: u32 = 1 << 21;

impl Code<'_> {
    pub fn normalize_all(&mut self, statements: &mut [Statement]) {
        Statement::walk_mut(statements, &mut |statement| match &mut statement.kind {
            StatementKind::Effect { effect, operands, .. } => {
                let mut rest = &mut operands[..];
                if let Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access) = effect {
                    (*access, rest[0]) = self.normalize_access(*access, rest[0]);
                    rest = &mut rest[1..];
                } else {
                    for (access, _) in effect.addresses() {
                        let address = rest.split_off_first_mut().expect("an effect has its operands");
                        *address = self.normalize_address(*address, access.ty.bytes());
                    }
                }
                rest.iter_mut().for_each(|operand| *operand = self.normalize(*operand));
            }
            // A counter's range does not hold in the test that ends its loop.
            StatementKind::Loop(it) if it.start.is_some() => {
                let parts = it.start.iter_mut().map(|(_, value)| value);
                parts.for_each(|start| *start = self.normalize(*start));
                let tests = it.condition.iter_mut().chain(it.step.as_mut().map(|(_, value)| value));
                tests.for_each(|test| *test = self.map_operands(*test, Self::normalize));
            }
            _ => statement.expressions_mut().into_iter().for_each(|expr| *expr = self.normalize(*expr)),
        });
    }

    pub fn normalize(&mut self, expr: Expr) -> Expr {
        if self[expr].operands.is_empty() {
            return expr;
        } else if let Some(&known) = self.cache.normal.get(expr) {
            return known;
        }
        let ty = self.ty(expr);
        let normal = if ty.is_integer() && self.pointer_under(expr).is_some_and(|it| it != expr) {
            self.normalize_address(expr, 4)
        } else if ty.is_integer() && self.is_index_like(expr) {
            let sum = self.sum(expr);
            let spelt = self.spell(&sum, ty);
            if self.size(spelt) > self.size(expr).saturating_add(SLACK).saturating_mul(2).min(LONGEST) {
                self.normalize_operands(expr)
            } else {
                spelt
            }
        } else {
            self.normalize_operands(expr)
        };
        self.cache.normal.insert(expr, normal);
        self.inherit(expr, normal)
    }

    pub(super) fn normalize_operands(&mut self, expr: Expr) -> Expr {
        let node = self[expr].clone();
        if self.keeps_addresses && matches!(node.kind, Kind::Load(_)) {
            return expr;
        } else if let Kind::Load(access) = node.kind {
            let (access, address) = self.normalize_access(access, node.operands[0]);
            let load = self.load(access, address);
            return self.inherit(expr, load);
        }
        if let (Kind::Op(Op::Compare(relation, sign)), &[a, b]) = (node.kind, &node.operands[..])
            && let Some(comparison) = self.normalize_comparison(relation, sign, a, b)
        {
            return comparison;
        }
        let rebuilt = self.map_operands(expr, Self::normalize);
        self.simplify_by_range(rebuilt).unwrap_or(rebuilt)
    }

    fn simplify_by_range(&mut self, expr: Expr) -> Option<Expr> {
        let (op, ty, operands) = (self.op_of(expr)?, self.ty(expr), self[expr].operands.clone());
        match (op, &operands[..]) {
            (Op::Compare(relation, sign), &[a, b]) => {
                let (left, right) = (self.range(a), self.range(b));
                let both = left.union(right);
                let ends = [relation.holds(left.low, right.high), relation.holds(left.high, right.low)];
                let is_ordering = relation.holds(0, 1) != relation.holds(1, 0);
                if (sign == Sign::Signed || both.low >= 0)
                    && ends[0] == ends[1]
                    && (is_ordering || left.intersect(right).is_none())
                {
                    return Some(self.truth(ends[0]));
                }
                let was_extended = self.ty(a) == Type::I64 && both.is_within(Range::of(Type::I32));
                let [a, b] = was_extended.then(|| [a, b].map(|it| self.resize(it, Type::I32, Sign::Signed)))?;
                [a, b]
                    .iter()
                    .all(|&it| self.op_of(it) != Some(Op::Truncate))
                    .then(|| self.compare(relation, sign, a, b))
            }
            (Op::And | Op::Or, _) if ty == Type::Bool => self.drop_implied(expr, op),
            (Op::And, &[value, mask]) => {
                let mask = self.as_signed(mask).filter(|&it| it > 0 && (it + 1).count_ones() == 1)?;
                self.range(value).is_within(Range::below(mask + 1)).then_some(value)
            }
            (Op::Extend(sign), &[value]) => {
                let [whole] = self.operands_of(value, Op::Truncate)?;
                self.range(whole)
                    .is_within(Range::of_sign(self.ty(value), sign))
                    .then(|| self.resize(whole, ty, Sign::Signed))
            }
            (Op::Min(Sign::Signed) | Op::Max(Sign::Signed), &[a, b]) => {
                let (left, right) = (self.range(a), self.range(b));
                let order = if left.high <= right.low { [a, b] } else { (right.high <= left.low).then_some([b, a])? };
                Some(order[usize::from(op == Op::Max(Sign::Signed))])
            }
            _ => None,
        }
    }

    /// `x < 4 && x < 9` is `x < 4`.
    fn drop_implied(&mut self, expr: Expr, join: Op) -> Option<Expr> {
        let mut parts = Some(self.flatten(expr, join)).filter(|it| it.len() <= MOST_COMPARED)?;
        let before = parts.len();
        for at in (0..before).rev() {
            let (part, guards_others) = (parts[at], parts[at + 1..].iter().any(|&it| self.summary(it).is_costly));
            let others = if guards_others { &parts[..at] } else { &parts[..] };
            let covers = |other: &Expr| {
                *other != part && if join == Op::And { self.implies(*other, part) } else { self.implies(part, *other) }
            };
            if others.to_vec().iter().any(covers) {
                parts.remove(at);
            }
        }
        (parts.len() < before).then(|| parts.into_iter().reduce(|a, b| self.binary(join, a, b)))?
    }
}
