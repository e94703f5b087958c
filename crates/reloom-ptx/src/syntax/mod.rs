//! PTX as it is written, before any of it has a meaning.

mod body;
mod constant;
mod declaration;
mod lexer;
mod parser;
mod unit;

pub use body::{Callable, Instruction, Operand, OperandKind, Prototype, Statement, parse_body};
pub use constant::Literal;
pub use declaration::{DataType, InitialValue, StateSpace, Variable};
pub use lexer::{Lexer, Token, TokenKind};
pub use unit::{Function, Unit, parse};

type Parsed<T> = Result<T, reloom_ir::Diagnostic>;
