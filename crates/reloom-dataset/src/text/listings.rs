//! Takes one kernel out of NVIDIA's listings, in the form that published data sets have.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::declarations::{Declaration, is_in_word, needed, words};

/// The symbol in a listing of the function with this name, which is in no namespace and has no overload.
pub fn symbol<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    words(&listing[listing.find(&format!("_Z{}{name}", name.len()))?..]).next()
}

/// The kernels from `.visible .entry` on. The variables and functions that they need follow them.
pub fn ptx_kernels(module: &str, symbols: &[&str]) -> Option<String> {
    let declarations = ptx_declarations(module);
    let names = needed(&declarations, symbols);
    let kernels = symbols.iter().map(|&symbol| declarations.iter().rfind(|it| it.name == Some(symbol)));
    let is_other = |name: &str| !symbols.contains(&name) && names.contains(name);
    let others = declarations.iter().filter(|it| it.name.is_some_and(is_other)).map(Some);
    kernels.chain(others).map(|it| Some(it?.text)).collect()
}

/// Whether the module has just this kernel's text, but for the place in its file that the labels tell.
pub fn has_ptx_kernel(module: &str, symbol: &str, text: &str) -> bool {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\$L__BB|__local_depot)\d+").expect("the pattern is valid"));
    let is_same =
        |own: &str, other: &str| own == other || PLACE.replace_all(own, "$1") == PLACE.replace_all(other, "$1");
    ptx_kernels(module, &[symbol]).is_some_and(|own| {
        own.lines().count() == text.lines().count() && own.lines().zip(text.lines()).all(|(a, b)| is_same(a, b))
    })
}

/// The lines of `kernel.cu` that PTX with line information has code for.
pub fn source_lines(module: &str) -> BTreeSet<usize> {
    let operands = |directive: &'static str| module.lines().filter_map(move |it| it.trim().strip_prefix(directive));
    let file = operands(".file").find(|it| it.contains("kernel.cu\"")).and_then(|it| it.split_whitespace().next());
    let line = |operands: &str| {
        let mut numbers = operands.split_whitespace();
        numbers.next().filter(|&it| Some(it) == file).and(numbers.next()?.parse().ok())
    };
    operands(".loc").filter_map(line).collect()
}

fn ptx_declarations(module: &str) -> Vec<Declaration<'_>> {
    const ONE_LINE: [&str; 4] = [".version", ".target", ".address_size", ".file"];
    let (mut declarations, mut start, mut end, mut depth) = (Vec::new(), None, 0, 0);
    for line in module.split_inclusive('\n') {
        let code = line.split("//").next().unwrap_or_default().trim();
        if code.starts_with('.') && !ONE_LINE.iter().any(|it| code.starts_with(it)) {
            start.get_or_insert(end);
        }
        end += line.len();
        depth += code.matches('{').count() as isize - code.matches('}').count() as isize;
        if let Some(start) = start.take_if(|_| depth == 0 && code.ends_with([';', '}'])) {
            let text = &module[start..end];
            declarations.push(Declaration { text, name: ptx_name(text) });
        }
    }
    declarations
}

/// The first word that is no directive, no number and not part of a function's result.
fn ptx_name(declaration: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:\s+|\.\w+|\d+|\([^)]*\)\)?)*([\w$]+)").expect("the pattern is valid"));
    Some(NAME.captures(declaration)?.get(1)?.as_str())
}

/// The kernels' sections and the closing list of symbols, without addresses, comments or the target.
pub fn bare_sass(listing: &str, symbols: &[&str]) -> Option<String> {
    const DROPPED: [&str; 6] = [".other", ".target", ".elftype", ".headerflags", ".sectioninfo", ".sectionflags"];
    let part = |title: &str| {
        let mut parts = listing.split("//---------------------").filter_map(|it| it.split_once('\n'));
        parts.find(|(heading, _)| heading.split_whitespace().next() == Some(title)).map(|(_, body)| body)
    };
    let sections: Vec<&str> = symbols.iter().map(|symbol| part(&format!(".text.{symbol}"))).collect::<Option<_>>()?;
    let lines = sections.into_iter().chain(part("SYMBOLS")).flat_map(str::lines);
    let lines = lines.map(|line| without_comments(line).split_whitespace().collect::<Vec<_>>().join(" "));
    let kept = lines.filter(|line| !line.is_empty() && !DROPPED.iter().any(|it| line.starts_with(it)));
    Some(kept.map(|line| line + "\n").collect())
}

fn without_comments(line: &str) -> String {
    let mut pieces = line.split("/*");
    let first = pieces.next().unwrap_or_default();
    let code: String =
        [first].into_iter().chain(pieces.map(|it| it.split_once("*/").map_or(it, |(_, rest)| rest))).collect();
    code.split("//").next().unwrap_or_default().into()
}

/// The code with numbers for its symbols and labels, so that a renamed copy reads the same.
pub fn anonymous(code: &str, symbol: &str) -> String {
    let (mut numbers, mut text) = (HashMap::new(), String::new());
    for piece in code.split_inclusive(|it| !is_in_word(it)) {
        let word = words(piece).next().unwrap_or_default();
        // A kernel may be called `add`, but only the opcode has a dot after it.
        let is_own = word.strip_prefix(symbol).is_some_and(|it| it.is_empty() || it.starts_with("_param_"));
        if (is_own && !piece.ends_with('.')) || ["_Z", "$", "L_x_"].iter().any(|it| word.starts_with(it)) {
            let next = numbers.len();
            text += &format!("#{}{}", numbers.entry(word).or_insert(next), &piece[word.len()..]);
        } else {
            text += piece;
        }
    }
    text
}
