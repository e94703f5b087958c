//! A cursor over tokens, shared by the parts of the grammar.

use reloom_ir::Diagnostic;

use super::{Lexer, Parsed, Token, TokenKind};
use crate::MAX_NESTING;

#[derive(Clone, Debug)]
pub struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The next token, not yet consumed.
    pub token: Token<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Lexer::new(text);
        Self { token: lexer.next_token(), lexer, depth: 0 }
    }

    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.lexer.next_token())
    }

    pub fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    pub fn at_end(&self) -> bool {
        self.token.kind == TokenKind::End
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn word(&mut self, what: &str) -> Parsed<Token<'a>> {
        if self.token.kind == TokenKind::Word { Ok(self.advance()) } else { Err(self.unexpected(what)) }
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        if self.at_end() {
            return self.token.error(format!("expected {wanted}, but the input ends")).with_help("is it cut short?");
        }
        if self.token.kind == TokenKind::UnclosedComment {
            return self.token.error("this comment is never closed");
        }
        let found: String = self.token.text.chars().take(40).collect();
        self.token.error(format!("expected {wanted}, found `{}`", found.escape_debug()))
    }

    /// Drops the next token and the rest of its line.
    pub fn skip_line(&mut self) {
        self.lexer.skip_line();
        self.advance();
    }

    /// From the next token to the end of its line.
    pub fn rest_of_line(&self) -> &'a str {
        self.lexer.line_from(self.token)
    }

    /// Items between commas, and then `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Runs a rule that may recurse.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(too_deep(self.token));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }
}

pub fn too_deep(token: Token) -> Diagnostic {
    token.error(format!("this is past the limit of nesting {MAX_NESTING} deep"))
}
