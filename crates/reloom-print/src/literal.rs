//! Numbers and strings.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{Sign, Type};

use crate::code::{Code, Form, INT, Precedence, UNSIGNED, plain};

/// From here up a number that is not round in decimal is more likely a bit pattern than a count.
const PATTERN: i128 = 1 << 24;

/// An integer constant. Without a `sign` it is negative only if it is then small.
pub fn integer(bits: u64, ty: Type, sign: Option<Sign>) -> Code {
    let signed = ty.number(bits, Sign::Signed);
    let is_small = signed > -PATTERN || signed % 1000 == 0;
    let value = ty.number(bits, sign.unwrap_or(if is_small { Sign::Signed } else { Sign::Unsigned }));
    number(value, ty, value >= PATTERN && value % 1000 != 0)
}

/// An operand of `&`, `|` or `^`.
pub fn mask(bits: u64, ty: Type) -> Code {
    let complement = !bits & ty.mask();
    if ty.bits() >= 32 && (1..0x1_0000).contains(&complement) {
        let inverted = Code::unary("~", &mask(complement, ty), INT);
        return inverted.modulo(ty.bits());
    }
    number(bits.into(), ty, bits >= 0xff)
}

pub fn count(value: u64) -> Code {
    number(value.into(), Type::I64, false)
}

fn number(value: i128, ty: Type, in_hex: bool) -> Code {
    let (scalar, suffix) = match value {
        -0x7fff_ffff..=0x7fff_ffff => (INT, ""),
        0x8000_0000..=0xffff_ffff => (UNSIGNED, if in_hex { "" } else { "u" }),
        0x8000_0000_0000_0000.. => (Scalar::new(Type::I64, Sign::Unsigned), "ull"),
        _ => (plain(Type::I64), "ll"),
    };
    // The most negative number of a type has no literal.
    let code = if value == i32::MIN.into() {
        Code::new("(int)0x80000000".into(), Precedence::Unary, SourceType::Scalar(INT))
    } else if value == i64::MIN.into() {
        Code::new("(long long)0x8000000000000000ull".into(), Precedence::Unary, SourceType::Scalar(scalar))
    } else {
        let text = if in_hex { format!("{value:#x}{suffix}") } else { format!("{value}{suffix}") };
        let precedence = if value < 0 { Precedence::Unary } else { Precedence::Postfix };
        Code { form: Form::Literal(value), ..Code::new(text, precedence, SourceType::Scalar(scalar)) }
    };
    Code {
        width: ty.bits(),
        is_signed_value: value <= (ty.mask() >> 1).into(),
        is_unsigned_value: value >= 0,
        magnitude: 128 - value.unsigned_abs().leading_zeros(),
        ..code
    }
}

/// The same literal with the suffix of another type, if there is one that keeps its value.
pub fn with_suffix(code: &Code, to: Scalar) -> Option<Code> {
    let suffix = match (to.ty, to.sign) {
        (Type::I32, Sign::Unsigned) => "u",
        (Type::I64, Sign::Signed) => "ll",
        (Type::I64, Sign::Unsigned) => "ull",
        _ => return None,
    };
    code.literal().filter(|&value| to.ty.number(value as u64, to.sign) == value)?;
    let text = code.text.trim_end_matches(['u', 'l']).to_owned() + suffix;
    Some(Code { text, ty: SourceType::scalar(to.ty, to.sign), ..code.clone() })
}

/// The shortest `float` or `double` that reads back as these bits. NaN has no literal.
pub fn float(bits: u64, ty: Type) -> Option<Code> {
    let value = if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let text = match ty {
        _ if value.is_nan() => return None,
        Type::F32 if value.is_infinite() => format!("{sign}INFINITY"),
        Type::F32 => format!("{:?}f", value as f32),
        _ if value.is_infinite() => format!("{sign}(double)INFINITY"),
        _ => format!("{value:?}"),
    };
    let precedence = if text.starts_with(['-', '(']) { Precedence::Unary } else { Precedence::Postfix };
    Some(Code::new(text, precedence, SourceType::Scalar(plain(ty))))
}

/// A string literal of exactly these bytes, in printable ASCII.
pub fn string(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'\n' => text.push_str("\\n"),
            b'\t' => text.push_str("\\t"),
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            // Two question marks could start a trigraph.
            b'?' if text.ends_with('?') => text.push_str("\\?"),
            b' '..=b'~' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    text + "\""
}

/// A comment that ends with its line, whatever the text.
pub fn comment(text: &str) -> String {
    let is_harmless = |it: char| (it == ' ' || it.is_ascii_graphic()) && !matches!(it, '\\' | '?');
    format!("// {}", text.chars().map(|it| if is_harmless(it) { it } else { '_' }).collect::<String>())
}
