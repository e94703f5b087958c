//! Clang's offload bundles, in which HIP programs keep a code object for each GPU. One may be compressed as a whole.

use std::ops::Range;

use crate::compression::{Allowance, Compression, Method};
use crate::places::{field, refuse_overlap, within};
use crate::{Error, Found, Image, code_object, malformed};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const ENTRY_BYTES: usize = 24;
/// There is one for each GPU, and to read one all of a compressed bundle is expanded.
const MAX_CODE_OBJECTS: usize = 64;

/// Every code object in a run of bundles, which may have zeros between them.
pub fn collect(file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let (file, mut start) = (&file[..range.end], range.start);
    while let Some(padding) = file[start..].iter().position(|&byte| byte != 0) {
        start += padding;
        if !file[start..].starts_with(COMPRESSED_MAGIC) {
            let (members, end) = members(file, start)?;
            for member in members {
                found.images.push(code_object::image(&file[member.clone()], member)?);
            }
            start = end;
            continue;
        }
        let (stored, compression) = compressed_part(file, start, &mut found.allowance)?;
        let expanded = compression.expand(&file[stored.clone()], start)?;
        let (ranges, _) = members(&expanded, 0).map_err(malformed("compressed bundle", start))?;
        for member in ranges {
            let image = code_object::image(&expanded[member.clone()], stored.clone())?;
            found.images.push(Image { compression: Some(compression), member: Some(member), ..image });
        }
        start = stored.end;
    }
    Ok(())
}

/// Where the code objects of the plain bundle at `start` are, and where it ends.
fn members(bytes: &[u8], start: usize) -> Result<(Vec<Range<usize>>, usize), Error> {
    if !bytes[start..].starts_with(MAGIC) {
        return Err(malformed("offload bundle", start)("it does not start as one"));
    }
    let count = within(bytes, start, MAGIC.len() as u64, 8, "offload bundle")?;
    let (mut found, mut next, mut end) = (Vec::new(), count.end, count.end);
    for _ in 0..field(&bytes[count], (0, 8)) {
        let entry = &bytes[within(bytes, next, 0, ENTRY_BYTES as u64, "bundle entry")?];
        let member = within(bytes, start, field(entry, (0, 8)), field(entry, (8, 8)), "bundle entry")?;
        next = within(bytes, next, ENTRY_BYTES as u64, field(entry, (16, 8)), "bundle entry")?.end;
        end = end.max(next).max(member.end);
        found.extend(code_object::is_code_object(&bytes[member.clone()]).then_some(member));
    }
    if found.len() > MAX_CODE_OBJECTS {
        return Err(malformed("offload bundle", start)(format!("it has more than {MAX_CODE_OBJECTS} code objects")));
    }
    refuse_overlap(&found, "bundle entry")?;
    Ok((found, end))
}

fn compressed_part(file: &[u8], start: usize, allowance: &mut Allowance) -> Result<(Range<usize>, Compression), Error> {
    let (header, bad) = (&file[start..], malformed("compressed bundle", start));
    // The size of the header, and where it has the whole size and the expanded size.
    let (header_size, total, expanded) = match field(header, (4, 2)) {
        1 => (20, None, (8, 4)),
        2 => (24, Some((8, 4)), (12, 4)),
        3 => (32, Some((8, 8)), (16, 8)),
        version => return Err(bad(format!("version {version} is not supported"))),
    };
    let method = match field(header, (6, 2)) {
        0 => Method::Zlib,
        1 => Method::Zstd,
        method => return Err(bad(format!("compression method {method} is not supported"))),
    };
    let compression = allowance.admit(method, field(header, expanded), start)?;
    // The first version leaves the end to be found by the next bundle's start.
    let up_to_next = || (1..header.len()).find(|&at| header[at..].starts_with(b"CCOB\x01\0")).unwrap_or(header.len());
    let total = total.map_or_else(|| up_to_next() as u64, |place| field(header, place));
    let size = total.checked_sub(header_size).ok_or_else(|| bad("it is shorter than its header".into()))?;
    Ok((within(file, start, header_size, size, "compressed bundle")?, compression))
}
