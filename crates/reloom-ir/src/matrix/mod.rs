//! Tensor-core operations, which all 32 lanes of a warp make together, and the copies that feed them.
//!
//! A matrix is spread over the warp in blocks of 8 rows by 4 registers: lane `l` holds register `l % 4` of row `l / 4`.
//! A lane's share of a matrix is its *fragment*, one register for each block.

mod compressed;
mod group;
mod tile;

pub use compressed::*;
pub use group::*;
use serde::{Deserialize, Serialize};
pub use tile::*;

use crate::form::{self, Part, Slot, when};
use crate::{Hints, Sign, Type};

/// Each takes its [scalars](Self::scalars) and then the registers of its [inputs](Self::inputs).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MatrixOp {
    /// `(a, b, c) -> (a * b + c)`, each a fragment.
    Multiply(Product),
    /// `(shared address) -> (fragment)`. Lane `8 * i + r` gives the address of the 16 bytes of row `r` of block `i`.
    Load(Blocks),
    /// `(shared address, fragment)`, with addresses as for `Load`.
    Store(Blocks),
    /// `(fragment) -> (fragment)`, of one block of 16-bit elements.
    Transpose,
    MultiplyCompressed(CompressedProduct),
    MultiplyInGroup(GroupProduct),
    /// From tensor memory.
    LoadTile(Tile),
    StoreTile(Tile),
    /// Only in a tree: keeps a compiler from moving the fragment's reads and writes past this place.
    Pin(Fragment),
}

/// 1, 2 or 4 blocks of 8 by 8 elements of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blocks {
    pub count: u8,
    pub transposed: bool,
}

/// `a` is `m` by `k`, with its blocks going down before they go across. `b` is `k` by 8, held transposed. Of the sum a
/// lane holds columns `l % 4 * 2` and the next, for each block of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Product {
    pub m: u8,
    pub k: u8,
    pub factors: [Format; 2],
    /// `F16`, of which a register holds two, `F32`, `F64` or `I32`.
    pub sum: Type,
    /// An integer sum is clamped.
    pub saturates: bool,
}

/// What a factor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    F16,
    BF16,
    /// An `F32` whose lowest 13 bits do not count.
    TF32,
    F64,
    E4M3,
    E5M2,
    /// In the lower six bits of a byte.
    E3M2,
    E2M3,
    /// In the middle four bits of a byte.
    E2M1,
    /// Two in a byte.
    PackedE2M1,
    Byte(Sign),
    Nibble(Sign),
}

/// The type and the number of a fragment's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fragment {
    pub ty: Type,
    pub length: usize,
}

impl Format {
    /// With the names that NVIDIA gives them.
    pub const NAMED: [(&str, Format); 14] = [
        ("f16", Format::F16),
        ("bf16", Format::BF16),
        ("tf32", Format::TF32),
        ("f64", Format::F64),
        ("e4m3", Format::E4M3),
        ("e5m2", Format::E5M2),
        ("e3m2", Format::E3M2),
        ("e2m3", Format::E2M3),
        ("e2m1", Format::E2M1),
        ("e2m1", Format::PackedE2M1),
        ("s8", Format::Byte(Sign::Signed)),
        ("u8", Format::Byte(Sign::Unsigned)),
        ("s4", Format::Nibble(Sign::Signed)),
        ("u4", Format::Nibble(Sign::Unsigned)),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|it| it.1 == self).map_or("", |it| it.0)
    }

    pub fn bits(self) -> u32 {
        match self {
            Format::Nibble(_) | Format::PackedE2M1 => 4,
            Format::E4M3 | Format::E5M2 | Format::E3M2 | Format::E2M3 | Format::E2M1 | Format::Byte(_) => 8,
            Format::F16 | Format::BF16 => 16,
            Format::TF32 => 32,
            Format::F64 => 64,
        }
    }

    pub fn is_small_float(self) -> bool {
        self.bits() <= 8 && !matches!(self, Format::Byte(_) | Format::Nibble(_))
    }

    pub fn register(self) -> Type {
        if self == Format::F64 { Type::F64 } else { Type::I32 }
    }

    pub fn per_register(self) -> usize {
        (self.register().bits() / self.bits()) as usize
    }
}

