//! Answers rows with reloom itself, as a baseline.

use std::path::Path;

use arrow_schema::DataType::Utf8;
use reloom::{CompileOptions, DecompileOptions, Kernel, Language, Layout, Report, TranslateOptions};
use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::pipeline::Job;
use crate::table::{Column, Output, Table};
use crate::text::amd;
use crate::{Question, Result, Schema, Workers, blamed, brief};

const COLUMNS: [Column; 2] = [("prediction", Utf8), ("error", Utf8)];

/// One of the two is empty. Neither is null, since readers of JSON Lines take a column's type from its first rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prediction {
    pub prediction: String,
    pub error: String,
}

/// What the journal keeps of a row. It reads as a [`Prediction`] too.
#[derive(Serialize, Deserialize)]
struct Row {
    #[serde(flatten)]
    columns: Prediction,
    #[serde(default)]
    is_unproved: bool,
}

pub(crate) struct Answer {
    pub text: String,
    is_unproved: bool,
}

impl Answer {
    fn new(text: String, reports: &[Report]) -> Self {
        Self { text, is_unproved: reports.iter().any(|it| it.unproved.is_some()) }
    }
}

/// What [`predict`] did.
#[derive(Debug, Default)]
pub struct Predicted {
    pub rows: u64,
    pub failed: u64,
    /// The rows that have an answer, but no proof of it.
    pub unproved: u64,
}

/// Copies the data set at `input` to `output`, with the columns `prediction` and `error`.
pub fn predict(input: &Path, output: &Path, schema: Option<Schema>, workers: Workers) -> Result<Predicted> {
    let table = Table::open(input)?;
    let schema = Schema::infer(&table.columns, schema)?;
    table.expect_text(&[schema.input()])?;
    let target = Output::plan(output, Some(&table), &COLUMNS)?;
    let questions = Question::all(&table, schema, "").map(|row| row.map(|(question, _)| question));
    let (mut journal, mut counts) = (Journal::beside(output)?, Predicted::default());
    let work = |question: &Question| answer_row(schema, question);
    let job = Job { settings: ("predict", schema), total: table.rows, journal: Some(&mut journal), work };
    workers.run(job, questions, |Row { columns: row, is_unproved }: &Row| {
        counts.rows += 1;
        counts.unproved += u64::from(*is_unproved);
        if !row.error.is_empty() {
            counts.failed += 1;
            workers.progress.fail(&format!("row {}: {}", counts.rows, row.error));
        }
    })?;
    target.write(journal.results::<Prediction>()?)?;
    journal.remove().map(|()| counts)
}

/// It is an error only if a tool is missing or does not run.
pub fn predict_row(schema: Schema, question: &Question) -> Result<Prediction> {
    answer_row(schema, question).map(|row| row.columns)
}

fn answer_row(schema: Schema, question: &Question) -> Result<Row> {
    let (mut nvcc, mut options) = (CompileOptions::default(), DecompileOptions::default());
    nvcc.architecture.clone_from(&question.input_arch);
    options.language = if schema == Schema::CudaHip { Language::Hip } else { Language::Cuda };
    let kernels = match &question.input {
        Ok(text) => schema.read_input(text, &nvcc)?.map_err(|error| brief(&error)),
        Err(why) => Err(why.clone()),
    };
    let answer = match kernels {
        Err(why) => Err(why),
        Ok(kernels) if schema == Schema::SassRdna3 => translate(&kernels, question.answer_arch.as_deref())?,
        Ok(kernels) => decompile(&kernels, &options),
    };
    let is_unproved = answer.as_ref().is_ok_and(|it| it.is_unproved);
    let columns = match answer {
        Ok(answer) => Prediction { prediction: answer.text, error: String::new() },
        Err(error) => Prediction { prediction: String::new(), error },
    };
    Ok(Row { columns, is_unproved })
}

fn first_error(reports: &[Report]) -> Result<(), String> {
    reports.iter().find_map(|it| it.error.as_ref()).map_or(Ok(()), |error| Err(brief(error)))
}

pub(crate) fn decompile(kernels: &[Kernel], options: &DecompileOptions) -> Result<Answer, String> {
    let mut options = options.clone();
    options.layout = Layout::OneFile;
    let decompiled = reloom::decompile(kernels, &options).map_err(|error| brief(&error))?;
    first_error(&decompiled.reports)?;
    Ok(Answer::new(decompiled.units.into_iter().map(|unit| unit.source).collect(), &decompiled.reports))
}

/// The kernel's function alone, unless it needs the data or the functions that clang put beside it.
fn translate(kernels: &[Kernel], gpu: Option<&str>) -> Result<Result<Answer, String>> {
    let mut options = TranslateOptions::default();
    options.gpu = gpu.map_or(options.gpu, str::to_owned);
    let translated = blamed(reloom::translate(kernels, &options))?.map_err(|error| brief(&error));
    Ok(translated.and_then(|translated| {
        first_error(&translated.reports)?;
        let [unit] = &translated.units[..] else { return Err("the kernels come from several modules".into()) };
        let whole = String::from_utf8_lossy(&unit.bytes).into_owned();
        let function = amd::function(&whole, kernels[0].symbol()).filter(|_| kernels.len() == 1);
        let suffices = |function: &&str| amd::undefined(function).eq(amd::undefined(&whole));
        Ok(Answer::new(function.filter(suffices).unwrap_or(&whole).into(), &translated.reports))
    }))
}
