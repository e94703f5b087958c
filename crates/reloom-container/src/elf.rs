//! Opens an ELF file, unless its names or its sections could do harm.

use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

use crate::{Error, malformed};

pub type Elf<'a> = ElfFile64<'a, Endianness>;

/// Linkers let names and sections share bytes, but not this often.
pub const MAX_SHARING: u64 = 16;

const CUDA_MACHINE: u16 = 190;

pub fn is_cubin(elf: &Elf) -> bool {
    elf.elf_header().e_machine(elf.endian()) == CUDA_MACHINE
}

/// A thousand symbols may all have one long name, and a thousand sections the same contents.
pub fn parse(bytes: &[u8]) -> Result<Elf<'_>, String> {
    let elf = Elf::parse(bytes).map_err(|why| why.to_string())?;
    // A cubin's sections may have a size and no bytes, and just one of them is read.
    let contents = elf.sections().filter(|_| !is_cubin(&elf)).map(|it| it.data().map_or(0, <[u8]>::len));
    // To find that a name has no end, all of its table is read.
    let lengths = names(&elf).map(|name| name.map_or(bytes.len(), <[u8]>::len));
    let allowance = bytes.len() as u64 * MAX_SHARING;
    let left = contents.chain(lengths).try_fold(allowance, |left, size| left.checked_sub(size as u64));
    let why = || format!("its names and sections are unreadable, or add up to over {MAX_SHARING} times its size");
    left.map(|_| elf).ok_or_else(why)
}

fn names<'a>(elf: &Elf<'a>) -> impl Iterator<Item = object::Result<&'a [u8]>> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols()).map(|it| it.name_bytes());
    symbols.chain(elf.sections().map(|it| it.name_bytes()))
}

/// A disassembler prints names as they are, so one with a line break could pass for code in its listing.
pub fn check_names(module: &[u8]) -> Result<(), Error> {
    let bad = malformed("module", 0);
    match names(&parse(module).map_err(&bad)?).flatten().find(|name| name.iter().any(u8::is_ascii_control)) {
        Some(name) => Err(bad(format!("the name `{}` has a control character", name.escape_ascii()))),
        None => Ok(()),
    }
}
