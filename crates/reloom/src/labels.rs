//! Short names that tell kernels apart in a list.

use std::collections::HashMap;

use rayon::prelude::*;
use reloom_mangling::readable;

const NAME_WIDTH: usize = 120;
/// Also of the template arguments that tell instances apart.
const PARAMETERS_WIDTH: usize = 60;

/// What a kernel is called in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    /// As in [`Listed`](crate::Listed).
    pub family: String,
    /// Its name, without the namespaces and the innermost template arguments that would make that too long.
    pub name: String,
    /// The parameters of an overload, or in square brackets the arguments that it lacks and that tell it from others. Its
    /// id follows, where the name alone would not select it. It may be empty.
    pub distinction: String,
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let gap = if self.distinction.starts_with(['@', '[']) { " " } else { "" };
        write!(f, "{}{gap}{}", self.name, self.distinction)
    }
}

/// One for each symbol. Those of different symbols differ.
///
/// ```
/// let labels = reloom::labels(&["_Z4fillPi", "_Z4fillPf", "_Z5scalePf"]);
/// assert!(labels[1].to_string().starts_with("fill(float*) @") && labels[2].to_string() == "scale");
/// ```
pub fn labels(symbols: &[&str]) -> Vec<Label> {
    let name = |symbol: &&str| {
        let whole = reloom_mangling::name(symbol);
        whole.map_or_else(|| (symbol.to_string(), symbol.to_string()), |it| (readable::shorten(&it, NAME_WIDTH), it))
    };
    // Without threads it is only slower.
    let names: Vec<(String, String)> = crate::workers::on_workers(|| Ok(symbols.par_iter().map(name).collect()))
        .unwrap_or_else(|_| symbols.iter().map(name).collect());
    // `None` where several symbols have the name.
    let mut owners: HashMap<&str, Option<&str>> = HashMap::new();
    for ((_, whole), &symbol) in names.iter().zip(symbols) {
        owners.entry(whole).and_modify(|it| *it = it.filter(|&it| it == symbol)).or_insert(Some(symbol));
    }
    let mut alike: HashMap<&str, Vec<&str>> = HashMap::new();
    names.iter().for_each(|(short, whole)| alike.entry(short).or_default().push(whole));
    let telling: HashMap<&str, String> = alike.into_values().flat_map(readable::telling_words).collect();
    let label = |((short, whole), symbol): (&(String, String), &&str)| {
        let id = readable::id(symbol);
        let distinction = match owners[whole.as_str()] {
            Some(_) if short == whole => String::new(),
            Some(_) if telling[whole.as_str()].is_empty() => id,
            Some(_) => format!("[{}] {id}", readable::shorten(&telling[whole.as_str()], PARAMETERS_WIDTH)),
            None => parameters(symbol).map_or(id.clone(), |list| format!("({list}) {id}")),
        };
        Label { family: readable::family(whole), name: short.clone(), distinction }
    };
    names.iter().zip(symbols).map(label).collect()
}

fn parameters(symbol: &str) -> Option<String> {
    let declaration = reloom_mangling::demangle(symbol)?;
    Some(readable::shorten(&reloom_mangling::split_signature(&declaration)?.1.join(", "), PARAMETERS_WIDTH))
}
