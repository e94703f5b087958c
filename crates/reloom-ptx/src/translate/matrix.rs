//! Tensor-core instructions, and the asynchronous copies that feed them.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{
    AsyncCopy, Blocks, CompressedProduct, Effect, Format, MatrixOp, Op, Product, Scaling, Space, Sparsity, Type,
};

use super::{Fault, Translated, Translator, require};
use crate::syntax::Instruction;

pub(super) const SUM_TYPES: &[(&str, Type)] =
    &[("f16", Type::F16), ("f32", Type::F32), ("f64", Type::F64), ("s32", Type::I32)];

impl<'a> Translator<'a> {
    /// `[m, n, k]`, from such as `.m16n8k16`.
    pub(super) fn matrix_shape(&mut self) -> Translated<[u8; 3]> {
        self.modifiers.flag("sync");
        self.modifiers.flag("aligned");
        let shape = self.modifiers.take(|modifier| {
            let (m, rest) = modifier.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        });
        shape.ok_or(Fault::Unsupported)
    }

    pub(super) fn matrix(&mut self, op: MatrixOp, operands: &[Value]) -> Translated<Values> {
        self.effect(Effect::Matrix(op), &op.result_types(), operands)
    }

    pub(super) fn multiply_matrices(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ([m, n, k], layouts) = (self.matrix_shape()?, [("row", true), ("col", false)]);
        require(n == 8 && self.modifiers.required(&layouts)? && !self.modifiers.required(&layouts)?)?;
        let sum = self.modifiers.required(SUM_TYPES)?;
        let mut factors = [self.modifiers.required(&Format::NAMED)?, self.modifiers.required(&Format::NAMED)?];
        require(self.modifiers.required(SUM_TYPES)? == sum)?;
        let (scaling, sparsity) =
            (self.scaling()?, self.modifiers.choice(&[("sp", false), ("sp::ordered_metadata", true)]));
        if scaling.is_some_and(|it| it.blocks > 1) && factors == [Format::E2M1; 2] {
            factors = [Format::PackedE2M1; 2];
        }
        let product = Product { m, k, factors, sum, saturates: self.modifiers.flag("satfinite") };
        // The formats say as much.
        self.modifiers.choice(&[("rn", ()), ("kind::f8f6f4", ())]);
        if product.exists() && sparsity.is_none() && scaling.is_none() {
            self.operands::<4>(instruction)?;
            return self.matrix_instruction(MatrixOp::Multiply(product), instruction);
        }
        let sparsity = match sparsity {
            Some(is_ordered) => Some(Sparsity { selector: self.small_literal(instruction, 5)?, is_ordered }),
            None => None,
        };
        let product = CompressedProduct { product, sparsity, scaling };
        require(product.exists())?;
        self.matrix_instruction(MatrixOp::MultiplyCompressed(product), instruction)
    }

    fn scaling(&mut self) -> Translated<Option<Scaling>> {
        if !self.modifiers.flag("block_scale") {
            return Ok(None);
        }
        let kinds = [("kind::mxf8f6f4", Some(1)), ("kind::mxf4", Some(2)), ("kind::mxf4nvf4", None)];
        let counts = [("scale_vec::1X", 1), ("scale_vec::2X", 2), ("scale_vec::4X", 4)];
        let (default, given) = (self.modifiers.required(&kinds)?, self.modifiers.choice(&counts));
        let has_fraction = self.modifiers.required(&[("ue8m0", false), ("ue4m3", true)])?;
        Ok(Some(Scaling { blocks: given.or(default).ok_or(Fault::Unsupported)?, has_fraction }))
    }

    /// `ldmatrix`, `stmatrix` and `movmatrix`.
    pub(super) fn move_matrices(&mut self, instruction: &Instruction<'a>) -> Translated {
        require(self.matrix_shape()? == [8, 8, 0] && self.modifiers.flag("b16"))?;
        let transposed = self.modifiers.flag("trans");
        if instruction.opcode == "movmatrix" {
            let [destination, source] = self.operands(instruction)?;
            let block = self.source(source, Type::I32)?;
            let result = self.matrix(MatrixOp::Transpose, &[block])?[0];
            return self.write(destination, result);
        }
        let blocks = Blocks { count: self.modifiers.required(&[("x1", 1), ("x2", 2), ("x4", 4)])?, transposed };
        let (space, loads) = (self.space(), instruction.opcode == "ldmatrix");
        let [first, second] = self.operands(instruction)?;
        let (registers, address) = if loads { (first, second) } else { (second, first) };
        let mut address = self.address(address, space)?;
        if space != Space::Shared {
            address = self.op(Op::GenericToShared, Type::I32, &[address]);
        }
        if loads {
            let results = self.matrix(MatrixOp::Load(blocks), &[address])?;
            return self.write_vector(registers, &results, None);
        }
        let mut operands = self.vector_source(registers, Type::I32, blocks.count.into())?;
        operands.insert(0, address);
        self.matrix(MatrixOp::Store(blocks), &operands).map(drop)
    }

    pub(super) fn copy_asynchronously(&mut self, instruction: &Instruction<'a>) -> Translated {
        require(self.modifiers.flag("async"))?;
        if self.modifiers.flag("bulk") {
            return self.bulk_copy(instruction);
        } else if self.modifiers.flag("mbarrier") {
            return self.mbarrier(instruction);
        }
        let steps = if self.modifiers.flag("commit_group") {
            vec![AsyncCopy::Commit]
        } else if self.modifiers.flag("wait_all") {
            vec![AsyncCopy::Commit, AsyncCopy::Wait(0)]
        } else if self.modifiers.flag("wait_group") {
            let [_] = self.operands(instruction)?;
            vec![AsyncCopy::Wait(self.small_literal(instruction, 0)?)]
        } else {
            return self.start_copy(instruction);
        };
        steps.into_iter().try_for_each(|step| self.effect(Effect::Copy(step), &[], &[]).map(drop))
    }

    fn start_copy(&mut self, instruction: &Instruction<'a>) -> Translated {
        let skips_first_level = self.modifiers.required(&[("ca", false), ("cg", true)])?;
        require(self.space() == Space::Shared && self.space() == Space::Global)?;
        let hints = self.hints();
        let given = instruction.operands.len().saturating_sub(hints.has_policy.into());
        let [to, from, size, rest @ ..] = &instruction.operands[..given] else { return Err(Fault::Unsupported) };
        let size = self.source(size, Type::I32)?;
        let bytes = self.as_constant(size).filter(|it| matches!(it, 4 | 8 | 16)).ok_or(Fault::Unsupported)? as u8;
        let available = match rest {
            [] => size,
            [last] => match self.value(last, Type::I32)? {
                ignores if self.type_of(ignores) == Type::Bool => {
                    let none = self.word(0);
                    self.select(ignores, none, size)
                }
                _ => self.source(last, Type::I32)?,
            },
            _ => return Err(Fault::Unsupported),
        };
        let mut operands = vec![self.address(to, Space::Shared)?, self.address(from, Space::Global)?, available];
        operands.extend(self.policy(instruction, hints)?);
        self.effect(Effect::Copy(AsyncCopy::Start { bytes, skips_first_level, hints }), &[], &operands).map(drop)
    }
}
