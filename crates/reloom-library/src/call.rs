//! What a body computes: a function of the maths library, applied to the body's arguments or to constants.

use std::fmt;

use reloom_ir::LibraryFunction::{self, *};
use reloom_ir::{Op, Type, eval};

use crate::term::ARGUMENTS;

/// The functions that have bodies long enough to need the catalogue.
pub const FUNCTIONS: &[LibraryFunction] = &[
    Exp, Exp2, Exp10, Expm1, Log, Log2, Log10, Log1p, Pow, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh,
    Erf, Erfc, Cbrt, Fmod, Asinh, Acosh, Atanh, Sinpi, Cospi, Hypot, Rhypot, Rcbrt, Lgamma, Tgamma, Erfinv, Erfcinv,
    Erfcx, Normcdf, Normcdfinv, Remainder,
];

/// It is written as in C, such as `powf(|a|,2.5)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub function: LibraryFunction,
    /// `F32` or `F64`.
    pub ty: Type,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// `a` or `b`.
    Argument(usize),
    /// `|a|`.
    Magnitude(usize),
    /// `+a`: the same, where the body is right only if that is neither zero nor subnormal.
    Normal(usize),
    /// `int(a)`: an `int`, converted. A compiler makes some of the body's tests before the conversion.
    Integer(usize),
    /// `float(a)`: the same for a `float`, in a function of doubles.
    Single(usize),
    Constant(f64),
    /// `c`: the constant exponent that the digest leaves out.
    Literal,
}

impl Call {
    /// The function's name in C.
    pub fn name(&self) -> String {
        format!("{:?}{}", self.function, if self.ty == Type::F32 { "f" } else { "" }).to_lowercase()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (name, operands) = text.strip_suffix(')')?.split_once('(')?;
        let operands: Vec<Operand> = operands.split(',').map(Operand::parse).collect::<Option<_>>()?;
        let calls = FUNCTIONS.iter().filter(|it| it.arity() == operands.len());
        let mut calls =
            calls.flat_map(|&function| [Type::F32, Type::F64].map(|ty| Self { function, ty, operands: vec![] }));
        Some(Self { operands: operands.clone(), ..calls.find(|it| it.name() == name)? })
    }

    /// The type of the body's argument with this index.
    pub fn argument_type(&self, index: usize) -> Type {
        match self.operands.iter().find(|it| it.argument() == Some(index)) {
            Some(Operand::Integer(_)) => Type::I32,
            Some(Operand::Single(_)) => Type::F32,
            _ => self.ty,
        }
    }

    /// The same power, with another exponent.
    pub(crate) fn with_exponent(&self, exponent: Operand) -> Self {
        Self { operands: vec![self.operands[0], exponent], ..self.clone() }
    }

    /// What libm gives.
    pub(crate) fn value(&self, arguments: [u64; ARGUMENTS]) -> Option<u64> {
        let mut values = [0; 3];
        for (value, &operand) in values.iter_mut().zip(&self.operands) {
            *value = match operand {
                Operand::Argument(index) => arguments[index],
                Operand::Magnitude(index) | Operand::Normal(index) => arguments[index] & self.ty.mask() >> 1,
                Operand::Integer(index) => eval::from_f64(self.ty, (arguments[index] as i32).into()),
                Operand::Single(index) => eval::from_f64(self.ty, eval::to_f64(Type::F32, arguments[index])),
                Operand::Constant(value) => eval::from_f64(self.ty, value),
                Operand::Literal => return None,
            };
        }
        eval::eval(Op::Library(self.function), self.ty, self.ty, values)
    }
}

impl Operand {
    pub fn argument(self) -> Option<usize> {
        match self {
            Self::Argument(index)
            | Self::Normal(index)
            | Self::Magnitude(index)
            | Self::Integer(index)
            | Self::Single(index) => Some(index),
            Self::Constant(_) | Self::Literal => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let named = (0..ARGUMENTS).flat_map(|it| {
            [Self::Argument(it), Self::Normal(it), Self::Magnitude(it), Self::Integer(it), Self::Single(it)]
        });
        named.chain([Self::Literal]).find(|it| it.to_string() == text).or_else(|| text.parse().ok().map(Self::Constant))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const NAMES: [char; ARGUMENTS] = ['a', 'b'];
        match *self {
            Self::Argument(index) => write!(f, "{}", NAMES[index]),
            Self::Normal(index) => write!(f, "+{}", NAMES[index]),
            Self::Magnitude(index) => write!(f, "|{}|", NAMES[index]),
            Self::Integer(index) => write!(f, "int({})", NAMES[index]),
            Self::Single(index) => write!(f, "float({})", NAMES[index]),
            Self::Constant(value) => write!(f, "{value:?}"),
            Self::Literal => write!(f, "c"),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operands: Vec<String> = self.operands.iter().map(Operand::to_string).collect();
        write!(f, "{}({})", self.name(), operands.join(","))
    }
}
