//! Tells a misspelt key of a launch file from a key of the file's own, which is welcome.
//!
//! Passing over `"variable"` for `"variables"` would run another launch than the one that was meant.

use serde_json::{Map, Value};

/// A key that reloom reads, with a test for the kind of value that it takes.
pub(super) type Key = (&'static str, fn(&Value) -> bool);

pub(super) const LAUNCH: &[Key] = &[
    ("grid", Value::is_array),
    ("block", Value::is_array),
    ("args", Value::is_array),
    ("kernel", Value::is_string),
    ("shared", Value::is_number),
    ("blocks", Value::is_array),
    ("cluster", Value::is_array),
    ("buffers", Value::is_array),
    ("variables", Value::is_array),
];

pub(super) const ARGUMENT: &[Key] = &[
    ("buffer", Value::is_string),
    ("scalar", Value::is_string),
    ("struct", Value::is_array),
    ("pointer", Value::is_number),
    ("tensor_map", Value::is_object),
];

pub(super) const STRUCT: &[Key] = &[("struct", Value::is_array)];

pub(super) const FIELD: &[Key] = &[
    ("offset", Value::is_number),
    ("pointer", Value::is_number),
    ("scalar", Value::is_string),
    ("min", Value::is_number),
    ("max", Value::is_number),
    ("picks", Value::is_array),
    ("pick_percent", Value::is_number),
];

/// Other words for a key, which also count as part of a longer name.
const SYNONYMS: [(&str, &str); 7] = [
    ("shared", "shared"),
    ("smem", "shared"),
    ("vars", "variables"),
    ("globals", "variables"),
    ("variable", "variables"),
    ("minimum", "min"),
    ("maximum", "max"),
];

/// From this length a key is still recognisable with two letters wrong.
const LONG_KEY: usize = 7;

/// The first key of `object` that seems meant as one of `known`, and that one.
pub(super) fn misspelt<'a>(object: &'a Map<String, Value>, known: &[Key]) -> Option<(&'a str, &'static str)> {
    let mut unknown = object.iter().filter(|(key, _)| known.iter().all(|(name, _)| name != key));
    unknown.find_map(|(key, value)| {
        let word = key.trim().to_lowercase();
        let is_meant = |&&(name, takes): &&Key| {
            let (is_absent, fits) = (!object.contains_key(name), takes(value));
            let is_near = strsim::damerau_levenshtein(&word, name) <= if name.len() < LONG_KEY { 1 } else { 2 };
            let is_synonym = SYNONYMS.iter().any(|&(other, meant)| meant == name && word.contains(other));
            (is_near && (is_absent || fits)) || (is_synonym && is_absent && fits)
        };
        let (meant, _) = known.iter().filter(is_meant).min_by_key(|(name, _)| strsim::levenshtein(&word, name))?;
        Some((key.as_str(), *meant))
    })
}
