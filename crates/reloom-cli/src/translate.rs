//! `reloom translate`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::PossibleValuesParser;
use reloom::{Diagnostic, GPUS, TranslateOptions};

use crate::claims::Claims;
use crate::files::Folder;
use crate::messages::{LEFT_OUT, show};
use crate::{Choice, Status, files, note, package, progress};

#[derive(Args)]
pub struct Arguments {
    /// PTX, a SASS listing, a cubin, a fatbin, a host binary or an archive, or - for standard input
    input: PathBuf,
    /// The AMD GPU to build for, or with --package several, separated by commas
    #[arg(long, default_value = GPUS[0], value_delimiter = ',', value_parser = PossibleValuesParser::new(GPUS))]
    gpu: Vec<String>,
    /// Write code objects, a manifest and a C++ header that loads them into this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["output", "hsaco"])]
    package: Option<PathBuf>,
    /// Write to this file, or one file for each kernel into this folder [default: assembly on standard output]
    #[arg(short, long, value_name = "FILE.s|FILE.hsaco|DIR/")]
    output: Option<PathBuf>,
    /// Write code objects, as for a file whose name ends in .hsaco or .co
    #[arg(long, requires = "output")]
    hsaco: bool,
    #[command(flatten)]
    choice: Choice,
    /// Keep fused multiply-adds, inlined maths functions and overflowing indices as they are
    #[arg(long)]
    exact: bool,
    /// Build only what is proved, from a plainer form where need be
    #[arg(long)]
    prove: bool,
    /// Run each translated kernel against its input on the CPU
    #[arg(long)]
    check: bool,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let mut options = TranslateOptions::default();
    (options.gpu, options.exact, options.check) = (arguments.gpu[0].clone(), arguments.exact, arguments.check);
    options.prove = arguments.prove;
    let gpus: Vec<String> = GPUS.map(String::from).into_iter().filter(|it| arguments.gpu.contains(it)).collect();
    if let Some(folder) = &arguments.package {
        return package::write((&arguments.input, &arguments.choice.selection(None)), folder, &gpus, options);
    }
    if gpus.len() > 1 {
        return Err(Diagnostic::unusable("only a package can be for several GPUs").with_help("use `--package DIR`"));
    }
    let output = arguments.output.as_deref().filter(|path| !files::is_standard_stream(path));
    let mut claims = Claims::of_inputs([&arguments.input]);
    claims.output(output.unwrap_or(Path::new("-")))?;
    options.separate = output.is_some_and(files::names_folder);
    let extension = output.filter(|_| !options.separate).and_then(Path::extension);
    options.code_object = arguments.hsaco || extension.is_some_and(|it| it == "hsaco" || it == "co");
    if options.code_object && output.is_none() {
        return Err(Diagnostic::unusable("a code object needs a file").with_help("name one with `-o`"));
    }
    let kernels = files::read_kernels(&arguments.input, &arguments.choice.selection(None))?;
    if !options.separate && kernels.iter().any(|kernel| !kernel.shares_module_with(&kernels[0])) {
        return Err(Diagnostic::unusable("the kernels come from several modules, which cannot share one file")
            .with_help("`-o DIR/` writes a file for each kernel, and `--kernel` chooses among them"));
    }
    let translated = progress::counted("translating", kernels.len(), |done| {
        options.progress = Some(done);
        reloom::translate(&kernels, &options)
    })?;
    let status = show(&translated.reports, LEFT_OUT);
    match (output, &translated.units[..]) {
        (_, []) => {}
        (Some(folder), units) if options.separate => {
            let extension = if options.code_object { "hsaco" } else { "s" };
            let symbols = units.iter().map(|it| it.kernels[0].symbol().to_owned()).collect();
            let mut claimed = Folder::new(folder, extension).claim(symbols, &mut claims)?;
            for unit in units {
                claimed.write(&unit.kernels, &unit.bytes)?.1.into_iter().for_each(note);
            }
        }
        (Some(file), [unit, ..]) => files::write(file, &unit.bytes)?,
        (None, [unit, ..]) => files::print(&String::from_utf8_lossy(&unit.bytes))?,
    }
    Ok(status)
}
