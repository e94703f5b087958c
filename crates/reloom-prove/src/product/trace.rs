//! What the first function has done to memory and to other threads, and how much of it the second has yet to do.

use reloom_ir::graph::Instruction;
use reloom_ir::{Space, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::code::{Clobber, Region, Summary};
use crate::term::{Prop, Range, SAMPLES, Term};

/// The bytes that an access touches.
#[derive(Clone, Copy)]
pub struct Place {
    pub region: Region,
    /// With the true value of each `int` index in it.
    pub address: Term,
    /// The address is this plus `offset`.
    pub base: Term,
    pub offset: i128,
    pub samples: [i128; SAMPLES],
    pub bytes: u32,
    /// The power of two that the access shows its address to be a multiple of.
    pub align: u32,
    /// Nothing writes it during the launch.
    pub is_read_only: bool,
}

impl Place {
    pub fn address_bits(&self) -> u32 {
        self.region.space.address_type().bits()
    }

    pub fn is_shared(&self) -> bool {
        self.region.space == Space::Shared
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let distance = self.region.space.address_type().signed((other.offset - self.offset) as u64);
        let is_apart = distance >= self.bytes.into() || distance <= -i64::from(other.bytes);
        self.region.may_overlap(other.region)
            && !(self.base == other.base && self.is_shared() == other.is_shared() && is_apart)
    }
}

/// Anything but a weak load or store. Events keep their order.
#[derive(Clone)]
pub struct Event<'a> {
    /// `None` for a return.
    pub instruction: Option<&'a Instruction>,
    /// Without the address of an access.
    pub operands: Vec<(Term, Type)>,
    pub results: Vec<Term>,
    pub clobber: Clobber,
}

#[derive(Clone)]
pub enum Kind<'a> {
    Load {
        value: Term,
        is_new: bool,
    },
    Store(Term),
    Event(std::rc::Rc<Event<'a>>),
    /// The iterations of a loop before the one whose items follow.
    Loop(&'a Summary),
}

#[derive(Clone)]
pub struct Item<'a> {
    pub kind: Kind<'a>,
    pub place: Option<Place>,
    /// The words that are sign-extended into the address, and the same with constants put back.
    pub indices: SmallVec<[Term; 4]>,
    pub guard: Prop,
    /// Where the second function has not yet done the same.
    pub remaining: Prop,
    pub line: u32,
}

impl Item<'_> {
    /// Whether an access to the place must stay on its side of this item.
    pub fn may_change(&self, place: &Place) -> bool {
        match &self.kind {
            _ if place.is_read_only => false,
            Kind::Load { .. } => false,
            Kind::Store(_) => self.place.is_none_or(|it| it.may_overlap(place)),
            Kind::Event(event) => event.clobber.reaches(place.region.space),
            Kind::Loop(summary) => summary.may_write(place.region),
        }
    }

    /// What memory holds at its place just after it.
    pub fn value(&self) -> Option<Term> {
        if let Kind::Load { value, .. } | Kind::Store(value) = self.kind { Some(value) } else { None }
    }
}

#[derive(Clone, Default)]
pub struct Trace<'a> {
    pub items: Vec<Item<'a>>,
    /// The indices of all but the loads.
    pub writers: Vec<usize>,
    /// The indices of the loads and stores at each address.
    pub by_address: FxHashMap<Term, SmallVec<[usize; 2]>>,
    /// How many of the first writers the second function has wholly done.
    finished: usize,
    /// No item from this index on has been done at all.
    pub untouched: usize,
    /// Where the items of the latest loop start.
    pub latest_loop: usize,
    /// Where the items start that come after every loop so far.
    pub after_loops: usize,
    /// For a guard and an `int` index, the constants that are promised not to make it overflow.
    pub promised: FxHashMap<(Prop, Term), Range>,
    /// Each divisor of the first function, with the guard under which it divides.
    pub divisions: Vec<(Prop, Term)>,
}

impl<'a> Trace<'a> {
    pub fn push(&mut self, item: Item<'a>) {
        let index = self.items.len();
        if let Some(place) = item.place.filter(|_| item.value().is_some()) {
            self.by_address.entry(place.address).or_default().push(index);
        }
        if !matches!(item.kind, Kind::Load { .. }) {
            self.writers.push(index);
        }
        self.items.push(item);
    }

    pub fn set_remaining(&mut self, index: usize, remaining: Prop) {
        self.items[index].remaining = remaining;
        self.untouched = self.untouched.max(index + 1);
        while self.writers.get(self.finished).is_some_and(|&it| self.items[it].remaining == Prop::FALSE) {
            self.finished += 1;
        }
    }

    /// The stores and events that are not wholly done, in order.
    pub fn open(&self) -> impl Iterator<Item = usize> {
        self.writers[self.finished..].iter().copied().filter(|&it| self.items[it].remaining != Prop::FALSE)
    }

    /// The writers before an item, from the first that is not wholly done.
    pub fn unfinished_before(&self, index: usize) -> &[usize] {
        let rest = &self.writers[self.finished..];
        &rest[..rest.partition_point(|&it| it < index)]
    }

    /// The writers after an item that may have been done.
    pub fn touched_after(&self, index: usize) -> &[usize] {
        let later = &self.writers[self.writers.partition_point(|&it| it <= index)..];
        &later[..later.partition_point(|&it| it < self.untouched)]
    }
}
