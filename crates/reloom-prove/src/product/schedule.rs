//! Decides what runs next. The first function goes as far as its next loop, and the second catches up. There the loop is
//! unrolled, or one of the second's is paired with it, or that takes a step alone. No choice here can make a proof wrong.

use std::ops::Range;

use super::slice::Entry;
use super::state::{Product, Proved, Scope, Site};
use super::thread::Arrival;
use super::trace::Kind;
use crate::code::LoopId;
use crate::outcome::{Obligation, Unproved};
use crate::subject::{FIRST, SECOND};
use crate::term::Prop;

/// Induction takes about as long as this many iterations, or as this many instructions.
const FEW_REPEATS: u64 = 2;
const FEW_INSTRUCTIONS: u64 = 400;
/// Where induction fails, a loop of constant length is unrolled up to this many instructions.
const MOST_UNROLLED: u64 = 100_000;
/// No compiler unrolls further than this, or leaves a longer remainder.
const LARGEST_FACTOR: u64 = 64;
const USUAL_FACTOR: u64 = 4;
const MOST_FACTORS: usize = 4;
/// How often two loops are tried again, each time after a step of the second: one for each iteration of a prologue.
const MOST_FAILURES: u32 = 3;

impl Product<'_> {
    pub fn run_scope(&mut self, mut scope: Scope) -> Proved {
        loop {
            let leads = self.advance_first(&scope.spans[FIRST])?;
            let end = scope.spans[SECOND].end;
            let horizon = (!leads.is_empty()).then_some(end + usize::from(scope.repeats > 0));
            let follows = self.advance(SECOND, &scope.spans[SECOND], horizon)?;
            if let Some(id) = scope.own.filter(|_| follows.is_empty() && scope.repeats > 0) {
                let thread = &mut self.state.threads[SECOND];
                if thread.pending.range(scope.spans[SECOND].clone()).next().is_none()
                    && thread.pending.contains_key(&end)
                {
                    let arrival = thread.take(&mut self.solver.terms, end);
                    self.run_block(SECOND, self.sides[SECOND].shape.loops[id].header, arrival)?;
                    scope.repeats -= 1;
                    continue;
                }
            }
            if let Some((follow, resumed)) = follows.iter().find_map(|&it| Some((it, self.resumed(it, &leads)?))) {
                self.step_alone(follow, resumed)?;
                continue;
            }
            match (self.overlapping(&leads, &follows), follows.first(), leads.first()) {
                (Some([lead, follow]), ..) => self.meet(lead, follow, &leads)?,
                (None, Some(&follow), _) => self.step_alone(follow, Prop::TRUE)?,
                (None, None, Some(&lead)) => self.finish_alone(lead)?,
                (None, None, None) => return Ok(()),
            }
        }
    }

    /// Runs the first function up to the loops that are not worth unrolling.
    fn advance_first(&mut self, span: &Range<usize>) -> Proved<Vec<LoopId>> {
        loop {
            let leads = self.advance(FIRST, span, None)?;
            let Some(id) = leads.iter().copied().find(|&it| self.is_unrolled(it)) else { return Ok(leads) };
            if self.state.threads[FIRST].pending.contains_key(&self.sides[FIRST].shape.loops[id].span.start) {
                self.step(FIRST, id, Prop::TRUE)?;
            }
        }
    }

    /// A loop that nothing reaches is dropped, and counts as unrolled.
    fn is_unrolled(&mut self, id: LoopId) -> bool {
        if let Some(known) = self.state.threads[FIRST].visits[id].is_unrolled {
            return known;
        }
        let arrival = self.waiting(FIRST, id);
        if !self.solver.is_possible(arrival.guard) {
            self.state.threads[FIRST].pending.remove(&self.sides[FIRST].shape.loops[id].span.start);
            return true;
        }
        let (entry, code) = (self.entry(FIRST, id, arrival), &self.sides[FIRST]);
        let has_inner = code.shape.loops.values().any(|it| it.parent == Some(id));
        let is_unrolled = match self.counted_repeats(&entry) {
            Some(repeats) => {
                repeats <= u64::from(!has_inner) * FEW_REPEATS
                    || !has_inner && repeats * code.summaries[id].weight.instructions <= FEW_INSTRUCTIONS
            }
            None => self.simulated_repeats(&entry).is_some(),
        };
        self.state.threads[FIRST].visits[id].is_unrolled = Some(is_unrolled);
        is_unrolled
    }

    fn waiting(&mut self, side: usize, id: LoopId) -> Arrival {
        self.state.threads[side].waiting(&mut self.solver.terms, self.sides[side].shape.loops[id].span.start)
    }

    /// Where the first function has a version of a loop for each side of a test and the second has one for both, the
    /// paths of a version that is done. They take their remainder first, or their counters would stand in choices.
    fn resumed(&mut self, id: LoopId, leads: &[LoopId]) -> Option<Prop> {
        let resumed = self.state.threads[SECOND].visits[id].resumed.filter(|_| !leads.is_empty())?;
        let (waiting, logic) = (self.waiting(SECOND, id).guard, &mut self.solver.terms.logic);
        let guard_of = |arrivals: &Vec<Arrival>| arrivals.iter().fold(Prop::FALSE, |all, it| logic.or(all, it.guard));
        let places: Vec<Prop> = self.state.threads[FIRST].pending.values().map(guard_of).collect();
        let done = places.into_iter().find(|&it| self.solver.guess(|solver| solver.implies(resumed, it)))?;
        let is_part = self.solver.guess(|solver| !solver.implies(waiting, done) && !solver.excludes(waiting, done));
        let is_at_loop = leads.iter().any(|&it| self.waiting(FIRST, it).guard == done);
        (is_part && !is_at_loop).then_some(done)
    }

    fn overlapping(&mut self, leads: &[LoopId], follows: &[LoopId]) -> Option<[LoopId; 2]> {
        let mut pairs = leads.iter().flat_map(|&lead| follows.iter().map(move |&follow| [lead, follow]));
        pairs.find(|&[lead, follow]| {
            let [first, second] = [(FIRST, lead), (SECOND, follow)].map(|(side, id)| self.waiting(side, id).guard);
            first == second || !self.solver.excludes(first, second)
        })
    }

    fn step_alone(&mut self, id: LoopId, condition: Prop) -> Proved {
        if self.state.threads[SECOND].visits[id].open_tests > LARGEST_FACTOR as u32 {
            let arrival = self.waiting(SECOND, id);
            let site = Site { side: SECOND, guard: arrival.guard, line: self.sides[SECOND].shape.line(id) };
            let entry = self.entry(SECOND, id, arrival);
            if self.counted_repeats(&entry).is_none() {
                self.fail(Obligation::Loop, site)?;
            }
            self.state.threads[SECOND].visits[id].open_tests = 0;
        }
        self.step(SECOND, id, condition)
    }

    /// A loop of the first function that the second lacks is unrolled, or must do nothing.
    fn finish_alone(&mut self, id: LoopId) -> Proved {
        let arrival = self.waiting(FIRST, id);
        let (entry, code) = (self.entry(FIRST, id, arrival), &self.sides[FIRST]);
        let repeats = self.counted_repeats(&entry);
        if self.unroll_instead(id, repeats) {
            return Ok(());
        }
        let site = Site { side: FIRST, guard: entry.arrival.guard, line: code.shape.line(id) };
        // One that loads may be waiting for another thread.
        if code.summaries[id].has_effects() || code.summaries[id].weight.loaded_bytes > 0 {
            self.fail(Obligation::Loop, site)?;
        }
        self.state.threads[FIRST].pending.remove(&code.shape.loops[id].span.start);
        self.induct(vec![entry], 0, repeats)
    }

    fn unroll_instead(&mut self, id: LoopId, repeats: Option<u64>) -> bool {
        let is_short =
            repeats.is_some_and(|it| it * self.sides[FIRST].summaries[id].weight.instructions <= MOST_UNROLLED);
        self.state.threads[FIRST].visits[id].is_unrolled = Some(is_short);
        is_short
    }

    /// The first function waits at `lead`, and the second at `follow`, on some of the same paths.
    fn meet(&mut self, lead: LoopId, follow: LoopId, leads: &[LoopId]) -> Proved {
        let arrivals = [self.waiting(FIRST, lead), self.waiting(SECOND, follow)];
        let both = self.solver.terms.logic.and(arrivals[FIRST].guard, arrivals[SECOND].guard);
        // Threads that another loop of the first function waits for must not step past it.
        let mut unclaimed = Prop::TRUE;
        for &other in leads.iter().filter(|&&it| it != lead) {
            let guard = self.waiting(FIRST, other).guard;
            unclaimed = self.solver.terms.logic.and(unclaimed, !guard);
        }
        let [own, other] = [&self.sides[FIRST].summaries[lead], &self.sides[SECOND].summaries[follow]];
        let visit = self.state.threads[SECOND].visits[follow];
        // One version of a loop may have been left with nothing to do.
        let may_pair = own.has_effects() == other.has_effects() || other.has_effects() && visit.resumed.is_some();
        if !may_pair || visit.failures >= MOST_FAILURES || visit.is_unrolled == Some(true) {
            return self.step_alone(follow, unclaimed);
        }
        let [first, second] = arrivals;
        let mut entries = [self.entry(FIRST, lead, first), self.entry(SECOND, follow, second)];
        let repeats = entries.each_ref().map(|it| self.counted_repeats(it));
        let is_shorter = match repeats {
            [Some(first), Some(second)] => second < first,
            [None, Some(second)] => {
                second <= LARGEST_FACTOR && visit.open_tests == 0 && self.simulated_repeats(&entries[SECOND]).is_some()
            }
            _ => self.simulated_repeats(&entries[SECOND]).is_some(),
        };
        if is_shorter {
            self.state.threads[SECOND].visits[follow].is_unrolled = Some(true);
            return self.step_alone(follow, unclaimed);
        }
        if self.has_ended(&entries[SECOND], both) {
            return self.step_alone(follow, unclaimed);
        }
        if let Some(behind) = self.first_open(both) {
            return self.step_alone(follow, if repeats[SECOND].is_some() { unclaimed } else { behind });
        }
        if repeats[SECOND].is_none() && self.catch_up(follow, both)? {
            return Ok(());
        }
        self.share_guards(&mut entries, both);
        let (snapshot, bound) = (self.snapshot(), self.most_repeats(&entries[FIRST], true));
        for (entries, factor) in self.attempts(entries, repeats) {
            for entry in &entries {
                let start = self.sides[entry.side].shape.loops[entry.id].span.start;
                let thread = &mut self.state.threads[entry.side];
                let Arrival { guard, arguments } = thread.take(&mut self.solver.terms, start);
                thread.arrive(
                    start,
                    Arrival { guard: self.solver.terms.logic.and(guard, !entry.arrival.guard), arguments },
                );
            }
            let bound = bound.filter(|_| entries[FIRST].steps.iter().any(Option::is_some));
            match self.induct(entries.into(), factor, bound) {
                Err(Unproved { obligation, .. }) if obligation != Obligation::Budget => self.restore(&snapshot),
                settled => return settled,
            }
        }
        self.state.threads[SECOND].visits[follow].failures += 1;
        if self.unroll_instead(lead, repeats[FIRST]) { Ok(()) } else { self.step_alone(follow, unclaimed) }
    }

    /// Takes an iteration of the second function's loop if that makes a load which the first has made before its own.
    fn catch_up(&mut self, id: LoopId, guard: Prop) -> Proved<bool> {
        let trace = &self.state.trace;
        let recent = (trace.after_loops..trace.items.len()).rev().take_while(|&it| {
            trace.items[it].remaining != Prop::FALSE && matches!(trace.items[it].kind, Kind::Load { .. })
        });
        let unmatched = recent
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .find(|&it| !self.solver.excludes(guard, trace.items[it].remaining));
        let Some(index) = unmatched else { return Ok(false) };
        // The oldest load alone may be under a condition on data.
        let behind =
            trace.items[index..].iter().fold(Prop::FALSE, |all, it| self.solver.terms.logic.or(all, it.remaining));
        let snapshot = self.snapshot();
        let recent = |this: &Self| this.state.trace.items[index..].iter().map(|it| it.remaining).collect::<Vec<_>>();
        let before = recent(self);
        let has_caught_up = self.run_iteration(id, behind).is_ok() && recent(self) != before;
        if !has_caught_up {
            self.restore(&snapshot);
        }
        self.check_budget(Site { side: SECOND, guard, line: self.sides[SECOND].shape.line(id) }).map(|()| has_caught_up)
    }

    /// One iteration of the second function's loop, with those of the loops inside it while their tests are constant.
    fn run_iteration(&mut self, id: LoopId, condition: Prop) -> Proved {
        let span = self.sides[SECOND].shape.loops[id].span.clone();
        self.step(SECOND, id, condition)?;
        while let Some(&inner) = self.advance(SECOND, &span, None)?.first() {
            if inner == id || self.state.threads[SECOND].visits[inner].open_tests > 0 {
                break;
            }
            self.step(SECOND, inner, Prop::TRUE)?;
        }
        Ok(())
    }

    /// Whether a test at the top of the second function's loop is about to fail.
    fn has_ended(&mut self, entry: &Entry, guard: Prop) -> bool {
        let arguments: Vec<_> = entry.arrival.arguments.iter().copied().map(Some).collect();
        let first =
            self.tests(entry, &arguments).first().and_then(|it| it.stays).filter(|_| self.tests_first(entry, 0));
        first.is_some_and(|it| self.solver.guess(|solver| solver.excludes(guard, it)))
    }

    /// Each keeps its own guard if that says the same, so that it merges back with the paths around the loop.
    fn share_guards(&mut self, entries: &mut [Entry; 2], both: Prop) {
        for entry in entries.iter_mut() {
            if !self.solver.implies(entry.arrival.guard, both) {
                entry.arrival.guard = both;
            }
            for (argument, ty) in entry.arrival.arguments.iter_mut().zip(self.parameter_types(entry.side, entry.id)) {
                let simpler = self.solver.terms.simplify(*argument, both);
                *argument = self.align(Site { side: entry.side, guard: both, line: 0 }, simpler, ty.bits());
            }
        }
        // A counter that starts where earlier loops have ended gets the first function's term for that.
        let [first, second] = entries;
        let types = [FIRST, SECOND].map(|side| self.parameter_types(side, [first.id, second.id][side]));
        for (own, &ty) in second
            .arrival
            .arguments
            .iter_mut()
            .zip(&types[SECOND])
            .zip(&second.steps)
            .filter(|it| it.1.is_some())
            .map(|it| it.0)
        {
            let has_choice = self.solver.terms[*own].atoms().any(|it| self.solver.terms.has_choice(it));
            let counters =
                (0..first.steps.len()).filter(|&it| has_choice && first.steps[it].is_some() && types[FIRST][it] == ty);
            let mut starts: Vec<_> = counters.map(|it| first.arrival.arguments[it]).collect();
            starts.sort_by_key(|&it| (it != *own, self.solver.distance(it, *own)));
            *own = starts
                .into_iter()
                .find(|&it| self.solver.guess(|solver| solver.same(it, *own, ty.bits(), both)))
                .unwrap_or(*own);
        }
    }

    /// Where the second function is an iteration behind: it has yet to do a store or an event there, or would have if
    /// the values that it has not yet loaded said so.
    fn first_open(&mut self, guard: Prop) -> Option<Prop> {
        let trace = &self.state.trace;
        let index = trace.open().find(|&it| !self.solver.excludes(guard, trace.items[it].remaining))?;
        let loads = trace.items[..index]
            .iter()
            .rev()
            .take_while(|it| it.remaining == it.guard && matches!(it.kind, Kind::Load { .. }));
        let unseen: Vec<_> = loads.filter_map(|it| self.solver.terms.as_atom(it.value()?)).collect();
        let mut behind = trace.items[index].remaining;
        if let (Some(&first), Some(&last)) = (unseen.iter().min(), unseen.iter().max()) {
            for test in self.solver.terms.logic.tests(behind) {
                let span = first..cranelift_entity::EntityRef::new(cranelift_entity::EntityRef::index(last) + 1);
                if self.mentions(self.solver.terms.tests[test].term(), &span) {
                    behind = self.solver.terms.logic.exists(behind, test);
                }
            }
        }
        Some(behind)
    }

    /// Fails if the second function has left something undone where the guard holds.
    pub fn check_all_done(&mut self, guard: Prop) -> Proved {
        for index in self.state.trace.open().collect::<Vec<_>>() {
            let item = &self.state.trace.items[index];
            let (remaining, line) = (item.remaining, item.line);
            if !self.solver.excludes(guard, remaining) {
                let guard = self.solver.terms.logic.and(guard, remaining);
                self.fail(Obligation::Missing, Site { side: FIRST, guard, line })?;
            }
        }
        Ok(())
    }

    /// The pairings to try. Two loops with the same counters need no count of iterations, which spares its products.
    fn attempts(&mut self, entries: [Entry; 2], repeats: [Option<u64>; 2]) -> Vec<([Entry; 2], u64)> {
        let mut attempts: Vec<_> =
            self.factors(&entries, repeats).into_iter().map(|it| (entries.clone(), it)).collect();
        let [first, second] = entries.each_ref().map(|entry| {
            let each = entry.steps.iter().zip(&entry.arrival.arguments).zip(self.parameter_types(entry.side, entry.id));
            let terms = &mut self.solver.terms;
            let mut counters: Vec<_> = each
                .filter_map(|((&step, &start), ty)| Some(([step?, start].map(|it| terms.reduce(it, ty.bits())), ty)))
                .collect();
            counters.sort_unstable();
            counters.dedup();
            counters
        });
        if first == second && !first.is_empty() && repeats[FIRST].is_none() {
            let has_stride = first.iter().any(|([step, _], _)| self.solver.terms.as_constant(*step).is_none());
            let plain = entries.map(|it| Entry { steps: vec![None; it.steps.len()], ..it });
            attempts.insert(usize::from(!has_stride), (plain, 1));
        }
        attempts
    }

    /// How many iterations of the second loop one of the first may be, from the likeliest.
    fn factors(&mut self, entries: &[Entry; 2], repeats: [Option<u64>; 2]) -> Vec<u64> {
        let [first, second] = entries.each_ref().map(|it| self.sides[it.side].summaries[it.id].weight);
        let ratio = |a: u64, b: u64| (b > 0 && a.is_multiple_of(b)).then(|| a / b);
        let steps = entries.each_ref().map(|entry| {
            let steps = self.test_steps(entry).into_iter().flatten().map(|it| &self.solver.terms[it]);
            let size =
                |it: &crate::term::Sum| it.parts.first().map_or(it.constant, |it| it.factor).unsigned_abs() as u64;
            steps.map(size).find(|&it| it > 0)
        });
        let guesses = [
            self.lessons.get(&(entries[FIRST].id, Some(entries[SECOND].id))).map(|it| it.factor),
            repeats[FIRST]
                .zip(repeats[SECOND])
                .map(|(a, b)| ratio(b + 1, a + 1).or(ratio(b, a + 1)).or(ratio(b, a)).unwrap_or(b / (a + 1))),
            ratio(first.events, second.events),
            ratio(first.stored_bytes, second.stored_bytes),
            steps[FIRST].zip(steps[SECOND]).and_then(|(a, b)| ratio(a, b)),
            ratio(first.float_operations, second.float_operations),
            ratio(first.loaded_bytes, second.loaded_bytes),
        ];
        let has_inner = self.sides[SECOND].shape.loops.values().any(|it| it.parent == Some(entries[SECOND].id));
        let mut factors = Vec::new();
        for (at, guess) in guesses.into_iter().enumerate() {
            // The second's inner loops may be unrolled in the first, and then the counts of instructions say little.
            let is_weight = matches!(at, 2 | 3 | 5 | 6);
            factors.extend(guess.filter(|it| (1..=LARGEST_FACTOR).contains(it)).map(|it| (is_weight && has_inner, it)));
        }
        factors.push((false, 1));
        // Where the second also has what the first was unswitched on, no ratio is whole.
        factors.extend((first.instructions > second.instructions && !has_inner).then_some((true, USUAL_FACTOR)));
        factors.sort_by_key(|it| it.0);
        let mut distinct = Vec::new();
        for (_, factor) in factors {
            distinct.extend((!distinct.contains(&factor)).then_some(factor));
        }
        distinct.truncate(MOST_FACTORS);
        distinct
    }
}
