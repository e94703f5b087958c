//! Types as source code declares them, which say more than the bits of a value do.

use std::sync::Arc;

use crate::{Sign, Type};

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
