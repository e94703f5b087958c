//! Writes what a code object holds beside its code as the directives that clang would have written for it.
//!
//! With a disassembler's listing in front, that makes one text for the same reader as clang's own.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SymbolKind,
};
use rmpv::Value;

use crate::code_object::{architecture, items, metadata};
use crate::elf::{self, Elf, MAX_SHARING};
use crate::places::field;
use crate::{Error, malformed};

/// A name, a byte offset in a kernel descriptor, and the first bit and the width there.
type Field = (&'static str, usize, u32, u32);

/// Those that matter to a reader.
const FIELDS: &[Field] = &[
    ("group_segment_fixed_size", 0, 0, 32),
    ("private_segment_fixed_size", 4, 0, 32),
    ("kernarg_size", 8, 0, 32),
    ("float_round_mode_32", 48, 12, 2),
    ("float_round_mode_16_64", 48, 14, 2),
    ("float_denorm_mode_32", 48, 16, 2),
    ("float_denorm_mode_16_64", 48, 18, 2),
    ("fp16_overflow", 48, 26, 1),
    ("user_sgpr_count", 52, 1, 5),
    ("system_sgpr_workgroup_id_x", 52, 7, 1),
    ("system_sgpr_workgroup_id_y", 52, 8, 1),
    ("system_sgpr_workgroup_id_z", 52, 9, 1),
    ("system_sgpr_workgroup_info", 52, 10, 1),
    ("system_vgpr_workitem_id", 52, 11, 2),
    ("exception_fp_ieee_invalid_op", 52, 24, 1),
    ("exception_fp_denorm_src", 52, 25, 1),
    ("exception_fp_ieee_div_zero", 52, 26, 1),
    ("exception_fp_ieee_overflow", 52, 27, 1),
    ("exception_fp_ieee_underflow", 52, 28, 1),
    ("exception_fp_ieee_inexact", 52, 29, 1),
    ("exception_int_div_zero", 52, 30, 1),
    ("user_sgpr_dispatch_ptr", 56, 1, 1),
    ("user_sgpr_queue_ptr", 56, 2, 1),
    ("user_sgpr_kernarg_segment_ptr", 56, 3, 1),
    ("user_sgpr_dispatch_id", 56, 4, 1),
    ("user_sgpr_private_segment_size", 56, 6, 1),
    ("uses_dynamic_stack", 56, 11, 1),
];
/// Those that only some GPUs have, each with the starts of their names.
const OTHER_FIELDS: &[(Field, &[&str])] = &[
    (("workgroup_processor_mode", 48, 29, 1), &["gfx1"]),
    (WAVEFRONT_SIZE32, &["gfx1"]),
    (("enable_private_segment", 52, 0, 1), &["gfx1", "gfx94", "gfx95", "gfx9-4"]),
    (("dx10_clamp", 48, 21, 1), &["gfx11", "gfx9"]),
    (("ieee_mode", 48, 23, 1), &["gfx11", "gfx9"]),
    (("tg_split", 44, 16, 1), &["gfx9"]),
    (("user_sgpr_kernarg_preload_length", 56, 16, 7), &["gfx9"]),
    (("user_sgpr_private_segment_buffer", 56, 0, 1), &["gfx90"]),
    (("user_sgpr_flat_scratch_init", 56, 5, 1), &["gfx90"]),
    (("system_sgpr_private_segment_wavefront_offset", 52, 0, 1), &["gfx90"]),
];
const WAVEFRONT_SIZE32: Field = ("wavefront_size32", 56, 10, 1);
const DATA_SECTIONS: &[&str] = &[".rodata", ".data", ".bss", ".got"];
const ABSOLUTE_RELOCATION: u32 = 3;
const RELATIVE_RELOCATION: u32 = 13;
/// The ELF header counts code object versions from 2.
const FIRST_VERSION: u8 = 2;
const BYTES_A_LINE: usize = 32;

/// What is needed to read some of a code object's kernels.
pub struct Description {
    /// The symbols to disassemble: the kernels, and every function that they may call.
    pub functions: Vec<String>,
    pub directives: String,
    /// The kernels are for RDNA with waves of 64 lanes, which their instructions do not show.
    pub has_wide_waves: bool,
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

pub fn describe(code_object: &[u8], kernels: &HashSet<&str>) -> Result<Description, Error> {
    let bad = malformed("code object", 0);
    let elf = elf::parse(code_object).map_err(&bad)?;
    let metadata = metadata(&elf).map_err(&bad)?;
    let (target, version) =
        (architecture(&metadata), elf.elf_header().e_ident.abi_version.saturating_add(FIRST_VERSION));
    let mut text =
        format!(".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n.amdhsa_code_object_version {version}\n.rodata\n");
    let symbols: BTreeMap<&str, _> =
        elf.dynamic_symbols().chain(elf.symbols()).filter_map(|it| Some((it.name().ok()?, it))).collect();
    if let Some(name) = kernels.iter().filter(|name| !is_plain(name)).min() {
        return Err(bad(format!("the kernel name {name:?} has characters that a listing cannot hold")));
    }
    let mut has_wide_waves = false;
    for (name, symbol) in symbols
        .iter()
        .filter_map(|(name, it)| Some((name.strip_suffix(".kd")?, it)))
        .filter(|&(name, _)| kernels.contains(name))
    {
        let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
        let bytes = section.and_then(|it| it.data_range(symbol.address(), 64).ok()?);
        let bytes = bytes.ok_or_else(|| bad(format!("the descriptor of `{name}` is outside its section")))?;
        text += &format!(".amdhsa_kernel {name}\n");
        let read = |(_, offset, start, width): Field| field(bytes, (offset, 4)) >> start & ((1 << width) - 1);
        let others = OTHER_FIELDS.iter().filter(|(_, gpus)| gpus.iter().any(|it| target.starts_with(it)));
        for &it in FIELDS.iter().chain(others.map(|(it, _)| it)) {
            text += &format!("  .amdhsa_{} {}\n", it.0, read(it));
        }
        // Registers are counted in granules, less one.
        let (is_cdna, granules) = (target.starts_with("gfx9"), |offset| (field(bytes, (offset, 4)) & 63) + 1);
        has_wide_waves |= !is_cdna && read(WAVEFRONT_SIZE32) == 0;
        let granule = if is_cdna || read(WAVEFRONT_SIZE32) == 1 { 8 } else { 4 };
        text += &format!("  .amdhsa_next_free_vgpr {}\n", granules(48) * granule);
        if is_cdna {
            text += &format!("  .amdhsa_accum_offset {}\n", granules(44) * 4);
        }
        text += ".end_amdhsa_kernel\n";
    }
    // Until it is linked, nothing has an address.
    if elf.kind() != ObjectKind::Relocatable {
        write_data(&elf, &mut text).map_err(&bad)?;
    }
    text += ".amdgpu_metadata\namdhsa.kernels:\n";
    let described = items(&metadata["amdhsa.kernels"]).iter();
    described
        .filter(|it| it[".name"].as_str().is_some_and(|name| kernels.contains(name)))
        .for_each(|it| write_kernel(it, &mut text));
    text += ".end_amdgpu_metadata\n";
    let is_wanted =
        |name: &str| kernels.contains(name) || is_plain(name) && !symbols.contains_key(&*format!("{name}.kd"));
    let functions =
        symbols.iter().filter(|(name, it)| it.kind() == SymbolKind::Text && it.is_definition() && is_wanted(name));
    Ok(Description {
        functions: functions.map(|(name, _)| name.to_string()).collect(),
        directives: text,
        has_wide_waves,
    })
}

/// A number, or text in quotes so that YAML takes it for nothing else. Anything that is not plain becomes empty text.
fn scalar(value: &Value) -> String {
    match value.as_u64() {
        Some(number) => number.to_string(),
        None => format!("'{}'", value.as_str().filter(|it| is_plain(it)).unwrap_or_default()),
    }
}

fn write_kernel(kernel: &Value, text: &mut String) {
    *text += &format!("  - .name: {}\n", scalar(&kernel[".name"]));
    // The reader judges every key, and needs the values of these two lists and of single numbers only.
    let entries = kernel.as_map().into_iter().flatten();
    let others = entries.filter(|(key, _)| !matches!(key.as_str(), Some(".name" | ".args" | ".reqd_workgroup_size")));
    text.extend(others.map(|(key, value)| format!("    {}: {}\n", scalar(key), scalar(value))));
    *text += "    .reqd_workgroup_size:\n";
    text.extend(items(&kernel[".reqd_workgroup_size"]).iter().map(|size| format!("      - {}\n", scalar(size))));
    *text += "    .args:\n";
    for argument in items(&kernel[".args"]) {
        let [offset, size, kind] = [".offset", ".size", ".value_kind"].map(|key| scalar(&argument[key]));
        *text += &format!("      - .offset: {offset}\n        .size: {size}\n        .value_kind: {kind}\n");
    }
}

/// Every symbol with a name, by address, and its size.
fn named_places<'a>(elf: &Elf<'a>) -> BTreeMap<u64, (&'a str, u64)> {
    let defined = elf.dynamic_symbols().chain(elf.symbols()).filter(|it| it.is_definition() && it.size() > 0);
    defined.filter_map(|it| Some((it.address(), (it.name().ok().filter(|name| is_plain(name))?, it.size())))).collect()
}

/// What the loader writes at each address that holds a pointer.
fn pointers(elf: &Elf, places: &BTreeMap<u64, (&str, u64)>) -> Result<BTreeMap<u64, String>, String> {
    let target = |relocation: object::Relocation| match (relocation.flags(), relocation.target()) {
        (RelocationFlags::Elf { r_type: ABSOLUTE_RELOCATION }, RelocationTarget::Symbol(index)) => {
            let name =
                elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok().filter(|it| is_plain(it))?;
            Some(format!("{name}{:+}", relocation.addend()))
        }
        (RelocationFlags::Elf { r_type: RELATIVE_RELOCATION }, _) => {
            let address = relocation.addend() as u64;
            let place = places.range(..=address).next_back().filter(|(start, (_, size))| address - **start <= *size);
            Some(place.map_or("unnamed".into(), |(start, (name, _))| format!("{name}+{}", address - start)))
        }
        _ => None,
    };
    // Each repeats a name, which may be long.
    let (mut pointers, mut allowance) = (BTreeMap::new(), elf.data().len() as u64 * MAX_SHARING);
    for (at, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let target = target(relocation).ok_or_else(|| format!("the relocation at address {at:#x} is not supported"))?;
        allowance = allowance.checked_sub(target.len() as u64).ok_or("its relocations repeat long names too often")?;
        pointers.insert(at, target);
    }
    Ok(pointers)
}

fn write_data(elf: &Elf, text: &mut String) -> Result<(), String> {
    let places = named_places(elf);
    let pointers = pointers(elf, &places)?;
    for section in elf.sections() {
        let Some(kind) = DATA_SECTIONS.iter().find(|kind| section.name().is_ok_and(|name| name.starts_with(*kind)))
        else {
            continue;
        };
        let (data, start) = (section.data().map_err(|why| why.to_string())?, section.address());
        let (mut at, end) = (start, start.saturating_add(section.size()));
        while at < end {
            // What has no symbol, as in a stripped file, is named after its section.
            let (name, stop) = match places.range(at..end).next() {
                Some((&next, &(name, size))) if next == at => (name.to_owned(), at.saturating_add(size).min(end)),
                next => (
                    if *kind == ".got" { kind.to_string() } else { format!("{kind}.{at:x}") },
                    next.map_or(end, |(&address, _)| address),
                ),
            };
            if !name.ends_with(".kd") {
                let _ = writeln!(text, ".p2align {}\n{at:016x} <{name}>:", at.trailing_zeros().min(4));
                let bytes = data.get((at - start) as usize..(stop - start) as usize);
                match bytes {
                    Some(bytes) => write_bytes(bytes, at, &pointers, text),
                    None => *text += &format!(".zero {}\n", stop - at),
                }
            }
            at = stop;
        }
    }
    Ok(())
}

fn write_bytes(mut bytes: &[u8], mut address: u64, pointers: &BTreeMap<u64, String>, text: &mut String) {
    while !bytes.is_empty() {
        let count = match pointers.range(address..).next() {
            Some((&at, target)) if at == address && bytes.len() >= 8 => {
                *text += &format!(".quad {target}\n");
                8
            }
            next => {
                let room = next.map_or(u64::MAX, |(at, _)| (at - address).max(1));
                let line = &bytes[..bytes.len().min(room.min(BYTES_A_LINE as u64) as usize)];
                *text += &format!(".byte {}\n", line.iter().map(u8::to_string).collect::<Vec<_>>().join(","));
                line.len()
            }
        };
        (bytes, address) = (&bytes[count..], address + count as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_the_metadata() {
        let entries = [(".name", "null".into()), (".kind", "*a'\n.args: [".into()), ("a: b", Value::from(7))];
        let mut text = String::new();
        write_kernel(&Value::Map(entries.map(|(key, value)| (key.into(), value)).into()), &mut text);
        assert_eq!(text, "  - .name: 'null'\n    '.kind': ''\n    '': 7\n    .reqd_workgroup_size:\n    .args:\n");
    }
}
