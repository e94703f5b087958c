//! What the lanes of an AMD wave do together, where that is not an operation of one warp.
//!
//! A wave of 64 lanes is two warps with consecutive numbers, the first of them even. Threads that have ended, or that
//! the block does not have, take no part.

use serde::{Deserialize, Serialize};

use crate::{Fp8, Sign, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WaveOp {
    /// Waits for all 64 lanes and orders their memory accesses.
    Sync,
    /// `(condition: Bool) -> (I64)`, with a bit for each of 64 lanes.
    Ballot,
    /// `(value: I32, lane: I32) -> (I32)`. Only the low six bits of `lane` count.
    Shuffle,
    /// `(a, b, c) -> (a * b + c)`, each as a lane's registers.
    Multiply(WaveProduct),
}

/// A generation of AMD's matrix cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cores {
    /// WMMA on 32 lanes, whose two halves hold the same factors.
    Rdna3,
    /// WMMA on 32 lanes.
    Rdna4,
    /// MFMA on 64 lanes, which flushes subnormals when the factors have 16 bits.
    Cdna2,
    /// MFMA on 64 lanes.
    Cdna3,
}

/// What a factor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    F16,
    BF16,
    F32,
    Byte(Sign),
    Nibble(Sign),
    Fp8(Fp8),
    /// With a bias that is greater by one, no infinity, and a NaN in place of -0.
    FiniteFp8(Fp8),
}

/// `blocks` separate products, each of `size` by `k` and `k` by `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WaveProduct {
    pub cores: Cores,
    pub size: u8,
    pub k: u8,
    pub blocks: u8,
    pub factors: [Element; 2],
    /// An integer sum is clamped.
    pub saturates: bool,
    /// Each run of `2^sharing` blocks takes its first factor from the one numbered `source` within the run.
    pub sharing: u8,
    pub source: u8,
}

/// A lane, and the number of an element among those that it holds of one matrix.
pub type Slot = (usize, usize);

impl Cores {
    pub fn lanes(self) -> usize {
        if matches!(self, Cores::Rdna3 | Cores::Rdna4) { 32 } else { 64 }
    }
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Element::Nibble(_) => 4,
            Element::Byte(_) | Element::Fp8(_) | Element::FiniteFp8(_) => 8,
            Element::F16 | Element::BF16 => 16,
            Element::F32 => 32,
        }
    }

    /// As the names of instructions have it.
    pub fn name(self) -> &'static str {
        match self {
            Element::F16 => "f16",
            Element::BF16 => "bf16",
            Element::F32 => "f32",
            Element::Byte(_) => "i8",
            Element::Nibble(_) => "i4",
            Element::Fp8(Fp8::E4M3) | Element::FiniteFp8(Fp8::E4M3) => "fp8",
            Element::Fp8(_) | Element::FiniteFp8(_) => "bf8",
        }
    }
}

impl WaveProduct {
    /// With no clamp and no sharing.
    pub fn new(cores: Cores, [size, k, blocks]: [u8; 3], factors: [Element; 2]) -> Self {
        Self { cores, size, k, blocks, factors, saturates: false, sharing: 0, source: 0 }
    }

    /// Whether those cores have it.
    pub fn exists(self) -> bool {
        use crate::Fp8::{E4M3, E5M2};
        use Cores::*;
        use Element::*;
        let shape = (self.size, self.k, self.blocks);
        let has_shape = match (self.cores, self.factors) {
            (Rdna3 | Rdna4, [F16, F16] | [BF16, BF16] | [Byte(_), Byte(_)])
            | (Rdna4, [Fp8(E4M3 | E5M2), Fp8(E4M3 | E5M2)]) => shape == (16, 16, 1),
            (Rdna3, [Nibble(_), Nibble(_)]) => shape == (16, 16, 1),
            (Rdna4, [Nibble(_), Nibble(_)]) => matches!(shape, (16, 16 | 32, 1)),
            (Cdna2 | Cdna3, [F32, F32]) => {
                matches!(shape, (32, 2, 1) | (16, 4, 1) | (32, 1, 2) | (16, 1, 4) | (4, 1, 16))
            }
            (Cdna2 | Cdna3, [F16, F16] | [BF16, BF16]) | (Cdna2, [Byte(Sign::Signed), Byte(Sign::Signed)]) => {
                matches!(shape, (32, 8, 1) | (16, 16, 1) | (32, 4, 2) | (16, 4, 4) | (4, 4, 16))
            }
            (Cdna3, [Byte(Sign::Signed), Byte(Sign::Signed)]) => {
                matches!(shape, (32, 16, 1) | (16, 32, 1) | (32, 4, 2) | (16, 4, 4) | (4, 4, 16))
            }
            (Cdna3, [FiniteFp8(E4M3 | E5M2), FiniteFp8(E4M3 | E5M2)]) => matches!(shape, (32, 16, 1) | (16, 32, 1)),
            _ => false,
        };
        has_shape
            && (!self.saturates || self.sum() == Type::I32 && self.cores.lanes() == 32)
            && u32::from(self.sharing) <= self.blocks.ilog2()
            && self.source >> self.sharing == 0
    }

