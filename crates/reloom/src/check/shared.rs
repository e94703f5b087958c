//! AMD's code does not say whether it has dynamic shared memory, so what lies past its static size is read as that.
//!
//! A launch of a kernel with none gives none, and so a descriptor that asks for too little must not pass for it.

use reloom_ir::graph::Module;
use reloom_ir::{Global, Space};

use crate::{Form, Kernel};

fn is_dynamic(global: &Global) -> bool {
    global.space == Space::Shared && global.is_external
}

/// Whether the second is AMD's code, and may reach dynamic shared memory where the first is known to have none.
pub fn may_overreach([first, second]: [&Kernel; 2]) -> bool {
    let has_dynamic = |kernel: &Kernel| kernel.globals().any(|(_, it)| is_dynamic(it));
    // What a bare listing is taken to have as static may be dynamic.
    let has_none = || !has_dynamic(first) && first.resources().is_ok_and(|it| it.shared_bytes.is_some());
    second.form() == Form::Amdgpu && has_dynamic(second) && has_none()
}

/// The second's `module` with no bytes of dynamic shared memory, if it may overreach.
pub fn confined(kernels: [&Kernel; 2], module: &Module) -> Option<Module> {
    let mut module = may_overreach(kernels).then(|| module.clone())?;
    module.globals.values_mut().filter(|it| is_dynamic(it)).for_each(|it| it.is_external = false);
    Some(module)
}
