//! The parser's state, and its steps through the tokens.

use std::collections::{BTreeMap, BTreeSet};

use reloom_ir::Diagnostic;

use super::Names;
use super::tokens::{Token, is_word};
use super::types::Base;

pub type Parsed<T = ()> = Result<T, Diagnostic>;

/// Of pointers, arrays and structs within one type, and of brackets.
pub const DEEPEST: usize = 64;

/// A bracket after one of these opens no list of parameters.
const ATTRIBUTES: [&str; 7] =
    ["__align__", "alignas", "__attribute__", "(", "__launch_bounds__", "__maxnreg__", "__cluster_dims__"];

#[derive(Default)]
pub struct Parser<'t> {
    pub tokens: &'t [Token<'t>],
    /// Types and constants go by their last names, whatever their namespaces.
    pub types: BTreeMap<&'t str, Base>,
    pub constants: BTreeMap<&'t str, i64>,
    pub struct_names: BTreeSet<String>,
    /// The blocks that are open. One for `extern "C"` has no name.
    pub namespaces: Vec<String>,
    pub depth: usize,
    pub names: Names,
}

impl<'t> Parser<'t> {
    pub fn peek(&self) -> Token<'t> {
        self.tokens[0]
    }

    /// The text of the token that is this many further on.
    pub fn ahead(&self, count: usize) -> &'t str {
        self.tokens.get(count).map_or("", |it| it.text)
    }

    pub fn next(&mut self) -> Token<'t> {
        let token = self.peek();
        self.tokens = &self.tokens[usize::from(self.tokens.len() > 1)..];
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek().text == text && self.next().text == text
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let Token { text, position } = self.peek();
        let found = if text.is_empty() { "the end of the file".into() } else { format!("`{}`", text.escape_debug()) };
        Diagnostic::new(position, format!("expected {wanted}, found {found}"))
    }

    pub fn unsupported(&self, what: &str, help: &str) -> Diagnostic {
        Diagnostic::new(self.peek().position, format!("a names file cannot have {what}")).with_help(help)
    }

    pub fn expect(&mut self, text: &str) -> Parsed {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn is_at_name(&self) -> bool {
        self.peek().text.starts_with(|it: char| is_word(it) && !it.is_ascii_digit())
    }

    pub fn name(&mut self) -> Parsed<Token<'t>> {
        if self.is_at_name() { Ok(self.next()) } else { Err(self.unexpected("a name")) }
    }

    /// The parts of `a::b::c`.
    pub fn path(&mut self) -> Parsed<Vec<&'t str>> {
        let mut parts = vec![self.name()?.text];
        while self.eat("::") {
            parts.push(self.name()?.text);
        }
        Ok(parts)
    }

    pub fn last_name(&mut self) -> Parsed<&'t str> {
        Ok(self.path()?.pop().unwrap_or_default())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == DEEPEST {
            return Err(Diagnostic::new(
                self.peek().position,
                format!("this is past the limit of nesting {DEEPEST} deep"),
            ));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Passes one token, or all that it opens.
    pub fn skip_group(&mut self) -> Parsed {
        let mut open = 0_usize;
        loop {
            match self.peek().text {
                "(" | "[" | "{" => open += 1,
                ")" | "]" | "}" if open > 0 => open -= 1,
                "" | ")" | "]" | "}" => {
                    return Err(self.unexpected(if open > 0 { "a closing bracket" } else { "`;`" }));
                }
                _ => {}
            }
            self.next();
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// Passes a declaration that says nothing of a kernel or a layout, up to its `;` or the end of its body.
    pub fn skip_declaration(&mut self) -> Parsed {
        while !self.eat(";") {
            let is_body = self.peek().text == "{";
            self.skip_group()?;
            // A constructor may have braces before its body too.
            if is_body && !matches!(self.peek().text, "," | "{") {
                break;
            }
        }
        Ok(())
    }

    /// The tokens of this declaration up to its parameters, if it is of a function.
    pub fn function_head(&self) -> Option<&'t [Token<'t>]> {
        let is_attribute = |at: usize| at > 0 && ATTRIBUTES.contains(&self.ahead(at - 1));
        let is_end = |&at: &usize| match self.ahead(at) {
            "(" => !is_attribute(at),
            text => ["", ";", "{", "}", "=", "[", "#", "operator"].contains(&text),
        };
        let end = (0..).find(is_end)?;
        let is_pointer = self.ahead(end) == "(" && self.ahead(end + 1) == "*";
        (["(", "operator"].contains(&self.ahead(end)) && !is_pointer).then(|| &self.tokens[..end])
    }
}
