//! The source of two versions of a kernel, named alike so that only what changed differs.
//!
//! One new temporary renumbers all that follow it. So lines are first matched with their variables left out, and the
//! second version's variables then take the names that they have in the lines that match.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use reloom_mangling::readable;
use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

use super::same::plain_name;
use crate::tokens::{is_member, tokens};
use crate::{DecompileOptions, Form, Kernel, decompile};

const CONTEXT_LINES: usize = 3;

/// What is compared of two versions of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Texts {
    /// The second has the first's names for its variables, its symbols and its version's namespaces.
    pub sides: [String; 2],
    /// They are instructions and not CUDA.
    pub are_instructions: bool,
}

/// One row of two texts that are set side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffRow {
    /// The line of each text, counting from 1, unless that has a gap here.
    pub lines: [Option<u32>; 2],
    /// The two are not one line.
    pub is_changed: bool,
}

impl Texts {
    /// Also says why they are instructions, if they are.
    pub(super) fn of(kernels: [&Kernel; 2], options: &DecompileOptions) -> (Self, Option<String>) {
        let source = |side: usize| {
            let refused = |why: &str| format!("the {} is refused: {why}", ["first", "second"][side]);
            let mut decompiled = decompile(&[kernels[side].clone()], options).map_err(|it| refused(it.message()))?;
            let report = decompiled.reports.remove(0);
            match (report.error, decompiled.units.pop()) {
                (None, Some(unit)) => Ok((unit.source, report.variables.into_iter().map(|(_, name)| name).collect())),
                (error, _) => Err(refused(error.as_ref().map_or("", |it| it.message()))),
            }
        };
        match rayon::join(|| source(0), || source(1)) {
            (Ok((first, old)), Ok((second, new))) => {
                let second = with_symbols_of(kernels, &first, &second);
                let second = renamed(&second, &variable_names([&first, &second], [old, new]));
                (Self { sides: [first, second], are_instructions: false }, None)
            }
            (Err(why), _) | (_, Err(why)) => {
                let [first, second] = kernels.map(instructions);
                let second = second.replace(kernels[1].symbol(), kernels[0].symbol());
                (Self { sides: [first, second], are_instructions: true }, Some(why))
            }
        }
    }

    /// The hunks of a unified diff.
    pub fn unified(&self) -> String {
        let diff = TextDiff::configure().algorithm(Algorithm::Patience).diff_lines(&self.sides[0], &self.sides[1]);
        diff.unified_diff().context_radius(CONTEXT_LINES).to_string()
    }

    /// Every line of both, aligned as in [`Self::unified`].
    pub fn rows(&self) -> Vec<DiffRow> {
        let diff = TextDiff::configure().algorithm(Algorithm::Patience).diff_lines(&self.sides[0], &self.sides[1]);
        let rows = diff.ops().iter().flat_map(|operation| {
            let (tag, old, new) = operation.as_tag_tuple();
            (0..old.len().max(new.len())).map(move |at| DiffRow {
                lines: [&old, &new].map(|lines| lines.clone().nth(at).map(|line| line as u32 + 1)),
                is_changed: tag != DiffTag::Equal,
            })
        });
        rows.collect()
    }
}

/// Without addresses, which one new instruction would shift.
fn instructions(kernel: &Kernel) -> String {
    let lines = kernel.listing().into_iter().map(|line| {
        let text = line.text.trim();
        let after_address =
            text.strip_prefix("/*").and_then(|it| it.split_once("*/")).filter(|_| kernel.form() == Form::Sass);
        after_address.map_or(text, |(_, code)| code).split_whitespace().collect::<Vec<_>>().join(" ") + "\n"
    });
    lines.collect()
}

fn renamed(text: &str, names: &HashMap<String, String>) -> String {
    tokens(text).map(|token| names.get(token).map_or(token, String::as_str)).collect()
}

