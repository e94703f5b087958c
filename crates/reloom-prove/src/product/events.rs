//! Matches each event of the second function with the next of the first's.

use reloom_ir::graph::{Instruction, Operation};
use reloom_ir::{Access, AsyncCopy, AtomicOp, Effect, MatrixOp, Ordering, Scope, Type};

use super::follow::{Match, Matches};
use super::index::Address;
use super::state::{Product, Proved, Site};
use super::trace::{Event, Kind};
use crate::outcome::Obligation;
use crate::term::{Prop, Term};

/// How many stores and events ahead a tensor-core operation is looked for.
const MOST_OVERTAKEN: usize = 256;

impl<'a> Product<'a> {
    /// The first event that is yet to be done somewhere under the guard.
    fn next_event(&mut self, guard: Prop) -> Option<usize> {
        let mut start = 0;
        loop {
            let trace = &self.state.trace;
            let index = trace.open().find(|&it| it >= start && matches!(trace.items[it].kind, Kind::Event(_)))?;
            if !self.solver.excludes(guard, trace.items[index].remaining) {
                return Some(index);
            }
            start = index + 1;
        }
    }

    /// Among the tensor-core loads and products from `next` on, which may pass each other, the one that is likeliest to be
    /// `own`. It must be so for all the threads, or they would not meet.
    fn overtaking(&mut self, guard: Prop, next: usize, own: &Event) -> Option<usize> {
        let may_pass = |event: &Event| {
            matches!(effect(event.instruction), Some(Effect::Matrix(MatrixOp::Load(_) | MatrixOp::Multiply(_))))
        };
        let (trace, mut ranked) = (&self.state.trace, Vec::new());
        for index in trace.open().skip_while(|&it| it < next).take(MOST_OVERTAKEN).take_while(|_| may_pass(own)) {
            let Kind::Event(event) = &trace.items[index].kind else { continue };
            if !may_pass(event) {
                break;
            } else if effect(event.instruction) == effect(own.instruction) {
                let differs = |(a, b): &(&(Term, Type), &(Term, Type))| {
                    let [a, b] =
                        [*a, *b].map(|&(term, ty)| self.solver.terms.samples(term).map(|it| it as u64 & ty.mask()));
                    a != b
                };
                ranked.push((event.operands.iter().zip(&own.operands).filter(differs).count(), index));
            }
        }
        self.solver.terms.spend(ranked.len());
        let (_, index) = ranked.into_iter().min()?;
        self.solver.implies(guard, self.state.trace.items[index].remaining).then_some(index)
    }

    /// Whether the first function's next event is of this kind.
    pub fn expects(&mut self, guard: Prop, instruction: &Instruction) -> bool {
        let Some(index) = self.next_event(guard) else { return false };
        matches!(&self.state.trace.items[index].kind, Kind::Event(event) if stands_for(Some(instruction), event.instruction))
    }

    /// `own` has results that are unknown. Gives the first function's in their place.
    pub fn follow_event(
        &mut self,
        site: Site,
        own: Event<'a>,
        address: Option<&Address>,
    ) -> Proved<(Vec<Term>, Matches)> {
        let (mut open, mut matches, mut results) = (site.guard, Matches::new(), Vec::new());
        while let Some(next) = self.next_event(open) {
            let index = self.overtaking(open, next, &own).unwrap_or(next);
            let item = &self.state.trace.items[index];
            let (Kind::Event(event), remaining) = (item.kind.clone(), item.remaining) else { break };
            let guard = self.solver.terms.logic.and(open, remaining);
            if let Err(obligation) = self.compare_events(Site { guard, ..site }, index, [&event, &own], address) {
                self.fail(obligation, Site { guard, ..site })?;
            }
            results.push((self.solver.terms.logic.restrict(remaining, open), event));
            matches.push(Match { index, guard });
            open = self.consume(open, index);
            if open == Prop::FALSE {
                break;
            }
        }
        // What this gives depends on which threads are at the very instruction.
        if matches.len() > 1 && matches!(effect(own.instruction), Some(Effect::ActiveMask)) {
            self.fail(Obligation::Convergence, site)?;
        }
        self.fail(Obligation::Event, Site { guard: open, ..site })?;
        // An election may leave out a result that nothing reads.
        let mut merged = own.results;
        results
            .pop()
            .into_iter()
            .for_each(|(_, event)| merged.iter_mut().zip(&event.results).for_each(|(own, &it)| *own = it));
        for (condition, event) in results.into_iter().rev() {
            for (merged, &result) in merged.iter_mut().zip(&event.results) {
                *merged = self.solver.terms.choose(condition, result, *merged);
            }
        }
        Ok((merged, matches))
    }

