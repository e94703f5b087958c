//! `reloom list`.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use indicatif::BinaryBytes;
use reloom::{Diagnostic, Listed};
use serde_json::{Value, json};

use crate::terminal::{note, printable};
use crate::{Choice, Status, files, progress};

/// A family with more instances than this is summed up, unless they are asked for.
const MAX_UNASKED: usize = 8;

#[derive(Args)]
#[command(
    mut_arg("arch", |it| it.help("Show only the code for this architecture")),
    mut_arg("from", |it| it.help("Show only the code in this form"))
)]
pub struct Arguments {
    /// PTX, SASS, AMD's assembly, or a binary or a wheel with one of them, or - for standard input
    input: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Show every instance of a template, however many it has
    #[arg(long)]
    all: bool,
    /// Print one line of JSON for each kernel, with its whole name
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let input = files::read_input(&arguments.input)?;
    let copies = progress::during("reading", || input.list(&arguments.choice.selection(None)))?;
    let kernels = grouped(&copies, |it| &it.symbol);
    if arguments.json {
        return kernels.iter().try_for_each(|it| files::print(&format!("{}\n", as_json(it)))).map(|()| Status::Done);
    }
    let labels = reloom::labels(&kernels.iter().map(|it| it[0].symbol.as_str()).collect::<Vec<_>>());
    let families = grouped(kernels.iter().zip(&labels), |(_, label)| &label.family);
    let is_asked = arguments.all || arguments.choice.kernel.is_some();
    let mut text = String::new();
    for family in &families {
        if is_asked || family.len() <= MAX_UNASKED {
            text.extend(family.iter().map(|(copies, label)| format!("{label}\n{}", as_text(copies))));
            continue;
        }
        let copies: Vec<&Listed> = family.iter().flat_map(|(copies, _)| copies.iter().copied()).collect();
        text += &format!("{}: {} instances\n{}", family[0].1.family, family.len(), summed_up(&copies));
    }
    files::print(&printable(&text))?;
    if !is_asked && families.iter().any(|it| it.len() > MAX_UNASKED) {
        let noun = if families.len() == 1 { "family" } else { "families" };
        let amount = format!("{} kernels in {} {noun}", kernels.len(), families.len());
        note(format_args!("note: {amount}; `--kernel FAMILY` or `--all` shows the instances"));
    }
    Ok(Status::Done)
}

/// In the order in which each key is first met.
fn grouped<T, K: Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

fn line(copy: &Listed, facts: impl IntoIterator<Item = Option<String>>) -> String {
    let facts: Vec<String> =
        facts.into_iter().flatten().chain(copy.member.iter().map(|it| format!("in {it}"))).collect();
    let line = format!("  {:<8} {:<5} {}", copy.architecture.as_deref().unwrap_or("-"), copy.form, facts.join(", "));
    format!("{}\n", line.trim_end())
}

fn as_text(copies: &[&Listed]) -> String {
    let describe = |copy: &&Listed| {
        let registers = copy.registers.map(|count| format!("{count} registers"));
        let shared = copy.shared_bytes.map(|bytes| format!("{bytes} bytes shared"));
        let size = copy.code_bytes.map(|bytes| format!("{} of code", BinaryBytes(bytes)));
        line(copy, [registers, shared, size, copy.is_stub.then(|| "stub".into())])
    };
    // Many modules may each have the same instance of a template.
    grouped(copies.iter().map(describe), String::clone).into_iter().map(|mut it| it.swap_remove(0)).collect()
}

fn summed_up(copies: &[&Listed]) -> String {
    let describe = |builds: Vec<&Listed>| {
        let distinct: Vec<&Listed> = grouped(builds, |it| &it.symbol).into_iter().map(|it| it[0]).collect();
        let registers = || distinct.iter().filter(|it| !it.is_stub).filter_map(|it| it.registers);
        let registers = registers().min().zip(registers().max()).map(|(least, most)| match least == most {
            true => format!("{most} registers"),
            false => format!("{least} to {most} registers"),
        });
        let size = distinct
            .iter()
            .map(|it| it.code_bytes)
            .sum::<Option<u64>>()
            .map(|it| format!("{} of code", BinaryBytes(it)));
        let stubs = Some(distinct.iter().filter(|it| it.is_stub).count()).filter(|&count| count > 0);
        line(
            distinct[0],
            [Some(counted(distinct.len(), "instance")), registers, size, stubs.map(|it| counted(it, "stub"))],
        )
    };
    grouped(copies.iter().copied(), |it| (&it.member, &it.architecture, it.form)).into_iter().map(describe).collect()
}

fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn copy_as_json(copy: &Listed) -> Value {
    let parameter = |&(offset, bytes): &(u32, u32)| json!({ "offset": offset, "bytes": bytes });
    let variables =
        copy.variables.iter().map(|it| json!({ "symbol": it.symbol, "space": it.space, "bytes": it.bytes }));
    json!({
        "architecture": copy.architecture,
        "form": copy.form.to_string(),
        "registers": copy.registers,
        "shared_bytes": copy.shared_bytes,
        "code_bytes": copy.code_bytes,
        "stub": copy.is_stub,
        "module": copy.module,
        "file": copy.member,
        "parameters": copy.parameters.as_ref().map(|it| it.iter().map(parameter).collect::<Value>()),
        "variables": variables.collect::<Value>(),
    })
}

fn as_json(copies: &[&Listed]) -> Value {
    let Listed { name, symbol, family, id, .. } = copies[0];
    let copies: Value = copies.iter().copied().map(copy_as_json).collect();
    json!({ "kernel": name, "symbol": symbol, "family": family, "id": id, "copies": copies })
}
