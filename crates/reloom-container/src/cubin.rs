//! The kernels in a cubin, and what each needs to run.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read};

use object::read::elf::{ElfSection64, ElfSymbol64, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolIndex};

use crate::elf::{self, Elf};
use crate::places::field;
use crate::{Entry, Inventory, Variable, stubs};

/// The bit of a symbol's `st_other` that marks a kernel.
const IS_KERNEL: u8 = 0x10;
/// The type of a variable's symbol in relocatable code.
const CUDA_OBJECT: u8 = 13;
/// From sm_90 a kernel's shared section starts with this much for the driver.
const RESERVED_SHARED_BYTES: u64 = 0x400;
/// The flags that mark a target such as `sm_90a`, before version 8 of the ABI and in CUDA 12's use of that.
const IS_SPECIFIC: [u32; 2] = [0x800, 0x8];
/// A cubin with more names than this is expanded whole, within the limits of that.
const MAX_NAMES_BYTES: u64 = 64 << 20;
const ELF_HEADER_BYTES: usize = 64;
/// How each of the two tables of names starts.
const FIRST_NAME: &[u8] = b"\0.shstrtab\0";

/// The attributes in `.nv.info`, and one of `.nv.compat`.
mod attribute {
    pub const SIZED_FORMAT: u8 = 4;
    pub const SPECIFIC_TARGET: u8 = 0x09;
    pub const EXTERNALS: u8 = 0x0f;
    pub const PARAMETER: u8 = 0x17;
    pub const REGISTER_COUNT: u8 = 0x2f;
    /// Where the parameters take over 4 KiB.
    pub const LARGE_PARAMETER: u8 = 0x45;
}

type Section<'a, 'b> = ElfSection64<'a, 'b, Endianness>;

/// The number in its architecture's name.
fn generation(elf: &Elf) -> u32 {
    let header = elf.elf_header();
    let flags = header.e_flags(elf.endian());
    (if header.e_ident().abi_version >= 8 { flags >> 8 } else { flags }) & 0xff
}

/// Such as `sm_90a`. Only a fatbin says that a cubin is for a family, such as `sm_100f`.
pub fn architecture(elf: &Elf) -> String {
    let header = elf.elf_header();
    let flag = IS_SPECIFIC[usize::from(header.e_ident().abi_version >= 8)];
    let compatibility = elf.section_by_name(".nv.compat");
    let is_specific = header.e_flags(elf.endian()) & flag != 0
        || attributes(compatibility.as_ref())
            .any(|(name, value)| name == attribute::SPECIFIC_TARGET && value == [1, 0]);
    format!("sm_{}{}", generation(elf), if is_specific { "a" } else { "" })
}

/// The number and the value of each.
fn attributes<'a>(section: Option<&Section<'a, '_>>) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
    let mut rest = section.and_then(|it| it.data().ok()).unwrap_or_default();
    std::iter::from_fn(move || {
        let (head, tail) = rest.split_at_checked(4)?;
        let size = if head[0] == attribute::SIZED_FORMAT { field(head, (2, 2)) as usize } else { 0 };
        let value;
        (value, rest) = tail.split_at_checked(size)?;
        Some((head[1], if size == 0 { &head[2..] } else { value }))
    })
}

fn parameters(information: &Section) -> Vec<(u32, u32)> {
    let parameter = |(name, value): (u8, &[u8])| {
        let size = match name {
            attribute::PARAMETER => field(value, (8, 4)) >> 18,
            attribute::LARGE_PARAMETER => field(value, (8, 2)),
            _ => return None,
        };
        Some((field(value, (6, 2)) as u32, size as u32))
    };
    let mut found: Vec<_> = attributes(Some(information)).filter_map(parameter).collect();
    found.sort_unstable();
    found
}

/// What a kernel calls that the driver provides.
fn externals<'a>(elf: &Elf<'a>, information: Option<&Section<'a, '_>>) -> Vec<&'a str> {
    let lists = attributes(information).filter(|&(name, _)| name == attribute::EXTERNALS);
    let indices = lists.flat_map(|(_, value)| value.as_chunks().0).map(|&it| u32::from_le_bytes(it) as usize);
    indices.map(|it| elf.symbol_by_index(SymbolIndex(it)).and_then(|it| it.name()).unwrap_or_default()).collect()
}