/// Gives `second` the symbols of `first` where only a version tells them apart, and that version's namespaces.
fn with_symbols_of(kernels: [&Kernel; 2], first: &str, second: &str) -> String {
    let words = |text| tokens(text).flat_map(|it: &str| it.split(|it| !readable::is_word(it))).collect::<HashSet<_>>();
    let (old, new) = (words(first), words(second));
    let only_old: BTreeMap<&str, String> =
        old.difference(&new).filter(|it| it.starts_with("_Z")).map(|&it| (it, plain_name(it))).collect();
    let by_name: HashMap<&str, &str> = only_old.iter().map(|(&symbol, name)| (name.as_str(), symbol)).collect();
    let mut names: HashMap<&str, &str> = HashMap::new();
    for &symbol in new.difference(&old).filter(|it| it.starts_with("_Z")) {
        names.extend(by_name.get(plain_name(symbol).as_str()).map(|&it| (symbol, it)));
    }
    let [old_name, new_name] = kernels.map(|it| reloom_mangling::demangle(it.symbol()).unwrap_or_default());
    let versions = readable::versions(&new_name).zip(readable::versions(&old_name));
    names.extend(versions.filter(|(_, earlier)| !new.contains(earlier)));
    // Symbols are in comments and literals too.
    let pieces = second.split_inclusive(|it| !readable::is_word(it)).flat_map(|piece| {
        let word = piece.trim_end_matches(|it| !readable::is_word(it));
        [names.get(word).copied().unwrap_or(word), &piece[word.len()..]]
    });
    pieces.collect()
}

/// New names for the second text's variables. No two get the same, and none gets a word that the text has otherwise.
fn variable_names(texts: [&str; 2], mut variables: [HashSet<String>; 2]) -> HashMap<String, String> {
    let lines = texts.map(|text| text.lines().map(|line| tokens(line).collect::<Vec<_>>()).collect::<Vec<_>>());
    for (own, lines) in variables.iter_mut().zip(&lines) {
        let members =
            lines.iter().flat_map(|line| (0..line.len()).filter(|&at| is_member(line, at)).map(|at| line[at]));
        members.for_each(|it| _ = own.remove(it));
    }
    let shapes = [0, 1].map(|side| {
        let shape = |line: &Vec<&str>| {
            line.iter().map(|&it| if variables[side].contains(it) { "$" } else { it.trim() }).collect::<String>()
        };
        lines[side].iter().map(shape).collect::<Vec<_>>()
    });
    let mut votes: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for (tag, old, new) in
        capture_diff_slices(Algorithm::Patience, &shapes[0], &shapes[1]).iter().map(|it| it.as_tag_tuple())
    {
        for places in old.zip(new).filter(|_| tag == DiffTag::Equal) {
            let [old, new] = [(0, places.0), (1, places.1)].map(|(side, at)| {
                lines[side][at].iter().copied().filter(|&it| variables[side].contains(it)).collect::<Vec<_>>()
            });
            new.into_iter().zip(old).for_each(|pair| *votes.entry(pair).or_default() += 1);
        }
    }
    let mut ranked: Vec<_> = votes.into_iter().collect();
    ranked.sort_by_key(|&((own, other), count)| (Reverse(count), own != other));
    let words = lines[1].iter().flatten().copied();
    let mut taken: HashSet<String> =
        words.clone().filter(|&it| !variables[1].contains(it)).map(str::to_owned).collect();
    let mut names = HashMap::new();
    for ((own, other), _) in ranked {
        if !names.contains_key(own) && taken.insert(other.into()) {
            names.insert(own.to_owned(), other.to_owned());
        }
    }
    for own in words.filter(|&it| variables[1].contains(it)) {
        if !names.contains_key(own) {
            let mut candidates = (1..).map(|number| if number == 1 { own.into() } else { format!("{own}_{number}") });
            names.extend(candidates.find(|it| taken.insert(it.clone())).map(|name| (own.to_owned(), name)));
        }
    }
    names
}
