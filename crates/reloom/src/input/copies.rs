//! The choice among the copies of each kernel.
//!
//! A source file is often built for several architectures, as PTX and as machine code. The kernels of one symbol in
//! those modules are copies of one kernel. In another source file that symbol may be another kernel, as a `static` one is.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use reloom_ir::graph::Module;

use super::stubs::Work;
use super::{Form, Input, Kernel};
use crate::copy::fingerprint;
use crate::{Diagnostic, Kind};

/// A source file, which one or more modules were built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TranslationUnit(u64);

impl TranslationUnit {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// One for each module, which comes with its form and with the offset of its fatbin if it has one.
    ///
    /// The modules of a unit follow each other, and differ in architecture or form. Outside a fatbin they are known by
    /// a kernel in common.
    pub(super) fn of_each<'a>(modules: impl Iterator<Item = (&'a Module, Form, Option<usize>)>) -> Vec<Self> {
        let (mut units, mut last_fatbin): (Vec<Self>, _) = (Vec::new(), None);
        let (mut builds, mut symbols) = (Vec::new(), HashSet::new());
        for (module, form, fatbin) in modules {
            let own = || module.kernels().map(|(_, kernel)| kernel.interface.name.as_str());
            let is_related = fatbin == last_fatbin && (fatbin.is_some() || own().any(|it| symbols.contains(it)));
            let unit = units.last().copied().filter(|_| is_related && !builds.contains(&(form, &module.target)));
            if unit.is_none() {
                (builds, symbols) = Default::default();
            }
            units.push(unit.unwrap_or_else(Self::new));
            builds.push((form, &module.target));
            symbols.extend(own());
            last_fatbin = fatbin;
        }
        units
    }
}

/// The search for the copy of one kernel that does the most.
struct Search {
    /// The best first, as they are in the input's outline.
    untried: VecDeque<Kernel>,
    favourite: Kernel,
    best: Option<Found>,
}

struct Found {
    work: Work,
    outlined: Kernel,
    loaded: Kernel,
}

impl Search {
    /// PTX comes before machine code, and a newer architecture before an older one.
    fn new(mut copies: Vec<Kernel>) -> Self {
        copies.sort_by_key(|copy| (copy.form() != Form::Ptx, Reverse(copy.generation())));
        let favourite = copies[0].clone();
        copies.retain(|copy| !copy.is_idle());
        let untried = if copies.is_empty() { [favourite.clone()].into() } else { copies.into() };
        Self { untried, favourite, best: None }
    }

    fn record(&mut self, outlined: Kernel, loaded: Kernel) {
        let work = loaded.work();
        // Machine code does no more than the PTX that it was made from.
        self.untried.retain(|copy| work != Work::Real && copy.architecture() != outlined.architecture());
        if self.best.as_ref().is_none_or(|best| best.work < work) {
            self.best = Some(Found { work, outlined, loaded });
        }
    }

    fn finish(self) -> Option<(Kernel, Kernel)> {
        let Found { outlined, mut loaded, work } = self.best?;
        if work != Work::Nothing && outlined.position() != self.favourite.position() {
            let (name, stub, taken) = (loaded.name(), self.favourite.copy_name(), outlined.copy_name());
            let message = format!("`{name}` is a stub as {stub}, so it is taken from {taken}");
            loaded.choice = Some(loaded.blame(Diagnostic::new(Kind::Warning, message)).into());
        }
        Some((outlined, loaded))
    }
}

/// Each kernel's copies, in the order of the input.
pub(super) fn group(copies: Vec<Kernel>) -> Vec<Vec<Kernel>> {
    let (mut groups, mut places) = (Vec::<Vec<Kernel>>::new(), HashMap::new());
    let mut linked: HashMap<String, TranslationUnit> = HashMap::new();
    for copy in copies {
        // A library may have its code linked, and again as it was before linking.
        let unit = match copy.is_unlinked() {
            true => linked.get(copy.symbol()).copied().unwrap_or(copy.unit()),
            false => {
                linked.entry(copy.symbol().into()).or_insert(copy.unit());
                copy.unit()
            }
        };
        let place = *places.entry((unit, copy.symbol().to_owned())).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(copy);
    }
    groups
}

impl Input {
    /// One copy of each kernel, in the order of the input. Only where that is a stub is the next one read.
    pub(super) fn best_copies(&self, groups: Vec<Vec<Kernel>>) -> Result<Vec<Kernel>, Diagnostic> {
        let mut searches: Vec<Search> = groups.into_iter().map(Search::new).collect();
        // Every file that includes CUB has its `EmptyKernel`, and one of those is enough to disassemble.
        let mut idle = HashSet::new();
        searches.retain(|it| !it.untried[0].is_idle() || idle.insert(it.favourite.symbol().to_owned()));
        loop {
            let mut round: Vec<(Kernel, &mut Search)> =
                searches.iter_mut().filter_map(|search| Some((search.untried.pop_front()?, search))).collect();
            if round.is_empty() {
                break;
            }
            round.sort_by_key(|(copy, _)| copy.position());
            let loaded = self.load(round.iter().map(|(copy, _)| copy.clone()).collect())?;
            round.into_iter().zip(loaded).for_each(|((outlined, search), loaded)| search.record(outlined, loaded));
        }
        let mut found: Vec<(Kernel, Kernel)> = searches.into_iter().filter_map(Search::finish).collect();
        found.sort_by_key(|(outlined, _)| outlined.position());
        Ok(distinct(found.into_iter().map(|(_, loaded)| loaded).collect()))
    }
}

/// Leaves out each kernel that is the same as an earlier one, as an instance of a template in many files is.
fn distinct(mut kernels: Vec<Kernel>) -> Vec<Kernel> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    kernels.iter().for_each(|kernel| *counts.entry(kernel.symbol().into()).or_default() += 1);
    let mut seen = HashSet::new();
    kernels.retain(|kernel| {
        counts[kernel.symbol()] == 1 || fingerprint(kernel.module(), kernel.id.into()).is_none_or(|it| seen.insert(it))
    });
    counts.clear();
    for kernel in &mut kernels {
        let count = counts.entry(kernel.symbol().into()).or_default();
        kernel.earlier_namesakes = std::mem::replace(count, *count + 1);
    }
    kernels
}

impl Kernel {
    fn position(&self) -> (usize, reloom_ir::FunctionId) {
        (self.module, self.id)
    }

    /// Which of its copies this is, such as `sm_90a SASS`.
    pub fn copy_name(&self) -> String {
        let form = self.form().to_string().to_uppercase();
        self.architecture().map_or(form.clone(), |architecture| format!("{architecture} {form}"))
    }
}
