//! The accesses to one block's shared memory.
//!
//! Most loads come between two barriers with no store near them. So a warp's load is set aside whole, and is entered in
//! its words only if a store comes to the same part of memory before the next barrier.

use super::cell::{Cell, PENDING, Record};
use super::order::Time;
use crate::lanes::{Lanes, each_lane};

/// Past this many, loads are entered at once.
const MOST_DEFERRED: usize = 1 << 16;

/// A bit for each of 64 equal parts of shared memory.
pub(super) type Parts = u64;

pub(super) struct Load {
    pub offsets: Lanes<u32>,
    pub lanes: u32,
    pub bytes: u32,
    pub record: Record,
    parts: Parts,
}

/// A word of `cp.async` that has not been waited for.
struct Copy {
    lane: usize,
    offset: u32,
    /// How many groups its thread had committed before it.
    group: u32,
}

#[derive(Default)]
pub(super) struct SharedShadow {
    size: u32,
    /// A part has this power of two of bytes.
    part_bits: u32,
    cells: Vec<Cell>,
    /// Since the last barrier of the whole block.
    written: Parts,
    deferred: Vec<Load>,
    deferred_parts: Parts,
    /// By warp.
    copies: [Vec<Copy>; 32],
    commits: [Lanes<u32>; 32],
}

impl SharedShadow {
    pub fn new(size: u32) -> Self {
        Self { size, part_bits: size.div_ceil(Parts::BITS).max(16).next_power_of_two().ilog2(), ..Self::default() }
    }

    #[inline(always)]
    pub fn part(&self, offset: u32) -> Parts {
        1 << (offset >> self.part_bits).min(Parts::BITS - 1)
    }

    /// Those from the least offset's to the greatest's.
    #[inline(always)]
    pub fn parts(&self, offsets: &Lanes<u32>) -> Parts {
        let (least, greatest) = offsets.iter().fold((u32::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)));
        (self.part(greatest) << 1).wrapping_sub(self.part(least))
    }

    /// Enters each lane's weak access to a whole word, if that plainly races with nothing. It gives the other lanes.
    pub fn enter_plainly(&mut self, offsets: &Lanes<u32>, extra: u32, lanes: u32, record: Record, floor: Time) -> u32 {
        let mut left = 0;
        for lane in each_lane(lanes) {
            let new = Record { thread: record.thread + lane as u16, bytes: 0xf, ..record };
            let cell = self.cells.get_mut(offsets[lane].wrapping_add(extra) as usize / 4);
            left |= u32::from(!cell.is_some_and(|it| it.admit_plainly(new, floor))) << lane;
        }
        left
    }

    /// Forgets what came before `floor`: that is ordered, or was another block's.
    #[inline(always)]
    pub fn cell(&mut self, offset: u32, floor: Time) -> Option<&mut Cell> {
        let word = offset as usize / 4;
        if word >= self.cells.len() && offset < self.size {
            self.cells.resize(word + 1, Cell::default());
        }
        let cell = self.cells.get_mut(word)?;
        for record in std::iter::once(&mut cell.write).chain(&mut cell.others).filter(|it| it.time < floor) {
            record.bytes = 0;
        }
        Some(cell)
    }

    pub fn start_interval(&mut self) {
        self.deferred.clear();
        self.deferred_parts = 0;
        self.written = self.copies.iter().flatten().fold(0, |parts, it| parts | self.part(it.offset));
    }

    /// Whether the load could be set aside. Idle lanes have the offset of a running one.
    #[inline(always)]
    pub fn defer(&mut self, offsets: &Lanes<u32>, lanes: u32, bytes: u32, record: Record) -> bool {
        let parts = self.parts(offsets);
        if parts & self.written != 0 || self.deferred.len() == MOST_DEFERRED {
            return false;
        }
        self.deferred_parts |= parts;
        self.deferred.push(Load { offsets: *offsets, lanes, bytes, record, parts });
        true
    }

    /// Gives back the loads that may have read these parts.
    #[inline(always)]
    pub fn note_write(&mut self, parts: Parts) -> Vec<Load> {
        self.written |= parts;
        if self.deferred_parts & parts == 0 {
            return Vec::new();
        }
        self.deferred_parts &= !parts;
        self.deferred.extract_if(.., |load| load.parts & parts != 0).collect()
    }

    pub fn start_copy(&mut self, thread: u16, offset: u32) {
        let (warp, lane) = (usize::from(thread / 32), usize::from(thread % 32));
        self.copies[warp].push(Copy { lane, offset, group: self.commits[warp][lane] });
    }

    pub fn commit_copies(&mut self, warp: usize, lanes: u32) {
        each_lane(lanes).for_each(|lane| self.commits[warp][lane] += 1);
    }

    pub fn finish_copies(&mut self, warp: usize, lanes: u32, groups_left: u32, now: Time) {
        let commits = &self.commits[warp];
        let is_done = |it: &mut Copy| lanes >> it.lane & 1 != 0 && it.group + groups_left < commits[it.lane];
        for copy in self.copies[warp].extract_if(.., is_done) {
            let write = self.cells.get_mut(copy.offset as usize / 4).map(|cell| &mut cell.write);
            if let Some(write) =
                write.filter(|it| it.time == PENDING && usize::from(it.thread) == warp * 32 + copy.lane)
            {
                write.time = now;
            }
        }
    }

    pub fn abandon_copies(&mut self) {
        for copy in self.copies.iter_mut().flat_map(|it| it.drain(..)) {
            self.cells.get_mut(copy.offset as usize / 4).into_iter().for_each(|cell| *cell = Cell::default());
        }
        self.commits = Default::default();
    }
}
