//! Copies of many bytes that one thread starts: of a run of memory, or of a box of a tensor that a map describes.

use serde::{Deserialize, Serialize};

use super::{BARRIER, BLOCKS, COUNTS_BYTES, MAP};
use crate::form::{Part, Slot, name_in, when};
use crate::{AtomicOp, Sign, Type};

/// One that ends in shared memory counts its bytes at a barrier. One that ends in global memory joins a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BulkCopy {
    pub route: Route,
    pub tensor: Option<Tiling>,
    pub reduction: Option<Reduction>,
    /// It writes at the same offset in each of several blocks, and counts at the same offset there.
    pub multicasts: bool,
    /// The barrier may be in either block of the destination's pair.
    pub for_pair: bool,
    pub has_policy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Route {
    /// From global memory to the block's own shared memory.
    Load,
    /// From global memory to any block of the cluster.
    RemoteLoad,
    /// From the block's shared memory to another's.
    Between,
    Store,
    /// From global memory to the second-level cache.
    Prefetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// From 1 to 5.
    pub rank: u8,
    /// Of rank 2: the coordinates are one column and four rows.
    pub has_four_rows: bool,
}

/// How a copy is combined with what its destination holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reduction {
    /// The sign in it does not count.
    pub op: AtomicOp,
    /// A tensor's map has its own.
    pub element: Option<(Type, Sign)>,
}

impl Reduction {
    pub const OPS: [(&str, AtomicOp); 8] = [
        ("add", AtomicOp::Add),
        ("min", AtomicOp::Min(Sign::Signed)),
        ("max", AtomicOp::Max(Sign::Signed)),
        ("and", AtomicOp::And),
        ("or", AtomicOp::Or),
        ("xor", AtomicOp::Xor),
        ("inc", AtomicOp::Increment),
        ("dec", AtomicOp::Decrement),
    ];

    fn modifiers(self) -> String {
        let is_logic = matches!(self.op, AtomicOp::And | AtomicOp::Or | AtomicOp::Xor);
        let element = self.element.map(|(ty, sign)| match ty {
            Type::F16 | Type::BF16 if self.op == AtomicOp::Add => format!(".noftz.{ty:?}").to_lowercase(),
            _ if ty.is_float() => format!(".{ty:?}").to_lowercase(),
            _ if is_logic => format!(".b{}", ty.bits()),
            _ => format!(".{}{}", if sign == Sign::Signed { 's' } else { 'u' }, ty.bits()),
        });
        format!(".{}{}", name_in(&Self::OPS, self.op), element.unwrap_or_default())
    }
}

/// The names of a box's coordinates, the fastest first.
pub const COORDINATES: [&str; 5] = ["c0", "c1", "c2", "c3", "c4"];

impl Tiling {
    pub fn coordinates(self) -> &'static [&'static str] {
        &COORDINATES[..if self.has_four_rows { 5 } else { usize::from(self.rank).min(5) }]
    }
}

impl BulkCopy {
    pub const fn plain(route: Route) -> Self {
        Self { route, tensor: None, reduction: None, multicasts: false, for_pair: false, has_policy: false }
    }

    pub(super) fn name(self) -> String {
        let verb = match self.route {
            _ if self.reduction.is_some() => "reduce",
            Route::Load | Route::RemoteLoad => "load",
            Route::Between => "copy",
            Route::Store => "store",
            Route::Prefetch => "prefetch",
        };
        let name = match self.tensor {
            Some(Tiling { has_four_rows: true, .. }) => format!("tma_{verb}_rows"),
            Some(Tiling { rank, .. }) => format!("tma_{verb}_{rank}d"),
            None => format!("bulk_{verb}"),
        };
        name + when(self.multicasts, "_multicast")
    }

    pub(super) fn mnemonic(self) -> String {
        let (spaces, completion) = match self.route {
            Route::Load => (".shared::cta.global", COUNTS_BYTES),
            Route::RemoteLoad => (".shared::cluster.global", COUNTS_BYTES),
            Route::Between => (".shared::cluster.shared::cta", COUNTS_BYTES),
            Route::Store => (".global.shared::cta", ".bulk_group"),
            Route::Prefetch => (".L2.global", ""),
        };
        let rows = if self.route == Route::Store { ".tile::scatter4" } else { ".tile::gather4" };
        let pieces = [
            if self.reduction.is_some() { "cp.reduce.async.bulk" } else { "cp.async.bulk" },
            when(self.route == Route::Prefetch, ".prefetch"),
            &self.tensor.map(|it| format!(".tensor.{}d", it.rank)).unwrap_or_default(),
            spaces,
            when(self.tensor.is_some_and(|it| it.has_four_rows), rows),
            completion,
            when(self.multicasts, ".multicast::cluster"),
            when(self.for_pair, ".cta_group::2"),
            when(self.has_policy, ".L2::cache_hint"),
            &self.reduction.map(Reduction::modifiers).unwrap_or_default(),
        ];
        pieces.concat()
    }

    pub(super) fn parts(self) -> Vec<Part> {
        let shared = |name| Part::at(Slot::shared(name));
        let global = |name| match self.tensor {
            Some(tiling) => Part::Place(MAP, tiling.coordinates().iter().copied().map(Slot::word).collect()),
            None => Part::at(Slot::generic(name)),
        };
        let mut parts = match self.route {
            Route::Load | Route::RemoteLoad => vec![shared("to"), global("from")],
            Route::Between => vec![shared("to"), shared("from")],
            Route::Store => vec![global("to"), shared("from")],
            Route::Prefetch => vec![global("from")],
        };
        parts.extend(self.tensor.is_none().then_some(Part::Operand(Slot::word("bytes"))));
        parts.extend((!matches!(self.route, Route::Store | Route::Prefetch)).then(|| Part::at(BARRIER)));
        parts.extend(self.multicasts.then_some(Part::Operand(BLOCKS)));
        parts.extend(self.has_policy.then_some(Part::Operand(Slot::value("policy", Type::I64))));
        parts
    }
}
