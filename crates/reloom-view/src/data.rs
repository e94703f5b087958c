//! What the page's script is given. `page/mapping.js` and `page/kernels.js` have the types.

use std::collections::HashMap;

use reloom::{Decompiled, Form, Input, Kernel, Report, Unit};
use serde_json::{Value, json};

/// A row for each kernel, with its resources.
pub fn index(input: &Input, reports: &[Report]) -> Value {
    let listed = input.list();
    let registers: HashMap<_, _> =
        listed.iter().rev().filter_map(|it| Some(((&*it.symbol, it.architecture.as_deref()), it.registers?))).collect();
    let row = |Report { kernel, error, warnings, .. }: &Report| {
        let resources = kernel.resources().ok();
        json!({
            "name": kernel.name(),
            "symbol": kernel.symbol(),
            "architecture": kernel.architecture(),
            "form": kernel.form().to_string(),
            "registers": registers.get(&(kernel.symbol(), kernel.architecture())).filter(|_| kernel.form() != Form::Ptx),
            "sharedBytes": resources.as_ref().and_then(|it| it.shared_bytes),
            "maxThreads": resources.as_ref().and_then(|it| it.max_threads),
            "barriers": resources.map(|it| it.barriers),
            "failed": error.is_some(),
            "warnings": warnings.len(),
        })
    };
    reports.iter().map(row).collect()
}

pub fn input(kernel: &Kernel) -> Value {
    let lines = kernel.listing();
    let text = lines
        .iter()
        .map(|it| if it.is_instruction && kernel.form() == Form::Sass { narrowed(&it.text) } else { it.text.clone() });
    json!({
        "name": kernel.input_name(),
        "text": text.collect::<Value>(),
        "numbers": lines.iter().map(|it| it.number).collect::<Value>(),
        "isInstruction": lines.iter().map(|it| if it.is_instruction { '1' } else { '0' }).collect::<String>(),
    })
}

/// nvdisasm's margins would take half of a pane.
fn narrowed(instruction: &str) -> String {
    let mut words = instruction.split_whitespace().peekable();
    let address = words.next_if(|it| it.starts_with("/*")).unwrap_or_default();
    let guard = words.next_if(|it| it.starts_with('@')).unwrap_or_default();
    format!("{address} {guard:>4} {}", words.collect::<Vec<_>>().join(" "))
}

/// For each kernel, which has a unit of its own unless it failed.
pub fn sources(decompiled: &Decompiled) -> impl Iterator<Item = Value> {
    let mut units = decompiled.units.iter();
    decompiled.reports.iter().map(move |report| source(report, report.error.is_none().then(|| units.next()).flatten()))
}

fn source(report: &Report, unit: Option<&Unit>) -> Value {
    let messages = report.error.iter().map(|it| ("error", it)).chain(report.warnings.iter().map(|it| ("warning", it)));
    let messages =
        messages.map(|(kind, it)| json!({ "kind": kind, "text": it.message(), "help": it.help(), "line": it.line() }));
    let (origins, loops) = unit.map(Unit::source_map).map(|map| (map.lines, map.loops)).unwrap_or_default();
    let loops =
        loops.iter().map(|it| json!({ "first": it.first_line, "last": it.last_line, "instructions": it.instructions }));
    json!({
        "text": unit.iter().flat_map(|it| it.source.lines()).collect::<Value>(),
        "origins": origins,
        "loops": loops.collect::<Value>(),
        "messages": messages.collect::<Value>(),
    })
}
