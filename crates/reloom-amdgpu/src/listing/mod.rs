//! Sorts the lines of clang's assembly, or of llvm-objdump's listing, into functions, data and descriptions of kernels.
//!
//! Any other text is welcome round these, as a prompt is. Among instructions it is one that is not supported.

mod cdna;
mod continuity;
mod data;
mod dialect;
mod instruction;
mod linkage;
mod metadata;
mod yaml;

use std::collections::BTreeMap;

pub use cdna::{RENAMED, SIGN_EXTENSIONS};
pub use data::Object;
pub use dialect::{Dialect, Family};
pub use instruction::{Address, Instruction, Operand, Register, Value};
pub use linkage::Linkage;
pub use metadata::Metadata;
use reloom_ir::{Diagnostic, Position};
use rustc_hash::FxHashMap;

/// The starts of the directives that choose or repeat what is assembled.
const MACRO_DIRECTIVES: &[&str] = &[".if", ".macro", ".rept", ".irp", ".include"];

/// Fields that LLVM may compute from a symbol, and what that symbol's name adds to the kernel's.
const COUNTS: &[(&str, &str)] = &[
    ("next_free_vgpr", "num_vgpr"),
    ("next_free_sgpr", "numbered_sgpr"),
    ("private_segment_fixed_size", "private_seg_size"),
];

/// The fields of an `.amdhsa_kernel` block, without that prefix.
pub type Descriptor<'a> = BTreeMap<&'a str, Field>;

#[derive(Clone, Copy)]
pub struct Field {
    pub value: Option<u64>,
    /// Whether it is an expression in the counts that the compiler or the assembler keeps of what the kernel uses.
    pub is_computed: bool,
    pub line: u32,
}

#[derive(Default)]
pub struct Unit<'a> {
    pub target: Option<&'a str>,
    pub code_object_version: Option<i64>,
    pub functions: Vec<Code<'a>>,
    pub objects: Vec<Object<'a>>,
    pub descriptors: FxHashMap<&'a str, Descriptor<'a>>,
    pub metadata: FxHashMap<String, Metadata>,
    pub linkages: FxHashMap<&'a str, Linkage>,
}

pub struct Code<'a> {
    pub name: &'a str,
    pub line: u32,
    pub statements: Vec<Statement<'a>>,
    /// The statement that each label comes before.
    pub labels: FxHashMap<&'a str, usize>,
    /// Why the statements may not be the function, or all of it.
    pub damage: Option<Diagnostic>,
}

#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub text: &'a str,
    pub position: Position,
    /// Only llvm-objdump gives these.
    pub address: Option<u64>,
    /// The first word of the encoding.
    pub encoding: Option<u32>,
    /// The size of the encoding, or 0.
    pub bytes: u64,
    pub dialect: Dialect,
}

#[derive(Clone, Copy, PartialEq)]
enum Within<'a> {
    Code,
    Data,
    /// A section that the program does not see.
    Notes,
    /// That of this kernel, from this line.
    Descriptor(&'a str, u32),
}

