//! The choice of kernels within an input.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroUsize;

use rayon::prelude::*;
use reloom_mangling::readable;

use super::binary::{Stored, cannot_read};
use super::{Form, Input, Kernel, TranslationUnit, copies};
use crate::Diagnostic;
use crate::workers::on_workers;

/// How many names an error lists.
const MAX_LISTED: usize = 8;
/// How many kernels are offered for a name that matches none.
const MAX_SUGGESTED: usize = 3;

/// Which of an input's kernels to take. The default is each, for the newest architecture that has it.
///
/// A copy that does nothing, or only traps or prints, is passed over for one that does the kernel's work.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// A glob for the symbol, the plain name or the family, or else a kernel's [id](super::Listed::id). With `#2` after
    /// it, only the second kernel that matches is taken.
    pub kernel: Option<String>,
    /// Such as `sm_80`. With `sm_90`, a kernel that lacks that or has only a stub for it comes from `sm_90a`.
    pub architecture: Option<String>,
    /// The default is PTX wherever a kernel has that.
    pub form: Option<Form>,
}

impl Input {
    /// The kernels that `selection` chooses, in the order of the input. It is an error if there is none.
    ///
    /// ```
    /// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../../examples/matmul.ptx"))?;
    /// let mut selection = reloom::Selection::default();
    /// selection.kernel = Some("mat*".into());
    /// assert_eq!(input.kernels(&selection)?[0].name(), "matmul");
    ///
    /// selection.kernel = Some("matmal".into());
    /// assert_eq!(input.kernels(&selection).unwrap_err().help(), Some("it has `matmul`"));
    /// # Ok::<(), reloom::Diagnostic>(())
    /// ```
    pub fn kernels(&self, selection: &Selection) -> Result<Vec<Kernel>, Diagnostic> {
        self.matching_some(selection)?.choose(true)
    }

    /// It is an error if there is none.
    pub(crate) fn matching_some(&self, selection: &Selection) -> Result<Matching, Diagnostic> {
        let matching = self.matching(selection)?;
        match matching.copies.is_empty() {
            true => Err(Diagnostic::unusable(format!("`{}` defines no kernel", self.0.name))),
            false => Ok(matching),
        }
    }

    pub(super) fn matching(&self, selection: &Selection) -> Result<Matching, Diagnostic> {
        let Some(binary) = &self.0.binary else { return self.filter(selection) };
        let fits =
            |it: &Stored| selection.takes(it.architecture()) && selection.form.is_none_or(|form| form == it.form());
        let (mut wanted, mut passed_over): (Vec<bool>, _) = (binary.iter().map(fits).collect(), Vec::new());
        if let Some((glob, _)) = selection.kernel.as_deref().map(split_ordinal) {
            let read = |(module, &fits): (&Stored, &bool)| if fits { module.symbols() } else { Ok(Vec::new()) };
            let symbols: Vec<_> = on_workers(|| Ok(binary.par_iter().zip(&wanted).map(read).collect()))?;
            let symbols: Vec<Vec<String>> =
                symbols.into_iter().collect::<Result<_, _>>().map_err(|why| cannot_read(&self.0.name, why))?;
            let matches = matches(glob, symbols.iter().flatten().map(String::as_str))?;
            for (index, own) in symbols.iter().enumerate() {
                wanted[index] = own.iter().any(|it| matches.contains(it.as_str()));
                passed_over.extend((!wanted[index] && !own.is_empty()).then_some(self.0.units[index]));
            }
        }
        match self.outline(|index| wanted[index])?.filter(selection) {
            Ok(mut matching) if !matching.copies.is_empty() => {
                matching.incomplete.extend(passed_over);
                Ok(matching)
            }
            // Only the whole can say what there is in place of what was asked for.
            _ => self.outline(|_| true)?.filter(selection),
        }
    }

