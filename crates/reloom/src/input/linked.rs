//! An input that is made by linking others. Its lines are theirs, one text after another.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use reloom_ir::FunctionId;
use reloom_ir::graph::Module;

use super::{Contents, Form, Input, Kernel};

#[derive(Default)]
pub(crate) struct Sources {
    /// Each with the number of lines before it.
    inputs: Vec<(Input, u32)>,
    /// Those that the module's first functions are copies of.
    kernels: Vec<Kernel>,
}

impl Input {
    pub(crate) fn in_sequence<'a>(inputs: impl Iterator<Item = &'a Input>) -> Sources {
        let (mut sources, mut lines) = (Sources::default(), 0u32);
        for input in inputs {
            if sources.find(input).is_none() {
                sources.inputs.push((input.clone(), lines));
                lines = lines.saturating_add(input.0.line_starts().len().try_into().unwrap_or(u32::MAX));
            }
        }
        sources
    }
}

impl Sources {
    fn find(&self, input: &Input) -> Option<u32> {
        self.inputs.iter().find(|(known, _)| Arc::ptr_eq(&known.0, &input.0)).map(|&(_, lines_before)| lines_before)
    }

    pub(crate) fn lines_before(&self, input: &Input) -> u32 {
        self.find(input).unwrap_or(0)
    }

    /// The input that has this line, and the line's number there.
    pub(super) fn source_of(&self, line: u32) -> Option<(&Input, u32)> {
        let (input, lines_before) = self.inputs.iter().rfind(|(_, before)| *before < line.max(1))?;
        Some((input, line - lines_before))
    }

    /// The first functions of `module`, which are copies of `kernels`.
    pub(crate) fn with_module(self, module: Module, kernels: &[Kernel]) -> Vec<Kernel> {
        let contents = Contents {
            sources: Self { kernels: kernels.to_vec(), ..self },
            ptx_version: kernels.iter().filter_map(Kernel::ptx_version).max().into(),
            ..Contents::new("", String::new(), Form::Ptx)
        };
        let input = contents.with_modules(vec![module]);
        (0..kernels.len()).map(|index| Kernel::new(&input, 0, FunctionId::new(index))).collect()
    }
}

impl Kernel {
    /// The kernel that it is a linked copy of, or else itself.
    pub(crate) fn original(&self) -> &Kernel {
        self.input.0.sources.kernels.get(self.id.index()).unwrap_or(self)
    }

    /// How much greater its lines' numbers are than the original's.
    pub(crate) fn lines_before(&self) -> u32 {
        self.input.0.sources.lines_before(&self.original().input)
    }
}
