//! Scores a column of answers.

mod row;
mod summary;

use std::path::Path;

use arrow_schema::DataType::{Boolean, Int64, Utf8};
use reloom::{CompileOptions, Form};
pub use row::{Outcome, Row, Score, score_row};
pub use summary::Summary;

use crate::journal::Journal;
use crate::pipeline::Job;
use crate::schema::{no_column, try_compiler};
use crate::table::{Column, Output, Table};
use crate::{Cell, Result, Schema, Workers};

const COLUMNS: [Column; 9] = [
    ("verdict", Utf8),
    ("reason", Utf8),
    ("compiles", Boolean),
    ("launch_bounds", Utf8),
    ("shared_memory", Utf8),
    ("barriers", Utf8),
    ("size", Int64),
    ("reference_size", Int64),
    ("input_length", Int64),
];

/// What to score, and how.
pub struct ScoreOptions {
    /// The column of answers.
    pub column: String,
    /// By default the columns tell.
    pub schema: Option<Schema>,
    /// For the answers.
    pub compiler: CompileOptions,
}

/// Scores the data set at `input`, and copies it to `output` with each row's [`Score`].
pub fn score(input: &Path, output: Option<&Path>, options: &ScoreOptions, workers: Workers) -> Result<Summary> {
    let ScoreOptions { column, schema, compiler } = options;
    let table = Table::open(input)?;
    let schema = Schema::infer(&table.columns, *schema)?;
    if !table.columns.contains(column) {
        return Err(no_column(&format!("`{}`", column.escape_debug()), &table.columns));
    }
    let target = output.map(|path| Output::plan(path, Some(&table), &COLUMNS)).transpose()?;
    let cells = table.cells([schema.input(), schema.reference(), column])?;
    match schema {
        Schema::PtxCuda => try_compiler(Form::Ptx, compiler)?,
        Schema::SassRdna3 => row::try_assembler(compiler)?,
    }
    let (mut journal, mut summary) = (output.map(Journal::beside).transpose()?, Summary::new(schema, column));
    let work = |[input, reference, answer]: &[Cell; 3]| score_row(schema, Row { input, reference, answer }, compiler);
    let settings = ("score", schema, &compiler.architecture, compiler.time_limit);
    let job = Job { settings, total: table.rows, journal: journal.as_mut(), work };
    workers.run(job, cells, |score| summary.add(score))?;
    if let Some((target, mut journal)) = target.zip(journal) {
        target.write(journal.results::<Score>()?)?;
        journal.remove()?;
    }
    Ok(summary)
}
