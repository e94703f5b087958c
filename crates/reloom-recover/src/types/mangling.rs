//! What a mangled name says of a function's name and parameters.

use std::sync::Arc;

use reloom_ir::tree::{Record, Scalar, SourceType};
use reloom_ir::{Interface, Parameter, Sign, Type};
use reloom_mangling::{demangle, split_signature};

use Sign::{Signed, Unsigned};

/// The C++ name of each scalar, the stem of its vectors' names, and what it is.
const SCALARS: [(&str, &str, Type, Sign, bool); 16] = [
    ("bool", "", Type::Bool, Unsigned, false),
    ("char", "", Type::I8, Signed, true),
    ("signed char", "char", Type::I8, Signed, false),
    ("unsigned char", "uchar", Type::I8, Unsigned, false),
    ("short", "short", Type::I16, Signed, false),
    ("unsigned short", "ushort", Type::I16, Unsigned, false),
    ("int", "int", Type::I32, Signed, false),
    ("unsigned int", "uint", Type::I32, Unsigned, false),
    ("long", "long", Type::I64, Signed, true),
    ("unsigned long", "ulong", Type::I64, Unsigned, true),
    ("long long", "longlong", Type::I64, Signed, false),
    ("unsigned long long", "ulonglong", Type::I64, Unsigned, false),
    ("float", "float", Type::F32, Signed, false),
    ("double", "double", Type::F64, Signed, false),
    ("__half", "__half", Type::F16, Signed, false),
    ("__nv_bfloat16", "__nv_bfloat16", Type::BF16, Signed, false),
];

/// CUDA's headers define types whose names start so, and a second definition would not build.
const RESERVED_PREFIXES: [&str; 5] = ["_", "cuda", "CU", "dim3", "FILE"];

#[derive(Clone, Default)]
pub struct Declared {
    /// The function's name, if it and the parameter types give the symbol back.
    pub plain_name: Option<String>,
    pub demangled: Option<String>,
    /// Records have a name and nothing else yet.
    pub parameters: Vec<Option<SourceType>>,
}

/// A variable's name without its namespace or function.
pub fn variable_name(symbol: &str) -> String {
    let demangled = demangle(symbol).unwrap_or_else(|| symbol.into());
    demangled.rsplit("::").next().unwrap_or(symbol).into()
}

pub fn declared(interface: &Interface) -> Declared {
    let demangled = demangle(&interface.name);
    let unknown =
        Declared { plain_name: None, demangled: demangled.clone(), parameters: vec![None; interface.parameters.len()] };
    let Some((name, texts)) = demangled.as_deref().and_then(split_signature) else { return unknown };
    if texts.len() != interface.parameters.len() {
        return unknown;
    }
    let fitting = |(text, &parameter): (&&str, &Parameter)| parse_type(text).filter(|ty| fits(ty, parameter));
    let parameters: Vec<_> = texts.iter().zip(&interface.parameters).map(fitting).collect();
    let is_plain =
        interface.name.starts_with(&format!("_Z{}{name}", name.len())) && parameters.iter().all(Option::is_some);
    Declared { plain_name: is_plain.then(|| name.into()), parameters, ..unknown }
}

fn parse_type(text: &str) -> Option<SourceType> {
    if let Some(target) = text.strip_suffix('*') {
        let to = target.strip_suffix(" const");
        return Some(SourceType::Pointer { to: Box::new(parse_type(to.unwrap_or(target))?), is_const: to.is_some() });
    }
    for (name, stem, ty, sign, alternate) in SCALARS {
        let scalar = Scalar { ty, sign, alternate };
        match text.strip_prefix(stem).filter(|_| !stem.is_empty()).map(str::as_bytes) {
            _ if text == name => return Some(SourceType::Scalar(scalar)),
            Some(&[lanes @ b'1'..=b'4']) => return Some(SourceType::Vector(scalar, lanes - b'0')),
            Some([b'4', b'_', ..]) => return None,
            _ => {}
        }
    }
    let is_name = text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    match text {
        "void" => Some(SourceType::Void),
        "wchar_t" | "char8_t" | "char16_t" | "char32_t" => None,
        _ if !is_name || RESERVED_PREFIXES.iter().any(|it| text.starts_with(it)) => None,
        _ => Some(SourceType::Record(Arc::new(Record { name: text.into(), size: 0, align: 1, fields: Vec::new() }))),
    }
}

fn fits(ty: &SourceType, parameter: Parameter) -> bool {
    match (ty, parameter) {
        (SourceType::Record(_), parameter) => parameter.ty().is_none(),
        (_, Parameter::Aggregate { size, align }) => {
            (ty.size(), ty.align()) == (size.into(), align) && ty.element().is_none()
        }
        (SourceType::Pointer { .. }, parameter) => parameter.ty() == Some(Type::I64),
        (SourceType::Scalar(scalar), Parameter::Scalar(ty)) => {
            scalar.ty == ty || (scalar.ty, ty) == (Type::Bool, Type::I8)
        }
        _ => false,
    }
}
