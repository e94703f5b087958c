//! A printed expression, with what C will make of it.
//!
//! An integer's C type need not be as wide as its type in the IR. What always holds is that its C *value* equals the
//! IR's modulo 2^`width`; [`Code::reads_as`] says when it is equal outright. Casts are added only where an operation
//! needs more than that.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{Relation, Sign, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Conditional,
    LogicalOr,
    LogicalAnd,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Relational,
    Shift,
    Additive,
    Multiplicative,
    Unary,
    Postfix,
}

#[derive(Clone, Debug)]
pub struct Code {
    pub text: String,
    pub precedence: Precedence,
    pub ty: SourceType,
    /// The width in the IR. A pointer of 32 bits stands for an offset into shared memory.
    pub width: u32,
    /// The value is the IR's, read with a sign.
    pub is_signed_value: bool,
    /// The value is the IR's, read without one.
    pub is_unsigned_value: bool,
    /// The value's magnitude is at most 2 to this power.
    pub magnitude: u32,
    pub form: Form,
}

/// The outermost construct, where its user can do something shorter with it.
#[derive(Clone, Debug)]
pub enum Form {
    Other,
    Literal(i128),
    /// A call that turns a subnormal into zero.
    Flushed,
    /// The operands are without brackets.
    Binary {
        left: String,
        operator: &'static str,
        right: String,
    },
    /// A cast that an assignment would do by itself, and arithmetic too if it `widens`.
    Conversion {
        operand: Box<Code>,
        widens: bool,
    },
}

pub const BOOL: Scalar = Scalar { ty: Type::Bool, sign: Sign::Unsigned, alternate: false };
pub const INT: Scalar = Scalar { ty: Type::I32, sign: Sign::Signed, alternate: false };
pub const UNSIGNED: Scalar = Scalar { ty: Type::I32, sign: Sign::Unsigned, alternate: false };
pub const SIZE: Scalar = Scalar { ty: Type::I64, sign: Sign::Unsigned, alternate: true };

/// A float type, or a signed integer.
pub fn plain(ty: Type) -> Scalar {
    if ty == Type::Bool { BOOL } else { Scalar::new(ty, Sign::Signed) }
}

/// The type that a cast to this width and sign names.
pub fn integer_type(bits: u32, sign: Sign) -> Scalar {
    if (bits, sign) == (64, Sign::Unsigned) { SIZE } else { Scalar::new(Type::integer(bits).unwrap_or(Type::I8), sign) }
}

/// C's usual arithmetic conversions, for integers.
pub fn common_type(a: &Code, b: &Code) -> Scalar {
    let rank = |it: &Scalar| (it.ty.bits(), it.sign == Sign::Unsigned, !it.alternate);
    std::cmp::max_by_key(a.promoted(), b.promoted(), rank)
}

fn precedence_of(operator: &str) -> Precedence {
    match operator {
        "||" => Precedence::LogicalOr,
        "&&" => Precedence::LogicalAnd,
        "|" => Precedence::BitOr,
        "^" => Precedence::BitXor,
        "&" => Precedence::BitAnd,
        "==" | "!=" => Precedence::Equality,
        "<" | "<=" | ">" | ">=" => Precedence::Relational,
        "<<" | ">>" => Precedence::Shift,
        "+" | "-" => Precedence::Additive,
        _ => Precedence::Multiplicative,
    }
}

impl Code {
    /// A value that is as wide in the IR as in C.
    pub fn new(text: String, precedence: Precedence, ty: SourceType) -> Self {
        let width = if let SourceType::Scalar(scalar) = ty { scalar.ty.bits() } else { 64 };
        let form = Form::Other;
        Self { text, precedence, ty, width, is_signed_value: false, is_unsigned_value: false, magnitude: width, form }
            .modulo(width)
    }

    pub fn atom(text: impl Into<String>, ty: SourceType) -> Self {
        Self::new(text.into(), Precedence::Postfix, ty)
    }

    pub fn call(name: &str, arguments: impl IntoIterator<Item = Code>, result: Scalar) -> Self {
        let arguments: Vec<String> = arguments.into_iter().map(|it| it.text).collect();
        Self::atom(format!("{name}({})", arguments.join(", ")), SourceType::Scalar(result))
    }

    pub fn unary(operator: &str, operand: &Code, result: Scalar) -> Self {
        // `--x` would be a decrement.
        let least = if operand.text.starts_with('-') { Precedence::Postfix } else { Precedence::Unary };
        Self::new(format!("{operator}{}", operand.at_least(least)), Precedence::Unary, SourceType::Scalar(result))
    }

