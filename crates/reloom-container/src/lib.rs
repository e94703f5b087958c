//! Takes PTX, cubins and AMD code objects out of fatbins, offload bundles, host binaries and archives, and says which
//! kernels each holds.

mod bundle;
mod code_object;
mod compression;
mod cubin;
mod directives;
mod elf;
mod fatbin;
mod places;

use std::borrow::Cow;
use std::ops::Range;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::compression::{Allowance, Compression};
pub use crate::cubin::device_functions;
pub use crate::directives::{Description, describe};
pub use crate::elf::check_names;
use crate::places::{refuse_overlap, within};

/// Where a host binary keeps its fatbins: linked ones, and those still to be linked.
const FATBIN_SECTIONS: &[&str] = &[LINKED_SECTION, UNLINKED_SECTION];
const LINKED_SECTION: &str = ".nv_fatbin";
const UNLINKED_SECTION: &str = "__nv_relfatbin";
const BUNDLE_SECTION: &str = ".hip_fatbin";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the {what} at byte {offset} is malformed: {why}")]
    Malformed { what: &'static str, offset: usize, why: String },
    #[error("the module at byte {0} is past the limit of 1 GiB a decompressed module")]
    ModuleTooLarge(usize),
    #[error(
        "with the module at byte {0}, it expands past the limit of 4 GiB, or of 256 times its size if that is more"
    )]
    FileTooLarge(usize),
    #[error("there is no memory for the {1} bytes that the module at byte {0} expands to")]
    NoMemory(usize, usize),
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
    /// Where its fatbin starts. The modules of one are built from one source file.
    pub fatbin: Option<usize>,
    /// It is relocatable code that a host binary keeps for a later link.
    pub is_unlinked: bool,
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
        Self {
            form,
            architecture,
            fatbin: None,
            is_unlinked: false,
            range,
            compression: None,
            member: None,
            entries: None,
        }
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
            _ => elf::parse(&contents)
                .and_then(|elf| cubin::kernels(&elf).map_err(|why| why.to_string()))
                .map_err(malformed("cubin", self.range.start)),
        }
    }
}

fn ptx_kernels(text: &str) -> Vec<Entry> {
    let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    let definitions = code.filter(|line| !line.contains(".extern")).filter_map(|line| line.split_once(".entry"));
    let names = definitions.filter_map(|(_, rest)| rest.trim_start().split(['(', ' ', '\t', '{']).next());
    names.filter(|name| !name.is_empty()).map(|name| Entry { symbol: name.into(), resources: None }).collect()
}

/// Whether the bytes start as an ELF file, a fatbin, an offload bundle or an archive does.
pub fn is_container(bytes: &[u8]) -> bool {
    [&object::elf::ELFMAG[..], &fatbin::MAGIC, &object::archive::MAGIC, bundle::MAGIC, bundle::COMPRESSED_MAGIC]
        .iter()
        .any(|magic| bytes.starts_with(magic))
}

/// The modules so far, and how much more the file may expand to.
struct Found {
    images: Vec<Image>,
    allowance: Allowance,
}

/// Every module in the file, in order. Only offload bundles are decompressed for that.
pub fn images(file: &[u8]) -> Result<Vec<Image>, Error> {
    let mut found = Found { images: Vec::new(), allowance: Allowance::of(file) };
    if !file.starts_with(&object::archive::MAGIC) {
        return collect(file, 0..file.len(), &mut found).map(|()| found.images);
    }
    for member in ArchiveFile::parse(file).map_err(malformed("archive", 0))?.members() {
        let (offset, size) = member.map_err(malformed("archive", 0))?.file_range();
        collect(file, within(file, 0, offset, size, "archive member")?, &mut found)?;
    }
    Ok(found.images)
}

fn collect(file: &[u8], range: Range<usize>, found: &mut Found) -> Result<(), Error> {
    let bytes = &file[range.clone()];
    if bytes.starts_with(&fatbin::MAGIC) {
        return fatbin::collect(file, range, found);
    }
    if bytes.starts_with(bundle::MAGIC) || bytes.starts_with(bundle::COMPRESSED_MAGIC) {
        return bundle::collect(file, range, found);
    }
    if code_object::is_code_object(bytes) {
        return code_object::image(bytes, range).map(|image| found.images.push(image));
    }
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Ok(());
    }
    let elf = elf::parse(bytes).map_err(malformed("ELF file", range.start))?;
    if elf::is_cubin(&elf) {
        let architecture = format!("sm_{}", cubin::generation(&elf));
        found.images.push(Image::plain(Form::Cubin, architecture, range));
        return Ok(());
    }
    // A library may keep a kernel both linked and still to be linked, and the first copy is the one that is read.
    let mut sections: Vec<_> = elf.sections().collect();
    sections.sort_by_cached_key(|section| FATBIN_SECTIONS.iter().position(|&it| section.name() == Ok(it)));
    let (mut collectors, mut parts) = (Vec::new(), Vec::new());
    for section in sections {
        collectors.push(match section.name() {
            Ok(BUNDLE_SECTION) => bundle::collect,
            Ok(LINKED_SECTION) => fatbin::collect,
            Ok(UNLINKED_SECTION) => fatbin::collect_unlinked,
            _ => continue,
        });
        let (offset, size) = section.file_range().unwrap_or_default();
        parts.push(within(&file[..range.end], range.start, offset, size, "section")?);
    }
    refuse_overlap(&parts, "section")?;
    collectors.into_iter().zip(parts).try_for_each(|(collect, part)| collect(file, part, found))
}
