//! `reloom diff`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use reloom::{Change, Diagnostic, Diff, DiffOptions, Input, Kernel, Listed, Outcome, Selection};
use serde_json::{Value, json};

use crate::claims::Claims;
use crate::terminal::{note, printable};
use crate::{PairChoice, Status, files, list, progress, view};

#[derive(Args)]
#[command(mut_arg("arch", |it| it.help("Take the code for this architecture [default: the newest that both have]")))]
pub struct Arguments {
    /// The earlier version: PTX, SASS, a binary, a wheel, a .cu file, or - for standard input
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The later version
    #[arg(value_name = "B")]
    second: PathBuf,
    #[command(flatten)]
    choice: PairChoice,
    /// Call kernels the same only if they compute the same bits
    #[arg(long)]
    exact: bool,
    /// Print one line of JSON for each kernel
    #[arg(long)]
    json: bool,
    /// Write a page that shows the versions side by side, and print no source
    #[arg(short, long, value_name = "PAGE.html")]
    output: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let paths = [&arguments.first, &arguments.second];
    let is_printed = arguments.json || !arguments.output.as_deref().is_some_and(files::is_standard_stream);
    let mut claims = Claims::of_inputs(paths);
    arguments
        .output
        .as_deref()
        .into_iter()
        .chain(is_printed.then_some(Path::new("-")))
        .try_for_each(|it| claims.output(it))?;
    let mut selections = arguments.choice.selections(None);
    let [first, second] = read_sides(paths, &mut selections)?;
    let diff = progress::during("pairing kernels", || Diff::new([&first, &second], &selections))?;
    let mut options = DiffOptions::default();
    options.exact = arguments.exact;
    let changes = progress::counted("comparing", diff.count(), |done| {
        options.progress = Some(done);
        diff.run(&options)
    })?;
    if let Some(path) = &arguments.output {
        let [first, second] = paths.map(|it| view::title(it));
        files::write_or_print(Some(path), &reloom_view::diff_page([&first, &second], &changes))?;
    }
    let labels = reloom::labels(&changes.iter().map(|it| it.kernel().symbol.as_str()).collect::<Vec<_>>());
    let mut counts: BTreeMap<Outcome, usize> = BTreeMap::new();
    for (change, label) in changes.iter().zip(labels) {
        *counts.entry(change.outcome).or_default() += 1;
        if arguments.json {
            files::print(&format!("{}\n", as_json(change)))?;
        } else if is_printed {
            let hunks = change.texts.as_ref().filter(|_| arguments.output.is_none()).map(|it| it.unified());
            let reason = change.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            let head = format!("{}: {label}{reason}\n{}", change.outcome.word(), facts(change));
            files::print(&printable(&(head + &hunks.unwrap_or_default())))?;
        }
    }
    if changes.len() > 1 {
        let parts: Vec<String> = counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.word())).collect();
        note(format_args!("note: {}", parts.join(", ")));
    }
    let status = |outcome: &Outcome| match outcome {
        Outcome::Same => Status::Done,
        Outcome::Undecided => Status::Undecided,
        _ => Status::Failed,
    };
    Ok(counts.keys().map(status).max().unwrap_or(Status::Done))
}

/// Source is built for the architecture of the other side, so that side is read first.
fn read_sides(paths: [&PathBuf; 2], selections: &mut [Selection; 2]) -> Result<[Input; 2], Diagnostic> {
    let early = usize::from(files::is_cuda(paths[0]));
    let known = files::read_or_build(paths[early], &mut selections[early], None)?;
    let other = if files::is_cuda(paths[1 - early]) {
        // Pairing reports what is wrong with a selection.
        let kernels = known.kernels(&selections[early]).unwrap_or_default();
        let architecture = kernels.iter().find_map(Kernel::nvcc_architecture);
        files::read_or_build(paths[1 - early], &mut selections[1 - early], architecture)?
    } else if paths[0] == paths[1] {
        known.clone()
    } else {
        files::read_input(paths[1 - early])?
    };
    Ok(if early == 0 { [known, other] } else { [other, known] })
}

/// A line with what differs in the two copies, and for a changed kernel also the resources that do not.
fn facts(change: &Change) -> String {
    let [Some(first), Some(second)] = &change.kernels else { return String::new() };
    let fact = |what: &str, read: fn(&Listed) -> Option<String>| match (read(first), read(second)) {
        (Some(old), Some(new)) if old != new => Some(format!("{what}{old} -> {new}")),
        (Some(old), Some(_)) if change.outcome != Outcome::Same => Some(format!("{what}{old}")),
        _ => None,
    };
    let copy =
        fact("", |it| Some(format!("{} {}", it.architecture.as_deref().unwrap_or_default(), it.form).trim().into()));
    let registers = fact("registers ", |it| Some(it.registers?.to_string()));
    let shared = fact("shared bytes ", |it| Some(it.shared_bytes?.to_string()));
    let symbol = (first.symbol != second.symbol).then(|| format!("a new symbol, which was {}", first.id));
    let facts: Vec<String> = [copy, registers, shared, symbol].into_iter().flatten().collect();
    if facts.is_empty() { String::new() } else { format!("  {}\n", facts.join(", ")) }
}

fn as_json(change: &Change) -> Value {
    let [first, second] = change.kernels.each_ref().map(|side| {
        side.as_ref().map(|copy| {
            let mut described = json!({ "kernel": copy.name, "symbol": copy.symbol, "id": copy.id });
            list::copy_as_json(copy)
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, it)| described[key] = it.clone());
            described
        })
    });
    json!({
        "kernel": change.kernel().name,
        "outcome": change.outcome.word(),
        "reason": change.reason,
        "a": first,
        "b": second,
        "diff": change.texts.as_ref().map(|it| it.unified()),
    })
}
