//! Lists of opcodes are written with choices in braces, as in a shell.

pub fn expand(pattern: &str) -> Vec<String> {
    let Some((start, (choices, rest))) =
        pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)))
    else {
        return vec![pattern.into()];
    };
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{rest}"))).collect()
}
