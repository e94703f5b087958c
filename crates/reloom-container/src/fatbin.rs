//! Fatbins: a header, and then modules that each have a header of their own.

use std::io::Read;
use std::ops::Range;

use crate::{Error, Form, Image, malformed, within};

pub const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
const MAX_MODULE_BYTES: u64 = 1 << 30;
const MAX_LZ4_RATIO: u64 = 255;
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

/// With the size that the module has once it is expanded.
#[derive(Clone, Copy, Debug)]
pub enum Compression {
    Lz4(u64),
    Zlib(u64),
    Zstd(u64),
}

impl Compression {
    pub fn expand(self, stored: &[u8], offset: usize) -> Result<Vec<u8>, Error> {
        let (Self::Lz4(size) | Self::Zlib(size) | Self::Zstd(size)) = self;
        if size > MAX_MODULE_BYTES {
            return Err(Error::TooLarge(offset));
        }
        let expanded = match self {
            // This decoder takes the whole size from the start.
            Self::Lz4(_) if size > stored.len() as u64 * MAX_LZ4_RATIO => Ok(Vec::new()),
            Self::Lz4(_) => lz4_flex::block::decompress(stored, size as usize).map_err(|why| why.to_string()),
            Self::Zlib(_) => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stored, size as usize)
                .map_err(|why| why.to_string()),
            Self::Zstd(_) => {
                ruzstd::decoding::StreamingDecoder::new(stored).map_err(|why| why.to_string()).and_then(|decoder| {
                    let mut bytes = Vec::new();
                    decoder.take(size + 1).read_to_end(&mut bytes).map(|_| bytes).map_err(|why| why.to_string())
                })
            }
        };
        let whole = expanded.and_then(|bytes| match bytes.len() as u64 == size {
            true => Ok(bytes),
            false => Err(format!("it does not expand to the {size} bytes that its header gives")),
        });
        whole.map_err(malformed("compressed module", offset))
    }
}

/// Zero where the header is cut short, which no size may be.
pub fn field(header: &[u8], (offset, size): (usize, usize)) -> u64 {
    header
        .get(offset..offset + size)
        .unwrap_or_default()
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// A section holds any number of fatbins, with zeros between.
pub fn collect(file: &[u8], range: Range<usize>, images: &mut Vec<Image>) -> Result<(), Error> {
    let (file, mut at) = (&file[..range.end], range.start);
    while let Some(padding) = file[at..].iter().position(|&byte| byte != 0) {
        at += padding;
        let own_size = field(&file[at..], header::OWN_SIZE);
        if !file[at..].starts_with(&MAGIC) || own_size < MIN_HEADER_BYTES {
            return Err(malformed("fatbin", at)("it has no valid header"));
        }
        let body = within(file, at, own_size, field(&file[at..], header::BODY_SIZE), "fatbin")?;
        at = body.start;
        while at < body.end {
            at = collect_module(&file[..body.end], at, images)?;
        }
    }
    Ok(())
}

/// Gives where the next one starts.
fn collect_module(file: &[u8], start: usize, images: &mut Vec<Image>) -> Result<usize, Error> {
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
    let compression = [(module::IS_LZ4, Compression::Lz4 as fn(u64) -> _), (module::IS_ZSTD, Compression::Zstd)]
        .into_iter()
        .find_map(|(flag, method)| has(flag).then(|| method(get(module::EXPANDED_SIZE))));
    let range = match compression {
        Some(_) => within(&file[..body.end], body.start, 0, get(module::COMPRESSED_SIZE), "compressed module")?,
        None => body.clone(),
    };
    let suffix = module::SUFFIXES.iter().find(|suffix| has(suffix.0)).map_or("", |suffix| suffix.1);
    images.push(Image { compression, ..Image::plain(form, format!("sm_{}{suffix}", get(module::GENERATION)), range) });
    Ok(body.end)
}
