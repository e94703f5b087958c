//! Makes sure, before any work, that a change of format changes no value.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, make_array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema};
use indexmap::IndexMap;
use parquet::arrow::ArrowWriter;
use reloom::Diagnostic;
use serde_json::value::RawValue;

use super::json_lines::{self, Record};
use super::{Batch, Table};
use crate::cannot_write;

pub enum Misfit {
    /// Its name, and what is wrong.
    Column(String, String),
    Unreadable(Diagnostic),
}

impl Misfit {
    fn of<E: ToString>(column: &str) -> impl Fn(E) -> Self {
        move |why| Self::Column(column.into(), why.to_string())
    }

    pub fn explain(self, output: &Path, format: &str, help: &str) -> Diagnostic {
        match self {
            Self::Column(name, why) => {
                cannot_write(output, format!("{format} cannot hold the column `{}`: {why}", name.escape_debug()))
                    .with_help(help)
            }
            Self::Unreadable(error) => error,
        }
    }
}

/// The types of a table of JSON Lines, under which each value of the `kept` columns comes back from Parquet as it was.
pub fn parquet_types(table: &Table, kept: &[&str]) -> Result<Schema, Misfit> {
    let field = |name: &String| match kept.contains(&name.as_str()) {
        true => json_lines::infer_type(&table.shards, name).map_err(Misfit::of(name)),
        false => Ok(Field::new(name, DataType::Null, true)),
    };
    let fields: Vec<Field> = table.columns.iter().map(field).collect::<Result<_, _>>()?;
    let mut columns = Vec::new();
    for field in fields.iter().filter(|it| kept.contains(&it.name().as_str())) {
        let types = Arc::new(Schema::new(vec![field.clone()]));
        ArrowWriter::try_new(Vec::new(), types.clone(), None).map_err(Misfit::of(field.name()))?;
        columns.push((field.name(), types));
    }
    for batch in table.batches() {
        let Batch::Json(lines) = batch.map_err(Misfit::Unreadable)? else { continue };
        for (name, types) in &columns {
            let value = |record: &Record| record.get(*name).map_or("null".into(), String::clone);
            let values: Vec<String> = lines.iter().flatten().map(value).collect();
            let records: Vec<Record> = values.iter().map(|it| Record::from([(name.to_string(), it.clone())])).collect();
            let again = json_lines::to_arrow(&records, types).and_then(|it| json_lines::from_arrow(&it));
            let again = again.map_err(Misfit::of(name))?;
            if let Some((old, new)) = values.iter().zip(again.iter().map(value)).find(|(old, new)| !is_same(old, new)) {
                return Err(Misfit::of(name)(format!("{old:.40} would become {new:.40}")));
            }
        }
    }
    Ok(Schema::new(fields))
}

/// Whether two pieces of JSON have one value. A member that is absent is null, and a whole number keeps every digit.
fn is_same(old: &str, new: &str) -> bool {
    type Members<'a> = IndexMap<String, &'a RawValue>;
    let both = [old, new];
    if old == new {
        true
    } else if let [Ok(old), Ok(new)] = both.map(serde_json::from_str::<Members>) {
        let member = |members: &Members, key: &str| members.get(key).map_or("null", |it| it.get()).to_owned();
        old.keys().chain(new.keys()).all(|key| is_same(&member(&old, key), &member(&new, key)))
    } else if let [Ok(old), Ok(new)] = both.map(serde_json::from_str::<Vec<&RawValue>>) {
        old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(old.get(), new.get()))
    } else if let [Ok(first), Ok(second)] = both.map(str::parse::<f64>) {
        if old.contains(['.', 'e', 'E']) {
            first == second
        } else {
            new.contains(['.', 'e', 'E']) && format!("{second:.0}") == old
        }
    } else {
        matches!(both.map(serde_json::from_str::<String>), [Ok(old), Ok(new)] if old == new)
    }
}

/// Fails if one of the `kept` columns of a Parquet table has a value that JSON lacks.
pub fn fits_json(table: &Table, kept: &[&str]) -> Result<(), Misfit> {
    for batch in table.batches() {
        let Batch::Arrow(batch) = batch.map_err(Misfit::Unreadable)? else { continue };
        for (at, field) in
            batch.schema().fields().iter().enumerate().filter(|(_, it)| kept.contains(&it.name().as_str()))
        {
            let column = batch.slice(0, 0).project(&[at]).and_then(|it| json_lines::from_arrow(&it));
            column.map_err(Misfit::of(field.name()))?;
            beyond_json(batch.column(at))
                .map_or(Ok(()), |what| Err(Misfit::of(field.name())(format!("it has {what}"))))?;
        }
    }
    Ok(())
}

fn beyond_json(array: &ArrayRef) -> Option<&'static str> {
    use DataType::{Binary, BinaryView, FixedSizeBinary, Float16, Float32, Float64, LargeBinary};
    match array.data_type() {
        Binary | BinaryView | LargeBinary | FixedSizeBinary(_) => (array.null_count() < array.len()).then_some("bytes"),
        Float16 | Float32 | Float64 => {
            let numbers = cast(array, &Float64).ok()?;
            let mut numbers = numbers.as_primitive::<Float64Type>().iter().flatten();
            numbers.any(|it| !it.is_finite()).then_some("NaN or an infinity")
        }
        _ => array.to_data().child_data().iter().find_map(|it| beyond_json(&make_array(it.clone()))),
    }
}
