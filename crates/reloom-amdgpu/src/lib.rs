//! Reads AMD's assembly for RDNA3, RDNA4 and CDNA into the graph.
//!
//! `listing` parses the text, and `program` makes the wave's control flow of it. `translate` follows one lane through
//! that, as `plan` directs, and `rounds` repeats this until the plan holds. `restore` undoes what LLVM did, and `bind`
//! names memory. `hardware` finds what a GPU would not run as it was read.

mod bind;
mod braces;
mod hardware;
mod listing;
mod plan;
mod program;
mod restore;
mod rounds;
mod setup;
mod symbols;
mod translate;
mod translation;
mod values;

pub use hardware::breach;
pub use listing::RENAMED;
use rayon::prelude::*;
use reloom_ir::graph::{Function, Module};
use reloom_ir::{Body, Diagnostic, Global, Interface};
pub use translate::opcodes;

use crate::listing::{Code, Unit};
use crate::program::Program;
use crate::setup::Setup;
use crate::symbols::Symbols;

const MAX_FILE_BYTES: usize = u32::MAX as usize;
const MAX_INSTRUCTIONS: usize = 1_000_000;
const MAX_NESTING: usize = 256;

/// Whether the text has a line that only AMD's assembly has. It may still be malformed.
pub fn is_amdgpu(text: &str) -> bool {
    const TELLING: &[&str] =
        &["s_endpgm", "s_setpc_b64", "s_waitcnt", "s_load_b64", "s_load_dwordx2", ".amdgcn_target", ".amdhsa_kernel"];
    text.lines().filter_map(|line| line.split_whitespace().next()).any(|word| TELLING.contains(&word))
}

/// Reads clang's assembly, whole or one function of it, or the output of `llvm-objdump -d`.
///
/// A kernel that cannot be read is [`Body::Refused`], and the rest stands. It is an error only if the text has no code
/// at all, or its data is malformed.
pub fn read(text: &str) -> Result<Vec<Module>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::at_line(1, "the input is past the limit of 4 GiB a file"));
    }
    let unit = listing::parse(text)?;
    if unit.functions.is_empty() {
        return Err(
            Diagnostic::at_line(1, "there is no function in this listing").with_help("each starts with its label")
        );
    }
    let symbols = Symbols::declare(&unit);
    let mut kernels: Vec<usize> =
        (0..unit.functions.len()).filter(|&it| is_kernel(&unit, &unit.functions[it])).collect();
    if kernels.is_empty() {
        // They are refused, each with its reason.
        kernels.extend(0..unit.functions.len());
    }
    let read: Vec<_> = kernels.par_iter().map(|&kernel| read_function(&symbols, kernel)).collect();
    let mut module = symbols.module;
    reloom_flow::add_kernels(&mut module, read.into_iter().map(|(kernel, globals)| (vec![kernel], globals)).collect());
    Ok(vec![module])
}

fn is_kernel(unit: &Unit, code: &Code) -> bool {
    let has = |start: &str| code.statements.iter().any(|it| it.text.starts_with(start));
    match unit.descriptors.is_empty() {
        true => has("s_endpgm") && !has("s_setpc_b64 s[30:31]"),
        false => unit.descriptors.contains_key(code.name),
    }
}

fn read_function(symbols: &Symbols, kernel: usize) -> (Function, Vec<Global>) {
    let code = &symbols.unit.functions[kernel];
    let interface = Interface { name: code.name.into(), is_kernel: true, line: code.line, ..Interface::default() };
    read_kernel(symbols, kernel, interface.clone())
        .unwrap_or_else(|why| (Function { interface, body: Body::Refused(why), warnings: Vec::new() }, Vec::new()))
}

fn read_kernel(symbols: &Symbols, kernel: usize, interface: Interface) -> Result<(Function, Vec<Global>), Diagnostic> {
    let setup = Setup::of(symbols.unit, &symbols.unit.functions[kernel])?;
    let program = Program::build(symbols, kernel)?;
    let mut translation =
        rounds::translate(symbols, &setup, &program).map_err(|why| translate::blockers(&program, why))?;
    let binding = bind::bind(&mut translation, &setup, &symbols.unit.objects)?;
    let unordered = hardware::check(&Program::literal(symbols, kernel)?, &setup, &binding).unwrap_or_else(|breach| {
        translation.warnings.push(breach);
        Vec::new()
    });
    let interface = Interface {
        parameters: binding.parameters,
        bounds: setup.bounds(),
        unordered,
        has_wide_waves: setup.dialect.is_wide,
        ..interface
    };
    let body = Body::Defined(reloom_flow::emit(translation.flow, binding.frame_size)?);
    Ok((Function { interface, body, warnings: translation.warnings }, translation.variables.globals))
}

/// How much shared memory a block may have on a GPU such as `gfx1100`.
pub fn max_shared_bytes(gpu: &str) -> u64 {
    (if gpu == "gfx950" { 160 } else { 64 }) << 10
}
