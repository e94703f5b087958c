//! Where programs, libraries and objects for the host keep their GPU code.

use std::ops::Range;

use object::read::coff::{CoffBigFile, CoffFile};
use object::read::pe::{PeFile32, PeFile64};
use object::{FileKind, Object, ObjectSection};

use crate::places::{field, refuse_overlap, within};
use crate::{Error, Found, bundle, fatbin, malformed};

type Collector = fn(&[u8], Range<usize>, &mut Found) -> Result<(), Error>;

/// A library may keep a kernel both linked and still to be linked, and the first copy is the one that is read.
const SECTIONS: [(&str, Collector); 3] =
    [(".hip_fatbin", bundle::collect), (".nv_fatbin", fatbin::collect), ("__nv_relfatbin", fatbin::collect_unlinked)];
/// Windows' linker cuts a section's name to this length.
const SHORT_NAME: usize = 8;
/// `(offset, size)` of the field that says where a Windows program's own header is.
const PE_HEADER: (usize, usize) = (0x3c, 4);
/// For x86-64, for ARM64, and with more than 65,535 sections.
const COFF_MAGICS: [&[u8]; 3] = [b"\x64\x86", b"\x64\xaa", b"\0\0\xff\xff\x02\0"];

pub fn is_for_windows(bytes: &[u8]) -> bool {
    let header = usize::try_from(field(bytes, PE_HEADER)).ok().and_then(|at| bytes.get(at..));
    let is_program = bytes.starts_with(b"MZ") && header.is_some_and(|it| it.starts_with(b"PE\0\0"));
    // Two bytes would be too easily met by chance. An object also has no optional header.
    let is_object = COFF_MAGICS.iter().any(|it| bytes.starts_with(it))
        && (bytes[0] == 0 || bytes.get(16..18) == Some(&[0, 0]))
        && FileKind::parse(bytes).is_ok();
    is_program || is_object
}

pub fn collect_windows(file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let (bytes, bad) = (&file[range.clone()], malformed("Windows file", range.start));
    match FileKind::parse(bytes).map_err(&bad)? {
        FileKind::Pe32 => collect(&PeFile32::parse(bytes).map_err(bad)?, file, range, found),
        FileKind::Pe64 => collect(&PeFile64::parse(bytes).map_err(bad)?, file, range, found),
        FileKind::CoffBig => collect(&CoffBigFile::parse(bytes).map_err(bad)?, file, range, found),
        _ => collect(&<CoffFile>::parse(bytes).map_err(bad)?, file, range, found),
    }
}

/// `host` is what `file` has in `range`.
pub fn collect<'a>(host: &impl Object<'a>, file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let mut parts = Vec::new();
    for section in host.sections() {
        let is_called = |(name, _): &(&str, _)| section.name().is_ok_and(|it| it == *name || it == &name[..SHORT_NAME]);
        let Some(kind) = SECTIONS.iter().position(is_called) else { continue };
        let (offset, size) = section.file_range().unwrap_or_default();
        parts.push((kind, within(&file[..range.end], range.start, offset, size, "section")?));
    }
    parts.sort_by_key(|&(kind, _)| kind);
    refuse_overlap(&parts.iter().map(|(_, part)| part.clone()).collect::<Vec<_>>(), "section")?;
    parts.into_iter().try_for_each(|(kind, part)| (SECTIONS[kind].1)(file, part, found))
}
