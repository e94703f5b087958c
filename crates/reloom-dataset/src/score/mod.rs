//! Scores a column of answers.

mod cuda;
mod finding;
mod pass_rate;
mod problem;
mod rdna3;
mod scorer;
mod summary;
mod text_metrics;

use std::path::Path;

use arrow_schema::DataType::{self, Boolean, Float64, Int64, Utf8};
pub use finding::Outcome;
use reloom::CompileOptions;
pub(crate) use scorer::passes_launch;
pub use scorer::{Score, Scorer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use summary::Summary;

use crate::journal::Journal;
use crate::pipeline::Job;
use crate::schema::no_column;
use crate::table::{Column, Content, Output, Table};
use crate::{Question, Result, Schema, Workers, digest};

const COLUMNS: [Column; 13] = [
    ("verdict", Utf8),
    ("reason", Utf8),
    ("compiles", Boolean),
    ("launch_bounds", Utf8),
    ("shared_memory", Utf8),
    ("barriers", Utf8),
    ("size", Int64),
    ("reference_size", Int64),
    ("input_length", Int64),
    ("evidence", Utf8),
    ("bleu", Float64),
    ("chrf", Float64),
    ("edit_similarity", Float64),
];

/// What to score, and how.
pub struct ScoreOptions {
    /// The column of answers, or of lists of them.
    pub column: String,
    /// By default the columns tell.
    pub schema: Option<Schema>,
    /// For the answers.
    pub compiler: CompileOptions,
    /// The values of k for pass@k. With none, they go by the number of answers.
    pub pass_at: Vec<u64>,
}

/// What the journal keeps of a row.
#[derive(Serialize, Deserialize)]
struct Row {
    /// The digest of its input.
    problem: String,
    scores: Vec<Score>,
}

impl Row {
    fn columns(&self, are_lists: bool) -> Value {
        let scores: Vec<Value> = self.scores.iter().map(|it| json!(it)).collect();
        let cell = |name: &str| {
            if are_lists { scores.iter().map(|it| it[name].clone()).collect() } else { scores[0][name].clone() }
        };
        COLUMNS.iter().map(|(name, _)| (*name, cell(name))).collect()
    }
}

/// Scores the data set at `input`, and copies it to `output` with each answer's [`Score`].
pub fn score(input: &Path, output: Option<&Path>, options: &ScoreOptions, workers: Workers) -> Result<Summary> {
    let ScoreOptions { column, schema, compiler, pass_at } = options;
    let table = Table::open(input)?;
    let schema = Schema::infer(&table.columns, *schema)?;
    if !table.columns.contains(column) {
        return Err(no_column(&format!("`{}`", column.escape_debug()), &table.columns));
    }
    table.expect_text(&[schema.input(), schema.reference(), column])?;
    let are_lists = table.lists.contains(column);
    let columns = COLUMNS.map(|(name, ty)| (name, if are_lists { DataType::new_list(ty, true) } else { ty }));
    let target = output.map(|path| Output::plan(path, Some(&table), &columns)).transpose()?;
    let scorer = Scorer::new(schema, compiler.clone());
    scorer.try_tools()?;
    let (mut journal, mut summary) = (output.map(Journal::beside).transpose()?, Summary::new(schema, column, pass_at));
    let work = |(question, answers): &(Question, Content)| {
        let answers = match answers {
            Content::Several(answers) if answers.is_empty() => &[Err(format!("`{column}` is an empty list"))],
            Content::Several(answers) => &answers[..],
            Content::One(answer) => std::slice::from_ref(answer),
        };
        let scores = answers.iter().map(|it| scorer.score(question, it)).collect::<Result<_>>()?;
        Ok(Row { problem: digest(question.input.as_deref().unwrap_or_default()), scores })
    };
    let settings = ("score", schema, format!("{compiler:?}"));
    let job = Job { settings, total: table.rows, journal: journal.as_mut(), work };
    workers.run(job, Question::all(&table, schema, column), |row: &Row| summary.add(&row.problem, &row.scores))?;
    if let Some((target, mut journal)) = target.zip(journal) {
        target.write(journal.results::<Row>()?.map(|row| row.map(|it| it.columns(are_lists))))?;
        journal.remove()?;
    }
    Ok(summary)
}
