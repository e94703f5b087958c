//! Fills in the operands of inline assembly.

/// Replaces each `%N` by the spelling of that operand, and each `%%` by `percent`.
pub fn substitute(template: &str, spellings: &[String], percent: &str) -> String {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('%') {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let (replacement, length) = match after[..digits].parse().ok().and_then(|at: usize| spellings.get(at)) {
            Some(spelling) => (spelling.as_str(), digits),
            None if after.starts_with('%') => (percent, 1),
            None => ("%", 0),
        };
        text.extend([before, replacement]);
        rest = &after[length..];
    }
    text + rest
}
