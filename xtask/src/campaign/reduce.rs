//! Shrinks a failing case. A compiler is slow to start, so each round tries many edits in one file.

use std::collections::HashSet;

use anyhow::Result;

use reloom_generate::case::Case;
use reloom_generate::syntax::{Edit, Node};

const EDITS_PER_ROUND: usize = 24;

/// `fails` says which of some cases still fail in the same way.
pub fn reduce(mut case: Case, rounds: usize, fails: impl Fn(Vec<Case>) -> Result<Vec<bool>>) -> Result<Case> {
    let mut tried: HashSet<Edit> = HashSet::new();
    for _ in 0..rounds {
        let untried = case.program.edits().into_iter().filter(|edit| !tried.contains(edit));
        let edits: Vec<Edit> = untried.take(EDITS_PER_ROUND).collect();
        if edits.is_empty() {
            break;
        }
        let verdicts = fails(variants(&case, edits.iter().map(|edit| case.program.edited([edit]))))?;
        let mut harmless = Vec::new();
        for (edit, still_fails) in edits.into_iter().zip(verdicts) {
            match still_fails {
                true => harmless.push(edit),
                false => _ = tried.insert(edit),
            }
        }
        // Edits that are harmless alone need not be so together.
        let mut count = harmless.len();
        if count > 1 {
            let prefixes = (2..=count).map(|count| case.program.edited(&harmless[..count]));
            count = fails(variants(&case, prefixes))?.iter().rposition(|&fails| fails).map_or(1, |last| last + 2);
        }
        case.program = case.program.edited(&harmless[..count]);
    }
    Ok(case)
}

fn variants(case: &Case, programs: impl Iterator<Item = Node>) -> Vec<Case> {
    let variant = |(index, program)| Case { tag: format!("{}_{index}", case.tag), program, ..case.clone() };
    programs.enumerate().map(variant).collect()
}