    pub fn sum(self) -> Type {
        if matches!(self.factors[0], Element::Byte(_) | Element::Nibble(_)) { Type::I32 } else { Type::F32 }
    }

    /// How many elements of one row of a factor a lane holds.
    fn run(self) -> usize {
        let [size, k, blocks] = [self.size, self.k, self.blocks].map(usize::from);
        if self.cores == Cores::Rdna3 { k } else { k * size * blocks / self.cores.lanes() }
    }

    /// How many registers each factor takes.
    pub fn factor_words(self) -> usize {
        self.run() * self.factors[0].bits() / 32
    }

    pub fn sum_words(self) -> usize {
        usize::from(self.size).pow(2) * usize::from(self.blocks) / self.cores.lanes()
    }

    /// Where an element of a row of `a`, or of a column of `b`, is. On RDNA3 it is also 16 lanes further on.
    ///
    /// RDNA4 numbers the elements of a row in another order, but in the same one for both factors.
    pub fn factor_slot(self, block: usize, row: usize, k: usize) -> Slot {
        let (size, blocks) = (usize::from(self.size), usize::from(self.blocks));
        (row + size * (block + blocks * (k / self.run())), k % self.run())
    }

    /// The block whose `a` this one uses.
    pub fn left_block(self, block: usize) -> usize {
        (block >> self.sharing << self.sharing) + usize::from(self.source)
    }

    pub fn sum_slot(self, block: usize, row: usize, column: usize) -> Slot {
        let size = usize::from(self.size);
        match self.cores {
            Cores::Rdna3 => (column + 16 * (row % 2), row / 2),
            Cores::Rdna4 => (column + 16 * (row / 8), row % 8),
            // Four rows are in consecutive registers. Such groups go across the lanes, and then on in the registers.
            Cores::Cdna2 | Cores::Cdna3 => {
                let (group, across) = ((block * size + row) / 4, 64 / size);
                (column + size * (group % across), row % 4 + 4 * (group / across))
            }
        }
    }
}

impl WaveOp {
    /// How many lanes take part.
    pub fn lanes(self) -> usize {
        if let WaveOp::Multiply(product) = self { product.cores.lanes() } else { 64 }
    }

    pub fn operand_types(self) -> Vec<Type> {
        match self {
            WaveOp::Sync => Vec::new(),
            WaveOp::Ballot => vec![Type::Bool],
            WaveOp::Shuffle => vec![Type::I32; 2],
            WaveOp::Multiply(product) => [vec![Type::I32; 2 * product.factor_words()], self.result_types()].concat(),
        }
    }

    pub fn result_types(self) -> Vec<Type> {
        match self {
            WaveOp::Sync => Vec::new(),
            WaveOp::Ballot => vec![Type::I64],
            WaveOp::Shuffle => vec![Type::I32],
            WaveOp::Multiply(product) => vec![product.sum(); product.sum_words()],
        }
    }

    pub(crate) fn accepts(self, results: &[Type], operands: &[Type]) -> bool {
        let exists = !matches!(self, WaveOp::Multiply(product) if !product.exists());
        exists && operands == self.operand_types() && results == self.result_types()
    }
}
