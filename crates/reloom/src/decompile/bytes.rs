//! Declares as a byte each `bool` that comes from the host. clang reads only its lowest bit, and NVIDIA's code all eight.

use reloom_ir::tree::{Program, Scalar, SourceType};
use reloom_ir::{Body, Sign, Type};

/// Says whether the type had a `bool` in it.
fn widen(ty: &mut SourceType) -> bool {
    match ty {
        SourceType::Scalar(Scalar { ty: Type::Bool, .. }) => {
            *ty = SourceType::scalar(Type::I8, Sign::Unsigned);
            true
        }
        SourceType::Pointer { to: inner, .. } | SourceType::Array(inner, _) => widen(inner),
        _ => false,
    }
}

pub(super) fn bools_as_bytes(program: &mut Program) {
    program.globals.values_mut().for_each(|global| _ = widen(&mut global.ty));
    for function in program.module.functions.values_mut() {
        let Body::Defined(tree) = &mut function.body else { continue };
        tree.variables.values_mut().filter_map(|it| it.pointee.as_mut()).for_each(|ty| _ = widen(ty));
        for (declared, parameter) in tree.signature.parameters.iter_mut().zip(&function.interface.parameters) {
            if parameter.ty() != Some(Type::Bool) && widen(&mut declared.ty) {
                // It would no longer mangle to the symbol.
                tree.signature.plain_name = None;
            }
        }
    }
}
