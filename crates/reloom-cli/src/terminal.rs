//! Messages on standard error: in colour only on a terminal, and never steering it.

use std::fmt::Display;
use std::io::{Write, stderr};

use anstream::{AutoStream, ColorChoice};
use reloom::Diagnostic;

/// Names and lines come from the input, and a control character in one would be obeyed.
pub fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n' && it != '\t', "\u{fffd}")
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn note(message: impl Display) {
    _ = writeln!(stderr().lock(), "{}", printable(&message.to_string()));
}

pub fn show(diagnostic: &Diagnostic) {
    match AutoStream::choice(&stderr()) {
        ColorChoice::Never => note(diagnostic),
        _ => _ = writeln!(anstream::stderr().lock(), "{diagnostic:#}"),
    }
}
