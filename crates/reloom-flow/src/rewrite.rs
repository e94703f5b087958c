//! Makes every value again, so that rules see what has changed below it, and drops what is then unused.

use cranelift_entity::SecondaryMap;
use reloom_ir::Op;
use reloom_ir::graph::Block;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::{BlockData, Dag, Exit, Flow, Id, Kind, StepId};

/// Bounds the rounds of one simplification. Stopping early leaves the code longer, never wrong.
const MAX_ROUNDS: usize = 12;

/// Values that are to be others. None may lead back to itself.
#[derive(Default)]
pub struct Substitution {
    replaced: FxHashMap<Id, Id>,
    made: FxHashMap<Id, Id>,
}

impl Substitution {
    pub fn insert(&mut self, old: Id, new: Id) {
        if old != new {
            self.replaced.entry(old).or_insert(new);
        }
    }

    pub fn contains(&self, id: Id) -> bool {
        self.replaced.contains_key(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.replaced.is_empty()
    }

    fn follow(&self, mut id: Id) -> Id {
        while let Some(&next) = self.replaced.get(&id) {
            id = next;
        }
        id
    }

    pub fn apply(&mut self, dag: &mut Dag, root: Id) -> Id {
        let mut pending: SmallVec<[Id; 16]> = smallvec![root];
        while let Some(&id) = pending.last() {
            if self.made.contains_key(&id) {
                pending.pop();
                continue;
            }
            let (node, replacement) = (dag[id], self.replaced.get(&id));
            let sources = replacement.map_or(node.operands(), std::slice::from_ref);
            let mut inputs: SmallVec<[Id; 5]> = SmallVec::new();
            for source in sources {
                match self.made.get(source) {
                    Some(&made) => inputs.push(made),
                    None => pending.push(*source),
                }
            }
            if inputs.len() == sources.len() {
                dag.line = dag.line_of(id);
                let made = match replacement {
                    Some(_) => inputs[0],
                    None if dag.is_settled(id) && inputs[..] == *sources => id,
                    None => dag.make_from(node.kind, node.ty, node.from, &inputs),
                };
                self.made.insert(id, made);
                pending.pop();
            }
        }
        self.made[&root]
    }
}

impl Flow {
    pub fn simplify(&mut self) {
        self.substitute(Substitution::default());
    }

    /// Applies it everywhere, and simplifies until nothing changes.
    pub fn substitute(&mut self, mut substitution: Substitution) {
        for _ in 0..MAX_ROUNDS {
            self.remove_dead_edges();
            self.merge_phis(&mut substitution);
            if !self.rewrite(std::mem::take(&mut substitution)) {
                break;
            }
        }
        self.remove_dead_edges();
        self.remove_unused();
    }

    /// Applies it once. Says whether anything changed.
    pub fn rewrite(&mut self, mut substitution: Substitution) -> bool {
        let mut changed = false;
        for block in self.blocks.values_mut() {
            let mut update = |id: &mut Id| {
                let new = substitution.apply(&mut self.dag, *id);
                changed |= std::mem::replace(id, new) != new;
            };
            for &(phi, _) in &block.phis {
                self.incoming[phi].iter_mut().for_each(|(_, id)| update(id));
            }
            for &step in &block.steps {
                let step = &mut self.steps[step];
                step.operands.iter_mut().chain([&mut step.guard]).for_each(&mut update);
            }
            block.exit.selector.iter_mut().for_each(update);
            block.phis.retain(|&(_, id)| !substitution.contains(id));
            block.steps.retain(|&step| self.steps[step].guard != Dag::FALSE);
        }
        changed
    }

    fn remove_dead_edges(&mut self) {
        for exit in self.blocks.values_mut().map(|block| &mut block.exit) {
            let Some(selector) = exit.condition(&self.dag) else { continue };
            if let Some(holds) = self.dag.constant_of(selector).or((exit.targets[0] == exit.targets[1]).then_some(1)) {
                *exit = Exit::jump(exit.targets[usize::from(holds == 0)]);
            }
        }
        let dominators = self.dominators();
        for (block, data) in self.blocks.iter_mut() {
            if !dominators.is_reachable(block) {
                *data = BlockData::default();
            }
            for &(phi, _) in &data.phis {
                self.incoming[phi].retain(|(from, _)| dominators.predecessors[block].contains(from));
            }
        }
    }

