//! Splits a listing into modules, their code and their data.
//!
//! `nvdisasm` prints every section of a cubin, `cuobjdump -sass` only code with numeric targets, and data sets keep
//! code without even its addresses. All three are lines of directives, labels and instructions. Any other line is
//! stray: welcome round a function, as a prompt is, but inside one it may stand for anything, and refuses it.

mod data;
mod info;
mod instruction;
mod line;
mod rows;

use rustc_hash::FxHashMap;

pub use data::{Object, Section};
pub use info::Info;
pub use instruction::{Address, File, Form, Instruction, Operand, Register, integer};
pub use line::{Line, without_schedule};
use reloom_ir::Diagnostic;
pub use rows::declared_name;

use crate::target::Target;

pub const INSTRUCTION_BYTES: u64 = 16;

/// Directives that only matter to a linker or a loader, and add no bytes.
const ANNOTATIONS: &[&str] = &[
    ".annotate",
    ".bind",
    ".elftype",
    ".file",
    ".global",
    ".headerflags",
    ".hidden",
    ".local",
    ".map_symbolname",
    ".protected",
    ".sectionentsize",
    ".sectionflags",
    ".sectioninfo",
    ".type",
    ".weak",
];
/// The starts of the names of the sections that are read. Code reaches any other only through a bank or a symbol,
/// which is then not known.
const DATA_SECTIONS: &[&str] = &[".nv.info", ".nv.constant", ".nv.global", ".nv.shared", ".nv_debug.shared"];

/// The listing of one cubin.
#[derive(Default)]
pub struct Unit<'a> {
    pub target: Option<String>,
    pub code: Vec<Code<'a>>,
    pub sections: Vec<Section<'a>>,
    /// The symbols that relocatable code marks as shared, among them those of dynamic memory.
    pub shared_names: Vec<&'a str>,
    pub managed_names: Vec<&'a str>,
}

/// One code section: a function, and the subroutines that only it calls.
#[derive(Clone, Default)]
pub struct Code<'a> {
    /// Empty if the code has no header.
    pub name: &'a str,
    pub line: u32,
    /// Whether it is a kernel, if the listing says.
    pub is_entry: Option<bool>,
    pub statements: Vec<Statement<'a>>,
    /// The index of the statement that each label stands before.
    pub labels: FxHashMap<&'a str, usize>,
    /// Where it was in memory, if the listing says. Jumps may then count from there.
    pub origin: u64,
    /// Why the statements may not be the whole function.
    pub damage: Option<Diagnostic>,
}

/// An instruction that has not been parsed yet.
#[derive(Clone)]
pub struct Statement<'a> {
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
    /// From the start of its section.
    pub address: u64,
    /// The first half of its encoding, if the listing has it.
    pub encoding: Option<u64>,
    /// Where its function's literals start in their bank, which is not 0 once that is linked with a caller's.
    pub first_literal: u32,
    /// Whether it stands for one of PTX's warp collectives, if the listing says.
    pub is_collective: Option<bool>,
}

impl<'a> Unit<'a> {
    /// `None` for an architecture whose instructions are not read.
    pub fn target_of(&self, code: &Code) -> Option<Target> {
        match &self.target {
            Some(name) => Target::named(name),
            None => code.shown_target().or(Some(Target::OLDEST)),
        }
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// Whether the listing has more than code, so that a constant bank which it lacks does not exist.
    pub fn is_complete(&self) -> bool {
        self.sections.iter().any(|section| section.name.starts_with(".nv.info"))
    }
}

impl Code<'_> {
    pub fn shown_target(&self) -> Option<Target> {
        Target::shown_by(self.statements.iter().map(|it| it.text))
    }

    /// How far into the code a jump to this number goes.
    pub fn offset_of(&self, target: u64) -> u64 {
        target.checked_sub(self.origin).unwrap_or(target)
    }

    fn damage(&mut self, line: u32, why: impl Into<String>) {
        self.damage.get_or_insert_with(|| Diagnostic::at_line(line, why).with_help("is the listing whole?"));
    }

    /// Whether nothing falls through from its last statement.
    fn has_ended(&self) -> bool {
        let last = self.statements.iter().rfind(|it| !it.text.starts_with("NOP"));
        last.is_some_and(|it| ["EXIT", "BRA", "RET"].iter().any(|opcode| it.text.starts_with(opcode)))
    }

