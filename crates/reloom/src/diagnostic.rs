//! Errors and warnings, and how they look.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use reloom_ir::{Position, Topic};

/// What a [`Diagnostic`] means for the work in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The result stands.
    Warning,
    /// A kernel was refused, or faulted when it ran.
    Failed,
    /// An input or an option cannot be used, or a tool is missing.
    Unusable,
    /// Nothing is wrong. It explains a result.
    Note,
}

/// An error or a warning. It displays as a compiler's would, with the line of input that it is about.
///
/// `{:#}` adds a terminal's colours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    kind: Kind,
    message: String,
    help: Option<String>,
    note: Option<Box<str>>,
    pub(crate) topic: Topic,
    place: Option<Box<Place>>,
    /// Another place that it is about, with the help as its label.
    other: Option<Box<Diagnostic>>,
    /// One that may explain it.
    next: Option<Box<Diagnostic>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    file: String,
    position: Position,
    text: String,
}

impl Diagnostic {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        let (help, note, topic, place, other, next) = Default::default();
        Self { kind, message: message.into(), help, note, topic, place, other, next }
    }

    /// A reader's, still without its place.
    pub(crate) fn of(kind: Kind, diagnostic: &reloom_ir::Diagnostic) -> Self {
        let reloom_ir::Diagnostic { message, help, note, topic, .. } = diagnostic.clone();
        Self { help, note: note.map(String::into), topic, ..Self::new(kind, message) }
    }

    /// An error about an input or an option.
    pub fn unusable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unusable, message)
    }

    /// `what` follows "for".
    pub(crate) fn out_of_memory(what: impl fmt::Display) -> Self {
        Self::unusable(format!("out of memory: there is no room for {what}"))
    }

    /// The same, with advice on what to do next.
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// `text` is the line at `position`.
    pub(crate) fn at(self, file: &str, position: Position, text: &str) -> Self {
        Self { place: Some(Box::new(Place { file: file.into(), position, text: text.into() })), ..self }
    }

    pub(crate) fn along_with(self, other: Self) -> Self {
        Self { other: Some(other.into()), ..self }
    }

    pub(crate) fn followed_by(self, next: Self) -> Self {
        Self { next: Some(next.into()), ..self }
    }

    /// Whether it is a warning, or which kind of error.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do next, if there is advice.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// What else there is to say, such as every instruction that keeps a kernel from being read.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// Whether the cause is that a text lacks data or a declaration which its whole module would have.
    pub fn is_about_omission(&self) -> bool {
        self.topic == Topic::Omission
    }

    /// The line of the input, counting from 1.
    pub fn line(&self) -> Option<u32> {
        Some(self.place.as_ref()?.position.line).filter(|&line| line != 0)
    }
}

impl Place {
    /// The bytes to underline: the whole line, if the position has no extent.
    fn span(&self) -> Range<usize> {
        let Position { column, length, .. } = self.position;
        if length == 0 && column <= 1 {
            return self.text.trim_end().len() - self.text.trim().len()..self.text.trim_end().len();
        }
        let byte = |index: usize| self.text.char_indices().nth(index).map_or(self.text.len(), |(byte, _)| byte);
        let first = column.saturating_sub(1) as usize;
        byte(first)..byte(first + length as usize)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = match self.kind {
            Kind::Note => Level::NOTE,
            Kind::Warning => Level::WARNING,
            Kind::Failed | Kind::Unusable => Level::ERROR,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        let mut advice = None;
        // The renderer makes the title and the line safe for a terminal, but not the rest.
        let printable = |text: &str| text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}");
        for Self { place, help, .. } in std::iter::once(self).chain(self.other.as_deref()) {
            advice = help.as_deref().map(printable);
            match place.as_deref() {
                Some(place) if place.position.line == 0 => group = group.element(Origin::path(printable(&place.file))),
                Some(place) => {
                    let snippet = Snippet::source(&place.text)
                        .path(printable(&place.file))
                        .line_start(place.position.line as usize);
                    group = group
                        .element(snippet.annotation(AnnotationKind::Primary.span(place.span()).label(advice.take())));
                }
                None => {}
            }
        }
        group = group.elements(self.note().map(|note| Level::NOTE.message(printable(note))));
        let renderer = if f.alternate() { Renderer::styled() } else { Renderer::plain() };
        f.write_str(&renderer.render(&[group.elements(advice.map(|help| Level::HELP.message(help)))]))?;
        self.next.iter().try_for_each(|next| f.write_str("\n").and_then(|()| next.fmt(f)))
    }
}

impl std::error::Error for Diagnostic {}
