//! Tells a source's own lines from those of its headers, in a preprocessor's output.

/// The lines that come from the file called `name`. Only entering and leaving a file count, so `#line` hides nothing.
pub(crate) fn own_lines(preprocessed: &str, name: &str) -> String {
    let (mut own, mut are_own) = (String::new(), vec![true]);
    for line in preprocessed.split_inclusive('\n') {
        let marker = line.strip_prefix("# ").filter(|it| it.starts_with(|it: char| it.is_ascii_digit()));
        match marker.and_then(|it| it.rsplit_once('"')) {
            Some((file, flags)) if flags.starts_with(" 1") => are_own.push(file.ends_with(name)),
            Some((_, flags)) if flags.starts_with(" 2") => _ = are_own.pop(),
            None if are_own.last() != Some(&false) => own += line,
            _ => {}
        }
    }
    own
}
