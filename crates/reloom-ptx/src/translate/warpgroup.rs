//! What the four warps of a warpgroup do together on Hopper.

use reloom_ir::{Format, GroupProduct, Intrinsic, MatrixOp, Type};

use super::matrix::SUM_TYPES;
use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, OperandKind};

impl<'a> Translator<'a> {
    pub(super) fn require_aligned(&mut self) -> Translated {
        require(self.modifiers.flag("sync") && self.modifiers.flag("aligned"))
    }

    pub(super) fn set_registers(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.require_aligned().and(require(self.modifiers.flag("u32")))?;
        let grows = self.modifiers.required(&[("inc", true), ("dec", false)])?;
        let count = self.small_literal(instruction, 0)?;
        self.intrinsic(Intrinsic::SetRegisters { count, grows }, instruction)
    }

    pub(super) fn warpgroup(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.require_aligned()?;
        if self.modifiers.flag("fence") {
            // It only orders accesses to registers, as the graph does by itself.
            return self.operands(instruction).map(|[]| ());
        }
        let op = if self.modifiers.flag("commit_group") {
            Intrinsic::GroupCommit
        } else if self.modifiers.flag("wait_group") {
            Intrinsic::GroupWait(self.small_literal(instruction, 0)?)
        } else {
            let product = self.group_product(instruction)?;
            return self.matrix_instruction(MatrixOp::MultiplyInGroup(product), instruction);
        };
        self.intrinsic(op, instruction)
    }

    fn group_product(&mut self, instruction: &Instruction<'a>) -> Translated<GroupProduct> {
        let shape =
            self.modifiers.take(|it| it.strip_prefix("m64n")?.split_once('k').map(|(n, k)| (n.parse(), k.parse())));
        let (Some((Ok(n), Ok(k))), true) = (shape, self.modifiers.flag("mma_async")) else {
            return Err(Fault::Unsupported);
        };
        let sum = self.modifiers.required(SUM_TYPES)?;
        let factors = [self.modifiers.required(&Format::NAMED)?, self.modifiers.required(&Format::NAMED)?];
        let (is_sparse, saturates) = (self.modifiers.flag("sp"), self.modifiers.flag("satfinite"));
        let a = instruction.operands.get(1).ok_or(Fault::Unsupported)?;
        let a_in_registers = matches!(a.kind, OperandKind::Vector(_)) || self.vector_register(a)?.is_some();
        let sparsity = is_sparse.then(|| self.small_literal(instruction, 4)).transpose()?;
        let mut next = if is_sparse { 5 } else { 3 };
        let flag = self.value(instruction.operands.get(next).ok_or(Fault::Unsupported)?, Type::Bool)?;
        let accumulates = self.as_constant(flag).map(|it| it != 0);
        // The rest are literals, each one of two.
        let mut is = |applies: bool, [no, yes]: [i32; 2]| {
            next += usize::from(applies);
            let value = if applies { self.literal(instruction, next)? } else { no };
            require(value == no || value == yes).map(|()| value == yes)
        };
        let negated = [is(sum != Type::I32, [1, -1])?, is(sum != Type::I32, [1, -1])?];
        let may_transpose = factors[0].bits() == 16;
        let transposed = [is(may_transpose && !a_in_registers, [0, 1])?, is(may_transpose, [0, 1])?];
        let product =
            GroupProduct { n, k, factors, sum, saturates, a_in_registers, negated, transposed, accumulates, sparsity };
        require(product.exists()).map(|()| product)
    }
}
