//! Splits a listing into modules, their code and their data.
//!
//! `nvdisasm` prints every section of a cubin, `cuobjdump -sass` only code with numeric targets, and data sets keep
//! code without even its addresses. All three are lines of directives, labels and instructions.

mod data;
mod info;
mod instruction;

use rustc_hash::FxHashMap;

pub use data::{Object, Section};
pub use info::Info;
pub use instruction::{Address, File, Form, Instruction, Operand, Register, integer};
use reloom_ir::Diagnostic;

pub const INSTRUCTION_BYTES: u64 = 16;

/// The listing of one cubin.
#[derive(Default)]
pub struct Unit<'a> {
    pub target: Option<String>,
    pub code: Vec<Code<'a>>,
    pub sections: Vec<Section<'a>>,
    /// The symbols that relocatable code marks as shared, among them those of dynamic memory.
    pub shared_names: Vec<&'a str>,
}

/// One code section: a function, and the subroutines that only it calls.
#[derive(Clone, Default)]
pub struct Code<'a> {
    pub name: &'a str,
    pub line: u32,
    /// Whether it is a kernel, if the listing says.
    pub is_entry: Option<bool>,
    pub statements: Vec<Statement<'a>>,
    /// The index of the statement that each label stands before.
    pub labels: FxHashMap<&'a str, usize>,
}

/// An instruction that has not been parsed yet.
#[derive(Clone)]
pub struct Statement<'a> {
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
    /// The first half of its encoding, if the listing has it.
    pub encoding: Option<u64>,
    /// Where its function's literals start in their bank, which is not 0 once that is linked with a caller's.
    pub first_literal: u32,
}

impl<'a> Unit<'a> {
    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// Whether the listing has more than code, so that what it lacks does not exist.
    pub fn is_complete(&self) -> bool {
        self.sections.iter().any(|section| section.name.starts_with(".nv.info"))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Nothing,
    Code,
    Data,
    /// Text that says nothing about the code: debugging data, or PTX among `cuobjdump`'s output.
    Skipped,
}

#[derive(Default)]
struct Parser<'a> {
    done: Vec<Unit<'a>>,
    unit: Unit<'a>,
    within: Within,
    gaps: data::Gaps,
}

pub fn parse(text: &str) -> Result<Vec<Unit<'_>>, Diagnostic> {
    let mut parser = Parser::default();
    for (line, whole) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        parser.line(line, whole).map_err(|why| Diagnostic::at_line(line, why))?;
    }
    parser.finish_unit().map_err(|why| Diagnostic::at_line(0, why))?;
    Ok(parser.done)
}

/// The line without its comments, and the comment that follows it.
pub fn without_comments(line: &str) -> (&str, Option<&str>) {
    let mut text = line.trim();
    if let Some((_, rest)) = text.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
        text = rest;
    }
    let text = text.split("//").next().unwrap_or_default();
    match text.split_once("/*") {
        Some((text, comment)) => (text.trim(), comment.split("*/").next().map(str::trim)),
        None => (text.trim(), None),
    }
}

impl<'a> Parser<'a> {
    fn finish_unit(&mut self) -> Result<(), String> {
        let mut unit = std::mem::take(&mut self.unit);
        unit.code.retain(|code| !code.statements.is_empty());
        if !unit.code.is_empty() {
            unit.sections.iter_mut().try_for_each(|section| section.finish(&mut self.gaps))?;
            self.done.push(unit);
        }
        self.within = Within::Nothing;
        Ok(())
    }

    fn start_code(&mut self, name: &'a str, line: u32) {
        self.unit.code.push(Code { name, line, ..Code::default() });
        self.within = Within::Code;
    }

    fn line(&mut self, line: u32, whole: &'a str) -> Result<(), String> {
        let (text, comment) = without_comments(whole);
        let (word, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()));
        match word {
            "" => {}
            "Fatbin" => {
                self.finish_unit()?;
                self.within = Within::Skipped;
            }
            "code" if rest.starts_with("for sm_") => {
                self.finish_unit()?;
                self.unit.target = rest.strip_prefix("for ").map(str::to_owned);
            }
            "Function" if rest.starts_with(':') => self.start_code(rest[1..].trim(), line),
            ".target" if rest.starts_with("sm_") => {
                if !self.unit.code.is_empty() {
                    self.finish_unit()?;
                }
                self.unit.target = Some(rest.into());
            }
            // Older listings name their target only here.
            ".headerflags" if self.within != Within::Code => {
                let number = rest.split([' ', '"']).find_map(|flag| flag.strip_prefix("EF_CUDA_SM"));
                if !self.unit.code.is_empty() {
                    self.finish_unit()?;
                }
                self.unit.target = self.unit.target.take().or(number.map(|number| format!("sm_{number}")));
            }
            ".other" if rest.contains("STO_CUDA_SHARED") => self.unit.shared_names.extend(rest.split(',').next()),
            ".section" => {
                let name = rest.split(',').next().unwrap_or_default().trim();
                if let Some(function) = name.strip_prefix(".text.") {
                    self.start_code(function, line);
                } else if name.starts_with(".nv.") || name == ".nv_debug.shared" {
                    self.unit.sections.push(Section::new(name));
                    self.within = Within::Data;
                } else {
                    self.within = Within::Skipped;
                }
            }
            _ if self.within == Within::Skipped => {}
            _ if self.within == Within::Data => {
                if let Some(section) = self.unit.sections.last_mut() {
                    section.line(word, rest, &mut self.gaps)?;
                }
            }
            _ => {
                let column = (text.as_ptr() as usize - whole.as_ptr() as usize) as u32 + 1;
                let encoding = comment.and_then(integer).map(|bits| bits as u64);
                self.code_line(Statement { text, line, column, encoding, first_literal: 0 }, word, rest);
            }
        }
        Ok(())
    }

    fn code_line(&mut self, statement: Statement<'a>, word: &'a str, rest: &'a str) {
        let label = word.strip_suffix(':').filter(|_| rest.is_empty());
        let is_named = |name: &&str| !name.starts_with(['.', '$']);
        let starts_function = match (self.within, self.unit.code.last()) {
            (Within::Code, Some(code)) => label.filter(is_named).filter(|&name| name != code.name),
            _ => label.filter(is_named).or((label.is_none() && statement.text.ends_with(';')).then_some("kernel")),
        };
        if let Some(name) = starts_function {
            self.start_code(name, statement.line);
        }
        let Some(code) = self.unit.code.last_mut().filter(|_| self.within == Within::Code) else { return };
        if let Some(label) = label {
            code.labels.insert(label, code.statements.len());
        } else if word == ".other" {
            if rest.split(',').next() == Some(code.name) {
                code.is_entry = Some(rest.contains("STO_CUDA_ENTRY"));
            }
        } else if word.starts_with("....") {
            self.within = Within::Skipped;
        } else if !word.starts_with('.') {
            code.statements.push(statement);
        }
    }
}
