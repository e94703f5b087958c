//! Turns statements into lines: indentation, braces and wrapping.

use reloom_ir::Lines;

use crate::Printed;

const WIDTH: usize = 120;
const INDENT: usize = 2;
const CONTINUATION: usize = 4;

pub enum Item {
    /// A statement that may be a body without braces.
    Simple(String, Lines),
    /// A declaration, label or directive, which may not.
    Line(String, Lines),
    /// Comments and finished code, which are never wrapped.
    Verbatim(String),
    /// A loop, or an `if` with its `else` clauses. It has braces where it needs them.
    Control(Vec<Clause>),
    /// A body in braces, and what follows the closing one.
    Braced(Clause, String),
    /// A `case`, whose body is only indented.
    Indented(Clause),
}

pub struct Clause {
    pub head: String,
    pub lines: Lines,
    pub body: Vec<Item>,
    pub is_loop: bool,
}

impl Clause {
    pub fn new(head: String, lines: Lines, body: Vec<Item>) -> Self {
        Self { head, lines, body, is_loop: false }
    }

    pub fn looping(self) -> Self {
        Self { is_loop: true, ..self }
    }
}

impl Item {
    pub fn line(text: impl Into<String>) -> Self {
        Item::Line(text.into(), Lines::default())
    }

    pub fn blank() -> Self {
        Item::Verbatim(String::new())
    }

    pub fn braced(head: impl Into<String>, body: Vec<Item>, tail: &str) -> Self {
        Item::Braced(Clause::new(head.into(), Lines::default(), body), tail.to_owned())
    }
}

/// A nest of single statements goes without braces, but never one that an `else` could attach to wrongly.
fn needs_braces(clauses: &[Clause]) -> bool {
    clauses.iter().any(|clause| match &clause.body[..] {
        [Item::Simple(..)] => false,
        [Item::Control(inner)] => clauses.len() > 1 || inner.len() > 1 || needs_braces(inner),
        _ => true,
    })
}

pub fn render(items: &[Item]) -> Printed {
    let mut printed = Printed::default();
    printed.items(items, 0);
    printed
}

impl Printed {
    fn items(&mut self, items: &[Item], indent: usize) {
        for item in items {
            match item {
                Item::Simple(text, lines) | Item::Line(text, lines) => self.wrapped(text, lines, indent),
                Item::Verbatim(text) => text.split('\n').for_each(|line| self.push(line, &Lines::default(), indent)),
                Item::Control(clauses) => self.clauses(clauses, needs_braces(clauses).then_some(""), indent),
                Item::Braced(clause, tail) => self.clauses(std::slice::from_ref(clause), Some(tail), indent),
                Item::Indented(clause) => self.clauses(std::slice::from_ref(clause), None, indent),
            }
        }
    }

    /// With a `tail` there are braces.
    fn clauses(&mut self, clauses: &[Clause], tail: Option<&str>, indent: usize) {
        let (first_line, place) = (self.lines.len(), self.loops.len());
        for (at, clause) in clauses.iter().enumerate() {
            let head = match tail {
                None => clause.head.clone(),
                Some(_) if at > 0 => format!("}} {} {{", clause.head),
                Some(_) => format!("{} {{", clause.head),
            };
            self.wrapped(head.trim_start(), &clause.lines, indent);
            self.items(&clause.body, indent + INDENT);
        }
        if let (Some(tail), Some(last)) = (tail, clauses.last()) {
            let lines = if tail.is_empty() { &Lines::default() } else { &last.lines };
            self.wrapped(&format!("}}{tail}"), lines, indent);
        }
        if clauses.iter().any(|clause| clause.is_loop) {
            self.loops.insert(place, first_line..self.lines.len());
        }
    }

    fn wrapped(&mut self, text: &str, lines: &Lines, indent: usize) {
        let (mut start, mut margin) = (0, indent);
        let breaks = if indent + text.len() > WIDTH { breaks(text) } else { Vec::new() };
        let mut rest = &breaks[..];
        while margin + text.len() - start > WIDTH && !rest.is_empty() {
            let room = WIDTH.saturating_sub(margin);
            let fitting = &rest[..rest.partition_point(|it| it.at - start <= room)];
            let worthwhile = fitting.iter().enumerate().filter(|(_, it)| it.at - start >= room / 3);
            let chosen =
                worthwhile.rev().min_by_key(|(_, it)| it.cost).map_or(fitting.len().max(1) - 1, |(index, _)| index);
            self.push(&text[start..rest[chosen].at], lines, margin);
            (start, margin, rest) = (rest[chosen].at + 1, indent + CONTINUATION, &rest[chosen + 1..]);
        }
        self.push(&text[start..], lines, margin);
    }

    pub(crate) fn append(&mut self, other: Printed) {
        let shift = self.lines.len();
        self.loops.extend(other.loops.into_iter().map(|it| it.start + shift..it.end + shift));
        self.text += &other.text;
        self.lines.extend(other.lines);
    }

    pub(crate) fn push(&mut self, text: &str, lines: &Lines, indent: usize) {
        self.text.extend(std::iter::repeat_n(' ', if text.is_empty() { 0 } else { indent }));
        self.text.push_str(text);
        self.text.push('\n');
        self.lines.push(lines.clone());
    }
}

/// A space where a line may end. The cheapest are in the fewest brackets, after the loosest operator.
struct Break {
    at: usize,
    cost: (usize, u8),
}

fn breaks(text: &str) -> Vec<Break> {
    let mut found = Vec::new();
    let (mut depth, mut word_start, mut in_string, mut escaped) = (0usize, 0, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth = depth.saturating_sub(1),
            b' ' => {
                found.extend(looseness(&text[word_start..at]).map(|rank| Break { at, cost: (depth, rank) }));
                word_start = at + 1;
            }
            _ => {}
        }
    }
    found
}

fn looseness(word: &str) -> Option<u8> {
    Some(match word {
        _ if word.ends_with(';') => 0,
        ":" | "?" => 1,
        _ if word.ends_with(',') => 1,
        "||" => 2,
        "&&" => 3,
        "|" | "^" | "&" => 4,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => 5,
        "+" | "-" | "<<" | ">>" => 6,
        _ if word.ends_with('=') => 7,
        "*" | "/" | "%" => 8,
        _ => return None,
    })
}
