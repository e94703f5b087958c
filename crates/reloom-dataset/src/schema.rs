//! The layouts of data sets.

use std::fmt;
use std::str::FromStr;

use reloom::{CompileOptions, Diagnostic, Form, Input, Kernel, Selection};
use serde::Serialize;

use crate::table::{Content, Table};
use crate::text::libraries;
use crate::{Cell, Result, blamed};

/// Which languages a data set pairs, and what it calls its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Schema {
    PtxCuda,
    SassRdna3,
    CudaHip,
}

/// The cells of a row that an answer is made from, and judged by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Question {
    pub input: Cell,
    pub reference: Cell,
    /// Those of [`Self::SETTINGS`] that the row has.
    pub launch: Option<String>,
    pub input_arch: Option<String>,
    pub answer_arch: Option<String>,
}

impl Question {
    /// The columns that a row may have besides: a launch file, and what each half was built for.
    pub const SETTINGS: [&str; 3] = ["launch", "input_arch", "answer_arch"];

    /// A setting that does not look like one is in a column that only has the same name.
    pub fn new(input: Cell, reference: Cell, [launch, input_arch, answer_arch]: [Option<String>; 3]) -> Self {
        let is_architecture = |it: &String| {
            (it.starts_with("sm_") || it.starts_with("gfx"))
                && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        Self {
            input,
            reference,
            launch: launch.filter(|it| it.trim_start().starts_with('{')),
            input_arch: input_arch.filter(is_architecture),
            answer_arch: answer_arch.filter(is_architecture),
        }
    }

    /// Each row's, with what it has in the column `answers`.
    pub(crate) fn all(table: &Table, schema: Schema, answers: &str) -> impl Iterator<Item = Result<(Self, Content)>> {
        let [launch, input_arch, answer_arch] = Self::SETTINGS;
        let rows = table.contents([schema.input(), schema.reference(), answers, launch, input_arch, answer_arch]);
        rows.map(move |row| {
            let [input, reference, answers, settings @ ..] = row?;
            let settings = settings.map(|it| it.one("").ok());
            Ok((Self::new(input.one(schema.input()), reference.one(schema.reference()), settings), answers))
        })
    }
}

impl Schema {
    pub const ALL: [Self; 3] = [Self::PtxCuda, Self::SassRdna3, Self::CudaHip];

    pub fn name(self) -> &'static str {
        match self {
            Self::PtxCuda => "ptx-cuda",
            Self::SassRdna3 => "sass-rdna3",
            Self::CudaHip => "cuda-hip",
        }
    }

    /// The column that a model is given.
    pub fn input(self) -> &'static str {
        match self {
            Self::PtxCuda => "input",
            Self::SassRdna3 => "cuda",
            Self::CudaHip => "cuda_source",
        }
    }

    /// The column with the right answer.
    pub fn reference(self) -> &'static str {
        match self {
            Self::PtxCuda => "output",
            Self::SassRdna3 => "hip",
            Self::CudaHip => "hip_source",
        }
    }

    /// `chosen`, or else the schema that has the most of its two columns among these.
    pub fn infer(columns: &[String], chosen: Option<Self>) -> Result<Self> {
        let has = |name: &str| columns.iter().any(|it| it == name);
        let fits = |schema: &Self| chosen.is_none_or(|it| it == *schema) && has(schema.input());
        let mut fitting: Vec<Self> = Self::ALL.into_iter().filter(fits).collect();
        if fitting.iter().any(|it| has(it.reference())) {
            fitting.retain(|it| has(it.reference()));
        }
        match fitting[..] {
            [schema] => Ok(schema),
            [] => {
                let wanted = Self::ALL.into_iter().filter(|&it| chosen.unwrap_or(it) == it);
                let wanted: Vec<String> = wanted.map(|it| format!("`{}` ({it})", it.input())).collect();
                Err(no_column(&wanted.join(" or "), columns))
            }
            _ => Err(Diagnostic::unusable("the columns fit several schemas").with_help("name the schema to use")),
        }
    }

    /// What the input is read as, if need be once it is compiled.
    pub(crate) fn input_form(self) -> Form {
        match self {
            Self::PtxCuda | Self::CudaHip => Form::Ptx,
            Self::SassRdna3 => Form::Sass,
        }
    }

    /// The kernels in a cell of the input column, or what is wrong with it. `nvcc` builds an input that is source.
    pub(crate) fn read_input(self, text: &str, nvcc: &CompileOptions) -> Result<Result<Vec<Kernel>>> {
        Ok(match self {
            Self::CudaHip => blamed(reloom::compile(&libraries::with_headers(text), Form::Ptx, nvcc))?
                .and_then(|ptx| read(self.input(), &ptx, Form::Ptx)),
            _ => read(self.input(), text, self.input_form()),
        })
    }
}

pub(crate) fn no_column(wanted: &str, columns: &[String]) -> Diagnostic {
    let present: Vec<String> = columns.iter().map(|it| format!("`{}`", it.escape_debug())).collect();
    let help = if present.is_empty() {
        "there are no columns".into()
    } else {
        format!("the columns are {}", present.join(", "))
    };
    Diagnostic::unusable(format!("there is no column {wanted}")).with_help(help)
}

/// The kernels of a text that must be in this form. Messages call it `name`.
pub(crate) fn read(name: &str, text: &str, form: Form) -> Result<Vec<Kernel>> {
    let mut selection = Selection::default();
    selection.form = Some(form);
    Input::read(name, text.as_bytes())?.kernels(&selection)
}

/// Fails at once if the compiler does not work, which would otherwise count against every row.
pub(crate) fn try_compiler(form: Form, options: &CompileOptions) -> Result<()> {
    try_tool(options, |options| reloom::compile("__global__ void probe() {}\n", form, options).map(drop))
}

pub(crate) fn try_tool(options: &CompileOptions, build: impl Fn(&CompileOptions) -> Result<()>) -> Result<()> {
    let mut options = options.clone();
    options.time_limit = options.time_limit.max(CompileOptions::default().time_limit);
    blamed(build(&options))?
        .map_err(|it| Diagnostic::unusable(format!("an empty kernel does not build: {}", it.message())))
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Schema {
    type Err = Diagnostic;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| {
            Diagnostic::unusable(format!("there is no schema `{}`", name.escape_debug()))
                .with_help("the schemas are ptx-cuda, sass-rdna3 and cuda-hip")
        })
    }
}
