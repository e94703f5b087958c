//! How PTX names types.

use reloom_ir::{Sign, Type};

/// As a conversion names it: a float's type, or an integer's at its own width.
pub fn numeric_type(ty: Type, sign: Sign) -> String {
    match (ty, sign) {
        (Type::BF16, _) => "bf16".into(),
        _ if ty.is_float() => format!("f{}", ty.bits()),
        (_, Sign::Signed) => format!("s{}", ty.bits()),
        (_, Sign::Unsigned) => format!("u{}", ty.bits()),
    }
}

/// As arithmetic names it, which has no 8-bit forms.
pub fn arithmetic_type(ty: Type, sign: Sign) -> String {
    numeric_type(if ty == Type::I8 { Type::I16 } else { ty }, sign)
}

/// As loads, stores and declarations name it. A `Bool` is a byte.
pub fn memory_type(ty: Type) -> String {
    match ty {
        Type::Bool => "u8".into(),
        Type::F16 | Type::BF16 => "b16".into(),
        _ => numeric_type(ty, Sign::Unsigned),
    }
}
