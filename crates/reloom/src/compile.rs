//! Runs the real compilers on source that need not be trusted.

use std::time::Duration;

use reloom_toolchain::{Builder, Error};

use crate::{Diagnostic, Form, GPUS, Kind};

/// How many lines of a compiler's messages an error repeats.
const MAX_MESSAGE_LINES: usize = 12;

/// How to compile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompileOptions {
    /// By default `sm_80` for PTX, `sm_90` for SASS and `gfx1100` for AMD.
    pub architecture: Option<String>,
    /// A compiler that takes longer is killed. The default is a minute.
    pub time_limit: Duration,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self { architecture: None, time_limit: Duration::from_secs(60) }
    }
}

/// Builds CUDA source into PTX that ptxas accepts, nvdisasm's listing of the code, or clang's assembly of it as HIP.
///
/// The compiler gets limited time, memory and disk, but may read any file that the source includes. The error is
/// [`Kind::Failed`] if the source is at fault, and [`Kind::Unusable`] if the tools or the options are.
pub fn compile(source: &str, form: Form, options: &CompileOptions) -> Result<String, Diagnostic> {
    let builder = builder(form, options)?;
    let built = match form {
        Form::Ptx => builder.ptx(source),
        Form::Sass => builder.sass(source),
        Form::Amdgpu => builder.amd(source),
    };
    built.map_err(describe)
}

/// Succeeds if LLVM's assembler accepts AMD's assembly. Limits and errors are those of [`compile`].
pub fn assemble_amd(assembly: &str, options: &CompileOptions) -> Result<(), Diagnostic> {
    builder(Form::Amdgpu, options)?.assemble_amd(assembly).map_err(describe)
}

fn builder(form: Form, options: &CompileOptions) -> Result<Builder<'_>, Diagnostic> {
    let (default, prefix) = match form {
        Form::Ptx => ("sm_80", "sm_"),
        Form::Sass => ("sm_90", "sm_"),
        Form::Amdgpu => (GPUS[0], "gfx"),
    };
    let architecture = options.architecture.as_deref().unwrap_or(default);
    // nvcc passes its arguments through a shell.
    if !architecture.strip_prefix(prefix).is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        return Err(Diagnostic::unusable(format!(
            "`{}` is no architecture like `{default}`",
            architecture.escape_debug()
        )));
    }
    Builder::new(architecture, options.time_limit).map_err(describe)
}

fn describe(error: Error) -> Diagnostic {
    match error {
        Error::Failed(tool, messages) => {
            let first: Vec<&str> =
                messages.lines().filter(|it| !it.trim().is_empty()).take(MAX_MESSAGE_LINES).collect();
            Diagnostic::new(Kind::Failed, format!("{tool} failed: {}", first.join("\n")))
        }
        Error::Missing(tool) => Diagnostic::unusable(format!("cannot compile: {error}"))
            .with_help(format!("install it with: {}", tool.install)),
        Error::Io(..) => Diagnostic::unusable(error.to_string()),
    }
}
