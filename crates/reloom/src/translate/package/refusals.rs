//! Ranks the reasons for which kernels were refused, or their checks were undecided.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Outcome, Package};
use crate::Verdict;

/// The message without what is particular to one kernel: its name, its line numbers and its sizes.
fn reason(message: &str, kernel: &str) -> String {
    let general = message.lines().next().unwrap_or_default().replace(&format!("`{kernel}`"), "the kernel");
    let is_number = |word: &str| word.trim_end_matches(',').parse::<u64>().is_ok();
    let mut before = "";
    let words = general.trim_end_matches(':').split(' ').map(|word| {
        let is_particular = is_number(word) && matches!(std::mem::replace(&mut before, word), "line" | "has");
        before = word;
        if is_particular { word.replacen(word.trim_end_matches(','), "N", 1) } else { word.into() }
    });
    words.collect::<Vec<String>>().join(" ")
}

/// Each reason for a refusal, with how many kernels it stops.
pub fn ranked(package: &Package, gpu: &str) -> Vec<(String, usize)> {
    ranked_by(package, gpu, |it| it.refusal.as_deref())
}

pub(super) fn doubt(outcome: &Outcome) -> Option<&str> {
    if let Some(Verdict::Undecided(why)) = &outcome.verdict { Some(&why.reason) } else { None }
}

fn ranked_by(package: &Package, gpu: &str, message: fn(&Outcome) -> Option<&str>) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<String, usize>::new();
    for kernel in package.kernels() {
        if let Some(message) = kernel.outcomes.get(gpu).and_then(message) {
            *counts.entry(reason(message, &kernel.name)).or_default() += 1;
        }
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    ranked
}

pub fn summary(package: &Package) -> String {
    let (total, mut text) = (package.kernels().count(), String::new());
    let kernels = |reasons: &[(String, usize)]| reasons.iter().map(|(_, count)| count).sum::<usize>();
    // A reason may quote the input.
    let line = |(reason, count): &(String, usize)| format!("{count:>7}  {}\n", reason.replace(char::is_control, " "));
    for gpu in &package.gpus {
        let (refusals, doubts) = (ranked(package, gpu), ranked_by(package, gpu, doubt));
        text += &format!("{gpu}: {} of {total} kernels translated\n", total - kernels(&refusals));
        text.extend(refusals.iter().map(line));
        if !doubts.is_empty() {
            text += &format!("{gpu}: the check of {} is undecided\n", kernels(&doubts));
            text.extend(doubts.iter().map(line));
        }
    }
    text
}
