//! Operations on bits that the IR has as several, and source code as one.

use reloom_ir::tree::{Expr, Scalar, SourceType};
use reloom_ir::{Op, Relation, Sign, Type};

use super::Writer;
use crate::code::{Code, INT};
use crate::literal;

impl Writer<'_, '_> {
    /// A funnel shift of one value.
    pub(super) fn rotation(&mut self, expr: Expr) -> Option<Code> {
        let expressions = &self.tree.expressions;
        let [value, _, count] = expressions.operands_of(expr, Op::FunnelLeft).filter(|[low, high, _]| low == high)?;
        let scalar = Scalar::new(expressions[expr].ty, Sign::Unsigned);
        let (name, formula) = match scalar.ty {
            Type::I64 => ("rotate_left64", "a << b % 64 | a >> -b % 64"),
            _ => ("rotate_left", "__funnelshift_l(a, a, b)"),
        };
        let arguments = vec![self.converted(value, &SourceType::Scalar(scalar)), self.integer(count, None)];
        Some(self.file.formula(name, [scalar; 2], formula, arguments))
    }

    /// `__ffs(x) - 1`, which compilers make by counting zeros from the other end.
    pub(super) fn lowest_bit(&mut self, [test, if_zero, count]: [Expr; 3]) -> Option<Code> {
        let expressions = &self.tree.expressions;
        let ([reversed], [tested, zero]) = (
            expressions.operands_of(count, Op::LeadingZeros)?,
            expressions.operands_of(test, Op::Compare(Relation::Eq, Sign::Signed))?,
        );
        let [value] =
            expressions.operands_of(reversed, Op::BitReverse).filter(|&[it]| expressions[it].ty == Type::I32)?;
        let constants = [zero, if_zero].map(|it| expressions.as_constant(it));
        if tested != value || constants != [Some(0), Some(u32::MAX.into())] || self.file.hip.is_some() {
            return None;
        }
        let position = Code::call("__ffs", [self.integer(value, None)], INT);
        Some(Code::binary(position, "-", literal::count(1), INT))
    }
}
