//! Forward analysis over every path of a wave, whether or not a launch can take it.

use std::collections::BTreeMap;

use cranelift_entity::PrimaryMap;
use reloom_ir::Diagnostic;
use rustc_hash::FxHashMap;

use super::operation::Operation;
use super::target::Target;
use crate::program::{Next, Program, Site};

pub struct Wave<'a> {
    program: &'a Program<'a>,
    pub target: Target<'a>,
    operations: PrimaryMap<Site, Option<Operation<'a>>>,
}

pub trait State: Clone {
    /// Takes in another path, and says whether that changed anything.
    fn join(&mut self, other: &Self) -> bool;
}

impl<'a> Wave<'a> {
    pub fn new(program: &'a Program<'a>, target: Target<'a>) -> Self {
        let operation = |site| program.instruction(site).map(|it| Operation::new(it, target.generation));
        let operations = program.nodes.keys().map(operation);
        Self { program, target, operations: operations.collect() }
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation<'a>> {
        self.program.dominators.order.iter().filter_map(|&site| self.operations[site].as_ref())
    }

    /// Finds the state before each operation, and gives the first error that `check` finds in one.
    pub fn analyse<S: State>(
        &self,
        start: S,
        apply: impl Fn(&mut S, &Operation),
        check: impl Fn(&S, &Operation) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let dominators = &self.program.dominators;
        let mut states = FxHashMap::from_iter([(Program::entry(), start)]);
        let mut pending = BTreeMap::from([(0, Program::entry())]);
        while let Some((_, head)) = pending.pop_first() {
            let (mut state, mut last) = (states[&head].clone(), head);
            for site in self.block(head) {
                self.operations[site].iter().for_each(|operation| apply(&mut state, operation));
                last = site;
            }
            for &next in self.program.nodes[last].next.sites().iter().filter(|&&it| it != Program::end()) {
                let is_changed = match states.get_mut(&next) {
                    Some(known) => known.join(&state),
                    None => states.insert(next, state.clone()).is_none(),
                };
                pending.extend(is_changed.then_some((dominators.rank(next), next)));
            }
        }
        for &head in &dominators.order {
            let Some(mut state) = states.remove(&head) else { continue };
            for operation in self.block(head).filter_map(|site| self.operations[site].as_ref()) {
                check(&state, operation)?;
                apply(&mut state, operation);
            }
        }
        Ok(())
    }

    fn block(&self, head: Site) -> impl Iterator<Item = Site> {
        std::iter::successors(Some(head), |&site| match self.program.nodes[site].next {
            Next::Step(next) if !self.program.is_join(next) => Some(next),
            _ => None,
        })
    }
}

/// Something that an earlier instruction started.
#[derive(Clone, Copy)]
pub struct Fact<K> {
    pub key: K,
    /// How many instructions that count towards its end have followed, on the path with the fewest.
    pub age: u32,
    pub line: u32,
}

/// What holds on some path, sorted by key.
#[derive(Clone)]
pub struct Facts<K>(Vec<Fact<K>>);

impl<K: Copy + Ord> Facts<K> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fact<K>> {
        self.0.iter()
    }

    pub fn get(&self, key: K) -> Option<&Fact<K>> {
        self.0.binary_search_by_key(&key, |it| it.key).ok().map(|at| &self.0[at])
    }

    /// Of two with one key the younger stays, since it ends last. Says whether this one does.
    pub fn add(&mut self, fact: Fact<K>) -> bool {
        match self.0.binary_search_by_key(&fact.key, |it| it.key) {
            Ok(at) if self.0[at].age <= fact.age => return false,
            Ok(at) => self.0[at] = fact,
            Err(at) => self.0.insert(at, fact),
        }
        true
    }

    pub fn start(&mut self, key: K, line: u32) {
        self.add(Fact { key, age: 0, line });
    }

    pub fn end(&mut self, is_over: impl Fn(&Fact<K>) -> bool) {
        self.0.retain(|fact| !is_over(fact));
    }

    pub fn age(&mut self, counts: impl Fn(K) -> bool) {
        self.0.iter_mut().for_each(|fact| fact.age += u32::from(counts(fact.key)));
    }
}

impl<K: Copy + Ord> State for Facts<K> {
    fn join(&mut self, other: &Self) -> bool {
        other.iter().filter(|&&fact| self.add(fact)).count() > 0
    }
}

impl<A: State, B: State> State for (A, B) {
    fn join(&mut self, (first, second): &Self) -> bool {
        self.0.join(first) | self.1.join(second)
    }
}
