//! Where a kernel's parameters lie, and the C++ types that a host can pass them as.

use reloom_ir::Type;

use crate::{Form, Kernel};

/// The types that a symbol may name and any host has, with their sizes.
const BUILT_IN: &[(&str, u32)] = &[
    ("bool", 1),
    ("char", 1),
    ("signed char", 1),
    ("unsigned char", 1),
    ("short", 2),
    ("unsigned short", 2),
    ("int", 4),
    ("unsigned int", 4),
    ("long", 8),
    ("unsigned long", 8),
    ("long long", 8),
    ("unsigned long long", 8),
    ("float", 4),
    ("double", 8),
];

pub struct Parameter {
    pub offset: u32,
    pub size: u32,
    /// As the symbol has it.
    pub declared: Option<String>,
    /// `None` if nothing is known but its size. It is made only of words that are written here.
    pub host_type: Option<String>,
}

pub fn of(kernel: &Kernel) -> Vec<Parameter> {
    let (parameters, mut end) = (&kernel.function().interface.parameters, 0u32);
    let declaration = reloom_mangling::demangle(kernel.symbol()).unwrap_or_default();
    let declared = reloom_mangling::split_signature(&declaration).map(|(_, types)| types);
    let declared = declared.filter(|types| types.len() == parameters.len());
    let describe = |(index, parameter): (usize, &reloom_ir::Parameter)| {
        let ((size, align), declared) = (parameter.layout(), declared.as_ref().map(|it| it[index]));
        let offset = end.next_multiple_of(align.max(1));
        end = offset.saturating_add(size);
        let host_type = match (declared, parameter) {
            (Some(declared), _) => host_type(declared, size),
            (_, reloom_ir::Parameter::Pointer) => Some("const void*".into()),
            // Machine code only shows how a parameter is used.
            (_, reloom_ir::Parameter::Scalar(Type::F32)) if kernel.form() == Form::Ptx => Some("float".into()),
            (_, reloom_ir::Parameter::Scalar(Type::F64)) if kernel.form() == Form::Ptx => Some("double".into()),
            _ => None,
        };
        Parameter { offset, size, declared: declared.map(str::to_owned), host_type }
    };
    parameters.iter().enumerate().map(describe).collect()
}

fn host_type(declared: &str, size: u32) -> Option<String> {
    let built_in = |name: &str| BUILT_IN.iter().find(|&&(known, _)| known == name);
    let Some(pointee) = declared.strip_suffix('*').filter(|_| size == 8) else {
        return built_in(declared).filter(|&&(_, own)| own == size).map(|(name, _)| name.to_string());
    };
    let (pointee, qualifier) = pointee.strip_suffix(" const").map_or((pointee, ""), |it| (it, "const "));
    Some(format!("{qualifier}{}*", built_in(pointee).map_or("void", |(name, _)| name)))
}
