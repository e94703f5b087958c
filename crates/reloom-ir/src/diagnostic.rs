//! Places in the input, and messages about them.

use std::collections::BTreeMap;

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
    /// What else there is to say, such as the other instructions that stand in the way.
    pub note: Option<String>,
    pub topic: Topic,
}

/// What a diagnostic is about, where code acts on that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Topic {
    #[default]
    Other,
    /// The text lacks data or a declaration that its whole module would have.
    Omission,
    /// The size of shared memory is a guess.
    SharedSize,
    /// The hardware would not run the code as it is written.
    Breach,
    /// An instruction is not understood.
    Instruction,
}

impl Diagnostic {
    pub fn new(position: Position, message: impl Into<String>) -> Self {
        Self { position, message: message.into(), help: None, note: None, topic: Topic::Other }
    }

    pub fn at_line(line: u32, message: impl Into<String>) -> Self {
        Self::new(Position { line, column: 1, length: 0 }, message)
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn about(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }
}

/// The instructions of one function that a reader does not understand, gathered so that one refusal names them all.
#[derive(Default)]
pub struct Blockers {
    first: Option<Diagnostic>,
    /// By mnemonic.
    lines: BTreeMap<String, Lines>,
}

impl Blockers {
    pub fn add(&mut self, mnemonic: String, why: Diagnostic) {
        self.lines.entry(mnemonic).or_default().insert(why.position.line);
        if self.first.as_ref().is_none_or(|first| why.position < first.position) {
            self.first = Some(why);
        }
    }

    /// The error for the earliest, with a list of all if there are more.
    pub fn refusal(&self) -> Option<Diagnostic> {
        let mut kinds: Vec<(&String, &Lines)> = self.lines.iter().collect();
        kinds.sort_by_key(|(_, lines)| lines.first());
        let count: usize = kinds.iter().map(|(_, lines)| lines.as_slice().len()).sum();
        let row = |(mnemonic, lines): &(&String, &Lines)| match lines.as_slice().len() {
            0 | 1 => format!("\n`{mnemonic}` on line {}", lines.first()),
            count => format!("\n`{mnemonic}` on line {} and {} more", lines.first(), count - 1),
        };
        let rows: String = kinds.iter().map(row).collect();
        let note = (count > 1).then(|| format!("{count} instructions are in the way:{rows}"));
        let first = self.first.clone()?;
        let topic = if first.topic == Topic::Other { Topic::Instruction } else { first.topic };
        Some(Diagnostic { note, topic, ..first })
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
