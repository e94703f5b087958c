//! Expands compressed modules, within limits that are checked before any is expanded.

use std::io::Read;

use zstd::zstd_safe;

use crate::{Error, malformed};

const MAX_MODULE_BYTES: u64 = 1 << 30;
/// Any file may expand to this much, and a larger one to `MAX_FILE_RATIO` times its size.
const MIN_FILE_ALLOWANCE: u64 = 4 << 30;
const MAX_FILE_RATIO: u64 = 256;
/// The most that these formats can make of a byte.
const LZ4_RATIO: usize = 255;
const ZLIB_RATIO: usize = 1032;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Lz4,
    Zlib,
    Zstd,
}

/// How a module is compressed. Only an [`Allowance`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct Compression {
    method: Method,
    expanded_size: usize,
}

/// How many more bytes a file's modules may expand to.
pub struct Allowance(u64);

impl Allowance {
    pub fn of(file: &[u8]) -> Self {
        Self(MIN_FILE_ALLOWANCE.max(file.len() as u64 * MAX_FILE_RATIO))
    }

    /// For the module at `offset`, whose header gives this size.
    pub fn admit(&mut self, method: Method, expanded_size: u64, offset: usize) -> Result<Compression, Error> {
        if expanded_size > MAX_MODULE_BYTES {
            return Err(Error::ModuleTooLarge(offset));
        }
        self.0 = self.0.checked_sub(expanded_size).ok_or(Error::FileTooLarge(offset))?;
        Ok(Compression { method, expanded_size: expanded_size as usize })
    }
}

impl Compression {
    pub fn expand(self, stored: &[u8], offset: usize) -> Result<Vec<u8>, Error> {
        let (size, bad) = (self.expanded_size, malformed("compressed module", offset));
        // The spare byte shows a module that is longer than it says.
        let mut bytes = reloom_memory::with_capacity(size + 1).map_err(|_| Error::NoMemory(offset, size))?;
        // Two decoders want their output zeroed first, which a false size must not make slow.
        let room = |ratio: usize| size.min(stored.len().saturating_mul(ratio));
        let length = match self.method {
            Method::Lz4 => {
                bytes.resize(room(LZ4_RATIO), 0);
                lz4_flex::block::decompress_into(stored, &mut bytes).map_err(|why| why.to_string())
            }
            Method::Zlib => {
                bytes.resize(room(ZLIB_RATIO), 0);
                miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut bytes, [stored].into_iter(), true, false)
                    .map_err(|why| format!("zlib's decoder stopped with {why:?}"))
            }
            Method::Zstd => zstd_safe::find_frame_compressed_size(stored)
                .and_then(|length| zstd_safe::decompress(&mut bytes, &stored[..length]))
                .map_err(|code| zstd_safe::get_error_name(code).to_owned()),
        };
        let misfit = format!("it does not expand to the {size} bytes that its header gives");
        match length.map_err(|why| bad(format!("{misfit}: {why}")))? == size {
            true => Ok(bytes),
            false => Err(bad(misfit)),
        }
    }

    /// Expands only as much as is read, if the method can.
    pub fn stream(self, stored: &[u8]) -> Option<impl Read> {
        let decoder = matches!(self.method, Method::Zstd).then(|| zstd::Decoder::with_buffer(stored).ok())??;
        Some(decoder.take(self.expanded_size as u64))
    }
}
