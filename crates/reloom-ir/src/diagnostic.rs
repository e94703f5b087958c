//! Places in the input, and messages about them.

use smallvec::SmallVec;

/// A run of characters on one input line. Lines and columns count from 1; line 0 means no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    pub column: u32,
    pub length: u32,
}

/// An error or a warning: where, what, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    pub position: Position,
    pub message: String,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(position: Position, message: impl Into<String>) -> Self {
        Self { position, message: message.into(), help: None }
    }

    pub fn at_line(line: u32, message: impl Into<String>) -> Self {
        Self::new(Position { line, column: 1, length: 0 }, message)
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The input lines that a node came from, in ascending order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lines(SmallVec<[u32; 4]>);

impl Clone for Lines {
    /// The derived one would clone the lines one by one.
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Lines {
    pub fn of(line: u32) -> Self {
        let mut lines = Self::default();
        lines.insert(line);
        lines
    }

    pub fn insert(&mut self, line: u32) {
        if line != 0
            && let Err(at) = self.0.binary_search(&line)
        {
            self.0.insert(at, line);
        }
    }

    pub fn merge(&mut self, other: &Lines) {
        if self.0.is_empty() {
            *self = other.clone();
        } else {
            other.0.iter().for_each(|&line| self.insert(line));
        }
    }

    /// The earliest line, or 0 if there is none.
    #[inline]
    pub fn first(&self) -> u32 {
        self.0.first().copied().unwrap_or(0)
    }

    pub fn as_slice(&self) -> &[u32] {
        &self.0
    }
}
