//! One instruction, in the one shape that all have: opcode, operands and modifiers.

use std::fmt;
use std::sync::LazyLock;

use reloom_ir::{Diagnostic, Position};

use super::{Dialect, Statement, cdna, integer};

/// Numbered as the hardware does, with the condition code and the reader's own slots added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register(pub u16);

impl Register {
    pub const VCC: Self = Self(106);
    pub const FIRST_TEMPORARY: Self = Self(108);
    pub const M0: Self = Self(125);
    pub const EXEC: Self = Self(126);
    pub const EXEC_HIGH: Self = Self(127);
    pub const SCC: Self = Self(128);
    pub const FIRST_VECTOR: Self = Self(256);
    /// CDNA's second file of vector registers.
    pub const FIRST_ACCUMULATOR: Self = Self(512);
    /// From here on, each stands for a lane that a scalar is spilt to.
    pub const FIRST_SLOT: Self = Self(768);

    pub fn is_vector(self) -> bool {
        (Self::FIRST_VECTOR..Self::FIRST_SLOT).contains(&self)
    }

    /// Whether it is one of the trap handler's.
    pub fn is_temporary(self) -> bool {
        (Self::FIRST_TEMPORARY..Self::FIRST_TEMPORARY.plus(16)).contains(&self)
    }

    /// The first register of its pair.
    pub fn pair(self) -> Self {
        Self(self.0 & !1)
    }

    pub fn plus(self, count: u16) -> Self {
        Self(self.0 + count)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = FILES.iter().find(|&&(_, first, size)| (first..first.plus(size)).contains(self));
        match (file, NAMED_REGISTERS.iter().find(|&&(_, register, _)| register == *self)) {
            (Some((prefix, first, _)), _) => write!(f, "{prefix}{}", self.0 - first.0),
            (_, Some((name, ..))) => f.write_str(name),
            _ => write!(f, "register {}", self.0),
        }
    }
}

/// Where the program counter and an offset lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address<'a> {
    Named(&'a str, i64),
    /// The entry of the global offset table for this symbol.
    TableEntry(&'a str),
    Absolute(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    /// The first, and how many.
    Registers(Register, u16),
    /// A register, and whether it is the upper half.
    Half(Register, bool),
    Integer(i64),
    /// The bits of a double.
    Float(u64),
    /// `null` or `off`.
    Nothing,
    Name(&'a str),
    Address(Address<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand<'a> {
    pub value: Value<'a>,
    pub is_negated: bool,
    pub is_absolute: bool,
}

#[derive(Clone, Debug)]
pub struct Instruction<'a> {
    /// Without the suffix that names its encoding.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
    /// Each name, with what follows its colon.
    pub modifiers: Vec<(&'a str, &'a str)>,
    /// What is issued together with it.
    pub partner: Option<Box<Instruction<'a>>>,
    pub position: Position,
    pub address: Option<u64>,
    pub dialect: Dialect,
}

const NAMED_REGISTERS: &[(&str, Register, u16)] = &[
    ("vcc_lo", Register::VCC, 1),
    ("vcc_hi", Register(107), 1),
    ("vcc", Register::VCC, 2),
    ("m0", Register::M0, 1),
    ("exec_lo", Register::EXEC, 1),
    ("exec_hi", Register::EXEC_HIGH, 1),
    ("exec", Register::EXEC, 2),
    ("flat_scratch_lo", Register(130), 1),
    ("flat_scratch_hi", Register(131), 1),
];
/// Each prefix, with its first register and how many there are.
const FILES: &[(&str, Register, u16)] = &[
    ("v", Register::FIRST_VECTOR, 256),
    ("s", Register(0), 106),
    ("ttmp", Register::FIRST_TEMPORARY, 16),
    ("a", Register::FIRST_ACCUMULATOR, 256),
];

/// The top bits of the encoding that has `op_sel`.
const VOP3: u32 = 0b11_0101;
static HALF_CHOICES: LazyLock<[String; 16]> =
    LazyLock::new(|| std::array::from_fn(|bits| format!("{:?}", [0, 1, 2, 3].map(|at| bits >> at & 1))));
/// What LLVM 19 writes after `v128` and up, where the encoding means the upper half of `v0` and up.
const UPPER_HALF: &str = "/*Invalid register, operand has 'VS_32_Lo128' register class*/";

impl<'a> Instruction<'a> {
    pub fn parse(statement: &Statement<'a>) -> Self {
        let one = |text| Self::parse_one(text, statement);
        match statement.text.split_once("::") {
            Some((first, second)) => Self { partner: Some(Box::new(one(second))), ..one(first) },
            None => one(statement.text),
        }
    }

    fn parse_one(text: &'a str, statement: &Statement) -> Self {
        let (name, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        let opcode = ["_dpp", "_e32", "_e64"].iter().fold(name, |name, it| name.strip_suffix(it).unwrap_or(name));
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        for piece in split_outside_brackets(rest, |it| it == ',') {
            for (index, word) in split_outside_brackets(piece, char::is_whitespace).enumerate() {
                match word.split_once(':').filter(|(name, _)| !name.contains('[')) {
                    Some(modifier) => modifiers.push(modifier),
                    None if index > 0 => modifiers.push((word, "")),
                    None => operands.push(Operand::parse(word)),
                }
            }
        }
        let halves = statement
            .encoding
            .filter(|word| !statement.dialect.is_cdna() && word >> 26 == VOP3 && opcode.contains("16"))
            .map_or(0, |word| word >> 11 & 15);
        if halves != 0 && modifiers.iter().all(|&(name, _)| name != "op_sel") {
            // LLVM 19 leaves these bits out for instructions that it would not itself set them on.
            modifiers.push(("op_sel", &HALF_CHOICES[halves as usize]));
        }
        let &Statement { position, address, dialect, .. } = statement;
        let mut instruction = Self { opcode, operands, modifiers, partner: None, position, address, dialect };
        if dialect.is_cdna() {
            cdna::respell(&mut instruction);
        }
        instruction
    }

    /// Another instruction in its place.
    pub fn replace(&mut self, opcode: &'a str, values: &[Value<'a>]) {
        self.opcode = opcode;
        self.operands = values.iter().map(|&value| Operand { value, is_negated: false, is_absolute: false }).collect();
        self.modifiers.clear();
    }

    pub fn value(&self, index: usize) -> Option<Value<'a>> {
        self.operands.get(index).map(|operand| operand.value)
    }

    /// The first register of this operand.
    pub fn register(&self, index: usize) -> Option<Register> {
        self.operands.get(index)?.registers().next()
    }

    /// It and its partner.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.partner.as_deref())
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.position, message)
    }
}

