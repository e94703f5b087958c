//! The accesses to global memory.
//!
//! Each batch of blocks has its own shadow. What is left of it afterwards shows which pages two batches both used, and
//! only those need a second run with the blocks in order.

use std::sync::Arc;

use reloom_ir::{Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cell::Cell;
use crate::address::region_of;
use crate::flow::Root;
use crate::memory::PAGE_BYTES;
use crate::{Argument, Launch, Program};

const PAGE_WORDS: usize = PAGE_BYTES / 4;
/// A batch watches the first this many pages that it touches, whose shadows take 768 MiB.
const MOST_PAGES: usize = 1 << 19;

/// Loads from memory that nothing writes need no record.
#[derive(Clone)]
pub(crate) enum Watched {
    /// Module variables, and each buffer for which this is true. Another joins them at its first store.
    Buffers(Vec<bool>),
    Pages(Arc<FxHashSet<u64>>),
}

impl Watched {
    /// The buffers that the code seems able to write.
    pub fn of(program: &Program, launch: &Launch) -> Self {
        let mut written = vec![false; launch.buffers.len()];
        let stores = program
            .flow
            .sites
            .iter()
            .filter(|it| it.is_store && matches!(it.access.space, Space::Global | Space::Generic));
        for root in stores.flat_map(|site| &program.flow.addresses[site.address].roots) {
            match root {
                Root::Parameter(index)
                    if let Some(&Argument::Pointer { buffer, .. }) = launch.arguments.get(*index as usize) =>
                {
                    written.get_mut(buffer).into_iter().for_each(|it| *it = true)
                }
                Root::Symbol(Symbol::Global(_) | Symbol::Local(_)) => {}
                _ => written.fill(true),
            }
        }
        Self::Buffers(written)
    }
}

pub(crate) struct GlobalShadow {
    watched: Watched,
    #[expect(clippy::vec_box, reason = "growing a vector of whole pages would copy them all")]
    pages: Vec<Box<[Cell; PAGE_WORDS]>>,
    numbers: FxHashMap<u64, usize>,
    /// The page that was used last, and its number if it is watched.
    latest_start: u64,
    latest: Option<usize>,
}

impl GlobalShadow {
    pub(super) fn new(watched: Watched) -> Self {
        Self { watched, pages: Vec::new(), numbers: FxHashMap::default(), latest_start: u64::MAX, latest: None }
    }

    /// Whether a weak load from here may be passed over.
    #[inline(always)]
    pub fn ignores(&self, address: u64) -> bool {
        let (region, _) = region_of(address);
        matches!(&self.watched, Watched::Buffers(buffers) if buffers.get(region) == Some(&false))
    }

    #[inline(always)]
    pub(super) fn cell(&mut self, address: u64, is_store: bool) -> Option<&mut Cell> {
        let start = address & !(PAGE_BYTES as u64 - 1);
        if start != self.latest_start || is_store && self.latest.is_none() {
            (self.latest_start, self.latest) = (start, self.page(start, is_store));
        }
        Some(&mut self.pages[self.latest?][address as usize % PAGE_BYTES / 4])
    }

    fn page(&mut self, start: u64, is_store: bool) -> Option<usize> {
        let (region, _) = region_of(start);
        let is_watched = match &mut self.watched {
            Watched::Buffers(buffers) => buffers.get_mut(region).is_none_or(|it| {
                *it |= is_store;
                *it
            }),
            Watched::Pages(pages) => pages.contains(&start),
        };
        if !is_watched || self.pages.len() == MOST_PAGES {
            return self.numbers.get(&start).copied();
        }
        Some(*self.numbers.entry(start).or_insert_with(|| {
            self.pages.push(Box::new([Cell::default(); PAGE_WORDS]));
            self.pages.len() - 1
        }))
    }

    pub fn footprints(&self) -> Footprints {
        let footprint = |cells: &[Cell; PAGE_WORDS]| {
            let bytes =
                |of: &dyn Fn(&Cell) -> u8| cells.iter().rev().fold(0, |all, cell| all << 4 | u128::from(of(cell)));
            Footprint {
                changed: bytes(&|it| it.write.bytes),
                used: bytes(&|it| it.write.bytes | it.others[0].bytes | it.others[1].bytes),
            }
        };
        Footprints(self.numbers.iter().map(|(&start, &number)| (start, footprint(&self.pages[number]))).collect())
    }
}

/// A bit for each byte of a page.
#[derive(Clone, Copy, Default)]
struct Footprint {
    changed: u128,
    used: u128,
}

#[derive(Default)]
pub(crate) struct Footprints(FxHashMap<u64, Footprint>);

impl Footprints {
    /// Adds to `contested` each page in which one has changed a byte that the other used.
    pub fn absorb(&mut self, other: Footprints, contested: &mut FxHashSet<u64>) {
        for (start, new) in other.0 {
            let old = self.0.entry(start).or_default();
            if old.changed & new.used | old.used & new.changed != 0 {
                contested.insert(start);
            }
            *old = Footprint { changed: old.changed | new.changed, used: old.used | new.used };
        }
    }
}
