//! The two published layouts.

use std::fmt;
use std::str::FromStr;

use reloom::{CompileOptions, Diagnostic, Form, Input, Kernel, Selection};
use serde::Serialize;

use crate::Result;

/// Which languages a data set pairs, and what it calls its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Schema {
    PtxCuda,
    SassRdna3,
}

impl Schema {
    pub const ALL: [Self; 2] = [Self::PtxCuda, Self::SassRdna3];

    pub fn name(self) -> &'static str {
        match self {
            Self::PtxCuda => "ptx-cuda",
            Self::SassRdna3 => "sass-rdna3",
        }
    }

    /// The column that a model is given.
    pub fn input(self) -> &'static str {
        match self {
            Self::PtxCuda => "input",
            Self::SassRdna3 => "cuda",
        }
    }

    /// The column with the right answer.
    pub fn reference(self) -> &'static str {
        match self {
            Self::PtxCuda => "output",
            Self::SassRdna3 => "hip",
        }
    }

    /// `chosen`, or else the schema that has the most of its two columns among these.
    pub fn infer(columns: &[String], chosen: Option<Self>) -> Result<Self> {
        let has = |name: &str| columns.iter().any(|it| it == name);
        let fits = |schema: &Self| chosen.is_none_or(|it| it == *schema) && has(schema.input());
        match Self::ALL.into_iter().filter(fits).collect::<Vec<_>>()[..] {
            [schema] => Ok(schema),
            [first, second] if has(first.reference()) != has(second.reference()) => {
                Ok(if has(first.reference()) { first } else { second })
            }
            [] => {
                let wanted = Self::ALL.into_iter().filter(|&it| chosen.unwrap_or(it) == it);
                let wanted: Vec<String> = wanted.map(|it| format!("`{}` ({it})", it.input())).collect();
                Err(no_column(&wanted.join(" or "), columns))
            }
            _ => Err(Diagnostic::unusable("the columns fit both schemas").with_help("name the schema to use")),
        }
    }

    pub(crate) fn input_form(self) -> Form {
        match self {
            Self::PtxCuda => Form::Ptx,
            Self::SassRdna3 => Form::Sass,
        }
    }

    /// The kernels in a cell of the input column.
    pub(crate) fn read_input(self, text: &str) -> Result<Vec<Kernel>> {
        read(self.input(), text, self.input_form())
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
    let mut options = options.clone();
    options.time_limit = options.time_limit.max(CompileOptions::default().time_limit);
    match reloom::compile("__global__ void probe() {}\n", form, &options) {
        Err(error) if error.kind() != reloom::Kind::Unusable => {
            Err(Diagnostic::unusable(format!("an empty kernel does not build: {}", error.message())))
        }
        result => result.map(drop),
    }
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
                .with_help("the schemas are ptx-cuda and sass-rdna3")
        })
    }
}
