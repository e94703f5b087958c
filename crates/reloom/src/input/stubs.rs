//! Tells a kernel that does its work from the stub that `#if __CUDA_ARCH__` leaves for other architectures.

use reloom_container::IDLE_REGISTERS;
use reloom_ir::graph::Operation;
use reloom_ir::{Body, Effect, Intrinsic, Space};

use super::Kernel;

/// Instructions that stay as inline PTX, and that stubs have too.
const IDLE_INSTRUCTIONS: [&str; 2] = ["brkpt", "griddepcontrol"];
const ASSERTION: &str = "__assertfail";
const PRINT: &str = "vprintf";

/// The most that a copy of a kernel does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    /// It may also stop the launch, with a message.
    Nothing,
    Prints,
    /// A copy that cannot be read counts as this, since a refusal is better than a stub.
    Real,
}

impl Kernel {
    /// Whether it is known to do nothing without being disassembled.
    pub(super) fn is_idle(&self) -> bool {
        let registers = self.entry().and_then(|entry| entry.registers);
        self.form() == super::Form::Sass && registers.is_some_and(|count| count <= IDLE_REGISTERS)
    }

    pub(super) fn work(&self) -> Work {
        if !self.function().interface.is_kernel {
            return Work::Real;
        }
        let (mut prints, mut stops) = (false, false);
        for function in self.functions().map(|id| &self.module().functions[id]) {
            let graph = match &function.body {
                Body::Defined(graph) => graph,
                Body::External if [ASSERTION, PRINT].contains(&function.interface.name.as_str()) => {
                    *(if function.interface.name == PRINT { &mut prints } else { &mut stops }) = true;
                    continue;
                }
                _ => return Work::Real,
            };
            for instruction in graph.instructions() {
                let Operation::Effect(effect) = &instruction.operation else { continue };
                match effect {
                    Effect::Print => prints = true,
                    Effect::Trap => stops = true,
                    Effect::Assembly(it) if IDLE_INSTRUCTIONS.iter().any(|name| it.template.contains(name)) => {}
                    Effect::Assembly(it) if it.reach.includes_memory() => return Work::Real,
                    Effect::Intrinsic(Intrinsic::Bulk(_)) | Effect::CallIndirect(_) => return Work::Real,
                    Effect::Store(access) | Effect::Atomic(_, access) if !is_private(access.space) => {
                        return Work::Real;
                    }
                    _ => {}
                }
            }
        }
        if prints && !stops { Work::Prints } else { Work::Nothing }
    }
}

/// Nothing outside the launch sees it.
fn is_private(space: Space) -> bool {
    matches!(space, Space::Local | Space::Shared)
}
