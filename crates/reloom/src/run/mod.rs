//! Runs a kernel on the CPU.

mod printf;

use reloom_exec::{Buffer, Element, Fault, FaultKind, Hazard, Misfit, Program, RunError};

use crate::launch::npy;
use crate::workers::on_workers;
use crate::{Diagnostic, Form, Kernel, Kind, Launch};

/// How to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// How much work one block may do. Simple arithmetic on one warp counts 1, and other instructions up to 64.
    pub budget: u64,
    /// Look for data races. That is the default, and takes up to three times as long.
    pub races: bool,
    /// Using unwritten shared memory is a fault, by default. AMD's compiler moves local arrays there, padding and all.
    pub unwritten_is_fault: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { budget: reloom_exec::RunOptions::default().budget, races: true, unwritten_is_fault: true }
    }
}

/// What a kernel left behind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOutput {
    /// Each of the launch's buffers, except that an unbounded one is `None`.
    pub buffers: Vec<Option<Array>>,
    /// The text of its `printf` calls.
    pub printed: String,
    /// One for each pair of lines that race. On a GPU the buffers may then come out otherwise.
    pub warnings: Vec<Diagnostic>,
}

/// The contents of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    element: Element,
    bytes: Vec<u8>,
}

impl Array {
    /// The elements, little-endian.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// As NumPy's `.npy` file, with `bf16` as `uint16`.
    pub fn to_npy(&self) -> std::io::Result<Vec<u8>> {
        npy::write(self.element, &self.bytes)
    }
}

/// Runs `kernel` under `launch`. A fault is an error of [`Kind::Failed`] that names the thread, the block and the line.
///
/// ```
/// let ptx = ".entry square(.param .u64 data) {
///     .reg .b32 %r; .reg .b64 %rd;
///     ld.param.u64 %rd, [data]; ld.global.u32 %r, [%rd]; mul.lo.u32 %r, %r, %r; st.global.u32 [%rd], %r; ret;
/// }";
/// let kernels = reloom::Input::read("square.ptx", ptx.as_bytes())?.kernels(&Default::default())?;
/// let json = r#"{"grid": [1, 1, 1], "block": [1, 1, 1], "args": [{"buffer": "u32", "count": 1, "values": [12]}]}"#;
/// let launch = reloom::Launch::from_json("launch.json", json.as_bytes(), |name| std::fs::read(name))?;
///
/// let output = reloom::run(&kernels[0], &launch, &Default::default())?;
/// assert_eq!(output.buffers[0].as_ref().unwrap().bytes(), 144u32.to_le_bytes());
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn run(kernel: &Kernel, launch: &Launch, options: &RunOptions) -> Result<RunOutput, Diagnostic> {
    kernel.check_hardware()?;
    launch.check_variables(&[kernel])?;
    on_workers(|| {
        let program =
            Program::new(kernel.module(), kernel.id).map_err(|why| kernel.input.locate(Kind::Failed, &why))?;
        let settings = reloom_exec::RunOptions {
            budget: options.budget,
            finds_hazards: options.races,
            tracks_unwritten: options.unwritten_is_fault,
            warps_in_step: kernel.form() != Form::Ptx,
            ..Default::default()
        };
        let outcome = reloom_exec::run(&program, &launch.inner, &settings).map_err(|error| match error {
            RunError::Misfit(why) => misfit(kernel, &why),
            RunError::Fault(Fault { kind: FaultKind::OutOfMemory, .. }) => {
                Diagnostic::out_of_memory(format_args!("all that `{}` touches", kernel.name()))
            }
            RunError::Fault(fault) => {
                let mut diagnostic = reloom_ir::Diagnostic::at_line(fault.line, fault.to_string());
                diagnostic.help =
                    (fault.kind == FaultKind::Budget).then(|| "if this loop does end, raise the budget".into());
                let error = kernel.input.locate(Kind::Failed, &diagnostic);
                // A load that comes too early faults before the store that it races with is made.
                let later = || {
                    let is_early = options.races && matches!(fault.kind, FaultKind::Unwritten(_));
                    let lenient = reloom_exec::RunOptions { tracks_unwritten: false, ..settings.clone() };
                    match is_early.then(|| reloom_exec::run(&program, &launch.inner, &lenient))? {
                        Ok(outcome) => outcome.hazards().first().cloned().map(Box::new),
                        Err(RunError::Fault(fault)) => fault.hazard,
                        Err(RunError::Misfit(_)) => None,
                    }
                };
                match fault.hazard.clone().or_else(later) {
                    Some(hazard) => error.followed_by(warning(kernel, &hazard)),
                    None => error,
                }
            }
        })?;
        let contents = |(number, buffer): (usize, &Buffer)| {
            let no_room = |_| Diagnostic::out_of_memory(format_args!("buffer {number}"));
            Ok(outcome.buffer(number).map_err(no_room)?.map(|bytes| Array { element: buffer.element(), bytes }))
        };
        let buffers = launch.inner.buffers.iter().enumerate().map(contents).collect::<Result<_, Diagnostic>>()?;
        let warnings = outcome.hazards().iter().map(|hazard| warning(kernel, hazard)).collect();
        Ok(RunOutput { buffers, printed: outcome.prints().iter().map(printf::text).collect(), warnings })
    })
}

fn warning(kernel: &Kernel, hazard: &Hazard) -> Diagnostic {
    let [first, second] = hazard.parties.each_ref().map(|party| {
        let diagnostic = reloom_ir::Diagnostic::at_line(party.line, hazard.title()).with_help(party.to_string());
        kernel.input.locate(Kind::Warning, &diagnostic)
    });
    first.along_with(second)
}

pub(crate) fn misfit(kernel: &Kernel, why: &Misfit) -> Diagnostic {
    kernel.blame(Diagnostic::unusable(format!("the launch does not fit `{}`: {why}", kernel.name())))
}
