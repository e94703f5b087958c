//! Buffers and module variables, in pages that come into being when they are touched.
//!
//! A run of blocks works on a private [`View`], whose stores join the [`Global`] memory afterwards. So threads of the
//! host share nothing that changes, and the result does not depend on how many there are.

use std::ops::Range;

use reloom_ir::Type;
use reloom_memory::fallibly;
use rustc_hash::FxHashMap;

use super::{read_bits, write_bits};
use crate::address::{MAX_BUFFERS, Place, region_of};
use crate::launch::copy_available;
use crate::{FaultKind, Launch, Program};

pub(crate) const PAGE_BYTES: usize = 128;

/// Pages by their first address.
pub(crate) type Pages = FxHashMap<u64, Page>;

#[derive(Clone)]
pub(crate) struct Page {
    pub bytes: [u8; PAGE_BYTES],
    /// The type of the value that was last stored over each byte.
    pub stored: [Option<Type>; PAGE_BYTES],
    /// How many of the bytes exist.
    length: u8,
    /// How many may be loaded: nvcc widens a load into the padding that aligns a variable.
    readable: u8,
    /// Where the furthest access ended.
    reach: u8,
    is_writable: bool,
    is_dirty: bool,
}

pub(crate) struct Global<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch,
    /// The pages that were stored to.
    pub dirty: Pages,
}

impl Global<'_> {
    pub fn place(&self, address: u64) -> Place {
        let (region, offset) = region_of(address);
        if region < self.launch.buffers.len() {
            return Place::Buffer { number: region, offset };
        }
        match self.program.layout.variables.get(region.wrapping_sub(MAX_BUFFERS)) {
            Some(variable) => Place::Variable { name: variable.name.clone(), offset },
            None => Place::Nowhere(address),
        }
    }

    /// The present contents of the page that starts at `address`, with nothing marked as stored.
    pub fn page(&self, address: u64) -> Page {
        let stored = [None; PAGE_BYTES];
        if let Some(page) = self.dirty.get(&address) {
            return Page { stored, reach: 0, is_dirty: false, ..*page };
        }
        let (region, offset) = region_of(address);
        let (mut bytes, mut padding) = ([0; PAGE_BYTES], 0);
        let (size, is_writable) = if let Some(buffer) = self.launch.buffers.get(region) {
            buffer.fill(offset, &mut bytes);
            (buffer.size(), true)
        } else if let Some(variable) = self.program.layout.variables.get(region.wrapping_sub(MAX_BUFFERS)) {
            padding = variable.padding;
            let given = self.launch.variables.iter().find(|(name, _)| *name == variable.name).map(|(_, buffer)| buffer);
            match given {
                Some(buffer) => buffer.fill(offset, &mut bytes),
                None => copy_available(&variable.data, offset, &mut bytes),
            }
            (
                if variable.is_external { given.map_or(Some(0), |it| it.size()) } else { Some(variable.size) },
                variable.is_writable,
            )
        } else {
            (Some(0), true)
        };
        let within = |padding: u64| {
            size.map_or(u64::MAX, |size| (size + padding).saturating_sub(offset as u64)).min(PAGE_BYTES as u64) as u8
        };
        Page { bytes, stored, length: within(0), readable: within(padding), reach: 0, is_writable, is_dirty: false }
    }

    pub fn commit(&mut self, pages: Vec<(u64, Page)>) -> Result<(), FaultKind> {
        fallibly(|| self.dirty.try_reserve(pages.len())).map_err(|_| FaultKind::OutOfMemory)?;
        for (address, page) in pages {
            let merge = |old: &mut Page| {
                for at in (0..PAGE_BYTES).filter(|&at| page.stored[at].is_some()) {
                    (old.bytes[at], old.stored[at]) = (page.bytes[at], page.stored[at]);
                }
            };
            self.dirty.entry(address).and_modify(merge).or_insert(page);
        }
        Ok(())
    }

    #[cold]
    fn out_of_bounds(&self, address: u64, bytes: u32, is_store: bool) -> FaultKind {
        let (region, _) = region_of(address);
        let variable = self.program.layout.variables.get(region.wrapping_sub(MAX_BUFFERS));
        match variable.filter(|it| it.is_external && self.launch.variables.iter().all(|(given, _)| *given != it.name)) {
            Some(missing) => {
                FaultKind::Unsupported(format!("an access to `{}`, which is defined elsewhere", missing.name))
            }
            None => {
                FaultKind::OutOfBounds { bytes, is_store, is_shared: false, place: self.place(address).to_string() }
            }
        }
    }
}

