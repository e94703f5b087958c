//! Structured statements over variables and arrays, with expressions as a hash-consed DAG.
//!
//! A tree means what C would mean by it: an expression is evaluated where a statement names it, and `Select`, and
//! `And` and `Or` of `Bool`s, evaluate only the operands that they need. Source types, names and [`Facts`] change how a
//! tree prints and never what it computes.

mod expression;
mod lower;
mod parse;
mod source;
mod source_type;
mod statement;
mod text;
mod verify;

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap};
pub use expression::{Expr, Expressions, Kind, Node, Operands};
pub use lower::{Claim, Claims, lower, lower_with_claims};
pub use parse::parse;
pub use source::{NamedValue, Source};
pub use source_type::{Field, Record, Scalar, SourceType};
pub use statement::{Case, Loop, Statement, StatementKind, Unroll};
pub use verify::verify;

use crate::{GlobalId, Local, LocalId, Sign, Type, id};

id!(Variable, "x");
id!(Label, "label");

pub type Module = crate::Module<Tree>;
pub type Function = crate::Function<Tree>;

/// A module with all that is needed to print it as source.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub module: Module,
    /// One for each of the module's globals.
    pub globals: PrimaryMap<GlobalId, Declaration>,
    /// The globals that must keep their symbols, each with any name in namespaces that mangles to its symbol.
    pub exported: BTreeMap<GlobalId, Option<String>>,
}

/// A function's code.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub statements: Vec<Statement>,
    pub expressions: Expressions,
    /// Some may be mentioned nowhere. Each is assigned before it is read.
    pub variables: PrimaryMap<Variable, VariableData>,
    /// Some may be mentioned nowhere.
    pub locals: PrimaryMap<LocalId, Array>,
    pub signature: Signature,
    pub facts: SecondaryMap<Expr, Facts>,
    /// Each calls only earlier ones.
    pub helpers: Vec<Helper>,
}

impl Tree {
    /// The function's statements, and those of each helper.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Statement>> {
        [&self.statements].into_iter().chain(self.helpers.iter().map(|it| &it.statements))
    }
}

/// Code that a function has several copies of, as a function that is always inlined. It shares the tree's arenas, but
/// names no variable, local array, parameter or shared array that its caller does.
#[derive(Clone, Debug)]
pub struct Helper {
    /// A wish, as in [`Declaration`].
    pub name: String,
    pub parameters: Vec<Variable>,
    /// One result is returned, and its variable only gives the type. Several are references. In a tree that is ready
    /// to print, a call then has one variable for a result and for the parameter that is the same variable here.
    pub results: Vec<Variable>,
    /// The last statement, and no other, is a `Return` of the results.
    pub statements: Vec<Statement>,
}

impl Helper {
    pub fn references(&self) -> &[Variable] {
        if self.results.len() > 1 { &self.results } else { &[] }
    }
}

/// How the function is declared in source.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The name that, with these parameter types, mangles to the function's symbol. Without one, the symbol itself is
    /// the name, with C linkage.
    pub plain_name: Option<String>,
    /// The demangled symbol, for a comment, where it could not be rebuilt.
    pub comment: Option<String>,
    /// One for each of the interface's parameters.
    pub parameters: Vec<Declaration>,
    /// The indices of the pointer parameters that are `__restrict__`.
    pub restricted: Vec<u32>,
}

/// A name is a wish: the printer makes it legal and, where scopes overlap, unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub name: String,
    pub ty: SourceType,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableData {
    /// A wish, as in [`Declaration`].
    pub name: String,
    pub ty: Type,
    /// More than 1 for a vector.
    pub lanes: u8,
    /// How an integer is declared.
    pub sign: Sign,
    /// Declares an `I64`, or a helper's parameter that is a shared address, as a pointer to this.
    pub pointee: Option<SourceType>,
    /// It is that pointer parameter with an offset, and so as `const` and as `__restrict__`.
    pub points_into: Option<u32>,
    /// It is an effect's result that only the next statement reads, and the effect may be printed in that place.
    pub is_embedded: bool,
}

impl VariableData {
    pub fn new(ty: Type) -> Self {
        Self {
            name: String::new(),
            ty,
            lanes: 1,
            sign: Sign::Signed,
            pointee: None,
            points_into: None,
            is_embedded: false,
        }
    }
}

/// Local memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    pub layout: Local,
    pub declaration: Declaration,
    /// It is all zero bits when the function starts.
    pub zeroed: bool,
}

/// What is known of an integer expression wherever it is evaluated. The default is that nothing is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Its top bit is clear, so that it reads the same with and without a sign.
    pub non_negative: bool,
    /// This `Add`, `Sub`, `Mul`, `Neg` or `Abs` does not overflow as a signed operation.
    pub no_overflow: bool,
    /// The count of this `Shl` or `Shr` is less than the width.
    pub count_in_range: bool,
}
