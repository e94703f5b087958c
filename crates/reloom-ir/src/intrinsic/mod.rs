//! The operations by which Hopper and Blackwell start work that goes on by itself, and wait for it.

mod bulk;
mod mbarrier;
mod tensor_memory;

pub use bulk::*;
pub use mbarrier::*;
use serde::{Deserialize, Serialize};
pub use tensor_memory::*;

use crate::form::{self, Part, Slot, name_in, when};
use crate::{Axis, Scope, Type};

/// Each is one PTX instruction, whose [parts](Self::parts) give its operands and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Intrinsic {
    Mbarrier(Mbarrier),
    Bulk(BulkCopy),
    /// Makes a group of the thread's bulk stores that are in none.
    BulkCommit,
    /// For all but this many of the latest groups, or only until they have read their source.
    BulkWait {
        pending: u8,
        only_reads: bool,
    },
    /// Stores 1, 2 or 4 words in any block of the cluster, and counts their bytes at a barrier there.
    RemoteStore(u8),
    /// Orders ordinary accesses with those that asynchronous work makes.
    ProxyFence(Proxied),
    /// Makes the barriers that the thread has initialised visible to its cluster.
    MbarrierFence,
    /// Lets copies see the changes to a tensor map that were released at this scope.
    AcquireMap(Scope),
    ReleaseMap(Scope),
    PrefetchMap,
    ClusterArrive {
        is_relaxed: bool,
        is_aligned: bool,
    },
    /// Until every thread of the cluster has arrived.
    ClusterWait {
        is_aligned: bool,
    },
    /// Tries to take over the work of a cluster that has not started. The answer's 16 bytes come like a copy's.
    CancelCluster {
        multicasts: bool,
    },
    /// From the two halves of that answer: whether it was granted, or where along an axis the cluster's first block is.
    Cancelled(Option<Axis>),
    /// Trades registers with the block's other warps, to have this many.
    SetRegisters {
        count: u16,
        grows: bool,
    },
    /// Only in a tree: the registers of the warpgroup products that follow have been written. In a graph their operands
    /// say so.
    GroupFence,
    /// Makes a group of the warpgroup products that are in none.
    GroupCommit,
    /// For all but this many of the latest groups.
    GroupWait(u8),
    Tensor(TensorOp),
}

/// The memory that a proxy fence is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Proxied {
    Shared,
    Cluster,
    Global,
    All,
}

impl Proxied {
    pub const NAMED: [(&str, Proxied); 3] =
        [("shared::cta", Proxied::Shared), ("shared::cluster", Proxied::Cluster), ("global", Proxied::Global)];
}

const BARRIER: Slot = Slot::shared("barrier");
const MAP: Slot = Slot::generic("map");
/// The blocks of the cluster that a multicast goes to.
const BLOCKS: Slot = Slot::value("blocks", Type::I16);
const COUNTS_BYTES: &str = ".mbarrier::complete_tx::bytes";
/// The size of a tensor map.
pub const MAP_BYTES: usize = 128;

impl Intrinsic {
    /// What its wrapper is called.
    pub fn name(self) -> String {
        match self {
            Intrinsic::Mbarrier(it) => it.name().into(),
            Intrinsic::Bulk(it) => it.name(),
            Intrinsic::BulkCommit => "bulk_commit".into(),
            Intrinsic::BulkWait { pending, only_reads } => format!("bulk_wait{}_{pending}", when(only_reads, "_read")),
            Intrinsic::RemoteStore(_) => "store_async".into(),
            Intrinsic::ProxyFence(Proxied::Shared) => "fence_async_shared".into(),
            Intrinsic::ProxyFence(Proxied::Global) => "fence_async_global".into(),
            Intrinsic::ProxyFence(_) => "fence_async".into(),
            Intrinsic::MbarrierFence => "fence_mbarrier_init".into(),
            Intrinsic::AcquireMap(_) => "tensor_map_acquire".into(),
            Intrinsic::ReleaseMap(_) => "tensor_map_release".into(),
            Intrinsic::PrefetchMap => "tensor_map_prefetch".into(),
            Intrinsic::ClusterArrive { is_relaxed, .. } => format!("cluster_arrive{}", when(is_relaxed, "_relaxed")),
            Intrinsic::ClusterWait { .. } => "cluster_wait".into(),
            Intrinsic::CancelCluster { .. } => "cluster_try_cancel".into(),
            Intrinsic::Cancelled(None) => "is_cancelled".into(),
            Intrinsic::Cancelled(Some(axis)) => format!("cancelled_block_{axis:?}").to_lowercase(),
            Intrinsic::SetRegisters { count, grows: true } => format!("raise_registers_to_{count}"),
            Intrinsic::SetRegisters { count, grows: false } => format!("lower_registers_to_{count}"),
            Intrinsic::GroupFence => "wgmma_fence".into(),
            Intrinsic::GroupCommit => "wgmma_commit".into(),
            Intrinsic::GroupWait(pending) => format!("wgmma_wait_{pending}"),
            Intrinsic::Tensor(it) => it.name(),
        }
    }

