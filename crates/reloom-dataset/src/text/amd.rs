//! What can be told from the lines of AMD's assembly, as clang prints it.

use std::collections::HashSet;

/// The lines without their comments and indentation.
pub fn statements(text: &str) -> impl Iterator<Item = &str> {
    let without_comment = |line| str::split(line, ';').next().and_then(|it| it.split("//").next()).unwrap_or_default();
    text.lines().map(without_comment).map(str::trim).filter(|it| !it.is_empty())
}

/// The lines from `; -- Begin function` to `; -- End function`, which include the kernel's descriptor.
pub fn function<'a>(text: &'a str, symbol: &str) -> Option<&'a str> {
    const END: &str = "; -- End function\n";
    let comment = text.find(&format!("; -- Begin function {symbol}\n"))?;
    let start = text[..comment].rfind('\n').map_or(0, |at| at + 1);
    Some(&text[start..start + text[start..].find(END)? + END.len()])
}

/// The variables and functions whose addresses the code takes and the text does not define.
pub fn undefined(text: &str) -> impl Iterator<Item = &str> {
    let operands = statements(text).flat_map(|line| line.split([' ', '\t', ',']));
    let used = operands.filter_map(|it| it.split_once("@rel32@lo").or(it.split_once("@gotpcrel32@lo")));
    let labels: HashSet<&str> = statements(text).filter_map(|it| it.strip_suffix(':')).collect();
    used.map(|(symbol, _)| symbol).filter(move |symbol| !labels.contains(symbol))
}

/// Whether a loader can find the symbol.
pub fn exports(text: &str, symbol: &str) -> bool {
    let mut directives = statements(text).filter_map(|it| it.split_once(char::is_whitespace));
    directives.any(|(word, name)| [".globl", ".global", ".weak"].contains(&word) && name.trim() == symbol)
}

/// How many instructions clang took from `asm` statements.
pub fn inline_instructions(text: &str) -> u64 {
    let blocks = text.split(";;#ASMSTART").skip(1);
    blocks.map(|it| instruction_count(it.rsplit_once(";;#ASMEND").map_or(it, |(inside, _)| inside))).sum()
}

pub fn has_descriptor(text: &str) -> bool {
    statements(text).any(|it| it.starts_with(".amdhsa_kernel"))
}

pub fn instruction_count(text: &str) -> u64 {
    let code = statements(text).take_while(|&it| it != ".amdgpu_metadata");
    code.filter(|it| !it.starts_with('.') && !it.ends_with(':')).count() as u64
}
