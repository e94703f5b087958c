//! `reloom decompile`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::Args;
use reloom::{DecompileOptions, Diagnostic, Language, Launch, Layout, Names, Report};

use crate::claims::Claims;
use crate::{Choice, Status, files, note, progress, source_map};

pub const LEFT_OUT: &str = "is left out";

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS listings, cubins, fatbins, host binaries or archives, or - for standard input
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
    /// Take no liberty: the source computes the same bits on every input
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
    let (mut kernels, mut status) = (Vec::new(), Status::Done);
    for path in &arguments.inputs {
        match files::read_kernels(path, &arguments.choice.selection(launch.as_ref().and_then(Launch::kernel))) {
            Ok(found) => kernels.extend(found),
            Err(error) => status = status.max(Status::report(&error)),
        }
    }
    (options.check, options.launch, options.explain) = (arguments.check, launch, arguments.explain);
    (options.skip_passes, options.dump_after) = (arguments.skip_pass.clone(), arguments.dump_after.clone());
    let (language, extension) = match arguments.to.as_str() {
        "hip" => (Language::Hip, "hip"),
        "ptx" => (Language::Ptx, "ptx"),
        _ => (Language::Cuda, "cu"),
    };
    options.language = language;
    let folder = output.filter(|path| files::names_folder(path));
    options.layout = if folder.is_some() { Layout::SmallFiles } else { Layout::OneFile };
    let decompiled = progress::counted("decompiling", kernels.len(), |done| {
        options.progress = Some(done);
        reloom::decompile(&kernels, &options)
    })?;

    if !decompiled.dump.is_empty() {
        note(decompiled.dump.trim_end());
    }
    status = status.max(show(&decompiled.reports, LEFT_OUT));
    if arguments.stats {
        decompiled.statistics.iter().for_each(|(rule, count)| note(format_args!("{count:>8}  {rule}")));
    }
    let units = &decompiled.units[..];
    let written = match (folder, units) {
        (_, []) => return Ok(status),
        (Some(folder), _) => {
            let contents: Vec<_> = units.iter().map(|it| (&it.kernels[..], it.source.as_bytes())).collect();
            files::write_each(folder, extension, &contents, &mut claims)?.into_iter().map(Some).collect()
        }
        (None, _) if output.is_some() && status == Status::Unusable => return Ok(status),
        (None, [unit, ..]) => files::write_or_print(output, &unit.source).map(|()| vec![output.map(Path::to_owned)])?,
    };
    if let Some(path) = arguments.source_map.as_deref() {
        files::write_or_print(Some(path), &source_map::to_json(&arguments.to, units, &written))?;
    }
    Ok(status)
}

/// `fate` says what becomes of a kernel that failed.
pub fn show(reports: &[Report], fate: &str) -> Status {
    // Kernels that call one function share what there is to say about it.
    let mut shown = HashSet::new();
    let mut status = Status::Done;
    for Report { kernel, error, warnings, notes, verdict, .. } in reports {
        for diagnostic in warnings.iter().chain(notes).chain(error).filter(|it| shown.insert(it.to_string())) {
            status = status.max(Status::report(diagnostic));
        }
        if let Some(verdict) = verdict {
            note(format_args!("{}: {verdict}", kernel.name()));
            status = status.max(Status::of(verdict));
        }
        if error.is_some() && reports.len() > 1 {
            note(format_args!("note: `{}` {fate}", kernel.name()));
        }
    }
    let written = reports.iter().filter(|it| it.error.is_none());
    match (written.clone().filter(|it| it.unproved.is_some()).count(), written.count()) {
        (0, _) => {}
        (1, 1) => note("note: the answer is not proved; `decompile --explain` says why"),
        (count, all) => {
            let verb = if count == 1 { "is" } else { "are" };
            note(format_args!("note: {count} of {all} answers {verb} not proved; `decompile --explain` says why"));
        }
    }
    status
}
