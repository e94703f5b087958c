//! The directives by which CUDA files include each other.

use super::cuda;

/// The name in an `#include`, and whether it is in quotes.
pub fn included(directive: &str) -> Option<(&str, bool)> {
    let quoted = directive.strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
    Some((quoted.strip_prefix(['"', '<'])?.split(['"', '>']).next()?, quoted.starts_with('"')))
}

pub fn is_pragma_once(directive: &str) -> bool {
    words(directive) == ["pragma", "once"]
}

fn words(directive: &str) -> Vec<&str> {
    cuda::tokens(directive.trim_start_matches('#')).map(|it| it.text).collect()
}

/// Whether including it a second time adds nothing.
pub fn is_guarded(text: &str) -> bool {
    let tokens: Vec<_> = cuda::tokens(text).collect();
    let directives: Vec<Vec<&str>> = tokens.iter().filter(|it| it.is_directive()).map(|it| words(it.text)).collect();
    let mut depth = 0;
    let closes_first = |words: &Vec<&str>| {
        depth += words.first().map_or(0, |&it| i32::from(it.starts_with("if")) - i32::from(it == "endif"));
        depth == 0
    };
    let is_enclosed = directives.iter().position(closes_first).map(|at| at + 1) == Some(directives.len())
        && [tokens.first(), tokens.last()].iter().flatten().all(|it| it.is_directive());
    directives.iter().any(|it| it == &["pragma", "once"])
        || matches!(&directives[..], [test, definition, ..] if is_enclosed
            && matches!((&test[..], &definition[..]), (["ifndef", tested], ["define", defined, ..]) if tested == defined))
}
