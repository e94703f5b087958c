//! Instructions that the IR has no operation for, which go back as they came.

use reloom_ir::Assembly;
use reloom_ir::tree::Expr;

use super::function::Writer;
use super::operand::Operand;
use crate::template::substitute;

impl Writer<'_, '_> {
    pub(super) fn assembly(&mut self, assembly: &Assembly, operands: &[Expr], results: &[Operand]) {
        self.file.has_assembly = true;
        let mut values: Vec<Operand> = operands.iter().map(|&it| self.register(it)).collect();
        let tied = assembly.tied.iter().map(|&(result, operand)| (results[result as usize], values[operand as usize]));
        let moves: Vec<(Operand, Operand)> = tied.filter(|(to, from)| to != from).collect();
        for value in &mut values {
            *value = self.saved_from(*value, &moves);
        }
        self.copy_all(&moves);
        let spellings: Vec<String> = results.iter().chain(&values).map(Operand::to_string).collect();
        self.emit(substitute(assembly.template.trim_end_matches(';'), &spellings, "%"));
    }
}
