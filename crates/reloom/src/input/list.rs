//! What an input says of its kernels without an outside tool.

use reloom_container::Variable;
use reloom_ir::graph::Module;
use reloom_ir::{Body, Space};
use reloom_mangling::readable;

use super::selection::{Matching, names};
use super::stubs::Work;
use super::{Form, Input, Kernel, Selection};
use crate::Diagnostic;
use crate::variables::state;

const SASS_INSTRUCTION_BYTES: usize = 16;

/// One copy of a kernel in an [`Input`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// The name that a linker sees.
    pub symbol: String,
    /// The name in the source.
    pub name: String,
    /// That without template arguments, and without namespaces that only give a version.
    pub family: String,
    /// A short word for its symbol, such as `@3fa9c1d2e0`, which [`Selection::kernel`] takes too.
    pub id: String,
    /// Such as `sm_80`, if the input says.
    pub architecture: Option<String>,
    /// What it is stored as.
    pub form: Form,
    /// How many each thread has; only cubins and code objects say.
    pub registers: Option<u32>,
    /// Static shared memory, if it is known without reading more of the input.
    pub shared_bytes: Option<u64>,
    /// The size of its machine code, or of the text of its PTX.
    pub code_bytes: Option<u64>,
    /// It is known to store nothing: it is empty, or only traps, asserts or prints.
    pub is_stub: bool,
    /// Which module of the input has it, counting from 1.
    pub module: usize,
    /// The file that has that module, if the input is a wheel.
    pub member: Option<String>,
    /// The offset and the size of each parameter, in bytes.
    pub parameters: Option<Vec<(u32, u32)>>,
    /// The program's own variables in its module, whether or not it uses them.
    pub variables: Vec<ListedVariable>,
}

/// A `__device__`, `__managed__` or `__constant__` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedVariable {
    /// The name that the host looks it up by.
    pub symbol: String,
    /// `global` or `constant`.
    pub space: &'static str,
    /// Its size.
    pub bytes: u64,
}

impl Input {
    /// Every copy of every kernel that `selection` leaves, in the order of the input. It needs no outside tool.
    ///
    /// It is an error if a module is damaged, or if `selection` asks for something and leaves nothing.
    pub fn list(&self, selection: &Selection) -> Result<Vec<Listed>, Diagnostic> {
        let matching = self.matching(selection)?;
        if matching.ordinal.is_some() {
            let error = Diagnostic::unusable(
                "a number after `#` does not apply here, where every kernel that matches is shown",
            );
            return Err(error.with_help("leave it out, or give the kernel's id from `reloom list --json`"));
        }
        matching.list()
    }
}

impl Matching {
    pub(super) fn list(&self) -> Result<Vec<Listed>, Diagnostic> {
        let names = names(self.copies.iter().map(Kernel::symbol))?;
        Ok(self.copies.iter().map(|it| it.listed(names[it.symbol()].clone())).collect())
    }
}

pub(super) fn variables(module: &Module) -> impl Iterator<Item = Variable> {
    let own = state(module).map(|id| &module.globals[id]);
    own.map(|it| Variable { symbol: it.name.clone(), is_constant: it.space == Space::Constant, bytes: it.size })
}

impl Kernel {
    /// Of a kernel of an outline.
    pub(crate) fn listed(&self, name: String) -> Listed {
        let (entry, stored) = (self.entry(), self.stored());
        let variables = stored.map_or_else(|| variables(self.module()).collect(), |it| it.variables().to_vec());
        let variable = |Variable { symbol, is_constant, bytes }| ListedVariable {
            symbol,
            space: if is_constant { "constant" } else { "global" },
            bytes,
        };
        Listed {
            symbol: self.symbol().into(),
            family: readable::family(&name),
            name,
            id: readable::id(self.symbol()),
            architecture: self.architecture().map(str::to_owned),
            form: self.form(),
            registers: entry.and_then(|it| it.registers),
            shared_bytes: entry.map_or_else(|| self.static_shared_bytes(), |it| it.shared_bytes),
            code_bytes: self.code_bytes(),
            is_stub: self.is_known_stub(),
            module: self.module + 1,
            member: stored.and_then(|it| it.member()).map(str::to_owned),
            parameters: entry.map_or_else(|| self.parameter_layout(), |it| it.parameters.clone()),
            variables: variables.into_iter().map(variable).collect(),
        }
    }

    pub(crate) fn is_known_stub(&self) -> bool {
        self.entry().map_or_else(|| self.work() != Work::Real, |it| it.is_stub)
    }

    pub(super) fn code_bytes(&self) -> Option<u64> {
        if let Some(entry) = self.entry() {
            return Some(entry.code_bytes);
        }
        let lines = self.own_lines();
        let bytes = match self.form() {
            Form::Ptx => lines.iter().map(|it| it.text.len() + 1).sum(),
            Form::Sass => lines.iter().filter(|it| it.is_instruction).count() * SASS_INSTRUCTION_BYTES,
            Form::Amdgpu => return None,
        };
        Some(bytes as u64)
    }

    pub(super) fn parameter_layout(&self) -> Option<Vec<(u32, u32)>> {
        let (function, mut end) = (self.function(), 0u32);
        if matches!(function.body, Body::Refused(_)) && function.interface.parameters.is_empty() {
            return None;
        }
        let place = |(size, align): (u32, u32)| {
            let offset = end.checked_next_multiple_of(align.max(1))?;
            end = offset.checked_add(size)?;
            Some((offset, size))
        };
        function.interface.parameters.iter().map(|it| it.layout()).map(place).collect()
    }
}
