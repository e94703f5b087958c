//! Literals and constant expressions.

use reloom_ir::Type;

use super::parser::Parser;
use super::{Parsed, TokenKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of a `0d` or decimal literal.
    Double(u64),
}

impl Literal {
    /// Its bit pattern as an operand of this type, if it can be one.
    pub fn bits(self, ty: Type) -> Option<u64> {
        match (self, ty) {
            (Literal::Integer(value), Type::Bool) => Some((value != 0).into()),
            (Literal::Integer(value), _) if ty.is_integer() || value == 0 => Some(value & ty.mask()),
            (Literal::Single(bits), Type::F32 | Type::I32) => Some(bits.into()),
            (Literal::Double(bits), Type::F64 | Type::I64) => Some(bits),
            (Literal::Double(bits), Type::F32) => Some((f64::from_bits(bits) as f32).to_bits().into()),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let integer = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches(['U', 'u']), radix).ok();
        match text.split_at_checked(2).unwrap_or((text, "")) {
            ("0x" | "0X", digits) => integer(digits, 16).map(Literal::Integer),
            ("0b" | "0B", digits) => integer(digits, 2).map(Literal::Integer),
            ("0f" | "0F", digits) if digits.len() == 8 => u32::from_str_radix(digits, 16).ok().map(Literal::Single),
            ("0d" | "0D", digits) if digits.len() == 16 => u64::from_str_radix(digits, 16).ok().map(Literal::Double),
            _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(|value: f64| Literal::Double(value.to_bits())),
            _ => integer(text, if text.starts_with('0') { 8 } else { 10 }).map(Literal::Integer),
        }
    }
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "|" => 1,
        "^" => 2,
        "&" => 3,
        "<<" | ">>" => 4,
        "+" | "-" => 5,
        "*" | "/" | "%" => 6,
        _ => return None,
    })
}

/// Declines where the result would depend on whether an operand is signed, which is not tracked.
fn apply(operator: &str, a: u64, b: u64) -> Option<u64> {
    let either_sign = (a | b) >> 63 == 0;
    match operator {
        "|" => Some(a | b),
        "^" => Some(a ^ b),
        "&" => Some(a & b),
        "+" => Some(a.wrapping_add(b)),
        "-" => Some(a.wrapping_sub(b)),
        "*" => Some(a.wrapping_mul(b)),
        "<<" if b < 64 => Some(a << b),
        ">>" if either_sign && b < 64 => Some(a >> b),
        "/" if either_sign => a.checked_div(b),
        "%" if either_sign => a.checked_rem(b),
        _ => None,
    }
}

impl Parser<'_> {
    pub fn constant(&mut self) -> Parsed<Literal> {
        self.binary(0)
    }

    pub fn integer(&mut self) -> Parsed<u64> {
        let start = self.token;
        match self.constant()? {
            Literal::Integer(value) => Ok(value),
            _ => Err(start.error("expected an integer")),
        }
    }

    pub fn small_integer(&mut self) -> Parsed<u32> {
        let start = self.token;
        self.integer()?.try_into().map_err(|_| start.error("this number is out of range"))
    }

    /// The `+ 4` or `- 4` after a name, or zero.
    pub fn offset(&mut self) -> Parsed<u64> {
        if self.at("+") || self.at("-") { self.integer() } else { Ok(0) }
    }

    fn binary(&mut self, above: u8) -> Parsed<Literal> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.token.text).filter(|&level| level > above) {
            let operator = self.advance();
            let value = match (left, self.binary(level)?) {
                (Literal::Integer(a), Literal::Integer(b)) => apply(operator.text, a, b),
                _ => None,
            };
            left = Literal::Integer(value.ok_or_else(|| operator.error("cannot evaluate this constant expression"))?);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Literal> {
        let token = self.token;
        if token.kind == TokenKind::Number {
            self.advance();
            return Literal::parse(token.text).ok_or_else(|| token.error(format!("`{}` is not a number", token.text)));
        }
        if self.eat("WARP_SZ") {
            return Ok(Literal::Integer(32));
        }
        if self.eat("(") {
            let inner = self.nested(Self::constant)?;
            return self.expect(")").map(|()| inner);
        }
        if !matches!(token.text, "+" | "-" | "~" | "!") {
            return Err(self.unexpected("a number"));
        }
        self.advance();
        Ok(match (token.text, self.nested(Self::unary)?) {
            ("+", operand) => operand,
            ("-", Literal::Integer(value)) => Literal::Integer(value.wrapping_neg()),
            ("-", Literal::Single(bits)) => Literal::Single(bits ^ 1 << 31),
            ("-", Literal::Double(bits)) => Literal::Double(bits ^ 1 << 63),
            ("~", Literal::Integer(value)) => Literal::Integer(!value),
            ("!", Literal::Integer(value)) => Literal::Integer((value == 0).into()),
            _ => return Err(token.error("this operator needs an integer")),
        })
    }
}