    /// ptxas ends code with a jump to itself, whose target shows how many instructions there should be.
    fn check_length(&mut self) {
        let Some(last) = self.statements.iter().rfind(|it| !it.text.starts_with("NOP")) else { return };
        let target = without_schedule(last.text).strip_prefix("BRA").and_then(|rest| integer(rest.trim()));
        if target.is_some_and(|target| self.offset_of(target as u64) > last.address) {
            self.damage(last.line, "fewer instructions come before this than its target counts");
        }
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

struct Parser<'a> {
    is_opcode: fn(&str) -> bool,
    done: Vec<Unit<'a>>,
    unit: Unit<'a>,
    within: Within,
    gaps: data::Gaps,
    /// The first stray line since the last instruction, datum or header.
    stray: Option<u32>,
}

/// The function that a statement calls by name.
pub fn callee(text: &str) -> Option<&str> {
    let (_, operands) = text.split_once("CALL.ABS")?;
    operands.split("`(").nth(1)?.split(')').next()
}

/// `is_opcode` tells an instruction that has no semicolon from a stray line.
pub fn parse(text: &str, is_opcode: fn(&str) -> bool) -> Result<Vec<Unit<'_>>, Diagnostic> {
    let (done, unit, within, gaps, stray) = Default::default();
    let mut parser = Parser { is_opcode, done, unit, within, gaps, stray };
    for (number, whole) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        parser.line(number, whole)?;
    }
    parser.finish_unit()?;
    Ok(parser.done)
}

impl<'a> Parser<'a> {
    fn finish_unit(&mut self) -> Result<(), Diagnostic> {
        let mut unit = std::mem::take(&mut self.unit);
        unit.code.retain(|code| !code.statements.is_empty());
        unit.code.iter_mut().for_each(Code::check_length);
        if !unit.code.is_empty() {
            for section in &mut unit.sections {
                section.finish(&mut self.gaps).map_err(|why| Diagnostic::at_line(section.line, why))?;
            }
            self.done.push(unit);
        }
        self.enter(Within::Nothing);
        Ok(())
    }

    fn enter(&mut self, within: Within) {
        (self.within, self.stray) = (within, None);
    }

    fn start_code(&mut self, name: &'a str, line: u32) {
        self.unit.code.push(Code { name, line, ..Code::default() });
        self.enter(Within::Code);
    }

