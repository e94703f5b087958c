//! What the page's script is given of two versions of a kernel. `page/data.js` has the types.

use reloom::{Change, Listed};
use serde_json::{Value, json};

use crate::document::Entry;

pub fn entry(change: &Change) -> Entry {
    let version = |it: &Listed| {
        json!({
            "name": it.name,
            "architecture": it.architecture,
            "form": it.form.to_string(),
            "registers": it.registers,
            "sharedBytes": it.shared_bytes,
        })
    };
    let (kernel, texts) = (change.kernel(), change.texts.as_ref());
    let rows = texts.iter().flat_map(|it| it.rows()).map(|it| json!([it.lines[0], it.lines[1], it.is_changed]));
    let detail = json!({
        "versions": change.kernels.each_ref().map(|it| it.as_ref().map(version)),
        "reason": change.reason,
        "texts": ([0, 1].map(|side| texts.iter().flat_map(|it| it.sides[side].lines()).collect::<Value>())),
        "areInstructions": texts.is_some_and(|it| it.are_instructions),
        "rows": rows.collect::<Value>(),
    });
    Entry::new(&kernel.symbol, json!({ "name": kernel.name, "id": kernel.id, "state": change.outcome.word() }), &detail)
}
