//! Parses every instruction in one shape: guard, opcode, modifiers, operands.

use reloom_ir::{Diagnostic, Position, Type};

use super::{Statement, without_schedule};
use crate::target::LITERAL_BANK;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
    /// State that instructions hand each other without naming it.
    Hidden,
    /// Words of the stack that stand in for registers.
    Spill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register {
    pub file: File,
    pub index: u16,
}

impl Register {
    /// The index of `RZ` and `PT`, which read as zero and true, and ignore writes.
    const FIXED: u16 = u16::MAX;
    pub const ZERO: Self = Self::general(Self::FIXED);
    pub const STACK_POINTER: Self = Self::general(1);

    pub const fn general(index: u16) -> Self {
        Self { file: File::General, index }
    }

    pub fn is_fixed(self) -> bool {
        self.index == Self::FIXED
    }

    pub fn is_predicate(self) -> bool {
        matches!(self.file, File::Predicate | File::UniformPredicate)
    }

    pub fn ty(self) -> Type {
        if self.is_predicate() { Type::Bool } else { Type::I32 }
    }

    /// The register that holds a later word of the same value.
    pub fn plus(self, words: u16) -> Self {
        Self { index: self.index.saturating_add(words), ..self }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let files = [
            ("UR", File::Uniform, "Z"),
            ("UP", File::UniformPredicate, "T"),
            ("R", File::General, "Z"),
            ("P", File::Predicate, "T"),
        ];
        files.into_iter().find_map(|(prefix, file, fixed)| {
            let number = name.strip_prefix(prefix)?;
            let index = if number == fixed { Self::FIXED } else { number.parse::<u8>().ok()?.into() };
            Some(Self { file, index })
        })
    }
}

/// `[R2.64+UR4+0x10]`: registers, each with its suffix, and an offset.
#[derive(Clone, Debug, Default)]
pub struct Address<'a> {
    pub registers: Vec<(Register, &'a str)>,
    pub offset: i64,
    /// From `desc[UR4]` in front.
    pub descriptor: Option<Register>,
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut address = Self::default();
        for term in text.split('+').map(str::trim) {
            let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
            match Register::parse(name).filter(|register| !register.is_predicate()) {
                Some(register) if register.is_fixed() => {}
                Some(register) => address.registers.push((register, suffix)),
                None => address.offset = address.offset.wrapping_add(integer(term)?),
            }
        }
        Some(address)
    }
}

