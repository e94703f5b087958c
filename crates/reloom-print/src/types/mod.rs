//! Spells types, declarations, casts and structs.

mod vectors;

use reloom_ir::tree::{Field, Record, Scalar, SourceType};
use reloom_ir::{Sign, Type};

use crate::code::{Code, Precedence, plain};
use crate::file::File;
use crate::layout::Item;
use crate::names::{self, Namer};
use crate::{literal, qualifiers};

pub const LANES: [&str; 4] = ["x", "y", "z", "w"];
pub const CHAR: SourceType = SourceType::Scalar(Scalar { ty: Type::I8, sign: Sign::Signed, alternate: true });

pub fn array(element: SourceType, length: u64) -> SourceType {
    SourceType::Array(Box::new(element), length)
}

pub fn pointer(to: SourceType, is_const: bool) -> SourceType {
    SourceType::Pointer { to: Box::new(to), is_const }
}

/// Whether C takes the two for one type. Signs and spellings mean nothing to floats and `bool`.
pub fn same(a: &SourceType, b: &SourceType) -> bool {
    use SourceType::*;
    let scalars =
        |a: &reloom_ir::tree::Scalar, b: &reloom_ir::tree::Scalar| a.ty == b.ty && (!a.ty.is_integer() || a == b);
    match (a, b) {
        (Scalar(a), Scalar(b)) => scalars(a, b),
        (Vector(a, m), Vector(b, n)) => m == n && scalars(a, b),
        (Pointer { to: a, is_const: c }, Pointer { to: b, is_const: d }) => c == d && same(a, b),
        (Array(a, m), Array(b, n)) => m == n && same(a, b),
        (Record(a), Record(b)) => a.name == b.name,
        _ => matches!((a, b), (Void, Void)),
    }
}

/// The record's fields under legal names, with byte arrays in the gaps. Code may read those, and a copy of a struct
/// need not keep its padding.
pub fn members(record: &Record) -> Vec<Field> {
    let mut namer = Namer::default();
    let names: Vec<String> = record.fields.iter().map(|field| namer.local(&field.name)).collect();
    let mut members = Vec::new();
    let mut end = 0u64;
    let mut pad = |members: &mut Vec<Field>, end: u64, next: u64| {
        if end < next {
            members.push(Field { name: namer.local("padding"), offset: end, ty: array(CHAR, next - end) });
        }
    };
    for (field, name) in record.fields.iter().zip(names) {
        pad(&mut members, end, field.offset);
        members.push(Field { name, ..field.clone() });
        end = field.offset + field.ty.size();
    }
    pad(&mut members, end, record.size);
    members
}

/// Puts a declaration inside the namespaces of its name.
pub fn in_namespaces(namespaces: &[String], item: Item) -> Item {
    if namespaces.is_empty() {
        item
    } else {
        Item::braced(format!("namespace {}", namespaces.join("::")), vec![item], "")
    }
}

