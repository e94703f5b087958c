//! Reads SASS listings into the graph.
//!
//! `listing` parses the text, `translate` gives each instruction its literal meaning as a [`reloom_flow::Flow`],
//! `restore` undoes what ptxas did to the PTX, and `bind` names memory.

mod bind;
mod conventions;
mod link;
mod listing;
mod restore;
mod target;
mod templates;
mod translate;

use rayon::prelude::*;
use reloom_ir::graph::{Function, Graph, Module, Operation};
use reloom_ir::{Body, Diagnostic, Effect, Global, Interface, Intrinsic, Parameter};
use rustc_hash::FxHashSet;
pub use translate::opcodes;

use crate::bind::{Kernel, Symbols};
use crate::listing::{Code, Info, Line, Unit};
use crate::translate::{Convention, Side, Source, Translation};

const MAX_FILE_BYTES: usize = u32::MAX as usize;
const MAX_INSTRUCTIONS: usize = 1_000_000;
const MAX_NESTING: usize = 256;

/// Whether the text has a line that only a SASS listing has. It may still be malformed.
pub fn is_sass(text: &str) -> bool {
    text.lines().map(Line::parse).any(|Line { text: line, loaded_at, .. }| {
        let opcode = line.split([' ', '\t', '.', ';']).find(|word| !word.is_empty() && !word.starts_with('@'));
        (line.ends_with(';') || loaded_at.is_some())
            && (opcode == Some("EXIT")
                || (line.contains(" c[0x0][") && opcode.is_some_and(|it| it == it.to_uppercase())))
    })
}

/// One module for each in the text, which is the output of `nvdisasm` or `cuobjdump -sass`, whole or stripped.
///
/// A kernel that cannot be read is [`Body::Refused`], and the rest stands. It is an error only if the text has no code
/// at all, or its data is malformed.
pub fn read(text: &str) -> Result<Vec<Module>, Diagnostic> {
    read_with(text, false)
}

/// As [`read`], with a [stand-in](reloom_ir::Reach::Unknown) for each instruction that is not understood, unless it is a jump.
pub fn read_partly(text: &str) -> Result<Vec<Module>, Diagnostic> {
    read_with(text, true)
}

fn read_with(text: &str, is_partial: bool) -> Result<Vec<Module>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::at_line(1, "the input is past the limit of 4 GiB a file"));
    }
    let units = listing::parse(text, translate::is_opcode)?;
    if units.is_empty() {
        return Err(Diagnostic::at_line(1, "there is no code in this listing"));
    }
    Ok(units.par_iter().map(|unit| read_unit(unit, is_partial)).collect())
}

fn is_kernel(code: &Code) -> bool {
    code.is_entry
        .unwrap_or_else(|| code.shown_target().is_some() || !code.statements.iter().any(|it| it.text.contains("RET")))
}

