//! The file of `decompile --source-map`, whose format is in `docs/output.md`.

use std::path::{Path, PathBuf};

use reloom::{Kernel, Unit};
use serde_json::{Value, json};

/// Rises when a key is removed or changes its meaning.
const VERSION: u32 = 1;

/// Where a unit was written.
pub struct Place {
    /// Standard output has none.
    file: Option<PathBuf>,
    lines_before: u32,
}

/// For units that are written one after another, with an empty line between.
pub fn joined(file: Option<&Path>, units: &[Unit]) -> Vec<Place> {
    let mut next = 0;
    let place = |unit: &Unit| {
        let lines_before = next;
        next += unit.source.lines().count() as u32 + 1;
        Place { file: file.map(Path::to_owned), lines_before }
    };
    units.iter().map(place).collect()
}

pub fn separate(files: Vec<PathBuf>) -> Vec<Place> {
    files.into_iter().map(|file| Place { file: Some(file), lines_before: 0 }).collect()
}

pub fn to_json(language: &str, units: &[Unit], places: &[Place]) -> String {
    let units: Vec<String> = units.iter().zip(places).map(|(unit, place)| describe(unit, place).to_string()).collect();
    format!("{{\"version\":{VERSION},\"language\":{},\"units\":[\n{}\n]}}\n", json!(language), units.join(",\n"))
}

fn describe(unit: &Unit, Place { file, lines_before }: &Place) -> Value {
    let map = unit.source_map();
    let input =
        map.input.iter().map(|it| json!({ "line": it.number, "text": it.text, "instruction": it.is_instruction }));
    let lines = (lines_before + 1..).zip(&map.lines).filter(|it| !it.1.is_empty());
    let loops = map.loops.iter().map(|it| {
        json!({
            "first_line": lines_before + it.first_line,
            "last_line": lines_before + it.last_line,
            "instructions": it.instructions,
        })
    });
    json!({
        "file": file.as_deref().map(Path::to_string_lossy),
        "kernels": unit.kernels.iter().map(Kernel::symbol).collect::<Value>(),
        "input_name": unit.kernels[0].input_name(),
        "input": input.collect::<Value>(),
        "lines": lines.map(|(line, from)| json!({ "line": line, "from": from })).collect::<Value>(),
        "loops": loops.collect::<Value>(),
    })
}
