//! Which of a file's declarations a kernel needs, going by the names that each mentions.

use std::collections::{HashMap, HashSet};

pub struct Declaration<'a> {
    pub text: &'a str,
    /// One whose name is not known is always needed.
    pub name: Option<&'a str>,
}

/// The names that `roots` lead to, themselves included.
pub fn needed<'a>(declarations: &[Declaration<'a>], roots: &[&'a str]) -> HashSet<&'a str> {
    let mut by_name: HashMap<Option<&str>, Vec<&str>> = HashMap::new();
    declarations.iter().for_each(|it| by_name.entry(it.name).or_default().push(it.text));
    let mut names: HashSet<&str> = roots.iter().copied().collect();
    let mut pending: Vec<Option<&str>> = roots.iter().copied().map(Some).chain([None]).collect();
    while let Some(name) = pending.pop() {
        let texts = by_name.remove(&name).unwrap_or_default();
        pending.extend(texts.into_iter().flat_map(words).filter(|word| names.insert(word)).map(Some));
    }
    names
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_in_word(it)).filter(|it| !it.is_empty())
}
