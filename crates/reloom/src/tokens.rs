//! Splits printed source into words, literals, comments and marks. The viewer's `tokens.js` must split alike.

use reloom_mangling::readable::is_word;

/// Together they are the whole text. A space is a token too.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let length = match first {
            _ if is_word(first) => rest.find(|it| !is_word(it)),
            _ if rest.starts_with("//") => rest.find('\n'),
            '"' => Some(literal_length(rest).unwrap_or(1)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(token)
    })
}

fn literal_length(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    let end = text.bytes().skip(1).take_while(|&it| it != b'\n').position(|it| {
        let ends = it == b'"' && !is_escaped;
        is_escaped = it == b'\\' && !is_escaped;
        ends
    });
    Some(end? + 2)
}

/// Whether the token follows `.`, `->` or `::`.
pub(crate) fn is_member(tokens: &[&str], at: usize) -> bool {
    matches!(tokens[..at], [.., "."] | [.., "-", ">"] | [.., ":", ":"])
}
