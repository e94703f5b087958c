//! Takes PTX, cubins and AMD code objects out of fatbins, offload bundles, host binaries and archives, and says which
//! kernels each holds.

mod bundle;
mod code_object;
mod cubin;
mod directives;
mod fatbin;

use std::borrow::Cow;
use std::ops::Range;

use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

pub use crate::cubin::device_functions;
pub use crate::directives::{Description, describe};
use crate::fatbin::Compression;

/// Where a host binary keeps its fatbins: linked ones, and those still to be linked.
const FATBIN_SECTIONS: &[&str] = &[".nv_fatbin", "__nv_relfatbin"];
const BUNDLE_SECTION: &str = ".hip_fatbin";

type Elf<'a> = ElfFile64<'a, Endianness>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the {what} at byte {offset} is malformed: {why}")]
    Malformed { what: &'static str, offset: usize, why: String },
    #[error("the module at byte {0} is past the limit of 1 GiB a decompressed module")]
    TooLarge(usize),
}

fn malformed<Why: ToString>(what: &'static str, offset: usize) -> impl Fn(Why) -> Error {
    move |why| Error::Malformed { what, offset, why: why.to_string() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Ptx,
    Cubin,
    CodeObject,
}

/// One module, as a place in the file that it was found in.
#[derive(Clone, Debug)]
pub struct Image {
    pub form: Form,
    /// Such as `sm_90a`.
    pub architecture: String,
    range: Range<usize>,
    compression: Option<Compression>,
    /// Where it is once that is expanded, if it is only a part of it.
    member: Option<Range<usize>>,
    /// Its kernels, if they are known already.
    entries: Option<Vec<Entry>>,
}

/// A kernel in an [`Image`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub symbol: String,
    /// PTX does not have these.
    pub resources: Option<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// In a cubin, its place in the symbol table, by which `nvdisasm` selects functions.
    pub symbol_index: usize,
    pub registers: Option<u32>,
    /// Static shared memory, without what the driver reserves.
    pub shared_bytes: u64,
}

impl Image {
    fn plain(form: Form, architecture: String, range: Range<usize>) -> Self {
        Self { form, architecture, range, compression: None, member: None, entries: None }
    }

    /// `file` is what [`images`] was given.
    pub fn contents<'a>(&self, file: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        let stored = &file[self.range.clone()];
        let mut contents = match self.compression {
            Some(compression) => Cow::Owned(compression.expand(stored, self.range.start)?),
            None => Cow::Borrowed(stored),
        };
        if let Some(end) = contents.iter().position(|&byte| byte == 0).filter(|_| self.form == Form::Ptx) {
            contents.to_mut().truncate(end);
        }
        Ok(self.member.clone().map(|member| contents[member].to_vec().into()).unwrap_or(contents))
    }

    pub fn kernels(&self, file: &[u8]) -> Result<Vec<Entry>, Error> {
        if let Some(entries) = &self.entries {
            return Ok(entries.clone());
        }
        let contents = self.contents(file)?;
        match self.form {
            Form::Ptx => Ok(ptx_kernels(&String::from_utf8_lossy(&contents))),
            _ => cubin::kernels(&contents).map_err(malformed("cubin", self.range.start)),
        }
    }
}

fn ptx_kernels(text: &str) -> Vec<Entry> {
    let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    let definitions = code.filter(|line| !line.contains(".extern")).filter_map(|line| line.split_once(".entry"));
    let names = definitions.filter_map(|(_, rest)| rest.trim_start().split(['(', ' ', '\t', '{']).next());
    names.filter(|name| !name.is_empty()).map(|name| Entry { symbol: name.into(), resources: None }).collect()
}

/// A disassembler prints names as they are, so one with a line break could pass for code in its listing.
pub fn check_names(module: &[u8]) -> Result<(), Error> {
    let elf = Elf::parse(module).map_err(malformed("module", 0))?;
    let symbols = elf.symbols().chain(elf.dynamic_symbols()).map(|it| it.name_bytes());
    let mut names = symbols.chain(elf.sections().map(|it| it.name_bytes())).flatten();
    match names.find(|name| name.iter().any(u8::is_ascii_control)) {
        Some(name) => {
            Err(malformed("module", 0)(format!("the name `{}` has a control character", name.escape_ascii())))
        }
        None => Ok(()),
    }
}

