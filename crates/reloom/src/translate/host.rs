//! What a kernel asks of the program that loads and launches it, and an AMD GPU cannot give as it is.

use reloom_amdgpu::max_shared_bytes;
use reloom_ir::Space;

use super::TranslateOptions;
use crate::{Diagnostic, Kernel, Kind};

/// Why the kernel cannot be translated, whatever its code.
pub(super) fn obstacle(kernel: &Kernel, options: &TranslateOptions) -> Option<Diagnostic> {
    let (name, shared) = (kernel.name(), kernel.static_shared_bytes().unwrap_or(0));
    let (gpu, most) = (&options.gpu, max_shared_bytes(&options.gpu));
    let (message, help) = if !kernel.function().interface.is_kernel {
        (format!("`{name}` is not a kernel"), "`decompile --to hip` gives its source")
    } else if shared > most {
        let message =
            format!("`{name}` has {shared} bytes of static shared memory, and {gpu} allows {} KiB", most >> 10);
        (message, "it needs smaller tiles; `decompile --to hip` gives source to change")
    } else {
        let symbol = kernel.missing().filter(|_| options.code_object)?;
        let message = format!("a code object needs `{symbol}`, which the input does not define");
        (message, "assembly can refer to it, and so can the source from `decompile --to hip`")
    };
    Some(Diagnostic::new(Kind::Failed, message).with_help(help))
}

/// Warnings about what the host must do differently. `earlier` are those of reading and recovery.
pub(super) fn changes(kernel: &Kernel, earlier: &[Diagnostic], gpu: &str) -> Vec<Diagnostic> {
    let (name, fixed) = (kernel.name(), kernel.static_shared_bytes().unwrap_or(0));
    let (most, mut changes) = (max_shared_bytes(gpu), Vec::new());
    if earlier.iter().any(|warning| warning.topic == reloom_ir::Topic::SharedSize) {
        changes.push((
            format!("launch `{name}` with no dynamic shared memory: all that it had is now {fixed} static bytes"),
            "if the original used more than that, translate its cubin instead".to_owned(),
        ));
    } else if kernel.globals().any(|(_, global)| global.space == Space::Shared && global.is_external) {
        changes.push((
            format!("launch `{name}` with at most {} bytes of dynamic shared memory", most - fixed),
            format!("{gpu} gives a block {} KiB, and {fixed} bytes are static", most >> 10),
        ));
    }
    if kernel.is_cooperative() {
        changes.push((
            format!("launch `{name}` cooperatively, and not while another such kernel of its module runs"),
            "its blocks meet at a variable of the module, and hang unless the GPU holds them all at once".to_owned(),
        ));
    }
    let warn =
        |(message, help): (String, String)| kernel.blame(Diagnostic::new(Kind::Warning, message).with_help(help));
    changes.into_iter().map(warn).collect()
}
