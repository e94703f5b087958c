//! The statements of a function.

use reloom_ir::{Diagnostic, Position};
use smallvec::SmallVec;

use super::parser::{Parser, too_deep};
use super::{Literal, Parsed, StateSpace, Token, TokenKind, Variable};
use crate::{MAX_INSTRUCTIONS, MAX_NESTING};

#[derive(Debug)]
pub enum Statement<'a> {
    /// A `{`, with the labels that are defined directly inside it.
    Open(Vec<Token<'a>>),
    Close(Position),
    Label(Token<'a>),
    /// `name: .branchtargets ...`
    Targets(&'a str, Vec<Token<'a>>),
    /// `name: .callprototype ...` or `name: .calltargets ...`
    Callable(&'a str, Callable<'a>),
    Declare(Vec<Variable<'a>>),
    NoUnroll,
    Instruction(Instruction<'a>),
}

/// What an indirect call may call.
#[derive(Clone, Debug)]
pub enum Callable<'a> {
    Prototype(Prototype<'a>),
    Targets(Vec<Token<'a>>),
}

#[derive(Clone, Debug)]
pub struct Prototype<'a> {
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: SmallVec<[&'a str; 4]>,
    pub operands: Vec<Operand<'a>>,
    pub position: Position,
}

impl Instruction<'_> {
    /// The opcode with its modifiers.
    pub fn mnemonic(&self) -> String {
        self.modifiers.iter().fold(self.opcode.to_owned(), |text, modifier| text + "." + modifier)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.position, message)
    }
}

#[derive(Clone, Debug)]
pub struct Operand<'a> {
    pub kind: OperandKind<'a>,
    pub position: Position,
}

#[derive(Clone, Debug)]
pub enum OperandKind<'a> {
    /// A register, symbol or label, or the sink `_`.
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `-a`
    Negated(&'a str),
    /// `symbol+4`
    Offset(&'a str, u64),
    Literal(Literal),
    /// `[base+4]`; a texture's has more operands after the first.
    Address {
        base: Option<&'a str>,
        offset: u64,
        more: Box<[Operand<'a>]>,
    },
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
    /// `d|p`
    Pair(Box<[Operand<'a>; 2]>),
}

impl<'a> Operand<'a> {
    pub fn name(&self) -> Option<&'a str> {
        match self.kind {
            OperandKind::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The two sides of `d|p`, or else the operand itself.
    pub fn split_pair(&self) -> (&Self, Option<&Self>) {
        match &self.kind {
            OperandKind::Pair(pair) => (&pair[0], Some(&pair[1])),
            _ => (self, None),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.position, message)
    }
}

/// Everything from the opening brace, where `parser` stands, to its partner.
pub fn parse_body<'a>(mut parser: Parser<'a>) -> Parsed<Vec<Statement<'a>>> {
    let mut statements = Vec::new();
    // Where each enclosing scope's `Open` is.
    let mut open = Vec::new();
    let mut instructions = 0;
    loop {
        let token = parser.token;
        let Some(statement) = parser.statement()? else { continue };
        match statement {
            Statement::Open(_) if open.len() == MAX_NESTING => return Err(too_deep(token)),
            Statement::Open(_) => open.push(statements.len()),
            Statement::Close(_) => drop(open.pop()),
            Statement::Label(label) => {
                if let Some(Statement::Open(labels)) = open.last().map(|&at| &mut statements[at]) {
                    labels.push(label);
                }
            }
            Statement::Instruction(_) if instructions == MAX_INSTRUCTIONS => {
                return Err(token.error("this is past the limit of a million instructions a function"));
            }
            Statement::Instruction(_) => instructions += 1,
            _ => {}
        }
        statements.push(statement);
        if open.is_empty() {
            return Ok(statements);
        }
    }
}

impl<'a> Parser<'a> {
    /// `None` for what does not bear on the code.
    fn statement(&mut self) -> Parsed<Option<Statement<'a>>> {
        let token = self.token;
        if token.kind == TokenKind::Directive {
            return self.directive();
        }
        if token.kind == TokenKind::Word {
            self.advance();
            return if self.eat(":") { self.labelled(token) } else { self.instruction(None, token).map(Some) };
        }
        if !matches!(token.text, "{" | "}" | ";" | "@") {
            return Err(self.unexpected("an instruction"));
        }
        Ok(match self.advance().text {
            "{" => Some(Statement::Open(Vec::new())),
            "}" => Some(Statement::Close(token.position)),
            "@" => {
                let guard = self.simple_operand()?;
                let mnemonic = self.word("an instruction")?;
                Some(self.instruction(Some(guard), mnemonic)?)
            }
            _ => None,
        })
    }

    fn directive(&mut self) -> Parsed<Option<Statement<'a>>> {
        let is_external = self.eat(".extern");
        if StateSpace::named(self.token.text).is_some() {
            return Ok(Some(Statement::Declare(self.variables(is_external)?)));
        }
        if self.eat(".pragma") {
            let pragmas = self.pragmas()?;
            return Ok(pragmas.contains(&"\"nounroll\"").then_some(Statement::NoUnroll));
        }
        if self.debugging()? { Ok(None) } else { Err(self.unexpected("an instruction or a declaration")) }
    }

    /// The strings of a `.pragma`. The manual says that none changes what code means.
    pub fn pragmas(&mut self) -> Parsed<Vec<&'a str>> {
        self.list(";", |parser| match parser.token.kind {
            TokenKind::String => Ok(parser.advance().text),
            _ => Err(parser.unexpected("a string")),
        })
    }

    /// Consumes a `.file` or a `.loc`, if one is next.
    pub fn debugging(&mut self) -> Parsed<bool> {
        if self.eat(".file") {
            while matches!(self.token.kind, TokenKind::Number | TokenKind::String) || self.at(",") {
                self.advance();
            }
            return Ok(true);
        }
        if self.eat(".loc") { self.source_location().map(|()| true) } else { Ok(false) }
    }

    /// It has no terminator, and an instruction may follow on the same line.
    fn source_location(&mut self) -> Parsed<()> {
        loop {
            while self.token.kind == TokenKind::Number {
                self.advance();
            }
            if !self.eat(",") {
                return Ok(());
            }
            if self.word("`function_name` or `inlined_at`")?.text == "function_name" {
                self.advance();
                self.offset()?;
            }
        }
    }

    fn labelled(&mut self, label: Token<'a>) -> Parsed<Option<Statement<'a>>> {
        if self.eat(".branchtargets") {
            return Ok(Some(Statement::Targets(label.text, self.list(";", |parser| parser.word("a label"))?)));
        }
        let callable = if self.eat(".calltargets") {
            Callable::Targets(self.list(";", |parser| parser.word("a function"))?)
        } else if self.eat(".callprototype") {
            Callable::Prototype(self.prototype()?)
        } else {
            return Ok(Some(Statement::Label(label)));
        };
        Ok(Some(Statement::Callable(label.text, callable)))
    }

    fn prototype(&mut self) -> Parsed<Prototype<'a>> {
        let results = self.parameters()?;
        self.expect("_")?;
        let parameters = self.parameters()?;
        while !self.eat(";") {
            self.convention()?;
        }
        Ok(Prototype { results, parameters })
    }

    fn instruction(&mut self, guard: Option<Operand<'a>>, mnemonic: Token<'a>) -> Parsed<Statement<'a>> {
        let mut parts = mnemonic.text.split('.');
        let opcode = parts.next().unwrap_or_default();
        let mut modifiers: SmallVec<_> = parts.collect();
        while self.token.kind == TokenKind::Directive {
            modifiers.push(&self.advance().text[1..]);
        }
        let operands = self.list(";", |parser| parser.operand(opcode == "call"))?;
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands, position: mnemonic.position }))
    }

    fn operand(&mut self, in_call: bool) -> Parsed<Operand<'a>> {
        let position = self.token.position;
        let first = if self.eat("{") {
            Operand { kind: OperandKind::Vector(self.list("}", Self::simple_operand)?), position }
        } else if in_call && self.eat("(") {
            Operand { kind: OperandKind::List(self.list(")", Self::simple_operand)?), position }
        } else if self.eat("[") {
            Operand { kind: self.nested(Self::address)?, position }
        } else {
            self.simple_operand()?
        };
        if self.eat("|") {
            return Ok(Operand { kind: OperandKind::Pair(Box::new([first, self.simple_operand()?])), position });
        }
        Ok(first)
    }

    fn at_name(&self) -> bool {
        self.token.kind == TokenKind::Word && !self.at("WARP_SZ")
    }

    fn simple_operand(&mut self) -> Parsed<Operand<'a>> {
        let token = self.token;
        if self.at_name() {
            self.advance();
            let kind = match self.offset()? {
                0 => OperandKind::Name(token.text),
                offset => OperandKind::Offset(token.text, offset),
            };
            return Ok(Operand { kind, position: token.position });
        }
        if matches!(token.text, "!" | "-") {
            let mut ahead = self.clone();
            ahead.advance();
            if ahead.at_name() {
                let name = ahead.advance();
                *self = ahead;
                let kind = if token.text == "!" { OperandKind::Not } else { OperandKind::Negated };
                return Ok(Operand { kind: kind(name.text), position: name.position });
            }
        }
        if token.kind != TokenKind::Number && !matches!(token.text, "!" | "-" | "+" | "~" | "(" | "WARP_SZ") {
            return Err(self.unexpected("an operand"));
        }
        Ok(Operand { kind: OperandKind::Literal(self.constant()?), position: token.position })
    }

    fn address(&mut self) -> Parsed<OperandKind<'a>> {
        let (base, offset) =
            if self.at_name() { (Some(self.advance().text), self.offset()?) } else { (None, self.integer()?) };
        let mut more = Vec::new();
        while self.eat(",") {
            more.push(self.operand(false)?);
        }
        self.expect("]")?;
        Ok(OperandKind::Address { base, offset, more: more.into() })
    }
}
