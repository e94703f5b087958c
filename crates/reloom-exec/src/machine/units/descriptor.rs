//! The factors that a product takes from shared memory, and the 64 bits that say how each lies there.

use std::ops::Range;

use reloom_ir::Format;
use reloom_ir::eval::matrix;

use super::{Done, PIECE, Snapshot, in_block};
use crate::FaultKind;
use crate::machine::Machine;
use crate::tensor_map::swizzled;

/// The bytes that a dense product takes from each row.
pub(super) const ROW_BYTES: u32 = 32;

/// A row of `a` or a column of `b`.
pub(super) struct Row {
    pub values: Vec<f64>,
    pub is_undefined: bool,
}

/// A matrix is made of cores of 8 lines by `width` bytes.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    start: u32,
    leading: u32,
    stride: u32,
    width: u32,
}

/// How a product reads a factor.
#[derive(Clone, Copy)]
pub(super) struct Factor {
    pub format: Format,
    pub is_transposed: bool,
    pub is_negated: bool,
}

impl Descriptor {
    pub fn of_hopper(bits: u64, rank: usize) -> Done<Self> {
        Self::new(bits, rank, Some([16, 128, 64, 32][(bits >> 62) as usize]))
    }

    pub fn of_blackwell(bits: u64, rank: usize) -> Done<Self> {
        Self::new(bits, rank, (bits >> 61).is_multiple_of(2).then(|| [16, 128, 64, 32][(bits >> 62) as usize]))
    }

    fn new(bits: u64, rank: usize, width: Option<u32>) -> Done<Self> {
        let [start, leading, stride] = [0, 16, 32].map(|at| (bits >> at & 0x3fff) as u32 * PIECE);
        let is_shifted = bits >> 49 & 0xf != 0;
        let unsupported =
            || FaultKind::Unsupported("a matrix whose swizzling is shifted, or in units of 32 bytes".into());
        Ok(Self {
            start: in_block(start, rank),
            leading,
            stride,
            width: width.filter(|_| !is_shifted).ok_or_else(unsupported)?,
        })
    }

    /// Of an element of `size` bytes.
    pub fn address(self, row: u32, k: u32, size: u32, is_transposed: bool) -> u32 {
        let (line, byte) = if is_transposed { (k, row * size) } else { (row, k * size) };
        let [down, across] = if is_transposed && self.width == PIECE {
            [self.leading, self.stride]
        } else {
            [self.stride, self.leading]
        };
        let core = line / 8 * down + byte / self.width * across;
        swizzled(self.start + core + line % 8 * self.width + byte % self.width, self.width)
    }
}

impl Factor {
    /// From the words that hold a row.
    pub fn row(self, words: impl IntoIterator<Item = (u64, bool)>) -> Row {
        self.unpack(words, self.format.per_register())
    }

    fn unpack(self, words: impl IntoIterator<Item = (u64, bool)>, count: usize) -> Row {
        let (mut row, sign) =
            (Row { values: Vec::new(), is_undefined: false }, if self.is_negated { -1.0 } else { 1.0 });
        for (bits, is_undefined) in words {
            row.values.extend((0..count).map(|index| sign * matrix::element(self.format, bits, index)));
            row.is_undefined |= is_undefined;
        }
        row
    }
}

impl Machine<'_> {
    pub(super) fn rows(
        &mut self,
        snapshot: &mut Snapshot,
        matrix: Descriptor,
        factor: Factor,
        rows: Range<u32>,
        lane: usize,
    ) -> Done<Vec<Row>> {
        let size = factor.format.bits() / 8;
        let row = |row| {
            let sample = |k| self.sample(snapshot, matrix.address(row, k, size, factor.is_transposed), lane);
            Ok(factor.unpack((0..ROW_BYTES / size).map(sample).collect::<Done<Vec<_>>>()?, 1))
        };
        rows.map(row).collect()
    }
}
