//! The little of C++ that declares structs and kernels.

use std::collections::BTreeMap;
use std::sync::Arc;

use reloom_ir::Diagnostic;
use reloom_ir::tree::{Declaration, Field, Record, SourceType};

use super::tokens::{Token, is_word};
use super::{Names, Old, Prototype, Renaming};

type Parsed<T = ()> = Result<T, Diagnostic>;

const LARGEST: u64 = u32::MAX as u64;
/// Of pointers, arrays and structs within one type.
const DEEPEST: usize = 64;

/// They say nothing of a layout. Whether a pointer may be `__restrict__` is for the code to show.
const QUALIFIERS: [&str; 4] = ["const", "__restrict__", "__restrict", "__grid_constant__"];
const INTEGER_WORDS: [&str; 6] = ["unsigned", "signed", "char", "short", "long", "int"];
const ALIASES: [(&str, &str); 14] = [
    ("int8_t", "signed char"),
    ("uint8_t", "unsigned char"),
    ("int16_t", "short"),
    ("uint16_t", "unsigned short"),
    ("int32_t", "int"),
    ("uint32_t", "unsigned int"),
    ("int64_t", "long"),
    ("uint64_t", "unsigned long"),
    ("size_t", "unsigned long"),
    ("ptrdiff_t", "long"),
    ("half", "__half"),
    ("half2", "__half2"),
    ("nv_bfloat16", "__nv_bfloat16"),
    ("nv_bfloat162", "__nv_bfloat162"),
];

struct Parser<'t> {
    tokens: &'t [Token<'t>],
    types: BTreeMap<&'t str, Base>,
    names: Names,
}

#[derive(Clone)]
struct Base {
    ty: SourceType,
    is_const: bool,
    depth: usize,
}

pub fn parse(tokens: &[Token]) -> Parsed<Names> {
    let mut parser = Parser { tokens, types: BTreeMap::new(), names: Names::default() };
    while !parser.peek().text.is_empty() {
        parser.item()?;
    }
    Ok(parser.names)
}

