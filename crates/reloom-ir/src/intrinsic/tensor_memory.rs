//! Blackwell's tensor memory, of 128 lanes by 512 columns of words, and the products that add to it.
//!
//! An address has the lane in its upper half and the column in its lower.

use serde::{Deserialize, Serialize};

use super::{BARRIER, BLOCKS};
use crate::Type;
use crate::form::{Part, Slot, name_in, when};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorOp {
    pub action: TensorAction,
    /// It works on two blocks whose ranks differ in the lowest bit.
    pub for_pair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TensorAction {
    /// Stores the address of the columns in shared memory.
    Allocate,
    Free,
    /// The block will allocate no more.
    Relinquish,
    FenceBeforeSync,
    FenceAfterSync,
    WaitForLoads,
    WaitForStores,
    /// Arrives at a barrier when the thread's products and copies have finished.
    Commit {
        multicasts: bool,
    },
    /// From a matrix in shared memory.
    Copy(CopyShape),
    Multiply(TensorProduct),
}

/// Lanes by bits, and how they are repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CopyShape {
    All256,
    All128,
    Four256,
    EachQuarter128,
    EvenAndOddQuarters128,
    EachHalf128,
}

impl CopyShape {
    pub const NAMED: [(&str, CopyShape); 6] = [
        ("128x256b", CopyShape::All256),
        ("128x128b", CopyShape::All128),
        ("4x256b", CopyShape::Four256),
        ("32x128b.warpx4", CopyShape::EachQuarter128),
        ("64x128b.warpx2::02_13", CopyShape::EvenAndOddQuarters128),
        ("64x128b.warpx2::01_23", CopyShape::EachHalf128),
    ];
}

/// Its operand `shape` has the sizes, the formats and which factors are transposed or negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorProduct {
    pub kind: ProductKind,
    /// Otherwise it is in shared memory, as `b` always is.
    pub a_in_tensor_memory: bool,
    pub is_sparse: bool,
    pub keeps_weights: bool,
    /// It has a mask of the lanes that are left as they are.
    pub is_masked: bool,
    /// Whether `a` is kept for the next product, and whether it was by the last.
    pub collector: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ProductKind {
    Half,
    Tf32,
    /// Floats of 8, 6 or 4 bits, each in a byte.
    Narrow,
    Integer,
    /// As `Narrow`, with a scale for each 32.
    ScaledNarrow,
    /// Floats of 4 bits, with a scale for each 32.
    ScaledNibbles,
    /// The same for each 16.
    FinelyScaledNibbles,
}

impl ProductKind {
    pub const NAMED: [(&str, ProductKind); 7] = [
        ("kind::f16", ProductKind::Half),
        ("kind::tf32", ProductKind::Tf32),
        ("kind::f8f6f4", ProductKind::Narrow),
        ("kind::i8", ProductKind::Integer),
        ("kind::mxf8f6f4.block_scale", ProductKind::ScaledNarrow),
        ("kind::mxf4.block_scale.block32", ProductKind::ScaledNibbles),
        ("kind::mxf4nvf4.block_scale.block16", ProductKind::FinelyScaledNibbles),
    ];

    pub fn is_scaled(self) -> bool {
        matches!(self, Self::ScaledNarrow | Self::ScaledNibbles | Self::FinelyScaledNibbles)
    }
}

impl TensorProduct {
    pub const COLLECTORS: [(&str, [bool; 2]); 3] = [
        ("collector::a::fill", [true, false]),
        ("collector::a::use", [true, true]),
        ("collector::a::lastuse", [false, true]),
    ];
    /// The names of the words of its mask, of which a pair of blocks has all.
    pub const MASK: [&str; 8] = ["mask0", "mask1", "mask2", "mask3", "mask4", "mask5", "mask6", "mask7"];