struct Parser<'a> {
    unit: Unit<'a>,
    within: Within<'a>,
    /// Whether instructions go to the last function.
    is_open: bool,
    /// Whether something that is not data has come since the last variable's last byte.
    is_interrupted: bool,
    alignment: u32,
    /// What the next instruction is known to be aligned to.
    code_alignment: u64,
    gaps: u64,
    /// The symbols that are set to a number.
    numbers: FxHashMap<&'a str, i64>,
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
    let mut parser = Parser {
        unit: Unit::default(),
        within: Within::Code,
        is_open: false,
        is_interrupted: false,
        alignment: 1,
        code_alignment: 1,
        gaps: 0,
        numbers: FxHashMap::default(),
    };
    let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    while let Some((number, line)) = lines.next() {
        let (text, comment) = split_comment(line);
        if text == ".amdgpu_metadata" {
            let (mut body, cut_short) = (Vec::new(), || unclosed(number, text));
            loop {
                match lines.next().ok_or_else(cut_short)? {
                    (_, line) if line.trim() == ".end_amdgpu_metadata" => break,
                    line => body.push(line),
                }
            }
            parser.unit.metadata.extend(metadata::parse(&body)?);
        } else if !text.is_empty() {
            let column = (line.len() - line.trim_start().len() + 1) as u32;
            let position = Position { line: number, column, length: text.chars().count() as u32 };
            let (address, words) = comment.split_once(':').unwrap_or_default();
            let address = u64::from_str_radix(address.trim(), 16).ok();
            let words = words.split_whitespace().map_while(|word| u32::from_str_radix(word, 16).ok());
            let (encoding, bytes) = (words.clone().next(), 4 * words.count() as u64);
            parser
                .statement(Statement { text, position, address, encoding, bytes, dialect: Dialect::default() })
                .map_err(|why| Diagnostic::new(position, why))?;
        }
    }
    if let Within::Descriptor(_, line) = parser.within {
        return Err(unclosed(line, ".amdhsa_kernel"));
    }
    for (kernel, descriptor) in &mut parser.unit.descriptors {
        for (name, suffix) in COUNTS {
            if let Some(field) = descriptor.get_mut(name).filter(|it| it.is_computed) {
                // A wave always has one vector register.
                let least = i64::from(*name == "next_free_vgpr");
                let count = |suffix| parser.numbers.get(&*format!("{kernel}.{suffix}")).copied();
                // With accumulators, the count is of both kinds of register.
                let is_alone = least == 0 || count("num_agpr").is_none_or(|it| it == 0);
                field.value = count(suffix).filter(|_| is_alone).map(|it| it.max(least) as u64);
            }
        }
    }
    parser.unit.functions.retain(|code| !code.statements.is_empty());
    for code in &mut parser.unit.functions {
        code.damage = code.damage.take().or_else(|| continuity::check(code).err());
    }
    dialect::assign(&mut parser.unit);
    Ok(parser.unit)
}

fn unclosed(line: u32, directive: &str) -> Diagnostic {
    Diagnostic::at_line(line, format!("this `{directive}` block has no end")).with_help("is the listing whole?")
}

/// Whether it starts as the names of instructions do, and is none of those that fill the room between functions.
fn is_instruction(text: &str) -> bool {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    starts_with(&["s_", "v_", "ds_", "global_", "flat_", "scratch_", "buffer_", "image_"])
        && !starts_with(&["s_code_end", "s_nop", "v_illegal"])
}

