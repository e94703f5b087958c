//! The tokens of CUDA source, told apart just well enough to count them and to find where declarations end.

use std::sync::LazyLock;

use regex_lite::Regex;

/// About what a token of code takes, so that code gains nothing by moving into a string.
const STRING_BYTES_PER_TOKEN: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// A directive is one token.
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(|it: char| it.is_alphabetic() || it == '_' || it == '$')
    }

    pub fn is_directive(&self) -> bool {
        self.text.starts_with('#')
    }

    /// A directive's name, and what follows that.
    pub fn directive(&self) -> Option<(&'a str, &'a str)> {
        let text = self.text.strip_prefix('#')?.trim_start();
        Some(text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len())))
    }
}

/// What is left open goes on to the end. Otherwise each opening would have the rest of the source searched again.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let choices = [
        r"//(?:\\\n|[^\n])*",
        r"/\*(?s:.*?)(?:\*/|$)",
        r#"#(?:\\\n|/\*(?s:.*?)(?:\*/|$)|//[^\n]*|"[^"\n]*"|[^\n])*"#,
        r#"R"\w*\((?s:.*?)(?:\)\w*"|$)"#,
        r#""(?:\\(?s:.)|[^"\\\n])*"?"#,
        r"'(?:\\.|[^'\\\n])*'?",
        r"\.?\d(?:[eEpP][-+]|[\w.'])*",
        r"[\w$]+",
        r"<<=|>>=|->|\+\+|--|&&|\|\||<<|>>|::|[-+*/%&|^!<>=]=",
        r"\S",
    ];
    Regex::new(&choices.join("|")).expect("the pattern is valid")
});

/// Comments are left out.
pub fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let all = TOKEN.find_iter(source).map(|it| Token { text: it.as_str(), start: it.start() });
    all.filter(|it| !it.text.starts_with("//") && !it.text.starts_with("/*"))
}

/// The same, with those of each `#define` in its place, and no other directive.
pub fn tokens_with_macros(source: &str) -> Vec<&str> {
    let mut all = Vec::new();
    for token in tokens(source) {
        match token.directive() {
            None => all.push(token.text),
            Some(("define", body)) => all.extend(body.split('#').flat_map(tokens).map(|it| it.text)),
            Some(_) => {}
        }
    }
    all
}

/// Names, numbers and operators. Brackets, separators, includes and pragmas are free, and a string counts by its length.
pub fn size(source: &str) -> u64 {
    let weight = |token: Token| match token.text.strip_prefix('#').map(str::trim_start) {
        Some(directive) if directive.starts_with("define") => size(&directive.replace('#', " ")),
        Some(_) => 0,
        None if token.text.ends_with('"') => token.text.len().div_ceil(STRING_BYTES_PER_TOKEN) as u64,
        None => u64::from(!matches!(token.text, "(" | ")" | "[" | "]" | "{" | "}" | "," | ";" | "\\")),
    };
    tokens(source).map(weight).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn size_ignores_layout_comments_and_brackets() {
        assert_eq!(super::size("a[i] += 1.5e-3f * b;"), 6);
        assert_eq!(super::size("#pragma unroll\n(a)[(i)]+=/* x */1.5e-3f*b; // y \"\n"), 6);
        assert_eq!(super::size("#define N 4\nputs(\"// a, b\");"), 7);
    }

    #[test]
    fn what_is_left_open_is_one_token() {
        for opening in ["R\"(\n", "#if /*\n"] {
            assert_eq!(super::tokens(&opening.repeat(100)).count(), 1, "{opening}");
        }
    }
}
