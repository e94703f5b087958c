//! The blocks of a cluster, which take turns on one machine and share its shared memory, each under its rank.

use reloom_ir::ClusterValue;

use super::warp::Barrier;
use super::{BARRIERS, Group, Machine, State, Warp};
use crate::lanes::each_lane;
use crate::launch::coordinates;
use crate::memory::Stack;

/// What a block has to itself, while another runs.
#[derive(Default)]
pub(super) struct Resting {
    pub warps: Vec<Warp>,
    pub stacks: Vec<Stack>,
    pub barriers: [Barrier; BARRIERS],
}

pub(super) struct Cluster {
    pub shape: [u32; 3],
    pub is_explicit: bool,
    /// The id of its first block.
    pub origin: [u32; 3],
    /// Of the running block.
    pub rank: usize,
    /// By rank. That of the running block is empty.
    pub resting: Vec<Resting>,
}

impl Machine<'_> {
    /// Makes the block with this rank the running one.
    pub(super) fn enter_block(&mut self, rank: usize) {
        for slot in [self.cluster.rank, rank] {
            let Resting { warps, stacks, barriers } = &mut self.cluster.resting[slot];
            std::mem::swap(&mut self.warps, warps);
            std::mem::swap(&mut self.stacks, stacks);
            std::mem::swap(&mut self.barriers, barriers);
        }
        let place = coordinates(rank as u64, self.cluster.shape);
        self.cluster.rank = rank;
        self.block = std::array::from_fn(|axis| self.cluster.origin[axis] + place[axis]);
        self.compute_once(&self.program.block_values);
    }

    pub(super) fn switch_to_block(&mut self, rank: usize) {
        if rank != self.cluster.rank {
            self.enter_block(rank);
        }
    }

    pub(super) fn cluster_value(&self, value: ClusterValue) -> u32 {
        let Cluster { shape, is_explicit, rank, .. } = self.cluster;
        match value {
            ClusterValue::Rank => rank as u32,
            ClusterValue::Blocks => shape.iter().product(),
            ClusterValue::IsExplicit => is_explicit.into(),
            ClusterValue::Position(axis) => self.block[axis as usize] % shape[axis as usize],
            ClusterValue::Size(axis) => shape[axis as usize],
            ClusterValue::Index(axis) => self.block[axis as usize] / shape[axis as usize],
            ClusterValue::Count(axis) => self.launch.grid[axis as usize] / shape[axis as usize],
        }
    }

    pub(super) fn arrive_in_cluster(&mut self, lanes: u32) {
        each_lane(lanes).for_each(|lane| self.warps[self.warp].cluster_arrivals[lane] += 1);
        self.publish();
    }

    /// Whether every thread that has not ended has arrived as often as these lanes of the running warp.
    pub(super) fn has_cluster_arrived(&self, lanes: u32) -> bool {
        let own = each_lane(lanes).map(|lane| self.warps[self.warp].cluster_arrivals[lane]).max();
        let mut warps = self.warps.iter().chain(self.cluster.resting.iter().flat_map(|it| &it.warps));
        warps.all(|warp| each_lane(warp.alive).all(|lane| Some(warp.cluster_arrivals[lane]) >= own))
    }

    pub(super) fn wait_for_cluster(&mut self, group: Group) {
        self.park(Group { state: State::AtCluster, ..group });
    }
}
