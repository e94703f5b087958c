//! The types of values, and the attributes that operations on them share.

use serde::{Deserialize, Serialize};

/// A value is a bit pattern of one of these types, held zero-extended in a `u64`.
///
/// Integers have no sign: the operations do. Packed values, such as two halves, are taken apart by the readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Type {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::I8 => 8,
            Type::I16 | Type::F16 | Type::BF16 => 16,
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
        }
    }

    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::BF16 | Type::F32 | Type::F64)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    pub const fn integer(bits: u32) -> Option<Type> {
        match bits {
            8 => Some(Type::I8),
            16 => Some(Type::I16),
            32 => Some(Type::I32),
            64 => Some(Type::I64),
            _ => None,
        }
    }

    /// The integer type of the same width; `Bool` stays itself.
    pub const fn as_integer(self) -> Type {
        match Type::integer(self.bits()) {
            Some(ty) => ty,
            None => self,
        }
    }

    /// All of the type's bits set.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The bit pattern read as a two's-complement number.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits << unused) as i64 >> unused
    }

    /// The bit pattern read as a number with or without a sign.
    pub const fn number(self, bits: u64, sign: Sign) -> i128 {
        match sign {
            Sign::Signed => self.signed(bits) as i128,
            Sign::Unsigned => (bits & self.mask()) as i128,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    /// To nearest, ties to even.
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

/// Where memory lives.
///
/// A `Shared` address is an `I32` offset into the block's window. Every other address is an `I64` in one generic
/// address space, so naming the space of an access only promises where the address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
    /// A kernel's by-value aggregate parameters, which are read-only.
    Parameter,
}

impl Space {
    pub const fn address_type(self) -> Type {
        match self {
            Space::Shared => Type::I32,
            _ => Type::I64,
        }
    }
}
