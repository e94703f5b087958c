//! Scores one answer. It is compiled within limits, and runs only in reloom's executor.

use std::collections::BTreeSet;

use reloom::{CompileOptions, Diagnostic, Form, Kernel, Kind, Resources, Verdict};
use serde::{Deserialize, Serialize};

use crate::schema::read;
use crate::text::{amd, cuda, descriptor, directives, fences, sass};
use crate::{Cell, Result, Schema, brief};

/// Published answers start at `__global__`, whatever types they use.
const HEADERS: &str = "#include <cfloat>\n#include <cstdint>\n#include <cstdio>\n\
    #include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#line 1\n";

/// The cells that a score depends on.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub input: &'a Cell,
    pub reference: &'a Cell,
    pub answer: &'a Cell,
}

/// What became of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It behaves as the input does.
    Right,
    /// A launch tells it from the input.
    Wrong,
    /// It compiles, and neither could be shown.
    Undecided,
    /// It is null or empty, does not compile, or has no such kernel.
    Invalid,
    /// The row's input is null, empty or cannot be read.
    Unreadable,
    /// The row lacks data or a callee, so no answer can be checked.
    Incomplete,
}

/// One row's result. No field is null, since readers of JSON Lines take a column's type from its first rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Score {
    pub verdict: Outcome,
    pub reason: String,
    pub compiles: bool,
    /// Each of these three is `same`, `different`, or empty if either side does not say.
    pub launch_bounds: String,
    pub shared_memory: String,
    pub barriers: String,
    /// In tokens of CUDA or instructions of RDNA3, and 0 where there is none.
    pub size: u64,
    pub reference_size: u64,
    /// In characters.
    pub input_length: u64,
}

type Finding = (Outcome, String);

/// It is an error only if a tool is missing or does not run.
pub fn score_row(schema: Schema, row: Row, compiler: &CompileOptions) -> Result<Score> {
    let (marker, measure): (_, fn(&str) -> u64) = match schema {
        Schema::PtxCuda => ("__global__", cuda::size),
        Schema::SassRdna3 => ("s_endpgm", amd::instruction_count),
    };
    let code = row.answer.as_deref().map(|reply| fences::code(reply.trim_start_matches('\u{feff}'), marker));
    let built = match code {
        Ok(code) if code.trim().is_empty() => Err("the answer is empty".into()),
        Ok(code) => build(schema, code, compiler)?,
        Err(why) => Err(why.clone()),
    };
    let mut score = Score {
        verdict: Outcome::Invalid,
        reason: String::new(),
        compiles: built.is_ok(),
        launch_bounds: String::new(),
        shared_memory: String::new(),
        barriers: String::new(),
        size: code.map_or(0, measure),
        reference_size: row.reference.as_deref().map_or(0, measure),
        input_length: row.input.as_ref().map_or(0, |it| it.chars().count() as u64),
    };
    let finding = judge(schema, row, built, &mut score);
    (score.verdict, score.reason) = finding.unwrap_or_else(|early| early);
    Ok(score)
}

/// The text that reloom is to read, or why there is none.
fn build(schema: Schema, code: &str, compiler: &CompileOptions) -> Result<Result<String, String>> {
    let is_at_fault = |error: &Diagnostic| error.kind() != Kind::Unusable;
    let built = match schema {
        Schema::SassRdna3 => {
            // One function lacks its strings, whose names the assembler does not leave to the linker.
            let strings: BTreeSet<&str> = amd::undefined(code).filter(|it| it.starts_with(".L")).collect();
            let labels: String = strings.into_iter().map(|name| format!("{name}:\n")).collect();
            // One function names no chip, and the rules that it is held to depend on that.
            let gpu = compiler.architecture.as_deref().unwrap_or("gfx1100");
            let targeted = || format!("{code}\n.amdgcn_target \"amdgcn-amd-amdhsa--{gpu}\"\n");
            reloom::assemble_amd(&format!("{code}\n.section .rodata\n{labels}"), compiler).map(|()| targeted())
        }
        Schema::PtxCuda => reloom::compile(code, Form::Ptx, compiler).or_else(|error| {
            match is_at_fault(&error) && error.message().contains("is undefined") && !code.contains("#include") {
                true => reloom::compile(&format!("{HEADERS}{code}"), Form::Ptx, compiler),
                false => Err(error),
            }
        }),
    };
    match built {
        Err(error) if !is_at_fault(&error) => Err(error),
        built => Ok(built.map_err(|error| brief(&error))),
    }
}

pub(super) fn try_assembler(compiler: &CompileOptions) -> Result<()> {
    let built = build(Schema::SassRdna3, "s_endpgm", compiler)?;
    built.map(drop).map_err(|why| Diagnostic::unusable(format!("an empty kernel does not assemble: {why}")))
}

