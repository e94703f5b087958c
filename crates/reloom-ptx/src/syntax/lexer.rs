//! Splits text into tokens that borrow from it. Any text will do: what is not PTX comes out as punctuation.

use reloom_ir::{Diagnostic, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name with any dotted suffixes: `%tid.x`, `ld.shared::cta.b32`.
    Word,
    /// One dotted name: `.reg`.
    Directive,
    Number,
    /// With its quotes.
    String,
    /// One character, or a shift operator.
    Punctuation,
    /// A `/*` and all the rest of the text.
    UnclosedComment,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub position: Position,
}

impl Token<'_> {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.position, message)
    }
}

#[derive(Clone, Debug)]
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
    line: u32,
    line_start: usize,
}

fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0, line: 1, line_start: 0 }
    }

    pub fn next_token(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.at;
        let kind = match self.peek(0) {
            _ if start >= self.text.len() => TokenKind::End,
            b'0'..=b'9' => self.number(),
            b'.' if self.peek(1).is_ascii_digit() => self.number(),
            b'.' if continues_name(self.peek(1)) => {
                self.suffix();
                TokenKind::Directive
            }
            b'%' if continues_name(self.peek(1)) => self.word(),
            first if continues_name(first) => self.word(),
            b'"' => self.string(),
            b'/' if self.peek(1) == b'*' => {
                self.at = self.text.len();
                TokenKind::UnclosedComment
            }
            first => {
                let is_shift = matches!(first, b'<' | b'>') && self.peek(1) == first;
                self.at += if is_shift { 2 } else { self.text[start..].chars().next().map_or(1, char::len_utf8) };
                TokenKind::Punctuation
            }
        };
        let length = if kind == TokenKind::UnclosedComment { "/*".len() } else { self.at - start };
        let (column, length) = ((start - self.line_start + 1) as u32, length as u32);
        Token { kind, text: &self.text[start..self.at], position: Position { line: self.line, column, length } }
    }

    /// Moves to the end of the line without reading it as tokens.
    pub fn skip_line(&mut self) {
        self.at = self.text[self.at..].find('\n').map_or(self.text.len(), |length| self.at + length);
    }

    /// The line that the last token is on, from that token's start.
    pub fn line_from(&self, token: Token) -> &'a str {
        let rest = &self.text[self.at - token.text.len()..];
        rest.split_once('\n').map_or(rest, |(line, _)| line)
    }

    fn peek(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        self.at += self.text.as_bytes()[self.at..].iter().take_while(|&&byte| accept(byte)).count();
    }

    fn skip_byte(&mut self) {
        if self.peek(0) == b'\n' {
            (self.line, self.line_start) = (self.line.saturating_add(1), self.at + 1);
        }
        self.at += 1;
    }

    fn skip_blanks(&mut self) {
        while self.at < self.text.len() {
            match self.peek(0) {
                // PTX cut out of a binary ends in a zero byte.
                b' ' | b'\t' | b'\r' | b'\n' | 0x0c | 0 => self.skip_byte(),
                b'/' if self.peek(1) == b'/' => self.skip_line(),
                b'/' if self.peek(1) == b'*' => {
                    let Some(end) = self.text[self.at + 2..].find("*/").map(|at| self.at + at + 4) else { break };
                    while self.at < end {
                        self.skip_byte();
                    }
                }
                _ => break,
            }
        }
    }

    fn word(&mut self) -> TokenKind {
        self.at += 1;
        self.skip_while(continues_name);
        while self.peek(0) == b'.' && continues_name(self.peek(1)) {
            self.suffix();
        }
        TokenKind::Word
    }

    fn suffix(&mut self) {
        self.at += 1;
        self.skip_while(continues_name);
        while (self.peek(0), self.peek(1)) == (b':', b':') {
            self.at += 2;
            self.skip_while(continues_name);
        }
    }

    fn number(&mut self) -> TokenKind {
        let is_decimal = !(self.peek(0) == b'0' && b"xXfFdDbB".contains(&self.peek(1)));
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let at_exponent = matches!(self.text.as_bytes()[self.at - 1], b'e' | b'E');
        if is_decimal && at_exponent && matches!(self.peek(0), b'+' | b'-') {
            self.at += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        TokenKind::Number
    }

    fn string(&mut self) -> TokenKind {
        self.at += 1;
        while self.at < self.text.len() && !matches!(self.peek(0), b'"' | b'\n') {
            self.at += 1 + usize::from(self.peek(0) == b'\\' && matches!(self.peek(1), b'"' | b'\\'));
        }
        self.at += usize::from(self.peek(0) == b'"');
        TokenKind::String
    }
}
