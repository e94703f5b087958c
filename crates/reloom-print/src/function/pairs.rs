//! Two halves computed alike, as one packed operation: `{a.x + b.x, a.y + b.y}` prints as `__hadd2(a, b)`.

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType};
use reloom_ir::{Op, Rounding, Sign, Type};

use super::Writer;
use crate::code::{Code, UNSIGNED, plain};
use crate::cuda;

impl Writer<'_, '_> {
    /// Two narrow floats in an integer, if one instruction makes both. nvcc would not pair them again.
    pub(super) fn bits_of_pair(&mut self, parts: [Expr; 2]) -> Option<Code> {
        let expressions = &self.tree.expressions;
        let Kind::Op(op) = expressions[parts[0]].kind else { return None };
        let [Some([low]), Some([high])] = parts.map(|it| expressions.operands_of(it, op)) else { return None };
        match op {
            _ if self.file.hip.is_some() => None,
            // Two of 4 bits would share one byte.
            Op::FloatToFp8(format) if format.bits() > 4 => {
                let values = [low, high].map(|it| self.value(it, None));
                Some(self.file.pair_to_fp8(values, format))
            }
            Op::Bitcast if expressions[low].ty == expressions[high].ty && low != high => {
                let pair = self.packed_pair(&[low, high], plain(expressions[low].ty))?;
                Some(self.file.bit_cast(pair, SourceType::Scalar(UNSIGNED)))
            }
            _ => None,
        }
    }

    /// The word that has been cut into these two.
    fn word_of(&self, halves: [Expr; 2]) -> Option<Expr> {
        let expressions = &self.tree.expressions;
        let [low, high] = halves.map(|half| {
            let [bits] = expressions.operands_of(half, Op::Bitcast)?;
            expressions.operands_of(bits, Op::Truncate).map(|[it]| it)
        });
        let [word, count] = expressions.operands_of(high?, Op::Shr(Sign::Unsigned))?;
        (low? == word && expressions[word].ty == Type::I32 && expressions.as_constant(count) == Some(16))
            .then_some(word)
    }

    pub(super) fn packed_pair(&mut self, lanes: &[Expr], scalar: Scalar) -> Option<Code> {
        let (&[low, high], Type::F16 | Type::BF16) = (lanes, scalar.ty) else { return None };
        let (a, b) = (&self.tree.expressions[low], &self.tree.expressions[high]);
        let has_pairs = self.file.hip.is_none() || scalar.ty == Type::F16;
        if let Some(word) = self.word_of([low, high]).filter(|_| self.file.hip.is_none()) {
            let bits = self.typed(word, UNSIGNED);
            return Some(self.file.bit_cast(bits, SourceType::Vector(scalar, 2)));
        }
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
