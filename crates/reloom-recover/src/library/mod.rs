//! Library functions, back from their inlined bodies.

use reloom_ir::Interface;

/// Whether this is one of the maths library's own out-of-line functions, which have no effects.
pub fn is_helper(interface: &Interface) -> bool {
    interface.name.starts_with("__internal_")
}