/// Fills in the schedule. An `Err` is a finding that was made before any run.
fn judge(schema: Schema, row: Row, built: Result<String, String>, score: &mut Score) -> Result<Finding, Finding> {
    let text = row.input.as_deref().map_err(|why| (Outcome::Unreadable, why.clone()))?;
    let (input, resources) = read_input(schema, text)?;
    let reference = row.reference.as_deref().ok().filter(|_| schema == Schema::SassRdna3).unwrap_or_default();
    let answer =
        built.map_err(|why| (Outcome::Invalid, why)).and_then(|code| Ok((read_answer(schema, &code, &input)?, code)));
    if let Some(own) = answer.as_ref().ok().and_then(|(answer, _)| answer.resources().ok()) {
        match schema {
            Schema::PtxCuda => score.compare_schedules(&own, &resources, true),
            // A bare listing shows less of the schedule than the reference, and the two makers drop different barriers.
            Schema::SassRdna3 => {
                let model = read_answer(schema, reference, &input).ok().and_then(|it| it.resources().ok());
                model.inspect(|model| {
                    score.compare_schedules(&own, model, model.max_threads.and(own.max_threads).is_some())
                });
            }
        }
    }
    if let Some(name) = resources.missing {
        return Err((Outcome::Incomplete, format!("`{}` lacks `{name}`", schema.input())));
    } else if let Some(name) = amd::undefined(reference).next() {
        return Err((Outcome::Incomplete, format!("`{}` lacks `{name}`", schema.reference())));
    }
    let (_, code) = answer?;
    let code = directives::without_launch_bound(&code);
    let answer = read_answer(schema, &code, &input)?;
    if schema == Schema::PtxCuda {
        return Ok(finding(reloom::check(&input, &answer, &Default::default()).map(|verdict| (verdict, None))));
    }
    // YAML has many spellings of a key, and a bound that stayed would hide threads from the check.
    if answer.resources().is_ok_and(|it| it.max_threads.is_some()) {
        return Err((Outcome::Undecided, "the check cannot set the answer's launch bound aside".into()));
    }
    let is_readable = |kernel: &Kernel| kernel.resources().is_ok();
    let described = |code: &str, kernel: &Kernel| -> Vec<Kernel> {
        let blocks = descriptor::candidates(code, kernel.symbol(), text, reference).into_iter();
        let blocks = blocks.filter(|_| !amd::has_descriptor(code));
        blocks
            .filter_map(|block| read_answer(schema, &format!("{code}{block}"), &input).ok())
            .filter(is_readable)
            .collect()
    };
    let model = read_answer(schema, reference, &input).ok();
    let model = model.and_then(|it| [it.clone()].into_iter().chain(described(reference, &it)).find(is_readable));
    let check = |answer: &Kernel| {
        finding(reloom::check_with_reference(
            &input,
            model.as_ref().unwrap_or(&input),
            answer,
            sass::axes(text, "SR_TID"),
        ))
    };
    let found = check(&answer);
    if let (Outcome::Right, _) = found {
        return Ok(found);
    }
    // A difference under a descriptor that was guessed proves nothing, so only agreement counts.
    Ok(described(&code, &answer).iter().map(check).find(|&(outcome, _)| outcome == Outcome::Right).unwrap_or(found))
}

fn read_input(schema: Schema, text: &str) -> Result<(Kernel, Resources), Finding> {
    let refused = |error: Diagnostic| {
        let outcome = if is_about_missing_data(error.message()) { Outcome::Incomplete } else { Outcome::Unreadable };
        (outcome, format!("in `{}`: {}", schema.input(), brief(&error)))
    };
    match &schema.read_input(text).map_err(refused)?[..] {
        [kernel] => Ok((kernel.clone(), kernel.resources().map_err(refused)?)),
        several => Err((Outcome::Unreadable, format!("`{}` has {} kernels, not one", schema.input(), several.len()))),
    }
}

/// A jump table that a listing lacks, or a name from outside the kernel that PTX does not declare.
fn is_about_missing_data(message: &str) -> bool {
    let is_local = message.starts_with("`%") || message.starts_with("`$L");
    message.starts_with("the listing lacks") || (message.ends_with("` is not declared") && !is_local)
}

fn read_answer(schema: Schema, code: &str, input: &Kernel) -> Result<Kernel, Finding> {
    let (form, marker) = if schema == Schema::PtxCuda { (Form::Ptx, ".entry") } else { (Form::Amdgpu, "s_endpgm") };
    let no_kernel = || (Outcome::Invalid, format!("the answer has no kernel that stands for `{}`", input.name()));
    if !code.contains(marker) {
        return Err(no_kernel());
    }
    if let Some(line) = directives::unfollowed(code).filter(|_| form == Form::Amdgpu) {
        return Err((Outcome::Undecided, format!("the check does not follow `{line}`")));
    }
    let kernels = read("the answer", code, form).map_err(|error| (Outcome::Undecided, brief(&error)))?;
    input.partner(&kernels).cloned().ok_or_else(no_kernel)
}

/// The verdict may hold for one shape of block only.
fn finding(checked: Result<(Verdict, Option<[u32; 3]>)>) -> Finding {
    match checked {
        Ok((Verdict::Same(_), None)) => (Outcome::Right, String::new()),
        Ok((Verdict::Same(_), Some([x, y, z]))) => (Outcome::Right, format!("in blocks of {x} x {y} x {z} threads")),
        Ok((Verdict::Different(it), _)) => {
            (Outcome::Wrong, format!("at {}, the input has {} and the answer {}", it.place, it.values[0], it.values[1]))
        }
        Ok((Verdict::Undecided(why), _)) => (Outcome::Undecided, why),
        Err(error) => (Outcome::Undecided, brief(&error)),
    }
}

impl Score {
    fn compare_schedules(&mut self, own: &Resources, model: &Resources, shows_bounds: bool) {
        let word = |agrees: Option<bool>| agrees.map_or("", |it| if it { "same" } else { "different" }).to_owned();
        self.launch_bounds = word(shows_bounds.then_some(own.max_threads == model.max_threads));
        self.shared_memory = word(own.shared_bytes.zip(model.shared_bytes).map(|(own, model)| own == model));
        self.barriers = word(Some(own.barriers == model.barriers));
    }
}