/// Whether the bytes start as an ELF file, a fatbin, an offload bundle or an archive does.
pub fn is_container(bytes: &[u8]) -> bool {
    [&object::elf::ELFMAG[..], &fatbin::MAGIC, &object::archive::MAGIC, bundle::MAGIC, bundle::COMPRESSED_MAGIC]
        .iter()
        .any(|magic| bytes.starts_with(magic))
}

/// Every module in the file, in order. Nothing is decompressed yet.
pub fn images(file: &[u8]) -> Result<Vec<Image>, Error> {
    let mut images = Vec::new();
    if !file.starts_with(&object::archive::MAGIC) {
        return collect(file, 0..file.len(), &mut images).map(|()| images);
    }
    for member in ArchiveFile::parse(file).map_err(malformed("archive", 0))?.members() {
        let (offset, size) = member.map_err(malformed("archive", 0))?.file_range();
        collect(file, within(file, 0, offset, size, "archive member")?, &mut images)?;
    }
    Ok(images)
}

/// The part of `bytes` at this offset from `start`, as a range of `bytes`.
fn within(bytes: &[u8], start: usize, offset: u64, size: u64, what: &'static str) -> Result<Range<usize>, Error> {
    let add = |at: usize, more: u64| at.checked_add(more.try_into().ok()?).filter(|&end| end <= bytes.len());
    let range = add(start, offset).and_then(|start| Some(start..add(start, size)?));
    range.ok_or_else(|| malformed(what, start)("it reaches past the end of what holds it"))
}

/// Otherwise a small file could name the same bytes any number of times.
fn refuse_overlap(parts: &[Range<usize>], what: &'static str) -> Result<(), Error> {
    let mut sorted: Vec<_> = parts.iter().filter(|it| !it.is_empty()).collect();
    sorted.sort_by_key(|it| it.start);
    match sorted.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => Err(malformed(what, pair[1].start)("it overlaps another")),
        None => Ok(()),
    }
}

fn collect(file: &[u8], range: Range<usize>, images: &mut Vec<Image>) -> Result<(), Error> {
    let bytes = &file[range.clone()];
    if bytes.starts_with(&fatbin::MAGIC) {
        return fatbin::collect(file, range, images);
    }
    if bytes.starts_with(bundle::MAGIC) || bytes.starts_with(bundle::COMPRESSED_MAGIC) {
        return bundle::collect(file, range, images);
    }
    if code_object::is_code_object(bytes) {
        return code_object::image(bytes, range).map(|image| images.push(image));
    }
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Ok(());
    }
    let elf = Elf::parse(bytes).map_err(malformed("ELF file", range.start))?;
    if elf.elf_header().e_machine(elf.endian()) == cubin::MACHINE {
        let architecture = format!("sm_{}", cubin::generation(&elf));
        images.push(Image::plain(Form::Cubin, architecture, range));
        return Ok(());
    }
    // A library may keep a kernel both linked and still to be linked, and the first copy is the one that is read.
    let mut sections: Vec<_> = elf.sections().collect();
    sections.sort_by_key(|section| FATBIN_SECTIONS.iter().position(|&it| section.name() == Ok(it)));
    let (mut collectors, mut parts) = (Vec::new(), Vec::new());
    for section in sections {
        collectors.push(match section.name() {
            Ok(BUNDLE_SECTION) => bundle::collect,
            Ok(name) if FATBIN_SECTIONS.contains(&name) => fatbin::collect,
            _ => continue,
        });
        let (offset, size) = section.file_range().unwrap_or_default();
        parts.push(within(&file[..range.end], range.start, offset, size, "section")?);
    }
    refuse_overlap(&parts, "section")?;
    collectors.into_iter().zip(parts).try_for_each(|(collect, part)| collect(file, part, images))
}
