//! Types as source code declares them, which say more than the bits of a value do.

use std::sync::Arc;

use crate::Sign::{self, Signed, Unsigned};
use crate::Type;

/// The C++ name of each scalar, the stem of its vectors' names, and what it is.
const SCALARS: [(&str, &str, Type, Sign, bool); 16] = [
    ("bool", "", Type::Bool, Unsigned, false),
    ("char", "", Type::I8, Signed, true),
    ("signed char", "char", Type::I8, Signed, false),
    ("unsigned char", "uchar", Type::I8, Unsigned, false),
    ("short", "short", Type::I16, Signed, false),
    ("unsigned short", "ushort", Type::I16, Unsigned, false),
    ("int", "int", Type::I32, Signed, false),
    ("unsigned int", "uint", Type::I32, Unsigned, false),
    ("long", "long", Type::I64, Signed, true),
    ("unsigned long", "ulong", Type::I64, Unsigned, true),
    ("long long", "longlong", Type::I64, Signed, false),
    ("unsigned long long", "ulonglong", Type::I64, Unsigned, false),
    ("float", "float", Type::F32, Signed, false),
    ("double", "double", Type::F64, Signed, false),
    ("__half", "__half", Type::F16, Signed, false),
    ("__nv_bfloat16", "__nv_bfloat16", Type::BF16, Signed, false),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SourceType {
    Void,
    Scalar(Scalar),
    /// `float4` and its kin, of 1 to 4 lanes; two `F16` or `BF16` lanes are `__half2` and `__nv_bfloat162`.
    Vector(Scalar, u8),
    Pointer {
        to: Box<SourceType>,
        is_const: bool,
    },
    /// A length of 0 is unknown.
    Array(Box<SourceType>, u64),
    Record(Arc<Record>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    /// A `Bool` is a byte in memory and in a parameter list, which code reads and writes as an `I8`.
    pub ty: Type,
    pub sign: Sign,
    /// Spelt `char` or `long` rather than `signed char` or `long long`: the same in all but the mangled name.
    pub alternate: bool,
}

impl Scalar {
    pub fn new(ty: Type, sign: Sign) -> Self {
        Self { ty, sign, alternate: false }
    }
}

/// A struct. Within a program, records with one name are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// Exact, since it may be part of a mangled name.
    pub name: String,
    /// A multiple of `align`. If it is 0 the record is only ever pointed at.
    pub size: u64,
    pub align: u32,
    /// In order, each naturally aligned, without overlap. Gaps are padding that the printer must keep.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: SourceType,
}

impl SourceType {
    /// With `unsigned char` for each `bool` outside a struct. Only a compiler's word shows that a byte is 0 or 1.
    pub fn with_bytes_for_bools(&self) -> Self {
        match self {
            Self::Scalar(scalar) if scalar.ty == Type::Bool => Self::scalar(Type::I8, Unsigned),
            Self::Pointer { to, is_const } => {
                Self::Pointer { to: Box::new(to.with_bytes_for_bools()), is_const: *is_const }
            }
            Self::Array(element, length) => Self::Array(Box::new(element.with_bytes_for_bools()), *length),
            other => other.clone(),
        }
    }

    /// `void`, or the scalar or the vector that a demangler spells so.
    pub fn builtin(text: &str) -> Option<Self> {
        let named = |(name, stem, ty, sign, alternate): (&str, &str, Type, Sign, bool)| {
            let scalar = Scalar { ty, sign, alternate };
            match text.strip_prefix(stem).filter(|_| !stem.is_empty()).map(str::as_bytes) {
                _ if text == name => Some(Self::Scalar(scalar)),
                Some(&[lanes @ b'1'..=b'4']) => Some(Self::Vector(scalar, lanes - b'0')),
                _ => None,
            }
        };
        SCALARS.into_iter().find_map(named).or((text == "void").then_some(Self::Void))
    }

    /// Visits each struct that it is, holds or points at, and those inside one if the visit says so.
    pub fn for_each_record(&self, visit: &mut impl FnMut(&Arc<Record>) -> bool) {
        match self {
            Self::Record(record) if visit(record) => record.fields.iter().for_each(|it| it.ty.for_each_record(visit)),
            _ => self.element().into_iter().for_each(|it| it.for_each_record(visit)),
        }
    }

    pub fn scalar(ty: Type, sign: Sign) -> Self {
        Self::Scalar(Scalar::new(ty, sign))
    }

    pub fn pointer(to: SourceType) -> Self {
        Self::Pointer { to: Box::new(to), is_const: false }
    }

    /// In bytes; 0 if it has none.
    pub fn size(&self) -> u64 {
        match self {
            Self::Void => 0,
            Self::Scalar(scalar) => scalar.ty.bytes().into(),
            Self::Vector(scalar, lanes) => u64::from(scalar.ty.bytes()) * u64::from(*lanes),
            Self::Pointer { .. } => 8,
            Self::Array(element, length) => element.size() * length,
            Self::Record(record) => record.size,
        }
    }

    pub fn align(&self) -> u32 {
        match self {
            Self::Void => 1,
            Self::Scalar(scalar) | Self::Vector(scalar, 3) => scalar.ty.bytes(),
            Self::Vector(..) | Self::Pointer { .. } => self.size().min(16) as u32,
            Self::Array(element, _) => element.align(),
            Self::Record(record) => record.align,
        }
    }

    /// What a pointer points at, or an array holds.
    pub fn element(&self) -> Option<&SourceType> {
        match self {
            Self::Pointer { to: element, .. } | Self::Array(element, _) => Some(element),
            _ => None,
        }
    }
}