fn split_outside_brackets(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_comment) = (0i64, false);
    let separates = move |character| {
        depth += i64::from(matches!(character, '(' | '[')) - i64::from(matches!(character, ')' | ']'));
        is_comment ^= character == '*';
        depth == 0 && !is_comment && is_separator(character)
    };
    text.split(separates).map(str::trim).filter(|piece| !piece.is_empty())
}

impl<'a> Operand<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let within = |text: &'a str, open: &str, close: char| text.strip_prefix(open)?.strip_suffix(close);
        let signed = text.strip_prefix('-').filter(|rest| !rest.starts_with(|it: char| it.is_ascii_digit()));
        let negated = signed.or(within(text, "neg(", ')'));
        let text = negated.unwrap_or(text);
        let absolute = within(text, "|", '|').or(within(text, "abs(", ')'));
        let text = absolute.unwrap_or(text);
        let value = registers(text).or_else(|| number(text)).unwrap_or(match text {
            "null" | "off" => Value::Nothing,
            _ => Value::Name(text),
        });
        Self { value, is_negated: negated.is_some(), is_absolute: absolute.is_some() }
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        let (first, count) = match self.value {
            Value::Registers(first, count) => (first, count),
            Value::Half(register, _) => (register, 1),
            _ => (Register(0), 0),
        };
        (0..count).map(move |index| first.plus(index))
    }
}

fn number(text: &str) -> Option<Value<'static>> {
    let float = || text.parse::<f64>().ok().filter(|_| text.contains('.')).map(|it| Value::Float(it.to_bits()));
    // A literal that an inline constant could hold. As a double's high word, only zero would mean the same as that constant.
    let literal = || integer(text.strip_prefix("lit(")?.strip_suffix(')')?).filter(|&it| it == 0 || it > 64);
    integer(text).or_else(literal).map(Value::Integer).or_else(float)
}

fn registers(text: &str) -> Option<Value<'static>> {
    if let Some(name) = text.strip_suffix(UPPER_HALF) {
        let index = name.strip_prefix('v')?.parse::<u8>().ok()?.checked_sub(128)?;
        return Some(Value::Half(Register::FIRST_VECTOR.plus(index.into()), true));
    }
    if let Some(&(_, first, count)) = NAMED_REGISTERS.iter().find(|&&(name, ..)| name == text) {
        return Some(Value::Registers(first, count));
    }
    let (rest, start, size) =
        FILES.iter().find_map(|&(prefix, start, size)| Some((text.strip_prefix(prefix)?, start, size)))?;
    let index = |digits: &str| digits.parse::<u16>().ok().filter(|&index| index < size);
    if let Some((digits, half @ ("l" | "h"))) = rest.split_once('.') {
        return Some(Value::Half(start.plus(index(digits)?), half == "h"));
    }
    let range = rest.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(rest);
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last) = (index(first)?, index(last)?);
    Some(Value::Registers(start.plus(first), last.checked_sub(first)? + 1))
}
