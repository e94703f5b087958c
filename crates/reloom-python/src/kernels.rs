//! The library's calls.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use reloom::{
    Array, CheckOptions, CompileOptions, DecompileOptions, Diagnostic, Diff, DiffOptions, Form, Language, Launch,
    Layout, Report, RunOptions, Selection, TranslateOptions, Verdict,
};

use crate::errors::{choose, raise, text};

const FORMS: [(&str, Form); 3] = [("ptx", Form::Ptx), ("sass", Form::Sass), ("amd", Form::Amdgpu)];
const LANGUAGES: [(&str, Language); 3] = [("cuda", Language::Cuda), ("hip", Language::Hip), ("ptx", Language::Ptx)];

#[pyclass(frozen)]
pub struct Input(reloom::Input);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Kernel(reloom::Kernel);

/// The fields of `KernelInfo`.
fn listed(py: Python, copy: reloom::Listed) -> PyResult<Bound<PyDict>> {
    let fields = PyDict::new(py);
    let variables = copy.variables.into_iter().map(|it| (it.symbol, it.space, it.bytes));
    fields.set_item("name", copy.name)?;
    fields.set_item("symbol", copy.symbol)?;
    fields.set_item("arch", copy.architecture)?;
    fields.set_item("form", copy.form.to_string())?;
    fields.set_item("registers", copy.registers)?;
    fields.set_item("shared_bytes", copy.shared_bytes)?;
    fields.set_item("family", copy.family)?;
    fields.set_item("id", copy.id)?;
    fields.set_item("code_bytes", copy.code_bytes)?;
    fields.set_item("stub", copy.is_stub)?;
    fields.set_item("module", copy.module)?;
    fields.set_item("file", copy.member)?;
    fields.set_item("parameters", copy.parameters.map(|it| PyTuple::new(py, it)).transpose()?)?;
    fields.set_item("variables", PyTuple::new(py, variables)?)?;
    Ok(fields)
}

fn selection(kernel: Option<String>, arch: Option<String>, form: Option<&str>) -> PyResult<Selection> {
    let mut selection = Selection::default();
    (selection.kernel, selection.architecture) = (kernel, arch);
    selection.form = form.map(|name| choose("form", name, &FORMS)).transpose()?;
    Ok(selection)
}

#[pymethods]
impl Input {
    #[new]
    fn new(py: Python, name: &str, data: &[u8]) -> PyResult<Self> {
        py.detach(|| reloom::Input::read(name, data)).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn compile(py: Python, path: PathBuf, source: &[u8], arch: Option<&str>) -> PyResult<Self> {
        py.detach(|| reloom::Input::compile(&path, source, arch)).map(Self).map_err(raise)
    }

    fn listed<'py>(
        &self,
        py: Python<'py>,
        kernel: Option<String>,
        arch: Option<String>,
        form: Option<&str>,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let selection = selection(kernel, arch, form)?;
        py.detach(|| self.0.list(&selection)).map_err(raise)?.into_iter().map(|it| listed(py, it)).collect()
    }

    fn kernels(
        &self,
        py: Python,
        kernel: Option<String>,
        arch: Option<String>,
        form: Option<&str>,
    ) -> PyResult<Vec<Kernel>> {
        let selection = selection(kernel, arch, form)?;
        Ok(py.detach(|| self.0.kernels(&selection)).map_err(raise)?.into_iter().map(Kernel).collect())
    }
}

#[pymethods]
impl Kernel {
    #[getter]
    fn symbol(&self) -> &str {
        self.0.symbol()
    }

    #[getter]
    fn nvcc_architecture(&self) -> Option<&str> {
        self.0.nvcc_architecture()
    }
}

fn unwrapped(kernels: Vec<Kernel>) -> Vec<reloom::Kernel> {
    kernels.into_iter().map(|it| it.0).collect()
}

/// Raises for the first kernel that failed.
fn warnings(reports: Vec<Report>) -> PyResult<Vec<String>> {
    let mut warnings = Vec::new();
    for report in reports {
        report.error.map_or(Ok(()), |error| Err(raise(error)))?;
        warnings.extend(report.warnings.iter().map(text));
        if let Some(verdict @ Verdict::Undecided(_)) = report.verdict {
            warnings.push(format!("the check of `{}` is {verdict}", report.kernel.name()));
        }
    }
    Ok(warnings)
}

/// The source, and the warnings.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn decompile(
    py: Python,
    kernels: Vec<Kernel>,
    to: &str,
    exact: bool,
    reroll: bool,
    check: bool,
    prove: bool,
    names: Option<&str>,
) -> PyResult<(String, Vec<String>)> {
    let mut options = DecompileOptions::default();
    options.names = names.map(|it| reloom::Names::read("<names>", it.as_bytes())).transpose().map_err(raise)?;
    (options.language, options.exact, options.no_reroll, options.check) =
        (choose("to", to, &LANGUAGES)?, exact, !reroll, check);
    (options.layout, options.prove) = (Layout::OneFile, prove);
    let decompiled = py.detach(|| reloom::decompile(&unwrapped(kernels), &options)).map_err(raise)?;
    Ok((decompiled.units.into_iter().map(|it| it.source).collect(), warnings(decompiled.reports)?))
}

