//! Data sets on disk: Parquet or JSON Lines, as one file or a folder of shards.

mod fidelity;
mod json_lines;
mod output;
mod parquet_shards;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use indexmap::IndexMap;
pub use output::{Column, Output, keep_apart};
use serde::Serialize;
use walkdir::WalkDir;

use self::json_lines::Record;
use crate::{Cell, Result, cannot_read};

const BATCH_ROWS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Parquet,
    JsonLines,
}

impl Format {
    fn by_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "parquet" => Some(Self::Parquet),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            _ => None,
        }
    }

    fn by_content(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).map_err(|it| cannot_read(path, it))?;
        Ok(if start == b"PAR1" { Self::Parquet } else { Self::JsonLines })
    }
}

/// A few rows, kept as their file has them so that no column changes on its way to a file of the same format.
enum Batch {
    Arrow(RecordBatch),
    /// A line that is no JSON object is a row with no cells, for this reason.
    Json(Vec<Result<Record, String>>),
}

/// What a row has in a column of text.
#[derive(Clone, Serialize)]
pub enum Content {
    One(Cell),
    Several(Vec<Cell>),
}

impl Content {
    pub fn one(&self, column: &str) -> Cell {
        match self {
            Self::One(cell) => cell.clone(),
            Self::Several(_) => Err(format!("`{column}` is not text")),
        }
    }
}

pub struct Table {
    path: PathBuf,
    shards: Vec<PathBuf>,
    /// Only Parquet declares its types.
    types: Option<SchemaRef>,
    pub columns: Vec<String>,
    /// Those of them that hold lists.
    pub lists: Vec<String>,
    pub rows: u64,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        let shards = shards(path)?;
        let format = Format::by_content(&shards[0])?;
        let (types, columns, rows): (_, IndexMap<String, bool>, _) = match format {
            Format::Parquet => {
                let (types, rows) = parquet_shards::survey(&shards)?;
                let is_list = |it: &DataType| parquet_shards::items(it).is_some();
                let columns = types.fields().iter().map(|it| (it.name().clone(), is_list(it.data_type()))).collect();
                (Some(types), columns, rows)
            }
            Format::JsonLines => json_lines::survey(&shards).map(|(columns, rows)| (None, columns, rows))?,
        };
        let lists = columns.iter().filter(|&(_, &is_list)| is_list).map(|(name, _)| name.clone()).collect();
        Ok(Self { path: path.into(), shards, types, columns: columns.into_keys().collect(), lists, rows })
    }

    fn batches(&self) -> Box<dyn Iterator<Item = Result<Batch>> + '_> {
        match &self.types {
            Some(types) => Box::new(parquet_shards::batches(&self.shards, types).map(|it| it.map(Batch::Arrow))),
            None => Box::new(json_lines::batches(&self.shards).map(|it| it.map(Batch::Json))),
        }
    }

    /// Fails if one of these columns has a type that is neither text nor a list of it.
    pub fn expect_text(&self, columns: &[&str]) -> Result<()> {
        let mut fields = columns.iter().filter_map(|name| self.types.as_ref()?.field_with_name(name).ok());
        match fields.find(|it| !holds_text(parquet_shards::items(it.data_type()).unwrap_or(it.data_type()))) {
            Some(it) => Err(cannot_read(&self.path, format!("`{}` holds {}, not text", it.name(), it.data_type()))),
            None => Ok(()),
        }
    }

    /// What each row has in these columns. One that the table lacks is null.
    pub fn contents<const N: usize>(&self, columns: [&str; N]) -> impl Iterator<Item = Result<[Content; N]>> {
        let rows = move |batch: Batch| -> Vec<[Content; N]> {
            match batch {
                Batch::Json(records) => {
                    records.iter().map(|record| columns.map(|name| json_lines::content(record, name))).collect()
                }
                Batch::Arrow(batch) => {
                    let mut cells = columns.map(|name| parquet_shards::contents(&batch, name).into_iter());
                    let mut row = |_| cells.each_mut().map(|it| it.next().expect("columns are of one length"));
                    (0..batch.num_rows()).map(&mut row).collect()
                }
            }
        };
        self.batches().flat_map(move |batch| each(batch.map(rows)))
    }
}

/// The items, or else the error as the only item.
fn each<T>(items: Result<impl IntoIterator<Item = T>>) -> impl Iterator<Item = Result<T>> {
    let error = items.as_ref().err().cloned();
    items.into_iter().flatten().map(Ok).chain(error.map(Err))
}

fn holds_text(ty: &DataType) -> bool {
    use DataType::{Binary, BinaryView, Dictionary, LargeBinary, LargeUtf8, Null, Utf8, Utf8View};
    match ty {
        Dictionary(_, values) => holds_text(values),
        _ => matches!(ty, Null | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView),
    }
}

fn null_cell(column: &str) -> Cell {
    Err(format!("`{column}` is null"))
}

/// The file, or those under the folder in the order of their names. There is at least one.
fn shards(path: &Path) -> Result<Vec<PathBuf>> {
    let metadata = path.metadata().map_err(|error| cannot_read(path, error))?;
    if metadata.is_file() {
        return Ok(vec![path.into()]);
    } else if !metadata.is_dir() {
        return Err(cannot_read(path, "it is not a file, and a data set is read more than once"));
    }
    // By custom, readers of data sets pass over names that start so.
    let is_data = |it: &walkdir::DirEntry| it.depth() == 0 || !it.file_name().to_string_lossy().starts_with(['.', '_']);
    let mut found = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_data) {
        let entry = entry.map_err(|error| cannot_read(path, error))?;
        if entry.file_type().is_file() && Format::by_name(entry.path()).is_some() {
            found.push(entry.into_path());
        }
    }
    match found.first().map(|first| Format::by_name(first)) {
        None => Err(cannot_read(path, "it has no .parquet or .jsonl file")),
        Some(first) if found.iter().any(|it| Format::by_name(it) != first) => {
            Err(cannot_read(path, "it has both Parquet and JSON Lines files"))
        }
        Some(_) => Ok(found),
    }
}
