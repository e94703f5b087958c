//! The facts that the solver knows, and the answers that it remembers.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::enumerate::Enumerator;
use super::linear::Model;
use crate::term::{Atom, Prop, Term, Terms};

/// Which questions a fact may bear on.
pub enum Concern {
    /// Those with any atom that was made in this span.
    Span(std::ops::Range<Atom>),
    /// Those with all of these atoms.
    All(SmallVec<[Atom; 4]>),
    /// Those with any of these.
    Any(SmallVec<[Atom; 4]>),
}

impl Concern {
    /// The atoms are in order.
    pub(super) fn is_met_by(&self, atoms: &[Atom]) -> bool {
        match self {
            Self::Span(span) => {
                atoms.get(atoms.partition_point(|&it| it < span.start)).is_some_and(|&it| it < span.end)
            }
            Self::Any(own) => own.iter().any(|it| atoms.binary_search(it).is_ok()),
            Self::All(own) => own.iter().all(|it| atoms.binary_search(it).is_ok()),
        }
    }
}

pub(super) struct Fact {
    pub prop: Prop,
    pub concern: Concern,
    /// Some proof may rest on it.
    pub is_used: bool,
}

/// Two words, of which this many low bits are compared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pair {
    pub words: [Term; 2],
    pub bits: u32,
}

/// What a word of data has been shown to equal, where, and with how many facts.
pub(super) struct Alias {
    pub older: Term,
    pub guard: Prop,
    pub facts: usize,
}

pub struct Solver {
    pub terms: Terms,
    pub(super) facts: Vec<Fact>,
    pub(super) enumerator: Enumerator,
    /// What is proved, with how many facts there were then.
    pub(super) excluded: FxHashMap<Prop, usize>,
    pub(super) equalities: FxHashMap<Pair, Vec<(Prop, usize)>>,
    pub(super) aliases: FxHashMap<(Term, u32), Alias>,
    /// What could not be proved from the present facts, and whether that was by a guess.
    pub(super) possible: FxHashSet<(Prop, bool)>,
    pub(super) differences: FxHashSet<(Pair, Prop, bool)>,
    /// The latest models that searches have ended with.
    pub(super) models: VecDeque<Model>,
    pub(super) depth: u32,
    pub(super) questions: u32,
    pub(super) is_guessing: bool,
    /// The count of work at which the present guess is given up.
    pub(super) deadline: u64,
    pub is_impatient: bool,
    /// The values with which the last search that failed ended.
    pub model: Option<Model>,
}

impl Solver {
    pub fn new(budget: u64) -> Self {
        let (facts, enumerator, excluded, equalities, aliases, possible, differences) = Default::default();
        let terms = Terms::new(budget);
        Self {
            terms,
            facts,
            enumerator,
            excluded,
            equalities,
            aliases,
            possible,
            differences,
            models: VecDeque::new(),
            depth: 0,
            questions: 0,
            is_guessing: false,
            deadline: budget,
            is_impatient: false,
            model: None,
        }
    }

    /// From now on the proposition is true wherever the guard is. Gives the fact's index.
    pub fn assume(&mut self, guard: Prop, prop: Prop, concern: Concern) -> usize {
        let prop = self.terms.logic.or(!guard, prop);
        self.facts.push(Fact { prop, concern, is_used: false });
        if !self.possible.is_empty() || !self.differences.is_empty() {
            (self.possible, self.differences) = Default::default();
        }
        self.facts.len() - 1
    }

    /// Takes a fact back, unless something has been proved from it.
    pub fn retract(&mut self, index: usize) -> bool {
        let fact = &mut self.facts[index];
        if !fact.is_used {
            fact.prop = Prop::TRUE;
        }
        !fact.is_used
    }

    pub fn fact_count(&self) -> usize {
        self.facts.len()
    }

    /// Takes back the later facts, and all that may have been proved from them.
    pub fn keep_facts(&mut self, count: usize) {
        if count < self.facts.len() {
            self.facts.truncate(count);
            self.terms.spend((self.excluded.len() + self.equalities.len()) / 32);
            self.aliases.retain(|_, it| it.facts <= count);
            self.excluded.retain(|_, then| *then <= count);
            self.equalities.values_mut().for_each(|it| it.retain(|(_, then)| *then <= count));
        }
    }

    /// The pairs of different terms that were found to be equal somewhere.
    pub fn equal_pairs(&self) -> impl Iterator<Item = [Term; 2]> {
        self.equalities.iter().filter(|(_, guards)| !guards.is_empty()).map(|(pair, _)| pair.words)
    }
}
