//! What a compiler's messages say about who is at fault.

/// A source can make a compiler print these too, so they are a reason to look again and no more.
const MACHINE_TROUBLE: [&str; 9] = [
    "signal",
    "Killed",
    "No space left",
    "Disk quota",
    "Input/output error",
    "Too many open files",
    "Resource temporarily unavailable",
    "memory",
    "bad_alloc",
];
/// What the drivers say in their own names is not about a line of the source.
const DRIVERS: [&str; 6] = ["nvcc", "gcc", "g++", "cc1plus", "clang", "<command-line>"];

fn is_headline(line: &str) -> bool {
    !line.starts_with(char::is_whitespace) && (line.contains("error") || line.contains("fatal"))
}

/// Whether they plainly find fault with the source.
pub(crate) fn blame_source(messages: &str) -> bool {
    let mut unindented = messages.lines().filter(|it| !it.starts_with(char::is_whitespace));
    messages.lines().any(|line| is_headline(line) && !DRIVERS.iter().any(|it| line.starts_with(it)))
        && !unindented.any(|line| MACHINE_TROUBLE.iter().any(|it| line.contains(it)))
}

/// The errors alone, with no text of any other file, and no sign of whether one exists.
pub(crate) fn without_other_files(messages: &str) -> String {
    const OWN: [&str; 5] = ["kernel.", "ptxas", "<inline asm>", "<unknown>", "error"];
    const ABSENT: &str = "it is not one of the toolkit's headers";
    let mut lines: Vec<String> = Vec::new();
    for line in messages.lines().filter(|it| is_headline(it) && !it.contains(" detected in the compilation")) {
        lines.push(match OWN.iter().chain(&DRIVERS).any(|it| line.starts_with(it)) {
            true => line.replace("No such file or directory", ABSENT).replace("Permission denied", ABSENT),
            false => "an error in another file".into(),
        });
    }
    lines.dedup();
    if lines.is_empty() { "it crashed, or ran out of its memory or disk".into() } else { lines.join("\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_at_a_place_blames_the_source() {
        assert!(blame_source("kernel.cu(2): error: identifier \"x\" is undefined\n    x = signal;\n    ^"));
        assert!(blame_source("ptxas kernel.ptx, line 9; error   : Unknown symbol\nptxas fatal   : aborted"));
        assert!(!blame_source("gcc: fatal error: Killed signal terminated program cc1plus"));
        assert!(!blame_source("kernel.cu:1:1: fatal error: when writing output: No space left on device"));
        assert!(!blame_source("sh: 1: cicc: not found"));
    }

    #[test]
    fn other_files_are_not_quoted() {
        let messages = "/usr/lib/notes(1): error: identifier \"private\" is undefined\n  private error\n  ^\n\
            kernel.cu:1:10: fatal error: /home/key: Permission denied\n    1 | #include \"/home/key\"";
        assert_eq!(
            without_other_files(messages),
            "an error in another file\nkernel.cu:1:10: fatal error: /home/key: it is not one of the toolkit's headers"
        );
    }
}
