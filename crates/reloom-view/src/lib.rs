//! One self-contained page that shows each kernel's instructions beside the source that they became, or two versions of
//! that source beside each other. It loads nothing, so it works offline.
//!
//! ```
//! let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../examples/matmul.ptx"))?;
//! let parts = input.parts(&Default::default())?;
//! let (html, counts) = reloom_view::page("matmul.ptx", &parts, &Default::default(), |reports| reports.len())?;
//! assert!(html.starts_with("<!doctype html>") && counts == [1]);
//! # Ok::<(), reloom::Diagnostic>(())
//! ```

#![warn(missing_docs)]

mod changes;
mod document;
mod kernels;

use document::Document;
use reloom::{Change, DecompileOptions, Diagnostic, Language, Part, Report};
use serde_json::json;

/// The page for the kernels of `parts`, and what `inspect` made of how each part's fared as CUDA.
///
/// A kernel that failed is on the page too, with its input and the reason. The options' `language`, `separate` and
/// `explain` are not used.
pub fn page<T: Send>(
    title: &str,
    parts: &[Part],
    options: &DecompileOptions,
    inspect: impl Fn(&[Report]) -> T + Sync,
) -> Result<(String, Vec<T>), Diagnostic> {
    let mut options = options.clone();
    (options.separate, options.explain, options.names) = (true, true, options.names.map(|it| it.among(parts)));
    let work = |part: &Part| {
        let [mut cuda, hip] = reloom::decompile_to_each(&part.kernels()?, [Language::Cuda, Language::Hip], &options)?;
        let entries = kernels::entries(&part.list()?, &cuda, &hip);
        // They were made only for the page.
        cuda.reports.iter_mut().for_each(|report| report.notes.clear());
        Ok((entries, inspect(&cuda.reports)))
    };
    let (mut document, mut inspected) = (Document::default(), Vec::new());
    reloom::in_turn(parts, work, |made: Result<_, Diagnostic>| {
        let (entries, findings) = made?;
        document.extend(entries);
        inspected.push(findings);
        Ok(())
    })?;
    Ok((document.html(json!({ "title": title })), inspected))
}

/// The page that shows what changed between the two inputs that have these names.
pub fn diff_page(titles: [&str; 2], changes: &[Change]) -> String {
    let mut document = Document::default();
    document.extend(changes.iter().map(changes::entry));
    document.html(json!({ "title": titles.join(" \u{2192} "), "versions": titles }))
}
