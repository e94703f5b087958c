//! The 128 bytes that describe a tensor and a box of it to the copy engine.
//!
//! NVIDIA calls them opaque. The fields are where ptxas writes them for `tensormap.replace`, so a kernel may edit a map.

use reloom_ir::{MAP_BYTES, Sign, Type};

use crate::{Element, FaultKind};

pub const MAX_RANK: usize = 5;
const MAX_BOX: u32 = 256;
const MAX_BOX_BYTES: u64 = 256 << 10;
/// Addresses, strides and a box's rows are multiples of this.
const GRAIN: u64 = 16;

/// By their codes. The ninth is a `float` whose sums flush.
const ELEMENTS: [Element; 11] = [
    Element::unsigned(Type::I8),
    Element::unsigned(Type::I16),
    Element::unsigned(Type::I32),
    Element::signed(Type::I32),
    Element::unsigned(Type::I64),
    Element::signed(Type::I64),
    Element::signed(Type::F16),
    Element::signed(Type::F32),
    Element::signed(Type::F32),
    Element::signed(Type::F64),
    Element::signed(Type::BF16),
];

/// Which words hold what. The last two have each side of the box, less one, in a byte.
const FORMAT: usize = 2;
const STRIDES: usize = 3;
const UPPER_STRIDES: usize = 7;
const SIZES: usize = 8;
const STEPS: usize = 13;
const FIRST_SIDE: usize = STEPS * 4 + 3;
/// The bits of the format that ask for interleaving, filling with NaN, rounding to TF32 or other units of swizzling.
const RARE_FORMATS: u32 = 3 << 11 | 3 << 15 | 3 << 19 | 1 << 22;

/// Each list has the fastest dimension first.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorMap {
    pub element: Element,
    pub sizes: Vec<u32>,
    /// In bytes, for each dimension but the first.
    pub strides: Vec<u64>,
    pub sides: Vec<u32>,
    /// 32, 64 or 128 bytes, or 0 for none.
    pub swizzle: u32,
}

impl TensorMap {
    pub fn row_bytes(&self) -> u32 {
        self.sides[0] * self.element.ty.bytes()
    }

    /// Why the driver would refuse it.
    pub fn problem(&self) -> Option<&'static str> {
        let rank = self.sizes.len();
        Some(if !(1..=MAX_RANK).contains(&rank) || self.sides.len() != rank || self.strides.len() + 1 != rank {
            "must have 1 to 5 sizes, as many sides of its box, and one stride fewer"
        } else if self.sizes.contains(&0) || !self.sides.iter().all(|it| (1..=MAX_BOX).contains(it)) {
            "must have sizes from 1 up, and a box with sides from 1 to 256"
        } else if self.strides.iter().any(|it| !it.is_multiple_of(GRAIN) || it >> 40 != 0) {
            "must have strides that are multiples of 16 bytes, below 2^40"
        } else if !u64::from(self.row_bytes()).is_multiple_of(GRAIN) {
            "must have a box whose rows are multiples of 16 bytes"
        } else if ![0, 32, 64, 128].contains(&self.swizzle) || (1..self.row_bytes()).contains(&self.swizzle) {
            "must swizzle 0, 32, 64 or 128 bytes, and no fewer than a row of its box has"
        } else if self.sides[1..].iter().map(|&it| u64::from(it)).product::<u64>() * u64::from(self.row_bytes())
            > MAX_BOX_BYTES
        {
            "has a box that is larger than shared memory"
        } else {
            return None;
        })
    }

    /// It must have no [problem](Self::problem).
    pub(crate) fn encode(&self, address: u64) -> [u8; MAP_BYTES] {
        let is_like = |it: &Element| it.ty == self.element.ty && (it.ty.bits() < 32 || it.sign == self.element.sign);
        let (mut words, code) = ([0; MAP_BYTES / 4], ELEMENTS.iter().position(is_like).unwrap_or(0) as u32);
        let swizzle = self.swizzle.checked_ilog2().map_or(0, |it| it - 4);
        words[..=FORMAT].copy_from_slice(&[
            address as u32,
            (address >> 32) as u32,
            (self.sizes.len() as u32 - 1) << 4 | code << 7 | swizzle << 13,
        ]);
        for (axis, stride) in self.strides.iter().enumerate() {
            words[STRIDES + axis] = (stride / GRAIN) as u32;
            words[UPPER_STRIDES] |= ((stride / GRAIN) >> 32 << (4 * axis)) as u32;
        }
        words[SIZES..].iter_mut().zip(&self.sizes).for_each(|(word, size)| *word = size - 1);
        let mut bytes: [u8; MAP_BYTES] = std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4]);
        bytes[FIRST_SIDE..].iter_mut().zip(&self.sides).for_each(|(byte, side)| *byte = (side - 1) as u8);
        bytes
    }

    /// The map and its tensor's address.
    pub(crate) fn decode(words: &[u32; MAP_BYTES / 4]) -> Result<(Self, u64), FaultKind> {
        let (format, address) = (words[FORMAT], u64::from(words[1]) << 32 | u64::from(words[0]));
        let (rank, swizzle) = ((format >> 4 & 7) as usize + 1, format >> 13 & 3);
        let stride =
            |axis: usize| u64::from(words[UPPER_STRIDES] >> (4 * axis) & 15) << 32 | u64::from(words[STRIDES + axis]);
        let side = |at: usize| u32::from(words[at / 4].to_le_bytes()[at % 4]) + 1;
        let element = ELEMENTS.get((format >> 7 & 15) as usize).copied();
        let map = Self {
            element: element.unwrap_or(Element { ty: Type::I8, sign: Sign::Unsigned }),
            sizes: words[SIZES..][..rank].iter().map(|it| it.saturating_add(1)).collect(),
            strides: (0..rank - 1).map(|axis| stride(axis) * GRAIN).collect(),
            sides: (FIRST_SIDE..).take(rank).map(side).collect(),
            swizzle: if swizzle == 0 { 0 } else { 16 << swizzle },
        };
        if map.problem().is_some() || address == 0 || !address.is_multiple_of(GRAIN) {
            return Err(FaultKind::Misuse("this is not a valid tensor map"));
        }
        let is_padded = map.swizzle > map.row_bytes();
        if element.is_none() || format & RARE_FORMATS != 0 || words[STEPS] & 0x7fff != 0 || is_padded {
            return Err(FaultKind::Unsupported(
                "a tensor map that interleaves, skips, pads, rounds or fills with NaN".into(),
            ));
        }
        Ok((map, address))
    }
}

/// Where a byte lies in shared memory, if pieces of 16 bytes change places within spans of `width`.
pub(crate) fn swizzled(address: u32, width: u32) -> u32 {
    address ^ (address >> 7 & (width / 16).saturating_sub(1)) << 4
}
