//! Scores one answer. It is compiled within limits, and runs only in reloom's executor.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reloom::{CompileOptions, Compiled, Form, Kernel, Resources};
use serde::{Deserialize, Serialize};

use super::finding::{Evidence, Finding, Outcome};
use super::problem::{Problem, Target};
use super::{cuda, rdna3, text_metrics};
use crate::schema::{try_compiler, try_tool};
use crate::text::{self, amd, inline_assembly, libraries, replies};
use crate::{Cell, Question, Result, Schema, blamed, brief};

/// How many problems are remembered, and how many answers to each.
const REMEMBERED: usize = 32;

/// One answer's result. No field is null, since readers of JSON Lines take a column's type from its first rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub verdict: Outcome,
    pub reason: String,
    pub compiles: bool,
    /// Each of these three is `same`, `different`, or empty if either side does not say.
    pub launch_bounds: String,
    pub shared_memory: String,
    pub barriers: String,
    /// In tokens of source or instructions of RDNA3, and 0 where there is none.
    pub size: u64,
    pub reference_size: u64,
    /// In characters.
    pub input_length: u64,
    /// `proof`, `tests` or `launch` for a right answer, and otherwise empty.
    pub evidence: String,
    pub bleu: f64,
    pub chrf: f64,
    pub edit_similarity: f64,
}

/// Scores answers, from any number of threads. Those to one question share the work on its input.
pub struct Scorer {
    schema: Schema,
    compiler: CompileOptions,
    problems: Recent<Question, Arc<(Problem, ScoresByCode)>>,
}

type ScoresByCode = Recent<String, Score>;

/// The latest results of some work, which two threads never do for one key at once.
struct Recent<K, V>(Mutex<VecDeque<(K, Slot<V>)>>);
type Slot<V> = Arc<Mutex<Option<V>>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Clone + PartialEq, V: Clone> Recent<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    /// An error is not kept.
    fn get(&self, key: &K, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut all = lock(&self.0);
        let slot = all.iter().find(|(own, _)| own == key).map(|(_, slot)| slot.clone()).unwrap_or_else(|| {
            all.truncate(REMEMBERED - 1);
            all.push_front((key.clone(), Slot::default()));
            all[0].1.clone()
        });
        drop(all);
        let mut slot = lock(&slot);
        let value = slot.take().map_or_else(work, Ok)?;
        Ok(slot.insert(value).clone())
    }
}

/// What a compiler made of an answer.
enum Built {
    Cuda(Compiled),
    Amd(String),
}

impl Scorer {
    /// An architecture in `compiler` overrides those of the rows.
    pub fn new(schema: Schema, compiler: CompileOptions) -> Self {
        Self { schema, compiler, problems: Recent::new() }
    }

    /// Fails if a tool does not work, which would otherwise count against every answer.
    pub fn try_tools(&self) -> Result<()> {
        match self.schema {
            Schema::PtxCuda => try_compiler(Form::Ptx, &self.compiler),
            Schema::SassRdna3 => try_tool(&self.compiler, |options| rdna3::assemble("s_endpgm", options)),
            Schema::CudaHip => try_compiler(Form::Amdgpu, &self.compiler),
        }
    }

    /// It is an error only if the machine or a tool fails.
    pub fn score(&self, question: &Question, reply: &Cell) -> Result<Score> {
        self.score_with(question, reply, None)
    }

    /// `known` is some CUDA source, and what this scorer's compiler makes of it.
    pub(crate) fn score_with(
        &self,
        question: &Question,
        reply: &Cell,
        known: Option<(&str, &Compiled)>,
    ) -> Result<Score> {
        let study = || Ok(Arc::new((Problem::new(self.schema, question, &self.compiler)?, Recent::new())));
        let (problem, scores) = &*self.problems.get(question, study)?;
        let code = match reply {
            Ok(reply) if self.schema == Schema::SassRdna3 => replies::assembly(reply),
            Ok(reply) => replies::source(reply, &problem.names()),
            Err(why) => return Ok(score(problem, question, "", Err(why.clone()))),
        };
        scores.get(&code, || Ok(score(problem, question, &code, build(problem, &code, known)?)))
    }
}

/// Whether the reference agrees with the input under the row's launch, which runs every store. The rules then make it
/// right, and tests can vouch for other answers. A reference in CUDA builds to the input, so that is run only if it
/// `may_idle`: if it may have a store that never runs.
pub fn passes_launch(schema: Schema, question: &Question, compiler: &CompileOptions, may_idle: bool) -> Result<bool> {
    let problem = Problem::new(schema, question, compiler)?;
    let passes = |it: &Target| {
        let agrees = |other| it.launch.as_ref().is_some_and(|launch| Finding::of(it.under(launch, other)).is_right());
        match &it.model {
            Some(model) => agrees(model),
            None => schema == Schema::PtxCuda && (!may_idle || agrees(&it.kernel)),
        }
    };
    Ok(problem.obstacle.is_none() && problem.targets.iter().all(passes))
}

