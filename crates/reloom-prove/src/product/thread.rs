//! One thread of one function, on all of its paths at once. Each path has a guard, and paths merge where they meet.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_ir::graph::{Block, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::code::{LoopId, Shape};
use crate::term::{Prop, Term, Terms};

/// A variable that is written under guards, from the oldest write.
#[derive(Clone, Default, PartialEq)]
pub struct Guarded(SmallVec<[(Prop, Term); 2]>);

impl Guarded {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write(&mut self, terms: &mut Terms, guard: Prop, value: Term) {
        terms.spend(self.0.len() / 2);
        self.0.retain(|&mut (older, _)| !terms.logic.implies(older, guard));
        self.0.push((guard, value));
    }

    /// Where no write is seen to have happened the value is `unwritten`'s, or without that the oldest.
    pub fn read(
        &self,
        terms: &mut Terms,
        guard: Prop,
        unwritten: impl FnOnce(&mut Terms) -> Option<Term>,
    ) -> Option<Term> {
        let (mut open, mut seen) = (guard, SmallVec::<[(Prop, Term); 4]>::new());
        for &(own, value) in self.0.iter().rev() {
            let rest = terms.logic.and(open, !own);
            if rest != open {
                seen.push((own, value));
                open = rest;
            }
            if open == Prop::FALSE {
                break;
            }
        }
        terms.spend(seen.len());
        let last = if open == Prop::FALSE { None } else { unwritten(terms) };
        let last = last.or_else(|| seen.pop().or(self.0.first().copied()).map(|it| it.1))?;
        Some(seen.into_iter().rev().fold(last, |older, (own, value)| {
            let condition = terms.logic.restrict(own, guard);
            terms.choose(condition, value, older)
        }))
    }
}

/// The paths that come to a stop by one edge.
#[derive(Clone)]
pub struct Arrival {
    pub guard: Prop,
    pub arguments: Vec<Term>,
}

impl Arrival {
    /// The guards exclude each other.
    pub fn merge(terms: &mut Terms, mut arrivals: Vec<Self>) -> Self {
        let mut merged = arrivals.pop().unwrap_or(Self { guard: Prop::FALSE, arguments: Vec::new() });
        while let Some(Self { guard, arguments }) = arrivals.pop() {
            merged.guard = terms.logic.or(merged.guard, guard);
            let condition = terms.logic.restrict(guard, merged.guard);
            for (merged, own) in merged.arguments.iter_mut().zip(arguments) {
                *merged = terms.choose(condition, own, *merged);
            }
        }
        merged
    }
}

/// What has happened at a loop since threads last came to it from outside.
#[derive(Clone, Copy, Default)]
pub struct Visit {
    /// Whether it is run iteration by iteration, once that is decided.
    pub is_unrolled: Option<bool>,
    /// How many of its tests so far were not constant.
    pub open_tests: u32,
    /// How often induction over it has failed since it last succeeded.
    pub failures: u32,
    /// The paths that the latest induction over it took along.
    pub resumed: Option<Prop>,
}

#[derive(Clone)]
pub struct Thread {
    /// The latest value of each.
    pub values: SecondaryMap<Value, Term>,
    /// Paths leave a loop at different iterations, so what they take out of it is kept under their guards.
    escaped: FxHashMap<Value, Guarded>,
    pub cells: Vec<Guarded>,
    /// By position.
    pub pending: BTreeMap<usize, Vec<Arrival>>,
    pub visits: SecondaryMap<LoopId, Visit>,
}

impl Thread {
    pub fn new(cells: usize) -> Self {
        let pending = BTreeMap::from([(0, vec![Arrival { guard: Prop::TRUE, arguments: Vec::new() }])]);
        let (values, cells) = (SecondaryMap::with_default(Term::new(0)), vec![Guarded::default(); cells]);
        Self { values, escaped: FxHashMap::default(), cells, pending, visits: SecondaryMap::new() }
    }

    pub fn define(&mut self, terms: &mut Terms, shape: &Shape, guard: Prop, value: Value, term: Term) {
        self.values[value] = term;
        if shape.escapes[value].is_some() {
            self.escaped.entry(value).or_default().write(terms, guard, term);
        }
    }

    pub fn read(&self, terms: &mut Terms, shape: &Shape, block: Block, guard: Prop, value: Value) -> Term {
        let is_outside = shape.escapes[value].is_some_and(|home| !shape.contains(home, block));
        let escaped = if is_outside { self.escaped.get(&value) } else { None };
        escaped.and_then(|it| it.read(terms, guard, |_| None)).unwrap_or(self.values[value])
    }

    pub fn arrive(&mut self, position: usize, arrival: Arrival) {
        if arrival.guard != Prop::FALSE {
            self.pending.entry(position).or_default().push(arrival);
        }
    }

    /// Removes all that waits at a position, as one.
    pub fn take(&mut self, terms: &mut Terms, position: usize) -> Arrival {
        Arrival::merge(terms, self.pending.remove(&position).unwrap_or_default())
    }

    /// All that waits at a position, as one.
    pub fn waiting(&mut self, terms: &mut Terms, position: usize) -> Arrival {
        let merged = self.take(terms, position);
        self.arrive(position, merged.clone());
        merged
    }
}
