//! Runs the real compilers on source that need not be trusted.

use std::time::Duration;

use reloom_toolchain::{Builder, Error, Settings, check_architecture};

use crate::{Diagnostic, Form, GPUS, Kind, tools};

/// HIP source for the names that CUDA's device code has and HIP's lacks. [`compile`] gives it to clang.
pub const CUDA_ON_HIP: &str = reloom_toolchain::CUDA_ON_HIP;

/// How to compile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompileOptions {
    /// By default `sm_80` for PTX, `sm_90` for SASS and `gfx1100` for AMD.
    pub architecture: Option<String>,
    /// A compiler that takes longer is killed. The default is a minute.
    pub time_limit: Duration,
    /// From 0 to 3. By default nvcc's is 3, and clang's 2.
    pub optimisation: Option<u8>,
    /// More arguments for the compiler. nvcc passes them through a shell, so they must not come from an input.
    pub flags: Vec<String>,
    /// The compiler may read no file but its own, and its messages quote none. This needs Linux with Landlock.
    ///
    /// The time limit is then on the processor time of each of its steps, which does not depend on the machine's load.
    pub confined: bool,
    /// [`compile`] gives nvcc's PTX without asking ptxas to accept it, which is quicker.
    pub unassembled: bool,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self {
            architecture: None,
            time_limit: Duration::from_secs(60),
            optimisation: None,
            flags: Vec::new(),
            confined: false,
            unassembled: false,
        }
    }
}

/// What [`compile_cuda`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The source with its macros expanded, and without the text of its headers.
    pub expanded: String,
    /// What nvcc made of that.
    pub ptx: String,
    /// What ptxas made of that.
    pub cubin: Vec<u8>,
}

/// Builds CUDA source into PTX that ptxas accepts, nvdisasm's listing of the code, or clang's assembly of it as HIP.
///
/// The compiler gets limited time, memory and disk, and is run again if something else ends it. The error is
/// [`Kind::Failed`] if the source is at fault, and [`Kind::Unusable`] if the machine, the tools or the options are.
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
        Form::Ptx => builder.ptx(source, !options.unassembled),
        Form::Sass => builder.sass(source),
        Form::Amdgpu => builder.amd(source, true),
    };
    built.map_err(describe)
}

/// As [`compile`] to PTX, with the stages before and after.
pub fn compile_cuda(source: &str, options: &CompileOptions) -> Result<Compiled, Diagnostic> {
    let builder = builder(Form::Ptx, options)?;
    let stages = |ptx| Ok(Compiled { expanded: builder.expanded()?, ptx, cubin: builder.cubin()? });
    builder.ptx(source, true).and_then(stages).map_err(describe)
}

/// clang's assembly of the device code in HIP source. Limits and errors are those of [`compile`].
pub fn compile_hip(source: &str, options: &CompileOptions) -> Result<String, Diagnostic> {
    builder(Form::Amdgpu, options)?.amd(source, false).map_err(describe)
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
    let CompileOptions { time_limit, optimisation, ref flags, confined, .. } = *options;
    let settings = Settings { architecture, time_limit, optimisation, flags, is_confined: confined };
    check_architecture(architecture, default).and_then(|()| Builder::new(settings)).map_err(describe)
}

fn describe(error: Error) -> Diagnostic {
    match error {
        Error::Failed(tool, messages) => {
            Diagnostic::new(Kind::Failed, format!("{tool} failed: {}", tools::first_messages(&messages)))
        }
        _ => tools::failure("compile", error),
    }
}
