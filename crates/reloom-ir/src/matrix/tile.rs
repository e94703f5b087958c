//! The parts of tensor memory that a warp moves to or from its registers.

use serde::{Deserialize, Serialize};

use super::Fragment;
use crate::Type;
use crate::form::{Part, Slot, name_in, when};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tile {
    pub shape: TileShape,
    /// How many of that shape lie side by side: a power of two.
    pub count: u8,
    /// A register is the lower halves of two neighbouring columns.
    pub is_packed: bool,
}

/// Lanes by bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TileShape {
    L32x32,
    L16x64,
    L16x128,
    L16x256,
    /// 16 lanes by 32 bits for each half of the warp, the second this many columns further on.
    Halves(u16),
}

impl TileShape {
    pub const NAMED: [(&str, TileShape); 4] = [
        ("32x32b", TileShape::L32x32),
        ("16x64b", TileShape::L16x64),
        ("16x128b", TileShape::L16x128),
        ("16x256b", TileShape::L16x256),
    ];

    fn name(self) -> &'static str {
        if let TileShape::Halves(_) = self { "16x32bx2" } else { name_in(&Self::NAMED, self) }
    }
}

impl Tile {
    pub fn exists(self) -> bool {
        self.count.is_power_of_two() && self.fragment().length <= 128
    }

    pub fn fragment(self) -> Fragment {
        let each = match self.shape {
            TileShape::L16x128 => 2,
            TileShape::L16x256 => 4,
            _ => 1,
        };
        Fragment { ty: Type::I32, length: each * usize::from(self.count) }
    }

    /// The lane and the column, from the address, of a thread's register with this index. Packing doubles the column.
    pub fn cell(self, thread: usize, index: usize) -> [usize; 2] {
        let (row, within) = (thread / 4, thread % 4);
        let ([lane, column], skip) = match self.shape {
            TileShape::L32x32 => ([thread, index], 0),
            TileShape::L16x64 => ([row + within % 2 * 8, index * 2 + within / 2], 0),
            TileShape::L16x128 => ([row + index % 2 * 8, index / 2 * 4 + within], 0),
            TileShape::L16x256 => ([row + index / 2 % 2 * 8, index / 4 * 8 + within * 2 + index % 2], 0),
            TileShape::Halves(distance) => ([thread % 16, index], thread / 16 * usize::from(distance)),
        };
        [lane, skip + (column << u8::from(self.is_packed))]
    }

    pub(super) fn name(self, loads: bool) -> String {
        format!("tmem_{}_{}_x{}", if loads { "load" } else { "store" }, self.shape.name(), self.count)
    }

    pub(super) fn mnemonic(self, loads: bool) -> String {
        let (verb, packing) = if loads { ("ld", ".pack::16b") } else { ("st", ".unpack::16b") };
        format!(
            "tcgen05.{verb}.sync.aligned.{}.x{}{}.b32",
            self.shape.name(),
            self.count,
            when(self.is_packed, packing)
        )
    }

    pub(super) fn parts(self, loads: bool) -> Vec<Part> {
        let mut parts = vec![Part::at(Slot::word("address"))];
        if let TileShape::Halves(distance) = self.shape {
            parts.push(Part::Literal(distance.into()));
        }
        if loads {
            parts.insert(0, Part::Output)
        } else {
            parts.push(Part::Input(0))
        }
        parts
    }
}
