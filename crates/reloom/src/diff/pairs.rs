//! Finds which kernel of one input stands for which of the other.

use std::collections::{HashMap, HashSet, VecDeque};

use rayon::prelude::*;
use reloom_mangling::readable;

use crate::input::Matching;
use crate::workers::on_workers;
use crate::{Diagnostic, Form, Input, Kernel, Listed, Selection};

/// The copies of one symbol on each side. One side may have none.
#[derive(Debug)]
pub(super) struct Pair {
    copies: [Vec<Kernel>; 2],
    /// Those among which each side chooses.
    pub compared: [Vec<Kernel>; 2],
}

impl Pair {
    pub fn must_be_read(&self) -> bool {
        let [first, second] = &self.compared;
        let is_same = first.len() == second.len() && first.iter().zip(second).all(|(a, b)| a.is_stored_as(b));
        !first.is_empty() && !second.is_empty() && !is_same
    }

    /// `taken` is one of a side's copies, outlined or loaded.
    pub fn listed(&self, side: usize, taken: &Kernel) -> Listed {
        let builds = || self.copies[side].iter().filter(|it| it.shares_module_with(taken));
        let build = |form: Form| builds().find(|it| it.form() == form && it.architecture() == taken.architecture());
        let mut listed = build(taken.form()).unwrap_or(taken).listed(taken.name());
        if let Some(assembled) = build(Form::Sass).filter(|_| taken.form() == Form::Ptx) {
            let Listed { registers, shared_bytes, .. } = assembled.listed(String::new());
            (listed.registers, listed.shared_bytes) = (registers, shared_bytes);
        }
        listed.shared_bytes = listed.shared_bytes.or_else(|| taken.static_shared_bytes());
        listed
    }
}

/// What must be equal in each round.
fn keys(symbol: &str) -> [String; 4] {
    let [declaration, name] = [reloom_mangling::demangle, reloom_mangling::name]
        .map(|read| read(symbol).map_or(symbol.into(), |it| readable::unversioned(&it)));
    let family = readable::family(&name);
    [symbol.into(), declaration, name, family]
}

/// In which rounds a kernel must also be the only such one that is left on its side.
const MUST_BE_ALONE: [bool; 4] = [false, false, true, true];

fn by_symbol(copies: &[Kernel]) -> Vec<Vec<Kernel>> {
    let (mut sets, mut places) = (Vec::<Vec<Kernel>>::new(), HashMap::new());
    for copy in copies {
        let place = *places.entry(copy.symbol()).or_insert(sets.len());
        sets.resize_with(sets.len().max(place + 1), Vec::new);
        sets[place].push(copy.clone());
    }
    sets
}

pub(super) fn pair(sides: &[Matching; 2]) -> Result<Vec<Pair>, Diagnostic> {
    let sets = sides.each_ref().map(|it| by_symbol(&it.copies));
    let keys: [Vec<[String; 4]>; 2] =
        on_workers(|| Ok(sets.each_ref().map(|side| side.par_iter().map(|it| keys(it[0].symbol())).collect())))?;
    let (mut partners, mut is_taken) = (vec![None; sets[0].len()], vec![false; sets[1].len()]);
    for (round, must_be_alone) in MUST_BE_ALONE.into_iter().enumerate() {
        let mut left: HashMap<&str, [VecDeque<usize>; 2]> = HashMap::new();
        for (side, at) in (0..2).flat_map(|side| (0..sets[side].len()).map(move |at| (side, at))) {
            let is_paired = if side == 0 { partners[at].is_some() } else { is_taken[at] };
            if !is_paired {
                left.entry(&keys[side][at][round]).or_default()[side].push_back(at);
            }
        }
        for [first, second] in left.into_values().filter(|it| !must_be_alone || it.iter().all(|it| it.len() == 1)) {
            first.into_iter().zip(second).for_each(|(a, b)| (partners[a], is_taken[b]) = (Some(b), true));
        }
    }
    if sets.iter().all(|it| it.len() == 1) {
        (partners[0], is_taken[0]) = (Some(0), true);
    }
    let kept = sets[0]
        .iter()
        .zip(partners)
        .map(|(it, partner)| [it.clone(), partner.map_or(Vec::new(), |at| sets[1][at].clone())]);
    let added = sets[1].iter().zip(is_taken).filter(|(_, is_taken)| !is_taken).map(|(it, _)| [Vec::new(), it.clone()]);
    Ok(kept.chain(added).map(|copies| Pair { compared: copies.clone(), copies }).collect())
}

/// It is an error only if neither side has a kernel that matches.
pub(super) fn keep_matching(
    pairs: &mut Vec<Pair>,
    inputs: [&Input; 2],
    selections: &[Selection; 2],
) -> Result<(), Diagnostic> {
    let mut found = Vec::new();
    for side in (0..2).filter(|&side| selections[side].kernel.is_some()) {
        let listed = inputs[side].list(&selections[side]);
        found.push(listed.map(|it| (side, it.into_iter().map(|it| it.symbol).collect::<HashSet<_>>())));
    }
    if found.iter().all(Result::is_err) {
        return found.into_iter().try_for_each(|it| it.map(drop));
    }
    let matches = |pair: &Pair, (side, symbols): &(usize, HashSet<String>)| {
        pair.copies[*side].first().is_some_and(|it| symbols.contains(it.symbol()))
    };
    pairs.retain(|pair| found.iter().flatten().any(|it| matches(pair, it)));
    Ok(())
}

/// Like is compared with like, so that a new architecture in a release does not make every kernel seem changed.
pub(super) fn keep_common_copies(pair: &mut Pair) {
    let build = |copy: &Kernel| (copy.form(), copy.architecture().map(str::to_owned));
    let [first, second] =
        pair.copies.each_ref().map(|it| it.iter().filter(|it| !it.is_known_stub()).map(build).collect::<HashSet<_>>());
    let is_common = |copy: &Kernel| first.contains(&build(copy)) && second.contains(&build(copy));
    // Each of a symbol's `static` kernels must keep a copy.
    let keeps_all = |side: &Vec<Kernel>| {
        side.iter().all(|it| side.iter().any(|other| other.shares_module_with(it) && is_common(other)))
    };
    if pair.copies.iter().all(keeps_all) && !first.is_disjoint(&second) {
        pair.compared.iter_mut().for_each(|side| side.retain(is_common));
    }
}
