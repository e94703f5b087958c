//! Puts the notes of a names file at the ends of their lines. No line moves, so a source map stays as it is.

use std::ops::Range;

use super::{Language, Report, Unit};
use crate::tokens::tokens;
use crate::{Kernel, Names};

impl Unit {
    /// The lines of source, from 0, that define one of its kernels in CUDA or HIP. It has none if it has no statement.
    pub fn definition(&self, kernel: usize) -> Option<Range<usize>> {
        let own = self.kernels[kernel].own_lines();
        let shift = self.lines_before[kernel];
        let numbers = own.first()?.number + shift..=own.last()?.number + shift;
        let lines: Vec<&str> = self.source.lines().collect();
        // Helpers, which come from the same instructions, are printed before the kernel.
        let last = self.origins.iter().rposition(|it| it.as_slice().iter().any(|it| numbers.contains(it)))?;
        let start = lines.get(..=last)?.iter().rposition(|it| tokens(it).any(|it| it == "__global__"))?;
        Some(start..last + lines[last..].iter().position(|&it| it == "}")? + 1)
    }
}

/// A note whose code the kernel lacks is a warning.
pub(super) fn apply(unit: &mut Unit, reports: &mut [Report], names: &Names, language: Language) {
    if language == Language::Ptx || names.parsed().notes.is_empty() {
        return;
    }
    let (lines, mut placed): (Vec<&str>, _) = (unit.source.lines().collect(), Vec::new());
    for (index, report) in reports.iter_mut().filter(|it| it.error.is_none()).enumerate() {
        let kernel: &Kernel = &report.kernel;
        for note in names.parsed().notes.iter().filter(|it| kernel.answers_to(&it.kernel)) {
            let span = unit.definition(index).unwrap_or_default();
            let words: Vec<(usize, &str)> =
                span.flat_map(|line| significant(lines[line]).map(move |it| (line, it))).collect();
            let code: Vec<&str> = significant(&note.code).collect();
            let mut found = words.windows(code.len().max(1)).filter(|it| it.iter().map(|(_, it)| it).eq(&code));
            match found.nth(note.occurrence as usize - 1) {
                Some(run) => placed.push((run[0].0, harmless(&note.text))),
                None => {
                    report.warnings.push(names.warning(note.position, &format!("`{}` has no such code", kernel.name())))
                }
            }
        }
    }
    let mut lines: Vec<String> = lines.into_iter().map(str::to_owned).collect();
    placed.iter().for_each(|(line, text)| lines[*line] += &format!("  // {text}"));
    (unit.source, unit.notes) = (lines.join("\n") + "\n", placed);
}

fn significant(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).filter(|it| !it.trim().is_empty() && !it.starts_with("//"))
}

/// Nothing may end the comment, continue its line or turn its text round.
fn harmless(text: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || it.is_ascii_graphic();
    let plain = text.replace(|it| !is_plain(it), " ").replace("??", "? ?");
    plain.trim_end_matches(['\\', ' ']).into()
}
