//! What the page's script is given of a decompiled kernel. `page/data.js` has the types.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use reloom::{Decompiled, Diagnostic, Form, Kernel, Listed, Report, Unit};
use serde_json::{Value, json};

use crate::document::Entry;

pub fn entries(listed: &[Listed], cuda: &Decompiled, hip: &Decompiled) -> Vec<Entry> {
    let copies: HashMap<_, _> =
        listed.iter().rev().map(|it| ((&*it.symbol, it.architecture.as_deref(), it.form), it)).collect();
    let ids: HashMap<&str, &str> = listed.iter().map(|it| (&*it.symbol, &*it.id)).collect();
    let entry = |((report, unit), hip): ((&Report, Option<&Unit>), _)| {
        let Report { kernel, error, warnings, unproved, variables, .. } = report;
        let (resources, mut digest) = (kernel.resources().ok(), DefaultHasher::new());
        unit.map(|it| &it.source).hash(&mut digest);
        let row = json!({
            "name": kernel.name(),
            "id": ids.get(kernel.symbol()),
            "state": if error.is_some() { "error" } else if warnings.is_empty() { "" } else { "warning" },
            "digest": format!("{:x}", digest.finish()),
            "isNamed": variables.iter().any(|(old, new)| old != new) || unit.is_some_and(|it| !it.notes.is_empty()),
        });
        let detail = json!({
            "architecture": kernel.architecture(),
            "form": kernel.form().to_string(),
            "registers": copies.get(&(kernel.symbol(), kernel.architecture(), kernel.form())).and_then(|it| it.registers),
            "sharedBytes": resources.as_ref().and_then(|it| it.shared_bytes),
            "maxThreads": resources.as_ref().and_then(|it| it.max_threads),
            "barriers": resources.map(|it| it.barriers),
            "isProved": error.is_none().then_some(unproved.is_none()),
            "variables": variables,
            "input": input(kernel),
            "cuda": source((report, unit)),
            "hip": source(hip),
        });
        Entry::new(kernel.symbol(), row, &detail)
    };
    with_units(cuda).zip(with_units(hip)).map(entry).collect()
}

/// Each kernel has a unit of its own unless it failed.
fn with_units(decompiled: &Decompiled) -> impl Iterator<Item = (&Report, Option<&Unit>)> {
    let mut units = decompiled.units.iter();
    decompiled.reports.iter().map(move |report| (report, report.error.is_none().then(|| units.next()).flatten()))
}

/// A page is passed on, and the folders above a file are its owner's business.
fn without_folders(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn input(kernel: &Kernel) -> Value {
    let lines = kernel.listing();
    let origins =
        lines.iter().map(|it| it.origin.as_ref().map(|(file, line)| format!("{}:{line}", without_folders(file))));
    let text = lines
        .iter()
        .map(|it| if it.is_instruction && kernel.form() == Form::Sass { narrowed(&it.text) } else { it.text.clone() });
    json!({
        "name": without_folders(kernel.input_name()),
        "origins": lines.iter().any(|it| it.origin.is_some()).then(|| origins.collect::<Value>()),
        "text": text.collect::<Value>(),
        "numbers": steps(lines.iter().map(|it| it.number), &mut 0),
        "isInstruction": lines.iter().map(|it| if it.is_instruction { '1' } else { '0' }).collect::<String>(),
    })
}

/// The difference of each line's number from the one before, which compresses far better than the number.
fn steps(numbers: impl IntoIterator<Item = u32>, last: &mut u32) -> Value {
    numbers.into_iter().map(|it| i64::from(it) - i64::from(std::mem::replace(last, it))).collect()
}

/// nvdisasm's margins would take half of a pane.
fn narrowed(instruction: &str) -> String {
    let mut words = instruction.split_whitespace().peekable();
    let address = words.next_if(|it| it.starts_with("/*")).unwrap_or_default();
    let guard = words.next_if(|it| it.starts_with('@')).unwrap_or_default();
    format!("{address} {guard:>4} {}", words.collect::<Vec<_>>().join(" "))
}

fn source((report, unit): (&Report, Option<&Unit>)) -> Value {
    let message =
        |kind, it: &Diagnostic| json!({ "kind": kind, "text": it.message(), "help": it.help(), "line": it.line() });
    let kinds = [("error", report.error.as_slice()), ("warning", &report.warnings), ("note", &report.notes)];
    let messages = kinds.into_iter().flat_map(|(kind, all)| all.iter().map(move |it| message(kind, it)));
    // The page adds the notes again, so that they can be changed.
    let mut text: Vec<&str> = unit.iter().flat_map(|it| it.source.lines()).collect();
    for (line, note) in unit.iter().flat_map(|it| it.notes.iter().rev()) {
        text[*line] = text[*line].strip_suffix(&format!("  // {note}")).unwrap_or(text[*line]);
    }
    let mut last = 0;
    let (origins, loops) = unit.map(Unit::source_map).map(|map| (map.lines, map.loops)).unwrap_or_default();
    let loops =
        loops.iter().map(|it| json!({ "first": it.first_line, "last": it.last_line, "instructions": it.instructions }));
    json!({
        "text": text,
        "definition": unit.and_then(|it| it.definition(0)).map_or([0, 0], |it| [it.start, it.end]),
        "notes": unit.map_or(&[][..], |it| &it.notes),
        "origins": origins.into_iter().map(|it| steps(it, &mut last)).collect::<Value>(),
        "loops": loops.collect::<Value>(),
        "messages": messages.collect::<Value>(),
    })
}
