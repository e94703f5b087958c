//! Emulated memory.

mod global;
mod local;
mod shared;

pub(crate) use global::{Global, PAGE_BYTES, Page, Pages, View};
pub(crate) use local::Stack;
pub(crate) use shared::{Shared, UNWRITTEN_WORD};

/// A value of up to eight bytes.
#[inline(always)]
pub(crate) fn read_bits(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

#[inline(always)]
pub(crate) fn write_bits(bytes: &mut [u8], bits: u64) {
    for (byte, value) in bytes.iter_mut().zip(bits.to_le_bytes()) {
        *byte = value;
    }
}