#[derive(Clone, Debug)]
pub enum Form<'a> {
    Register(Register),
    /// What it means depends on the type that the instruction wants.
    Number(&'a str),
    Bank(u8, Address<'a>),
    Memory(Address<'a>),
    /// `tmem[UR4+0x20]` and the like.
    Indexed(&'a str, Address<'a>),
    Label(&'a str),
    /// `32@lo(table)`: the word of a symbol's address that starts at this byte.
    AddressWord(&'a str, u32),
    /// A special register, or anything else.
    Name,
}

#[derive(Clone, Debug)]
pub struct Operand<'a> {
    pub text: &'a str,
    pub form: Form<'a>,
    /// `-`
    pub negated: bool,
    /// `~` or `!`
    pub inverted: bool,
    /// `|...|`
    pub absolute: bool,
    /// What follows the first dot, such as `H0_H0`.
    pub suffix: &'a str,
}

impl<'a> Operand<'a> {
    fn parse(text: &'a str) -> Self {
        let mut operand = Self { text, form: Form::Name, negated: false, inverted: false, absolute: false, suffix: "" };
        for (prefix, start) in [("32@lo(", 0), ("32@hi(", 4)] {
            if let Some(symbol) = text.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(')')) {
                return Self { form: Form::AddressWord(symbol, start), ..operand };
            }
        }
        let unsigned = text.trim_start_matches(['+', '-']);
        if unsigned.starts_with(|it: char| it.is_ascii_digit()) || ["INF", "QNAN", "SNAN"].contains(&unsigned) {
            return Self { form: Form::Number(text), ..operand };
        }
        if let Some(label) = text.strip_prefix("`(").and_then(|rest| rest.strip_suffix(')')) {
            return Self { form: Form::Label(label), ..operand };
        }
        let body = text.trim_start_matches(['-', '~', '!', '|']);
        let prefix = &text[..text.len() - body.len()];
        let end = body.rfind(']').map(|at| at + 1).or(body.find(['.', '|'])).unwrap_or(body.len());
        let Some(form) = Self::form(&body[..end]) else { return operand };
        let is_place = matches!(form, Form::Memory(_) | Form::Indexed(..));
        if is_place && !prefix.is_empty() || prefix.matches(['-', '~', '!']).count() > 1 {
            return operand;
        }
        let suffix = body[end..].trim_matches(['|', ' ']).trim_start_matches(".reuse").trim_end_matches(".reuse");
        (operand.form, operand.suffix) = (form, suffix.trim_matches(['|', '.']));
        (operand.negated, operand.absolute) = (prefix.contains('-'), prefix.contains('|'));
        Self { inverted: prefix.contains(['~', '!']), ..operand }
    }

    fn form(text: &'a str) -> Option<Form<'a>> {
        let Some((before, inside)) = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) else {
            return Register::parse(text).map(Form::Register);
        };
        let address = Address::parse(inside)?;
        if before.is_empty() {
            return Some(Form::Memory(address));
        }
        if ["desc", "gdesc", "idesc", "tmem"].contains(&before) {
            return Some(Form::Indexed(before, address));
        }
        if let Some(name) = before.strip_prefix("desc[") {
            let descriptor = Register::parse(name.strip_suffix(']')?).filter(|it| it.file == File::Uniform)?;
            return Some(Form::Memory(Address { descriptor: Some(descriptor), ..address }));
        }
        let bank = integer(before.trim_end().strip_prefix("c[")?.strip_suffix(']')?)?;
        Some(Form::Bank(bank.try_into().ok()?, address))
    }

    pub fn register(&self) -> Option<Register> {
        match self.form {
            Form::Register(register) => Some(register),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<i64> {
        match self.form {
            Form::Number(text) => integer(text),
            _ => None,
        }
    }
}

pub fn integer(text: &str) -> Option<i64> {
    let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16).ok()?,
        None => digits.parse().ok()?,
    } as i64;
    Some(if is_negative { magnitude.wrapping_neg() } else { magnitude })
}

pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    /// What nvdisasm notes between `(*"` and `"*)`.
    pub note: &'a str,
    pub encoding: Option<u64>,
    /// Of the opcode and its modifiers.
    pub position: Position,
}

impl<'a> Instruction<'a> {
    /// Never fails: what is not understood is reported when it is translated.
    pub fn parse(statement: &Statement<'a>) -> Self {
        let split = |text: &'a str| text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let whole = without_schedule(statement.text);
        let (text, note) = whole.split_once("(*\"").unwrap_or((whole, ""));
        let text = without_schedule(text);
        let (guard, text) = match text.strip_prefix('@').map(split) {
            Some((guard, rest)) => (Some(Operand::parse(guard)), rest.trim_start()),
            None => (None, text),
        };
        let (name, rest) = split(text);
        let mut parts = name.split('.');
        let opcode = parts.next().unwrap_or_default();
        // Only indirect branches have operands with no comma between.
        let has_spaces = matches!(opcode, "RET" | "BRX" | "BRXU" | "CALL");
        let operands = rest.split(|it: char| it == ',' || (has_spaces && it.is_whitespace())).map(str::trim);
        let indent = whole.find(name).unwrap_or(0) as u32;
        let mut operands: Vec<Operand> = operands.filter(|text| !text.is_empty()).map(Operand::parse).collect();
        for operand in &mut operands {
            if let Form::Bank(LITERAL_BANK, address) = &mut operand.form {
                address.offset = address.offset.wrapping_add(statement.first_literal.into());
            }
        }
        Self {
            guard,
            opcode,
            modifiers: parts.collect(),
            operands,
            note: note.trim_end().trim_end_matches("\"*)"),
            encoding: statement.encoding,
            position: Position { line: statement.line, column: statement.column + indent, length: name.len() as u32 },
        }
    }

    /// The opcode with its modifiers.
    pub fn mnemonic(&self) -> String {
        [&[self.opcode][..], &self.modifiers].concat().join(".")
    }

    /// How many words it moves, going by the usual modifiers.
    pub fn words(&self) -> u16 {
        let widths = [("64", 2), ("128", 4)];
        widths.into_iter().find(|(name, _)| self.modifiers.contains(name)).map_or(1, |(_, words)| words)
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.position, message)
    }

    /// The registers that it names, in addresses too.
    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.operands.iter().flat_map(|operand| {
            let inside = match &operand.form {
                Form::Bank(_, address) | Form::Memory(address) | Form::Indexed(_, address) => &address.registers[..],
                _ => &[],
            };
            operand.register().into_iter().chain(inside.iter().map(|&(register, _)| register))
        })
    }
}
