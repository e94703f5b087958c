//! Operations on bits that the IR has as several, and source code as one.

use reloom_ir::tree::{Expr, Scalar};
use reloom_ir::{Op, Relation, Sign, Type};

use super::Writer;
use crate::code::{Code, INT};
use crate::literal;

impl Writer<'_, '_> {
    fn parts<const N: usize>(&self, expr: Expr, op: Op) -> Option<[Expr; N]> {
        let expressions = &self.tree.expressions;
        expressions[expr].operands[..].try_into().ok().filter(|_| expressions.op(expr) == Some(op))
    }

    /// `x << 13 | x >> 51`.
    pub(super) fn rotation(&mut self, expr: Expr) -> Option<Code> {
        let expressions = &self.tree.expressions;
        let [a, b] =
            self.parts(expr, Op::Or).or(self.parts(expr, Op::Add)).filter(|_| expressions[expr].ty == Type::I64)?;
        let (value, count) = [(a, b), (b, a)].into_iter().find_map(|(left, right)| {
            let ([value, up], [same, down]) = (self.parts(left, Op::Shl)?, self.parts(right, Op::Shr(Sign::Unsigned))?);
            let (up, down) = (expressions.as_constant(up)?, expressions.as_constant(down)?);
            (value == same && up + down == 64 && (1..64).contains(&up)).then_some((value, up))
        })?;
        let (long, value) = (Scalar::new(Type::I64, Sign::Unsigned), self.exact(value, Sign::Unsigned));
        Some(self.file.formula("rotate_left", [long; 2], "a << b | a >> (64 - b)", vec![value, literal::count(count)]))
    }

    /// `__ffs(x) - 1`, which compilers make by counting zeros from the other end.
    pub(super) fn lowest_bit(&mut self, [test, if_zero, count]: [Expr; 3]) -> Option<Code> {
        let expressions = &self.tree.expressions;
        let ([reversed], [tested, zero]) =
            (self.parts(count, Op::LeadingZeros)?, self.parts(test, Op::Compare(Relation::Eq, Sign::Signed))?);
        let [value] = self.parts(reversed, Op::BitReverse).filter(|&[it]| expressions[it].ty == Type::I32)?;
        let constants = [zero, if_zero].map(|it| expressions.as_constant(it));
        if tested != value || constants != [Some(0), Some(u32::MAX.into())] || self.file.hip.is_some() {
            return None;
        }
        let position = Code::call("__ffs", [self.integer(value, None)], INT);
        Some(Code::binary(position, "-", literal::count(1), INT))
    }
}
