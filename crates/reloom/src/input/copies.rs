//! The choice among the copies of each kernel.
//!
//! A source file is often built for several architectures, as PTX and as machine code. The kernels of one symbol in
//! those modules are copies of one kernel. In another source file that symbol may be another kernel, as a `static` one is.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use reloom_ir::graph::Module;

use super::load::{Loaded, load};
use super::stubs::Work;
use super::{Form, Kernel};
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

    /// One for each module of a file.
    ///
    /// The modules of a unit follow each other, and differ in architecture or form. Outside a fatbin they are known by
    /// a kernel in common.
    pub(super) fn of_each<'a>(modules: impl IntoIterator<Item = Build<'a>>) -> Vec<Self> {
        let (mut units, mut last_fatbin): (Vec<Self>, _) = (Vec::new(), None);
        let (mut builds, mut seen) = (Vec::new(), HashSet::new());
        for Build { form, architecture, fatbin, symbols } in modules {
            let is_related = fatbin == last_fatbin && (fatbin.is_some() || symbols.iter().any(|it| seen.contains(it)));
            let unit = units.last().copied().filter(|_| is_related && !builds.contains(&(form, architecture)));
            if unit.is_none() {
                (builds, seen) = Default::default();
            }
            units.push(unit.unwrap_or_else(Self::new));
            builds.push((form, architecture));
            seen.extend(symbols);
            last_fatbin = fatbin;
        }
        units
    }
}

/// What tells which source file a module was built from.
pub(super) struct Build<'a> {
    pub form: Form,
    pub architecture: Option<&'a str>,
    /// The offset of its fatbin.
    pub fatbin: Option<usize>,
    /// Those of its kernels, if it is in no fatbin.
    pub symbols: Vec<String>,
}

impl<'a> Build<'a> {
    pub fn of(module: &'a Module, form: Form) -> Self {
        let symbols = module.kernels().map(|(_, kernel)| kernel.interface.name.clone()).collect();
        Self { form, architecture: module.target.as_deref(), fatbin: None, symbols }
    }
}

/// The lower, the better. The architecture that was asked for comes before its variants, PTX before machine code, a newer
/// architecture before an older one, and `sm_100a` before `sm_100f` and `sm_100`, as the driver takes them.
pub(super) fn rank(copy: &Kernel, wanted: Option<&str>) -> impl Ord + use<> {
    let variant =
        ['a', 'f'].map(|it| copy.form() == Form::Amdgpu || !copy.architecture().unwrap_or_default().ends_with(it));
    (wanted.is_some() && copy.architecture() != wanted, copy.form() != Form::Ptx, Reverse(copy.generation()), variant)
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
    loaded: Loaded,
}

impl Search {
    fn new(mut copies: Vec<Kernel>, wanted: Option<&str>) -> Self {
        copies.sort_by_key(|copy| rank(copy, wanted));
        let favourite = copies[0].clone();
        copies.retain(|copy| !copy.is_idle());
        let untried = if copies.is_empty() { [favourite.clone()].into() } else { copies.into() };
        Self { untried, favourite, best: None }
    }

    fn record(&mut self, outlined: Kernel, loaded: Loaded) {
        let work = loaded.kernel.work();
        // Machine code does no more than the PTX that it was made from.
        self.untried.retain(|copy| work != Work::Real && copy.architecture() != outlined.architecture());
        if self.best.as_ref().is_none_or(|best| best.work < work) {
            self.best = Some(Found { work, outlined, loaded });
        }
    }

    fn finish(self) -> Option<(Kernel, Loaded)> {
        let Found { outlined, mut loaded, work } = self.best?;
        if work != Work::Nothing && outlined.position() != self.favourite.position() {
            let (name, stub, taken) = (outlined.name(), self.favourite.copy_name(), outlined.copy_name());
            let message = format!("`{name}` is a stub as {stub}, so it is taken from {taken}");
            loaded.kernel.choice = Some(loaded.kernel.blame(Diagnostic::new(Kind::Warning, message)).into());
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

/// One copy of each kernel, in the order of the input. Only where that is a stub is the next one read.
pub(super) fn best(groups: Vec<Vec<Kernel>>, architecture: Option<&str>) -> Result<Vec<Loaded>, Diagnostic> {
    let mut searches: Vec<Search> = groups.into_iter().map(|it| Search::new(it, architecture)).collect();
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
        let loaded = load(&round.iter().map(|(copy, _)| copy.clone()).collect::<Vec<_>>())?;
        round.into_iter().zip(loaded).for_each(|((outlined, search), loaded)| search.record(outlined, loaded));
    }
    let mut found: Vec<(Kernel, Loaded)> = searches.into_iter().filter_map(Search::finish).collect();
    found.sort_by_key(|(outlined, _)| outlined.position());
    Ok(found.into_iter().map(|(_, loaded)| loaded).collect())
}

/// Leaves out each kernel that is the same as an earlier one, as an instance of a template in many files is.
pub(super) fn distinct(mut kernels: Vec<Kernel>) -> Vec<Kernel> {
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
    pub(super) fn position(&self) -> (usize, reloom_ir::FunctionId) {
        (self.module, self.id)
    }

    /// Which of its copies this is, such as `sm_90a SASS`.
    pub fn copy_name(&self) -> String {
        let form = self.form().to_string().to_uppercase();
        self.architecture().map_or(form.clone(), |architecture| format!("{architecture} {form}"))
    }
}
