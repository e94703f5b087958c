//! Records what the first function does.

use std::rc::Rc;

use super::cells::integer_of;
use super::index::Address;
use super::state::{Product, Site};
use super::trace::{Event, Item, Kind};
use crate::code::Summary;
use crate::term::{Prop, Term};

/// How many earlier accesses to its address a load looks at. The latest is hidden only if it is in another branch.
const MOST_SOURCES: usize = 4;

impl<'a> Product<'a> {
    fn record(&mut self, site: Site, kind: Kind<'a>, address: Option<&Address>) {
        let indices = address.map(|it| self.promised_words(it)).unwrap_or_default();
        let (place, guard) = (address.map(|it| it.place), site.guard);
        self.state.trace.push(Item { kind, place, indices, guard, remaining: guard, line: site.line });
    }

    /// A load gives a new symbol, unless the bytes have been loaded or stored since they last may have changed.
    pub fn lead_load(&mut self, site: Site, address: &Address) -> Term {
        let known = self.known_contents(site, address);
        let value = known.unwrap_or_else(|| self.unknown(integer_of(address.place.bytes)));
        self.record(site, Kind::Load { value, is_new: known.is_none() }, Some(address));
        value
    }

    fn known_contents(&mut self, site: Site, address: &Address) -> Option<Term> {
        let (trace, terms, place) = (&self.state.trace, &mut self.solver.terms, &address.place);
        let is_alike =
            |item: &Item| item.place.is_some_and(|it| it.bytes == place.bytes && it.is_shared() == place.is_shared());
        // A load in a loop is not taken for one before it, since the loop may be waiting for another thread.
        let recent = trace
            .by_address
            .get(&place.address)?
            .iter()
            .rev()
            .take_while(|&&it| it >= trace.latest_loop || place.is_read_only);
        let is_source = |item: &Item| is_alike(item) && !matches!(item.kind, Kind::Load { is_new: false, .. });
        for &index in recent.filter(|&&it| is_source(&trace.items[it])).take(MOST_SOURCES) {
            let item = &trace.items[index];
            let later = &trace.writers[trace.writers.partition_point(|&it| it <= index)..];
            terms.spend(later.len() / 8);
            // A symbol stands for what memory holds, also for the threads that do not load it there.
            let shared = if matches!(item.kind, Kind::Load { is_new: true, .. }) { site.guard } else { item.guard };
            let mut changes = later.iter().map(|&it| &trace.items[it]).filter(|it| it.may_change(place));
            if terms.logic.implies(site.guard, shared) && changes.all(|it| terms.logic.implies(site.guard, !it.guard)) {
                return item.value();
            }
        }
        None
    }

    pub fn lead_store(&mut self, site: Site, address: &Address, value: Term) {
        self.record(site, Kind::Store(value), Some(address));
    }

    pub fn lead_event(&mut self, site: Site, event: Event<'a>, address: Option<&Address>) {
        self.record(site, Kind::Event(Rc::new(event)), address);
    }

    /// Both functions have done the earlier iterations, by the hypothesis of the induction.
    pub fn lead_loop(&mut self, site: Site, summary: &'a Summary) {
        let index = self.state.trace.items.len();
        self.record(site, Kind::Loop(summary), None);
        self.state.trace.set_remaining(index, Prop::FALSE);
        self.state.trace.latest_loop = index;
    }
}
