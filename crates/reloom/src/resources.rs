//! What a kernel asks of a block, and what it needs from outside its input.

use reloom_ir::graph::{Module, Operation};
use reloom_ir::{Body, Builtin, Effect, FunctionId, Global, GlobalId, Op, Space, Symbol, Topic};

use crate::{Diagnostic, Kernel, Kind};

/// The functions of CUDA's device runtime that HIP has too, or that the printer refuses by name.
pub(crate) const RUNTIME: [&str; 4] = ["malloc", "free", "__assertfail", "vprintf"];

/// What [`Kernel::resources`] found, in the kernel and the functions that it calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// The most threads that a block may have, if the input says.
    pub max_threads: Option<u32>,
    /// Static shared memory, unless the input is a listing that lacks its size.
    pub shared_bytes: Option<u64>,
    /// Whether it uses shared memory that the launch must give.
    pub has_dynamic_shared: bool,
    /// How many barrier instructions the code has. Each copy in an unrolled loop counts.
    pub barriers: usize,
    /// The first variable or function that it needs and its input does not define.
    pub missing: Option<String>,
}

impl Kernel {
    /// Its launch bound, shared memory and barriers. It is an error if the kernel could not be read.
    pub fn resources(&self) -> Result<Resources, Diagnostic> {
        let (module, function) = (self.module(), self.function());
        if let Body::Refused(why) = &function.body {
            return Err(self.input.locate(Kind::Failed, why));
        }
        let graphs = self.functions().filter_map(|id| module.functions[id].body.defined());
        let instructions = graphs.flat_map(|graph| graph.instructions());
        let is_guessed = function.warnings.iter().any(|it| it.topic == Topic::SharedSize);
        Ok(Resources {
            max_threads: function.interface.bounds.threads(),
            shared_bytes: self.static_shared_bytes().filter(|_| !is_guessed),
            has_dynamic_shared: self.globals().any(|(_, it)| it.space == Space::Shared && it.is_external),
            barriers: instructions.filter(|it| matches!(it.operation, Operation::Effect(Effect::Barrier(..)))).count(),
            missing: self.missing().map(str::to_owned),
        })
    }

    /// Whether it reads what only a cooperative launch provides.
    pub(crate) fn is_cooperative(&self) -> bool {
        let graphs = self.functions().filter_map(|id| self.module().functions[id].body.defined());
        let mut instructions = graphs.flat_map(|graph| graph.instructions());
        instructions.any(|it| matches!(it.operation, Operation::Pure(Op::Builtin(Builtin::GridWorkspace { .. }))))
    }

    /// It is an error if the GPU would not run it as its graph says.
    pub(crate) fn check_hardware(&self) -> Result<(), Diagnostic> {
        reloom_amdgpu::breach(self.function()).map_or(Ok(()), |why| Err(self.input.locate(Kind::Failed, why)))
    }

    /// The functions that it needs, itself first.
    pub(crate) fn functions(&self) -> impl Iterator<Item = FunctionId> + use<> {
        functions(self.module(), self.id)
    }

    /// The variables that it needs.
    pub(crate) fn globals(&self) -> impl Iterator<Item = (GlobalId, &Global)> {
        self.module().reachable(self.id).into_iter().filter_map(|symbol| match symbol {
            Symbol::Global(id) => Some((id, &self.module().globals[id])),
            _ => None,
        })
    }

    pub(crate) fn static_shared_bytes(&self) -> Option<u64> {
        self.function().body.defined()?;
        let shared = self.globals().map(|(_, global)| global).filter(|it| it.space == Space::Shared && !it.is_external);
        Some(shared.fold(0u64, |end, it| end.next_multiple_of(it.align.max(1).into()).saturating_add(it.size)))
    }

    /// The first thing that it needs and its input does not define.
    pub(crate) fn missing(&self) -> Option<&str> {
        let module = self.module();
        module.reachable(self.id).into_iter().find_map(|symbol| match symbol {
            Symbol::Global(id) => Some(&module.globals[id])
                .filter(|it| it.is_external && it.space != Space::Shared)
                .map(|it| it.name.as_str()),
            Symbol::Function(id) if matches!(module.functions[id].body, Body::External) => {
                Some(module.functions[id].interface.name.as_str()).filter(|name| !RUNTIME.contains(name))
            }
            _ => None,
        })
    }
}

/// As [`Kernel::functions`], in another stage of the kernel's module.
pub(crate) fn functions(module: &Module, kernel: FunctionId) -> impl Iterator<Item = FunctionId> + use<> {
    module.reachable(kernel).into_iter().filter_map(|symbol| match symbol {
        Symbol::Function(id) => Some(id),
        _ => None,
    })
}
