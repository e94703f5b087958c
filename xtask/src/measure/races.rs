//! Measures the race detector: what it says of right kernels, and of each with one barrier taken out.
//!
//! A barrier is surely needed if, without it and with the detector off, the kernel faults or gives another result.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use reloom::RunOptions;

use crate::cases::{launches_in, read_kernel, read_launch, read_ptx};

/// Ends a mutant's endless loop early.
const BUDGET: u64 = 50_000_000;

#[derive(Default)]
struct Counts {
    racy_cases: u32,
    /// With the detector, and without.
    times: [Duration; 2],
    /// Of the mutants whose barrier is surely needed and of the others: how many there are, and how many race.
    mutants: [[u32; 2]; 2],
}

fn measure(case: &Path, counts: &mut Counts) -> Result<()> {
    let (text, launch) = (read_ptx(case)?, read_launch(case)?);
    let run = |text: &str, races: bool| {
        let (kernel, mut options) = (read_kernel(text)?, RunOptions::default());
        (options.budget, options.races) = (BUDGET, races);
        let start = Instant::now();
        anyhow::Ok((reloom::run(&kernel, &launch, &options), start.elapsed()))
    };
    let [(watched, slow), (plain, fast)] = [run(&text, true)?, run(&text, false)?];
    let (warnings, expected) = (watched?.warnings, plain?.buffers);
    warnings.iter().for_each(|warning| println!("{}: {warning}", case.display()));
    counts.racy_cases += u32::from(!warnings.is_empty());
    counts.times = [counts.times[0] + slow, counts.times[1] + fast];
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    for at in (0..lines.len()).filter(|&at| ["bar.sync", "barrier.sync"].iter().any(|it| lines[at].starts_with(it))) {
        let mutant = [&lines[..at], &lines[at + 1..]].concat().join("\n");
        let [(watched, _), (plain, _)] = [run(&mutant, true)?, run(&mutant, false)?];
        let is_needed = !plain.is_ok_and(|it| it.buffers == expected);
        let is_found = watched.map_or_else(|it| it.to_string().contains("\nwarning: "), |it| !it.warnings.is_empty());
        if is_needed && !is_found {
            println!("{}: no race is found without the barrier at line {}", case.display(), at + 1);
        }
        let [all, found] = &mut counts.mutants[usize::from(!is_needed)];
        (*all, *found) = (*all + 1, *found + u32::from(is_found));
    }
    Ok(())
}

pub fn run(folders: &[PathBuf]) -> Result<()> {
    let (cases, mut counts) = (launches_in(folders)?, Counts::default());
    cases.iter().try_for_each(|case| measure(case, &mut counts))?;
    let Counts { racy_cases, times: [slow, fast], mutants: [[needed, needed_found], [others, others_found]] } = counts;
    println!("{racy_cases} of {} kernels have a race", cases.len());
    println!(
        "running takes {slow:.2?} with the detector and {fast:.2?} without: {:.1} times",
        slow.div_duration_f64(fast)
    );
    println!("without a barrier that is surely needed, {needed_found} of {needed} have a race");
    println!("without another, {others_found} of {others} have one");
    Ok(())
}
