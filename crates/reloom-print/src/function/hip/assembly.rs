//! The instructions that stay as inline PTX in CUDA, and that HIP can do without.

use reloom_ir::Assembly;

use super::Writer;

/// They only give a hint.
const NEEDLESS: [&str; 3] = ["prefetch", "prefetchu", "pmevent"];

impl Writer<'_, '_> {
    /// Prints the instruction, or refuses it by its name or by that of the special register that it reads.
    pub(super) fn hip_assembly(&mut self, assembly: &Assembly) -> bool {
        let mut words = assembly.template.split([' ', ',', ';', '{']).filter(|word| !word.is_empty());
        let mnemonic = words.next().unwrap_or_default();
        match mnemonic.split('.').next().unwrap_or_default() {
            "nanosleep" => self.emit("__builtin_amdgcn_s_sleep(1)".into()),
            opcode if NEEDLESS.contains(&opcode) => {}
            _ => {
                let register = words.find_map(|it| it.strip_prefix('%').filter(|it| it.starts_with('%')));
                let message = format!("HIP has nothing for `{}`", register.unwrap_or(mnemonic));
                self.refuse(message, "`decompile --to cuda` keeps it as inline PTX");
                return false;
            }
        }
        true
    }
}
