//! Measures the share of answers that are proved, and ranks the causes of the rest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use reloom::{CheckOptions, DecompileOptions, Input, Kernel, Verdict};

use crate::cases::{files_in, read_kernels};

/// How many kernels are named for each cause.
const EXAMPLES: usize = 6;

/// A kernel, and why it is not proved if it is not.
struct Outcome {
    name: String,
    cause: Option<String>,
}

/// The obligation in a message, without the kernel's name or the line.
fn cause(message: &str) -> String {
    let obligation = message.split_once("proved: ").or(message.split_once("proof: ")).map_or(message, |(_, it)| it);
    obligation.split(", at line").next().unwrap_or(obligation).to_owned()
}

/// Builds the answer with nvcc, and asks `check` for a proof of that.
fn rebuild(kernel: &Kernel, source: &str) -> Result<Option<String>> {
    let built = Input::compile(Path::new("answer.cu"), source.as_bytes(), kernel.nvcc_architecture())?;
    let mut options = CheckOptions::default();
    options.prove = true;
    let others = built.kernels(&Default::default())?;
    Ok(match reloom::check_all(std::slice::from_ref(kernel), &others, &options)?.remove(0)? {
        Verdict::Same(_) => None,
        Verdict::Different(_) => Some("a launch tells them apart".into()),
        Verdict::Undecided(why) => Some(cause(&why)),
    })
}

fn measure(file: &Path, is_rebuilt: bool) -> Result<Vec<Outcome>> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let kernels = read_kernels(&stem, &fs::read(file)?)?;
    let mut options = DecompileOptions::default();
    options.separate = is_rebuilt;
    let decompiled = reloom::decompile(&kernels, &options)?;
    let mut units = decompiled.units.iter();
    let outcome = |(at, report): (usize, &reloom::Report)| {
        let was_wrong = report.warnings.iter().any(|it| it.message().contains("came out wrong"));
        let cause = match (&report.error, report.error.is_none().then(|| units.next()).flatten()) {
            (Some(_), _) => Some("the kernel is refused".into()),
            (None, Some(unit)) if is_rebuilt => rebuild(&report.kernel, &unit.source)?,
            (None, _) if was_wrong => Some("the first answer is refuted".into()),
            (None, _) => report.unproved.as_ref().map(|it| cause(it.message())),
        };
        Ok(Outcome { name: if kernels.len() == 1 { stem.to_string() } else { format!("{stem}#{at}") }, cause })
    };
    decompiled.reports.iter().enumerate().map(outcome).collect()
}

pub fn run(inputs: &[PathBuf], is_rebuilt: bool) -> Result<()> {
    for input in inputs {
        let files = if input.is_dir() {
            [files_in(input, "ptx")?, files_in(input, "cubin")?].concat()
        } else {
            vec![input.clone()]
        };
        ensure!(!files.is_empty(), "`{}` holds no PTX and no cubin", input.display());
        let outcomes: Vec<Vec<Outcome>> = files.par_iter().map(|it| measure(it, is_rebuilt)).collect::<Result<_>>()?;
        let (mut causes, total) =
            (BTreeMap::<String, Vec<String>>::new(), outcomes.iter().map(Vec::len).sum::<usize>());
        for Outcome { name, cause } in outcomes.into_iter().flatten() {
            cause.into_iter().for_each(|it| causes.entry(it).or_default().push(name.clone()));
        }
        let proved = total - causes.values().map(Vec::len).sum::<usize>();
        println!(
            "{}: {proved} of {total} proved ({:.1}%)",
            input.display(),
            100.0 * proved as f64 / total.max(1) as f64
        );
        let mut ranked: Vec<_> = causes.into_iter().collect();
        ranked.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
        for (cause, names) in ranked {
            println!("{:>5}  {cause}: {}", names.len(), names[..names.len().min(EXAMPLES)].join(" "));
        }
    }
    Ok(())
}
