//! Parts one line of a listing from its comments, and tells an instruction from other text.

use super::integer;
use super::rows::Row;

pub struct Line<'a> {
    /// What is left between the comments.
    pub text: &'a str,
    /// From a comment in front, such as `/*01a0*/`.
    pub address: Option<u64>,
    /// Where it was in memory, if a debugger or a profiler printed it.
    pub loaded_at: Option<u64>,
    /// From a comment behind.
    pub encoding: Option<u64>,
    /// A comment is not closed, has more text behind it, or stands for something left out.
    pub is_damaged: bool,
}

fn is_ellipsis(text: &str) -> bool {
    let text = text.trim().trim_matches(['[', ']', '(', ')']);
    text == "…" || text.len() >= 3 && text.bytes().all(|byte| byte == b'.')
}

/// Where two bytes first stand side by side. On a line this short, a search for a string costs more to set up.
fn find_pair(text: &str, first: u8, seconds: &[u8]) -> Option<usize> {
    text.match_indices(char::from(first))
        .map(|(at, _)| at)
        .find(|&at| text.as_bytes().get(at + 1).is_some_and(|it| seconds.contains(it)))
}

/// The comment that the text starts with, and what follows it.
fn comment(text: &str) -> Option<(&str, &str)> {
    let (body, rest) = match text.strip_prefix("//") {
        Some(body) => (body, ""),
        None => {
            let open = text.strip_prefix("/*")?;
            find_pair(open, b'*', b"/").map(|at| (&open[..at], &open[at + 2..]))?
        }
    };
    Some((body.trim(), rest.trim_start()))
}

/// Without the notes on scheduling that listings have from sm_100 on, such as `&req={1} &wr=0x2 ?trans2`, and its semicolon.
pub fn without_schedule(instruction: &str) -> &str {
    let mut text = instruction.trim_end_matches([' ', '\t', ';']);
    while let Some((before, last)) = text.rsplit_once([' ', '\t'])
        && ["?", "&req=", "&rd=", "&wr="].iter().any(|note| last.starts_with(note) && last.len() > note.len())
        && !last.ends_with('?')
    {
        text = before.trim_end();
    }
    text
}

impl<'a> Line<'a> {
    pub fn parse(whole: &'a str) -> Self {
        let (mut rest, mut address, mut loaded_at, mut is_elided) = (whole.trim(), None, None, false);
        if let Some(row) = Row::parse(rest) {
            (rest, address, loaded_at) = (row.instruction, row.offset, Some(row.loaded_at));
        } else if rest.starts_with("; Location ") {
            // CUDA.jl's line information.
            rest = &rest[..0];
        }
        while let Some((body, after)) = comment(rest) {
            if rest.starts_with("/*") {
                address = address.or(u64::from_str_radix(body, 16).ok());
            }
            is_elided |= is_ellipsis(body);
            rest = after;
        }
        let end = find_pair(rest, b'/', b"/*").unwrap_or(rest.len());
        let (text, mut rest) = rest.split_at(end);
        let encoding = comment(rest).filter(|_| rest.starts_with("/*")).and_then(|(body, _)| integer(body));
        while let Some((_, after)) = comment(rest) {
            rest = after;
        }
        let is_damaged = is_elided || !rest.is_empty();
        Self { text: text.trim_end(), address, loaded_at, encoding: encoding.map(|bits| bits as u64), is_damaged }
    }

    /// The opcode, if the line has the shape of one instruction.
    pub fn opcode(&self) -> Option<&'a str> {
        let text = self.text.strip_suffix(';').unwrap_or(self.text);
        let name = text.split_whitespace().find(|word| !word.starts_with('@'))?;
        let opcode = name.split('.').next()?;
        let is_opcode = opcode.starts_with(|first: char| first.is_ascii_uppercase())
            && opcode.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        (is_opcode && !text.contains(';')).then_some(opcode)
    }
}
