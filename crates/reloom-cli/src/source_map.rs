//! The file of `decompile --source-map`, whose format is in `docs/output.md`.

use std::path::{Path, PathBuf};

use reloom::{SourceMap, Unit};
use serde_json::{Value, json};

/// Rises when a key is removed or changes its meaning.
const VERSION: u32 = 1;

/// `files` has the file of each unit, where standard output is none.
pub fn to_json(language: &str, units: &[Unit], files: &[Option<PathBuf>]) -> String {
    let maps =
        units.iter().zip(files).flat_map(|(unit, file)| unit.source_maps().map(|map| describe(&map, file.as_deref())));
    let units: Vec<String> = maps.map(|it| it.to_string()).collect();
    format!("{{\"version\":{VERSION},\"language\":{},\"units\":[\n{}\n]}}\n", json!(language), units.join(",\n"))
}

fn describe(map: &SourceMap, file: Option<&Path>) -> Value {
    let input = map.input.iter().map(|it| {
        let mut line = json!({ "line": it.number, "text": it.text, "instruction": it.is_instruction });
        it.origin.iter().for_each(|(file, number)| line["origin"] = json!({ "file": file, "line": number }));
        line
    });
    let lines = (1..).zip(&map.lines).filter(|(_, origins)| !origins.is_empty());
    let loops = map.loops.iter().map(|it| {
        json!({
            "first_line": it.first_line,
            "last_line": it.last_line,
            "instructions": it.instructions,
        })
    });
    json!({
        "file": file.map(Path::to_string_lossy),
        "kernels": map.kernels,
        "input_name": map.input_name,
        "input": input.collect::<Value>(),
        "lines": lines.map(|(line, from)| json!({ "line": line, "from": from })).collect::<Value>(),
        "loops": loops.collect::<Value>(),
    })
}
