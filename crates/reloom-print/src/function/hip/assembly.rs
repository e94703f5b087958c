//! The instructions that stay as inline PTX in CUDA. HIP can do without the hints among them.

use reloom_ir::tree::Variable;
use reloom_ir::{Assembly, Reach};

use super::Writer;
use crate::literal;

impl Writer<'_, '_> {
    /// Leaves the instruction out, or refuses it by its name or by that of the special register that it reads.
    pub(super) fn hip_assembly(&mut self, assembly: &Assembly, results: &[Variable]) -> bool {
        if assembly.reach == Reach::Hint {
            results.iter().for_each(|&result| self.deliver(literal::count(0), Some(result)));
            return true;
        }
        let mut words = assembly.template.split([' ', ',', ';', '{']).filter(|word| !word.is_empty());
        let mnemonic = words.next().unwrap_or_default();
        let register = words.find_map(|it| it.strip_prefix('%').filter(|it| it.starts_with('%')));
        self.refuse_instruction(register.unwrap_or(mnemonic));
        false
    }

    pub(in crate::function) fn refuse_instruction(&mut self, name: &str) {
        self.refuse(format!("HIP has nothing for `{name}`"), "`decompile --to cuda` keeps it as inline PTX");
    }
}
