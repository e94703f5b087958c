//! Which of a module's variables are the program's own, and so matter to the host and to other kernels.

use reloom_ir::graph::Module;
use reloom_ir::{Global, GlobalId, Space};

/// Headers define empty objects in these namespaces, such as `thrust::seq`, in every file that includes them.
const LIBRARY_NAMESPACES: [&str; 4] = ["4cuda", "6thrust", "3cub", "4cute"];
/// How the names of literals start, and those of the tables in the toolkits' own libraries and headers.
const TOOLKIT_PREFIXES: &[&str] = &[
    ".",
    "__unnamed_",
    "__const.",
    "__const_",
    "__PRETTY_FUNCTION__",
    "__func__",
    "__nv_reserved",
    "__cudart_",
    "__cr_lgamma_table",
    "precalc_xorwow_",
    "mrg32k3aM",
    "__hip_",
    "__ocml",
    "__oclc",
];

/// Whether it is a literal or a table that comes from a toolkit or a reader, and not from the program.
fn is_incidental(module: &Module, global: &Global) -> bool {
    let name = global.name.as_str();
    let unnumbered = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let owner = ["_literals", "_text"].iter().find_map(|suffix| unnumbered.strip_suffix(suffix));
    let is_readers = owner.is_some_and(|owner| module.functions.values().any(|it| it.interface.name == owner));
    is_readers || is_incidental_name(name, global.size)
}

/// As far as its symbol and its size show.
pub(crate) fn is_incidental_name(name: &str, size: u64) -> bool {
    let is_mangled = name.starts_with("_Z");
    let is_empty_object = is_mangled && size <= 1 && LIBRARY_NAMESPACES.iter().any(|it| name.contains(it));
    let is_toolkits = TOOLKIT_PREFIXES.iter().any(|it| name.starts_with(it)) || (name.contains('$') && !is_mangled);
    is_empty_object || is_toolkits
}

/// Whether the module defines it, and it keeps what a kernel or the host writes. Two copies are then not the same as one.
pub(crate) fn is_state(module: &Module, id: GlobalId) -> bool {
    let global = &module.globals[id];
    global.space != Space::Shared && !global.is_external && !is_incidental(module, global)
}

pub(crate) fn state(module: &Module) -> impl Iterator<Item = GlobalId> {
    module.globals.keys().filter(|&id| is_state(module, id))
}
