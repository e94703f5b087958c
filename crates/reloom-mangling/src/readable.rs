//! Names as people want to see them. With its template arguments, a name in a library may take 16,000 characters.

use std::collections::VecDeque;

const ANONYMOUS: &str = "(anonymous namespace)";
const ELLIPSIS: &str = "...";

pub fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '$'
}

/// Whether a namespace of this name only tells one release or build from another, as `CUB_200700_860_NS`, `__4` and `v2` do.
fn is_version(namespace: &str) -> bool {
    let is_number = |part: &str| part.bytes().all(|it| it.is_ascii_digit());
    let bare = namespace.trim_start_matches('_');
    let unmarked = bare.strip_prefix(['v', 'V']).unwrap_or(bare);
    unmarked.contains(|it: char| it.is_ascii_digit()) && unmarked.split('_').all(is_number)
        || bare.split('_').any(|part| part.len() >= 6 && is_number(part))
        || ["_INTERNAL_", "__version_", "__cxx"].iter().any(|it| namespace.starts_with(it))
}

/// The text before each `::` and after the last, each split before the word that ends it.
fn scopes(name: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    name.split_inclusive("::").map(|piece| match piece.strip_suffix("::") {
        Some(text) => {
            let before = text.strip_suffix(ANONYMOUS).unwrap_or_else(|| text.trim_end_matches(is_word));
            (before, Some(&text[before.len()..]))
        }
        None => (piece, None),
    })
}

fn without(name: &str, is_dropped: impl Fn(&str) -> bool) -> String {
    let kept = |scope: &&str| scope.is_empty() || !is_dropped(scope);
    scopes(name)
        .flat_map(|(before, scope)| {
            [before].into_iter().chain(scope.filter(kept).into_iter().flat_map(|it| [it, "::"]))
        })
        .collect()
}

/// The namespaces in it that only give a version, in order.
pub fn versions(name: &str) -> impl Iterator<Item = &str> {
    scopes(name).filter_map(|(_, scope)| scope).filter(|it| is_version(it))
}

/// Without those namespaces.
pub fn unversioned(name: &str) -> String {
    without(name, is_version)
}

/// What the instances of a template have in common, such as `cub::DeviceReduceKernel`.
pub fn family(name: &str) -> String {
    without(name.split('<').next().unwrap_or(name), |it| is_version(it) || it == ANONYMOUS)
}

/// At most about `width` characters. Namespaces go from the template arguments, and then the innermost arguments.
pub fn shorten(name: &str, width: usize) -> String {
    let name = without(name, |it| is_version(it) || it == ANONYMOUS);
    match name.split_once('<') {
        Some((head, arguments)) if name.len() > width => {
            let arguments = without(arguments, |_| true).replace(" >", ">");
            cut(&without_innermost(&format!("{head}<{arguments}"), width), width.max(head.len() + 8))
        }
        _ => cut(&name, width),
    }
}

fn cut(text: &str, width: usize) -> String {
    match text.len() > width {
        true => format!("{}{ELLIPSIS}", &text[..text.floor_char_boundary(width.saturating_sub(ELLIPSIS.len()))]),
        false => text.into(),
    }
}

/// What is between two angle brackets.
#[derive(Default)]
struct Group {
    start: usize,
    end: usize,
    inner: Vec<usize>,
}

