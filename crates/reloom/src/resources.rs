//! What a kernel asks of a block, and what it needs from outside its input.

use reloom_ir::graph::Operation;
use reloom_ir::{Body, Effect, Symbol};

use crate::translate::host;
use crate::{Diagnostic, Kernel, Kind};

/// What [`Kernel::resources`] found, in the kernel and the functions that it calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// The most threads that a block may have, if the input says.
    pub max_threads: Option<u32>,
    /// Static shared memory, unless the input is a listing that lacks its size.
    pub shared_bytes: Option<u64>,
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
        let graphs = module.reachable(self.id).into_iter().filter_map(|symbol| match symbol {
            Symbol::Function(id) => module.functions[id].body.defined(),
            _ => None,
        });
        let instructions = graphs.flat_map(|graph| graph.instructions());
        let is_guessed = function.warnings.iter().any(|it| it.message.starts_with(host::GUESSED_SHARED));
        Ok(Resources {
            max_threads: function.interface.bounds.threads(),
            shared_bytes: self.static_shared_bytes().filter(|_| !is_guessed),
            barriers: instructions.filter(|it| matches!(it.operation, Operation::Effect(Effect::Barrier(_)))).count(),
            missing: host::missing(self).map(str::to_owned),
        })
    }
}
