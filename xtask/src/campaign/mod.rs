//! The differential campaign: random kernels through the real compilers and reloom, against their source's CPU build.

mod build;
mod compare;
mod finding;
mod reduce;
mod reference;
mod summary;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use build::{Flavour, Form};
use clap::Parser;
use compare::{Batch, Stage};
use finding::Finding;
use rayon::prelude::*;
use reloom_generate::general;
use summary::Summary;

#[derive(Parser)]
pub struct Options {
    /// The first kernel's seed; the others count up from it
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// How many kernels to make
    #[arg(long, default_value_t = 100)]
    count: u32,
    /// The forms that each kernel is tried in
    #[arg(long, value_delimiter = ',', default_value = "ptx,sm_80,sm_90,sm_120,gfx1100")]
    forms: Vec<Form>,
    /// The flavours that the files take in turn
    #[arg(long, value_delimiter = ',', default_value = DEFAULT_FLAVOURS)]
    flavours: Vec<Flavour>,
    /// How many kernels share a file
    #[arg(long, value_name = "N", default_value = "50")]
    per_file: NonZeroUsize,
    /// About how many statements a kernel has
    #[arg(long, value_name = "N", default_value_t = 8)]
    size: u32,
    /// How many threads to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Save each wrong kernel's first form in a folder under this one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Save refused kernels too
    #[arg(long, requires = "out")]
    refusals: bool,
    /// Shrink each kernel before saving it, for at most this many rounds
    #[arg(long, value_name = "ROUNDS", requires = "out", default_value_t = 0)]
    reduce: usize,
}

/// Half of the files are built as most code is.
const DEFAULT_FLAVOURS: &str = "default,fast-math,default,rdc,default,ptxas-o0,default,cicc-o0,default,debug";

pub fn run(options: &Options) -> Result<Summary> {
    let threads = options.jobs.map_or_else(std::thread::available_parallelism, Ok)?;
    reloom::with_threads(threads, || {
        let mut summary = try_all(options)?;
        if let Some(folder) = &options.out {
            let mut saved: Vec<&mut Finding> =
                summary.findings.iter_mut().filter(|it| options.refusals || !it.failure.is_refusal).collect();
            saved.sort_by_key(|it| it.case.tag.clone());
            saved.dedup_by_key(|it| it.case.tag.clone());
            saved.into_par_iter().try_for_each(|it| it.reduce(options.reduce).and_then(|()| it.save(folder)))?;
        }
        Ok(summary)
    })?
}

fn try_all(options: &Options) -> Result<Summary> {
    let (start, per_file) = (u64::from(options.seed), options.per_file.get());
    let end = start + u64::from(options.count);
    let seeds = (start..end).step_by(per_file).map(|first| first..end.min(first.saturating_add(per_file as u64)));
    let files: Vec<(Range<u64>, Flavour)> = seeds.zip(options.flavours.iter().copied().cycle()).collect();
    let work = |(seeds, flavour): &(Range<u64>, Flavour)| -> Result<Option<Vec<Finding>>> {
        let label = format!("seeds {} to {}, {flavour}", seeds.start, seeds.end - 1);
        let findings = match try_file(seeds.clone(), *flavour, options) {
            Err(error) if error.is::<build::Crash>() => {
                eprintln!("{label}: not counted, since {error}");
                return Ok(None);
            }
            result => result.with_context(|| label.clone())?,
        };
        let refused = findings.iter().filter(|it| it.failure.is_refusal).count();
        eprintln!("{label}: {} wrong, {refused} refused", findings.len() - refused);
        Ok(Some(findings))
    };
    let tried: Vec<Option<Vec<Finding>>> = files.par_iter().with_max_len(1).map(work).collect::<Result<_>>()?;
    let mut summary = Summary::default();
    for ((seeds, flavour), findings) in files.into_iter().zip(tried) {
        let Some(findings) = findings else { continue };
        summary.findings.extend(findings);
        for &form in &options.forms {
            *summary.kernels.entry((form, flavour)).or_default() += seeds.clone().count();
        }
    }
    Ok(summary)
}

fn try_file(seeds: Range<u64>, flavour: Flavour, options: &Options) -> Result<Vec<Finding>> {
    let settings =
        general::Settings { size: options.size, is_fast_math: flavour == Flavour::FastMath, is_plain: false };
    let mut batch = Batch::new(seeds.map(|seed| general::case(seed, settings)).collect(), flavour)?;
    let (mut findings, file) = (Vec::new(), Arc::<[_]>::from(&batch.cases[..]));
    for &form in &options.forms {
        let read = batch.read(form)?;
        let outcomes = batch.outcomes(&read, form, Stage::Answer)?;
        let is_wrong_answer =
            |index: usize| outcomes[index].as_ref().is_err_and(|it| it.stage == Stage::Answer && !it.is_refusal);
        let mut exact = outcomes.clone();
        let mut suspects = read.unwrap_or_default();
        suspects.retain(|kernel| batch.index_of(kernel).is_ok_and(is_wrong_answer));
        batch.judge_answers(&suspects, form, true, &mut exact)?;
        for (index, outcome) in outcomes.iter().enumerate() {
            let Err(failure) = outcome.clone() else { continue };
            let is_right_when_exact = is_wrong_answer(index).then(|| exact[index].is_ok());
            let (case, file) = (file[index].clone(), file.clone());
            findings.push(Finding { case, file, flavour, form, failure, is_right_when_exact });
        }
    }
    Ok(findings)
}
