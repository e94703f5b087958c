//! Judges AMD's assembly, as an answer has it or as clang makes it of HIP, against SASS or PTX.

use std::collections::BTreeSet;

use reloom::{CheckOptions, CompileOptions, Form, Kernel, Launch, Verdict};

use super::finding::{Evidence, Finding, Outcome};
use super::problem::{Problem, Target, no_kernel, partner};
use crate::schema::read;
use crate::text::slices::{Keep, Outline};
use crate::text::{amd, descriptor, directives};
use crate::{Result, Schema, blamed};

const MAX_THREADS: u32 = 1024;

pub fn assemble(code: &str, compiler: &CompileOptions) -> Result<()> {
    // One function lacks its strings, whose names the assembler does not leave to the linker.
    let strings: BTreeSet<&str> = amd::undefined(code).filter(|it| it.starts_with(".L")).collect();
    let labels: String = strings.into_iter().map(|name| format!("{name}:\n")).collect();
    reloom::assemble_amd(&format!("{code}\n.section .rodata\n{labels}"), compiler)
}

/// One function names no chip, and the rules that it is held to depend on that.
pub fn targeted(code: &str, compiler: &CompileOptions) -> String {
    let gpu = compiler.architecture.as_deref().unwrap_or(reloom::GPUS[0]);
    format!("{code}\n.amdgcn_target \"amdgcn-amd-amdhsa--{gpu}\"\n")
}

/// HIP's headers for the host may not be installed, so a program that does not build is cut down to these kernels.
pub fn compile_hip(source: &str, kernels: &[String], compiler: &CompileOptions) -> Result<String> {
    blamed(reloom::compile_hip(source, compiler))?.or_else(|error| {
        let outline = Outline::of(source);
        let slice = outline.slice(kernels, Keep::Doubtful);
        if slice == outline.whole() || !slice.contains("__global__") {
            Err(error)
        } else {
            reloom::compile_hip(&slice, compiler)
        }
    })
}

/// The kernel of `code` that stands for `input`, which is one of `count`.
pub fn kernel(problem: &Problem, code: &str, input: &Kernel, count: usize) -> Result<Kernel, Finding> {
    if !code.contains("s_endpgm") {
        return Err(no_kernel(input));
    } else if let Some(line) = directives::unfollowed(code).filter(|_| problem.schema == Schema::SassRdna3) {
        return Err(Outcome::Undecided.because(format!("the check does not follow `{line}`")));
    }
    partner(input, &read("the answer", code, Form::Amdgpu).map_err(|it| Finding::undecided(&it))?, count)
}

fn is_readable(kernel: &Kernel) -> bool {
    kernel.resources().is_ok()
}

/// A kernel that lacks its descriptor, under each that it may be meant for.
fn described(problem: &Problem, code: &str, bare: &Kernel, input: &Kernel, count: usize) -> Vec<Kernel> {
    if amd::has_descriptor(code) {
        return Vec::new();
    }
    let blocks = descriptor::candidates(code, bare.symbol(), &problem.input, &problem.assembly).into_iter();
    blocks
        .filter_map(|block| kernel(problem, &format!("{code}{block}"), input, count).ok())
        .filter(is_readable)
        .collect()
}

/// The reference's kernel.
pub fn model(problem: &Problem, input: &Kernel, count: usize) -> Option<Kernel> {
    let bare = kernel(problem, &problem.assembly, input, count).ok()?;
    [bare.clone()].into_iter().chain(described(problem, &problem.assembly, &bare, input, count)).find(is_readable)
}

