//! Declarations of registers, parameters and variables, with their initialisers.

use reloom_ir::{Sign, Type};

use super::parser::Parser;
use super::{Literal, Parsed, Token, TokenKind};

/// A type as an instruction or a declaration names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataType {
    /// Of each lane.
    pub ty: Type,
    pub sign: Sign,
    /// 2 for the packed types, such as `.f16x2`, and for `.b128`.
    pub lanes: u32,
    /// One of the `.bN` types, which say nothing but the width.
    pub is_bits: bool,
}

impl DataType {
    pub fn named(name: &str) -> Option<Self> {
        let ty = match name {
            "b32" | "u32" | "s32" => Type::I32,
            "b64" | "u64" | "s64" | "b128" => Type::I64,
            "b16" | "u16" | "s16" | "u16x2" | "s16x2" => Type::I16,
            "b8" | "u8" | "s8" => Type::I8,
            "f32" | "f32x2" => Type::F32,
            "f64" => Type::F64,
            "f16" | "f16x2" => Type::F16,
            "bf16" | "bf16x2" => Type::BF16,
            "pred" => Type::Bool,
            _ => return None,
        };
        let sign = if name.starts_with('s') { Sign::Signed } else { Sign::Unsigned };
        let lanes = 1 + u32::from(name.ends_with("x2") || name == "b128");
        Some(Self { ty, sign, lanes, is_bits: ty.is_integer() && name.starts_with('b') })
    }

    pub fn bytes(self) -> u32 {
        self.ty.bytes() * self.lanes
    }

    /// The type of one value that holds all the lanes. `.b128` has none.
    pub fn whole(self) -> Option<Type> {
        if self.lanes == 1 { Some(self.ty) } else { Type::integer(self.ty.bits() * self.lanes) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
    Constant,
}

impl StateSpace {
    pub fn named(directive: &str) -> Option<Self> {
        Some(match directive {
            ".reg" => Self::Register,
            ".param" => Self::Parameter,
            ".local" => Self::Local,
            ".shared" => Self::Shared,
            ".global" => Self::Global,
            ".const" => Self::Constant,
            _ => return None,
        })
    }

    /// Whether its variables outlive a call, wherever they are declared.
    pub fn is_static(self) -> bool {
        matches!(self, Self::Shared | Self::Global | Self::Constant)
    }
}

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub name: Token<'a>,
    pub space: StateSpace,
    /// Textures, samplers and surfaces have none.
    pub data: Option<DataType>,
    /// The `N` of `.vN`, or 1.
    pub vector: u32,
    /// The `N` of `%r<N>`.
    pub range: Option<u32>,
    pub is_array: bool,
    /// In bytes; 0 for an array of unknown length.
    pub size: u64,
    pub align: u32,
    pub is_external: bool,
    pub is_managed: bool,
    pub is_pointer: bool,
    pub initial: Vec<Initial<'a>>,
}

/// The value of the element with this index, counted through all dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Initial<'a> {
    pub index: u64,
    pub value: InitialValue<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum InitialValue<'a> {
    Literal(Literal),
    /// With a `mask`, only that byte of the address.
    Address {
        symbol: &'a str,
        addend: u64,
        mask: Option<u64>,
    },
}

