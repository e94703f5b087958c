//! Declares the variables that outlive a call, with their initial values.

use reloom_ir::tree::{Declaration, Scalar, SourceType};
use reloom_ir::{Global, GlobalId, Sign, Space, Symbol, Type};

use crate::code::{Code, Precedence};
use crate::file::File;
use crate::layout::Item;
use crate::types::{self, CHAR, in_namespaces};
use crate::{literal, names, qualifiers};

/// The global's bytes up to its first zero, if it is an initialised string.
pub fn text(global: &Global) -> Option<&[u8]> {
    let length = global.data.iter().position(|&byte| byte == 0).unwrap_or(global.data.len());
    let is_plain = !global.is_external && global.space != Space::Shared && global.relocations.is_empty();
    (is_plain && (length as u64) < global.size).then(|| &global.data[..length])
}

/// Whether a compiler made the global for a string literal, so that nothing writes it.
pub fn is_string_literal(global: &Global) -> bool {
    let is_anonymous = ["$str", "_$_str", ".str", "__unnamed_"].iter().any(|it| global.name.starts_with(it));
    is_anonymous && text(global).is_some_and(|text| text.len() as u64 + 1 == global.size)
}

/// An array of unsigned integers that covers this many bytes.
pub fn words(size: u64, unit: u32) -> SourceType {
    let ty = Type::integer(unit * 8).unwrap_or(Type::I8);
    types::array(SourceType::scalar(ty, Sign::Unsigned), size.div_ceil(ty.bytes().into()).max(1))
}

/// The type to declare: the one wished for, unless C cannot write the initial value in it.
pub fn declared_type(global: &Global, wish: &SourceType) -> SourceType {
    match wish {
        SourceType::Array(element, _) if global.is_external && global.space == Space::Shared => {
            types::array((**element).clone(), 0)
        }
        _ if global.is_external && global.space == Space::Shared => types::array(wish.clone(), 0),
        _ if global.is_external || (wish.size() >= global.size.max(1) && can_hold(global, wish, 0)) => wish.clone(),
        _ if global.relocations.is_empty() => words(global.size, innermost(wish).align().min(8)),
        _ => types::array(SourceType::pointer(SourceType::Void), global.size.div_ceil(8)),
    }
}

fn innermost(ty: &SourceType) -> &SourceType {
    if let SourceType::Array(element, _) = ty { innermost(element) } else { ty }
}

/// The `(offset, type)` of each part of an aggregate, as far as `end`.
fn parts(ty: &SourceType, start: u64, end: u64) -> Vec<(u64, SourceType)> {
    let row = |element: SourceType, length: u64| {
        let offsets = (0..length).map(|index| start + index * element.size()).take_while(|&offset| offset < end);
        offsets.map(|offset| (offset, element.clone())).collect()
    };
    match ty {
        SourceType::Array(element, length) if element.size() > 0 => row((**element).clone(), *length),
        SourceType::Vector(scalar, lanes) => row(SourceType::Scalar(*scalar), (*lanes).into()),
        SourceType::Record(record) => types::members(record)
            .into_iter()
            .map(|it| (start + it.offset, it.ty))
            .filter(|&(offset, _)| offset < end)
            .collect(),
        _ => Vec::new(),
    }
}

/// Where the last byte that may not be zero ends.
fn initialised_end(global: &Global) -> u64 {
    let data = global.data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
    global.relocations.iter().map(|it| it.offset + 8).fold(data, u64::max)
}

fn bits_at(global: &Global, offset: u64, size: u64) -> u64 {
    (offset..offset + size).rev().fold(0, |bits, at| bits << 8 | u64::from(*global.data.get(at as usize).unwrap_or(&0)))
}