fn build(problem: &Problem, code: &str, known: Option<(&str, &Compiled)>) -> Result<Result<Built, String>> {
    let compiler = &problem.compiler;
    let built = match (problem.schema, known) {
        _ if code.trim().is_empty() => return Ok(Err("the answer is empty".into())),
        (Schema::PtxCuda, Some((source, compiled))) if source == code => Ok(Built::Cuda(compiled.clone())),
        (Schema::PtxCuda, _) => reloom::compile_cuda(&libraries::with_headers(code), compiler).map(Built::Cuda),
        (Schema::SassRdna3, _) => rdna3::assemble(code, compiler).map(|()| Built::Amd(rdna3::targeted(code, compiler))),
        (Schema::CudaHip, _) => rdna3::compile_hip(code, &problem.names(), compiler).map(Built::Amd),
    };
    Ok(blamed(built)?.map_err(|error| brief(&error)))
}

fn score(problem: &Problem, question: &Question, code: &str, built: Result<Built, String>) -> Score {
    let measure = if problem.schema == Schema::SassRdna3 { amd::instruction_count } else { text::cuda::size };
    let reference = question.reference.as_deref().unwrap_or_default();
    let [bleu, chrf, edit_similarity] = text_metrics::all(code, reference);
    let compiles = built.is_ok();
    let answer =
        built.map_err(|why| Outcome::Invalid.because(why)).and_then(|built| Ok((kernels(problem, &built)?, built)));
    let [launch_bounds, shared_memory, barriers] =
        schedule(problem, answer.as_ref().map_or(&[], |(kernels, _)| kernels));
    let Finding { outcome: verdict, reason, evidence } = match (problem.obstacle.clone(), answer) {
        (Some(finding), _) | (None, Err(finding)) => finding,
        (None, Ok((kernels, built))) => judge(problem, code, &kernels, &built),
    };
    Score {
        verdict,
        reason,
        compiles,
        launch_bounds,
        shared_memory,
        barriers,
        size: measure(code),
        reference_size: measure(reference),
        input_length: problem.input.chars().count() as u64,
        evidence: evidence.map_or("", Evidence::word).into(),
        bleu,
        chrf,
        edit_similarity,
    }
}

/// The answer's kernel for each target.
fn kernels(problem: &Problem, built: &Built) -> Result<Vec<Kernel>, Finding> {
    let targets = &problem.targets;
    match built {
        _ if targets.is_empty() => Ok(Vec::new()),
        Built::Cuda(compiled) => cuda::kernels(problem, compiled),
        Built::Amd(code) => targets.iter().map(|it| rdna3::kernel(problem, code, &it.kernel, targets.len())).collect(),
    }
}

/// The worst finding on any kernel.
fn judge(problem: &Problem, code: &str, kernels: &[Kernel], built: &Built) -> Finding {
    let objection = match built {
        Built::Cuda(compiled) => inline_assembly::objection(code, &compiled.expanded),
        Built::Amd(_) if problem.schema == Schema::SassRdna3 => None,
        Built::Amd(text) => (amd::inline_instructions(text) > amd::inline_instructions(&problem.assembly))
            .then(|| "it has inline assembly".into()),
    };
    if let Some(why) = objection {
        return Outcome::Invalid.because(format!("the answer is no translation: {why}"));
    }
    let mut worst: Option<Finding> = None;
    for (target, answer) in problem.targets.iter().zip(kernels) {
        let mut finding = match built {
            Built::Cuda(compiled) => cuda::judge(problem, target, answer, compiled),
            Built::Amd(text) => rdna3::judge(problem, target, answer, text),
        };
        if kernels.len() > 1 && !finding.reason.is_empty() {
            finding.reason = format!("`{}`: {}", target.kernel.name(), finding.reason);
        }
        let rank = |it: &Finding| (it.outcome, it.evidence, !it.reason.is_empty());
        worst = worst.filter(|it| rank(it) >= rank(&finding)).or(Some(finding));
    }
    worst.unwrap_or_else(|| Outcome::Unreadable.because("the input has no kernel"))
}

/// Whether the launch bounds, the shared memory and the barriers are the same in every kernel that shows them.
fn schedule(problem: &Problem, kernels: &[Kernel]) -> [String; 3] {
    let compare = |(target, answer): (&Target, &Kernel)| {
        // A bare listing shows less of the schedule than the reference, and the two makers drop different barriers.
        let is_cuda = problem.schema == Schema::PtxCuda;
        let model: Resources =
            if is_cuda { target.resources.clone() } else { target.model.as_ref()?.resources().ok()? };
        let own = answer.resources().ok()?;
        Some([
            (is_cuda || model.max_threads.and(own.max_threads).is_some())
                .then_some(own.max_threads == model.max_threads),
            own.shared_bytes.zip(model.shared_bytes).map(|(own, model)| own == model),
            Some(own.barriers == model.barriers),
        ])
    };
    let all: Vec<_> = problem.targets.iter().zip(kernels).filter_map(compare).collect();
    let agrees = |part: usize| all.iter().filter_map(|it| it[part]).reduce(|a, b| a && b);
    [0, 1, 2].map(|part| agrees(part).map_or("", |it| if it { "same" } else { "different" }).to_owned())
}
