//! Tells code from the prose round it, where no fence does.

use super::cuda;

const DIRECTIVES: &str = "define elif else endif error if ifdef ifndef include line pragma undef";
const OPENINGS: &str = "auto bool char class const constexpr double enum extern float inline int long namespace short \
    static struct template typedef union unsigned using void";
const AMD_FAMILIES: [&str; 9] = ["s_", "v_", "ds_", "global_", "flat_", "scratch_", "buffer_", "lds_", "image_"];

/// Whether a line at which a declaration could start is prose.
fn is_prose(line: &str) -> bool {
    let tokens: Vec<cuda::Token> = cuda::tokens(line).collect();
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return false };
    if let Some((word, _)) = first.directive() {
        // The number of a line marker is for the rule on inline assembly to see.
        return !DIRECTIVES.split(' ').any(|it| it == word) && !line.contains('"');
    }
    let is_opening = first.text.starts_with("__") || OPENINGS.split_whitespace().any(|it| it == first.text);
    let is_type = matches!(first.text, "struct" | "class" | "enum");
    let plain_words = tokens.iter().take_while(|it| it.is_word() && !it.text.contains('_')).count();
    match last.text {
        _ if tokens.iter().any(|it| it.text == "`") => true,
        ";" | "{" | "}" => !first.is_word() && !matches!(first.text, "{" | "}" | ";" | "[" | "::" | "%"),
        "." | "!" | "?" => true,
        ":" => !is_type,
        _ if is_opening => false,
        _ => !first.is_word() || (plain_words > 0 && !line.contains('(')) && tokens.len() > 1 || plain_words > 3,
    }
}

/// A few words, such as the name of a role or a language, that do not begin a function which goes on in the next line.
fn is_heading(line: &str, rest: &str) -> bool {
    let (word, next) =
        (line.split([' ', '(', '\r']).next().unwrap_or_default(), rest.trim_start().lines().next().unwrap_or_default());
    let is_word = word.chars().all(char::is_alphabetic) && !OPENINGS.split_whitespace().any(|it| it == word);
    let is_macro = word != "CUDA" && word.chars().all(char::is_uppercase);
    let is_code = is_macro || line.contains(['_', ';', '{', '=', '<']) || line.trim_end().ends_with([',', '(']);
    let starts_declaration =
        ["__global__", "__device__", "#", "template", "extern"].iter().any(|it| next.starts_with(it));
    is_word && !is_code && (starts_declaration || next.is_empty() || is_prose(next))
}

/// The stretches of CUDA source between lines of prose. Source that has none is one stretch.
pub fn cuda_runs(text: &str) -> Vec<&str> {
    let (mut runs, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(token) = cuda::tokens(&text[at..]).next() {
        let first = at + token.start;
        let line = text[first..].lines().next().unwrap_or_default();
        // As in "The kernel is: __global__ void ...".
        let lead = line.split_once(": __global__").map(|(lead, _)| lead).filter(|it| !it.contains(['/', '(', '"']));
        if lead.is_some() || is_prose(line) || is_heading(line, &text[first + line.len()..]) {
            runs.push(&text[start..first]);
            at = first + lead.map_or(line.len(), |it| it.len() + 1);
            start = at;
        } else {
            at = first + declaration_length(&text[first..]);
        }
    }
    runs.push(&text[start..]);
    runs
}

fn declaration_length(text: &str) -> usize {
    let mut depth = 0;
    for (number, token) in cuda::tokens(text).enumerate() {
        depth += i64::from(matches!(token.text, "{" | "(")) - i64::from(matches!(token.text, "}" | ")"));
        let is_continued = || text[token.end()..].lines().next().is_some_and(|it| it.trim_end().ends_with(';'));
        if depth <= 0
            && (token.text == ";" || (token.text == "}" && !is_continued()) || (number == 0 && token.is_directive()))
        {
            return token.end();
        }
    }
    text.len()
}

/// AMD's assembly without the lines before and after it.
pub fn assembly(text: &str) -> &str {
    let is_code = |line: &&str| {
        let line = line.trim();
        let is_directive = line.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_alphabetic));
        let is_instruction = AMD_FAMILIES.iter().any(|it| line.starts_with(it)) && !line.ends_with('.');
        is_directive || is_instruction
    };
    let is_label = |line: &&str| {
        let name = line.split(';').next().unwrap_or_default().trim().strip_suffix(':');
        line.trim().is_empty() || line.trim_start().starts_with(';') || name.is_some_and(|it| !it.contains([' ', '*']))
    };
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let (Some(first), Some(last)) = (lines.iter().position(is_code), lines.iter().rposition(is_code)) else {
        return text;
    };
    // Before a directive, a word with a colon is a heading.
    let labels =
        lines[..first].iter().rev().take_while(|it| is_label(it) && !lines[first].trim().starts_with('.')).count();
    let length = |lines: &[&str]| lines.iter().map(|it| it.len()).sum::<usize>();
    &text[length(&lines[..first - labels])..length(&lines[..=last])]
}
