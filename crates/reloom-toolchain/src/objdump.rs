//! Turns AMD's code objects into text with llvm-objdump.

use crate::rocm::{CLANG, llvm_program};
use crate::{Error, Tool};

pub const OBJDUMP: Tool = Tool {
    name: "llvm-objdump",
    enables: "AMD machine code in code objects, offload bundles and host binaries",
    install: CLANG.install,
    locate: llvm_program,
};

/// A longer list of functions would not fit on a command line.
const MAX_SELECTION_BYTES: usize = 100_000;

/// The listing of the functions with these symbols, and perhaps of others.
///
/// It asks for halves of registers by name, since LLVM 19 otherwise cannot decode what later compilers write.
pub fn disassemble_amd(
    code_object: &[u8],
    gpu: &str,
    functions: &[String],
    has_wide_waves: bool,
) -> Result<String, Error> {
    let (mut command, folder) = (OBJDUMP.for_gpu(gpu).command()?, OBJDUMP.folder_with("module.hsaco", code_object)?);
    let selection = Some(functions.join(",")).filter(|it| (1..MAX_SELECTION_BYTES).contains(&it.len()));
    let selection = selection.map_or("--disassemble".into(), |it| format!("--disassemble-symbols={it}"));
    OBJDUMP.output(command.current_dir(folder.path()).args([
        selection.as_str(),
        "--disassemble-zeroes",
        if has_wide_waves { "--mattr=+real-true16,+wavefrontsize64" } else { "--mattr=+real-true16" },
        "module.hsaco",
    ]))
}