fn read_unit(unit: &Unit, is_partial: bool) -> Module {
    let symbols = Symbols::declare(unit);
    let kernels: Vec<&Code> = unit.code.iter().filter(|code| is_kernel(code)).collect();
    let mut read: Vec<_> = kernels.par_iter().map(|code| read_function(&symbols, code, is_partial)).collect();
    let unnamed = read.iter_mut().map(|(functions, _)| &mut functions[0].interface.name).filter(|name| name.is_empty());
    for (number, name) in (1..).zip(unnamed) {
        *name = if number == 1 { "kernel".into() } else { format!("kernel{number}") };
    }
    // Each kernel has its own copy of a function.
    let mut taken: FxHashSet<String> = read.iter().map(|(functions, _)| functions[0].interface.name.clone()).collect();
    for Interface { name, .. } in
        read.iter_mut().flat_map(|(functions, _)| &mut functions[1..]).map(|it| &mut it.interface)
    {
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        *name = names.find(|it| taken.insert(it.clone())).unwrap_or_default();
    }
    for function in read.iter_mut().map(|(functions, _)| &mut functions[0]) {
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

/// The kernel comes first, and then the functions that it does not inline.
fn read_function(symbols: &Symbols, code: &Code, is_partial: bool) -> (Vec<Function>, Vec<Global>) {
    let info = symbols.info(code);
    let bounds = info.iter().flatten().next().map(|info| info.bounds).unwrap_or_default();
    let interface =
        Interface { name: code.name.into(), is_kernel: true, bounds, line: code.line, ..Interface::default() };
    info.and_then(|info| read_kernel(symbols, code, info.as_ref(), &interface, is_partial)).unwrap_or_else(|why| {
        (vec![Function { interface, body: Body::Refused(why), warnings: Vec::new() }], Vec::new())
    })
}

fn read_kernel(
    symbols: &Symbols,
    code: &Code,
    info: Option<&Info>,
    interface: &Interface,
    is_partial: bool,
) -> Result<(Vec<Function>, Vec<Global>), Diagnostic> {
    let unit = symbols.unit;
    let target = unit.target_of(code).ok_or_else(|| {
        Diagnostic::at_line(code.line, format!("`{}` is not supported", unit.target.as_deref().unwrap_or_default()))
            .with_help("SASS is read from sm_70 to sm_121")
    })?;
    let mut linked = link::Linked::new(symbols, code)?;
    let placement = link::Placement::of(unit, &linked.code);
    placement.apply(&mut linked.code);
    let (code, literals) = (&linked.code, &linked.literals[..]);
    let (instructions, survey) = &translate::parse(code)?;
    let restore = |it: &mut Translation| restore::restore(it, target, info.and_then(|info| info.bounds.threads()));
    let translate = |keeps_rank| {
        let source =
            Source { target, code, instructions, literals, survey, rules: restore::rules(keeps_rank), is_partial };
        conventions::translate(source, symbols.module.functions.len() + 1, restore)
    };
    let mut keeps_rank = survey.is_asynchronous;
    let (mut translations, mut conventions) = translate(keeps_rank)?;
    if !keeps_rank && translations.iter().any(|it| restore::rank::is_read(&it.flow)) {
        keeps_rank = true;
        (translations, conventions) = translate(keeps_rank)?;
    }
    let interfaces = [interface.clone()].into_iter().chain(conventions.iter().map(|it| function_interface(code, it)));
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    for (Translation { mut flow, frame_size, names, warnings, .. }, mut interface) in
        translations.into_iter().zip(interfaces)
    {
        let (name, line, placed_shared) = (code.name, interface.line, placement.shared);
        let kernel = Kernel { name, line, target, info, names: &names, literals, placed_shared, keeps_rank };
        let mut binding = bind::bind(&mut flow, symbols, &kernel, &mut globals, interface.is_kernel)?;
        restore::finish(&mut flow);
        translate::refuse_samplers(&flow)?;
        translate::refuse_unknown_nans(&flow)?;
        if interface.is_kernel {
            interface.parameters = binding.parameters;
        }
        binding.warnings.extend(warnings);
        binding.warnings.sort_by_key(|warning| warning.position);
        binding.warnings.dedup();
        let graph = reloom_flow::emit(flow, frame_size)?;
        // ptxas ignores `setmaxnreg` unless the bounds say how many registers the kernel starts with.
        if interface.is_kernel && interface.bounds.max_registers.is_none() && sets_registers(&graph) {
            interface.bounds.min_blocks.get_or_insert(1);
        }
        functions.push(Function { interface, body: Body::Defined(graph), warnings: binding.warnings });
    }
    Ok((functions, globals))
}

fn sets_registers(graph: &Graph) -> bool {
    graph
        .instructions()
        .any(|it| matches!(it.operation, Operation::Effect(Effect::Intrinsic(Intrinsic::SetRegisters { .. }))))
}

/// ptxas labels its copy of a function `$kernel$function`.
fn function_interface(code: &Code, convention: &Convention) -> Interface {
    let labels = code.labels.iter().filter(|&(label, &index)| index == convention.entry && !label.starts_with('.'));
    let symbol = labels.filter_map(|(label, _)| label.rsplit('$').next()).min().unwrap_or("function");
    let name = reloom_mangling::name(symbol).unwrap_or_else(|| symbol.into());
    Interface {
        name: listing::declared_name(&name).into(),
        parameters: convention.types(Side::In).into_iter().map(Parameter::Scalar).collect(),
        results: convention.types(Side::Out),
        line: code.statements[convention.entry].line,
        ..Interface::default()
    }
}
