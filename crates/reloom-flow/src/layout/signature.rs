//! What a mangled name says about a kernel's parameters.

use reloom_ir::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    Scalar(Type),
    /// One of CUDA's own structs, with its size and alignment.
    Vector(u32, u32),
    /// A struct or an enum of the program's, whose size the name does not give.
    Unknown,
}

impl Declared {
    /// `(size, alignment)` in bytes.
    fn layout(self) -> Option<(u32, u32)> {
        match self {
            Declared::Scalar(ty) => Some((ty.bytes(), ty.bytes())),
            Declared::Vector(size, align) => Some((size, align)),
            Declared::Unknown => None,
        }
    }
}

const SCALARS: &[(&[&str], Type)] = &[
    (&["bool", "char", "signed char", "unsigned char"], Type::I8),
    (&["short", "unsigned short"], Type::I16),
    (&["int", "unsigned int"], Type::I32),
    (&["long", "unsigned long", "long long", "unsigned long long"], Type::I64),
    (&["float"], Type::F32),
    (&["double"], Type::F64),
];
const ELEMENTS: &[(&str, u32)] = &[
    ("char", 1),
    ("short", 2),
    ("int", 4),
    ("float", 4),
    ("long", 8),
    ("longlong", 8),
    ("double", 8),
    ("__half", 2),
    ("__nv_bfloat16", 2),
];

/// `None` if the name is not mangled.
pub fn parameters(symbol: &str) -> Option<Vec<Declared>> {
    let declaration = reloom_mangling::demangle(symbol)?;
    let (_, texts) = reloom_mangling::split_signature(&declaration)?;
    Some(texts.into_iter().map(classify).collect())
}

/// The bytes that the parameters take, if the name gives them all.
pub fn declared_size(symbol: &str) -> Option<u32> {
    let place =
        |end: u32, declared: Declared| declared.layout().map(|(size, align)| end.next_multiple_of(align) + size);
    parameters(symbol)?.into_iter().try_fold(0, place)
}

/// A parameter that points to numbers, or to vectors of them.
pub struct Pointee {
    pub offset: u32,
    pub align: u32,
}

/// Without the `recorded` offsets and sizes of the parameters, only those before any struct are found.
pub fn pointees(symbol: &str, recorded: Option<&[(u32, u32)]>) -> Vec<Pointee> {
    let declaration = reloom_mangling::demangle(symbol).unwrap_or_default();
    let texts = reloom_mangling::split_signature(&declaration).map(|(_, texts)| texts).unwrap_or_default();
    let (recorded, mut found, mut end) = (recorded.filter(|it| it.len() == texts.len()), Vec::new(), 0u32);
    for (index, text) in texts.into_iter().enumerate() {
        let (offset, size) = match (recorded, classify(text).layout()) {
            (Some(recorded), _) => recorded[index],
            (None, Some((size, align))) => (end.next_multiple_of(align), size),
            (None, None) => break,
        };
        let target = unqualified(text).strip_suffix('*').and_then(|it| classify(it).layout());
        found.extend(target.map(|(_, align)| Pointee { offset, align }));
        end = offset.saturating_add(size);
    }
    found
}

fn unqualified(text: &str) -> &str {
    text.trim_end_matches(" restrict").trim_end_matches(" const")
}

fn classify(text: &str) -> Declared {
    let name = unqualified(text);
    if name.ends_with(['*', '&']) || (name.ends_with([')', ']']) && name.contains("(*)")) {
        return Declared::Scalar(Type::I64);
    }
    if let Some(&(_, ty)) = SCALARS.iter().find(|(names, _)| names.contains(&name)) {
        return Declared::Scalar(ty);
    }
    let name = if name == "dim3" { "int3" } else { name.strip_prefix('u').unwrap_or(name) };
    let vector = ELEMENTS.iter().find_map(|&(element, bytes)| {
        let count = match name.strip_prefix(element)? {
            "" => 1,
            digits => digits.parse().ok().filter(|count| (1..=4).contains(count))?,
        };
        Some(Declared::Vector(count * bytes, if count == 3 { bytes } else { (count * bytes).min(16) }))
    });
    vector.unwrap_or(Declared::Unknown)
}

#[cfg(test)]
mod tests {
    use super::Declared::{Scalar, Unknown, Vector};
    use super::*;

    #[test]
    fn templates_and_structs_do_not_confuse_the_list() {
        // template <int, class> void k(const float*, Pair<int, char>, float4, unsigned char)
        let found = parameters("_Z1kILi4EfEvPKf4PairIicE6float4h");
        assert!(found == Some(vec![Scalar(Type::I64), Unknown, Vector(16, 16), Scalar(Type::I8)]));
        assert!(parameters("_Z1kv") == Some(Vec::new()));
        assert!(parameters("plain").is_none());
    }
}
