//! Tensor-core operations and asynchronous copies.

use reloom_ir::tree::Expr;
use reloom_ir::{AsyncCopy, Format, MatrixOp, Product, Space};

use super::function::Writer;
use super::memory::bracketed;
use super::operand::Operand;
use crate::mnemonic;
use crate::ptx_types::memory_type;

/// The first architecture that has it.
fn generation(op: MatrixOp) -> u32 {
    match op {
        MatrixOp::Multiply(Product { m, k, factors: [format, _], .. }) => match (format, m, k) {
            (Format::F16, _, 8) | (Format::Byte(_) | Format::Nibble(_), 8, _) => 75,
            (Format::F64, 16, _) => 90,
            (Format::E4M3 | Format::E5M2, ..) => 89,
            _ => 80,
        },
        MatrixOp::Store(_) => 90,
        MatrixOp::Load(_) | MatrixOp::Transpose => 75,
    }
}

impl Writer<'_, '_> {
    /// The state space and the address of each register of a fragment that lies in an array.
    fn elements(&mut self, array: Expr, length: usize, size: u32) -> Vec<(&'static str, String)> {
        let (space, base, start) = self.locate(array, Space::Local, |_| true);
        (0..length as i64).map(|at| (mnemonic::space(space), bracketed(&base, start + at * i64::from(size)))).collect()
    }

    pub(super) fn fragments(&mut self, op: MatrixOp, addresses: &[Expr]) {
        self.require(generation(op), &format!("`{}`", op.mnemonic()));
        let (row, arrays) = addresses.split_at(op.has_address().into());
        let (output, factors) = arrays.split_at(op.output().is_some().into());
        let mut operands: Vec<String> = row.iter().map(|&it| self.register(it).to_string()).collect();
        for (&array, fragment) in factors.iter().chain(output).zip(op.inputs()) {
            for (space, place) in self.elements(array, fragment.length, fragment.ty.bytes()) {
                let register = Operand::Register(self.temporary(fragment.ty));
                self.emit(format!("ld{space}.{} {register}, {place}", memory_type(fragment.ty)));
                operands.push(register.to_string());
            }
        }
        let results: Vec<String> =
            op.result_types().into_iter().map(|ty| Operand::Register(self.temporary(ty)).to_string()).collect();
        self.emit(op.instruction(&results, &operands).trim_end_matches(';').into());
        for (&array, fragment) in output.iter().zip(op.output()) {
            for ((space, place), result) in
                self.elements(array, fragment.length, fragment.ty.bytes()).into_iter().zip(&results)
            {
                self.emit(format!("st{space}.{} {place}, {result}", memory_type(fragment.ty)));
            }
        }
    }

    pub(super) fn copy_asynchronously(&mut self, step: AsyncCopy, operands: &[Expr]) {
        self.require(80, "`cp.async`");
        let operands: Vec<String> = operands.iter().map(|&it| self.register(it).to_string()).collect();
        self.emit(mnemonic::copy(step, &operands));
    }
}
