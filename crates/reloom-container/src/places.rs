//! Reads the offsets and sizes in a header, none of which can be trusted.

use std::ops::Range;

use crate::{Error, malformed};

/// A little-endian number. It is zero where the header is cut short, which no size may be.
pub fn field(header: &[u8], (offset, size): (usize, usize)) -> u64 {
    let bytes = header.get(offset..offset + size).unwrap_or_default();
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The part of `bytes` at this offset from `start`, as a range of `bytes`.
pub fn within(bytes: &[u8], start: usize, offset: u64, size: u64, what: &'static str) -> Result<Range<usize>, Error> {
    let add = |at: usize, more: u64| at.checked_add(more.try_into().ok()?).filter(|&end| end <= bytes.len());
    let range = add(start, offset).and_then(|start| Some(start..add(start, size)?));
    range.ok_or_else(|| malformed(what, start)("it reaches past the end of what holds it"))
}

/// Otherwise a small file could name the same bytes any number of times.
pub fn refuse_overlap(parts: &[Range<usize>], what: &'static str) -> Result<(), Error> {
    let mut sorted: Vec<_> = parts.iter().filter(|it| !it.is_empty()).collect();
    sorted.sort_by_key(|it| it.start);
    match sorted.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => Err(malformed(what, pair[1].start)("it overlaps another")),
        None => Ok(()),
    }
}
