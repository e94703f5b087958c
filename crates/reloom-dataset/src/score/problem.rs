//! All that is learnt from a row before any answer is looked at, so that several answers share it.

use std::io;
use std::sync::OnceLock;

use reloom::{Approximations, CheckOptions, CompileOptions, Diagnostic, Form, Kernel, Launch, Resources, Verdict};

use super::finding::{Evidence, Finding, Outcome};
use super::rdna3;
use crate::text::{amd, sass};
use crate::{Question, Result, Schema, blamed, brief};

pub struct Problem {
    pub schema: Schema,
    pub input: String,
    /// The reference as AMD's assembly, if it is for AMD and builds.
    pub assembly: String,
    /// For answers.
    pub compiler: CompileOptions,
    /// Empty if the input cannot be read.
    pub targets: Vec<Target>,
    /// Why no answer can be checked.
    pub obstacle: Option<Finding>,
}

/// One kernel of the input.
pub struct Target {
    pub kernel: Kernel,
    pub resources: Resources,
    /// Which of a thread's indices it reads.
    pub axes: [bool; 3],
    pub launch: Option<Launch>,
    /// The reference's kernel, if that is AMD's and can be read.
    pub model: Option<Kernel>,
    approximations: OnceLock<Vec<Approximations>>,
    /// Whether launches that reloom makes show the reference to be right.
    pub is_model_testable: OnceLock<bool>,
}

impl Problem {
    /// It is an error only if the machine or a tool fails. An architecture in `compiler` overrides the row's.
    pub fn new(schema: Schema, question: &Question, compiler: &CompileOptions) -> Result<Self> {
        let (mut nvcc, mut compiler) = (compiler.clone(), compiler.clone());
        nvcc.architecture.clone_from(&question.input_arch);
        compiler.architecture = compiler.architecture.or(question.answer_arch.clone());
        let assembly = match (schema, &question.reference) {
            (Schema::SassRdna3, Ok(text)) => rdna3::targeted(text, &compiler),
            _ => String::new(),
        };
        let input = question.input.clone().unwrap_or_default();
        let mut problem = Self { schema, input, assembly, compiler, targets: Vec::new(), obstacle: None };
        let kernels = match &question.input {
            Ok(text) => schema.read_input(text, &nvcc)?.map_err(|it| problem.refusal(&it)),
            Err(why) => Err(Outcome::Unreadable.because(why)),
        };
        if let (Schema::CudaHip, Ok(kernels), Ok(source)) = (schema, &kernels, &question.reference) {
            let names: Vec<String> = kernels.iter().map(Kernel::name).collect();
            problem.assembly = blamed(rdna3::compile_hip(source, &names, &problem.compiler))?.unwrap_or_default();
        }
        problem.obstacle = kernels.and_then(|it| problem.add_targets(&it, question.launch.as_deref())).err();
        Ok(problem)
    }

    /// Those of the input's kernels.
    pub fn names(&self) -> Vec<String> {
        self.targets.iter().map(|it| it.kernel.name()).collect()
    }

    fn add_targets(&mut self, kernels: &[Kernel], launch: Option<&str>) -> Result<(), Finding> {
        let no_file = |_: &str| Err(io::Error::other("a row's launch can name no file"));
        let launch = launch.map(|json| Launch::from_json("launch", json.as_bytes(), no_file)).transpose();
        let launch = launch.map_err(|it| Outcome::Unreadable.because(format!("in `launch`: {}", brief(&it))))?;
        for kernel in kernels {
            let resources = kernel.resources().map_err(|it| self.refusal(&it))?;
            let text: String = kernel.listing().into_iter().map(|it| it.text + "\n").collect();
            let axes = match kernel.form() {
                Form::Sass => sass::axes(&text, "SR_TID"),
                _ => ["%tid.x", "%tid.y", "%tid.z"].map(|it| text.contains(it)),
            };
            let is_its = |it: &Launch| {
                kernels.len() == 1 || it.kernel().is_some_and(|it| it == kernel.name() || it == kernel.symbol())
            };
            let model = rdna3::model(self, kernel, kernels.len());
            let (approximations, is_model_testable) = Default::default();
            let (kernel, launch) = (kernel.clone(), launch.clone().filter(is_its));
            self.targets.push(Target { kernel, resources, axes, launch, model, approximations, is_model_testable });
        }
        let lacks = |column: &str, name: &str| Err(Outcome::Incomplete.because(format!("`{column}` lacks `{name}`")));
        if let Some(name) = self.targets.iter().find_map(|it| it.resources.missing.as_ref()) {
            return lacks(self.schema.input(), name);
        }
        let undefined = amd::undefined(&self.assembly).next().filter(|_| self.schema == Schema::SassRdna3);
        undefined.map_or(Ok(()), |name| lacks(self.schema.reference(), name))
    }

    fn refusal(&self, error: &Diagnostic) -> Finding {
        let outcome = if error.is_about_omission() { Outcome::Incomplete } else { Outcome::Unreadable };
        outcome.because(format!("in `{}`: {}", self.schema.input(), brief(error)))
    }
}

/// The one of `kernels` that stands for `input`. Where the row has several, it must have the same name.
pub fn partner(input: &Kernel, kernels: &[Kernel], count: usize) -> Result<Kernel, Finding> {
    let found = input.partner(kernels).filter(|it| count == 1 || it.name() == input.name());
    found.cloned().ok_or_else(|| no_kernel(input))
}

pub fn no_kernel(input: &Kernel) -> Finding {
    Outcome::Invalid.because(format!("the answer has no kernel that stands for `{}`", input.name()))
}

impl Target {
    /// Compares a kernel with the input under one launch.
    pub fn under(&self, launch: &Launch, other: &Kernel) -> Result<Verdict> {
        let mut options = CheckOptions::default();
        options.launch = Some(launch.clone());
        reloom::check(&self.kernel, other, &options)
    }

    /// Takes `right` from an answer that only tests vouch for, if it is less accurate in a way that they cannot see.
    pub fn vet_accuracy(&self, answer: &Kernel, finding: Finding) -> Finding {
        if finding.evidence.is_none_or(|it| it == Evidence::Proof) {
            return finding;
        }
        let own = match answer.approximations() {
            Ok(own) => own,
            Err(error) => return Finding::undecided(&error),
        };
        let count = |kernel: &Kernel| kernel.approximations().unwrap_or_default();
        let models =
            self.approximations.get_or_init(|| [&self.kernel].into_iter().chain(&self.model).map(count).collect());
        if let Some(shortcut) = own.beyond(&models.iter().collect::<Vec<_>>()) {
            return Outcome::Undecided.because(format!("the answer has {shortcut} where the input is accurate"));
        }
        // Between two makers there is seldom a proof, so there the counts have to do.
        match own.mixed_in(&models[0]).filter(|_| answer.form() == self.kernel.form()) {
            Some(shortcut) => Outcome::Undecided.because(format!(
                "the input has {shortcut} in some places only, and the answer's are not proved the same"
            )),
            None => finding,
        }
    }
}
