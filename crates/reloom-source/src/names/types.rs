//! Types, as a header spells and defines them.

use std::sync::Arc;

use reloom_ir::tree::{Field, Record, SourceType};
use reloom_ir::{Diagnostic, Sign, Type};

use super::cursor::{DEEPEST, Parsed, Parser};

const LARGEST: u64 = u32::MAX as u64;

/// They say nothing of a layout. Whether a pointer is `__restrict__` or `volatile` is for the code to show.
const QUALIFIERS: [&str; 6] = ["const", "volatile", "mutable", "__restrict__", "__restrict", "__grid_constant__"];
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

const AS_BYTES: &str = "declare one field of that size in its place";

#[derive(Clone)]
pub struct Base {
    pub ty: SourceType,
    pub is_const: bool,
    depth: usize,
}

impl From<SourceType> for Base {
    fn from(ty: SourceType) -> Self {
        Self { ty, is_const: false, depth: 0 }
    }
}

/// A struct whose fields are being read.
struct Layout {
    fields: Vec<Field>,
    end: u64,
    align: u32,
    depth: usize,
}

impl<'t> Parser<'t> {
    /// A `typedef` or a `using`, from its second word.
    pub fn alias(&mut self, is_using: bool) -> Parsed {
        if is_using && self.ahead(1) != "=" {
            return self.skip_declaration();
        }
        let mut given = is_using.then(|| [self.next().text, self.next().text][0]);
        let base = self.base()?;
        loop {
            let (name, ty) = self.declarator(&base)?;
            self.types.insert(given.take().or(name).ok_or_else(|| self.unexpected("a name"))?, ty);
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    pub fn base(&mut self) -> Parsed<Base> {
        let is_const = self.qualifiers();
        let base = match self.peek().text {
            "struct" | "class" => self.nested(Self::record)?,
            "enum" => self.nested(Self::enumeration)?,
            "union" => return Err(self.unsupported("a union", AS_BYTES)),
            _ => self.named()?,
        };
        Ok(Base { is_const: self.qualifiers() || is_const || base.is_const, ..base })
    }

    fn named(&mut self) -> Parsed<Base> {
        let (position, mut words) = (self.peek().position, Vec::new());
        while INTEGER_WORDS.contains(&self.peek().text) {
            words.push(self.next().text);
        }
        let name = match words.is_empty() {
            true => self.last_name().map_err(|_| self.unexpected("a type"))?.into(),
            false => integer(words),
        };
        let spelling = ALIASES.iter().find(|it| it.0 == name).map_or(&*name, |it| it.1);
        let unknown = || {
            Diagnostic::new(position, format!("there is no type `{name}`"))
                .with_help("define it before it is used, and spell a template's instance as a plain struct")
        };
        self.types.get(&*name).cloned().or_else(|| SourceType::builtin(spelling).map(Base::from)).ok_or_else(unknown)
    }

    fn enumeration(&mut self) -> Parsed<Base> {
        self.next();
        let _ = self.eat("class") || self.eat("struct");
        let name = self.is_at_name().then(|| self.next().text);
        let known = name.and_then(|it| self.types.get(it).cloned());
        let int = || SourceType::scalar(Type::I32, Sign::Signed).into();
        let base = if self.eat(":") { self.named()? } else { known.unwrap_or_else(int) };
        let (mut next, has_values) = (0_i64, self.eat("{"));
        while has_values && !self.eat("}") {
            let name = self.name()?.text;
            let value = if self.eat("=") { self.constant()? } else { next };
            self.constants.insert(name, value);
            next = value.saturating_add(1);
            if self.peek().text != "}" {
                self.expect(",")?;
            }
        }
        self.types.extend(name.map(|it| (it, base.clone())));
        Ok(base)
    }

    /// Until it is defined, a struct is `void`, which can be pointed to.
    fn record(&mut self) -> Parsed<Base> {
        self.next();
        let align = self.alignment()?;
        let (position, own) = (self.peek().position, self.is_at_name().then(|| self.last_name()).transpose()?);
        let known = own.map(|it| self.types.entry(it).or_insert(SourceType::Void.into()).clone());
        if self.peek().text == ":" {
            return Err(self.unsupported("a base class", "make it the first field"));
        } else if !self.eat("{") {
            return known.ok_or_else(|| self.unexpected("`{`"));
        }
        let mut layout = Layout { fields: Vec::new(), end: 0, align, depth: 0 };
        while !self.eat("}") {
            self.member(&mut layout)?;
        }
        let align = layout.align.max(self.alignment()?);
        // One without a name takes that of its alias or its field.
        let name = crate::struct_name(own.unwrap_or(self.peek().text));
        if !self.struct_names.insert(name.clone()) {
            return Err(Diagnostic::new(position, format!("the name `{name}` is taken")));
        }
        let record =
            Record { name, size: layout.end.max(1).next_multiple_of(align.into()), align, fields: layout.fields };
        let base = Base { ty: SourceType::Record(Arc::new(record)), is_const: false, depth: layout.depth };
        self.types.extend(own.map(|it| (it, base.clone())));
        Ok(base)
    }

    fn alignment(&mut self) -> Parsed<u32> {
        if self.peek().text == "__attribute__" {
            return Err(self.unsupported("an attribute on a type", "align it with `alignas`"));
        } else if !self.eat("__align__") && !self.eat("alignas") {
            return Ok(1);
        }
        let ((), position, align, ()) = (self.expect("(")?, self.peek().position, self.positive()?, self.expect(")")?);
        let is_valid = u16::try_from(align).is_ok_and(u16::is_power_of_two);
        if is_valid { Ok(align) } else { Err(Diagnostic::new(position, "this must be a power of two, of 16 bits")) }
    }

    fn member(&mut self, layout: &mut Layout) -> Parsed {
        match self.peek().text {
            "public" | "private" | "protected" if self.ahead(1) == ":" => _ = [self.next(), self.next()],
            "virtual" => {
                return Err(self.unsupported("a virtual function", "give the struct a `void*` as its first field"));
            }
            "#" | ";" | "static" | "typedef" | "using" | "template" | "friend" => self.item()?,
            _ if self.function_head().is_some() => self.skip_declaration()?,
            _ => self.fields(layout)?,
        }
        Ok(())
    }

    fn fields(&mut self, layout: &mut Layout) -> Parsed {
        let (align, is_anonymous) = (self.alignment()?, (self.ahead(0), self.ahead(1)) == ("struct", "{"));
        let base = self.base()?;
        if self.peek().text == ";" && is_anonymous {
            return Err(self.unexpected("a name"));
        }
        while !self.eat(";") {
            let start = self.peek().position;
            let (Some(name), Base { ty, depth, .. }) = self.declarator(&base)? else {
                return Err(self.unexpected("a name"));
            };
            if self.peek().text == ":" {
                return Err(self.unsupported("a bit field", AS_BYTES));
            }
            let offset = layout.end.next_multiple_of(ty.align().max(align).into());
            (layout.end, layout.align) = (offset + ty.size(), layout.align.max(ty.align()).max(align));
            layout.depth = layout.depth.max(depth + 1);
            if ty.size() == 0 || layout.end > LARGEST {
                return Err(Diagnostic::new(start, "this field has no size, or ends past 4 GiB"));
            }
            layout.fields.push(Field { name: name.into(), offset, ty: ty.with_bytes_for_bools() });
            let has_value = matches!(self.peek().text, "=" | "{");
            while has_value && !matches!(self.peek().text, "," | ";") {
                self.skip_group()?;
            }
            if !self.eat(",") {
                return self.expect(";");
            }
        }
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

    pub fn declarator(&mut self, base: &Base) -> Parsed<(Option<&'t str>, Base)> {
        let (Base { mut ty, mut is_const, mut depth }, start) = (base.clone(), self.peek().position);
        while depth <= DEEPEST && (self.eat("*") || self.eat("&")) {
            (ty, is_const, depth) = (SourceType::Pointer { to: Box::new(ty), is_const }, self.qualifiers(), depth + 1);
        }
        let (name, mut lengths) = (self.is_at_name().then(|| self.next().text), Vec::new());
        while self.eat("[") {
            lengths.push(if self.peek().text == "]" { 0 } else { self.positive()? });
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