/// A page by its first address, and its place among those of a [`View`].
struct Latest {
    start: u64,
    number: usize,
}

pub(crate) struct View<'a> {
    pub global: &'a Global<'a>,
    pages: Vec<(u64, Page)>,
    numbers: FxHashMap<u64, usize>,
    /// The address and the number of the page that was used last.
    latest: Latest,
    max_pages: usize,
}

impl<'a> View<'a> {
    pub fn new(global: &'a Global<'a>, max_pages: usize) -> Self {
        Self {
            global,
            pages: Vec::new(),
            numbers: FxHashMap::default(),
            latest: Latest { start: u64::MAX, number: 0 },
            max_pages,
        }
    }

    pub fn touched_pages(&self) -> usize {
        self.pages.len()
    }

    /// For each buffer, a range of offsets that holds its start and all that was accessed.
    pub fn extents(&self) -> Vec<Range<i64>> {
        let mut extents = vec![0..0; self.global.launch.buffers.len()];
        for (address, page) in &self.pages {
            let (region, offset) = region_of(*address);
            if let Some(extent) = extents.get_mut(region) {
                *extent = extent.start.min(offset)..extent.end.max(offset + i64::from(page.reach));
            }
        }
        extents
    }

    pub fn into_dirty(mut self) -> Vec<(u64, Page)> {
        self.pages.retain(|(_, page)| page.is_dirty);
        self.pages.shrink_to_fit();
        self.pages
    }

    #[inline(always)]
    fn page(&mut self, address: u64) -> Result<&mut Page, FaultKind> {
        let start = address & !(PAGE_BYTES as u64 - 1);
        if start != self.latest.start {
            self.turn_to(start)?;
        }
        let (_, page) = &mut self.pages[self.latest.number];
        Ok(page)
    }

    fn turn_to(&mut self, start: u64) -> Result<(), FaultKind> {
        if self.pages.len() > self.max_pages {
            return Err(FaultKind::Limit("memory touched"));
        }
        if self.pages.len() == self.pages.capacity().min(self.numbers.capacity()) {
            fallibly(|| self.pages.try_reserve(1).and_then(|()| self.numbers.try_reserve(1)))
                .map_err(|_| FaultKind::OutOfMemory)?;
        }
        let number = self.numbers.entry(start).or_insert_with(|| {
            self.pages.push((start, self.global.page(start)));
            self.pages.len() - 1
        });
        self.latest = Latest { start, number: *number };
        Ok(())
    }

    /// The address is aligned.
    #[inline(always)]
    pub fn load(&mut self, address: u64, size: u32) -> Result<u64, FaultKind> {
        let (page, at) = (self.page(address)?, address as usize % PAGE_BYTES);
        page.reach = page.reach.max(at as u8 + size as u8);
        match page.bytes[..page.readable.into()].get(at..at + size as usize) {
            Some(bytes) => Ok(read_bits(bytes)),
            None => Err(self.global.out_of_bounds(address, size, false)),
        }
    }

    /// The address is aligned. `content` is the type of what the bytes hold.
    #[inline(always)]
    pub fn store(&mut self, address: u64, size: u32, bits: u64, content: Type) -> Result<(), FaultKind> {
        let (page, at) = (self.page(address)?, address as usize % PAGE_BYTES);
        let range = at..at + size as usize;
        if range.end > page.length.into() {
            return Err(self.global.out_of_bounds(address, size, true));
        }
        if !page.is_writable {
            return Err(FaultKind::ReadOnly { place: self.global.place(address).to_string() });
        }
        write_bits(&mut page.bytes[range.clone()], bits);
        page.stored[range].fill(Some(content));
        (page.reach, page.is_dirty) = (page.reach.max(at as u8 + size as u8), true);
        Ok(())
    }
}
