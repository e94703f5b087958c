//! The choice of kernels within an input.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroUsize;

use super::{Form, Input, Kernel, copies};
use crate::Diagnostic;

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
    /// A glob for the symbol or the plain name. With `#2` after it, only the second kernel that matches is taken.
    pub kernel: Option<String>,
    /// Such as `sm_80`.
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
        let name = &self.0.name;
        let mut kernels = self.definitions();
        if kernels.is_empty() {
            return Err(Diagnostic::unusable(format!("`{name}` defines no kernel")));
        }
        if let Some(wanted) = &selection.architecture {
            let present = listed(kernels.iter().filter_map(Kernel::architecture).map(str::to_owned));
            kernels.retain(|it| {
                it.architecture().is_none_or(|it| it == wanted || it.trim_end_matches(['a', 'f']) == wanted)
            });
            if kernels.is_empty() {
                return Err(Diagnostic::unusable(format!("`{name}` has no code for `{wanted}`"))
                    .with_help(format!("it has {present}")));
            }
        }
        let (glob, ordinal) = selection.kernel.as_deref().map(split_ordinal).unzip();
        let mut incomplete = HashSet::new();
        if let Some(wanted) = glob {
            let pattern = glob::Pattern::new(wanted)
                .map_err(|error| Diagnostic::unusable(format!("`{wanted}` is not a glob: {}", error.msg)))?;
            let matches = |kernel: &Kernel| kernel.aliases().iter().any(|name| pattern.matches(name));
            let (matching, others): (Vec<Kernel>, Vec<Kernel>) = kernels.into_iter().partition(matches);
            if matching.is_empty() {
                return Err(Diagnostic::unusable(format!("no kernel in `{name}` matches `{wanted}`"))
                    .with_help(nearest(&others, wanted)));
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
        let mut chosen = self.best_copies(copies::group(kernels))?;
        let mut counts = HashMap::new();
        chosen.iter().for_each(|kernel| *counts.entry(kernel.unit()).or_default() += 1);
        counts.retain(|unit, _| !incomplete.contains(unit));
        chosen.iter_mut().for_each(|kernel| kernel.module_kernels = counts.get(&kernel.unit()).copied());
        let Some(ordinal) = ordinal.flatten() else { return Ok(chosen) };
        let too_few = || Diagnostic::unusable(format!("there is no #{ordinal} among {} that match", chosen.len()));
        Ok(vec![chosen.get(ordinal.get() - 1).ok_or_else(too_few)?.clone()])
    }
}

/// No symbol has a `#`, but a lambda's name does, as in `{lambda()#1}`.
fn split_ordinal(wanted: &str) -> (&str, Option<NonZeroUsize>) {
    let split = wanted.rsplit_once('#').and_then(|(glob, number)| Some((glob, Some(number.parse().ok()?))));
    split.unwrap_or((wanted, None))
}

impl Kernel {
    /// All that a user may call it.
    fn aliases(&self) -> [String; 4] {
        let name = self.name();
        let generic = name.split('<').next().unwrap_or_default().to_owned();
        [self.symbol().into(), generic.rsplit("::").next().unwrap_or_default().into(), generic, name]
    }
}

/// Advice that names the kernels most like `wanted`, without their template arguments where those only add length.
fn nearest(kernels: &[Kernel], wanted: &str) -> String {
    let (wanted, mut likeness) = (wanted.replace(['*', '?'], "").to_lowercase(), BTreeMap::new());
    for aliases in kernels.iter().map(Kernel::aliases) {
        let score = |alias: &String| {
            let alias = alias.to_lowercase();
            f64::from(u8::from(alias.contains(&wanted))) + strsim::normalized_damerau_levenshtein(&alias, &wanted)
        };
        let [_, _, generic, full] = &aliases;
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