    /// Of an outline.
    fn filter(&self, selection: &Selection) -> Result<Matching, Diagnostic> {
        let (name, mut kernels) = (&self.0.name, self.definitions());
        let (glob, ordinal) = selection.kernel.as_deref().map(split_ordinal).unzip();
        let (ordinal, architecture) = (ordinal.flatten(), selection.architecture.clone());
        let mut incomplete = HashSet::new();
        if kernels.is_empty() {
            return Ok(Matching { copies: kernels, incomplete, ordinal, architecture });
        }
        if let Some(wanted) = &architecture {
            let present = listed(kernels.iter().filter_map(Kernel::architecture).map(str::to_owned));
            // A cubin does not say that it is for a family.
            let has_wanted = kernels.iter().filter_map(Kernel::architecture).any(|it| selection.takes(it));
            let plain = wanted.strip_suffix('f').filter(|_| !has_wanted);
            kernels.retain(|it| it.architecture().is_none_or(|it| selection.takes(it) || Some(it) == plain));
            if kernels.is_empty() {
                return Err(Diagnostic::unusable(format!("`{name}` has no code for `{wanted}`"))
                    .with_help(format!("it has {present}")));
            }
        }
        if let Some(wanted) = glob {
            let matches = matches(wanted, kernels.iter().map(Kernel::symbol))?;
            let (matching, others): (Vec<_>, Vec<_>) =
                kernels.iter().cloned().partition(|it| matches.contains(it.symbol()));
            if matching.is_empty() {
                return Err(Diagnostic::unusable(format!("no kernel in `{name}` matches `{wanted}`"))
                    .with_help(nearest(&names(others.iter().map(Kernel::symbol))?, wanted)));
            }
            (kernels, incomplete) = (matching, others.iter().map(Kernel::unit).collect());
        }
        if let Some(form) = selection.form {
            kernels.retain(|it| it.form() == form);
            if kernels.is_empty() {
                let message = format!("`{name}` has no {} for these kernels", form.to_string().to_uppercase());
                return Err(Diagnostic::unusable(message).with_help("`reloom list` shows what it has"));
            }
        }
        Ok(Matching { copies: kernels, incomplete, ordinal, architecture })
    }
}

impl Selection {
    fn takes(&self, architecture: &str) -> bool {
        self.architecture
            .as_ref()
            .is_none_or(|it| it == architecture || it == architecture.trim_end_matches(['a', 'f']))
    }
}

/// The copies that a selection leaves, before one of each kernel is chosen and read.
#[derive(Clone, Debug)]
pub(crate) struct Matching {
    /// They are of one outline, in its order.
    pub copies: Vec<Kernel>,
    /// The units that have other kernels too.
    incomplete: HashSet<TranslationUnit>,
    pub ordinal: Option<NonZeroUsize>,
    architecture: Option<String>,
}

impl Matching {
    pub fn only(&self, mut copies: Vec<Kernel>) -> Self {
        copies.sort_by_key(Kernel::position);
        Self {
            copies,
            incomplete: self.incomplete.clone(),
            ordinal: self.ordinal,
            architecture: self.architecture.clone(),
        }
    }

    /// The one that [`Self::choose`] would take, as far as can be told without reading any.
    pub fn favourite<'a>(&self, copies: &'a [Kernel]) -> Option<&'a Kernel> {
        copies.iter().min_by_key(|it| (it.is_known_stub(), copies::rank(it, self.architecture.as_deref())))
    }

    /// If these are all that were asked for, it is an error that none can be read.
    pub fn choose(&self, is_whole: bool) -> Result<Vec<Kernel>, Diagnostic> {
        let loaded = copies::best(copies::group(self.copies.clone()), self.architecture.as_deref())?;
        if is_whole && loaded.iter().all(|it| it.failure.is_some()) {
            loaded.first().and_then(|it| it.failure.clone()).map_or(Ok(()), Err)?;
        }
        let mut chosen = copies::distinct(loaded.into_iter().map(|it| it.kernel).collect());
        let mut counts = HashMap::new();
        chosen.iter().for_each(|kernel| *counts.entry(kernel.unit()).or_default() += 1);
        counts.retain(|unit, _| !self.incomplete.contains(unit));
        chosen.iter_mut().for_each(|kernel| kernel.module_kernels = counts.get(&kernel.unit()).copied());
        let Some(ordinal) = self.ordinal else { return Ok(chosen) };
        let too_few = || Diagnostic::unusable(format!("there is no #{ordinal} among {} that match", chosen.len()));
        Ok(vec![chosen.get(ordinal.get() - 1).ok_or_else(too_few)?.clone()])
    }
}

