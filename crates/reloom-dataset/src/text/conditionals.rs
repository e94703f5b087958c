//! Leaves of each `#if` only the branch that was taken. The real preprocessor decides which that is.

use std::collections::HashSet;

use super::cuda::{self, Token};

const MARK: &str = "#pragma reloom_taken ";

fn opens_branch(token: &Token) -> bool {
    token.directive().is_some_and(|(word, _)| word.starts_with("if") || word.starts_with("el"))
}

/// The source with a mark in each branch that outlasts preprocessing, if it has any branch.
pub fn marked(source: &str) -> Option<String> {
    let (mut text, mut copied) = (String::new(), 0);
    for token in cuda::tokens(source).filter(opens_branch) {
        text += &format!("{}\n{MARK}{}", &source[copied..token.end()], token.start);
        copied = token.end();
    }
    (copied > 0).then(|| text + &source[copied..])
}

/// The source without conditionals and `#line`. `expanded` is what the preprocessor made of it when it was [`marked`].
pub fn resolved(source: &str, expanded: &str) -> String {
    let taken: HashSet<usize> = expanded.lines().filter_map(|it| it.trim().strip_prefix(MARK)?.parse().ok()).collect();
    let (mut text, mut copied, mut are_taken) = (String::new(), 0, Vec::new());
    for token in cuda::tokens(source) {
        let Some((word, _)) = token.directive() else { continue };
        if !opens_branch(&token) && word != "endif" && word != "line" {
            continue;
        }
        if are_taken.last() != Some(&false) {
            let piece = &source[copied..token.start];
            text += piece.trim_end_matches([' ', '\t']);
        }
        copied = token.end() + usize::from(source[token.end()..].starts_with('\n'));
        if word == "endif" || word.starts_with("el") {
            are_taken.pop();
        }
        are_taken.extend(opens_branch(&token).then(|| taken.contains(&token.start)));
    }
    text + &source[copied..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn keeps_the_branches_whose_marks_survive() {
        let source = "a\n#if 0\nb\n#if 1\nc\n#endif\n#else\nd\n  #ifdef X\ne\n  #endif\nf\n#endif\n#line 7\ng\n";
        let marked = super::marked(source).unwrap();
        let after_else = marked.split("#else\n").nth(1).unwrap().lines().next().unwrap();
        assert_eq!(super::resolved(source, after_else), "a\nd\nf\ng\n");
        assert_eq!(super::marked("#include <if>\n"), None);
    }
}
