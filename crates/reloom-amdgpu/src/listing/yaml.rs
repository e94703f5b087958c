//! Walks a block of YAML as it is parsed. No tree is built and no alias is followed, so the cost is that of the text.

use reloom_ir::Diagnostic;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

/// How deep a value that is passed over may nest. LLVM's are lists at most.
const MAX_DEPTH: usize = 16;

type Read<T = ()> = Result<T, Diagnostic>;

/// The first event of a value. Whoever gets one passes it to a method of [`Reader`], which reads the rest.
pub struct Node<'t> {
    event: Event<'t>,
    /// For the value of a key, that of the key.
    line: u32,
}

impl Node<'_> {
    pub fn not_understood(&self) -> Diagnostic {
        not_understood(self.line)
    }

    /// As it is written, so that `null` and `1e3` are names like any other.
    pub fn text(&self) -> Read<&str> {
        match &self.event {
            Event::Scalar(text, ..) => Ok(text),
            _ => Err(self.not_understood()),
        }
    }

    pub fn number(&self) -> Read<u32> {
        self.text()?.parse().map_err(|_| self.not_understood())
    }

    fn is_null(&self) -> bool {
        matches!(&self.event, Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&**text, "" | "~" | "null"))
    }
}

fn not_understood(line: u32) -> Diagnostic {
    Diagnostic::at_line(line, "this line of the metadata is not understood")
}

pub struct Reader<'t> {
    parser: Parser<'t, StrInput<'t>>,
    lines: &'t [(u32, &'t str)],
}

/// Calls `read` on each document in these lines, which come with their numbers.
pub fn documents(lines: &[(u32, &str)], mut read: impl for<'t> FnMut(&mut Reader<'t>, Node<'t>) -> Read) -> Read {
    // The parser would take a zero for the end of the text, and a carriage return for that of a line.
    if let Some(&(number, _)) = lines.iter().find(|(_, line)| line.trim_end_matches('\r').contains(['\0', '\r'])) {
        return Err(not_understood(number));
    }
    let text: String = lines.iter().flat_map(|(_, line)| [line.trim_end(), "\n"]).collect();
    let mut reader = Reader { parser: Parser::new_from_str(&text), lines };
    loop {
        let node = reader.next()?;
        match node.event {
            Event::StreamEnd => return Ok(()),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            _ => read(&mut reader, node)?,
        }
    }
}

impl<'t> Reader<'t> {
    /// The listing's number for a line of the block, which counts from 1. Past its end is its last.
    fn line(&self, within: usize) -> u32 {
        self.lines.get(within.saturating_sub(1)).or(self.lines.last()).map_or(0, |&(number, _)| number)
    }

    fn next(&mut self) -> Read<Node<'t>> {
        match self.parser.next_event() {
            Some(Ok((Event::Alias(_), span))) => {
                Err(not_understood(self.line(span.start.line())).with_help("write the value in place of its alias"))
            }
            Some(Ok((event, span))) => Ok(Node { event, line: self.line(span.start.line()) }),
            Some(Err(error)) => Err(not_understood(self.line(error.marker().line())).with_help(error.info())),
            None => Err(not_understood(self.line(usize::MAX))),
        }
    }

    /// Calls `read` on each key and its value. Null is an empty mapping.
    pub fn mapping(&mut self, node: Node<'t>, mut read: impl FnMut(&mut Self, &str, Node<'t>) -> Read) -> Read {
        if !matches!(node.event, Event::MappingStart(..)) {
            return if node.is_null() { Ok(()) } else { Err(node.not_understood()) };
        }
        loop {
            let key = self.next()?;
            if key.event == Event::MappingEnd {
                return Ok(());
            }
            let name = key.text()?;
            let value = Node { line: key.line, ..self.next()? };
            read(self, name, value)?;
        }
    }

    /// What `read` makes of each item. Null is an empty list.
    pub fn list<T>(&mut self, node: Node<'t>, mut read: impl FnMut(&mut Self, Node<'t>) -> Read<T>) -> Read<Vec<T>> {
        let mut items = Vec::new();
        if !matches!(node.event, Event::SequenceStart(..)) {
            return if node.is_null() { Ok(items) } else { Err(node.not_understood()) };
        }
        loop {
            let item = self.next()?;
            if item.event == Event::SequenceEnd {
                return Ok(items);
            }
            items.push(read(self, item)?);
        }
    }

    pub fn skip(&mut self, mut node: Node<'t>) -> Read {
        let mut depth = 0usize;
        loop {
            match node.event {
                Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
                Event::SequenceEnd | Event::MappingEnd => depth = depth.saturating_sub(1),
                _ => {}
            }
            match depth {
                0 => return Ok(()),
                1..=MAX_DEPTH => node = self.next()?,
                _ => return Err(node.not_understood().with_help("it nests too deeply")),
            }
        }
    }
}