impl<'t> Parser<'t> {
    fn peek(&self) -> Token<'t> {
        self.tokens[0]
    }

    fn next(&mut self) -> Token<'t> {
        let token = self.peek();
        self.tokens = &self.tokens[usize::from(self.tokens.len() > 1)..];
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        self.peek().text == text && self.next().text == text
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let Token { text, position } = self.peek();
        let found = if text.is_empty() { "the end of the file".into() } else { format!("`{}`", text.escape_debug()) };
        Diagnostic::new(position, format!("expected {wanted}, found {found}"))
    }

    fn expect(&mut self, text: &str) -> Parsed {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn is_at_name(&self) -> bool {
        self.peek().text.starts_with(|it: char| is_word(it) && !it.is_ascii_digit())
    }

    fn name(&mut self) -> Parsed<Token<'t>> {
        if self.is_at_name() { Ok(self.next()) } else { Err(self.unexpected("a name")) }
    }

    fn qualified_name(&mut self) -> Parsed<String> {
        let mut name = self.name()?.text.to_owned();
        while self.eat("::") {
            name = format!("{name}::{}", self.name()?.text);
        }
        Ok(name)
    }

    fn number(&mut self) -> Parsed<u32> {
        let number =
            self.peek().text.parse().ok().filter(|&it| it > 0).ok_or_else(|| self.unexpected("a positive number"))?;
        self.next();
        Ok(number)
    }

    fn item(&mut self) -> Parsed {
        match self.peek().text {
            "#" => return self.directive(),
            "struct" => self.record()?,
            "typedef" => {
                self.next();
                let base = self.base()?;
                let (name, ty) = self.declarator(&base)?;
                self.types.insert(name.ok_or_else(|| self.unexpected("a name"))?, ty);
            }
            "using" => {
                self.next();
                let (name, (), base) = (self.name()?, self.expect("=")?, self.base()?);
                let (_, ty) = self.declarator(&base)?;
                self.types.insert(name.text, ty);
            }
            "extern" | "__global__" | "void" => self.prototype()?,
            _ => return Err(self.unexpected("a struct, a kernel's declaration, a type's alias or `#pragma rename`")),
        }
        self.expect(";")
    }

    fn directive(&mut self) -> Parsed {
        let line = self.next().position.line;
        let is_on_line = |this: &Self| this.peek().position.line == line && !this.peek().text.is_empty();
        // The types of the standard headers are known without them.
        if self.eat("include") {
            while is_on_line(self) {
                self.next();
            }
            return Ok(());
        }
        self.expect("pragma")?;
        if self.eat("once") {
            return Ok(());
        }
        self.expect("rename")?;
        let kernel = self.qualified_name()?;
        loop {
            let position = self.peek().position;
            let old = if self.eat("@") { Old::Line(self.number()?) } else { Old::Name(self.name()?.text.into()) };
            let ((), new) = (self.expect("=")?, self.name()?.text.into());
            self.names.renamings.push(Renaming { kernel: kernel.clone(), position, old, new });
            if !is_on_line(self) {
                return Ok(());
            }
        }
    }

    fn record(&mut self) -> Parsed {
        self.next();
        let mut align = 1;
        if self.eat("__align__") || self.eat("alignas") {
            self.expect("(")?;
            if !self.peek().text.parse().is_ok_and(u16::is_power_of_two) {
                return Err(self.unexpected("a power of two"));
            }
            (align, ()) = (self.number()?, self.expect(")")?);
        }
        let Token { text: name, position } = self.name()?;
        if !Record::may_be_named(name) || self.named_type(name).is_some() {
            return Err(Diagnostic::new(position, format!("the name `{name}` is taken")));
        }
        self.expect("{")?;
        let (mut fields, mut end, mut depth) = (Vec::new(), 0_u64, 0);
        while !self.eat("}") {
            let base = self.base()?;
            loop {
                let start = self.peek().position;
                let (Some(name), Base { ty, depth: own, .. }) = self.declarator(&base)? else {
                    return Err(self.unexpected("a name"));
                };
                let offset = end.next_multiple_of(ty.align().into());
                (end, align, depth) = (offset + ty.size(), align.max(ty.align()), depth.max(own + 1));
                if ty.size() == 0 || end > LARGEST {
                    return Err(Diagnostic::new(start, "this field has no size, or ends past 4 GiB"));
                }
                fields.push(Field { name: name.into(), offset, ty });
                if !self.eat(",") {
                    break self.expect(";")?;
                }
            }
        }
        let record = Record { name: name.into(), size: end.max(1).next_multiple_of(align.into()), align, fields };
        self.types.insert(name, Base { ty: SourceType::Record(Arc::new(record)), is_const: false, depth });
        Ok(())
    }

    fn prototype(&mut self) -> Parsed {
        if self.eat("extern") {
            ["\"", "C", "\""].into_iter().try_for_each(|it| self.expect(it))?;
        }
        self.eat("__global__");
        self.expect("void")?;
        // The input says what the bounds are.
        if self.eat("__launch_bounds__") {
            while !matches!(self.next().text, ")" | "") {}
        }
        let (position, kernel, ()) = (self.peek().position, self.qualified_name()?, self.expect("(")?);
        let mut parameters = Vec::new();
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
            parameters.push((Declaration { name: name.unwrap_or_default().into(), ty }, position));
        }
        self.names.prototypes.push(Prototype { kernel, position, parameters });
        Ok(())
    }

    /// Whether `const` is among them.
    fn qualifiers(&mut self) -> bool {
        let mut is_const = false;
        while QUALIFIERS.contains(&self.peek().text) {
            is_const |= self.next().text == "const";
        }
        is_const
    }

    fn named_type(&self, name: &str) -> Option<Base> {
        let spelling = ALIASES.iter().find(|it| it.0 == name).map_or(name, |it| it.1);
        let builtin = SourceType::builtin(spelling).map(|ty| Base { ty, is_const: false, depth: 0 });
        self.types.get(name).cloned().or(builtin)
    }

    fn base(&mut self) -> Parsed<Base> {
        let (is_const, mut words) = (self.qualifiers(), Vec::new());
        self.eat("struct");
        if self.eat("std") {
            self.expect("::")?;
        }
        let position = self.peek().position;
        while INTEGER_WORDS.contains(&self.peek().text) {
            words.push(self.next().text);
        }
        let name = if words.is_empty() {
            self.name().map_err(|_| self.unexpected("a type"))?.text.into()
        } else {
            integer(words)
        };
        let unknown = || {
            Diagnostic::new(position, format!("there is no type `{name}`"))
                .with_help("define a struct or an alias before it is used; a pointer to anything else is a `void*`")
        };
        let base = self.named_type(&name).ok_or_else(unknown)?;
        Ok(Base { is_const: self.qualifiers() || is_const || base.is_const, ..base })
    }

    fn declarator(&mut self, base: &Base) -> Parsed<(Option<&'t str>, Base)> {
        let (Base { mut ty, mut is_const, mut depth }, start) = (base.clone(), self.peek().position);
        while depth <= DEEPEST && self.eat("*") {
            (ty, is_const, depth) = (SourceType::Pointer { to: Box::new(ty), is_const }, self.qualifiers(), depth + 1);
        }
        let (name, mut lengths) = (self.is_at_name().then(|| self.next().text), Vec::new());
        while self.eat("[") {
            lengths.push(if self.peek().text == "]" { 0 } else { self.number()? });
            self.expect("]")?;
        }
        depth += lengths.len();
        let size = lengths.iter().try_fold(ty.size(), |size, &it| size.checked_mul(it.max(1).into()));
        if depth > DEEPEST || size.is_none_or(|it| it > LARGEST) {
            return Err(Diagnostic::new(
                start,
                format!("this type is past the limit of 4 GiB, or of nesting {DEEPEST} deep"),
            ));
        }
        let ty = lengths.into_iter().rev().fold(ty, |element, it| SourceType::Array(Box::new(element), it.into()));
        Ok((name, Base { ty, is_const, depth }))
    }
}

/// As a demangler spells it: `long unsigned int` is `unsigned long`.
fn integer(mut words: Vec<&str>) -> String {
    words.retain(|&it| it != "int");
    words.sort_by_key(|it| !it.ends_with("signed"));
    if words.iter().all(|it| it.ends_with("signed")) {
        words.push("int");
    }
    let is_char = words.contains(&"char");
    words.retain(|&it| it != "signed" || is_char);
    words.join(" ")
}