impl Product {
    /// Whether some GPU has it.
    pub fn exists(self) -> bool {
        use Format::*;
        let shape = (self.m, self.k);
        let has_shape = match (self.factors, self.sum) {
            ([F16, F16], Type::F16 | Type::F32) | ([BF16, BF16], Type::F32) => matches!(shape, (16, 8 | 16)),
            ([TF32, TF32], Type::F32) => matches!(shape, (16, 4 | 8)),
            ([F64, F64], Type::F64) => matches!(shape, (8, 4) | (16, 4 | 8 | 16)),
            ([E4M3 | E5M2, E4M3 | E5M2], Type::F16 | Type::F32) => matches!(shape, (16, 16 | 32)),
            ([Byte(_), Byte(_)], Type::I32) => matches!(shape, (8, 16) | (16, 16 | 32)),
            ([Nibble(_), Nibble(_)], Type::I32) => matches!(shape, (8, 32) | (16, 32 | 64)),
            _ => false,
        };
        has_shape && (!self.saturates || self.sum == Type::I32)
    }

    /// How many blocks `a` has down and across.
    pub fn blocks(self) -> [usize; 2] {
        [usize::from(self.m / 8), usize::from(self.k) / (4 * self.factors[0].per_register())]
    }

    /// Of `a`, `b` and the sum.
    pub fn fragments(self) -> [Fragment; 3] {
        let ([down, across], ty) = (self.blocks(), self.factors[0].register());
        let sum = match self.sum {
            Type::F16 => Fragment { ty: Type::I32, length: down },
            ty => Fragment { ty, length: 2 * down },
        };
        [Fragment { ty, length: down * across }, Fragment { ty, length: across }, sum]
    }
}

fn sum_name(sum: Type) -> String {
    format!("{sum:?}").to_lowercase().replace('i', "s")
}

impl MatrixOp {
    /// Whether its first scalar is an address in shared memory.
    pub fn has_address(self) -> bool {
        matches!(self, MatrixOp::Load(_) | MatrixOp::Store(_))
    }

    pub fn only_computes(self) -> bool {
        matches!(self, MatrixOp::Multiply(_) | MatrixOp::MultiplyCompressed(_) | MatrixOp::Transpose)
    }

    pub fn is_product(self) -> bool {
        matches!(self, MatrixOp::Multiply(_) | MatrixOp::MultiplyCompressed(_) | MatrixOp::MultiplyInGroup(_))
    }

    pub fn scalars(self) -> Vec<Slot> {
        form::slots(&self.parts())
    }

    /// The fragments that it takes.
    pub fn inputs(self) -> Vec<Fragment> {
        match self {
            MatrixOp::Multiply(product) => product.fragments().into(),
            MatrixOp::MultiplyCompressed(product) => product.fragments().into(),
            MatrixOp::MultiplyInGroup(product) => product.inputs(),
            MatrixOp::Load(_) | MatrixOp::LoadTile(_) => Vec::new(),
            MatrixOp::Store(blocks) => vec![Fragment { ty: Type::I32, length: blocks.count.into() }],
            MatrixOp::StoreTile(tile) => vec![tile.fragment()],
            MatrixOp::Transpose => vec![Fragment { ty: Type::I32, length: 1 }],
            MatrixOp::Pin(fragment) => vec![fragment],
        }
    }

    pub fn output(self) -> Option<Fragment> {
        match self {
            MatrixOp::Load(blocks) => Some(Fragment { ty: Type::I32, length: blocks.count.into() }),
            MatrixOp::LoadTile(tile) => Some(tile.fragment()),
            MatrixOp::MultiplyInGroup(product) => Some(product.sum_fragment()),
            MatrixOp::Store(_) | MatrixOp::StoreTile(_) => None,
            _ => self.inputs().pop(),
        }
    }

    /// Whether its output takes the place of its last input.
    pub fn updates(self) -> bool {
        match self {
            MatrixOp::MultiplyInGroup(product) => product.accumulates != Some(false),
            MatrixOp::Load(_) | MatrixOp::LoadTile(_) | MatrixOp::Store(_) | MatrixOp::StoreTile(_) => false,
            _ => true,
        }
    }

    /// Its fragments where they lie in arrays, the output first.
    pub fn arrays(self) -> Vec<Fragment> {
        let mut inputs = self.inputs();
        inputs.pop_if(|_| self.updates());
        self.output().into_iter().chain(inputs).collect()
    }

