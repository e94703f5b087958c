//! Ranks the reasons for which kernels were refused.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Package;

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

/// Each reason, with how many kernels it stops.
pub fn ranked(package: &Package, gpu: &str) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<String, usize>::new();
    for kernel in package.kernels() {
        if let Some(message) = kernel.outcomes.get(gpu).and_then(|it| it.refusal.as_ref()) {
            *counts.entry(reason(message, &kernel.name)).or_default() += 1;
        }
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    ranked
}

pub fn summary(package: &Package) -> String {
    let (total, mut text) = (package.kernels().count(), String::new());
    for gpu in &package.gpus {
        let reasons = ranked(package, gpu);
        let refused: usize = reasons.iter().map(|(_, count)| count).sum();
        text += &format!("{gpu}: {} of {total} kernels translated\n", total - refused);
        // A reason may quote the input.
        let printable = |reason: &str| reason.replace(char::is_control, " ");
        text.extend(reasons.iter().map(|(reason, count)| format!("{count:>7}  {}\n", printable(reason))));
    }
    text
}