impl<'a> Parser<'a> {
    /// From the state space to the semicolon.
    pub fn variables(&mut self, is_external: bool) -> Parsed<Vec<Variable<'a>>> {
        let common = Variable { is_external, ..self.attributes()? };
        self.list(";", |parser| parser.declarator(common.clone()))
    }

    /// A list in brackets, if one is next.
    pub fn parameters(&mut self) -> Parsed<Vec<Variable<'a>>> {
        if self.eat("(") { self.list(")", Self::parameter) } else { Ok(Vec::new()) }
    }

    fn parameter(&mut self) -> Parsed<Variable<'a>> {
        let common = self.attributes()?;
        self.declarator(common)
    }

    fn attributes(&mut self) -> Parsed<Variable<'a>> {
        let space = StateSpace::named(self.token.text).ok_or_else(|| self.unexpected("`.param` or `.reg`"))?;
        let name = self.advance();
        let (mut data, mut vector, mut align, mut is_pointer, mut is_opaque) = (None, 1, None, false, false);
        let mut is_managed = false;
        while self.token.kind == TokenKind::Directive {
            let token = self.advance();
            match token.text {
                ".align" => match self.small_integer()? {
                    // After `.ptr` it describes what the parameter points at.
                    _ if is_pointer => {}
                    bytes if bytes.is_power_of_two() => align = Some(bytes),
                    _ => return Err(token.error("an alignment must be a power of two")),
                },
                ".ptr" => is_pointer = true,
                ".global" | ".const" if is_pointer => {}
                ".v2" => vector = 2,
                ".v4" => vector = 4,
                ".attribute" => {
                    ["(", ".managed", ")"].into_iter().try_for_each(|text| self.expect(text))?;
                    is_managed = true;
                }
                ".texref" | ".samplerref" | ".surfref" => is_opaque = true,
                text => match DataType::named(&text[1..]) {
                    Some(named) if data.is_none() => data = Some(named),
                    _ => return Err(token.error(format!("`{text}` does not belong in this declaration"))),
                },
            }
        }
        if data.is_none() && !is_opaque {
            return Err(self.unexpected("a type"));
        }
        let bytes = data.map_or(8, DataType::bytes) * vector;
        let (size, align) = (bytes.into(), align.unwrap_or(bytes));
        let (range, is_array, is_external, initial) = Default::default();
        Ok(Variable {
            name,
            space,
            data,
            vector,
            range,
            is_array,
            size,
            align,
            is_external,
            is_managed,
            is_pointer,
            initial,
        })
    }

    fn declarator(&mut self, mut variable: Variable<'a>) -> Parsed<Variable<'a>> {
        variable.name = self.word("a name")?;
        if self.eat("<") {
            variable.range = Some(self.small_integer()?);
            self.expect(">")?;
        }
        let mut lengths = Vec::new();
        while self.eat("[") {
            lengths.push(if self.at("]") { 0 } else { self.integer()? });
            self.expect("]")?;
        }
        variable.is_array = !lengths.is_empty();
        if variable.vector > 1 {
            lengths.push(variable.vector.into());
        }
        let name = variable.name;
        let too_large = || name.error(format!("`{}` is too large", name.text));
        // How many elements one step spans in each dimension.
        let mut strides = vec![1u64; lengths.len()];
        for at in (1..lengths.len()).rev() {
            strides[at - 1] = strides[at].checked_mul(lengths[at]).ok_or_else(too_large)?;
        }
        let mut end = 0;
        if self.eat("=") {
            if variable.data.is_some() {
                end = self.initialiser(0, &strides, &mut variable.initial)?;
            } else {
                // Code that names a sampler is refused, so its settings mean nothing.
                self.expect("{")?;
                self.list("}", |parser| {
                    parser.word("a setting")?;
                    parser.expect("=").map(|()| parser.advance())
                })?;
            }
        }
        let count = match (lengths.first(), strides.first()) {
            (Some(0), Some(&stride)) => end.checked_next_multiple_of(stride),
            (Some(length), Some(&stride)) => length.checked_mul(stride),
            _ => Some(1),
        };
        if count.is_some_and(|count| end > count) {
            return Err(name.error(format!("`{}` has more initial values than elements", name.text)));
        }
        let bytes = variable.data.map_or(8, DataType::bytes);
        variable.size = count.and_then(|count| count.checked_mul(bytes.into())).ok_or_else(too_large)?;
        Ok(variable)
    }

    /// Gives the index after the last element that it covers.
    fn initialiser(&mut self, start: u64, strides: &[u64], found: &mut Vec<Initial<'a>>) -> Parsed<u64> {
        if !self.eat("{") {
            found.push(Initial { index: start, value: self.initial_value()? });
            return Ok(start.saturating_add(1));
        }
        let (&stride, inner) = strides.split_first().unwrap_or((&1, &[]));
        let mut next = start;
        self.list("}", |parser| {
            let (row, is_row) = (parser.token, parser.at("{"));
            let end = parser.nested(|parser| parser.initialiser(next, inner, found))?;
            next = if is_row { next.saturating_add(stride) } else { end };
            if end > next { Err(row.error("this row has too many values")) } else { Ok(()) }
        })?;
        Ok(next)
    }

    fn initial_value(&mut self) -> Parsed<InitialValue<'a>> {
        let mut mask = None;
        if self.token.kind != TokenKind::Word {
            match self.constant()? {
                Literal::Integer(bits) if self.eat("(") => mask = Some(bits),
                literal => return Ok(InitialValue::Literal(literal)),
            }
        }
        let is_generic = self.eat("generic");
        if is_generic {
            self.expect("(")?;
        }
        let symbol = self.word("a symbol")?.text;
        if is_generic {
            self.expect(")")?;
        }
        let addend = self.offset()?;
        if mask.is_some() {
            self.expect(")")?;
        }
        Ok(InitialValue::Address { symbol, addend, mask })
    }
}