/// Shows groups from the outside in, for as long as they fit.
fn without_innermost(name: &str, width: usize) -> String {
    let (mut groups, mut open) = (vec![Group { end: name.len(), ..Group::default() }], vec![0]);
    for (at, byte) in name.bytes().enumerate() {
        let (parent, new) = (open[open.len() - 1], groups.len());
        if byte == b'<' {
            groups[parent].inner.push(new);
            groups.push(Group { start: at + 1, end: name.len(), inner: Vec::new() });
            open.push(new);
        } else if byte == b'>' && parent != 0 {
            groups[parent].end = at;
            open.pop();
        }
    }
    let size = |group: &Group| group.end - group.start;
    let (mut length, mut waiting, mut hidden) = (ELLIPSIS.len(), VecDeque::from([0]), Vec::new());
    while let Some(index) = waiting.pop_front() {
        let group = &groups[index];
        let saved: usize = group.inner.iter().map(|&it| size(&groups[it]).saturating_sub(ELLIPSIS.len())).sum();
        let grown = length + (size(group) - saved).saturating_sub(ELLIPSIS.len());
        // The kernel's own arguments say the most, even if they are cut short.
        if grown <= width || index <= 1 || grown == length {
            length = grown;
            waiting.extend(&group.inner);
        } else {
            hidden.push(group.start..group.end);
        }
    }
    hidden.sort_by_key(|it| it.start);
    let (mut text, mut at) = (String::new(), 0);
    for range in hidden {
        text.extend([&name[at..range.start], ELLIPSIS]);
        at = range.end;
    }
    text + &name[at..]
}

/// For each of the names, the words at which it parts from the others, such as `half, 128`.
pub fn telling_words(mut names: Vec<&str>) -> Vec<(&str, String)> {
    names.sort_unstable();
    names.dedup();
    let bare: Vec<String> = names.iter().map(|name| without(name, |_| true)).collect();
    let words: Vec<Vec<&str>> =
        bare.iter().map(|it| it.split(|it| !is_word(it) && it != '-').filter(|it| !it.is_empty()).collect()).collect();
    let mut found = vec![Vec::new(); names.len()];
    // Each set agrees on its words before a place.
    let mut sets = vec![((0..names.len()).collect::<Vec<_>>(), 0)];
    while let Some((mut set, from)) = sets.pop() {
        let longest = set.iter().map(|&it| words[it].len()).max().unwrap_or(0);
        let parts_at = |&at: &usize| set.iter().any(|&it| words[it].get(at) != words[set[0]].get(at));
        let Some(at) = (from..longest).find(parts_at) else { continue };
        set.iter().for_each(|&it| found[it].extend(words[it].get(at).copied()));
        set.sort_by_key(|&it| words[it].get(at));
        sets.extend(set.chunk_by(|&a, &b| words[a].get(at) == words[b].get(at)).map(|it| (it.to_vec(), at + 1)));
    }
    names.into_iter().zip(found).map(|(name, words)| (name, words.join(", "))).collect()
}

/// A short word that stands for a symbol wherever it is met, such as `@3fa9c1d2e0`. It is the top of FNV-1a.
pub fn id(symbol: &str) -> String {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    // The top bits hardly depend on the last bytes, unless more follow.
    format!("@{:010x}", symbol.bytes().chain([0; 4]).fold(0xcbf2_9ce4_8422_2325, step) >> 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_namespaces_that_give_a_version_go() {
        for version in ["CUB_200700_530_860_NS", "_V_300200_SM_750", "__4", "v2", "_v_1_3", "lts_20230802", "__cxx11"] {
            assert_eq!(unversioned(&format!("a::{version}::k<b::{version}::T, 2>")), "a::k<b::T, 2>");
        }
        for name in ["sm90::k", "fp8::v2", "vllm::k<v1>", "m3::k", "v::k", "a<b>::c"] {
            assert_eq!(unversioned(name), name);
        }
    }

    #[test]
    fn the_innermost_arguments_go_first() {
        let name = "lib::gemm<lib::Shape<lib::Int<128>, lib::Int<64> >, lib::Stages<3>, float>";
        assert_eq!(shorten(name, 100), name);
        assert_eq!(shorten(name, 60), "lib::gemm<Shape<Int<128>, Int<64>>, Stages<3>, float>");
        assert_eq!(shorten(name, 45), "lib::gemm<Shape<...>, Stages<3>, float>");
        assert_eq!(shorten(name, 24), "lib::gemm<Shape<...>,...");
        assert_eq!(family(name), "lib::gemm");
    }
}
