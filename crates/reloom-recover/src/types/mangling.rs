//! What a mangled name says of a function's name and parameters.

use std::sync::Arc;

use reloom_ir::tree::{Record, SourceType};
use reloom_ir::{Interface, Parameter, Type};
use reloom_mangling::reserved::may_name_struct;
use reloom_mangling::{demangle, split_signature};

#[derive(Clone, Default)]
pub struct Declared {
    /// The function's name, if it and the parameter types give the symbol back.
    pub plain_name: Option<String>,
    pub demangled: Option<String>,
    /// A record that only the symbol names has nothing else yet.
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
    let record = || Record { name: text.into(), size: 0, align: 1, fields: Vec::new() };
    SourceType::builtin(text).or_else(|| may_name_struct(text).then(|| SourceType::Record(Arc::new(record()))))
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

/// The index of the first of these types that the function cannot have, going by its layout and its symbol.
pub fn misfit(interface: &Interface, types: &[&SourceType]) -> Option<usize> {
    let mangled = declared(interface).parameters;
    let suits = |at: usize| {
        let (ty, parameter) = (types[at], interface.parameters[at]);
        let is_as_large = ty.size() == u64::from(parameter.layout().0);
        let fits = match (ty, parameter) {
            (SourceType::Record(_), Parameter::Aggregate { align, .. }) => is_as_large && ty.align() <= align,
            // Machine code does not say which words are floats.
            (SourceType::Scalar(scalar), Parameter::Scalar(own)) => {
                is_as_large && (scalar.ty == own || own.is_integer())
            }
            _ => fits(ty, parameter),
        };
        *ty == SourceType::Void || fits && mangled[at].as_ref().is_none_or(|it| mangle_alike(it, ty))
    };
    (0..types.len()).find(|&at| !suits(at))
}

fn mangle_alike(a: &SourceType, b: &SourceType) -> bool {
    match (a, b) {
        (SourceType::Record(a), SourceType::Record(b)) => a.name == b.name,
        (SourceType::Pointer { to: a, is_const }, SourceType::Pointer { to: b, is_const: other }) => {
            is_const == other && mangle_alike(a, b)
        }
        _ => a == b,
    }
}
