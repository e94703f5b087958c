//! Matches each load and store of the second function with the first's.
//!
//! One access may stand for several under different guards, and several for one. Two that may touch the same bytes keep
//! their order if either writes.

use reloom_ir::Sign;
use smallvec::SmallVec;

use super::cells::{integer_of, piece};
use super::index::Address;
use super::state::{Product, Proved, Site};
use super::trace::{Item, Kind, Place};
use crate::outcome::Obligation;
use crate::term::{Prop, Range, Term};

/// How many accesses at other terms than its own address one is compared with.
const MOST_CANDIDATES: usize = 8;
/// How many are looked at to choose those.
const MOST_RANKED: usize = 128;

/// An item that an access matches, and where.
#[derive(Clone, Copy)]
pub struct Match {
    pub index: usize,
    pub guard: Prop,
}

pub type Matches = SmallVec<[Match; 2]>;

impl Product<'_> {
    /// Whether the address is `offset` bytes into the item's place.
    pub fn is_at(&mut self, guard: Prop, address: &Address, index: usize, offset: i128) -> bool {
        let item = &self.state.trace.items[index];
        let Some(place) = item.place.filter(|it| it.is_shared() == address.place.is_shared()) else { return false };
        let (expected, bits) = (self.solver.terms.affine(place.address, 1, offset), place.address_bits());
        if !self.solver.same(expected, address.place.address, bits, guard) {
            return false;
        }
        if expected != address.place.address {
            self.translations.insert(address.place.base, self.solver.terms.subtract(expected, address.place.address));
        }
        address.computed == address.place.address
            || address.indices.iter().all(|it| !it.is_plain || self.is_promised(guard, it.word, index))
            || self.solver.same(expected, address.computed, bits, guard)
    }

    /// The first function's term for the address, if it differs as it did for a neighbour.
    fn translated(&mut self, place: &Place) -> Option<Term> {
        let moved = self.solver.terms.add(place.address, *self.translations.get(&place.base)?);
        Some(self.solver.terms.reduce(moved, place.address_bits()))
    }

    /// Whether the item sign-extends this word too, or its true value fits for another reason.
    pub fn is_promised(&mut self, guard: Prop, word: Term, index: usize) -> bool {
        let words = self.state.trace.items[index].indices.clone();
        if words.contains(&word) {
            return true;
        }
        let mut alike = words.into_iter().filter(|&it| self.solver.distance(it, word).0 == 0);
        if alike.next_back().is_some_and(|it| self.solver.same(it, word, 64, guard)) {
            return true;
        }
        let fits = self.solver.terms.is_within(word, Range::of_word(32, Sign::Signed));
        self.solver.implies(guard, fits)
    }

    fn are_apart(&mut self, guard: Prop, a: Place, b: Place) -> bool {
        if a.is_shared() != b.is_shared() {
            return false;
        }
        let terms = &mut self.solver.terms;
        let distance = terms.subtract(a.address, b.address);
        let distance = terms.number(distance, a.address_bits(), Sign::Signed);
        let overlap = terms.is_within(distance, Range::new(1 - i128::from(a.bytes), i128::from(b.bytes) - 1));
        self.solver.excludes(guard, overlap)
    }

    /// Whether an access to the place cannot be affected by the writer where `misplaced` holds.
    fn may_cross(&mut self, guard: Prop, place: Place, writer: usize, misplaced: Prop, is_thorough: bool) -> bool {
        let (both, item) = (self.solver.terms.logic.and(guard, misplaced), &self.state.trace.items[writer]);
        let store = item.place.filter(|_| matches!(item.kind, Kind::Store(_)));
        both == Prop::FALSE
            || is_thorough
                && (store.is_some_and(|it| self.are_apart(both, place, it)) || self.solver.excludes(guard, misplaced))
    }

    /// Whether the second function has done all that the first did to the place before the item.
    pub fn is_after_writers(&mut self, guard: Prop, place: Place, index: usize, is_thorough: bool) -> bool {
        let trace = &self.state.trace;
        let unfinished = trace.unfinished_before(index);
        let is_open = |it: &Item| it.remaining != Prop::FALSE && it.may_change(&place);
        let earlier = unfinished.iter().copied().filter(|&it| is_open(&trace.items[it]));
        let earlier: SmallVec<[usize; 8]> = earlier.collect();
        self.solver.terms.spend(earlier.len() / 4 + unfinished.len() / 8);
        earlier
            .into_iter()
            .all(|it| self.may_cross(guard, place, it, self.state.trace.items[it].remaining, is_thorough))
    }

    /// Whether memory at the item's place is, for the second function now, as it was for the first after the item.
    fn sees_same_memory(&mut self, guard: Prop, index: usize, is_thorough: bool) -> bool {
        let trace = &self.state.trace;
        let Some(place) = trace.items[index].place else { return false };
        let is_done =
            |it: usize| trace.items[it].remaining != trace.items[it].guard && trace.items[it].may_change(&place);
        let touched = trace.touched_after(index);
        let later: SmallVec<[usize; 8]> = touched.iter().copied().filter(|&it| is_done(it)).collect();
        self.solver.terms.spend(1 + later.len() / 4 + touched.len() / 8);
        let has_crossed_none = later.into_iter().rev().all(|it| {
            let item = &self.state.trace.items[it];
            let done = self.solver.terms.logic.and(item.guard, !item.remaining);
            self.may_cross(guard, place, it, done, is_thorough)
        });
        has_crossed_none && self.is_after_writers(guard, place, index + 1, is_thorough)
    }

    /// The value, and the items that give it. `is_read_only` says that the load counts on nothing writing there.
    pub fn follow_load(&mut self, site: Site, address: &Address, is_read_only: bool) -> Proved<(Term, Matches)> {
        let (translated, trace, place) = (self.translated(&address.place), &self.state.trace, address.place);
        let fits = |&it: &usize| {
            trace.items[it].place.is_some_and(|it| it.bytes >= place.bytes && (it.is_read_only || !is_read_only))
        };
        let terms = translated.into_iter().chain([place.address]);
        let at_address = terms.filter_map(|it| trace.by_address.get(&it)).flatten().rev().copied();
        let exact: SmallVec<[usize; 8]> = at_address.filter(fits).collect();
        self.solver.terms.spend(exact.len() / 2);
        // Nearly always one load is at the same term, under the same guard, between the same writers.
        for is_thorough in [false, true] {
            for &index in exact.iter().take(if is_thorough { MOST_CANDIDATES } else { usize::MAX }) {
                let own = self.state.trace.items[index].guard;
                let is_covered = self.solver.terms.logic.implies(site.guard, own);
                if (is_covered || is_thorough)
                    && self.sees_same_memory(site.guard, index, false)
                    && self.solver.implies(site.guard, own)
                    && self.is_at(site.guard, address, index, 0)
                {
                    return Ok((
                        self.loaded(site.guard, index, 0, place.bytes),
                        [Match { index, guard: site.guard }][..].into(),
                    ));
                }
            }
        }
        self.follow_load_piecewise(site, address, is_read_only)
    }

    fn follow_load_piecewise(&mut self, site: Site, address: &Address, is_read_only: bool) -> Proved<(Term, Matches)> {
        let (mut open, mut matches, mut values) = (site.guard, Matches::new(), Vec::new());
        let mut obligation = Obligation::Load;
        let mut candidates = self.load_candidates(site.guard, &address.place);
        for attempt in 0..MOST_CANDIDATES {
            if matches!(attempt, 1 | 4) {
                self.rank_by_model(open, address.place.address, &mut candidates);
            }
            let Some((index, offset)) = (!candidates.is_empty()).then(|| candidates.remove(0)) else { break };
            let item = &self.state.trace.items[index];
            let (own, is_allowed) = (item.guard, !is_read_only || item.place.is_some_and(|it| it.is_read_only));
            let guard = self.solver.terms.logic.and(open, own);
            if self.solver.excludes(open, own) || !self.is_at(guard, address, index, offset.into()) {
                continue;
            } else if !is_allowed || !self.sees_same_memory(guard, index, true) {
                obligation = if is_allowed { Obligation::Order } else { Obligation::Aliasing };
                continue;
            }
            matches.push(Match { index, guard });
            values.push((
                self.solver.terms.logic.restrict(own, open),
                self.loaded(guard, index, offset, address.place.bytes),
            ));
            if self.solver.implies(open, own) {
                open = Prop::FALSE;
                break;
            }
            open = self.solver.terms.logic.and(open, !own);
        }
        self.fail(obligation, Site { guard: open, ..site })?;
        let last = values.pop().map_or_else(|| self.unknown(integer_of(address.place.bytes)), |it| it.1);
        let value =
            values.into_iter().rev().fold(last, |later, (own, value)| self.solver.terms.choose(own, value, later));
        Ok((value, matches))
    }

    /// The samples know nothing of guards and facts, such as where a loop has ended. A model does.
    fn rank_by_model(&mut self, guard: Prop, address: Term, candidates: &mut Vec<(usize, u32)>) {
        candidates.retain(|it| !self.solver.excludes(guard, self.state.trace.items[it.0].guard));
        let at = |&(index, offset): &(usize, u32)| {
            self.state.trace.items[index]
                .place
                .map_or(address, |it| self.solver.terms.affine(it.address, 1, offset.into()))
        };
        let addresses: Vec<Term> = candidates.iter().map(at).collect();
        if let Some(are_equal) = self.solver.equal_somewhere(guard, address, &addresses) {
            let mut ranked: Vec<_> = are_equal.into_iter().zip(candidates.drain(..)).collect();
            ranked.sort_by_key(|it| !it.0);
            candidates.extend(ranked.into_iter().map(|it| it.1));
        }
    }

    fn loaded(&mut self, guard: Prop, index: usize, offset: u32, bytes: u32) -> Term {
        let item = &mut self.state.trace.items[index];
        if matches!(item.kind, Kind::Load { .. }) {
            item.remaining = self.solver.terms.logic.and(item.remaining, !guard);
        }
        self.state.progress += 1;
        let whole = item.value().unwrap_or_else(|| self.solver.terms.constant(0));
        if item.place.is_some_and(|it| it.bytes == bytes) {
            whole
        } else {
            piece(&mut self.solver.terms, whole, offset, bytes)
        }
    }

    /// The accesses that may hold the place, each with the place's offset in it, from the likeliest.
    fn load_candidates(&mut self, guard: Prop, place: &Place) -> Vec<(usize, u32)> {
        let (trace, terms) = (&self.state.trace, &mut self.solver.terms);
        let is_fence = |it: usize| {
            let item = &trace.items[it];
            !matches!(item.kind, Kind::Store(_)) && item.may_change(place) && item.guard == guard
        };
        let end = trace.open().find(|&it| is_fence(it)).unwrap_or(trace.items.len());
        let done = trace.writers.iter().rev().skip_while(|&&it| it >= trace.untouched);
        let start = done.copied().find(|&it| trace.items[it].remaining == Prop::FALSE && is_fence(it)).unwrap_or(0);
        let mut found = Vec::new();
        for (index, item) in trace.items.iter().enumerate().take(end).skip(start) {
            let Some(own) = item.place.filter(|_| item.value().is_some()) else { continue };
            if own.is_shared() != place.is_shared() || own.bytes < place.bytes || !own.region.may_overlap(place.region)
            {
                continue;
            }
            let offsets =
                place.samples.into_iter().zip(own.samples).map(|(a, b)| u32::try_from(a.wrapping_sub(b)).ok());
            let within: SmallVec<[u32; 2]> =
                offsets.flatten().filter(|&it| it <= own.bytes - place.bytes && it % place.bytes == 0).collect();
            let is_new = matches!(item.kind, Kind::Load { .. }) && item.remaining != Prop::FALSE;
            if !within.is_empty() || is_new && own.base != place.base {
                found.push((
                    (usize::MAX - within.len(), index < trace.latest_loop, !is_new),
                    index,
                    within.last().copied().unwrap_or(0),
                ));
            }
        }
        terms.spend(end.saturating_sub(start) / 8);
        found.sort_unstable();
        let is_compatible =
            |&(_, index, _): &(_, usize, u32)| terms.logic.and(guard, trace.items[index].guard) != Prop::FALSE;
        found.into_iter().filter(is_compatible).take(MOST_RANKED).map(|(_, index, offset)| (index, offset)).collect()
    }

    pub fn follow_store(&mut self, site: Site, address: &Address, value: Term) -> Proved<Matches> {
        let (mut open, mut matches, place) = (site.guard, Matches::new(), address.place);
        let mut tried = SmallVec::<[usize; 4]>::new();
        while let Some(index) =
            self.next_store(open, &place, &tried).filter(|_| tried.len() < 2 * MOST_CANDIDATES + matches.len())
        {
            tried.push(index);
            let item = &self.state.trace.items[index];
            let (remaining, expected, own) =
                (item.remaining, item.value().unwrap_or(value), item.place.unwrap_or(place));
            let guard = self.solver.terms.logic.and(open, remaining);
            if guard != open && self.solver.excludes(open, remaining) || !self.is_at(guard, address, index, 0) {
                continue;
            }
            if !self.is_after_writers(guard, own, index, true) {
                self.fail(Obligation::Order, Site { guard, ..site })?;
            }
            if !self.solver.refines(expected, value, 8 * place.bytes, guard) {
                self.leave_open(site, [expected, value], 8 * place.bytes);
                self.fail(Obligation::StoredValue, Site { guard, ..site })?;
            }
            matches.push(Match { index, guard });
            open = self.consume(open, index);
        }
        self.fail(Obligation::Store, Site { guard: open, ..site }).map(|()| matches)
    }

    /// Marks the item as done where the guard holds. Gives where the guard holds and the item was not to be done.
    pub fn consume(&mut self, guard: Prop, index: usize) -> Prop {
        let before = self.state.trace.items[index].remaining;
        let [remaining, open] = [(before, guard), (guard, before)].map(|(own, other)| {
            if self.solver.implies(own, other) { Prop::FALSE } else { self.solver.terms.logic.and(own, !other) }
        });
        self.state.trace.set_remaining(index, remaining);
        self.state.progress += 1;
        open
    }

    /// The likeliest store that is yet to be done, before the next event that the guard is sure to meet.
    fn next_store(&mut self, guard: Prop, place: &Place, tried: &[usize]) -> Option<usize> {
        let (translated, trace, terms) = (self.translated(place), &self.state.trace, &mut self.solver.terms);
        let mut best = None;
        for index in trace.open().take_while(|_| guard != Prop::FALSE).filter(|it| !tried.contains(it)) {
            let item = &trace.items[index];
            terms.spend(usize::from(index % 8 == 0));
            let Some(own) = item.place.filter(|_| matches!(item.kind, Kind::Store(_))) else {
                if item.may_change(place) && terms.logic.implies(guard, item.remaining) {
                    break;
                }
                continue;
            };
            let distance = own.samples.iter().zip(place.samples).filter(|(a, b)| **a != *b).count();
            let distance = if translated == Some(own.address) { 0 } else { distance };
            let is_alike = own.bytes == place.bytes
                && own.is_shared() == place.is_shared()
                && own.region.may_overlap(place.region);
            if is_alike
                && (own.base != place.base || own.offset == place.offset)
                && best.is_none_or(|(least, _)| distance < least)
                && terms.logic.and(guard, item.remaining) != Prop::FALSE
            {
                best = Some((distance, index));
                if distance == 0 {
                    break;
                }
            }
        }
        best.map(|(_, index)| index)
    }
}