    fn open_code(&mut self) -> Option<&mut Code<'a>> {
        self.unit.code.last_mut().filter(|_| self.within == Within::Code)
    }

    fn is_under_heading(&mut self) -> bool {
        self.open_code().is_some_and(|code| code.statements.is_empty())
    }

    fn line(&mut self, number: u32, whole: &'a str) -> Result<(), Diagnostic> {
        let line = Line::parse(whole);
        let text = line.text;
        let (word, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()));
        match word {
            _ if line.is_damaged => self.stray = self.stray.or(Some(number)),
            "" => {}
            "Fatbin" => {
                self.finish_unit()?;
                self.enter(Within::Skipped);
            }
            "code" if rest.starts_with("for sm_") => {
                self.finish_unit()?;
                self.unit.target = rest.strip_prefix("for ").map(str::to_owned);
            }
            "Function" if rest.starts_with(':') => self.start_code(declared_name(rest[1..].trim()), number),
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
            ".other" => self.mark_symbol(rest),
            ".section" => self.start_section(rest.split(',').next().unwrap_or_default().trim(), number),
            _ if let Some(name) = rows::heading(text) => self.start_code(name, number),
            _ if ANNOTATIONS.contains(&word) => {}
            _ if self.is_instruction(&line) => {
                let column = (text.as_ptr() as usize - whole.as_ptr() as usize) as u32 + 1;
                self.instruction(&line, number, column);
            }
            _ if self.within == Within::Skipped => {}
            _ if self.within == Within::Data => self.datum(&line, number, word, rest)?,
            // Instructions all have one size, so neither moves any.
            ".align" | ".size" => {}
            _ => match word.strip_suffix(':').filter(|_| rest.is_empty()) {
                Some(label) => self.label(label, number),
                None if word.starts_with("```") && self.open_code().is_none_or(|it| it.statements.is_empty()) => {
                    self.stray = None;
                }
                None => self.stray = self.stray.or(Some(number)),
            },
        }
        Ok(())
    }

    fn mark_symbol(&mut self, operands: &'a str) {
        let (name, flags) = operands.split_once(',').unwrap_or((operands, ""));
        self.unit.shared_names.extend(flags.contains("STO_CUDA_SHARED").then_some(name));
        self.unit.managed_names.extend(flags.contains("STO_CUDA_MANAGED").then_some(name));
        if let Some(code) = self.open_code().filter(|code| code.name == name) {
            code.is_entry = Some(flags.contains("STO_CUDA_ENTRY"));
        }
    }

    fn start_section(&mut self, name: &'a str, line: u32) {
        if let Some(function) = name.strip_prefix(".text.") {
            self.start_code(function, line);
        } else if DATA_SECTIONS.iter().any(|start| name.starts_with(start)) {
            self.unit.sections.push(Section::new(name, line));
            self.enter(Within::Data);
        } else {
            self.enter(Within::Skipped);
        }
    }

    fn datum(&mut self, line: &Line, number: u32, word: &'a str, rest: &'a str) -> Result<(), Diagnostic> {
        let Some(section) = self.unit.sections.last_mut() else { return Ok(()) };
        let (name, start) = (section.name, section.size);
        let error = |line, why: String| Diagnostic::at_line(line, why).with_help("is the listing whole?");
        if line.address.is_some_and(|address| address != start) {
            return Err(error(number, format!("the data before this ends at offset {start:#x} of `{name}`")));
        }
        if !section.line(word, rest, &mut self.gaps).map_err(|why| Diagnostic::at_line(number, why))? {
            self.stray = self.stray.or(Some(number));
        }
        match self.stray {
            Some(stray) if section.size != start => Err(error(stray, format!("this line of `{name}` is not data"))),
            _ => Ok(()),
        }
    }

    /// One with no semicolon is cut short, unless its function has none.
    fn is_instruction(&mut self, line: &Line) -> bool {
        let Some(opcode) = line.opcode() else { return false };
        let has_semicolons = |code: &mut Code| code.statements.first().is_some_and(|it| it.text.ends_with(';'));
        line.text.ends_with(';')
            || line.loaded_at.is_some()
            || (self.is_opcode)(opcode) && self.open_code().is_some_and(|code| !has_semicolons(code))
    }

    fn label(&mut self, label: &'a str, line: u32) {
        let is_own = self.open_code().is_some_and(|code| code.name == label && code.statements.is_empty());
        if !label.starts_with(['.', '$']) && !is_own {
            self.start_code(label, line);
        }
        if let Some(code) = self.open_code()
            && code.labels.insert(label, code.statements.len()).is_some_and(|at| at != code.statements.len())
        {
            code.damage(line, format!("the label `{label}` is defined twice"));
        }
    }

    fn instruction(&mut self, line: &Line<'a>, number: u32, column: u32) {
        let is_first = line.address.map_or_else(|| Target::shown_in(line.text).is_some(), |address| address == 0);
        let is_first = is_first || line.address.is_none() && line.loaded_at.is_some() && self.is_under_heading();
        let stray = self.stray.take();
        let is_whole = |code: &mut Code| code.has_ended() && (line.address.is_some() || code.shown_target().is_some());
        if self.open_code().is_none_or(|code| is_first && is_whole(code)) {
            self.start_code("", number);
        }
        let Some(code) = self.open_code() else { return };
        let address = code.statements.len() as u64 * INSTRUCTION_BYTES;
        if let Some(stray) = stray.filter(|_| address > 0 || !is_first) {
            code.damage(stray, "this line is among instructions, and is not one");
        }
        if let (Some(loaded_at), 0) = (line.loaded_at, address) {
            code.origin = loaded_at;
        }
        let printed = [line.address, line.loaded_at.map(|it| it.wrapping_sub(code.origin))];
        if printed.into_iter().flatten().any(|printed| printed != address) {
            code.damage(number, format!("the instruction at {address:#x} should come here"));
        }
        let (text, encoding) = (line.text, line.encoding);
        let (first_literal, is_collective) = (0, None);
        code.statements.push(Statement { text, line: number, column, address, encoding, first_literal, is_collective });
    }
}
