//! Each function's parameters and variables.

use std::collections::{BTreeMap, BTreeSet};

use gimli::{AttributeValue, Expression, LittleEndian, Operation, RawLocListEntry, Reader};
use reloom_ir::tree::{Declaration, Field, NamedValue, Source};

use super::entries::{Bytes, Entries, Entry};
use super::registers::Definitions;
use super::sections::{FRAME, Sections};
use super::types::Types;

/// How many entries of a variable's list of locations are read.
const MOST_LOCATIONS: usize = 4096;

enum Location {
    Register(String),
    Frame(u64),
}

pub fn read(sections: &Sections, registers: &BTreeMap<&str, Definitions>) -> Result<BTreeMap<String, Source>, String> {
    let entries = Entries::read(sections).map_err(|it| it.to_string())?;
    let (mut types, mut found) = (Types::new(&entries), BTreeMap::new());
    for function in entries.0.values().filter(|it| it.tag == gimli::DW_TAG_subprogram) {
        let named = entries.original(function);
        let symbol =
            [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name].into_iter().find_map(|it| named.text(it));
        if let (Some(symbol), Some(_)) = (symbol.or(named.name()), function.get(gimli::DW_AT_low_pc)) {
            let source = describe(&entries, &mut types, sections, function, registers.get(symbol));
            found.insert(symbol.into(), source.map_err(|it| it.to_string())?);
        }
    }
    Ok(found)
}

fn describe<'s>(
    entries: &Entries<'s>,
    types: &mut Types<'_, 's>,
    sections: &Sections,
    function: &Entry<'s>,
    definitions: Option<&Definitions>,
) -> gimli::Result<Source> {
    let mut source = Source { is_unoptimised: true, ..Source::default() };
    let mut in_registers: Vec<(&str, String)> = Vec::new();
    let mut pending: Vec<(&Entry, bool)> = entries.children(function).rev().map(|it| (it, true)).collect();
    while let Some((entry, is_own)) = pending.pop() {
        pending.extend(entries.children(entry).rev().map(|it| (it, false)));
        let (named, is_parameter) = (entries.original(entry), entry.tag == gimli::DW_TAG_formal_parameter);
        // The parameters of an inlined function are only copies of its arguments.
        if !(entry.tag == gimli::DW_TAG_variable || is_parameter && is_own) {
            continue;
        }
        let (name, ty) = (named.name().unwrap_or_default(), types.of(named));
        source.parameters.extend(is_parameter.then(|| Declaration { name: name.into(), ty: ty.clone() }));
        for location in locations(sections, entry)?.into_iter().filter(|_| !name.is_empty()) {
            match location {
                Location::Register(register) => in_registers.push((name, register)),
                Location::Frame(offset) => source.frame.push(Field { name: name.into(), offset, ty: ty.clone() }),
            }
        }
    }
    source.frame.retain(|it| it.ty.size() > 0 && it.offset <= u32::MAX.into());
    source.frame.sort_by_key(|it| it.offset);
    source.frame.dedup_by(|later, earlier| later.offset < earlier.offset + earlier.ty.size());
    let taken: BTreeSet<&str> = in_registers.iter().map(|(_, register)| &register[..]).collect();
    for (name, register) in &in_registers {
        let lines = definitions.into_iter().flat_map(|it| it.lines(register, &taken));
        source.values.extend(lines.map(|line| NamedValue { lines: line..=line, name: (*name).into() }));
    }
    Ok(source)
}

fn locations(sections: &Sections, variable: &Entry) -> gimli::Result<Vec<Location>> {
    let mut found = Vec::new();
    match variable.get(gimli::DW_AT_location) {
        Some(AttributeValue::LocationListsRef(offset)) => {
            let lists = gimli::LocationLists::new(
                gimli::DebugLoc::new(sections.get(".debug_loc"), LittleEndian),
                gimli::DebugLocLists::new(sections.get(".debug_loclists"), LittleEndian),
            );
            let mut list = lists.raw_locations(offset, variable.encoding)?;
            for _ in 0..MOST_LOCATIONS {
                match list.next()? {
                    Some(RawLocListEntry::AddressOrOffsetPair { data, .. }) => found.extend(location(variable, data)),
                    Some(_) => {}
                    None => break,
                }
            }
        }
        value => found.extend(value.and_then(|it| location(variable, it.exprloc_value()?))),
    }
    Ok(found)
}

fn location(variable: &Entry, expression: Expression<Bytes>) -> Option<Location> {
    // A register's number is the letters of its name, which is more than gimli takes for one.
    let mut bytes = expression.0;
    if bytes.read_u8().ok()? == gimli::DW_OP_regx.0 {
        let letters = bytes.read_uleb128().ok()?.to_be_bytes();
        return Some(Location::Register(str::from_utf8(&letters).ok()?.trim_start_matches('\0').into()));
    }
    let mut operations = expression.operations(variable.encoding);
    match (operations.next().ok()??, operations.next().ok()?) {
        (Operation::Address { address: FRAME }, Some(Operation::PlusConstant { value })) => {
            Some(Location::Frame(value))
        }
        (Operation::Address { address: FRAME }, None) => Some(Location::Frame(0)),
        _ => None,
    }
}
