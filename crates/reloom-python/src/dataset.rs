//! What `reloom dataset` does for one row.

use pyo3::prelude::*;
use reloom_dataset::{Cell, Prediction, Question, Schema};

use crate::errors::raise;
use crate::kernels::compile_options;

fn cell(column: &str, text: Option<String>) -> Cell {
    text.ok_or_else(|| format!("`{column}` is null"))
}

/// The schema's name, and its columns of inputs and of references.
#[pyfunction]
pub fn infer_schema(
    columns: Vec<String>,
    chosen: Option<&str>,
) -> PyResult<(&'static str, &'static str, &'static str)> {
    let schema =
        chosen.map(str::parse).transpose().and_then(|chosen| Schema::infer(&columns, chosen)).map_err(raise)?;
    Ok((schema.name(), schema.input(), schema.reference()))
}

/// A row's input and reference, and then its cells in the columns of [`Question::SETTINGS`].
type Cells = (Option<String>, Option<String>, Option<String>, Option<String>, Option<String>);

fn question(schema: Schema, (input, reference, launch, input_arch, answer_arch): Cells) -> Question {
    Question::new(cell(schema.input(), input), cell(schema.reference(), reference), [launch, input_arch, answer_arch])
}

/// The prediction and the error.
#[pyfunction]
pub fn predict_row(py: Python, schema: &str, cells: Cells) -> PyResult<(String, String)> {
    let schema: Schema = schema.parse().map_err(raise)?;
    let Prediction { prediction, error } =
        py.detach(|| reloom_dataset::predict_row(schema, &question(schema, cells))).map_err(raise)?;
    Ok((prediction, error))
}

#[pyclass(frozen, module = "reloom._native")]
pub struct Scorer(Schema, reloom_dataset::Scorer);

#[pymethods]
impl Scorer {
    #[new]
    fn new(py: Python, schema: &str, arch: Option<String>, time_limit: f64, allow_files: bool) -> PyResult<Self> {
        let (schema, mut compiler): (Schema, _) = (schema.parse().map_err(raise)?, compile_options(arch, time_limit)?);
        compiler.confined = !allow_files;
        let scorer = reloom_dataset::Scorer::new(schema, compiler);
        py.detach(|| scorer.try_tools()).map_err(raise)?;
        Ok(Self(schema, scorer))
    }

    /// The score's columns, as JSON.
    fn score(&self, py: Python, cells: Cells, column: &str, answer: Option<String>) -> PyResult<String> {
        let score = py.detach(|| self.1.score(&question(self.0, cells), &cell(column, answer)));
        Ok(serde_json::json!(score.map_err(raise)?).to_string())
    }
}
