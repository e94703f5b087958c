//! Reads SASS listings into the graph.
//!
//! `listing` parses the text, `translate` gives each instruction its literal meaning as a [`reloom_flow::Flow`],
//! `restore` undoes what ptxas did to the PTX, and `bind` names memory.

mod bind;
mod link;
mod listing;
mod restore;
mod target;
mod templates;
mod translate;

use rayon::prelude::*;
use reloom_ir::graph::{Function, Graph, Module};
use reloom_ir::{Body, Diagnostic, Global, Interface};
pub use translate::opcodes;

use crate::bind::{Binding, Kernel, Symbols};
use crate::listing::{Code, Info, Line, Unit};

const MAX_FILE_BYTES: usize = u32::MAX as usize;
const MAX_INSTRUCTIONS: usize = 1_000_000;
const MAX_NESTING: usize = 256;

/// Whether the text has a line that only a SASS listing has. It may still be malformed.
pub fn is_sass(text: &str) -> bool {
    text.lines().map(|line| Line::parse(line).text).any(|line| {
        let opcode = line.split([' ', '\t', '.', ';']).find(|word| !word.is_empty() && !word.starts_with('@'));
        line.ends_with(';')
            && (opcode == Some("EXIT")
                || (line.contains(" c[0x0][") && opcode.is_some_and(|it| it == it.to_uppercase())))
    })
}

/// One module for each in the text, which is the output of `nvdisasm` or `cuobjdump -sass`, whole or stripped.
///
/// A kernel that cannot be read is [`Body::Refused`], and the rest stands. It is an error only if the text has no code
/// at all, or its data is malformed.
pub fn read(text: &str) -> Result<Vec<Module>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::at_line(1, "the input is past the limit of 4 GiB a file"));
    }
    let units = listing::parse(text, translate::is_opcode)?;
    if units.is_empty() {
        return Err(Diagnostic::at_line(1, "there is no code in this listing"));
    }
    Ok(units.par_iter().map(read_unit).collect())
}

fn is_kernel(code: &Code) -> bool {
    code.is_entry
        .unwrap_or_else(|| code.shown_target().is_some() || !code.statements.iter().any(|it| it.text.contains("RET")))
}

fn read_unit(unit: &Unit) -> Module {
    let symbols = Symbols::declare(unit);
    let kernels: Vec<&Code> = unit.code.iter().filter(|code| is_kernel(code)).collect();
    let mut read: Vec<_> = kernels.par_iter().map(|code| read_function(unit, &symbols, code)).collect();
    let unnamed = read.iter_mut().map(|(function, _)| &mut function.interface.name).filter(|name| name.is_empty());
    for (number, name) in (1..).zip(unnamed) {
        *name = if number == 1 { "kernel".into() } else { format!("kernel{number}") };
    }
    for (function, _) in &mut read {
        let warn = |name| {
            let message =
                format!("`{name}` holds an address that source cannot give, so the output does not define it");
            Diagnostic::at_line(function.interface.line, message).with_help("its PTX would have the functions by name")
        };
        function.warnings.extend(symbols.unknown.iter().map(warn));
    }
    let mut module = symbols.module;
    reloom_flow::add_kernels(&mut module, read);
    module
}

fn read_function(unit: &Unit, symbols: &Symbols, code: &Code) -> (Function, Vec<Global>) {
    let info = symbols.info(code);
    let bounds = info.iter().flatten().next().map(|info| info.bounds).unwrap_or_default();
    let interface =
        Interface { name: code.name.into(), is_kernel: true, bounds, line: code.line, ..Interface::default() };
    match info.and_then(|info| read_kernel(unit, symbols, code, info.as_ref())) {
        Ok((graph, Binding { parameters, globals, warnings })) => (
            Function { interface: Interface { parameters, ..interface }, body: Body::Defined(graph), warnings },
            globals,
        ),
        Err(why) => (Function { interface, body: Body::Refused(why), warnings: Vec::new() }, Vec::new()),
    }
}

fn read_kernel(
    unit: &Unit,
    symbols: &Symbols,
    code: &Code,
    info: Option<&Info>,
) -> Result<(Graph, Binding), Diagnostic> {
    let refuse = |why: String| Diagnostic::at_line(code.line, why);
    let target = unit.target_of(code).ok_or_else(|| {
        refuse(format!("`{}` is not supported", unit.target.as_deref().unwrap_or_default()))
            .with_help("SASS is read from sm_70 to sm_121")
    })?;
    let mut linked = link::Linked::new(symbols, code)?;
    let placement = link::Placement::of(unit, &linked.code);
    placement.apply(&mut linked.code);
    let mut translation = translate::kernel(target, &linked.code, &linked.literals, restore::RULES)?;
    restore::restore(&mut translation, target, info.and_then(|info| info.bounds.threads()));
    let mut binding = bind::bind(
        &mut translation.flow,
        symbols,
        &Kernel {
            name: code.name,
            line: code.line,
            target,
            info,
            names: &translation.names,
            literals: &linked.literals,
            placed_shared: placement.shared,
        },
    )?;
    restore::finish(&mut translation.flow);
    translate::refuse_samplers(&translation.flow)?;
    translate::refuse_unknown_nans(&translation.flow)?;
    binding.warnings.extend(translation.warnings);
    binding.warnings.sort_by_key(|warning| warning.position);
    binding.warnings.dedup();
    Ok((reloom_flow::emit(translation.flow, translation.frame_size)?, binding))
}
