//! Judges CUDA source against PTX.

use reloom::{Cause, Compiled, Form, Input, Kernel, Verdict};

use super::finding::{Evidence, Finding, Outcome};
use super::problem::{Problem, Target, no_kernel, partner};
use crate::schema::read;
use crate::text::listings;

/// Each quarter of a multiprocessor has so many, for whole warps, and gives a thread a multiple of 8.
const REGISTERS_PER_QUARTER: u32 = 16384;

/// Why a check is undecided if the launches that it makes do not suit the input. None of it is the answer's doing.
const UNSUITED: [Cause; 3] = [Cause::Faults, Cause::UnreachedInFirst, Cause::NoEffects];

/// The answer's kernel for each target.
pub fn kernels(problem: &Problem, compiled: &Compiled) -> Result<Vec<Kernel>, Finding> {
    if !compiled.ptx.contains(".entry") {
        return Err(no_kernel(&problem.targets[0].kernel));
    }
    let kernels = read("the answer", &compiled.ptx, Form::Ptx).map_err(|it| Finding::undecided(&it))?;
    problem.targets.iter().map(|it| partner(&it.kernel, &kernels, problem.targets.len())).collect()
}

pub fn judge(problem: &Problem, target: &Target, answer: &Kernel, compiled: &Compiled) -> Finding {
    let input = &target.kernel;
    if answer.symbol() == input.symbol() && listings::has_ptx_kernel(&compiled.ptx, input.symbol(), &problem.input) {
        return Finding::right(Evidence::Proof);
    }
    if let Some(why) = answer.launch_obstacle(input).or_else(|| lack_of_registers(target, answer, compiled)) {
        return Outcome::Wrong.because(format!("the answer cannot be launched as the input is: it {why}"));
    }
    let finding = target.vet_accuracy(answer, compare(target, answer));
    // Tests give plenty of dynamic shared memory, and a host only what the input needs.
    let has_moved_shared =
        answer.resources().is_ok_and(|it| it.has_dynamic_shared && it.shared_bytes < target.resources.shared_bytes);
    if has_moved_shared && finding.evidence > Some(Evidence::Proof) {
        return Outcome::Undecided
            .because("the answer has less static shared memory, and may need more from its launch");
    }
    finding
}

fn compare(target: &Target, answer: &Kernel) -> Finding {
    let checked = reloom::check(&target.kernel, answer, &Default::default());
    let is_unsuited = matches!(&checked, Ok(Verdict::Undecided(why)) if UNSUITED.contains(&why.cause));
    let finding = Finding::of(checked);
    let is_settled = finding.outcome == Outcome::Wrong || finding.evidence == Some(Evidence::Proof);
    match target.launch.as_ref().filter(|_| !is_settled).map(|launch| Finding::of(target.under(launch, answer))) {
        Some(given) if given.outcome == Outcome::Wrong => given,
        Some(given) if given.is_right() && is_unsuited => Finding::right(Evidence::Launch),
        _ => finding,
    }
}

/// Without a launch bound, ptxas may give a thread more registers than a block of the input's size leaves it.
fn lack_of_registers(target: &Target, answer: &Kernel, compiled: &Compiled) -> Option<String> {
    let threads = target.resources.max_threads.or(target.launch.as_ref().map(|it| it.block().iter().product()))?;
    let listed = Input::read("the answer", &compiled.cubin).ok()?.list(&Default::default()).ok()?;
    let registers = listed.iter().find(|it| it.symbol == answer.symbol())?.registers?;
    let needed = u64::from(registers.next_multiple_of(8)) * 32 * u64::from(threads.div_ceil(32 * 4));
    (needed > REGISTERS_PER_QUARTER.into())
        .then(|| format!("has {registers} registers, too many for {threads} threads a block"))
}
