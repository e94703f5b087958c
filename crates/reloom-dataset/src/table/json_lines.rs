//! Reads JSON Lines, and turns rows of it into Arrow's batches and back.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_json::writer::{LineDelimited, WriterBuilder};
use arrow_json::{ReaderBuilder, reader};
use arrow_schema::{ArrowError, DataType, Field, SchemaRef};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{BATCH_ROWS, Content, each, null_cell};
use crate::{Result, cannot_read};

/// Values stay the JSON that they were written as, so that a number keeps all its digits.
pub type Record = IndexMap<String, String>;
type Line = Result<Record, String>;

fn lines(path: &Path) -> impl Iterator<Item = Result<Line>> {
    let opened = File::open(path).map_err(|error| cannot_read(path, error));
    let numbered = each(opened.map(|file| BufReader::new(file).split(b'\n').zip(1u64..)));
    numbered.filter_map(move |line| {
        let read = line.and_then(|(bytes, number)| Ok((bytes.map_err(|error| cannot_read(path, error))?, number)));
        read.map(|(bytes, number)| parse(&bytes, number)).transpose()
    })
}

/// A blank line is no row.
fn parse(line: &[u8], number: u64) -> Option<Line> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
    let describe = |error: serde_json::Error| {
        let why = error.to_string().replace(" at line 1 column ", " at column ");
        format!("line {number} is not a JSON object: {why}")
    };
    (!line.is_empty()).then(|| record(line).map_err(describe))
}

pub fn record(line: &[u8]) -> serde_json::Result<Record> {
    let masked = with_finite_numbers(line);
    let members: IndexMap<String, &RawValue> = serde_json::from_slice(&masked)?;
    let original = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - masked.as_ptr().addr();
        String::from_utf8_lossy(&line[start..start + value.get().len()]).into_owned()
    };
    Ok(members.into_iter().map(|(key, value)| (key, original(value))).collect())
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. This puts numbers of the same length in their places.
fn with_finite_numbers(line: &[u8]) -> Vec<u8> {
    let (mut masked, mut is_in_string, mut at) = (line.to_vec(), false, 0);
    while at < line.len() {
        match line[at] {
            b'"' => is_in_string = !is_in_string,
            b'\\' => at += 1,
            b'N' | b'I' if !is_in_string => {
                let word = [&b"NaN"[..], b"Infinity"].into_iter().find(|it| line[at..].starts_with(it));
                masked[at..at + word.map_or(0, <[u8]>::len)].fill(b'1');
            }
            _ => {}
        }
        at += 1;
    }
    masked
}

/// The keys in the order in which they first appear, each with whether it ever has a list, and the number of rows.
pub fn survey(shards: &[PathBuf]) -> Result<(IndexMap<String, bool>, u64)> {
    let (mut columns, mut rows) = (IndexMap::<String, bool>::new(), 0);
    for path in shards {
        let (mut has_object, mut first_problem) = (false, None);
        for line in lines(path) {
            rows += 1;
            match line? {
                Ok(record) => {
                    has_object = true;
                    record
                        .into_iter()
                        .for_each(|(key, json)| *columns.entry(key).or_default() |= json.starts_with('['));
                }
                Err(why) => _ = first_problem.get_or_insert(why),
            }
        }
        if let Some(why) = first_problem.filter(|_| !has_object) {
            return Err(cannot_read(path, why)
                .with_help("a data set is Parquet, or uncompressed UTF-8 text with one JSON object on each line"));
        }
    }
    Ok((columns, rows))
}

pub fn batches(shards: &[PathBuf]) -> impl Iterator<Item = Result<Vec<Line>>> {
    let mut lines = shards.iter().flat_map(|path| lines(path)).peekable();
    std::iter::from_fn(move || lines.peek().is_some().then(|| lines.by_ref().take(BATCH_ROWS).collect()))
}

/// The text in a line's column, or the list of texts.
pub fn content(line: &Line, column: &str) -> Content {
    let cell = |json: &str| match serde_json::from_str(json) {
        Ok(None) => null_cell(column),
        Ok(Some(text)) => Ok(text),
        Err(_) => Err(format!("`{column}` is not text")),
    };
    match line.as_ref().map(|record| record.get(column)) {
        Err(why) => Content::One(Err(why.clone())),
        Ok(None) => Content::One(null_cell(column)),
        Ok(Some(json)) => match serde_json::from_str::<Vec<&RawValue>>(json) {
            Ok(items) => Content::Several(items.iter().map(|it| cell(it.get())).collect()),
            Err(_) => Content::One(cell(json)),
        },
    }
}

/// A type that holds the column's value in every row.
pub fn infer_type(shards: &[PathBuf], column: &str) -> Result<Field, ArrowError> {
    let mut are_natural = true;
    let value = |line: Result<Line>| {
        let mut record = line.map_err(|error| ArrowError::JsonError(error.message().into()))?.unwrap_or_default();
        let json = record.swap_remove(column).unwrap_or_else(|| "null".into());
        are_natural &= json == "null" || json.parse::<u64>().is_ok();
        let value: Value =
            serde_json::from_str(&json).map_err(|_| ArrowError::JsonError(format!("it has {json:.40}")))?;
        Ok(json!({ column: value }))
    };
    let types = reader::infer_json_schema_from_iterator(shards.iter().flat_map(|path| lines(path)).map(value))?;
    let field = types.field_with_name(column)?.clone();
    // Arrow takes a whole number of 64 bits for a float, if its top bit is set.
    Ok(if are_natural && *field.data_type() == DataType::Float64 {
        field.with_data_type(DataType::UInt64)
    } else {
        field
    })
}

pub fn encode(records: &[Record]) -> Vec<u8> {
    let line = |record: &Record| {
        let members: Vec<String> = record.iter().map(|(key, json)| format!("{}:{json}", json!(key))).collect();
        format!("{{{}}}\n", members.join(","))
    };
    records.iter().map(line).collect::<String>().into_bytes()
}

/// Keys that `types` lacks are left out.
pub fn to_arrow(records: &[Record], types: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let builder = ReaderBuilder::new(types.clone()).with_batch_size(records.len() + 1);
    let batch = builder.build(&encode(records)[..])?.next().transpose()?;
    Ok(batch.unwrap_or_else(|| RecordBatch::new_empty(types.clone())))
}

pub fn from_arrow(batch: &RecordBatch) -> Result<Vec<Record>, ArrowError> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    let text = writer.into_inner();
    let lines = text.split(|&byte| byte == b'\n').filter(|it| !it.is_empty());
    lines.map(record).collect::<Result<_, _>>().map_err(|error| ArrowError::JsonError(error.to_string()))
}
