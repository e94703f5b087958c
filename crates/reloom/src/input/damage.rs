//! Names what has been done to a text that cannot be read. Nothing is repaired, since that would be a guess.

use reloom_ir::{Diagnostic, Position};

/// Only text with one of these is taken to have been code.
const SIGNS_OF_CODE: [&str; 5] = [".entry", ".func", "EXIT", "s_endpgm", "s_setpc_b64"];

/// Characters that look like a space or like nothing, what they are, and advice.
const INVISIBLE: &[(&[char], &str, &str)] = &[
    (&['\u{1b}'], "a terminal's colour code", "print the code again with colour off"),
    (
        &['\u{a0}', '\u{2007}', '\u{202f}'],
        "a no-break space",
        "pages and editors put these in; replace them with spaces",
    ),
    (&['\u{2002}', '\u{2003}', '\u{2009}', '\u{3000}'], "a typographic space", "replace these with plain spaces"),
    (&['\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}', '\u{feff}'], "an invisible character", "remove these"),
];

/// What a line of code has instead of its start, what that is, and advice.
type Prefix = (fn(&str) -> bool, &'static str, &'static str);

const PREFIXES: &[Prefix] = &[
    (is_numbered, "a line number", "remove the numbers, as `cut` or `sed` can"),
    (|line| line.starts_with(['+', '-', '<']), "the marker of a diff", "give one version of the file itself"),
    (|line| line.starts_with(['>', '|']), "a quotation marker", "remove the prefix"),
];

/// As `cat -n`, `grep -n` and `grep -Hn` leave it.
fn is_numbered(line: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let first = line.split_whitespace().next().unwrap_or_default();
    first.split([':', '|']).take(2).any(|it| is_number(it.trim_end_matches('.')))
}

/// A function's name with its C++ parameters, as `c++filt` leaves it in PTX, in a section's name or as a label.
fn is_demangled(line: &str) -> bool {
    let line = line.split("//").next().unwrap_or(line).trim();
    let named =
        [".entry ", ".text."].iter().find_map(|start| Some(line.split_once(start)?.1)).or(line.strip_suffix(':'));
    let signature = named.and_then(|it| it.split_once('(')?.1.split_once(')'));
    signature.is_some_and(|(inside, after)| match line.contains(".entry ") {
        true => !inside.contains(".param") && (after.contains('(') || !inside.trim().is_empty()),
        false => line.contains(".text.") || !line.starts_with(char::is_uppercase) && after.is_empty(),
    })
}

/// The cause, if the line with this number shows one.
pub(super) fn of_line(number: u32, line: &str) -> Option<Diagnostic> {
    let code = line.split("//").next().unwrap_or(line).trim_start_matches('\u{feff}');
    let invisible = (1..).zip(code.chars()).find_map(|(column, character)| {
        let &(_, what, help) = INVISIBLE.iter().find(|(all, ..)| all.contains(&character))?;
        let message = format!("this is {what} (U+{:04X}), which code cannot have", u32::from(character));
        Some(Diagnostic::new(Position { line: number, column, length: 1 }, message).with_help(help))
    });
    let demangled = || {
        Diagnostic::at_line(number, "this name has been demangled, as by `c++filt` or Compiler Explorer's filter")
            .with_help("give the text with its mangled symbols")
    };
    invisible.or_else(|| is_demangled(line).then(demangled))
}

/// The cause, for a text of which nothing could be read.
pub(super) fn of_text(text: &str) -> Option<Diagnostic> {
    if !SIGNS_OF_CODE.iter().any(|it| text.contains(it)) {
        return None;
    }
    let lines = || (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
    let total = lines().count();
    let first_of_most = |has: &dyn Fn(&str) -> bool| {
        let mut found = lines().filter(|(_, line)| has(line)).peekable();
        let &(first, _) = found.peek()?;
        (found.count() * 2 >= total).then_some(first)
    };
    let cause = |line, message: &str, help: &str| Some(Diagnostic::at_line(line, message).with_help(help));
    if text.matches('\r').count() > 2 * total {
        return cause(0, "the lines end in a carriage return alone", "convert them, as `tr '\\r' '\\n'` does");
    } else if text.matches("\\n").count() >= (total / 2).max(3) {
        return cause(0, "the code is inside a string, with escapes such as `\\n`", "print the string to a file");
    } else if let Some((line, _)) = lines().find(|(_, line)| line.starts_with("@@ -")) {
        return cause(
            line,
            "this is a diff, and each line starts with its marker",
            "give one version of the file itself",
        );
    }
    for (has, what, help) in PREFIXES {
        if let Some(line) = first_of_most(has) {
            return cause(line, &format!("each line starts with {what}"), help);
        }
    }
    let heading = lines().find(|(_, line)| line.contains("Address") && line.contains("Source"));
    if let Some((line, _)) = heading.filter(|_| !reloom_sass::is_sass(text)) {
        let help = "give what `ncu --page source --print-source sass --csv` prints, unchanged";
        return cause(line, "this is a profiler's table, in a layout that is not read", help);
    }
    let lacks_semicolons = text.contains(".entry") && text.contains("ret") && text.contains('}') && !text.contains(';');
    let filtered = "Compiler Explorer's filters drop them; give the compiler's own output";
    cause(0, "the PTX has no semicolons", filtered).filter(|_| lacks_semicolons)
}

/// The cause, for a text that no reader has taken for its own.
pub(super) fn of_unknown_text(text: &str) -> Option<Diagnostic> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| SIGNS_OF_CODE.iter().any(|it| line.contains(it)));
    of_text(text).or_else(|| lines.find_map(|(number, line)| of_line(number, line)))
}
