//! Finds the kernels in a module of PTX without parsing it, so that only those that are wanted need be parsed.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3, memmem};

use crate::{Entry, Inventory};

const KEYWORD: &[u8] = b".entry";

struct Definition<'a> {
    symbol: &'a str,
    /// Between its braces. If those do not balance it is empty, and the reader is left to say so.
    body: Range<usize>,
}

pub(crate) fn inventory(text: &[u8]) -> Inventory {
    let entry =
        |it: Definition| Entry { symbol: it.symbol.into(), code_bytes: it.body.len() as u64, ..Entry::default() };
    Inventory { kernels: definitions(text).into_iter().map(entry).collect(), variables: Vec::new() }
}

fn definitions(text: &[u8]) -> Vec<Definition<'_>> {
    let (finder, mut found, mut at) = (memmem::Finder::new(KEYWORD), Vec::new(), 0);
    let mut is_balanced = true;
    while let Some(start) = finder.find(&text[at..]).map(|offset| at + offset) {
        let before = text[at..start].rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        at = start + KEYWORD.len();
        if memmem::find(before, b"//").is_some() || !text.get(at).is_some_and(u8::is_ascii_whitespace) {
            continue;
        }
        let rest = text[at..].trim_ascii_start();
        let word = rest.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$%".contains(byte)).next();
        let Some(head) = memchr2(b'{', b';', &text[at..]) else { break };
        let is_declaration = text[at + head] == b';' && memmem::find(&text[at..at + head], b".pragma").is_none();
        at += head;
        let symbol = word.and_then(|it| str::from_utf8(it).ok()).unwrap_or_default();
        if is_declaration || symbol.is_empty() {
            continue;
        }
        let Some(opening) = memchr(b'{', &text[at..]) else { break };
        at += opening + 1;
        // To look for the end of each of many open bodies would take quadratic time.
        let length = is_balanced.then(|| body_length(&text[at..])).flatten();
        is_balanced = length.is_some();
        found.push(Definition { symbol, body: at..at + length.unwrap_or(0) });
        at += length.unwrap_or(0);
    }
    found
}

fn body_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0usize, 0);
    loop {
        at += memchr3(b'{', b'}', b'/', &text[at..])?;
        match &text[at..] {
            [b'{', ..] => depth += 1,
            [b'}', ..] if depth == 0 => return Some(at),
            [b'}', ..] => depth -= 1,
            [b'/', b'/', rest @ ..] => at += memchr(b'\n', rest)? + 2,
            [b'/', b'*', rest @ ..] => at += memmem::find(rest, b"*/")? + 3,
            _ => {}
        }
        at += 1;
    }
}

/// The text with an empty body for each kernel that is not wanted, given its symbol and the size of its body. Every
/// line keeps its number.
pub fn with_bodies(text: &[u8], is_wanted: impl Fn(&str, usize) -> bool) -> String {
    // Debug data refers to labels in every body.
    let needs_all = memmem::find(text, b".debug_info").is_some();
    let (mut kept, mut at) = (String::new(), 0);
    for Definition { symbol, body } in definitions(text) {
        if !needs_all && !body.is_empty() && !is_wanted(symbol, body.len()) {
            kept += &String::from_utf8_lossy(&text[at..body.start]);
            kept += "ret;";
            kept += &"\n".repeat(memchr_iter(b'\n', &text[body.clone()]).count());
            at = body.end;
        }
    }
    kept + &String::from_utf8_lossy(&text[at..])
}

/// Such as `sm_80`.
pub(crate) fn target(text: &[u8]) -> Option<&str> {
    let rest = text.split(|&byte| byte == b'\n').find_map(|line| line.trim_ascii_start().strip_prefix(b".target"))?;
    let name = rest.trim_ascii_start().split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').next()?;
    str::from_utf8(name).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "// .entry mentioned() {\n.extern .entry declared();\n.entry a(.param .u32 n)\n{\n{ // }\n/* } */ }\n}\n\
        .entry\nb() .pragma \"nounroll\"; {\nexit;\n}\n.entry open() {\n{ ret; }";

    #[test]
    fn comments_and_declarations_define_nothing() {
        let symbols: Vec<&str> = definitions(TEXT.as_bytes()).iter().map(|it| it.symbol).collect();
        assert_eq!(symbols, ["a", "b", "open"]);
    }

    #[test]
    fn lines_keep_their_numbers_when_bodies_go() {
        let kept = with_bodies(TEXT.as_bytes(), |symbol, _| symbol == "b");
        assert_eq!(kept, TEXT.replace("{\n{ // }\n/* } */ }\n}", "{ret;\n\n\n}"));
    }
}
