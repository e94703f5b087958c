//! The one architecture that a linked module is for.

use reloom_ir::graph::{Function, Module, Operation};
use reloom_ir::{Diagnostic, Effect, MatrixOp};

use crate::input::generation;

/// Code for `sm_90a` or `sm_100f` may use instructions that later architectures lack.
fn is_specific(target: &str) -> bool {
    target.ends_with(['a', 'f'])
}

/// The line of an instruction that may need the architecture that it came for.
fn assembly_line(function: &Function) -> Option<u32> {
    let mut instructions = function.body.defined()?.instructions();
    let is_tied = |operation: &Operation| match operation {
        Operation::Effect(Effect::Assembly(_) | Effect::Intrinsic(_)) => true,
        Operation::Effect(Effect::Matrix(op)) => {
            !op.has_address() && !matches!(op, MatrixOp::Multiply(_) | MatrixOp::Transpose)
        }
        _ => false,
    };
    instructions.find(|it| is_tied(&it.operation)).map(|it| it.line)
}

fn nvidia_target(module: &Module) -> Option<&str> {
    module.target.as_deref().filter(|it| it.starts_with("sm_"))
}

/// The newest of NVIDIA's, unless some code is tied to another.
pub(super) fn common(modules: &[&Module]) -> Option<String> {
    let rank = |module: &&&Module| {
        let target = nvidia_target(module);
        let is_tied =
            target.is_some_and(is_specific) && module.functions.values().any(|it| assembly_line(it).is_some());
        (is_tied, target.map(generation))
    };
    modules.iter().rev().max_by_key(rank)?.target.clone()
}

/// Why a function of `module` cannot be in a file for `target`.
pub(super) fn obstacle(function: &Function, module: &Module, target: Option<&str>) -> Option<Diagnostic> {
    let (own, target) = (nvidia_target(module)?, target?);
    if own == target || (!is_specific(own) && generation(own) <= generation(target)) {
        return None;
    }
    let message = format!("this instruction may need {own}, and others in the same file need {target}");
    Some(Diagnostic::at_line(assembly_line(function)?, message).with_help("choose one with `--arch`, or use `-o DIR/`"))
}
