//! Gives a new symbol to whatever clashes with something earlier in a linked module.

use std::collections::{HashMap, HashSet};

use reloom_ir::graph::Module;
use reloom_ir::{Body, Diagnostic, FunctionId, Interface, Parameter, Space, Symbol};

use crate::variables::is_state;

/// `fill` becomes `fill_2`, and so does the `fill` of `_Z4fillPi`.
pub(crate) fn numbered(symbol: &str, number: usize) -> String {
    let within = symbol.strip_prefix("_Z").and_then(|rest| {
        let text = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let (name, rest) = text.split_at_checked(rest[..rest.len() - text.len()].parse().ok()?)?;
        let name = format!("{name}_{number}");
        Some(format!("_Z{}{name}{rest}", name.len()))
    });
    within.unwrap_or_else(|| format!("{symbol}_{number}"))
}

struct Names {
    /// Those of the input, and the new ones.
    all: HashSet<String>,
    given: HashSet<String>,
}

impl Names {
    /// Gives a new name, unless this one is still free.
    fn claim(&mut self, name: &str) -> Option<String> {
        if self.given.insert(name.into()) {
            return None;
        }
        Some(self.first_free(|number| numbered(name, number)))
    }

    fn first_free(&mut self, name: impl Fn(usize) -> String) -> String {
        (2..).map(name).find(|name| self.all.insert(name.clone())).expect("the numbers do not end")
    }
}

/// The size and the alignment of each struct that is taken by value, by its name in the source.
fn structs(interface: &Interface) -> Vec<(String, Parameter)> {
    let declaration = reloom_mangling::demangle(&interface.name).unwrap_or_default();
    let types = reloom_mangling::split_signature(&declaration).map(|(_, types)| types).unwrap_or_default();
    if types.len() != interface.parameters.len() {
        return Vec::new();
    }
    // A type within a namespace or a template is never declared under its own name.
    let is_plain = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let pairs = types.into_iter().zip(&interface.parameters);
    pairs.filter(|(name, it)| it.ty().is_none() && is_plain(name)).map(|(name, it)| (name.into(), *it)).collect()
}

/// `kernels` have the first choice. `reporter` gives the function that gets the warning about a symbol.
pub(super) fn resolve_clashes(module: &mut Module, kernels: &[FunctionId], reporter: impl Fn(Symbol) -> FunctionId) {
    let functions = module.functions.values().map(|it| it.interface.name.clone());
    let all = functions.chain(module.globals.values().map(|it| it.name.clone())).collect();
    // What is defined elsewhere can be found only by its name.
    let external = module.functions.values().filter(|it| matches!(it.body, Body::External));
    let mut names = Names { all, given: external.map(|it| it.interface.name.clone()).collect() };
    let mut warnings = Vec::new();

    let mut layouts: HashMap<String, Parameter> = HashMap::new();
    let mut seen = HashSet::new();
    for id in kernels.iter().copied().chain(module.functions.keys()).filter(|&id| seen.insert(id)) {
        let function = &mut module.functions[id];
        if matches!(function.body, Body::External) {
            continue;
        }
        let old = function.interface.name.clone();
        let mut structs = structs(&function.interface).into_iter();
        let (new, why) = match structs.find(|(name, layout)| layouts.entry(name.clone()).or_insert(*layout) != layout) {
            // This no longer demangles, so the struct gets a name of its own.
            Some((name, _)) => (names.first_free(|it| format!("{old}_{it}")), format!("another struct `{name}`")),
            None => match names.claim(&old) {
                Some(new) => (new, "the same symbol".into()),
                None => continue,
            },
        };
        // Nothing else calls the routines that a compiler copies into each module.
        if kernels.contains(&id) || !(old.starts_with("__") || old.contains('$')) {
            warnings.push((Symbol::Function(id), format!("`{old}` becomes `{new}`, since another module has {why}")));
        }
        function.interface.name = new;
    }
    for id in module.globals.keys() {
        let (is_known_outside, global) = (is_state(module, id), &mut module.globals[id]);
        let Some(new) = Some(&global).filter(|it| it.space != Space::Shared).and_then(|it| names.claim(&it.name))
        else {
            continue;
        };
        if is_known_outside || global.is_external {
            let message = format!("`{}` becomes `{new}`, since another module has the same symbol", global.name);
            warnings.push((Symbol::Global(id), message));
        }
        global.name = new;
    }
    for (symbol, message) in warnings {
        let function = &mut module.functions[reporter(symbol)];
        let warning = Diagnostic::at_line(function.interface.line, message);
        function.warnings.push(warning.with_help("files of their own, as from `-o DIR/`, keep the symbols"));
    }
}
