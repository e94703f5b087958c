//! `reloom decompile`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use reloom::{DecompileOptions, Decompiled, Diagnostic, Language, Launch, Layout, Names, Part, Selection, Unit};

use crate::claims::Claims;
use crate::files::{Claimed, Folder};
use crate::messages::{LEFT_OUT, Messages, Said};
use crate::{Choice, Status, files, note, progress, source_map};

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS, AMD's assembly, or binaries or wheels with one of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Write to this file, or one file for each kernel into this folder [default: standard output]
    #[arg(short, long, value_name = "FILE|DIR/")]
    output: Option<PathBuf>,
    /// The language to write
    #[arg(long, value_name = "LANGUAGE", default_value = "cuda", value_parser = ["cuda", "hip", "ptx"])]
    to: String,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    recovery: Recovery,
    /// Run each recovered kernel against its input on the CPU
    #[arg(long)]
    check: bool,
    /// Check with just this launch, and take only the kernel that it names
    #[arg(long, value_name = "FILE", requires = "check")]
    launch: Option<PathBuf>,
    /// Also write kernels with unknown instructions, in a form that is only for reading
    #[arg(long, conflicts_with_all = ["check", "prove"])]
    partial: bool,
    /// Write which lines of input became which lines of source, as JSON
    #[arg(long, value_name = "FILE")]
    source_map: Option<PathBuf>,
    /// For each loop or idiom that was left as the compiler made it, say why
    #[arg(long)]
    explain: bool,
    /// Show how often each rule fired
    #[arg(long, help_heading = "Debugging")]
    stats: bool,
    /// Show each function after this pass
    #[arg(long, value_name = "PASS", help_heading = "Debugging")]
    dump_after: Option<String>,
    /// Leave this pass out; may be repeated
    #[arg(long, value_name = "PASS", help_heading = "Debugging")]
    skip_pass: Vec<String>,
}

#[derive(Args)]
pub struct Recovery {
    /// Write source that computes the same bits on every input
    #[arg(long)]
    exact: bool,
    /// Leave unrolled loops as they are
    #[arg(long)]
    no_reroll: bool,
    /// Write only what is proved, in a plainer form where need be
    #[arg(long)]
    prove: bool,
    /// Take kernels' declarations, structs and names for variables from this file
    #[arg(long, value_name = "FILE")]
    pub names: Option<PathBuf>,
}

impl Recovery {
    pub fn options(&self) -> Result<DecompileOptions, Diagnostic> {
        let mut options = DecompileOptions::default();
        (options.exact, options.no_reroll, options.prove) = (self.exact, self.no_reroll, self.prove);
        let read = |path| Names::read(&files::display_name(path), &files::read(path)?);
        options.names = self.names.as_deref().map(read).transpose()?;
        Ok(options)
    }
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let output = arguments.output.as_deref().filter(|path| !files::is_standard_stream(path));
    let (launch, launch_files) = arguments.launch.as_deref().map(files::read_launch).transpose()?.unzip();
    let mut options = arguments.recovery.options()?;
    let others = launch_files.iter().flatten().chain(&arguments.recovery.names);
    let mut claims = Claims::of_inputs(arguments.inputs.iter().chain(others));
    claims.output(output.unwrap_or(Path::new("-")))?;
    arguments.source_map.iter().try_for_each(|map| claims.output(map))?;
    let selection = arguments.choice.selection(launch.as_ref().and_then(Launch::kernel));
    (options.check, options.launch, options.explain) = (arguments.check, launch, arguments.explain);
    (options.skip_passes, options.dump_after) = (arguments.skip_pass.clone(), arguments.dump_after.clone());
    let (language, extension) = match arguments.to.as_str() {
        "hip" => (Language::Hip, "hip"),
        "ptx" => (Language::Ptx, "ptx"),
        _ => (Language::Cuda, "cu"),
    };
    (options.language, options.partial) = (language, arguments.partial);
    let (status, maps) = match output.filter(|path| files::names_folder(path)) {
        Some(path) => into_folder(arguments, &selection, options, (path, extension), &mut claims)?,
        None => into_one_file(arguments, &selection, options, output)?,
    };
    if let Some(path) = arguments.source_map.as_deref().filter(|_| !maps.is_empty()) {
        files::write_or_print(Some(path), &source_map::to_json(&arguments.to, &maps))?;
    }
    Ok(status)
}

/// An input that is unusable is reported, and the others stand.
fn read_each<T>(inputs: &[PathBuf], read: impl Fn(&Path) -> Result<T, Diagnostic>) -> (Vec<T>, Status) {
    let mut status = Status::Done;
    let found = inputs.iter().filter_map(|path| read(path).map_err(|it| status = status.max(Status::report(&it))).ok());
    (found.collect(), status)
}

