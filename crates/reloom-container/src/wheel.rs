//! ZIP archives, such as Python's wheels. Only the members that may hold GPU code are unpacked.

use std::io::{Cursor, Read};

use rayon::prelude::*;
use zip::ZipArchive;

use crate::{Error, holds_modules, malformed};

pub const MAGIC: &[u8] = b"PK\x03\x04";
/// As for any one file.
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// Enough to tell what a member is.
const HEAD_BYTES: u64 = 1024;
/// No GPU code has a host of 32 bits.
const SMALL_ELF: &[u8] = b"\x7fELF\x01";

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

struct Member {
    index: usize,
    name: String,
    size: u64,
}

/// Each with its name, in the order of the archive.
pub fn members(bytes: &[u8]) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(malformed("ZIP archive", 0))?;
    let looked: Vec<_> = (0..archive.len()).into_par_iter().map_with(archive.clone(), look_at).collect();
    let wanted: Vec<Member> = looked.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
    if wanted.iter().try_fold(MAX_UNPACKED_BYTES, |left, it| left.checked_sub(it.size)).is_none() {
        return Err(Error::ArchiveTooLarge);
    }
    let unpacked: Vec<_> = wanted.into_par_iter().map_with(archive, unpack).collect();
    unpacked.into_iter().collect()
}

fn look_at(archive: &mut Archive, index: usize) -> Result<Option<Member>, Error> {
    let file = archive.by_index(index).map_err(malformed("ZIP archive", 0))?;
    let (name, size, mut head) = (String::from_utf8_lossy(file.name_raw()).into_owned(), file.size(), Vec::new());
    file.take(HEAD_BYTES).read_to_end(&mut head).map_err(|why| Error::Damaged(why.to_string()).in_member(&name))?;
    let is_wanted = name.ends_with(".ptx") || holds_modules(&head) && !head.starts_with(SMALL_ELF);
    Ok(is_wanted.then_some(Member { index, name, size }))
}

fn unpack(archive: &mut Archive, Member { index, name, size }: Member) -> Result<(String, Vec<u8>), Error> {
    let bad = |why: &dyn ToString| Error::Damaged(why.to_string()).in_member(&name);
    // The spare byte shows a member that is longer than it says.
    let mut bytes = reloom_memory::with_capacity(size as usize + 1).map_err(|why| bad(&why))?;
    let file = archive.by_index(index).map_err(|why| bad(&why))?;
    if file.take(size + 1).read_to_end(&mut bytes).map_err(|why| bad(&why))? as u64 != size {
        return Err(bad(&format!("it does not expand to the {size} bytes that its header gives")));
    }
    Ok((name, bytes))
}
