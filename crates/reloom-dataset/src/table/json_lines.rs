//! Reads JSON Lines, and turns rows of it into Arrow's batches and back.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_json::writer::{LineDelimited, WriterBuilder};
use arrow_json::{ReaderBuilder, reader};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::{BATCH_ROWS, each, null_cell};
use crate::{Cell, Result, cannot_read};

/// Values stay as they were written, so that a number keeps all its digits.
pub type Record = IndexMap<String, Box<RawValue>>;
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
    (!line.is_empty()).then(|| serde_json::from_slice(line).map_err(describe))
}

/// The keys in the order in which they first appear, and the number of rows.
pub fn survey(shards: &[PathBuf]) -> Result<(Vec<String>, u64)> {
    let (mut columns, mut rows) = (IndexSet::new(), 0);
    for path in shards {
        let (mut has_object, mut first_problem) = (false, None);
        for line in lines(path) {
            rows += 1;
            match line? {
                Ok(record) => {
                    has_object = true;
                    columns.extend(record.into_keys());
                }
                Err(why) => _ = first_problem.get_or_insert(why),
            }
        }
        if let Some(why) = first_problem.filter(|_| !has_object) {
            return Err(cannot_read(path, why)
                .with_help("a data set is Parquet, or uncompressed UTF-8 text with one JSON object on each line"));
        }
    }
    Ok((columns.into_iter().collect(), rows))
}

pub fn batches(shards: &[PathBuf]) -> impl Iterator<Item = Result<Vec<Line>>> {
    let mut lines = shards.iter().flat_map(|path| lines(path)).peekable();
    std::iter::from_fn(move || lines.peek().is_some().then(|| lines.by_ref().take(BATCH_ROWS).collect()))
}

pub fn cell(line: &Line, column: &str) -> Cell {
    match line.as_ref()?.get(column).map(|value| serde_json::from_str(value.get())) {
        None | Some(Ok(None)) => null_cell(column),
        Some(Ok(Some(text))) => Ok(text),
        Some(Err(_)) => Err(format!("`{column}` is not text")),
    }
}

/// Types that hold every row.
pub fn infer_types(shards: &[PathBuf]) -> Result<Schema, ArrowError> {
    let value = |line: Result<Line>| {
        let record = line.map_err(|error| ArrowError::JsonError(error.message().into()))?.unwrap_or_default();
        serde_json::to_value(record).map_err(|error| ArrowError::JsonError(error.to_string()))
    };
    reader::infer_json_schema_from_iterator(shards.iter().flat_map(|path| lines(path)).map(value))
}

pub fn encode(records: &[Record]) -> Vec<u8> {
    let line = |record| serde_json::to_string(record).expect("a record's keys are text") + "\n";
    records.iter().map(line).collect::<String>().into_bytes()
}

/// Keys that `types` lacks are left out.
pub fn to_arrow(records: &[Record], types: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let builder = ReaderBuilder::new(types.clone()).with_coerce_primitive(true).with_batch_size(records.len() + 1);
    let batch = builder.build(&encode(records)[..])?.next().transpose()?;
    Ok(batch.unwrap_or_else(|| RecordBatch::new_empty(types.clone())))
}

pub fn from_arrow(batch: &RecordBatch) -> Result<Vec<Record>, ArrowError> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    let text = writer.into_inner();
    let records: Result<_, _> = serde_json::Deserializer::from_slice(&text).into_iter().collect();
    records.map_err(|error| ArrowError::JsonError(error.to_string()))
}
