//! Which parameters a source declares `__restrict__`. PTX keeps no trace of that for a pointer that is stored through.

use super::Kernel;

impl Kernel {
    /// Their indices, in any declaration with its name and its number of parameters.
    pub(crate) fn restricted_parameters(&self) -> Vec<usize> {
        let Some(source) = self.input.0.preprocessed.get() else { return Vec::new() };
        let (name, count) = (self.name(), self.function().interface.parameters.len());
        let plain = name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or_default();
        restricted(source, plain, count)
    }
}

fn restricted(source: &str, name: &str, count: usize) -> Vec<usize> {
    let is_whole = |&(at, _): &(usize, &str)| !source[..at].ends_with(|it: char| it.is_alphanumeric() || it == '_');
    let lists =
        source.match_indices(name).filter(is_whole).filter_map(|(at, _)| parameters(&source[at + name.len()..]));
    let each = lists.filter(|it| it.len() == count).flat_map(|it| it.into_iter().enumerate());
    each.filter(|(_, text)| text.contains("__restrict")).map(|(at, _)| at).collect()
}

/// The items of the list in brackets with which the text starts.
fn parameters(text: &str) -> Option<Vec<&str>> {
    let text = text.trim_start().strip_prefix('(')?;
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match (character, depth) {
            (';' | '{', _) => return None,
            (',' | ')', 0) => {
                items.push(&text[start..at]);
                start = at + 1;
                if character == ')' {
                    return Some(items);
                }
            }
            ('(' | '[' | '<', _) => depth += 1,
            (')' | ']' | '>', 1..) => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_in_types_and_other_functions_do_not_count() {
        let source = "void repair(int* __restrict__ a, int b, int c, int d); void pair(int* __restrict__ a);
            void pair (Map<int, 2> a, void (*f)(int, int), int* c, float* __restrict d) { pair(1, 2, 3, 4); }";
        assert_eq!(super::restricted(source, "pair", 4), [3]);
    }
}