    fn parts(self, for_pair: bool) -> Vec<Part> {
        let place = |name| Part::at(Slot::word(name));
        let matrix = |name| Part::Operand(Slot::value(name, Type::I64));
        let mut parts = vec![place("sum"), if self.a_in_tensor_memory { place("a") } else { matrix("a") }, matrix("b")];
        parts.extend(self.is_sparse.then(|| place("metadata")));
        parts.push(Part::Operand(Slot::word("shape")));
        let mask = Self::MASK[..if for_pair { 8 } else { 4 }].iter().copied().map(Slot::word);
        parts.extend(self.is_masked.then(|| Part::Vector(mask.collect())));
        parts.extend(["scale_a", "scale_b"].map(place).into_iter().filter(|_| self.kind.is_scaled()));
        parts.push(Part::Operand(Slot::value("accumulates", Type::Bool)));
        parts
    }
}

impl TensorOp {
    pub(super) fn name(self) -> String {
        use TensorAction::*;
        let name = match self.action {
            Allocate => "tmem_allocate",
            Free => "tmem_free",
            Relinquish => "tmem_relinquish",
            FenceBeforeSync => "tmem_fence_before_sync",
            FenceAfterSync => "tmem_fence_after_sync",
            WaitForLoads => "tmem_wait_load",
            WaitForStores => "tmem_wait_store",
            Commit { multicasts: false } => "tcgen05_commit",
            Commit { multicasts: true } => "tcgen05_commit_multicast",
            Copy(_) => "tmem_copy",
            Multiply(product) => {
                let kind = name_in(&ProductKind::NAMED, product.kind).split([':', '.']).nth(2).unwrap_or_default();
                return format!("tcgen05_mma_{kind}{}", when(product.a_in_tensor_memory, "_from_tmem"));
            }
        };
        name.into()
    }

    pub(super) fn mnemonic(self) -> String {
        use TensorAction::*;
        let group = if self.for_pair { "cta_group::2" } else { "cta_group::1" };
        let rest = match self.action {
            Allocate => format!("alloc.{group}.sync.aligned.shared::cta.b32"),
            Free => format!("dealloc.{group}.sync.aligned.b32"),
            Relinquish => format!("relinquish_alloc_permit.{group}.sync.aligned"),
            FenceBeforeSync => "fence::before_thread_sync".into(),
            FenceAfterSync => "fence::after_thread_sync".into(),
            WaitForLoads => "wait::ld.sync.aligned".into(),
            WaitForStores => "wait::st.sync.aligned".into(),
            Commit { multicasts } => {
                let to_many = when(multicasts, ".multicast::cluster");
                format!("commit.{group}.mbarrier::arrive::one.shared::cluster{to_many}.b64")
            }
            Copy(shape) => format!("cp.{group}.{}", name_in(&CopyShape::NAMED, shape)),
            Multiply(it) => {
                let variety = [when(it.keeps_weights, ".ws"), when(it.is_sparse, ".sp")].concat();
                let (kind, collector) =
                    (name_in(&ProductKind::NAMED, it.kind), name_in(&TensorProduct::COLLECTORS, it.collector));
                format!("mma{variety}.{group}.{kind}{}{collector}", when(!collector.is_empty(), "."))
            }
        };
        format!("tcgen05.{rest}")
    }

    pub(super) fn parts(self) -> Vec<Part> {
        use TensorAction::*;
        let columns = Part::Operand(Slot::word("columns"));
        match self.action {
            Allocate => vec![Part::at(Slot::shared("to")), columns],
            Free => vec![Part::Operand(Slot::word("address")), columns],
            Commit { multicasts } => {
                [Part::at(BARRIER)].into_iter().chain(multicasts.then_some(Part::Operand(BLOCKS))).collect()
            }
            Copy(_) => vec![Part::at(Slot::word("address")), Part::Operand(Slot::value("matrix", Type::I64))],
            Multiply(product) => product.parts(self.for_pair),
            Relinquish | FenceBeforeSync | FenceAfterSync | WaitForLoads | WaitForStores => Vec::new(),
        }
    }

    pub(super) fn is_convergent(self) -> bool {
        use TensorAction::*;
        matches!(self.action, Allocate | Free | Relinquish | WaitForLoads | WaitForStores)
    }
}
