//! Where in the source each instruction came from: `.loc` in PTX, and nvdisasm's comments in a listing.

use std::collections::BTreeMap;

use reloom_ir::tree::NamedValue;

use super::function_started;
use super::sections::Sections;

/// Holds from its line of input up to the next one's.
pub struct Origin {
    pub input_line: u32,
    pub file: String,
    /// It is 0 for code of no line.
    pub line: u32,
}

/// In the order of the text.
pub fn origins(text: &str) -> Vec<Origin> {
    let lines: Vec<(u32, &str)> = (1..).zip(text.lines().map(str::trim)).collect();
    let mut found = Vec::new();
    for module in lines.chunk_by(|_, (_, next)| !next.starts_with(".version")) {
        let file = |(_, line): &(u32, &'_ str)| {
            let mut parts = line.strip_prefix(".file")?.split('"');
            Some((parts.next()?.trim().to_owned(), parts.next()?.to_owned()))
        };
        let files: BTreeMap<String, String> = module.iter().filter_map(file).collect();
        let origin = |&(input_line, text): &(u32, &str)| {
            let (file, rest) = match text.strip_prefix("//## File \"") {
                Some(comment) => comment.split_once("\", line ")?,
                None => {
                    let (number, rest) = location(text)?.split_once(char::is_whitespace)?;
                    (&files.get(number)?[..], rest)
                }
            };
            Some(Origin { input_line, file: file.into(), line: rest.split_whitespace().next()?.parse().ok()? })
        };
        found.extend(module.iter().filter_map(origin));
    }
    found
}

/// What follows `.loc`.
fn location(line: &str) -> Option<&str> {
    line.strip_prefix(".loc").filter(|it| it.starts_with(char::is_whitespace)).map(str::trim_start)
}

/// The runs of lines that came from inlined functions, each with the symbol of the function that holds it.
///
/// A run goes by the outermost, so that a shuffle counts as part of the reduction that calls it.
pub(super) fn inlined<'t>(lines: &[(u32, &'t str)], sections: &Sections) -> Vec<(&'t str, NamedValue)> {
    let (mut found, mut function, mut outermost) = (Vec::new(), "", BTreeMap::<&str, Option<String>>::new());
    for run in lines.chunk_by(|_, (_, next)| location(next).or(function_started(next)).is_none()) {
        let ((first, head), (last, _)) = (run[0], run[run.len() - 1]);
        function = function_started(head).unwrap_or(function);
        let Some(parts) = location(head).map(|it| it.split(',').map(str::trim).collect::<Vec<_>>()) else { continue };
        let name = || {
            let [_, label, call] = parts[..] else { return None };
            let caller = outermost.get(call.strip_prefix("inlined_at")?.trim()).cloned().flatten();
            caller.or_else(|| {
                let symbol = sections.string(label.strip_prefix("function_name")?)?;
                let name = reloom_mangling::name(symbol).unwrap_or_else(|| symbol.into());
                Some(name.split('<').next()?.rsplit([':', ' ']).next()?.to_owned())
            })
        };
        let name = name();
        found.extend(name.clone().map(|name| (function, NamedValue { lines: first..=last, name })));
        outermost.insert(parts[0], name);
    }
    found
}
