//! Takes a file of kernels through reloom, and compares what comes out with the reference.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use reloom::{DecompileOptions, Diagnostic, Input, Kernel, Kind, Launch, Report, RunOptions, TranslateOptions};

use super::build::{Builds, Flavour, Form};
use super::reference::{self, Buffers};
use reloom_generate::case::{self, Case};

/// Far more than a generated kernel needs, and little enough that a loop that has lost its end is soon given up.
const BUDGET: u64 = 1 << 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The input itself, in reloom's executor.
    Reader,
    /// The decompiled source when rebuilt, or the translation.
    Answer,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Stage::Reader => "reader",
            Stage::Answer => "answer",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub stage: Stage,
    /// Otherwise it is wrong.
    pub is_refusal: bool,
    pub message: String,
}

pub type Outcome = Result<(), Failure>;
pub type Read = Result<Vec<Kernel>, Diagnostic>;

impl Failure {
    fn wrong(stage: Stage, message: impl Into<String>) -> Self {
        Self { stage, is_refusal: false, message: message.into() }
    }

    fn refused(stage: Stage, why: &Diagnostic) -> Self {
        Self { stage, is_refusal: true, message: why.message().into() }
    }

    /// A fault of the kernel, or parameters that do not fit, is wrong. That the executor cannot run it is a refusal.
    fn of_run(stage: Stage, error: &Diagnostic) -> Self {
        let message = error.message();
        let is_fault = message.contains(", in thread (") && !message.starts_with("cannot run");
        if is_fault || error.kind() == Kind::Unusable {
            Self::wrong(stage, message)
        } else {
            Self::refused(stage, error)
        }
    }
}

/// The cases of one file, with their right results.
pub struct Batch {
    pub cases: Vec<Case>,
    pub builds: Builds,
    launches: Vec<Launch>,
    expected: Vec<Buffers>,
}

impl Batch {
    pub fn new(cases: Vec<Case>, flavour: Flavour) -> Result<Self> {
        let launch = |case: &Case| {
            Launch::from_json("launch.json", case.launch().to_string().as_bytes(), |name| std::fs::read(name))
        };
        let launches = cases.iter().map(launch).collect::<Result<_, _>>()?;
        let (expected, builds) = (reference::results(&cases)?, Builds::new(case::source(&cases), flavour));
        Ok(Self { cases, builds, launches, expected })
    }

    /// The kernels of the input in this form. The inner error is reloom's refusal of the whole file.
    pub fn read(&mut self, form: Form) -> Result<Read> {
        let input = Input::from_bytes(&format!("input.{}", form.extension()), self.builds.input(form)?);
        Ok(input.and_then(|input| input.kernels(&Default::default())))
    }

    /// One for each case, as far as the stage `last`.
    pub fn outcomes(&self, read: &Read, form: Form, last: Stage) -> Result<Vec<Outcome>> {
        let kernels = match read {
            Ok(kernels) => kernels,
            Err(why) => return Ok(vec![Err(Failure::refused(Stage::Reader, why)); self.cases.len()]),
        };
        let mut outcomes: Vec<Outcome> =
            (0..self.cases.len()).map(|index| self.run(index, kernels, Stage::Reader)).collect();
        if last == Stage::Answer {
            let mut right = kernels.clone();
            right.retain(|kernel| self.index_of(kernel).is_ok_and(|index| outcomes[index].is_ok()));
            self.judge_answers(&right, form, false, &mut outcomes)?;
        }
        Ok(outcomes)
    }

    pub fn index_of(&self, kernel: &Kernel) -> Result<usize> {
        let name = kernel.name();
        self.cases.iter().position(|case| case.kernel_name() == name).with_context(|| format!("no case has `{name}`"))
    }

    /// Sets the outcomes of these kernels. If their answer does not build, it finds those at fault by bisection.
    pub fn judge_answers(&self, kernels: &[Kernel], form: Form, exact: bool, outcomes: &mut [Outcome]) -> Result<()> {
        let Answer { text, reports } = answer(kernels, form, exact)?;
        let mut answered = Vec::new();
        for Report { kernel, error, .. } in reports {
            match error {
                Some(why) => outcomes[self.index_of(&kernel)?] = Err(Failure::refused(Stage::Answer, &why)),
                None => answered.push(kernel),
            }
        }
        let Some(text) = text else { return Ok(()) };
        let rebuilt = match form {
            Form::Gfx1100 => Input::from_bytes("answer.s", text),
            _ => Input::compile(Path::new("answer.cu"), &text, answered[0].nvcc_architecture().or(Some("sm_80"))),
        };
        match (rebuilt.and_then(|input| input.kernels(&Default::default())), &answered[..]) {
            (Ok(rebuilt), _) => {
                for kernel in &answered {
                    let index = self.index_of(kernel)?;
                    outcomes[index] = self.run(index, &rebuilt, Stage::Answer);
                }
            }
            (Err(why), [kernel]) => {
                outcomes[self.index_of(kernel)?] = Err(Failure::wrong(Stage::Answer, why.message()))
            }
            (Err(_), _) => {
                for half in answered.chunks(answered.len().div_ceil(2)) {
                    self.judge_answers(half, form, exact, outcomes)?;
                }
            }
        }
        Ok(())
    }

    fn run(&self, index: usize, kernels: &[Kernel], stage: Stage) -> Outcome {
        let (case, mut options) = (&self.cases[index], RunOptions::default());
        options.budget = BUDGET;
        let name = case.kernel_name();
        let kernel = kernels.iter().find(|it| it.name() == name).ok_or(Failure::wrong(stage, "the kernel is lost"))?;
        // An unoptimised copy of a struct reads its padding, which on AMD may be in shared memory.
        options.unwritten_is_fault = kernel.form() != reloom::Form::Amdgpu;
        let output =
            reloom::run(kernel, &self.launches[index], &options).map_err(|why| Failure::of_run(stage, &why))?;
        let found = output.buffers.iter().flatten().map(|buffer| buffer.bytes().to_vec()).collect();
        reference::difference(case, &self.expected[index], &found).map_or(Ok(()), |it| Err(Failure::wrong(stage, it)))
    }
}

pub struct Answer {
    /// CUDA, or AMD's assembly. There is none if every kernel is refused.
    pub text: Option<Vec<u8>>,
    reports: Vec<Report>,
}

/// The kernels are of one module.
pub fn answer(kernels: &[Kernel], form: Form, exact: bool) -> Result<Answer> {
    if form == Form::Gfx1100 {
        let mut options = TranslateOptions::default();
        options.exact = exact;
        let mut translated = reloom::translate(kernels, &options)?;
        return Ok(Answer { text: translated.units.pop().map(|unit| unit.bytes), reports: translated.reports });
    }
    let mut options = DecompileOptions::default();
    options.exact = exact;
    let mut decompiled = reloom::decompile(kernels, &options)?;
    Ok(Answer { text: decompiled.units.pop().map(|unit| unit.source.into()), reports: decompiled.reports })
}
