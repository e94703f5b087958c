//! Measures how many one-fault mutants `check` misses when it has no launch file.
//!
//! A case is a launch `NAME.json` beside `NAME.ptx` or `NAME.cu`. A mutant counts if, under that launch, it faults or
//! changes a single bit of the result.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use reloom::{Kernel, RunOptions, Verdict};

use crate::cases::{launches_in, read_kernel, read_launch, read_ptx};

/// How many mutants of each kind are tried in each case.
const TRIES: usize = 2;
/// Ends a mutant's endless loop early.
const BUDGET: u64 = 50_000_000;

const OPERATORS: &[(&str, &str)] = &[
    ("add.", "sub."),
    ("sub.", "add."),
    ("mul.lo.", "add."),
    ("mul.f", "add.f"),
    ("div.rn.", "mul.rn."),
    ("div.s", "rem.s"),
    ("div.u", "rem.u"),
    ("rem.", "div."),
    ("min.", "max."),
    ("max.", "min."),
    ("and.", "or."),
    ("or.", "and."),
    ("xor.", "or."),
    ("shl.b", "shr.u"),
    ("shr.u", "shl.b"),
    ("shr.s", "shr.u"),
    ("neg.", "abs."),
    ("abs.", "neg."),
];

const PREDICATES: &[(&str, &str)] = &[
    ("setp.lt", "setp.le"),
    ("setp.le", "setp.lt"),
    ("setp.gt", "setp.ge"),
    ("setp.ge", "setp.gt"),
    ("setp.eq", "setp.ne"),
    ("setp.ne", "setp.eq"),
    ("@%", "@!%"),
    ("@!%", "@%"),
];

/// Changes one instruction, if it is of the right sort.
type Mutation = fn(&str) -> Option<String>;

const KINDS: [(&str, Mutation); 4] = [
    ("operator", |line| swap(line, OPERATORS)),
    ("constant", change_constant),
    ("predicate", |line| swap(line, PREDICATES)),
    ("barrier", |line| (line.starts_with("bar.sync") || line.starts_with("barrier.sync")).then(String::new)),
];

fn swap(line: &str, table: &[(&str, &str)]) -> Option<String> {
    table.iter().find_map(|(old, new)| Some(format!("{new}{}", line.strip_prefix(old)?)))
}

/// Adds one to an integer that ends the line, or flips the top bit of a float's fraction.
fn change_constant(line: &str) -> Option<String> {
    let (front, last) = line.strip_suffix(';')?.rsplit_once(", ")?;
    let changed = match last.split_at_checked(2) {
        Some(("0f", digits)) => format!("0f{:08X}", u32::from_str_radix(digits, 16).ok()? ^ 1 << 22),
        Some(("0d", digits)) => format!("0d{:016X}", u64::from_str_radix(digits, 16).ok()? ^ 1 << 51),
        _ => last.parse::<i64>().ok()?.wrapping_add(1).to_string(),
    };
    Some(format!("{front}, {changed};"))
}

/// The kind and the verdict of each mutant that counts.
fn measure(case: &Path) -> Result<Vec<(&'static str, &'static str)>> {
    let (text, name) = (read_ptx(case)?, case.file_stem().unwrap_or_default().to_string_lossy());
    let launch = read_launch(case)?;
    let mut options = RunOptions::default();
    (options.budget, options.races) = (BUDGET, false);
    let result =
        |kernel: &Kernel| reloom::run(kernel, &launch, &options).map(|output| (output.buffers, output.printed));
    let original = read_kernel(&text)?;
    let (expected, lines) = (result(&original)?, text.lines().map(str::trim).collect::<Vec<_>>());
    let mut verdicts = Vec::new();
    for (kind, mutate) in KINDS {
        let mut sites: Vec<(usize, String)> =
            lines.iter().enumerate().filter_map(|(at, line)| Some((at, mutate(line)?))).collect();
        sites.sort_by_cached_key(|(at, _)| {
            let mut hasher = DefaultHasher::new();
            (&name, at).hash(&mut hasher);
            hasher.finish()
        });
        for (at, changed) in sites.iter().take(TRIES) {
            let mutant = read_kernel(&[&lines[..*at], &[changed], &lines[at + 1..]].concat().join("\n"))?;
            // A mutant that is not valid PTX has no verdict.
            if result(&mutant).ok().as_ref() != Some(&expected)
                && let Ok(verdict) = reloom::check(&original, &mutant, &Default::default())
            {
                if !matches!(verdict, Verdict::Different(_)) {
                    println!("{name}:{}: `{}` to `{changed}`: {verdict}", at + 1, lines[*at]);
                }
                verdicts.push((kind, verdict.word()));
            }
        }
    }
    Ok(verdicts)
}

pub fn run(folders: &[PathBuf]) -> Result<()> {
    let cases = launches_in(folders)?;
    let measured =
        |case: &PathBuf| measure(case).inspect_err(|error| eprintln!("{} is left out: {error}", case.display()));
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    for (kind, verdict) in cases.par_iter().flat_map_iter(measured).flatten_iter().collect::<Vec<_>>() {
        *counts.entry((kind, verdict)).or_default() += 1;
        *counts.entry(("all", verdict)).or_default() += 1;
    }
    println!("\n{:<10} {:>8} {:>10} {:>10} {:>6}", "kind", "mutants", "different", "undecided", "same");
    for kind in KINDS.map(|(kind, _)| kind).into_iter().chain(["all"]) {
        let [different, undecided, same] =
            ["different", "undecided", "same"].map(|it| counts.get(&(kind, it)).copied().unwrap_or(0));
        let total = different + undecided + same;
        let share = 100.0 * f64::from(same) / f64::from(total.max(1));
        println!("{kind:<10} {total:>8} {different:>10} {undecided:>10} {same:>6}  {share:.1}%");
    }
    Ok(())
}
