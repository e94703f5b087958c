//! One self-contained page that shows each kernel's instructions beside the source that they became.
//!
//! ```
//! let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../examples/matmul.ptx"))?;
//! let kernels = input.kernels(&Default::default())?;
//! let page = reloom_view::page("matmul.ptx", &input, &kernels, &Default::default())?;
//! assert!(page.html.starts_with("<!doctype html>") && page.reports[0].error.is_none());
//! # Ok::<(), reloom::Diagnostic>(())
//! ```

#![warn(missing_docs)]

mod data;

use std::fmt::Write;

use reloom::{DecompileOptions, Diagnostic, Input, Kernel, Language, Report};
use serde_json::{Value, json};

/// Each file builds on those before it.
const SCRIPT: &str = concat!(
    include_str!("page/highlight.js"),
    include_str!("page/mapping.js"),
    include_str!("page/pane.js"),
    include_str!("page/kernels.js"),
    include_str!("page/viewer.js"),
);

/// What [`page`] made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page {
    /// It loads nothing, so it works offline.
    pub html: String,
    /// How each kernel fared as CUDA. One that failed is on the page too, with its input and the reason.
    pub reports: Vec<Report>,
}

/// The page for some of `input`'s kernels. The options' `language` and `separate` are not used.
pub fn page(title: &str, input: &Input, kernels: &[Kernel], options: &DecompileOptions) -> Result<Page, Diagnostic> {
    let mut options = options.clone();
    options.separate = true;
    let [cuda, hip] = reloom::decompile_to_each(kernels, [Language::Cuda, Language::Hip], &options)?;
    let mut data = element("index", &json!({ "title": title, "kernels": data::index(input, &cuda.reports) }));
    for (number, (kernel, (cuda, hip))) in kernels.iter().zip(data::sources(&cuda).zip(data::sources(&hip))).enumerate()
    {
        let detail = json!({ "input": data::input(kernel), "cuda": cuda, "hip": hip });
        _ = write!(data, "\n{}", element(&format!("kernel{number}"), &detail));
    }
    let reports = cuda.reports;
    let style = include_str!("page/style.css");
    Ok(Page { html: format!(include_str!("page/page.html"), style = style, data = data, script = SCRIPT), reports })
}

/// Data that the browser parses only when the script asks. With no `<` in it, nothing in it can end the element.
fn element(id: &str, value: &Value) -> String {
    format!("<script type=\"application/json\" id=\"{id}\">{}</script>", value.to_string().replace('<', "\\u003c"))
}