impl File<'_> {
    pub fn scalar_name(&mut self, scalar: Scalar) -> &'static str {
        match (scalar.ty, scalar.sign, scalar.alternate) {
            (Type::Bool, ..) => "bool",
            (Type::I8, Sign::Signed, true) => "char",
            (Type::I8, Sign::Signed, false) => "signed char",
            (Type::I8, Sign::Unsigned, _) => "unsigned char",
            (Type::I16, Sign::Signed, _) => "short",
            (Type::I16, Sign::Unsigned, _) => "unsigned short",
            (Type::I32, Sign::Signed, _) => "int",
            (Type::I32, Sign::Unsigned, _) => "unsigned",
            (Type::I64, Sign::Signed, true) => "long",
            (Type::I64, Sign::Signed, false) => "long long",
            (Type::I64, Sign::Unsigned, true) => "size_t",
            (Type::I64, Sign::Unsigned, false) => "unsigned long long",
            (Type::F32, ..) => "float",
            (Type::F64, ..) => "double",
            (ty @ (Type::F16 | Type::BF16), ..) => self.narrow(ty).name,
        }
    }

    pub fn type_name(&mut self, ty: &SourceType) -> String {
        self.declaration(ty, "")
    }

    /// `float* name`, `int name[4]`, `char (*name)[12]`.
    pub fn declaration(&mut self, ty: &SourceType, name: &str) -> String {
        let (mut ty, mut is_const) = (ty, false);
        let mut declarator = if name.is_empty() { String::new() } else { format!(" {name}") };
        let base = loop {
            match ty {
                SourceType::Pointer { to, is_const: to_const } => {
                    declarator = format!("*{}{declarator}", if is_const { " const" } else { "" });
                    (ty, is_const) = (to, *to_const);
                }
                SourceType::Array(element, length) => {
                    if declarator.starts_with('*') {
                        declarator = format!(" ({declarator})");
                    }
                    declarator += &if *length == 0 { "[]".to_owned() } else { format!("[{length}]") };
                    ty = element;
                }
                SourceType::Void => break "void".to_owned(),
                SourceType::Scalar(scalar) => break self.scalar_name(*scalar).to_owned(),
                SourceType::Vector(scalar, lanes) => break self.vector(*scalar, *lanes).name,
                SourceType::Record(record) => {
                    let (mut parts, last) = names::qualified(&record.name);
                    parts.push(last);
                    break parts.join("::");
                }
            }
        };
        format!("{}{base}{declarator}", if is_const { "const " } else { "" })
    }

    /// With `__align__` if the type alone would not give the alignment.
    pub fn aligned_declaration(&mut self, ty: &SourceType, name: &str, align: u32) -> String {
        let declaration = self.declaration(ty, name);
        if align > ty.align() { format!("{} {declaration}", qualifiers::align(align)) } else { declaration }
    }

    pub fn cast(&mut self, code: &Code, ty: SourceType) -> Code {
        let text = format!("({}){}", self.type_name(&ty), code.at_least(Precedence::Unary));
        Code::new(text, Precedence::Unary, ty)
    }

    /// Converts an integer to another C type, at least as wide as its type in the IR.
    pub fn cast_integer(&mut self, code: &Code, to: Scalar) -> Code {
        literal::with_suffix(code, to).unwrap_or_else(|| {
            let is_positive = code.is_signed_value && code.is_unsigned_value;
            let keeps_sign = is_positive || (to.sign == Sign::Signed && code.is_signed_value);
            let cast = self.cast(code, SourceType::Scalar(to)).modulo(code.width);
            cast.known(Sign::Signed, keeps_sign).known(Sign::Unsigned, is_positive)
        })
    }

    pub fn record_definition(&mut self, record: &Record) -> Item {
        let (namespaces, name) = names::qualified(&record.name);
        if record.size == 0 {
            return in_namespaces(&namespaces, Item::line(format!("struct {name};")));
        }
        let members = members(record);
        let natural = members.iter().map(|field| field.ty.align()).max().unwrap_or(1);
        let align = if record.align > natural { qualifiers::align(record.align) + " " } else { String::new() };
        let are_alike = |a: &Field, b: &Field| a.ty == b.ty && a.ty.element().is_none();
        let mut body = Vec::new();
        for fields in members.chunk_by(are_alike) {
            let names: Vec<&str> = fields.iter().map(|it| &it.name[..]).collect();
            body.push(Item::line(self.declaration(&fields[0].ty, &names.join(", ")) + ";"));
        }
        in_namespaces(&namespaces, Item::braced(format!("struct {align}{name}"), body, ";"))
    }

    /// The type of an argument or a result. An aggregate, which has an alignment, and several values are a struct, with
    /// fields named by [`piece_name`].
    pub fn packed_type(&mut self, pieces: &[Type], align: Option<u32>) -> String {
        match (pieces, align) {
            ([], _) => "void".to_owned(),
            ([only], None) => self.scalar_name(plain(*only)).to_owned(),
            _ => {
                let align = align.filter(|&it| pieces.iter().all(|ty| ty.bytes() < it));
                let runs = pieces.chunk_by(|a, b| a == b).map(|run| format!("{:?}x{}", run[0], run.len()));
                let wish = format!(
                    "Values{}{}",
                    runs.collect::<String>(),
                    align.map_or(String::new(), |it| format!("By{it}"))
                );
                self.helper(&wish, |file, name| {
                    let field =
                        |(at, ty): (usize, &Type)| format!("{} {};", file.scalar_name(plain(*ty)), piece_name(at));
                    let fields = pieces.iter().enumerate().map(field).map(Item::line).collect();
                    let align = align.map_or(String::new(), |it| qualifiers::align(it) + " ");
                    Item::braced(format!("struct {align}{name}"), fields, ";")
                })
            }
        }
    }
}

pub fn piece_name(index: usize) -> String {
    format!("value{index}")
}
