//! The lines of PTX that set each register.

use std::collections::{BTreeMap, BTreeSet};

use super::function_started;

/// How many copies a value is followed back through.
const MOST_COPIES: u32 = 4;

#[derive(Default)]
pub struct Definitions<'t>(BTreeMap<&'t str, Vec<Definition<'t>>>);

enum Definition<'t> {
    Line(u32),
    Copy(&'t str),
}

/// By each function's symbol.
pub fn definitions<'t>(lines: &[(u32, &'t str)]) -> BTreeMap<&'t str, Definitions<'t>> {
    let (mut found, mut function): (BTreeMap<_, Definitions>, _) = Default::default();
    for &(number, line) in lines {
        function = function_started(line).or(function);
        let mut words = line.split([' ', '\t', ',', ';']).filter(|it| !it.is_empty() && !it.starts_with('@'));
        let (Some(function), Some(opcode), Some(target), Some(first)) =
            (function, words.next(), words.next(), words.next())
        else {
            continue;
        };
        let definition = match opcode.split('.').next() {
            // A parameter has its own name.
            Some("ld") if opcode.starts_with("ld.param") && !first.contains("retval") => continue,
            Some("mov") if first.starts_with('%') && first.ends_with(|it: char| it.is_ascii_digit()) => {
                Definition::Copy(first)
            }
            _ => Definition::Line(number),
        };
        if target.starts_with('%') {
            found.entry(function).or_default().0.entry(target).or_default().push(definition);
        }
    }
    found
}

impl Definitions<'_> {
    /// The lines that compute what the register holds. A copy of one of `others` is still that variable's value.
    pub fn lines(&self, register: &str, others: &BTreeSet<&str>) -> Vec<u32> {
        let (mut pending, mut seen, mut found) = (vec![(register, 0)], BTreeSet::new(), Vec::new());
        while let Some((register, depth)) = pending.pop() {
            for definition in self.0.get(register).into_iter().flatten() {
                match *definition {
                    Definition::Line(line) => found.push(line),
                    Definition::Copy(from) if depth < MOST_COPIES && !others.contains(from) && seen.insert(from) => {
                        pending.push((from, depth + 1))
                    }
                    Definition::Copy(_) => {}
                }
            }
        }
        found
    }
}
