//! Splits C++ into words and marks.

use reloom_ir::{Diagnostic, Position};

/// The last token of a file has no text.
#[derive(Clone, Copy)]
pub struct Token<'t> {
    pub text: &'t str,
    pub position: Position,
}

pub fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '$'
}

pub fn split(text: &str) -> Result<Vec<Token<'_>>, Diagnostic> {
    let (mut tokens, mut rest, mut position) = (Vec::new(), text, Position { line: 1, column: 1, length: 1 });
    while let Some(first) = rest.chars().next() {
        let is_comment = rest.starts_with("//") || rest.starts_with("/*");
        let length = match first {
            _ if rest.starts_with("/*") => {
                let end = rest[2..].find("*/").ok_or_else(|| Diagnostic::new(position, "this comment does not end"))?;
                end + 4
            }
            _ if is_comment => rest.find('\n').unwrap_or(rest.len()),
            _ if ["::", "<<", ">>"].iter().any(|it| rest.starts_with(it)) => 2,
            '"' | '\'' => quoted_length(rest, first).unwrap_or(1),
            _ if is_word(first) => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let text;
        (text, rest) = rest.split_at(length);
        if !is_comment && !first.is_whitespace() {
            tokens.push(Token { text, position: Position { length: text.chars().count() as u32, ..position } });
        }
        for letter in text.chars() {
            (position.line, position.column) =
                if letter == '\n' { (position.line + 1, 1) } else { (position.line, position.column + 1) };
        }
    }
    tokens.push(Token { text: "", position: tokens.last().map_or(position, |it: &Token| it.position) });
    Ok(tokens)
}

/// The text of a literal in double quotes, where a backslash makes the next character stand for itself.
pub fn unquoted(literal: &str) -> Option<String> {
    let mut letters = literal.strip_prefix('"')?.strip_suffix('"')?.chars();
    Some(
        std::iter::from_fn(|| letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) }))
            .collect(),
    )
}

/// Of the literal at the start, if it ends on its line.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    let mut letters = text.char_indices().skip(1).take_while(|&(_, it)| it != '\n');
    let (end, _) = letters.find(|&(_, it)| {
        let ends = it == quote && !is_escaped;
        is_escaped = it == '\\' && !is_escaped;
        ends
    })?;
    Some(end + 1)
}
