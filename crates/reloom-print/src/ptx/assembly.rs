//! Instructions that the IR has no operation for, which go back as they came.

use reloom_ir::Assembly;
use reloom_ir::tree::Expr;

use super::function::Writer;
use super::operand::Operand;
use crate::template::substitute;

impl Writer<'_, '_> {
    pub(super) fn assembly(&mut self, assembly: &Assembly, operands: &[Expr], results: &[Operand]) {
        self.file.has_assembly = true;
        let values: Vec<Operand> = operands.iter().map(|&it| self.register(it)).collect();
        let spellings: Vec<String> = results.iter().chain(&values).map(Operand::to_string).collect();
        self.emit_whole(substitute(&assembly.template, &spellings, "%"));
    }
}