/// Whether a directive among code leaves the code as it is.
fn is_annotation(word: &str) -> bool {
    const NAMES: &str = ".addrsig .addrsig_sym .align .amdgpu_lds .balign .file .global .globl .hidden .ident .loc .local \
        .p2align .p2alignl .protected .set .type .weak";
    word.starts_with(".cfi_") || NAMES.split_whitespace().any(|it| it == word)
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
        let (word, rest) = text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()));
        linkage::declare(&mut self.unit.linkages, word, rest);
        if self.within == Within::Code {
            self.code_alignment = linkage::alignment_after(self.code_alignment, word, rest);
        }
        match (word, self.within) {
            (".text" | ".data" | ".bss" | ".rodata", _) => self.enter(word),
            (".section", _) => self.enter(rest.trim_start_matches('"')),
            (".amdgcn_target", _) => {
                let target = rest.find("gfx").and_then(|at| rest[at..].split(['"', ':']).next());
                if target.is_none() || self.unit.target.is_some_and(|first| Some(first) != target) {
                    return Err("a listing has one target, whose name starts with `gfx`".into());
                }
                self.unit.target = target;
            }
            (".amdhsa_code_object_version", _) => {
                self.unit.code_object_version = Some(integer(rest).ok_or(format!("`{rest}` is not a version"))?);
            }
            (".amdhsa_kernel", _) => {
                let kernel = rest.trim_matches('"');
                if self.unit.descriptors.insert(kernel, Descriptor::new()).is_some() {
                    return Err(format!("`{kernel}` is described twice"));
                }
                self.within = Within::Descriptor(kernel, statement.position.line);
            }
            (".end_amdhsa_kernel", _) => self.enter(".rodata"),
            (_, Within::Descriptor(kernel, _)) => {
                let field = word.strip_prefix(".amdhsa_").ok_or("this is not a field of a kernel's descriptor")?;
                let is_computed = rest.contains(&format!("{kernel}.")) || rest.contains(".amdgcn.next_free_");
                let value =
                    Field { value: integer(rest).map(|it| it as u64), is_computed, line: statement.position.line };
                self.unit.descriptors.entry(kernel).or_default().insert(field, value);
            }
            (".comm" | ".lcomm", _) => {
                self.unit.objects.push(Object::common(rest)?);
                self.is_open &= self.within == Within::Code;
            }
            (".set", _)
                if let Some((name, number)) =
                    rest.split_once(',').and_then(|(name, it)| Some((name, integer(it.trim())?))) =>
            {
                self.numbers.insert(name.trim(), number);
            }
            (".size", _) => self.close(rest)?,
            _ if MACRO_DIRECTIVES.iter().any(|start| word.starts_with(start)) => {
                return Err(format!("`{word}` is not supported"));
            }
            (_, Within::Code) if self.is_open => {
                // Any other directive may write out a word that is run, and so is refused if it is reached.
                if let Some(code) = self.unit.functions.last_mut().filter(|_| !is_annotation(word)) {
                    code.statements.push(statement);
                }
            }
            _ if is_instruction(word) => {
                return Err("this instruction is in no function, each of which starts with its label".into());
            }
            (_, Within::Data) => self.datum(word, rest)?,
            _ => {}
        }
        Ok(())
    }

    fn datum(&mut self, word: &str, rest: &'a str) -> Result<(), String> {
        if word == ".p2align" {
            self.alignment = 1 << rest.split(',').next().and_then(integer).unwrap_or(0).clamp(0, 12);
        }
        // What has no label cannot be reached.
        let Some(object) = self.unit.objects.last_mut().filter(|_| self.is_open) else { return Ok(()) };
        match object.extend(word, rest, &mut self.gaps)? {
            true if self.is_interrupted => {
                return Err(format!("a line before this one in `{}` is not data", object.name));
            }
            true => {}
            false => self.is_interrupted |= !is_annotation(word) || word.contains("align"),
        }
        Ok(())
    }

    /// Reads `name, size`.
    fn close(&mut self, operands: &str) -> Result<(), String> {
        let (name, size) = operands.split_once(',').unwrap_or((operands, ""));
        let object = self.unit.objects.last().filter(|it| self.is_open && it.name == name.trim_matches('"'));
        self.is_open = false;
        match object.zip(integer(size.trim())) {
            Some((object, size)) if object.size != size as u64 => {
                Err(format!("`{name}` has {} bytes of data", object.size))
            }
            _ => Ok(()),
        }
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
                let is_repeated = code.labels.insert(name, code.statements.len()).is_some();
                if is_repeated && self.is_open {
                    code.damage = Some(Diagnostic::at_line(line, format!("the label `{name}` is defined twice")));
                }
            }
            (Within::Code, _) => {
                self.unit.linkages.entry(name).or_default().alignment = self.code_alignment;
                self.unit.functions.push(Code {
                    name,
                    line,
                    statements: Vec::new(),
                    labels: FxHashMap::default(),
                    damage: None,
                });
                self.is_open = true;
            }
            (Within::Data, _) => {
                self.unit.objects.push(Object::new(name, address, std::mem::replace(&mut self.alignment, 1)));
                (self.is_open, self.is_interrupted) = (true, false);
            }
            _ => {}
        }
    }
}
