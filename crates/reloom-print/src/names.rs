//! Makes wishes into identifiers that are legal, and unique where their scopes overlap.

use reloom_mangling::reserved::{is_reserved, is_taken_at_file_scope};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Namer {
    in_scope: FxHashSet<String>,
    /// Every name given so far, in scope or not.
    ever: FxHashSet<String>,
    /// The last suffix that each stem is using.
    suffixes: FxHashMap<String, u32>,
    /// Each local name with its stem and the suffix before it, so that leaving a scope can undo it.
    history: Vec<(String, String, u32)>,
}

/// Letters, digits and underscores, not starting with a digit.
pub fn identifier(text: &str) -> String {
    let name: String = text.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    if name.starts_with(|it: char| !it.is_ascii_digit()) { name } else { format!("v{name}") }
}

/// A name that others link to, changed only as far as it must be. Compilers accept `$`.
pub fn symbol(text: &str) -> String {
    let is_legal = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '$');
    let starts_well = text.starts_with(|it: char| !it.is_ascii_digit());
    if starts_well && text.chars().all(is_legal) { text.to_owned() } else { identifier(text) }
}

/// The symbol if C++ can declare it at file scope, and otherwise one like it that it can.
pub fn declarable(text: &str) -> String {
    let name = symbol(text);
    if is_reserved(&name) || is_taken_at_file_scope(&name) { name + "_" } else { name }
}

/// The namespaces and the last part of `a::b::c`.
pub fn qualified(text: &str) -> (Vec<String>, String) {
    let mut parts: Vec<String> = text.split("::").map(symbol).collect();
    let last = parts.pop().unwrap_or_default();
    (parts, last)
}

/// Names with a leading underscore may belong to the compiler.
fn stem(wish: &str) -> String {
    let name = identifier(wish);
    let is_private = name.starts_with('_') && !name.starts_with("_Z");
    let name = if is_private { identifier(name.trim_start_matches('_')) } else { name };
    if is_reserved(&name) { name + "_" } else { name }
}

impl Namer {
    /// Keeps wishes away from a name that is fixed, until the end.
    pub fn reserve(&mut self, name: &str) {
        self.in_scope.insert(name.to_owned());
        self.ever.insert(name.to_owned());
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.ever.contains(name)
    }

    /// A name for file scope, which nothing named before or after hides.
    pub fn global(&mut self, wish: &str) -> String {
        let stem = stem(wish);
        let stem = if is_taken_at_file_scope(&stem) { stem + "_" } else { stem };
        let (name, _) = first_free(&stem, 0, &self.ever);
        self.reserve(&name);
        name
    }

    /// A name that lasts until its scope is left.
    pub fn local(&mut self, wish: &str) -> String {
        let stem = stem(wish);
        let before = self.suffixes.get(&stem).copied().unwrap_or(0);
        let (name, suffix) = first_free(&stem, before, &self.in_scope);
        self.reserve(&name);
        self.suffixes.insert(stem.clone(), suffix);
        self.history.push((name.clone(), stem, before));
        name
    }

    pub fn enter_scope(&self) -> usize {
        self.history.len()
    }

    pub fn leave_scope(&mut self, mark: usize) {
        for (name, stem, suffix) in self.history.drain(mark..).rev() {
            self.in_scope.remove(&name);
            self.suffixes.insert(stem, suffix);
        }
    }
}

fn first_free(stem: &str, mut suffix: u32, taken: &FxHashSet<String>) -> (String, u32) {
    let separator = if stem.ends_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
    loop {
        let name = if suffix == 0 { stem.to_owned() } else { format!("{stem}{separator}{suffix}") };
        if !taken.contains(&name) && !is_reserved(&name) {
            return (name, suffix);
        }
        suffix += 1;
    }
}
