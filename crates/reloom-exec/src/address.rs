//! The map of the generic address space.
//!
//! The windows of shared, local and parameter memory lie below 2^32. Each buffer and module variable starts in the
//! middle of a region of 2^40 bytes, so an address that strays from one still tells which it came from. A buffer
//! starts just short of that, across a multiple of 2^32, so that an address whose upper word lacks its carry is wrong.

use std::fmt;
use std::ops::Range;

pub(crate) const WINDOW_BYTES: u64 = 1 << 24;
pub(crate) const LOCAL_WINDOW: u64 = 2 * WINDOW_BYTES;
pub(crate) const PARAMETER_WINDOW: u64 = 3 * WINDOW_BYTES;
pub(crate) const FUNCTION_WINDOW: u64 = 4 * WINDOW_BYTES;
/// One for each block of a cluster follows it, by rank. As on the hardware, that is the top byte of a shared address.
pub(crate) const SHARED_WINDOW: u64 = 16 * WINDOW_BYTES;
pub(crate) const RANK_BITS: u32 = WINDOW_BYTES.ilog2();
pub(crate) const MAX_CLUSTER: u32 = 16;
pub(crate) const CLUSTER_WINDOW: Range<u64> = SHARED_WINDOW..SHARED_WINDOW + MAX_CLUSTER as u64 * WINDOW_BYTES;

pub(crate) const MAX_BUFFERS: usize = 4096;
pub(crate) const MAX_DYNAMIC_SHARED: u32 = 256 << 10;
/// Of static shared memory, with the gaps between its variables.
pub(crate) const MAX_STATIC_SHARED: u64 = 256 << 10;
pub(crate) const MAX_LOCAL: u32 = 512 << 10;

const REGION_BITS: u32 = 40;
/// The least that keeps the alignment of `cudaMalloc`. A variable may ask for more, and so has none.
const BUFFER_LEAD: u64 = 256;

/// The same place in the shared memory of the block with this rank.
pub(crate) fn in_block(address: u32, rank: usize) -> u32 {
    (address % (1 << RANK_BITS)) | ((rank as u32) << RANK_BITS)
}

pub(crate) fn rank_of(address: u32) -> usize {
    (address >> RANK_BITS) as usize
}

fn region_start(region: usize) -> u64 {
    ((region as u64).wrapping_add(1) << REGION_BITS).wrapping_sub(if region < MAX_BUFFERS { BUFFER_LEAD } else { 0 })
}

pub(crate) fn buffer_address(number: usize) -> u64 {
    region_start(number)
}

pub(crate) fn variable_address(number: usize) -> u64 {
    region_start(MAX_BUFFERS + number)
}

/// The number of the region, counting buffers and then variables, and the offset from its start.
pub(crate) fn region_of(address: u64) -> (usize, i64) {
    let region = ((address.wrapping_add(1 << (REGION_BITS - 1)) >> REGION_BITS) as usize).wrapping_sub(1);
    (region, address.wrapping_sub(region_start(region)) as i64)
}

/// An address in global memory, in terms that mean the same for two kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Buffer { number: usize, offset: i64 },
    Variable { name: String, offset: i64 },
    Nowhere(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::Buffer { number, offset } => write!(f, "byte {offset} of buffer {number}"),
            Place::Variable { name, offset } => write!(f, "byte {offset} of `{name}`"),
            Place::Nowhere(address) => write!(f, "address {address:#x}"),
        }
    }
}