/// No symbol has a `#`, but a lambda's name does, as in `{lambda()#1}`.
fn split_ordinal(wanted: &str) -> (&str, Option<NonZeroUsize>) {
    let split = wanted.rsplit_once('#').and_then(|(glob, number)| Some((glob, Some(number.parse().ok()?))));
    split.unwrap_or((wanted, None))
}

/// The name in the source of each symbol. A library has each many times, and they are slow to demangle.
pub(super) fn names<'a>(symbols: impl Iterator<Item = &'a str>) -> Result<HashMap<&'a str, String>, Diagnostic> {
    let distinct: HashSet<&str> = symbols.collect();
    let name = |symbol: &'a str| (symbol, reloom_mangling::name(symbol).unwrap_or_else(|| symbol.into()));
    on_workers(|| Ok(distinct.into_par_iter().map(name).collect()))
}

/// All that a user may call a kernel, but for its id.
fn aliases(symbol: &str, name: &str) -> [String; 5] {
    let (generic, family) = (name.split('<').next().unwrap_or_default(), readable::family(name));
    [symbol, generic.rsplit("::").next().unwrap_or_default(), generic, &family, name].map(str::to_owned)
}

fn matches<'a>(glob: &str, symbols: impl Iterator<Item = &'a str>) -> Result<HashSet<&'a str>, Diagnostic> {
    if glob.starts_with('@') {
        return Ok(symbols.filter(|it| readable::id(it) == glob).collect());
    }
    let pattern = glob::Pattern::new(glob)
        .map_err(|error| Diagnostic::unusable(format!("`{glob}` is not a glob: {}", error.msg)))?;
    let is_match = |(symbol, name): &(&str, String)| aliases(symbol, name).iter().any(|it| pattern.matches(it));
    Ok(names(symbols)?.into_iter().filter(is_match).map(|(symbol, _)| symbol).collect())
}

/// Advice that names the kernels most like `wanted`, without their template arguments where those only add length.
fn nearest(names: &HashMap<&str, String>, wanted: &str) -> String {
    let (wanted, mut likeness) = (wanted.replace(['*', '?'], "").to_lowercase(), BTreeMap::new());
    for aliases in names.iter().map(|(symbol, name)| aliases(symbol, name)) {
        let score = |alias: &String| {
            let alias = alias.to_lowercase();
            f64::from(u8::from(alias.contains(&wanted))) + strsim::normalized_damerau_levenshtein(&alias, &wanted)
        };
        let [_, _, _, generic, full] = &aliases;
        let shown = if wanted.contains('<') || generic.is_empty() { full } else { generic };
        let best = likeness.entry(shown.clone()).or_insert(0.0);
        *best = aliases.iter().map(score).fold(*best, f64::max);
    }
    let mut names: Vec<(String, f64)> = likeness.into_iter().collect();
    names.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let shown: Vec<String> = names.iter().take(MAX_SUGGESTED).map(|(name, _)| format!("`{name}`")).collect();
    match names.len() > shown.len() {
        true => format!("the nearest are {}; `reloom list` shows all", shown.join(", ")),
        false => format!("it has {}", shown.join(", ")),
    }
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let names: BTreeSet<String> = names.collect();
    let shown: Vec<String> = names.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
