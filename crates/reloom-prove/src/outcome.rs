//! What a proof comes to.

use std::fmt;

use reloom_ir::Builtin;

/// Why there is no proof. It does not follow that the functions differ: running them on the model may show that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unproved {
    pub obligation: Obligation,
    /// Whose instruction it is: 0 for the first function's, and 1 for the second's.
    pub side: usize,
    /// Its input line, or 0.
    pub line: u32,
    /// Values for which the obligation seems to fail.
    pub model: Option<Model>,
    /// A value for which the two functions have formulas that could not be shown equal, and that agree at random
    /// points or make an integer of the same inputs. Tests that agree on such a value say little.
    pub open_formula: Option<Place>,
}

/// An input line of one of the two functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub side: usize,
    pub line: u32,
}

/// Only the values that the obligation depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    /// The index and the bits of scalar parameters.
    pub parameters: Vec<(u32, u64)>,
    pub builtins: Vec<(Builtin, u32)>,
    /// The width in bytes and the bits of values that are loaded.
    pub loaded: Vec<(u32, u64)>,
}

/// What could not be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obligation {
    Interface,
    Variable,
    Body,
    Reducible,
    LocalIndex,
    Load,
    Alignment,
    Aliasing,
    Store,
    StoredValue,
    Order,
    Event,
    Operand,
    Convergence,
    Missing,
    Fusion,
    Loop,
    Iteration,
    LoopVariable,
    Overflow,
    Sign,
    ShiftCount,
    Divisor,
    Budget,
}

impl fmt::Display for Obligation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Interface => "the parameters or the launch bounds differ",
            Self::Variable => "a variable has no equal counterpart",
            Self::Body => "a function has no body",
            Self::Reducible => "a loop has several entries",
            Self::LocalIndex => "a local array that the other lacks has an index that is not constant",
            Self::Load => "a load has no counterpart",
            Self::Alignment => "an access may need stricter alignment",
            Self::Aliasing => "a load assumes that nothing writes its memory",
            Self::Store => "a store has no counterpart",
            Self::StoredValue => "a stored value may differ",
            Self::Order => "two effects may have changed their order",
            Self::Event => "a synchronising operation or a call has no counterpart",
            Self::Operand => "an operand of a synchronising operation, a call or a return may differ",
            Self::Convergence => "an operation that threads must reach together stands in two places",
            Self::Missing => "an effect may be missing",
            Self::Fusion => "a fused multiply-add that must stay may be split",
            Self::Loop => "a loop has no counterpart",
            Self::Iteration => "a loop may end at another iteration",
            Self::LoopVariable => "a value that a loop carries may differ",
            Self::Overflow => "a signed operation may overflow",
            Self::Sign => "a value that is taken not to be negative may be",
            Self::ShiftCount => "a shift's count may be out of range",
            Self::Divisor => "a divisor may be zero",
            Self::Budget => "the proof takes too much work",
        })
    }
}

impl Unproved {
    pub(crate) fn new(obligation: Obligation, side: usize, line: u32) -> Self {
        Self { obligation, side, line, model: None, open_formula: None }
    }
}
