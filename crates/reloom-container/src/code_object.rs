//! The kernels in an AMD code object, from its metadata.

use std::ops::Range;

use object::read::elf::SectionHeader;
use rmpv::Value;

use crate::elf::{self, Elf};
use crate::{Entry, Error, Form, Image, Resources, malformed};

const MACHINE: [u8; 2] = 224u16.to_le_bytes();
const METADATA_NOTE: u32 = 32;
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
    let entry = |kernel: &Value| {
        let registers = kernel[".vgpr_count"].as_u64().and_then(|count| count.try_into().ok());
        let shared_bytes = kernel[".group_segment_fixed_size"].as_u64().unwrap_or(0);
        let resources = Some(Resources { symbol_index: 0, registers, shared_bytes });
        Some(Entry { symbol: kernel[".name"].as_str()?.into(), resources })
    };
    let entries = Some(items(&metadata["amdhsa.kernels"]).iter().filter_map(entry).collect());
    Ok(Image { entries, ..Image::plain(Form::CodeObject, architecture(&metadata).into(), range) })
}
