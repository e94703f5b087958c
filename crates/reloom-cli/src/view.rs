//! `reloom view`.

use std::path::PathBuf;

use clap::Args;
use reloom::Diagnostic;

use crate::claims::Claims;
use crate::decompile::{Recovery, show};
use crate::{Choice, Status, files, progress};

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS, AMD's assembly, or a binary with one of them, or - for standard input
    input: PathBuf,
    /// Write the page to this file, or to standard output for -
    #[arg(short, long, value_name = "PAGE.html")]
    output: PathBuf,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    recovery: Recovery,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let Arguments { input: path, output, .. } = arguments;
    Claims::of_inputs([path].into_iter().chain(&arguments.recovery.names)).output(output)?;
    let input = files::read_input(path)?;
    let kernels = files::choose(&input, &arguments.choice.selection(None))?;
    let mut options = arguments.recovery.options()?;
    // A page is passed on, and the folders above the input are its owner's business.
    let title = files::display_name(path.file_name().map_or(path, |name| name.as_ref()));
    let page = progress::counted("decompiling", kernels.len(), |done| {
        options.progress = Some(done);
        reloom_view::page(&title, &input, &kernels, &options)
    })?;
    let status = show(&page.reports, "is on the page without source");
    files::write_or_print(Some(output), &page.html)?;
    Ok(status)
}
