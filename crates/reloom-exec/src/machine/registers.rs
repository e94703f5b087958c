//! The register file: rows of 32 words, one for each lane of a warp.

use crate::lanes::{Lanes, lanes_from, mask_from, spread};
use crate::program::Register;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row(Lanes<u32>);

#[derive(Default)]
pub(super) struct RegisterFile {
    rows: Vec<Row>,
    /// For each row, the lanes whose value came from unwritten shared memory.
    undefined: Vec<u32>,
    /// Whether any value has been undefined. Until then there is nothing to pass on.
    pub is_tainted: bool,
    /// Whether the results that the IR leaves open are undefined too.
    pub tracks_unspecified: bool,
    pub tracks_overflow: bool,
    /// The first row of the running call's frame.
    pub frame: u32,
    /// The lanes that are running.
    pub active: u32,
    /// The lanes that are alive but not running, whose values in the frame must survive.
    pub waiting: u32,
}

impl RegisterFile {
    /// Returns the first of the new rows.
    pub fn grow(&mut self, count: u32) -> u32 {
        let first = self.rows.len();
        self.rows.resize(first + count as usize, Row([0; 32]));
        self.undefined.resize(self.rows.len(), 0);
        first as u32
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn clear_taint(&mut self) {
        if std::mem::replace(&mut self.is_tainted, self.tracks_unspecified) {
            self.undefined.fill(0);
        }
    }

    #[inline(always)]
    fn index(&self, register: Register) -> usize {
        (register.row + if register.in_frame { self.frame } else { 0 }) as usize
    }

    /// The value, or the lower half of a 64-bit one.
    #[inline(always)]
    pub fn words(&self, register: Register) -> &Lanes<u32> {
        &self.rows[self.index(register)].0
    }

    #[inline(always)]
    pub fn upper_words(&self, register: Register) -> &Lanes<u32> {
        &self.rows[self.index(register) + 1].0
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> Lanes<u64> {
        let low = self.words(register);
        if !register.is_wide() {
            return lanes_from(|lane| low[lane].into());
        }
        let high = self.upper_words(register);
        lanes_from(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    /// The running lanes in which a `Bool` is true.
    #[inline(always)]
    pub fn truth(&self, register: Register) -> u32 {
        let words = self.words(register);
        mask_from(|lane| words[lane] != 0) & self.active
    }

    #[inline(always)]
    fn set_row(&mut self, register: Register, half: usize, words: Lanes<u32>) {
        let (index, kept) = (self.index(register) + half, self.waiting);
        let row = &mut self.rows[index].0;
        *row = if register.in_frame && kept != 0 {
            lanes_from(|lane| words[lane] ^ (words[lane] ^ row[lane]) & spread(kept, lane))
        } else {
            words
        };
    }

    #[inline(always)]
    pub fn set_words(&mut self, register: Register, words: Lanes<u32>) {
        self.set_row(register, 0, words);
    }

    #[inline(always)]
    pub fn set_upper_words(&mut self, register: Register, words: Lanes<u32>) {
        self.set_row(register, 1, words);
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, values: &Lanes<u64>) {
        self.set_words(register, lanes_from(|lane| values[lane] as u32));
        if register.is_wide() {
            self.set_upper_words(register, lanes_from(|lane| (values[lane] >> 32) as u32));
        }
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Register, from: Register) {
        self.set_words(to, *self.words(from));
        if to.is_wide() {
            self.set_upper_words(to, *self.upper_words(from));
        }
        self.set_undefined(to, self.undefined(from));
    }

    /// The running lanes in which the value is undefined.
    #[inline(always)]
    pub fn undefined(&self, register: Register) -> u32 {
        if self.is_tainted { self.undefined[self.index(register)] & self.active } else { 0 }
    }

    #[inline(always)]
    pub fn set_undefined(&mut self, register: Register, lanes: u32) {
        self.is_tainted |= lanes != 0;
        if self.is_tainted {
            let index = self.index(register);
            self.undefined[index] = self.undefined[index] & !self.active | lanes & self.active;
        }
    }
}
