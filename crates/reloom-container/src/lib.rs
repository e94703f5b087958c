//! Takes PTX, cubins and AMD code objects out of fatbins, offload bundles, host binaries, archives and wheels, and says
//! which kernels each holds.

mod bundle;
mod code_object;
mod compression;
mod cubin;
mod directives;
mod elf;
mod fatbin;
mod host;
mod inventory;
mod places;
mod ptx;
mod stubs;
mod wheel;

use std::borrow::Cow;
use std::ops::Range;

use object::read::archive::ArchiveFile;

use crate::compression::{Allowance, Compression};
pub use crate::cubin::device_functions;
pub use crate::directives::{Description, describe};
pub use crate::elf::check_names;
pub use crate::inventory::{Entry, Inventory, Variable};
use crate::places::within;
pub use crate::ptx::with_bodies;
pub use crate::stubs::IDLE_REGISTERS;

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
    #[error("its binaries unpack to more than the limit of 4 GiB")]
    ArchiveTooLarge,
    #[error("it cannot be unpacked: {0}")]
    Damaged(String),
    #[error("in `{}`, {}", .0.escape_debug(), .1)]
    InMember(String, Box<Error>),
}

impl Error {
    fn in_member(self, name: &str) -> Self {
        Error::InMember(name.into(), self.into())
    }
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
    /// If it is known already.
    inventory: Option<Inventory>,
}

/// A file with modules in it.
pub struct File {
    /// Its name, if it is a member of a wheel.
    pub member: Option<String>,
    pub bytes: Vec<u8>,
    /// In order.
    pub images: Vec<Image>,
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
            inventory: None,
        }
    }

    /// `file` is the bytes of its [`File`].
    pub fn contents<'a>(&self, file: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        let stored = &file[self.range.clone()];
        let mut contents = match self.compression {
            Some(compression) => Cow::Owned(compression.expand(stored, self.range.start)?),
            None => Cow::Borrowed(stored),
        };
        if self.form == Form::Ptx
            && let Some(end) = memchr::memchr(0, &contents)
        {
            contents.to_mut().truncate(end);
        }
        Ok(self.member.clone().map(|member| contents[member].to_vec().into()).unwrap_or(contents))
    }

    pub fn inventory(&self, file: &[u8]) -> Result<Inventory, Error> {
        if let Some(inventory) = &self.inventory {
            return Ok(inventory.clone());
        }
        let contents = self.contents(file)?;
        match self.form {
            Form::Ptx => Ok(ptx::inventory(&contents)),
            _ => elf::parse(&contents)
                .and_then(|elf| cubin::inventory(&elf).map_err(|why| why.to_string()))
                .map_err(malformed("cubin", self.range.start)),
        }
    }

    /// Those of its kernels, and perhaps of other functions. Of a compressed cubin, only the start need be expanded.
    pub fn symbols(&self, file: &[u8]) -> Result<Vec<String>, Error> {
        let compression = self.compression.filter(|_| self.form == Form::Cubin);
        match compression.and_then(|it| it.stream(&file[self.range.clone()])).and_then(cubin::leading_symbols) {
            Some(symbols) => Ok(symbols),
            None => Ok(self.inventory(file)?.kernels.into_iter().map(|it| it.symbol).collect()),
        }
    }

    /// Where these are equal for two modules, so are their contents.
    pub fn stored<'a>(&self, file: &'a [u8]) -> (&'a [u8], Option<Range<usize>>) {
        (&file[self.range.clone()], self.member.clone())
    }
}

/// Whether the bytes start as a binary, a fatbin, an offload bundle, an archive or a wheel does.
pub fn is_container(bytes: &[u8]) -> bool {
    holds_modules(bytes) || bytes.starts_with(wheel::MAGIC)
}

fn holds_modules(bytes: &[u8]) -> bool {
    let magics =
        [&object::elf::ELFMAG[..], &fatbin::MAGIC, &object::archive::MAGIC, bundle::MAGIC, bundle::COMPRESSED_MAGIC];
    magics.iter().any(|magic| bytes.starts_with(magic)) || host::is_for_windows(bytes)
}

/// The modules so far, and how much more the file may expand to.
struct Found {
    images: Vec<Image>,
    allowance: Allowance,
}

/// The file itself, or the members of a wheel, if they have modules. Of those, only offload bundles are decompressed.
pub fn open(bytes: Vec<u8>) -> Result<Vec<File>, Error> {
    let mut found = Found { images: Vec::new(), allowance: Allowance::of(&bytes) };
    let unpacked = match bytes.starts_with(wheel::MAGIC) {
        true => wheel::members(&bytes)?.into_iter().map(|(name, bytes)| (Some(name), bytes)).collect(),
        false => vec![(None, bytes)],
    };
    let mut files = Vec::new();
    for (member, bytes) in unpacked {
        let in_member = |error| member.iter().fold(error, |error: Error, name| error.in_member(name));
        collect_file(&bytes, &mut found).map_err(in_member)?;
        let images = std::mem::take(&mut found.images);
        files.extend((!images.is_empty()).then_some(File { member, bytes, images }));
    }
    Ok(files)
}

fn collect_file(file: &[u8], found: &mut Found) -> Result<(), Error> {
    if !holds_modules(file) {
        found.images.extend(ptx::target(file).map(|it| Image::plain(Form::Ptx, it.into(), 0..file.len())));
        return Ok(());
    }
    if !file.starts_with(&object::archive::MAGIC) {
        return collect(file, 0..file.len(), found);
    }
    for member in ArchiveFile::parse(file).map_err(malformed("archive", 0))?.members() {
        let (offset, size) = member.map_err(malformed("archive", 0))?.file_range();
        collect(file, within(file, 0, offset, size, "archive member")?, found)?;
    }
    Ok(())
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
    if host::is_for_windows(bytes) {
        return host::collect_windows(file, range, found);
    }
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Ok(());
    }
    let elf = elf::parse(bytes).map_err(malformed("ELF file", range.start))?;
    if !elf::is_cubin(&elf) {
        return host::collect(&elf, file, range, found);
    }
    found.images.push(Image::plain(Form::Cubin, cubin::architecture(&elf), range));
    Ok(())
}
