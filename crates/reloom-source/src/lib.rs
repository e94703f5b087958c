//! What is known of a kernel's source, apart from its code: from [`debug`] data, and from a user's [`names`] file.

pub mod debug;
pub mod names;
