//! The instructions that stay as inline PTX in CUDA. HIP has clocks, and can do without the hints.

use reloom_ir::tree::{Scalar, Variable};
use reloom_ir::{Assembly, Reach, Sign, Type};

use super::Writer;
use crate::literal;

const CLOCKS: &[(&str, &str)] = &[
    ("%clock", "steady_cycles"),
    ("%clock64", "steady_cycles"),
    ("%globaltimer", "steady_nanoseconds"),
    ("%globaltimer_lo", "steady_nanoseconds"),
];

impl Writer<'_, '_> {
    /// Leaves the instruction out, or refuses it by its name or by that of the special register that it reads.
    pub(super) fn hip_assembly(&mut self, assembly: &Assembly, results: &[Variable]) -> bool {
        // HIP starts no launch before the last has ended.
        if matches!(assembly.reach, Reach::Hint | Reach::OtherLaunch) {
            results.iter().for_each(|&result| self.deliver(literal::count(0), Some(result)));
            return true;
        }
        let mut words = assembly.template.split([' ', ',', ';', '{']).filter(|word| !word.is_empty());
        let mnemonic = words.next().unwrap_or_default();
        let register = words.find_map(|it| it.strip_prefix('%').filter(|it| it.starts_with('%')));
        if let (Some(&(_, helper)), &[result]) = (CLOCKS.iter().find(|(name, _)| Some(*name) == register), results)
            && mnemonic.starts_with("mov.")
        {
            let time = self.file.call_helper(helper, [], Scalar::new(Type::I64, Sign::Unsigned));
            self.deliver(time, Some(result));
            return true;
        }
        self.refuse_instruction(register.unwrap_or(mnemonic));
        false
    }

    pub(in crate::function) fn refuse_instruction(&mut self, name: &str) {
        self.refuse(format!("HIP has nothing for `{name}`"), "`decompile --to cuda` keeps it as inline PTX");
    }
}
