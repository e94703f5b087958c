//! Reads kernels again, with a stand-in for each instruction that is not understood.

use std::sync::Arc;

use reloom_ir::{Body, Topic};

use super::{Contents, Form, Input, Kernel};
use crate::Diagnostic;
use crate::workers::on_workers;

/// The same kernels. Those that share an input still do, so that they go on sharing its variables.
pub(crate) fn read_partly(kernels: &[Kernel]) -> Result<Vec<Kernel>, Diagnostic> {
    let mut reread: Vec<(&Input, Input)> = Vec::new();
    for Kernel { input, .. } in kernels.iter().filter(|it| it.has_unknown_instructions()) {
        if !reread.iter().any(|(known, _)| Arc::ptr_eq(&known.0, &input.0)) {
            reread.extend(input.partly()?.map(|partial| (input, partial)));
        }
    }
    let replace = |kernel: &Kernel| {
        let (_, input) = reread.iter().find(|(known, _)| Arc::ptr_eq(&known.0, &kernel.input.0))?;
        let own = &kernel.function().interface;
        let mut functions = input.0.modules.get(kernel.module)?.functions.iter();
        let (id, _) = functions.find(|(_, it)| (it.interface.line, &it.interface.name) == (own.line, &own.name))?;
        Some(Kernel { input: input.clone(), id, ..kernel.clone() })
    };
    Ok(kernels.iter().map(|kernel| replace(kernel).unwrap_or_else(|| kernel.clone())).collect())
}

impl Input {
    fn partly(&self) -> Result<Option<Self>, Diagnostic> {
        let Contents { name, text, form, units, .. } = &*self.0;
        let read = match form {
            Form::Ptx => reloom_ptx::read_partly,
            Form::Sass => reloom_sass::read_partly,
            Form::Amdgpu => return Ok(None),
        };
        let modules = on_workers(|| Ok(read(text).ok()))?;
        let contents = |modules| Contents { modules, units: units.clone(), ..Contents::new(name, text.clone(), *form) };
        Ok(modules.map(|modules| Self(Arc::new(contents(modules)))))
    }
}

impl Kernel {
    fn has_unknown_instructions(&self) -> bool {
        let mut bodies = self.functions().map(|id| &self.module().functions[id].body);
        bodies.any(|it| matches!(it, Body::Refused(why) if why.topic == Topic::Instruction))
    }
}
