//! The kernels in an AMD code object, from its metadata.

use std::collections::HashMap;
use std::ops::Range;

use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use rmpv::Value;

use crate::elf::{self, Elf};
use crate::{Entry, Error, Form, Image, Inventory, Variable, malformed};

const MACHINE: [u8; 2] = 224u16.to_le_bytes();
const METADATA_NOTE: u32 = 32;
/// The size of `s_endpgm`.
const ONLY_AN_END: u64 = 4;
const DESCRIPTOR_SUFFIX: &str = ".kd";
const MAX_METADATA_DEPTH: usize = 32;

pub fn is_code_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::elf::ELFMAG) && bytes.get(18..20) == Some(&MACHINE)
}

/// The MessagePack document in its notes, or nil if it has none.
pub fn metadata(elf: &Elf) -> Result<Value, String> {
    for section in elf.elf_section_table().iter() {
        let Some(mut notes) = section.notes(elf.endian(), elf.data()).map_err(|why| why.to_string())? else { continue };
        while let Some(note) = notes.next().map_err(|why| why.to_string())? {
            if note.name() == b"AMDGPU" && note.n_type(elf.endian()) == METADATA_NOTE {
                let document = rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_METADATA_DEPTH);
                return document.map_err(|why| format!("its metadata cannot be read: {why}"));
            }
        }
    }
    Ok(Value::Nil)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Such as `gfx1100`.
pub fn architecture(metadata: &Value) -> &str {
    let target = metadata["amdhsa.target"].as_str().and_then(|it| it.split_once("--"));
    let name = target.and_then(|(_, processor)| processor.split(':').next());
    name.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')).unwrap_or("gfx")
}

/// Its kernels are listed at once, so that a compressed bundle is not expanded again for each GPU.
pub fn image(bytes: &[u8], range: Range<usize>) -> Result<Image, Error> {
    let elf = elf::parse(bytes).map_err(malformed("code object", range.start))?;
    let metadata = metadata(&elf).map_err(malformed("code object", range.start))?;
    let sizes: HashMap<&str, u64> = elf.symbols().filter_map(|it| Some((it.name().ok()?, it.size()))).collect();
    let number = |value: &Value| value.as_u64().and_then(|it| u32::try_from(it).ok());
    let entry = |kernel: &Value| {
        let symbol = kernel[".name"].as_str()?;
        let is_hidden = |it: &&Value| it[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden_"));
        let declared = items(&kernel[".args"]).iter().filter(|it| !is_hidden(it));
        let code_bytes = sizes.get(symbol).copied().unwrap_or(0);
        Some(Entry {
            symbol: symbol.into(),
            symbol_index: 0,
            registers: number(&kernel[".vgpr_count"]),
            shared_bytes: Some(kernel[".group_segment_fixed_size"].as_u64().unwrap_or(0)),
            code_bytes,
            parameters: declared.map(|it| number(&it[".offset"]).zip(number(&it[".size"]))).collect(),
            is_stub: code_bytes == ONLY_AN_END,
        })
    };
    let kernels = items(&metadata["amdhsa.kernels"]).iter().filter_map(entry).collect();
    let inventory = Some(Inventory { kernels, variables: variables(&elf) });
    Ok(Image { inventory, ..Image::plain(Form::CodeObject, architecture(&metadata).into(), range) })
}

fn variables(elf: &Elf) -> Vec<Variable> {
    let objects = elf.symbols().filter(|it| it.kind() == SymbolKind::Data);
    let variables = objects.filter_map(|symbol| {
        let name = symbol.name().ok().filter(|it| !it.ends_with(DESCRIPTOR_SUFFIX))?;
        let is_constant = elf.section_by_index(symbol.section_index()?).ok()?.kind() == SectionKind::ReadOnlyData;
        Some(Variable { symbol: name.into(), is_constant, bytes: symbol.size() })
    });
    variables.collect()
}