    /// Has brackets where C needs them, and where compilers warn without them.
    pub fn binary(left: Code, operator: &'static str, right: Code, result: Scalar) -> Self {
        use Precedence::*;
        let precedence = precedence_of(operator);
        let side = |operand: &Code, is_left: bool| {
            let chains = operand.precedence == precedence && (is_left || matches!(precedence, LogicalOr | LogicalAnd));
            match precedence {
                Equality | Relational if operand.text.starts_with('!') => operand.at_least(Postfix),
                Equality | Relational => operand.at_least(Additive),
                Shift => operand.at_least(Unary),
                _ if chains => operand.text.clone(),
                LogicalOr | LogicalAnd => operand.at_least(Equality),
                Additive => operand.at_least(Multiplicative),
                _ => operand.at_least(Unary),
            }
        };
        let text = format!("{} {operator} {}", side(&left, true), side(&right, false));
        let form = Form::Binary { left: left.text, operator, right: right.text };
        Self { form, ..Self::new(text, precedence, SourceType::Scalar(result)) }
    }

    pub fn conditional(condition: &Code, then: &Code, otherwise: &Code, ty: SourceType) -> Self {
        let [condition, then] = [condition, then].map(|it| it.at_least(Precedence::LogicalOr));
        Self::new(format!("{condition} ? {then} : {}", otherwise.text), Precedence::Conditional, ty)
    }

    pub fn negated(&self) -> Self {
        match self.text.strip_prefix('!').filter(|_| self.precedence == Precedence::Unary) {
            Some(inner) => Self::new(inner.to_owned(), Precedence::Unary, self.ty.clone()),
            None => Self::unary("!", self, BOOL),
        }
    }

    /// The text, in brackets if it binds less tightly than this.
    pub fn at_least(&self, precedence: Precedence) -> String {
        if self.precedence < precedence { format!("({})", self.text) } else { self.text.clone() }
    }

    /// Takes it as a value of this width in the IR, and knows of it just what its C type tells.
    pub fn modulo(mut self, width: u32) -> Self {
        let Scalar { ty, sign, .. } = self.scalar();
        let is_unsigned = sign == Sign::Unsigned || ty == Type::Bool;
        self.width = width;
        self.is_signed_value = ty.bits() < width || (ty.bits() == width && !is_unsigned);
        self.is_unsigned_value = ty.bits() <= width && is_unsigned;
        self
    }

    /// Records that the value is the IR's read with this sign, if `holds`.
    pub fn known(mut self, sign: Sign, holds: bool) -> Self {
        match sign {
            Sign::Signed => self.is_signed_value |= holds,
            Sign::Unsigned => self.is_unsigned_value |= holds,
        }
        if holds {
            self.magnitude = self.magnitude.min(self.width);
        }
        self
    }

    pub fn reads_as(&self, sign: Sign) -> bool {
        if sign == Sign::Signed { self.is_signed_value } else { self.is_unsigned_value }
    }

    /// Pointers and aggregates count as `size_t`.
    pub fn scalar(&self) -> Scalar {
        if let SourceType::Scalar(scalar) = self.ty { scalar } else { SIZE }
    }

    pub fn promoted(&self) -> Scalar {
        if self.scalar().ty.bits() < 32 { INT } else { self.scalar() }
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self.ty, SourceType::Pointer { .. })
    }

    pub fn literal(&self) -> Option<i128> {
        if let Form::Literal(value) = self.form { Some(value) } else { None }
    }

    /// Without a cast that assignment to its own type would do anyway.
    pub fn implicit(self) -> Self {
        match self.form {
            Form::Conversion { operand, .. } => *operand,
            _ => self,
        }
    }

    /// `target = self`, as a compound assignment where C defines one to be the same.
    pub fn assigned_to(&self, target: &str) -> String {
        let (operator, operand) = match &self.form {
            Form::Binary { operator: "&&" | "||" | "==" | "!=" | "<" | "<=" | ">" | ">=", .. } => ("", &self.text),
            Form::Binary { left, operator, right } if left == target => (*operator, right),
            Form::Binary { left, operator: operator @ ("+" | "*" | "&" | "|" | "^"), right } if right == target => {
                (*operator, left)
            }
            _ => ("", &self.text),
        };
        match (operator, operand.as_str()) {
            ("+" | "-", "1") => format!("{operator}{operator}{target}"),
            _ => format!("{target} {operator}= {operand}"),
        }
    }
}

pub fn operator(relation: Relation) -> &'static str {
    match relation {
        Relation::Eq => "==",
        Relation::Ne => "!=",
        Relation::Lt => "<",
        Relation::Le => "<=",
        Relation::Gt => ">",
        Relation::Ge => ">=",
    }
}
