//! Takes one kernel out of NVIDIA's listings, in the form that published data sets have.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::declarations::{Declaration, is_in_word, needed, words};

/// The kernel from `.visible .entry` on. The variables and functions that it needs follow it.
pub fn ptx_kernel(module: &str, symbol: &str) -> Option<String> {
    let declarations = ptx_declarations(module);
    let names = needed(&declarations, symbol);
    let kernel = declarations.iter().rfind(|it| it.name == Some(symbol))?;
    let others = declarations.iter().filter(|it| it.name.is_some_and(|name| name != symbol && names.contains(name)));
    Some([kernel].into_iter().chain(others).map(|it| it.text).collect())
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

/// The kernel's section and the closing list of symbols, without addresses, comments or the target.
pub fn bare_sass(listing: &str, symbol: &str) -> Option<String> {
    const DROPPED: [&str; 6] = [".other", ".target", ".elftype", ".headerflags", ".sectioninfo", ".sectionflags"];
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"/\*.*?\*/|//.*").expect("the pattern is valid"));
    let part = |title: &str| {
        let mut parts = listing.split("//---------------------").filter_map(|it| it.split_once('\n'));
        parts.find(|(heading, _)| heading.split_whitespace().next() == Some(title)).map(|(_, body)| body)
    };
    let lines = part(&format!(".text.{symbol}"))?.lines().chain(part("SYMBOLS").unwrap_or_default().lines());
    let lines = lines.map(|line| COMMENT.replace_all(line, "").split_whitespace().collect::<Vec<_>>().join(" "));
    let kept = lines.filter(|line| !line.is_empty() && !DROPPED.iter().any(|it| line.starts_with(it)));
    Some(kept.map(|line| line + "\n").collect())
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
