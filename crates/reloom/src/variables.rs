//! Which of a module's variables are the program's own, and so matter to the host and to other kernels.

use reloom_ir::graph::Module;
use reloom_ir::{Global, GlobalId, Space};

/// Headers define empty objects in these namespaces, such as `thrust::seq`, in every file that includes them.
const LIBRARY_NAMESPACES: [&str; 4] = ["4cuda3std", "6thrust", "3cub", "4cute"];

/// Whether a compiler or a reader made it up, for a literal or a table.
fn is_made_up(module: &Module, global: &Global) -> bool {
    let name = global.name.as_str();
    let unnumbered = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let owner = ["_literals", "_text"].iter().find_map(|suffix| unnumbered.strip_suffix(suffix));
    let is_readers = owner.is_some_and(|owner| module.functions.values().any(|it| it.interface.name == owner));
    let is_empty_object = global.size <= 1 && LIBRARY_NAMESPACES.iter().any(|it| name.contains(it));
    // A program may use a reserved name too, and a compiler has no use for a table of zeros.
    let is_table = name.starts_with("__") && (!global.data.is_empty() || name.starts_with("__hip_"));
    is_readers
        || is_empty_object
        || is_table
        || name.starts_with('.')
        || (name.contains('$') && !name.starts_with("_Z"))
}

/// Whether the module defines it, and it keeps what a kernel or the host writes. Two copies are then not the same as one.
pub(crate) fn is_state(module: &Module, id: GlobalId) -> bool {
    let global = &module.globals[id];
    global.space != Space::Shared && !global.is_external && !is_made_up(module, global)
}

pub(crate) fn state(module: &Module) -> impl Iterator<Item = GlobalId> {
    module.globals.keys().filter(|&id| is_state(module, id))
}
