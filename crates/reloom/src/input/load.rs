//! Reads the chosen kernels of a binary from their modules' text, so that nothing else is disassembled or parsed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use reloom_ir::Symbol;

use super::binary::{Stored, cannot_read, declared};
use super::{Contents, Form, Input, Kernel};
use crate::variables::state;
use crate::workers::on_workers;
use crate::{Diagnostic, tools};

#[derive(Clone)]
pub(super) struct Loaded {
    pub kernel: Kernel,
    /// Why its module gave no text for it. The kernel is then refused, and the others stand.
    pub failure: Option<Diagnostic>,
}

enum Failure {
    /// Other modules would fare no better, as when a tool is missing.
    General(Diagnostic),
    Own(Diagnostic),
}

/// Replaces kernels of an outline with the real ones, in the same order.
pub(super) fn load(chosen: &[Kernel]) -> Result<Vec<Loaded>, Diagnostic> {
    let groups: Vec<&[Kernel]> = chosen.chunk_by(Kernel::is_read_with).collect();
    let loaded: Vec<_> = on_workers(|| Ok(groups.into_par_iter().map(|it| salvage(it, read(it))).collect()))?;
    Ok(loaded.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
}

/// One kernel may bring a disassembler down, so it is looked for by halves. If both fail, the module is at fault.
fn salvage(chosen: &[Kernel], outcome: Result<Vec<Kernel>, Failure>) -> Result<Vec<Loaded>, Diagnostic> {
    let failure = match outcome {
        Ok(kernels) => return Ok(kernels.into_iter().map(|kernel| Loaded { kernel, failure: None }).collect()),
        Err(Failure::General(error)) => return Err(error),
        Err(Failure::Own(error)) => error,
    };
    if chosen.len() > 1 {
        let (first, second) = chosen.split_at(chosen.len() / 2);
        let (early, late) = (read(first), read(second));
        if early.is_ok() || late.is_ok() {
            return Ok([salvage(first, early)?, salvage(second, late)?].concat());
        }
    }
    let architecture = chosen[0].architecture().unwrap_or_default();
    let module = declared(architecture, chosen.iter().map(Kernel::symbol), failure.message());
    let contents = Contents::new(&label(&chosen[0]), String::new(), chosen[0].form());
    let input = Input(Arc::new(Contents { modules: vec![module], units: vec![chosen[0].unit()], ..contents }));
    Ok(input.definitions().into_iter().map(|kernel| Loaded { kernel, failure: Some(failure.clone()) }).collect())
}

/// What diagnostics call the text of an outlined kernel's module.
fn label(kernel: &Kernel) -> String {
    let Contents { name, modules, .. } = &*kernel.input.0;
    let member = kernel.stored().and_then(Stored::member).map(|it| format!("{}, ", it.escape_debug()));
    let place = if modules.len() > 1 { format!("module {}, ", kernel.module + 1) } else { String::new() };
    format!("{name} ({}{place}as {})", member.unwrap_or_default(), kernel.copy_name())
}

/// The kernels are of one module.
fn read(chosen: &[Kernel]) -> Result<Vec<Kernel>, Failure> {
    let Some(stored) = chosen[0].stored() else { return Ok(chosen.to_vec()) };
    let (name, form) = (&chosen[0].input.0.name, stored.form());
    let unreadable = |error: &dyn std::fmt::Display| Failure::Own(cannot_read(name, error));
    let tool_failed = |error| {
        let kind = if matches!(error, reloom_toolchain::Error::Failed(..)) { Failure::Own } else { Failure::General };
        kind(tools::failure(&format!("read `{name}`"), error))
    };
    let bytes = stored.contents().map_err(|why| unreadable(&why))?;
    let wanted: HashSet<&str> = chosen.iter().map(Kernel::symbol).collect();
    if form != Form::Ptx {
        reloom_container::check_names(&bytes).map_err(|why| unreadable(&why))?;
    }
    let text = match form {
        Form::Ptx => reloom_container::with_bodies(&bytes, |symbol, _| wanted.contains(symbol)),
        Form::Sass => {
            let mut functions = reloom_container::device_functions(&bytes);
            functions.extend(chosen.iter().filter_map(|it| Some(it.entry()?.symbol_index)));
            reloom_toolchain::disassemble(&bytes, &functions).map_err(tool_failed)?
        }
        Form::Amdgpu => {
            let described = reloom_container::describe(&bytes, &wanted).map_err(|why| unreadable(&why))?;
            reloom_toolchain::disassemble_amd(
                &bytes,
                stored.architecture(),
                &described.functions,
                described.has_wide_waves,
            )
            .map_err(tool_failed)?
                + &described.directives
        }
    };
    let kernels = parse(chosen, text, &bytes).map_err(Failure::Own)?;
    if form == Form::Ptx && leads_to_another(&kernels, &wanted) {
        return parse(chosen, String::from_utf8_lossy(&bytes).into_owned(), &bytes).map_err(Failure::Own);
    }
    Ok(kernels)
}

/// Whether they or the module's variables hold the address of a kernel that was not wanted, as for a launch.
fn leads_to_another(kernels: &[Kernel], wanted: &HashSet<&str>) -> bool {
    kernels.chunk_by(Kernel::is_read_with).any(|kernels| {
        let module = kernels[0].module();
        let roots = kernels.iter().map(|it| Symbol::from(it.id)).chain(state(module).map(Symbol::from));
        let functions = roots.flat_map(|it| module.reachable(it)).filter_map(Symbol::function);
        functions.map(|id| &module.functions[id].interface).any(|it| it.is_kernel && !wanted.contains(&*it.name))
    })
}

fn parse(chosen: &[Kernel], text: String, bytes: &[u8]) -> Result<Vec<Kernel>, Diagnostic> {
    let (label, form) = (label(&chosen[0]), chosen[0].form());
    let debug_data = (form == Form::Sass).then(|| reloom_source::debug::of_cubin(bytes, &text));
    let (contents, mut modules) = Contents::read(&label, text, form)?;
    debug_data.into_iter().for_each(|it| _ = contents.debug_data.set(it));
    // A listing does not say that its code is for a family of GPUs.
    if let Some(family) = chosen[0].architecture().filter(|it| form == Form::Sass && it.ends_with('f')) {
        modules.iter_mut().for_each(|module| module.target = Some(family.into()));
    }
    let units = vec![chosen[0].unit(); modules.len()];
    let kernels = Input(Arc::new(Contents { modules, units, ..contents })).definitions();
    let by_symbol = Kernel::by_symbol(&kernels);
    let loaded = chosen.iter().map(|it| by_symbol.get(it.symbol()).copied().cloned()).collect::<Option<_>>();
    loaded.ok_or_else(|| cannot_read(&label, "its text lacks a kernel that the module declares"))
}

impl Kernel {
    /// The first with each.
    pub(super) fn by_symbol(kernels: &[Kernel]) -> HashMap<&str, &Kernel> {
        kernels.iter().rev().map(|it| (it.symbol(), it)).collect()
    }
}
