//! Turns diagnostics into the package's exceptions.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use reloom::{Diagnostic, Kind};

pyo3::import_exception!(reloom._errors, InputError);
pyo3::import_exception!(reloom._errors, KernelError);

/// As the command shows it, less the word that Python adds in its own way.
pub fn text(diagnostic: &Diagnostic) -> String {
    let text = diagnostic.to_string();
    text.split_once(": ").map_or(&text[..], |(_, rest)| rest).to_owned()
}

pub fn raise(diagnostic: Diagnostic) -> PyErr {
    let arguments = (text(&diagnostic), diagnostic.line());
    if diagnostic.kind() == Kind::Unusable { InputError::new_err(arguments) } else { KernelError::new_err(arguments) }
}

/// The value that `name` stands for, as the argument `argument`.
pub fn choose<T: Copy>(argument: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|&&(known, _)| known == name).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(known, _)| format!("{known:?}")).collect();
        PyValueError::new_err(format!("{argument} is {name:?}, and must be one of {}", names.join(", ")))
    })
}
