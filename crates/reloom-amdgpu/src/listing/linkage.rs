//! What directives say of a function's symbol.

use rustc_hash::FxHashMap;

use super::integer;

#[derive(Clone, Copy, Default)]
pub struct Linkage {
    /// Whether it has a `.type`, which shows that the text has the directives that come before its label.
    pub is_typed: bool,
    is_global: bool,
    is_hidden: bool,
    pub alignment: u64,
}

impl Linkage {
    pub fn is_exported(self) -> bool {
        self.is_global && !self.is_hidden
    }
}

pub fn declare<'a>(linkages: &mut FxHashMap<&'a str, Linkage>, directive: &str, operands: &'a str) {
    let change: fn(&mut Linkage) = match directive {
        ".type" => |it| it.is_typed = true,
        ".globl" | ".global" | ".weak" => |it| it.is_global = true,
        ".local" => |it| it.is_global = false,
        ".hidden" | ".internal" => |it| it.is_hidden = true,
        ".protected" => |it| it.is_hidden = false,
        _ => return,
    };
    operands.split(',').for_each(|name| change(linkages.entry(name.trim().trim_matches('"')).or_default()));
}

/// What the next instruction is known to be aligned to, after a statement among code.
pub fn alignment_after(before: u64, word: &str, operands: &str) -> u64 {
    let number = || operands.split(',').next().and_then(|it| integer(it.trim())).unwrap_or(0);
    match word {
        ".p2align" | ".p2alignl" => before.max(1 << number().clamp(0, 32)),
        ".align" | ".balign" => before.max(number().max(0) as u64),
        _ if word.starts_with('.') => before,
        _ => 1,
    }
}
