//! Sorts the lines of clang's assembly, or of llvm-objdump's listing, into functions, data and descriptions of kernels.

mod data;
mod instruction;
mod metadata;

pub use data::Object;
pub use instruction::{Address, Instruction, Operand, Register, Value};
pub use metadata::Metadata;
use reloom_ir::{Diagnostic, Position};
use rustc_hash::FxHashMap;

/// The fields of an `.amdhsa_kernel` block, without that prefix.
pub type Descriptor<'a> = FxHashMap<&'a str, Option<u64>>;

#[derive(Default)]
pub struct Unit<'a> {
    pub target: Option<&'a str>,
    pub code_object_version: Option<i64>,
    pub functions: Vec<Code<'a>>,
    pub objects: Vec<Object<'a>>,
    pub descriptors: FxHashMap<&'a str, Descriptor<'a>>,
    pub metadata: FxHashMap<&'a str, Metadata<'a>>,
}

pub struct Code<'a> {
    pub name: &'a str,
    pub line: u32,
    pub statements: Vec<Statement<'a>>,
    /// The statement that each label comes before.
    pub labels: FxHashMap<&'a str, usize>,
}

#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub text: &'a str,
    pub position: Position,
    /// Only llvm-objdump gives these.
    pub address: Option<u64>,
    /// The first word of the encoding.
    pub encoding: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Within<'a> {
    Code,
    Data,
    /// A section that the program does not see.
    Notes,
    Descriptor(&'a str),
}

struct Parser<'a> {
    unit: Unit<'a>,
    within: Within<'a>,
    /// Whether instructions go to the last function.
    is_open: bool,
    alignment: u32,
    gaps: u64,
}

pub fn integer(text: &str) -> Option<i64> {
    let (digits, is_negative) = text.strip_prefix('-').map_or((text, false), |rest| (rest, true));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    magnitude.ok().map(|it| if is_negative { (it as i64).wrapping_neg() } else { it as i64 })
}

/// What the line says, and its comment.
pub fn split_comment(line: &str) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (at, byte) in line.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_quoted,
            b'"' => is_quoted = !is_quoted,
            b';' if !is_quoted => return (line[..at].trim(), ""),
            b'/' if !is_quoted && !line[..at].ends_with('*') && line[at..].starts_with("//") => {
                return (line[..at].trim(), line[at..].trim_start_matches('/'));
            }
            _ => {}
        }
    }
    (line.trim(), "")
}

/// The name, and the address if it is `0000000000001600 <name>:`.
fn label(text: &str) -> Option<(&str, Option<u64>)> {
    let head = text.strip_suffix(':')?;
    match head.strip_suffix('>').and_then(|it| it.split_once('<')) {
        Some((address, name)) => Some((name, u64::from_str_radix(address.trim(), 16).ok())),
        None => (!head.contains(char::is_whitespace)).then_some((head.trim_matches('"'), None)),
    }
}

pub fn parse(text: &str) -> Result<Unit<'_>, Diagnostic> {
    let mut parser = Parser { unit: Unit::default(), within: Within::Code, is_open: false, alignment: 1, gaps: 0 };
    let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    while let Some((number, line)) = lines.next() {
        let (text, comment) = split_comment(line);
        if text == ".amdgpu_metadata" {
            let body = lines.by_ref().map(|it| it.1).take_while(|line| line.trim() != ".end_amdgpu_metadata");
            parser.unit.metadata.extend(metadata::parse(body));
        } else if !text.is_empty() {
            let column = (line.len() - line.trim_start().len() + 1) as u32;
            let position = Position { line: number, column, length: text.chars().count() as u32 };
            let (address, words) = comment.split_once(':').unwrap_or_default();
            let address = u64::from_str_radix(address.trim(), 16).ok();
            let encoding = words.split_whitespace().next().and_then(|word| u32::from_str_radix(word, 16).ok());
            parser
                .statement(Statement { text, position, address, encoding })
                .map_err(|why| Diagnostic::new(position, why))?;
        }
    }
    parser.unit.functions.retain(|code| !code.statements.is_empty());
    Ok(parser.unit)
}

/// Whether a directive among code leaves the code as it is.
fn is_annotation(word: &str) -> bool {
    const NAMES: &str = ".addrsig .addrsig_sym .align .amdgpu_lds .balign .file .global .globl .hidden .ident .loc .local \
        .p2align .p2alignl .protected .set .type .weak";
    word.starts_with(".cfi_") || word == "..." || NAMES.split_whitespace().any(|it| it == word)
}

impl<'a> Parser<'a> {
    fn statement(&mut self, statement: Statement<'a>) -> Result<(), String> {
        let text = statement.text;
        if let Some(section) = text.strip_prefix("Disassembly of section ") {
            self.enter(section.trim_end_matches(':'));
            return Ok(());
        }
        if let Some((name, address)) = label(text) {
            self.label(name, address, statement.position.line);
            return Ok(());
        }
        let (word, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |it| (it.0, it.1.trim()));
        match (word, self.within) {
            (".text" | ".data" | ".bss" | ".rodata", _) => self.enter(word),
            (".section", _) => self.enter(rest.trim_start_matches('"')),
            (".amdgcn_target", _) => {
                let target = rest.find("gfx").map(|at| &rest[at..]);
                self.unit.target = target.and_then(|it| it.split(['"', ':']).next());
            }
            (".amdhsa_code_object_version", _) => self.unit.code_object_version = integer(rest),
            (".amdhsa_kernel", _) => self.within = Within::Descriptor(rest.trim_matches('"')),
            (".end_amdhsa_kernel", _) => self.within = Within::Data,
            (_, Within::Descriptor(kernel)) => {
                let field = word.trim_start_matches(".amdhsa_");
                self.unit.descriptors.entry(kernel).or_default().insert(field, integer(rest).map(|it| it as u64));
            }
            (".comm" | ".lcomm", _) => self.unit.objects.push(Object::common(rest)?),
            (".p2align", Within::Data) => {
                self.alignment = 1 << rest.split(',').next().and_then(integer).unwrap_or(0).clamp(0, 12);
            }
            (".size", _) => self.is_open = false,
            (_, Within::Data) => {
                if let Some(object) = self.unit.objects.last_mut().filter(|_| self.is_open) {
                    object.extend(word, rest, &mut self.gaps)?;
                }
            }
            // Any other directive may write out a word that is run, or change which are assembled, and so is refused.
            (_, Within::Code) if !is_annotation(word) => {
                if let Some(code) = self.unit.functions.last_mut().filter(|_| self.is_open) {
                    code.statements.push(statement);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, section: &str) {
        self.is_open = false;
        self.within = match () {
            () if section.starts_with(".text") => Within::Code,
            () if [".data", ".rodata", ".bss"].iter().any(|it| section.starts_with(it)) => Within::Data,
            () => Within::Notes,
        };
    }

    fn label(&mut self, name: &'a str, address: Option<u64>, line: u32) {
        let is_numbered = name.strip_prefix('L').is_some_and(|digits| digits.parse::<u32>().is_ok());
        match (self.within, self.unit.functions.last_mut()) {
            (Within::Code, Some(code)) if name.starts_with('.') || is_numbered => {
                code.labels.insert(name, code.statements.len());
            }
            (Within::Code, _) => {
                self.unit.functions.push(Code { name, line, statements: Vec::new(), labels: FxHashMap::default() });
                self.is_open = true;
            }
            (Within::Data, _) => {
                self.unit.objects.push(Object::new(name, address, std::mem::replace(&mut self.alignment, 1)));
                self.is_open = true;
            }
            _ => {}
        }
    }
}
