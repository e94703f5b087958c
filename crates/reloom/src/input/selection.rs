//! The choice of kernels within an input.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Form, Input, Kernel};
use crate::Diagnostic;

/// How many names an error lists.
const MAX_LISTED: usize = 8;
/// How many kernels are offered for a name that matches none.
const MAX_SUGGESTED: usize = 3;

/// Which of an input's kernels to take. The default is each, for the newest architecture that has it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// A glob for the symbol or the plain name.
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
        if let Some(wanted) = &selection.kernel {
            let pattern = glob::Pattern::new(wanted)
                .map_err(|error| Diagnostic::unusable(format!("`{wanted}` is not a glob: {}", error.msg)))?;
            let matches = |kernel: &Kernel| kernel.aliases().iter().any(|name| pattern.matches(name));
            if !kernels.iter().any(matches) {
                return Err(Diagnostic::unusable(format!("no kernel in `{name}` matches `{wanted}`"))
                    .with_help(nearest(&kernels, wanted)));
            }
            kernels.retain(matches);
        }
        self.load(newest(of_form(name, kernels, selection.form)?))
    }
}

impl Kernel {
    /// All that a user may call it.
    fn aliases(&self) -> [String; 4] {
        let name = self.name();
        let generic = name.split('<').next().unwrap_or_default().to_owned();
        [self.symbol().into(), generic.rsplit("::").next().unwrap_or_default().into(), generic, name]
    }
}

/// Keeps the kernels of the wanted form, or by default PTX wherever a kernel has that.
fn of_form(name: &str, mut kernels: Vec<Kernel>, wanted: Option<Form>) -> Result<Vec<Kernel>, Diagnostic> {
    let as_ptx: HashSet<String> =
        kernels.iter().filter(|it| it.form() == Form::Ptx).map(|it| it.symbol().into()).collect();
    kernels
        .retain(|it| wanted.map_or(it.form() == Form::Ptx || !as_ptx.contains(it.symbol()), |form| it.form() == form));
    match wanted.filter(|_| kernels.is_empty()) {
        Some(form) => {
            Err(Diagnostic::unusable(format!("`{name}` has no {} for these kernels", form.to_string().to_uppercase()))
                .with_help("`reloom list` shows what it has"))
        }
        None => Ok(kernels),
    }
}

/// Of the kernels that share a symbol, keeps the first for the newest architecture.
fn newest(mut kernels: Vec<Kernel>) -> Vec<Kernel> {
    let mut generations: HashMap<String, u32> = HashMap::new();
    for kernel in &kernels {
        let best = generations.entry(kernel.symbol().into()).or_default();
        *best = kernel.generation().max(*best);
    }
    kernels.retain(|it| {
        generations.get(it.symbol()) == Some(&it.generation()) && generations.remove(it.symbol()).is_some()
    });
    kernels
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
    names.sort_by(|a, b| b.1.total_cmp(&a.1));
    let shown: Vec<String> = names.iter().take(MAX_SUGGESTED).map(|it| format!("`{}`", it.0)).collect();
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
