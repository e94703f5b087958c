//! Fatbins: a header, and then modules that each have a header of their own.

use std::ops::Range;

use crate::compression::Method;
use crate::places::{field, within};
use crate::{Error, Form, Found, Image, malformed};

pub const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
const MIN_HEADER_BYTES: u64 = 16;
const MIN_MODULE_HEADER_BYTES: u64 = 64;

/// `(offset, size)` of each field of a fatbin's header.
mod header {
    pub const OWN_SIZE: (usize, usize) = (6, 2);
    pub const BODY_SIZE: (usize, usize) = (8, 8);
}

/// `(offset, size)` of each field of a module's header, and its flags.
mod module {
    pub const KIND: (usize, usize) = (0, 2);
    pub const OWN_SIZE: (usize, usize) = (4, 4);
    pub const BODY_SIZE: (usize, usize) = (8, 8);
    pub const COMPRESSED_SIZE: (usize, usize) = (16, 4);
    pub const GENERATION: (usize, usize) = (28, 4);
    pub const FLAGS: (usize, usize) = (40, 8);
    pub const EXPANDED_SIZE: (usize, usize) = (56, 8);

    pub const IS_LZ4: u64 = 0x2000;
    pub const IS_ZSTD: u64 = 0x8000;
    pub const SUFFIXES: [(u64, &str); 2] = [(0x10_0000, "a"), (0x20_0000, "f")];
}

/// A section holds any number of fatbins, with zeros between.
pub fn collect(file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let (file, mut at) = (&file[..range.end], range.start);
    while let Some(padding) = file[at..].iter().position(|&byte| byte != 0) {
        at += padding;
        let own_size = field(&file[at..], header::OWN_SIZE);
        if !file[at..].starts_with(&MAGIC) || own_size < MIN_HEADER_BYTES {
            return Err(malformed("fatbin", at)("it has no valid header"));
        }
        let body = within(file, at, own_size, field(&file[at..], header::BODY_SIZE), "fatbin")?;
        let (fatbin, first) = (Some(at), found.images.len());
        at = body.start;
        while at < body.end {
            at = collect_module(&file[..body.end], at, found)?;
        }
        found.images[first..].iter_mut().for_each(|image| image.fatbin = fatbin);
    }
    Ok(())
}

pub fn collect_unlinked(file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let first = found.images.len();
    collect(file, range, found)?;
    found.images[first..].iter_mut().for_each(|image| image.is_unlinked = true);
    Ok(())
}

/// Gives where the next one starts.
fn collect_module(file: &[u8], start: usize, found: &mut Found) -> Result<usize, Error> {
    let get = |which| field(&file[start..], which);
    if get(module::OWN_SIZE) < MIN_MODULE_HEADER_BYTES {
        return Err(malformed("module", start)("it has no valid header"));
    }
    let body = within(file, start, get(module::OWN_SIZE), get(module::BODY_SIZE), "module")?;
    let form = match get(module::KIND) {
        1 => Form::Ptx,
        2 => Form::Cubin,
        // Such as the intermediate code for link-time optimisation.
        _ => return Ok(body.end),
    };
    let has = |flag: u64| get(module::FLAGS) & flag != 0;
    let method =
        [(module::IS_LZ4, Method::Lz4), (module::IS_ZSTD, Method::Zstd)].into_iter().find(|&(flag, _)| has(flag));
    let compression =
        method.map(|(_, method)| found.allowance.admit(method, get(module::EXPANDED_SIZE), start)).transpose()?;
    let range = match compression {
        Some(_) => within(&file[..body.end], body.start, 0, get(module::COMPRESSED_SIZE), "compressed module")?,
        None => body.clone(),
    };
    let suffix = module::SUFFIXES.iter().find(|&&(flag, _)| has(flag)).map_or("", |&(_, suffix)| suffix);
    found
        .images
        .push(Image { compression, ..Image::plain(form, format!("sm_{}{suffix}", get(module::GENERATION)), range) });
    Ok(body.end)
}
