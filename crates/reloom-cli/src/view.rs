//! `reloom view`.

use std::path::{Path, PathBuf};

use clap::Args;
use reloom::{Diagnostic, Part};

use crate::claims::Claims;
use crate::decompile::Recovery;
use crate::messages::{Messages, Said};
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
    let (parts, has_choice) = files::read_parts(path, &arguments.choice.selection(None))?;
    let (mut options, total) = (arguments.recovery.options()?, parts.iter().map(Part::count).sum());
    let (html, said) = progress::counted("decompiling", total, |done| {
        options.progress = Some(done);
        reloom_view::page(&title(path), &parts, &options, Said::of)
    })?;
    let mut messages = Messages::new("is on the page without source", total);
    said.into_iter().for_each(|it| messages.show(it));
    if has_choice {
        messages.copies.show(None);
    }
    let status = messages.finish();
    files::write_or_print(Some(output), &html)?;
    Ok(status)
}

/// A page is passed on, and the folders above an input are its owner's business.
pub fn title(path: &Path) -> String {
    files::display_name(path.file_name().map_or(path, |name| name.as_ref()))
}
