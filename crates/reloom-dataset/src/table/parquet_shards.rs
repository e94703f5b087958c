//! Reads Parquet files as one table.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{BATCH_ROWS, Content, each, null_cell};
use crate::{Cell, Result, cannot_read};

fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = File::open(path).map_err(|error| cannot_read(path, error))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| cannot_read(path, error))
}

/// Types that hold every shard, and the number of rows. A column that is all null in one shard has no type there.
pub fn survey(shards: &[PathBuf]) -> Result<(SchemaRef, u64)> {
    let (mut merged, mut rows) = (Schema::empty(), 0);
    for (index, path) in shards.iter().enumerate() {
        let shard = open(path)?;
        rows += shard.metadata().file_metadata().num_rows().max(0) as u64;
        // Any column may be absent from another shard, and the shards' notes about themselves may disagree.
        let fields: Vec<Field> =
            shard.schema().fields().iter().map(|it| Field::clone(it).with_nullable(true)).collect();
        merged = match index {
            0 if shards.len() == 1 => Schema::clone(shard.schema()),
            0 => Schema::new_with_metadata(fields, shard.schema().metadata().clone()),
            _ => Schema::try_merge([merged, Schema::new(fields)]).map_err(|error| {
                cannot_read(path, format!("its columns differ from those of earlier shards: {error}"))
            })?,
        };
    }
    Ok((Arc::new(merged), rows))
}

pub fn batches(shards: &[PathBuf], types: &SchemaRef) -> impl Iterator<Item = Result<RecordBatch>> {
    shards.iter().flat_map(move |path| {
        let reader =
            open(path).and_then(|it| it.with_batch_size(BATCH_ROWS).build().map_err(|it| cannot_read(path, it)));
        each(reader).map(move |batch| batch?.and_then(|it| conform(&it, types)).map_err(|it| cannot_read(path, it)))
    })
}

fn conform(batch: &RecordBatch, types: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = types.fields().iter().map(|field| match batch.column_by_name(field.name()) {
        Some(column) => cast(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    RecordBatch::try_new(types.clone(), columns.collect::<Result<_, _>>()?)
}

/// One for each row.
pub fn contents(batch: &RecordBatch, column: &str) -> Vec<Content> {
    let Some(array) = batch.column_by_name(column) else {
        return vec![Content::One(null_cell(column)); batch.num_rows()];
    };
    let lists = DataType::new_large_list(DataType::LargeUtf8, true);
    match items(array.data_type()).map(|_| cast(array, &lists)) {
        Some(Ok(lists)) => {
            let content = |list: Option<ArrayRef>| {
                list.map_or(Content::One(null_cell(column)), |it| Content::Several(cells(&it, column)))
            };
            lists.as_list::<i64>().iter().map(content).collect()
        }
        _ => cells(array, column).into_iter().map(Content::One).collect(),
    }
}

fn cells(array: &ArrayRef, column: &str) -> Vec<Cell> {
    match cast(array, &DataType::LargeUtf8) {
        Ok(texts) => {
            texts.as_string::<i64>().iter().map(|it| it.map_or_else(|| null_cell(column), |it| Ok(it.into()))).collect()
        }
        Err(error) => vec![Err(format!("`{column}` is not text: {error}")); array.len()],
    }
}

/// What a list of this type holds.
pub fn items(ty: &DataType) -> Option<&DataType> {
    match ty {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}
