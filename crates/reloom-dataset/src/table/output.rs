//! Writes a data set: the columns of an input, if there is one, and new ones. It appears whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf, is_separator};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde::Serialize;

use super::fidelity::{self, Misfit};
use super::json_lines::{self, Record};
use super::{BATCH_ROWS, Batch, Format, Table};
use crate::journal::Journal;
use crate::{Result, cannot_write};

/// A row group is held in memory until it is written. These are bytes before compression.
const ROW_GROUP_BYTES: usize = 4 << 20;
const SHARD_BYTES: usize = 512 << 20;

type Failure = Box<dyn std::error::Error>;

/// A new column's name and type.
pub type Column = (&'static str, DataType);

pub struct Output<'a> {
    path: &'a Path,
    input: Option<&'a Table>,
    added: &'a [Column],
    /// The types of a Parquet output. JSON Lines has none.
    types: Option<SchemaRef>,
    is_folder: bool,
}

impl<'a> Output<'a> {
    /// Finds what would stop the writing now, before any work is done.
    pub fn plan(path: &'a Path, input: Option<&'a Table>, added: &'a [Column]) -> Result<Self> {
        let is_folder = path.to_string_lossy().ends_with(is_separator) || path.is_dir();
        let format = if is_folder { Some(Format::Parquet) } else { Format::by_name(path) };
        let format = format.ok_or_else(|| {
            cannot_write(path, "its name does not say which format to use")
                .with_help("end it in .parquet or .jsonl, or in / for a folder of Parquet shards")
        })?;
        if input.is_some_and(|input| is_within(path, &input.path)) {
            return Err(cannot_write(path, "it is the input, or lies within it"));
        } else if is_folder && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(cannot_write(path, "the folder is not empty"));
        } else if path.exists() && !path.is_dir() && !path.is_file() {
            return Err(cannot_write(path, "it is not a plain file"));
        }
        keep_apart(path, input.iter().flat_map(|input| &input.shards))?;
        let mut output = Self { path, input, added, types: None, is_folder };
        if format == Format::Parquet {
            output.types =
                Some(output.parquet_types().map_err(|error| error.explain(path, "Parquet", "write .jsonl instead"))?);
        } else if let Some(table) = input.filter(|it| it.types.is_some()) {
            fidelity::fits_json(table, &output.kept_columns())
                .map_err(|it| it.explain(path, "JSON", "write .parquet instead"))?;
        }
        Ok(output)
    }

    fn kept_columns(&self) -> Vec<&str> {
        let columns = self.input.iter().flat_map(|it| &it.columns).map(String::as_str);
        columns.filter(|name| self.added.iter().all(|(added, _)| added != name)).collect()
    }

    /// A new column takes the place of an old one of its name.
    fn parquet_types(&self) -> Result<SchemaRef, Misfit> {
        let kept = match self.input {
            Some(Table { types: Some(types), .. }) => Schema::clone(types),
            Some(table) => fidelity::parquet_types(table, &self.kept_columns())?,
            None => Schema::empty(),
        };
        let mut fields: Vec<Field> = kept.fields().iter().map(|it| Field::clone(it)).collect();
        for (name, ty) in self.added {
            let field = Field::new(*name, ty.clone(), true);
            match fields.iter_mut().find(|it| it.name() == name) {
                Some(old) => *old = field,
                None => fields.push(field),
            }
        }
        Ok(Arc::new(Schema::new_with_metadata(fields, kept.metadata)))
    }

    /// `rows` have the new columns, one for each row of the input.
    pub fn write<R: Serialize>(&self, rows: impl Iterator<Item = Result<R>>) -> Result<()> {
        self.replace(rows).map_err(|error| match error.downcast::<reloom::Diagnostic>() {
            Ok(diagnostic) => *diagnostic,
            Err(error) => cannot_write(self.path, error),
        })
    }

    fn replace<R: Serialize>(&self, rows: impl Iterator<Item = Result<R>>) -> Result<(), Failure> {
        let target = fs::canonicalize(self.path).or_else(|_| std::path::absolute(self.path))?;
        let scratch = tempfile::Builder::new().prefix(".reloom").tempdir_in(target.parent().unwrap_or(&target))?;
        let draft = scratch.path().join("draft");
        let batches = self.batches(rows);
        match &self.types {
            Some(types) => {
                let batches = batches.map(|batch| batch.and_then(|(old, new)| self.join_arrow(old, new, types)));
                write_parquet(&draft, self.is_folder, types, batches)?;
            }
            None => {
                let mut file = File::create_new(&draft)?;
                for batch in batches {
                    let (old, new) = batch?;
                    file.write_all(&json_lines::encode(&join_json(old, new)?))?;
                }
                file.sync_all()?;
            }
        }
        Ok(fs::rename(draft, target)?)
    }

    /// Some rows of the input, and their new cells.
    fn batches<R: Serialize>(
        &self,
        rows: impl Iterator<Item = Result<R>>,
    ) -> impl Iterator<Item = Result<(Option<Batch>, Vec<Record>), Failure>> {
        let record = |row: Result<R>| -> Result<Record, Failure> {
            let mut all: Record = json_lines::record(&serde_json::to_vec(&row?)?)?;
            Ok(self.added.iter().filter_map(|(name, _)| all.swap_remove_entry(*name)).collect())
        };
        let (mut rows, mut input) = (rows.map(record), self.input.map(Table::batches));
        let mut next = move || {
            let old = input.as_mut().and_then(Iterator::next).transpose()?;
            let count = old.as_ref().map(|batch| match batch {
                Batch::Arrow(batch) => batch.num_rows(),
                Batch::Json(lines) => lines.len(),
            });
            let new = rows.by_ref().take(count.unwrap_or(BATCH_ROWS)).collect::<Result<Vec<_>, _>>()?;
            if input.is_some() && new.len() != count.unwrap_or(0) {
                return Err("the input changed while it was being read".into());
            }
            Ok((old.is_some() || !new.is_empty()).then_some((old, new)))
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn join_arrow(&self, old: Option<Batch>, new: Vec<Record>, types: &SchemaRef) -> Result<RecordBatch, Failure> {
        let Some(Batch::Arrow(old)) = old else { return Ok(json_lines::to_arrow(&join_json(old, new)?, types)?) };
        let fields: Vec<Field> = self.added.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect();
        let new = json_lines::to_arrow(&new, &Arc::new(Schema::new(fields)))?;
        let column = |name: &str| new.column_by_name(name).or(old.column_by_name(name)).cloned();
        Ok(RecordBatch::try_new(types.clone(), types.fields().iter().filter_map(|it| column(it.name())).collect())?)
    }
}

fn records(batch: Batch) -> Result<Vec<Record>, Failure> {
    Ok(match batch {
        Batch::Arrow(batch) => json_lines::from_arrow(&batch)?,
        Batch::Json(lines) => lines.into_iter().map(Result::unwrap_or_default).collect(),
    })
}

fn join_json(old: Option<Batch>, new: Vec<Record>) -> Result<Vec<Record>, Failure> {
    let Some(old) = old else { return Ok(new) };
    let mut joined = records(old)?;
    joined.iter_mut().zip(new).for_each(|(record, cells)| record.extend(cells));
    Ok(joined)
}

fn write_parquet(
    path: &Path,
    is_folder: bool,
    types: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, Failure>>,
) -> Result<(), Failure> {
    if is_folder {
        fs::create_dir(path)?;
    }
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    let mut batches = batches.peekable();
    for number in 0.. {
        let file =
            File::create_new(if is_folder { path.join(format!("part-{number:05}.parquet")) } else { path.into() })?;
        let mut writer = ArrowWriter::try_new(&file, types.clone(), Some(properties.clone()))?;
        let (mut in_group, mut in_shard) = (0, 0);
        while let Some(batch) = batches.next_if(|_| !is_folder || in_shard < SHARD_BYTES) {
            let batch = batch?;
            writer.write(&batch)?;
            in_group += batch.get_array_memory_size();
            if in_group >= ROW_GROUP_BYTES {
                writer.flush()?;
                in_shard += std::mem::take(&mut in_group);
            }
        }
        writer.close()?;
        file.sync_all()?;
        if batches.peek().is_none() {
            break;
        }
    }
    Ok(())
}

/// Refuses an output that is one of these files under any name, or whose journal is.
pub fn keep_apart(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let mut written = vec![output.to_owned(), Journal::path_for(output)?];
    written.retain(|path| path.is_file());
    for input in inputs {
        if let Some(path) = written.iter().find(|path| same_file::is_same_file(path, &input).unwrap_or(false)) {
            return Err(cannot_write(path, "it is an input"));
        }
    }
    Ok(())
}

/// `path` need not exist yet.
fn is_within(path: &Path, other: &Path) -> bool {
    let resolve = |path: &Path| -> Option<PathBuf> {
        std::path::absolute(path).ok()?.ancestors().find_map(|it| fs::canonicalize(it).ok())
    };
    resolve(path).zip(resolve(other)).is_some_and(|(path, other)| path.starts_with(other))
}
