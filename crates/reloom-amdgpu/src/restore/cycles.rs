//! Removes phis that only pass one value round among themselves, as they do in a loop with several ways in.

use reloom_flow::{Flow, Id, Kind, Substitution};
use rustc_hash::FxHashMap;

/// If it has not settled by then, nothing is removed.
const MAX_ROUNDS: usize = 32;

pub fn remove(flow: &mut Flow) {
    let phis: Vec<_> = flow.dominators().order.into_iter().flat_map(|block| flow.blocks[block].phis.clone()).collect();
    // What each phi is taken to be. One that has not been reached yet agrees with anything.
    let mut values: FxHashMap<Id, Id> = FxHashMap::default();
    for _ in 0..MAX_ROUNDS {
        let mut has_changed = false;
        for &(phi, id) in &phis {
            let value_of =
                |it: Id| if matches!(flow.dag[it].kind, Kind::Phi(..)) { values.get(&it).copied() } else { Some(it) };
            let mut sources = flow.sources(phi).filter_map(value_of);
            let only =
                sources.next().filter(|&first| sources.all(|other| other == first) && values.get(&id) != Some(&id));
            has_changed |= values.insert(id, only.unwrap_or(id)) != only.or(Some(id));
        }
        if !has_changed {
            let mut substitution = Substitution::default();
            phis.iter().for_each(|(_, id)| substitution.insert(*id, values[id]));
            if !substitution.is_empty() {
                flow.substitute(substitution);
            }
            return;
        }
    }
}
