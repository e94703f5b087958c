//! Variables in global, constant and shared memory.

use reloom_ir::{Global, GlobalId, Relocation, Symbol, Type};
use rustc_hash::FxHashMap;

use super::file::File;
use super::operand::Operand;
use crate::mnemonic;
use crate::ptx_types::memory_type;

const VALUES_PER_LINE: usize = 16;

/// The type that spells the variable most shortly, and that an address can be spelt in if it has any.
fn element(global: &Global) -> Type {
    let ty = if global.relocations.is_empty() { global.element.unwrap_or(Type::I8) } else { Type::I64 };
    let fills = |bytes: u64| bytes.is_multiple_of(ty.bytes().into());
    let fits = fills(global.size) && fills(global.align.into()) && global.relocations.iter().all(|it| fills(it.offset));
    if fits && ty != Type::Bool { ty } else { Type::I8 }
}

impl File<'_> {
    pub(super) fn variable(&mut self, id: GlobalId) -> String {
        let (global, name) = (&self.module.globals[id], self.name(Symbol::Global(id)));
        let linkage = match () {
            () if global.is_external => ".extern ",
            // A name with a `$` is a compiler's or made here, and other files have the same ones.
            () if name.contains('$') => "",
            () => ".visible ",
        };
        let ty = element(global);
        let length = match global.size.max(global.data.len() as u64).div_ceil(ty.bytes().into()) {
            0 if global.is_external => String::new(),
            length => length.max(1).to_string(),
        };
        let type_name = if ty == Type::I8 { "b8".to_owned() } else { memory_type(ty) };
        let (space, align) = (mnemonic::space(global.space), global.align.max(1));
        let attribute = if global.is_managed { " .attribute(.managed)" } else { "" };
        let declaration = format!("{linkage}{space}{attribute} .align {align} .{type_name} {name}[{length}]");
        let values = if global.is_external { Vec::new() } else { self.initial_values(global, ty) };
        let rows: Vec<String> = values.chunks(VALUES_PER_LINE).map(|row| row.join(", ")).collect();
        match &rows[..] {
            [] => format!("{declaration};"),
            [row] => format!("{declaration} = {{{row}}};"),
            _ => format!("{declaration} = {{\n\t{}\n}};", rows.join(",\n\t")),
        }
    }

    /// Up to the last that is not zero.
    fn initial_values(&mut self, global: &Global, ty: Type) -> Vec<String> {
        let size = ty.bytes() as usize;
        let mut addresses = FxHashMap::default();
        for relocation in &global.relocations {
            let address = self.address_of(relocation);
            for byte in (0..8).step_by(size) {
                let part =
                    if size == 8 { address.clone() } else { format!("0x{:X}({address})", 0xffu64 << (8 * byte)) };
                addresses.insert(relocation.offset as usize + byte, part);
            }
        }
        let last = global.data.iter().rposition(|&byte| byte != 0).max(addresses.keys().max().copied());
        let value = |offset: usize| {
            let byte = |at: usize| u64::from(global.data.get(offset + at).copied().unwrap_or(0)) << (8 * at);
            addresses.remove(&offset).unwrap_or_else(|| Operand::Literal(ty, (0..size).map(byte).sum()).to_string())
        };
        (0..last.map_or(0, |last| last + 1)).step_by(size).map(value).collect()
    }

    fn address_of(&mut self, relocation: &Relocation) -> String {
        let name = self.name(relocation.target);
        let start = if matches!(relocation.target, Symbol::Global(_)) { format!("generic({name})") } else { name };
        if relocation.addend == 0 { start } else { format!("{start}+{}", relocation.addend) }
    }
}
