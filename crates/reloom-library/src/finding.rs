//! What the search finds, and the edits then act on.

use reloom_ir::Interface;
use reloom_ir::graph::{Block, Graph, Value};

use crate::analysis::{Analysis, Floor};
use crate::call::Call;
use crate::term::Digest;

/// A body, and what is to stand for it.
pub struct Finding {
    pub site: Site,
    pub arguments: Vec<Argument>,
    /// The site holds the negative of the result.
    pub is_negated: bool,
    pub substitute: Substitute,
    /// The headers of loops that may go if nothing else needs them.
    pub loops: Vec<Block>,
}

pub enum Substitute {
    Library(Call),
    /// It is worth calling only if the anchor, and so the body, is then left unused.
    Helper {
        helper: Box<Helper>,
        anchor: Value,
    },
}

pub struct Helper {
    pub interface: Interface,
    pub graph: Graph,
    /// Helpers that agree in this compute the same.
    pub identity: Vec<Digest>,
}

/// A value, or its negative, that is supposed to be an argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Argument {
    pub value: Value,
    pub is_negated: bool,
}

impl Argument {
    pub fn floor(self, function: &Analysis) -> Floor {
        if self.is_negated { Floor::None } else { function.floor(self.value) }
    }
}

/// A place that may hold a body's result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub value: Value,
    /// It is the product in the `fma` that gives the value.
    pub is_product: bool,
}

impl Site {
    pub fn sources(self, function: &Analysis) -> Option<Vec<Value>> {
        let mut sources = function.sources(self.value)?;
        if self.is_product {
            sources.pop();
        }
        Some(sources)
    }
}