    /// A phi of one value and itself is that value, and two phis of the same values are one.
    fn merge_phis(&mut self, substitution: &mut Substitution) {
        let order = self.dominators().order;
        loop {
            let before = substitution.replaced.len();
            for &block in &order {
                let mut seen: FxHashMap<SmallVec<[Option<Id>; 4]>, Id> = FxHashMap::default();
                for &(phi, id) in &self.blocks[block].phis {
                    if substitution.contains(id) {
                        continue;
                    }
                    let sources = self.incoming[phi].iter().map(|&(_, source)| substitution.follow(source));
                    let sources: SmallVec<[Option<Id>; 4]> = sources.map(|it| (it != id).then_some(it)).collect();
                    let same = self.only_value(&sources).unwrap_or_else(|| *seen.entry(sources).or_insert(id));
                    substitution.insert(id, same);
                }
            }
            if substitution.replaced.len() == before {
                return;
            }
        }
    }

    fn only_value(&self, sources: &[Option<Id>]) -> Option<Id> {
        let sources = sources.iter().flatten().copied();
        let is_undefined = |id: Id| self.dag[id].kind == Kind::Op(Op::Undefined);
        let first = sources.clone().min_by_key(|&id| is_undefined(id))?;
        // Where a register is undefined it may as well hold the same, provided that the value exists there.
        let is_everywhere =
            self.is_everywhere(first) || self.dag.as_with(first, Op::Add).is_some_and(|(it, _)| self.is_everywhere(it));
        sources.clone().all(|id| id == first || (is_everywhere && is_undefined(id))).then_some(first)
    }

    fn is_everywhere(&self, id: Id) -> bool {
        matches!(self.dag[id].kind, Kind::Op(Op::Constant(_) | Op::Builtin(_)) | Kind::Bank(..) | Kind::ClusterRank)
    }

    /// The values that effects and branches depend on, each after its operands.
    pub fn live(&self) -> Vec<Id> {
        let mut roots: Vec<Id> = self.blocks.values().filter_map(|block| block.exit.selector).collect();
        let inputs = |step: StepId| self.steps[step].operands.iter().copied().chain([self.steps[step].guard]);
        roots.extend(self.placed_steps().into_iter().filter(|&it| !self.steps[it].is_removable()).flat_map(inputs));
        let (mut live, mut seen) = (Vec::new(), SecondaryMap::<Id, bool>::new());
        while let Some(id) = roots.pop() {
            if std::mem::replace(&mut seen[id], true) {
                continue;
            }
            live.push(id);
            match self.dag[id].kind {
                Kind::Phi(phi, _) => roots.extend(self.sources(phi)),
                Kind::Result(step, _) | Kind::ResultPair(step, _) => roots.extend(inputs(step)),
                _ => roots.extend(self.dag[id].operands()),
            }
        }
        live.sort_unstable();
        live
    }

    fn remove_unused(&mut self) {
        let live = self.live();
        let read: FxHashSet<StepId> = live.iter().filter_map(|&id| self.dag[id].kind.step()).collect();
        for block in self.blocks.values_mut() {
            block.phis.retain(|(_, id)| live.binary_search(id).is_ok());
            block.steps.retain(|step| !self.steps[*step].is_removable() || read.contains(step));
        }
    }

    /// Gives the edges that left `old` to `new`, which has taken over its exit.
    pub fn rename_predecessor(&mut self, old: Block, new: Block) {
        for &target in &self.blocks[new].exit.targets {
            for &(phi, _) in &self.blocks[target].phis {
                self.incoming[phi].iter_mut().filter(|(from, _)| *from == old).for_each(|(from, _)| *from = new);
            }
        }
    }
}
