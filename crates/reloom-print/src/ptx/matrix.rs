//! Tensor-core operations and asynchronous copies.

use reloom_ir::tree::Expr;
use reloom_ir::{AsyncCopy, Format, Intrinsic, MatrixOp, Product, Space, TensorAction, TensorOp};

use super::function::Writer;
use super::memory::bracketed;
use super::operand::Operand;
use crate::mnemonic;
use crate::ptx_types::memory_type;
use crate::target::ASYNCHRONOUS;

const WAIT_FOR_LOADS: Intrinsic = Intrinsic::Tensor(TensorOp { action: TensorAction::WaitForLoads, for_pair: false });

/// The first architecture that has it.
fn generation(op: MatrixOp) -> u32 {
    match op {
        MatrixOp::Multiply(Product { m, k, factors: [format, _], .. }) => match (format, m, k) {
            (Format::F16, _, 8) | (Format::Byte(_) | Format::Nibble(_), 8, _) => 75,
            (Format::F64, 16, _) => 90,
            (Format::E4M3 | Format::E5M2, ..) => 89,
            _ => 80,
        },
        MatrixOp::MultiplyCompressed(_) => 80,
        MatrixOp::Store(_) | MatrixOp::MultiplyInGroup(_) => 90,
        MatrixOp::LoadTile(_) | MatrixOp::StoreTile(_) => 100,
        MatrixOp::Load(_) | MatrixOp::Transpose | MatrixOp::Pin(_) => 75,
    }
}

impl Writer<'_, '_> {
    /// The state space and the address of each register of a fragment that lies in an array.
    fn elements(&mut self, array: Expr, length: usize, size: u32) -> Vec<(&'static str, String)> {
        let (space, base, start) = self.locate(array, Space::Local, |_| true);
        (0..length as i64).map(|at| (mnemonic::space(space), bracketed(&base, start + at * i64::from(size)))).collect()
    }

    /// What is asynchronous is waited for at once, since its registers go straight back to their array.
    pub(super) fn fragments(&mut self, op: MatrixOp, given: &[Expr]) {
        let (before, after): (&[_], &[_]) = match op {
            MatrixOp::Pin(_) => return,
            MatrixOp::MultiplyInGroup(_) => {
                (&[Intrinsic::GroupFence], &[Intrinsic::GroupCommit, Intrinsic::GroupWait(0)])
            }
            MatrixOp::LoadTile(_) => (&[], &[WAIT_FOR_LOADS]),
            _ => (&[], &[]),
        };
        if matches!(op, MatrixOp::MultiplyCompressed(_)) {
            self.file.target.need_version(ASYNCHRONOUS);
        }
        self.require(generation(op), &format!("`{}`", op.mnemonic()));
        let (arrays, scalars) = given.split_at(op.arrays().len());
        let (output, factors) = arrays.split_at(op.output().is_some().into());
        let mut operands: Vec<String> = scalars.iter().map(|&it| self.register(it).to_string()).collect();
        for (&array, fragment) in factors.iter().chain(output).zip(op.inputs()) {
            for (space, place) in self.elements(array, fragment.length, fragment.ty.bytes()) {
                let register = Operand::Register(self.temporary(fragment.ty));
                self.emit(format!("ld{space}.{} {register}, {place}", memory_type(fragment.ty)));
                operands.push(register.to_string());
            }
        }
        let mut results: Vec<String> =
            op.result_types().into_iter().map(|ty| Operand::Register(self.temporary(ty)).to_string()).collect();
        if !before.is_empty() && op.updates() {
            results = operands[operands.len() - results.len()..].into();
        }
        before.iter().for_each(|&it| self.intrinsic(it, &[], None));
        self.emit_whole(op.instruction(&results, &operands));
        after.iter().for_each(|&it| self.intrinsic(it, &[], None));
        for (&array, fragment) in output.iter().zip(op.output()) {
            for ((space, place), result) in
                self.elements(array, fragment.length, fragment.ty.bytes()).into_iter().zip(&results)
            {
                self.emit(format!("st{space}.{} {place}, {result}", memory_type(fragment.ty)));
            }
        }
    }

    pub(super) fn intrinsic(&mut self, op: Intrinsic, operands: &[Expr], result: Option<Operand>) {
        self.file.target.need_version(ASYNCHRONOUS);
        let operands: Vec<String> = operands.iter().map(|&it| self.register(it).to_string()).collect();
        let result = op.result().map(|ty| result.unwrap_or_else(|| Operand::Register(self.temporary(ty))).to_string());
        self.emit_whole(op.instruction(result.as_slice(), &operands));
    }

    pub(super) fn copy_asynchronously(&mut self, step: AsyncCopy, operands: &[Expr]) {
        self.require(80, "`cp.async`");
        let operands: Vec<String> = operands.iter().map(|&it| self.register(it).to_string()).collect();
        self.emit(mnemonic::copy(step, &operands));
    }
}
