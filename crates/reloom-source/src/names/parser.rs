//! The items of a header: kernels, directives, constants, and what is passed over.

use reloom_ir::tree::{Declaration, SourceType};

use super::cursor::{Parsed, Parser};
use super::tokens::Token;
use super::tokens::unquoted;
use super::types::Base;
use super::{Names, Note, Old, Prototype, Renaming};

const SPECIFIERS: [&str; 9] = [
    "extern",
    "\"C\"",
    "static",
    "inline",
    "void",
    "__global__",
    "__launch_bounds__",
    "__maxnreg__",
    "__cluster_dims__",
];

pub fn parse(tokens: &[Token]) -> Parsed<Names> {
    let mut parser = Parser { tokens, ..Parser::default() };
    while !parser.peek().text.is_empty() {
        parser.item()?;
    }
    Ok(parser.names)
}

impl Parser<'_> {
    pub fn item(&mut self) -> Parsed {
        match self.peek().text {
            "#" => self.directive()?,
            ";" => _ = self.next(),
            "}" if self.namespaces.pop().is_some() => _ = self.next(),
            "namespace" => {
                self.next();
                let path = if self.is_at_name() { self.path()? } else { Vec::new() };
                self.expect("{")?;
                self.namespaces.push(path.join("::"));
            }
            "extern" if self.ahead(2) == "{" => {
                self.tokens = &self.tokens[3..];
                self.namespaces.push(String::new());
            }
            "typedef" | "using" => {
                let is_using = self.next().text == "using";
                self.alias(is_using)?;
            }
            "template" => self.skip_declaration()?,
            _ if let Some(head) = self.function_head() => {
                let is_kernel = head.iter().any(|it| it.text == "__global__");
                if is_kernel { self.prototype()? } else { self.skip_declaration()? }
            }
            "struct" | "class" | "enum" | "union" => {
                self.base()?;
                self.skip_declaration()?;
            }
            _ if self.is_at_name() => self.variable()?,
            _ => return Err(self.unexpected("a declaration")),
        }
        Ok(())
    }

    /// Only the value of an integer constant is kept.
    fn variable(&mut self) -> Parsed {
        let head = self.tokens.iter().take_while(|it| !["=", ";", "{", ""].contains(&it.text)).count();
        let is_integer = !self.tokens[..head].iter().any(|it| ["float", "double"].contains(&it.text));
        if is_integer && self.ahead(head) == "=" {
            let name = self.ahead(head - 1);
            let mut value = Parser {
                tokens: &self.tokens[head + 1..],
                constants: std::mem::take(&mut self.constants),
                ..Parser::default()
            };
            let found = value.constant().ok().filter(|_| value.eat(";"));
            self.constants = value.constants;
            self.constants.extend(found.map(|it| (name, it)));
        }
        self.skip_declaration()
    }

    fn directive(&mut self) -> Parsed {
        let (mut last, mut count) = (self.next().position.line, 0);
        while let Some(token) = self.tokens.get(count).filter(|it| it.position.line <= last && !it.text.is_empty()) {
            (last, count) = (last + u32::from(token.text == "\\"), count + 1);
        }
        let (own, rest) = self.tokens.split_at(count);
        let is_guard = |after: &[Token]| after.iter().map(|it| it.text).take(3).eq(["#", "define", self.ahead(1)]);
        match (self.ahead(0), self.ahead(1)) {
            _ if own.is_empty() => {}
            ("pragma", "rename") => return self.renamings(rest.len()),
            ("pragma", "note") => return self.note(rest.len()),
            ("pragma", "pack") => {
                return Err(self.unsupported("packed structs", "declare their unaligned fields as bytes"));
            }
            ("ifndef", _) if is_guard(rest) => {}
            ("ifdef", "__cplusplus" | "__CUDACC__") => {}
            // The types of the standard headers are known without them.
            ("include" | "pragma" | "endif" | "undef", _) => {}
            ("define", name) if count > 2 => {
                self.tokens = &self.tokens[2..];
                // As in C, a sum without brackets would bind otherwise where it is used.
                let is_whole = count == 3 || self.ahead(0) == "(";
                let value = self.constant().ok().filter(|_| is_whole && self.tokens.len() == rest.len());
                self.constants.extend(value.map(|it| (name, it)));
            }
            ("define", _) => {}
            _ => {
                return Err(
                    self.unsupported("a conditional other than an include guard", "keep only the lines that apply")
                );
            }
        }
        self.tokens = rest;
        Ok(())
    }

    /// Up to where `left` tokens are left.
    fn renamings(&mut self, left: usize) -> Parsed {
        self.tokens = &self.tokens[2..];
        let kernel = self.path()?.join("::");
        loop {
            let position = self.peek().position;
            let old = if self.eat("@") { Old::Line(self.positive()?) } else { Old::Name(self.name()?.text.into()) };
            let ((), new) = (self.expect("=")?, self.name()?.text.into());
            self.names.renamings.push(Renaming { kernel: kernel.clone(), position, old, new });
            while self.eat(",") || self.eat("\\") {}
            if self.tokens.len() <= left {
                return Ok(());
            }
        }
    }

    fn note(&mut self, left: usize) -> Parsed {
        self.tokens = &self.tokens[2..];
        let (kernel, position) = (self.path()?.join("::"), self.peek().position);
        let occurrence = if self.ahead(0).starts_with(|it: char| it.is_ascii_digit()) { self.positive()? } else { 1 };
        let own = self.tokens.get(..self.tokens.len().saturating_sub(left)).unwrap_or_default();
        let literals: Option<Vec<String>> = own.iter().map(|it| unquoted(it.text)).collect();
        let Some(Ok([code, text])) = literals.map(<[String; 2]>::try_from) else {
            return Err(reloom_ir::Diagnostic::new(
                position,
                "a note needs its code and its text, each in double quotes",
            ));
        };
        self.tokens = &self.tokens[2..];
        self.names.notes.push(Note { kernel, position, occurrence, code, text });
        Ok(())
    }

    fn prototype(&mut self) -> Parsed {
        // The input says what the bounds and the linkage are.
        while SPECIFIERS.contains(&self.peek().text) {
            self.next();
            if self.peek().text == "(" {
                self.skip_group()?;
            }
        }
        let (position, own, ()) = (self.peek().position, self.path()?, self.expect("(")?);
        let around = self.namespaces.iter().map(String::as_str).filter(|it| !it.is_empty());
        let (kernel, mut parameters) = (around.chain(own).collect::<Vec<_>>().join("::"), Vec::new());
        while !self.eat(")") {
            if !parameters.is_empty() {
                self.expect(",")?;
            }
            let (position, base) = (self.peek().position, self.base()?);
            let (name, ty) = match self.declarator(&base)? {
                (None, Base { ty: SourceType::Void, .. }) if parameters.is_empty() => continue,
                (name, Base { ty: SourceType::Array(to, _), is_const, .. }) => {
                    (name, SourceType::Pointer { to, is_const })
                }
                (name, Base { ty, .. }) => (name, ty),
            };
            let has_default = self.peek().text == "=";
            while has_default && !matches!(self.peek().text, "," | ")") {
                self.skip_group()?;
            }
            parameters.push((Declaration { name: name.unwrap_or_default().into(), ty }, position));
        }
        self.names.prototypes.push(Prototype { kernel, position, parameters });
        if self.peek().text == "{" { self.skip_group() } else { self.expect(";") }
    }
}