fn can_hold(global: &Global, ty: &SourceType, offset: u64) -> bool {
    let has_address = |from: u64, to: u64| global.relocations.iter().any(|it| it.offset < to && from < it.offset + 8);
    match ty {
        SourceType::Scalar(Scalar { ty, .. }) => {
            let bits = bits_at(global, offset, ty.bytes().into());
            let has_literal = match ty {
                Type::Bool => bits <= 1,
                Type::F32 | Type::F64 => literal::float(bits, *ty).is_some(),
                _ => ty.is_integer(),
            };
            has_literal && !has_address(offset, offset + u64::from(ty.bytes())) || offset >= initialised_end(global)
        }
        SourceType::Pointer { .. } => true,
        _ => {
            let last = initialised_end(global).min(offset + ty.size());
            let is_blank =
                |from, to| (from..to).all(|at| bits_at(global, at, 1) == 0) && (from >= to || !has_address(from, to));
            let mut end = offset;
            let fits = parts(ty, offset, last).iter().all(|(start, part)| {
                is_blank(std::mem::replace(&mut end, start + part.size()), *start) && can_hold(global, part, *start)
            });
            fits && is_blank(end, last)
        }
    }
}

impl File<'_> {
    pub fn global_definition(&mut self, id: GlobalId) -> Item {
        let global = &self.program.module.globals[id];
        let Declaration { name, ty } = self.globals[&id].clone();
        if global.relocations.iter().any(|it| it.offset % 8 != 0) {
            return Item::Verbatim(format!("#error {name} starts with an unaligned address, which C++ cannot write"));
        }
        // HIP's headers for device code alone lack the macro.
        let is_spelt_out = global.is_managed && self.hip.is_some();
        let qualifier =
            if is_spelt_out { "__device__ __attribute__((managed))" } else { qualifiers::space_qualifier(global) };
        let linkage = if global.is_external { "extern " } else { "" };
        let (namespaces, name) = names::qualified(&name);
        let declaration = self.aligned_declaration(&ty, &name, global.align);
        let value = match initialised_end(global) {
            0 => String::new(),
            end => format!(" = {}", self.initial_value(global, &ty, 0, end)),
        };
        in_namespaces(&namespaces, Item::line(format!("{linkage}{} {declaration}{value};", qualifier)))
    }

    fn initial_value(&mut self, global: &Global, ty: &SourceType, offset: u64, end: u64) -> String {
        match ty {
            SourceType::Scalar(Scalar { ty, sign, .. }) => {
                let bits = bits_at(global, offset, ty.bytes().into());
                match ty {
                    Type::Bool => (bits != 0).to_string(),
                    _ if ty.is_float() => literal::float(bits, *ty).map_or_else(String::new, |it| it.text),
                    _ => literal::integer(bits, *ty, Some(*sign)).text,
                }
            }
            SourceType::Pointer { .. } => {
                let address = match global.relocations.iter().find(|it| it.offset == offset) {
                    Some(relocation) => self.relocated(relocation.target, relocation.addend),
                    None => literal::mask(bits_at(global, offset, 8), Type::I64),
                };
                if address.literal() == Some(0) { "nullptr".into() } else { self.cast(&address, ty.clone()).text }
            }
            _ => {
                // HIP's vectors have constructors, which take every lane.
                let is_whole = self.hip.is_some() && matches!(ty, SourceType::Vector(..));
                let parts = parts(ty, offset, if is_whole { u64::MAX } else { end });
                let values: Vec<_> =
                    parts.iter().map(|(at, part)| self.initial_value(global, part, *at, end)).collect();
                format!("{{{}}}", values.join(", "))
            }
        }
    }

    fn relocated(&mut self, target: Symbol, addend: i64) -> Code {
        let name = match target {
            Symbol::Global(id) => self.global(id).name,
            Symbol::Function(id) => self.functions[&id].name.clone(),
            _ => return literal::count(0),
        };
        let address = Code::new(format!("&{name}"), Precedence::Unary, SourceType::pointer(SourceType::Void));
        if addend == 0 {
            return address;
        }
        let bytes = self.cast(&address, SourceType::pointer(CHAR));
        Code::binary(bytes, "+", literal::integer(addend as u64, Type::I64, Some(Sign::Signed)), address.scalar())
    }

    /// How code names a global: by its identifier, or as a string literal.
    pub fn global(&self, id: GlobalId) -> Declaration {
        self.globals.get(&id).cloned().unwrap_or_else(|| {
            let global = &self.program.module.globals[id];
            Declaration { name: literal::string(text(global).unwrap_or_default()), ty: types::array(CHAR, global.size) }
        })
    }
}
