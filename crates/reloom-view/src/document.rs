//! The HTML file. It has an index of the kernels, and for each an element that the script reads only to show it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Each file builds on those before it.
const SCRIPT: &str = concat!(
    include_str!("page/dom.js"),
    include_str!("page/storage.js"),
    include_str!("page/data.js"),
    include_str!("page/tokens.js"),
    include_str!("page/highlight.js"),
    include_str!("page/mapping.js"),
    include_str!("page/comparison.js"),
    include_str!("page/edits.js"),
    include_str!("page/rows.js"),
    include_str!("page/folds.js"),
    include_str!("page/pane.js"),
    include_str!("page/finder.js"),
    include_str!("page/clipboard.js"),
    include_str!("page/list.js"),
    include_str!("page/summary.js"),
    include_str!("page/layout.js"),
    include_str!("page/editor.js"),
    include_str!("page/keys.js"),
    include_str!("page/viewer.js"),
);
/// Longer data is compressed, which makes a library's page several times smaller.
const MAX_PLAIN_BYTES: usize = 4096;
const DEFLATE_LEVEL: u8 = 6;

/// One kernel.
pub struct Entry {
    symbol: String,
    /// Its row of the index.
    row: Value,
    detail: String,
}

impl Entry {
    pub fn new(symbol: &str, row: Value, detail: &Value) -> Self {
        let mut detail = inert(detail);
        if detail.len() > MAX_PLAIN_BYTES {
            detail =
                BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(detail.as_bytes(), DEFLATE_LEVEL));
        }
        Self { symbol: symbol.into(), row, detail }
    }
}

#[derive(Default)]
pub struct Document(Vec<Entry>);

impl Document {
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.0.extend(entries);
    }

    /// `index` lacks only its kernels.
    pub fn html(mut self, mut index: Value) -> String {
        let labels = reloom::labels(&self.0.iter().map(|it| it.symbol.as_str()).collect::<Vec<_>>());
        let row = |(entry, label): (&mut Entry, reloom::Label)| {
            let mut row = entry.row.take();
            (row["symbol"], row["family"]) = (json!(entry.symbol), json!(label.family));
            (row["label"], row["distinction"]) = (json!(label.name), json!(label.distinction));
            row
        };
        index["kernels"] = self.0.iter_mut().zip(labels).map(row).collect();
        let (style, index) = (include_str!("page/style.css"), inert(&index));
        let mut html = format!(include_str!("page/page.html"), style = style, index = index, script = SCRIPT);
        // These follow the script, so that a large page can be used while the browser still reads them.
        for (number, entry) in self.0.into_iter().enumerate() {
            html += &format!("<script type=\"text/plain\" id=\"kernel{number}\">{}</script>\n", entry.detail);
        }
        html + "</body>\n</html>\n"
    }
}

/// With no `<` in it, nothing in it can end its element.
fn inert(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}
