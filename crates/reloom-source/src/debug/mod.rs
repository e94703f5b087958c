//! The names, types and lines that `nvcc -G` and `-lineinfo` leave in PTX and in cubins.
//!
//! DWARF places a variable in PTX's registers, in a cubin too. So a variable is known by the lines that set those.

mod cubin;
mod entries;
mod functions;
mod lines;
mod registers;
mod sections;
mod types;

use std::collections::BTreeMap;
use std::ops::Range;

pub use lines::{Origin, origins};
use reloom_ir::tree::Source;

use self::sections::Sections;

/// The debug data of one module.
#[derive(Default)]
pub struct DebugData {
    /// The module's lines of input.
    pub lines: Range<u32>,
    /// By their symbols.
    pub functions: BTreeMap<String, Source>,
    /// Why its DWARF cannot be read.
    pub fault: Option<String>,
}

/// One for each module in the text that has any.
pub fn of_ptx(text: &str) -> Vec<DebugData> {
    if !text.contains(".debug_") {
        return Vec::new();
    }
    let lines: Vec<(u32, &str)> = (1..).zip(text.lines()).map(|(number, it)| (number, code_of(it))).collect();
    let read = |lines: &[(u32, &str)]| {
        let mut data = DebugData { lines: lines[0].0..lines[lines.len() - 1].0 + 1, ..DebugData::default() };
        let found = Sections::assemble(lines).and_then(|sections| {
            data.functions = functions::read(&sections, &registers::definitions(lines))?;
            Ok(lines::inlined(lines, &sections))
        });
        match found {
            Ok(inlined) => inlined
                .into_iter()
                .for_each(|(symbol, run)| data.functions.entry(symbol.into()).or_default().inlined.push(run)),
            Err(fault) => data.fault = Some(fault),
        }
        data
    };
    lines.chunk_by(|_, (_, next)| !next.starts_with(".version")).map(read).collect()
}

/// The lines are those of `listing`, which nvdisasm has made of the cubin.
pub fn of_cubin(bytes: &[u8], listing: &str) -> Vec<DebugData> {
    let lines = 0..u32::MAX;
    match cubin::read(bytes, listing) {
        Ok(functions) if functions.is_empty() => Vec::new(),
        Ok(functions) => vec![DebugData { lines, functions, fault: None }],
        Err(fault) => vec![DebugData { lines, fault: Some(fault), ..DebugData::default() }],
    }
}

fn code_of(line: &str) -> &str {
    line.split("//").next().unwrap_or(line).trim()
}

/// The symbol of the function that a line of PTX starts.
fn function_started(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once(".entry").or_else(|| line.split_once(".func")).filter(|_| line.starts_with('.'))?;
    let rest = rest.trim_start();
    let rest = if rest.starts_with('(') { rest.split_once(')')?.1 } else { rest };
    rest.trim_start().split(['(', ' ', '\t']).next().filter(|it| !it.is_empty())
}
