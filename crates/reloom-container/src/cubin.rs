//! The kernels in a cubin, and what each needs to run.

use std::collections::HashMap;

use object::read::elf::{FileHeader, SectionHeader};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::elf::{self, Elf};
use crate::{Entry, Resources};

/// The bit of a symbol's `st_other` that marks a kernel.
const IS_KERNEL: u8 = 0x10;
const SIZED_FORMAT: u8 = 4;
const REGISTER_COUNT: u8 = 0x2f;
/// From sm_90 a kernel's shared section starts with this much for the driver.
const RESERVED_SHARED_BYTES: u64 = 0x400;

/// The number in its architecture's name.
pub fn generation(elf: &Elf) -> u32 {
    let header = elf.elf_header();
    let flags = header.e_flags(elf.endian());
    (if header.e_ident().abi_version >= 8 { flags >> 8 } else { flags }) & 0xff
}

/// By symbol index, from the attributes in `.nv.info`.
fn register_counts(mut attributes: &[u8]) -> HashMap<usize, u32> {
    let mut counts = HashMap::new();
    while let [format, attribute, low, high, rest @ ..] = attributes {
        let size = if *format == SIZED_FORMAT { u16::from_le_bytes([*low, *high]).into() } else { 0 };
        let Some((value, rest)) = rest.split_at_checked(size) else { break };
        let (words, _) = value.as_chunks();
        if let (REGISTER_COUNT, &[symbol, count]) = (*attribute, words) {
            counts.insert(u32::from_le_bytes(symbol) as usize, u32::from_le_bytes(count));
        }
        attributes = rest;
    }
    counts
}

/// In the order of their code.
pub fn kernels(elf: &Elf) -> object::Result<Vec<Entry>> {
    let counts = elf.section_by_name(".nv.info").map(|section| section.data()).transpose()?.map(register_counts);
    let shared_sizes: HashMap<&str, u64> = elf
        .sections()
        .filter_map(|it| {
            Some((it.name().ok()?.strip_prefix(".nv.shared.")?, it.elf_section_header().sh_size(elf.endian())))
        })
        .collect();
    let reserved = if generation(elf) >= 90 { RESERVED_SHARED_BYTES } else { 0 };
    let is_function = |symbol: &object::elf::Sym64<_>| symbol.st_type() == object::elf::STT_FUNC;
    let marked = elf.symbols().filter(|it| is_function(it.elf_symbol()) && it.elf_symbol().st_other & IS_KERNEL != 0);
    let mut defined: Vec<_> = marked.filter_map(|symbol| Some((symbol.section_index()?.0, symbol))).collect();
    defined.sort_by_key(|&(section, _)| section);
    let describe = |(_, symbol): (usize, object::read::elf::ElfSymbol64<'_, '_, _>)| {
        let (name, symbol_index) = (symbol.name()?, symbol.index().0);
        let registers = counts.as_ref().and_then(|counts| counts.get(&symbol_index).copied());
        let shared_bytes = shared_sizes.get(name).map_or(0, |size| size.saturating_sub(reserved));
        Ok(Entry { symbol: name.into(), resources: Some(Resources { symbol_index, registers, shared_bytes }) })
    };
    defined.into_iter().map(describe).collect()
}

/// The places in the symbol table of the functions that are no kernels and were compiled apart.
pub fn device_functions(bytes: &[u8]) -> Vec<usize> {
    let Ok(elf) = elf::parse(bytes) else { return Vec::new() };
    let is_apart = |symbol: &object::elf::Sym64<_>| {
        symbol.st_type() == object::elf::STT_FUNC
            && symbol.st_other & IS_KERNEL == 0
            && symbol.st_value.get(elf.endian()) == 0
    };
    elf.symbols()
        .filter(|it| is_apart(it.elf_symbol()) && it.section_index().is_some())
        .map(|it| it.index().0)
        .collect()
}