pub fn inventory(elf: &Elf) -> object::Result<Inventory> {
    let sections: HashMap<&str, Section> = elf.sections().filter_map(|it| Some((it.name().ok()?, it))).collect();
    let counts: HashMap<usize, u32> = attributes(sections.get(".nv.info"))
        .filter(|&(name, _)| name == attribute::REGISTER_COUNT)
        .map(|(_, value)| (field(value, (0, 4)) as usize, field(value, (4, 4)) as u32))
        .collect();
    let reserved = if generation(elf) >= 90 { RESERVED_SHARED_BYTES } else { 0 };
    let has_own_functions = elf.symbols().any(|it| is_device_function(elf, &it));
    let is_function = |symbol: &object::elf::Sym64<_>| symbol.st_type() == object::elf::STT_FUNC;
    let marked = elf.symbols().filter(|it| is_function(it.elf_symbol()) && it.elf_symbol().st_other & IS_KERNEL != 0);
    let mut defined: Vec<_> = marked.filter_map(|symbol| Some((symbol.section_index()?, symbol))).collect();
    defined.sort_by_key(|&(section, _)| section.0);
    let mut kernels: Vec<Entry> = Vec::new();
    let mut described = HashSet::new();
    for (section, symbol) in defined {
        let (name, symbol_index) = (symbol.name()?, symbol.index().0);
        let own = |prefix: &str| sections.get(format!("{prefix}{name}").as_str());
        // A section is read once, however many symbols or names lead to it.
        let information = own(".nv.info.").filter(|it| described.insert(it.file_range()));
        let (code, registers) = (elf.section_by_index(section)?.data()?, counts.get(&symbol_index).copied());
        let shared = own(".nv.shared.").map_or(0, |it| it.elf_section_header().sh_size(elf.endian()));
        let only_reports = !has_own_functions && stubs::only_report(&externals(elf, information));
        kernels.push(Entry {
            symbol: name.into(),
            symbol_index,
            registers,
            shared_bytes: Some(shared.saturating_sub(reserved)),
            code_bytes: code.len() as u64,
            parameters: information.map(parameters),
            is_stub: stubs::is_stub(generation(elf), registers, code, only_reports),
        });
    }
    Ok(Inventory { kernels, variables: elf.symbols().filter_map(|it| variable(elf, &it)).collect() })
}

fn variable(elf: &Elf, symbol: &ElfSymbol64<Endianness>) -> Option<Variable> {
    if ![object::elf::STT_OBJECT, CUDA_OBJECT].contains(&symbol.elf_symbol().st_type()) {
        return None;
    }
    let is_constant = match elf.section_by_index(symbol.section_index()?).ok()?.name().ok()? {
        ".nv.global" | ".nv.global.init" => false,
        ".nv.constant3" => true,
        _ => return None,
    };
    Some(Variable { symbol: symbol.name().ok()?.into(), is_constant, bytes: symbol.size() })
}

fn is_device_function(elf: &Elf, symbol: &ElfSymbol64<Endianness>) -> bool {
    let raw = symbol.elf_symbol();
    raw.st_type() == object::elf::STT_FUNC
        && raw.st_other & IS_KERNEL == 0
        && raw.st_value.get(elf.endian()) == 0
        && symbol.section_index().is_some()
}

/// The places in the symbol table of the functions that are no kernels and were compiled apart.
pub fn device_functions(bytes: &[u8]) -> Vec<usize> {
    let Ok(elf) = elf::parse(bytes) else { return Vec::new() };
    elf.symbols().filter(|it| is_device_function(&elf, it)).map(|it| it.index().0).collect()
}

/// The symbols of its functions, from no more than its start, if that is laid out as ptxas and nvlink do it: the names
/// of the sections come first, and those of the symbols next.
pub fn leading_symbols(cubin: impl Read) -> Option<Vec<String>> {
    let (mut cubin, mut start) =
        (BufReader::new(cubin.take(MAX_NAMES_BYTES)), [0; ELF_HEADER_BYTES + FIRST_NAME.len()]);
    cubin.read_exact(&mut start).ok().filter(|()| start.ends_with(FIRST_NAME))?;
    let mut names = cubin.split(0).map_while(Result::ok);
    let sections = names.by_ref().take_while(|name| !name.is_empty());
    let symbols = sections.filter_map(|name| Some(String::from_utf8_lossy(name.strip_prefix(b".text.")?).into()));
    let symbols = symbols.collect();
    (names.next()? == b".shstrtab").then_some(symbols)
}