/// `given` is the kernel as `code` has it.
pub fn judge(problem: &Problem, target: &Target, given: &Kernel, code: &str) -> Finding {
    if let Some(why) = hidden(target, given, code, &problem.assembly).filter(|_| problem.schema == Schema::SassRdna3) {
        return Outcome::Invalid.because(why);
    }
    let (code, count) = (directives::without_launch_bound(code), problem.targets.len());
    let answer = match kernel(problem, &code, &target.kernel, count) {
        Ok(answer) => answer,
        Err(finding) => return finding,
    };
    // YAML has many spellings of a key, and a bound that stayed would hide threads from the check.
    if answer.resources().is_ok_and(|it| it.max_threads.is_some()) {
        return Outcome::Undecided.because("the check cannot set the answer's launch bound aside");
    }
    let check = |answer: &Kernel| {
        let (finding, block) = compare(target, answer);
        let finding = too_few_threads(target, given, block).filter(|_| finding.is_right()).unwrap_or(finding);
        target.vet_accuracy(answer, finding).in_blocks(block)
    };
    let found = check(&answer);
    if found.is_right() {
        return found;
    }
    // A difference under a descriptor that was guessed proves nothing, so only agreement counts.
    described(problem, &code, &answer, &target.kernel, count).iter().map(check).find(Finding::is_right).unwrap_or(found)
}

/// Why a host that looks for the input's kernel would not find this one.
fn hidden(target: &Target, answer: &Kernel, code: &str, reference: &str) -> Option<String> {
    let (symbol, wanted) = (answer.symbol(), target.model.as_ref().unwrap_or(&target.kernel).symbol());
    // HIP mangles some types otherwise, so without a reference the name has to do.
    let is_known = [wanted, target.kernel.symbol()].contains(&symbol)
        || (target.model.is_none() && answer.name() == target.kernel.name());
    if !is_known && code.contains(&format!("{symbol}:")) {
        return Some(format!("the answer's kernel is `{symbol}`, and a host would look for `{wanted}`"));
    }
    let must_export = amd::has_descriptor(code) && (target.model.is_none() || amd::exports(reference, wanted));
    (must_export && !amd::exports(code, symbol))
        .then(|| format!("`{symbol}` is not `.globl`, so a host would not find it"))
}

fn too_few_threads(target: &Target, answer: &Kernel, block: Option<[u32; 3]>) -> Option<Finding> {
    let bound = |kernel: &Kernel| kernel.resources().ok()?.max_threads;
    let is_ptx = target.kernel.form() == Form::Ptx;
    let known = if is_ptx {
        Some(target.resources.max_threads.unwrap_or(MAX_THREADS))
    } else {
        target.model.as_ref().and_then(bound)
    };
    let (own, wanted) = (bound(answer)?, known.or(block.map(|it| it.iter().product())).unwrap_or(MAX_THREADS));
    let outcome = if known.is_some() { Outcome::Wrong } else { Outcome::Undecided };
    (own < wanted).then(|| {
        outcome
            .because(format!("the answer allows {own} threads a block, and the input is launched with up to {wanted}"))
    })
}

/// The finding may hold for one shape of block only.
fn compare(target: &Target, answer: &Kernel) -> (Finding, Option<[u32; 3]>) {
    let model = target.model.as_ref().unwrap_or(&target.kernel);
    if let Some(launch) = &target.launch {
        return (with_launch(target, model, answer, launch), Some(launch.block()));
    }
    match reloom::check_with_reference(&target.kernel, model, answer, target.axes) {
        Ok((verdict, block)) => (Finding::of(Ok(verdict)), block),
        Err(error) => (Finding::undecided(&error), None),
    }
}

/// The row's launch gives the block. It decides alone only if other launches cannot show the reference to be right.
fn with_launch(target: &Target, model: &Kernel, answer: &Kernel, launch: &Launch) -> Finding {
    let fairly = |checked: Result<Verdict>| match checked {
        Ok(Verdict::Different(it)) if matches!(target.under(&it.launch, model), Ok(Verdict::Different(_)) | Err(_)) => {
            Outcome::Undecided.because(format!("the reference differs from the input too, as at {}", it.place))
        }
        _ => Finding::of(checked),
    };
    let given = fairly(target.under(launch, answer));
    if given.outcome == Outcome::Wrong {
        return given;
    }
    let check =
        |other: &Kernel| reloom::check(&target.kernel, other, &CheckOptions::default().with_block(launch.block()));
    let finding = fairly(check(answer));
    let is_testable = || *target.is_model_testable.get_or_init(|| Finding::of(check(model)).is_right());
    if finding.outcome == Outcome::Undecided && given.is_right() && !is_testable() {
        Finding::right(Evidence::Launch)
    } else {
        finding
    }
}
