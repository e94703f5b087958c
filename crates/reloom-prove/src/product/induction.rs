//! Runs a loop of each function side by side: one iteration of the first, from any count, with several of the second.
//!
//! If the hypothesis holds on entry and after that iteration, it holds after any. The count is then taken to be that of
//! the last iteration, which exists because the first function ends, and both go on from where they are.

use std::collections::BTreeMap;

use reloom_ir::{Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::hypothesis::{Hypothesis, Slot};
use super::slice::Entry;
use super::state::{Lesson, Product, Proved, Scope, Site};
use super::thread::{Arrival, Guarded, Visit};
use crate::outcome::{Obligation, Unproved};
use crate::solve::Concern;
use crate::subject::{FIRST, SECOND};
use crate::term::{Atom, Name, Prop, Range, Term};

/// Each round splits a class or drops an invariant, and real loops need two or three.
const MOST_ROUNDS: usize = 12;

/// One attempt at the step of the induction.
struct Round {
    count: Term,
    /// What each variable is at the start of the iteration.
    symbols: Vec<Term>,
    /// The first atom that the round made.
    first_atom: Atom,
    /// The index of the fact for each invariant that is assumed.
    facts: Vec<Option<usize>>,
    /// What waited elsewhere, and is put back afterwards.
    bystanders: Vec<BTreeMap<usize, Vec<Arrival>>>,
    cells: Vec<Vec<Guarded>>,
}

impl Product<'_> {
    /// The entries' threads have been taken from their headers. After a failure the caller must restore the state.
    pub fn induct(&mut self, entries: Vec<Entry>, factor: u64, repeats: Option<u64>) -> Proved {
        let key = (entries[FIRST].id, entries.get(SECOND).map(|it| it.id));
        let site = Site { side: FIRST, guard: entries[FIRST].arrival.guard, line: self.sides[FIRST].shape.line(key.0) };
        let mut hypothesis = self.hypothesis(entries, factor);
        let mut broken = self.apply_lesson(&mut hypothesis, self.lessons.get(&key).cloned());
        let (zero, initial): (_, Vec<Term>) =
            (self.solver.terms.constant(0), hypothesis.variables.iter().map(|it| it.initial).collect());
        let on_entry = self.invariants(&hypothesis, zero, &initial).into_iter().enumerate();
        let mut kept: Vec<bool> = on_entry
            .map(|(at, it)| {
                !broken.contains(&at) && it.is_some_and(|it| self.solver.guess(|solver| solver.implies(site.guard, it)))
            })
            .collect();
        let (snapshot, claims, mut may_fix) = (self.snapshot(), self.state.claims.len(), true);
        for _ in 0..MOST_ROUNDS {
            let round = self.run_round(site, &hypothesis, &kept, repeats)?;
            let back: Vec<Arrival> = hypothesis.entries.iter().map(|it| self.waiting_at_latch(it)).collect();
            let guard = back[FIRST].guard;
            let next = self.check_step(site, &hypothesis, &round, &back)?;
            let is_bounded = repeats.map_or(Prop::TRUE, |it| {
                let last = self.solver.terms.constant(it.into());
                !self.solver.terms.at_most(last, round.count)
            });
            if !self.solver.implies(guard, is_bounded) {
                self.fail(Obligation::Iteration, site)?;
            }
            let mut is_settled =
                !self.revise_variables(&mut hypothesis, &round, &next, guard, std::mem::take(&mut may_fix));
            let after = self.solver.terms.affine(round.count, 1, 1);
            let holds: Vec<bool> = (self.invariants(&hypothesis, after, &next).into_iter().zip(&round.facts))
                .map(|(it, fact)| {
                    fact.is_none() || it.is_some_and(|it| self.solver.guess(|solver| solver.implies(guard, it)))
                })
                .collect();
            for at in (0..holds.len()).filter(|&it| !holds[it]) {
                kept[at] = false;
                broken.push(at);
                is_settled &= round.facts[at].is_some_and(|it| self.solver.retract(it));
            }
            let alone = [FIRST, SECOND].map(|side| hypothesis.unpartnered(side));
            if alone.iter().all(|it| !it.is_empty()) {
                for (first, second) in alone[FIRST].iter().flat_map(|&a| alone[SECOND].iter().map(move |&b| (a, b))) {
                    self.leave_open(site, [next[first], next[second]], hypothesis.variables[first].bits);
                }
                self.fail(Obligation::LoopVariable, site)?;
            }
            if is_settled {
                self.discharge(claims)?;
                let classes = hypothesis.variables.iter().map(|it| it.class).collect();
                self.lessons.insert(key, Lesson { factor, classes, broken });
                self.conclude(&hypothesis, round, guard);
                return Ok(());
            }
            self.restore(&snapshot);
        }
        Err(Unproved::new(Obligation::LoopVariable, FIRST, site.line))
    }

    /// Splits the classes as they were split last time, and gives the invariants that failed then.
    fn apply_lesson(&mut self, hypothesis: &mut Hypothesis, lesson: Option<Lesson>) -> Vec<usize> {
        let fits = |it: &Lesson| it.factor == hypothesis.factor && it.classes.len() == hypothesis.variables.len();
        let Some(lesson) = lesson.filter(fits) else { return Vec::new() };
        let mut leaders = FxHashMap::default();
        for (at, (variable, class)) in hypothesis.variables.iter_mut().zip(lesson.classes).enumerate() {
            variable.class = *leaders.entry((variable.class, class)).or_insert(at);
        }
        lesson.broken
    }

    fn waiting_at_latch(&mut self, entry: &Entry) -> Arrival {
        let latch = self.sides[entry.side].shape.loops[entry.id].span.end;
        self.state.threads[entry.side].waiting(&mut self.solver.terms, latch)
    }

    fn run_round(&mut self, site: Site, hypothesis: &Hypothesis, kept: &[bool], repeats: Option<u64>) -> Proved<Round> {
        let (counts, first_atom) =
            (self.possible_counts(&hypothesis.entries[FIRST]), self.solver.terms.atoms.next_key());
        let count = self.solver.terms.fresh(Name::Counter, repeats.map_or(counts, |it| Range::new(0, it.into())));
        let mut symbols: Vec<Term> = Vec::new();
        for (variable, range) in hypothesis.variables.iter().zip(hypothesis.class_ranges()) {
            let own = symbols.get(variable.class).copied().or(variable.is_fixed.then_some(variable.initial));
            symbols.push(own.unwrap_or_else(|| self.solver.terms.fresh(Name::Unknown, range)));
        }
        let invariants = self.invariants(hypothesis, count, &symbols).into_iter().zip(kept);
        let span = first_atom..self.solver.terms.atoms.next_key();
        let facts = invariants
            .map(|(it, &is_kept)| {
                it.filter(|_| is_kept).map(|it| self.solver.assume(site.guard, it, Concern::Span(span.clone())))
            })
            .collect();
        if repeats.is_none() {
            self.assume_end(&hypothesis.entries[FIRST], count, &span);
            self.assume_counters_fit(&hypothesis.entries[FIRST], count, &span);
        }
        let mut round = Round { count, symbols, first_atom, facts, bystanders: Vec::new(), cells: Vec::new() };
        self.lead_loop(site, &self.sides[FIRST].summaries[hypothesis.entries[FIRST].id]);
        let (mut spans, mut starts) = ([0..0, 0..0], Vec::new());
        for entry in &hypothesis.entries {
            let (side, guard) = (entry.side, entry.arrival.guard);
            let arguments = self.arguments(hypothesis, side, count, &round.symbols).into_iter().flatten().collect();
            let thread = &mut self.state.threads[side];
            for (variable, &symbol) in hypothesis.variables.iter().zip(&round.symbols).filter(|it| it.0.side == side) {
                if let Slot::Cell(cell) = variable.slot {
                    thread.cells[cell].write(&mut self.solver.terms, guard, symbol);
                }
            }
            round.bystanders.push(std::mem::take(&mut thread.pending));
            round.cells.push(thread.cells.clone());
            spans[side] = self.sides[side].shape.loops[entry.id].span.clone();
            starts.push((entry.id, Arrival { guard, arguments }));
        }
        let (id, arrival) = starts.remove(FIRST);
        self.run_block(FIRST, self.sides[FIRST].shape.loops[id].header, arrival)?;
        let own = starts.pop().map(|(id, arrival)| {
            self.state.threads[SECOND].arrive(spans[SECOND].end, arrival);
            id
        });
        self.run_scope(Scope { spans, own, repeats: if own.is_some() { hypothesis.factor } else { 0 } })?;
        Ok(round)
    }

    /// A test of short counters alone repeats when they do. If it is the only way out, it has failed before then, since
    /// the first function ends.
    fn possible_counts(&mut self, entry: &Entry) -> Range {
        let (code, types) = (&self.sides[FIRST], self.parameter_types(FIRST, entry.id));
        let shape = &code.shape;
        let is_last_word = |block| {
            let mut latches = shape.dominators.predecessors[shape.loops[entry.id].header].iter();
            shape.innermost[block] == Some(entry.id)
                && latches.all(|&it| !shape.contains(entry.id, it) || shape.dominators.dominates(block, it))
        };
        let exits: Vec<_> = shape.exiting(entry.id).collect();
        if code.summaries[entry.id].may_stop || !matches!(exits[..], [only] if is_last_word(only)) {
            return Range::NATURAL;
        }
        let is_short = |at: usize| entry.steps[at].is_some() && types[at].bits() <= 32;
        let symbols: Vec<_> = (0..types.len()).map(|at| is_short(at).then(|| self.unknown(types[at]))).collect();
        if self.tests(entry, &symbols)[0].stays.is_none() {
            return Range::NATURAL;
        }
        let terms = &self.solver.terms;
        let steps = (0..types.len()).filter(|&at| is_short(at)).filter_map(|at| entry.steps[at]);
        let zeros = steps.fold(1 << 31, |all, it| all | terms[it].content() | terms[it].constant).trailing_zeros();
        Range::new(0, (1 << (32 - zeros)) - 1)
    }

    /// The first function ends, so at some count, and not before this one, a test fails.
    fn assume_end(&mut self, entry: &Entry, count: Term, span: &std::ops::Range<Atom>) {
        if self.sides[FIRST].summaries[entry.id].may_stop || self.sides[SECOND].claims.is_none() {
            return;
        }
        let last = self.solver.terms.fresh(Name::Counter, Range::NATURAL);
        let is_ordered = |it: &super::slice::Test| {
            it.comparison.is_some_and(|it| !matches!(it.0, reloom_ir::Relation::Eq | reloom_ir::Relation::Ne))
        };
        if let [test] = self.tests_after(entry, last)[..]
            && let Some(stays) = test.stays.filter(|_| is_ordered(&test))
            && self.test_steps(entry)[0].is_some_and(|it| self.solver.terms.as_constant(it).is_some())
        {
            let is_later = self.solver.terms.at_most(count, last);
            let ends = self.solver.terms.logic.and(is_later, !stays);
            self.solver.assume(entry.arrival.guard, ends, Concern::Span(span.clone()));
        }
    }

    /// The promise: in a loop that moves an address, a counter that is compared does not pass `INT_MAX`.
    fn assume_counters_fit(&mut self, entry: &Entry, count: Term, span: &std::ops::Range<Atom>) {
        let types = self.parameter_types(FIRST, entry.id);
        if !self.options.small_indices
            || !(0..types.len()).any(|at| entry.steps[at].is_some() && self.is_address(entry, at))
        {
            return;
        }
        let tested = self.tested_parameters(entry);
        for at in (0..types.len()).filter(|&it| types[it] == Type::I32 && tested[it].contains(&Sign::Signed)) {
            for iterations in [count, self.solver.terms.affine(count, 1, 1)] {
                if let Some(fits) = self.has_not_wrapped(entry, at, Type::I32, Sign::Signed, iterations) {
                    self.solver.assume(entry.arrival.guard, fits, Concern::Span(span.clone()));
                }
            }
        }
    }

    /// Whether an access in the loop adds this parameter of its header into its address, with no conversion between.
    fn is_address(&self, entry: &Entry, at: usize) -> bool {
        use reloom_ir::graph::Operation;
        let shape = &self.sides[FIRST].shape;
        let parameter = shape.graph.blocks[shape.loops[entry.id].header].parameters[at];
        let accesses = shape.blocks(entry.id).flat_map(|it| &shape.graph.blocks[it].instructions);
        let accesses =
            accesses.filter(|it| matches!(&it.operation, Operation::Effect(effect) if effect.access().is_some()));
        let mut addends: Vec<_> = accesses.map(|it| it.operands[0]).collect();
        for _ in 0..3 {
            if addends.contains(&parameter) {
                return true;
            }
            let sums = addends
                .iter()
                .filter_map(|&it| shape.instruction(it))
                .filter(|it| it.operation == Operation::Pure(reloom_ir::Op::Add));
            addends = sums.flat_map(|it| it.operands.iter().copied()).collect();
        }
        false
    }

    /// Checks all but the variables and invariants where the first function goes round again. Gives the variables.
    fn check_step(
        &mut self,
        site: Site,
        hypothesis: &Hypothesis,
        round: &Round,
        back: &[Arrival],
    ) -> Proved<Vec<Term>> {
        let site = Site { guard: back[FIRST].guard, ..site };
        if site.guard == Prop::FALSE {
            return Ok(round.symbols.clone());
        }
        if !back.iter().all(|it| self.solver.implies(site.guard, it.guard)) {
            self.fail(Obligation::Iteration, site)?;
            return Ok(round.symbols.clone());
        }
        self.check_all_done(site.guard)?;
        if back.iter().any(|it| it.guard == Prop::FALSE) {
            return Ok(round.symbols.clone());
        }
        let after = self.solver.terms.affine(round.count, 1, 1);
        for (entry, arrival) in hypothesis.entries.iter().zip(back) {
            let iterations = self.iterations(hypothesis, entry.side, after);
            let stepped = self
                .stepped(entry, iterations)
                .into_iter()
                .zip(&arrival.arguments)
                .zip(self.parameter_types(entry.side, entry.id));
            let mut stepped = stepped.filter_map(|((expected, &own), ty)| Some((expected?, own, ty)));
            let slots: FxHashSet<Slot> =
                hypothesis.variables.iter().filter(|it| it.side == entry.side).map(|it| it.slot).collect();
            let mut cells = round.cells[entry.side].iter().zip(&self.state.threads[entry.side].cells).enumerate();
            if !cells.all(|(at, (before, now))| before.is_empty() || before == now || slots.contains(&Slot::Cell(at)))
                || !stepped.all(|(expected, own, ty)| self.solver.same(expected, own, ty.bits(), site.guard))
            {
                self.fail(Obligation::LoopVariable, site)?;
            }
        }
        let next = hypothesis.variables.iter().map(|variable| {
            let own = Site { side: variable.side, guard: back[variable.side].guard, ..site };
            let value = match variable.slot {
                Slot::Parameter(at) => back[variable.side].arguments[at],
                Slot::Cell(cell) => self.read_cell(own, cell, variable.ty.bytes()),
            };
            variable.extended(&mut self.solver.terms, value)
        });
        Ok(next.collect())
    }

    /// Gives whether the hypothesis has changed. A cell that seems not to change is tried as fixed, once.
    fn revise_variables(
        &mut self,
        hypothesis: &mut Hypothesis,
        round: &Round,
        next: &[Term],
        guard: Prop,
        may_fix: bool,
    ) -> bool {
        let mut has_changed = self.split_classes(&mut hypothesis.variables, next, guard);
        for (at, variable) in hypothesis.variables.iter_mut().enumerate() {
            let is_kept = next[at] == round.symbols[at]
                || variable.is_fixed && self.solver.same(round.symbols[at], next[at], variable.bits, guard);
            let is_fixed = is_kept && (variable.is_fixed || may_fix && guard != Prop::FALSE);
            has_changed |= std::mem::replace(&mut variable.is_fixed, is_fixed) != is_fixed;
        }
        has_changed
    }

    /// From here on the count is that of the last iteration, so the first function has left its loop.
    fn conclude(&mut self, hypothesis: &Hypothesis, round: Round, goes_back: Prop) {
        let span = round.first_atom..self.solver.terms.atoms.next_key();
        self.solver.assume(Prop::TRUE, !goes_back, Concern::Span(span));
        self.state.trace.after_loops = self.state.trace.items.len();
        for (entry, bystanders) in hypothesis.entries.iter().zip(round.bystanders) {
            let back = self.waiting_at_latch(entry).guard;
            let (shape, side) = (&self.sides[entry.side].shape, entry.side);
            let has_left = side == FIRST || back != entry.arrival.guard && !self.solver.is_possible(back);
            let thread = &mut self.state.threads[side];
            if has_left {
                // The last exit takes over the guard that is now false, so that the guards add up to the entry's again.
                thread.pending.remove(&shape.loops[entry.id].span.end);
                let last = thread.pending.values_mut().flatten().max_by_key(|it| it.guard);
                last.into_iter().for_each(|it| it.guard = self.solver.terms.logic.or(it.guard, back));
            }
            let span = &shape.loops[entry.id].span;
            let returning = thread.take(&mut self.solver.terms, span.end);
            thread.arrive(span.start, returning);
            thread.visits[entry.id] = Visit { resumed: Some(entry.arrival.guard), ..Visit::default() };
            for (position, arrivals) in bystanders {
                thread.pending.entry(position).or_default().extend(arrivals);
            }
        }
    }
}