    /// PTX's name for it, with every modifier.
    pub fn mnemonic(self) -> String {
        let scope = |scope: Scope| ["cta", "cluster", "gpu", "sys"][scope as usize];
        match self {
            Intrinsic::Mbarrier(it) => it.mnemonic(),
            Intrinsic::Bulk(it) => it.mnemonic(),
            Intrinsic::BulkCommit => "cp.async.bulk.commit_group".into(),
            Intrinsic::BulkWait { only_reads, .. } => format!("cp.async.bulk.wait_group{}", when(only_reads, ".read")),
            Intrinsic::RemoteStore(1) => format!("st.async.weak.shared::cluster{COUNTS_BYTES}.b32"),
            Intrinsic::RemoteStore(words) => format!("st.async.weak.shared::cluster{COUNTS_BYTES}.v{words}.b32"),
            Intrinsic::ProxyFence(Proxied::All) => "fence.proxy.async".into(),
            Intrinsic::ProxyFence(memory) => format!("fence.proxy.async.{}", name_in(&Proxied::NAMED, memory)),
            Intrinsic::MbarrierFence => "fence.mbarrier_init.release.cluster".into(),
            Intrinsic::AcquireMap(it) => format!("fence.proxy.tensormap::generic.acquire.{}", scope(it)),
            Intrinsic::ReleaseMap(it) => format!("fence.proxy.tensormap::generic.release.{}", scope(it)),
            Intrinsic::PrefetchMap => "prefetch.tensormap".into(),
            Intrinsic::ClusterArrive { is_relaxed, is_aligned } => {
                format!("barrier.cluster.arrive{}{}", when(is_relaxed, ".relaxed"), when(is_aligned, ".aligned"))
            }
            Intrinsic::ClusterWait { is_aligned } => format!("barrier.cluster.wait{}", when(is_aligned, ".aligned")),
            Intrinsic::CancelCluster { multicasts } => {
                let to_all = when(multicasts, ".multicast::cluster::all");
                format!("clusterlaunchcontrol.try_cancel.async.shared::cta{COUNTS_BYTES}{to_all}.b128")
            }
            Intrinsic::Cancelled(None) => "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128".into(),
            Intrinsic::Cancelled(Some(axis)) => {
                format!("clusterlaunchcontrol.query_cancel.get_first_ctaid::{axis:?}.b32.b128").to_lowercase()
            }
            Intrinsic::SetRegisters { grows, .. } => {
                format!("setmaxnreg.{}.sync.aligned.u32", if grows { "inc" } else { "dec" })
            }
            Intrinsic::GroupFence => "wgmma.fence.sync.aligned".into(),
            Intrinsic::GroupCommit => "wgmma.commit_group.sync.aligned".into(),
            Intrinsic::GroupWait(_) => "wgmma.wait_group.sync.aligned".into(),
            Intrinsic::Tensor(it) => it.mnemonic(),
        }
    }

    pub fn parts(self) -> Vec<Part> {
        let to = Part::at(Slot::shared("to"));
        match self {
            Intrinsic::Mbarrier(it) => it.parts(),
            Intrinsic::Bulk(it) => it.parts(),
            Intrinsic::Tensor(it) => it.parts(),
            Intrinsic::BulkWait { pending, .. } | Intrinsic::GroupWait(pending) => vec![Part::Literal(pending.into())],
            Intrinsic::SetRegisters { count, .. } => vec![Part::Literal(count.into())],
            Intrinsic::RemoteStore(1) => vec![to, Part::Operand(Slot::word("x")), Part::at(BARRIER)],
            Intrinsic::RemoteStore(words) => {
                let values = ["x", "y", "z", "w"].into_iter().take(words.into()).map(Slot::word);
                vec![to, Part::Vector(values.collect()), Part::at(BARRIER)]
            }
            Intrinsic::AcquireMap(_) => vec![Part::at(MAP), Part::Literal(MAP_BYTES as i64)],
            Intrinsic::PrefetchMap => vec![Part::at(MAP)],
            Intrinsic::CancelCluster { .. } => vec![to, Part::at(BARRIER)],
            Intrinsic::Cancelled(axis) => {
                let halves = ["low", "high"].map(|name| Slot::value(name, Type::I64));
                vec![Part::Result(if axis.is_some() { Type::I32 } else { Type::Bool }), Part::Vector(halves.into())]
            }
            _ => Vec::new(),
        }
    }

    pub fn slots(self) -> Vec<Slot> {
        form::slots(&self.parts())
    }

    pub fn result(self) -> Option<Type> {
        if let Some(&Part::Result(ty)) = self.parts().first() { Some(ty) } else { None }
    }

    /// The PTX, given how its result and its operands are spelt. Several instructions stand in braces.
    pub fn instruction(self, results: &[String], operands: &[String]) -> String {
        let text = form::spell(&self.mnemonic(), &self.parts(), results, operands, &[]);
        match self {
            Intrinsic::Mbarrier(Mbarrier { action: MbarrierAction::Test { blocks: true, .. }, .. }) => {
                format!("{{ .reg .pred done; again: {} @!done bra again; }}", text.replacen(' ', " done, ", 1))
            }
            Intrinsic::Cancelled(_) => {
                let (mnemonic, result, halves) = (self.mnemonic(), results.concat(), operands.join(", "));
                format!("{{ .reg .b128 answer; mov.b128 answer, {{{halves}}}; {mnemonic} {result}, answer; }}")
            }
            _ => text,
        }
    }

    /// Whether the lanes of a warp must reach it together.
    pub fn is_convergent(self) -> bool {
        use Intrinsic::*;
        match self {
            ClusterArrive { .. } | ClusterWait { .. } | SetRegisters { .. } => true,
            GroupFence | GroupCommit | GroupWait(_) => true,
            Tensor(it) => it.is_convergent(),
            _ => false,
        }
    }
}
