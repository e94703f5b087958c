//! What changed in the kernels between two versions, builds or architectures.

mod pairs;
mod same;
mod source;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use pairs::Pair;
use rayon::prelude::*;
pub use source::{DiffRow, Texts};

use crate::input::{Matching, pack, weight};
use crate::workers::{contain, counting, in_turn};
use crate::{DecompileOptions, Diagnostic, Input, Kernel, Listed, Selection};

/// The kernels of two inputs, paired off and not yet compared.
///
/// ```
/// use reloom::{Diff, Input, Outcome};
///
/// let old = include_str!("../../../../examples/matmul.ptx");
/// let new = old.replace("fma.rn.f32", "fma.rz.f32");
/// let [old, new] = [Input::read("old", old.as_bytes())?, Input::read("new", new.as_bytes())?];
/// let changes = Diff::new([&old, &new], &Default::default())?.run(&Default::default())?;
/// assert_eq!(changes[0].outcome, Outcome::Changed);
/// assert!(changes[0].texts.as_ref().unwrap().unified().contains("__fmaf_rz"));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
#[derive(Debug)]
pub struct Diff {
    sides: [Matching; 2],
    pairs: Vec<Pair>,
}

/// How to compare.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Call kernels the same only if they compute the same bits, and show source that does.
    pub exact: bool,
    /// Rises to [`Diff::count`], for another thread to watch.
    pub progress: Option<Arc<AtomicUsize>>,
}

/// What became of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Outcome {
    /// Its code is identical, or each version is proved to do what the other does.
    Same,
    /// Its source or its variables differ, and no proof shows that this is without effect.
    Changed,
    /// Only the second input has it.
    Added,
    /// Only the first has it.
    Removed,
    /// There is neither a proof nor a difference to show.
    Undecided,
}

/// One kernel in the two inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// What became of it.
    pub outcome: Outcome,
    /// Why, in a few words, for a kernel that both have.
    pub reason: Option<String>,
    /// The copy that was taken of each input. PTX has the resources of the machine code for its architecture.
    pub kernels: [Option<Listed>; 2],
    /// Its source in each, where that differs. It is the instructions if either is not decompiled.
    pub texts: Option<Texts>,
}

impl Outcome {
    /// Its name in lower case.
    pub fn word(self) -> &'static str {
        match self {
            Outcome::Same => "same",
            Outcome::Changed => "changed",
            Outcome::Added => "added",
            Outcome::Removed => "removed",
            Outcome::Undecided => "undecided",
        }
    }
}

impl Change {
    /// The kernel as the second input has it, or else as the first had.
    pub fn kernel(&self) -> &Listed {
        self.kernels.iter().flatten().next_back().expect("one side has it")
    }
}

impl Diff {
    /// Pairs kernels by symbol, then by their declarations without namespaces that only give a version, then by name.
    ///
    /// A pair is taken if the [`Selection::kernel`] of either side matches its kernel there.
    pub fn new(inputs: [&Input; 2], selections: &[Selection; 2]) -> Result<Self, Diagnostic> {
        let side = |at: usize| inputs[at].matching_some(&Selection { kernel: None, ..selections[at].clone() });
        let sides = [side(0)?, side(1)?];
        let mut pairs = pairs::pair(&sides)?;
        pairs::keep_matching(&mut pairs, inputs, selections)?;
        if selections[0].architecture == selections[1].architecture {
            pairs.iter_mut().for_each(pairs::keep_common_copies);
        }
        Ok(Self { sides, pairs })
    }

    /// How many symbols there are to compare.
    pub fn count(&self) -> usize {
        self.pairs.len()
    }

    /// In the order of the first input, and then the kernels that are added.
    pub fn run(&self, options: &DiffOptions) -> Result<Vec<Change>, Diagnostic> {
        let load = |pair: &&Pair| if pair.must_be_read() { pair.compared.iter().map(|it| weight(it)).sum() } else { 0 };
        let (runs, mut changes) = (pack(self.pairs.iter().collect(), load), Vec::new());
        in_turn(&runs, |run| self.compare_run(run, options), |found| found.map(|it| changes.extend(it)))?;
        Ok(changes)
    }

    fn compare_run(&self, run: &[&Pair], options: &DiffOptions) -> Result<Vec<Change>, Diagnostic> {
        let read = |side: usize| {
            let copies = run.iter().filter(|it| it.must_be_read()).flat_map(|it| it.compared[side].clone());
            self.sides[side].only(copies.collect()).choose(false)
        };
        let (first, second) = rayon::join(|| read(0), || read(1));
        let loaded = [first?, second?];
        let compare = |pair: &&Pair| counting(&options.progress, 1, || self.compare_pair(pair, &loaded, options));
        Ok(run.par_iter().flat_map_iter(compare).collect())
    }

    /// A symbol may stand for several `static` kernels, which pair off in order.
    fn compare_pair(&self, pair: &Pair, loaded: &[Vec<Kernel>; 2], options: &DiffOptions) -> Vec<Change> {
        if !pair.must_be_read() {
            let kernels =
                [0, 1].map(|side| self.sides[side].favourite(&pair.compared[side]).map(|it| pair.listed(side, it)));
            return vec![unread(kernels)];
        }
        let own = [0, 1].map(|side| {
            loaded[side].iter().filter(|it| it.symbol() == pair.compared[side][0].symbol()).collect::<Vec<_>>()
        });
        let change = |number: usize| {
            let taken = own.each_ref().map(|it| it.get(number).copied());
            let kernels = [0, 1].map(|side| taken[side].map(|it| pair.listed(side, it)));
            let [Some(first), Some(second)] = taken else { return unread(kernels) };
            let (outcome, reason, texts) = contain(|| compare([first, second], options.exact))
                .unwrap_or_else(|bug| (Outcome::Undecided, bug.message().into(), None));
            Change { outcome, reason: Some(reason), kernels, texts }
        };
        (0..own[0].len().max(own[1].len())).map(change).collect()
    }
}

/// For a kernel that is on one side only, or is stored in the same bytes on both.
fn unread(kernels: [Option<Listed>; 2]) -> Change {
    let (outcome, reason) = match &kernels {
        [None, _] => (Outcome::Added, None),
        [_, None] => (Outcome::Removed, None),
        _ => (Outcome::Same, Some("identical bytes".into())),
    };
    Change { outcome, reason, kernels, texts: None }
}

fn compare(kernels: [&Kernel; 2], exact: bool) -> (Outcome, String, Option<Texts>) {
    let doubt = match same::decide(kernels, exact) {
        Ok(evidence) => return (Outcome::Same, evidence, None),
        Err(doubt) => doubt,
    };
    let options = DecompileOptions { exact, separate: true, ..DecompileOptions::default() };
    let (texts, refusal) = Texts::of(kernels, &options);
    let is_shown = texts.sides[0] != texts.sides[1];
    let reason = match (refusal, is_shown || doubt.is_certain) {
        (Some(why), true) => format!("the instructions are compared, since {why}"),
        (Some(why), false) => why,
        (None, true) => doubt.reason,
        (None, false) => format!("the source is the same, but {}", doubt.reason),
    };
    (
        if is_shown || doubt.is_certain { Outcome::Changed } else { Outcome::Undecided },
        reason,
        is_shown.then_some(texts),
    )
}
