//! Two halves computed alike, as one packed operation: `{a.x + b.x, a.y + b.y}` prints as `__hadd2(a, b)`.

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType};
use reloom_ir::{Op, Rounding, Type};

use super::Writer;
use crate::code::Code;
use crate::cuda;

impl Writer<'_, '_> {
    pub(super) fn packed_pair(&mut self, lanes: &[Expr], scalar: Scalar) -> Option<Code> {
        let (&[low, high], Type::F16 | Type::BF16) = (lanes, scalar.ty) else { return None };
        let (a, b) = (&self.tree.expressions[low], &self.tree.expressions[high]);
        let has_pairs = self.file.hip.is_none() || scalar.ty == Type::F16;
        let (name, operands) = match (a.kind, b.kind) {
            _ if low == high && has_pairs => {
                (self.file.narrow(scalar.ty).repeat, vec![self.converted(low, &SourceType::Scalar(scalar))])
            }
            (Kind::Lane(0), Kind::Lane(1)) if a.operands == b.operands => {
                let is_pair = match self.tree.expressions[a.operands[0]].kind {
                    Kind::Variable(variable) => self.tree.variables[variable].lanes == 2,
                    kind => matches!(kind, Kind::Load(access) if access.lanes == 2),
                };
                return is_pair.then(|| self.value(a.operands[0], None));
            }
            (Kind::Op(op @ Op::FloatToFloat(Rounding::Nearest)), other)
                if other == Kind::Op(op)
                    && self.file.hip.is_none()
                    && [a, b].iter().all(|it| self.tree.expressions[it.operands[0]].ty == Type::F32) =>
            {
                (self.file.narrow(scalar.ty).round_pair, [a, b].map(|it| self.value(it.operands[0], None)).into())
            }
            (Kind::Op(op), other) if other == a.kind && has_pairs && self.file.hip.is_none_or(|hip| hip.packs(op)) => {
                let name = cuda::packed_function(op)?;
                (name, a.operands.iter().zip(&b.operands).map(|(&x, &y)| self.make_vector(&[x, y], scalar)).collect())
            }
            _ => return None,
        };
        Some(Code { ty: SourceType::Vector(scalar, 2), ..Code::call(name, operands, scalar) })
    }
}
