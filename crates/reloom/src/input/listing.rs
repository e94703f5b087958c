//! The text of a kernel, as it was read.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use reloom_ir::FunctionId;

use super::{Form, Kernel};

/// One line of a kernel's input. For a binary, that is its disassembly.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputLine {
    /// Counting from 1, as in a [`Diagnostic`](crate::Diagnostic).
    pub number: u32,
    /// Without the encoding that a disassembler adds.
    pub text: String,
    /// Whether an instruction starts here.
    pub is_instruction: bool,
    /// The file and the line of source that the instruction came from, in a build with `-lineinfo` or `-G`.
    pub origin: Option<(String, u32)>,
}

impl Kernel {
    /// The lines of the kernel and of the functions that it calls, in the order of the input.
    pub fn listing(&self) -> Vec<InputLine> {
        listing(std::slice::from_ref(self))
    }

    /// Without those of the functions that it calls.
    pub(crate) fn own_lines(&self) -> Vec<InputLine> {
        lines_of(self, [self.id].into_iter())
    }

    /// What diagnostics call the text that it was read from.
    pub fn input_name(&self) -> &str {
        &self.input.0.name
    }
}

/// The kernels are of one module.
pub(crate) fn listing(kernels: &[Kernel]) -> Vec<InputLine> {
    let Some(first) = kernels.first() else { return Vec::new() };
    lines_of(first, kernels.iter().flat_map(Kernel::functions))
}

/// Of functions in the kernel's module.
fn lines_of(kernel: &Kernel, needed: impl Iterator<Item = FunctionId>) -> Vec<InputLine> {
    let (contents, module) = (&kernel.input.0, kernel.module());
    let boundaries = contents.function_starts.get_or_init(|| {
        let every = contents.modules.iter().flat_map(|module| module.functions.values());
        every.map(|function| function.interface.line).collect()
    });
    let starts: BTreeSet<u32> = needed.map(|id| module.functions[id].interface.line).collect();
    let function = |start: u32| {
        let end = boundaries.range((Excluded(start), Unbounded)).next().copied().unwrap_or(u32::MAX);
        let mut lines =
            function_lines((start..end).map_while(|number| Some((number, contents.line(number)?))), kernel.form());
        lines.iter_mut().filter(|it| it.is_instruction).for_each(|it| it.origin = contents.origin(start, it.number));
        lines
    };
    starts.into_iter().flat_map(function).collect()
}

/// The lines up to the end of the code, which the data and declarations after it are not part of.
fn function_lines<'a>(lines: impl Iterator<Item = (u32, &'a str)>, form: Form) -> Vec<InputLine> {
    let (mut found, mut end, mut is_unfinished, mut is_closed) = (Vec::new(), 0, false, true);
    for (number, whole) in lines {
        let text = without_encoding(whole, form).trim_end();
        if text.is_empty() && !whole.trim().is_empty() {
            continue;
        }
        let code = code_of(text, form);
        let is_instruction = !is_unfinished && starts_instruction(code, form);
        // A call in PTX takes several lines.
        is_unfinished = form == Form::Ptx && (is_unfinished || is_instruction) && !code.contains(';');
        found.push(InputLine { number, text: text.to_owned(), is_instruction, origin: None });
        let closes = form == Form::Ptx && !is_closed && code == "}";
        is_closed = !is_instruction && (is_closed || closes);
        // A function that is all on one line starts with no instruction.
        if is_instruction || closes || found.len() == 1 {
            end = found.len();
        }
    }
    found.truncate(end);
    found
}

fn without_encoding(line: &str, form: Form) -> &str {
    match form {
        Form::Sass => line.split("/* 0x").next().unwrap_or(line),
        Form::Ptx | Form::Amdgpu => line,
    }
}

/// Without comments, an address or a label.
pub(crate) fn code_of(line: &str, form: Form) -> &str {
    let line = line.split("//").next().unwrap_or(line).trim();
    let line =
        line.strip_prefix("/*").map_or(line, |rest| rest.split_once("*/").map_or("", |(_, code)| code)).trim_start();
    let line = if form == Form::Amdgpu { line.split(';').next().unwrap_or(line) } else { line };
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if word.ends_with(':') { rest.trim_start() } else { line }
}

fn starts_instruction(code: &str, form: Form) -> bool {
    let opcode = code.trim_start_matches(['{', ' ', '\t']).split([' ', '\t', '.', ';']).next().unwrap_or_default();
    let starts = |test: fn(&char) -> bool| opcode.chars().next().is_some_and(|it| test(&it));
    match form {
        Form::Ptx => opcode.starts_with('@') || starts(char::is_ascii_lowercase),
        Form::Sass => (opcode.starts_with('@') || starts(char::is_ascii_uppercase)) && code.contains(';'),
        Form::Amdgpu => starts(char::is_ascii_lowercase) && opcode.contains('_'),
    }
}
