//! One thread's local memory.

use super::{read_bits, write_bits};
use crate::RunOptions;

#[derive(Default)]
pub(crate) struct Stack {
    bytes: Vec<u8>,
    /// The bytes that came from unwritten shared memory, or that are unwritten themselves where that is tracked.
    undefined: Vec<bool>,
}

impl Stack {
    /// Makes `size` unwritten bytes from `start` on the top of the stack.
    pub fn enter(&mut self, start: u32, size: u32, options: &RunOptions) {
        self.leave(start);
        self.bytes.resize((start + size) as usize, options.unwritten_local);
        self.undefined.resize(self.bytes.len(), options.tracks_unspecified);
    }

    pub fn leave(&mut self, start: u32) {
        self.bytes.truncate(start as usize);
        self.undefined.truncate(start as usize);
    }

    /// The value, and whether it is undefined.
    pub fn load(&self, offset: u32, size: u32) -> Option<(u64, bool)> {
        let range = offset as usize..(offset + size) as usize;
        Some((read_bits(self.bytes.get(range.clone())?), !self.undefined[range].contains(&false)))
    }

    pub fn store(&mut self, offset: u32, size: u32, bits: u64, is_undefined: bool) -> Option<()> {
        let range = offset as usize..(offset + size) as usize;
        write_bits(self.bytes.get_mut(range.clone())?, bits);
        self.undefined[range].fill(is_undefined);
        Some(())
    }
}