/// What is kept of a part until it is its turn to be shown.
#[derive(Default)]
struct Written {
    /// Why none of its kernels could be read.
    failure: Option<Diagnostic>,
    said: Vec<Said>,
    notes: Vec<String>,
    dump: String,
    statistics: Statistics,
    /// Lines of the source map.
    maps: Vec<String>,
}

type Statistics = BTreeMap<&'static str, u64>;

fn maps(arguments: &Arguments, unit: &Unit, file: Option<&Path>) -> Vec<String> {
    if arguments.source_map.is_some() { source_map::lines(unit, file) } else { Vec::new() }
}

fn show(said: Vec<Said>, dump: &str, messages: &mut Messages) {
    if !dump.is_empty() {
        note(dump.trim_end());
    }
    messages.show(said);
}

fn finish(arguments: &Arguments, messages: &Messages, statistics: &Statistics) -> Status {
    let status = messages.finish();
    statistics.iter().filter(|_| arguments.stats).for_each(|(rule, count)| note(format_args!("{count:>8}  {rule}")));
    status
}

/// Also gives the lines of the source map.
fn into_one_file(
    arguments: &Arguments,
    selection: &Selection,
    mut options: DecompileOptions,
    output: Option<&Path>,
) -> Result<(Status, Vec<String>), Diagnostic> {
    let (kernels, status) = read_each(&arguments.inputs, |path| files::read_kernels(path, selection));
    let kernels = kernels.concat();
    options.layout = Layout::OneFile;
    let made = progress::counted("decompiling", kernels.len(), |done| {
        options.progress = Some(done);
        reloom::decompile(&kernels, &options)
    })?;
    let mut messages = Messages::new(LEFT_OUT, kernels.len());
    show(Said::of(&made.reports), &made.dump, &mut messages);
    let status = status.max(finish(arguments, &messages, &made.statistics));
    let Some(unit) = made.units.first().filter(|_| output.is_none() || status != Status::Unusable) else {
        return Ok((status, Vec::new()));
    };
    files::write_or_print(output, &unit.source)?;
    Ok((status, maps(arguments, unit, output)))
}

fn write_part(
    arguments: &Arguments,
    part: &Part,
    options: &DecompileOptions,
    mut files: Claimed,
) -> Result<Written, Diagnostic> {
    let Decompiled { units, reports, statistics, dump, .. } = match part.kernels() {
        Ok(kernels) => reloom::decompile(&kernels, options)?,
        Err(failure) => return Ok(Written { failure: Some(failure), ..Written::default() }),
    };
    let mut written = Written { said: Said::of(&reports), dump, statistics, ..Written::default() };
    for unit in &units {
        let (path, notes) = files.write(&unit.kernels, unit.source.as_bytes())?;
        written.notes.extend(notes);
        written.maps.extend(maps(arguments, unit, Some(&path)));
    }
    Ok(written)
}

/// Each part of a library is read, decompiled and written by itself, so memory does not grow with the library.
fn into_folder(
    arguments: &Arguments,
    selection: &Selection,
    mut options: DecompileOptions,
    (path, extension): (&Path, &str),
    claims: &mut Claims,
) -> Result<(Status, Vec<String>), Diagnostic> {
    let (inputs, status) = read_each(&arguments.inputs, |path| files::read_parts(path, selection));
    let had_choice = inputs.iter().any(|&(_, has_choice)| has_choice);
    let parts: Vec<Part> = inputs.into_iter().flat_map(|(parts, _)| parts).collect();
    let mut folder = Folder::new(path, extension);
    let jobs = parts.iter().map(|part| Ok((part, folder.claim(part.symbols(), claims)?)));
    let jobs: Vec<(&Part, Claimed)> = jobs.collect::<Result<_, Diagnostic>>()?;
    (options.layout, options.names) = (Layout::SmallFiles, options.names.map(|it| it.among(&parts)));
    let total = parts.iter().map(Part::count).sum();
    let (mut messages, mut statistics, mut lines) = (Messages::new(LEFT_OUT, total), Statistics::new(), Vec::new());
    let mut deliver = |written: Written| {
        written.failure.iter().for_each(|it| messages.report(it));
        show(written.said, &written.dump, &mut messages);
        written.notes.into_iter().for_each(note);
        written.statistics.into_iter().for_each(|(rule, count)| *statistics.entry(rule).or_default() += count);
        lines.extend(written.maps);
    };
    progress::streamed("decompiling", total, |done, bar| {
        options.progress = Some(done);
        let work = |(part, files): &(&Part, Claimed)| write_part(arguments, part, &options, files.clone());
        reloom::in_turn(&jobs, work, |written| written.map(|it| bar.suspend(|| deliver(it))))
    })?;
    if had_choice {
        messages.copies.show(None);
    }
    Ok((status.max(finish(arguments, &messages, &statistics)), lines))
}
