//! `reloom list`.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use reloom::{Diagnostic, Listed};
use serde_json::json;

use crate::terminal::printable;
use crate::{Status, files};

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS, AMD's assembly, or a binary with one of them, or - for standard input
    input: PathBuf,
    /// Print one line of JSON for each kernel
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let (mut kernels, mut places): (Vec<Vec<Listed>>, _) = (Vec::new(), HashMap::new());
    for copy in files::read_input(&arguments.input)?.list() {
        let place = *places.entry(copy.symbol.clone()).or_insert(kernels.len());
        kernels.resize(kernels.len().max(place + 1), Vec::new());
        // Many modules may each have the same instance of a template.
        let is_repeated = kernels[place].contains(&copy);
        kernels[place].extend((!is_repeated).then_some(copy));
    }
    let show = if arguments.json { as_json } else { as_text };
    files::print(&kernels.iter().map(|copies| show(copies)).collect::<String>())?;
    Ok(Status::Done)
}

fn as_text(copies: &[Listed]) -> String {
    let mut text = format!("{}\n", copies[0].name);
    for copy in copies {
        let registers = copy.registers.map(|count| format!("{count} registers"));
        let shared = copy.shared_bytes.map(|bytes| format!("{bytes} bytes shared"));
        let resources = registers.into_iter().chain(shared).collect::<Vec<_>>().join(", ");
        let line = format!("  {:<8} {:<5} {resources}", copy.architecture.as_deref().unwrap_or("-"), copy.form);
        text += &format!("{}\n", line.trim_end());
    }
    printable(&text)
}

fn as_json(copies: &[Listed]) -> String {
    let describe = |copy: &Listed| {
        json!({
            "architecture": copy.architecture,
            "form": copy.form.to_string(),
            "registers": copy.registers,
            "shared_bytes": copy.shared_bytes,
        })
    };
    let described: Vec<_> = copies.iter().map(describe).collect();
    format!("{}\n", json!({ "kernel": copies[0].name, "symbol": copies[0].symbol, "copies": described }))
}
