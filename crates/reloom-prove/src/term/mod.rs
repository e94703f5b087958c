//! What values are: polynomials over the integers, whose atoms are variables, quotients, choices and uninterpreted
//! functions. Terms are put in a normal form as they are made, and both sides of a proof share them.

mod arena;
mod float;
mod integer;
mod logic;
mod number;
mod quotient;
mod range;
mod sum;
mod tie;
mod word;

pub use arena::{Condition, Function, MOST_COUNTED, Name, Node, SAMPLES, Term, Terms};
pub use float::Contraction;
pub use logic::{Literal, Prop, Test};
pub use quotient::SMALLEST_WRAP;
pub use range::{Range, UNBOUNDED, floor_div, gcd, nearest_div};
pub(crate) use sum::id;
pub use sum::{Atom, Sum};
