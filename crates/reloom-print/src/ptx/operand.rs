//! Registers and literals.

use std::fmt;

use reloom_ir::{Rounding, Type};

/// A bank of registers. An `I8` lives in 16 bits, whose upper byte holds anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Bank {
    Predicate,
    Short,
    Single,
    Word,
    Double,
    Long,
}

impl Bank {
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Bool => Bank::Predicate,
            Type::I8 | Type::I16 | Type::F16 | Type::BF16 => Bank::Short,
            Type::I32 => Bank::Word,
            Type::I64 => Bank::Long,
            Type::F32 => Bank::Single,
            Type::F64 => Bank::Double,
        }
    }

    /// The type that declares and moves its registers.
    pub fn type_name(self) -> &'static str {
        ["pred", "b16", "f32", "b32", "f64", "b64"][self as usize]
    }

    /// As nvcc names them.
    pub fn prefix(self) -> &'static str {
        ["%p", "%rs", "%f", "%r", "%fd", "%rd"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub bank: Bank,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    /// A predicate's complement, which only guards and a few instructions take.
    Negated(Register),
    Literal(Type, u64),
}

impl Operand {
    pub fn literal(ty: Type, value: i64) -> Self {
        Operand::Literal(ty, value as u64 & ty.mask())
    }

    pub fn word(value: i64) -> Self {
        Self::literal(Type::I32, value)
    }

    pub fn register(self) -> Option<Register> {
        match self {
            Operand::Register(register) | Operand::Negated(register) => Some(register),
            Operand::Literal(..) => None,
        }
    }

    /// Of a predicate.
    pub fn negated(self) -> Self {
        match self {
            Operand::Register(register) => Operand::Negated(register),
            Operand::Negated(register) => Operand::Register(register),
            Operand::Literal(ty, bits) => Operand::Literal(ty, bits ^ 1),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.bank.prefix(), self.number)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Operand::Register(register) => write!(f, "{register}"),
            Operand::Negated(register) => write!(f, "!{register}"),
            Operand::Literal(Type::F32, bits) => write!(f, "0f{bits:08X}"),
            Operand::Literal(Type::F64, bits) => write!(f, "0d{bits:016X}"),
            Operand::Literal(Type::F16 | Type::BF16, bits) => write!(f, "0x{bits:04X}"),
            Operand::Literal(Type::Bool | Type::I8, bits) => write!(f, "{bits}"),
            Operand::Literal(ty, bits) if ty.signed(bits).unsigned_abs() >= 1 << 28 => write!(f, "0x{bits:X}"),
            Operand::Literal(ty, bits) => write!(f, "{}", ty.signed(bits)),
        }
    }
}

pub fn list(operands: &[Operand]) -> String {
    operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(", ")
}

/// In braces, if there are several.
pub fn vector(lanes: &[Operand]) -> String {
    if lanes.len() == 1 { list(lanes) } else { format!("{{{}}}", list(lanes)) }
}

pub fn rounding_name(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::Nearest => "rn",
        Rounding::Zero => "rz",
        Rounding::Down => "rm",
        Rounding::Up => "rp",
    }
}