/// The assembly or the code object, and the warnings.
#[pyfunction]
pub fn translate(
    py: Python,
    kernels: Vec<Kernel>,
    gpu: String,
    code_object: bool,
    exact: bool,
    check: bool,
    prove: bool,
) -> PyResult<(Vec<u8>, Vec<String>)> {
    let (kernels, mut options) = (unwrapped(kernels), TranslateOptions::default());
    if kernels.iter().any(|kernel| !kernel.shares_module_with(&kernels[0])) {
        let error = Diagnostic::unusable("the kernels come from several modules, which cannot share one file");
        return Err(raise(error.with_help("choose among them with `kernel=`")));
    }
    (options.gpu, options.code_object, options.exact, options.check) = (gpu, code_object, exact, check);
    options.prove = prove;
    let translated = py.detach(|| reloom::translate(&kernels, &options)).map_err(raise)?;
    Ok((translated.units.into_iter().flat_map(|it| it.bytes).collect(), warnings(translated.reports)?))
}

pub fn compile_options(arch: Option<String>, time_limit: f64) -> PyResult<CompileOptions> {
    let mut options = CompileOptions::default();
    options.architecture = arch;
    options.time_limit = duration(time_limit)?;
    Ok(options)
}

fn duration(time_limit: f64) -> PyResult<Duration> {
    let limit = Duration::try_from_secs_f64(time_limit).ok().filter(|it| !it.is_zero());
    limit.ok_or_else(|| PyValueError::new_err("time_limit must be a positive number of seconds"))
}

#[pyfunction]
pub fn compile(py: Python, source: &str, to: &str, arch: Option<String>, time_limit: f64) -> PyResult<String> {
    let (form, options) = (choose("to", to, &FORMS)?, compile_options(arch, time_limit)?);
    py.detach(|| reloom::compile(source, form, &options)).map_err(raise)
}

/// The fields of `Verdict`. `launch` is the text of a launch file, and the folder of the files that it names.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of the Python function")]
pub fn check<'py>(
    py: Python<'py>,
    first: Kernel,
    second: Vec<Kernel>,
    launch: Option<(String, PathBuf)>,
    exact: bool,
    fit_buffers: bool,
    seed: u64,
    prove: bool,
    time_limit: Option<f64>,
) -> PyResult<Bound<'py, PyDict>> {
    let time_limit = time_limit.map(duration).transpose()?;
    let work = || {
        let read = |(json, folder): (String, PathBuf)| {
            Launch::from_json("launch", json.as_bytes(), |name| std::fs::read(folder.join(name)))
        };
        let mut options = CheckOptions::default();
        (options.launch, options.exact, options.fit_buffers, options.seed) =
            (launch.map(read).transpose()?, exact, fit_buffers, seed);
        (options.prove, options.time_limit) = (prove, time_limit);
        reloom::check_all(&[first.0], &unwrapped(second), &options)?.remove(0)
    };
    let (verdict, fields) = (py.detach(work).map_err(raise)?, PyDict::new(py));
    fields.set_item("verdict", verdict.word())?;
    fields.set_item("message", verdict.to_string())?;
    match verdict {
        Verdict::Same(agreement) => {
            fields.set_item("tolerance", agreement.tolerance)?;
            fields.set_item("evidence", agreement.evidence.word())?
        }
        Verdict::Different(difference) => {
            fields.set_item("launch", py.import("json")?.call_method1("loads", (difference.launch.to_json(),))?)?
        }
        Verdict::Undecided(_) => {}
    }
    Ok(fields)
}

/// The fields of `Change`.
type Change<'py> = (&'static str, Option<String>, [Option<Bound<'py, PyDict>>; 2], Option<String>);

/// Each side is an input, with the architecture and the form to take of it.
#[pyfunction]
pub fn diff<'py>(
    py: Python<'py>,
    sides: [(Py<Input>, Option<String>, Option<String>); 2],
    kernel: Option<String>,
    exact: bool,
) -> PyResult<Vec<Change<'py>>> {
    let [first, second] =
        sides.each_ref().map(|(_, arch, form)| selection(kernel.clone(), arch.clone(), form.as_deref()));
    let (selections, inputs) = ([first?, second?], sides.each_ref().map(|(input, ..)| &input.get().0));
    let mut options = DiffOptions::default();
    options.exact = exact;
    let changes = py.detach(|| Diff::new(inputs, &selections)?.run(&options)).map_err(raise)?;
    let fields = |change: reloom::Change| {
        let [first, second] = change.kernels.map(|side| side.map(|it| listed(py, it)).transpose());
        Ok((change.outcome.word(), change.reason, [first?, second?], change.texts.map(|it| it.unified())))
    };
    changes.into_iter().map(fields).collect()
}

/// The bytes of each buffer afterwards, what was printed, and the warnings. The launch names each of `files` by its index.
#[pyfunction]
pub fn run<'py>(
    py: Python<'py>,
    kernel: Kernel,
    launch: &str,
    files: Vec<PyBackedBytes>,
    budget: Option<u64>,
    races: bool,
) -> PyResult<(Vec<Bound<'py, PyBytes>>, String, Vec<String>)> {
    let open = |name: &str| {
        let file = name.parse().ok().and_then(|index: usize| files.get(index));
        Ok(reloom_memory::concat(&[file.ok_or(io::ErrorKind::NotFound)?])?)
    };
    let mut options = RunOptions::default();
    (options.budget, options.races) = (budget.unwrap_or(options.budget), races);
    let work = || reloom::run(&kernel.0, &Launch::from_json("launch", launch.as_bytes(), open)?, &options);
    let output = py.detach(work).map_err(raise)?;
    // `PyBytes::new` panics where this raises `MemoryError`.
    let copy = |array: Array| {
        PyBytes::new_with(py, array.bytes().len(), |bytes| {
            bytes.copy_from_slice(array.bytes());
            Ok(())
        })
    };
    let buffers = output.buffers.into_iter().flatten().map(copy).collect::<PyResult<_>>()?;
    Ok((buffers, output.printed, output.warnings.iter().map(text).collect()))
}
