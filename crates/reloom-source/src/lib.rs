//! What is known of a kernel's source, apart from its code: from [`debug`] data, and from a user's [`names`] file.

pub mod debug;
pub mod names;

/// A struct may have had a namespace to keep it from a name that is taken.
fn struct_name(wish: &str) -> String {
    if reloom_mangling::reserved::may_name_struct(wish) {
        wish.into()
    } else {
        format!("Struct_{}", wish.replace('$', "_"))
    }
}