    fn compare_events(
        &mut self,
        site @ Site { guard, .. }: Site,
        index: usize,
        [first, second]: [&Event; 2],
        address: Option<&Address>,
    ) -> Result<(), Obligation> {
        let widths = |event: &Event| event.operands.iter().map(|it| it.1.bits()).collect::<Vec<_>>();
        let ranges = |event: &Event| event.results.iter().map(|&it| self.solver.terms.range(it)).collect::<Vec<_>>();
        // Results that nothing uses may be left out, from the last.
        let results_agree = ranges(first).starts_with(&ranges(second));
        if !stands_for(second.instruction, first.instruction) || widths(first) != widths(second) || !results_agree {
            return Err(Obligation::Event);
        }
        let trace = &self.state.trace;
        let is_ordered =
            |it: usize| trace.items[it].place.is_some_and(|place| first.clobber.reaches(place.region.space));
        let earlier = trace.open().take_while(|&it| it < index).filter(|&it| is_ordered(it));
        let earlier: Vec<Prop> = earlier.map(|it| trace.items[it].remaining).collect();
        if !earlier.into_iter().all(|it| self.solver.excludes(guard, it)) {
            return Err(Obligation::Order);
        }
        if !address.is_none_or(|it| self.is_at(guard, it, index, 0)) {
            return Err(Obligation::Operand);
        }
        for (&(expected, ty), &(own, _)) in first.operands.iter().zip(&second.operands) {
            if !self.solver.refines(expected, own, ty.bits(), guard) {
                self.leave_open(site, [expected, own], ty.bits());
                return Err(Obligation::Operand);
            }
        }
        if let (Some(&Effect::Call(callee)), Some(&Effect::Call(other))) =
            (effect(first.instruction), effect(second.instruction))
            && !self.state.calls.contains(&[callee, other])
        {
            self.state.calls.push([callee, other]);
        }
        match first
            .instruction
            .zip(second.instruction)
            .filter(|_| effect(first.instruction).is_some_and(Effect::is_convergent))
        {
            Some((a, b)) if !std::ptr::eq(*self.state.convergent.entry(a).or_insert(b), b) => {
                Err(Obligation::Convergence)
            }
            _ => Ok(()),
        }
    }
}

fn effect(instruction: Option<&Instruction>) -> Option<&Effect> {
    if let Operation::Effect(effect) = &instruction?.operation { Some(effect) } else { None }
}

/// Whether the second's effect does all that the first's does. `None` is a return.
fn stands_for(second: Option<&Instruction>, first: Option<&Instruction>) -> bool {
    use Effect::{Atomic, Call, Copy, Fence, Load, Store};
    let (Some(first), Some(second)) = (effect(first), effect(second)) else {
        return first.is_none() && second.is_none();
    };
    let is_as_strong =
        |a: &Access, b: &Access| a.bytes() == b.bytes() && a.lanes == b.lanes && covers(strength(b), strength(a));
    match (first, second) {
        (Load(a), Load(b)) | (Store(a), Store(b)) => is_as_strong(a, b),
        (Atomic(op, a), Atomic(other, b)) => {
            op == other
                && is_as_strong(a, b)
                && (a.ty == b.ty || matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange))
        }
        (&Fence(a, own), &Fence(b, other)) => covers((b, other), (a, own)),
        (Copy(AsyncCopy::Start { bytes, .. }), Copy(AsyncCopy::Start { bytes: other, .. })) => bytes == other,
        (Call(_), Call(_)) => true,
        _ => first == second,
    }
}

/// An access that skips the first cache is a relaxed one.
fn strength(access: &Access) -> (Ordering, Scope) {
    match access.ordering {
        Ordering::Weak if access.cache == reloom_ir::Cache::GlobalLevel => (Ordering::Relaxed, Scope::Device),
        Ordering::Weak | Ordering::Volatile => (Ordering::Relaxed, Scope::System),
        ordering => (ordering, access.scope),
    }
}

fn covers((strong, wide): (Ordering, Scope), (weak, narrow): (Ordering, Scope)) -> bool {
    wide >= narrow
        && (strong.acquires() || !weak.acquires())
        && (strong.releases() || !weak.releases())
        && (strong == Ordering::Sequential || weak != Ordering::Sequential)
}
