//! Runs the real compilers on source that need not be trusted.

use std::time::Duration;

use reloom_toolchain::{Builder, Error, check_architecture};

use crate::{Diagnostic, Form, GPUS, Kind, tools};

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
///
/// ```
/// use reloom::{Form, Kind};
///
/// let ptx = reloom::compile("__global__ void fill(int* p) { *p = 7; }", Form::Ptx, &Default::default())?;
/// assert!(ptx.contains(".entry _Z4fillPi"));
/// assert_eq!(reloom::compile("nonsense", Form::Ptx, &Default::default()).unwrap_err().kind(), Kind::Failed);
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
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
    let default = match form {
        Form::Ptx => "sm_80",
        Form::Sass => "sm_90",
        Form::Amdgpu => GPUS[0],
    };
    let architecture = options.architecture.as_deref().unwrap_or(default);
    check_architecture(architecture, default)
        .and_then(|()| Builder::new(architecture, options.time_limit))
        .map_err(describe)
}

fn describe(error: Error) -> Diagnostic {
    match error {
        Error::Failed(tool, messages) => {
            Diagnostic::new(Kind::Failed, format!("{tool} failed: {}", tools::first_messages(&messages)))
        }
        _ => tools::failure("compile", error),
    }
}