    pub fn operand_types(self) -> Vec<Type> {
        self.scalars().into_iter().map(Slot::ty).chain(self.inputs().iter().flat_map(Fragment::types)).collect()
    }

    pub fn result_types(self) -> Vec<Type> {
        self.output().iter().flat_map(Fragment::types).collect()
    }

    /// What its wrapper is called.
    pub fn name(self) -> String {
        match self {
            MatrixOp::MultiplyCompressed(product) => product.name(),
            MatrixOp::MultiplyInGroup(product) => product.name(),
            MatrixOp::LoadTile(tile) => tile.name(true),
            MatrixOp::StoreTile(tile) => tile.name(false),
            MatrixOp::Pin(_) => "pin_registers".into(),
            _ => {
                let mnemonic = self.mnemonic();
                let mut words: Vec<&str> = mnemonic.split('.').collect();
                words.retain(|it| !["sync", "aligned", "row", "col", "m8n8", "shared", "b16"].contains(it));
                words.pop_if(|_| self.is_product());
                words.dedup();
                words.join("_")
            }
        }
    }

    /// PTX's name for it, with every modifier.
    pub fn mnemonic(self) -> String {
        let moves = |name: &str, Blocks { count, transposed }: Blocks| {
            format!("{name}.sync.aligned.m8n8.x{count}{}.shared.b16", when(transposed, ".trans"))
        };
        match self {
            MatrixOp::Multiply(Product { m, k, factors, sum, saturates }) => {
                let ([a, b], sum, clamp) = (factors.map(Format::name), sum_name(sum), when(saturates, ".satfinite"));
                format!("mma.sync.aligned.m{m}n8k{k}.row.col{clamp}.{sum}.{a}.{b}.{sum}")
            }
            MatrixOp::Load(blocks) => moves("ldmatrix", blocks),
            MatrixOp::Store(blocks) => moves("stmatrix", blocks),
            MatrixOp::Transpose => "movmatrix.sync.aligned.m8n8.trans.b16".into(),
            MatrixOp::MultiplyCompressed(product) => product.mnemonic(),
            MatrixOp::MultiplyInGroup(product) => product.mnemonic(),
            MatrixOp::LoadTile(tile) => tile.mnemonic(true),
            MatrixOp::StoreTile(tile) => tile.mnemonic(false),
            MatrixOp::Pin(_) => String::new(),
        }
    }

    pub fn parts(self) -> Vec<Part> {
        let row = Part::at(Slot::shared("row"));
        match self {
            MatrixOp::Multiply(_) => vec![Part::Output, Part::Input(0), Part::Input(1), Part::Input(2)],
            MatrixOp::Load(_) => vec![Part::Output, row],
            MatrixOp::Store(_) => vec![row, Part::Input(0)],
            MatrixOp::Transpose => vec![Part::Output, Part::Input(0)],
            MatrixOp::MultiplyCompressed(product) => product.parts(),
            MatrixOp::MultiplyInGroup(product) => product.parts(),
            MatrixOp::LoadTile(tile) => tile.parts(true),
            MatrixOp::StoreTile(tile) => tile.parts(false),
            MatrixOp::Pin(_) => Vec::new(),
        }
    }

    /// The PTX instruction, given the names of its results and of its operands.
    pub fn instruction(self, results: &[String], operands: &[String]) -> String {
        let (scalars, mut rest) = operands.split_at(self.scalars().len());
        let inputs: Vec<&[String]> = self.inputs().iter().filter_map(|it| rest.split_off(..it.length)).collect();
        let text = form::spell(&self.mnemonic(), &self.parts(), results, scalars, &inputs);
        if self == MatrixOp::Transpose { text.replace(['{', '}'], "") } else { text }
    }
}

impl Fragment {
    fn types(&self) -> impl Iterator<Item = Type> + use<> {
        std::iter::repeat_n(self.ty, self.length)
    }
}

/// A copy from global to shared memory that may finish at any time until it is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AsyncCopy {
    /// `(shared address, global address, available: I32)`: 4, 8 or 16 aligned bytes, with zeros past those available.
    Start { bytes: u8, skips_first_level: bool, hints: Hints },
    /// Makes a group of the thread's copies that are in none.
    Commit,
    /// For all but this many of the latest groups.
    Wait(u8),
}
