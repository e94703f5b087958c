//! A cubin's debug data. It keeps the text of its PTX, and a table of the addresses that each line of that became.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use gimli::LittleEndian;
use object::{Object, ObjectSection};
use reloom_ir::tree::{NamedValue, Source};

use super::sections::Sections;
use super::{code_of, functions, registers};

const NAMES: [&str; 6] =
    [".debug_info", ".debug_abbrev", ".debug_str", ".debug_loc", ".nv_debug_ptx_txt", ".nv_debug_line_sass"];

pub fn read(bytes: &[u8], listing: &str) -> Result<BTreeMap<String, Source>, String> {
    let sections = load(bytes).map_err(|it| it.to_string())?;
    if sections.get(".debug_info").is_empty() {
        return Ok(BTreeMap::new());
    }
    let ptx = String::from_utf8_lossy(sections.get(".nv_debug_ptx_txt"));
    let lines: Vec<(u32, &str)> = (1..).zip(ptx.split('\0').map(code_of)).collect();
    let mut functions = functions::read(&sections, &registers::definitions(&lines))?;
    let (addresses, listed) = (addresses(&sections).map_err(|it| it.to_string())?, listed(listing));
    for (symbol, source) in &mut functions {
        let place = |NamedValue { lines, name }| {
            let (start, end) = addresses.get(lines.start())?.clone().into_inner();
            let mut own = listed.range((&symbol[..], start)..=(&symbol[..], end)).map(|(_, &line)| line);
            let first = own.next()?;
            Some(NamedValue { lines: first..=own.next_back().unwrap_or(first), name })
        };
        source.values = std::mem::take(&mut source.values).into_iter().filter_map(place).collect();
    }
    Ok(functions)
}

/// Every function and section starts at address 0, so a relocation is its addend.
fn load(bytes: &[u8]) -> object::Result<Sections<'static>> {
    let (file, mut sections) = (object::File::parse(bytes)?, Sections::default());
    for (name, section) in NAMES.into_iter().filter_map(|name| Some((name, file.section_by_name(name)?))) {
        let mut data = section.data()?.to_vec();
        for (offset, relocation) in section.relocations().filter(|(_, it)| !it.has_implicit_addend()) {
            let word = data.get_mut(offset as usize..).and_then(|it| it.first_chunk_mut());
            word.into_iter().for_each(|it| *it = (relocation.addend() as u32).to_le_bytes());
        }
        sections.insert(name, data);
    }
    Ok(sections)
}

/// The last run of addresses that each line of the PTX became.
fn addresses(sections: &Sections) -> gimli::Result<BTreeMap<u32, RangeInclusive<u64>>> {
    let (table, mut found) = (sections.get(".nv_debug_line_sass"), BTreeMap::new());
    if table.is_empty() {
        return Ok(found);
    }
    let mut rows = gimli::DebugLine::new(table, LittleEndian).program(gimli::DebugLineOffset(0), 8, None, None)?.rows();
    let mut open: Option<(u32, u64)> = None;
    while let Some((_, row)) = rows.next_row()? {
        let ended = open.filter(|&(_, start)| start < row.address());
        found.extend(ended.map(|(line, start)| (line, start..=row.address() - 1)));
        open = row.line().filter(|_| !row.end_sequence()).map(|it| (it.get() as u32, row.address()));
    }
    Ok(found)
}

/// The line of each function's instruction at each address.
fn listed(listing: &str) -> BTreeMap<(&str, u64), u32> {
    let (mut found, mut function) = (BTreeMap::new(), "");
    for (number, line) in (1..).zip(listing.lines().map(str::trim)) {
        function = line.strip_prefix(".text.").and_then(|it| it.strip_suffix(':')).unwrap_or(function);
        let address = line.strip_prefix("/*").and_then(|it| u64::from_str_radix(it.split_once("*/")?.0, 16).ok());
        address.into_iter().for_each(|it| _ = found.entry((function, it)).or_insert(number));
    }
    found
}
