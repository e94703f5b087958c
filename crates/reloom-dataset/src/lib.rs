//! Builds data sets of paired GPU kernels, answers their rows with reloom, and scores anyone's answers.
//!
//! Each of [`build`], [`generate`], [`predict`] and [`score`] works in two steps. It computes its rows on many threads into a
//! journal, from which a later run resumes, and then writes the output in one piece.

mod build;
mod journal;
mod pipeline;
mod predict;
mod schema;
mod score;
mod table;
mod text;

use std::fmt::Display;
use std::path::Path;

pub use build::{BuildOptions, Built, GenerateOptions, Grouping, Layout, Split, Targets, build, generate};
pub use pipeline::{Progress, Workers};
pub use predict::{Predicted, Prediction, predict, predict_row};
use reloom::{Diagnostic, Kind};
pub use schema::{Question, Schema};
pub use score::{Outcome, Score, ScoreOptions, Scorer, Summary, score};
use sha2::{Digest, Sha256};

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// The text of a cell, or why it has none.
pub type Cell = Result<String, String>;

fn cannot_read(path: &Path, error: impl Display) -> Diagnostic {
    Diagnostic::unusable(format!("cannot read `{}`: {error}", path.display()))
}

fn cannot_write(path: &Path, error: impl Display) -> Diagnostic {
    Diagnostic::unusable(format!("cannot write `{}`: {error}", path.display()))
}

/// A compiler's result. The outer error is the machine's or a tool's, and stops a run. The inner one is the source's.
fn blamed<T>(compiled: Result<T>) -> Result<Result<T>> {
    match compiled {
        Err(error) if error.kind() == Kind::Unusable => Err(error),
        result => Ok(result),
    }
}

/// SHA-256, as 64 hexadecimal digits.
fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// A diagnostic as a cell holds it.
fn brief(diagnostic: &Diagnostic) -> String {
    match diagnostic.line() {
        Some(line) => format!("line {line}: {}", diagnostic.message()),
        None => diagnostic.message().into(),
    }
}
