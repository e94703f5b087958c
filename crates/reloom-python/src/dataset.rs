//! What `reloom dataset` does for one row.

use pyo3::prelude::*;
use reloom_dataset::{Cell, Prediction, Row, Schema};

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

/// The prediction and the error.
#[pyfunction]
pub fn predict_row(py: Python, schema: &str, input: Option<String>) -> PyResult<(String, String)> {
    let schema: Schema = schema.parse().map_err(raise)?;
    let Prediction { prediction, error } =
        py.detach(|| reloom_dataset::predict_row(schema, &cell(schema.input(), input))).map_err(raise)?;
    Ok((prediction, error))
}

/// The score's columns, as JSON.
#[pyfunction]
pub fn score_row(
    py: Python,
    schema: &str,
    cells: (Option<String>, Option<String>, Option<String>),
    column: &str,
    arch: Option<String>,
    time_limit: f64,
) -> PyResult<String> {
    let (schema, compiler): (Schema, _) = (schema.parse().map_err(raise)?, compile_options(arch, time_limit)?);
    let (input, reference, answer) = cells;
    let (input, reference, answer) =
        (&cell(schema.input(), input), &cell(schema.reference(), reference), &cell(column, answer));
    let score = py.detach(|| reloom_dataset::score_row(schema, Row { input, reference, answer }, &compiler));
    Ok(serde_json::json!(score.map_err(raise)?).to_string())
}
